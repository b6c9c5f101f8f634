"""Redraws the picture of every view, from the scenes that the snapshot tests use."""

import argparse
import asyncio
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from screenshots import beside, picture
from tests.support.scenes import KEYS, scene

HERE = Path(__file__).parent
_SIZE = (72, 9)
_OTHER_SIZES = {
    "details": (110, 20),
    "help": (72, 26),
    "board": (72, 10),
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
    with tempfile.TemporaryDirectory() as home:
        os.environ["HOME"] = home
        yield Path(home)


async def _draw(view: str, size: tuple[int, int], name: str) -> None:
    with _scratch_home() as home:
        async with scene(view, home / ".claude", size) as panel:
            picture.save(HERE / f"{name}.png", panel.strips, size[0])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m screenshots", description=__doc__)
    parser.add_argument(
        "--agent",
        metavar="COMMAND",
        help="also redraw beside.png, with this shell command as the agent, in a scratch $HOME",
    )
    parser.add_argument("--after", type=float, default=20, help="seconds to let the agent work")
    options = parser.parse_args()
    for name in list(os.environ):
        if name.startswith(("CLAUDE_", "TMUX", "XDG_", "NO_COLOR")):
            del os.environ[name]
    os.environ["TZ"] = "UTC"
    time.tzset()
    for view in KEYS:
        asyncio.run(_draw(view, _OTHER_SIZES.get(view, _SIZE), view))
    asyncio.run(_draw("list", (30, 5), "tiny"))
    if options.agent:
        with _scratch_home() as home:
            rows = beside.capture(options.agent, options.after, home)
        picture.save(HERE / "beside.png", rows, beside.COLUMNS)


if __name__ == "__main__":
    main()
