"""The history file: where it is, how it is opened, and what can go wrong with it."""

import errno
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from taskpanel.errors import Unreadable, cause, explained
from taskpanel.history.model import FORMAT_VERSION, HistoryError
from taskpanel.settings.loading import state_path
from taskpanel.system.files import modified_at

BUSY_SECONDS = 3.0
_ZEROS = bytes(4096)


class Corrupt(HistoryError):
    """The file is not a history that can be read."""


class NoSpace(HistoryError):
    """The disk, a quota or a limit on a file's size leaves no room to write."""


def default_path() -> Path:
    return state_path("history.sqlite3")


@contextmanager
def writing(path: Path) -> Iterator[sqlite3.Connection]:
    """Opens the file for one write transaction, creating or migrating it first if needed.

    Each call makes a new connection, so that it notices if the file was replaced.
    """
    with explaining(path):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            # Only when absent: closing any descriptor of the file would drop SQLite's locks.
            path.touch(mode=0o600)
        with closing(_connect(path)) as db:
            db.execute("BEGIN IMMEDIATE")
            if 0 < (version := _version(db, path)) < FORMAT_VERSION:
                _migrate_file(db, path, version)
            elif version == 0:
                _make_current(db, path, version)
            if os.path.lexists(backup_path(path)) and _is_migration_checked(db):
                backup_path(path).unlink(missing_ok=True)
            yield db
            db.execute("COMMIT")


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """Opens the file without writing to it, so this works on a read-only disk.

    A missing file reads as empty, and an earlier format is migrated in a copy in memory.
    """
    with explaining(path), closing(_connect(path if os.path.lexists(path) else None)) as db:
        db.execute("BEGIN")
        if (version := _version(db, path)) == FORMAT_VERSION:
            yield db
            return
        with copy_in_memory(db) as copy:
            _make_current(copy, path, version)
            yield copy


@contextmanager
def copy_in_memory(db: sqlite3.Connection) -> Iterator[sqlite3.Connection]:
    with closing(_connect(None)) as copy:
        db.backup(copy)
        yield copy


def is_outdated(path: Path) -> bool:
    """Whether the history file exists and has an earlier format."""
    with explaining(path), closing(_connect(path if os.path.lexists(path) else None)) as db:
        return 0 < _version(db, path) < FORMAT_VERSION


def backup_path(path: Path, version: int = FORMAT_VERSION) -> Path:
    """Returns where the old file is kept until its migration has been checked."""
    return path.with_name(f"{path.name}.before-format-{version}")


def erase(path: Path, now: float) -> None:
    """Removes the history file, even on a full disk, and leaves an empty file dated `now`."""
    with explained(f"cannot remove {path}"):
        # An empty file takes no space. Its time says what must not be imported again.
        _cleared_path(path).touch(mode=0o600)
        os.utime(_cleared_path(path), (now, now))
        shred(path)
        path.with_name(f"{path.name}-journal").unlink(missing_ok=True)


def shred(path: Path) -> None:
    """Overwrites a file as far as the disk allows, and removes it."""
    with suppress(OSError), path.open("r+b") as file:
        for _ in range(0, os.fstat(file.fileno()).st_size, len(_ZEROS)):
            file.write(_ZEROS)
    path.unlink(missing_ok=True)


def _cleared_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.cleared")


def _migrate_file(db: sqlite3.Connection, path: Path, version: int) -> None:
    """Backs up the file, migrates it and commits, and begins a new transaction for the caller."""
    backup = backup_path(path)
    backup.unlink(missing_ok=True)
    backup.touch(mode=0o600)
    try:
        # SQLite cannot copy from a connection that is writing. Our lock keeps the file still.
        with closing(_connect(path)) as source, closing(_connect(backup)) as copy:
            source.backup(copy)
        _make_current(db, path, version)
    except BaseException:
        # The old file is unchanged, and a full disk needs the space.
        backup.unlink(missing_ok=True)
        raise
    db.execute("COMMIT")
    db.execute("BEGIN IMMEDIATE")


def _make_current(db: sqlite3.Connection, path: Path, version: int) -> None:
    """Creates the tables of an empty database, or migrates those of an earlier format."""
    # This is needed once, so it is not loaded at every start.
    from taskpanel.history import schema

    if version:
        schema.migrate(db, version, modified_at(path))
    else:
        schema.create(db, modified_at(_cleared_path(path)))


def _is_migration_checked(db: sqlite3.Connection) -> bool:
    has_every_task = db.execute("SELECT is_migration_checked FROM state").fetchone()[0]
    return bool(has_every_task) and db.execute("PRAGMA quick_check").fetchone()[0] == "ok"


def check_writable(path: Path) -> None:
    if os.path.lexists(path):
        with explaining(path), closing(_connect(path)) as db:
            db.execute("BEGIN IMMEDIATE")
            # Makes SQLite create and write its journal, as any real change would.
            db.execute(f"PRAGMA user_version = {_version(db, path)}")
            db.execute("ROLLBACK")


def _connect(path: Path | None) -> sqlite3.Connection:
    db = sqlite3.connect(path or ":memory:", timeout=BUSY_SECONDS, isolation_level=None)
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
        kind = NoSpace if error.errno == errno.ENOSPC else HistoryError
        raise kind(f"history cannot be opened: {cause(error)} ({path})") from error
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
    kind = NoSpace if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR) else HistoryError
    return kind(f"history {reasons.get(code, f'failed: {error}')} ({path})")
