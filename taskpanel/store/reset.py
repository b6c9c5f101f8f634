"""Records a list in history, and clears it once it has been finished for a while.

Both are done on the worker thread, so that a slow or locked file never delays the screen.
"""

import math
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

from taskpanel.errors import LockBusy, Refused, TaskpanelError
from taskpanel.history.archive import History
from taskpanel.history.model import HistoryError, Observation, Origin
from taskpanel.ledger.reader import LedgerReader
from taskpanel.store.feed import Runtime
from taskpanel.store.view import Phase, ResetState
from taskpanel.tasks.source import Problem, TaskReading
from taskpanel.tasks.table import TaskTable


class ResetPolicy(Enum):
    NEVER = auto()
    IF_SEEN_TO_FINISH = auto()
    ALWAYS = auto()


class ListPolicy(NamedTuple):
    history: History
    reset: ResetPolicy
    reset_delay: float = 5.0


GATHER_SECONDS = 0.25
RETRY_SECONDS = 5.0
_BUSY_RETRY_SECONDS = 1.0
# While history fails, the oldest changes are dropped. A reset still saves all of its tasks.
_BACKLOG = 2000


class Recorder:
    """Writes a list's changes to history in batches, and keeps them while history fails."""

    def __init__(self, policy: ListPolicy, origin: Origin, runtime: Runtime) -> None:
        self.policy, self.origin, self.runtime = policy, origin, runtime
        self.error: str | None = None
        self._waiting: deque[Observation] = deque(maxlen=_BACKLOG)
        self._writing: tuple[Future[object], list[Observation]] | None = None
        self._due = math.inf

    @property
    def deadline(self) -> float:
        return math.inf if self._writing else self._due

    def add(self, observation: Observation, now: float) -> None:
        self._waiting.append(observation)
        self._due = min(self._due, now + (RETRY_SECONDS if self.error else GATHER_SECONDS))

    def step(self, now: float) -> None:
        if not self._writing and now >= self._due:
            self.flush()
        if self._writing and self._writing[0].done():
            self._collect(now)

    def flush(self) -> None:
        """Starts writing the queued readings to history, unless a write is under way."""
        if self._waiting and not self._writing:
            batch = list(self._waiting)
            self._waiting.clear()
            self._due = math.inf
            write = partial(self.policy.history.record, self.origin, batch)
            self._writing = self.runtime.submit(write), batch

    def close(self) -> None:
        self._collect(0.0)
        # A history that has just failed would only hold up the exit.
        if self._waiting and not self.error:
            with suppress(HistoryError):
                self.policy.history.record(self.origin, self._waiting)

    def _collect(self, now: float) -> None:
        if self._writing:
            (job, batch), self._writing = self._writing, None
            try:
                job.result()
                self.error = None
            except HistoryError as error:
                self.error = str(error)
                self._waiting = deque([*batch, *self._waiting], maxlen=_BACKLOG)
                self._due = now + RETRY_SECONDS


class AutoReset:
    """Counts down once a ledger is complete, and then saves its tasks and clears it."""

    def __init__(self, reader: LedgerReader, recorder: Recorder, kept: bool) -> None:
        self.state = ResetState()
        self.kept = kept
        """Whether the user has asked for the list not to be reset."""
        self.hold: str | None = None
        """A reason from the panel to wait, such as an open form."""
        self.deadline = math.inf
        self._reader, self._recorder, self._clock = reader, recorder, recorder.runtime.clock
        # Otherwise a list is reset only after we have seen it unfinished.
        self._allowed = recorder.policy.reset is ResetPolicy.ALWAYS or kept
        self._touched = self.is_closed = False
        self._job: Future[object] | None = None

    def step(self, table: TaskTable, problems: Sequence[Problem], touched: bool) -> None:
        now, table = self._clock.now(), table if self._reader.writable else TaskTable()
        self._allowed |= table.done < table.total
        self._touched |= touched
        if self._job:
            if not self._job.done():
                return
            job, self._job = self._job, None
            self._collect(job, now)
        self._plan(table, problems, now)
        if now >= self.deadline:
            self._job, self.deadline = self._begin(), math.inf
            # While a held reset is being retried, keep showing the reason.
            if self.state.phase is not Phase.HELD:
                self.state = ResetState(Phase.CLEARING)

    def _plan(self, table: TaskTable, problems: Sequence[Problem], now: float) -> None:
        touched, self._touched = self._touched, False
        reason = self.hold or (f"{problems[0].file} is unreadable" if problems else None)
        if table.open_placeholders:
            reason = reason or "a teammate's placeholder is unfinished"
        if not (table.complete and self._allowed):
            self.kept, self.state, self.deadline = False, ResetState(), math.inf
        elif self.kept:
            self.state, self.deadline = ResetState(Phase.KEPT), math.inf
        elif reason:
            self._hold_until(math.inf, reason)
        # Any write restarts the count, since it may have reopened a task without our seeing it.
        elif touched or self.deadline == math.inf:
            self._count(now)

    def _count(self, now: float) -> None:
        self.deadline = now + self._recorder.policy.reset_delay
        self.state = ResetState(Phase.COUNTING, self.deadline)

    def _hold_until(self, deadline: float, reason: str) -> None:
        self.state, self.deadline = ResetState(Phase.HELD, reason=reason), deadline

    def _collect(self, job: Future[object], now: float) -> None:
        try:
            if job.result():
                # It stays "clearing" until the store has read that the files are gone.
                self.state, self.deadline = ResetState(Phase.CLEARING), now + RETRY_SECONDS
            else:
                self._count(now)
        except LockBusy:
            self._hold_until(now + _BUSY_RETRY_SECONDS, "a lock is busy; trying again")
        except TaskpanelError as error:
            self._hold_until(now + RETRY_SECONDS, str(error))

    def _begin(self) -> Future[object]:
        recorder, origin, began = self._recorder, self._recorder.origin, self._clock.wall()
        folder, expected = self._reader.folder, dict(self._reader.signatures)

        def save(readings: list[TaskReading]) -> None:
            recorder.policy.history.save(origin, readings, began)
            if self.kept or self.hold or self.is_closed:
                raise Refused("the list was kept")

        def reset() -> bool:
            # filelock loads here, at the first reset, and not at start-up.
            from taskpanel.ledger.batch import reset_list

            return reset_list(folder, save, expected)

        recorder.flush()
        return recorder.runtime.submit(reset)
