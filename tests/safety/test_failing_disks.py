"""Each failure names its cause, and nothing is deleted unsaved."""

import errno
import os
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest

from taskpanel.errors import TaskpanelError
from taskpanel.history import database
from taskpanel.history.archive import History
from taskpanel.history.model import HistoryError
from taskpanel.ledger.batch import reset_list
from taskpanel.ledger.writer import LedgerWriter
from tests.support.archives import in_history, saver
from tests.support.children import run_together
from tests.support.ledgers import on_disk, put
from tests.support.locks import litter
from tests.support.platforms import not_on_windows

connect = sqlite3.connect


@pytest.fixture
def finished(folder):
    put(folder, 1, "completed", description="long " * 20_000)
    return on_disk(folder)


@contextmanager
def locked(path):
    with closing(connect(path)) as other, patch.object(database, "BUSY_SECONDS", 0):
        other.execute("BEGIN EXCLUSIVE")
        yield


@contextmanager
def overwritten(path, offset, data):
    good = path.read_bytes()
    path.write_bytes(good[:offset] + data + good[offset + len(data) :])
    yield
    path.write_bytes(good)


def corrupt(path):
    return overwritten(path, 0, b"not a database")


def newer(path):
    # SQLite's header keeps user_version at byte 60.
    return overwritten(path, 60, (database.FORMAT_VERSION + 1).to_bytes(4))


def full(_path):
    def cramped(*arguments, **options):
        db = connect(*arguments, **options)
        db.execute("PRAGMA max_page_count = 1")
        return db

    return patch.object(sqlite3, "connect", cramped)


def read_only(path):
    uri = f"{path.as_uri()}?mode=ro"
    return patch.object(sqlite3, "connect", lambda _, **options: connect(uri, uri=True, **options))


def failing(owner, name, code):
    return patch.object(owner, name, side_effect=OSError(code, os.strerror(code)))


def folder_denied(_path):
    return failing(Path, "mkdir", errno.EACCES)


@pytest.mark.parametrize("removal", ["reset", "delete"])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (locked, "is locked by another program"),
        (corrupt, "is corrupt"),
        (newer, "is from a newer taskpanel"),
        (full, "the disk is full"),
        (read_only, "is read-only"),
        (folder_denied, "Permission denied"),
    ],
)
def test_a_failing_history_is_named_and_nothing_goes_until_it_recovers(
    folder, finished, fault, cause, removal
):
    def remove():
        save = saver(history, folder)
        reset_list(folder, save) if removal == "reset" else LedgerWriter(folder).delete("1", save)

    history = History()
    history.clear()
    with fault(history.path), pytest.raises(HistoryError, match=cause) as failure:
        remove()
    assert str(history.path) in str(failure.value)
    assert on_disk(folder) == finished
    remove()
    assert (on_disk(folder), in_history(history)) == ({}, finished)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        ("reset_list(folder, saver(History(), folder))", "a file size limit"),
        ("LedgerWriter(folder).update('1', status='pending')", "File too large"),
        ("LedgerWriter(folder).create('Small', blocked_by=['1'])", "File too large"),
    ],
    ids=["reset", "update", "create with edges"],
)
@not_on_windows("limit on the size of files")
def test_a_write_that_runs_out_of_room_says_so_and_changes_nothing(folder, finished, write, cause):
    code = f"""
        import resource
        from tests.support.archives import saver
        resource.setrlimit(resource.RLIMIT_FSIZE, (80_000, 80_000))
        try:
            result = repr({write})
        except TaskpanelError as error:
            result = str(error)
    """
    [message] = run_together(code, folder)
    assert cause in message
    assert (on_disk(folder), litter(folder)) == (finished, [])


@pytest.mark.parametrize("code", [errno.EROFS, errno.EACCES, errno.ENOSPC])
@pytest.mark.parametrize(("owner", "call"), [(os, "mkdir"), (Path, "open"), (os, "replace")])
def test_a_list_that_cannot_be_written_says_why_and_stays_whole(
    folder, finished, code, owner, call
):
    writer = LedgerWriter(folder)
    for write in (
        lambda: writer.create("New"),
        lambda: writer.update("1", status="pending"),
        lambda: writer.delete("1", lambda _: None),
        lambda: reset_list(folder, lambda _: None),
    ):
        with failing(owner, call, code), pytest.raises(TaskpanelError) as failure:
            write()
        assert str(failure.value) == f"cannot write to {folder}: {os.strerror(code)}"
        assert (on_disk(folder), litter(folder)) == (finished, [])
