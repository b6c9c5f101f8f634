"""Works out which of the agents' work counts for each task, run and session.

Work counts for the task's owner, if that is a teammate. Otherwise it counts for the agent that
started the task. A subagent's work counts for its own task, or else for its lead's.
"""

import json
import sqlite3
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from math import inf
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from taskpanel.agents.events import Tokens
from taskpanel.history import tables
from taskpanel.history.facts import Ticked
from taskpanel.history.model import Effort, Origin, Session, WorkSource, merged_spans
from taskpanel.history.runs import FoldedTask
from taskpanel.work.evidence import TimeSpan, evidence_of, in_order, standing_failures
from taskpanel.work.records import Checked, Edited, Paused, Resumed, WorkRecord, from_row
from taskpanel.work.ticks import Tick, tick_spans

Sources = Mapping[int, Sequence[TimeSpan]]
"""This maps a transcript's row id to the sorted time ranges in which its work counts."""

# A reply's tokens can be recorded with the answer to its call, or a millisecond after it.
_TOKEN_LAG_SECONDS = 0.002
_TRANSCRIPTS_KEPT = 64
_AT = attrgetter("at")


class _Reply(NamedTuple):
    id: str
    at: float
    tokens: Tokens


class _Turn(NamedTuple):
    id: str
    at: float


class _Work(NamedTuple):
    """All the work in one transcript. Each list is in the order of time."""

    replies: list[_Reply]
    records: list[WorkRecord]
    pauses: list[WorkRecord]
    turns: list[_Turn]


class _Agent(NamedTuple):
    transcript: int
    session: str
    member: str | None
    is_subagent: bool


class Efforts:
    """Computes the files, tokens and evidence of tasks, runs and sessions.

    It uses one database connection, and caches the transcripts that it loaded last.
    """

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._work = lru_cache(_TRANSCRIPTS_KEPT)(self._load_work)
        self._session_checks = lru_cache(_TRANSCRIPTS_KEPT)(self._load_session_checks)
        self._tick_spans = lru_cache(_TRANSCRIPTS_KEPT)(self._load_tick_spans)
        self._agent = lru_cache(None)(self._load_agent)

    def of_run(
        self, run_id: int, origin: Origin, tasks: Sequence[FoldedTask]
    ) -> tuple[list[Effort], Effort]:
        """Returns the files, tokens and evidence of each task, and those of the whole run."""
        sources = self.sources(run_id, origin, tasks)
        # The line that a tick changes is no part of a task's work.
        plan = str(origin.path)
        found = [self._within(each, plan=plan) for each in sources]
        keys = [{*replies, *(r.id for r in records)} for replies, records, _ in found]
        claims = Counter(key for each in keys for key in each)
        efforts = [
            self._effort(each, *work)._replace(is_shared=any(claims[key] > 1 for key in own))
            for each, work, own in zip(sources, found, keys, strict=True)
        ]
        whole = joined(sources)
        total = self._effort(whole, *self._within(whole, plan=plan))
        files = tuple(dict.fromkeys(path for each in efforts for path in each.files))
        return efforts, total._replace(evidence=total.evidence._replace(files=files))

    def sources(self, run_id: int, origin: Origin, tasks: Sequence[FoldedTask]) -> list[Sources]:
        """Returns, for each task, the transcripts and time ranges whose work counts for it."""
        changers = {step.transcript for each in tasks for step in each.timeline}
        agents = [agent for each in changers if each and (agent := self._agent(each))]
        members = self._members(origin, agents) if any(map(_has_owner, tasks)) else {}
        # A fork goes on with the step that its original had started.
        is_plan = not origin.restorable and not any(each.is_ticked for each in tasks)
        forks = self._leads(agents) if is_plan else []
        own: list[dict[int, list[TimeSpan]]] = [defaultdict(list) for _ in tasks]
        for each, spans in zip(tasks, own, strict=True):
            if each.is_ticked and (tick := each.timeline[-1]).transcript:
                spans[tick.transcript].append(self._tick_spans(tick.transcript)[tick.event.at])
            for transcript, span in _stints(each, members):
                for worker in forks if transcript in forks else [transcript]:
                    spans[worker].append(span)
        busy = joined(own)
        for spans in own:
            for transcript, led in list(spans.items()):
                for helper in self._subagents(transcript, led):
                    elsewhere = [*busy.get(helper, ()), *self._other_plans(helper, run_id)]
                    spans[helper] += _without(led, merged_spans(elsewhere))
        return [joined([spans]) for spans in own]

    def describe(self, sources: Sources) -> list[WorkSource]:
        found = []
        for transcript, spans in sorted(sources.items()):
            query = "SELECT key, session, about FROM transcripts WHERE id = ?"
            if row := self._db.execute(query, (transcript,)).fetchone():
                kind, home = (
                    tables.key_from(row[1]).partition(":")[0],
                    tables.about_from(row[2]).home,
                )
                found.append(
                    WorkSource(kind, Path(home) if home else None, tables.key_from(row[0]), spans)
                )
        return found

    def sessions(self, since: float) -> list[Session]:
        """Lists the sessions active since then, newest first, without loading their work."""
        rows = self._db.execute(
            """SELECT session, about, is_subagent, first, last, id FROM transcripts
            WHERE last NOTNULL AND session IN (SELECT session FROM transcripts WHERE last >= ?)
            ORDER BY is_subagent DESC, last""",
            (since,),
        )
        by_session = defaultdict(list)
        for key, *row in rows:
            by_session[key].append(row)
        found = [self._session(key, rows) for key, rows in by_session.items()]
        return sorted(found, key=lambda each: (each.first_seen, each.id), reverse=True)

    def with_effort(self, session: Session, since: float = -inf) -> Session:
        """Returns the session with its turns, files, tokens and evidence after `since`.

        Work that a fork only copied from its parent is left out.
        """
        sources = self.of_session(session, since)
        work = {each: self._load_work(each, has_repeats=False) for each in sources}
        leads = [work[each] for each in work if not _is_subagent(self._agent(each))]
        turns = {turn.id for each in leads for turn in each.turns if turn.at > since}
        return session._replace(
            turns=len(turns), effort=self._effort(sources, *self._within(sources, work))
        )

    def of_session(self, session: Session, since: float = -inf) -> Sources:
        query = "SELECT id FROM transcripts WHERE session = ? AND last > ?"
        rows = self._db.execute(query, (tables.stored_key(f"{session.kind}:{session.id}"), since))
        return {transcript: [(since, inf)] for (transcript,) in rows}

    def _session(self, key: str, rows: Sequence[Sequence[Any]]) -> Session:
        """Builds a session from its transcripts' rows. The lead's, if there is one, comes last."""
        kind, _, session_id = tables.key_from(key).partition(":")
        about = tables.about_from(rows[-1][0])
        runs = self._db.execute(
            "SELECT DISTINCT run FROM transcripts t JOIN participants p ON p.transcript = t.id"
            " WHERE session = ? ORDER BY run",
            (key,),
        )
        return Session(
            session_id,
            kind,
            None if rows[-1][1] else about.title or about.name,
            about.project_path,
            about.branch,
            min(row[2] for row in rows),
            max(row[3] for row in rows),
            tuple(run for (run,) in runs),
        )

    def _within(
        self, sources: Sources, loaded: Mapping[int, _Work] | None = None, plan: str = ""
    ) -> tuple[dict[str, Tokens], list[WorkRecord], float]:
        """Returns the tokens by reply, the work records and the seconds waited in these ranges.

        `loaded` is work to use instead of the database's. Edits of the file `plan` are left out.
        """
        replies: dict[str, Tokens] = {}
        records: list[WorkRecord] = []
        waited = 0.0
        for transcript, spans in sources.items():
            work = loaded[transcript] if loaded else self._work(transcript)
            for start, end in spans:
                lagged = start + _TOKEN_LAG_SECONDS, end + _TOKEN_LAG_SECONDS
                for key, _, tokens in work.replies[_during(work.replies, *lagged)]:
                    if key not in replies or replies[key].output < tokens.output:
                        replies[key] = tokens
                records += work.records[_during(work.records, start, end)]
                # The record before the span says whether the agent was paused at its start.
                part = _during(work.pauses, start, end)
                if pauses := work.pauses[max(part.start - 1, 0) : part.stop]:
                    waited += evidence_of(pauses, [(start, end)]).waited
        records = [r for r in records if not (isinstance(r, Edited) and r.path == plan)]
        return replies, records, waited

    def _effort(
        self, sources: Sources, replies: dict[str, Tokens], records: list[WorkRecord], waited: float
    ) -> Effort:
        if not (replies or records or waited):
            return Effort()
        evidence = evidence_of(records)._replace(waited=waited)
        failing: tuple[str, ...] = ()
        if evidence.check == "failed":
            sessions = {agent.session for each in sources if (agent := self._agent(each))}
            checks = [each for session in sessions for each in self._session_checks(session)]
            failing = standing_failures(evidence, checks)
        return Effort(evidence, replies, failing=failing)

    def _load_session_checks(self, session: str) -> list[WorkRecord]:
        """Returns a session's checks and its last edit, which show whether a check still fails."""
        rows = self._db.execute("SELECT id FROM transcripts WHERE session = ?", (session,))
        records = [record for (each,) in rows.fetchall() for record in self._work(each).records]
        edits = sorted((r for r in records if isinstance(r, Edited) and r.needs_check), key=_AT)
        return [*(each for each in records if isinstance(each, Checked)), *edits[-1:]]

    def _load_work(self, transcript: int, has_repeats: bool = True) -> _Work:
        rows = self._db.execute(
            "SELECT content FROM work WHERE transcript = ? AND (? OR source != 'repeat')"
            " ORDER BY rowid",
            (transcript, has_repeats),
        )
        replies: dict[str, _Reply] = {}
        records: list[WorkRecord] = []
        turns: list[_Turn] = []
        for kind, key, at, *rest in (row for (text,) in rows for row in json.loads(text)):
            if kind == "reply":
                # A reply's tokens can be recorded several times, and only the last count is whole.
                reply, known = _Reply(key, at, Tokens(*rest)), replies.get(key)
                if known:
                    most = max(known.tokens, reply.tokens, key=attrgetter("output"))
                    reply = _Reply(key, min(at, known.at), most)
                replies[key] = reply
            elif kind == "turn":
                turns.append(_Turn(key, at))
            else:
                records.append(from_row([kind, key, at, *rest]))
        records = in_order(records)
        return _Work(
            sorted(replies.values(), key=_AT),
            [each for each in records if not isinstance(each, Paused | Resumed)],
            [each for each in records if isinstance(each, Paused | Resumed)],
            turns,
        )

    def _load_tick_spans(self, transcript: int) -> dict[float, TimeSpan]:
        """Returns the time range of the work behind each ticked box, keyed by the tick's time."""
        ticks = [
            Tick(fact.at, "", (str(fact.at),) if fact.content.done else (), str(fact.origin.path))
            for fact in tables.load_facts(self._db, "f.transcript = ?", transcript)
            if isinstance(fact.content, Ticked)
        ]
        work = self._work(transcript)
        spans = tick_spans(ticks, [*work.records, *work.pauses], [turn.at for turn in work.turns])
        return {end: (start, end) for start, end in spans.values()}

    def _load_agent(self, transcript: int) -> _Agent | None:
        query = "SELECT session, member, is_subagent FROM transcripts WHERE id = ?"
        row = self._db.execute(query, (transcript,)).fetchone()
        return _Agent(transcript, row[0], json.loads(row[1]), bool(row[2])) if row else None

    def _members(self, origin: Origin, agents: Iterable[_Agent]) -> dict[str, list[int]]:
        """Returns the transcript ids of the teammates of this list or these agents, by name."""
        query = "SELECT id, member FROM transcripts WHERE member != 'null' AND"
        key = tables.stored_key(origin.list_key)
        rows = set(self._db.execute(f"{query} list_key = ?", (key,)))
        for session in {agent.session for agent in agents}:
            rows.update(self._db.execute(f"{query} session = ?", (session,)))
        members = defaultdict(list)
        for transcript, name in sorted(rows):
            members[json.loads(name)].append(transcript)
        return members

    def _leads(self, agents: Iterable[_Agent]) -> list[int]:
        """Lists the main transcripts of these agents' sessions, leaving out those of subagents."""
        query = "SELECT id FROM transcripts WHERE session = ? AND NOT is_subagent"
        sessions = sorted({agent.session for agent in agents})
        return [each for session in sessions for (each,) in self._db.execute(query, (session,))]

    def _subagents(self, lead: int, spans: Sequence[TimeSpan]) -> list[int]:
        """Lists the lead's subagents that worked in these time ranges, leaving out teammates."""
        agent = self._agent(lead)
        if agent is None or agent.is_subagent:
            return []
        rows = self._db.execute(
            "SELECT id FROM transcripts WHERE session = ? AND last > ? AND first <= ?"
            " AND is_subagent AND member = 'null'",
            (agent.session, min(spans)[0], max(end for _, end in spans) + _TOKEN_LAG_SECONDS),
        )
        return [transcript for (transcript,) in rows]

    def _other_plans(self, transcript: int, run_id: int) -> list[TimeSpan]:
        """Returns the time ranges in which this transcript's agent worked on other runs' tasks."""
        query = "SELECT started, last FROM participants WHERE transcript = ? AND run != ?"
        return self._db.execute(f"{query} AND started NOTNULL", (transcript, run_id)).fetchall()


def joined(all_sources: Iterable[Sources]) -> Sources:
    spans: dict[int, list[TimeSpan]] = defaultdict(list)
    for sources in all_sources:
        for transcript, each in sources.items():
            spans[transcript] += each
    return {transcript: merged_spans(each) for transcript, each in spans.items() if each}


def _is_subagent(agent: _Agent | None) -> bool:
    return agent is not None and agent.is_subagent


def _has_owner(task: FoldedTask) -> bool:
    return any(step.event.owner for step in task.timeline)


def _stints(task: FoldedTask, members: Mapping[str, list[int]]) -> Iterator[tuple[int, TimeSpan]]:
    """Yields a transcript id and a time range for each stretch that the task was in progress.

    It is the owner's transcript if `members` has the owner's name, and otherwise the starter's.
    """
    starter = None
    for step, following in pairwise([*task.timeline, None]):
        assert step
        if step.event.status != "in_progress":
            starter = None
            continue
        starter = starter or step.transcript
        end = following.event.at if following else task.gone or inf
        for transcript in members.get(step.event.owner or "") or filter(None, [starter]):
            yield transcript, (step.event.at, end)


def _without(spans: Iterable[TimeSpan], holes: Sequence[TimeSpan]) -> Iterator[TimeSpan]:
    """Yields the parts of the time ranges that lie outside `holes`, which must be sorted."""
    for start, end in spans:
        for hole_start, hole_end in holes:
            if hole_start < end and start < hole_end:
                if start < hole_start:
                    yield start, hole_start
                start = hole_end
        if start < end:
            yield start, end


def _during(items: Sequence[Any], start: float, end: float) -> slice:
    return slice(bisect_right(items, start, key=_AT), bisect_right(items, end, key=_AT))
