"""Splits the events of a session and its subagents into the work of each turn and each task.

The result holds private text for the screen. It lives in memory, and is never stored.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from math import inf, nextafter
from pathlib import Path
from typing import NamedTuple

from taskpanel.agents.events import (
    AgentEvent,
    Batch,
    CallStarted,
    CommandRan,
    PlanSet,
    Prompted,
    Said,
    TaskChanged,
    Transcript,
    TranscriptInfo,
)
from taskpanel.agents.transcripts.plans import PlanSteps
from taskpanel.agents.transcripts.turn import Turn
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.source import RESET_SECONDS, ListRef
from taskpanel.text import without_colours
from taskpanel.work.evidence import (
    Evidence,
    TimeSpan,
    evidence_of,
    in_order,
    is_within,
    standing_failures,
)
from taskpanel.work.records import Checked, Paused, RecordMaker, Resumed, WorkRecord
from taskpanel.work.ticks import Tick, tick_spans, without_plan_edits

_MOST_TEXT = 20_000
_MOST_COMMAND = 1000
_LAST_LINES = 6
_LAST_CHARACTERS = 1200


class Log(NamedTuple):
    """A transcript, with what is needed to open it."""

    kind: str
    home: Path
    transcript: Transcript


class TurnSummary(NamedTuple):
    id: str
    prompt: str
    started: float
    last_at: float
    message: str = ""
    has_ended: bool = False


class CheckText(NamedTuple):
    command: str
    last_lines: str


class Work(NamedTuple):
    """What was done for one task, in one turn, or in a whole session."""

    session: "SessionWork"
    evidence: Evidence
    failing: tuple[str, ...]
    """The names of its failed checks that still fail in the session. Only these are highlighted."""
    records: Sequence[WorkRecord]
    spans: Mapping[str, Sequence[TimeSpan]]
    """The times that count for it, by the key of each transcript."""
    has_calls: bool = True
    """Whether the agent used any tool for it, other than to keep its list."""

    @property
    def checks(self) -> list[Checked]:
        """The newest run of each check. Failures come first, and then the latest runs."""
        newest = {each.key: each for each in self.records if isinstance(each, Checked)}
        return sorted(newest.values(), key=lambda each: (each.result != "failed", -each.at))

    @property
    def sources(self) -> list[tuple[Log, Sequence[TimeSpan]]]:
        found = ((log, self.spans.get(log.transcript.key, ())) for log in self.session.logs)
        return [(log, spans) for log, spans in found if spans]

    @property
    def ended(self) -> float:
        """When the work ended. It is infinite while the work goes on, and 0 if it never began."""
        return max((end for spans in self.spans.values() for _, end in spans), default=0.0)

    @property
    def message(self) -> str:
        """The last message of the turn in which the work ended."""
        earlier = [turn for turn in self.session.turns if turn.started <= self.ended]
        return earlier[-1].message if earlier and earlier[-1].has_ended else ""


class _Step(NamedTuple):
    """A task was made, or its status or its owner changed."""

    at: float
    transcript: str
    status: str | None
    owner: str | None = None
    is_new: bool = False


class _Part(NamedTuple):
    """What was read from one transcript. Each list is in the order of time."""

    info: TranscriptInfo
    records: Sequence[WorkRecord]
    calls: Sequence[float]
    steps: Mapping[str, Sequence[_Step]]
    ticks: Sequence[Tick] = ()


class SessionWork:
    """An immutable snapshot of a session's work. It sums up a task's or turn's work on demand."""

    def __init__(
        self,
        logs: Sequence[Log] = (),
        parts: Mapping[str, _Part] | None = None,
        turns: Sequence[TurnSummary] = (),
        texts: Mapping[str, CheckText] | None = None,
    ) -> None:
        self.logs = logs
        """The lead's transcript comes first."""
        self.turns = turns
        self.texts = texts or {}
        """The command and the end of the output of each check, by the id of its record."""
        self._parts = parts or {}
        records = in_order(each for part in self._parts.values() for each in part.records)
        self._waits = [each for each in records if isinstance(each, Paused | Resumed)]
        self.evidence = evidence_of(records)
        always = dict.fromkeys(self._parts, ((-inf, inf),))
        self.whole = Work(self, self.evidence, self.evidence.failed, records, always)
        self.project = next(
            (each.info.project or each.info.cwd for each in self._parts.values()), None
        )
        self.session_id = next((each.info.session for each in self._parts.values()), "")
        self._of_tasks: dict[str, Work | None] = {}
        self._ticks = [tick for part in self._parts.values() for tick in part.ticks]
        self._of_ticks: dict[TimeSpan, Work] = {}
        self._of_spans: dict[tuple[TimeSpan, ...], Work] = {}

    def of_spans(self, *spans: TimeSpan) -> Work:
        """Returns all that the session did in these time ranges."""
        if spans not in self._of_spans:
            self._of_spans[spans] = self._work(dict.fromkeys(self._parts, spans), spans)
        return self._of_spans[spans]

    def of_turn(self, index: int) -> Work:
        following = self.turns[index + 1].started if index + 1 < len(self.turns) else inf
        turn = self.turns[index]
        end = following if following == inf else nextafter(following, 0)
        work = self.of_spans((nextafter(turn.started, 0), end))
        # The wait for the next prompt is no part of a turn.
        waited = self.of_spans((turn.started, turn.last_at)).evidence.waited
        return work._replace(evidence=work.evidence._replace(waited=waited))

    def worked_in(self, index: int) -> float:
        """Returns the seconds that a turn has taken, without its waits for the user."""
        turn = self.turns[index]
        return turn.last_at - turn.started - self.of_turn(index).evidence.waited

    def of_task(self, task: PlainTask) -> Work | None:
        """Returns the work done for the task, or None if it neither ran nor finished here."""
        known = (k for k in (_plan_key(task.subject), task.id) if self._steps_of(k))
        if (key := next(known, None)) is None:
            return None
        if key not in self._of_tasks:
            self._of_tasks[key] = self._task_work(self._steps_of(key))
        return self._of_tasks[key]

    def of_box(self, ref: ListRef, task: PlainTask) -> Work | None:
        """Returns the work that led to a tick in a Markdown plan, if this session ticked it."""
        span = self._tick_spans.get((ref.key, task.subject)) if task.is_completed else None
        if span is None:
            return None
        if span not in self._of_ticks:
            work = self.of_spans(span)
            records = without_plan_edits(work.records, self._ticks)
            evidence = evidence_of(records)._replace(waited=work.evidence.waited)
            self._of_ticks[span] = work._replace(records=records, evidence=evidence)
        return self._of_ticks[span]

    @cached_property
    def _tick_spans(self) -> Mapping[tuple[str, str], TimeSpan]:
        return tick_spans(self._ticks, self.whole.records, [turn.started for turn in self.turns])

    @cached_property
    def finished_tasks(self) -> int:
        """How many tasks the session completed in its latest list, or 0 if any is unfinished."""
        steps = [
            (step.at, key, step.status or ("pending" if step.is_new else None))
            for part in self._parts.values()
            for key, own in part.steps.items()
            for step in own
        ]
        unfinished: set[str] = set()
        completed: set[str] = set()
        changed_at = -inf
        for at, key, status in sorted((each for each in steps if each[2]), key=lambda e: e[0]):
            if not unfinished and at - changed_at >= RESET_SECONDS:
                completed.clear()
            changed_at = at
            unfinished.discard(key)
            completed.discard(key)
            if status != "deleted":
                (completed if status == "completed" else unfinished).add(key)
        return 0 if unfinished else len(completed)

    def _steps_of(self, key: str) -> list[_Step]:
        found = (step for part in self._parts.values() for step in part.steps.get(key, ()))
        steps = sorted(found, key=lambda step: step.at)
        # A new task can take the id of an old one.
        return steps[max((i for i, step in enumerate(steps) if step.is_new), default=0) :]

    def _task_work(self, steps: Sequence[_Step]) -> Work | None:
        """Returns the work for a task with these changes, or None if it neither ran nor finished.

        That is its owner's work, or with no owner, the work of the agent that started it.
        """
        by_worker = self._spans_by_worker(steps)
        spans = [span for own in by_worker.values() for span in own]
        if not spans:
            if steps[-1].status != "completed":
                return None
            since = (self._last_step_before(steps[-1].at), steps[-1].at)
            return self._work({}, ())._replace(has_calls=self.of_spans(since).has_calls)
        lead = self.logs[0].transcript.key
        for key, part in self._parts.items():
            # A subagent works for its lead's task, unless it has started one of its own.
            if key != lead and not (part.info.member or _starts_tasks(part)):
                by_worker[key] = by_worker.get(lead, [])
        return self._work(by_worker, spans)

    def _spans_by_worker(self, steps: Sequence[_Step]) -> dict[str, list[TimeSpan]]:
        members = {part.info.member: key for key, part in self._parts.items() if part.info.member}
        spans: dict[str, list[TimeSpan]] = defaultdict(list)
        starter = owner = None
        for step, end in zip(steps, [*(each.at for each in steps[1:]), inf], strict=True):
            owner = owner if step.owner is None else step.owner
            if step.status is not None:
                starter = (starter or step.transcript) if step.status == "in_progress" else None
            if starter:
                spans[members.get(owner or "", starter)].append((step.at, end))
        return spans

    def _last_step_before(self, at: float) -> float:
        steps = (s for part in self._parts.values() for own in part.steps.values() for s in own)
        return max((step.at for step in steps if step.at < at), default=-inf)

    def _work(self, by_worker: Mapping[str, Sequence[TimeSpan]], spans: Sequence[TimeSpan]) -> Work:
        records: list[WorkRecord] = []
        has_calls = False
        for key, own in by_worker.items():
            part = self._parts[key]
            for start, end in own:
                records += _between(part.records, start, end)
                has_calls |= bisect_right(part.calls, start) < bisect_right(part.calls, end)
        # A wait that began before a span can reach into it.
        earlier = [each for start, _ in spans for each in _between(self._waits, -inf, start)[-1:]]
        is_leads = bool(self.logs and by_worker.get(self.logs[0].transcript.key))
        evidence = evidence_of([*earlier, *records] if is_leads else records, spans)
        failing = standing_failures(evidence, self.whole.records) if self.whole.failing else ()
        ordered = [each for each in in_order(records) if is_within(each.at, spans)]
        return Work(self, evidence, failing, ordered, by_worker, has_calls or bool(evidence.files))


class TranscriptFold:
    """Collects the turns, task changes and work of one transcript from its batches, in order."""

    def __init__(self, log: Log, info: TranscriptInfo, own_checks: Sequence[str]) -> None:
        self.log, self._own_checks = log, own_checks
        self.has_delegated = False
        """Whether a subagent was called since this was last set to False."""
        self._start_over(info)

    def _start_over(self, info: TranscriptInfo) -> None:
        self.turns: dict[str, TurnSummary] = {}
        self.texts: dict[str, CheckText] = {}
        self._maker = RecordMaker(info, self._own_checks)
        self._records: list[WorkRecord] = []
        self._calls: list[float] = []
        self._steps: dict[str, tuple[_Step, ...]] = {}
        self._ticks: list[Tick] = []
        self._plan, self._turn = PlanSteps(), Turn()
        self._prompt: Prompted | None = None
        self._part: _Part | None = None

    @property
    def part(self) -> _Part:
        if self._part is None:
            records, calls = in_order(self._records), sorted(self._calls)
            self._part = _Part(
                self._maker.info, records, calls, dict(self._steps), tuple(self._ticks)
            )
        return self._part

    def take(self, batch: Batch, ticks: Sequence[Tick] = ()) -> bool:
        """Adds a batch of events, and returns whether anything that is shown has changed.

        `ticks` are the boxes that the batch's events ticked in Markdown plans.
        """
        has_news = batch.starts_over or bool(ticks)
        if batch.starts_over:
            self._start_over(batch.info)
        self._ticks += ticks
        self._maker.info, self._part = batch.info, None
        for event in batch.events:
            records = self._maker.records(event)
            self._records += records
            has_news |= bool(records) or isinstance(event, (Prompted, Said, TaskChanged, PlanSet))
            if not batch.info.is_subagent:
                self._follow_turn(event)
            match event:
                case CallStarted() if event.action != "keep_list":
                    self._calls.append(event.at)
                    self.has_delegated |= event.action == "delegate"
                case CommandRan():
                    checks = (each for each in records if isinstance(each, Checked))
                    self.texts |= {each.id: _check_text(event) for each in checks}
                case TaskChanged():
                    self._change_task(event)
                case PlanSet() if not batch.info.is_subagent:
                    self._set_plan(event)
        self._note_turn()
        return has_news

    def _follow_turn(self, event: AgentEvent) -> None:
        # A turn that began by itself goes on with the work of the last prompt.
        if isinstance(event, Prompted) and event.text.strip():
            self._note_turn()
            self._prompt = event
        self._turn = self._turn.after(event)

    def _note_turn(self) -> None:
        if prompt := self._prompt:
            turn = self._turn
            self.turns[prompt.id] = TurnSummary(
                prompt.id,
                prompt.text.strip()[:_MOST_TEXT],
                prompt.at,
                turn.last_at or prompt.at,
                turn.message.text[:_MOST_TEXT] if turn.message else "",
                turn.end is not None,
            )

    def _change_task(self, event: TaskChanged) -> None:
        status = "deleted" if event.is_deleted else event.fields.get("status")
        owner = event.fields.get("owner")
        if event.is_new or status or owner is not None:
            step = _Step(event.at, self.log.transcript.key, status, owner, event.is_new)
            self._steps[event.task_id] = (*self._steps.get(event.task_id, ()), step)

    def _set_plan(self, event: PlanSet) -> None:
        before = {task.subject: task.status for task in self._plan.tasks}
        if self._plan.replace(event.steps):
            before = {}
        for task in self._plan.tasks:
            if before.get(task.subject) != task.status:
                is_new, key = task.subject not in before, _plan_key(task.subject)
                step = _Step(event.at, self.log.transcript.key, task.status, None, is_new)
                self._steps[key] = (step,) if is_new else (*self._steps[key], step)


def work_of_task(
    task: PlainTask, sessions: Iterable[SessionWork], ref: ListRef | None = None
) -> Work | None:
    """Returns the work done for a task by the session that worked on it last, or None.

    `ref` is the task's list. If it is a Markdown file, the work before the task's tick counts.
    """
    found = (
        session.of_box(ref, task) if ref and ref.is_file else session.of_task(task)
        for session in sessions
    )
    return max(filter(None, found), key=lambda work: work.ended, default=None)


def session_work(folds: Iterable[TranscriptFold], earlier: Collection[str] = ()) -> SessionWork:
    """Combines a session's transcripts into one snapshot. Pass the main agent's first.

    `earlier` has the keys of those that the lead wrote before a rewind. Their turns and their work
    count, but their plans do not, since the lead's transcript repeats what still holds.
    """
    lead, *_ = folds = list(folds)
    parts, turns = {}, dict(lead.turns)
    for fold in folds:
        key = fold.log.transcript.key
        parts[key] = fold.part._replace(steps={}) if key in earlier else fold.part
        if key in earlier:
            turns |= fold.turns
    return SessionWork(
        [each.log for each in folds],
        parts,
        sorted(turns.values(), key=lambda turn: turn.started),
        {key: text for each in folds for key, text in each.texts.items()},
    )


def _plan_key(subject: str) -> str:
    """Returns the key for a step of a plan, which has no id of its own.

    It starts with a line break, so that it cannot equal a task's id.
    """
    return f"\n{subject}"


def _starts_tasks(part: _Part) -> bool:
    return any(step.status == "in_progress" for steps in part.steps.values() for step in steps)


def _between(records: Sequence[WorkRecord], start: float, end: float) -> Sequence[WorkRecord]:
    first, last = (bisect_right(records, at, key=lambda each: each.at) for at in (start, end))
    return records[first:last]


def _check_text(ran: CommandRan) -> CheckText:
    lines = [line for line in ran.output[-_LAST_CHARACTERS:].splitlines() if line.strip()]
    return CheckText(ran.command[:_MOST_COMMAND], without_colours("\n".join(lines[-_LAST_LINES:])))
