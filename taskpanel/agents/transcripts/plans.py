"""Reads plans, which are read-only lists that an agent replaces whole at each update."""

from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import count
from math import inf
from pathlib import Path
from typing import NamedTuple

from taskpanel.agents.events import AgentEvent, PlanSet, PlanUnreadable, Transcript, Undone
from taskpanel.agents.transcripts.live import LiveReader
from taskpanel.agents.transcripts.reading import GLANCE_BYTES, Reader, Span
from taskpanel.agents.transcripts.vendor import Vendor
from taskpanel.errors import Unreadable
from taskpanel.tasks.plain import OTHER_STATUS, STATUSES, PlainTask
from taskpanel.tasks.reading import status_named
from taskpanel.tasks.source import Changes, ListRef, TaskReading
from taskpanel.text import clean

MAX_STEPS = 10_000
# Ids come from replaying a run's plans, so this bounds the cost of opening one.
MAX_PLANS_REPLAYED = 1000


class Plan(NamedTuple):
    steps: Sequence[PlainTask]
    """The steps, with the vendor's ids or none. `PlanSteps` gives them ours."""
    at: float
    is_timed: bool = True
    """Whether `at` is when the steps changed. For a file, it is only the time of the save."""


def step(subject: str, status: str) -> PlainTask:
    """Builds a step. An unknown status goes in `otherStatus`."""
    known = status_named(status)
    if known in STATUSES:
        return PlainTask("", subject, status=STATUSES[STATUSES.index(known)])
    word = clean(status).strip().lower()[:40]
    return PlainTask("", subject, extra={OTHER_STATUS: word or "unknown"})


def _is_finished(steps: Sequence[PlainTask]) -> bool:
    return all(each.is_completed or each.other_status for each in steps)


def continues(old: Sequence[PlainTask], new: Sequence[PlainTask]) -> bool:
    """Whether plan `new` continues plan `old`, which it does if they share a step.

    If `old` is finished, the shared step must still be finished in `new`.
    """
    subjects = {each.subject for each in old}
    shared = [each for each in new if each.subject in subjects]
    return bool(shared) and (not _is_finished(old) or any(_is_finished([s]) for s in shared))


def current_run(newest_first: Iterable[Plan]) -> list[Plan]:
    """Returns the latest run, oldest first: the plans that each continue the one before.

    It stops consuming `newest_first` at the start of the run.
    """
    run: list[Plan] = []
    for plan in newest_first:
        if run and (len(run) == MAX_PLANS_REPLAYED or not continues(plan.steps, run[-1].steps)):
            break
        run.append(plan)
    return run[::-1]


class PlanSteps:
    """Numbers a plan's steps. A step keeps its id as long as each new plan continues the last."""

    match_keys: Sequence[Callable[[PlainTask], object]] = (lambda task: task.subject,)
    """Keys that match a step in the next plan, the surest first. Equal steps keep their order."""

    def __init__(self, tasks: Sequence[PlainTask] = (), highest: int = 0) -> None:
        self.tasks = list(tasks)
        self.highest = highest

    def replace(self, steps: Sequence[PlainTask]) -> bool:
        """Sets `tasks` to these steps. Returns True if they begin a new run, with ids from 1."""
        is_new_run = not continues(self.tasks, steps)
        if is_new_run:
            self.tasks, self.highest = [], 0
        self._renumber(steps, self.tasks)
        return is_new_run

    def _renumber(self, steps: Sequence[PlainTask], known: Iterable[PlainTask]) -> list[PlainTask]:
        """Sets `tasks` to the steps, with the ids of `known` tasks. Returns those left over."""
        left = {task.id: task for task in known}
        ids = [""] * len(steps)
        for key_of in self.match_keys:
            alike: dict[object, deque[str]] = defaultdict(deque)
            for task in left.values():
                alike[key_of(task)].append(task.id)
            for index, each in enumerate(steps):
                if not ids[index] and (found := alike.get(key_of(each))):
                    ids[index] = left.pop(found.popleft()).id
        unused = count(self.highest + 1)
        self.highest += ids.count("")
        ids = [each or str(next(unused)) for each in ids]
        # A step's dependencies name the ids that the vendor gave.
        ours = {each.id: task_id for each, task_id in zip(steps, ids, strict=True)}
        self.tasks = [
            each._replace(
                id=task_id,
                blocks=tuple(ours[key] for key in each.blocks if key in ours),
                blocked_by=tuple(ours[key] for key in each.blocked_by if key in ours),
            )
            for each, task_id in zip(steps, ids, strict=True)
        ]
        return list(left.values())


class PlanSource(ABC):
    """Follows a plan that is kept in one file. A subclass reads the new versions of it."""

    writable = False

    def __init__(self, path: Path) -> None:
        self.path = path
        self.folder = path.parent
        self.problems: dict[str, str] = {}
        self.outdated: str | None = None
        self._steps = PlanSteps()
        self._readings: dict[str, TaskReading] = {}

    @property
    def tasks(self) -> list[PlainTask]:
        return self._steps.tasks

    @abstractmethod
    def new_plans(self) -> Sequence[Plan]:
        """Returns the plan's new versions, oldest first. The first call returns the `current_run`.

        It also updates `problems` and `outdated`, and may raise FileNotFoundError or Unreadable.
        """

    def concerns(self, name: str) -> bool:
        return name == self.path.name

    def has_good(self, name: str) -> bool:
        return name not in self.problems

    def names(self) -> list[str]:
        return [self.path.name]

    def read(self, names: Iterable[str], *, force: bool = False) -> Changes:
        if not any(map(self.concerns, names)):
            return Changes()
        try:
            plans = self.new_plans()
        except FileNotFoundError:
            self.problems.clear()
            plans = [Plan((), 0.0)]
        except Unreadable as error:
            self.problems[self.path.name] = str(error)
            plans = []
        before, displaced = self._readings, False
        for plan in plans:
            if len(plan.steps) > MAX_STEPS:
                self.problems[self.path.name] = f"a plan has more than {MAX_STEPS:,} steps"
            else:
                displaced |= self._take(plan)
        after = self._readings
        seen = [
            each._replace(displaces=displaced and key in before)
            for key, each in after.items()
            if each is not before.get(key)
        ]
        return Changes(seen, [key for key in before if key not in after])

    def _take(self, plan: Plan) -> bool:
        is_new_run = self._steps.replace(plan.steps)
        before, self._readings = {} if is_new_run else self._readings, {}
        for position, task in enumerate(self._steps.tasks):
            old = before.get(task.id)
            if old and old.task == task:
                reading = old if old.position == position else old._replace(position=position)
            else:
                since = old.since if old and old.task.status == task.status else plan.at
                since = since if plan.is_timed else None
                reading = TaskReading(task, plan.at, plan.at, position=position, since=since)
            self._readings[task.id] = reading
        return is_new_run


class TranscriptPlan(PlanSource):
    """Follows the plan in a transcript. `reach` is how many bytes back to search for it."""

    def __init__(self, vendor: Vendor, ref: ListRef, reach: int | None = None) -> None:
        super().__init__(ref.path)
        self._vendor, self._ref, self._reach = vendor, ref, reach
        self._reader: Reader | None = None

    def concerns(self, name: str) -> bool:
        # The file's name can be a guess until it exists, and a database has side files.
        return name.startswith(self.path.name) or self._ref.name in name

    def new_plans(self) -> Sequence[Plan]:
        reader, self._reader = self._reader, None
        transcript = self._vendor.transcript_of(self._ref)
        if transcript is None:
            self.outdated = None
            raise FileNotFoundError(self.path)
        if reader and transcript.path == self.path:
            batches = list(reader.read())
            events = [event for batch in batches for event in batch.events]
            is_undone = any(isinstance(event, Undone) for event in events)
            if not (is_undone or any(batch.starts_over for batch in batches)):
                self._reader = reader
                return self._plans_in(events)
        self.path = transcript.path
        run = self._search(transcript)
        # If the run continues the plan on screen, its steps keep their ids.
        return run[-1:] if run and continues(self.tasks, run[-1].steps) else [Plan((), 0.0), *run]

    def _search(self, transcript: Transcript) -> list[Plan]:
        """Returns the plans of the latest run, reading a longer tail until one is found."""
        tail = min(self._reach or GLANCE_BYTES, GLANCE_BYTES)
        # A plan can depend on any earlier call, as where a tool keeps it by SQL statements.
        shared = partial(LiveReader, self._vendor, needs=inf)
        follow = self._vendor.reader if self._vendor.stores_plan_apart else shared
        while True:
            reader = follow(transcript, Span(tail=tail, is_plan_only=True))
            self.outdated = None
            self.problems.clear()
            plans = self._plans_in(event for batch in reader.read() for event in batch.events)
            # Earlier plans only give the steps their ids and ages, so one plan is enough.
            if plans or tail >= min(transcript.size, self._reach or transcript.size):
                self._reader = reader
                return current_run(reversed(plans))
            tail *= 8

    def _plans_in(self, events: Iterable[AgentEvent]) -> list[Plan]:
        plans: list[Plan] = []
        for event in events:
            if isinstance(event, PlanSet):
                plans.append(Plan(event.steps, event.at))
                self.outdated = None
                self.problems = {self.path.name: event.problem} if event.problem else {}
            elif isinstance(event, PlanUnreadable):
                self.outdated = event.reason
            elif isinstance(event, Undone):
                plans = [plan for plan in plans if plan.at < event.since]
                self.outdated = None
        return plans
