"""Turns, evidence and changes on the panel."""

import subprocess
import time

import pytest

from taskpanel.agents.model import KnownList
from taskpanel.cli import main
from taskpanel.ledger.finding import ledger_ref
from taskpanel.operations.edits.editor import ListEditor
from taskpanel.settings.model import Settings
from taskpanel.vendors.claude.stand_in import StandIn
from taskpanel.vendors.claude.translator import ClaudeTranslator
from tests.support.agent_files import processes
from tests.support.ledgers import put
from tests.support.panel import ON_BOARD, open_panel
from tests.support.programs import require

FAILED = "FAILED tests/test_a.py::test_expiry\n1 failed, 2 passed in 0.12s"


def row(panel, text):
    return " ".join(next(line for line in panel.lines if text in line).split())


def do_task(agent, task_id, *steps):
    agent.set_status(str(task_id), "in_progress")
    for step in steps:
        step()
    agent.set_status(str(task_id), "completed")
    put(agent.list_folder, task_id, "completed")


async def test_a_session_with_no_list_is_shown_by_its_turns(config, start_agent):
    agent = start_agent()
    agent.prompt("Add a [bold]limit\nof five a minute")
    agent.change("limits.py", "old = 1", "new = 1\nnew = 2")
    agent.run("pytest", "3 passed in 0.12s")
    agent.rest("It is in.")
    agent.prompt("Use Redis")
    agent.change("store.py", "", "redis = 1")
    agent.rest("# Done\n\nShall I open a PR?")
    async with open_panel(config, None, (72, 16)) as panel:
        await panel.shows("Use Redis")
        assert row(panel, "limit") == "· Add a [bold]limit 1 file +2 −1 3 tests pass 0s"
        assert "idle" in panel.lines[0]
        assert "Add a" in panel.lines[1]
        assert row(panel, "Redis") == "· Use Redis 1 file +1 −0 not checked 0s"
        assert 'Shall I open a PR?" 2 files +3 −1' in panel.words
        await panel.press("k", "k", "enter")
        assert "of five a minute Check" in panel.words
        assert "Last message It is in." in panel.words
        await panel.press("v")
        assert "limits.py +2 −1 ›1 -old = 1 1 +new = 1 2 +new = 2" in panel.words
        assert "redis" not in panel.text
        assert "recorded edits" in panel.words


async def test_one_esc_leads_back_to_the_board_from_a_chosen_turn(config, start_agent):
    agent = start_agent()
    agent.prompt("Use Redis")
    agent.rest("It is in.")
    async with open_panel(config, None, (72, 16), opening=ON_BOARD) as panel:
        await panel.shows("It is in.")
        await panel.press("enter")
        await panel.shows("Use Redis")
        await panel.press("up")
        assert "esc board" in panel.text
        await panel.press("escape")
        assert panel.lines[0].startswith(" 1 agent")


async def test_an_interrupted_agent_is_said_to_be_so_on_the_board(config, start_agent):
    agent = start_agent()
    agent.prompt("Remove the tests")
    agent.prompt("[Request interrupted by user for tool use]")
    agent._stand("idle")
    async with open_panel(config, None, (80, 24), opening=ON_BOARD) as panel:
        await panel.shows("Interrupted before it replied")
        assert panel.lines[2].strip() == "interrupted"


async def test_the_newest_turn_stays_in_view_until_a_list_takes_over(config, start_agent):
    agent = start_agent()
    for number in range(30):
        agent.prompt(f"Prompt {number}")
    async with open_panel(config, None, (40, 8)) as panel:
        await panel.shows("Prompt 29")
        assert "earlier turns" in panel.text
        put(agent.list_folder, 1)
        await panel.shows_in_time("Task 1")
        assert "Prompt" not in panel.text
        await panel.press("T")
        assert "Prompt 29" in panel.text


async def test_a_tasks_failure_is_loud_until_it_is_fixed(config, start_agent):
    agent = start_agent()
    do_task(agent, 1, lambda: agent.run("pytest | tail -2", FAILED))
    do_task(agent, 2)
    put(agent.list_folder, 3)
    async with open_panel(config, None, (60, 20)) as panel:
        await panel.shows("✗")
        assert row(panel, "Task 1") == "✓ 1 Task 1 ✗ pytest: 1 failed"
        assert "✗ pytest" in panel.lines[0]
        await panel.press("j", "enter")
        assert "$ pytest | tail -2 tests/test_a.py::test_expiry" in panel.words
        await panel.press("right")
        assert "completed with no work at all" in panel.words
        await panel.press("escape")
        agent.change("a.py", "1", "2")
        await panel.until(lambda: "✗" not in panel.lines[0] or panel.advance(0.05))
        assert "✗" in row(panel, "Task 1")
        agent.run("pytest", "3 passed in 0.12s")
        await panel.shows_in_time("fixed later")
        assert "✗" not in panel.text


async def test_a_tiny_pane_keeps_the_mark_and_the_text(config, start_agent):
    agent = start_agent()
    do_task(agent, 1, lambda: agent.run("npm run typecheck", "", 2))
    async with open_panel(config, None, (20, 4)) as panel:
        await panel.shows("✗")
        assert row(panel, "Task 1") == "✓ 1 Task 1 ✗"


@pytest.mark.parametrize("is_edited", [False, True])
async def test_the_alert_at_the_end_of_a_turn_names_only_a_loud_failure(
    config, start_agent, is_edited
):
    agent, written = start_agent(), []
    agent.prompt("Fix it")
    async with open_panel(config, None, (72, 12), notify=True) as panel:
        panel.app.panel.alerts._write = written.append
        agent.run("pytest", FAILED, 1)
        await panel.shows_in_time("✗")
        if is_edited:
            agent.change("a.py", "1", "2")
            await panel.shows_in_time("pytest failed, not rerun")
        agent.rest()
        await panel.until(lambda: written or panel.advance(0.05))
        assert "is idle" in "".join(written)
        assert ("but pytest failed" in "".join(written)) != is_edited


async def test_the_finished_screen_and_the_alert_name_a_failed_check(config, start_agent):
    agent, written = start_agent(), []
    agent.prompt("Fix it")
    put(agent.list_folder, 1)
    async with open_panel(config, None, (72, 12), reset=True, notify=True) as panel:
        panel.app.panel.alerts._write = written.append
        await panel.shows("Task 1")
        agent.run("pytest", FAILED, 1)
        await panel.shows_in_time("✗")
        do_task(agent, 1)
        await panel.shows_in_time("Kept while a check fails")
        await panel.press("escape")
        await panel.shows_in_time("✗ pytest failed, finished 1 task")
        agent.rest()
        await panel.until(lambda: written or panel.advance(0.05))
        assert "completed its list, but pytest failed" in "".join(written)


async def test_a_claimed_task_has_its_agents_state_and_evidence(config, folder, monkeypatch):
    put(folder, 1)
    agent = StandIn(config, 1, config.parent / "api", "api", "main", time.time, 5)
    with processes() as spawn:
        process = spawn()
        agent.pid = process.pid
        agent.change("before.py", "", "a")
        monkeypatch.setattr("taskpanel.operations.state.claims.ancestors", lambda _: (process.pid,))
        ListEditor(KnownList(ledger_ref(config, "work")), Settings(str(config)), None).claim(
            "1", "bot"
        )
        async with open_panel(config, size=(72, 8)) as panel:
            agent.spend(6)
            agent.change("a.py", "", "a\nb")
            await panel.shows_in_time("+2 −0  not checked")
            await panel.press("A")
            await panel.until(lambda: panel.view.agents[0].current)
            await panel.press("A")
            process.communicate()
            await panel.shows_in_time("agent gone")
            assert "+2 −0" in panel.text


async def test_a_run_in_history_opens_its_changes(config, start_agent):
    agent = start_agent()
    do_task(agent, 1, lambda: agent.change("a.py", "old", "new"))
    async with open_panel(config, None) as panel:
        for keys in (["h"], ["escape", "enter"], ["escape", "enter"]):
            await panel.press(*keys)
            await panel.press("v")
            assert "-old 1 +new" in panel.words


async def test_the_details_ask_git_for_the_subject_of_a_commit(config, start_agent):
    require("git")
    agent = start_agent()
    git = "git init -q; git -c user.name=a -c user.email=a@b commit --allow-empty -m 'Say [b]hello'"
    agent.cwd.mkdir(exist_ok=True)
    output = subprocess.check_output(git, shell=True, cwd=agent.cwd, text=True)
    do_task(agent, 1, lambda: agent.run(git, output))
    async with open_panel(config, None, (60, 20)) as panel:
        await panel.until(lambda: panel.view.session and panel.view.snapshot.total)
        await panel.press("enter")
        await panel.shows("Say [b]hello")


async def test_the_panel_translates_a_new_record_once(config, start_agent, monkeypatch):
    agent, seen, translate = start_agent(), [], ClaudeTranslator.translate
    monkeypatch.setattr(
        ClaudeTranslator, "translate", lambda self, r: seen.append(r) or translate(self, r)
    )
    async with open_panel(config, None, (72, 16)) as panel:
        # Each fold reads its past alone, and joins the others at its next reading.
        for number in range(5):
            seen.clear()
            agent.prompt(f"Tick [x] box {number}")
            await panel.shows_in_time(f"box {number}")
        assert len(seen) == 1


async def test_a_finished_list_stays_on_show_while_a_check_fails_until_esc(config, start_agent):
    agent = start_agent()
    agent.prompt("Add a limit")
    put(agent.list_folder, 1, "in_progress")
    async with open_panel(config, None, reset=True) as panel:
        await panel.shows("Task 1")
        do_task(
            agent, 1, lambda: agent.change("a.py", "a", "b"), lambda: agent.run("pytest", FAILED, 1)
        )
        await panel.shows_in_time("✗ pytest")
        await panel.shows_in_time("Kept while a check fails, esc clears it")
        assert ("Task 1" in panel.text, [*agent.list_folder.glob("*.json")]) == (True, [])
        await panel.press("escape")
        await panel.loses("Task 1")


async def test_an_agent_with_no_title_goes_by_its_first_prompt_on_screen_only(
    config, start_agent, capsys
):
    for prompt in ("Mend the cache\nIt leaks.", "Add a limit"):
        agent = start_agent()
        agent.prompt(prompt)
        agent.rest("Done.")
        agent.prompt("Go on")
    async with open_panel(config, size=(40, 8), opening=ON_BOARD) as panel:
        await panel.shows("Mend the cache")
        await panel.shows("Add a limit")
        await panel.press("/", *"mend", "enter")
        assert "Add a limit" not in panel.text
    assert main(["agents", "--json", "--config-dir", str(config)]) == 0
    printed = capsys.readouterr().out
    assert ("shop" in printed, "Mend" in printed) == (True, False)


@pytest.mark.parametrize("key", ["space", "M"])
async def test_space_and_m_open_one_page_with_the_message_and_the_result(config, start_agent, key):
    agent = start_agent()
    agent.prompt("Add a limit")
    agent.change("a.py", "a", "b")
    agent.run("pytest", FAILED, 1)
    agent.rest("One test still fails.")
    async with open_panel(config, None, size=(60, 24)) as panel:
        await panel.shows("✗")
        await panel.press(key)
        assert panel.lines[0] == " shop · Add a limit"
        assert panel.lines[1:4] == [" One test still fails.", "", " Check    pytest: 1 failed"]
        assert "test_expiry" in panel.text
        await panel.press(key)
        assert "test_expiry" not in panel.text
