"""Stores and loads the agents' work, and sums it up for each task, run and session."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import inf
from pathlib import Path
from typing import Any

from taskpanel.agents.events import Tokens
from taskpanel.history import cache
from taskpanel.history.facts import Ticked, key_from, load_facts, stored_key, to_json
from taskpanel.history.model import Origin, RecordedSession, RecordedTask, Run, RunDetails
from taskpanel.history.runs import FoldedTask
from taskpanel.work.attribution import (
    AgentWork,
    Spans,
    TaskState,
    TaskTimeline,
    Tick,
    attribute,
    evidence_in,
    identity,
    in_order,
    joined,
    overlaps,
    rank,
)
from taskpanel.work.evidence import Evidence, Judge, WorkSource
from taskpanel.work.records import WorkRecord, from_row, to_row

_SESSIONS_KEPT = 32


class StoredWork:
    """Computes the evidence of tasks, runs and sessions.

    It uses one database connection, and caches the sessions that it loaded last.
    """

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._agents = lru_cache(_SESSIONS_KEPT)(self._load_agents)
        self._judge = lru_cache(_SESSIONS_KEPT)(self._load_judge)

    def details(self, run: Run) -> RunDetails:
        """Returns a run with its tasks, the evidence of each, and that of the whole."""
        origin, tasks = run.origin, cache.tasks_of(self._db, run.id)
        agents = {
            transcript: agent
            for session in self._sessions_in(origin, tasks)
            for transcript, agent in self._agents(session).items()
        }
        timelines = [
            TaskTimeline(
                [TaskState(*s.event[:3], agents.get(s.transcript or 0)) for s in each.timeline],
                each.gone,
                is_plan_step=not origin.restorable,
                is_ticked=each.is_ticked,
            )
            for each in tasks
        ]
        query = "SELECT started, last FROM participants WHERE transcript = ? AND run != ?"
        elsewhere = {
            agent: self._db.execute(f"{query} AND started NOTNULL", (key, run.id)).fetchall()
            for key, agent in agents.items()
            if agent.is_subagent
        }
        spans = attribute(timelines, list(agents.values()), elsewhere)
        shared, plan = overlaps(spans), str(origin.path)
        found = [self._judged(each, evidence_in(each, shared, plan)) for each in spans]
        whole = joined(spans)
        files = tuple(dict.fromkeys(path for each in found for path in each.files))
        total = self._judged(whole, evidence_in(whole, plan=plan))._replace(files=files)
        return RunDetails(run, list(map(_recorded, tasks, found)), total)

    def sessions(self, since: float) -> list[RecordedSession]:
        """Lists the sessions active since then, newest first, without loading their work."""
        rows = self._db.execute(
            """SELECT session, details, is_subagent, first, last, id FROM transcripts
            WHERE last NOTNULL AND session IN (SELECT session FROM transcripts WHERE last >= ?)
            ORDER BY is_subagent DESC, last""",
            (since,),
        )
        by_session = defaultdict(list)
        for key, *row in rows:
            by_session[key].append(row)
        found = [self._session(key, rows) for key, rows in by_session.items()]
        return sorted(found, key=lambda each: (each.first_seen, each.id), reverse=True)

    def with_evidence(self, session: RecordedSession, since: float = -inf) -> RecordedSession:
        """Returns the session with its turns and its evidence after `since`.

        Work that a fork only copied from its parent is left out.
        """
        agents = self._agents(session_key(session.kind, session.id)).values()
        starts = {agent: max(since, agent.copied_until) for agent in agents}
        turns = {
            key
            for agent, start in starts.items()
            for key, at in agent.prompts.items()
            if at > start and not agent.is_subagent
        }
        evidence = evidence_in({agent: [(start, inf)] for agent, start in starts.items()})
        return session._replace(turns=len(turns), evidence=evidence)

    def checks_of(self, sessions: Iterable[RecordedSession]) -> Evidence:
        """Judges all the work of these sessions as one, so that each can fix another's failure."""
        return self._judge(frozenset(session_key(s.kind, s.id) for s in sessions)).evidence()

    def _session(self, key: str, rows: Sequence[Sequence[Any]]) -> RecordedSession:
        """Builds a session from its transcripts' rows. The lead's, if there is one, comes last."""
        kind, _, session_id = key_from(key).partition(":")
        details = json.loads(rows[-1][0])
        runs = self._db.execute(
            "SELECT DISTINCT run FROM transcripts t JOIN participants p ON p.transcript = t.id"
            " WHERE session = ? ORDER BY run",
            (key,),
        )
        return RecordedSession(
            session_id,
            kind,
            None if rows[-1][1] else details.get("title") or details.get("name"),
            _path(details.get("project")),
            _path(details.get("folder")),
            details.get("branch"),
            min(row[2] for row in rows),
            max(row[3] for row in rows),
            tuple(run for (run,) in runs),
        )

    def _sessions_in(self, origin: Origin, tasks: Sequence[FoldedTask]) -> set[str]:
        """Returns the sessions that changed a run's tasks, and those of its list's teammates."""
        changers = {step.transcript for each in tasks for step in each.timeline} - {None}
        query = "SELECT session FROM transcripts WHERE"
        rows = [row for each in changers for row in self._db.execute(f"{query} id = ?", (each,))]
        if any(step.event.owner for each in tasks for step in each.timeline):
            key = stored_key(origin.list_key)
            rows += self._db.execute(f"{query} member != 'null' AND list_key = ?", (key,))
        return {session for (session,) in rows if session}

    def _judged(self, spans: Spans, evidence: Evidence) -> Evidence:
        if evidence.check is None:
            return evidence
        return self._judge(frozenset(agent.session for agent in spans)).outcome(evidence)

    def _load_judge(self, sessions: frozenset[str]) -> Judge:
        agents = sorted((a for each in sessions for a in self._agents(each).values()), key=rank)
        return Judge(in_order(record for agent in agents for record in agent.records))

    def _load_agents(self, session: str) -> dict[int, AgentWork]:
        """Returns the work of each transcript of a session, by the transcript's row id."""
        query = "SELECT id, key, details, member, is_subagent FROM transcripts WHERE session = ?"
        kind, agents = key_from(session).partition(":")[0], {}
        for row_id, key, details, member, is_subagent in self._db.execute(query, (session,)):
            source = WorkSource(kind, _path(json.loads(details).get("home")), key_from(key))
            agents[row_id] = AgentWork(source, session, json.loads(member), bool(is_subagent))
            self._load_work(row_id, agents[row_id])
        return agents

    def _load_work(self, transcript: int, agent: AgentWork) -> None:
        query = "SELECT content, source, last, is_outdated FROM work WHERE transcript = ?"
        stored = self._db.execute(f"{query} ORDER BY rowid", (transcript,)).fetchall()
        agent.copied_until = max((e[2] for e in stored if e[1] == "repeat"), default=-inf)
        rows = [row for text, source, *_ in stored if source != "tree" for row in json.loads(text)]
        if any(is_outdated for *_, is_outdated in stored):
            # What older rules read may lie before or after what was read again.
            rows.sort(key=lambda row: row[2])
        for row in rows:
            if row[0] == "reply":
                agent.add_reply(row[1], row[2], Tokens(*row[3:]))
            elif row[0] == "turn":
                agent.prompts[row[1]] = row[2]
            else:
                agent.add(from_row(row))
        for text in (text for text, source, *_ in stored if source == "tree"):
            for row in json.loads(text):
                agent.insert(from_row(row))
        agent.ticks = sorted(
            Tick(fact.at, str(fact.origin.path), bool(fact.content.done))
            for fact in load_facts(self._db, "f.transcript = ? AND f.kind = 'ticked'", transcript)
            if isinstance(fact.content, Ticked)
        )


def _recorded(each: FoldedTask, evidence: Evidence) -> RecordedTask:
    return RecordedTask(
        each.task,
        tuple(step.event for step in each.timeline),
        each.gone is not None,
        each.is_deleted,
        list(each.spans()),
        evidence,
        tuple(each.former_subjects),
        each.is_restored,
        each.is_carried,
    )


def session_key(kind: str, session: str) -> str:
    return stored_key(f"{kind}:{session}")


def transcript_id(db: sqlite3.Connection, key: str) -> int:
    """Returns the row id of a transcript, which is added if it is new."""
    values = (stored_key(key),)
    if row := db.execute("SELECT id FROM transcripts WHERE key = ?", values).fetchone():
        return int(row[0])
    return db.execute("INSERT INTO transcripts (key) VALUES (?)", values).lastrowid or 0


def add_rows(
    db: sqlite3.Connection, transcript: int, rows: Sequence[Any], source: str, is_outdated: int = 0
) -> None:
    if times := [row[2] for row in rows]:
        values = transcript, min(times), max(times), source, to_json(rows), is_outdated
        db.execute("INSERT INTO work VALUES (?, ?, ?, ?, ?, ?)", values)


def tree_work(db: sqlite3.Connection, key: str) -> list[WorkRecord]:
    query = "SELECT content FROM work JOIN transcripts t ON t.id = transcript"
    texts = db.execute(f"{query} WHERE t.key = ? AND source = 'tree'", (stored_key(key),))
    return [from_row(row) for (text,) in texts for row in json.loads(text)]


def add_tree_work(db: sqlite3.Connection, key: str, records: Sequence[WorkRecord]) -> None:
    transcript = transcript_id(db, key)
    latest = {identity(each): to_row(each) for each in (*tree_work(db, key), *records)}
    db.execute("DELETE FROM work WHERE transcript = ? AND source = 'tree'", (transcript,))
    add_rows(db, transcript, list(latest.values()), "tree")


def _path(text: str | None) -> Path | None:
    return Path(text) if text else None
