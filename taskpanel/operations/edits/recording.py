"""Records our own writes in history, since no transcript has them and no panel may be open."""

import os
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from taskpanel.history.model import HistoryError, Observation, Origin
from taskpanel.ledger.names import may_hold_task
from taskpanel.ledger.reader import LedgerReader
from taskpanel.operations.edits.edit import Edit
from taskpanel.tasks.source import TaskReading

if TYPE_CHECKING:
    from taskpanel.history.archive import History

# A file's time can lag the clock by this much.
_TICK_SECONDS = 0.05


def record_edit(history: "History", origin: Origin, edit: Edit, is_undo: bool = False) -> None:
    """Records an edit in history. A failure is ignored, since the edit itself has succeeded."""
    with suppress(HistoryError):
        history.record(origin, [_look(edit, history.listed_at(edit.ref.key), is_undo)])


def forget_deleted(edit: Edit) -> None:
    """Removes from history the tasks that this edit deleted, unless a run already shows them.

    It is used when history is off, to take back what creating a task had recorded.
    """
    from taskpanel.history.archive import History

    with suppress(HistoryError):
        for task_id in edit.before.keys() - edit.after.keys():
            History().forget_unshown(edit.ref.key, task_id)


def record_restore(history: "History", origin: Origin) -> None:
    """Records the list as it is now, so that the restored tasks no longer count as gone."""
    began, reader = time.time(), LedgerReader(origin.path)
    seen = reader.read_all().seen
    with suppress(HistoryError):
        history.record(origin, [Observation(began, time.time(), seen, whole=not reader.problems)])


def _look(edit: Edit, listed_at: float, is_undo: bool) -> Observation:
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
    )


def _changed_at(path: str) -> float:
    try:
        status = os.stat(path)
    except OSError:
        return 0.0
    return max(status.st_mtime, status.st_ctime)
