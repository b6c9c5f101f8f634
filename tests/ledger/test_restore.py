import pytest

from taskpanel.errors import Refused
from taskpanel.ledger.batch import restore_tasks
from taskpanel.ledger.writer import LedgerWriter
from taskpanel.tasks.reading import task_from
from tests.support.ledgers import on_disk, put, record
from tests.support.locks import litter

FIRST = record(1, "completed", blocks=["2"], unknown="kept")
SECOND = record(2, "in_progress", owner="alice", blockedBy=["1"])
SAVED = [task_from(FIRST), task_from(SECOND)]


def test_a_whole_list_comes_back_as_it_was_even_with_its_folder_gone(folder):
    assert restore_tasks(folder, SAVED, {"1", "2"}) == (["2", "1"], [])
    assert (on_disk(folder), litter(folder)) == ({"1": FIRST, "2": SECOND}, [])
    assert (folder / ".highwatermark").read_text() == "2"


def test_restoring_twice_changes_nothing(folder):
    restore_tasks(folder, SAVED, {"1", "2"})
    assert restore_tasks(folder, SAVED, {"1", "2"}) == ([], [])
    assert on_disk(folder) == {"1": FIRST, "2": SECOND}


def test_a_task_that_never_left_keeps_its_edits_and_regains_its_dependency(folder):
    put(folder, 2, "completed", subject="Renamed")
    assert restore_tasks(folder, SAVED, {"1"}) == (["1"], [])
    assert on_disk(folder)["2"] == record(2, "completed", subject="Renamed", blockedBy=["1"])


def test_a_new_task_under_an_old_id_is_neither_overwritten_nor_linked(folder):
    put(folder, 1, subject="Another")
    assert restore_tasks(folder, SAVED, {"1", "2"}) == (["2"], ["1"])
    assert on_disk(folder) == {"1": record(1, subject="Another"), "2": SECOND | {"blockedBy": []}}


def test_a_task_created_as_the_restore_begins_is_neither_overwritten_nor_linked(
    folder, monkeypatch
):
    monkeypatch.setattr(LedgerWriter, "prepare", lambda _: put(folder, 1, subject="Another"))
    assert restore_tasks(folder, SAVED, {"1", "2"}) == (["2"], ["1"])
    assert on_disk(folder) == {"1": record(1, subject="Another"), "2": SECOND | {"blockedBy": []}}


def test_an_unreadable_file_is_not_overwritten(folder):
    put(folder, 1).write_text("{half")
    assert restore_tasks(folder, SAVED, {"2"}) == (["2"], ["1"])
    assert (folder / "1.json").read_text() == "{half"


def test_nothing_is_restored_into_another_programs_ledger(folder):
    put(folder, "task_9")
    with pytest.raises(Refused, match="another program's ledger"):
        restore_tasks(folder, SAVED, set())
    assert list(on_disk(folder)) == ["task_9"]
