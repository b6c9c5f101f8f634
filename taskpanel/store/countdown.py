"""Decides when a finished list is cleared, and records why a reset is held back."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future

from taskpanel.errors import LockBusy, TaskpanelError
from taskpanel.store.snapshot import Phase, ResetState
from taskpanel.tasks.source import Problem
from taskpanel.tasks.table import TaskTable

_RETRY_SECONDS = 5.0
_BUSY_RETRY_SECONDS = 1.0


class Countdown:
    def __init__(
        self, begin_reset: Callable[[], Future[object]], delay: float, *, trusted: bool, kept: bool
    ) -> None:
        """Makes a countdown that calls `begin_reset` once a list has been complete for `delay`.

        Unless `trusted`, a list is reset only after we have seen it unfinished. `kept` means that
        the user has asked for the list not to be reset.
        """
        self.state = ResetState()
        self.kept = kept
        self.hold: str | None = None
        """This is a reason from the panel to wait, such as an open form."""
        self.deadline = float("inf")
        self._begin_reset = begin_reset
        self._delay = delay
        self._allowed = trusted or kept
        self._touched = False
        self._job: Future[object] | None = None

    def toggle_keep(self) -> None:
        if self.state.phase is not Phase.IDLE:
            self.kept = not self.kept

    def update(
        self, table: TaskTable, problems: Sequence[Problem], touched: bool, now: float
    ) -> None:
        self._allowed |= table.done < table.total
        self._touched |= touched
        if self._job:
            if not self._job.done():
                return
            job, self._job = self._job, None
            self._collect(job, now)
        self._plan(table, problems, now)
        if now >= self.deadline:
            self._job, self.deadline = self._begin_reset(), float("inf")
            # While a held reset is being retried, keep showing the reason.
            if self.state.phase is not Phase.HELD:
                self.state = ResetState(Phase.CLEARING)

    def _plan(self, table: TaskTable, problems: Sequence[Problem], now: float) -> None:
        touched, self._touched = self._touched, False
        if not (table.complete and self._allowed):
            self.kept = False
            self._stop(ResetState())
        elif self.kept:
            self._stop(ResetState(Phase.KEPT))
        elif self.hold:
            self._stop(ResetState(Phase.HELD, reason=self.hold))
        elif problems:
            self._stop(ResetState(Phase.HELD, reason=f"{problems[0].file} is unreadable"))
        elif table.open_placeholders:
            self._stop(ResetState(Phase.HELD, reason="a teammate's placeholder is unfinished"))
        # Any write restarts the count, since it may have reopened a task without our seeing it.
        elif touched or self.deadline == float("inf"):
            self._count(now)

    def _count(self, now: float) -> None:
        self.deadline = now + self._delay
        self.state = ResetState(Phase.COUNTING, self.deadline)

    def _stop(self, state: ResetState) -> None:
        self.state, self.deadline = state, float("inf")

    def _collect(self, job: Future[object], now: float) -> None:
        try:
            if job.result():
                # It stays "clearing" until the store has read that the files are gone.
                self.state, self.deadline = ResetState(Phase.CLEARING), now + _RETRY_SECONDS
            else:
                self._count(now)
        except LockBusy:
            self.state = ResetState(Phase.HELD, reason="a lock is busy; trying again")
            self.deadline = now + _BUSY_RETRY_SECONDS
        except TaskpanelError as error:
            self.state = ResetState(Phase.HELD, reason=str(error))
            self.deadline = now + _RETRY_SECONDS
