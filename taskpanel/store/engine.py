"""Keeps one list up to date. Each step reads the files that are due and makes a snapshot.

It has no thread of its own, so tests drive it on a fake clock.
"""

import math
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import lru_cache, partial
from typing import NamedTuple

from taskpanel.agents.model import KnownList
from taskpanel.history.model import Observation, Origin
from taskpanel.ledger.reader import LedgerReader
from taskpanel.operations.edits.recording import origin_of
from taskpanel.store.departures import Departures
from taskpanel.store.feed import Feed, Runtime
from taskpanel.store.reset import AutoReset, ListPolicy, Recorder, ResetPolicy
from taskpanel.store.view import ListSnapshot, ResetState
from taskpanel.tasks.source import ListSource
from taskpanel.tasks.table import TableBuilder

_CLOCK_STEP_SECONDS = 2.0


class WatchedList(NamedTuple):
    list: KnownList
    open: Callable[[], ListSource]
    last_statuses: Callable[[frozenset[str], float], Mapping[str, str]]
    """This maps task ids to the last status that each took after a time. It may block."""
    policy: ListPolicy | None = None
    """This says whether to record the list, and to reset it. With None, it is only read."""
    hold: str | None = None
    """This is a reason for the list's reset to wait."""


class Engine:
    def __init__(self, wanted: WatchedList, runtime: Runtime, *, kept: bool = False) -> None:
        self.snapshot = ListSnapshot()
        self.deadline = -math.inf
        """The time at which `step` next has work, unless an event comes first."""
        self._wanted, self._source, self._clock = wanted, wanted.open(), runtime.clock
        self._wake_store, self._runtime = runtime.wake, runtime._replace(wake=self._wake)
        self._feed = Feed(self._source, self._runtime)
        self._builder = TableBuilder()
        self._departures = Departures(self._feed, self._ask_statuses)
        self._origin_of = lru_cache(maxsize=1)(origin_of)
        self._recorder: Recorder | None = None
        self._reset: AutoReset | None = None
        self._was_kept, self._is_woken = kept, False
        self._clock_shift = self._clock.wall() - self._clock.now()

    @property
    def is_kept(self) -> bool:
        return self._reset.kept if self._reset else self._was_kept

    def toggle_keep(self) -> None:
        if self._reset:
            self._reset.toggle_keep()
        self._wake()

    def is_due(self, wanted: WatchedList, now: float) -> bool:
        is_asked_anew = (wanted.policy, wanted.hold) != (self._wanted.policy, self._wanted.hold)
        is_renamed = self._recorder and self._recorder.origin != self._origin(wanted)
        if self._is_woken or is_asked_anew or is_renamed:
            return True
        return self.deadline <= now or self._feed.may_poll(now)

    def step(self, wanted: WatchedList) -> None:
        """Reads the list's changed files, applies its policy, and updates `snapshot`."""
        self._wanted, self._is_woken = wanted, False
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
        if wanted.list.ref.is_writable:
            self._departures.update(before, table, changes, now)
        latest = self._departures.latest
        if self.is_kept and latest and latest.table and not table.entries:
            # The agent has cleared the files, but a kept list stays kept until the next task.
            table = latest.table
        self._was_kept &= table.complete
        if not self._departures.settling:
            self._feed.forget_gone()
        is_new_policy = wanted.policy != (self._recorder and self._recorder.policy)
        if is_new_policy:
            self._adopt(wanted.policy)
        if recorder := self._recorder:
            recorder.origin = self._origin(wanted)
            look = Observation(began, clock.wall(), clock_shift=self._clock_shift)
            if is_new_policy or any(reading.displaces for reading in changes.seen):
                everything = list(builder.readings.values())
                recorder.add(look._replace(seen=everything, whole=not self._source.problems), now)
            elif changes.seen or gone:
                recorder.add(look._replace(seen=changes.seen, gone=gone, witnessed=True), now)
            recorder.step(now)
        if self._reset:
            # Deletions alone, as in a reset, do not restart the countdown.
            written = changes.touched and bool(changes.seen or not changes.gone)
            self._reset.hold = wanted.hold
            self._reset.step(table, self._feed.problems, written)
        self._publish()
        parts = self._feed, self._departures, self._recorder, self._reset
        self.deadline = min(builder.next_expiry or math.inf, *(e.deadline for e in parts if e))

    def close(self) -> None:
        self._adopt(None)
        self._feed.watch.close()

    def _wake(self) -> None:
        self._is_woken = True
        self._wake_store()

    def _origin(self, wanted: WatchedList) -> Origin:
        """Returns the names of the list's agent, project and branch, which history records."""
        return self._origin_of(wanted.list._replace(updated=0.0, members=()), self._source.writable)

    def _adopt(self, policy: ListPolicy | None) -> None:
        self._was_kept = self.is_kept
        if self._reset:
            self._reset.is_closed = True
        if self._recorder:
            self._runtime.submit(self._recorder.close)
        self._recorder = self._reset = None
        if policy:
            self._recorder = Recorder(policy, self._origin(self._wanted), self._runtime)
            if policy.reset is not ResetPolicy.NEVER and isinstance(self._source, LedgerReader):
                self._reset = AutoReset(self._source, self._recorder, self._was_kept)

    def _ask_statuses(self, task_ids: frozenset[str], since: float) -> Future[Mapping[str, str]]:
        return self._runtime.submit(partial(self._wanted.last_statuses, task_ids, since))

    def _publish(self) -> None:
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
