"""Reads the screen of a tmux pane, and writes keys and text to the program in it."""

import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from taskpanel.errors import Refused, TaskpanelError
from taskpanel.system import tmux

# Each is a tmux format that is true while a key would not reach this pane's program alone.
_OBSTACLES = {
    "pane_dead": "its pane is dead",
    "pane_in_mode": "its pane is in copy mode",
    "synchronize-panes": "synchronize-panes is on in its window",
    "pane_input_off": "its pane takes no input",
}
_OBSTACLE_FLAGS = "".join(f"#{{?{name},1,0}}" for name in _OBSTACLES)
_CURSOR, _COMMAND = "#{cursor_x} #{cursor_y}", "#{pane_current_command}"
# These characters mean nothing in a tmux format, command or search pattern.
_LITERAL = re.compile(r"[A-Za-z0-9][A-Za-z0-9 ./_=+-]{0,78}[A-Za-z0-9]")
# A command for tmux must fit in 16 KiB.
_MOST_LINES_CHECKED = 60


class Capture(NamedTuple):
    """A pane at one moment."""

    pane: tmux.Pane
    screen: str
    """The visible lines, with escape sequences for their colours."""
    cursor: tuple[int, int]
    """The cursor's column and row."""
    tty: str
    command: str
    """tmux's name for the program in the foreground."""
    obstacle: str | None
    """Why no key may be sent to the pane just now."""


def capture(pane: tmux.Pane) -> Capture:
    """Captures the pane. Raises `Refused` if its id now belongs to another pane or server."""
    fields = f"#{{pid}} #{{pane_pid}} {_OBSTACLE_FLAGS} {_CURSOR} #{{pane_tty}} {_COMMAND}"
    output = tmux.run(
        ["display-message", "-p", "-t", pane.id, fields],
        ["capture-pane", "-p", "-e", "-t", pane.id],
    )
    facts, _, screen = output.partition("\n")
    server_pid, pane_pid, flags, x, y, tty, command = facts.split(" ", 6)
    if (server_pid, pane_pid) != (str(pane.server_pid), str(pane.pid)):
        raise Refused("its pane has closed")
    found = (why for flag, why in zip(flags, _OBSTACLES.values(), strict=True) if flag == "1")
    return Capture(pane, screen, (int(x), int(y)), tty, command, next(found, None))


def has_unread_input(tty: str) -> bool:
    """Returns whether keys are queued in the terminal, which its program has yet to read."""
    if sys.platform != "win32":
        import fcntl
        import termios

        with suppress(OSError), open(os.open(tty, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)) as f:
            return any(fcntl.ioctl(f, termios.FIONREAD, bytes(4)))
    return False


class Guard(NamedTuple):
    """What must still be true of a pane at the moment when it is written to."""

    capture: Capture
    """The pane must have the same server, shell and foreground program, and no obstacle."""
    lines: Sequence[str]
    """It must still show each of these."""
    pins_cursor: bool = False
    """Whether the cursor must not have moved, as it does when somebody types."""


def send_key(guard: Guard, name: str) -> None:
    """Sends a key such as `Enter`. Raises `Refused` if the pane has changed."""
    _run_guarded(guard, f"send-keys -t {guard.capture.pane.id} {name}")


def send_text(guard: Guard, text: str, *, as_paste: bool) -> None:
    """Types or pastes the text. Raises `Refused` if the pane has changed.

    The text goes through a tmux buffer, so it is never part of a command.
    """
    buffer = f"taskpanel-{os.urandom(8).hex()}"
    paste = f"paste-buffer -d {'-p ' if as_paste else ''}-b {buffer} -t {guard.capture.pane.id}"
    try:
        _run_guarded(guard, paste, buffer, text)
    except TaskpanelError:
        with suppress(TaskpanelError):
            tmux.run(["delete-buffer", "-b", buffer])
        raise


def _run_guarded(guard: Guard, command: str, buffer: str = "", text: str = "") -> None:
    """Runs the command only if the guard holds, and else raises `Refused`.

    The server tests the guard and writes in one step, so nothing can come between.
    """
    pane = guard.capture.pane
    program = re.sub(r"[#,}]", r"#\g<0>", guard.capture.command)
    phrases = [max(found, key=len) for line in guard.lines if (found := _LITERAL.findall(line))]
    missing = "".join(f"#{{?#{{C:{each}}},,x}}" for each in phrases[-_MOST_LINES_CHECKED:])
    actual = f"#{{pid}} #{{pane_pid}} {_OBSTACLE_FLAGS}{missing} {_COMMAND}"
    expected = f"{pane.server_pid} {pane.pid} {'0' * len(_OBSTACLES)} {program}"
    if guard.pins_cursor:
        x, y = guard.capture.cursor
        actual, expected = f"{actual} {_CURSOR}", f"{expected} {x} {y}"
    condition = f"#{{==:{actual},{expected}}}"
    load = [["load-buffer", "-b", buffer, "-"]] if buffer else []
    guarded = ["if-shell", "-F", "-t", pane.id, condition, f"{command} ; display-message -p sent"]
    if tmux.run(*load, guarded, stdin=text.encode()) != "sent":
        raise Refused("its pane changed at that moment")
