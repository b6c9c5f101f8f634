import math

import pytest

from taskpanel.agents.lists.choice import Choice, FoundBy
from taskpanel.store.view import Departure, ListSnapshot, View
from tests.alerts.views import Panel, agent, tasks

NEEDS, IDLE, DONE = "shop needs you", "shop is idle", "shop completed its list"
FAILED = "shop stopped on an error: 429"


@pytest.fixture
def panel():
    return Panel(notify=True)


@pytest.mark.parametrize(
    ("course", "said"),
    [
        ("working waiting", [NEEDS]),
        ("working idle", [IDLE]),
        ("idle working waiting working idle", [NEEDS, IDLE]),
        ("working waiting working waiting", [NEEDS, NEEDS]),
        ("working unknown idle", [IDLE]),
        ("absent waiting", [NEEDS]),
        ("waiting waiting", []),
        ("idle idle", []),
        ("absent idle", []),
        ("unknown idle", []),
        ("working absent", []),
        ("working absent idle", []),
        ("working ~idle working", []),
        ("working ~waiting working", []),
        ("idle ~working idle", []),
        ("working waiting ~working waiting", [NEEDS]),
        ("working waiting ~absent waiting", [NEEDS]),
        ("idle ~working failed", [FAILED]),
        ("working failed idle", [FAILED]),
        ("failed failed", []),
        ("failed ~working failed-again failed-again", [FAILED]),
        ("idle dialog idle", []),
        ("dialog idle", []),
        ("working dialog", []),
        ("working dialog waiting", [NEEDS]),
    ],
)
def test_one_alert_for_one_settled_change(panel, course, said):
    """A state marked ~ is a flicker."""
    special = {"absent": [], "dialog": [agent("waiting", waits_in_own_dialog=True)]}
    special["failed"] = [agent("idle", error="429")]
    special["failed-again"] = [agent("idle", error="429", turn_started=5.0)]
    for step in course.split():
        state = step.removeprefix("~")
        panel.show(*special.get(state, [agent(state)]), lasting=2 if state == step else 0.05)
    assert (panel.said, panel.rings) == (said, len(said))
    assert panel.alerts.deadline == math.inf


def test_it_comes_within_a_second_with_the_reason_that_was_written_late(panel):
    panel.show(agent("working"))
    panel.show(agent("waiting", waiting_for="permission prompt"), lasting=0.1)
    panel.show(agent("waiting", waiting_for="run npm publish?"), lasting=0.8)
    assert panel.said == ["shop needs you: run npm publish?"]


def test_an_api_error_is_named(panel):
    panel.show(agent("working"))
    panel.show(agent("idle", error="rate limit"))
    assert panel.said == ["shop stopped on an error: rate limit"]


def test_what_was_so_at_start_is_no_news_however_late_it_is_found(panel):
    panel.alerts.take(View(Choice(None, FoundBy.AGENT), ListSnapshot()), all_agents=False)
    panel.all_agents = True
    panel.show(agent("waiting"), shop=tasks("completed"))
    panel.show(agent("waiting"), agent("waiting", "api", since=panel.clock.epoch - 9))
    assert panel.written == []


def test_a_helper_never_alerts(panel):
    panel.all_agents = True
    for state, status in (("working", "pending"), ("waiting", "pending"), ("idle", "completed")):
        panel.show(agent(state, "api", is_helper=True), api=tasks(status))
    assert panel.written == []


@pytest.mark.parametrize("on_board", [False, True])
def test_only_the_board_alerts_for_other_agents(panel, on_board):
    panel.all_agents = on_board
    panel.show(agent("working", "api"), api=tasks("pending"))
    panel.show(agent("waiting", "api"), api=tasks("completed"))
    panel.all_agents = True
    panel.show(agent("waiting", "api"), api=tasks("completed"))
    assert panel.said == (["api needs you"] if on_board else [])
    panel.show(agent("waiting", "api"), api=tasks("completed"), lasting=600)
    panel.show(agent("idle", "api"), api=tasks("completed"))
    assert panel.said[1:] == (["api completed its list"] if on_board else [])


@pytest.mark.parametrize(
    ("settings", "said", "rings"),
    [
        ({}, [], 0),
        ({"bell": True}, [], 1),
        ({"notify": True}, [DONE], 1),
        ({"bell": True, "notify": True}, [DONE], 1),
    ],
)
def test_a_list_that_completes_as_the_turn_ends_rings_once(settings, said, rings):
    panel = Panel(**settings)
    panel.show(agent("working"), shop=tasks("pending"))
    panel.show(agent("working"), shop=tasks("completed"), lasting=0.2)
    panel.show(agent("idle"), shop=tasks("completed"))
    panel.show(agent("idle"), shop=tasks(departure=Departure("finished", 1)))
    assert (panel.said, panel.rings) == (said, rings)


def test_the_bell_alone_rings_at_once_and_only_for_the_list():
    panel = Panel(bell=True)
    for state in ("working", "waiting", "idle"):
        panel.show(agent(state), shop=tasks("pending"))
    assert panel.written == []
    panel.show(agent("idle"), shop=tasks("completed"), lasting=0)
    assert panel.written == ["\a"]


@pytest.mark.parametrize(
    ("kind", "said", "rings"), [("finished", [DONE], 1), ("unseen", [], 1), ("lost", [], 0)]
)
def test_a_list_that_is_cleared_between_two_views(kind, said, rings):
    panel = Panel(notify=True, bell=True)
    panel.show(shop=tasks("pending"))
    panel.show(shop=tasks(departure=Departure(kind, 1)))
    assert (panel.said, panel.rings) == (said, rings)


def test_a_list_that_grows_again_at_once_has_not_completed(panel):
    panel.show(shop=tasks("pending"))
    panel.show(shop=tasks("completed"), lasting=0.1)
    panel.show(shop=tasks("completed", "pending"))
    panel.show(shop=tasks("completed", settling=True))
    assert panel.written == []


def test_agents_that_have_gone_are_forgotten(panel):
    for number in range(50):
        panel.show(agent("working", f"job-{number}"))
    assert list(panel.alerts._agents._tracked) == ["job-49"]
