"""Runs the countdown of a finished list, and then clears the list on the worker thread."""

from collections.abc import Sequence
from concurrent.futures import Future

from taskpanel.clock import Clock
from taskpanel.errors import Refused
from taskpanel.history.model import Origin
from taskpanel.ledger.reader import LedgerReader
from taskpanel.store.countdown import Countdown
from taskpanel.store.policy import ListPolicy, ResetPolicy
from taskpanel.store.recorder import Recorder, Submit
from taskpanel.tasks.source import Problem, Sighting
from taskpanel.tasks.table import TaskTable


class AutoReset:
    def __init__(
        self,
        reader: LedgerReader,
        policy: ListPolicy,
        recorder: Recorder,
        clock: Clock,
        submit: Submit,
        *,
        kept: bool,
    ) -> None:
        trusted = policy.reset is ResetPolicy.ALWAYS
        self.countdown = Countdown(self._begin, policy.reset_delay, trusted=trusted, kept=kept)
        self._reader, self._history = reader, policy.history
        self._recorder, self._clock, self._submit = recorder, clock, submit
        self._origin: Origin | None = None
        self._is_closed = False

    def step(
        self, origin: Origin, table: TaskTable, problems: Sequence[Problem], touched: bool
    ) -> None:
        self._origin = origin
        resettable = table if self._reader.writable else TaskTable()
        self.countdown.update(resettable, problems, touched, self._clock.now())

    def close(self) -> None:
        self._is_closed = True

    def _begin(self) -> Future[object]:
        assert self._origin
        origin, history, began = self._origin, self._history, self._clock.wall()
        folder, expected = self._reader.folder, dict(self._reader.signatures)

        def save(sightings: list[Sighting]) -> None:
            history.save(origin, sightings, began)
            if self.countdown.kept or self.countdown.hold or self._is_closed:
                raise Refused("the list was kept")

        def reset() -> bool:
            # filelock loads here, at the first reset, and not at start-up.
            from taskpanel.ledger.reset import reset_list

            return reset_list(folder, save, expected)

        self._recorder.flush(origin)
        return self._submit(reset)
