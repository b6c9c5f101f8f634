import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from taskpanel.agents.lists.choice import Choice, FoundBy
from taskpanel.alerts.wording import message, notification, terminal_title
from taskpanel.store.events import Change
from taskpanel.store.view import View
from taskpanel.text import clean
from tests.alerts.views import agent, tasks, view
from tests.support.terminal import Terminal
from tests.support.tmux import private_tmux

ALERTING = """
import os
from taskpanel.alerts.wording import BELL, notification
print("ready", flush=True)
input()
print(notification("shop needs you", os.environ) + BELL + "sent", flush=True)
input()
"""


@pytest.mark.parametrize(
    ("environment", "sequence"),
    [
        ({}, "\x1b]9;taskpanel: 4;1 x\x1b\\"),
        ({"VTE_VERSION": "7600"}, "\x1b]777;notify;taskpanel;4,1 x\x1b\\"),
        ({"WT_SESSION": "id"}, "\x1b]777;notify;taskpanel;4,1 x\x1b\\"),
        # VS Code inherits the variables of the terminal that started it.
        ({"TERM_PROGRAM": "vscode", "WT_SESSION": "id"}, "\x1b]99;;taskpanel: 4;1 x\x1b\\"),
        (
            {"TERM_PROGRAM": "tmux", "TMUX": "socket", "VSCODE_GIT_IPC_HANDLE": "path"},
            "\x1bPtmux;\x1b\x1b]99;;taskpanel: 4;1 x\x1b\x1b\\\x1b\\",
        ),
        ({"TMUX": "socket"}, "\x1bPtmux;\x1b\x1b]9;taskpanel: 4;1 x\x1b\x1b\\\x1b\\"),
    ],
)
def test_each_terminal_gets_one_form(environment, sequence):
    assert notification("4;1 x", environment) == sequence


@given(st.text(st.sampled_from("a;#\x07\x1b\\\x9c\x18\n\u202e\ud83d修"), max_size=300))
def test_users_text_stays_text(text):
    asking = agent("waiting", waiting_for=text)._replace(name=text)
    shown = View(Choice(agent("idle", text).list, FoundBy.NAMED), tasks())
    for line in (
        message(Change("agent.state", asking, asking.list.ref)),
        message(Change("list.completed", None, shown.choice.ref)),
        terminal_title(view(asking), True),
        terminal_title(shown, False),
    ):
        assert line == clean(line)
        assert len(line) < 200


@pytest.mark.parametrize(
    ("states", "of_list", "of_board"),
    [
        ([], "shop 1/2", "no agents"),
        (["working", "idle"], "working: shop 1/2", "1 working, 1 idle"),
        (["idle", "waiting"], "idle: shop 1/2", "1 needs you: api"),
        (["waiting", "waiting"], "needs you: shop 1/2", "2 need you: shop, api"),
    ],
)
def test_the_title_leads_with_the_state(states, of_list, of_board):
    shown = view(*map(agent, states, ("shop", "api")), shop=tasks("completed", "pending"))
    assert terminal_title(shown, False) == f"{of_list} - taskpanel"
    assert terminal_title(shown, True) == f"{of_board} - taskpanel"


def test_the_title_with_no_list():
    assert terminal_title(View(Choice(None, FoundBy.AGENT), tasks()), False) == "taskpanel"


@pytest.mark.parametrize("passes", [True, False])
def test_through_a_real_tmux_the_bell_always_arrives_and_the_rest_if_allowed(monkeypatch, passes):
    with private_tmux(monkeypatch) as tmux:
        tmux("new-session", "-d", sys.executable, "-c", ALERTING)
        tmux("set", "-g", "allow-passthrough", "on" if passes else "off")
        # Before 3.3 there is no such option, and everything passes.
        passes = passes or not tmux("show", "-gv", "allow-passthrough")
        with Terminal(["tmux", "attach"]) as terminal:
            terminal.shows("ready")
            terminal.type("\n")
            terminal.shows("sent")
            terminal.until(lambda: terminal.rings)
            assert (b"\x1b]9;taskpanel: shop needs you\x1b\\" in terminal.output) == passes


def test_an_alert_names_the_shell_whose_end_will_wake_the_agent():
    idle = agent("idle")
    said = [
        message(Change("agent.state", each, each.list.ref)).partition(" is ")[2]
        for each in (idle._replace(has_background_shell=True), idle)
    ]
    assert said == ["idle, and a shell still runs", "idle"]
