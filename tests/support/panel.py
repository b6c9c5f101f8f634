"""The real app on a real store, headless, with a clock that stands still until it is moved."""

import asyncio
import json
import os
import time
from contextlib import asynccontextmanager
from unittest import mock

from textual import events

from taskpanel.agents.lists.choice import Request
from taskpanel.agents.lists.requests import request_for
from taskpanel.history.archive import History
from taskpanel.layout.glyphs import ASCII, UNICODE
from taskpanel.settings.model import Settings
from taskpanel.store.feed import Timing
from taskpanel.store.follower import Follower
from taskpanel.store.store import Store
from taskpanel.ui.app import PanelApp
from taskpanel.ui.panel import Opening
from tests.support.ledgers import record
from tests.support.waiting import FakeClock

NOON = 1_790_856_000.0
_TIMING = Timing(debounce=0.0, gather=0.0, grace=0.0)
_PLAINLY = Opening()
ON_BOARD = Opening(on_board=True)


def put_at(moment, folder, task_id, status="pending", **fields):
    """Write a task whose file says that it was written at `moment`."""
    folder.mkdir(parents=True, exist_ok=True)
    scratch = folder / f"{task_id}.json.tmp.1.0"
    scratch.write_text(json.dumps(record(task_id, status, **fields)))
    os.utime(scratch, (moment, moment))
    scratch.replace(folder / f"{task_id}.json")


class Panel:
    def __init__(self, app, pilot, store):
        self.app, self.pilot, self.store, self.clock = app, pilot, store, store.clock
        self.history = app.panel.history

    @property
    def view(self):
        return self.app.panel.view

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
    def words(self):
        """The screen's text, whatever its spacing and wrapping."""
        return " ".join(self.text.split())

    @property
    def current(self):
        """The line that the cursor is on."""
        return next((line for line in self.lines if line.startswith("›")), "")

    async def press(self, *keys):
        """Presses each key once the work that the one before it started has ended."""
        for key in keys:
            await self.app.workers.wait_for_complete()
            await self.pilot.press(key)
        await self.app.workers.wait_for_complete()
        await self.pilot.pause()

    async def paste(self, text):
        self.app.post_message(events.Paste(text))
        await self.press()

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
        self.store.wake()
        self.app.repaint()

    async def shows_in_time(self, text):
        """Let time pass, a little at a time, until `text` shows."""
        await self.until(lambda: text in self.text or self.advance(0.05))


@asynccontextmanager
async def open_panel(
    config,
    name="work",
    size=(60, 12),
    *,
    epoch=None,
    reset=False,
    opening=_PLAINLY,
    file=None,
    history_path=None,
    clock=None,
    **settings,
):
    clock = clock or FakeClock(epoch)
    settings, store = Settings(str(config), no_reset=not reset, **settings), Store(clock, _TIMING)
    history = (
        None
        if settings.no_history
        else History(history_path or config.parent / "history.sqlite3", clock)
    )
    request = request_for(settings, name, cwd=config.parent / "shop", file=file and str(file))
    request = Request.for_no_list() if opening.on_board else request
    follower = Follower(store, request, settings, history)
    app = PanelApp(follower, ASCII if settings.ascii else UNICODE, opening)
    follower.start()
    try:
        with mock.patch("taskpanel.ui.widgets.FRAME_SECONDS", 3600):
            async with app.run_test(size=size) as pilot:
                panel = Panel(app, pilot, store)
                await panel.until(lambda: panel.view.snapshot.loaded)
                yield panel
    finally:
        follower.stop()
