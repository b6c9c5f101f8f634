"""A past run: who did what, when and for how long."""

from collections.abc import Sequence
from typing import NamedTuple

from taskpanel.layout.line import Line, cells, fitted, gap, span, spread
from taskpanel.layout.rows import Look
from taskpanel.layout.styles import ACCENT, FAINT, GOOD, WARNING
from taskpanel.tasks.plain import PlainTask
from taskpanel.text import duration

_TRACK_FROM_WIDTH = 56


class Stint(NamedTuple):
    task: PlainTask
    spans: Sequence[tuple[float, float]]
    """Only those whose start and end were both witnessed."""
    seconds: float | None


class Timeline:
    """The timed tasks in the order in which they started, then the rest."""

    def __init__(self, stints: Sequence[Stint]) -> None:
        self._stints = sorted(stints, key=lambda s: s.spans[0][0] if s.spans else float("inf"))
        moments = [moment for stint in stints for pair in stint.spans for moment in pair]
        self._start, self._end = min(moments, default=0.0), max(moments, default=0.0)

    def __len__(self) -> int:
        return len(self._stints)

    def lines(self, start: int, count: int, width: int, look: Look) -> list[Line]:
        glyphs, stints = look.glyphs, self._stints[start : start + count]
        owners = [span(f"@{o}", look.color_of(o)) if (o := s.task.owner) else () for s in stints]
        owner_cells = min(max(map(cells, owners), default=0), width // 4)
        id_cells = min(max((len(stint.task.id) for stint in stints), default=0), width // 5)
        lines = []
        for stint, owner in zip(stints, owners, strict=True):
            task = stint.task
            mark = span(glyphs.of_status(task.status), GOOD if task.is_completed else WARNING)
            left = gap(1) + mark + gap(1) + fitted(span(task.id, FAINT), id_cells)
            right = fitted(owner, owner_cells, glyphs.ellipsis)
            if self._end > self._start:
                took = "" if stint.seconds is None else duration(stint.seconds)
                right += span(took.rjust(4), FAINT)
                if width >= _TRACK_FROM_WIDTH:
                    right += gap(1) + self._track(stint, width // 3, look)
            left += gap(1) + span(task.subject)
            lines.append(spread(left, right, width - 1, glyphs.ellipsis))
        return lines

    def _track(self, stint: Stint, width: int, look: Look) -> Line:
        scale = width / (self._end - self._start)
        track = [" "] * width
        for began, ended in stint.spans:
            first = min(int((began - self._start) * scale), width - 1)
            for cell in range(first, max(round((ended - self._start) * scale), first + 1)):
                track[cell] = look.glyphs.filled
        return span("".join(track), look.color_of(o) if (o := stint.task.owner) else ACCENT)
