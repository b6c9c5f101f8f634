"""Defines the values that are passed to history and returned from it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from taskpanel.errors import TaskpanelError
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.source import TaskReading
from taskpanel.text import duration
from taskpanel.work.evidence import Evidence, TimeSpan

Outcome = Literal["open", "completed", "unfinished"]
Removal = Literal["vanished", "deleted", "undone"]
"""A task has `vanished` if nobody is known to have removed it."""

FORMAT_VERSION = 4
# A file and a transcript may put one change this far apart.
SLACK_SECONDS = 2.0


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


class Observation(NamedTuple):
    """What one reading of a list found. The reading took from `began` to `ended`."""

    began: float
    ended: float
    seen: Sequence[TaskReading] = ()
    gone: Sequence[TaskReading] = ()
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
    is_carry: bool = False
    """Whether the new tasks are copies of another list's."""


class Event(NamedTuple):
    """One change of a task's status or owner, with its time."""

    at: float
    status: str
    owner: str | None
    witnessed: bool
    """Whether `at` is exact, because a panel saw the change or a transcript has it."""


class Step(NamedTuple):
    """One event of a task's timeline."""

    event: Event
    transcript: int | None = None
    """The transcript of the agent that made the change, if that is known."""
    clock_jumps: float = 0.0
    """The sum of the system clock's jumps until then, in seconds. Only differences matter."""


class RecordedTask(NamedTuple):
    """A task of a run. Its fields, except `evidence`, are stored in this order."""

    task: PlainTask
    timeline: Sequence[Step] = ()
    changed: float = 0.0
    gone: float | None = None
    """When it left its list."""
    removal: Removal | None = None
    deleted: bool = False
    """Whether someone removed it on purpose before it was finished. A lost task is only `gone`."""
    former_subjects: tuple[str, ...] = ()
    is_restored: bool = False
    """Whether it came back from an earlier run of its list."""
    is_ticked: bool = False
    """Whether it is a box that an agent ticked, which is never known to be in progress."""
    is_carried: bool = False
    """Whether `carry` made it as the copy of another list's task."""
    evidence: Evidence = Evidence()

    @property
    def events(self) -> tuple[Event, ...]:
        return tuple(step.event for step in self.timeline)

    @property
    def spans(self) -> list[TimeSpan]:
        """The time ranges in progress whose start and end are exact, corrected for clock jumps."""
        spans, start = [], None
        for step in self.timeline:
            if step.event.status == "in_progress":
                start = start or step
            elif start:
                if start.event.witnessed and step.event.witnessed:
                    end = step.event.at - (step.clock_jumps - start.clock_jumps)
                    spans.append((start.event.at, max(end, start.event.at)))
                start = None
        return spans

    @property
    def seconds(self) -> float | None:
        return sum(end - start for start, end in self.spans) if self.spans else None

    @property
    def took(self) -> str:
        """Its time in progress less its agent's waits for the user, as "3m", or "" if unknown."""
        return "" if self.seconds is None else duration(self.seconds - self.evidence.waited)

    @property
    def status_words(self) -> str:
        status = self.task.other_status or self.task.status.replace("_", " ")
        return "deleted" if self.deleted else status


class Run(NamedTuple):
    """One use of a list: from its first task to its reset, or a plan until another replaces it."""

    id: int
    origin: Origin
    first_seen: float
    last_seen: float
    outcome: Outcome
    done: int
    total: int
    tasks: Sequence[RecordedTask] = ()
    """A listing of runs leaves this and `evidence` empty."""
    evidence: Evidence = Evidence()
    """The work of all its tasks, counted once."""


class RecordedSession(NamedTuple):
    """One conversation with an agent, together with its subagents."""

    id: str
    kind: str
    title: str | None
    project: Path | None
    folder: Path | None
    """The folder that it last worked in, which may be in a worktree of the project."""
    branch: str | None
    first_seen: float
    last_seen: float
    runs: tuple[int, ...]
    turns: int = 0
    evidence: Evidence = Evidence()
