"""The history file: where it is, its format, and what can go wrong with it."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from taskpanel.errors import cause
from taskpanel.history.model import HistoryError

FORMAT_VERSION = 1
BUSY_SECONDS = 3.0

# Text from outside is stored as JSON or as a path's bytes: SQLite refuses half an emoji.
_SCHEMA = (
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
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


class Corrupt(HistoryError):
    """The file is not a history that can be read."""


def default_path() -> Path:
    from platformdirs import user_state_path

    return user_state_path("taskpanel", appauthor=False) / "history.sqlite3"


@contextmanager
def transaction(path: Path, *, write: bool) -> Iterator[sqlite3.Connection]:
    """One connection for one transaction, so a file that was replaced is never written blind."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            # Only when absent: closing any descriptor of the file would drop SQLite's locks.
            path.touch(mode=0o600)
        with closing(sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None)) as db:
            db.execute("PRAGMA foreign_keys = ON")
            # Always on, or text that was replaced or pruned earlier would outlive `--clear`.
            db.execute("PRAGMA secure_delete = ON")
            is_new = _version(db, path) == 0
            db.execute("BEGIN IMMEDIATE" if write or is_new else "BEGIN")
            if _version(db, path) == 0:
                for statement in _SCHEMA:
                    db.execute(statement)
            yield db
            db.execute("COMMIT")
    except OSError as error:
        raise HistoryError(f"history cannot be opened: {cause(error)} ({path})") from error
    except sqlite3.Error as error:
        raise _explained(error, path) from error


def _version(db: sqlite3.Connection, path: Path) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise HistoryError(
            f"history is from a newer taskpanel (format {version}): upgrade ({path})"
        )
    return version


def corrupt(path: Path) -> Corrupt:
    return Corrupt(f"history is corrupt: move it away or run `taskpanel history --clear` ({path})")


def _explained(error: sqlite3.Error, path: Path) -> HistoryError:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return corrupt(path)
    reasons = {
        sqlite3.SQLITE_BUSY: "is locked by another program",
        sqlite3.SQLITE_FULL: "cannot be saved: the disk is full",
        sqlite3.SQLITE_IOERR: "met a disk error: a quota, a file size limit or a failing disk",
        sqlite3.SQLITE_READONLY: "is read-only",
    }
    if code == sqlite3.SQLITE_CANTOPEN and not os.access(path.parent, os.W_OK):
        code = sqlite3.SQLITE_READONLY
    return HistoryError(f"history {reasons.get(code, f'failed: {error}')} ({path})")
