"""Reads runs and their tasks out of history."""

import json
import os
import sqlite3
from collections import defaultdict
from typing import Any

from taskpanel.history.effort import efforts
from taskpanel.history.model import RESET_SECONDS, Effort, Event, Outcome, RecordedTask, Run
from taskpanel.history.moments import Moment, merged, spans
from taskpanel.history.rows import FINISHED, ORIGIN_COLUMNS, SET_ASIDE, UNDONE, origin_from
from taskpanel.tasks.ids import sort_key
from taskpanel.tasks.reading import task_from

# An unfinished task that went over two seconds before the rest was deleted, not lost with them.
DELETED = f"""((t.status NOT IN {FINISHED} OR t.is_deleted = {UNDONE}) AND t.gone IS NOT NULL
    AND (t.is_deleted OR t.gone < ifnull(r.ended - 2, 1e99)))"""
SHOWN_TASKS = "runs r JOIN tasks t ON t.run = r.id AND NOT t.placeholder"


def select_runs(
    db: sqlite3.Connection, now: float, condition: str, value: float, limit: int | None = None
) -> list[Run]:
    """The newest first. An imported run can be older than one with a lower id."""
    rows = db.execute(
        f"""SELECT r.id, first_seen, last_seen, ended, is_told,
            sum(NOT {DELETED} AND t.status = 'completed'),
            sum(NOT {DELETED} AND t.status != '{SET_ASIDE}'), {ORIGIN_COLUMNS}
        FROM {SHOWN_TASKS} WHERE r.id IN (
            SELECT id FROM runs r WHERE {condition}
            AND EXISTS (SELECT 1 FROM tasks WHERE run = r.id AND NOT placeholder)
            ORDER BY first_seen DESC, id DESC LIMIT ?
        ) GROUP BY r.id ORDER BY first_seen DESC, r.id DESC""",
        (value, limit or -1),
    )
    return [_run(row, now) for row in rows]


def _run(row: tuple[Any, ...], now: float) -> Run:
    run_id, first_seen, last_seen, ended, is_told, done, total, *where = row
    origin = origin_from(*where)
    # Nothing ever empties a plan, and a reset leaves no record in a transcript.
    ends_unseen = not origin.restorable or (is_told and now - last_seen >= RESET_SECONDS)
    outcome: Outcome = "open" if ended is None else "unfinished"
    if done == total > 0 and (ended is not None or ends_unseen):
        outcome = "completed"
    return Run(run_id, origin, first_seen, last_seen, outcome, done, total)


def select_tasks(db: sqlite3.Connection, run: int) -> list[RecordedTask]:
    moments: dict[str, list[Moment]] = defaultdict(list)
    for task_id, at, status, owner, witnessed, stepped, transcript in db.execute(
        "SELECT task, at, status, owner, witnessed, stepped, transcript FROM events"
        " WHERE run = ? ORDER BY rowid",
        (run,),
    ):
        event = Event(at, status, json.loads(owner), bool(witnessed))
        moments[task_id].append(Moment(event, stepped, transcript))
    rows = db.execute(
        f"SELECT t.id, gone, record, {DELETED}, former_subjects FROM {SHOWN_TASKS} WHERE r.id = ?",
        (run,),
    ).fetchall()
    timelines = {row[0]: merged(moments[row[0]]) for row in rows}
    query = "SELECT 1 FROM runs WHERE id = ? AND is_told AND NOT restorable"
    is_plan = db.execute(query, (run,)).fetchone() is not None
    spent = efforts(db, run, timelines, {row[0]: row[1] for row in rows}, is_plan)
    rows.sort(key=lambda row: sort_key(row[0]))
    if is_plan and not all(row[0].isdigit() for row in rows):
        # A tool that makes its ids up has no order but that of creation.
        rows.sort(key=lambda row: min((each.event.at for each in timelines[row[0]]), default=0))
    return [
        RecordedTask(
            task_from(json.loads(record)),
            tuple(each.event for each in timelines[task_id]),
            gone is not None,
            bool(deleted),
            list(spans(timelines[task_id])),
            spent.get(task_id, Effort()),
            tuple(json.loads(former)),
        )
        for task_id, gone, record, deleted, former in rows
    ]


def latest_run_with(db: sqlite3.Connection, key: str, task_id: str) -> int | None:
    row = db.execute(
        f"SELECT r.id FROM {SHOWN_TASKS} WHERE key = ? AND t.id = ?"
        " ORDER BY first_seen DESC, r.id DESC",
        (os.fsencode(key), task_id),
    ).fetchone()
    return row[0] if row else None


def latest_run(db: sqlite3.Connection, key: str) -> int | None:
    query = "SELECT id FROM runs WHERE key = ? ORDER BY first_seen DESC, id DESC"
    row = db.execute(query, (os.fsencode(key),)).fetchone()
    return row[0] if row else None


def subjects_present(db: sqlite3.Connection, run: int | None) -> dict[str, str]:
    rows = db.execute("SELECT id, record FROM tasks WHERE run = ? AND gone IS NULL", (run,))
    return {task_id: json.loads(record)["subject"] for task_id, record in rows}


def ids_deleted(db: sqlite3.Connection, run: int | None) -> set[str]:
    rows = db.execute("SELECT id FROM tasks WHERE run = ? AND is_deleted", (run,))
    return {task_id for (task_id,) in rows}
