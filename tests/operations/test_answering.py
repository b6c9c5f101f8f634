import os
import shutil
import signal
from unittest import mock

import pytest

from taskpanel.errors import Refused, TaskpanelError
from taskpanel.operations.pane.agent_pane import screen_of
from taskpanel.operations.pane.answering import KeyPress, Outcome
from taskpanel.operations.pane.messaging import send_message
from taskpanel.system import processes, tmux_keys
from tests.support.agent_panes import User, agents_in_tmux
from tests.support.waiting import wait_until

SENT, DROPPED, ANSWERED, GONE = Outcome
DOWN = "\x1b[B"


@pytest.fixture
def program(monkeypatch, config):
    with agents_in_tmux(monkeypatch, config) as start:
        yield start()


def pasted(text):
    return f"\x1b[200~{text}\x1b[201~"


def test_a_burst_answers_one_prompt_and_leaves_nothing_in_the_next(program):
    program.order("ask", "make", "rm -rf build")
    assert User(program).press(*"111") == [ANSWERED, GONE, GONE]
    assert program.keys == [("run make", "1")]


def test_arrows_and_enter_may_come_in_one_burst(program):
    program.order("ask", "make")
    assert User(program).press("down", "down", "enter") == [SENT, SENT, ANSWERED]
    assert [key for _, key in program.keys] == [DOWN, DOWN, "\r"]


def test_an_arrow_does_not_count_as_an_answer(program):
    program.order("ask", "make")
    user = User(program)
    user.press("down")
    assert not user.answering.has_answered
    user.press("enter")
    assert user.answering.has_answered


def test_the_next_question_of_a_dialog_takes_keys_only_once_it_has_been_seen(program):
    program.order("question", "Delete file 2", "Delete file 1")
    user = User(program)
    assert user.press(*"112") == [SENT, DROPPED, DROPPED]
    user.look()
    assert user.press("2") == [ANSWERED]
    assert program.keys == [("ask Delete file 2", "1"), ("ask Delete file 1", "2")]


def test_a_key_that_is_held_down_answers_one_question(program):
    program.order("question", "Which database?", "Which cache?")
    user = User(program)
    pressed = user.clock.now()
    user.press("1")
    user.look(0.66 - (user.clock.now() - pressed))
    outcomes = []
    for _ in range(50):
        outcomes += user.press("1")
        user.clock.advance(0.03)
    assert set(outcomes) == {DROPPED}


def test_an_answer_can_be_typed_and_pasted_at_full_speed(program):
    program.order("question", "Which database?")
    user = User(program)
    assert set(user.press("down", "down", *"42; é #x")) == {SENT}
    assert user.press("and more", is_paste=True) + user.press("enter") == [SENT, ANSWERED]
    assert "".join(key for _, key in program.keys) == f"{DOWN}{DOWN}42; é #x{pasted('and more')}\r"


def test_an_answer_can_be_typed_into_a_field_that_has_a_hint_after_it(program):
    program.order("set", "field_hint", " (Esc to stop)")
    program.order("question", "Which database?")
    assert User(program).press("down", "down", *"no pg", "enter") == [*[SENT] * 7, ANSWERED]


def test_a_second_right_passes_a_button_that_changes_the_text_but_enter_must_wait(program):
    program.order("set", "explains_choices", True)
    program.order("ask", "make")
    user = User(program)
    assert user.press("right", "right", "enter") == [SENT, SENT, DROPPED]
    user.look()
    assert user.press("enter") == [ANSWERED]


@pytest.mark.parametrize(
    ("key", "is_paste", "reason"), [("yes", True, "a paste could"), ("ctrl+z", False, "not passed")]
)
def test_a_paste_at_a_menu_and_a_key_that_stops_the_agent_are_refused(
    program, key, is_paste, reason
):
    program.order("ask", "make")
    with pytest.raises(Refused, match=reason):
        User(program).press(key, is_paste=is_paste)
    assert program.keys == []


def test_a_prompt_that_looks_the_same_is_still_another_prompt(program):
    program.order("ask", "make")
    user = User(program)
    program.order("ask", "make")
    assert (user.press("1"), program.keys) == ([GONE], [])


def test_a_key_is_dropped_if_the_screen_had_only_just_appeared(program):
    program.order("ask", "make")
    user = User(program)
    user.look(0.1)
    assert (user.press("1"), program.keys) == ([DROPPED], [])


@pytest.mark.parametrize("key", ["down", "l", "shift+tab"])
def test_after_a_lost_key_enter_must_be_pressed_twice(program, key):
    program.order("ask", "make")
    user = User(program)
    user.look(0.1)
    assert user.press(key) == [DROPPED]
    user.look()
    with pytest.raises(Refused, match="may have been lost"):
        user.press("enter")
    # This is the first repeat of an Enter that is held down.
    user.look(0.5)
    assert (user.press("enter"), program.keys) == ([DROPPED], [])
    user.look()
    assert user.press("enter") == [ANSWERED]


def test_enter_is_refused_after_an_arrow_that_the_agent_ignored(program):
    program.order("ask", "make")
    with pytest.raises(Refused, match="may have been lost"):
        User(program).press("up", "enter")
    assert program.keys == [("run make", "\x1b[A")]


def test_a_key_that_tmux_fails_to_send_stops_the_keys_behind_it(program):
    program.order("ask", "make")
    user = User(program)
    failing = mock.patch.object(tmux_keys, "send_key", side_effect=TaskpanelError("no answer"))
    with failing, pytest.raises(TaskpanelError):
        user.press("down")
    assert (user.press("enter"), program.keys) == ([DROPPED], [])


def test_a_key_that_waited_behind_a_lost_one_is_dropped_however_long_after_it_came(program):
    program.order("ask", "make")
    user = User(program)
    user.look(2)
    lost, later = (
        KeyPress("1", user.shown_screen.since + delay, user.shown_screen) for delay in (0.1, 1.5)
    )
    assert [user.answering.press(each) for each in (lost, later)] == [DROPPED, DROPPED]


def test_a_second_right_does_not_overtake_a_lost_key(program):
    program.order("set", "explains_choices", True)
    program.order("ask", "make")
    assert User(program).press("right", "tab", "right") == [SENT, DROPPED, DROPPED]


def test_enter_is_dropped_if_the_choice_has_moved_by_colour_alone(program):
    program.order("ask", "make")
    user = User(program)
    program.tmux("send-keys", "-t", program.pane, "Down")
    program.order("notes")
    assert (user.press("enter"), program.keys) == ([DROPPED], [("run make", DOWN)])


def test_a_timer_and_a_blinking_mark_do_not_change_a_screen():
    assert screen_of("● make (9s)").content == screen_of("  make (10s)").content
    assert screen_of("rm -r ./a").content != screen_of("rm -r /a").content


@pytest.mark.parametrize(
    ("upset", "reason"),
    [
        (lambda p: p.tmux("copy-mode", "-t", p.pane), "copy mode"),
        (lambda p: p.synchronize("on"), "synchronize-panes"),
        (lambda p: p.tmux("select-pane", "-d", "-t", p.pane), "takes no input"),
    ],
)
def test_a_pane_that_is_in_doubt_gets_no_key(program, upset, reason):
    program.order("ask", "make")
    user = User(program)
    upset(program)
    with pytest.raises(Refused, match=reason):
        user.press("1")
    assert program.keys == []


def test_the_shell_of_a_suspended_agent_gets_no_message(program):
    user = User(program)
    program.leave_to_shell(signal.SIGSTOP)
    with pytest.raises(Refused, match=r"suspended|not in the foreground"):
        send_message(user.pane, "rm -r build")
    assert program.shell_input() == ""


def test_a_pane_of_the_same_id_on_another_server_gets_no_key(program):
    checked = User(program).pane.capture()
    elsewhere = checked._replace(pane=checked.pane._replace(server_pid=os.getpid()))
    with pytest.raises(Refused, match="closed"):
        tmux_keys.capture(elsewhere.pane)
    with pytest.raises(Refused, match="changed"):
        tmux_keys.send_text(tmux_keys.Guard(elsewhere, []), "1", as_paste=False)
    assert (program.keys, program.tmux("list-buffers")) == ([], "")


@pytest.mark.parametrize("has_proc", [True, False])
def test_a_process_is_in_the_foreground_only_of_its_own_terminal(program, monkeypatch, has_proc):
    if not (has_proc or shutil.which("ps")):
        pytest.skip("needs ps")
    monkeypatch.setattr(processes, "_HAS_PROC", has_proc and processes._HAS_PROC)
    other = program.tmux("display-message", "-p", "-t", "%0", "#{pane_tty}")
    assert not processes.why_not_in_foreground(program.pid, program.show("#{pane_tty}"))
    assert "terminal of its own" in processes.why_not_in_foreground(program.pid, other)
    program.leave_to_shell()
    assert processes.why_not_in_foreground(program.pid, program.show("#{pane_tty}"))


def test_keys_that_a_busy_program_has_not_read_are_noticed(program):
    pane = program.tmux("new-window", "-P", "-F", "#{pane_id}", "stty raw; echo ready; sleep 600")
    wait_until(lambda: "ready" in program.tmux("capture-pane", "-p", "-t", pane))
    tty = program.tmux("display-message", "-p", "-t", pane, "#{pane_tty}")
    assert not tmux_keys.has_unread_input(tty)
    program.tmux("send-keys", "-t", pane, "1")
    wait_until(lambda: tmux_keys.has_unread_input(tty))
