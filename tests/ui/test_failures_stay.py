"""A failure is not lost to a reset or an exit, and `status --all` counts as the board does."""

import pytest

from taskpanel.cli import main
from taskpanel.system import git
from tests.support.agent_files import processes
from tests.support.ledgers import on_disk, put
from tests.support.panel import ON_BOARD, open_panel

RED, GREEN = ("2 failed, 8 passed in 0.1s", 1), ("10 passed in 0.1s", 0)


@pytest.fixture
def mortal(start_agent):
    """Starts an agent that has run its tests, and returns it with a way to end its process."""
    with processes() as spawn:

        def start(project, result):
            agent, process = start_agent(project), spawn()
            agent.pid = process.pid
            agent.change("a.py", "x", "y")
            agent.run("pytest", *result)
            return agent, lambda: (process.kill(), process.wait())

        yield start


def board(config):
    return open_panel(config, None, (100, 20), opening=ON_BOARD)


def status(capsys):
    assert main(["status", "--all"]) == 0
    return capsys.readouterr().out.strip()


@pytest.mark.parametrize(
    ("result", "is_seen", "stays"), [(RED, False, True), (RED, True, False), (GREEN, False, False)]
)
async def test_an_agent_that_exits_stays_only_with_an_unseen_failure(
    config, mortal, result, is_seen, stays, capsys
):
    agent, end = mortal("api", result)
    agent.rest("Done.")
    async with board(config) as panel:
        await panel.shows("1 unseen")
        if is_seen:
            await panel.press("space", "escape")
            await panel.loses("unseen")
        end()
        await panel.until(lambda: not panel.view.agents or panel.advance(0.1))
        if stays:
            await panel.shows_in_time("gone")
            await panel.shows("pytest")
    assert status(capsys) == ("1 unseen · 1 gone" if stays else "no agents")
    if stays:
        async with board(config) as panel:
            await panel.shows("gone")
            await panel.press("space")
        assert status(capsys) == "no agents"


def test_status_alone_notices_an_exit_and_runs_no_git(config, mortal, capsys, monkeypatch):
    monkeypatch.setattr(git, "run_git", lambda *_, **__: pytest.fail("ran git"))
    (config.parent / "api" / ".git").mkdir(parents=True)
    (config.parent / "api" / ".git" / "HEAD").write_text("ref: refs/heads/main\n", "utf-8")
    (failing, end_failing), (passing, end_passing) = mortal("api", RED), mortal("shop", GREEN)
    assert status(capsys) == "2 working"
    failing.rest("Done.")
    passing.rest("Done.")
    assert status(capsys) == "2 unseen · 2 idle"
    end_failing()
    end_passing()
    assert status(capsys) == "1 unseen · 1 gone"


async def test_among_unseen_results_a_failure_comes_first(config, mortal):
    for project, result in (("older", GREEN), ("newer", RED)):
        agent, _ = mortal(project, result)
        agent.spend(len(project) if result is RED else 0)
        agent.rest("Done.")
    async with board(config) as panel:
        await panel.until(lambda: [a.name for a, *_ in panel.view.board] == ["newer", "older"])


@pytest.mark.parametrize("ending", ["escape", "next task", "no failure"])
async def test_a_list_is_reset_on_disk_but_stays_on_show_while_a_failure_stands(
    config, mortal, ending
):
    agent, _ = mortal("shop", GREEN if ending == "no failure" else RED)
    put(agent.list_folder, 1, "in_progress", subject="Fix the expiry")
    async with open_panel(config, None, (100, 20), reset=True) as panel:
        await panel.until(lambda: panel.view.session and panel.view.snapshot.total)
        put(agent.list_folder, 1, "completed", subject="Fix the expiry")
        await panel.until(lambda: panel.view.snapshot.complete or panel.advance(0.1))
        await panel.until(lambda: panel.view.snapshot.departure or panel.advance(1))
        assert on_disk(agent.list_folder) == {}
        assert (
            panel.view.snapshot.total == panel.view.is_kept_for_failure == (ending != "no failure")
        )
        if ending == "escape":
            await panel.press("escape")
        elif ending == "next task":
            put(agent.list_folder, 2, subject="Try again")
        expected = ["Try again"] * (ending == "next task")
        await panel.until(
            lambda: [t.subject for t in panel.view.snapshot.tasks] == expected or panel.advance(0.1)
        )
        assert not panel.view.is_kept_for_failure
