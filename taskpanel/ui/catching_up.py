"""Brings history up to date for the pages that show it: off the UI thread, and one at a time."""

import asyncio
from collections.abc import Callable
from math import inf

from taskpanel.history.archive import History
from taskpanel.settings.model import Settings

DAY_SECONDS = 86400


class CatchingUp:
    def __init__(self, history: History | None, settings: Settings) -> None:
        self.percent: int | None = None
        """The progress of the import that is under way, or None if there is none."""
        self._history, self._settings = history, settings
        self._turn = asyncio.Lock()
        self._is_closed = False

    async def run(self, is_wanted: Callable[[], bool], since: float = -inf) -> bool:
        """Imports the transcripts written after `since` into history, and returns True if it did.

        It stops once `is_wanted` returns False.
        """

        def should_stop() -> bool:
            return self._is_closed or not is_wanted()

        async with self._turn:
            history = self._history
            if not history or should_stop():
                return False
            try:
                return await asyncio.to_thread(self._read, history, should_stop, since)
            finally:
                self.percent = None

    def close(self) -> None:
        self._is_closed = True

    def _read(self, history: History, should_stop: Callable[[], bool], since: float) -> bool:
        # The importer loads here, and not at start-up.
        from taskpanel.history.importing import catch_up

        def note(read: int, total: int) -> None:
            self.percent = 100 * read // max(total, 1)

        return catch_up(history, self._settings, note, should_stop, since=since)
