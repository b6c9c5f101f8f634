"""Plays one list's changes, from any number of transcripts, into runs. It touches no file."""

from collections.abc import Iterable, Mapping
from typing import Any

from taskpanel.agents.events import PlanSet, TaskChanged, TasksListed
from taskpanel.agents.plans import PlanSteps
from taskpanel.history.changes import Change, changed
from taskpanel.history.model import RESET_SECONDS, SLACK_SECONDS, Event
from taskpanel.history.rows import FINISHED, state_of, status_of
from taskpanel.ledger.names import is_task_id
from taskpanel.tasks.plain import PlainTask

_OTHER_END = {"blocks": "blockedBy", "blockedBy": "blocks"}


class Life:
    """One task, from the first that is told of it. It has no subject until one is told."""

    def __init__(self, task: PlainTask, change: Change, is_new: bool) -> None:
        self.key = f"{task.id} {change.entry.id}"
        self.task, self.is_new = task, is_new
        self.first = self.last = change.entry.at
        self.edits: list[tuple[float, Mapping[str, Any]]] = []
        self.events: list[tuple[Event, int]] = []
        """Each with the transcript that told of it."""
        self.subjects: list[str] = []
        self.gone: float | None = None
        self.is_deleted = False

    @property
    def is_finished(self) -> bool:
        return status_of(self.task) in FINISHED

    def edit(self, fields: Mapping[str, Any], change: Change, is_exact: bool = True) -> None:
        at, before = change.entry.at, self.task
        self.task = changed(before, fields)
        if self.task == before and self.edits:
            return
        self.edits.append((at, fields))
        self.first, self.last = min(self.first, at), max(self.last, at)
        if self.task.subject and self.task.subject not in self.subjects:
            self.subjects.append(self.task.subject)
        is_first = not self.events and (self.is_new or "status" in fields)
        if is_first or state_of(before) != state_of(self.task):
            self.events.append((Event(at, *state_of(self.task), is_exact), change.transcript))

    def leave(self, at: float, is_deleted: bool) -> None:
        self.gone, self.is_deleted = at, is_deleted
        if is_deleted:
            self.last = max(self.last, at)


class ToldRun:
    def __init__(self) -> None:
        self.lives: dict[str, Life] = {}
        self.changes: list[Change] = []


def replay(changes: Iterable[Change]) -> list[ToldRun]:
    """The oldest first."""
    player = _Player()
    for change in changes:
        player.play(change)
    return player.runs


class _Player:
    def __init__(self) -> None:
        self.runs: list[ToldRun] = []
        self._present: dict[str, Life] = {}
        self._unfinished: set[str] = set()
        self._finished_at: float | None = None
        self._earlier: dict[str, Life] = {}
        """Finished tasks of earlier runs, whose files stay where nobody resets the list."""
        self._steps = PlanSteps()
        self._touched: list[Life] = []

    def play(self, change: Change) -> None:
        entry = change.entry
        if isinstance(entry, PlanSet):
            self._plan(entry, change)
        elif isinstance(entry, TasksListed):
            self._listed(entry, change)
        else:
            self._changed(entry, change)
        if not self._touched:
            return
        self.runs[-1].changes.append(change)
        for life in self._touched:
            is_open = life.gone is None and not life.is_finished
            (self._unfinished.add if is_open else self._unfinished.discard)(life.task.id)
        self._touched = []
        self._finished_at = None if self._unfinished else self._finished_at or entry.at

    def _begin_run(self) -> None:
        self._earlier |= {key: life for key, life in self._present.items() if life.is_finished}
        self.runs.append(ToldRun())
        self._present, self._unfinished, self._finished_at, self._touched = {}, set(), None, []

    def _is_over(self, at: float) -> bool:
        is_reset = self._finished_at is not None and at - self._finished_at >= RESET_SECONDS
        return is_reset or not self._present

    def _add(self, task: PlainTask, change: Change, is_new: bool) -> Life:
        life = self._present[task.id] = self.runs[-1].lives[task.id] = Life(task, change, is_new)
        self._touched.append(life)
        return life

    def _edit(self, life: Life, fields: Mapping[str, Any], change: Change, exact: bool) -> None:
        life.edit(fields, change, exact)
        self._touched.append(life)

    def _remove(self, task_id: str, at: float, is_deleted: bool) -> None:
        life = self._present.pop(task_id)
        life.leave(at, is_deleted)
        self._touched.append(life)

    def _plan(self, entry: PlanSet, change: Change) -> None:
        if self._steps.replace(entry.steps):
            for life in self._present.values():
                life.leave(entry.at, is_deleted=False)
            if self._present:
                self.runs[-1].changes.append(change)
            self._present = {}
            if entry.steps:
                self._begin_run()
        for task_id in self._present.keys() - {each.id for each in self._steps.tasks}:
            self._remove(task_id, entry.at, is_deleted=True)
        for task in self._steps.tasks:
            life = self._present.get(task.id) or self._add(task, change, is_new=True)
            if life.task != task or not life.edits:
                self._edit(life, task.to_dict(), change, True)

    def _changed(self, entry: TaskChanged, change: Change) -> None:
        key, life = entry.task_id, self._present.get(entry.task_id)
        if entry.is_new and not (
            life and not life.is_new and entry.at - life.first < SLACK_SECONDS
        ):
            # Ids start again only in a list that was wiped.
            is_first_again = key == "1" and self.runs and self._is_quiet(entry.at)
            if self._is_over(entry.at) or key in self.runs[-1].lives or is_first_again:
                self._begin_run()
            life = self._add(PlainTask(key, ""), change, is_new=True)
        elif life is None:
            earlier = self._earlier.get(key)
            if earlier and entry.fields.get("status", "completed") == "completed":
                return
            life = self._meet(earlier.task if earlier else PlainTask(key, ""), change)
        if life is None:
            return
        if entry.is_deleted:
            self._remove(key, entry.at, is_deleted=True)
            return
        self._edit(life, entry.fields, change, True)
        for edge, other_end in _OTHER_END.items():
            ids = entry.fields.get(edge)
            for other in map(str, ids if isinstance(ids, list | tuple) else ()):
                if other in self._present:
                    self._edit(self._present[other], {other_end: [key]}, change, True)

    def _is_quiet(self, at: float) -> bool:
        return all(at - life.first > SLACK_SECONDS for life in self._present.values())

    def _meet(self, task: PlainTask, change: Change) -> Life | None:
        """A task whose making no transcript told of."""
        at = change.entry.at
        known = self.runs[-1].lives.get(task.id) if self.runs else None
        if known and known.gone and at - known.gone < SLACK_SECONDS:
            return None
        if known:
            # It was put back, as by `restore`.
            known.gone, known.is_deleted, self._present[task.id] = None, False, known
            return known
        if self._is_over(at):
            self._begin_run()
        return self._add(task, change, is_new=False)

    def _listed(self, entry: TasksListed, change: Change) -> None:
        # A teammate's change can stand before a listing that was read just ahead of it.
        settled = entry.at - SLACK_SECONDS
        listed = {str(each.get("id", "")): each for each in entry.tasks}
        for key, life in list(self._present.items()) if entry.is_whole else ():
            is_missed = key not in listed and not (life.task.is_placeholder or life.is_finished)
            if is_missed and life.last < settled:
                self._remove(key, entry.at, is_deleted=False)
        for key, fields in listed.items():
            known = self._present.get(key)
            if known is None:
                is_open = is_task_id(key) and fields.get("status") != "completed"
                known = self._meet(PlainTask(key, ""), change) if is_open else None
            elif known.last >= settled:
                fields = {} if known.task.subject else {"subject": fields.get("subject", "")}
            if known and changed(known.task, fields) != known.task:
                self._edit(known, fields, change, False)
