"""Decides whose work counts for each task, for the panel, `diff` and history alike.

Work counts for the task's owner, if that is a teammate. Otherwise it counts for the agent that
started the task. A subagent's work counts for its own task, or else for its lead's.
"""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import inf
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from taskpanel.agents.events import Tokens
from taskpanel.work.evidence import Evidence, TimeSpan, WorkSource, evidence_of
from taskpanel.work.records import Called, Checked, Committed, Edited, Paused, Resumed, WorkRecord

# A reply's tokens can be recorded with the answer to its call, or a millisecond after it.
_TOKEN_LAG_SECONDS = 0.002
# Agents often tick several boxes with one call each. Such calls come this close together.
_TOGETHER_SECONDS = 15.0
_AT, _START, _END = attrgetter("at"), itemgetter(0), itemgetter(1)


class Tick(NamedTuple):
    """One tool call that wrote a Markdown plan, or ticked boxes in it."""

    at: float
    plan: str
    """The plan's path."""
    has_boxes: bool
    """Whether we know of a box that it ticked."""


class AgentWork:
    """All the work that one transcript records, in the order of time."""

    def __init__(
        self, source: WorkSource, session: str, member: str | None = None, is_subagent: bool = False
    ) -> None:
        self.source, self.session = source, session
        self.member, self.is_subagent = member, is_subagent
        self.records: list[WorkRecord] = []
        """Its edits, checks and commits. Pauses and calls are kept apart."""
        self.first_changed = inf
        """The lowest index at which `records` has changed since a reader last reset this."""
        self.calls: list[Called] = []
        self.edits: dict[str, dict[str, Edited]] = {}
        """Its own edits, by their path and then their id."""
        self.prompts: dict[str, float] = {}
        """The time of each turn's prompt, by its id."""
        self.ticks: list[Tick] = []
        self.copied_until = -inf
        """Up to this time, a fork only repeats its original."""
        self._known: dict[object, tuple[WorkRecord, WorkRecord]] = {}
        """By identity, each record in its original form and in its current form in `records`."""
        self._reached = -inf
        self._replies: list[tuple[float, str]] = []
        self._tokens: dict[str, Tokens] = {}
        self._waits: list[tuple[float, float, float]] = []
        """Each wait's start and end, and the total seconds of all earlier waits."""

    @property
    def commits(self) -> dict[str, Committed]:
        """Its commits, by the first seven characters of their hash."""
        return {each.hash[:7]: each for each in self.records if isinstance(each, Committed)}

    def add(self, record: WorkRecord) -> None:
        """Adds the transcript's next record. It follows the last even if the clock went back."""
        if isinstance(record, Paused | Resumed):
            self._add_pause(record)
        elif isinstance(record, Called):
            if record not in self.calls[bisect_left(self.calls, record.at, key=_AT) :]:
                insort(self.calls, record, key=_AT)
        else:
            given, placed = self._known.get(identity(record), (None, None))
            # A repeat is dropped, and a later version takes the place of the earlier one.
            if given is None or (given != record and given.at <= record.at):
                self._remove(placed)
                at = self._reached = max(record.at, self._reached)
                self._place(record, record if at == record.at else record._replace(at=at))

    def insert(self, record: WorkRecord) -> bool:
        """Adds a record from the working tree, and returns whether it changed anything.

        It replaces any earlier version of itself. A commit with no hash cancels that commit.
        """
        given, placed = self._known.get(identity(record), (record, None))
        if placed and (record := record._replace(at=placed.at)) == placed:
            return False
        self._place(given, record, self._remove(placed))
        return True

    def add_reply(self, key: str, at: float, tokens: Tokens) -> None:
        # A reply's tokens can be recorded several times, and only the last count is whole.
        if (known := self._tokens.get(key)) is None:
            insort(self._replies, (at, key))
        if known is None or known.output < tokens.output:
            self._tokens[key] = tokens

    def between(self, start: float, end: float) -> Sequence[WorkRecord]:
        return self.records[_slice(self.records, start, end, _AT)]

    def replies(self, start: float, end: float) -> dict[str, Tokens]:
        part = _slice(self._replies, start + _TOKEN_LAG_SECONDS, end + _TOKEN_LAG_SECONDS, _START)
        return {key: self._tokens[key] for _, key in self._replies[part]}

    def waited(self, start: float, end: float) -> float:
        """Returns the seconds for which the agent was paused in this time range.

        A pause that has not ended counts only if the range has an end.
        """
        if end == inf and self._waits and self._waits[-1][1] == inf:
            end = self._waits[-1][0]
        return max(self._waited_until(end) - self._waited_until(start), 0.0)

    def tick_span(self, at: float) -> TimeSpan:
        """Returns the time range of the work that counts for the box that was ticked at `at`.

        It starts at the previous tick, or for the first tick at the last prompt before it. Ticks
        that come close together with no work between them share a start.
        """
        first = at
        for tick in reversed(self.ticks[: bisect_left(self.ticks, at, key=_AT)]):
            is_close = tick.has_boxes and first - tick.at <= _TOGETHER_SECONDS
            work = (_is_work(each, tick.plan) for each in self.between(tick.at, first))
            if not is_close or self.waited(tick.at, first) or any(work):
                return tick.at, at
            first = tick.at
        return max((each for each in self.prompts.values() if each <= first), default=-inf), at

    def _remove(self, placed: WorkRecord | None) -> int | None:
        """Takes a record out of `records`, and returns the index that it had."""
        if placed is None or _is_withdrawn(placed):
            return None
        index = self.records.index(placed, bisect_left(self.records, placed.at, key=_AT))
        del self.records[index]
        self.first_changed = min(index, self.first_changed)
        return index

    def _place(self, given: WorkRecord, placed: WorkRecord, index: int | None = None) -> None:
        self._known[identity(given)] = given, placed
        if _is_withdrawn(placed):
            return
        # What a check writes is its own output, unless the file was edited before.
        if isinstance(placed, Edited) and placed.path and placed.is_own:
            is_output = placed.writes == "output" and placed.path not in self.edits
            if not is_output:
                self.edits.setdefault(placed.path, {})[placed.id] = placed
        if index is None:
            index = bisect_right(self.records, placed.at, key=_AT)
        self.first_changed = min(index, self.first_changed)
        self.records.insert(index, placed)

    def _add_pause(self, record: Paused | Resumed) -> None:
        start, end, before = self._waits[-1] if self._waits else (-inf, -inf, 0.0)
        if isinstance(record, Paused) and end < inf:
            # A resumed read repeats some pauses, which must not count twice.
            at = max(record.at, end)
            self._waits.append((at, inf, self._waited_until(at)))
        elif isinstance(record, Resumed) and end == inf and record.at >= start:
            self._waits[-1] = start, record.at, before

    def _waited_until(self, at: float) -> float:
        if not (count := bisect_right(self._waits, at, key=_START)):
            return 0.0
        start, end, before = self._waits[count - 1]
        return before + min(at, end) - start


Spans = Mapping[AgentWork, Sequence[TimeSpan]]
"""The sorted time ranges in which each agent's work counts."""


class TaskState(NamedTuple):
    """A task's status and owner from a moment on, and the agent that made the change."""

    at: float
    status: str
    owner: str | None = None
    agent: AgentWork | None = None


class TaskTimeline(NamedTuple):
    states: list[TaskState]
    gone: float | None = None
    is_plan_step: bool = False
    """Whether it is a step of a plan in a transcript, which a fork continues."""
    is_ticked: bool = False
    """Whether it is a box in a Markdown plan, which is never known to be in progress."""


def attribute(
    timelines: Sequence[TaskTimeline], agents: Sequence[AgentWork], elsewhere: Spans
) -> list[Spans]:
    """Returns, for each task of a list, the agents and the time ranges whose work counts for it.

    `agents` are those of the sessions that changed the tasks, and the list's teammates. `elsewhere`
    has the times in which they worked on the tasks of other lists.
    """
    members, helpers = defaultdict(list), defaultdict(list)
    for agent in agents:
        if agent.member:
            members[agent.member].append(agent)
        elif agent.is_subagent:
            helpers[agent.session].append(agent)
    sessions = {s.agent.session for each in timelines for s in each.states if s.agent}
    forks = [each for each in agents if each.session in sessions and not each.is_subagent]
    own: list[dict[AgentWork, list[TimeSpan]]] = [defaultdict(list) for _ in timelines]
    for timeline, spans in zip(timelines, own, strict=True):
        if timeline.is_ticked and (ticker := timeline.states[-1].agent):
            spans[ticker].append(ticker.tick_span(timeline.states[-1].at))
        for agent, span in _in_progress(timeline, members):
            for worker in forks if timeline.is_plan_step and agent in forks else [agent]:
                spans[worker].append(span)
    busy = joined([*own, elsewhere])
    free = {each: _gaps(busy.get(each, ())) for group in helpers.values() for each in group}
    for spans in own:
        for lead, led in list(spans.items()):
            for helper in () if lead.is_subagent else helpers[lead.session]:
                spans[helper] += (part for span in led for part in clipped(free[helper], *span))
    return [joined([spans]) for spans in own]


def evidence_in(spans: Spans, shared: Spans | None = None, plan: str = "") -> Evidence:
    """Sums up the work in these time ranges. Edits of the Markdown file `plan` are left out.

    `shared` has the time ranges that count for more than one task.
    """
    records: list[WorkRecord] = []
    replies: dict[str, Tokens] = {}
    sources, waited, is_shared = [], 0.0, False
    for agent, ranges in sorted(spans.items(), key=lambda pair: rank(pair[0])):
        has_worked = not agent.is_subagent
        for start, end in ranges:
            own, spent = agent.between(start, end), agent.replies(start, end)
            has_worked = has_worked or bool(own or spent)
            # The line that a tick changes is no part of a task's work.
            records += (r for r in own if not (plan and isinstance(r, Edited) and r.path == plan))
            for key, tokens in spent.items():
                if key not in replies or replies[key].output < tokens.output:
                    replies[key] = tokens
            waited += agent.waited(start, end)
            both = clipped(shared.get(agent, ()), start, end) if shared else ()
            is_shared = is_shared or any(agent.replies(*e) or agent.between(*e) for e in both)
        if has_worked:
            sources.append(agent.source._replace(spans=ranges))
    return evidence_of(in_order(records))._replace(
        waited=waited, replies=replies, is_shared=is_shared, sources=sources
    )


def rank(agent: AgentWork) -> tuple[bool, str]:
    """A sort key for agents, which decides between their records of the same moment."""
    return agent.is_subagent, agent.source.transcript_key


def identity(record: WorkRecord) -> object:
    """Returns a value that is equal for a record and its copies and later versions."""
    return type(record), record.id, record.path if isinstance(record, Edited) else ""


def in_order(records: Iterable[WorkRecord]) -> list[WorkRecord]:
    """Sorts several agents' records by time, and keeps only the latest version of each."""
    unique: dict[object, WorkRecord] = {}
    for record in records:
        if (known := unique.get(key := identity(record))) is None or known.at < record.at:
            unique[key] = record
    return sorted(unique.values(), key=_AT)


def joined(all_spans: Iterable[Spans]) -> Spans:
    found: dict[AgentWork, list[TimeSpan]] = defaultdict(list)
    for spans in all_spans:
        for agent, ranges in spans.items():
            found[agent] += ranges
    return {agent: merged_spans(ranges) for agent, ranges in found.items() if ranges}


def overlaps(all_spans: Iterable[Spans]) -> Spans:
    """Returns the time ranges in which an agent's work counts for more than one of these tasks."""
    found: dict[AgentWork, list[TimeSpan]] = defaultdict(list)
    reached: dict[AgentWork, float] = defaultdict(lambda: -inf)
    each = ((span, agent) for spans in all_spans for agent in spans for span in spans[agent])
    for (start, end), agent in sorted(each, key=_START):
        if start < reached[agent]:
            found[agent].append((start, min(end, reached[agent])))
        reached[agent] = max(end, reached[agent])
    return joined([found])


def merged_spans(spans: Iterable[TimeSpan]) -> list[TimeSpan]:
    """Sorts the time ranges, and joins those that overlap."""
    merged: list[TimeSpan] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged


def _in_progress(
    timeline: TaskTimeline, members: Mapping[str, Sequence[AgentWork]]
) -> Iterator[tuple[AgentWork, TimeSpan]]:
    """Yields (agent, time range) while the task ran. The agent is its owner, or who started it."""
    starter = None
    ends = [*(state.at for state in timeline.states[1:]), timeline.gone or inf]
    for state, end in zip(timeline.states, ends, strict=False):
        if state.status != "in_progress":
            starter = None
            continue
        starter = starter or state.agent
        for agent in members.get(state.owner or "") or filter(None, [starter]):
            yield agent, (state.at, end)


def _is_withdrawn(record: WorkRecord) -> bool:
    return isinstance(record, Committed) and not record.hash


def _is_work(record: WorkRecord, plan: str) -> bool:
    if isinstance(record, Edited):
        return record.path != plan
    return isinstance(record, Checked | Committed)


def _gaps(spans: Sequence[TimeSpan]) -> list[TimeSpan]:
    edges = [-inf, *(edge for span in spans for edge in span), inf]
    return list(zip(edges[::2], edges[1::2], strict=True))


def clipped(spans: Sequence[TimeSpan], start: float, end: float) -> list[TimeSpan]:
    """Returns the parts of the sorted time ranges that lie between `start` and `end`."""
    part = spans[bisect_right(spans, start, key=_END) : bisect_left(spans, end, key=_START)]
    return [(max(first, start), min(last, end)) for first, last in part]


def _slice(items: Sequence[Any], start: float, end: float, key: Any) -> slice:
    return slice(bisect_right(items, start, key=key), bisect_right(items, end, key=key))
