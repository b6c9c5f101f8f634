import pytest

from taskpanel.agents.model import AgentProgress
from taskpanel.operations.pane.answering import Answering
from taskpanel.store.view import View
from taskpanel.system import tmux
from tests.alerts.views import agent
from tests.support.agent_panes import keep_in_step
from tests.support.ledgers import put
from tests.support.panel import ON_BOARD, open_panel

WIDE, NARROW = (110, 16), (50, 7)


async def burst(panel, *keys):
    """Gives the app all keys at one instant of its clock."""
    for key in keys:
        await panel.app._press(key, key if len(key) == 1 else "")
    await panel.press()


async def test_two_keys_answer_a_prompt_and_the_cursor_goes_to_the_next(config, start_in_pane):
    first, second = start_in_pane(), start_in_pane()
    first.order("ask", "make", "make install")
    second.order("ask", "npm publish")
    async with open_panel(config, size=WIDE, opening=ON_BOARD) as panel:
        keep_in_step(panel.clock, first, second)
        await panel.shows("1. Yes")
        panel.advance(1)
        await burst(panel, "r", "1", "1", "1")
        await panel.shows("Answered project1")
        await burst(panel, "q", "r", "1")
        await panel.shows_in_time("r respond")
        await panel.until(lambda: "project2" in panel.current)
        assert (first.keys, second.keys) == ([("run make", "1")], [])
        assert panel.app.return_code is None


async def test_a_key_that_comes_before_the_pane_shows_is_dropped_and_esc_sends_nothing(
    config, start_in_pane
):
    program = start_in_pane()
    program.order("ask", "make")
    async with open_panel(config, size=NARROW, opening=ON_BOARD) as panel:
        keep_in_step(panel.clock, program)
        await panel.shows("run make?")
        await burst(panel, "r", "1")
        await panel.shows("1. Yes")
        assert panel.lines[0].startswith(" Your keys go to project1")
        assert "Dropped keys" in panel.text
        await panel.press("escape")
        assert ("1 needs you" in panel.text, program.keys) == (True, [])


async def test_a_key_that_only_scrolls_back_stops_the_enter_behind_it(config, start_in_pane):
    program = start_in_pane()
    program.order("ask", "make " * 40)
    async with open_panel(config, size=NARROW, opening=ON_BOARD) as panel:
        keep_in_step(panel.clock, program)
        await panel.shows("1 needs you")
        await panel.press("r")
        await panel.shows("1. Yes")
        panel.advance(1)
        await burst(panel, "pageup", "down", "enter")
        await panel.until(lambda: not getattr(panel.app.screen, "_presses", None))
        assert program.keys == []
        assert "scrolled out of sight" in panel.words


async def test_keys_are_dropped_until_a_late_notice_of_a_lost_key_has_been_on_show(
    config, start_in_pane, monkeypatch
):
    program = start_in_pane()
    program.order("ask", "make")
    press = Answering.press

    def press_and_stall(answering, key):
        try:
            return press(answering, key)
        finally:
            panel.clock.advance(1)

    monkeypatch.setattr(Answering, "press", press_and_stall)
    async with open_panel(config, size=WIDE, opening=ON_BOARD) as panel:
        keep_in_step(panel.clock, program)
        await panel.shows("1. Yes")
        await burst(panel, "r", "f5")
        await panel.shows("Not sent")
        await burst(panel, "1")
        await panel.until(lambda: not getattr(panel.app.screen, "_presses", None))
        assert program.keys == []


async def test_the_mode_ends_when_the_prompt_is_replaced(config, start_in_pane):
    program = start_in_pane()
    program.order("ask", "make")
    async with open_panel(config, size=WIDE, opening=ON_BOARD) as panel:
        await panel.shows("1. Yes")
        await panel.press("r")
        program.order("ask", "rm -rf build")
        await panel.shows("has gone, and you did not answer it")
        await panel.press("1")
        assert program.keys == []


async def test_only_the_pane_on_show_is_captured(config, start_in_pane, monkeypatch):
    programs, captured, run = [start_in_pane(), start_in_pane()], [], tmux.run

    def note(*commands, **options):
        captured.extend(each[-1] for each in commands if each[0] == "capture-pane")
        return run(*commands, **options)

    monkeypatch.setattr(tmux, "run", note)
    for number, program in enumerate(programs):
        program.order("ask", f"make {number}")
    async with open_panel(config, size=NARROW, opening=ON_BOARD) as panel:
        await panel.shows("2 need you")
        await panel.press("j")
        assert captured == []
        await panel.press("space")
        await panel.shows("1. Yes")
        assert set(captured) == {programs[1].pane}


async def test_a_message_that_is_refused_is_kept_and_can_be_sent_later(config, start_in_pane):
    program = start_in_pane()
    async with open_panel(config, size=WIDE, opening=ON_BOARD) as panel:
        keep_in_step(panel.clock, program)
        await panel.shows("m message")
        await burst(panel, "m", *"qx", "backspace", "ctrl+j")
        await panel.paste("two\nthree")
        await panel.shows("? for help")
        program.order("ask", "make")
        await panel.press("enter")
        assert "Not sent: project1 is at a prompt" in panel.text
        await panel.press("escape")
        program.order("rest")
        await panel.shows("m message")
        await panel.press("m", "enter")
        await panel.shows("project1 got your message")
        assert program.keys == [("idle", "\x1b[200~q\rtwo\rthree\x1b[201~"), ("idle", "\r")]


async def test_what_is_typed_after_a_refused_message_runs_no_command(config, start_in_pane):
    program = start_in_pane()
    program.order("ask", "make")
    async with open_panel(config, size=WIDE, opening=ON_BOARD) as panel:
        keep_in_step(panel.clock, program)
        await panel.shows("1. Yes")
        for key in "mr1q":
            panel.advance(0.7)
            await burst(panel, key)
        assert "project1 is at a prompt" in panel.text
        assert (program.keys, panel.app.return_code) == ([], None)
        panel.advance(1.1)
        await panel.press("r")
        await panel.shows("Your keys go to")


async def test_typing_that_goes_on_after_a_message_is_sent_runs_no_command(config, start_in_pane):
    program = start_in_pane()
    async with open_panel(config, size=WIDE, opening=ON_BOARD) as panel:
        keep_in_step(panel.clock, program)
        await panel.shows("m message")
        await burst(panel, "m", "a", "enter")
        await panel.shows("got your message")
        await burst(panel, "q")
        assert panel.app.return_code is None


async def test_on_a_task_a_message_begins_with_a_request_to_do_it(config, start_in_pane):
    program = start_in_pane()
    put(program.read().list.ref.path, 3, subject="Rotate the keys")
    async with open_panel(config, size=WIDE, opening=ON_BOARD) as panel:
        await panel.shows("Rotate the keys")
        await panel.press("enter")
        await panel.shows("details")
        await panel.press("j", "m")
        await panel.shows("Please do this task #3: Rotate the keys")


@pytest.mark.parametrize("key", ["r", "m"])
async def test_read_only_turns_answers_and_messages_off(config, start_in_pane, key):
    start_in_pane().order(*(["ask", "make"] if key == "r" else ["rest"]))
    async with open_panel(config, size=WIDE, opening=ON_BOARD, read_only=True) as panel:
        await panel.shows("project1")
        assert panel.lines[-1].startswith(" ⏎ open")
        await panel.press(key)
        assert "This panel is read-only" in panel.text


async def test_with_no_pane_the_preview_has_the_whole_command(config, start_agent):
    start_agent().ask_to_run("python3 - <<EOF\nimport shutil\nshutil.rmtree('/data')\nEOF")
    async with open_panel(config, size=WIDE, opening=ON_BOARD) as panel:
        await panel.shows("shutil.rmtree('/data')")
        assert "This panel is not in tmux" in panel.text


@pytest.mark.parametrize(
    ("size", "has_hint"), [((40, 7), True), ((30, 7), False), ((80, 40), False)]
)
async def test_the_banner_says_how_to_scroll_if_that_leaves_the_name_whole(
    config, start_in_pane, size, has_hint
):
    start_in_pane().order("ask", "make " * 40)
    async with open_panel(config, size=size, opening=ON_BOARD) as panel:
        await panel.shows("1 needs you")
        await panel.press("r")
        await panel.shows("3. Something else")
        assert "to project1" in panel.lines[0]
        assert ("pgup scrolls" in panel.lines[0]) == has_hint


@pytest.mark.parametrize(("height", "is_cut"), [(3, True), (7, True), (11, False)])
async def test_a_command_that_is_partly_out_of_sight_is_said_to_be_cut(
    config, start_in_pane, height, is_cut
):
    program = start_in_pane()
    program.order("set", "banner", "Earlier output\n" * 10)
    program.order("ask", "rm -r data" + " && echo again" * 9)
    async with open_panel(config, size=(50, height), opening=ON_BOARD) as panel:
        await panel.shows("1 needs you")
        await panel.press("r")
        await panel.shows("3. Something else")
        assert "lines above" in panel.text
        assert ("Command is cut" in panel.text, "rm -r data" in panel.text) == (is_cut, not is_cut)


@pytest.mark.parametrize("key", ["r", "space"])
async def test_paging_up_shows_every_word_of_a_command_longer_than_the_agents_screen(
    config, start_in_pane, key
):
    program, words = start_in_pane(), [f"word{number}" for number in range(300)]
    program.order("ask", " ".join(words))
    async with open_panel(config, size=(50, 12), opening=ON_BOARD) as panel:
        await panel.shows("1 needs you")
        await panel.press(key)
        await panel.shows("3. Something else")
        seen = set(panel.text.split())
        while "lines above" in panel.text:
            await panel.press("pageup")
            seen.update(panel.text.split())
        assert set(words) <= seen


async def test_a_failed_check_and_the_last_message_show_on_the_row_and_in_the_preview(
    config, start_agent
):
    agent = start_agent()
    put(agent.list_folder, 1, subject="Rotate the keys")
    agent.change("a.py", "", "one")
    agent.run("pytest", "2 failed in 0.1s", 1)
    agent.rest("2 tests **still** fail.")
    async with open_panel(config, size=WIDE, opening=ON_BOARD) as panel:
        await panel.until(lambda: "✗ pytest" in panel.current and "Rotate the keys" in panel.text)
        assert '"2 tests still fail."' in panel.text
        assert "│ 2 tests still fail." in panel.text
        assert "│ ✗ pytest  1 file +1 −0" in panel.text


async def test_the_cursor_goes_to_a_new_prompt_once_the_user_is_not_busy(config, start_agent):
    start_agent("api"), start_agent("docs")
    caller = start_agent("shop")
    async with open_panel(config, opening=ON_BOARD) as panel:
        await panel.shows("3 agents")
        await panel.press("j")
        caller.ask_to_run("make")
        await panel.shows("1 needs you")
        assert "docs" in panel.current
        panel.advance(4)
        await panel.until(lambda: "shop" in panel.current)
        await panel.press("j")
        panel.advance(4)
        await panel.press()
        assert "api" in panel.current


async def test_a_search_narrows_the_board_and_esc_widens_it(config, start_agent):
    start_agent("api"), start_agent("docs")
    async with open_panel(config, size=NARROW, opening=ON_BOARD) as panel:
        await panel.shows("2 agents")
        await panel.press("/", *"DOC", "enter")
        assert ("docs" in panel.current, "api" in panel.text) == (True, False)
        await panel.press("escape")
        assert "api" in panel.text


async def test_a_click_on_a_hint_does_what_its_key_does(config):
    async with open_panel(config, opening=ON_BOARD) as panel:
        await panel.pilot.click(offset=(panel.lines[-1].index("history"), len(panel.lines) - 1))
        await panel.shows("History")
        await panel.pilot.click(offset=(panel.lines[-1].index("esc"), len(panel.lines) - 1))
        await panel.shows("No agents")


async def test_space_shows_the_live_pane_of_a_working_agent(config, start_in_pane):
    program = start_in_pane()
    program.order("work")
    async with open_panel(config, size=NARROW, opening=ON_BOARD) as panel:
        await panel.shows("project1")
        await panel.press("space")
        await panel.shows("Thinking")
        program.order("ask", "make")
        await panel.shows("1. Yes")


async def test_a_page_that_opened_at_the_last_message_moves_to_a_new_prompt(config, start_in_pane):
    program = start_in_pane()
    async with open_panel(config, size=NARROW, opening=ON_BOARD) as panel:
        await panel.shows("project1")
        await panel.press("M")
        await panel.shows("All done")
        program.order("ask", "make " * 60)
        await panel.shows("2. No")


async def test_an_agent_with_no_session_has_a_quiet_row_and_its_pane(
    config, start_in_pane, monkeypatch
):
    program = start_in_pane()
    program.order("ask", "make")
    starting = program.read()._replace(id="process", session="", state="unknown", transcript=None)
    monkeypatch.setattr(View, "board", property(lambda _: [AgentProgress(starting)]))
    async with open_panel(config, size=WIDE, opening=ON_BOARD) as panel:
        await panel.shows("1. Yes")
        assert "no session yet" in panel.text
        assert "needs you" not in panel.text
        assert panel.lines[-1].startswith(" space preview  w go to its pane")
        await panel.press("enter")
        assert "It has no session yet: w goes to it" in panel.text


@pytest.mark.parametrize(("is_demo", "is_shown"), [(False, True), (True, False)])
async def test_the_demo_leaves_out_a_real_process_that_has_no_session(
    config, monkeypatch, is_demo, is_shown
):
    real = agent("unknown", "real")
    monkeypatch.setattr("taskpanel.store.feed.find_unmatched", lambda *_: [real])
    async with open_panel(config, opening=ON_BOARD._replace(is_demo=is_demo)) as panel:
        await panel.until(lambda: panel.app.panel.follower.view.sessionless or panel.advance(1))
        await panel.press()
        assert ("no session yet" in panel.text) == is_shown


async def test_a_visit_hints_once_at_the_way_back_to_the_board(config, start_agent):
    start_agent("api").ask_to_run("make")
    start_agent("site").ask_to_run("make")
    async with open_panel(config, size=WIDE, opening=ON_BOARD) as panel:
        await panel.shows("2 need you")
        await panel.press("enter")
        await panel.shows("esc board")
        assert "A agents" not in panel.text
