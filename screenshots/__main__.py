"""Redraws the picture of every view, from the scenes that the snapshot tests use."""

import argparse
import asyncio
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.segment import Segment
from rich.style import Style

from screenshots import beside, picture
from tests.support.scenes import KEYS, scene

HERE = Path(__file__).parent
_SIZE = (72, 9)
_OTHER_SIZES = {
    "details": (110, 20),
    "help": (72, 26),
    "board": (72, 10),
    "preview": (110, 10),
    "diff": (72, 13),
    "subagents": (72, 16),
    "all": (44, 8),
    "ascii": (44, 8),
}
_OTHER_SIZES |= dict.fromkeys(
    ("list", "dependencies", "countdown", "finished", "unreadable", "waiting"),
    (72, 14),
)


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


def _draw(view: str, size: tuple[int, int], name: str) -> None:
    picture.save(HERE / f"{name}.png", asyncio.run(_rows(view, size)), size[0])


def _draw_overview() -> None:
    """Draws three panes: the board, a list that fails a check, and a session with no list."""
    width, line = 56, Style(dim=True)
    board = asyncio.run(_rows("preview", (2 * width + 1, 10)))
    left, right = (asyncio.run(_rows(view, (width, 8))) for view in ("failed", "turns"))
    rule = [Segment(f"{'─' * width}┬{'─' * width}", line)]
    panes = [[*one, Segment("│", line), *other] for one, other in zip(left, right, strict=True)]
    picture.save(HERE / "overview.png", [*board, rule, *panes], 2 * width + 1)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m screenshots", description=__doc__)
    parser.add_argument(
        "--agent",
        metavar="COMMAND",
        help="also redraw beside.png and prompt.png, with this agent in a scratch $HOME",
    )
    parser.add_argument("--after", type=float, default=20, help="seconds to let the agent work")
    options = parser.parse_args()
    for name in list(os.environ):
        if name.startswith(("CLAUDE_", "TMUX", "XDG_", "NO_COLOR")):
            del os.environ[name]
    os.environ["TZ"] = "UTC"
    time.tzset()
    for view in KEYS:
        _draw(view, _OTHER_SIZES.get(view, _SIZE), view)
    _draw("list", (30, 5), "tiny")
    _draw_overview()
    if options.agent:
        with _scratch_home() as home:
            pictures = beside.capture(options.agent, options.after, home)
        for name, rows in pictures.items():
            picture.save(HERE / f"{name}.png", rows, beside.COLUMNS)


if __name__ == "__main__":
    main()
