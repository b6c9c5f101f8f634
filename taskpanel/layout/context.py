"""Holds what is needed to draw a row, besides its task."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from rich.style import Style

from taskpanel.agents.model import State
from taskpanel.layout.glyphs import Glyphs
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.table import Entry
from taskpanel.text import duration
from taskpanel.work.evidence import Evidence

# Ages in minutes may lag this much, so that many of them change in one repaint.
_LAG_SECONDS = 5.0


class Ages:
    """Formats the time since a moment, for one frame.

    `true_for` is the number of seconds until an age that it has formatted needs a repaint.
    """

    def __init__(self, wall: float) -> None:
        self.wall = wall
        self.true_for = math.inf

    def __call__(self, since: float) -> str:
        age = self.wall - since
        self.true_for = min(self.true_for, 1.0 if age < 60 else max(-age % 60, _LAG_SECONDS))
        return duration(age)

    def once_long(self, since: float | None) -> float | None:
        """Returns `since` if it lies a minute back or more, and until then None."""
        if since is not None and (left := since + 60 - self.wall) > 0:
            self.true_for = min(self.true_for, left)
            return None
        return since


class RowContext(NamedTuple):
    glyphs: Glyphs
    age: Ages
    color_of: Callable[[str], Style]
    state_of: Callable[[Entry], State] = lambda _: "working"
    """This gives the state of the agent that works on a running task."""
    work_of: Callable[[PlainTask], Evidence | None] = lambda _: None
    commit_subjects: Callable[[Path, tuple[str, ...]], Mapping[str, str]] = lambda *_: {}
    """Returns the subjects that git has given so far for these hashes in this project."""
    is_plan: bool = False
    """Whether the tasks are those of a Markdown plan, whose own labels replace our numbers."""
