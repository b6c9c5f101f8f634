"""Defines the snapshot of a list that a subscriber receives."""

from dataclasses import dataclass, field
from functools import cached_property

from taskpanel.store.snapshot import ListSnapshot
from taskpanel.tasks.model import Task, model_of
from taskpanel.tasks.source import Problem


@dataclass(frozen=True)
class Snapshot:
    """A list at one moment. Each listener has its own, so none can alter another's."""

    _list: ListSnapshot = field(default_factory=ListSnapshot)

    @cached_property
    def tasks(self) -> tuple[Task, ...]:
        """The tasks in id order, without placeholders."""
        return tuple(map(model_of, self._list.tasks))

    @property
    def problems(self) -> tuple[Problem, ...]:
        return self._list.problems

    @property
    def done(self) -> int:
        return self._list.done

    @property
    def total(self) -> int:
        return self._list.total

    @property
    def complete(self) -> bool:
        """Whether there are tasks, all are completed, and no task file is unreadable."""
        return self._list.complete

    def open_blockers(self, task_id: str) -> tuple[str, ...]:
        """Return the ids of the unfinished tasks that block this one."""
        return self._list.open_blockers(task_id)
