"""What the real agent's files say, at moments that were recorded from scripted runs."""

import pytest

from tests.support.finder import Finder, live_agents
from tests.support.macos import start_processes_long_ago
from tests.support.platforms import native
from tests.support.recordings import moments, replay

RUN = "run sleep 6; touch released?"
BASH = "Run sleep 6; touch released"
# State, what it waits for, and its activity.
TURNS = {
    "2.1.358": {
        "permission": ("waiting", RUN, None),
        "tool": ("working", None, BASH),
        "question": ("waiting", "Which database?", None),
        "file": ("waiting", native("Write db/schema.sql?"), None),
        "escape": ("idle", None, None),
        "end": ("idle", None, None),
        "error": ("idle", None, None),
        "dialog": ("waiting", "dialog open", None),
        "shell": ("idle", None, None),
        "clear": ("idle", None, None),
    },
    "2.1.87": {
        "permission": ("unknown", None, BASH),
        "tool": ("unknown", None, BASH),
        "question": ("waiting", "Which database?", None),
        "file": ("unknown", None, native("Write db/schema.sql")),
        "escape": ("idle", None, None),
        "end": ("idle", None, None),
        "error": ("idle", None, None),
        "clear": ("unknown", None, None),
    },
}


@pytest.fixture(autouse=True)
def _old_processes(monkeypatch):
    start_processes_long_ago(monkeypatch)


@pytest.fixture
def process(spawn):
    return spawn()


@pytest.fixture
def play(home, config, process):
    """Gives a bare panel's choice at each moment. One opened just then must agree with it."""

    def play(name):
        finder, choices = Finder(config, home / "shop"), {}
        for label, moment in moments(name).items():
            if label == "killed":
                process.kill()
                process.wait()
            replay(moment, home, process.pid)
            choice = choices[label] = finder.choose()
            fresh = [(each.state, each.waiting_for, each.activity) for each in live_agents(config)]
            assert fresh == [(a.state, a.waiting_for, a.activity) for a in choice.agents], label
        return choices

    return play


@pytest.mark.parametrize("version", TURNS)
def test_each_moment_of_a_conversation_has_its_state(play, version):
    agents = {label: c.agent for label, c in play(f"turns-{version}").items() if c.agent}
    assert {k: (a.state, a.waiting_for, a.activity) for k, a in agents.items()} == TURNS[version]
    assert [label for label, agent in agents.items() if agent.error] == ["error"]
    assert agents["clear"].left_behind == agents["end"].list.ref
    assert len({agent.id for agent in agents.values()}) == 1


def test_only_a_prompt_or_a_question_needs_the_user_and_a_shell_is_marked(play):
    choices = play("turns-2.1.358")
    agents = {label: choice.agent for label, choice in choices.items() if choice.agent}
    assert [k for k, a in agents.items() if a.needs_user] == ["permission", "question", "file"]
    assert [k for k, a in agents.items() if a.has_background_shell] == ["shell", "clear"]
    assert not choices["exit"].live


def test_subagents_and_teammates_have_states_of_their_own(play):
    choices = play("crew-2.1.358")

    def summary(label):
        choice = choices[label]
        jobs = [each.job for agent in choice.agents for each in agent.subagents]
        return choice.state, jobs, {member.name: member.state for member in choice.members}

    both = {"team-lead": "working", "alice": "working"}
    assert summary("subagent") == ("working", ["Survey the code"], both)
    assert choices["subagent asks"].agent.waiting_for == "run touch x?"
    assert summary("all done") == ("idle", [], dict.fromkeys(both, "idle"))
    assert summary("killed") == ("gone", [], dict.fromkeys(both, "gone"))


def test_a_team_whose_lead_was_killed_is_gone_for_a_panel_opened_later(play, config, home):
    ref = play("crew-2.1.358")["killed"].ref
    for name in (None, ref.name):
        choice = Finder(config, home / "shop", name).choose()
        assert (choice.ref, choice.state, choice.doubt) == (ref, "gone", "not live")


@pytest.fixture
def opened_at(home, config, process):
    def opened_at(label):
        replay(moments("lists-2.1.358")[label], home, process.pid)
        return Finder(config, home / "shop").choose()

    return opened_at


def test_a_list_given_by_the_variable_is_proven_by_the_agents_task_calls(opened_at):
    choice = opened_at("named")
    assert (choice.ref.name, choice.live, choice.doubt) == ("auth", True, "")


def test_that_list_is_still_its_projects_once_the_agent_has_exited(opened_at, home):
    choice = opened_at("named, exited")
    assert (choice.ref.name, choice.list.project, choice.live) == ("auth", home / "shop", False)


def test_a_continued_conversation_has_its_list_and_a_fork_leaves_it_behind(opened_at):
    ref = opened_at("own").ref
    continued, forked = opened_at("continued"), opened_at("forked")
    assert (continued.ref, continued.live, continued.doubt) == (ref, True, "")
    assert (forked.agent.has_used_list, forked.agent.left_behind) == (False, ref)


def test_an_agent_that_entered_a_worktree_is_found_from_its_repository(opened_at, home):
    agent = opened_at("worktree").agent
    assert (agent.project, agent.cwd.name) == (home / "shop", "fix")
    assert (agent.waiting_for, agent.has_used_list) == ("run touch y?", True)
