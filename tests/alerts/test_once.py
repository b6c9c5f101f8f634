"""Several panels that share a state folder, and what counts as one event."""

import json
import math
from dataclasses import replace

import pytest

from taskpanel.agents.events import TurnEnded
from taskpanel.agents.model import AgentProgress
from taskpanel.alerts import alerts
from taskpanel.system.files import state_path
from taskpanel.work.evidence import Evidence
from taskpanel.work.session import SessionWork
from tests.alerts.views import Panel, agent, tasks, view
from tests.support.waiting import wait_until

NEEDS, IDLE, DONE = "shop needs you", "shop is idle", "shop completed its list"
ESCAPED = TurnEnded("e", 5.0, is_interrupted=True)


@pytest.fixture
def runs(monkeypatch):
    """Each run that a panel queues, as the command and the event's state or type."""
    found = []

    def add(self, event):
        found.append((self._command, event.get("state", event["type"])))

    monkeypatch.setattr(alerts.EventCommand, "add", add)
    return found


def show(panels, *agents, **more):
    for panel in panels:
        panel.show(*agents, **more)


def test_three_panels_notify_once_and_run_each_command_once(runs):
    panels = [Panel(notify=True, on_event=command) for command in ("a", "a", "b")]
    for since, state in enumerate(("working", "waiting", "working", "waiting", "idle")):
        panels.reverse()
        show(panels, agent(state, since=float(since), waiting_for=None))
    assert sorted(text for panel in panels for text in panel.said) == [IDLE, NEEDS, NEEDS]
    assert sum(panel.rings for panel in panels) == 3
    for command in "ab":
        assert [state for by, state in runs if by == command] == ["waiting", "waiting", "idle"]


def test_a_panel_that_sends_no_notification_takes_none_from_another(runs):
    panels = [Panel(on_event="a"), Panel(notify=True)]
    show(panels, agent("working"))
    show(panels, agent("waiting", since=1.0))
    assert (panels[1].said, runs) == ([NEEDS], [("a", "waiting")])


def test_a_list_that_completes_again_later_is_a_new_event():
    first, second = Panel(notify=True), Panel(notify=True)
    for panels in ([first, second], [second, first]):
        show(panels, shop=tasks("pending"), lasting=30)
        show(panels, shop=tasks("completed"))
    assert (first.said, second.said) == ([DONE], [DONE])


def test_the_summary_between_the_last_task_and_idle_makes_no_second_notification(runs):
    panels = [Panel(notify=True, on_event="a") for _ in range(2)]
    show(panels, agent("working"), shop=tasks("pending"))
    show(panels, agent("working"), shop=tasks("completed"), lasting=20)
    assert runs == [("a", "list.completed")]
    show(panels[::-1], agent("idle", since=22.0), shop=tasks(), lasting=100)
    assert [panel.said for panel in panels] == [[], [DONE]]
    assert runs == [("a", "list.completed"), ("a", "idle")]


def test_a_completion_that_is_learnt_just_after_idle_is_not_told_again():
    panel = Panel(notify=True)
    panel.show(agent("working"), shop=tasks("pending"))
    panel.show(agent("idle"), shop=tasks("pending"), lasting=1)
    panel.show(agent("idle"), shop=tasks("completed"))
    assert panel.said == [IDLE]


@pytest.mark.parametrize(
    ("then", "said"),
    [([agent("working")], [DONE]), ([], [DONE]), ([agent("idle", turn_end=ESCAPED)], [])],
    ids=["works on", "exits", "Esc"],
)
def test_a_completed_list_whose_agent_does_not_go_idle(then, said):
    panel = Panel(notify=True)
    panel.show(agent("working"), shop=tasks("pending"))
    panel.show(agent("working"), shop=tasks("completed"))
    panel.show(*then, shop=tasks("completed"), lasting=alerts.MERGE_SECONDS)
    assert (panel.said, panel.alerts.deadline) == (said, math.inf)


def test_the_users_own_esc_gives_no_alert_but_the_next_turn_does(runs):
    panel = Panel(notify=True, on_event="a")
    panel.show(agent("working"))
    panel.show(agent("idle", turn_end=ESCAPED))
    panel.show(agent("idle"))
    assert (panel.written, runs) == ([], [])
    panel.show(agent("working"))
    panel.show(agent("idle", turn_end=TurnEnded("f", 9.0)))
    assert panel.said == [IDLE]


def test_a_reply_that_is_written_late_was_no_esc():
    panel = Panel(notify=True)
    panel.show(agent("working"))
    panel.show(agent("idle", turn_end=ESCAPED))
    panel.show(agent("idle", turn_end=TurnEnded("f", 9.0)))
    assert panel.said == [IDLE]


@pytest.mark.parametrize(
    ("saw_it_run", "said"), [(True, ["shop has gone, with its work unfinished"]), (False, [])]
)
def test_a_death_alerts_once_and_only_if_it_is_news(runs, saw_it_run, said):
    panels = [Panel(notify=True, on_event="a") for _ in range(2)]
    show(panels, *[agent("working")] * saw_it_run)
    for since, panel in enumerate(panels * 2):
        gone = AgentProgress(agent("gone", since=float(since), unseen=True))
        panel.alerts.take(replace(view(), gone=(gone,)), all_agents=False)
    assert ([*panels[0].said, *panels[1].said], len(runs)) == (said, len(said))


def test_a_panel_on_screen_goes_before_a_hidden_one(monkeypatch):
    monkeypatch.setenv("TMUX", "scratch")
    monkeypatch.setattr(alerts.tmux, "visibility", {"%1": "hidden", "%2": "on screen"}.get)
    panels = {"%1": Panel(notify=True), "%2": Panel(notify=True)}
    waiting = view(agent("waiting", since=1.0))
    for pane, panel in panels.items():
        monkeypatch.setenv("TMUX_PANE", pane)
        panel.show(agent("working"))
        panel.alerts.take(waiting, all_agents=False)
        panel.clock.advance(1)
        panel.alerts.take(waiting, all_agents=False)
    wait_until(
        lambda: [p.alerts.take(waiting, all_agents=False) or p.said for p in panels.values()][1]
    )
    panels["%1"].show(agent("waiting", since=1.0))
    assert [len(panel.said) for panel in panels.values()] == [0, 1]


@pytest.mark.parametrize("damage", ["folder", "text"])
def test_a_file_that_cannot_be_used_stops_no_alert(damage):
    path = state_path("alerts.json")
    path.parent.mkdir(parents=True)
    path.mkdir() if damage == "folder" else path.write_text("[1, 2]")
    panel = Panel(notify=True)
    panel.show(agent("working"))
    panel.show(agent("waiting"))
    assert panel.said == [NEEDS]


def test_the_shared_file_holds_no_text(runs):
    panel = Panel(notify=True, on_event="curl SECRET")
    panel.show(agent("working"))
    panel.show(agent("waiting", waiting_for="run SECRET?"))
    stored = state_path("alerts.json").read_text()
    assert len(json.loads(stored)) == 2
    assert "SECRET" not in stored


def test_the_alert_of_a_death_names_a_check_that_fails():
    panel = Panel(notify=True)
    panel.show(agent("working"))
    gone = AgentProgress(agent("gone", unseen=True))
    work = {"shop": SessionWork(Evidence("failed", failing=("pytest",)))}
    panel.alerts.take(replace(view(), gone=(gone,), work=work), all_agents=False)
    assert panel.said == ["shop has gone, and pytest failed"]
