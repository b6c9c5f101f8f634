import json
import os
import time

import pytest

from taskpanel.agents.lists.choice import Request
from taskpanel.agents.model import Agent
from taskpanel.agents.running import unmatched
from taskpanel.cli import main
from taskpanel.settings.model import Settings
from taskpanel.store.feed import Timing
from taskpanel.store.follower import Follower
from taskpanel.store.store import Store
from tests.support.process_table import ProcessTable
from tests.support.waiting import wait_until

STARTED = time.time() - 600


@pytest.fixture
def table(monkeypatch, home):
    (home / ".copilot").mkdir()
    os.utime(home / ".copilot", (STARTED - 60, STARTED - 60))
    table = ProcessTable(monkeypatch)
    parents = lambda pid: tuple(row.parent for row in table.rows if row.pid == pid)  # noqa: E731
    monkeypatch.setattr(unmatched, "ancestors", parents)
    return table


def found(home, *agents):
    return unmatched.find_unmatched([("copilot", home / ".copilot")], agents, time.time())


def test_a_launcher_and_its_program_are_named_once_with_their_version(table, home):
    package = home / "node_modules" / "copilot"
    package.mkdir(parents=True)
    (package / "package.json").write_text('{"version": "9.1.0"}')
    launcher = table.start(f"node --no-warnings {package}/copilot.js", home / "shop", STARTED)
    table.start("/opt/copilot", home / "shop", STARTED, parent=launcher.pid)
    (only,) = found(home)
    assert (only.pid, only.version, only.cwd) == (launcher.pid, "9.1.0", home / "shop")


def test_an_agent_that_is_matched_and_its_launcher_are_left_out(table, home):
    launcher = table.start("node /opt/copilot", home, STARTED)
    program = table.start("/opt/copilot", home, STARTED, parent=launcher.pid)
    agent = Agent("a", "copilot", home, home, None, pid=program.pid, ancestors=(launcher.pid,))
    assert found(home, agent) == []


@pytest.mark.parametrize(
    ("command", "started", "has_terminal"),
    [
        ("copilot", time.time() + 3600, True),
        ("copilot", STARTED - 3600, True),
        ("copilot", STARTED, False),
        ("copilot login", STARTED, True),
        ("vim copilot", STARTED, True),
    ],
    ids=["just started", "of another home", "no terminal", "another job", "another program"],
)
def test_a_process_that_need_have_no_session_is_left_out(
    table, home, command, started, has_terminal
):
    table.start(command, home, started, has_terminal=has_terminal)
    assert found(home) == []


def test_doctor_names_it_and_its_json_holds_no_command(table, home, capsys):
    table.start("copilot -i marked-prompt", home, STARTED)
    assert main(["doctor"]) == 1
    assert "! session  Copilot CLI (version unknown) runs in" in capsys.readouterr().out
    assert main(["doctor", "--json"]) == 1
    text = capsys.readouterr().out
    assert json.loads(text)["unmatched"] == [{"kind": "copilot", "version": None}]
    assert "marked" not in text


def test_the_board_has_a_row_for_each_and_a_list_has_none(table, home):
    first, second = (table.start("copilot", home / name, STARTED) for name in ("api", "shop"))
    panel = Follower(
        Store(timing=Timing(poll=0.01)), Request(home, home), Settings(), all_lists=True
    )
    panel.start()
    try:
        wait_until(lambda: [row.agent.pid for row in panel.view.board] == [first.pid, second.pid])
        assert (panel.view.agents, panel.view.notices) == ((), ())
        table.end(first)
        wait_until(lambda: [row.agent.project.name for row in panel.view.board] == ["shop"])
        panel.open_all_lists(False)
        wait_until(lambda: not panel.view.board)
    finally:
        panel.stop()
