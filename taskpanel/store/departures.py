"""Works out what it means when tasks leave: a finished list, a plain delete, or a loss."""

from collections.abc import Callable

from taskpanel.store.snapshot import Departure
from taskpanel.tasks.source import Changes
from taskpanel.tasks.table import Entry, TaskTable

# Files go one at a time, so a verdict waits until none has gone for this long.
SETTLE_SECONDS = 0.3


class Departures:
    def __init__(self, left_by_reset: Callable[[set[str]], bool]) -> None:
        self.latest: Departure | None = None
        self.deadline = float("inf")
        self._left_by_reset = left_by_reset
        self._unfinished: set[str] = set()
        self._count = 0
        self._complete: TaskTable | None = None

    @property
    def settling(self) -> bool:
        return bool(self._unfinished)

    @property
    def being_cleared(self) -> TaskTable | None:
        """The complete list whose files are going one by one. It stays on show meanwhile."""
        return self._complete if self._count and not self._unfinished else None

    def update(self, before: TaskTable, after: TaskTable, changes: Changes, now: float) -> None:
        if left := [entry for entry in map(before.get, changes.gone) if entry]:
            self._count += len(left)
            self._unfinished.update(e.task.id for e in left if not e.task.is_completed)
            self.deadline = now + SETTLE_SECONDS
        if changes.seen:
            self._forget_outdated(after, changes)
            self._complete = after if after.complete else None
        if self._complete and not after.total and not self._unfinished:
            last: Entry = max(self._complete.entries, key=lambda entry: entry.since)
            self.latest = Departure(
                "finished", self._complete.total, frozenset(), last.task.subject
            )
            self._complete = None
        if now >= self.deadline:
            self._judge(after)

    def _forget_outdated(self, table: TaskTable, changes: Changes) -> None:
        """A loss stays until its tasks are back. The other verdicts end with the next task."""
        arrived = {sighting.task.id for sighting in changes.seen}
        if not changes.gone:
            # An editor that saves by delete and create has lost nothing.
            self._unfinished -= arrived
        latest = self.latest
        if latest and latest.kind == "lost":
            is_back = not arrived.isdisjoint(latest.ids) and all(map(table.get, latest.ids))
            self.latest = None if is_back else latest
        elif table.total:
            self.latest = None

    def _judge(self, table: TaskTable) -> None:
        unfinished, count = self._unfinished, self._count
        self._unfinished, self._count, self.deadline = set(), 0, float("inf")
        if self._left_by_reset(unfinished):
            self.latest = Departure("unseen", count)
        elif unfinished and (count > 1 or not table.total):
            self.latest = Departure("lost", len(unfinished), frozenset(unfinished))
        elif table.complete:
            # Deleting the last open task finishes a list too.
            self._complete = table
