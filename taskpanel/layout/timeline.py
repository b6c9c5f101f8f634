"""Draws a past run as a timeline, and one of its tasks in full."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from taskpanel.layout.context import RowContext
from taskpanel.layout.details import fact_lines
from taskpanel.layout.effort import check_words, files_in_words, lines_words
from taskpanel.layout.evidence import failure_mark, markdown_section
from taskpanel.layout.line import (
    ACCENT,
    FAINT,
    GOOD,
    STRONG,
    WARNING,
    Line,
    cells,
    clipped,
    fitted,
    gap,
    indented,
    span,
    spread,
    wrapped,
)
from taskpanel.tasks.plain import PlainTask
from taskpanel.text import duration, local_time

if TYPE_CHECKING:
    from taskpanel.work.evidence import Evidence

_TRACK_FROM_WIDTH = 54


class PastTask(NamedTuple):
    task: PlainTask
    spans: Sequence[tuple[float, float]]
    """The stretches in progress whose start and end are known."""
    seconds: float | None
    """How many seconds were spent working on the task, if that is known."""
    evidence: "Evidence"
    failing: Sequence[str] = ()
    is_deleted: bool = False
    tokens: str = ""
    is_shared: bool = False
    former_subjects: Sequence[str] = ()


class Timeline:
    """The rows of a past run: the timed tasks in the order in which they started, then the rest."""

    def __init__(self, tasks: Sequence[PastTask]) -> None:
        self.tasks = sorted(
            tasks, key=lambda each: each.spans[0][0] if each.spans else float("inf")
        )
        moments = [moment for each in tasks for pair in each.spans for moment in pair]
        self._start, self._end = min(moments, default=0.0), max(moments, default=0.0)
        owners = {each.task.owner for each in tasks if each.task.owner}
        self._owner_cells = max((cells(span(f"@{owner}")) for owner in owners), default=0)
        self._id_cells = max((len(each.task.id) for each in tasks), default=0)

    def line(self, index: int, width: int, context: RowContext) -> Line:
        past, glyphs = self.tasks[index], context.glyphs
        task, aside = past.task, "deleted" if past.is_deleted else past.task.other_status
        mark = span(glyphs.of_status(task.status), GOOD if task.is_completed else WARNING)
        left = (span("-", FAINT) if aside else mark) + gap(1)
        left += fitted(span(task.id, FAINT), min(self._id_cells, width // 5)) + gap(1)
        left += span(f"{aside}: " if aside else "", FAINT) + span(task.subject)
        failure = clipped(failure_mark(past.failing, glyphs), width // 3, glyphs.ellipsis)
        owner = span(f"@{task.owner}", context.color_of(task.owner)) if task.owner else ()
        right = failure + gap(1 if failure and self._owner_cells else 0)
        right += fitted(owner, min(self._owner_cells, width // 4), glyphs.ellipsis)
        if self._end > self._start:
            right += span(("" if past.seconds is None else duration(past.seconds)).rjust(4), FAINT)
            if width >= _TRACK_FROM_WIDTH:
                right += gap(1) + self._track(past, width // 3, context)
        return spread(left, right, width, glyphs.ellipsis)

    def _track(self, past: PastTask, width: int, context: RowContext) -> Line:
        scale = width / (self._end - self._start)
        track = [" "] * width
        for began, ended in past.spans:
            first = min(int((began - self._start) * scale), width - 1)
            for cell in range(first, max(round((ended - self._start) * scale), first + 1)):
                track[cell] = context.glyphs.filled
        owner = past.task.owner
        return span("".join(track), context.color_of(owner) if owner else ACCENT)


def past_task_lines(
    past: PastTask, project: Path | None, width: int, context: RowContext
) -> list[Line]:
    """Draws all that history has of one task."""
    task, evidence, glyphs = past.task, past.evidence, context.glyphs
    status = task.other_status or task.status.replace("_", " ")
    facts = (
        ("Status", "deleted" if past.is_deleted else status),
        ("Check", f"{', '.join(past.failing)} failed" if past.failing else check_words(evidence)),
        ("Checks", "\n".join(f"{each.name} {each.result}" for each in evidence.checks)),
        ("Lines", lines_words(evidence, glyphs)),
        ("Files", files_in_words(evidence.files, project, most=len(evidence.files))),
        ("Commits", ", ".join(evidence.commits)),
        ("Tokens", past.tokens),
        ("Shared", "with another task in progress" if past.is_shared else ""),
        ("Owner", task.owner or ""),
        ("Started", local_time(past.spans[0][0]) if past.spans else ""),
        ("Took", "" if past.seconds is None else duration(past.seconds)),
        ("Waited", duration(evidence.waited) if evidence.waited >= 1 else ""),
        ("Was", "\n".join(past.former_subjects)),
    )
    lines = indented(wrapped(task.subject, width - 2, STRONG))
    lines += fact_lines([(label, words) for label, words in facts if words], width, context)
    lines += markdown_section("Description", task.description, width, glyphs)
    return [clipped(line, width) for line in lines]
