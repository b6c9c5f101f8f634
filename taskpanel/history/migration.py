"""Turns a history of format 1 or 2 into facts. Those formats held finished runs, and no facts.

Each old task becomes one fact that names its run, so every run comes out whole and with its id,
even if its transcripts are gone. Transcripts are read again for their evidence, but the changes
of tasks that format 2 had already imported are skipped.
"""

import heapq
import json
import os
import sqlite3
from collections import defaultdict
from pathlib import Path
from typing import Any

from taskpanel.agents.events import AgentEvent, PlanSet, TaskChanged, TasksListed
from taskpanel.history import cache, tables
from taskpanel.history.facts import Migrated, Removal, Step, imported_from
from taskpanel.history.model import SLACK_SECONDS, Event, Origin
from taskpanel.history.tables import FactWriter, compact
from taskpanel.tasks.reading import task_from
from taskpanel.work.records import Edited, to_row

# Format 1 lacks these columns and tables of format 2, of which only what is read below is added.
_FORMAT_1_AS_2 = """
ALTER TABLE runs ADD key BLOB;
ALTER TABLE runs ADD about TEXT NOT NULL DEFAULT '{}';
ALTER TABLE runs ADD is_told INTEGER NOT NULL DEFAULT 0;
UPDATE runs SET key = path;
-- Format 1 knew the plans of one tool only, by their files.
UPDATE runs SET key = CAST('claude:' || CAST(name AS TEXT) AS BLOB),
    about = '{"kind": "claude", "is_generated": true}' WHERE NOT restorable
    AND (CAST(path AS TEXT) LIKE '%.jsonl' OR CAST(path AS TEXT) LIKE '%-agent-%.json');
ALTER TABLE tasks ADD is_deleted INTEGER NOT NULL DEFAULT 0;
ALTER TABLE tasks ADD former_subjects TEXT NOT NULL DEFAULT '[]';
ALTER TABLE events ADD stepped REAL NOT NULL DEFAULT 0;
ALTER TABLE events ADD transcript INTEGER;
CREATE TABLE transcripts (id, key, stamp, updated, session, member, is_subagent, list);
CREATE TABLE lists (key, path, name, restorable, is_guess, unsettled_since);
CREATE TABLE changes (id, list, transcript, turn, at, body, about);
CREATE TABLE work (transcript, first, last, replies, edits);
CREATE TABLE forgotten (until)
"""
_OLD_TABLES = ("events", "tasks", "runs", "work", "changes", "lists", "transcripts", "forgotten")
_REMOVALS: tuple[Removal, ...] = ("vanished", "deleted", "undone")


def migrate(db: sqlite3.Connection, version: int, written_at: float) -> None:
    """Converts a database of format `version` to the current one, in the caller's transaction.

    So a failure leaves the old format. `written_at` is the time at which the old file last changed.
    """
    for statement in _FORMAT_1_AS_2.split(";\n") if version == 1 else ():
        db.execute(statement)
    last_run = db.execute("SELECT max(seq) FROM sqlite_sequence WHERE name = 'runs'").fetchone()[0]
    if version == 1 and last_run and not db.execute("SELECT 1 FROM runs WHERE id = 1").fetchone():
        # Format 1 did not note when it was cleared. It was before the oldest run that is left.
        query = "INSERT INTO forgotten SELECT ifnull(min(first_seen), ?) FROM runs"
        db.execute(query, (written_at,))
    query = "SELECT name FROM sqlite_master WHERE type = 'index' AND sql NOTNULL"
    for (index,) in db.execute(query).fetchall():
        db.execute(f"DROP INDEX {index}")
    for table in _OLD_TABLES:
        db.execute(f"ALTER TABLE {table} RENAME TO old_{table}")
    db.execute("CREATE INDEX old_events_by_run ON old_events (run)")
    db.execute("CREATE INDEX old_events_by_transcript ON old_events (transcript, at)")
    tables.create(db, db.execute("SELECT ifnull(max(until), 0) FROM old_forgotten").fetchone()[0])
    db.execute("UPDATE state SET last_run_id = ?", (last_run or 0,))
    _migrate_transcripts(db)
    _migrate_runs(db)
    _migrate_unsettled_changes(db)
    cache.refresh(db)
    db.execute("UPDATE state SET is_migration_checked = ?", (_has_every_task(db),))
    for table in _OLD_TABLES:
        db.execute(f"DROP TABLE old_{table}")


def _migrate_runs(db: sqlite3.Connection) -> None:
    query = "SELECT id, first_seen, last_seen, is_told, name, path, restorable, key, about"
    for run, first_seen, last_seen, is_imported, *where in db.execute(
        f"{query} FROM old_runs"
    ).fetchall():
        timelines = defaultdict(list)
        for task_id, at, status, owner, witnessed, transcript, stepped in db.execute(
            "SELECT task, at, status, owner, witnessed, transcript, stepped FROM old_events"
            " WHERE run = ? ORDER BY rowid",
            (run,),
        ):
            event = Event(at, status, json.loads(owner), bool(witnessed))
            timelines[task_id].append(Step(event, transcript, stepped))
        writer = FactWriter(db, _origin(*where))
        for task_id, record, version, gone, is_deleted, former in db.execute(
            "SELECT id, record, version, gone, is_deleted, former_subjects FROM old_tasks"
            " WHERE run = ?",
            (run,),
        ).fetchall():
            task = Migrated(
                task_from(json.loads(record)),
                _each_change_once(timelines[task_id]),
                *(gone, _REMOVALS[is_deleted], json.loads(former)),
                *(run, first_seen, last_seen, bool(is_imported)),
            )
            at = min(version, last_seen)
            writer.add(tables.new_fact(f"migrated {run} {task_id}", at, task), at)


def _each_change_once(steps: list[Step]) -> list[Step]:
    """Returns a task's timeline without duplicate changes.

    Format 2 could hold a change twice: as a panel saw it, and as a transcript recorded it.
    """
    observed = [step for step in steps if step.transcript is None]
    imported, stepped = [], 0.0
    for event, transcript, _ in steps:
        if transcript is None:
            continue
        distances = {
            step: abs(step.event.at - event.at)
            for step in observed
            if (step.event.status, step.event.owner) == (event.status, event.owner)
        }
        twin = min(distances, key=distances.__getitem__, default=None)
        if twin and distances[twin] <= SLACK_SECONDS:
            observed.remove(twin)
            # Only the panel knew whether the clock had been stepped.
            stepped = twin.stepped
            imported.append(Step(event if event.witnessed else twin.event, transcript, stepped))
        else:
            imported.append(Step(event, transcript, stepped))
    return list(heapq.merge(imported, observed, key=lambda step: step.event.at - step.stepped))


def _migrate_transcripts(db: sqlite3.Connection) -> None:
    """Copies the transcripts' rows and work, but no read positions, so each is read again."""
    last_changes: dict[int, tuple[float, str]] = {}
    query = "SELECT transcript, max(at), about FROM old_changes GROUP BY transcript"
    for transcript, at, about in db.execute(query):
        last_changes[transcript] = at, about
    query = "SELECT id, key, session, member, is_subagent, list FROM old_transcripts"
    for row_id, key, session, member, is_subagent, list_key in db.execute(query).fetchall():
        until, text = last_changes.get(row_id, (0.0, "[false, {}]"))
        known = json.loads(text)[1]
        about = tables.About(None, None, *map(known.get, ("agent_name", "project", "branch")))
        db.execute(
            "INSERT INTO transcripts (id, key, session, member, is_subagent, list_key, about,"
            " migrated_until) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (
                *(row_id, key, session, member, is_subagent),
                list_key and tables.stored_key(os.fsdecode(list_key)),
                *(compact(about._asdict()), until),
            ),
        )
    db.execute("UPDATE state SET migrated_until = (SELECT ifnull(max(at), 0) FROM old_changes)")
    for transcript, first, last, replies, edits in db.execute("SELECT * FROM old_work"):
        rows = [["reply", *each] for each in json.loads(replies)]
        # Nothing tells whether these edits were checked.
        rows += [to_row(Edited(key, at, path, 0, 0, False)) for key, at, path in json.loads(edits)]
        values = transcript, first, last, compact(rows)
        db.execute("INSERT INTO work VALUES (?, ?, ?, 'migrated', ?)", values)
    db.execute(
        "UPDATE transcripts SET (first, last) ="
        " (SELECT min(first), max(last) FROM work WHERE transcript = transcripts.id)"
    )


def _migrate_unsettled_changes(db: sqlite3.Connection) -> None:
    """Stores as facts the changes that an interrupted import had read, but put in no run."""
    for event_id, transcript, order, at, body, about, is_guess, *where in db.execute(
        """SELECT c.id, transcript, turn, at, body, about, is_guess, name, path, restorable, key
        FROM old_changes c JOIN old_lists l ON l.key = c.list
        WHERE at >= unsettled_since AND at > ifnull((
            SELECT max(at) FROM old_events WHERE transcript = c.transcript), 0)"""
    ).fetchall():
        origin = _origin(*where, json.dumps(json.loads(about)[1]))
        writer = FactWriter(db, origin, transcript)
        for key, content in imported_from(_event(event_id, at, *json.loads(body))):
            writer.add(tables.imported_fact(origin, key, at, content, False, is_guess), order)


def _event(event_id: str, at: float, kind: str, *values: Any) -> AgentEvent:
    if kind == "plan":
        return PlanSet(event_id, at, [task_from(each) for each in values[0]])
    return (TaskChanged if kind == "task" else TasksListed)(event_id, at, *values)


def _origin(*row: Any) -> Origin:
    name, path, restorable, key, about = row
    known = json.loads(about)
    if "project" in known:
        known["project"] = Path(known["project"])
    origin = Origin(os.fsdecode(name), Path(os.fsdecode(path)), bool(restorable), os.fsdecode(key))
    return origin._replace(**known)


def _has_every_task(db: sqlite3.Connection) -> bool:
    """Whether each old run came out of the migration with its id and all of its subjects."""
    subjects = defaultdict(set)
    for run, record in db.execute("SELECT run, record FROM old_tasks WHERE NOT placeholder"):
        subjects[run].add(json.loads(record)["subject"])
    for run, wanted in subjects.items():
        for each in cache.tasks_of(db, run):
            wanted -= {each.task.subject, *each.former_subjects}
    return not any(subjects.values())
