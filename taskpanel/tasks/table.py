"""Holds a list's tasks with what is derived from them: order, open blockers, groups and times."""

from collections import OrderedDict
from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import NamedTuple

from taskpanel.tasks.plain import CANCELLED, PlainTask, sort_key
from taskpanel.tasks.sorted_map import SortedMap
from taskpanel.tasks.source import Changes, TaskReading

FRESH_SECONDS = 30.0


class Group(IntEnum):
    """The groups of tasks, in the order in which they are shown when not all tasks fit."""

    RUNNING = 0
    FRESH = 1
    READY = 2
    BLOCKED = 3
    DONE = 4
    ASIDE = 5
    """The task has a status such as cancelled, and is neither done nor open."""


class Entry(NamedTuple):
    task: PlainTask
    group: Group
    open_blockers: tuple[str, ...]
    written: float
    since: float
    """This is when the task took its status. If not `witnessed`, it may have been earlier."""
    witnessed: bool
    took: float | None
    """This is how long the task ran, if we saw both its start and its end."""
    key: str
    """The list is sorted by this key."""


_NO_ENTRIES: SortedMap[Entry] = SortedMap()


class TaskTable:
    """An immutable list of tasks. Tables are compared by identity."""

    __slots__ = ("_plan_keys", "entries", "groups", "open_placeholders")

    def __init__(
        self,
        entries: SortedMap[Entry] = _NO_ENTRIES,
        groups: tuple[SortedMap[Entry], ...] = (_NO_ENTRIES,) * len(Group),
        open_placeholders: int = 0,
        plan_keys: Mapping[str, str] | None = None,
    ) -> None:
        """`plan_keys` maps an id to its sort key, for tasks that are not shown in id order."""
        self.entries, self.groups, self.open_placeholders = entries, groups, open_placeholders
        self._plan_keys = plan_keys or {}

    @property
    def total(self) -> int:
        return len(self.entries) - len(self.groups[Group.ASIDE])

    @property
    def done(self) -> int:
        return len(self.groups[Group.FRESH]) + len(self.groups[Group.DONE])

    @property
    def complete(self) -> bool:
        aside = self.groups[Group.ASIDE]
        return 0 < self.total == self.done and all(e.task.other_status == CANCELLED for e in aside)

    @property
    def written(self) -> float:
        """The time of the latest change to any task. This scans the whole list."""
        return max((entry.written for entry in self.entries), default=0.0)

    @property
    def running(self) -> PlainTask | None:
        """The first task in progress."""
        return next((entry.task for entry in self.groups[Group.RUNNING]), None)

    def get(self, task_id: str) -> Entry | None:
        return self.entries.get(self.key_of(task_id))

    def key_of(self, task_id: str) -> str:
        return self._plan_keys.get(task_id) or sort_key(task_id)


class TableBuilder:
    """Builds each TaskTable from the last one, recomputing only the tasks that a change affects."""

    def __init__(self) -> None:
        self.table = TaskTable()
        self.readings: dict[str, TaskReading] = {}
        self._dependents: dict[str, set[str]] = {}
        self._open_placeholders: set[str] = set()
        self._fresh_until: OrderedDict[str, float] = OrderedDict()

    @property
    def next_expiry(self) -> float | None:
        """The next time at which a task stops counting as just completed (FRESH), or None."""
        return next(iter(self._fresh_until.values()), None)

    def apply(self, changes: Changes, *, now: float, wall: float, witnessed: bool) -> TaskTable:
        """Applies the changes to `self.table`, and returns the new table.

        `now` is monotonic time and `wall` is Unix time. `witnessed` means that we saw the changes
        as they happened, so their times are exact.
        """
        affected: set[str] = set()
        for task_id in changes.gone:
            self._set(task_id, None, affected)
        displaced = {reading.task.id for reading in changes.seen if reading.displaces}
        for reading in changes.seen:
            task = reading.task
            was_completed = task.id in self.readings and not self._is_open(task.id)
            if witnessed and task.is_completed and not was_completed:
                self._fresh_until[task.id] = now + FRESH_SECONDS
            self._set(task.id, reading, affected)
        while (expiry := self.next_expiry) is not None and expiry <= now:
            affected.add(self._fresh_until.popitem(last=False)[0])
        if affected:
            self._rebuild(affected, displaced, wall, witnessed)
        return self.table

    def move_starts(self, seconds: float) -> None:
        """Shifts the start times of running tasks, so that their ages survive a clock change."""
        table = self.table
        moved = {e.key: e._replace(since=e.since + seconds) for e in table.groups[Group.RUNNING]}
        groups = (table.groups[Group.RUNNING].edited(moved), *table.groups[1:])
        entries = table.entries.edited(moved)
        self.table = TaskTable(entries, groups, table.open_placeholders, table._plan_keys)

    def open_blockers(self, task: PlainTask) -> tuple[str, ...]:
        """Returns the ids of the task's blockers that exist and are unfinished."""
        return tuple(sorted(filter(self._is_open, set(task.blocked_by)), key=sort_key))

    def _is_open(self, task_id: str) -> bool:
        reading = self.readings.get(task_id)
        return reading is not None and not reading.task.is_completed

    def _set(self, task_id: str, new: TaskReading | None, affected: set[str]) -> None:
        old = self.readings.pop(task_id, None)
        was_open = old is not None and not old.task.is_completed
        is_open = new is not None and not new.task.is_completed
        if old:
            for blocker in set(old.task.blocked_by):
                self._dependents[blocker].discard(task_id)
                if not self._dependents[blocker]:
                    del self._dependents[blocker]
        self._open_placeholders.discard(task_id)
        if new:
            self.readings[task_id] = new
            for blocker in new.task.blocked_by:
                self._dependents.setdefault(blocker, set()).add(task_id)
            if is_open and new.task.is_placeholder:
                self._open_placeholders.add(task_id)
        if is_open or not new:
            self._fresh_until.pop(task_id, None)
        affected.add(task_id)
        if is_open != was_open:
            affected.update(self._dependents.get(task_id, ()))

    def _rebuild(
        self, affected: Iterable[str], displaced: set[str], wall: float, witnessed: bool
    ) -> None:
        edits: dict[str, Entry | None] = {}
        group_edits: list[dict[str, Entry | None]] = [{} for _ in Group]
        plan_keys = dict(self.table._plan_keys)
        is_first = not self.table.entries
        for task_id in affected:
            if old := None if is_first else self.table.get(task_id):
                edits[old.key] = group_edits[old.group][old.key] = None
                plan_keys.pop(task_id, None)
            reading = self.readings.get(task_id)
            if reading and not reading.task.is_placeholder:
                if task_id in displaced:
                    entry = self._entry(reading, None, wall, witnessed=False)
                else:
                    entry = self._entry(reading, old, wall, witnessed)
                edits[entry.key] = group_edits[entry.group][entry.key] = entry
                if reading.position is not None:
                    plan_keys[task_id] = entry.key
        self.table = TaskTable(
            self.table.entries.edited(edits),
            tuple(map(SortedMap.edited, self.table.groups, group_edits)),
            len(self._open_placeholders),
            plan_keys,
        )

    def _entry(
        self, reading: TaskReading, old: Entry | None, wall: float, witnessed: bool
    ) -> Entry:
        task = reading.task
        blockers = self.open_blockers(task) if task.blocked_by else ()
        if task.is_completed:
            group = Group.FRESH if task.id in self._fresh_until else Group.DONE
        elif task.status == "in_progress":
            group = Group.RUNNING
        elif task.extra and task.other_status:
            group = Group.ASIDE
        else:
            group = Group.BLOCKED if blockers else Group.READY
        key = sort_key(task.id) if reading.position is None else f"{reading.position:09}{task.id}"
        written = min(reading.written, wall)
        if old and old.task.status == task.status:
            written = old.written if old.task is task else written
            return Entry(task, group, blockers, written, old.since, old.witnessed, old.took, key)
        since, took = written if reading.since is None else min(reading.since, wall), None
        if old and old.witnessed and old.group is Group.RUNNING and task.is_completed:
            took = max(since - old.since, 0.0)
        witnessed = witnessed or reading.since is not None
        return Entry(task, group, blockers, written, since, witnessed, took, key)
