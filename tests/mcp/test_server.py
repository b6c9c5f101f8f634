"""The installed command, driven over stdio by the SDK's client."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from contextlib import asynccontextmanager

import pytest
from mcp import Client, StdioServerParameters

from taskpanel.history.archive import History
from taskpanel.mcp import MAX_LISTED
from tests.support.agent_files import put_session, session_id
from tests.support.archives import in_history
from tests.support.ledgers import on_disk, put, record
from tests.support.platforms import not_on_windows
from tests.support.terminal import TASKPANEL


class Caller:
    def __init__(self, client):
        self.client = client

    async def __call__(self, tool, **arguments):
        """The tool's JSON, or the text of its error."""
        result = await self.client.call_tool(f"task_{tool}", arguments)
        return result.content[0].text if result.is_error else json.loads(result.content[0].text)


@asynccontextmanager
async def served(*arguments, cwd=None):
    server = StdioServerParameters(
        command=TASKPANEL, args=["mcp", *arguments], env=dict(os.environ), cwd=cwd
    )
    async with Client(server) as client:
        yield Caller(client)


async def test_the_tools_take_the_arguments_of_the_agents_own():
    async with served("--list", "work") as call:
        tools = {tool.name: tool for tool in (await call.client.list_tools()).tools}
    arguments = {name: " ".join(tool.input_schema["properties"]) for name, tool in tools.items()}
    assert arguments == {
        "task_create": "subject description activeForm owner metadata addBlockedBy addBlocks",
        "task_get": "taskId",
        "task_list": "ready short",
        "task_update": "taskId status subject description activeForm owner metadata"
        " addBlockedBy addBlocks removeBlockedBy removeBlocks",
        "task_claim": "taskId owner",
    }
    assert [n for n, t in tools.items() if t.annotations.read_only_hint] == [
        "task_get",
        "task_list",
    ]
    for tool in tools.values():
        assert all("type" in each for each in tool.input_schema["properties"].values())


async def test_a_list_is_worked_through(folder, home, monkeypatch):
    monkeypatch.setenv("TASKPANEL_READ_ONLY", "1")
    async with served("--list", "work", "--owner", "codex") as call:
        assert (await call("list"))["tasks"] == []
        await call("create", subject="Task 1", activeForm="Doing", metadata={"a": 1})
        second = await call("create", subject="Task 2", addBlockedBy=[1], owner=None)
        assert second == record(2, blockedBy=["1"], openBlockers=["1"])
        assert second == await call("get", taskId=2)
        assert [task["id"] for task in (await call("list", ready=True))["tasks"]] == ["1"]
        assert (await call("claim"))["owner"] == "codex"
        await call("update", taskId="1", status="completed", metadata={"a": None})
        assert (await call("claim", taskId="2", owner="qa"))["status"] == "in_progress"
        await call("update", taskId="2", owner="", status="pending", removeBlockedBy=["1"])
        assert (await call("update", taskId="1", status="deleted"))["deleted"]
    assert on_disk(folder) == {"2": record(2, owner="")}
    saved = record(1, "completed", owner="codex", activeForm="Doing", metadata={})
    assert in_history(History())["1"] == saved
    assert not (home / "state" / "taskpanel" / "edits").exists()


async def test_a_refusal_is_a_tool_error_that_says_what_to_do(folder):
    put(folder, 1, owner="alice", blocks=["2"])
    put(folder, 2, blockedBy=["1"])
    before = on_disk(folder)
    refusals = [
        ("claim", {}, "call again with your name as owner"),
        ("claim", {"owner": "me"}, "no task in work is ready"),
        ("claim", {"owner": "me", "taskId": "1"}, "owned by alice"),
        ("claim", {"owner": "alice", "id": "2"}, "The arguments of task_claim: taskId, owner"),
        ("get", {"taskId": "9"}, "no task 9 in work. task_list shows"),
        ("get", {}, "taskId: Field required"),
        ("update", {"taskId": "../1", "owner": "me"}, "not a task id"),
        ("update", {"taskId": "1"}, "give something to change"),
        ("update", {"taskId": "1", "status": "done"}, "'completed'"),
        ("update", {"taskId": "1", "addBlockedBy": ["2"]}, "cycle"),
        ("create", {"subject": " "}, "needs a subject"),
        ("create", {"subject": "Big", "description": "x" * 2**20}, "larger than 1 MiB"),
        ("remove", {}, "The tools: task_create"),
    ]
    async with served("--list", "work") as call:
        for tool, arguments, reason in refusals:
            assert reason in await call(tool, **arguments)
    assert on_disk(folder) == before


async def test_odd_files_and_long_lists_are_served(folder):
    put(folder, 1, subject="cut \ud83d 修复")
    for number in range(2, MAX_LISTED + 2):
        put(folder, number, "completed")
    put(folder, 500)
    (folder / "600.json").write_text("[]")
    async with served("--dir", str(folder)) as call:
        listed = await call("list")
    assert [task["subject"] for task in listed["tasks"][:2]] == ["cut \ud83d 修复", "Task 500"]
    assert (len(listed["tasks"]), listed["leftOut"]) == (MAX_LISTED, 2)
    assert listed["problems"][0]["file"] == "600.json"


async def test_it_takes_the_list_from_the_variable_and_never_guesses(config, tmp_path, monkeypatch):
    put(config / "tasks" / session_id("a"), 1)
    put_session(config, session_id("a"), tmp_path)
    async with served(cwd=tmp_path) as call:
        assert "give --list" in await call("create", subject="New")
    monkeypatch.setenv("CLAUDE_CODE_TASK_LIST_ID", "work")
    async with served(cwd=tmp_path) as call:
        await call("create", subject="Task 1")
    assert on_disk(config / "tasks" / "work") == {"1": record(1)}


async def test_clients_that_claim_at_once_never_share_a_task(folder):
    for number in range(1, 21):
        put(folder, number)
    async with (
        served("--list", "work", "--owner", "a") as one,
        served("--list", "work", "--owner", "b") as other,
    ):
        answers = await asyncio.gather(*(call("claim") for call in [one, other] * 12))
    won = sorted((each["id"], each["owner"]) for each in answers if isinstance(each, dict))
    assert won == sorted((key, task.get("owner")) for key, task in on_disk(folder).items())


async def test_the_short_list_has_no_descriptions_and_is_recommended(folder):
    put(folder, 1, "in_progress", description="long " * 600, owner="ci", metadata={"a": 1})
    put(folder, 2, description="long " * 600, blockedBy=["1"])
    async with served("--list", "work") as call:
        first, second = (await call("list", short=True))["tasks"]
        whole = (await call("list"))["tasks"]
        tools = {tool.name: tool for tool in (await call.client.list_tools()).tools}
    assert second == {"id": "2", "subject": "Task 2", "status": "pending", "openBlockers": ["1"]}
    assert (first["owner"], "metadata" in first) == ("ci", False)
    assert whole[0]["description"] == "long " * 600
    assert "short=true" in tools["task_list"].description


@not_on_windows("SIGINT to send to a process")
def test_sigint_ends_it_while_its_input_is_open():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([TASKPANEL, "mcp", "--list", "work"], text=True, **pipes) as server:
        ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
        print(json.dumps(ping), file=server.stdin, flush=True)
        assert json.loads(server.stdout.readline())["id"] == 1
        server.send_signal(signal.SIGINT)
        assert (server.wait(30), server.stderr.read()) == (130, "")


def test_only_the_protocol_goes_to_stdout_and_it_ends_with_its_input():
    client = {"protocolVersion": "2025-06-18", "capabilities": {}}
    client["clientInfo"] = {"name": "test", "version": "1"}
    hello = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": client}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    server = subprocess.Popen([TASKPANEL, "mcp"], text=True, **pipes)
    print("not JSON", json.dumps(hello), sep="\n", file=server.stdin, flush=True)
    while (reply := json.loads(server.stdout.readline())).get("id") != 1:
        assert "error" in reply
    assert reply["result"]["serverInfo"]["name"] == "taskpanel"
    out, err = server.communicate()
    assert (server.returncode, out) == (0, "")
    assert "give --list" in err


@pytest.mark.parametrize("arguments", [[], ["--list", "work"]])
def test_without_the_extra_it_says_how_to_install_it(arguments):
    script = "import sys; sys.modules['mcp'] = None; import taskpanel.cli as c; sys.exit(c.main())"
    command = [sys.executable, "-c", script, "mcp", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert "agent-taskpanel[mcp]" in done.stderr and "Traceback" not in done.stderr
