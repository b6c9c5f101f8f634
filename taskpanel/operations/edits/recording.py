"""Records our own writes in history and for the hook, restores tasks from history, and clears it.

No transcript has our writes, and no panel may be open to see them.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

from taskpanel.agents.model import KnownList
from taskpanel.errors import Refused
from taskpanel.history.archive import History
from taskpanel.history.model import HistoryError, Observation, Origin
from taskpanel.ledger.changes import FIELDS, Edit
from taskpanel.ledger.format import may_hold_task
from taskpanel.ledger.reader import LedgerReader
from taskpanel.operations.edits.notes import ADDED, DELETED, EditedTask, forget_subjects, leave_note
from taskpanel.settings.model import Settings
from taskpanel.system.records import brief
from taskpanel.tasks.source import ListRef, Restored, TaskReading

# A file's time can lag the clock by this much.
_TICK_SECONDS = 0.05
_KEYS = FIELDS | {"blocked_by": "blockedBy", "blocks": "blocks", "metadata": "metadata"}


def origin_of(known: KnownList, restorable: bool) -> Origin:
    ref = known.ref
    return Origin(
        ref.name,
        # The real path, so that two panels that reach a list in different ways record one run.
        Path(os.path.realpath(ref.path)),
        restorable,
        ref.key,
        known.tool or (None if ref.is_writable else ref.kind),
        known.agent_name,
        known.project,
        known.branch,
        known.is_generated,
    )


def record_edit(history: History | None, known: KnownList, edit: Edit, is_undo: bool) -> None:
    """Records an edit in history. A failure is ignored, since the edit itself has succeeded.

    With history off, it erases earlier records of the deleted tasks, unless a run shows them.
    """
    with suppress(HistoryError):
        if history:
            observation = _observe(edit, history.listed_at(edit.ref.key), is_undo)
            history.record(origin_of(known, restorable=True), [observation])
        else:
            for task_id in edit.before.keys() - edit.after.keys():
                History().forget_unshown(edit.ref.key, task_id)


def tell_agents(edit: Edit, *, with_subjects: bool) -> None:
    """Leaves a note of the user's edit, which the hook passes on to the list's agents."""
    touched = []
    for task in edit.tasks:
        if task.id not in edit.after:
            subject = brief(task.subject) if with_subjects else ""
            touched.append(EditedTask(task.id, [DELETED], subject))
        elif not (was := edit.before.get(task.id)):
            touched.append(EditedTask(task.id, [ADDED]))
        elif keys := [k for name, k in _KEYS.items() if getattr(was, name) != getattr(task, name)]:
            touched.append(EditedTask(task.id, keys))
    leave_note(edit.ref, touched)


def _observe(edit: Edit, listed_at: float, is_undo: bool) -> Observation:
    """Reads the list after an edit, and returns the observation for history to store.

    It has the edited tasks, and any others that changed since history last listed the folder, at
    `listed_at`.
    """
    began, reader, before, after = time.time(), LedgerReader(edit.ref.path), edit.before, edit.after
    names = [name for name in reader.names() if may_hold_task(name)]
    on_disk = None if reader.problems else frozenset(name.removesuffix(".json") for name in names)
    since = listed_at - _TICK_SECONDS if listed_at <= began else 0.0
    wanted = {f"{task_id}.json" for task_id in after}
    wanted.update(name for name in names if _changed_at(os.path.join(reader.folder, name)) >= since)

    seen = reader.read(sorted(wanted)).seen
    # Another writer may have changed a task again already, and that version is not ours.
    ours = {each.task.id for each in seen if each.task == after.get(each.task.id)}
    moved = {key for key in ours if key not in before or before[key].status != after[key].status}
    return Observation(
        began,
        time.time(),
        [e._replace(since=e.written) if e.task.id in moved else e for e in seen],
        [TaskReading(before[key], began, began) for key in before.keys() - after.keys()],
        on_disk=on_disk,
        edited={task_id: before.get(task_id) for task_id in ours},
        is_undo=is_undo,
        is_carry=edit.is_carry,
    )


def _changed_at(path: str) -> float:
    with suppress(OSError):
        status = os.stat(path)
        return max(status.st_mtime, status.st_ctime)
    return 0.0


def restore_run(
    run_id: int, settings: Settings, history: History | None, task_id: str | None = None
) -> Restored:
    """Puts a past run's missing tasks, or only the task `task_id`, back in the run's list."""
    if settings.read_only:
        raise Refused("This panel is read-only")
    if history is None:
        raise Refused("History is off (--no-history)")
    origin = history.run(run_id).origin
    outcome = history.restore(run_id, task_id)
    if outcome.restored and not settings.no_history:
        # Record the list as it is now, so that the restored tasks no longer count as gone.
        began, reader = time.time(), LedgerReader(origin.path)
        seen = reader.read_all().seen
        observation = Observation(began, time.time(), seen, whole=not reader.problems)
        with suppress(HistoryError):
            history.record(origin, [observation])
    added = [EditedTask(each, [ADDED]) for each in outcome.restored]
    leave_note(ListRef(origin.name, origin.path), added)
    return outcome


def clear_history(history: History) -> None:
    """Erases history, and the subjects of deleted tasks in the notes that wait for the hook."""
    history.clear()
    forget_subjects()
