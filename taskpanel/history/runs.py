"""Holds runs and tasks while their facts are replayed, and builds the final results."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import inf
from typing import Any, NamedTuple

from taskpanel.errors import Unreadable
from taskpanel.history.facts import Changed, Fact, Migrated, Planned, Ticked
from taskpanel.history.model import SLACK_SECONDS, Origin, RecordedTask, Removal, Step
from taskpanel.tasks.plain import OTHER_STATUS, STATUSES, PlainTask, sort_key
from taskpanel.tasks.reading import task_from

MAX_FORMER_SUBJECTS = 10
_AGENT_FIELDS = ("kind", "agent_name", "project", "branch", "is_generated")


class FoldedRun(NamedTuple):
    origin: Origin
    first_seen: float
    last_seen: float
    ended: float | None
    is_imported: bool
    id: int | None
    """The id that it was given before, if any."""
    tasks: Sequence[RecordedTask]
    """A run that has none is not shown, and gets no id."""
    facts: Sequence[Fact]


class OpenRun:
    """A run that is still being built: the facts and tasks that have been put in it so far."""

    def __init__(self) -> None:
        self.tasks: dict[str, TrackedTask] = {}
        self.facts: list[Fact] = []
        """These are the facts that concern no single task."""
        self.removed_were_there = -inf
        """The last moment at which one of its removed tasks was known to be in the list."""


class TrackedTask:
    """A task's state while facts are replayed. It has no subject until a fact gives one."""

    def __init__(self, task: PlainTask, run: OpenRun, at: float, seen_at: float) -> None:
        self.task, self.run = task, run
        self.entered = self.changed = self.was_there = at
        self.first_seen = self.last_seen = seen_at
        self.version = -inf
        self.timeline: list[Step] = []
        self.subjects = [task.subject] if task.subject else []
        self.facts: list[Fact] = []
        self.gone: float | None = None
        self.removal: Removal | None = None
        """This is None for a task that is `gone` only because we assume that its list was reset."""
        self.is_ticked = self.is_saved = self.is_carried = False
        self.migrated: Migrated | None = None
        self.has_creation = self.is_imported = self.is_worked_on = self.is_restored = False

    @property
    def is_finished(self) -> bool:
        return is_finished(self.task)

    def become(self, task: PlainTask, at: float, seen_at: float) -> None:
        if task != self.task:
            self.task, self.changed, self.last_seen = task, at, max(self.last_seen, seen_at)
        if task.subject and task.subject not in self.subjects:
            self.subjects.append(task.subject)

    def may_be(self, task: PlainTask) -> bool:
        """Whether `task` could be this task: it has one of its subjects, or none is known yet."""
        return not self.subjects or task.subject in self.subjects

    def add_step(self, step: Step) -> None:
        """Adds a change of status or owner to the timeline, unless it repeats the last one.

        A panel and a transcript can both report one change. If the two times are close, the exact
        one is kept, and if that does not decide, the transcript's.
        """
        last = self.timeline[-1] if self.timeline else None
        if last is None or last.event[1:3] != step.event[1:3]:
            self.timeline.append(step)
        elif abs(step.event.at - last.event.at) <= SLACK_SECONDS and _trust(step) > _trust(last):
            self.timeline[-1] = step

    def recorded(self, is_deleted: bool) -> RecordedTask:
        former = tuple(each for each in self.subjects if each != self.task.subject)
        history = self.timeline, self.changed, self.gone, self.removal, is_deleted
        flags = self.is_restored, self.is_ticked, self.is_carried
        return RecordedTask(self.task, *history, former[-MAX_FORMER_SUBJECTS:], *flags)


def _trust(step: Step) -> tuple[bool, bool]:
    return step.event.witnessed, step.transcript is not None


def is_finished(task: PlainTask) -> bool:
    return task.is_completed or task.other_status is not None


def with_fields(task: PlainTask, fields: Mapping[str, Any]) -> PlainTask:
    """Returns the task with these fields applied, or unchanged if the result would be invalid."""
    if len(fields) == 1 and fields.get("status") in STATUSES and not task.extra:
        return task._replace(status=fields["status"])
    record = task.to_dict()
    if "status" in fields:
        record.pop(OTHER_STATUS, None)
    for key, value in fields.items():
        if key in ("blocks", "blockedBy") and isinstance(value, list | tuple):
            value = list(dict.fromkeys([*record[key], *map(str, value)]))
        elif key == "metadata" and isinstance(value, dict):
            value = {k: v for k, v in {**record.get(key, {}), **value}.items() if v is not None}
        record[key] = value
    try:
        return task_from(record | {"id": task.id})
    except Unreadable:
        return task


def finish(runs: Iterable[OpenRun], origin: Origin) -> list[FoldedRun]:
    """Returns the final form of each non-empty run. `origin` is the default list and agent."""
    kept = (run for run in _regrouped(runs) if run.tasks or run.facts)
    return [_finish_run(run, origin) for run in kept]


def _regrouped(runs: Iterable[OpenRun]) -> Iterator[OpenRun]:
    """Yields the runs, with migrated tasks put back in the runs that the old format gave them.

    Other tasks of the same run move with them.
    """
    migrated: dict[int, OpenRun] = defaultdict(OpenRun)
    for run in runs:
        if ids := [each.migrated.run for each in run.tasks.values() if each.migrated]:
            for each in sorted(run.tasks.values(), key=lambda each: not each.migrated):
                target = migrated[each.migrated.run if each.migrated else ids[-1]]
                if each.task.id not in target.tasks:
                    target.tasks[each.task.id] = run.tasks.pop(each.task.id)
            migrated[ids[-1]].facts += run.facts
            run.facts = []
        yield run
    yield from migrated.values()


def _finish_run(run: OpenRun, origin: Origin) -> FoldedRun:
    tracked = list(run.tasks.values())
    facts = [*run.facts, *(fact for each in tracked for fact in each.facts)]
    facts.sort(key=lambda fact: (fact.order, fact.at))
    first_seen = min((each.first_seen for each in tracked), default=facts[0].at)
    last_seen = max((each.last_seen for each in tracked), default=facts[-1].at)
    departures = [each.gone for each in tracked if each.gone is not None]
    ended = max(departures) if departures and len(departures) == len(tracked) else None
    origin = _origin_of(facts, origin, last_seen)
    vanished = sorted(each.gone or 0.0 for each in tracked if each.removal == "vanished")
    shown = [e for e in tracked if (e.subjects or e.has_creation) and not e.task.is_placeholder]
    if not any(each.is_worked_on for each in shown):
        # Until work on a list begins, only what we deleted from it is shown.
        shown = [each for each in shown if each.is_saved]
    if origin.restorable or all(each.task.id.isdigit() for each in shown):
        shown.sort(key=lambda each: sort_key(each.task.id))
    else:
        # A tool that makes its ids up has no order but that of creation.
        shown.sort(key=lambda each: each.timeline[0].event.at if each.timeline else each.entered)
    migrated_ids = [each.migrated.run for each in tracked if each.migrated]
    given_ids = [fact.run_id for fact in facts if fact.run_id]
    run_id = min(migrated_ids or given_ids, default=None)
    tasks = [each.recorded(_is_deleted(each, origin, ended, vanished)) for each in shown]
    is_imported = any(each.is_imported for each in tracked)
    return FoldedRun(origin, first_seen, last_seen, ended, is_imported, run_id, tasks, facts)


def _is_deleted(
    each: TrackedTask, origin: Origin, ended: float | None, vanished: Sequence[float]
) -> bool:
    """Returns whether a removed task was deleted on purpose, and not lost or merely finished.

    If no record says why its file went, it counts as deleted when it went alone and its run went
    on. Several tasks that went at once count as lost, unless they are steps of a plan.
    """
    if each.gone is None or (each.is_finished and each.removal != "undone"):
        return False
    if each.removal != "vanished":
        return each.removal is not None
    if ended is not None and ended - each.gone <= SLACK_SECONDS:
        return False
    first = bisect_left(vanished, each.gone - SLACK_SECONDS)
    # A plan loses nothing: its steps go only when the agent drops them.
    return not origin.restorable or bisect_right(vanished, each.gone + SLACK_SECONDS) == first + 1


def _origin_of(facts: Sequence[Fact], origin: Origin, last_seen: float) -> Origin:
    """Returns a run's list, agent, project and branch. The lead's transcript is trusted most."""
    ranked: dict[tuple[int, Origin], int] = {}
    for position, fact in enumerate(facts):
        content = fact.content
        is_imported = isinstance(content, Changed | Planned | Ticked)
        if is_imported or (isinstance(content, Migrated) and content.is_imported):
            if fact.at <= last_seen:
                ranked[1 if fact.is_helper else 2, fact.origin] = position
        elif fact.at <= last_seen + SLACK_SECONDS or not ranked:
            ranked[0, fact.origin] = position
    key = origin.list_key
    own = [each for _, each in sorted(ranked, key=lambda pair: pair[0]) if each.list_key == key]
    known: dict[str, Any] = {}
    for _, each in sorted(ranked, key=lambda pair: (pair[0], ranked[pair])):
        known |= {name: value for name in _AGENT_FIELDS if (value := getattr(each, name))}
    list_origin = own[0] if own else origin
    # A guessed list has a made-up name, but the list that its facts moved to may not.
    known["is_generated"] = any(each.is_generated for each in own or [origin])
    return Origin(*list_origin[:3], key)._replace(**known)
