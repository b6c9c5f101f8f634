"""Keeps one list up to date. Each step reads the files that are due and makes a snapshot.

It has no thread of its own, so tests drive it on a fake clock.
"""

import math
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial
from typing import cast

from taskpanel.agents.model import KnownList
from taskpanel.clock import Clock
from taskpanel.history.model import Observation, Origin
from taskpanel.ledger.reader import LedgerReader
from taskpanel.operations.edits.recording import origin_of
from taskpanel.store.departures import Departures
from taskpanel.store.feed import Feed, MakeWatch, Timing
from taskpanel.store.reset import AutoReset, ListPolicy, Recorder, ResetPolicy, Submit
from taskpanel.store.view import ListSnapshot, ResetState
from taskpanel.tasks.source import Changes, ListSource, TaskReading
from taskpanel.tasks.table import TableBuilder

_CLOCK_STEP_SECONDS = 2.0

FindStatuses = Callable[[frozenset[str], float], Mapping[str, str]]
"""This maps the given task ids to the last status that each took after a time. It may block."""


class Engine:
    def __init__(
        self,
        known: KnownList,
        source: ListSource,
        clock: Clock,
        wake: Callable[[], None],
        submit: Submit,
        timing: Timing,
        make_watch: MakeWatch,
        last_statuses: FindStatuses,
        *,
        kept: bool = False,
    ) -> None:
        self.snapshot = ListSnapshot()
        self.policy: ListPolicy | None = None
        self._known, self._source, self._clock, self._submit = known, source, clock, submit
        self._origin = origin_of(known, source.writable)
        self._feed = Feed(source, clock, wake, timing, make_watch)
        self._builder = TableBuilder()
        self._departures = Departures(self._went_unread, self._ask_statuses)
        self._last_statuses = last_statuses
        self._recorder: Recorder | None = None
        self._reset: AutoReset | None = None
        self._was_kept = kept
        self._clock_shift = clock.wall() - clock.now()

    @property
    def deadline(self) -> float:
        """The time at which `step` next has work, unless an event comes first."""
        parts = self._feed, self._departures, self._recorder, self._reset
        return min(self._builder.next_expiry or math.inf, *(e.deadline for e in parts if e))

    @property
    def is_kept(self) -> bool:
        return self._reset.kept if self._reset else self._was_kept

    def may_poll(self, now: float) -> bool:
        return self._feed.tracker.may_poll(now)

    def toggle_keep(self) -> None:
        if self._reset:
            self._reset.toggle_keep()

    def rename(self, known: KnownList) -> None:
        """Update the names of the list's agent, project and branch, which history records."""
        if known._replace(updated=0.0, members=()) != self._known:
            self._known = known._replace(updated=0.0, members=())
            self._origin = origin_of(known, self._source.writable)

    def step(self, policy: ListPolicy | None = None, hold: str | None = None) -> ListSnapshot:
        """Read the list's changed files, apply `policy`, and return the current snapshot.

        `policy` says whether to record the list in history and reset it when it is complete. With
        None, the list is only read. `hold` is a reason for the reset to wait.
        """
        clock, builder = self._clock, self._builder
        began, was_loaded = clock.wall(), self.snapshot.loaded
        changes = self._feed.pull() if was_loaded else self._feed.load()
        now, wall = clock.now(), clock.wall()
        if abs(jump := wall - now - self._clock_shift) > _CLOCK_STEP_SECONDS:
            builder.move_starts(jump)
        self._clock_shift = wall - now
        before = builder.table
        gone = [builder.readings[key] for key in changes.gone if key in builder.readings]
        table = builder.apply(changes, now=now, wall=wall, witnessed=was_loaded)
        if self._known.ref.is_writable:
            self._departures.update(before, table, changes, now)
        latest = self._departures.latest
        if self.is_kept and latest and latest.table and not table.entries:
            # The agent has cleared the files, but a kept list stays kept until the next task.
            table = latest.table
        self._was_kept &= table.complete
        if not self._departures.settling:
            self._feed.forget_gone()
        if policy != self.policy:
            self._adopt(policy, began)
        elif self._recorder and (changes.seen or gone):
            self._recorder.add(self._observation(changes, gone, began), now)
        if self._recorder:
            self._recorder.step(self._current_origin(), now)
        if self._reset:
            # Deletions alone, as in a reset, do not restart the countdown.
            written = changes.touched and bool(changes.seen or not changes.gone)
            self._reset.hold = hold
            self._reset.step(self._current_origin(), table, self._feed.problems, written)
        return self._publish()

    def close(self) -> None:
        self._adopt(None, 0.0)
        self._feed.watch.close()

    def _current_origin(self) -> Origin:
        return self._origin._replace(restorable=self._source.writable)

    def _observation(self, changes: Changes, gone: list[TaskReading], began: float) -> Observation:
        if any(reading.displaces for reading in changes.seen):
            return self._whole_list(began)
        return self._look(began)._replace(seen=changes.seen, gone=gone, witnessed=True)

    def _whole_list(self, began: float) -> Observation:
        seen = list(self._builder.readings.values())
        return self._look(began)._replace(seen=seen, whole=not self._source.problems)

    def _look(self, began: float) -> Observation:
        return Observation(began, self._clock.wall(), clock_shift=self._clock_shift)

    def _adopt(self, policy: ListPolicy | None, began: float) -> None:
        self._was_kept = self.is_kept
        if self._reset:
            self._reset.close()
        if self._recorder:
            self._submit(partial(self._recorder.close, self._current_origin()))
        self.policy, self._recorder, self._reset = policy, None, None
        if policy is None:
            return
        recorder = self._recorder = Recorder(policy.history, self._submit)
        recorder.add(self._whole_list(began), self._clock.now())
        if policy.reset is not ResetPolicy.NEVER and isinstance(self._source, LedgerReader):
            self._reset = AutoReset(self._source, policy, recorder, self._clock, self._was_kept)

    def _went_unread(self, unfinished: set[str]) -> bool:
        is_blind = self._feed.watch.error is not None
        return is_blind or all(f"{key}.json" in self._feed.unread for key in unfinished)

    def _ask_statuses(self, task_ids: frozenset[str], since: float) -> Future[Mapping[str, str]]:
        job = self._submit(partial(self._last_statuses, task_ids, since))
        return cast(Future[Mapping[str, str]], job)

    def _publish(self) -> ListSnapshot:
        table = self._builder.table
        # A file in mid-write may be a new task, so the list cannot be called complete yet.
        in_doubt = table.complete and bool(self._source.problems)
        snapshot = ListSnapshot(
            table=self._departures.stand_in or table,
            problems=self._feed.problems,
            loaded=True,
            writable=self._source.writable,
            reset=self._reset.state if self._reset else ResetState(),
            departure=self._departures.latest,
            settling=self._departures.settling or in_doubt,
            awaits_verdict=self._departures.settling,
            outdated=self._source.outdated,
            watch_error=self._feed.watch.error,
            history_error=self._recorder.error if self._recorder else None,
        )
        if self.is_kept:
            snapshot = snapshot.with_finished_list()
        if snapshot != self.snapshot:
            self.snapshot = snapshot
        return self.snapshot
