import io
import json
import os
import subprocess
import sys
import time

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from taskpanel import TaskList
from taskpanel.history.archive import History
from taskpanel.operations.edits import notes
from taskpanel.operations.edits.notes import MAX_TOLD
from taskpanel.operations.edits.recording import restore_run
from taskpanel.settings.model import Settings
from taskpanel.tasks.source import ListRef
from taskpanel.vendors.claude.hook import MAX_CALL_BYTES
from tests.support.agent_files import put_session, put_team, session_id
from tests.support.ledgers import put
from tests.support.platforms import IS_WINDOWS, not_on_windows
from tests.support.terminal import TASKPANEL

SESSION, OTHER = session_id("a"), session_id("b")
CALL = {"hook_event_name": "PostToolUse", "session_id": SESSION}


@pytest.fixture(autouse=True)
def tasks(folder, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_TASK_LIST_ID", "work")
    monkeypatch.delenv("CLAUDECODE", raising=False)
    put(folder, 1)
    put(folder, 2)
    return TaskList("work")


@pytest.fixture
def feed(run, monkeypatch):
    def feed(data):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        status, out, _ = run("hook")
        assert status == 0
        return out

    return feed


@pytest.fixture
def told(feed):
    """The lines that the agent is told at its next step, after the first."""

    def told(**fields):
        if not (out := feed(json.dumps(CALL | fields).encode())):
            return []
        output = json.loads(out)["hookSpecificOutput"]
        assert output["hookEventName"] == (CALL | fields)["hook_event_name"]
        return output["additionalContext"].split("\n- ")[1:]

    return told


@pytest.mark.parametrize("event", ["PostToolUse", "PostToolUseFailure", "UserPromptSubmit"])
def test_the_agent_is_told_once_of_each_kind_of_edit(told, run, tasks, event):
    assert told() == []
    tasks.update("1", description="Two\nlines")
    run("task", "update", 1, "--status", "completed")
    run("task", "delete", 2)
    tasks.create("New", blocked_by="1")
    assert told(hook_event_name=event) == [
        'changed task #1 "Task 1": now description is "Two\\nlines"; status is "completed"',
        'deleted task #2 "Task 2"',
        'added task #3 "New": status is "pending"; blockedBy is ["1"]',
    ]
    assert told() == []


def test_a_task_that_is_brought_back_is_news(told, tasks):
    tasks.delete("2")
    assert told()
    restore_run(History().runs()[0].id, Settings(), History())
    assert told() == ['added task #2 "Task 2": status is "pending"']


def test_what_is_no_news_is_not_told(told, folder, tasks):
    put(folder, 1, "in_progress")
    tasks.update("2", status="pending")
    tasks.delete(tasks.create("A slip").id)
    TaskList("another").create("Elsewhere")
    assert told() == []


@pytest.mark.parametrize("call", [{"agent_id": "a1"}, {"hook_event_name": "Stop"}])
def test_a_call_whose_text_would_not_reach_the_agent_leaves_the_news(told, tasks, call):
    tasks.update("1", owner="qa")
    assert told(**call) == []
    assert told() == ['changed task #1 "Task 1": now owner is "qa"']


@pytest.mark.parametrize("variable", [{"CLAUDECODE": "1"}, {"CLAUDE_CODE_SESSION_ID": SESSION}])
def test_a_command_that_the_agent_ran_is_news_only_to_others(told, config, project, variable):
    put_session(config, SESSION, project)
    command = [TASKPANEL, "task", "update", "1", "--owner", "me"]
    subprocess.run(command, env=os.environ | variable, check=True)
    assert (len(told()), len(told(session_id=OTHER))) == (0, 1)


def test_each_agent_of_a_list_is_told_but_no_later_one(told, tasks, config, project):
    tasks.update("1", owner="qa")
    assert len(told()) == len(told(session_id=OTHER)) == 1
    put_session(config, session_id("c"), project, startedAt=int(time.time() * 1000) + 1)
    assert told(session_id=session_id("c")) == []


def test_an_edit_that_nobody_heard_is_told_to_an_agent_that_starts_later(
    told, tasks, config, project
):
    tasks.update("1", owner="qa")
    put_session(config, SESSION, project, startedAt=int(time.time() * 1000) + 1)
    assert len(told()) == 1


def test_clearing_the_conversation_repeats_nothing(told, tasks, config, project):
    put_session(config, SESSION, project, startedAt=1000)
    tasks.update("1", owner="qa")
    assert len(told()) == 1
    put_session(config, OTHER, project, startedAt=1000)
    assert told(session_id=OTHER) == []


def test_with_no_variable_its_list_is_its_teams_or_its_sessions(told, config, monkeypatch):
    monkeypatch.delenv("CLAUDE_CODE_TASK_LIST_ID")
    TaskList(SESSION).create("By session")
    TaskList("crew").create("By team")
    assert "By session" in told()[0]
    put_team(config, "crew", SESSION)
    assert "By team" in told()[0]


def test_hooks_that_run_at_once_tell_it_once(tasks, project):
    tasks.update("1", owner="qa")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    hooks = [subprocess.Popen([TASKPANEL, "hook"], **pipes) for _ in range(4)]
    for hook in hooks:
        hook.stdin.write(json.dumps(CALL))
        hook.stdin.close()
    assert sorted(bool(hook.stdout.read()) + hook.wait() for hook in hooks) == [0, 0, 0, 1]


def test_the_message_is_bounded(told, tasks):
    tasks.import_checklist("a\n" * 30)
    assert told()[MAX_TOLD:] == ["and 10 more tasks: list the tasks to see them"]
    tasks.import_checklist(f"{'a' * 5000}\n  {'b' * 5000}\n" * 30)
    assert 1000 < len("".join(told())) < 9000


def test_notes_are_private_bounded_and_not_in_the_ledger(told, tasks, folder, monkeypatch):
    monkeypatch.setattr(notes, "MAX_NOTES", 3)
    monkeypatch.setattr(notes, "MAX_LISTS", 2)
    kept = notes.notes_folder(ListRef("work", folder)).path
    for number in range(6):
        tasks.update("1", owner=str(number))
        assert told()
    assert len(os.listdir(kept)) == 2 * 3
    assert IS_WINDOWS or kept.stat().st_mode & 0o077 == 0
    assert sorted(os.listdir(folder)) == ["1.json", "2.json"]
    for name in "abc":
        TaskList(name).create("One")
    assert len(os.listdir(kept.parent)) == 2


def test_an_old_note_is_not_told_and_goes(told, tasks, folder):
    kept = notes.notes_folder(ListRef("work", folder)).path
    tasks.update("1", owner="qa")
    next(kept.iterdir()).rename(kept / f"{10**18:020}-00")
    assert told() == []
    tasks.update("2", owner="qa")
    assert len(os.listdir(kept)) == 1


def test_an_edit_succeeds_though_no_note_can_be_kept(told, tasks, home):
    (home / "state").touch()
    assert tasks.update("1", owner="qa").owner == "qa"
    assert told() == []


def test_a_mistake_in_the_settings_does_not_silence_it(told, tasks, home):
    tasks.update("1", owner="qa")
    (home / ".config" / "taskpanel").mkdir(parents=True)
    (home / ".config" / "taskpanel" / "config.toml").write_text("bell = = 1")
    assert len(told()) == 1


@pytest.mark.parametrize(
    "rest", ["--no-such", "extra", "--config-dir", "<&-", ">&-", ">/dev/full", "--no 2>&-"]
)
@not_on_windows("POSIX shell")
def test_it_exits_0_whatever_goes_wrong(tasks, rest):
    tasks.update("1", owner="qa")
    call = json.dumps(CALL).encode()
    done = subprocess.run(f"taskpanel hook {rest}", shell=True, input=call, capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"")
    assert b"Traceback" not in done.stderr


def test_input_past_the_limit_leaves_the_news_for_the_next_step(told, tasks):
    tasks.update("1", owner="qa")
    assert told(tool_response="x" * MAX_CALL_BYTES) == []
    assert len(told(tool_response="x" * 2**21)) == 1


def test_it_loads_nothing_heavy(tasks):
    tasks.update("1", owner="qa")
    heavy = {"pydantic", "filelock", "sqlite3", "rich", "logging", "dataclasses"}
    if sys.platform == "linux":
        heavy |= {"platformdirs", "shutil", "subprocess", "taskpanel.settings"}
    script = f"import sys, taskpanel.cli as c; c.main(['hook']); print({heavy} & set(sys.modules))"
    out = subprocess.check_output([sys.executable, "-c", script], input=json.dumps(CALL), text=True)
    assert "changed task" in out and out.endswith("\nset()\n")


VALUES = st.recursive(
    st.sampled_from([None, 1, "1", "../1", "added", "deleted", "owner", SESSION, "PostToolUse"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from([*CALL, "tasks", "id", "what", "by", "subject"]), inner)
    ),
)
FILES = st.binary() | VALUES.map(lambda value: json.dumps(value).encode())


@pytest.mark.parametrize("examples", [60, pytest.param(5000, marks=pytest.mark.soak)])
def test_no_input_and_no_damaged_note_costs_a_good_one(feed, tasks, folder, examples):
    kept = notes.notes_folder(ListRef("work", folder)).path

    @settings(max_examples=examples, suppress_health_check=list(HealthCheck))
    @given(FILES, FILES)
    def check(call, note):
        tasks.update("2", owner=str(time.time_ns()))
        (kept / f"{time.time_ns():020}-00").write_bytes(note)
        # A file that was written just now is waited for.
        os.utime(max(kept.iterdir()), (0, 0))
        assert "changed task #2" in feed(call) + feed(json.dumps(CALL).encode())

    check()
