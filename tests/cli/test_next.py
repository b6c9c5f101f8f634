"""`next`, and what `status` and `agents` say of who waits and what is unseen, in a real tmux."""

import time

import pytest

from taskpanel.agents.lists.machine import Machine
from taskpanel.operations.state.seen import Visits
from taskpanel.settings.model import Settings
from taskpanel.system.tmux import visibility
from taskpanel.vendors.claude.stand_in import StandIn
from tests.support.terminal import Terminal
from tests.support.waiting import wait_until


@pytest.fixture
def attached(tmux, monkeypatch):
    """A terminal in window 0 of a session."""
    tmux("-f", "/dev/null", "new-session", "-d", "-s", "main", "cat")
    with Terminal(["tmux", "attach"]) as terminal:
        wait_until(lambda: tmux("list-clients"))
        monkeypatch.setenv("TMUX", tmux("display-message", "-p", "#{socket_path},#{pid},0"))
        yield terminal


@pytest.fixture
def start(attached, tmux, config, tmp_path):
    """Starts a working agent in the next window."""
    started = []

    def start(name, seconds_ago=0.0):
        agent = StandIn(config, len(started) + 1, tmp_path / name, name, "", time.time, seconds_ago)
        agent.pid = int(tmux("new-window", "-d", "-P", "-F", "#{pane_pid}", "cat"))
        agent.edit("a.py")
        started.append(agent)
        return agent

    return start


def unseen(run):
    return [each["name"] for each in run("agents", "--json").json["agents"] if each["unseen"]]


def test_next_goes_to_the_longest_wait_and_then_to_the_oldest_result(run, start, tmux):
    start("new", 10).rest("Done.")
    start("old", 20).rest("Done.")
    short, long = start("short", 30), start("long", 130)
    short.ask_to_run("ls")
    long.ask_to_run("ls")
    assert unseen(run) == ["old", "new"]
    assert run("status", "--all").out == "2 need you (long, window 4, 2m) · 2 unseen · 2 idle\n"
    windows = []
    for answered in (long, short, None, None):
        assert run("next") == (0, "", "")
        windows.append(tmux("display-message", "-p", "#I"))
        if answered:
            answered.edit("b.py")
    assert (windows, unseen(run)) == (["4", "3", "2", "1"], [])
    assert run("next").status == 1


def test_next_passes_over_an_agent_with_no_pane(run, start, tmux):
    outside = start("outside", 60)
    outside.pid = 1
    outside.ask_to_run("ls")
    assert "no pane" in run("next").err
    assert run("status", "--all").out == "1 needs you (outside, 1m)\n"
    start("api").rest("Done.")
    assert run("next").status == 0
    assert tmux("display-message", "-p", "#I") == "2"


def test_next_outside_tmux_says_so(run):
    status, _, error = run("next")
    assert (status, "inside tmux" in error) == (1, True)


def test_status_names_the_session_if_there_are_several(run, start, tmux):
    start("#(x)", 60).ask_to_run("ls")
    tmux("new-session", "-d", "-s", "other", "cat")
    assert run("status", "--all", "--tmux").out == "1 needs you (##(x), window main:1, 1m)\n"


def test_a_pane_on_screen_is_seen_only_once_a_key_is_pressed(run, start, tmux, attached):
    agent = start("api")
    tmux("select-window", "-t", "1")
    agent.rest("Done.")
    assert unseen(run) == ["api"]
    wait_until(lambda: attached.type("x") or not unseen(run))


def test_coming_to_a_pane_with_no_key_is_a_visit(start, tmux, config):
    start("api", -3600).rest("Done.")
    agents, visits = Machine(Settings(str(config))).scan().agents, Visits()
    assert visits.among(agents) == []
    tmux("select-window", "-t", "1")
    assert visits.among(agents) == list(agents)


def test_a_panel_knows_whether_it_is_on_screen(attached, tmux):
    tmux("new-window", "-d", "cat")
    tmux("new-session", "-d", "cat")
    tmux("split-window", "-d", "-t", "%0", "cat")
    assert [visibility(f"%{n}") for n in range(4)] == [
        "on screen",
        "hidden",
        "detached",
        "on screen",
    ]
    tmux("resize-pane", "-Z", "-t", "%0")
    assert [visibility("%0"), visibility("%3")] == ["on screen", "hidden"]


def test_claude_codes_esc_before_the_reply_is_no_result(run, start, config):
    agent = start("api")
    agent.rest("Done.")
    agent.prompt("More")
    agent._stand("idle")
    (found,) = Machine(Settings(str(config))).scan().agents
    assert (found.was_interrupted, unseen(run)) == (True, [])
