"""Caches the computed runs in the database, so that only lists with new facts are recomputed."""

import json
import sqlite3
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from taskpanel.history import routing
from taskpanel.history.facts import (
    Fact,
    Observed,
    Present,
    from_json,
    key_from,
    list_id_of,
    origin_from,
    origin_of_list,
    routed_facts,
    to_json,
)
from taskpanel.history.fold import TICK_SECONDS, fold
from taskpanel.history.model import SLACK_SECONDS, Outcome, Run
from taskpanel.history.runs import FoldedRun, FoldedTask
from taskpanel.tasks.source import RESET_SECONDS

# An agent's call of taskpanel is taken to last no longer than this.
_LONGEST_CALL_SECONDS = 3600


def is_stale(db: sqlite3.Connection) -> bool:
    query = "SELECT 1 FROM lists WHERE stale_since NOTNULL UNION ALL"
    return bool(db.execute(f"{query} SELECT 1 FROM lists WHERE needs_routing > 0").fetchone())


def refresh(db: sqlite3.Connection, has_time: Callable[[], bool] = lambda: True) -> bool:
    """Recomputes the runs of out-of-date lists, and returns whether none is left.

    It does at least one list, and goes on while `has_time` allows. Call it in a write transaction.
    """
    if db.execute("SELECT 1 FROM lists WHERE needs_routing > 0 AND needs_routing > 1").fetchone():
        routing.mark_affected(db)
    while True:
        if row := db.execute("SELECT id FROM lists WHERE needs_routing > 0 LIMIT 1").fetchone():
            routing.route(db, row[0])
        # The oldest come first, so that run ids mostly follow time.
        elif row := db.execute(
            "SELECT id FROM lists WHERE stale_since NOTNULL ORDER BY stale_since, id LIMIT 1"
        ).fetchone():
            _fold_list(db, row[0])
        else:
            return True
        if not has_time():
            return not is_stale(db)


def drop(db: sqlite3.Connection) -> None:
    """Empties the cache. The next refresh makes the same runs again, with the same ids."""
    for table in ("routes", "runs", "participants"):
        db.execute(f"DELETE FROM {table}")
    db.execute("UPDATE lists SET stale_since = 0, needs_routing = 1")


def _fold_list(db: sqlite3.Connection, list_id: int) -> None:
    facts = [_with_caller(db, fact) for fact in routed_facts(db, list_id)]
    db.execute("DELETE FROM runs WHERE list = ?", (list_id,))
    db.execute("DELETE FROM participants WHERE list = ?", (list_id,))
    for run in fold(facts, origin_of_list(db, list_id)):
        _store(db, list_id, run)
    db.execute("UPDATE lists SET stale_since = NULL WHERE id = ?", (list_id,))


def _with_caller(db: sqlite3.Connection, fact: Fact) -> Fact:
    """Returns a CLI or MCP edit's fact credited to an agent, if it alone ran taskpanel then.

    Any other fact is returned unchanged.
    """
    if not (isinstance(seen := fact.content, Observed) and seen.how == "edited" and seen.is_exact):
        return fact
    calls = db.execute(
        "SELECT transcript, ended FROM own_calls WHERE ended BETWEEN ? AND ? AND started <= ?",
        (fact.at - TICK_SECONDS, fact.at + _LONGEST_CALL_SECONDS, fact.at),
    ).fetchall()
    # A call that ended much later was probably waiting for permission meanwhile.
    callers = {transcript for transcript, ended in calls if ended - fact.at <= SLACK_SECONDS}
    callers = callers or {transcript for transcript, _ in calls}
    if len(callers) != 1:
        return fact
    query = "SELECT id, session, details FROM transcripts WHERE id = ?"
    transcript, session, text = db.execute(query, (*callers,)).fetchone()
    known, kind = json.loads(text), key_from(session).partition(":")[0]
    project = Path(known["project"]) if known.get("project") else None
    origin = fact.origin._replace(kind=kind, project=project, branch=known.get("branch"))
    return fact._replace(transcript=transcript, origin=origin)


def _store(db: sqlite3.Connection, list_id: int, run: FoldedRun) -> None:
    run_id = (run.id or _new_id(db, run.facts)) if run.tasks else None
    counted = [e.task for e in run.tasks if not (e.is_deleted or e.task.other_status)]
    db.execute(
        "INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            *(run_id, list_id, run.first_seen, run.last_seen, run.ended, run.is_imported),
            *(sum(task.is_completed for task in counted), len(counted)),
            *map(to_json, (run.origin, [fact.row for fact in run.facts], run.tasks)),
        ),
    )
    started: dict[int, float] = {}
    last: dict[int, float] = {}
    for event, transcript, _ in (step for each in run.tasks for step in each.timeline):
        if transcript is not None and run_id:
            last[transcript] = max(last.get(transcript, event.at), event.at)
            if event.status == "in_progress":
                started[transcript] = min(started.get(transcript, event.at), event.at)
    rows = [(list_id, run_id, each, started.get(each), at) for each, at in last.items()]
    db.executemany("INSERT INTO participants VALUES (?, ?, ?, ?, ?)", rows)


def _new_id(db: sqlite3.Connection, facts: Sequence[Fact]) -> int:
    """Returns the next run id, and stores it on the run's first fact about a task."""
    db.execute("UPDATE state SET last_run_id = last_run_id + 1")
    run_id: int = db.execute("SELECT last_run_id FROM state").fetchone()[0]
    first = next((fact for fact in facts if not isinstance(fact.content, Present)), facts[0])
    db.execute("UPDATE facts SET run_id = ? WHERE id = ?", (run_id, first.row))
    return run_id


def select_runs(
    db: sqlite3.Connection, now: float, condition: str, value: float, limit: int | None = None
) -> list[Run]:
    """Returns the runs that meet an SQL condition, whose one `?` is `value`, the newest first.

    They are sorted by time, because an imported run can be older than one with a lower id.
    """
    rows = db.execute(
        "SELECT id, origin, first_seen, last_seen, ended, is_imported, done, total FROM runs"
        f" WHERE id NOTNULL AND {condition} ORDER BY first_seen DESC, id DESC LIMIT ?",
        (value, limit or -1),
    )
    return [_run(row, now) for row in rows]


def _run(row: Sequence[Any], now: float) -> Run:
    run_id, text, first_seen, last_seen, ended, is_imported, done, total = row
    origin = origin_from(text)
    # Nothing ever empties a plan, and a reset leaves no record in a transcript.
    ends_unobserved = not origin.restorable or (is_imported and now - last_seen >= RESET_SECONDS)
    outcome: Outcome = "open" if ended is None else "unfinished"
    if done == total > 0 and (ended is not None or ends_unobserved):
        outcome = "completed"
    return Run(run_id, origin, first_seen, last_seen, outcome, done, total)


def tasks_of(db: sqlite3.Connection, run_id: int | None) -> list[FoldedTask]:
    row = db.execute("SELECT tasks FROM runs WHERE id = ?", (run_id,)).fetchone()
    return from_json(row[0], list[FoldedTask]) if row else []


def latest_run(db: sqlite3.Connection, key: str) -> int | None:
    query = "SELECT id FROM runs WHERE list = ? AND id NOTNULL ORDER BY first_seen DESC, id DESC"
    return next((run_id for (run_id,) in db.execute(query, (list_id_of(db, key),))), None)
