"""Captures a real agent with `taskpanel beside`, and the board, in a tmux of their own."""

import os
import time
from pathlib import Path

import pytest
from rich.console import Console
from rich.segment import Segment
from rich.text import Text

from taskpanel.demo import LIST, stage_others
from tests.support.terminal import TASKPANEL
from tests.support.tmux import private_tmux

COLUMNS, _LINES = 120, 20
_BOARD_SECONDS = 4
_DIVIDER = Segment("│")


def capture(agent: str, seconds: float, home: Path) -> dict[str, list[list[Segment]]]:
    """Returns each picture's rows, `seconds` after the shell command `agent` was started."""
    with pytest.MonkeyPatch.context() as patch, private_tmux(patch) as tmux:
        size = ("-x", str(COLUMNS), "-y", str(_LINES), "-c", os.fspath(home))
        tmux(
            "new-session", "-d", *size, TASKPANEL, "beside", "--list", LIST, "--", "sh", "-c", agent
        )
        time.sleep(seconds)
        panes = [
            _cells(tmux("capture-pane", "-p", "-e", "-t", pane), int(width))
            for pane, width in map(
                str.split, tmux("list-panes", "-F", "#D #{pane_width}").split("\n")
            )
        ]
        stage_others(home / ".claude", home)
        tmux("new-window", TASKPANEL, "--all")
        time.sleep(_BOARD_SECONDS)
        # A simulated agent has waited longer, so the real one is in the second row.
        tmux("send-keys", "Down")
        time.sleep(_BOARD_SECONDS)
        board = _cells(tmux("capture-pane", "-p", "-e"), COLUMNS)
    both = [[*one, _DIVIDER, *other] for one, other in zip(*panes, strict=True)]
    return {"beside": both, "prompt": board}


def _cells(ansi: str, width: int) -> list[list[Segment]]:
    console = Console(width=width, height=_LINES)
    return console.render_lines(
        Text.from_ansi(ansi, no_wrap=True), console.options.update(height=_LINES)
    )
