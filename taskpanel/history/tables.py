"""Defines the SQLite tables of history format 3, and stores and loads the facts in them."""

import json
import sqlite3
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from taskpanel.history.facts import (
    Content,
    Fact,
    Observed,
    Planned,
    Present,
    decode,
    encode,
    label_of,
)
from taskpanel.history.model import Origin
from taskpanel.system.hashing import digest

FORMAT_VERSION = 3

_SCHEMA = """
CREATE TABLE state (
    -- Nothing up to this moment is imported, because it was cleared or has expired.
    forgotten_until REAL NOT NULL,
    last_run_id INTEGER NOT NULL DEFAULT 0,
    pruned_at REAL NOT NULL DEFAULT 0,
    -- An earlier format had imported transcripts up to this moment.
    migrated_until REAL NOT NULL DEFAULT 0,
    is_migration_checked INTEGER NOT NULL DEFAULT 0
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
    run_id INTEGER
);
CREATE INDEX facts_by_list ON facts (list);
CREATE INDEX facts_by_label ON facts (label, at) WHERE label NOTNULL;
CREATE INDEX facts_by_transcript ON facts (transcript, at) WHERE transcript NOTNULL;
CREATE INDEX observed_facts ON facts (at) WHERE kind = 'observed';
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
    about TEXT NOT NULL DEFAULT '{}',
    -- The times of its first and last work.
    first REAL,
    last REAL
);
CREATE INDEX transcripts_by_session ON transcripts (session, last);
CREATE INDEX transcripts_by_time ON transcripts (last) WHERE last NOTNULL;
CREATE INDEX members_by_list ON transcripts (list_key) WHERE member != 'null';
CREATE TABLE work (
    transcript INTEGER NOT NULL,
    first REAL NOT NULL,
    last REAL NOT NULL,
    -- 'read', 'repeat' for what a fork copied, or 'migrated'.
    source TEXT NOT NULL,
    content TEXT NOT NULL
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
FACT_TABLES = ("lists", "origins", "facts", "transcripts", "work", "own_calls")
CACHE_TABLES = ("routes", "runs", "participants")


class NewFact(NamedTuple):
    """A fact in the form that is stored. Making one needs no database, so any process can."""

    identity: int
    rank: float
    at: float
    kind: str
    content: str
    label: int | None
    may_move: bool


def create(db: sqlite3.Connection, forgotten: float) -> None:
    for statement in _SCHEMA.split(";\n"):
        db.execute(statement)
    db.execute("INSERT INTO state (forgotten_until) VALUES (?)", (forgotten,))
    db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def forgotten_until(db: sqlite3.Connection) -> float:
    until: float = db.execute("SELECT forgotten_until FROM state").fetchone()[0]
    return until


def stored_key(text: str) -> str:
    return text if text.isascii() and not text.startswith('"') else json.dumps(text)


def key_from(stored: str) -> str:
    return str(json.loads(stored)) if stored.startswith('"') else stored


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), check_circular=False)


def hashed(text: str) -> int:
    return int.from_bytes(digest(text, 8), signed=True)


def new_fact(
    identity: str, at: float, content: Content, rank: float = 0.0, is_guess: bool = False
) -> NewFact:
    label = label_of(content)
    may_move = is_guess or isinstance(content, Planned)
    label_hash = None if label is None else hashed(label)
    return NewFact(hashed(identity), rank, at, *encode(content), label_hash, may_move)


def imported_fact(
    origin: Origin, event_id: str, at: float, content: Content, is_repeat: bool, is_guess: bool
) -> NewFact:
    """Makes the storable fact for a transcript's event, with a rank that decides among duplicates.

    An original outranks a fork's copy. After that, a known list outranks a guessed one.
    """
    # A fork keeps its own copy of a plan, which shows whether its later plans continue that one.
    scope = origin.list_key if isinstance(content, Planned) else ""
    rank = (0 if is_repeat else 2) + (0 if is_guess else 1)
    return new_fact(f"{origin.kind} {event_id} {scope}", at, content, rank, is_guess)


def add_observed(
    db: sqlite3.Connection, origin: Origin, facts: Iterable[tuple[float, Content]], now: float
) -> None:
    """Stores facts read from a list's files. A fact that several panels read is stored once."""
    writer = FactWriter(db, origin)
    query = "SELECT observed_at FROM lists WHERE id = ?"
    observed_at: float = db.execute(query, (writer.list_id,)).fetchone()[0]
    latest, listed_at = observed_at, None
    for at, content in facts:
        identity, rank = compact([origin.list_key, at, encode(content)]), 0.0
        if isinstance(content, Observed):
            same = content._replace(seen_at=0.0, clock_shift=0.0, changed=0.0)
            moment = at if content.how == "saved" else 0.0
            identity, rank = compact([origin.list_key, moment, encode(same)]), -content.seen_at
        elif isinstance(content, Present):
            listed_at = at
        # If the clock was set back, what happens now must still follow all that is known.
        is_set_back = at <= now < latest - 1
        writer.add(new_fact(identity, at, content, rank), latest + 0.001 if is_set_back else at)
        latest = max(latest, at)
    db.execute(
        "UPDATE lists SET observed_at = ?, listed_at = ifnull(?, listed_at) WHERE id = ?",
        (latest, listed_at, writer.list_id),
    )


class FactWriter:
    """Adds facts about one list, inside a write transaction. Adding one twice changes nothing."""

    def __init__(
        self, db: sqlite3.Connection, origin: Origin, transcript: int | None = None
    ) -> None:
        self._db, self._transcript = db, transcript
        key, text = stored_key(origin.list_key), compact(origin.to_row())
        db.execute("INSERT OR IGNORE INTO lists (key, origin) VALUES (?, ?)", (key, text))
        db.execute("INSERT OR IGNORE INTO origins (origin) VALUES (?)", (text,))
        self.list_id: int = db.execute("SELECT id FROM lists WHERE key = ?", (key,)).fetchone()[0]
        self._origin = db.execute("SELECT id FROM origins WHERE origin = ?", (text,)).fetchone()[0]
        self._is_marked = False

    def add(self, fact: NewFact, order: float) -> None:
        values = (*fact, order, self.list_id, self._origin, self._transcript)
        columns = f"{', '.join(NewFact._fields)}, fold_order, list, origin, transcript"
        insert = f"INSERT OR IGNORE INTO facts ({columns}) VALUES ({', '.join('?' * len(values))})"
        if not self._db.execute(insert, values).rowcount:
            query = "SELECT id, rank, list, fold_order FROM facts WHERE identity = ?"
            row, rank, old_list, order = self._db.execute(query, (fact.identity,)).fetchone()
            if rank >= fact.rank:
                return
            mark_stale(self._db, old_list, fact.at)
            self._db.execute(
                f"UPDATE facts SET ({columns}) = ({', '.join('?' * len(values))}) WHERE id = ?",
                (*fact, order, self.list_id, self._origin, self._transcript, row),
            )
        if not self._is_marked:
            mark_stale(self._db, self.list_id, fact.at)
            self._is_marked = True


def mark_stale(db: sqlite3.Connection, list_id: int, at: float, has_news: bool = True) -> None:
    db.execute(
        "UPDATE lists SET stale_since = min(ifnull(stale_since, :at), :at),"
        " needs_routing = max(needs_routing, 2 * :has_news) WHERE id = :id",
        {"at": at, "id": list_id, "has_news": has_news},
    )


def list_id_of(db: sqlite3.Connection, key: str) -> int | None:
    row = db.execute("SELECT id FROM lists WHERE key = ?", (stored_key(key),)).fetchone()
    return row[0] if row else None


def origin_of_list(db: sqlite3.Connection, list_id: int) -> Origin:
    return origin_from(
        db.execute("SELECT origin FROM lists WHERE id = ?", (list_id,)).fetchone()[0]
    )


@lru_cache(maxsize=256)
def origin_from(text: str) -> Origin:
    return Origin.from_row(json.loads(text))


def load_facts(db: sqlite3.Connection, condition: str, *values: Any) -> list[Fact]:
    """Loads the facts that meet an SQL condition, in which the table of facts is called `f`."""
    rows = db.execute(
        f"""SELECT f.kind, f.content, f.at, f.fold_order, o.origin, f.transcript,
            t.is_subagent OR t.member != 'null', f.id, f.run_id
        FROM facts f JOIN origins o ON o.id = f.origin
        LEFT JOIN transcripts t ON t.id = f.transcript WHERE {condition}""",
        values,
    )
    return [
        Fact(decode(kind, text), at, order, origin_from(origin), transcript, bool(is_helper), *ids)
        for kind, text, at, order, origin, transcript, is_helper, *ids in rows
    ]


def routed_facts(db: sqlite3.Connection, list_id: int) -> list[Fact]:
    """Loads the facts that belong to a list, wherever they were first filed."""
    own = load_facts(db, "f.list = ? AND f.id NOT IN (SELECT fact FROM routes)", list_id)
    return own + load_facts(db, "f.id IN (SELECT fact FROM routes WHERE target = ?)", list_id)


class About(NamedTuple):
    """The details of a transcript that are stored as JSON, because no query searches them."""

    home: str | None = None
    title: str | None = None
    name: str | None = None
    project: str | None = None
    branch: str | None = None

    @property
    def project_path(self) -> Path | None:
        return Path(self.project) if self.project else None


def about_from(text: str) -> About:
    return About(**json.loads(text))
