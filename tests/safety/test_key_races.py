"""Answers and messages, raced against everything that can happen in the agent's pane.

The seed picks what happens, and before which of our calls to tmux. That includes the call that
writes the key, after which every check of ours has already passed.
"""

import random
import signal
from collections import Counter
from contextlib import suppress
from unittest import mock

import pytest

from taskpanel.errors import TaskpanelError
from taskpanel.operations.pane.messaging import send_message
from taskpanel.system import tmux
from tests.support.agent_panes import User, agents_in_tmux

UPSETS = {
    "nothing": lambda program, command: None,
    "another prompt": lambda program, command: program.order("ask", command),
    "work": lambda program, command: program.order("work"),
    "rest": lambda program, command: program.order("rest"),
    "shell mode": lambda program, command: program.order("leave_in_box", "!"),
    "half typed": lambda program, command: program.order("leave_in_box", "Also "),
    "slash menu": lambda program, command: program.order("leave_in_box", "/"),
    "menu": lambda program, command: program.order("open_menu"),
    "search": lambda program, command: program.order("open_search"),
    "copy mode": lambda program, command: program.tmux("copy-mode", "-t", program.pane),
    "synchronize-panes": lambda program, command: program.synchronize("on"),
    "exit": lambda program, command: program.leave_to_shell(),
    "suspend": lambda program, command: program.leave_to_shell(signal.SIGSTOP),
}
# The last two scroll in the box, and are shortened to a placeholder.
MESSAGES = ("Go on", "Go on\n`日本語`", "Go on\n" * 6, "Go on\n" * 20)
ANSWERS = (["1"], ["1", "1", "1"], ["down", "enter", "enter"], ["enter", "2"])


def race(program, upset, calls_before, act):
    """Runs `act`, and `upset` before one of its calls to tmux. Returns the keys sent until then."""
    run, calls, keys_before = tmux.run, [], []

    def run_after_upset(*commands, **options):
        if len(calls) == calls_before:
            keys_before.append(program.keys)
            upset()
        calls.append(commands)
        return run(*commands, **options)

    with mock.patch.object(tmux, "run", run_after_upset), suppress(TaskpanelError):
        act()
    return keys_before[0] if keys_before else program.keys


def play_round(program, number, name, is_answer, calls_before, burst):
    """Returns whether the answer or the message went through."""
    shown = f"touch shown-{number}"
    program.order("ask", shown, f"touch next-{number}") if is_answer else program.order("rest")
    start, user = len(program.keys), User(program)
    text = f"{MESSAGES[number % len(MESSAGES)]} {number}"
    before = race(
        program,
        lambda: UPSETS[name](program, f"touch unseen-{number}"),
        calls_before,
        lambda: user.press(*burst) if is_answer else send_message(user.pane, text),
    )
    keys, story = program.keys, f"round {number}: {name} before call {calls_before}"
    allowed = {f"run {shown}"} if is_answer else {"idle", "working"}
    assert {place for place, _ in keys[start:]} <= allowed, story
    assert set(program.prompts) <= {text}, story
    if name in ("copy mode", "synchronize-panes"):
        assert keys == before, story
        program.tmux("send-keys", "-X", "-t", program.pane, "cancel")
        program.synchronize("off")
    if not program.is_running:
        assert program.shell_input() == "", story
        program.start()
    program.order("set", "prompts", [])
    return any(key in ("1", "\r") for _, key in keys[start:])


def play(monkeypatch, config, rounds):
    """Each round is the upset, whether it is an answer, the number of calls, and the keys."""
    outcomes = Counter()
    with agents_in_tmux(monkeypatch, config) as start:
        program = start()
        for number, (name, is_answer, calls_before, burst) in enumerate(rounds):
            went_through = play_round(program, number, name, is_answer, calls_before, burst)
            assert went_through or name != "nothing"
            outcomes["answers" if is_answer else "messages", went_through] += 1
    return outcomes


def seeded_rounds(count):
    chance = random.Random(19)
    for _ in range(count):
        name, is_answer = chance.choice(list(UPSETS)), chance.random() < 0.5
        yield name, is_answer, chance.randrange(8), chance.choice(ANSWERS)


@pytest.mark.parametrize("is_answer", [True, False])
def test_tmux_itself_stops_a_key_when_the_pane_changes_after_the_last_check(
    monkeypatch, config, is_answer
):
    # We list the panes, capture ours, and then write.
    names = ("another prompt", "copy mode", "synchronize-panes", "exit", "suspend", "menu")
    names += () if is_answer else ("shell mode", "half typed")
    outcomes = play(monkeypatch, config, [(name, is_answer, 2, ["1"]) for name in names])
    assert [went_through for _, went_through in outcomes] == [False]


@pytest.mark.parametrize("name", ["another prompt", "shell mode", "half typed", "search"])
def test_a_message_gets_no_enter_if_the_box_changes_at_any_step(monkeypatch, config, name):
    # We list the panes, capture ours, paste, capture twice, and press Enter.
    outcomes = play(monkeypatch, config, [(name, False, at, []) for at in range(6)])
    assert outcomes == {("messages", False): 6}


@pytest.mark.parametrize("count", [20, pytest.param(500, marks=pytest.mark.soak)])
def test_no_key_reaches_a_wrong_prompt_or_a_shell(monkeypatch, config, count):
    outcomes = play(monkeypatch, config, seeded_rounds(count))
    print(f"\nRaced keys, by whether they went through: {dict(outcomes)}")
    assert len(outcomes) == 4
