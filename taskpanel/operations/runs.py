"""Bringing a past run's tasks back."""

from taskpanel.errors import Refused
from taskpanel.history.archive import History
from taskpanel.operations.notes import ADDED, Touched, leave_note
from taskpanel.settings.model import Settings
from taskpanel.tasks.source import ListRef, Restored


def restore_run(
    run_id: int, settings: Settings, history: History | None, task_id: str | None = None
) -> Restored:
    """Put its missing tasks, or only that one, back in the list that the run was in."""
    if settings.read_only:
        raise Refused("This panel is read-only")
    if history is None:
        raise Refused("History is off (--no-history)")
    origin = history.run(run_id).origin
    outcome = history.restore(run_id, task_id)
    added = [Touched(each, [ADDED]) for each in outcome.restored]
    leave_note(ListRef(origin.name, origin.path), added)
    return outcome
