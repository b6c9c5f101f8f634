import os
import sqlite3
import subprocess
import sys

import pytest

from taskpanel.agents.transcripts.reading import Span
from taskpanel.errors import Unreadable
from taskpanel.vendors.opencode import database
from taskpanel.vendors.opencode.translator import SessionReader
from tests.support.children import ROOT
from tests.support.damage import read_everything


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def in_another_process(rig, code):
    """SQLite shares what it has open within a process, so only another one reads as we do."""
    start = f"""import sys, pathlib, taskpanel.clock
from tests.support.homes import Home
provider = Home("opencode", pathlib.Path(sys.argv[1]), taskpanel.clock.Clock())
{code}"""
    return subprocess.check_output([sys.executable, "-c", start, rig.home], cwd=ROOT, text=True)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT value FROM credential",
        "SELECT count(*) FROM credential",
        "SELECT sql FROM sqlite_master",
        "DELETE FROM todo",
        "PRAGMA wal_checkpoint",
        "VACUUM INTO ':memory:'",
    ],
)
def test_only_reading_the_tables_of_sessions_is_allowed(rig, query):
    rig.play("run")
    with pytest.raises(Unreadable, match=r"prohibited|authoriz"), database.opened(rig.path) as own:
        own._rows(query)


def test_no_query_of_ours_is_refused(rig, monkeypatch):
    rig.launch()
    rig.play("interactive", "subagent")
    verdicts, authorize = set(), database._authorize

    def noting(*request):
        verdicts.add(verdict := authorize(*request))
        return verdict

    monkeypatch.setattr(database, "_authorize", noting)
    assert all(read_everything(rig.provider))
    assert verdicts == {sqlite3.SQLITE_OK}


def test_a_closed_database_gains_no_file_and_no_byte(rig):
    rig.play("run")
    rig.close()
    before = contents(rig.home)
    assert read_everything(rig.provider)[1]
    assert contents(rig.home) == before and list(before) == ["opencode.db"]


def test_what_a_kill_left_is_read_and_stays_as_it_is(rig):
    rig.play("run")
    left = contents(rig.home)
    rig.close()
    for name, data in left.items():
        (rig.home / name).write_bytes(data)
    assert len(rig.rows(rig.source())) == 4
    assert contents(rig.home) == left and len(left) == 3


def test_neither_waits_for_the_other(rig):
    rig.play("run")
    with database.opened(rig.path) as own:
        unfinished = own.listing()
        next(unfinished)
        # The owner's connection has no patience, so any lock of ours would fail this.
        rig.sql("UPDATE session SET title = 'Committed'")
    rig.sql("BEGIN IMMEDIATE")
    rig.sql("UPDATE session SET title = 'Not yet'")
    assert in_another_process(rig, "print(provider.latest_list().title)") == "Committed\n"


def test_an_event_with_no_write_causes_no_read(rig, monkeypatch):
    rig.launch()
    rig.play("interactive", "running")
    wal, source, reads = f"{rig.path}-wal", rig.source(), []
    for path in (rig.path, wal):
        os.utime(path, (1, 1))
    first = rig.provider.scan()
    rig.rows(source)
    monkeypatch.setattr(
        database, "opened", lambda p, real=database.opened: reads.append(p) or real(p)
    )
    assert rig.provider.scan([wal, f"{rig.path}-shm"]) == first
    source.read(["opencode.db-wal"], force=True)
    assert reads == []
    rig.play("interactive", "question")
    assert rig.provider.scan([wal]).agents[0].state == "waiting"
    reads.clear()
    source.read(["opencode.db-wal"])
    assert reads


def test_a_read_that_failed_is_made_again_without_another_write(rig, monkeypatch):
    def locked(_path):
        raise Unreadable("database is locked")

    rig.play("run")
    for path in (rig.path, f"{rig.path}-wal"):
        os.utime(path, (1, 1))
    reader = SessionReader(rig.provider.vendor.newest(1)[0], Span())
    with monkeypatch.context() as patch, pytest.raises(Unreadable):
        patch.setattr(database, "opened", locked)
        list(reader.read())
    assert [event for batch in reader.read() for event in batch.events]
    assert not list(reader.read())


def test_sqlite_is_not_loaded_without_a_database(rig):
    rig.play("older-run")
    code = "provider.scan(); print(len([*provider.lists()]), 'sqlite3' in sys.modules)"
    assert in_another_process(rig, code) == "1 False\n"


def test_a_file_that_is_no_database_is_named_as_such(rig):
    rig.path.write_bytes(b"something else entirely" * 100)
    (finding,) = rig.provider.findings()
    assert "not a database" in finding.fact
    assert read_everything(rig.provider) == ([], [], [])
