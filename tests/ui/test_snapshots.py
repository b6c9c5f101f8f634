"""Every view as text. After a change that is meant: UPDATE_SNAPSHOTS=1 pytest tests/ui."""

import os
from pathlib import Path

import pytest

from tests.support.platforms import apply_time_zone, native
from tests.support.scenes import KEYS, scene

SNAPSHOTS = Path(__file__).with_name("snapshots")
CASES = [(name, size) for name in KEYS for size in ((40, 8), (120, 40))]
_TINY = ("list", "countdown", "waiting", "details", "edit", "needs-you", "board")
CASES += [(name, (30, 5)) for name in _TINY]
CASES += [("list", (48, 8)), ("list", (34, 8)), ("needs-you", (48, 10)), ("board", (48, 10))]


@pytest.fixture(autouse=True)
def utc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        apply_time_zone()
        yield
    apply_time_zone()


@pytest.mark.parametrize(("name", "size"), CASES, ids=str)
async def test_view(name, size, config):
    async with scene(name, config, size) as panel:
        text = panel.text + "\n"
    path = SNAPSHOTS / f"{name}-{size[0]}x{size[1]}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(text, encoding="utf-8")
    assert native(text) == native(path.read_text(encoding="utf-8"))
