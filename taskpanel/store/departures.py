"""Works out why tasks left a list: it was finished, one was deleted, or they were lost."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future

from taskpanel.store.feed import Feed
from taskpanel.store.view import Departure
from taskpanel.tasks.source import Changes, TaskReading
from taskpanel.tasks.table import TableBuilder, TaskTable

# Files are deleted one at a time, so wait until none has gone for this long.
SETTLE_SECONDS = 0.3
# A transcript can lag this far behind the files, so one with no answer is read once more.
EVIDENCE_SECONDS = 1.0

AskStatuses = Callable[[frozenset[str], float], Future[Mapping[str, str]]]
"""This searches history and transcripts for the last statuses of tasks whose end we missed."""


class Departures:
    """Follows the tasks that leave one list, and keeps what became of them in `latest`."""

    def __init__(self, feed: Feed, ask: AskStatuses) -> None:
        self.latest: Departure | None = None
        self.deadline = float("inf")
        self.stand_in: TaskTable | None = None
        """This table is shown while files are deleted one by one, until we know the outcome."""
        self._feed, self._ask = feed, ask
        self._unfinished: set[str] = set()
        self._count = 0
        self._whole = TaskTable()
        self._complete: TaskTable | None = None
        self._inquiry: Future[Mapping[str, str]] | None = None
        self._has_asked = False

    @property
    def settling(self) -> bool:
        return bool(self._unfinished)

    def update(self, before: TaskTable, after: TaskTable, changes: Changes, now: float) -> None:
        if left := [entry for entry in map(before.get, changes.gone) if entry]:
            self._whole = self._whole if self._count else before
            self._count += len(left)
            self._unfinished.update(e.task.id for e in left if not e.task.is_completed)
            self.deadline = now + SETTLE_SECONDS
        if changes.seen:
            self._forget_outdated(after, changes)
            self._complete = after if after.complete else None
        if self._complete and not after.total and not self._unfinished:
            self._finish(self._complete)
        proven = None
        if self._inquiry and self._inquiry.done():
            proven = self._conclude(self._inquiry.result(), now)
        elif now >= self.deadline and not self._inquiry:
            self._judge(after)
        if self._unfinished:
            self.stand_in = self._whole if not after.entries and self._is_unseen() else None
        else:
            self.stand_in = proven or (self._complete if self._count else None)

    def _is_unseen(self) -> bool:
        return self._count >= len(self._whole.entries) and self._feed.went_unread(self._unfinished)

    def _finish(self, table: TaskTable) -> None:
        last = max(table.entries, key=lambda entry: entry.since)
        self.latest = Departure("finished", table.total, frozenset(), last.task.subject, table)
        self._complete = None

    def _forget_outdated(self, table: TaskTable, changes: Changes) -> None:
        """Clear `latest`, the last departure of tasks, if these changes make it out of date.

        A loss holds until its tasks are back, and any other departure until the next task appears.
        """
        arrived = {reading.task.id for reading in changes.seen}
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
        unfinished, count = frozenset(self._unfinished), self._count
        if unfinished and self._is_unseen():
            written = (e.written for e in self._whole.entries if e.task.id in unfinished)
            self._inquiry = self._ask(unfinished, min(written, default=0.0))
            self.deadline = float("inf")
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
        unfinished, whole, count = frozenset(self._unfinished), self._whole, self._count
        ended = {statuses.get(task_id) for task_id in unfinished}
        self._inquiry = None
        if not (ended <= {"completed", "deleted"} or self._has_asked):
            self._has_asked, self.deadline = True, now + EVIDENCE_SECONDS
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

    def _start_over(self) -> None:
        self._unfinished, self._count, self.deadline = set(), 0, float("inf")
        self._whole, self._has_asked = TaskTable(), False
