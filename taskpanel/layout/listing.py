"""Decides which tasks the list shows and in what order, and sums up those that do not fit."""

from collections import Counter
from collections.abc import Sequence
from enum import Enum

from taskpanel.layout.rows import Row
from taskpanel.layout.selection import Selection
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.sorted_map import SortedMap
from taskpanel.tasks.table import Entry, Group, TaskTable


class Filter(Enum):
    ALL = tuple(Group)
    OPEN = (Group.RUNNING, Group.READY, Group.BLOCKED)
    READY = (Group.READY,)
    BLOCKED = (Group.BLOCKED,)

    def next(self) -> "Filter":
        filters = list(Filter)
        return filters[(filters.index(self) + 1) % len(filters)]


def search(query: str) -> Selection:
    """Select the tasks that match every word, by text, owner or id. `#7` matches the id 7."""
    words = query.casefold().split()

    def matches(task: PlainTask) -> bool:
        parts = task.subject, task.active_form or "", task.description, f"@{task.owner or ''}"
        text = "\n".join(parts).casefold()
        return all(word in text or word.removeprefix("#") == task.id.casefold() for word in words)

    return Selection(matches)


def _sorted(entries: list[Entry]) -> SortedMap[Entry]:
    return SortedMap[Entry]().edited({entry.key: entry for entry in entries})


class Listing:
    """The rows of a list.

    They are in id order if all fit in `height`, and otherwise by group, with running tasks first.
    """

    def __init__(
        self,
        table: TaskTable,
        height: int,
        only: Filter = Filter.ALL,
        found: Sequence[SortedMap[Entry]] | None = None,
    ) -> None:
        """Lists the tasks that pass `only`. In a search, `found` has the matches of each group."""
        self._table = table
        groups = found or table.groups
        self._groups: dict[Group, SortedMap[Entry]] = {each: groups[each] for each in only.value}
        self._parts = list(self._groups.values())
        if len(self) <= height:
            self._parts = [_sorted([entry for part in self._parts for entry in part])]

    def __len__(self) -> int:
        return sum(map(len, self._parts))

    def window(self, start: int, count: int) -> list[Row]:
        entries: list[Entry] = []
        for part in self._parts:
            entries += part.window(start, count - len(entries))
            start = max(start - len(part), 0)
        return [Row(entry) for entry in entries]

    def position(self, task_id: str) -> int | None:
        before, key = 0, self._table.key_of(task_id)
        for part in self._parts:
            if (offset := part.position(key)) is not None:
                return before + offset
            before += len(part)
        return None

    def truncated(self, count: int, cursor: int | None) -> list[int]:
        """Return the positions of the first `count` rows, for a list that is cut short.

        A cursor further down takes the last row, unless a running task needs it.
        """
        positions = list(range(count))
        running = len(self._groups.get(Group.RUNNING, ()))
        if cursor is not None and cursor >= count > running:
            positions[-1] = cursor
        return positions

    def hidden(self, shown: list[Row], width: int) -> str:
        """Count by status the tasks that `shown` leaves out, in the longest wording that fits."""
        counts = Counter({group: len(entries) for group, entries in self._groups.items()})
        counts.subtract(row.entry.group for row in shown if row.entry)
        pending = counts[Group.READY] + counts[Group.BLOCKED]
        done = counts[Group.FRESH] + counts[Group.DONE]
        numbers = counts[Group.RUNNING], pending, done, counts[Group.ASIDE]

        def by_status(*words: str) -> str:
            return ", ".join(f"{n} {word}" for n, word in zip(numbers, words, strict=True) if n)

        full = by_status("running", "pending", "done", "set aside")
        wordings = (f"{sum(numbers)} more: {full}", full, by_status("run", "pend", "done", "aside"))
        return next((each for each in wordings if len(each) <= width), wordings[-1])
