"""Fetches from history the files and tokens of the task whose details are open."""

import asyncio
from contextlib import suppress

from taskpanel.history.model import Effort, HistoryError
from taskpanel.layout.effort import files_in_words, token_figures
from taskpanel.ui.catching_up import DAY_SECONDS
from taskpanel.ui.panel import Panel

_FRESH_SECONDS = 10.0


class LiveEffort:
    def __init__(self, panel: Panel, task_id: str) -> None:
        self._panel, self._task_id, self._list = panel, task_id, panel.view.choice.list
        self._effort = Effort()
        entry = panel.view.snapshot.table.get(task_id)
        # Only transcripts from about the task's time can hold its work.
        self._since = (entry.since if entry else panel.follower.clock.wall()) - DAY_SECONDS
        self._asked_for: str | None = None
        self._asked_at = 0.0
        self._is_fetching = self._is_closed = False

    def facts(self, status: str) -> list[tuple[str, str]]:
        """Returns the task's files and tokens as last fetched, as pairs of label and text.

        It starts a new fetch when the status changes, and at intervals while the task is in
        progress.
        """
        now = self._panel.follower.clock.now()
        is_old = status == "in_progress" and now - self._asked_at >= _FRESH_SECONDS
        if (status != self._asked_for or is_old) and not self._is_fetching:
            self._is_fetching = True
            self._panel.app.run_worker(self._fetch(is_first=self._asked_for is None))
            self._asked_for, self._asked_at = status, now
        effort, project = self._effort, self._list.project if self._list else None
        tokens = token_figures(effort.tokens) if effort.tokens else ""
        shared = " (shared with another task)" * effort.is_shared
        facts = ("Files", files_in_words(effort.files, project)), ("Tokens", tokens)
        return [(label, words + shared) for label, words in facts if words]

    def close(self) -> None:
        self._is_closed = True

    async def _fetch(self, is_first: bool) -> None:
        # The list's own notice names a history that cannot be read.
        with suppress(HistoryError):
            if is_first:
                await self._read()
            catching_up = self._panel.catching_up
            if await catching_up.run(
                lambda: not self._is_closed, 2.0 if is_first else 0.0, self._since
            ):
                await self._read()
        self._is_fetching = False

    async def _read(self) -> None:
        if (history := self._panel.history) and self._list and not self._is_closed:
            key = self._list.ref.key
            self._effort = await asyncio.to_thread(history.effort_of, key, self._task_id)
            self._panel.repaint()
