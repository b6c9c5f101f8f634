"""What the board remembers: unseen results, finished lists, and agents that died."""

import shutil

import pytest

from taskpanel.agents.events import TurnEnded
from taskpanel.agents.model import AgentProgress
from taskpanel.operations.state.seen import FIRST_RUN_SECONDS, SeenMarks
from taskpanel.store.view import Phase
from taskpanel.system.files import state_path
from tests.alerts.views import agent as made_up_agent
from tests.support.agent_files import processes, put_session, session_id
from tests.support.ledgers import on_disk, put
from tests.support.panel import ON_BOARD, open_panel
from tests.support.platforms import not_on_windows

WIDE, TINY = (120, 20), (60, 8)

_NEEDS_PROC = not_on_windows("/proc, so a stand-in agent cannot be older than its process")


def board(config, size=TINY, **settings):
    return open_panel(config, None, size, opening=ON_BOARD, **settings)


def unseen(panel):
    return [each.agent.name for each in panel.view.board if each.agent.unseen]


def names(panel):
    return [each.agent.name for each in panel.view.board]


def clear(folder):
    """Resets the list as Claude Code does."""
    (folder / ".highwatermark").write_text("9")
    for path in folder.glob("*.json"):
        path.unlink()


@pytest.fixture
def mortal(start_agent):
    """Starts a working agent in a process of its own, and returns it with a way to kill that."""
    with processes() as spawn:

        def start(project="api"):
            agent, process = start_agent(project), spawn()
            agent.pid = process.pid
            agent.edit("SECRET.py")

            def kill():
                process.kill()
                process.wait()

            return agent, kill

        yield start


async def test_unseen_results_sort_after_those_who_wait_with_the_oldest_first(config, start_agent):
    start_agent("a-works")
    start_agent("b-new", 10).rest("Done.")
    start_agent("c-old", 100).rest("Done.")
    start_agent("d-before-our-first-run", FIRST_RUN_SECONDS + 60).rest("Done.")
    start_agent("e-waits").ask_to_run("ls")
    async with board(config, (70, 12)) as panel:
        await panel.shows("5 agents · 1 needs you · 2 unseen")
        assert [name[0] for name in names(panel)] == list("ecbad")
        assert "● c-old" in panel.text


async def test_a_result_from_while_no_panel_was_open_is_unseen(config, start_agent):
    agent = start_agent("api", 7200)
    async with board(config, epoch=agent._now()) as panel:
        await panel.until(lambda: state_path("seen").exists())
    agent.spend(3600)
    agent.rest("Done.")
    async with board(config) as panel:
        await panel.shows("1 unseen")


async def test_a_first_run_with_the_clock_ahead_hides_no_later_result(config, start_agent):
    agent = start_agent("api")
    async with board(config, epoch=agent._now() + 7200) as panel:
        await panel.until(lambda: state_path("seen").exists())
    agent.rest("Done.")
    async with board(config) as panel:
        await panel.shows("1 unseen")


@pytest.mark.parametrize("key", ["enter", "space"])
async def test_opening_clears_the_mark_in_every_panel_until_the_next_result(
    config, start_agent, key
):
    agent = start_agent("api")
    agent.rest("Done.")
    async with board(config) as other:
        await other.shows("1 unseen")
        async with board(config) as panel:
            await panel.shows("1 unseen")
            await panel.press(key)
            await panel.until(lambda: not unseen(panel))
        other.advance(2)
        await other.loses("unseen")
    async with board(config) as panel:
        await panel.shows("api")
        assert unseen(panel) == []
        agent.prompt("More")
        agent.rest("Done again.")
        await panel.shows("1 unseen")
        agent.prompt("And more")
        await panel.loses("unseen")


@pytest.mark.parametrize(("size", "left"), [(WIDE, []), (TINY, ["a", "b", "c"])])
async def test_moving_down_sees_each_preview_in_turn(config, start_agent, size, left):
    start_agent("waits").ask_to_run("ls")
    start_agent("works")
    for age, name in zip((30, 20, 10), "abc", strict=True):
        start_agent(name, age).rest("Done.")
    async with board(config, size) as panel:
        await panel.shows("3 unseen")
        for name in "abc":
            await panel.press("j")
            await panel.until(lambda name=name: (name in unseen(panel)) == bool(left))
            assert panel.app.screen.agent.name == name
        assert unseen(panel) == left


async def test_a_board_that_nobody_touches_sees_nothing(config, start_agent):
    agent = start_agent("api")
    async with board(config, WIDE) as panel:
        agent.rest("All done.")
        await panel.shows("1 unseen")
        panel.advance(60)
        await panel.press()
        assert unseen(panel) == ["api"]


@pytest.mark.parametrize("is_watched", [True, False])
async def test_a_finished_list_keeps_its_count_and_check(config, start_agent, is_watched):
    agent = start_agent("api", 100)
    agent.set_status("1", "completed")
    agent.spend(30)
    for task_id in "23":
        agent.set_status(task_id, "in_progress")
        put(agent.list_folder, int(task_id), "completed")
    agent.run("pytest", "1 failed", 1)
    agent.set_status("2", "completed")
    agent.set_status("3", "completed")
    agent.rest("Done.")
    if not is_watched:
        clear(agent.list_folder)
    async with board(config) as panel:
        await panel.shows("2/2")
        clear(agent.list_folder)
        await panel.until(lambda: panel.view.agents[0].finished)
        await panel.shows("✗ pytest")
        assert "2/2" in panel.text
        put(agent.list_folder, 10)
        await panel.shows("0/1")


async def test_a_finished_list_that_has_been_seen_has_a_tick(config, start_agent):
    agent = start_agent("api", FIRST_RUN_SECONDS + 60)
    put(agent.list_folder, 1, "completed")
    agent.rest("Done.")
    async with board(config) as panel:
        await panel.shows("✓ api")
        put(agent.list_folder, 2)
        await panel.shows("· api")


@pytest.mark.parametrize("by_key", [True, False])
async def test_a_kept_list_stays_on_show_after_the_agent_clears_it(config, folder, by_key):
    put(folder, 1, "completed")
    put(folder, 2, "completed")
    async with open_panel(config, reset=by_key) as panel:
        if by_key:
            await panel.press("p")
            await panel.shows("Kept")
        clear(folder)
        await panel.until(lambda: panel.view.snapshot.is_cleared)
        panel.advance(60)
        await panel.press("j", "e")
        assert "2/2" in panel.text
        assert "has been cleared" in panel.words
        assert on_disk(folder) == {}
        put(folder, 10)
        await panel.shows("0/1")
        assert ("Task 2" in panel.text, panel.view.snapshot.reset.phase) == (False, Phase.IDLE)


async def test_p_lets_a_cleared_list_go(config, folder):
    put(folder, 1, "completed")
    async with open_panel(config, reset=True) as panel:
        await panel.press("p")
        await panel.shows("Kept")
        clear(folder)
        await panel.until(lambda: panel.view.snapshot.is_cleared)
        await panel.press("p")
        await panel.shows("Finished 1 task")


async def test_an_agent_that_dies_in_a_turn_stays_until_it_is_seen(config, start_agent, mortal):
    start_agent("works")
    agent, kill = mortal()
    put(agent.list_folder, 1, "in_progress")
    async with board(config) as panel:
        await panel.shows("SECRET.py")
        kill()
        await panel.shows_in_time("gone")
        assert [each.agent.name for each in panel.view.agents] == ["works"]
    stored = [path.read_text() for path in state_path("agents").iterdir()]
    assert (len(stored), "SECRET" in "".join(stored)) == (2, False)
    async with board(config, WIDE) as panel:
        await panel.shows("0/1")
        assert "gone" in panel.current
        await panel.press("j", "k")
        await panel.until(lambda: not unseen(panel))
        assert "gone" in panel.current
        await panel.press("enter")
        await panel.shows("not live")
        await panel.press("escape", "j")
        await panel.loses("gone")
    async with board(config) as panel:
        await panel.shows("works")
        assert panel.view.gone == ()


@pytest.mark.parametrize("is_watched", [True, False])
@pytest.mark.parametrize(
    ("ends_turn", "status", "is_gone"),
    [(False, "completed", True), (True, "pending", True), (True, "completed", False)],
)
async def test_only_work_left_undone_makes_an_agent_gone(
    config, mortal, is_watched, ends_turn, status, is_gone
):
    agent, kill = mortal()
    put(agent.list_folder, 1, "pending")

    def end():
        put(agent.list_folder, 1, status)
        if ends_turn:
            agent.rest("Bye.")
        kill()

    async with board(config) as panel:
        await panel.shows("SECRET.py")
        if is_watched:
            end()
            await panel.until(lambda: not panel.view.agents or panel.advance(0.1))
            assert bool(panel.view.gone) == is_gone
    if not is_watched:
        end()
    async with board(config) as panel:
        assert bool(panel.view.gone) == is_gone
        assert len(list(state_path("agents").iterdir())) == is_gone


async def test_a_gone_agent_that_is_seen_leaves_every_board(config):
    with processes() as spawn:
        process = spawn()
        put_session(config, session_id("a"), config.parent / "api", process.pid, status="busy")
        async with board(config) as other:
            await other.shows("api")
            process.kill()
            await other.shows_in_time("gone")
            async with board(config) as panel:
                await panel.shows("gone")
                await panel.press("space")
            other.advance(2)
            await other.shows("No agents")


@_NEEDS_PROC
async def test_an_agent_whose_process_still_runs_has_not_gone(config, mortal):
    mortal()
    async with board(config) as panel:
        await panel.shows("SECRET.py")
        shutil.rmtree(config / "sessions")
        await panel.until(lambda: not panel.view.agents or panel.advance(1))
        assert panel.view.gone == ()


@_NEEDS_PROC
async def test_the_cursor_returns_to_an_agent_that_had_no_row_as_it_exited(
    config, mortal, start_agent
):
    _, kill = mortal()
    async with board(config) as panel:
        await panel.shows("SECRET.py")
        (listing,) = (config / "sessions").glob("*.json")
        start_agent("works")
        await panel.shows_in_time("works")
        listing.unlink()
        await panel.until(lambda: "works" in panel.current or panel.advance(0.1))
        kill()
        await panel.shows_in_time("gone")
        assert "gone" in panel.current


async def test_resuming_its_session_clears_a_gone_agent(config, mortal, start_agent):
    agent, kill = mortal()
    async with board(config) as panel:
        await panel.shows("SECRET.py")
        kill()
        await panel.shows_in_time("gone")
        again = start_agent("api")
        again.session = agent.session
        again.prompt("Go on")
        await panel.loses("gone")


async def test_a_state_folder_that_cannot_be_written_stops_nothing(config, start_agent, home):
    (home / "state").write_text("a file")
    start_agent("api").rest("Done.")
    async with board(config) as panel:
        await panel.shows("1 unseen")
        await panel.press("space")
        await panel.until(lambda: not unseen(panel))


def test_pruning_old_marks_does_not_bring_back_the_first_run(monkeypatch):
    monkeypatch.setattr("taskpanel.operations.state.seen._MOST_MARKS", 3)
    old, *others = (made_up_agent("idle", each, turn_end=TurnEnded("e", 5.0)) for each in "abcdefg")
    SeenMarks().marked([])
    for each in others:
        SeenMarks().see(each)
    assert SeenMarks().marked([AgentProgress(old)])[0].agent.unseen
