"""Creates history's tables, and converts those of an earlier format.

Formats 1 and 2 held finished runs, and no facts. Each of their tasks becomes one fact that names
its run, so every run comes out whole and with its id, even if its transcripts are gone.
"""

import heapq
import json
import os
from collections import defaultdict
from pathlib import Path
from typing import Any

from taskpanel.agents.events import AgentEvent, PlanSet, TaskChanged, TasksListed
from taskpanel.history import cache
from taskpanel.history.connection import Connection
from taskpanel.history.facts import Fact, FactWriter, Migrated, imported_from, stored_key, to_json
from taskpanel.history.model import FORMAT_VERSION, SLACK_SECONDS, Event, Origin, Removal, Step
from taskpanel.tasks.reading import task_from

_SCHEMA = """
CREATE TABLE state (
    -- Nothing up to this moment is imported, because it was cleared or has expired.
    forgotten_until REAL NOT NULL,
    last_run_id INTEGER NOT NULL DEFAULT 0,
    pruned_at REAL NOT NULL DEFAULT 0,
    -- An earlier format had imported transcripts up to this moment.
    migrated_until REAL NOT NULL DEFAULT 0,
    is_migration_checked INTEGER NOT NULL DEFAULT 0,
    -- A reading of the clock, and the last one that a later reading confirmed.
    clock_read REAL NOT NULL DEFAULT 0,
    clock_confirmed REAL NOT NULL DEFAULT 0
);
CREATE TABLE lists (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    origin TEXT NOT NULL,
    -- The latest moment at which it was observed, and at which all its ids were.
    observed_at REAL NOT NULL DEFAULT 0,
    listed_at REAL NOT NULL DEFAULT 0,
    -- The time of the oldest fact that its cached runs lack, or null.
    stale_since REAL,
    -- 2: it has new facts. 1: its facts may have to move. 0: its routes are up to date.
    needs_routing INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX stale_lists ON lists (stale_since) WHERE stale_since NOTNULL;
CREATE INDEX lists_to_route ON lists (needs_routing) WHERE needs_routing > 0;
CREATE TABLE origins (id INTEGER PRIMARY KEY, origin TEXT NOT NULL UNIQUE);
CREATE TABLE facts (
    id INTEGER PRIMARY KEY,
    -- Of two facts with one identity, the one with the higher rank is kept.
    identity INTEGER NOT NULL UNIQUE,
    rank REAL NOT NULL,
    list INTEGER NOT NULL,
    at REAL NOT NULL,
    fold_order REAL NOT NULL,
    kind TEXT NOT NULL,
    content TEXT NOT NULL,
    origin INTEGER NOT NULL,
    transcript INTEGER,
    label INTEGER,
    may_move INTEGER NOT NULL,
    run_id INTEGER,
    -- Older rules made it, and its transcript is being read again.
    is_outdated INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX facts_by_list ON facts (list);
CREATE INDEX facts_by_label ON facts (label, at) WHERE label NOTNULL;
CREATE INDEX facts_by_transcript ON facts (transcript, at) WHERE transcript NOTNULL;
CREATE INDEX observed_facts ON facts (at) WHERE kind = 'observed';
CREATE INDEX ticked_facts ON facts (list, at) WHERE kind = 'ticked';
CREATE TABLE transcripts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    key TEXT NOT NULL UNIQUE,
    stamp TEXT,
    cursor TEXT NOT NULL DEFAULT 'null',
    consumed INTEGER NOT NULL DEFAULT 0,
    fold_order REAL NOT NULL DEFAULT 0,
    -- The runs that were migrated already hold its tasks up to this moment.
    migrated_until REAL NOT NULL DEFAULT 0,
    session TEXT,
    is_subagent INTEGER NOT NULL DEFAULT 0,
    member TEXT NOT NULL DEFAULT 'null',
    list_key TEXT,
    started REAL NOT NULL DEFAULT 0,
    -- What no query searches, as JSON: its home, title, name, project, folder and branch.
    details TEXT NOT NULL DEFAULT '{}',
    -- The times of its first and last work.
    first REAL,
    last REAL,
    -- The version of our rules that read it.
    rules TEXT
);
CREATE INDEX transcripts_by_session ON transcripts (session, last);
CREATE INDEX transcripts_by_time ON transcripts (last) WHERE last NOTNULL;
CREATE INDEX members_by_list ON transcripts (list_key) WHERE member != 'null';
CREATE TABLE work (
    transcript INTEGER NOT NULL,
    first REAL NOT NULL,
    last REAL NOT NULL,
    -- 'read', 'repeat' for what a fork copied, or 'tree' for what the working tree showed.
    source TEXT NOT NULL,
    -- A JSON list of rows. Each begins with a kind, an id and a time.
    content TEXT NOT NULL,
    is_outdated INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX work_by_transcript ON work (transcript, last);
-- The calls in which an agent ran taskpanel, by a command or by MCP.
CREATE TABLE own_calls (
    ended REAL NOT NULL,
    started REAL NOT NULL,
    transcript INTEGER NOT NULL,
    PRIMARY KEY (ended, started, transcript)
) WITHOUT ROWID;

-- The other tables are a cache. They can be emptied and made again from the facts.
CREATE TABLE routes (
    fact INTEGER PRIMARY KEY,
    source INTEGER NOT NULL,
    target INTEGER NOT NULL
);
CREATE INDEX routes_by_source ON routes (source);
CREATE INDEX routes_by_target ON routes (target);
CREATE TABLE runs (
    -- It is null for a run that is not shown.
    id INTEGER UNIQUE,
    list INTEGER NOT NULL,
    first_seen REAL NOT NULL,
    last_seen REAL NOT NULL,
    ended REAL,
    is_imported INTEGER NOT NULL,
    done INTEGER NOT NULL,
    total INTEGER NOT NULL,
    origin TEXT NOT NULL,
    facts TEXT NOT NULL,
    tasks TEXT NOT NULL
);
CREATE INDEX runs_by_list ON runs (list, first_seen);
CREATE INDEX runs_by_time ON runs (last_seen);
-- The transcripts that changed a run's tasks, with their first start and last change.
CREATE TABLE participants (
    list INTEGER NOT NULL,
    run INTEGER NOT NULL,
    transcript INTEGER NOT NULL,
    started REAL,
    last REAL NOT NULL
);
CREATE INDEX participants_by_list ON participants (list);
CREATE INDEX participants_by_transcript ON participants (transcript)
"""
_FORMAT_3_AS_4 = """
ALTER TABLE state ADD clock_read REAL NOT NULL DEFAULT 0;
ALTER TABLE state ADD clock_confirmed REAL NOT NULL DEFAULT 0;
ALTER TABLE facts ADD is_outdated INTEGER NOT NULL DEFAULT 0;
CREATE INDEX ticked_facts ON facts (list, at) WHERE kind = 'ticked';
ALTER TABLE transcripts RENAME about TO details;
ALTER TABLE transcripts ADD rules TEXT;
ALTER TABLE work ADD is_outdated INTEGER NOT NULL DEFAULT 0;
UPDATE work SET source = 'read', is_outdated = 1 WHERE source = 'migrated';
UPDATE state SET clock_read = pruned_at, clock_confirmed = pruned_at;
UPDATE lists SET stale_since = 0
"""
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


def create(db: Connection, forgotten_until: float) -> None:
    _run_all(db, _SCHEMA)
    db.run("INSERT INTO state (forgotten_until) VALUES (?)", forgotten_until)
    db.run(f"PRAGMA user_version = {FORMAT_VERSION}")


def migrate(db: Connection, version: int, written_at: float) -> None:
    """Converts a database of format `version` to the current one, in the caller's transaction.

    So a failure leaves the old format. `written_at` is the time at which the old file last changed.
    """
    subjects = _from_format_3(db) if version == 3 else _from_format_1_or_2(db, version, written_at)
    cache.refresh(db)
    # The old file is kept unless each of its runs has come out with its id and all its subjects.
    for run, wanted in subjects.items():
        for each in cache.tasks_of(db, run):
            wanted -= {each.task.subject, *each.former_subjects}
    db.run("UPDATE state SET is_migration_checked = ?", not any(subjects.values()))
    # Format 2 filed a run under its session's id if it had to guess the list.
    guessed = "SELECT id FROM origins WHERE origin LIKE '%,true]'"
    db.run(f"UPDATE facts SET may_move = 1 WHERE kind = 'migrated' AND origin IN ({guessed})")


def _run_all(db: Connection, script: str) -> None:
    """Runs SQL statements. `executescript` would commit the caller's transaction first."""
    for statement in script.split(";\n"):
        db.run(statement)


def _from_format_3(db: Connection) -> dict[int, set[str]]:
    """Converts format 3, which held a task as an object. Returns the subjects of each run."""
    query = "SELECT r.id, tasks FROM runs r JOIN lists l ON l.id = list WHERE stale_since IS NULL"
    subjects = {run: {t[0]["subject"] for t in json.loads(text)} for run, text in db.run(query)}
    _run_all(db, _FORMAT_3_AS_4)
    for row, kind, text in db.rows("SELECT id, kind, content FROM facts"):
        values = json.loads(text)
        if kind in ("observed", "gone", "migrated"):
            values[0] = task_from(values[0])
        elif kind in ("planned", "ticked"):
            values = [list(map(task_from, v)) if isinstance(v, list) else v for v in values]
        db.run("UPDATE facts SET content = ? WHERE id = ?", to_json(values), row)
    db.run(f"PRAGMA user_version = {FORMAT_VERSION}")
    return subjects


def _from_format_1_or_2(db: Connection, version: int, written_at: float) -> dict[int, set[str]]:
    """Turns the runs of format 1 or 2 into facts. Returns the subjects of each run."""
    if version == 1:
        _run_all(db, _FORMAT_1_AS_2)
    last_run = db.value("SELECT max(seq) FROM sqlite_sequence WHERE name = 'runs'")
    if version == 1 and last_run and not db.row("SELECT 1 FROM runs WHERE id = 1"):
        # Format 1 did not note when it was cleared. It was before the oldest run that is left.
        db.run("INSERT INTO forgotten SELECT ifnull(min(first_seen), ?) FROM runs", written_at)
    for index in db.column("SELECT name FROM sqlite_master WHERE type = 'index' AND sql NOTNULL"):
        db.run(f"DROP INDEX {index}")
    for table in _OLD_TABLES:
        db.run(f"ALTER TABLE {table} RENAME TO old_{table}")
    db.run("CREATE INDEX old_events_by_run ON old_events (run)")
    db.run("CREATE INDEX old_events_by_transcript ON old_events (transcript, at)")
    create(db, db.value("SELECT ifnull(max(until), 0) FROM old_forgotten"))
    db.run("UPDATE state SET last_run_id = ?", last_run or 0)
    _migrate_transcripts(db)
    _migrate_runs(db)
    _migrate_unsettled_changes(db)
    subjects = defaultdict(set)
    for run, record in db.run("SELECT run, record FROM old_tasks WHERE NOT placeholder"):
        subjects[run].add(json.loads(record)["subject"])
    for table in _OLD_TABLES:
        db.run(f"DROP TABLE old_{table}")
    return subjects


def _migrate_runs(db: Connection) -> None:
    runs = "SELECT id, first_seen, last_seen, is_told, name, path, restorable, key, about"
    events = "SELECT task, at, status, owner, witnessed, transcript, stepped FROM old_events"
    tasks = "SELECT id, record, version, gone, is_deleted, former_subjects FROM old_tasks"
    for run, first_seen, last_seen, is_imported, *where in db.rows(f"{runs} FROM old_runs"):
        timelines = defaultdict(list)
        rows = db.rows(f"{events} WHERE run = ? ORDER BY rowid", run)
        for task_id, at, status, owner, witnessed, transcript, stepped in rows:
            event = Event(at, status, json.loads(owner), bool(witnessed))
            timelines[task_id].append(Step(event, transcript, stepped))
        origin, of_run = _origin(*where), (run, first_seen, last_seen, bool(is_imported))
        writer = FactWriter(db, origin)
        for task_id, text, version, gone, how, former in db.rows(f"{tasks} WHERE run = ?", run):
            task, timeline = task_from(json.loads(text)), _each_change_once(timelines[task_id])
            old = Migrated(task, timeline, gone, _REMOVALS[how], json.loads(former), *of_run)
            at = min(version, last_seen)
            writer.add(f"migrated {run} {task_id}", Fact(old, at, at, origin))


def _each_change_once(steps: list[Step]) -> list[Step]:
    """Returns a task's timeline without duplicate changes.

    Format 2 could hold a change twice: as a panel saw it, and as a transcript recorded it.
    """
    observed = [step for step in steps if step.transcript is None]
    imported, stepped = [], 0.0
    for event, transcript, _ in steps:
        if transcript is None:
            continue
        alike = (step for step in observed if step.event[1:3] == event[1:3])
        distances = {step: abs(step.event.at - event.at) for step in alike}
        twin = min(distances, key=distances.__getitem__, default=None)
        if twin and distances[twin] <= SLACK_SECONDS:
            observed.remove(twin)
            # Only the panel knew whether the clock had jumped.
            event, stepped = event if event.witnessed else twin.event, twin.clock_jumps
        imported.append(Step(event, transcript, stepped))
    return list(heapq.merge(imported, observed, key=lambda step: step.event.at - step.clock_jumps))


def _migrate_transcripts(db: Connection) -> None:
    """Copies the transcripts' rows and work, but no read positions, so each is read again."""
    query = """SELECT id, key, session, member, is_subagent, list, until, about FROM old_transcripts
        LEFT JOIN (SELECT transcript, max(at) AS until, about FROM old_changes GROUP BY transcript)
        ON transcript = id"""
    insert = """INSERT INTO transcripts (id, key, session, member, is_subagent, list_key, details,
        migrated_until) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"""
    for *same, list_key, until, about in db.rows(query):
        known = json.loads(about)[1] if about else {}
        details = to_json(known | {"name": known.get("agent_name")})
        db.run(insert, *same, list_key and stored_key(os.fsdecode(list_key)), details, until or 0)
    db.run("UPDATE state SET migrated_until = (SELECT ifnull(max(at), 0) FROM old_changes)")
    for transcript, first, last, replies, edits in db.run("SELECT * FROM old_work"):
        rows = [["reply", *each] for each in json.loads(replies)]
        # Format 2 did not record whether these edits were checked.
        rows += [["edit", key, at, path, 0, 0, False] for key, at, path in json.loads(edits)]
        insert = "INSERT INTO work VALUES (?, ?, ?, 'read', ?, 1)"
        db.run(insert, transcript, first, last, to_json(rows))
    span = "SELECT min(first), max(last) FROM work WHERE transcript = transcripts.id"
    db.run(f"UPDATE transcripts SET (first, last) = ({span})")


def _migrate_unsettled_changes(db: Connection) -> None:
    """Stores as facts the changes that an interrupted import had read, but put in no run."""
    query = """SELECT c.id, transcript, turn, at, body, about, is_guess, name, path, restorable, key
        FROM old_changes c JOIN old_lists l ON l.key = c.list WHERE at >= unsettled_since
        AND at > ifnull((SELECT max(at) FROM old_events WHERE transcript = c.transcript), 0)"""
    for event_id, transcript, order, at, body, about, is_guess, *where in db.rows(query):
        origin = _origin(*where, json.dumps(json.loads(about)[1]))
        writer = FactWriter(db, origin, transcript)
        for key, content in imported_from(_event(event_id, at, *json.loads(body))):
            writer.add_imported(key, Fact(content, at, order, origin), False, is_guess)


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
