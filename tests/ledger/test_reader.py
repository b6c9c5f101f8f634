import json
import os
import shutil

import pytest

from taskpanel.errors import NotFound, Refused
from taskpanel.ledger import reader as reader_module
from taskpanel.ledger.reader import LedgerReader, read_entry, read_once
from taskpanel.system.files import MAX_FILE_BYTES
from tests.support.ledgers import put, record
from tests.support.locks import hold
from tests.support.platforms import IS_WINDOWS, make_fifo


@pytest.fixture
def reader(folder):
    return LedgerReader(folder)


def seen(changes):
    return sorted(reading.task.id for reading in changes.seen)


def test_a_missing_folder_is_an_empty_list_and_is_not_created(reader, config):
    assert seen(reader.read_all()) == []
    assert reader.problems == {}
    assert not config.exists()


def test_only_what_changed_is_reported(reader, folder):
    for task_id in (1, 2, 3):
        put(folder, task_id)
    assert seen(reader.read_all()) == ["1", "2", "3"]
    put(folder, 1, "completed")
    (folder / "2.json").unlink()
    changes = reader.read_all()
    assert (seen(changes), changes.gone) == (["1"], ["2"])
    assert not reader.read_all().touched


def test_an_unchanged_file_is_not_opened_again(reader, folder, monkeypatch):
    os.utime(put(folder, 1), (1, 1))
    reader.read_all()
    opened, read_small = [], reader_module.read_small
    monkeypatch.setattr(reader_module, "read_small", lambda p: opened.append(p) or read_small(p))
    new = put(folder, 2)
    reader.read_all()
    assert opened == [str(new)]


def test_a_rewrite_with_the_same_content_is_a_touch_and_no_change(reader, folder):
    put(folder, 1)
    reader.read_all()
    put(folder, 1)
    changes = reader.read_all()
    assert (changes.touched, changes.seen) == (True, [])


def test_a_half_written_file_keeps_its_last_good_value(reader, folder):
    path = put(folder, 1)
    reader.read_all()
    path.write_text('{"id": "1", "sub')
    changes = reader.read_all()
    assert (changes.seen, changes.gone) == ([], [])
    assert reader.files["1.json"].reading.task.to_dict() == record(1)
    assert not reader.has_good("1.json")
    put(folder, 1, "completed")
    assert seen(reader.read_all()) == ["1"]
    assert reader.problems == {}


def test_a_deleted_folder_takes_its_tasks_and_its_problems(reader, folder):
    put(folder, 1)
    (folder / "2.json").touch()
    reader.read_all()
    shutil.rmtree(folder)
    assert reader.read_all().gone == ["1"]
    assert reader.problems == {}


def test_a_folder_that_cannot_be_listed_is_a_problem_and_not_an_empty_list(reader, folder):
    put(folder, 1)
    reader.read_all()
    shutil.rmtree(folder)
    folder.touch()
    assert reader.read_all().gone == []
    assert list(reader.problems) == ["work/"]
    assert IS_WINDOWS or reader.problems["work/"] == "Not a directory"


BAD_FILES = {
    "holds null": lambda path: path.write_text("null"),
    "holds a list": lambda path: path.write_text("[]"),
    "invalid JSON": lambda path: path.write_text('{"id": "7", "sub'),
    "does not match its name": lambda path: path.write_text(json.dumps(record(1))),
    "larger than 1 MiB": lambda path: put(path.parent, 7, description="x" * MAX_FILE_BYTES),
    "nested more than": lambda path: path.write_text("[" * 10_000),
    "a folder, not a file": lambda path: path.mkdir(),
    "not a regular file": make_fifo,
    "symbolic links": lambda path: path.symlink_to(path.name),
    "a link to nothing": lambda path: path.symlink_to("nowhere"),
}


@pytest.mark.parametrize("reason", BAD_FILES)
def test_a_bad_file_is_named_with_its_cause_and_the_rest_is_read(reader, folder, reason):
    put(folder, 1)
    BAD_FILES[reason](folder / "7.json")
    assert seen(reader.read_all()) == ["1"]
    assert list(reader.problems) == ["7.json"]
    # Windows refuses to open a folder at all.
    assert ("denied" if IS_WINDOWS and "folder" in reason else reason) in reader.problems["7.json"]


def test_files_that_are_not_tasks_are_no_problem(reader, folder):
    hold(put(folder, 1), age=3600)
    hold(folder / ".lock", age=3600)
    for name in (".lock", ".highwatermark", "notes.txt", "config.json", "._2.json"):
        (folder / name).write_text("{}")
    for name in ("2.json.tmp.12.ab", "2 copy.json", "backup.json"):
        (folder / name).write_text(json.dumps(record(2)))
    assert seen(reader.read_all()) == ["1"]
    assert reader.problems == {}
    assert reader.writable


def test_a_lookalike_ledger_is_read_and_marked_read_only(reader, folder):
    put(folder, "task_1775551261_0042")
    (folder / "task_007.json").write_text('{"id": 7, "subject": "x", "status": "open"}')
    assert seen(reader.read_all()) == ["7", "task_1775551261_0042"]
    assert not reader.writable


@pytest.mark.parametrize("path", [".qwen/tasks/team", "project/.tasks"])
def test_another_programs_folder_is_read_only_even_while_empty(home, path):
    assert not LedgerReader(home / path).writable


def test_of_two_files_with_one_id_the_second_waits_for_the_first_to_go(reader, folder):
    first = put(folder, 1)
    reader.read_all()
    (folder / "task_1.json").write_text(json.dumps(record(1, subject="Twin")))
    reader.read_all()
    assert reader.problems == {"task_1.json": "has the same id as 1.json"}
    first.unlink()
    assert [reading.task.subject for reading in reader.read_all().seen] == ["Twin"]


@pytest.mark.parametrize(
    ("limit", "value", "reason"),
    [("MAX_TASKS", 2, "more than 2 tasks"), ("MAX_LIST_BYTES", 2**20, "more than 1 MiB")],
)
def test_a_task_past_a_list_limit_is_named_and_read_once_there_is_room(
    reader, folder, monkeypatch, limit, value, reason
):
    monkeypatch.setattr(reader_module, limit, value)
    for task_id in (1, 2, 3):
        os.utime(put(folder, task_id, description="x" * 400_000), (1, 1))
    assert seen(reader.read(["1.json", "2.json", "3.json"])) == ["1", "2"]
    assert reason in reader.problems["3.json"]
    (folder / "1.json").unlink()
    assert seen(reader.read_all()) == ["3"]


def test_a_single_read_waits_out_a_write_in_place(reader, folder, monkeypatch):
    put(folder, 1).write_text("")
    monkeypatch.setattr(reader_module.time, "sleep", lambda _: put(folder, 1))
    table, problems = read_once(reader)
    assert (table.total, problems) == (1, ())


def test_one_entry_comes_with_its_open_blockers_or_the_reason_why_not(folder):
    put(folder, 1)
    put(folder, 2, blockedBy=["1", "9"])
    put(folder, 3).write_text("null")
    assert read_entry(LedgerReader(folder), "2")[1] == ("1",)
    with pytest.raises(Refused, match=r"cannot read 3\.json: holds null"):
        read_entry(LedgerReader(folder), "3")
    with pytest.raises(NotFound, match="no task 4 in work"):
        read_entry(LedgerReader(folder), "4")


def test_a_long_list_reads_as_a_short_one(folder, monkeypatch):
    put(folder, 1, "in_progress", owner="qa", activeForm="Doing", blocks=["2"])
    put(folder, 2, metadata={"a": 1})
    short = LedgerReader(folder).read_all().seen
    monkeypatch.setattr(reader_module, "_LONG_LIST", 2)
    monkeypatch.setattr(reader_module, "decode", None)
    assert LedgerReader(folder).read_all().seen == short != []
