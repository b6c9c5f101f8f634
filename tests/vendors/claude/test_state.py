"""States that the recorded runs do not reach, and transcripts of any shape."""

import json
import time

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from taskpanel.agents.lists.summaries import Summaries
from taskpanel.ledger.reader import LedgerReader, read_once
from taskpanel.tasks.table import TableBuilder
from tests.support.agent_files import (
    age,
    append,
    iso,
    line,
    pad,
    prompt_line,
    put_session,
    put_team,
    reply_line,
    result_line,
    session_id,
    todo,
    todo_line,
    transcript_path,
)
from tests.support.finder import Finder
from tests.support.ledgers import put
from tests.support.platforms import native

A, B = map(session_id, "ab")
PUBLISH = ("c1", "Bash", {"command": "npm publish"})


@pytest.fixture
def transcript(config, project):
    return transcript_path(config, project, A)


@pytest.fixture
def finder(config, project):
    return Finder(config, project)


@pytest.fixture
def agent_after(config, project, transcript, finder):
    def agent_after(*lines, **fields):
        append(transcript, b"".join(lines))
        put_session(config, A, project, **fields)
        agent = finder.choose().agent
        assert not finder.machine.notices
        return agent

    return agent_after


def task_states(finder):
    choice = finder.choose()
    table = read_once(finder.machine.open(choice.ref))[0]
    return [choice.state_of(entry, table) for entry in table.entries]


@pytest.mark.parametrize(
    ("lines", "state"),
    [
        ([], "unknown"),
        ([prompt_line], "unknown"),
        ([prompt_line, lambda: reply_line(PUBLISH)], "unknown"),
        ([prompt_line, lambda: reply_line(PUBLISH), result_line], "working"),
        (
            [prompt_line, lambda: reply_line(PUBLISH), lambda: reply_line(reply="m2"), result_line],
            "idle",
        ),
        ([lambda: reply_line(PUBLISH, ago=600), lambda: result_line(ago=600)], "unknown"),
    ],
)
def test_with_no_status_the_state_is_only_what_the_transcript_proves(agent_after, lines, state):
    assert agent_after(*(make() for make in lines), old=True).state == state


@pytest.mark.parametrize(
    ("reason", "state"),
    [("end_turn", "idle"), ("stop_sequence", "idle"), ("refusal", "idle"), (None, "unknown")],
)
def test_a_reply_ends_the_turn_by_its_stop_reason(agent_after, reason, state):
    message = {"id": "m1", "content": [{"type": "text", "text": "No."}], "stop_reason": reason}
    reply = line(type="assistant", message=message, timestamp=iso())
    assert agent_after(prompt_line(), reply, old=True).state == state


def test_a_status_that_we_do_not_know_is_unknown(agent_after):
    assert agent_after(reply_line(), status="dreaming").state == "unknown"


def test_the_wait_has_its_general_reason_until_the_call_is_written(agent_after):
    waits = {"status": "waiting", "waitingFor": "permission prompt"}
    assert agent_after(prompt_line(), **waits).waiting_for == "permission prompt"
    assert agent_after(reply_line(PUBLISH), **waits).waiting_for == "run npm publish?"


def test_of_several_open_calls_the_first_is_being_asked(agent_after, project):
    edit = "c2", "Edit", {"file_path": str(project / "db" / "schema.sql")}
    lines = reply_line(PUBLISH), reply_line(edit)
    assert agent_after(*lines, status="waiting").waiting_for == "run npm publish?"
    assert agent_after(result_line(), status="waiting").waiting_for == native("Edit db/schema.sql?")


def test_a_plan_is_asked_for_by_its_heading(agent_after):
    call = "c1", "ExitPlanMode", {"plan": "# Rework auth\n\nFirst..."}
    agent = agent_after(reply_line(call), status="waiting")
    assert agent.waiting_for == "approve the plan: Rework auth"


def test_a_dialog_that_the_agent_raised_needs_the_user(agent_after):
    dialog = {"status": "waiting", "waitingFor": "dialog open"}
    assert not agent_after(reply_line(), **dialog).needs_user
    assert agent_after(reply_line(PUBLISH, reply="m2"), **dialog).needs_user


def test_a_rate_limit_is_named_until_the_next_prompt(agent_after):
    failed = reply_line(isApiErrorMessage=True, error="rate_limit")
    assert agent_after(prompt_line(), failed).error == "rate limit"
    assert agent_after(prompt_line()).error is None


def test_lines_of_tens_of_megabytes_still_open_and_close_their_calls(agent_after, bytes_read):
    text = "x" * 20 * 2**20
    write = "c1", "Write", {"file_path": "/data.csv", "content": text}
    assert agent_after(reply_line(write), status="waiting").waiting_for == "Write /data.csv?"
    assert agent_after(result_line(text=text), status="waiting").waiting_for is None
    bytes_read()
    agent = agent_after(reply_line(PUBLISH, reply="m2"), status="busy")
    assert (agent.activity, bytes_read() < 10_000) == ("Run npm publish", True)


def test_a_long_transcript_is_read_from_its_end(agent_after, config, transcript, bytes_read):
    put(config / "tasks" / A, 1)
    pad(append(transcript, prompt_line(cwd="/")), 300)
    agent = agent_after(prompt_line(), reply_line(PUBLISH), status="busy")
    assert (agent.activity, bytes_read() < 2**18) == ("Run npm publish", True)


@pytest.mark.parametrize(
    ("status", "state"), [("busy", "working"), ("waiting", "waiting"), ("shell", "idle")]
)
def test_a_running_task_stands_as_its_agent_does(agent_after, config, finder, status, state):
    put(config / "tasks" / A, 1, "in_progress")
    agent_after(status=status)
    assert task_states(finder) == [state]


def test_a_task_that_was_written_after_the_agent_went_idle_spins_only_if_seen_to_start(
    agent_after, config, finder
):
    age(600, put(config / "tasks" / A, 1, "in_progress", owner="alice"))
    put(config / "tasks" / A, 2, "in_progress", owner="ci")
    agent_after(statusUpdatedAt=int((time.time() - 30) * 1000))
    assert task_states(finder) == ["idle", "unknown"]
    choice, reader, builder = finder.choose(), LedgerReader(config / "tasks" / A), TableBuilder()
    builder.apply(reader.read_all(), now=0, wall=time.time(), witnessed=False)
    put(reader.folder, 1, "in_progress", owner="alice", subject="Only edited")
    put(reader.folder, 3, "in_progress", owner="ci")
    table = builder.apply(reader.read_all(), now=1, wall=time.time(), witnessed=True)
    assert [choice.state_of(table.get(key), table) for key in "13"] == ["idle", "working"]


def test_a_command_of_several_lines_is_not_run_together(agent_after):
    call = ("c1", "Bash", {"command": "touch \\\n  a\nrm b\nls\n"})
    agent = agent_after(reply_line(call), status="waiting")
    assert agent.waiting_for == "run touch a (+2 lines)?"


def test_an_old_plan_does_not_spin_again_in_a_later_turn(agent_after, finder):
    plan = todo_line(todo("Read", "in_progress"), timestamp="2026-01-01T00:00:00Z")
    agent_after(plan, reply_line(), prompt_line(), reply_line(PUBLISH, reply="m2"), status="busy")
    assert task_states(finder) == ["idle"]
    agent_after(todo_line(todo("Read", "in_progress"), todo("Fix")), status="busy")
    assert task_states(finder)[0] == "working"


@pytest.fixture
def pane_team(config, folder):
    def make(**active):
        members = [{"name": n, "tmuxPaneId": "%3", "isActive": on} for n, on in active.items()]
        put_team(config, "work", A, [{"name": "team-lead"}, *members])
        for number, name in enumerate(active, 1):
            put(folder, number, "in_progress", owner=name)

    return make


def test_each_task_takes_the_state_of_its_own_owner(agent_after, pane_team, finder):
    pane_team(alice=True, bob=False)
    assert agent_after(reply_line(), status="busy").state == "working"
    assert task_states(finder) == ["working", "idle"]


def test_a_lead_that_stays_busy_beside_idle_teammates_is_idle(agent_after, pane_team):
    pane_team(bob=False)
    assert agent_after(reply_line(), status="busy").state == "idle"
    assert agent_after(prompt_line(), status="busy").state == "working"


def test_a_teammate_in_a_pane_is_the_one_who_asks(agent_after, pane_team, finder, transcript):
    pane_team(alice=True, bob=True)
    opening = prompt_line(teamName="work", agentName="bob", cwd="/")
    append(transcript.with_stem(B), opening + reply_line(PUBLISH))
    assert agent_after(reply_line(), status="waiting").waiting_for == "run npm publish?"
    assert task_states(finder) == ["working", "waiting"]


@pytest.mark.parametrize(
    ("meta", "seconds_ago", "jobs"),
    [
        ({}, 0, ["ScanResult"]),
        ({"finished": True}, 0, []),
        ({"stoppedByUser": True}, 0, []),
        ({}, 600, []),
    ],
)
def test_a_subagent_runs_until_it_is_marked_or_its_process_is_another(
    agent_after, transcript, meta, seconds_ago, jobs
):
    path = append(transcript.with_suffix("") / "subagents" / "agent-1.jsonl", prompt_line())
    meta = {"description": "ScanResult", "requestShape": "background"} | meta
    age(seconds_ago, path, append(path.with_suffix(".meta.json"), json.dumps(meta).encode()))
    assert [each.job for each in agent_after(status="busy").subagents] == jobs


def test_new_records_that_give_no_event_are_noticed(agent_after, finder, transcript):
    progress = line(type="progress", data={"type": "bash_progress"}) * 500
    agent_after(prompt_line(version="2.9.0"), reply_line(PUBLISH), progress, status="busy")
    append(transcript, line(type="model-output", parts=[]) * 50)
    assert finder.choose().agent.state == "working"
    [notice] = finder.machine.notices
    assert "Claude Code 2.9.0" in notice
    assert "2.1.358" in notice
    agent_after(result_line())


def test_the_agent_of_a_workflow_is_a_subagent(agent_after, transcript):
    path = transcript.with_suffix("") / "subagents" / "workflows" / "wf_1" / "agent-1.jsonl"
    append(path, prompt_line() + reply_line(PUBLISH))
    meta = {"description": "Write the notes", "requestShape": "foreground"}
    append(path.with_suffix(".meta.json"), json.dumps(meta).encode())
    [subagent] = agent_after(status="busy").subagents
    assert (subagent.job, subagent.activity) == ("Write the notes", "Run npm publish")


KEYS = st.sampled_from(
    [
        "type",
        "message",
        "role",
        "content",
        "id",
        "name",
        "input",
        "command",
        "questions",
        "plan",
        "timestamp",
        "toolUseResult",
        "task",
        "tasks",
        "taskId",
        "subject",
        "success",
        "newTodos",
        "status",
        "cwd",
        "gitBranch",
        "customTitle",
        "session_id",
        "error",
        "isApiErrorMessage",
        "tool_use_id",
    ]
)
WORDS = st.sampled_from(
    [
        "user",
        "assistant",
        "system",
        "tool_use",
        "tool_result",
        "Bash",
        "AskUserQuestion",
        "ExitPlanMode",
        "1",
        "\x00",
        "�",
        "9999-12-31T23:59:59Z",
        "0001-01-01T00:00:00",
        "custom-title",
        "pending",
    ]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=5),
)
RECORDS = st.dictionaries(KEYS, VALUES, max_size=6)
CALLS = st.tuples(WORDS, WORDS, VALUES)
LINES = st.one_of(
    RECORDS.map(lambda record: line(**record)),
    CALLS.map(reply_line),
    VALUES.map(lambda result: result_line(result=result)),
    st.binary(max_size=30),
)


@pytest.mark.parametrize("examples", [100, pytest.param(5000, marks=pytest.mark.soak)])
def test_any_transcript_gives_an_agent_and_a_list(config, project, transcript, examples):
    @settings(max_examples=examples, suppress_health_check=list(HealthCheck))
    @given(st.lists(LINES, max_size=6), st.sampled_from(["busy", "waiting", ""]))
    def check(lines, status):
        append(transcript, b"").write_bytes(b"".join(lines))
        path = put_session(config, A, project, status=status)
        finder = Finder(config, project)
        choice = finder.choose()
        assert (choice.agent.session, finder.machine.notices) == (A, ())
        read_once(finder.machine.open(choice.ref))
        path.unlink()
        assert not Finder(config, project).choose().live
        assert [each.total for each in Summaries(finder.settings).read()] == [1]

    put(config / "tasks" / "named", 1)
    check()
