import json
import os
import stat

import pytest

from taskpanel.errors import LockBusy, NotFound, Refused, TaskpanelError
from taskpanel.system.files import MAX_FILE_BYTES
from tests.support.children import run_together
from tests.support.ledgers import on_disk, put, record
from tests.support.locks import hold, litter
from tests.support.platforms import IS_WINDOWS


def discard(_readings):
    pass


def test_the_first_task_makes_the_folder_and_has_the_agents_exact_shape(writer, folder):
    writer.create("迁移", active_form="Moving", owner="alice", metadata={"k": 1})
    assert sorted(os.listdir(folder)) == [".lock", "1.json"]
    assert (folder / "1.json").read_bytes().decode() == (
        '{\n  "id": "1",\n  "subject": "迁移",\n  "description": "",\n  "activeForm": "Moving",\n'
        '  "owner": "alice",\n  "status": "pending",\n  "blocks": [],\n  "blockedBy": [],\n'
        '  "metadata": {\n    "k": 1\n  }\n}'
    )


@pytest.mark.parametrize(
    ("mark", "next_id"), [(None, "5"), ("9", "10"), ("2", "5"), ("9\r\n", "10"), ("", "5")]
)
def test_the_next_id_is_past_both_the_files_and_the_mark(writer, folder, mark, next_id):
    for task_id in range(1, 5):
        put(folder, task_id)
    if mark is not None:
        (folder / ".highwatermark").write_text(mark)
    assert writer.create("New").id == next_id


def test_an_unreadable_file_still_uses_up_its_id(writer, folder):
    (folder / "7.json").mkdir(parents=True)
    assert writer.create("New").id == "8"


def test_a_very_long_id_is_not_used_twice(writer, folder):
    folder.mkdir(parents=True)
    (folder / ".highwatermark").write_text(str(10**20))
    assert [int(writer.create("New").id) for _ in range(2)] == [10**20 + 1, 10**20 + 2]


def test_a_damaged_mark_is_named_and_no_id_is_guessed(writer, folder):
    put(folder, 1)
    (folder / ".highwatermark").write_text("nine")
    with pytest.raises(Refused, match="highwatermark should hold the highest id"):
        writer.create("New")
    assert list(on_disk(folder)) == ["1"]


def test_creates_from_several_processes_share_no_id(folder):
    code = "result = {LedgerWriter(folder).create(f'{number}.{n}').id: n for n in range(25)}"
    made = run_together(code, folder, 3)
    promised = {key: f"{number}.{n}" for number, ids in enumerate(made) for key, n in ids.items()}
    assert len(promised) == 75
    assert {key: task["subject"] for key, task in on_disk(folder).items()} == promised


def test_updates_from_several_processes_all_survive(folder):
    put(folder, 1)
    code = """
        for n in range(20):
            result = LedgerWriter(folder).update("1", metadata={f"{number}.{n}": n}).id
    """
    run_together(code, folder, 3)
    assert len(on_disk(folder)["1"]["metadata"]) == 60


def test_an_update_keeps_other_fields_unknown_keys_and_the_files_mode(writer, folder):
    others = {"owner": "bob", "future": {"a": [1, None]}, "nothing": None}
    path = put(folder, 1, **others)
    path.chmod(0o600)
    writer.update("1", status="completed")
    assert on_disk(folder) == {"1": record(1, "completed", **others)}
    assert IS_WINDOWS or stat.S_IMODE(path.stat().st_mode) == 0o600


def test_an_update_turns_a_loose_file_into_one_that_the_agent_reads(writer, folder):
    loose = {"id": 1, "subject": "Task 1", "status": "Pending", "owner": None}
    put(folder, 1).write_text(json.dumps(loose), encoding="utf-16")
    writer.update("1", description="Now")
    assert json.loads((folder / "1.json").read_text("utf-8")) == record(1, description="Now")


def test_metadata_is_merged_and_none_removes_a_key(writer, folder):
    put(folder, 1, metadata={"keep": None, "change": {"a": 1}, "drop": 1})
    writer.update("1", metadata={"change": {"b": 2}, "drop": None, "absent": None, "add": 0})
    assert on_disk(folder)["1"]["metadata"] == {"keep": None, "change": {"b": 2}, "add": 0}


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"subject": " "}, "needs a subject"),
        ({"status": "paused"}, "unknown status"),
        ({"description": "x" * MAX_FILE_BYTES}, "larger than 1 MiB"),
        ({"metadata": {"n": float("nan")}}, "cannot be stored"),
        ({"metadata": {"n": object()}}, "cannot be stored"),
        ({"metadata": {"n": json.loads("[" * 70 + "]" * 70)}}, "nested more than"),
    ],
)
def test_what_could_not_be_read_back_is_not_written(writer, folder, fields, reason):
    put(folder, 1)
    with pytest.raises(Refused, match=reason):
        writer.update("1", **fields)
    assert (on_disk(folder), litter(folder)) == ({"1": record(1)}, [])


@pytest.mark.parametrize("task_id", ["2", "", "../other/1", "1\n"])
def test_an_id_that_names_no_task_of_this_list_is_not_found(writer, folder, task_id):
    put(folder, 1)
    put(folder.parent / "other", 1)
    with pytest.raises(NotFound):
        writer.update(task_id, status="completed")


WRITES = {
    "update": lambda writer: writer.update("1", owner="alice"),
    "claim": lambda writer: writer.claim("1", "alice"),
    "delete": lambda writer: writer.delete("1", discard),
    "link": lambda writer: writer.create("New", blocked_by=["1"]),
}
each_write = pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)


@each_write
def test_an_unreadable_task_is_never_overwritten(writer, folder, write):
    put(folder, 1).write_text("{half")
    with pytest.raises(Refused, match=r"cannot read 1\.json: invalid JSON"):
        write(writer)
    assert (folder / "1.json").read_text() == "{half"


@each_write
def test_another_programs_ledger_is_never_written(writer, folder, write):
    put(folder, 1)
    put(folder, "task_2")
    with pytest.raises(Refused, match="another program's ledger"):
        write(writer)
    assert sorted(os.listdir(folder)) == ["1.json", "task_2.json"]


@each_write
def test_a_busy_task_lock_is_named_and_nothing_changes(writer, folder, impatient, write):
    hold(put(folder, 1))
    with pytest.raises(LockBusy, match=r"1\.json\.lock is held by another writer; gave up after"):
        write(writer)
    assert (on_disk(folder), litter(folder)) == ({"1": record(1)}, ["1.json.lock"])


@each_write
def test_locks_left_an_hour_ago_stop_no_write(writer, folder, impatient, write):
    hold(put(folder, 1), age=3600)
    hold(folder / ".lock", age=3600)
    write(writer)
    assert on_disk(folder).get("1") != record(1)


def test_a_delete_saves_first_and_its_id_is_not_used_again(writer, folder):
    put(folder, 1)
    saved = []
    writer.delete("1", lambda seen: saved.append((seen[0].task.to_dict(), on_disk(folder))))
    assert saved == [(record(1), {"1": record(1)})]
    assert (on_disk(folder), litter(folder)) == ({}, [])
    assert writer.create("New").id == "2"


def test_a_delete_that_cannot_save_deletes_nothing(writer, folder):
    def fail(_readings):
        raise TaskpanelError("history is full")

    put(folder, 1)
    with pytest.raises(TaskpanelError, match="history is full"):
        writer.delete("1", fail)
    assert on_disk(folder) == {"1": record(1)}


def test_a_task_that_changes_while_it_is_saved_is_saved_again(writer, folder):
    put(folder, 1)
    saved = []

    def save(readings):
        saved.append(readings[0].task.subject)
        put(folder, 1, subject="Edited")

    assert writer.delete("1", save).subject == "Edited"
    assert (saved, on_disk(folder)) == (["Task 1", "Edited"], {})


def test_a_task_that_never_stops_changing_is_not_deleted(writer, folder):
    put(folder, 1)
    with pytest.raises(LockBusy, match="keeps changing"):
        writer.delete("1", lambda seen: put(folder, 1, subject=f"{seen[0].task.subject}!"))
    assert list(on_disk(folder)) == ["1"]
