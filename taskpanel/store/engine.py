"""One step of the store: read what is due, fold it in, and make the next snapshot.

It has no thread of its own, so tests drive it on a fake clock.
"""

from collections.abc import Callable

from taskpanel.agent.places import open_list
from taskpanel.agents.model import ListRef
from taskpanel.clock import Clock
from taskpanel.errors import Refused
from taskpanel.history.model import Observation
from taskpanel.ledger.numbering import high_water_mark, highest_number
from taskpanel.store.departures import Departures
from taskpanel.store.feed import Feed, MakeWatcher, Timing, make_watcher
from taskpanel.store.recorder import Submit
from taskpanel.store.snapshot import ListSnapshot, ResetState
from taskpanel.store.upkeep import Duties, Upkeep
from taskpanel.tasks.source import Changes, Sighting
from taskpanel.tasks.table import TableBuilder


class Engine:
    def __init__(
        self,
        ref: ListRef,
        clock: Clock,
        wake: Callable[[], None],
        submit: Submit,
        timing: Timing,
        watcher: MakeWatcher = make_watcher,
    ) -> None:
        self.snapshot = ListSnapshot()
        self._place, self._clock, self._submit = ref, clock, submit
        self._source = open_list(ref)
        self._feed = Feed(self._source, clock, wake, timing, watcher)
        self._builder = TableBuilder()
        self._departures = Departures(self._left_by_reset)
        self._upkeep: Upkeep | None = None

    @property
    def deadline(self) -> float:
        """When `step` next has work, unless an event comes first."""
        soonest = min(self._feed.deadline, self._departures.deadline)
        soonest = min(soonest, self._builder.next_expiry or soonest)
        return min(soonest, self._upkeep.deadline) if self._upkeep else soonest

    def toggle_keep(self) -> None:
        if self._upkeep:
            self._upkeep.countdown.toggle_keep()

    def step(self, duties: Duties | None = None) -> ListSnapshot:
        clock, builder = self._clock, self._builder
        began, was_loaded = clock.wall(), self.snapshot.loaded
        changes = self._feed.pull() if was_loaded else self._feed.load()
        now, wall = clock.now(), clock.wall()
        before = builder.table
        gone = [builder.sightings[key] for key in changes.gone if key in builder.sightings]
        table = builder.apply(changes, now=now, wall=wall, witnessed=was_loaded)
        if self._place.kind == "ledger":
            self._departures.update(before, table, changes, now)
        if not self._departures.settling:
            self._feed.forget_gone()
        if (self._upkeep.duties if self._upkeep else None) != duties:
            self._take_up(duties, began)
        elif self._upkeep and (changes.seen or gone):
            self._upkeep.recorder.add(self._observation(changes, gone, began), now)
        if self._upkeep:
            # Files that only go, as in a reset, are no reason to count again.
            written = changes.touched and bool(changes.seen or not changes.gone)
            self._upkeep.step(table, self._feed.problems, written)
        return self._publish()

    def close(self) -> None:
        self._take_up(None, 0.0)
        self._feed.close()

    def _observation(self, changes: Changes, gone: list[Sighting], began: float) -> Observation:
        if any(sighting.displaces for sighting in changes.seen):
            return self._whole_list(began)
        return Observation(began, self._clock.wall(), changes.seen, gone, witnessed=True)

    def _whole_list(self, began: float) -> Observation:
        seen = list(self._builder.sightings.values())
        return Observation(began, self._clock.wall(), seen, whole=not self._source.problems)

    def _take_up(self, duties: Duties | None, began: float) -> None:
        if self._upkeep:
            self._upkeep.close()
        self._upkeep = None
        if duties:
            self._upkeep = Upkeep(self._place, self._source, duties, self._clock, self._submit)
            self._upkeep.recorder.add(self._whole_list(began), self._clock.now())

    def _left_by_reset(self, unfinished: set[str]) -> bool:
        if not unfinished or any(f"{key}.json" not in self._feed.unread for key in unfinished):
            return False
        try:
            mark = high_water_mark(self._place.path)
        except Refused:
            return False
        # A reset takes every task. Any that is here now must have come after it.
        first = self._builder.table.entries.window(0, 1)
        emptied = not first or highest_number([first[0].task.id]) > mark
        return emptied and mark >= highest_number(unfinished)

    def _publish(self) -> ListSnapshot:
        upkeep = self._upkeep
        # A file in mid-write may be a new task, so the list cannot be called complete yet.
        in_doubt = self._builder.table.complete and bool(self._source.problems)
        snapshot = ListSnapshot(
            table=self._builder.table,
            problems=self._feed.problems,
            loaded=True,
            writable=self._source.writable,
            reset=upkeep.countdown.state if upkeep else ResetState(),
            departure=self._departures.latest,
            settling=self._departures.settling or in_doubt,
            watch_error=self._feed.watch_error,
            history_error=upkeep.recorder.error if upkeep else None,
        )
        if snapshot != self.snapshot:
            self.snapshot = snapshot
        return self.snapshot
