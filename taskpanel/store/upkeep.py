"""What a panel does for a list besides showing it: history and the reset."""

import os
from collections.abc import Sequence
from concurrent.futures import Future
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from taskpanel.agents.model import ListRef
from taskpanel.clock import Clock
from taskpanel.errors import Refused
from taskpanel.history.archive import History
from taskpanel.history.model import Origin
from taskpanel.ledger.reader import LedgerReader
from taskpanel.store.countdown import Countdown
from taskpanel.store.recorder import Recorder, Submit
from taskpanel.tasks.source import Problem, Sighting, Source
from taskpanel.tasks.table import TaskTable

_NO_TASKS = TaskTable()


class ResetPolicy(Enum):
    NEVER = auto()
    IF_SEEN_TO_FINISH = auto()
    ALWAYS = auto()


class Duties(NamedTuple):
    history: History
    reset: ResetPolicy


def origin_of(ref: ListRef, restorable: bool) -> Origin:
    # The real path, so that two panels that reach a list in different ways record one run.
    return Origin(ref.name, Path(os.path.realpath(ref.path)), restorable)


class Upkeep:
    def __init__(
        self, ref: ListRef, source: Source, duties: Duties, clock: Clock, submit: Submit
    ) -> None:
        self.duties = duties
        self.recorder = Recorder(duties.history, submit)
        self.countdown = Countdown(self._begin_reset, trusted=duties.reset is ResetPolicy.ALWAYS)
        self._source, self._clock, self._submit = source, clock, submit
        self._origin = origin_of(ref, source.writable)
        self._closing = False

    @property
    def deadline(self) -> float:
        return min(self.recorder.deadline, self.countdown.deadline)

    def step(self, table: TaskTable, problems: Sequence[Problem], touched: bool) -> None:
        now, source = self._clock.now(), self._source
        self._origin = self._origin._replace(restorable=source.writable)
        self.recorder.step(self._origin, now)
        resets = source.writable and self.duties.reset is not ResetPolicy.NEVER
        self.countdown.update(table if resets else _NO_TASKS, problems, touched, now)

    def close(self) -> None:
        self._closing = True
        self.recorder.close(self._origin)

    def _begin_reset(self) -> Future[object]:
        # filelock loads here, at the first reset, and not at start-up.
        from taskpanel.ledger.reset import reset_list

        assert isinstance(self._source, LedgerReader)
        folder, expected = self._source.folder, dict(self._source.signatures)
        began = self._clock.wall()

        def save(sightings: list[Sighting]) -> None:
            self.duties.history.save(self._origin, sightings, began)
            if self.countdown.kept or self._closing:
                raise Refused("the list was kept")

        self.recorder.flush(self._origin)
        return self._submit(lambda: reset_list(folder, save, expected))
