import json
import re
import time

import pytest

from taskpanel.vendors.claude.stand_in import StandIn
from tests.support.agent_files import append, put_session, put_team, session_id, transcript_path
from tests.support.ledgers import put, record
from tests.support.platforms import native


def test_text_has_marks_owners_and_open_blockers_in_natural_order(run, folder):
    put(folder, 1, "completed")
    put(folder, 2, "in_progress", activeForm="Working", owner="alice")
    put(folder, 10, blockedBy=["1", "2"])
    put(folder, 11, subject="fix [/api] list[str]", blockedBy=["1", "7"])
    status, out, err = run("show", "work")
    assert (status, err) == (0, "")
    assert out.splitlines() == [
        "work  1/4",
        "✓ 1  Task 1",
        "▸ 2  Working  @alice",
        "◌ 10 Task 10  blocked by 2",
        "○ 11 fix [/api] list[str]",
    ]
    assert run("show", "work", "--ascii").out.isascii()


def test_json_has_the_ledgers_keys_open_blockers_and_problems(run, folder):
    put(folder, 1, future="kept")
    put(folder, 2, blockedBy=["1"])
    put(folder, 3, metadata={"_internal": True})
    (folder / "4.json").write_text("null")
    result = run("show", "work", "--json")
    reason = result.json["problems"][0]["reason"]
    assert reason
    assert result.err == ""
    assert result.json == {
        "list": "work",
        "tasks": [
            record(1, future="kept", openBlockers=[]),
            record(2, blockedBy=["1"], openBlockers=["1"]),
        ],
        "problems": [{"file": "4.json", "reason": reason}],
    }


def test_a_bad_file_is_named_on_stderr_and_the_rest_is_printed(run, folder):
    put(folder, 1)
    (folder / "2.json").write_text('{"id": "2", "sub')
    status, out, err = run("show", "work")
    assert (status, out) == (0, "work  0/1\n○ 1 Task 1\n")
    assert err.startswith("! 2.json: ")


@pytest.mark.parametrize("line", ["work", "watch work", "work --json", "work --no-reset"])
def test_watch_with_no_terminal_prints_once(run, folder, line):
    put(folder, 1, "completed")
    assert run(*line.split()) == run("show", "work", *(["--json"] if "--json" in line else []))
    assert (folder / "1.json").exists()


@pytest.mark.parametrize("line", ["show work", "status work", "task get 1 --list work"])
def test_no_control_character_is_printed(run, folder, line):
    text = "a\x1b[2J\x9b\u202eb"
    put(folder, 1, "in_progress", subject=text, description=text, owner=text, metadata={text: 1})
    out = run(*line.split()).out
    assert "a[2Jb" in out
    assert out.replace("\n", "").isprintable()


def test_json_keeps_any_text_exactly(run, folder):
    put(folder, 1, subject="修复\x1b\ud83d")
    out = run("show", "work", "--json").out
    assert out.isascii()
    assert json.loads(out)["tasks"][0]["subject"] == "修复\x1b\ud83d"


def test_a_missing_list_is_empty_names_similar_ones_and_is_not_made(run, folder):
    put(folder, 1)
    assert run("show", "wrok") == (
        0,
        "wrok  0/0\n",
        native("No tasks in ~/.claude/tasks/wrok. Similar: work\n"),
    )
    assert list(folder.parent.iterdir()) == [folder]


def test_with_nothing_anywhere_the_json_names_no_list(run, config):
    assert run("show", "--json").json == {"list": None, "tasks": [], "problems": []}
    assert not config.exists()


@pytest.mark.parametrize("name", ["auth-team", "Auth Team", "au"])
def test_a_list_by_id_team_name_or_prefix(run, config, name):
    put(config / "tasks" / "auth-team", 1)
    put_team(config, "auth-team", session_id(1), name="Auth Team")
    assert run("show", name, "--json").json["list"] == "auth-team"


@pytest.mark.parametrize("command", ["show", "status", "wait"])
def test_a_prefix_of_two_lists_is_refused(run, config, command):
    put(config / "tasks" / "ab", 1)
    put(config / "tasks" / "ac", 1)
    assert run(command, "a") == (1, "", "taskpanel: 'a' could be any of: ab, ac\n")


def test_the_agents_variables_name_the_list_and_the_folder(run, tmp_path, monkeypatch):
    put(tmp_path / "other" / "tasks" / "My-Team-v2--", 1)
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "other"))
    monkeypatch.setenv("CLAUDE_CODE_TASK_LIST_ID", "My Team.v2/é")
    assert run("show").out.startswith("My-Team-v2--  0/1\n")


def test_with_no_name_it_is_this_folders_agent_or_else_marked_as_not_live(
    run, config, folder, project
):
    put(folder, 1)
    assert run("show").out.startswith("work  0/1 (not live)\n")
    put(config / "tasks" / session_id(1), 1)
    put_session(config, session_id(1), project)
    assert run("show").out.startswith("project  0/1\n")


def test_an_empty_name_and_a_file_as_folder_are_refused(run, folder):
    assert run("show", "") == (1, "", "taskpanel: the list's name is empty\n")
    status, _, err = run("show", "--dir", put(folder, 1))
    assert status == 1
    assert "is a file" in err


def test_a_made_up_name_is_printed_only_where_it_can_be_typed(run, config, project):
    agent = StandIn(config, 1, project, "project-3f", "main", time.time)
    title = json.dumps({"type": "ai-title", "aiTitle": "Rate limits"})
    agent.rest()
    append(transcript_path(config, project, agent.session), f"{title}\n".encode())
    assert run("task", "create", "Count", "--agent", "project-3f").status == 0
    assert run("show").out.startswith("project · Rate limits · main  0/1\n")
    assert "would show project · Rate limits · main," in run("doctor").out
    assert re.fullmatch(r"project-3f .*  Rate limits\n", run("agents").out)
    assert run("lists").out.startswith("project-3f ")
