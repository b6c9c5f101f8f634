"""A list's tasks with what follows from them: order, open blockers, groups and times."""

from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from taskpanel.ledger.names import sort_key
from taskpanel.ledger.sorted_map import SortedMap
from taskpanel.ledger.source import Changes, Sighting
from taskpanel.ledger.task import Task

FRESH_SECONDS = 30.0


class Group(IntEnum):
    """In the order in which tasks earn a row when not all fit."""

    RUNNING = 0
    FRESH = 1
    READY = 2
    BLOCKED = 3
    DONE = 4


class Entry(NamedTuple):
    task: Task
    group: Group
    open_blockers: tuple[str, ...]
    written: float
    since: float
    """When it took its status. Unless `witnessed`, only the latest time that this can be."""
    witnessed: bool
    took: float | None
    """How long it ran, if both its start and its end were witnessed."""


@dataclass(frozen=True, eq=False)
class Board:
    entries: SortedMap[Entry] = field(default_factory=SortedMap)
    groups: tuple[SortedMap[Entry], ...] = tuple(SortedMap() for _ in Group)
    open_placeholders: int = 0

    @property
    def total(self) -> int:
        return len(self.entries)

    @property
    def done(self) -> int:
        return len(self.groups[Group.FRESH]) + len(self.groups[Group.DONE])

    @property
    def complete(self) -> bool:
        return 0 < self.total == self.done

    def get(self, task_id: str) -> Entry | None:
        return self.entries.get(sort_key(task_id))


class BoardBuilder:
    """Folds changes into one Board after another, at a cost that follows the change."""

    def __init__(self) -> None:
        self.board = Board()
        self.sightings: dict[str, Sighting] = {}
        self._dependents: dict[str, set[str]] = {}
        self._open_placeholders: set[str] = set()
        self._fresh_until: OrderedDict[str, float] = OrderedDict()

    @property
    def next_expiry(self) -> float | None:
        """When the oldest fresh completion stops being fresh."""
        return next(iter(self._fresh_until.values()), None)

    def apply(self, changes: Changes, *, now: float, wall: float, witnessed: bool) -> Board:
        """`witnessed` says that these changes happened while we were watching."""
        affected: set[str] = set()
        for task_id in changes.gone:
            self._set(task_id, None, affected)
        displaced = {sighting.task.id for sighting in changes.seen if sighting.displaces}
        for sighting in changes.seen:
            task = sighting.task
            was_completed = task.id in self.sightings and not self._is_open(task.id)
            if witnessed and task.is_completed and not was_completed:
                self._fresh_until[task.id] = now + FRESH_SECONDS
            self._set(task.id, sighting, affected)
        while (expiry := self.next_expiry) is not None and expiry <= now:
            affected.add(self._fresh_until.popitem(last=False)[0])
        if affected:
            self._rebuild(affected, displaced, wall, witnessed)
        return self.board

    def open_blockers(self, task: Task) -> tuple[str, ...]:
        """Only a blocker that exists and is unfinished blocks."""
        return tuple(sorted(filter(self._is_open, set(task.blocked_by)), key=sort_key))

    def _is_open(self, task_id: str) -> bool:
        sighting = self.sightings.get(task_id)
        return sighting is not None and not sighting.task.is_completed

    def _set(self, task_id: str, new: Sighting | None, affected: set[str]) -> None:
        old = self.sightings.pop(task_id, None)
        was_open = old is not None and not old.task.is_completed
        is_open = new is not None and not new.task.is_completed
        if old:
            for blocker in set(old.task.blocked_by):
                self._dependents[blocker].discard(task_id)
                if not self._dependents[blocker]:
                    del self._dependents[blocker]
        self._open_placeholders.discard(task_id)
        if new:
            self.sightings[task_id] = new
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
        for task_id in affected:
            key = sort_key(task_id)
            if old := self.board.entries.get(key):
                edits[key] = group_edits[old.group][key] = None
            sighting = self.sightings.get(task_id)
            if sighting and not sighting.task.is_placeholder:
                if task_id in displaced:
                    entry = self._entry(sighting, None, wall, witnessed=False)
                else:
                    entry = self._entry(sighting, old, wall, witnessed)
                edits[key] = group_edits[entry.group][key] = entry
        self.board = Board(
            self.board.entries.edited(edits),
            tuple(map(SortedMap.edited, self.board.groups, group_edits)),
            len(self._open_placeholders),
        )

    def _entry(self, sighting: Sighting, old: Entry | None, wall: float, witnessed: bool) -> Entry:
        task = sighting.task
        blockers = self.open_blockers(task) if task.blocked_by else ()
        if task.is_completed:
            group = Group.FRESH if task.id in self._fresh_until else Group.DONE
        elif task.status == "in_progress":
            group = Group.RUNNING
        else:
            group = Group.BLOCKED if blockers else Group.READY
        written = min(sighting.written, wall)
        if old and old.task.status == task.status:
            written = old.written if old.task is task else written
            return Entry(task, group, blockers, written, old.since, old.witnessed, old.took)
        took = None
        if old and old.witnessed and old.group is Group.RUNNING and task.is_completed:
            took = max(written - old.since, 0.0)
        return Entry(task, group, blockers, written, written, witnessed, took)
