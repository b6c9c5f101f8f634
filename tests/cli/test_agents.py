"""`agents`, `events`, and what `status`, `wait` and the API say of agents."""

import json
import os
import re
import subprocess
from contextlib import ExitStack

import pytest

from taskpanel import Agents
from tests.support.agent_files import (
    append,
    processes,
    prompt_line,
    put_repository,
    put_session,
    reply_line,
    session_id,
    transcript_path,
)
from tests.support.kernel_counts import wait_until_watching
from tests.support.ledgers import put
from tests.support.terminal import TASKPANEL
from tests.support.waiting import wait_until

A, B, C = map(session_id, "abc")
WAITS = {"status": "waiting", "waitingFor": "permission prompt", "statusUpdatedAt": 86_400_000}


@pytest.fixture
def spawn():
    with processes() as start:
        yield start


@pytest.fixture
def three(config, project, tmp_path, spawn):
    """One that waits here, and two at work elsewhere."""
    put_repository(project, "auth")
    put_session(config, A, project, name="shop-0a", **WAITS)
    call = "c1", "Bash", {"command": "npm publish \x1b[2J"}
    append(transcript_path(config, project, A), reply_line(call))
    put(config / "tasks" / A, 1, "completed")
    put(config / "tasks" / A, 2, "in_progress")
    for session in (B, C):
        put_session(config, session, tmp_path / session[0], spawn().pid, status="busy")


@pytest.fixture
def start():
    """Starts a command that keeps running, and returns once it has had its first look."""
    with ExitStack() as stack:

        def start(*arguments):
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            process = stack.enter_context(subprocess.Popen([TASKPANEL, *arguments], **pipes))
            stack.callback(process.kill)
            wait_until_watching(process.pid)
            return process

        yield start


def test_json_has_every_key_and_those_who_need_you_come_first(run, three, project):
    first, second, _ = run("agents", "--json").json["agents"]
    assert first == {
        "id": f"claude-{os.getpid()}",
        "kind": "claude",
        "name": "shop-0a",
        "pid": os.getpid(),
        "cwd": str(project),
        "project": "project",
        "branch": "auth",
        "state": "waiting",
        "waitingFor": "run npm publish \x1b[2J?",
        "since": "1970-01-02T00:00:00.000+00:00",
        "activity": None,
        "list": A,
        "done": 1,
        "total": 2,
        "subagents": [],
        "task": "Task 2",
        "needsUser": True,
        "error": None,
        "backgroundShell": False,
        "suspended": False,
        "unseen": False,
        "session": A,
        "title": "shop-0a",
        "lastMessage": None,
        "check": None,
        "failedChecks": [],
        "files": [],
        "added": 0,
        "removed": 0,
        "commits": [],
        "pullRequest": None,
        "uncommitted": None,
        "unpushed": None,
        "sharedFiles": [],
        "waited": 0,
        "tests": None,
        "passedLater": False,
    }
    assert [second[key] for key in ("name", "branch", "since", "total")] == [None, None, None, 0]


def test_the_text_is_one_harmless_line_for_each(run, three):
    lines = run("agents").out.splitlines()
    assert lines[0].split()[:6] == ["shop-0a", "claude", "project", "auth", "1/2", "waiting"]
    assert (len(lines), "".join(lines).isprintable()) == (3, True)


def test_with_none_there_is_a_note(run):
    assert run("agents") == (0, "", "No agent is running.\n")
    assert run("status", "--all").out == "no agents\n"


def test_status_marks_a_waiting_agent_and_counts_all(run, three):
    assert run("status").out == "needs you · 1/2 Task 2\n"
    assert re.fullmatch(r"1 needs you \(project, \d+d\) · 2 working\n", run("status", "--all").out)
    status = run("status", "--json").json
    assert [status[key] for key in ("list", "done", "total", "state")] == [A, 1, 2, "waiting"]
    assert len(run("status", "--all", "--json").json["agents"]) == 3


def test_status_never_shows_another_projects_list(run, config, tmp_path):
    other = tmp_path / "other"
    append(transcript_path(config, other, A), prompt_line(cwd=str(other)))
    put(config / "tasks" / A, 1)
    assert run("status").out == "no tasks\n"
    assert run("show").out.startswith("other  0/1 (other project)")
    assert run("status", "other").out == "0/1 (not live)\n"


def test_another_projects_list_is_tagged_while_its_agent_runs_too(run, config, tmp_path):
    put_session(config, A, other := tmp_path / "other")
    append(transcript_path(config, other, A), prompt_line(cwd=str(other)))
    put(config / "tasks" / A, 1)
    assert run("show").out.startswith("other  0/1 (other project)")


def test_an_agent_with_no_tasks_is_not_named_by_its_session_id(run, config, project):
    put_session(config, A, project)
    assert run("show").err == "This agent has no tasks.\n"


def test_status_follows_with_a_line_for_each_change(start, config, project):
    put_session(config, A, project, status="busy")
    follow = start("status", "--follow")
    assert follow.stdout.readline() == "no tasks\n"
    put(config / "tasks" / A, 1)
    assert follow.stdout.readline() == "0/1\n"
    put(config / "tasks" / A, 1, description="No change to the line")
    put_session(config, A, project, **WAITS)
    assert follow.stdout.readline() == "needs you · 0/1\n"


@pytest.mark.parametrize("scope", [[], ["--all"], [A]])
def test_events_tell_each_change_once_and_nothing_that_was_already_so(
    start, config, project, spawn, scope
):
    agent, folder = spawn(), config / "tasks" / A
    put_session(config, A, project, agent.pid, status="busy")
    put(folder, 1, "completed")
    put(folder, 2)
    events = start("events", *scope)

    def next_event():
        event = json.loads(events.stdout.readline())
        assert (event["agent"], event["list"], event["at"][:2]) == (f"claude-{agent.pid}", A, "20")
        return event["type"], event.get("state") or event.get("task", {}).get("id")

    put(folder, 3)
    assert next_event() == ("task.created", "3")
    put_session(config, A, project, agent.pid, **WAITS)
    assert next_event() == ("agent.state", "waiting")
    put(folder, 2, "completed")
    assert next_event() == ("task.updated", "2")
    (folder / "3.json").unlink()
    assert [next_event(), next_event()] == [("task.deleted", "3"), ("list.completed", None)]
    agent.kill()
    assert next_event() == ("agent.state", "gone")


@pytest.mark.parametrize(
    ("until", "status"),
    [("waiting", 0), ("idle waiting", 0), ("complete waiting", 6), ("idle gone", 124)],
)
def test_wait_returns_at_once_if_the_agent_is_already_so(run, three, until, status):
    options = [word for state in until.split() for word in ("--until", state)]
    assert run("wait", *options, "--timeout", 0).status == status


def test_a_plain_wait_says_that_its_agent_is_gone_and_until_gone_ends_it(
    start, config, project, spawn
):
    agent = spawn()
    put_session(config, A, project, agent.pid)
    put(config / "tasks" / A, 1)
    plain, either = start("wait"), start("wait", "--until", "complete", "--until", "gone")
    agent.kill()
    assert either.wait(60) == 5
    assert "The agent is gone" in plain.stderr.readline()
    put(config / "tasks" / A, 1, "completed")
    assert plain.wait(60) == 0


@pytest.mark.parametrize("has_old_list", [False, True])
def test_an_agent_that_was_never_seen_is_not_gone(run, config, project, has_old_list):
    if has_old_list:
        put_session(config, A, project, procStart="1")
        append(transcript_path(config, project, A), prompt_line(cwd=str(project)))
        put(config / "tasks" / A, 1)
        assert run("wait", A[:8], "--until", "gone", "--timeout", 0).status == 0
    status, _, err = run("wait", "--until", "complete", "--until", "gone", "--timeout", 0)
    assert (status, "No agent has been seen yet" in err) == (124, True)


def test_a_complete_list_outranks_its_gone_agent(run, config, project):
    put_session(config, A, project, procStart="1")
    put(config / "tasks" / A, 1, "completed")
    assert run("wait", A, "--until", "gone", "--until", "complete", "--timeout", 0).status == 0


def test_the_api_reads_and_subscribes_to_the_same_agents(run, three, config, project):
    agents = Agents().list()
    assert [each.id for each in agents] == [a["id"] for a in run("agents", "--json").json["agents"]]
    assert (agents[0].state, agents[0].done, agents[0].since.year) == ("waiting", 1, 1970)
    heard = []
    stop = Agents(config_dir=config).subscribe(heard.append)
    try:
        assert wait_until(lambda: heard)[0] == agents
        put_session(config, A, project)
        wait_until(lambda: heard[-1][-1].state == "idle")
    finally:
        stop()


def test_doctor_says_that_a_team_is_split(run, config, tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "other"))
    for each in (config, tmp_path / "other"):
        put(each / "tasks" / "team", 1)
    assert "! team     team is split" in run("doctor").out


def test_status_marks_an_agent_that_stopped_on_an_error(run, config, project):
    put(config / "tasks" / A, 1)
    put_session(config, A, project)
    failure = reply_line(isApiErrorMessage=True, error="rate_limit")
    append(transcript_path(config, project, A), failure)
    assert (run("status").out, run("status", "--all").out) == (
        "stopped · 0/1\n",
        "1 unseen · 1 stopped\n",
    )


def test_a_dialog_that_the_user_opened_ends_a_wait_for_idle_alone(run, config, project):
    put_session(config, A, project, status="waiting", waitingFor="dialog open")
    statuses = [run("wait", "--until", s, "--timeout", 0).status for s in ("idle", "waiting")]
    assert statuses == [0, 124]


def test_task_reads_say_when_the_list_is_another_projects(run, config, project):
    other = project.with_name("blog")
    append(transcript_path(config, other, B), prompt_line(cwd=str(other)))
    put(config / "tasks" / B, 1, "completed")
    assert "another's: blog" in run("task", "list").err
    assert "another's: blog" in run("task", "get", 1).err
    assert "0/0" in run("wait", "--timeout", 0).err
