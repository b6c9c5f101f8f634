import json
import os
import shutil

import pytest

from taskpanel.errors import LockBusy, Refused, TaskpanelError
from taskpanel.ledger import batch
from taskpanel.ledger.batch import reset_list
from taskpanel.ledger.reader import LedgerReader
from taskpanel.ledger.writer import LedgerWriter
from tests.support.ledgers import on_disk, put, record
from tests.support.locks import hold, litter


@pytest.fixture
def finished(folder):
    for task_id in (1, 2, 10):
        put(folder, task_id, "completed")
    return on_disk(folder)


def discard(_readings):
    pass


def never(_readings):
    pytest.fail("a list that is not to be reset was saved")


def before_each_removal(monkeypatch, act):
    remove = LedgerWriter.remove_if_unchanged

    def watched(self, name, *rest):
        act(name)
        return remove(self, name, *rest)

    monkeypatch.setattr(LedgerWriter, "remove_if_unchanged", watched)


def test_a_finished_list_is_saved_and_cleared_and_its_ids_stay_used(folder, finished, writer):
    saved = []
    assert reset_list(folder, saved.extend)
    assert {each.task.id: each.task.to_dict() for each in saved} == finished
    assert sorted(os.listdir(folder)) == [".highwatermark", ".lock"]
    assert (folder / ".highwatermark").read_bytes() == b"10"
    assert writer.create("Next").id == "11"


def test_the_mark_is_never_lowered(folder, finished):
    (folder / ".highwatermark").write_text("40")
    assert reset_list(folder, discard)
    assert (folder / ".highwatermark").read_text() == "40"


def test_files_that_are_not_tasks_are_left(folder, finished):
    strangers = {"notes.txt": {}, "config.json": {}, "a b.json": record("a b", "completed")}
    for name, content in strangers.items():
        (folder / name).write_text(json.dumps(content))
    assert reset_list(folder, discard)
    assert set(os.listdir(folder)) == {".highwatermark", ".lock", *strangers}


def test_a_missing_list_needs_no_reset_and_is_not_created(folder, config):
    assert reset_list(folder, never)
    assert not config.exists()


@pytest.mark.parametrize("fields", [{}, {"status": "in_progress"}, {"metadata": {"_internal": 1}}])
def test_an_unfinished_task_or_placeholder_holds_it(folder, finished, fields):
    put(folder, 3, **fields)
    assert not reset_list(folder, never)
    assert len(on_disk(folder)) == 4


def test_an_unreadable_file_holds_it_by_name(folder, finished):
    (folder / "3.json").write_text("null")
    with pytest.raises(Refused, match=r"cannot read 3\.json: holds null"):
        reset_list(folder, never)
    assert len(on_disk(folder)) == 4


def test_a_write_that_the_caller_has_not_seen_holds_it(folder, finished):
    reader = LedgerReader(folder)
    reader.read_all()
    put(folder, 2, "completed", description="Edited")
    assert not reset_list(folder, never, reader.signatures)
    reader.read_all()
    assert reset_list(folder, discard, reader.signatures)


def test_another_programs_ledger_is_never_reset(folder):
    put(folder, "task_1", "completed")
    with pytest.raises(Refused, match="another program's ledger"):
        reset_list(folder, never)
    assert os.listdir(folder) == ["task_1.json"]


@pytest.mark.parametrize("name", [".lock", "1.json", "10.json"])
def test_a_busy_lock_means_later_and_nothing_is_deleted(folder, finished, name):
    lock = hold(folder / name)
    with pytest.raises(LockBusy, match=lock.name):
        reset_list(folder, discard)
    assert (on_disk(folder), litter(folder)) == (finished, [lock.name])


def test_locks_left_an_hour_ago_do_not_stop_it(folder, finished):
    hold(folder / ".lock", age=3600)
    hold(folder / "1.json", age=3600)
    assert reset_list(folder, discard)
    assert (on_disk(folder), litter(folder)) == ({}, [])


def test_saving_holds_no_lock_and_its_failure_deletes_nothing(folder, finished):
    def fail(_readings):
        assert litter(folder) == []
        raise TaskpanelError("history is full")

    with pytest.raises(TaskpanelError, match="history is full"):
        reset_list(folder, fail)
    assert on_disk(folder) == finished


@pytest.mark.parametrize("task_id", [1, 2, 10, 11])
def test_a_task_reopened_or_created_during_the_save_cancels_all_of_it(folder, finished, task_id):
    assert not reset_list(folder, lambda _: put(folder, task_id))
    assert on_disk(folder) == finished | {str(task_id): record(task_id)}


def test_a_task_reopened_while_others_are_deleted_stays(folder, finished, monkeypatch):
    before_each_removal(monkeypatch, lambda name: name == "2.json" and put(folder, 2))
    assert not reset_list(folder, discard)
    assert on_disk(folder)["2"] == record(2)


@pytest.mark.parametrize("moment", ["before", "after"])
def test_an_unlocked_write_in_place_at_the_last_instant_stays(folder, monkeypatch, moment):
    path, rename = put(folder, 1, "completed"), os.rename

    def rename_beside_an_older_agent(source, destination):
        if source == path and moment == "before":
            path.write_text(json.dumps(record(1)))
        rename(source, destination)
        if source == path and moment == "after":
            path.write_text(json.dumps(record(1)))

    monkeypatch.setattr(os, "rename", rename_beside_an_older_agent)
    reset_list(folder, discard)
    assert (on_disk(folder), litter(folder)) == ({"1": record(1)}, [])


def test_a_second_reset_that_gets_there_first_is_no_error(folder, finished):
    assert reset_list(folder, lambda _: reset_list(folder, discard))
    assert (on_disk(folder), litter(folder)) == ({}, [])


def test_the_agent_deleting_the_same_files_is_no_error(folder, finished, monkeypatch):
    before_each_removal(monkeypatch, lambda name: (folder / name).unlink())
    assert reset_list(folder, discard)


def test_a_folder_removed_during_the_save_is_no_error_and_stays_away(folder, finished):
    assert reset_list(folder, lambda _: shutil.rmtree(folder))
    assert not folder.exists()


@pytest.mark.parametrize(("allowance", "list_lock"), [(60, [".lock.lock"]), (-1, [])])
def test_each_file_goes_under_its_own_lock_and_the_list_lock_is_given_up_in_time(
    folder, finished, monkeypatch, allowance, list_lock
):
    monkeypatch.setattr(batch, "LIST_LOCK_SECONDS", allowance)
    held = {}

    def look(name):
        assert (folder / ".highwatermark").read_text() == "10"
        held[name] = litter(folder)

    before_each_removal(monkeypatch, look)
    assert reset_list(folder, discard)
    assert held == {f"{key}.json": [*list_lock, f"{key}.json.lock"] for key in finished}
