"""Feeds history in the background, so that a slow or locked file never delays the screen."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from taskpanel.history.archive import History
from taskpanel.history.model import HistoryError, Observation, Origin

GATHER_SECONDS = 0.25
RETRY_SECONDS = 5.0
# While history is out of order the oldest changes are dropped. A reset saves its tasks anew.
_BACKLOG = 2000

Submit = Callable[[Callable[[], object]], Future[object]]


class Recorder:
    def __init__(self, history: History, submit: Submit) -> None:
        self.error: str | None = None
        self._history, self._submit = history, submit
        self._waiting: deque[Observation] = deque(maxlen=_BACKLOG)
        self._writing: tuple[Future[object], list[Observation]] | None = None
        self._due = float("inf")

    @property
    def deadline(self) -> float:
        return float("inf") if self._writing else self._due

    def add(self, look: Observation, now: float) -> None:
        self._waiting.append(look)
        self._due = min(self._due, now + (RETRY_SECONDS if self.error else GATHER_SECONDS))

    def step(self, origin: Origin, now: float) -> None:
        if not self._writing and now >= self._due:
            self.flush(origin)
        if self._writing and self._writing[0].done():
            self._collect(now)

    def flush(self, origin: Origin) -> None:
        """Starts writing the queued readings to history, unless a write is under way."""
        if self._waiting and not self._writing:
            looks = list(self._waiting)
            self._waiting.clear()
            self._due = float("inf")
            self._writing = self._submit(partial(self._history.record, origin, looks)), looks

    def close(self, origin: Origin) -> None:
        self._collect(0.0)
        # A history that has just failed would only hold up the exit.
        if self._waiting and not self.error:
            with suppress(HistoryError):
                self._history.record(origin, self._waiting)

    def _collect(self, now: float) -> None:
        if self._writing:
            (job, looks), self._writing = self._writing, None
            try:
                job.result()
                self.error = None
            except HistoryError as error:
                self.error = str(error)
                self._waiting = deque([*looks, *self._waiting], maxlen=_BACKLOG)
                self._due = now + RETRY_SECONDS
