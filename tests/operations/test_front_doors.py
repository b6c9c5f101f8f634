"""Each front door leaves the same files, the same history and the same news for the agent."""

import io
import json
import shutil
import sys

import pytest

from taskpanel import TaskList
from taskpanel.cli import main
from taskpanel.clock import Clock
from taskpanel.history.archive import History
from tests.mcp.test_server import served
from tests.support.agent_files import session_id
from tests.support.ledgers import on_disk
from tests.support.panel import open_panel

CHECKLIST = "- [ ] Third\n- [ ] Fourth"
# Each operation, as the command, the Python API, MCP and the panel's keys ask for it.
OPERATIONS = {
    "create": (
        ["task", "create", "New"],
        lambda tasks: tasks.create("New"),
        ("create", {"subject": "New"}),
        ["n", *"New", "ctrl+s"],
    ),
    "rename": (
        ["task", "update", "1", "--subject", "First!"],
        lambda tasks: tasks.update("1", subject="First!"),
        ("update", {"taskId": "1", "subject": "First!"}),
        ["e", "!", "enter"],
    ),
    "complete": (
        ["task", "update", "1", "--status", "completed"],
        lambda tasks: tasks.update("1", status="completed"),
        ("update", {"taskId": "1", "status": "completed"}),
        ["s", "c"],
    ),
    "claim": (
        ["task", "claim", "2", "--owner", "ci"],
        lambda tasks: tasks.claim("2", owner="ci"),
        ("claim", {"taskId": "2", "owner": "ci"}),
        None,
    ),
    "delete": (
        ["task", "delete", "1"],
        lambda tasks: tasks.delete("1"),
        ("update", {"taskId": "1", "status": "deleted"}),
        ["x", "y"],
    ),
    "import": (["task", "import"], lambda tasks: tasks.import_checklist(CHECKLIST), None, None),
    "carry": (
        ["task", "carry", "--from", "old"],
        lambda tasks: tasks.carry_from(TaskList("old")),
        None,
        None,
    ),
    "restore": (["restore", "1", "--task", "3"], None, None, ["h", "r", "y"]),
}


@pytest.fixture
def command(monkeypatch, capsys):
    monkeypatch.setenv("CLAUDE_CODE_TASK_LIST_ID", "work")
    monkeypatch.delenv("CLAUDECODE", raising=False)

    def command(words, given=CHECKLIST):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(given.encode())))
        assert not main(words)
        return capsys.readouterr().out

    return command


def news(command):
    call = {"hook_event_name": "PostToolUse", "session_id": session_id("a")}
    printed = command(["hook"], json.dumps(call))
    return printed and json.loads(printed)["hookSpecificOutput"]["additionalContext"]


def begin(command, config):
    """Makes a list on which work has begun, and of which the agent has heard all."""
    for folder in (config, History().path.parent):
        shutil.rmtree(folder, ignore_errors=True)
    tasks = TaskList("work")
    tasks.import_checklist("First\nSecond\nDropped")
    tasks.claim("1", owner="me")
    news(command)
    tasks.delete("3")
    TaskList("old").create("Left over")
    assert "deleted task #3" in news(command)
    return tasks


def shown(panel):
    return {each.task.id: each.task.to_dict() for each in panel.view.snapshot.table.entries}


def recorded():
    history = History()
    return [
        (
            run.id,
            each.task,
            each.deleted,
            each.gone is None,
            [e[1:] for e in each.events],
            each.seconds is None,
        )
        for run in history.runs()
        for each in history.tasks(run.id)
    ]


@pytest.mark.parametrize("name", OPERATIONS)
async def test_every_front_door_does_the_same(command, config, folder, name):
    words, call, tool, keys = OPERATIONS[name]
    begin(command, config)
    before = on_disk(folder), recorded()
    command(words)
    files, history, told = on_disk(folder), recorded(), news(command)
    assert (files != before[0], history != before[1], bool(told)) == (True, True, True)
    if call:
        call(begin(command, config))
        assert (on_disk(folder), recorded(), news(command)) == (files, history, told)
    if tool:
        begin(command, config)
        async with served("--list", "work") as mcp:
            await mcp(tool[0], **tool[1])
        # These are an agent's own calls, so no agent is told of them.
        assert (on_disk(folder), recorded(), news(command)) == (files, history, "")
    if keys:
        begin(command, config)
        # The panel records what it sees, so its clock must agree with that of the edits.
        async with open_panel(config, history_path=History().path, clock=Clock()) as panel:
            await panel.shows("Second")
            for key in keys:
                await panel.press(key)
            await panel.until(lambda: on_disk(folder) == files == shown(panel))
        assert (recorded(), news(command)) == (history, told)
