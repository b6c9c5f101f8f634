"""`taskpanel beside` and an agent, seen through a tmux of their own."""

import os
import time
from pathlib import Path

import pytest
from rich.console import Console
from rich.segment import Segment
from rich.text import Text

from taskpanel.demo import LIST
from tests.support.terminal import TASKPANEL
from tests.support.tmux import private_tmux

COLUMNS, _LINES = 140, 20
_DIVIDER = Segment("│")


def capture(agent: str, seconds: float, home: Path) -> list[list[Segment]]:
    """Both panes, `seconds` after the shell command `agent` was started."""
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
    left, right = panes
    return [[*one, _DIVIDER, *other] for one, other in zip(left, right, strict=True)]


def _cells(ansi: str, width: int) -> list[list[Segment]]:
    console = Console(width=width, height=_LINES)
    return console.render_lines(
        Text.from_ansi(ansi, no_wrap=True), console.options.update(height=_LINES)
    )
