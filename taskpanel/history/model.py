"""What goes into history and what comes out of it."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Literal, NamedTuple

from taskpanel.agents.events import Tokens
from taskpanel.errors import TaskpanelError
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.source import Sighting

Outcome = Literal["open", "completed", "unfinished"]

# How long an agent leaves a finished list before it resets it.
RESET_SECONDS = 5.0
# How far apart a file and a transcript may put one change.
SLACK_SECONDS = 2.0


class HistoryError(TaskpanelError):
    """History cannot be read or written."""


class Origin(NamedTuple):
    """The list that a run belongs to, and whose it was."""

    name: str
    path: Path
    restorable: bool = True
    key: str | None = None
    """The list's identity, as `ListRef.key`. Without one, its path is."""
    kind: str | None = None
    agent_name: str | None = None
    project: Path | None = None
    branch: str | None = None
    is_generated: bool = False

    @property
    def title(self) -> str:
        """What people call it."""
        made_up = self.agent_name or (self.project and self.project.name)
        return made_up if made_up and self.is_generated else self.name


class Observation(NamedTuple):
    """What one look at a list found. The reading took from `began` to `ended`."""

    began: float
    ended: float
    seen: Sequence[Sighting] = ()
    gone: Sequence[Sighting] = ()
    whole: bool = False
    """Whether `seen` is the entire list."""
    witnessed: bool = False
    """Whether the changes happened while we watched, which makes their times exact."""
    clock_shift: float = 0.0
    """Wall time less monotonic time, or 0 if unknown. It moves when the clock is stepped."""
    on_disk: frozenset[str] | None = None
    """For a look that read only some tasks, the ids of all that have a file."""
    is_own_delete: bool = False
    """Whether the one who looked has deleted `gone`."""
    is_undo: bool = False
    """Whether that took back their making, so that even a completed one was never done."""


class Event(NamedTuple):
    at: float
    status: str
    owner: str | None
    witnessed: bool
    """Whether `at` is exact: a panel saw it happen, or a transcript tells of it."""


class Effort(NamedTuple):
    """What was edited and spent while a task was in progress."""

    files: tuple[str, ...] = ()
    replies: Mapping[str, Tokens] = MappingProxyType({})
    """By id, so that a total counts each once."""
    is_shared: bool = False
    """Whether some of it also counts for another task that its agent had in progress."""

    @property
    def tokens(self) -> Tokens | None:
        return Tokens(*map(sum, zip(*self.replies.values(), strict=True))) if self.replies else None


def total_effort(efforts: Iterable[Effort]) -> Effort:
    files: dict[str, None] = {}
    replies: dict[str, Tokens] = {}
    for each in efforts:
        files |= dict.fromkeys(each.files)
        replies |= each.replies
    return Effort(tuple(files), replies)


class RecordedTask(NamedTuple):
    task: PlainTask
    events: tuple[Event, ...]
    gone: bool
    deleted: bool
    """Whether it was removed unfinished and not lost with the rest, or its making was undone."""
    spans: Sequence[tuple[float, float]] = ()
    """The stretches in progress whose start and end were both witnessed, less the clock's steps."""
    effort: Effort = Effort()
    former_subjects: tuple[str, ...] = ()

    @property
    def seconds(self) -> float | None:
        return sum(end - start for start, end in self.spans) if self.spans else None


class Run(NamedTuple):
    id: int
    origin: Origin
    first_seen: float
    last_seen: float
    outcome: Outcome
    done: int
    total: int
