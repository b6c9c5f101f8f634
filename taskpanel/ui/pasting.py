"""The question that follows a paste of several lines into a new task."""

from collections.abc import Callable
from functools import partial

from taskpanel.operations.checklist import parse_checklist
from taskpanel.text import counted
from taskpanel.ui.menu import Option, Question
from taskpanel.ui.panel import Panel


def checklist_question(
    panel: Panel, text: str, as_many: Callable[[bool], None], as_one: Callable[[], None]
) -> Question | None:
    """None if `text` is no checklist. `as_many` is told whether to chain the tasks."""
    items, left_out = parse_checklist(text)
    if len(items) < 2:
        return None
    omitted = f", leaving out {counted(len(left_out), 'other line')}" if left_out else ""
    options: list[Option] = [
        ("y", f"add {len(items)} tasks{omitted}", partial(as_many, False)),
        ("c", "add them, each waiting on the last", partial(as_many, True)),
        ("o", "make it one task", as_one),
    ]
    return Question(panel, f"Add a checklist of {len(items)}?", options)
