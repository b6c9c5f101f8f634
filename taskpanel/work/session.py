"""Folds the events of a session and its subagents into its turns, its tasks and their evidence.

The result holds private text for the screen. It lives in memory, and is never stored.
"""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from itertools import chain
from math import inf, nextafter
from operator import attrgetter
from pathlib import Path
from threading import Lock
from typing import NamedTuple

from taskpanel.agents import events
from taskpanel.agents.transcripts.markdown_plans import PlanEdit, plan_edits, ticked_tasks
from taskpanel.agents.transcripts.plans import PlanSteps
from taskpanel.agents.transcripts.turn import Turn
from taskpanel.system.git import checkout_of
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.source import RESET_SECONDS, ListRef
from taskpanel.work import attribution
from taskpanel.work.attribution import AgentWork, Spans, TaskState, TaskTimeline, in_order, rank
from taskpanel.work.evidence import Evidence, Judge, TimeSpan, WorkSource
from taskpanel.work.maker import RecordMaker
from taskpanel.work.records import WorkRecord
from taskpanel.work.review import GitState

_MOST_TEXT = 20_000
_SHOWN_EVENTS = events.Prompted, events.Said, events.TaskChanged, events.PlanSet, events.TokensUsed
_AT = attrgetter("at")


class Log(NamedTuple):
    """A transcript, with what is needed to open it."""

    kind: str
    home: Path
    transcript: events.Transcript

    @property
    def source(self) -> WorkSource:
        return WorkSource(self.kind, self.home, self.transcript.key, transcript=self.transcript)


class TurnSummary(NamedTuple):
    id: str
    prompt: str
    started: float
    last_at: float
    message: str = ""
    has_ended: bool = False


class _TaskUpdate(NamedTuple):
    """A task was made, or its status or its owner changed."""

    at: float
    agent: AgentWork
    key: object
    """A ledger task's id, a plan step's `(subject,)`, or a Markdown box's `(ref, subject)`."""
    status: str | None
    is_new: bool = False
    owner: str | None = None


class TranscriptFold:
    """Collects the turns, task changes and work of one transcript from its batches, in order."""

    def __init__(self, log: Log, info: events.TranscriptInfo, own_checks: Sequence[str]) -> None:
        self.log, self.info = log, info
        self.work = AgentWork(log.source, info.session, info.member, info.is_subagent)
        self.turns: dict[str, TurnSummary] = {}
        self.calls: list[float] = []
        self.updates: list[_TaskUpdate] = []
        self.own_plans: list[TimeSpan] = []
        """For each plan of a subagent, the time from its first started step to its last change."""
        self.began = inf
        """The time of its first event that is no copy."""
        self.top: Path | None = None
        """The top of the git checkout in which the agent works."""
        self.has_delegated = False
        """Whether a subagent was called since this was last set to False."""
        self._maker = RecordMaker(info, own_checks)
        self.turn, self._plan = Turn(), PlanSteps()
        self._prompt: events.Prompted | None = None
        self._has_started_plan = False

    def take(self, batch: events.Batch) -> bool:
        """Adds a batch of events, and returns whether anything that is shown has changed."""
        if batch.info.cwd and (batch.info.cwd != self.info.cwd or self.began == inf):
            checkout = checkout_of(batch.info.cwd)
            self.top = checkout.top if checkout.head else None
        info = self.info = self._maker.info = batch.info
        work, has_changed = self.work, False
        work.member = info.member
        for event in batch.events:
            for record in self._maker.records(event):
                work.add(record)
                has_changed = True
            has_changed |= isinstance(event, _SHOWN_EVENTS)
            if info.is_repeat:
                work.copied_until = max(work.copied_until, event.at)
            else:
                self.began = min(self.began, event.at)
            match event:
                # A turn that began by itself continues the work of the last prompt.
                case events.Prompted() if event.text.strip():
                    work.prompts[event.id] = event.at
                    self._note_turn()
                    self._prompt = None if info.is_subagent else event
                case events.TokensUsed():
                    work.add_reply(event.id, event.at, event.tokens)
                case events.CallStarted() if event.action != "keep_list":
                    insort(self.calls, event.at)
                    self.has_delegated |= event.action == "delegate"
                case events.TaskChanged():
                    self._change_task(event)
                case events.PlanSet():
                    self._set_plan(event)
                case _:
                    for edit in plan_edits(event, info.cwd):
                        self._tick(edit)
                        has_changed = True
            self.turn = self.turn.after(event)
        self._note_turn()
        return has_changed

    def _note_turn(self) -> None:
        if prompt := self._prompt:
            turn, text = self.turn, prompt.text.strip()[:_MOST_TEXT]
            message = turn.message.text[:_MOST_TEXT] if turn.message else ""
            self.turns[prompt.id] = TurnSummary(
                prompt.id, text, prompt.at, turn.last_at or prompt.at, message, bool(turn.end)
            )

    def _change_task(self, event: events.TaskChanged) -> None:
        status = "deleted" if event.is_deleted else event.fields.get("status")
        owner = event.fields.get("owner")
        if event.is_new or status or owner is not None:
            update = _TaskUpdate(event.at, self.work, event.task_id, status, event.is_new, owner)
            self.updates.append(update)

    def _set_plan(self, event: events.PlanSet) -> None:
        before = {task.subject: task.status for task in self._plan.tasks}
        is_new_plan = self._plan.replace(event.steps)
        after = {task.subject: task.status for task in self._plan.tasks}
        update = partial(_TaskUpdate, event.at, self.work)
        gone = [update((each,), "deleted") for each in before if is_new_plan or each not in after]
        changed = [
            update((subject,), status, is_new_plan or subject not in before)
            for subject, status in after.items()
            if is_new_plan or before.get(subject) != status
        ]
        if not self.work.is_subagent:
            self.updates += gone + changed
        elif self._has_started_plan and not is_new_plan:
            if changed:
                self.own_plans[-1] = self.own_plans[-1][0], event.at
        else:
            self._has_started_plan = "in_progress" in after.values()
            self.own_plans += [(event.at, event.at)] * self._has_started_plan

    def _tick(self, edit: PlanEdit) -> None:
        tasks = ticked_tasks(edit)
        insort(self.work.ticks, attribution.Tick(edit.at, str(edit.ref.path), bool(tasks)))
        for task in tasks:
            self.updates.append(_TaskUpdate(edit.at, self.work, (edit.ref, task.subject), "ticked"))


class _Tasks:
    """The tasks that a session changed, and whose work counts for each."""

    def __init__(self, updates: Iterable[_TaskUpdate], folds: Iterable[TranscriptFold]) -> None:
        self.updates = sorted(updates, key=_AT)
        self._agents = [each.work for each in folds]
        self._elsewhere = {each.work: list(each.own_plans) for each in folds}

    @cached_property
    def _timelines(self) -> tuple[list[TaskTimeline], dict[object, int]]:
        """Every task's timeline, and by each key the index of the latest task that had it."""
        timelines: list[TaskTimeline] = []
        latest: dict[object, int] = {}
        for at, agent, key, status, is_new, owner in self.updates:
            is_ticked = status == "ticked"
            # A new task can take the id of an old one.
            if is_new or key not in latest:
                if key in latest:
                    timelines[latest[key]] = timelines[latest[key]]._replace(gone=at)
                latest[key] = len(timelines)
                is_step = isinstance(key, tuple) and not is_ticked
                timelines.append(TaskTimeline([], None, is_step, is_ticked))
            own = timelines[latest[key]].states
            last = own[-1] if own else TaskState(at, "pending")
            state = TaskState(at, status or last.status, last.owner if owner is None else owner)
            # A later call may name a box that is ticked already.
            if not own or state[1:3] != last[1:3]:
                own.append(state._replace(agent=agent))
        return timelines, latest

    @cached_property
    def _spans(self) -> list[Spans]:
        return attribution.attribute(self._timelines[0], self._agents, self._elsewhere)

    @cached_property
    def shared(self) -> Spans:
        return attribution.overlaps(self._spans)

    def find(self, *keys: object) -> tuple[TaskState, Spans] | None:
        """Returns the last state and the time ranges of the task with the first known key."""
        timelines, latest = self._timelines
        found = (latest[key] for key in keys if key in latest)
        return next(((timelines[each].states[-1], self._spans[each]) for each in found), None)

    def of_claim(self, start: float, end: float) -> Spans:
        claim = TaskTimeline([TaskState(start, "in_progress", None, self._agents[0])], end)
        return attribution.attribute([claim], self._agents, self._elsewhere)[0]

    @cached_property
    def finished(self) -> int:
        unfinished: set[object] = set()
        completed: set[object] = set()
        changed_at = -inf
        for at, _, key, status, is_new, _ in self.updates:
            if status == "ticked" or not (status or is_new):
                continue
            if not unfinished and at - changed_at >= RESET_SECONDS:
                completed.clear()
            changed_at = at
            unfinished.discard(key)
            completed.discard(key)
            if status != "deleted":
                (completed if status == "completed" else unfinished).add(key)
        return 0 if unfinished else len(completed)


class SessionFold:
    """Combines the transcripts of a session. One thread may add to it while others read it."""

    def __init__(self, own_checks: Sequence[str] = ()) -> None:
        self.folds: dict[str, TranscriptFold] = {}
        """The fold of each transcript, by the transcript's key. The lead's comes first."""
        self.earlier: set[str] = set()
        """The keys of the transcripts that the lead wrote before a rewind. Their turns and their
        work count, but their plans do not, since the lead's transcript repeats what still holds."""
        self.lock = Lock()
        self.tasks = _Tasks((), ())
        self.judge, self._own_judge = Judge(), Judge()
        """`judge` gets every record. `_own_judge` skips those that a fork only copied."""
        self._judged: dict[AgentWork, int] = {}
        self._last_judged: tuple[object, ...] = ()
        self._own_checks = own_checks
        self._task_version: object = None

    def take(self, log: Log, batch: events.Batch) -> bool:
        """Adds a batch of one transcript, and returns whether anything shown has changed."""
        key = log.transcript.key
        with self.lock:
            if is_new := batch.starts_over or key not in self.folds:
                self.folds[key] = TranscriptFold(log, batch.info, self._own_checks)
            return self.folds[key].take(batch) or is_new

    def insert(self, fold: TranscriptFold, records: Iterable[WorkRecord]) -> bool:
        """Adds records from the working tree, and returns whether any changed anything."""
        with self.lock:
            return any([fold.work.insert(each) for each in records])  # noqa: C419

    def snapshot(self, git: GitState | None = None) -> "SessionWork":
        with self.lock:
            lead, *_ = folds = list(self.folds.values())
            agents = [each.work for each in folds]
            version = [(e.work, e.work.member, len(e.updates), e.own_plans[-1:]) for e in folds]
            if version != self._task_version:
                current = (each for key, each in self.folds.items() if key not in self.earlier)
                self.tasks = _Tasks((u for each in current for u in each.updates), folds)
                self._task_version = version
            self._judge_new_records(sorted(agents, key=rank))
            turns = list(lead.turns.values())
            if earlier := [self.folds[key].turns for key in self.earlier & self.folds.keys()]:
                by_id = {key: turn for each in (lead.turns, *earlier) for key, turn in each.items()}
                turns = sorted(by_id.values(), key=attrgetter("started"))
            evidence = self._own_judge.evidence()._replace(
                waited=sum(a.waited(a.copied_until, inf) for a in agents if not a.member),
                sources=[a.source._replace(spans=[(a.copied_until, inf)]) for a in agents],
                project=lead.top or lead.info.project or lead.info.cwd,
                message=turns[-1].message if turns and turns[-1].has_ended else "",
                git=git,
            )
            return SessionWork(evidence, turns, self)

    def _judge_new_records(self, agents: Sequence[AgentWork]) -> None:
        """Judges only the new records, unless one belongs before those that were judged."""
        new = {agent: agent.records[self._judged.get(agent, 0) :] for agent in agents}
        is_rewritten = any(a not in new or a.first_changed < n for a, n in self._judged.items())
        if is_rewritten or any((new[a][0].at, rank(a)) < self._last_judged for a in new if new[a]):
            self.judge, self._own_judge = Judge(), Judge()
            new = {agent: agent.records for agent in agents}
        for record in in_order(chain(*new.values())):
            self.judge.add(record)
        for record in in_order(r for a in new for r in new[a] if r.at > a.copied_until):
            self._own_judge.add(record)
        self._judged = {agent: len(agent.records) for agent in agents}
        ends = ((agent.records[-1].at, rank(agent)) for agent in agents if agent.records)
        self._last_judged = max(ends, default=())
        for agent in agents:
            agent.first_changed = inf


class SessionWork:
    """A session's work as it was last read. It sums up a task's or a turn's work on demand."""

    def __init__(
        self, evidence: Evidence, turns: Sequence[TurnSummary] = (), fold: SessionFold | None = None
    ) -> None:
        self.evidence, self.turns, self._fold = evidence, turns, fold or SessionFold()
        self._tasks, self._folds = self._fold.tasks, list(self._fold.folds.values())
        self.log = self._folds[0].log if fold else None
        self.session_id = self._folds[0].info.session if fold else ""
        self._known: dict[object, Evidence | None] = {}

    def __eq__(self, other: object) -> bool:
        """Compares remote sessions by their evidence, and local ones by identity."""
        is_remote = isinstance(other, SessionWork) and not (self.log or other.log)
        return self is other or (is_remote and self.evidence == getattr(other, "evidence", None))

    @property
    def finished_tasks(self) -> int:
        """How many tasks the session completed in its latest list, or 0 if any is unfinished."""
        return self._tasks.finished

    def of_turn(self, index: int) -> Evidence:
        turn = self.turns[index]
        is_last = index + 1 == len(self.turns)
        end = inf if is_last else nextafter(self.turns[index + 1].started, 0)

        def find() -> Evidence:
            spans = {each.work: [(nextafter(turn.started, 0), end)] for each in self._folds}
            # The wait for the next prompt is no part of a turn.
            waited = sum(a.waited(turn.started, turn.last_at) for a in spans if not a.member)
            return self._evidence(spans)._replace(waited=waited)

        return self._cached(index, find) or Evidence()

    def worked_in(self, index: int) -> float:
        """Returns the seconds that a turn has taken, without its waits for the user."""
        turn = self.turns[index]
        return turn.last_at - turn.started - self.of_turn(index).waited

    def of_task(
        self, task: PlainTask, ref: ListRef | None = None, since: float = inf
    ) -> Evidence | None:
        """Returns the work done for the task, or None if it neither ran nor finished here.

        `ref` is the task's list. If it is a Markdown file, the work before the task's tick counts.
        `since` is when the task took its status, which ends the work if the user changed it.
        """
        if ref and ref.is_file:
            keys: tuple[object, ...] = ((ref, task.subject),) if task.is_completed else ()
        else:
            keys = (task.subject,), task.id
        plan, until = str(ref.path) if ref else "", inf if task.status == "in_progress" else since
        return self._cached((keys, until), lambda: self._of_task(keys, plan, until))

    def of_claim(self, span: TimeSpan) -> Evidence:
        """Returns the work done for a task that the agent held in this time range."""
        return self._cached(span, lambda: self._evidence(self._tasks.of_claim(*span))) or Evidence()

    def _cached(self, key: object, find: Callable[[], Evidence | None]) -> Evidence | None:
        if key not in self._known:
            with self._fold.lock:
                self._known[key] = find()
        return self._known[key]

    def _of_task(self, keys: Sequence[object], plan: str, until: float) -> Evidence | None:
        last, spans = self._tasks.find(*keys) or (None, {})
        if last and last.status == "in_progress" and last.at < until < inf:
            spans = {a: part for a in spans if (part := attribution.clipped(spans[a], -inf, until))}
        if spans:
            return self._evidence(spans, self._tasks.shared, plan)
        if last is None or last.status != "completed":
            return None
        updates = self._tasks.updates
        before = bisect_left(updates, last.at, key=_AT)
        since = [(updates[before - 1].at if before else -inf, last.at)]
        return Evidence(has_calls=self._has_calls({each.work: since for each in self._folds}))

    def _evidence(self, spans: Spans, shared: Spans | None = None, plan: str = "") -> Evidence:
        evidence = self._fold.judge.outcome(attribution.evidence_in(spans, shared, plan))
        turns = bisect_right(self.turns, evidence.ended, key=attrgetter("started"))
        last = self.turns[turns - 1] if turns else None
        return evidence._replace(
            project=self.evidence.project,
            message=last.message if last and last.has_ended else "",
            has_calls=bool(evidence.files) or self._has_calls(spans),
        )

    def _has_calls(self, spans: Spans) -> bool:
        return any(
            bisect_right(each.calls, start) < bisect_right(each.calls, end)
            for each in self._folds
            for start, end in spans.get(each.work, ())
        )


def work_of_task(
    task: PlainTask, sessions: Iterable[SessionWork], ref: ListRef | None = None, since: float = inf
) -> Evidence | None:
    """Returns the work done for a task of the list `ref` by the session that worked on it last."""
    found = (session.of_task(task, ref, since) for session in sessions)
    return max(filter(None, found), key=attrgetter("ended"), default=None)
