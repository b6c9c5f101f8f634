"""Redraws the manual's pictures, from the scenes that the snapshot tests use."""

import argparse
import asyncio
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest
from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from rich.text import Text

from screenshots import picture
from taskpanel.demo import LIST, stage_others
from tests.support.scenes import scene
from tests.support.terminal import TASKPANEL
from tests.support.tmux import private_tmux
from tests.support.waiting import wait_until

HERE = Path(__file__).parent
# The scenes that a page of the manual shows, with their sizes.
_SIZES = {
    "list": (72, 14),
    "details": (110, 20),
    "dependencies": (72, 14),
    "turns": (72, 8),
    "needs-you": (72, 9),
    "subagents": (72, 16),
    "called": (72, 9),
    "board": (81, 10),
    "diff": (100, 16),
}
_COLUMNS, _LINES = 120, 24
_PATIENCE_SECONDS = 120
_DIVIDER = Segment("│")


@contextmanager
def _scratch_home() -> Iterator[Path]:
    # A real agent can still write there as it exits.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        os.environ["HOME"] = home
        yield Path(home)


async def _rows(view: str, size: tuple[int, int]) -> list[list[Segment]]:
    with _scratch_home() as home:
        async with scene(view, home / ".claude", size) as panel:
            return [list(strip) for strip in panel.strips]


def _draw_overview() -> None:
    """Draws three panes: the board, a list that fails a check, and a session with no list."""
    width, line = 56, Style(dim=True)
    board = asyncio.run(_rows("board", (2 * width + 1, 10)))
    left, right = (asyncio.run(_rows(view, (width, 8))) for view in ("failed", "turns"))
    rule = [Segment(f"{'─' * width}┬{'─' * width}", line)]
    panes = [[*one, Segment("│", line), *other] for one, other in zip(left, right, strict=True)]
    picture.save(HERE / "overview.png", [*board, rule, *panes], 2 * width + 1)


def _capture(agent: str, home: Path) -> dict[str, list[list[Segment]]]:
    """Runs the shell command `agent` under `taskpanel beside`, in a tmux of its own.

    Returns the rows of that window and of the board, once the agent waits at a prompt.
    """
    with pytest.MonkeyPatch.context() as patch, private_tmux(patch) as tmux:

        def wait_for(text: str, pane: str = ":") -> None:
            wait_until(lambda: text in tmux("capture-pane", "-p", "-t", pane), _PATIENCE_SECONDS)
            # The evidence is read a moment after the rows are drawn.
            time.sleep(3)

        size = ("-x", str(_COLUMNS), "-y", str(_LINES), "-c", os.fspath(home))
        tmux(
            "new-session", "-d", *size, TASKPANEL, "beside", "--list", LIST, "--", "sh", "-c", agent
        )
        wait_for("Needs you", ":.1")
        panes = [
            _cells(tmux("capture-pane", "-p", "-e", "-t", pane), int(width))
            for pane, width in map(
                str.split, tmux("list-panes", "-F", "#D #{pane_width}").split("\n")
            )
        ]
        stage_others(home / ".claude", home)
        tmux("new-window", TASKPANEL, "--all")
        wait_for("2 need you")
        # A simulated agent has waited longer, so the real one is in the second row.
        tmux("send-keys", "Down")
        wait_for("1. Yes")
        board = _cells(tmux("capture-pane", "-p", "-e"), _COLUMNS)
    both = [[*one, _DIVIDER, *other] for one, other in zip(*panes, strict=True)]
    return {"beside": both, "prompt": board}


def _cells(ansi: str, width: int) -> list[list[Segment]]:
    console = Console(width=width, height=_LINES)
    return console.render_lines(
        Text.from_ansi(ansi, no_wrap=True), console.options.update(height=_LINES)
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m screenshots", description=__doc__)
    parser.add_argument(
        "--agent",
        metavar="COMMAND",
        help="also redraw beside.png and prompt.png, with this agent in a scratch $HOME",
    )
    options = parser.parse_args()
    for name in list(os.environ):
        if name.startswith(("CLAUDE_", "TMUX", "XDG_", "NO_COLOR")):
            del os.environ[name]
    os.environ["TZ"] = "UTC"
    time.tzset()
    for view, size in _SIZES.items():
        picture.save(HERE / f"{view}.png", asyncio.run(_rows(view, size)), size[0])
    _draw_overview()
    if options.agent:
        with _scratch_home() as home:
            pictures = _capture(options.agent, home)
        for name, rows in pictures.items():
            picture.save(HERE / f"{name}.png", rows, _COLUMNS)


if __name__ == "__main__":
    main()
