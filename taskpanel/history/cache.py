"""Caches the computed runs in the database, so that only lists with new facts are recomputed."""

import json
from collections.abc import Callable, Iterator, Sequence
from math import inf
from pathlib import Path
from time import monotonic

from taskpanel.history import facts, routing
from taskpanel.history.connection import Connection
from taskpanel.history.facts import Fact, Observed, Present, to_json
from taskpanel.history.fold import TICK_SECONDS, fold
from taskpanel.history.model import SLACK_SECONDS, Outcome, RecordedTask, Run
from taskpanel.history.runs import FoldedRun
from taskpanel.tasks.source import RESET_SECONDS

# An agent's call of taskpanel is taken to last no longer than this.
_LONGEST_CALL_SECONDS = 3600
_TO_ROUTE = "SELECT id FROM lists WHERE needs_routing > 0"
# The oldest come first, so that run ids mostly follow time.
_TO_FOLD = "SELECT id FROM lists WHERE stale_since NOTNULL ORDER BY stale_since, id"
# An imported run can be older than one with a lower id.
NEWEST_FIRST = "AND id NOTNULL ORDER BY first_seen DESC, id DESC"


def is_stale(db: Connection) -> bool:
    return bool(db.value(_TO_ROUTE) or db.value(_TO_FOLD))


def refresh(db: Connection, now: Callable[[], float] = monotonic, seconds: float = inf) -> bool:
    """Recomputes the runs of out-of-date lists, and returns whether none is left.

    It does at least one list, and goes on for at most `seconds`. Call it in a write transaction.
    """
    deadline = now() + seconds
    if db.value(f"{_TO_ROUTE} AND needs_routing > 1"):
        routing.mark_affected(db)
    while True:
        if list_id := db.value(_TO_ROUTE):
            routing.route(db, list_id)
        elif list_id := db.value(_TO_FOLD):
            _fold_list(db, list_id)
        else:
            return True
        if now() >= deadline:
            return not is_stale(db)


def drop(db: Connection) -> None:
    """Empties the cache. The next refresh makes the same runs again, with the same ids."""
    for table in ("routes", "runs", "participants"):
        db.run(f"DELETE FROM {table}")
    db.run("UPDATE lists SET stale_since = 0, needs_routing = 1")


def _fold_list(db: Connection, list_id: int) -> None:
    found = [_with_caller(db, fact) for fact in facts.routed_facts(db, list_id)]
    db.run("DELETE FROM runs WHERE list = ?", list_id)
    db.run("DELETE FROM participants WHERE list = ?", list_id)
    for run in fold(found, facts.origin_of_list(db, list_id)):
        _store(db, list_id, run)
    db.run("UPDATE lists SET stale_since = NULL WHERE id = ?", list_id)


def _with_caller(db: Connection, fact: Fact) -> Fact:
    """Credits a CLI or MCP edit to an agent, if it alone ran taskpanel then."""
    if not (isinstance(seen := fact.content, Observed) and seen.how == "edited" and seen.is_exact):
        return fact
    query = "SELECT transcript, ended FROM own_calls WHERE ended BETWEEN ? AND ? AND started <= ?"
    calls = db.rows(query, fact.at - TICK_SECONDS, fact.at + _LONGEST_CALL_SECONDS, fact.at)
    # A call that ended much later was probably waiting for permission meanwhile.
    callers = {transcript for transcript, ended in calls if ended - fact.at <= SLACK_SECONDS}
    callers = callers or {transcript for transcript, _ in calls}
    if len(callers) != 1:
        return fact
    session, text = db.row("SELECT session, details FROM transcripts WHERE id = ?", *callers)
    known, kind = json.loads(text), facts.key_from(session).partition(":")[0]
    project = Path(known["project"]) if known.get("project") else None
    origin = fact.origin._replace(kind=kind, project=project, branch=known.get("branch"))
    return fact._replace(transcript=callers.pop(), origin=origin)


def _store(db: Connection, list_id: int, run: FoldedRun) -> None:
    run_id = (run.id or _new_id(db, run.facts)) if run.tasks else None
    counted = [e.task for e in run.tasks if not (e.deleted or e.task.other_status)]
    counts = sum(task.is_completed for task in counted), len(counted)
    values = run_id, list_id, run.first_seen, run.last_seen, run.ended, run.is_imported, *counts
    texts = map(to_json, (run.origin, [f.row for f in run.facts], [t[:-1] for t in run.tasks]))
    db.run("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", *values, *texts)
    started: dict[int, float] = {}
    last: dict[int, float] = {}
    for event, transcript, _ in (step for each in run.tasks for step in each.timeline):
        if transcript is not None:
            last[transcript] = max(last.get(transcript, event.at), event.at)
            if event.status == "in_progress":
                started[transcript] = min(started.get(transcript, event.at), event.at)
    rows = [(list_id, run_id, each, started.get(each), at) for each, at in last.items()]
    db.executemany("INSERT INTO participants VALUES (?, ?, ?, ?, ?)", rows)


def _new_id(db: Connection, own: Sequence[Fact]) -> int:
    """Returns the next run id, and stores it on the run's first fact about a task."""
    db.run("UPDATE state SET last_run_id = last_run_id + 1")
    run_id: int = db.value("SELECT last_run_id FROM state")
    first = next((fact for fact in own if not isinstance(fact.content, Present)), own[0])
    db.run("UPDATE facts SET run_id = ? WHERE id = ?", run_id, first.row)
    return run_id


def select_runs(db: Connection, now: float, condition: str, value: float) -> Iterator[Run]:
    """Yields the runs that meet an SQL condition, whose one `?` is `value`, the newest first."""
    query = "SELECT id, origin, first_seen, last_seen, ended, is_imported, done, total FROM runs"
    rows = db.run(f"{query} WHERE {condition} {NEWEST_FIRST}", value)
    for run_id, text, first_seen, last_seen, ended, is_imported, done, total in rows:
        origin = facts.origin_from(text)
        # Nothing ever empties a plan, and a reset leaves no record in a transcript.
        is_over = not origin.restorable or (is_imported and now - last_seen >= RESET_SECONDS)
        outcome: Outcome = "open" if ended is None else "unfinished"
        if done == total > 0 and (ended is not None or is_over):
            outcome = "completed"
        yield Run(run_id, origin, first_seen, last_seen, outcome, done, total)


def tasks_of(db: Connection, run_id: int | None) -> list[RecordedTask]:
    text = db.value("SELECT tasks FROM runs WHERE id = ?", run_id)
    return facts.from_json(text or "[]", list[RecordedTask])
