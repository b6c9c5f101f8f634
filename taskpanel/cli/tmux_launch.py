"""Starts a command in a new tmux pane, exactly as it is given."""

import json
import os
import signal
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from taskpanel.errors import TaskpanelError
from taskpanel.settings.model import Settings
from taskpanel.system import tmux

# -P keeps a module in the project's folder from standing in for one of ours.
OURSELVES = (sys.executable, "-P", "-m", "taskpanel")
_SET_BY_TMUX = ("TERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "TMUX", "TMUX_PANE")
_ROOMY_PANEL, _ROOMY_AGENT = 48, 70
_SMALLEST_COLUMNS, _SMALLEST_ROWS = 30, 5


def this_pane() -> list[str]:
    return ["-t", pane] if (pane := os.environ.get("TMUX_PANE")) else []


def panel_cells(size: str | None, room: int, *, is_column: bool) -> int:
    """Returns the panel's width in cells if `is_column`, or else its height.

    `size` is the user's wish, as "48" or "35%". The agent, the border and the panel share `room`.
    """
    smallest = min(_SMALLEST_COLUMNS if is_column else _SMALLEST_ROWS, room // 2)
    if size:
        cells = room * int(size[:-1]) // 100 if size.endswith("%") else int(size)
    elif is_column:
        cells = min(_ROOMY_PANEL, max(smallest, room * 35 // 100, room - 1 - _ROOMY_AGENT))
    else:
        cells = max(smallest, room * 35 // 100)
    return max(1, min(cells, room - 1 - smallest))


def split(command: Sequence[str], environment: Mapping[str, str], settings: Settings) -> str:
    """Runs the command in a new pane beside ours, and returns that pane's id."""
    is_column = settings.pane_side in ("left", "right")
    measure = "#{pane_width}" if is_column else "#{pane_height}"
    room = tmux.run(["display-message", "-p", *this_pane(), measure])
    if not room.isdigit():
        raise TaskpanelError("tmux does not know this pane")
    # Always in cells, since tmux takes a share only from 3.1.
    cells = panel_cells(settings.pane_size, int(room), is_column=is_column)
    how = ["-h" if is_column else "-v", "-l", str(cells), "-d", "-P", "-F", "#{pane_id}"]
    how += ["-b"] if settings.pane_side in ("left", "top") else []
    file = _launch_file(command, environment)
    try:
        return tmux.run(["split-window", *how, *this_pane(), *OURSELVES, "__launch", str(file)])
    except TaskpanelError:
        file.unlink(missing_ok=True)
        raise


def open_session(command: Sequence[str], environment: Mapping[str, str]) -> None:
    """Runs the command in a new session, and returns when the user leaves that session."""
    file = _launch_file(command, environment)
    try:
        tmux.attach_new_session([*OURSELVES, "__launch", str(file)])
    except TaskpanelError:
        file.unlink(missing_ok=True)
        raise


def _launch_file(command: Sequence[str], environment: Mapping[str, str]) -> Path:
    """Writes the command, its environment and our folder to a private file.

    Given directly, tmux would split the arguments at `;`, expand `#` in the folder's name, and
    supply its server's environment.
    """
    with tempfile.NamedTemporaryFile("w", prefix="taskpanel-", delete=False) as file:
        json.dump([command, environment, os.getcwd()], file)
    return Path(file.name)


def launch_from(file: Path) -> NoReturn:
    command, environment, cwd = json.loads(file.read_text())
    file.unlink()
    os.chdir(cwd)
    become(command, environment | {n: os.environ[n] for n in _SET_BY_TMUX if n in os.environ})


def become(command: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
    # Python ignores these, and the agent would inherit that.
    for name in ("SIGPIPE", "SIGXFSZ"):
        signal.signal(getattr(signal, name), signal.SIG_DFL)
    os.execvpe(command[0], list(command), environment)
