"""The panel shows the work of teammates, and changes that no transcript records."""

import time

import pytest

from tests.support.agent_files import put_session, put_team, session_id
from tests.support.conversations import Conversation
from tests.support.ledgers import put
from tests.support.panel import open_panel, put_at
from tests.support.platforms import not_on_windows
from tests.support.repositories import Repository
from tests.support.working_agent import WorkingAgent


def row(panel, text):
    return " ".join(next(line for line in panel.lines if text in line).split())


@pytest.mark.parametrize("in_panes", [False, True])
async def test_a_teammates_failure_outlasts_anothers_pass(config, in_panes):
    cwd, names = config.parent / "shop", ("ann", "bob")
    lead = Conversation(config, cwd, time.time() - 30, teamName="crew").create(1).create(2)
    members = [{"name": "team-lead", "agentId": "lead"}]
    for number, name in enumerate(names, 1):
        lead.update(number, "in_progress", owner=name)
        put(config / "tasks" / "crew", number, "in_progress", owner=name)
        pane = {"tmuxPaneId": f"%{number}", "backendType": "tmux"} if in_panes else {}
        members.append({"name": name, "agentId": name, **pane})
    ann, bob = (
        Conversation(config, cwd, lead.at, session_id(number), teamName="crew", agentName=name)
        if in_panes
        else lead.subagent(name, name=name, teamName="crew")
        for number, name in enumerate(names, 2)
    )
    ann.writes("a.py", "1\n").runs("pytest tests/a.py", "2 failed, 8 passed in 0.1s", True)
    bob.wait(1).writes("b.py", "1\n2\n").runs("pytest tests/b.py", "3 passed in 0.1s")
    put_team(config, "crew", lead.session, members, leadAgentId="lead")
    put_session(config, lead.session, cwd, status="busy")
    async with open_panel(config, None, (90, 16)) as panel:
        await panel.until(
            lambda: panel.view.session and len(panel.view.session.evidence.files) == 2
        )
        first, second = (panel.view.work_of(e.task) for e in panel.view.snapshot.table.entries)
        assert (first.failing, first.files) == (("pytest",), (str(cwd / "a.py"),))
        assert (second.check, second.added) == ("passed", 2)
        assert panel.view.session.evidence.check == "unclear"
        await panel.press("A")
        assert all("@bob" in line for line in panel.lines if "tests pass" in line)


@not_on_windows("POSIX shell")
async def test_a_scripts_change_and_then_the_users_reach_the_screen(config):
    shop = Repository.create(config.parent / "shop", {"a.py": "a = 1\n"})
    agent = WorkingAgent(config, shop.top).green()
    async with open_panel(config, None, (90, 16)) as panel:
        await panel.shows_in_time("10 tests pass")
        agent.script("echo a = 2 > a.py")
        await panel.shows_in_time("+1 −1  not checked")
        agent.green().rest()
        await panel.shows_in_time("10 tests pass")
        shop.write({"a.py": "a = 3\n"})
        await panel.shows_in_time("not checked")
        assert "tests pass" not in row(panel, "Go")


async def test_a_task_that_the_user_completes_gets_no_later_work(config, start_agent):
    agent = start_agent(seconds_ago=60)
    agent.set_status("1", "in_progress")
    agent.change("a.py", "", "a")
    put_at(time.time() - 30, agent.list_folder, 1, "completed")
    put(agent.list_folder, 2)
    agent.spend(59)
    agent.change("b.py", "", "b\nc")
    async with open_panel(config, None, (72, 8)) as panel:
        await panel.shows("not checked")
        assert row(panel, "Task 1") == "✓ 1 Task 1 +1 −0 not checked"
