"""Bringing a past run's tasks back."""

from taskpanel.errors import Refused
from taskpanel.history.archive import History
from taskpanel.settings.model import Settings
from taskpanel.tasks.source import Restored


def restore_run(
    run_id: int, settings: Settings, history: History | None, task_id: str | None = None
) -> Restored:
    """Put its missing tasks, or only that one, back in the list that the run was in."""
    if settings.read_only:
        raise Refused("This panel is read-only")
    if history is None:
        raise Refused("History is off (--no-history)")
    return history.restore(run_id, task_id)
