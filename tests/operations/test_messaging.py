"""Messages, sent to a stand-in agent in tmux and to the recorded screens of the real ones."""

import gzip
import json
from pathlib import Path
from unittest import mock

import pytest

from taskpanel.agents.model import Agent
from taskpanel.errors import Refused, TaskpanelError
from taskpanel.operations.pane.messaging import NotConfirmed, send_message
from taskpanel.system import tmux_keys
from tests.support.agent_panes import User, agents_in_tmux
from tests.support.waiting import FakeClock

RECORDINGS = sorted(Path(__file__).parents[1].glob("fixtures/message_boxes/*.json.gz"))
SHORT, SCROLLING, SHORTENED = "touch up the docs", "A line\n" * 7 + "End", "A line\n" * 20 + "End"


@pytest.fixture
def program(monkeypatch, config):
    with agents_in_tmux(monkeypatch, config) as start:
        yield start()


def pasted(text):
    return "\x1b[200~" + text.replace("\n", "\r") + "\x1b[201~"


def test_a_message_arrives_to_the_letter_and_cannot_end_its_own_paste(program):
    send_message(User(program).pane, "Run `ls`; #{pane_id} 日本\n\t$HOME\x1b[201~;")
    text = "Run `ls`; #{pane_id} 日本\r\t$HOME[201~;"
    assert program.keys == [("idle", pasted(text)), ("idle", "\r")]


@pytest.mark.parametrize(("order", "reason"), [(["work"], "working"), (["ask", "rm"], "a prompt")])
def test_a_message_is_refused_in_a_state_that_began_while_it_was_typed(program, order, reason):
    user = User(program)
    program.order(*order)
    with pytest.raises(Refused, match=reason):
        send_message(user.pane, "No, do not")
    assert program.keys == []


@pytest.mark.parametrize(
    ("order", "reason"),
    [
        (["leave_in_box", "!"], "in shell mode"),
        (["leave_in_box", "!ls"], "in shell mode"),
        (["leave_in_box", "Also fix"], 'already holds "Also fix"'),
        (["leave_in_box", "/"], 'already holds "/"'),
        (["leave_in_box", "!" + "\n" * 6], "already holds blank lines"),
        (["set", "hint", "Message @alice…"], 'for something else: "Message @alice…"'),
        (["open_menu"], "a menu or another view"),
        (["open_search"], "a menu or another view"),
    ],
)
def test_nothing_is_pasted_unless_the_ordinary_box_is_empty(program, order, reason):
    program.order(*order)
    with pytest.raises(Refused, match=reason):
        send_message(User(program).pane, SHORT)
    assert program.keys == []


@pytest.mark.parametrize(
    ("typed", "text", "reason"),
    [
        ("!", SHORT, "in shell mode"),
        ("!", SCROLLING, "changed to another mode"),
        ("!", SHORTENED, "in shell mode"),
        ("x", SHORT, "does not show the message alone"),
        ("x", SHORTENED, "does not show the message alone"),
    ],
)
def test_enter_is_not_sent_after_a_key_that_the_pane_had_yet_to_show(program, typed, text, reason):
    send_text = tmux_keys.send_text

    def after_a_key(*arguments, **options):
        program.order("type_unseen", typed)
        send_text(*arguments, **options)

    with (
        mock.patch.object(tmux_keys, "send_text", after_a_key),
        pytest.raises(NotConfirmed, match=f"Enter was not sent: its message box .*{reason}"),
    ):
        send_message(User(program).pane, text)
    assert program.keys == [("idle", pasted(text))]


@pytest.mark.parametrize("text", ["!ls", " \n!ls", "/clear", "exit", ":q"])
def test_a_message_that_the_agent_would_run_as_a_command_is_refused(program, text):
    with pytest.raises(Refused, match="as a command"):
        send_message(User(program).pane, text)
    assert program.keys == []


@pytest.mark.parametrize("text", ["See C:\\dir\\", "Read @ma", "Try /c"])
def test_a_space_keeps_enter_from_completing_or_continuing_the_last_word(program, text):
    send_message(User(program).pane, text)
    assert program.keys == [("idle", pasted(f"{text} ")), ("idle", "\r")]


@pytest.mark.parametrize("text", [SCROLLING, SHORTENED])
def test_a_long_message_is_sent_when_the_box_shows_only_its_end_or_a_placeholder(program, text):
    send_message(User(program).pane, text)
    assert program.keys == [("idle", pasted(text)), ("idle", "\r")]


def test_an_earlier_prompt_with_the_same_text_confirms_nothing(program):
    send_message(User(program).pane, "Go on")
    program.order("rest")
    program.order("go_deaf")
    with pytest.raises(NotConfirmed, match="not in its transcript"):
        send_message(User(program).pane, "Go on")


def test_a_paste_that_the_agent_saved_to_a_file_has_arrived_but_another_prompt_has_not(program):
    program.order("record_prompts_as", '<pasted_content file="/a/paste-1.txt" lines="21" />')
    send_message(User(program).pane, SHORTENED)
    program.start()
    program.order("record_prompts_as", "Something else")
    with pytest.raises(NotConfirmed, match="not in its transcript"):
        send_message(User(program).pane, SHORTENED)


def test_enter_is_sent_again_only_if_the_box_took_it_for_a_new_line(program):
    program.order("set", "misreads_enter", True)
    send_message(User(program).pane, SHORT)
    assert program.keys == [("idle", pasted(SHORT)), ("idle", "\r"), ("idle", "\r")]


def test_a_read_only_panel_writes_nothing(program):
    with pytest.raises(TaskpanelError, match="read-only"):
        send_message(User(program, read_only=True).pane, "Go on")
    assert program.keys == []


def replayed(kind, scene, home):
    """Sends a scene's message to a pane that shows its screens, and says how far that got."""
    writes = []

    def capture_with_agent():
        screen, cursor = scene["screens"][min(len(writes), len(scene["screens"]) - 1)]
        agent = Agent("a", kind, home, home, None, state="idle", home=home)
        return tmux_keys.Capture(None, screen, cursor, "", "", None), agent

    def write(*_, **__):
        writes.append(None)

    pane = mock.Mock(
        clock=FakeClock(), capture_with_agent=capture_with_agent, read_agent=lambda: None
    )
    pane.clock.sleep = lambda seconds: pane.clock.advance(5 * seconds)
    with (
        mock.patch.multiple(tmux_keys, send_text=write, send_key=write),
        pytest.raises(TaskpanelError) as raised,
    ):
        send_message(pane, scene["text"])
    result = ("refused", "pasted", "sent")[len(writes)]
    if scene["scene"].partition(" (")[0].endswith("shell"):
        assert "shell" in str(raised.value), scene["scene"]
    return result


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.name)
def test_the_real_agents_boxes_take_a_message_only_while_ordinary_and_empty(path, home):
    scenes = json.loads(gzip.decompress(path.read_bytes()))
    kind = path.name.partition("-")[0].rstrip("2")
    found = [(each["scene"], replayed(kind, each, home)) for each in scenes]
    assert found == [(each["scene"], each["result"]) for each in scenes]
    assert {"refused", "sent"} <= {result for _, result in found}
