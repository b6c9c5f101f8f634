"""Which changes of a remote agent alert, also across a lost link."""

import pytest

from taskpanel.agents.lists.choice import Choice, FoundBy
from taskpanel.alerts.alerts import Alerts
from taskpanel.remotes.messages import agents_in
from taskpanel.settings.model import Settings
from taskpanel.store.view import ListSnapshot, View
from taskpanel.text import timestamp
from tests.support.hosts import agent
from tests.support.waiting import FakeClock


class Board:
    def __init__(self):
        self.clock, self._written = FakeClock(), []
        self._alerts = Alerts(Settings(notify=True), self.clock, self._written.append)
        self._show(())

    def hears(self, state, since, shift=0.0, **fields):
        """`since` is counted from the board's start. Returns the notifications."""
        sent = agent(state=state, since=timestamp(self.clock.epoch + since), **fields)
        self._agents = agents_in([sent], "build", shift)
        return self._show(self._agents)

    def loses_link(self):
        return self._show([each.out_of_reach() for each in self._agents])

    def _show(self, agents):
        progress = tuple(each.progress for each in agents)
        view = View(Choice(None, FoundBy.BROWSED), ListSnapshot(loaded=True), agents=progress)
        self._written.clear()
        for _ in range(4):
            self._alerts.take(view, all_agents=True)
            self.clock.advance(1)
        return [each for each in self._written if "shop" in each]


@pytest.fixture
def board():
    return Board()


def test_a_prompt_alerts_under_its_hosts_name_and_not_again_after_a_lost_link(board):
    assert board.hears("working", -60) == []
    (alert,) = board.hears("waiting", 5, waitingFor="run it?")
    assert "build:shop needs you: run it?" in alert
    assert board.loses_link() == []
    assert board.hears("waiting", 5, shift=3.0, waitingFor="run it?") == []


def test_a_prompt_from_before_the_board_opened_does_not_alert(board):
    assert board.hears("waiting", -60) == []


@pytest.mark.parametrize(
    ("before", "after"), [("working", "idle"), ("waiting", "waiting"), ("idle", "idle")]
)
def test_what_happened_while_the_link_was_lost_alerts_once(before, after, board):
    board.hears(before, -60)
    board.loses_link()
    assert len(board.hears(after, 10)) == 1
    board.loses_link()
    assert board.hears(after, 10) == []


def test_a_list_that_is_cleared_as_it_completes_alerts_too(board):
    board.hears("working", -60, done=1, total=2)
    (alert,) = board.hears("idle", 5, done=0, total=0, finished=2)
    assert "build:shop completed its list" in alert


def test_a_list_that_completes_alerts_once(board):
    board.hears("working", -60, done=1, total=2)
    (alert,) = board.hears("idle", -1, done=2, total=2)
    assert "build:shop completed its list" in alert
    board.loses_link()
    assert board.hears("idle", -1, done=2, total=2) == []
