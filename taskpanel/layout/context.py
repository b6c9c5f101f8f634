"""All that a row depends on besides its task."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from rich.style import Style

from taskpanel.agents.model import State
from taskpanel.layout.glyphs import Glyphs
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.table import Entry
from taskpanel.text import duration

if TYPE_CHECKING:
    from taskpanel.work.session import Work

# Ages in minutes may lag this much, so that many of them change in one repaint.
_LAG_SECONDS = 5.0


class Ages:
    """Words the ages of one frame, and notes how long they hold, so that the panel can sleep."""

    def __init__(self, wall: float) -> None:
        self.wall = wall
        self.true_for = math.inf

    def __call__(self, since: float) -> str:
        age = self.wall - since
        self.true_for = min(self.true_for, 1.0 if age < 60 else max(-age % 60, _LAG_SECONDS))
        return duration(age)


class RowContext(NamedTuple):
    glyphs: Glyphs
    age: Ages
    color_of: Callable[[str], Style]
    state_of: Callable[[Entry], State] = lambda _: "working"
    """How a task in progress stands."""
    work_of: Callable[[PlainTask], "Work | None"] = lambda _: None
