"""Restores a run's tasks from history, and clears history."""

from taskpanel.errors import Refused
from taskpanel.history.archive import History
from taskpanel.operations.edits.notes import ADDED, Touched, forget_subjects, leave_note
from taskpanel.operations.edits.recording import record_restore
from taskpanel.settings.model import Settings
from taskpanel.tasks.source import ListRef, Restored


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
        record_restore(history, origin)
    added = [Touched(each, [ADDED]) for each in outcome.restored]
    leave_note(ListRef(origin.name, origin.path), added)
    return outcome


def clear_history(history: History) -> None:
    """Erases history, and the subjects of deleted tasks in the notes that wait for the hook."""
    history.clear()
    forget_subjects()
