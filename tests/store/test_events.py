"""When an agent's wait is told, and with what."""

import pytest

from taskpanel.store.events import ChangeFinder
from tests.alerts.views import agent, view

WORKING = agent("working")
UNEXPLAINED = agent("waiting", waiting_for="permission prompt", is_wait_unexplained=True)
FIRST, SECOND = (agent("waiting", waiting_for=text) for text in ("run make?", "run ls?"))


@pytest.fixture(params=[False, True])
def finder(request):
    finder = ChangeFinder(all_agents=request.param)
    assert finder.changes(view(WORKING), 100.0) == []
    return finder


def told(finder, at, *agents):
    changes = finder.changes(view(*agents), 100 + at)
    return [each.agent.waiting_for or each.agent.state for each in changes]


@pytest.mark.parametrize("later", [0.1, 0.45])
def test_a_wait_is_told_once_with_the_call_that_follows_it(finder, later):
    assert told(finder, 1, UNEXPLAINED) == []
    assert told(finder, 1 + later, FIRST) == ["run make?"]
    assert not finder.is_holding
    assert told(finder, 9, FIRST) == []


@pytest.mark.parametrize("later", [0.5, -3600])
def test_a_wait_that_no_call_explains_is_told_by_its_kind(finder, later):
    assert told(finder, 1, UNEXPLAINED) == told(finder, 1.3, UNEXPLAINED) == []
    assert finder.is_holding
    assert told(finder, 1 + later, UNEXPLAINED) == ["permission prompt"]
    assert told(finder, 8, UNEXPLAINED) == []
    assert told(finder, 9, FIRST) == ["run make?"]


@pytest.mark.parametrize(("agents", "state"), [([WORKING], "working"), ([], "gone")])
def test_a_wait_that_ends_while_it_is_held_is_told_in_order(finder, agents, state):
    assert told(finder, 1, UNEXPLAINED) == []
    assert told(finder, 1.1, *agents) == ["permission prompt", state]
    assert not finder.is_holding


def test_the_next_prompt_is_told_though_no_work_was_seen_between(finder):
    assert told(finder, 1, FIRST) == ["run make?"]
    assert told(finder, 2, UNEXPLAINED) == told(finder, 3, UNEXPLAINED) == []
    assert told(finder, 4, SECOND) == ["run ls?"]
    assert told(finder, 5, FIRST) == ["run make?"]
