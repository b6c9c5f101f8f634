"""A past run: who did what, when and for how long."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from taskpanel.agents.events import Tokens
from taskpanel.layout.effort import files_in_words, tokens_in_words
from taskpanel.layout.line import Line, cells, clipped, fitted, gap, span, spread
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
    deleted: bool = False
    files: Sequence[str] = ()
    tokens: Tokens | None = None
    is_shared: bool = False
    former_subjects: Sequence[str] = ()


class Timeline:
    """The timed tasks in the order in which they started, then the rest, each over its notes."""

    def __init__(self, stints: Sequence[Stint], project: Path | None = None) -> None:
        ordered = sorted(stints, key=lambda s: s.spans[0][0] if s.spans else float("inf"))
        self._rows = [(stint, note) for stint in ordered for note in ("", *_notes(stint, project))]
        moments = [moment for stint in stints for pair in stint.spans for moment in pair]
        self._start, self._end = min(moments, default=0.0), max(moments, default=0.0)

    def __len__(self) -> int:
        return len(self._rows)

    def lines(self, start: int, count: int, width: int, look: Look) -> list[Line]:
        glyphs, rows = look.glyphs, self._rows[start : start + count]
        stints = [stint for stint, _ in rows]
        owners = [span(f"@{o}", look.color_of(o)) if (o := s.task.owner) else () for s in stints]
        owner_cells = min(max(map(cells, owners), default=0), width // 4)
        id_cells = min(max((len(stint.task.id) for stint in stints), default=0), width // 5)
        lines = []
        for (stint, note), owner in zip(rows, owners, strict=True):
            if note:
                lines.append(
                    clipped(gap(id_cells + 4) + span(note, FAINT), width - 1, glyphs.ellipsis)
                )
                continue
            task = stint.task
            mark = span(glyphs.of_status(task.status), GOOD if task.is_completed else WARNING)
            aside = "deleted" if stint.deleted else task.other_status
            left = gap(1) + (span("-", FAINT) if aside else mark) + gap(1)
            left += fitted(span(task.id, FAINT), id_cells)
            right = fitted(owner, owner_cells, glyphs.ellipsis)
            if self._end > self._start:
                took = "" if stint.seconds is None else duration(stint.seconds)
                right += span(took.rjust(4), FAINT)
                if width >= _TRACK_FROM_WIDTH:
                    right += gap(1) + self._track(stint, width // 3, look)
            left += gap(1) + span(f"{aside}: " if aside else "", FAINT) + span(task.subject)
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


def _notes(stint: Stint, project: Path | None) -> list[str]:
    """Files and tokens have a row each, so that a narrow pane shows some of both."""
    shared = "shared: " if stint.is_shared else ""
    spent = files_in_words(stint.files, project), stint.tokens and tokens_in_words(stint.tokens)
    former = (f"was: {subject}" for subject in stint.former_subjects)
    return [*former, *(shared + words for words in spent if words)]
