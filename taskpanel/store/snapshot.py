"""Defines the snapshot of a list that the store gives to its subscribers."""

from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Literal, NamedTuple

from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.source import Problem
from taskpanel.tasks.table import TaskTable


class Phase(Enum):
    IDLE = auto()
    COUNTING = auto()
    CLEARING = auto()
    HELD = auto()
    KEPT = auto()


class ResetState(NamedTuple):
    phase: Phase = Phase.IDLE
    deadline: float = 0.0
    reason: str = ""


@dataclass(frozen=True, eq=False)
class Departure:
    """A group of tasks that left the list together: "finished" if all were done, or else "lost".

    The kind "unseen" means that each unfinished task was written once more and removed before we
    could read it, and that neither history nor a transcript tells how it ended.
    """

    kind: Literal["finished", "unseen", "lost"]
    count: int
    ids: frozenset[str] = frozenset()
    last_subject: str = ""
    table: TaskTable | None = None
    """A finished list, as it stood before its files went."""


@dataclass(frozen=True)
class ListSnapshot:
    """A list at one moment. The store reuses the same object until something changes."""

    table: TaskTable = field(default_factory=TaskTable)
    problems: tuple[Problem, ...] = ()
    loaded: bool = False
    writable: bool = False
    reset: ResetState = field(default_factory=ResetState)
    departure: Departure | None = None
    settling: bool = False
    """Whether not to call the list complete yet: unfinished tasks just went, or a file is bad."""
    awaits_verdict: bool = False
    """Whether unfinished tasks have just gone, and we cannot yet say if they were done or lost."""
    outdated: str | None = None
    """This is the reason why these tasks may be out of date, if there is one."""
    watch_error: str | None = None
    history_error: str | None = None
    crash: BaseException | None = None
    is_cleared: bool = False
    """Whether the files have gone, and `table` is the finished list that the user keeps on show."""

    def with_finished_list(self) -> "ListSnapshot":
        """Returns a copy that shows the finished tasks if the list was cleared, or else itself."""
        finished = self.departure.table if self.departure and not self.table.entries else None
        return replace(self, table=finished, is_cleared=True) if finished else self

    @property
    def tasks(self) -> tuple[PlainTask, ...]:
        """The tasks in id order, or in a plan's own order, without teammates' placeholders."""
        return tuple(entry.task for entry in self.table.entries)

    @property
    def done(self) -> int:
        return self.table.done

    @property
    def total(self) -> int:
        return self.table.total

    @property
    def complete(self) -> bool:
        """Whether there are tasks, all are completed, and no task file is unreadable."""
        return self.table.complete and not self.settling

    def open_blockers(self, task_id: str) -> tuple[str, ...]:
        """Return the ids of the unfinished tasks that this one is blocked by."""
        entry = self.table.get(task_id)
        return entry.open_blockers if entry else ()
