"""What history knows of work that is done by commands, with no panel open."""

import shutil
import time

import pytest

from taskpanel.history.archive import History
from taskpanel.operations.edits.editor import editor_outside_panel
from taskpanel.operations.edits.recording import record_edit
from taskpanel.settings.model import Settings
from taskpanel.tasks.source import ListRef
from tests.support.conversations import Conversation
from tests.support.ledgers import put
from tests.support.observations import story


@pytest.fixture
def task(run, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_TASK_LIST_ID", "work")

    def task(*words):
        assert run("task", *words).status == 0

    return task


def test_work_is_reported_with_its_owner_its_time_and_what_is_left(run, task):
    task("create", "Build")
    task("create", "Ship")
    assert story(History()) == []
    task("claim", "--owner", "ci")
    task("update", "1", "--status", "completed")
    task("create", "Tell")
    report = run("report", "--verbose").out
    assert "- [x] Build (" in report
    assert "s, ci)" in report
    assert "- [ ] Ship\n- [ ] Tell\n" in report


def test_a_list_that_was_reset_meanwhile_begins_a_new_run(task, folder):
    for subject in ("First", "Second"):
        task("create", subject)
        task("claim", "--owner", "ci")
        task("update", "1", "--status", "completed")
        shutil.rmtree(folder)
    assert [subjects for _, subjects in story(History())] == [["First"], ["Second"]]


def test_an_edit_gives_no_start_to_a_task_that_was_running_already(run, task, folder):
    put(folder, 1, "in_progress")
    task("update", "1", "--status", "completed")
    assert run("history", "--json").json["runs"][0]["tasks"][0]["seconds"] is None


def test_a_claim_keeps_its_start_though_another_worker_recorded_it_first(run, task, monkeypatch):
    task("create", "Build")
    task("create", "Ship")
    late = []
    with monkeypatch.context() as patch:
        patch.setattr(
            "taskpanel.operations.edits.recording.record_edit", lambda *each: late.append(each)
        )
        task("claim", "--owner", "slow")
    task("claim", "--owner", "quick")
    record_edit(*late.pop())
    task("update", "1", "2", "--status", "completed")
    (only,) = run("history", "--json").json["runs"]
    assert [each["seconds"] is not None for each in only["tasks"]] == [True, True]


def test_a_delete_does_not_end_a_run_that_only_a_transcript_knows(run, config, project):
    talk = Conversation(config, project, time.time() - 60)
    for number in (1, 2, 3):
        put(config / "tasks" / talk.session, number)
        talk.create(number)
    assert run("task", "delete", "3", "--list", talk.session).status == 0
    (only,) = run("history", "--json").json["runs"]
    assert (only["outcome"], only["total"]) == ("open", 2)
    assert "no longer" not in run("report", "--since", "1h", "--verbose").out


def test_a_ticked_item_whose_import_was_undone_was_never_done(run, task, folder):
    task("create", "Stay")
    task("claim", "--owner", "ci")
    editor = editor_outside_panel(ListRef("work", folder), Settings(), History())
    editor.undo(editor.import_checklist("- [x] Ticked\n- [ ] Open"))
    assert [(each.done, each.total) for each in History().runs()] == [(0, 1)]
    assert "Ticked" not in run("report").out


def test_a_carried_task_is_reported_once_with_all_its_files(run, config, project):
    old = Conversation(config, project, time.time() - 60)
    old.create(1, "Carried").create(2, "Stays").update(1, "in_progress").edit("a.py")
    new = Conversation(config, project, old.at + 10, old.session.replace("1", "2"))
    source = config / "tasks" / old.session
    put(source, 1, "in_progress", subject="Carried", description="")
    assert run("task", "carry", "--from", source.name, "--list", new.session).status == 0
    new.at = time.time() + 1
    new.work(1, 3, "b.py")
    report = run("report", "--since", "1h", "--verbose").out
    assert report.count("Carried") == 1
    assert "`a.py`, `b.py`" in report
    assert "1 done, 1 left" in report


def test_restoring_a_part_that_was_lost_leaves_out_what_was_deleted(run, task, folder):
    for number in (1, 2, 3, 4):
        put(folder, number)
    task("claim", "--owner", "ci")
    task("delete", "2")
    for name in ("3.json", "4.json"):
        (folder / name).unlink()
    task("update", "1", "--subject", "Goes on")
    assert run("restore", "1").out == "3\n4\n"
