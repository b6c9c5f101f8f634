"""The history file: where it is, how it is opened, and what can go wrong with it."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from taskpanel.errors import Unreadable, cause
from taskpanel.history.formats import FORMAT_VERSION, migrate
from taskpanel.history.model import HistoryError
from taskpanel.settings.loading import state_path

BUSY_SECONDS = 3.0


class Corrupt(HistoryError):
    """The file is not a history that can be read."""


def default_path() -> Path:
    return state_path("history.sqlite3")


@contextmanager
def writing(path: Path) -> Iterator[sqlite3.Connection]:
    """One connection for one transaction, so a file that was replaced is never written blind."""
    with explaining(path):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            # Only when absent: closing any descriptor of the file would drop SQLite's locks.
            path.touch(mode=0o600)
        with closing(_connect(path)) as db:
            db.execute("BEGIN IMMEDIATE")
            migrate(db, _version(db, path))
            yield db
            db.execute("COMMIT")


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """Changes nothing, so it works on a read-only disk. A file that is not there reads as empty."""
    with explaining(path), closing(_connect(path if os.path.lexists(path) else None)) as db:
        db.execute("BEGIN")
        if (version := _version(db, path)) == FORMAT_VERSION:
            yield db
            return
        with closing(_connect(None)) as copy:
            db.backup(copy)
            migrate(copy, version)
            yield copy


def check_writable(path: Path) -> None:
    if os.path.lexists(path):
        with explaining(path), closing(_connect(path)) as db:
            db.execute("BEGIN IMMEDIATE")
            # Makes SQLite create and write its journal, as any real change would.
            db.execute(f"PRAGMA user_version = {_version(db, path)}")
            db.execute("ROLLBACK")


def _connect(path: Path | None) -> sqlite3.Connection:
    db = sqlite3.connect(path or ":memory:", timeout=BUSY_SECONDS, isolation_level=None)
    db.execute("PRAGMA foreign_keys = ON")
    # Always on, or text that was replaced or pruned earlier would outlive `--clear`.
    db.execute("PRAGMA secure_delete = ON")
    return db


def _version(db: sqlite3.Connection, path: Path) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise HistoryError(
            f"history is from a newer taskpanel (format {version}): upgrade ({path})"
        )
    return version


@contextmanager
def explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HistoryError(f"history cannot be opened: {cause(error)} ({path})") from error
    except sqlite3.Error as error:
        raise _explained(error, path) from error
    except (ValueError, KeyError, Unreadable) as error:
        # SQLite checks its pages, not the JSON in them.
        raise _corrupt(path) from error


def _corrupt(path: Path) -> Corrupt:
    return Corrupt(f"history is corrupt: move it away or run `taskpanel history --clear` ({path})")


def _explained(error: sqlite3.Error, path: Path) -> HistoryError:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return _corrupt(path)
    reasons = {
        sqlite3.SQLITE_BUSY: "is locked by another program",
        sqlite3.SQLITE_FULL: "cannot be saved: the disk is full",
        sqlite3.SQLITE_IOERR: "met a disk error: a quota, a file size limit or a failing disk",
        sqlite3.SQLITE_READONLY: "is read-only",
    }
    if code == sqlite3.SQLITE_CANTOPEN and not os.access(path.parent, os.W_OK):
        code = sqlite3.SQLITE_READONLY
    return HistoryError(f"history {reasons.get(code, f'failed: {error}')} ({path})")
