"""Why an action is unavailable, for each need that the list on show can answer."""

from taskpanel.agents.choice import Reached
from taskpanel.operations.guards import why_read_only
from taskpanel.settings.keys import Need
from taskpanel.store.snapshot import Phase
from taskpanel.ui.panel import Panel


def why_unmet(need: Need, panel: Panel) -> str | None:
    view = panel.view
    choice, snapshot = view.choice, view.snapshot
    match need:
        case Need.EDITABLE:
            reason = why_read_only(choice, snapshot.writable, panel.settings)
            picking = "pick it" + panel.keymap.offer(" with {}", "lists")
            return reason and reason.replace("pick it", picking)
        case Need.TASKS if not snapshot.table.entries:
            return "There are no tasks"
        case Need.HISTORY if panel.history is None:
            return "History is off"
        case Need.EARLIER_LIST if not (view.previous or choice.reached is Reached.BROWSED):
            return "There is no list before this one"
        case Need.FINISHED if snapshot.reset.phase is Phase.IDLE:
            return "This list is not about to be cleared"
        case Need.LEFT_BEHIND if not view.left_behind:
            return "No tasks were left behind"
        case Need.LAST_EDIT if not panel.memory.last_edit:
            return "There is no edit to undo in this list"
    return None
