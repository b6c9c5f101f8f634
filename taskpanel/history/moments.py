"""A task's one timeline, from what panels saw of it and what transcripts told."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from taskpanel.history.model import SLACK_SECONDS, Event


class Moment(NamedTuple):
    event: Event
    stepped: float
    """How far the clock had been stepped since the run began."""
    transcript: int | None
    """None if a panel saw it."""

    @property
    def steady(self) -> float:
        return self.event.at - self.stepped

    @property
    def state(self) -> tuple[str, str | None]:
        return self.event.status, self.event.owner


def merged(moments: Sequence[Moment]) -> list[Moment]:
    """Each change once. Where both know of one, the transcript's account stands."""
    seen = [each for each in moments if each.transcript is None]
    if len(seen) in (0, len(moments)):
        return list(moments)
    told: list[Moment] = []
    stepped = 0.0
    for each in moments:
        if each.transcript is not None:
            if twin := _twin(each, seen):
                seen.remove(twin)
                stepped = twin.stepped
                each = each if each.event.witnessed else each._replace(event=twin.event)
            told.append(each._replace(stepped=stepped))
    timeline: list[Moment] = []
    while told or seen:
        is_told_next = not seen or (told and told[0].steady <= seen[0].steady)
        each = (told if is_told_next else seen).pop(0)
        if not timeline or timeline[-1].state != each.state:
            timeline.append(each)
    return timeline


def _twin(told: Moment, seen: Sequence[Moment]) -> Moment | None:
    def apart(other: Moment) -> float:
        return abs(other.event.at - told.event.at)

    alike = [each for each in seen if each.state == told.state and apart(each) <= SLACK_SECONDS]
    return min(alike, key=apart, default=None)


def spans(timeline: Sequence[Moment]) -> Iterator[tuple[float, float]]:
    """The stretches in progress whose start and end were both witnessed."""
    start: Moment | None = None
    for each in timeline:
        if each.event.status == "in_progress":
            start = start or each
        elif start:
            if start.event.witnessed and each.event.witnessed:
                yield start.steady, max(each.steady, start.steady)
            start = None
