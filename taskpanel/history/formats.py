"""The history file's formats. A new file takes every step, so each is run all the time.

Text from outside is stored as JSON or as a path's bytes: SQLite refuses half an emoji.
"""

import sqlite3

_FORMAT_1 = (
    """CREATE TABLE runs (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        path BLOB NOT NULL,
        name BLOB NOT NULL,
        restorable INTEGER NOT NULL,
        first_seen REAL NOT NULL,
        last_seen REAL NOT NULL,
        ended REAL
    )""",
    "CREATE INDEX runs_by_path ON runs (path, id)",
    """CREATE TABLE tasks (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        id TEXT NOT NULL,
        record TEXT NOT NULL,
        status TEXT NOT NULL,
        placeholder INTEGER NOT NULL,
        version REAL NOT NULL,
        gone REAL,
        PRIMARY KEY (run, id)
    )""",
    "CREATE INDEX tasks_present ON tasks (run, id) WHERE gone IS NULL",
    """CREATE TABLE events (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        task TEXT NOT NULL,
        at REAL NOT NULL,
        status TEXT NOT NULL,
        owner TEXT NOT NULL,
        witnessed INTEGER NOT NULL
    )""",
    "CREATE INDEX events_by_run ON events (run)",
)

# A panel "sees" a task, and a transcript "tells" of it.
_FORMAT_2 = (
    "ALTER TABLE runs ADD key BLOB NOT NULL DEFAULT x''",
    "ALTER TABLE runs ADD about TEXT NOT NULL DEFAULT '{}'",
    "ALTER TABLE runs ADD is_told INTEGER NOT NULL DEFAULT 0",
    # The last look's clock shift, and the sum of the clock's steps during the run.
    "ALTER TABLE runs ADD shift REAL",
    "ALTER TABLE runs ADD stepped REAL NOT NULL DEFAULT 0",
    "UPDATE runs SET key = path",
    # Format 1 knew the plans of one tool only, by their files.
    """UPDATE runs SET key = CAST('claude:' || CAST(name AS TEXT) AS BLOB),
        about = '{"kind": "claude", "is_generated": true}'
        WHERE NOT restorable
        AND (CAST(path AS TEXT) LIKE '%.jsonl' OR CAST(path AS TEXT) LIKE '%-agent-%.json')""",
    "DROP INDEX runs_by_path",
    "CREATE INDEX runs_by_key ON runs (key, first_seen)",
    "ALTER TABLE tasks ADD is_seen INTEGER NOT NULL DEFAULT 1",
    # Its id as told, a space, and the id of the first change that told of it.
    "ALTER TABLE tasks ADD told TEXT",
    "ALTER TABLE tasks ADD is_deleted INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE tasks ADD former_subjects TEXT NOT NULL DEFAULT '[]'",
    "CREATE INDEX tasks_told ON tasks (told) WHERE told NOTNULL",
    "CREATE INDEX tasks_seen ON tasks (version) WHERE is_seen",
    "ALTER TABLE events ADD stepped REAL NOT NULL DEFAULT 0",
    # Null for what a panel saw.
    "ALTER TABLE events ADD transcript INTEGER",
    "DROP INDEX events_by_run",
    "CREATE INDEX events_by_task ON events (run, task)",
    "CREATE INDEX events_by_transcript ON events (transcript) WHERE transcript IS NOT NULL",
    """CREATE TABLE transcripts (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        key TEXT NOT NULL UNIQUE,
        stamp TEXT,
        cursor TEXT NOT NULL DEFAULT 'null',
        consumed INTEGER NOT NULL DEFAULT 0,
        updated REAL NOT NULL DEFAULT 0,
        session TEXT,
        member TEXT NOT NULL DEFAULT 'null',
        is_subagent INTEGER NOT NULL DEFAULT 0,
        list BLOB,
        turn REAL NOT NULL DEFAULT 0,
        repeated TEXT
    )""",
    "CREATE INDEX transcripts_by_session ON transcripts (session)",
    "CREATE INDEX members_by_list ON transcripts (list) WHERE member != 'null'",
    """CREATE TABLE lists (
        key BLOB PRIMARY KEY,
        path BLOB NOT NULL,
        name BLOB NOT NULL,
        restorable INTEGER NOT NULL,
        is_guess INTEGER NOT NULL,
        updated REAL NOT NULL,
        unsettled_since REAL,
        revision INTEGER NOT NULL DEFAULT 0
    )""",
    """CREATE TABLE changes (
        id TEXT NOT NULL UNIQUE,
        list BLOB NOT NULL,
        transcript INTEGER NOT NULL,
        trust INTEGER NOT NULL,
        turn REAL NOT NULL,
        at REAL NOT NULL,
        body TEXT NOT NULL,
        about TEXT NOT NULL
    )""",
    "CREATE INDEX changes_by_list ON changes (list, turn)",
    "CREATE INDEX changes_by_transcript ON changes (transcript)",
    """CREATE TABLE work (
        transcript INTEGER NOT NULL REFERENCES transcripts ON DELETE CASCADE,
        first REAL NOT NULL,
        last REAL NOT NULL,
        replies TEXT NOT NULL,
        edits TEXT NOT NULL
    )""",
    "CREATE INDEX work_by_transcript ON work (transcript, last)",
    "CREATE TABLE forgotten (until REAL NOT NULL)",
    "INSERT INTO forgotten VALUES (0)",
)

_STEPS = (_FORMAT_1, _FORMAT_2)
FORMAT_VERSION = len(_STEPS)


def migrate(db: sqlite3.Connection, version: int) -> None:
    """From `version`, which is 0 for a new file. The caller holds a write transaction."""
    if version < FORMAT_VERSION:
        for step in _STEPS[version:]:
            for statement in step:
                db.execute(statement)
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
