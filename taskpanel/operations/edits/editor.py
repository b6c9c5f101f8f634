"""Makes every change to the tasks of one list, or refuses it. Each call may block."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Unpack

from taskpanel.agents.model import KnownList
from taskpanel.errors import Refused
from taskpanel.history.archive import History
from taskpanel.ledger import changes
from taskpanel.ledger.changes import Edit, NewTask, TaskChanges
from taskpanel.ledger.reader import read_tasks
from taskpanel.operations.edits import copying, recording
from taskpanel.operations.state.claims import note_claim
from taskpanel.settings.model import Settings
from taskpanel.shapes import Record, task_record
from taskpanel.tasks.plain import PlainTask, sort_key
from taskpanel.tasks.source import ListRef, TaskReading

if TYPE_CHECKING:
    from taskpanel.ledger.writer import LedgerWriter


class Replaced(Refused):
    """The id now belongs to a different task from the one that the user saw."""


class ChangedMeanwhile(Refused):
    """The change would overwrite text that the user has not seen."""

    def __init__(self, present: PlainTask, fields: tuple[str, ...]) -> None:
        names = " and ".join(fields).replace("_", " ")
        super().__init__(f"the {names} of task {present.id} changed meanwhile")
        self.present = present
        """The task as it is now. To overwrite it anyway, repeat the call with this task."""
        self.fields = fields


def _refuse_unless_as_seen(
    seen: str | PlainTask, saving: Mapping[str, object], present: PlainTask
) -> None:
    """Raises if the task was replaced, or if a field to be saved has changed since it was seen.

    `saving` has the new value of each field that is to be overwritten. A bare id passes.
    """
    if isinstance(seen, str):
        return
    # A task file has no creation time, so only the text tells a renamed task from a new one.
    is_renamed = present.subject != seen.subject
    if is_renamed and not (seen.description and seen.description == present.description):
        raise Replaced(f"task {seen.id} is now another task: {present.subject[:200]}")
    overwritten = tuple(
        name
        for name, new in {"subject": seen.subject, **saving}.items()
        if (getattr(present, name) or "") not in (getattr(seen, name) or "", new)
    )
    if overwritten:
        raise ChangedMeanwhile(present, overwritten)


@dataclass
class ListEditor:
    """Edits one list.

    A caller may pass the task that the user saw in place of its id. The call then raises Replaced
    or ChangedMeanwhile if it would overwrite something that the user has not seen.
    """

    known: KnownList
    settings: Settings
    history: History | None
    """This is None if history is off."""
    by_user: bool = True
    """The hook tells the list's agents of the user's edits, so this is False for an agent's own."""

    @property
    def ref(self) -> ListRef:
        return self.known.ref

    def create(self, subject: str, **fields: Unpack[NewTask]) -> Edit:
        return self._write(lambda writer: writer.create(subject, **fields))

    def update(self, task: str | PlainTask, **asked: Unpack[TaskChanges]) -> Edit:
        """Changes the given fields of a task, and adds or removes its dependencies."""
        guard = partial(_refuse_unless_as_seen, task, changes.fields_asked(asked))
        return self._write(lambda writer: writer.update(_id_of(task), guard=guard, **asked))

    def claim(self, task_id: str | None, owner: str) -> Edit:
        """Gives a task to `owner` and starts it. With no id, it takes the first that is ready."""
        edit = self._write(lambda writer: writer.claim(task_id, owner))
        note_claim(self.ref, edit.task, self.settings)
        return edit

    def delete(self, task: str | PlainTask) -> Edit:
        """Deletes a task. It is saved to history first, unless history is off."""
        lost = {"description": task.description} if isinstance(task, PlainTask) else {}
        guard = partial(_refuse_unless_as_seen, task, lost)
        return self._delete(_id_of(task), guard)

    def existing(self, ids: Sequence[str]) -> list[str]:
        """Checks that each id names a task, and returns the ids without repeats.

        It raises for an unknown id, so that a typo stops the command before anything is changed.
        """
        return [self._writer().load(each).id for each in dict.fromkeys(ids)]

    def import_checklist(self, text: str, *, chain: bool = False) -> Edit:
        """Adds all of a checklist's tasks or none. With `chain`, each blocks the next."""
        return self.add_import(copying.prepare_import(None, text, chain=chain))

    def add_import(self, prepared: copying.PreparedImport) -> Edit:
        """Adds all of the prepared tasks or none."""
        from taskpanel.ledger.batch import create_all

        self._refuse_if_read_only()
        return self._added(create_all(self.ref.path, prepared.drafts, prepared.edges))

    def carry_from(self, source: ListRef) -> Edit:
        """Copies the unfinished tasks of `source` that have no copy here yet, if there are any."""
        self._refuse_if_read_only()
        return self._added(copying.carry(source, self.ref, self.settings), is_carry=True)

    def undo(self, edit: Edit) -> Edit:
        """Reverses an edit, or raises Refused if one of its tasks has changed since."""
        if edit.ref.key != self.ref.key:
            raise Refused(f"that edit was made in {edit.ref.name}")
        if not edit.ids:
            raise Refused("that edit changed nothing")
        task_id = edit.task.id
        if task_id not in edit.before:
            return self._undo_adding(edit.tasks)
        was, removed = edit.before[task_id], changes.edges_only_in(edit.before, edit.after)
        if task_id not in edit.after:
            return self._write(lambda writer: writer.put_back(was, removed))

        def revert(present: PlainTask) -> PlainTask:
            _refuse_if_changed(edit.task, present)
            return was

        # An edge that was only ever written at this end comes back with the task.
        back = [edge for edge in removed if set(edge) <= edit.before.keys()]
        added = changes.edges_only_in(edit.after, edit.before)
        return self._write(lambda writer: writer.rewrite(task_id, revert, back, added))

    def records(self, tasks: Sequence[PlainTask]) -> list[Record]:
        """Returns each task's JSON record. Only the files of their blockers are read."""
        blockers = {each for task in tasks for each in task.blocked_by}
        found = read_tasks(self.ref.path, blockers).values()
        unfinished = {each.id for each in found if not each.is_completed}
        return [task_record(t, sorted(unfinished & {*t.blocked_by}, key=sort_key)) for t in tasks]

    def _undo_adding(self, tasks: list[PlainTask]) -> Edit:
        for task in tasks:
            _refuse_if_changed(task, self._writer().load(task.id))
        gone: dict[str, PlainTask] = {}
        # Completed tasks go first, so that the list never looks complete on the way.
        for task in sorted(tasks, key=lambda task: not task.is_completed):
            expected = changes.keeping_edges(task, lambda other: other not in gone)
            self._delete(task.id, partial(_refuse_if_changed, expected), is_undo=True)
            gone[task.id] = task
        copying.forget_copies(self.ref, gone)
        return Edit(self.ref, tuple(task.id for task in tasks), gone, {})

    def _delete(
        self, task_id: str, guard: Callable[[PlainTask], None], is_undo: bool = False
    ) -> Edit:
        began = time.time()

        def save(readings: list[TaskReading]) -> None:
            guard(readings[0].task)
            if self.history:
                self.history.save(recording.origin_of(self.known, restorable=True), readings, began)

        return self._write(lambda writer: writer.delete(task_id, save), is_undo)

    def _writer(self) -> "LedgerWriter":
        # filelock and pydantic take 200 ms to load, so that waits for the first write.
        from taskpanel.ledger.writer import LedgerWriter

        return LedgerWriter(self.ref.path, self.known.title)

    def _write(self, act: Callable[["LedgerWriter"], PlainTask], is_undo: bool = False) -> Edit:
        self._refuse_if_read_only()
        task = act(writer := self._writer())
        return self._noted(Edit(self.ref, (task.id,), writer.before, writer.after), is_undo)

    def _added(self, tasks: list[PlainTask], is_carry: bool = False) -> Edit:
        by_id = {task.id: task for task in tasks}
        return self._noted(Edit(self.ref, tuple(by_id), {}, by_id, is_carry))

    def _noted(self, edit: Edit, is_undo: bool = False) -> Edit:
        recording.record_edit(self.history, self.known, edit, is_undo)
        if self.by_user:
            # With history off, no file of ours keeps the subject of a deleted task.
            recording.tell_agents(edit, with_subjects=self.history is not None)
        return edit

    def _refuse_if_read_only(self) -> None:
        if self.settings.read_only or not self.ref.is_writable:
            raise Refused("This list is read-only")


def editor_outside_panel(
    ref: ListRef, settings: Settings, history: History | None = None, *, by_user: bool = True
) -> ListEditor:
    """Makes an editor for the CLI, the API or MCP. It ignores `read_only`, a panel's setting."""
    return ListEditor(KnownList(ref), settings._replace(read_only=False), history, by_user)


def _id_of(task: str | PlainTask) -> str:
    return task.id if isinstance(task, PlainTask) else task


def _refuse_if_changed(expected: PlainTask, present: PlainTask) -> None:
    if present != expected:
        raise Refused(f"task {present.id} has changed since")
