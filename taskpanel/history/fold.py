"""Folds one list's facts into its runs. This is the only place that decides where a run ends.

The fold is pure: it reads no file and no clock, and the order in which facts came does not matter.
It plays the facts in the order of time against a model of the list. A run ends when:

- its last task is removed;
- an id is given to a new task, which shows that the list was begun again;
- all tasks that remain came after the removed ones were last seen, so a reset went unobserved;
- a transcript adds a task to a list that has been finished for five seconds, since a reset leaves
  no record there, unless a panel watched that task come;
- a plan is replaced by one that does not continue it.
"""

import heapq
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import inf
from typing import Any

from taskpanel.agents.transcripts.plans import PlanSteps
from taskpanel.history.facts import (
    KINDS,
    Changed,
    Fact,
    Gone,
    Migrated,
    Observed,
    Planned,
    PlansUndone,
    Present,
    Ticked,
)
from taskpanel.history.model import SLACK_SECONDS, Event, Origin, Removal, Step
from taskpanel.history.runs import FoldedRun, OpenRun, TrackedTask, finish, is_finished, with_fields
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.source import RESET_SECONDS

# A file's time can lag the clock by this much.
TICK_SECONDS = 0.05
# A smaller change of the clock's shift is only drift, or the time between reading two clocks.
_LEAST_JUMP = 0.5
_OTHER_END = {"blocks": "blockedBy", "blockedBy": "blocks"}
# A file such as TODO.md is used again and again. After this pause, it may hold another plan.
_NEW_PLAN_SECONDS = 12 * 3600
_PLAY_ORDER = list(KINDS.values())


def fold(facts: Sequence[Fact], origin: Origin) -> list[FoldedRun]:
    """Computes the runs of the list that `origin` describes, by replaying its facts in order."""
    is_markdown = any(isinstance(fact.content, Ticked) for fact in facts)
    runs = _markdown_runs(facts) if is_markdown else _ListModel(_in_order(facts)).play()
    return finish(runs, origin)


def _sort_key(fact: Fact) -> tuple[Any, ...]:
    content = fact.content
    key = fact.order, fact.at, _PLAY_ORDER.index(type(content))
    if isinstance(content, Observed):
        return *key, content.seen_at, content.task.id, content.how
    if isinstance(content, Gone | Migrated):
        return *key, content.task.id
    return *key, content.task_id if isinstance(content, Changed) else ""


def _in_order(facts: Iterable[Fact]) -> list[Fact]:
    """Sorts facts by time, but puts an agent's change just before a panel's reading of it.

    An agent writes a task's file first and its transcript a moment later.
    """
    ordered = sorted(facts, key=_sort_key)
    versions: dict[str, list[tuple[float, int, Observed]]] = defaultdict(list)
    for position, fact in enumerate(ordered):
        if isinstance(fact.content, Observed):
            versions[fact.content.task.id].append((fact.at, position, fact.content))
    for each in versions.values():
        each.sort()
    places = [float(position) for position in range(len(ordered))]
    matched: set[int] = set()
    for position, fact in enumerate(ordered):
        change = fact.content
        if not (isinstance(change, Changed) and change.how in ("created", "updated")):
            continue
        known = versions.get(change.task_id, [])
        start, now, end = (
            bisect_right(known, (fact.at + offset, inf))
            for offset in (-SLACK_SECONDS, 0.0, SLACK_SECONDS)
        )
        same_write = None
        if start < now and known[now - 1][1] not in matched and _shows(known[now - 1][2], change):
            _, twin, same_write = known[now - 1]
            matched.add(twin)
            places[position] = twin - 0.5
        was_watched = any(version.how == "watched" for *_, version in known[start:end])
        ordered[position] = fact._replace(same_write=same_write, was_watched=was_watched)
    # The changes of one task keep their order.
    latest: dict[str, float] = {}
    for position in reversed(range(len(ordered))):
        if isinstance(change := ordered[position].content, Changed):
            place = min(places[position], latest.get(change.task_id, inf))
            places[position] = latest[change.task_id] = place
    return [ordered[position] for position in sorted(range(len(ordered)), key=places.__getitem__)]


def _shows(version: Observed, change: Changed) -> bool:
    if version.how not in ("watched", "found", "nearby"):
        return False
    fields = {"status": "pending", **change.fields} if change.how == "created" else change.fields
    return with_fields(version.task, fields) == version.task


class _ListModel:
    """The list as the facts so far describe it."""

    def __init__(self, facts: Sequence[Fact]) -> None:
        self._runs = [OpenRun()]
        self._facts, self._position = facts, 0
        self._present: dict[str, TrackedTask] = {}
        self._latest: dict[str, TrackedTask] = {}
        """This has the last task that had each id, even if it is gone."""
        self._unfinished: set[str] = set()
        self._finished_at: float | None = None
        self._all_there_at = -inf
        self._clock_shift = self._clock_jumps = 0.0
        self._same_list_until = -inf
        self._migrated_removals: list[tuple[float, int, TrackedTask, Removal]] = []
        self._undone = [(f.content.since, f.at) for f in facts if type(f.content) is PlansUndone]
        plans = [fact.at for fact in facts if isinstance(fact.content, Planned)]
        self._planned = (min(plans), max(plans)) if plans else None
        self._plans_played: set[str] = set()
        self._latest_by_subject: dict[str, TrackedTask] = {}

    def play(self) -> list[OpenRun]:
        for position, fact in enumerate(self._facts):
            self._position = position
            self._remove_migrated(fact.order)
            run, content, task = self._runs[-1], fact.content, None
            match content:
                case Observed():
                    task = self._observed(fact, content)
                case Gone():
                    task = self._gone(fact, content)
                case Present():
                    self._listed(fact, content)
                case Changed():
                    task = self._changed(fact, content)
                case Planned():
                    task = self._replanned(fact, content)
                case Migrated():
                    task = self._migrated(fact, content)
            (task.facts if task else run.facts).append(fact)
            if task:
                self._update_unfinished(task)
            self._finished_at = None if self._unfinished else self._finished_at or fact.at
        self._remove_migrated(inf)
        return self._runs

    # What we read from the list's own files

    def _observed(self, fact: Fact, seen: Observed) -> TrackedTask | None:
        self._note_clock(seen)
        if self._is_imported_plan(fact.at):
            return self._latest_by_subject.get(seen.task.subject)
        task = self._with_step_id(seen.task)
        tracked = self._latest.get(task.id)
        if tracked and tracked.gone is None:
            if self._is_another_task(tracked, fact, seen._replace(task=task)):
                self._begin_run(fact.at, keeping=self._came_with(seen))
                tracked = None
        elif tracked and not self._is_stale_read(tracked, task, seen):
            tracked = self._bring_back(tracked, fact.at) if tracked.may_be(task) else None
        if tracked is None:
            if self._planned and seen.displaces and self._present and not self._came_with(seen):
                self._begin_run(fact.at)
            tracked = self._add(task, fact.at, seen.seen_at)
        tracked.has_creation |= seen.how == "created"
        tracked.is_carried |= seen.is_carried
        is_moved = seen.how == "edited" and seen.is_exact
        tracked.is_worked_on |= is_moved or seen.how in ("found", "watched")
        tracked.was_there = max(tracked.was_there, fact.at)
        if seen.how == "saved":
            # History is about to hold the only copy, so its retention starts now.
            tracked.last_seen, tracked.is_saved = max(tracked.last_seen, seen.seen_at), True
        elif 0 < tracked.version - seen.version < SLACK_SECONDS:
            return tracked
        tracked.version = seen.version
        is_change = not tracked.is_imported or _state(task) != _state(tracked.task)
        tracked.become(task, fact.at, seen.seen_at if is_change else fact.at)
        event = Event(seen.changed, *_state(task), seen.is_exact)
        tracked.add_step(Step(event, fact.transcript, self._clock_jumps))
        return tracked

    def _is_stale_read(self, gone: TrackedTask, task: PlainTask, seen: Observed) -> bool:
        """Whether `task` is a stale read of the removed task `gone`, which has not come back."""
        if gone.removal is None and gone.is_finished and is_finished(task):
            is_edit = seen.how == "watched" or seen.subject_before == gone.task.subject
            return seen.how != "created" and (is_edit or gone.may_be(task))
        return seen.how == "saved" and gone.may_be(task) and seen.version <= (gone.gone or 0.0)

    def _is_another_task(self, tracked: TrackedTask, fact: Fact, seen: Observed) -> bool:
        """Whether this version is a new task that reuses the id, because the list was reset."""
        if seen.how == "created":
            return not self._is_being_created(tracked, fact.at, seen.task.subject)
        if seen.subject_before is not None:
            was = seen.task._replace(subject=seen.subject_before)
            if tracked.may_be(was) or tracked.may_be(seen.task):
                return False
        if not _looks_new(tracked, seen):
            return False
        return seen.displaces or self._are_all_replaced(seen)

    def _are_all_replaced(self, seen: Observed) -> bool:
        """Whether the reading that found `seen` also found every other task gone or replaced."""
        if seen.seen_at <= self._same_list_until:
            return False
        new = {each.task.id for each in self._came_with(seen)}
        others = self._present.keys() - new - {seen.task.id}
        # If we watch the only task being renamed or reopened, that is an edit.
        if seen.how == "watched" and not others:
            return False
        for position in range(self._position + 1, len(self._facts)):
            fact = self._facts[position]
            if not others or fact.at > seen.seen_at + TICK_SECONDS:
                break
            match content := fact.content:
                case Observed() if content.task.id in others:
                    if not _looks_new(self._present[content.task.id], content):
                        break
                    others.discard(content.task.id)
                case Gone():
                    others.discard(content.task.id)
                case Present():
                    others &= content.ids()
        if others:
            self._same_list_until = seen.seen_at
        return not others

    def _came_with(self, seen: Observed) -> list[TrackedTask]:
        return [each for each in self._present.values() if each.first_seen == seen.seen_at]

    def _gone(self, fact: Fact, gone: Gone) -> TrackedTask | None:
        if self._planned:
            step = self._latest_by_subject.get(gone.task.subject)
            if step and step.gone is None and not self._is_imported_plan(fact.at - SLACK_SECONDS):
                self._remove(step, fact.at, gone.how)
            return step
        tracked = self._latest.get(gone.task.id)
        if tracked is None or (tracked.gone is not None and not tracked.may_be(gone.task)):
            # History did not know the task, as after `--clear`. It is saved on its way out.
            tracked = self._add(gone.task, min(gone.written, fact.at), fact.at)
            tracked.add_step(Step(Event(tracked.entered, *_state(gone.task), False)))
        elif tracked.gone is None and _came_after(tracked, gone, fact.at):
            return None
        if not tracked.subjects:
            tracked.become(tracked.task._replace(subject=gone.task.subject), tracked.changed, 0.0)
        tracked.is_saved = True
        if tracked.gone is None:
            tracked.was_there = max(tracked.was_there, gone.last_there)
            self._remove(tracked, fact.at, gone.how)
        elif gone.how != "vanished" or tracked.removal is None:
            tracked.removal = gone.how
        return tracked

    def _listed(self, fact: Fact, present: Present) -> None:
        self._clock_shift = present.clock_shift or self._clock_shift
        if self._planned:
            return
        is_imported = fact.transcript is not None
        # A listing may lack a task that a teammate added between its reading and its record.
        settled = fact.at - (SLACK_SECONDS if is_imported else TICK_SECONDS)
        for task_id in sorted(self._present.keys() - present.ids()):
            tracked = self._present[task_id]
            is_hidden = is_imported and tracked.task.is_placeholder
            is_too_new = settled < tracked.entered <= fact.at + SLACK_SECONDS
            may_be_later = is_imported or tracked.version == -inf or tracked.first_seen > fact.at
            if not (is_hidden or (is_too_new and may_be_later)):
                self._remove(tracked, fact.at, "vanished")
        self._all_there_at = fact.at

    def _note_clock(self, seen: Observed) -> None:
        """Adds any jump of the system clock to `_clock_jumps`, so that it is not counted as work.

        Only changes that a panel watched live count, as a new panel may have started after a
        reboot.
        """
        if seen.how == "watched" and seen.clock_shift:
            jump = seen.clock_shift - self._clock_shift
            if self._clock_shift and abs(jump) > _LEAST_JUMP:
                self._clock_jumps += jump
            self._clock_shift = seen.clock_shift

    # What transcripts record

    def _changed(self, fact: Fact, change: Changed) -> TrackedTask | None:
        if fact.same_write:
            self._note_clock(fact.same_write)
        if change.how == "named":
            tracked = self._latest.get(change.task_id)
            if tracked and not tracked.subjects:
                tracked.become(with_fields(tracked.task, change.fields), tracked.changed, 0.0)
            return tracked
        find = self._created if change.how == "created" else self._target_of
        if (tracked := find(fact, change)) is None:
            return None
        tracked.was_there = max(tracked.was_there, fact.at - SLACK_SECONDS * (change.how == "read"))
        if change.how == "deleted":
            tracked.is_imported = tracked.is_worked_on = True
            tracked.last_seen = max(tracked.last_seen, fact.at)
            if tracked.gone is None:
                self._remove(tracked, fact.at, "deleted")
            tracked.removal = "deleted"
        elif change.how != "read":
            self._edit(tracked, change.fields, fact, is_exact=True)
            self._edit_other_ends(change, fact)
        elif tracked.timeline and abs(fact.at - tracked.changed) <= SLACK_SECONDS:
            # The listing may have been read just before that change.
            if not tracked.subjects:
                self._edit(tracked, {"subject": change.fields.get("subject", "")}, fact, False)
        elif with_fields(tracked.task, change.fields) != tracked.task:
            self._edit(tracked, change.fields, fact, is_exact=False)
        return tracked

    def _created(self, fact: Fact, change: Changed) -> TrackedTask:
        at, task_id = fact.at, change.task_id
        tracked = self._present.get(task_id)
        if not (tracked and self._is_being_created(tracked, at, change.fields.get("subject"))):
            # Ids start again only in a list that was wiped. Calls side by side end in any order.
            is_first_again = task_id == "1" and all(
                at - each.entered > SLACK_SECONDS for each in self._present.values()
            )
            if is_first_again or task_id in self._runs[-1].tasks:
                self._begin_run(at)
            else:
                self._assume_reset(fact)
            tracked = self._add(PlainTask(task_id, ""), at, at)
        tracked.has_creation, tracked.is_restored = True, False
        return tracked

    def _is_being_created(self, tracked: TrackedTask, at: float, subject: object) -> bool:
        """Whether the task was first seen just before the transcript's record of its creation."""
        is_alike = not tracked.subjects or subject in tracked.subjects
        return is_alike and not tracked.has_creation and at - tracked.entered < SLACK_SECONDS

    def _target_of(self, fact: Fact, change: Changed) -> TrackedTask | None:
        """Returns the task that an agent changed or read, adding it or putting it back if needed.

        Adding it may begin a new run. Returns None if the agent only read a completed task that is
        not in the list.
        """
        at, tracked = fact.at, self._latest.get(change.task_id)
        is_left_done = change.fields.get("status", "completed") == "completed"
        if tracked and tracked.gone is not None:
            if tracked.removal is None and tracked.is_finished:
                return tracked if is_left_done else self._bring_back(tracked, at)
            if at - tracked.gone < SLACK_SECONDS or change.how == "deleted":
                return tracked
        elif tracked:
            return tracked
        if change.how == "read" and is_left_done:
            return None
        task = PlainTask(change.task_id, "")
        if tracked and change.fields.get("subject", tracked.task.subject) in tracked.subjects:
            if self._bring_back(tracked, at):
                return tracked
            if not tracked.is_finished:
                task = tracked.task
        self._assume_reset(fact)
        return self._add(task, at, at)

    def _assume_reset(self, fact: Fact) -> None:
        """Begins a new run if this one finished so long ago that the agent has probably reset it.

        A later fact may show that its files stayed after all.
        """
        at, finished_at = fact.at, self._finished_at
        if finished_at is not None and at - finished_at >= RESET_SECONDS and not fact.was_watched:
            finished = list(self._present.values())
            self._begin_run(at)
            for tracked in finished:
                tracked.removal = None

    def _edit(
        self, tracked: TrackedTask, fields: Mapping[str, Any], fact: Fact, is_exact: bool
    ) -> None:
        tracked.is_imported = tracked.is_worked_on = True
        tracked.first_seen = min(tracked.first_seen, fact.at)
        tracked.become(with_fields(tracked.task, fields), fact.at, fact.at)
        is_creation = isinstance(fact.content, Changed) and fact.content.how == "created"
        if is_creation or "status" in fields or ("owner" in fields and tracked.timeline):
            event = Event(fact.at, *_state(tracked.task), is_exact)
            tracked.add_step(Step(event, fact.transcript, self._clock_jumps))

    def _edit_other_ends(self, change: Changed, fact: Fact) -> None:
        for edge, other_end in _OTHER_END.items():
            ids = change.fields.get(edge)
            for other in map(str, ids if isinstance(ids, list | tuple) else ()):
                if tracked := self._present.get(other):
                    task = with_fields(tracked.task, {other_end: [change.task_id]})
                    tracked.become(task, tracked.changed, fact.at)

    def _replanned(self, fact: Fact, plan: Planned) -> TrackedTask | None:
        """Applies a new version of a plan, and returns one of its steps, if any.

        The caller files the fact under that step's run.
        """
        if plan.event_id in self._plans_played or any(a <= fact.at <= b for a, b in self._undone):
            return None
        self._plans_played.add(plan.event_id)
        steps = PlanSteps([each.task for each in self._present.values()], self._highest_id())
        if steps.replace(plan.steps):
            self._begin_run(fact.at)
        tracked = None
        for step in steps.tasks:
            tracked = self._present.get(step.id) or self._add(step, fact.at, fact.at)
            tracked.has_creation = True
            if tracked.task != step or not tracked.is_imported:
                tracked.become(step, fact.at, fact.at)
                self._edit(tracked, {"status": step.status, **step.extra}, fact, is_exact=True)
                self._update_unfinished(tracked)
            tracked.was_there = fact.at
        for task_id in sorted(self._present.keys() - {step.id for step in steps.tasks}):
            dropped = self._present[task_id]
            dropped.was_there = dropped.last_seen = fact.at
            self._remove(dropped, fact.at, "deleted")
        self._present = {step.id: self._present[step.id] for step in steps.tasks}
        return tracked

    def _is_imported_plan(self, at: float) -> bool:
        """Whether plans from transcripts cover this time, so a panel's reading adds nothing."""
        first, last = self._planned or (inf, -inf)
        return first - TICK_SECONDS <= at <= last + TICK_SECONDS

    def _with_step_id(self, task: PlainTask) -> PlainTask:
        """Returns the task with the id of the plan's step that has its subject, if there is one.

        The id that a panel read is unreliable, as it depends on how far back it read the plan.
        """
        if not self._planned:
            return task
        for known in (self._present.get(task.id), self._latest_by_subject.get(task.subject)):
            if known and known.gone is None and known.task.subject == task.subject:
                return task._replace(id=known.task.id)
        if task.id in self._runs[-1].tasks:
            return task._replace(id=str(self._highest_id() + 1))
        return task

    def _highest_id(self) -> int:
        return max((int(each) for each in self._runs[-1].tasks if each.isdecimal()), default=0)

    # What an earlier format held

    def _migrated(self, fact: Fact, old: Migrated) -> TrackedTask:
        tracked = self._latest.get(old.task.id)
        if self._is_imported_plan(fact.at):
            tracked = self._latest_by_subject.get(old.task.subject)
        subjects = [*old.former_subjects, old.task.subject]
        if (
            tracked is None
            or tracked.migrated
            or (tracked.subjects and set(subjects).isdisjoint(tracked.subjects))
            or (tracked.removal and (tracked.gone or 0.0) < fact.at - SLACK_SECONDS)
        ):
            if old.task.id in self._runs[-1].tasks:
                self._begin_run(fact.at)
            tracked = self._add(old.task, fact.at, old.first_seen)
        if not tracked.is_imported:
            tracked.last_seen = old.last_seen
        tracked.migrated, tracked.is_worked_on = old, True
        tracked.is_imported |= old.is_imported
        tracked.first_seen = min(tracked.first_seen, old.first_seen)
        tracked.subjects = list(dict.fromkeys([*old.former_subjects, *tracked.subjects]))
        tracked.become(old.task._replace(id=tracked.task.id), fact.at, old.last_seen)
        steps, tracked.timeline = [*old.timeline, *tracked.timeline], []
        for step in sorted(steps, key=lambda step: step.event.at - step.clock_jumps):
            tracked.add_step(step)
        if old.gone is not None:
            removal = old.gone, self._position, tracked, old.removal
            heapq.heappush(self._migrated_removals, removal)
        return tracked

    def _remove_migrated(self, until: float) -> None:
        while self._migrated_removals and self._migrated_removals[0][0] <= until:
            at, _, tracked, removal = heapq.heappop(self._migrated_removals)
            if tracked.gone is None:
                tracked.was_there = at
                self._remove(tracked, at, removal)
            if tracked.removal != "deleted":
                tracked.gone, tracked.removal = at, removal

    # Tasks come and go

    def _add(self, task: PlainTask, at: float, seen_at: float) -> TrackedTask:
        if task.id in self._runs[-1].tasks:
            # A run has one task for each id. Those that are still there go on in the next run.
            self._begin_run(at, keeping=[e for e in self._present.values() if e.task.id != task.id])
        earlier, tracked = self._latest.get(task.id), TrackedTask(task, self._runs[-1], at, seen_at)
        tracked.is_restored = bool(earlier and earlier.task == task)
        self._latest[task.id] = self._present[task.id] = self._runs[-1].tasks[task.id] = tracked
        if self._planned:
            self._latest_by_subject[task.subject] = tracked
        return tracked

    def _bring_back(self, tracked: TrackedTask, at: float) -> TrackedTask | None:
        """Puts a removed task back in the current run, and returns it.

        Returns None if its run has really ended, as the task then comes back as a new one.
        """
        run, task_id = self._runs[-1], tracked.task.id
        was_never_reset = tracked.removal is None and tracked.is_finished
        if tracked.run is not run and (not was_never_reset or task_id in run.tasks):
            return None
        self._move(tracked)
        tracked.gone, tracked.removal, tracked.entered = None, None, at
        return tracked

    def _move(self, tracked: TrackedTask) -> None:
        del tracked.run.tasks[tracked.task.id]
        tracked.run = self._runs[-1]
        self._present[tracked.task.id] = tracked.run.tasks[tracked.task.id] = tracked
        self._update_unfinished(tracked)

    def _remove(self, tracked: TrackedTask, at: float, removal: Removal) -> None:
        run = self._runs[-1]
        del self._present[tracked.task.id]
        self._unfinished.discard(tracked.task.id)
        tracked.gone, tracked.removal = at, removal
        was_there = max(tracked.was_there, self._all_there_at)
        oldest = next(iter(self._present.values()), None)
        if oldest and oldest.is_imported and not tracked.is_finished:
            # The task probably outlived its last mention, since a transcript has only changes.
            was_there += SLACK_SECONDS
        run.removed_were_there = max(run.removed_were_there, was_there)
        are_all_new = oldest and _created_at(oldest, at) >= run.removed_were_there
        if oldest is None or (removal == "vanished" and are_all_new):
            self._begin_run(at, keeping=list(self._present.values()))

    def _begin_run(self, at: float, keeping: Iterable[TrackedTask] = ()) -> None:
        """Starts a new run with the tasks in `keeping`, and marks the old run's others as gone."""
        if not self._runs[-1].tasks:
            return
        ending, self._present = self._present, {}
        self._unfinished, self._finished_at = set(), None
        self._runs.append(OpenRun())
        for tracked in keeping:
            self._move(ending.pop(tracked.task.id))
        if all(tracked.is_finished for tracked in ending.values()):
            at = min(at, max((e.changed for e in ending.values()), default=at) + RESET_SECONDS)
        for tracked in ending.values():
            tracked.gone, tracked.removal = at, "vanished"

    def _update_unfinished(self, tracked: TrackedTask) -> None:
        if self._present.get(tracked.task.id) is tracked:
            if tracked.is_finished:
                self._unfinished.discard(tracked.task.id)
            else:
                self._unfinished.add(tracked.task.id)


def _created_at(tracked: TrackedTask, removed_at: float) -> float:
    """Returns when the task was made, for comparison with a removal at `removed_at`.

    If it was first read only after that removal, its file's time may have lagged the clock.
    """
    may_lag = tracked.entered <= removed_at < tracked.first_seen
    return tracked.entered + (TICK_SECONDS if may_lag else 0.0)


def _came_after(tracked: TrackedTask, gone: Gone, at: float) -> bool:
    """Whether `tracked` is a new task that took the id before the old one's removal was noted."""
    came_between = tracked.entered <= at and _created_at(tracked, at) > gone.last_there
    is_another = at - tracked.entered < TICK_SECONDS or not tracked.may_be(gone.task)
    return gone.how == "vanished" and came_between and is_another


def _looks_new(tracked: TrackedTask, seen: Observed) -> bool:
    """Whether `seen` has a subject that `tracked` never had, or is open though it had finished."""
    status = seen.task.status
    is_open_again = status == "pending" or (seen.displaces and status == "in_progress")
    is_reopened = tracked.is_finished and is_open_again and not is_finished(seen.task)
    return not tracked.may_be(seen.task) or is_reopened


def _state(task: PlainTask) -> tuple[str, str | None]:
    return task.other_status or task.status, task.owner or None


def _markdown_runs(facts: Sequence[Fact]) -> list[OpenRun]:
    """Returns the runs of a Markdown plan, where a ticked box is the only sign of work.

    A ticked box is left out unless an agent is known to have ticked it.
    """
    ticks = [(fact, fact.content) for fact in facts if isinstance(fact.content, Ticked)]
    ticks.sort(key=lambda pair: (pair[0].at, pair[0].order, pair[1].left is not None, repr(pair)))
    is_open_now = next((bool(t.left) for _, t in reversed(ticks) if t.left is not None), False)
    runs: list[OpenRun] = []
    done: dict[object, TrackedTask] = {}
    left: dict[object, TrackedTask] = {}
    was_read = False

    def box(task: PlainTask, at: float) -> TrackedTask:
        tracked = TrackedTask(task, runs[-1], at, at)
        tracked.is_imported = tracked.is_worked_on = True
        return tracked

    for fact, ticked in ticks:
        at, is_open = fact.at, bool(left) if was_read else is_open_now
        if not runs or (not is_open and at - runs[-1].facts[-1].at > _NEW_PLAN_SECONDS):
            runs.append(OpenRun())
            done, was_read = {}, False
        runs[-1].facts.append(fact)
        for task in ticked.done:
            if (key := (task.section, task.subject, task.id)) not in done:
                tracked = done[key] = left.pop(key) if key in left else box(task, at)
                tracked.become(task, at, at)
                tracked.add_step(Step(Event(at, "completed", None, True), fact.transcript))
                tracked.is_ticked = True
        if ticked.left is not None:
            is_same_plan = ticked.written - at <= _NEW_PLAN_SECONDS
            before, left = left, {}
            for task in ticked.left:
                key = task.section, task.subject, task.id
                if key in done and is_same_plan and done[key].changed < ticked.written:
                    tracked = left[key] = done.pop(key)
                    tracked.become(task, at, at)
                    tracked.add_step(Step(Event(ticked.written, *_state(task), False)))
                    tracked.is_ticked = False
                elif key not in done and (key in before or is_same_plan or not was_read):
                    left[key] = before.get(key) or box(task, at)
            was_read = True
        # Ticked tasks come first, in the order of their ticks, so that their ids do not change.
        runs[-1].tasks = {str(n): each for n, each in enumerate((done | left).values(), 1)}
    for task_id, tracked in (pair for run in runs for pair in run.tasks.items()):
        tracked.task = tracked.task._replace(id=task_id)
    return runs
