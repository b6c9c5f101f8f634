"""What goes into history and what comes out of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from taskpanel.errors import TaskpanelError
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.source import Sighting

Outcome = Literal["open", "completed", "unfinished"]


class HistoryError(TaskpanelError):
    """History cannot be read or written."""


class Origin(NamedTuple):
    """The list that a run belongs to."""

    name: str
    path: Path
    restorable: bool = True


@dataclass(frozen=True)
class Observation:
    """What one look at a list found. The reading took from `began` to `ended`."""

    began: float
    ended: float
    seen: Sequence[Sighting] = ()
    gone: Sequence[Sighting] = ()
    whole: bool = False
    """Whether `seen` is the entire list."""
    witnessed: bool = False
    """Whether the changes happened while we watched, which makes their times exact."""


class Event(NamedTuple):
    at: float
    status: str
    owner: str | None
    witnessed: bool


@dataclass(frozen=True)
class RecordedTask:
    task: PlainTask
    events: tuple[Event, ...]
    gone: bool
    deleted: bool
    """Whether it left unfinished while the run went on."""

    @property
    def spans(self) -> list[tuple[float, float]]:
        """The stretches in progress whose start and end were both witnessed."""
        spans = []
        start: Event | None = None
        for event in self.events:
            if event.status == "in_progress":
                start = start or event
            elif start:
                if start.witnessed and event.witnessed:
                    spans.append((start.at, max(event.at, start.at)))
                start = None
        return spans

    @property
    def seconds(self) -> float | None:
        spans = self.spans
        return sum(end - start for start, end in spans) if spans else None


@dataclass(frozen=True)
class Run:
    id: int
    origin: Origin
    first_seen: float
    last_seen: float
    outcome: Outcome
    done: int
    total: int
