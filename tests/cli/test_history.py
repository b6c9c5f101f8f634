import shutil
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from taskpanel.history import database
from taskpanel.history.archive import History
from taskpanel.text import local_time
from tests.support.agent_files import pad, session_id
from tests.support.archives import origin, record_whole_list
from tests.support.conversations import Conversation
from tests.support.ledgers import on_disk, put, record
from tests.support.observations import look, written
from tests.support.platforms import native

SUBJECT = "a | *b* <i>"
SESSION = session_id("a")
IN_SHOP = {"project": Path("/code/shop"), "branch": "main"}


@pytest.fixture
def ended(folder):
    """Records a run of one task that took 90 s, and gives the time of its end."""
    start = int(time.time()) - 100
    done = written(start + 91, 1, "completed", subject=SUBJECT, owner="bob")
    looks = [
        look(start, written(start, 1, subject=SUBJECT), whole=True),
        look(start + 1, written(start + 1, 1, "in_progress", subject=SUBJECT, owner="bob")),
        look(start + 91, done),
        look(start + 96, gone=[done]),
    ]
    History().record(origin(folder), looks)
    return local_time(History().run(1).last_seen)


@pytest.fixture
def lost(folder):
    put(folder, 1, blocks=["2"])
    put(folder, 2, "in_progress", blockedBy=["1"])
    before = on_disk(folder)
    record_whole_list(History(), folder)
    shutil.rmtree(folder)
    record_whole_list(History(), folder)
    return before


def test_text(run, ended):
    expected = f"Run 1: work  1/1 completed, {ended}\n  ✓ 1 {SUBJECT}  @bob  1m\n"
    assert run("history") == (0, expected, "")


@pytest.mark.parametrize(
    ("name", "about", "heading"),
    [
        (SESSION, {"agent_name": "shop-63", "is_generated": True, **IN_SHOP}, "shop (main)"),
        (SESSION, IN_SHOP, "shop (main)"),
        (SESSION, {"is_generated": True}, "session aaaaaaaa"),
        ("shop-12", IN_SHOP, "shop-12 (shop on main)"),
    ],
)
def test_a_heading_has_no_name_that_a_tool_made_up(run, config, name, about, heading):
    seen = look(now := int(time.time()), written(now, 1), whole=True)
    History().record(origin(config / "tasks" / name)._replace(**about), [seen])
    assert run("history").out.startswith(f"Run 1: {heading}  0/1")


def test_markdown_keeps_a_subject_as_text(run, ended):
    lines = run("history", "--markdown").out.splitlines()
    assert lines[0] == "## Run 1: work"
    assert lines[-1] == r"| 1 | a \| \*b\* \<i\> | completed | bob | 1m |"


def test_json(run, folder, ended):
    (found,) = run("history", "--json").json["runs"]
    (task,) = found.pop("tasks")
    events = task.pop("events")
    assert found.pop("firstSeen") < found.pop("lastSeen")
    summary = {"id": 1, "list": "work", "path": str(folder), "outcome": "completed"}
    unknown = dict.fromkeys(["agent", "kind", "project", "projectPath", "branch"])
    no_work = {"files": [], "tokens": None, "check": None, "commits": []}
    no_work |= {"tests": None, "passedLater": False, "added": 0, "removed": 0, "waited": 0}
    assert found == summary | unknown | no_work | {"title": "work", "done": 1, "total": 1}
    more = no_work | {"seconds": 90, "deleted": False, "shared": False, "formerSubjects": []}
    assert task == record(1, "completed", subject=SUBJECT, owner="bob", **more)
    assert all(event.pop("at").endswith("+00:00") for event in events)
    assert events == [
        {"status": "pending", "owner": None, "witnessed": False},
        {"status": "in_progress", "owner": "bob", "witnessed": True},
        {"status": "completed", "owner": "bob", "witnessed": True},
    ]


def test_a_name_a_prefix_or_a_folder_picks_runs(run, folder):
    for each in (folder, folder.with_name("work-2")):
        put(each, 1)
        record_whole_list(History(), each)

    def lists(*arguments):
        return [each["list"] for each in run("history", *arguments, "--json").json["runs"]]

    assert lists() == lists("wo") == ["work-2", "work"]
    assert lists("work") == lists("--dir", folder) == ["work"]
    assert run("history", "other").err.startswith("No runs of other.")


def test_clear(run, ended):
    assert run("history", "--clear") == (0, "", "History is empty.\n")
    assert run("history", "--json").json == {"runs": [], "sessions": []}


def test_a_corrupt_history_says_how_to_mend_it(run, ended):
    History().path.write_bytes(b"not a database" * 100)
    status, out, err = run("history")
    assert (status, out) == (1, "")
    assert "taskpanel history --clear" in err
    assert run("history", "--clear").status == run("history").status == 0


def test_restore_puts_lost_tasks_back_once(run, folder, lost):
    assert run("restore", 1) == (0, "1\n2\n", "Restored 2 tasks.\n")
    assert on_disk(folder) == lost
    assert run("restore", 1) == (0, "", "No task of that run is missing.\n")


def test_restore_overwrites_nothing(run, folder, lost):
    put(folder, 1, subject="Another")
    assert run("restore", 1, "--json").json == {"run": 1, "restored": ["2"], "taken": ["1"]}
    assert on_disk(folder)["1"]["subject"] == "Another"


@pytest.mark.parametrize("number", [0, 2, 10**30])
def test_restore_refuses_a_run_that_is_not_there(run, lost, number):
    status, out, err = run("restore", number)
    assert (status, out) == (1, "")
    assert f"no run {number}" in err


@pytest.fixture
def talk(config, project):
    (project / ".git").mkdir()
    return Conversation(config, project, int(time.time()) - 600)


def test_history_first_catches_up_and_shows_names_files_and_tokens(run, talk):
    talk.write({"type": "custom-title", "customTitle": "auth"})
    talk.create(1, "First").update(1, subject="Second").work(1, 90, "src/a.py")
    assert run("history").out.splitlines() == [
        f"Run 1: auth (project on main)  1/1 completed, {local_time(talk.at)}",
        "  ✓ 1 Second  1m  not checked",
        "      was: First",
        native("      src/a.py; tokens 26 in, 200 out, 4.0k cached"),
    ]


@pytest.mark.parametrize(
    ("arguments", "found"),
    [
        (["--since", "5m"], ["work"]),
        (["--project", "Project"], ["project"]),
        (["--project", "."], ["project"]),
        (["project"], ["project"]),
        (["--search", "STRASSE"], ["project"]),
        (["--search", "login.py"], ["project"]),
        (["--search", "*b*"], ["work"]),
        (["--search", "%"], []),
        (["--search", "bob", "--project", "project"], []),
    ],
)
def test_filters(run, talk, ended, arguments, found):
    talk.create(1, "Straße").update(1, subject="Renamed").work(1, 1, "login.py")
    assert [each["title"] for each in run("history", *arguments, "--json").json["runs"]] == found


def test_a_project_can_be_named_from_a_folder_within_it(run, talk, monkeypatch):
    talk.create(1).work(1, 1, "login.py")
    (talk.cwd / "src").mkdir(exist_ok=True)
    monkeypatch.chdir(talk.cwd / "src")
    assert len(run("history", "--project", "..", "--json").json["runs"]) == 1


def test_clear_takes_no_filter(run, ended):
    assert run("history", "--clear", "--project", "shop").status == 2
    assert len(run("history", "--json").json["runs"]) == 1


def test_a_history_that_is_locked_for_writing_is_still_printed(run, talk, ended, monkeypatch):
    talk.create(1)
    monkeypatch.setattr(database, "BUSY_SECONDS", 0)
    with closing(sqlite3.connect(History().path)) as other:
        other.execute("BEGIN IMMEDIATE")
        status, out, err = run("history")
    assert (status, SUBJECT in out) == (0, True)
    assert err.startswith("The latest work may be missing: history is locked")


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_import_shows_progress_on_a_terminal_only(run, talk, monkeypatch, is_terminal):
    pad(talk.create(1).path, 40)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    err = run("history").err
    assert ("Reading transcripts: 100% of 40 MB" in err, bool(err)) == (is_terminal, is_terminal)
    assert run("history").err == ""


def test_restore_does_not_revive_what_was_finished_unseen(run, talk, config):
    folder, began = config / "tasks" / talk.session, talk.create(1).update(1, "in_progress").at
    History().record(origin(folder), [look(began, written(began, 1, "in_progress"))])
    talk.wait(9).update(1, "completed")
    record_whole_list(History(), folder)
    assert History().run(1).outcome == "unfinished"
    run("restore", 1)
    assert (History().run(1).outcome, on_disk(folder)["1"]["status"]) == ("completed", "completed")


def test_restore_of_one_task(run, folder, lost):
    assert run("restore", 1, "--task", 2) == (0, "2\n", "Restored 1 task.\n")
    assert list(on_disk(folder)) == ["2"]
    assert run("restore", 1, "--task", 2) == (0, "", "Task 2 is not missing.\n")
    assert run("restore", 1, "--task", 9) == (1, "", "taskpanel: run 1 has no task 9\n")
