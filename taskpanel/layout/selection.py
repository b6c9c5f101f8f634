"""Keeps a subset of a table up to date, at a cost that grows with the change only."""

from collections.abc import Callable

from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.sorted_map import SortedMap
from taskpanel.tasks.table import Entry, Group, TaskTable


def difference(old: TaskTable, new: TaskTable) -> tuple[list[Entry], list[Entry]]:
    """Return the entries that left `old`, and those that came in `new`.

    A changed entry is in both.
    """
    before = {id(entry): entry for entry in old.entries.not_shared(new.entries)}
    came = [e for e in new.entries.not_shared(old.entries) if before.pop(id(e), None) is None]
    return list(before.values()), came


class Selection:
    """Keeps the tasks that pass a test, and tests only the changed ones in each new table."""

    def __init__(self, test: Callable[[PlainTask], bool]) -> None:
        self._test = test
        self._table = TaskTable()
        self._groups = self._table.groups

    def groups_in(self, table: TaskTable) -> tuple[SortedMap[Entry], ...]:
        left, came = difference(self._table, table)
        edits: list[dict[str, Entry | None]] = [{} for _ in Group]
        for entry in left:
            edits[entry.group][entry.key] = None
        for entry in came:
            if self._test(entry.task):
                edits[entry.group][entry.key] = entry
        self._table, self._groups = table, tuple(map(SortedMap.edited, self._groups, edits))
        return self._groups
