"""The table of actions at work, the picker, and history."""

import threading
import time
from itertools import islice
from unittest import mock

import pytest

from taskpanel import demo
from taskpanel.settings.keys import ACTIONS
from taskpanel.text import timestamp
from taskpanel.ui.board_page import BoardPage
from taskpanel.ui.history_pages import RunsPage
from taskpanel.ui.list_page import ListPage
from taskpanel.ui.menu import Question
from tests.support.agent_files import append, line, transcript_path
from tests.support.archives import record_whole_list
from tests.support.ledgers import put
from tests.support.panel import open_panel

PAGES = (
    ListPage,
    RunsPage,
    lambda panel: BoardPage(panel, None),
    lambda panel: Question(panel, "", []),
)


@pytest.mark.parametrize("make_page", PAGES, ids=("list", "history", "board", "question"))
async def test_every_action_is_performed_wherever_its_keys_are_heard(config, make_page):
    async with open_panel(config) as panel:
        page = make_page(panel.app.panel)
        assert [a.name for a in ACTIONS if a.scope & page.scope and not page.handler(a.name)] == []


async def test_a_rebound_key_acts_and_shows_in_hints_notices_and_help(config, folder):
    put(folder, 1, "completed")
    keys = (("keep", ("space",)), ("edit", ("ctrl+e",)), ("quit", ()))
    async with open_panel(config, reset=True, keys=keys) as panel:
        await panel.shows("Clearing in 5s, space keeps it")
        assert "^e edit" in panel.text
        assert "quit" not in panel.text
        await panel.press("q", "e", "space")
        await panel.shows("Kept")
        await panel.press("?")
        await panel.until(lambda: "Keys" in panel.text)
        await panel.press("pagedown", "pagedown")
        assert "^e edit subject" in panel.words


async def test_with_history_off_h_is_not_offered_and_says_why(config):
    async with open_panel(config, size=(100, 12), no_history=True) as panel:
        assert panel.lines[-1] == " n new  A agents  l lists  ? help  q quit"
        await panel.press("h")
        assert "History is off" in panel.text


async def test_enter_with_no_cursor_opens_the_running_task(config, folder):
    put(folder, 1)
    put(folder, 2, "in_progress")
    async with open_panel(config) as panel:
        await panel.press("enter")
        assert "Task 2, in progress" in panel.text


async def test_the_picker_is_live_and_its_cursor_stays_on_its_list(config, folder, start_agent):
    put(folder, 1)
    async with open_panel(config) as panel:
        await panel.press("l")
        agent = start_agent("blog")
        put(agent.list_folder, 1)
        put(folder, 1, "completed")
        await panel.until(lambda: "● blog" in panel.lines[1] and "1/1" in panel.current)
        assert "work" in panel.current
        assert agent.session[:8] not in panel.text


async def test_a_kept_list_stays_kept_after_a_look_at_another(config, folder):
    put(folder, 1, "completed")
    put(config / "tasks" / "other", 1, subject="Theirs")
    async with open_panel(config, reset=True) as panel:
        await panel.shows("Clearing in")
        await panel.press("p", "l", "g", "enter")
        await panel.shows("Theirs")
        await panel.press("b")
        await panel.shows("Kept")


async def test_history_shows_what_it_has_while_it_catches_up(config, folder):
    put(folder, 1)
    put(config / "tasks" / "late", 1)
    may_finish = threading.Event()

    def slow_catch_up(history, _settings, progress, _should_stop, since):
        progress(1, 4)
        may_finish.wait(30)
        record_whole_list(history, config / "tasks" / "late")
        return True

    async with open_panel(config) as panel:
        record_whole_list(panel.history, folder)
        with mock.patch("taskpanel.ui.history_pages.catch_up", slow_catch_up):
            await panel.pilot.press("h")
            await panel.shows("reading transcripts: 25%")
            assert "work" in panel.current
            may_finish.set()
            await panel.shows("late")
        assert "work" in panel.current


def exchange(agent, number, tool, given, result):
    """A call and its result, as the transcript has them."""
    at = time.time() - 5 + number
    place = {"sessionId": agent.session, "cwd": str(agent.cwd), "timestamp": timestamp(at)}
    call = {"type": "tool_use", "id": f"t{number}", "name": tool, "input": given}
    usage = {"input_tokens": 1200, "output_tokens": 30}
    reply = {
        "id": f"m{number}",
        "model": "m",
        "role": "assistant",
        "content": [call],
        "usage": usage,
    }
    answer = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": f"t{number}"}]}
    return line(type="assistant", message=reply, uuid=f"a{number}", **place) + line(
        type="user", message=answer, toolUseResult=result, uuid=f"u{number}", **place
    )


async def test_a_live_task_and_a_past_one_show_files_and_tokens(config, start_agent):
    agent = start_agent(seconds_ago=60)
    edited = str(agent.cwd / "db.sql")
    started = {"success": True, "taskId": "1", "updatedFields": ["status"]}
    started["statusChange"] = {"from": "pending", "to": "in_progress"}
    steps = (
        ("TaskCreate", {"subject": "Task 1"}, {"task": {"id": "1", "subject": "Task 1"}}),
        ("TaskUpdate", {"taskId": "1", "status": "in_progress"}, started),
        ("Edit", {"file_path": edited}, {"filePath": edited}),
    )
    for number, step in enumerate(steps):
        append(transcript_path(config, agent.cwd, agent.session), exchange(agent, number, *step))
    put(agent.list_folder, 1, "in_progress")
    async with open_panel(config, None, size=(60, 20)) as panel:
        await panel.press("enter")
        await panel.shows("Files    db.sql")
        assert "Tokens 1.2k in, 30 out" in panel.words
        await panel.press("h")
        await panel.press("enter")
        assert "db.sql" not in panel.words
        await panel.press("enter")
        assert "Files db.sql Tokens 1.2k in, 30 out" in panel.words
        assert agent.session[:8] not in panel.text


async def test_the_help_fits_100x30_under_the_same_headings_for_any_list(config, folder):
    put(folder, 1)
    async with open_panel(config, size=(100, 30), read_only=True) as panel:
        await panel.press("?")
        assert panel.lines[0] == " Keys"
        assert all(
            heading in panel.text for heading in ("Every day", "Look around", "Edit", "Move")
        )
        assert "was not seen." in panel.words


async def test_team_and_dependencies_are_offered_only_to_a_list_that_has_them(config, folder):
    put(folder, 1)
    async with open_panel(config, size=(120, 12)) as panel:
        await panel.press("t")
        assert "No task has an owner" in panel.text
        assert "deps" not in panel.lines[-1]
        put(folder, 2, owner="qa", blockedBy=["1"])
        await panel.shows("t team  d deps")
        put(folder, 2, blockedBy=["1"])
        await panel.loses("t team")
        assert "d deps" in panel.lines[-1]


async def test_advice_is_given_once_and_esc_dismisses_it(config, start_agent):
    start_agent()
    # A pane that is too narrow to show it does not use it up.
    async with open_panel(config, None, size=(30, 12)) as panel:
        await panel.shows("Working")
    async with open_panel(config, None, size=(80, 12)) as panel:
        await panel.shows("No list? Check CLAUDE_CODE_ENABLE_TODO_TOOLS=1 (esc hides this)")
        await panel.press("escape")
        assert "No list?" not in panel.text
    async with open_panel(config, None, size=(80, 12)) as panel:
        await panel.shows("Working")
        assert "No list?" not in panel.text


async def test_the_demos_first_minute_has_a_failed_check_its_diff_and_the_fix(config):
    lead = demo.stage_team(config, config.parent)
    folder = config / "tasks" / demo.LIST
    beats = islice(demo.work(folder, 10, lead), int(50 / demo.BEAT_SECONDS))

    def play_until(text):
        next(
            _
            for _ in beats
            if text in transcript_path(config, lead.cwd, lead.session).read_text("utf-8")
        )

    next(beats)
    async with open_panel(config, demo.LIST, size=(100, 20)) as panel:
        play_until("2 failed")
        await panel.shows_in_time("✗ pytest: 2 failed")
        await panel.press("v")
        await panel.shows("refresh.py")
        await panel.press("escape")
        play_until("43 passed")
        await panel.shows_in_time("fixed later")
