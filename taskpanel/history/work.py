"""Stores and loads the agents' work, and sums it up for each task, run and session."""

import json
from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import inf
from pathlib import Path
from typing import Any

from taskpanel.agents.events import Tokens
from taskpanel.history import cache
from taskpanel.history.connection import Connection
from taskpanel.history.facts import Ticked, key_from, load_facts, stored_key, to_json
from taskpanel.history.model import RecordedSession, Run
from taskpanel.work import attribution
from taskpanel.work.attribution import AgentWork, Spans, TaskState, TaskTimeline, Tick, evidence_in
from taskpanel.work.evidence import Evidence, Judge, WorkSource
from taskpanel.work.records import WorkRecord, from_row, to_row

_SESSIONS_KEPT = 32


class StoredWork:
    """Computes the evidence of tasks, runs and sessions. It caches the latest sessions' work."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        self._agents = lru_cache(_SESSIONS_KEPT)(self._load_agents)
        self._judge = lru_cache(_SESSIONS_KEPT)(self._load_judge)

    def details(self, run: Run) -> Run:
        """Returns a run with its tasks, the evidence of each, and that of the whole."""
        run = run._replace(tasks=cache.tasks_of(self._db, run.id))
        sessions = map(self._agents, self._sessions_in(run))
        agents = {key: agent for each in sessions for key, agent in each.items()}
        timelines = [
            TaskTimeline(
                [TaskState(*s.event[:3], agents.get(s.transcript or 0)) for s in each.timeline],
                each.gone,
                is_plan_step=not run.origin.restorable,
                is_ticked=each.is_ticked,
            )
            for each in run.tasks
        ]
        query = "SELECT started, last FROM participants WHERE transcript = ? AND run != ?"
        elsewhere = {
            agent: self._db.rows(f"{query} AND started NOTNULL", key, run.id)
            for key, agent in agents.items()
            if agent.is_subagent
        }
        spans = attribution.attribute(timelines, list(agents.values()), elsewhere)
        shared, plan = attribution.overlaps(spans), str(run.origin.path)
        tasks = [
            task._replace(evidence=self._judged(own, evidence_in(own, shared, plan)))
            for task, own in zip(run.tasks, spans, strict=True)
        ]
        whole = attribution.joined(spans)
        files = tuple(dict.fromkeys(path for each in tasks for path in each.evidence.files))
        total = self._judged(whole, evidence_in(whole, plan=plan))
        return run._replace(tasks=tasks, evidence=total._replace(files=files))

    def sessions(self, since: float) -> list[RecordedSession]:
        """Lists the sessions active since then, newest first, without loading their work."""
        query = "SELECT DISTINCT session FROM transcripts WHERE last >= ?"
        found = map(self._session, self._db.column(query, since))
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

    def _session(self, key: str) -> RecordedSession:
        # The lead's transcript, if there is one, comes last.
        query = """SELECT details, is_subagent, first, last FROM transcripts
            WHERE session = ? AND last NOTNULL ORDER BY is_subagent DESC, last"""
        texts, are_subagents, firsts, lasts = zip(*self._db.rows(query, key), strict=True)
        (kind, _, session_id), get = key_from(key).partition(":"), json.loads(texts[-1]).get
        title = None if are_subagents[-1] else get("title") or get("name")
        place = _path(get("project")), _path(get("folder")), get("branch")
        query = "SELECT DISTINCT run FROM transcripts t JOIN participants p ON p.transcript = t.id"
        runs = tuple(self._db.column(f"{query} WHERE session = ? ORDER BY run", key))
        return RecordedSession(session_id, kind, title, *place, min(firsts), max(lasts), runs)

    def _sessions_in(self, run: Run) -> set[str]:
        """Returns the sessions that changed a run's tasks, and those of its list's teammates."""
        steps = [step for each in run.tasks for step in each.timeline]
        query, key = "SELECT session FROM transcripts WHERE", stored_key(run.origin.list_key)
        found = [self._db.value(f"{query} id = ?", each) for each in {s.transcript for s in steps}]
        if any(step.event.owner for step in steps):
            found += self._db.column(f"{query} member != 'null' AND list_key = ?", key)
        return set(filter(None, found))

    def _judged(self, spans: Spans, evidence: Evidence) -> Evidence:
        if evidence.check is None:
            return evidence
        return self._judge(frozenset(agent.session for agent in spans)).outcome(evidence)

    def _load_judge(self, sessions: frozenset[str]) -> Judge:
        agents = sorted(
            (a for each in sessions for a in self._agents(each).values()), key=attribution.rank
        )
        return Judge(attribution.in_order(record for agent in agents for record in agent.records))

    def _load_agents(self, session: str) -> dict[int, AgentWork]:
        """Returns the work of each transcript of a session, by the transcript's row id."""
        query = "SELECT id, key, details, member, is_subagent FROM transcripts WHERE session = ?"
        kind, agents = key_from(session).partition(":")[0], {}
        for row_id, key, details, member, is_subagent in self._db.run(query, session):
            source = WorkSource(kind, _path(json.loads(details).get("home")), key_from(key))
            agents[row_id] = AgentWork(source, session, json.loads(member), bool(is_subagent))
            self._load_work(row_id, agents[row_id])
        return agents

    def _load_work(self, transcript: int, agent: AgentWork) -> None:
        query = "SELECT content, source, last, is_outdated FROM work WHERE transcript = ?"
        stored = self._db.rows(f"{query} ORDER BY rowid", transcript)
        agent.copied_until = max((e[2] for e in stored if e[1] == "repeat"), default=-inf)
        rows = [row for text, source, *_ in stored if source != "tree" for row in json.loads(text)]
        if any(is_outdated for *_, is_outdated in stored):
            # Rows from older rules may lie before or after those that were read again.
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


def session_key(kind: str, session: str) -> str:
    return stored_key(f"{kind}:{session}")


def transcript_id(db: Connection, key: str) -> int:
    """Returns the row id of a transcript, which is added if it is new."""
    known = db.value("SELECT id FROM transcripts WHERE key = ?", key := stored_key(key))
    return int(known or db.run("INSERT INTO transcripts (key) VALUES (?)", key).lastrowid or 0)


def add_rows(
    db: Connection, transcript: int, rows: list[Any], source: str, is_outdated: bool = False
) -> None:
    if times := [row[2] for row in rows]:
        values = transcript, min(times), max(times), source, to_json(rows), is_outdated
        db.run("INSERT INTO work VALUES (?, ?, ?, ?, ?, ?)", *values)


def tree_work(db: Connection, key: str) -> list[WorkRecord]:
    query = "SELECT content FROM work JOIN transcripts t ON t.id = transcript"
    texts = db.column(f"{query} WHERE t.key = ? AND source = 'tree'", stored_key(key))
    return [from_row(row) for text in texts for row in json.loads(text)]


def add_tree_work(db: Connection, key: str, records: Sequence[WorkRecord]) -> None:
    transcript = transcript_id(db, key)
    latest = {attribution.identity(each): to_row(each) for each in (*tree_work(db, key), *records)}
    db.run("DELETE FROM work WHERE transcript = ? AND source = 'tree'", transcript)
    add_rows(db, transcript, list(latest.values()), "tree")


def _path(text: str | None) -> Path | None:
    return Path(text) if text else None
