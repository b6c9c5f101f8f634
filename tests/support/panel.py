"""The real app on a real store, headless, with a clock that stands still until it is moved."""

import asyncio
import json
import os
import time
from contextlib import asynccontextmanager
from unittest import mock

from taskpanel.agent.finder import Request
from taskpanel.history.archive import History
from taskpanel.store.feed import Timing
from taskpanel.store.follower import Follower
from taskpanel.store.store import shared_store
from taskpanel.ui.app import PanelApp
from tests.support.ledgers import record
from tests.support.waiting import FakeClock

NOON = 1_790_856_000.0
_TIMING = Timing(debounce=0.0, grace=0.0)


def put_at(moment, folder, task_id, status="pending", **fields):
    """Write a task whose file says that it was written at `moment`."""
    folder.mkdir(parents=True, exist_ok=True)
    scratch = folder / f"{task_id}.json.tmp.1.0"
    scratch.write_text(json.dumps(record(task_id, status, **fields)))
    os.utime(scratch, (moment, moment))
    scratch.replace(folder / f"{task_id}.json")


class Panel:
    def __init__(self, app, pilot, clock):
        self.app, self.pilot, self.clock = app, pilot, clock
        self.history = app.follower.history

    @property
    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def lines(self):
        return [strip.text.rstrip() for strip in self.strips]

    @property
    def text(self):
        return "\n".join(self.lines)

    @property
    def current(self):
        """The line that the cursor is on."""
        return next((line for line in self.lines if line.startswith("›")), "")

    async def press(self, *keys):
        await self.pilot.press(*keys)
        await self.app.workers.wait_for_complete()
        await self.pilot.pause()

    async def until(self, condition, patience=30):
        deadline = time.monotonic() + patience
        while not condition():
            assert time.monotonic() < deadline, f"the condition never held:\n{self.text}"
            await asyncio.sleep(0.01)
        await self.pilot.pause()

    async def shows(self, text):
        await self.until(lambda: text in self.text)

    async def loses(self, text):
        await self.until(lambda: text not in self.text)

    def advance(self, seconds):
        self.clock.advance(seconds)
        # Any new subscriber wakes the store's thread, which then sees the new time.
        shared_store(self.app.view.choice.ref, timing=_TIMING).subscribe(lambda _: None)()
        self.app.repaint()

    async def shows_in_time(self, text):
        """Let time pass, a little at a time, until `text` shows."""
        await self.until(lambda: text in self.text or self.advance(0.05))


@asynccontextmanager
async def open_panel(config, name="work", size=(60, 12), *, epoch=None, reset=False, **options):
    clock = FakeClock(epoch)
    history = History(config.parent / "history.sqlite3", clock)
    request = Request(config, config.parent / "shop", name=name)
    follower = Follower(request, history=history, reset=reset, clock=clock, timing=_TIMING)
    follower.start()
    app = PanelApp(follower, **options)
    try:
        with mock.patch("taskpanel.ui.canvas.FRAME_SECONDS", 3600):
            async with app.run_test(size=size) as pilot:
                panel = Panel(app, pilot, clock)
                await panel.until(lambda: app.view.snapshot.loaded)
                yield panel
    finally:
        follower.stop()
