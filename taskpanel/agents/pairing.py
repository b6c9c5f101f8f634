"""Which process is in which session, for tools whose files name no process."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from taskpanel.system.processes import Process

# A process's start is known only to a clock tick, and a file's time to another.
START_SLACK = 0.05


class Runner(NamedTuple):
    process: Process
    is_interactive: bool


class Span(NamedTuple):
    """A session, as far as pairing needs it."""

    id: str
    created: float
    updated: float
    is_interactive: bool | None = None
    """Whether a user at a prompt began it, if its files tell."""


class Pair(NamedTuple):
    runner: Runner
    span: Span
    is_guess: bool


class Pairing:
    """Pairs the processes of one folder with the sessions written there since they started."""

    def __init__(self) -> None:
        self._owners: dict[str, int] = {}
        self._left_at: dict[str, float] = {}

    def pair(self, runners: Sequence[Runner], spans: Iterable[Span]) -> list[Pair]:
        earliest = min(runner.process.started for runner in runners) - START_SLACK
        pairs: dict[int, Pair] = {}
        # In the order in which they were taken up. Of a resumed one, only the last write is known.
        for span in sorted(spans, key=lambda s: s.created if s.created >= earliest else s.updated):
            if self._was_left(span, runners) or not (able := _able(runners, span, pairs)):
                continue
            owner = self._owners.get(span.id)
            chosen = max(able, key=lambda runner: _claim(runner, span, pairs, owner))
            is_guess = len(able) > 1 and not _is_evident(chosen, able, span, pairs)
            pairs[chosen.process.pid] = Pair(chosen, span, is_guess)
        self._owners |= {pair.span.id: pid for pid, pair in pairs.items() if not pair.is_guess}
        return list(pairs.values())

    def _was_left(self, span: Span, runners: Sequence[Runner]) -> bool:
        """Whether its process has ended, and no other has written to it since."""
        owner = self._owners.get(span.id)
        if owner and all(runner.process.pid != owner for runner in runners):
            del self._owners[span.id]
            self._left_at[span.id] = span.updated
        return self._left_at.get(span.id) == span.updated


def _names(runner: Runner, span: Span) -> bool:
    return any(word.rpartition("=")[2] == span.id for word in runner.process.command)


def _could_begin(runner: Runner, span: Span) -> bool:
    return runner.process.started - START_SLACK <= span.created


def _able(runners: Sequence[Runner], span: Span, pairs: dict[int, Pair]) -> list[Runner]:
    def is_able(runner: Runner) -> bool:
        if current := pairs.get(runner.process.pid):
            # Only a user moves on to another session, and the one left behind falls silent.
            if not runner.is_interactive or current.span.updated > span.updated:
                return False
            if span.is_interactive is False and _could_begin(runner, span):
                return False
        return runner.process.started - START_SLACK <= span.updated or _names(runner, span)

    return list(filter(is_able, runners))


def _claim(
    runner: Runner, span: Span, pairs: dict[int, Pair], owner: int | None
) -> tuple[float, ...]:
    """Its reasons to be the one, the strongest first."""
    current = pairs.get(runner.process.pid)
    return (
        _names(runner, span),
        runner.process.pid == owner,
        _could_begin(runner, span),
        span.is_interactive in (None, runner.is_interactive),
        current is None,
        current is None or current.span.updated <= span.created,
        current.span.updated if current else runner.process.started,
    )


def _is_evident(chosen: Runner, able: list[Runner], span: Span, pairs: dict[int, Pair]) -> bool:
    """Whether more than the order of events speaks for the choice."""
    best = _claim(chosen, span, pairs, None)[:-1]
    return all(_claim(each, span, pairs, None)[:-1] < best for each in able if each is not chosen)
