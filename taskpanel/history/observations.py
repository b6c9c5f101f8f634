"""Defines what the store hands to history. A panel loads no more than this for its first frame."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from taskpanel.errors import TaskpanelError
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.source import Sighting


class HistoryError(TaskpanelError):
    """History cannot be read or written."""


class Origin(NamedTuple):
    """The list that a run belongs to, and the agent that worked on it."""

    name: str
    path: Path
    restorable: bool = True
    key: str | None = None
    """The list's identity, as `ListRef.key`. Without one, the path identifies the list."""
    kind: str | None = None
    agent_name: str | None = None
    project: Path | None = None
    branch: str | None = None
    is_generated: bool = False

    @property
    def list_key(self) -> str:
        return self.key or str(self.path)

    @property
    def title(self) -> str:
        """The list's name, or if that was generated, the name of its agent or project."""
        made_up = self.agent_name or (self.project and self.project.name)
        return made_up if made_up and self.is_generated else self.name

    def to_row(self) -> list[Any]:
        values = self._replace(key=self.list_key)
        return [str(each) if isinstance(each, Path) else each for each in values]

    @classmethod
    def from_row(cls, row: Sequence[Any]) -> "Origin":
        origin = cls(*row)
        return origin._replace(path=Path(origin.path), project=row[6] and Path(row[6]))


class Observation(NamedTuple):
    """What one reading of a list found. The reading took from `began` to `ended`."""

    began: float
    ended: float
    seen: Sequence[Sighting] = ()
    gone: Sequence[Sighting] = ()
    whole: bool = False
    """Whether `seen` is the entire list."""
    witnessed: bool = False
    """Whether the changes happened while we watched, which makes their times exact."""
    clock_shift: float = 0.0
    """Wall time less monotonic time, or 0 if unknown. It changes when the system clock jumps."""
    on_disk: frozenset[str] | None = None
    """If only some tasks were read, this has the ids of all that have a file."""
    edited: Mapping[str, PlainTask | None] | None = None
    """After an edit of ours, this has each edited task as it was before, or None for a new one."""
    is_undo: bool = False
    """Whether the tasks in `gone` went by an undo of their creation, and so never count as done."""
