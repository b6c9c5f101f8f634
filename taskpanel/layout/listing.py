"""Which tasks the list shows, in what order, and what it says about the rest."""

from collections import Counter
from enum import Enum

from taskpanel.layout.rows import Row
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


def matches(task: PlainTask, query: str) -> bool:
    """Each word must be in the text or the owner, or be the id. `#7` finds only the id."""
    owner = (task.owner or "").casefold()
    text = f"{task.subject}\n{task.active_form or ''}\n{task.description}\n@{owner}".casefold()
    words = query.casefold().split()
    return all(word in text or word.removeprefix("#") == task.id.casefold() for word in words)


def _sorted(entries: list[Entry]) -> SortedMap[Entry]:
    return SortedMap[Entry]().edited({entry.key: entry for entry in entries})


class Listing:
    """In id order when all fit in `height`. Otherwise group by group, the running first."""

    def __init__(self, table: TaskTable, height: int, only: Filter = Filter.ALL, query: str = ""):
        self._table = table
        self._groups: dict[Group, SortedMap[Entry]] = {g: table.groups[g] for g in only.value}
        if query.strip():
            self._groups = {
                group: _sorted([entry for entry in entries if matches(entry.task, query)])
                for group, entries in self._groups.items()
            }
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
        """The first `count` positions. The cursor keeps the last, unless a running task has it."""
        positions = list(range(count))
        running = len(self._groups.get(Group.RUNNING, ()))
        if cursor is not None and cursor >= count > running:
            positions[-1] = cursor
        return positions

    def hidden(self, shown: list[Row], width: int) -> str:
        """A count by status of what `shown` leaves out, in the longest wording that fits."""
        counts = Counter({group: len(entries) for group, entries in self._groups.items()})
        counts.subtract(row.entry.group for row in shown if row.entry)
        pending = counts[Group.READY] + counts[Group.BLOCKED]
        numbers = counts[Group.RUNNING], pending, counts[Group.FRESH] + counts[Group.DONE]

        def by_status(*words: str) -> str:
            return ", ".join(f"{n} {word}" for n, word in zip(numbers, words, strict=True) if n)

        full = by_status("running", "pending", "done")
        wordings = (f"{sum(numbers)} more: {full}", full, by_status("run", "pend", "done"))
        return next((each for each in wordings if len(each) <= width), wordings[-1])
