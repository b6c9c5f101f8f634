"""Defines the facts that history stores. Facts are only added, and runs are computed from them.

A fact is *observed* if we read it from a list's own files, and *imported* if a transcript has it.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from taskpanel.agents.events import AgentEvent, ListMoved, PlanSet, TaskChanged, TasksListed, Undone
from taskpanel.agents.transcripts.plans import MAX_STEPS
from taskpanel.history.model import Event, Observation, Origin
from taskpanel.ledger.format import is_task_id
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.reading import task_from
from taskpanel.tasks.source import TaskReading

Removal = Literal["vanished", "deleted", "undone"]
"""A task has `vanished` if nobody is known to have removed it."""

Reading = Literal["found", "watched", "saved", "nearby", "created", "edited"]
"""Says how we came to read a task.

A panel `found` it when it opened, or `watched` it change. It was `saved` before a delete. One of
our own edits `created` or `edited` it, or read it because it lay `nearby` in the same list.
"""

_LONGEST_NUMBER = 15


class Step(NamedTuple):
    """One event of a task's timeline."""

    event: Event
    transcript: int | None = None
    """The transcript of the agent that made the change, if that is known."""
    stepped: float = 0.0
    """The sum of the system clock's jumps until then, in seconds. Only differences matter."""


class Observed(NamedTuple):
    """The fact that a task's file held this version of the task."""

    task: PlainTask
    how: Reading
    version: float
    changed: float
    """When the task took its status, or else when its file was written."""
    is_exact: bool
    """Whether the status is known to have changed at `changed`."""
    seen_at: float
    clock_shift: float = 0.0
    displaces: bool = False
    subject_before: str | None = None
    """The task's subject before the edit, if the edit was ours, and otherwise None."""


class Gone(NamedTuple):
    """A task's file was removed."""

    task: PlainTask
    how: Removal
    written: float
    last_there: float
    """Until about this moment, the task was still in the list."""


class Present(NamedTuple):
    """The fact that the list held these tasks and no others."""

    ranges: Sequence[str | Sequence[int]]
    """Each is an id, or a (first, last) range of numbers, which keeps this frequent fact small."""
    clock_shift: float = 0.0

    @classmethod
    def of(cls, ids: Iterable[str], clock_shift: float = 0.0) -> "Present":
        words: list[str] = []
        ranges: list[list[int]] = []
        for each in sorted(ids, key=lambda each: (len(each), each)):
            if not (each.isdecimal() and len(each) <= _LONGEST_NUMBER and str(int(each)) == each):
                words.append(each)
            elif ranges and ranges[-1][1] + 1 == int(each):
                ranges[-1][1] += 1
            else:
                ranges.append([int(each), int(each)])
        return cls([*ranges, *words], clock_shift)

    def ids(self) -> set[str]:
        found: set[str] = set()
        for each in self.ranges:
            found.update([each] if isinstance(each, str) else map(str, range(each[0], each[1] + 1)))
        return found


class Changed(NamedTuple):
    """The fact that an agent changed or read a task.

    With `how` set to "named", it only gives the subject that the task's file had at the import.
    """

    task_id: str
    how: Literal["created", "updated", "deleted", "read", "named"]
    fields: Mapping[str, Any]


class Planned(NamedTuple):
    """An agent replaced its whole plan."""

    steps: Sequence[PlainTask]
    event_id: str


class Rewound(NamedTuple):
    """The user rewound the conversation, which cancels the plans set after that point."""

    since: float


class Moved(NamedTuple):
    """The agent copied the list to a list with this name, and uses that one from now on."""

    name: str


class Ticked(NamedTuple):
    """An agent ticked boxes of a plan in a Markdown file, or wrote the plan."""

    done: Sequence[PlainTask]
    left: Sequence[PlainTask] | None
    """The tasks that were open in the file at the import, if it was read then."""


class Migrated(NamedTuple):
    """A task that was taken over from an earlier history format. Its run keeps its old id."""

    task: PlainTask
    timeline: Sequence[Step]
    gone: float | None
    removal: Removal
    former_subjects: Sequence[str]
    run: int
    first_seen: float
    last_seen: float
    is_imported: bool


Content = Observed | Gone | Present | Changed | Planned | Rewound | Moved | Ticked | Migrated


class Fact(NamedTuple):
    content: Content
    at: float
    order: float
    """Facts are folded in this order. It is `at`, unless the clock had been set back."""
    origin: Origin
    transcript: int | None = None
    is_helper: bool = False
    """Whether it comes from a subagent or a teammate, whose git branch may not be the run's."""
    row: int = 0
    run_id: int | None = None
    """The id that was given to the run which this fact began."""


def observed_in(look: Observation) -> Iterator[tuple[float, Content]]:
    """Returns the facts of one reading of a list, each with its time."""
    for reading in look.seen:
        observed = _observed(look, reading)
        # A file's time can lag the clock, so our own edits stand at the moment after their write.
        is_own = observed.how in ("created", "edited")
        yield look.began if is_own else min(reading.version, look.ended), observed
    # Tasks that went may have been replaced by those that came with the same reading.
    last_there = min([look.began, *(each.version for each in look.seen if look.witnessed)])
    how: Removal = "vanished" if look.edited is None else "undone" if look.is_undo else "deleted"
    for reading in look.gone:
        yield look.ended, Gone(reading.task, how, reading.written, last_there)
    ids = {each.task.id for each in look.seen} if look.whole else look.on_disk
    if ids is not None:
        yield look.began, Present.of(ids, look.clock_shift)


def saved(reading: TaskReading, read_since: float, now: float) -> tuple[float, Observed]:
    """Returns the time and the fact for a task that is saved just before its file is deleted.

    The time is kept between `read_since` and `now`, as a file's own time can mislead.
    """
    changed = min(reading.written, now)
    observed = Observed(reading.task, "saved", reading.version, changed, False, now)
    return min(max(reading.version, read_since), now), observed


def _observed(look: Observation, reading: TaskReading) -> Observed:
    how: Reading = "watched" if look.witnessed else "found"
    before = None
    if look.edited is not None:
        how = "nearby"
        if reading.task.id in look.edited:
            before = look.edited[reading.task.id]
            how = "edited" if before else "created"
    return Observed(
        reading.task,
        how,
        reading.version,
        changed=min(reading.since or reading.written, look.ended),
        is_exact=look.witnessed or reading.since is not None,
        seen_at=look.ended,
        clock_shift=look.clock_shift,
        displaces=reading.displaces,
        subject_before=before.subject if before else None,
    )


def imported_from(event: AgentEvent) -> Iterator[tuple[str, Content]]:
    """Yields (id, fact) for what an event says of a list. A fork's copy gets the same ids."""
    match event:
        case TaskChanged() if is_task_id(event.task_id):
            change = Changed(event.task_id, "created" if event.is_new else "updated", event.fields)
            yield event.id, change._replace(how="deleted") if event.is_deleted else change
        case TasksListed():
            tasks = {str(each.get("id", "")): each for each in event.tasks}
            ids = list(filter(is_task_id, tasks))
            for task_id in ids:
                yield f"{event.id} {task_id}", Changed(task_id, "read", tasks[task_id])
            if event.is_whole:
                yield event.id, Present.of(ids)
        case PlanSet() if len(event.steps) <= MAX_STEPS:
            yield event.id, Planned(event.steps, event.id)
        case Undone():
            yield event.id, Rewound(event.since)
        case ListMoved():
            yield event.id, Moved(event.to.name)


def label_of(content: Content) -> str | None:
    """Returns a key that matches the same task or plan in other lists, or None if it has none."""
    match content:
        case Observed() | Migrated():
            return task_label(content.task.id, content.task.subject)
        case Changed() if isinstance(subject := content.fields.get("subject"), str):
            return task_label(content.task_id, subject)
        case Planned():
            return f"plan {content.event_id}"
    return None


def task_label(task_id: str, subject: str) -> str:
    return f"task {task_id} {subject}"


def encode(content: Content) -> tuple[str, str]:
    """Returns a fact's kind and its content as JSON, for storing.

    JSON can hold an unpaired surrogate (half an emoji), which SQLite's text cannot.
    """
    values: list[Any] = list(content)
    if isinstance(content, Planned):
        values[0] = [each.to_dict() for each in content.steps]
    elif isinstance(content, Ticked):
        values[0] = [each.to_dict() for each in content.done]
        values[1] = None if content.left is None else [each.to_dict() for each in content.left]
    elif isinstance(content, Observed | Gone | Migrated):
        values[0] = content.task.to_dict()
    return type(content).__name__.lower(), json.dumps(values, separators=(",", ":"), default=dict)


def decode(kind: str, text: str) -> Content:
    first, *rest = json.loads(text)
    match kind:
        case "observed":
            return Observed(task_from(first), *rest)
        case "gone":
            return Gone(task_from(first), *rest)
        case "present":
            return Present(first, *rest)
        case "changed":
            return Changed(first, *rest)
        case "planned":
            return Planned([task_from(each) for each in first], *rest)
        case "rewound":
            return Rewound(first)
        case "moved":
            return Moved(first)
        case "ticked":
            return Ticked(list(map(task_from, first)), rest[0] and list(map(task_from, rest[0])))
        case "migrated":
            return Migrated(task_from(first), timeline_from(rest[0]), *rest[1:])
    raise ValueError(f"no fact is of the kind {kind}")


def timeline_from(rows: Iterable[Sequence[Any]]) -> list[Step]:
    return [Step(Event(*event), *rest) for event, *rest in rows]
