"""Reads the screen of a tmux pane, and writes keys and text to the program in it."""

import os
import re
import sys
from collections.abc import Iterable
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
# These characters mean nothing in a tmux format, command or search pattern.
_LITERAL = re.compile(r"[A-Za-z0-9][A-Za-z0-9 ./_=+-]{0,78}[A-Za-z0-9]")
# A command for tmux must fit in 16 KiB.
_MOST_LINES_CHECKED = 60


class Capture(NamedTuple):
    """A pane at one moment."""

    pane: tmux.Pane
    screen: str
    """The visible lines, with escape sequences for their colours."""
    tty: str
    command: str
    """tmux's name for the program in the foreground."""
    obstacle: str | None
    """Why no key may be sent to the pane just now."""


def capture(pane: tmux.Pane) -> Capture:
    """Captures the pane. Raises `Refused` if its id now belongs to another pane or server."""
    fields = f"#{{pid}} #{{pane_pid}} {_OBSTACLE_FLAGS} #{{pane_tty}} #{{pane_current_command}}"
    output = tmux.run(
        ["display-message", "-p", "-t", pane.id, fields],
        ["capture-pane", "-p", "-e", "-t", pane.id],
    )
    facts, _, screen = output.partition("\n")
    server_pid, pane_pid, flags, tty, command = facts.split(" ", 4)
    if (server_pid, pane_pid) != (str(pane.server_pid), str(pane.pid)):
        raise Refused("its pane has closed")
    found = (why for flag, why in zip(flags, _OBSTACLES.values(), strict=True) if flag == "1")
    return Capture(pane, screen, tty, command, next(found, None))


def has_unread_input(tty: str) -> bool:
    """Returns whether keys are queued in the terminal, which its program has yet to read."""
    if sys.platform != "win32":
        import fcntl
        import termios

        with suppress(OSError), open(os.open(tty, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)) as f:
            return any(fcntl.ioctl(f, termios.FIONREAD, bytes(4)))
    return False


def send_key(checked: Capture, lines: Iterable[str], name: str) -> None:
    """Sends a key such as `Enter`. Raises `Refused` if the pane changed or lacks `lines`."""
    _run_if_unchanged(checked, lines, f"send-keys -t {checked.pane.id} {name}")


def send_text(checked: Capture, lines: Iterable[str], text: str, *, as_paste: bool) -> None:
    """Types or pastes the text. Raises `Refused` if the pane changed or no longer has `lines`.

    The text goes through a tmux buffer, so it is never part of a command.
    """
    buffer = f"taskpanel-{os.urandom(8).hex()}"
    paste = f"paste-buffer -d {'-p ' if as_paste else ''}-b {buffer} -t {checked.pane.id}"
    try:
        _run_if_unchanged(checked, lines, paste, buffer, text)
    except TaskpanelError:
        with suppress(TaskpanelError):
            tmux.run(["delete-buffer", "-b", buffer])
        raise


def _run_if_unchanged(
    checked: Capture, lines: Iterable[str], command: str, buffer: str = "", text: str = ""
) -> None:
    """Runs the command only if the pane is still as it was checked, and else raises `Refused`.

    The pane must have the same server, shell and foreground program, have no obstacle, and still
    show each of `lines`. The server tests this and writes in one step, so nothing can come between.
    """
    pane = checked.pane
    program = re.sub(r"[#,}]", r"#\g<0>", checked.command)
    phrases = [max(found, key=len) for line in lines if (found := _LITERAL.findall(line))]
    missing = "".join(f"#{{?#{{C:{each}}},,x}}" for each in phrases[-_MOST_LINES_CHECKED:])
    actual = f"#{{pid}} #{{pane_pid}} {_OBSTACLE_FLAGS}{missing} #{{pane_current_command}}"
    expected = f"{pane.server_pid} {pane.pid} {'0' * len(_OBSTACLES)} {program}"
    condition = f"#{{==:{actual},{expected}}}"
    load = [["load-buffer", "-b", buffer, "-"]] if buffer else []
    guarded = ["if-shell", "-F", "-t", pane.id, condition, f"{command} ; display-message -p sent"]
    if tmux.run(*load, guarded, stdin=text.encode()) != "sent":
        raise Refused("its pane changed at that moment")
