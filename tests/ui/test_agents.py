"""The list under its agent's state, and the board."""

import unicodedata
from dataclasses import replace

import pytest

from taskpanel.store.view import Departure, Phase
from taskpanel.ui.app import ViewChanged
from taskpanel.ui.panel import Opening
from tests.support.agent_files import put_team, session_id
from tests.support.ledgers import on_disk, put
from tests.support.panel import ON_BOARD, open_panel
from tests.support.scenes import scene


async def test_the_spinner_turns_only_while_the_agent_works(config, start_agent):
    agent = start_agent()
    put(agent.list_folder, 1, "in_progress")
    async with open_panel(config, None) as panel:
        await panel.shows("Edit a.py")
        assert "⠋ 1" in panel.text
        agent.ask_to_run("rm [/x]")
        await panel.shows("run rm [/x]?")
        assert "▲ 1" in panel.text
        agent.rest()
        await panel.shows("1 task unfinished")
        assert "⠋" not in panel.text


async def test_needs_you_survives_a_tiny_pane_full_of_notices(config, start_agent):
    agent = start_agent()
    put(agent.list_folder, 1, "in_progress")
    for name in ("2.json", "3.json"):
        (agent.list_folder / name).write_text("null")
    agent.ask_question("Which database should it use?")
    async with open_panel(config, None, size=(30, 5)) as panel:
        assert "Needs you, 0s: Which database should it use? ▲ 1 Task 1" in panel.words


async def test_a_click_finds_its_row_under_the_state_and_the_activity(config, start_agent):
    agent = start_agent()
    put(agent.list_folder, 1, "in_progress")
    put(agent.list_folder, 2)
    put(agent.list_folder, 3)
    async with open_panel(config, None) as panel:
        await panel.pilot.click(offset=(8, panel.lines.index(" ○ 2 Task 2")))
        await panel.until(lambda: panel.current.endswith("Task 2"))


async def test_the_header_says_when_another_agent_needs_you(config, start_agent):
    put(start_agent().list_folder, 1)
    other = start_agent("blog")
    async with open_panel(config, None) as panel:
        assert "▲" not in panel.text
        other.ask_to_run("ls")
        await panel.until(lambda: "▲ blog" in panel.lines[0])
        assert panel.lines[-1].startswith(" A agents")


async def test_a_team_whose_lead_has_exited_has_no_idle_member(config, folder):
    members = [{"name": "team-lead"}, {"name": "qa"}]
    put_team(config, "work", session_id(1), members, leadProcess={"pid": 2**31 - 1})
    put(folder, 1, "in_progress", owner="qa")
    put(folder, 2, owner="guest")
    async with open_panel(config) as panel:
        await panel.press("t")
        assert "team-lead gone guest gone, 1 assigned" in panel.words
        assert "idle" not in panel.text
        assert "⠋" not in panel.text


async def test_another_projects_list_stands_under_that_projects_name(config, folder, start_agent):
    start_agent("blog").lead_team("work", {"lead": "blue"})
    put(folder, 1)
    async with open_panel(config, size=(30, 5)) as panel:
        assert panel.lines[0].startswith(" blog · work")


async def test_an_old_plan_and_a_providers_notice_are_shown(config, folder):
    put(folder, 1, "in_progress")
    async with open_panel(config) as panel:
        panel.app.panel.follower.listener = lambda _: None
        old = replace(panel.view.snapshot, outdated="it was cleared")
        view = replace(panel.view, snapshot=old, notices=("Codex has a new format",))
        panel.app.post_message(ViewChanged(view))
        await panel.shows("This plan is old: it was cleared")
        assert "old plan" in panel.lines[0]
        assert "⠋" not in panel.text
        assert "! Codex has a new format" in panel.text
        await panel.press("A")
        assert "! Codex has a new format" in panel.text


async def test_a_list_whose_end_was_not_seen_gets_no_tick(config):
    async with open_panel(config) as panel:
        panel.app.panel.follower.listener = lambda _: None
        emptied = replace(panel.view.snapshot, departure=Departure("unseen", 3))
        panel.app.post_message(ViewChanged(replace(panel.view, snapshot=emptied)))
        await panel.shows("3 tasks cleared")
        assert "the outcome was not seen" in panel.words
        assert "✓" not in panel.text


async def test_the_empty_screen_names_a_setting_only_for_a_known_agent(config, start_agent):
    async with open_panel(config, None, size=(120, 20)) as panel:
        assert "No list? Run taskpanel doctor" in panel.words
        start_agent()
        await panel.shows_in_time("Working: Edit a.py")
        assert "CLAUDE_CODE_ENABLE_TODO_TOOLS=1" in panel.text
        assert "Codex" not in panel.text


async def test_a_failing_on_event_command_is_named(config, folder):
    put(folder, 1)
    async with open_panel(config, on_event="exit 7") as panel:
        put(folder, 1, "completed")
        await panel.shows_in_time("The on-event command failed with status 7")


@pytest.mark.parametrize("name", ["needs-you", "subagents", "idle", "board", "lists", "help"])
async def test_ascii_draws_no_mark_of_uncertain_width(config, name):
    async with scene(name, config, (60, 40), ascii=True) as panel:
        assert {unicodedata.east_asian_width(each) for each in panel.text} <= {"Na", "N", "W"}


async def test_those_who_need_you_come_first_and_the_cursor_stays(config, start_agent):
    *_, site = map(start_agent, ("api", "blog", "site"))
    async with open_panel(config, opening=ON_BOARD) as panel:
        await panel.press("j")
        assert "blog" in panel.current
        site.ask_to_run("ls")
        await panel.shows("3 agents · 1 needs you")
        assert "site" in panel.lines[1]
        assert "blog" in panel.current


async def test_each_of_many_agents_is_reachable(config, start_agent):
    for number in range(12):
        start_agent(f"p{number:02}").ask_to_run(f"job{number:02}")
    async with open_panel(config, size=(40, 8), opening=ON_BOARD) as panel:
        seen = set()
        for _ in range(12):
            name = panel.current.split()[1]
            assert f"run job{name[1:]}?" in panel.text
            seen.add(name)
            await panel.press("j")
        assert len(seen) == 12


@pytest.mark.parametrize("opening", [Opening(), ON_BOARD])
async def test_enter_opens_an_agents_list_and_esc_comes_back(config, start_agent, opening):
    put(start_agent().list_folder, 1, subject="Ours")
    put(start_agent("blog").list_folder, 1, subject="Theirs")
    async with open_panel(config, None, opening=opening) as panel:
        await panel.press(*"A" * (not opening.on_board))
        await panel.until(lambda: panel.text.count("0/1") == 2)
        await panel.press("enter")
        await panel.shows("○ 1 Theirs")
        await panel.press("escape")
        assert "2 agents" in panel.text
        await panel.press("escape")
        await panel.shows("2 agents" if opening.on_board else "○ 1 Ours")


async def test_no_list_is_reset_under_the_board(config, folder):
    put(folder, 1, "completed")
    async with open_panel(config, reset=True) as panel:
        await panel.shows("Clearing in")
        await panel.press("A")
        await panel.until(lambda: panel.view.snapshot.reset.phase is Phase.HELD)
        panel.advance(60)
        await panel.press("A")
        await panel.shows("Clearing in 5s")
        assert on_disk(folder)


async def test_w_is_not_offered_outside_tmux_and_says_why(config, start_agent):
    start_agent()
    async with open_panel(config, opening=ON_BOARD) as panel:
        assert "pane" not in panel.text
        await panel.press("w")
        assert "This panel is not in tmux" in panel.text


async def test_an_empty_board_offers_nothing_to_open(config):
    async with open_panel(config, opening=ON_BOARD) as panel:
        assert (panel.lines[0], panel.lines[-1]) == (" No agents", " h history  ? help  q quit")
