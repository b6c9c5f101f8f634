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
from taskpanel.store.feed import Feed, Runtime
from taskpanel.store.reset import AutoReset, ListPolicy, Recorder, ResetPolicy
from taskpanel.store.view import Departure, ListSnapshot, Phase, ResetState
from taskpanel.tasks.source import Changes, ListSource, TaskReading
from taskpanel.tasks.table import TableBuilder, TaskTable

_CLOCK_STEP_SECONDS = 2.0
# Files are deleted one at a time, so wait until none has gone for this long.
_SETTLE_SECONDS = 0.3
# A transcript can lag this far behind the files, so a fruitless search is repeated once.
_EVIDENCE_SECONDS = 1.0


class WatchedList(NamedTuple):
    list: KnownList
    open: Callable[[], ListSource]
    last_statuses: Callable[[frozenset[str], float], Mapping[str, str]]
    """This maps task ids to the last status that each took after a time. It may block."""
    policy: ListPolicy | None = None
    """This says whether to record the list, and to reset it. With None, it is only read."""
    hold: str | None = None
    """A reason for the list's reset to wait."""


class Engine:
    def __init__(self, wanted: WatchedList, runtime: Runtime, *, kept: bool = False) -> None:
        self.snapshot = ListSnapshot()
        self.deadline = -math.inf
        """The time at which `step` next has work, unless an event comes first."""
        self._wanted, self._source, self._clock = wanted, wanted.open(), runtime.clock
        self._wake_store, self._runtime = runtime.wake, runtime._replace(wake=self._wake)
        self._feed = Feed(self._source, self._runtime)
        self._builder = TableBuilder()
        self._departures = _Departures(self._feed, self._runtime, wanted)
        self._origin_of = lru_cache(maxsize=1)(origin_of)
        self._recorder: Recorder | None = None
        self._reset: AutoReset | None = None
        self._was_kept, self._is_woken = kept, False
        self._clock_shift = self._clock.wall() - self._clock.now()

    @property
    def is_kept(self) -> bool:
        return self._reset.kept if self._reset else self._was_kept

    def toggle_keep(self) -> None:
        """Stops a complete list from being reset, or allows the reset again."""
        if (reset := self._reset) and reset.state.phase is not Phase.IDLE:
            reset.kept = not reset.kept
            self._wake()

    def is_due(self, wanted: WatchedList, now: float) -> bool:
        has_new_rules = (wanted.policy, wanted.hold) != (self._wanted.policy, self._wanted.hold)
        is_renamed = self._recorder and self._recorder.origin != self._origin(wanted)
        is_time = self.deadline <= now or self._feed.may_poll(now)
        return self._is_woken or has_new_rules or bool(is_renamed) or is_time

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
        if not self._departures.unfinished:
            self._feed.forget_gone()
        is_new_policy = wanted.policy != (self._recorder and self._recorder.policy)
        if is_new_policy:
            self._adopt(wanted.policy)
        if recorder := self._recorder:
            recorder.origin = self._origin(wanted)
            read = Observation(began, clock.wall(), clock_shift=self._clock_shift)
            if is_new_policy or any(reading.displaces for reading in changes.seen):
                everything = list(builder.readings.values())
                recorder.add(read._replace(seen=everything, whole=not self._source.problems), now)
            elif changes.seen or gone:
                recorder.add(read._replace(seen=changes.seen, gone=gone, witnessed=True), now)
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

    def _publish(self) -> None:
        table, awaits_verdict = self._builder.table, bool(self._departures.unfinished)
        # A file in mid-write may be a new task, so the list cannot be called complete yet.
        in_doubt = table.complete and bool(self._source.problems)
        snapshot = ListSnapshot(
            table=self._departures.stand_in or table,
            problems=self._feed.problems,
            loaded=True,
            writable=self._source.writable,
            reset=self._reset.state if self._reset else ResetState(),
            departure=self._departures.latest,
            settling=awaits_verdict or in_doubt,
            awaits_verdict=awaits_verdict,
            outdated=self._source.outdated,
            watch_error=self._feed.watch.error,
            history_error=self._recorder.error if self._recorder else None,
        )
        if self.is_kept:
            snapshot = snapshot.with_finished_list()
        if snapshot != self.snapshot:
            self.snapshot = snapshot


class _Departures:
    """Works out why tasks left a list: it was finished, one was deleted, or they were lost."""

    def __init__(self, feed: Feed, runtime: Runtime, wanted: WatchedList) -> None:
        self.latest: Departure | None = None
        self.stand_in: TaskTable | None = None
        """This table is shown while files are deleted one by one, until we know the outcome."""
        self._feed, self._runtime, self._find_statuses = feed, runtime, wanted.last_statuses
        self._complete: TaskTable | None = None
        self._search: Future[Mapping[str, str]] | None = None
        self._start_over()

    def _start_over(self) -> None:
        self.unfinished, self._count, self.deadline = set[str](), 0, math.inf
        self._whole, self._has_searched = TaskTable(), False

    def update(self, before: TaskTable, after: TaskTable, changes: Changes, now: float) -> None:
        if left := [entry for entry in map(before.get, changes.gone) if entry]:
            self._whole = self._whole if self._count else before
            self._count += len(left)
            self.unfinished.update(e.task.id for e in left if not e.task.is_completed)
            self.deadline = now + _SETTLE_SECONDS
        if changes.seen:
            self._forget_outdated(after, changes)
            self._complete = after if after.complete else None
        if self._complete and not after.total and not self.unfinished:
            self._finish(self._complete)
        proven = None
        if self._search and self._search.done():
            proven = self._conclude(self._search.result(), now)
        elif now >= self.deadline and not self._search:
            self._judge(after)
        if self.unfinished:
            is_in_doubt = not after.entries and self._missed_last_writes()
            self.stand_in = self._whole if is_in_doubt else None
        else:
            self.stand_in = proven or (self._complete if self._count else None)

    def _missed_last_writes(self) -> bool:
        return self._count >= len(self._whole.entries) and self._feed.went_unread(self.unfinished)

    def _finish(self, table: TaskTable) -> None:
        last = max(table.entries, key=lambda entry: entry.since)
        self.latest = Departure("finished", table.total, frozenset(), last.task.subject, table)
        self._complete = None

    def _forget_outdated(self, table: TaskTable, changes: Changes) -> None:
        """Clears `latest`, the last departure of tasks, if these changes make it out of date.

        A loss holds until its tasks are back, and any other departure until the next task appears.
        """
        arrived = {reading.task.id for reading in changes.seen}
        if not changes.gone:
            # An editor that saves by delete and create has lost nothing.
            self.unfinished -= arrived
        latest = self.latest
        if latest and latest.kind == "lost":
            is_back = not arrived.isdisjoint(latest.ids) and all(map(table.get, latest.ids))
            self.latest = None if is_back else latest
        elif table.total:
            self.latest = None

    def _judge(self, table: TaskTable) -> None:
        unfinished, count = frozenset(self.unfinished), self._count
        if unfinished and self._missed_last_writes():
            written = (e.written for e in self._whole.entries if e.task.id in unfinished)
            find = partial(self._find_statuses, unfinished, min(written, default=0.0))
            self._search = self._runtime.submit(find)
            self.deadline = math.inf
            return
        self._start_over()
        if unfinished and (count > 1 or not table.total):
            self.latest = Departure("lost", len(unfinished), unfinished)
        elif table.complete:
            # Deleting the last open task finishes a list too.
            self._complete = table

    def _conclude(self, statuses: Mapping[str, str], now: float) -> TaskTable | None:
        """Sets `latest` from the removed tasks' last statuses, or schedules one more search.

        Returns the list as it ended if all were completed, and otherwise None.
        """
        unfinished, whole, count = frozenset(self.unfinished), self._whole, self._count
        ended = {statuses.get(task_id) for task_id in unfinished}
        self._search = None
        if not (ended <= {"completed", "deleted"} or self._has_searched):
            self._has_searched, self.deadline = True, now + _EVIDENCE_SECONDS
            return None
        self._start_over()
        if deleted := frozenset(key for key in unfinished if statuses.get(key) == "deleted"):
            self.latest = Departure("lost", len(deleted), deleted)
        elif ended == {"completed"}:
            tasks = ((e.task._replace(status="completed"), e.written) for e in whole.entries)
            changes = Changes(TaskReading(task, written, written) for task, written in tasks)
            table = TableBuilder().apply(changes, now=now, wall=whole.written, witnessed=False)
            self._finish(table)
            # The table is shown for one snapshot, so that subscribers see the completion.
            self.deadline = now
            return table
        elif unfinished:
            self.latest = Departure("unseen", count)
        return None
