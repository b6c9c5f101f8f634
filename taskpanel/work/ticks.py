"""Says which work counts for a box that was ticked in a Markdown plan."""

from collections.abc import Iterable, Sequence
from math import inf
from typing import NamedTuple

from taskpanel.work.evidence import TimeSpan
from taskpanel.work.records import Edited, Resumed, WorkRecord

# Agents often tick several boxes with one call each. Such calls come this close together.
_TOGETHER_SECONDS = 15.0


class Tick(NamedTuple):
    """One tool call that ticked boxes in a Markdown plan.

    `subjects` is empty if the call wrote the plan, or if we cannot tell which boxes it ticked.
    """

    at: float
    plan: str
    """The key of the plan's list."""
    subjects: tuple[str, ...]
    path: str = ""
    """The plan's path, as the call's `Edited` record spells it."""


def without_plan_edits(records: Iterable[WorkRecord], ticks: Iterable[Tick]) -> list[WorkRecord]:
    """Returns the records without the edits that ticked the boxes, as those are not real work."""
    plans = {tick.path for tick in ticks}
    return [each for each in records if not (isinstance(each, Edited) and each.path in plans)]


def tick_spans(
    ticks: Iterable[Tick], records: Sequence[WorkRecord], prompts: Sequence[float]
) -> dict[tuple[str, str], TimeSpan]:
    """Returns the time range of the work on each ticked task, by its plan and its subject.

    It runs from the tick before, or for the first tick from the last prompt before it. Ticks that
    come close together with no work between them share a start.
    """
    ticks = sorted(ticks)
    work = [each.at for each in without_plan_edits(records, ticks) if not isinstance(each, Resumed)]
    spans: dict[tuple[str, str], TimeSpan] = {}
    before: Tick | None = None
    start = -inf
    for tick in ticks:
        if before is None:
            start = max((at for at in prompts if at <= tick.at), default=-inf)
        elif not _are_together(before, tick, work):
            start = before.at
        for subject in tick.subjects:
            # A later command may name a box that is ticked already.
            spans.setdefault((tick.plan, subject), (start, tick.at))
        before = tick
    return spans


def _are_together(first: Tick, second: Tick, work: Sequence[float]) -> bool:
    is_close = bool(first.subjects) and second.at - first.at <= _TOGETHER_SECONDS
    return is_close and not any(first.at < at <= second.at for at in work)
