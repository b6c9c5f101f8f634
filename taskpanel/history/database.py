"""The history file: where it is, how it is opened, and what can go wrong with it."""

import errno
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from taskpanel.errors import Unreadable, cause, explained
from taskpanel.history.connection import Connection
from taskpanel.history.model import FORMAT_VERSION, HistoryError
from taskpanel.system.files import modified_at, state_path

BUSY_SECONDS = 3.0
_ZEROS = bytes(4096)


class Corrupt(HistoryError):
    """The file is not a history that can be read."""


class NoSpace(HistoryError):
    """The disk, a quota or a limit on a file's size leaves no room to write."""


_IS_CORRUPT = "is corrupt: move it away or run `taskpanel history --clear`"
_DISK_ERROR = "met a disk error: a quota, a file size limit or a failing disk"
_FAILURES: dict[int, tuple[type[HistoryError], str]] = {
    sqlite3.SQLITE_CORRUPT: (Corrupt, _IS_CORRUPT),
    sqlite3.SQLITE_NOTADB: (Corrupt, _IS_CORRUPT),
    sqlite3.SQLITE_BUSY: (HistoryError, "is locked by another program"),
    sqlite3.SQLITE_READONLY: (HistoryError, "is read-only"),
    sqlite3.SQLITE_FULL: (NoSpace, "cannot be saved: the disk is full"),
    sqlite3.SQLITE_IOERR: (NoSpace, _DISK_ERROR),
}


def default_path() -> Path:
    return state_path("history.sqlite3")


@contextmanager
def writing(path: Path) -> Iterator[Connection]:
    """Opens the file for one write transaction, creating or migrating it first if needed.

    Each call makes a new connection, so that it notices if the file was replaced.
    """
    with explaining(path):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            # Only when absent: closing any descriptor of the file would drop SQLite's locks.
            path.touch(mode=0o600)
        with _connect(path) as db:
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
def reading(path: Path) -> Iterator[Connection]:
    """Opens the file without writing to it, so this works on a read-only disk.

    A missing file reads as empty, and an earlier format is migrated in a copy in memory.
    """
    with explaining(path), _connect(_existing(path)) as db:
        db.execute("BEGIN")
        if (version := _version(db, path)) == FORMAT_VERSION:
            yield db
            return
        with copy_in_memory(db) as copy:
            _make_current(copy, path, version)
            yield copy


@contextmanager
def copy_in_memory(db: Connection) -> Iterator[Connection]:
    with _connect(":memory:") as copy:
        db.backup(copy)
        yield copy


def is_outdated(path: Path) -> bool:
    """Whether the history file exists and has an earlier format."""
    with explaining(path), _connect(_existing(path)) as db:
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


def _migrate_file(db: Connection, path: Path, version: int) -> None:
    """Backs up the file, migrates it and commits, and begins a new transaction for the caller."""
    backup = backup_path(path)
    backup.unlink(missing_ok=True)
    backup.touch(mode=0o600)
    try:
        # SQLite cannot copy from a connection that is writing. Our lock keeps the file still.
        with _connect(path) as source, _connect(backup) as copy:
            source.backup(copy)
        _make_current(db, path, version)
    except BaseException:
        # The old file is unchanged, and a full disk needs the space.
        backup.unlink(missing_ok=True)
        raise
    db.execute("COMMIT")
    db.execute("BEGIN IMMEDIATE")


def _make_current(db: Connection, path: Path, version: int) -> None:
    """Creates the tables of an empty database, or migrates those of an earlier format."""
    # This is needed once, so it is not loaded at every start.
    from taskpanel.history import schema

    if version:
        schema.migrate(db, version, modified_at(path))
    else:
        schema.create(db, modified_at(_cleared_path(path)))


def _is_migration_checked(db: Connection) -> bool:
    has_every_task = db.value("SELECT is_migration_checked FROM state")
    return bool(has_every_task) and db.value("PRAGMA quick_check") == "ok"


def check_writable(path: Path) -> None:
    """Raises HistoryError if there is a history that cannot be written. Changes nothing."""
    with explaining(path), _connect(_existing(path)) as db:
        db.execute("BEGIN IMMEDIATE")
        # Makes SQLite create and write its journal, as any real change would.
        db.execute(f"PRAGMA user_version = {_version(db, path)}")
        db.execute("ROLLBACK")


def _existing(path: Path) -> Path | str:
    """Returns what to open for reading: the file, or an empty database if there is none."""
    return path if os.path.lexists(path) else ":memory:"


def _connect(path: Path | str) -> closing[Connection]:
    db = sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None, factory=Connection)
    # Always on, or text that was replaced or pruned earlier would outlive `--clear`.
    db.execute("PRAGMA secure_delete = ON")
    return closing(db)


def _version(db: Connection, path: Path) -> int:
    version: int = db.value("PRAGMA user_version")
    if version > FORMAT_VERSION:
        reason = f"is from a newer taskpanel (format {version}): upgrade"
        raise HistoryError(f"history {reason} ({path})")
    return version


@contextmanager
def explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        kind = NoSpace if error.errno == errno.ENOSPC else HistoryError
        raise kind(f"history cannot be opened: {cause(error)} ({path})") from error
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_CANTOPEN and not os.access(path.parent, os.W_OK):
            code = sqlite3.SQLITE_READONLY
        kind, reason = _FAILURES.get(code, (HistoryError, f"failed: {error}"))
        raise kind(f"history {reason} ({path})") from error
    except (ValueError, KeyError, Unreadable) as error:
        # SQLite checks its pages, not the JSON in them.
        raise Corrupt(f"history {_IS_CORRUPT} ({path})") from error
