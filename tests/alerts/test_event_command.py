import json
import math
import sys

import psutil
import pytest

from taskpanel.alerts.event_command import (
    LONGEST_SECONDS,
    MOST_QUEUED,
    MOST_RUNNING,
    SLOW_SECONDS,
    EventCommand,
)
from tests.alerts.views import Panel, agent, tasks, view
from tests.support.platforms import not_on_windows
from tests.support.waiting import wait_until

HANGING = "sleep 600 & echo $! >> log; wait"
APPEND = f'"{sys.executable}" -S -c "print(input())" >> log'


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log").touch()
    return lambda: (tmp_path / "log").read_text().splitlines()


def finish(command, now=0.0):
    wait_until(lambda: command.step(now) or command.deadline == math.inf)


def has_ended(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_it_gets_the_event_as_json_and_nothing_of_it_as_a_command(log):
    panel, asking = Panel(on_event=APPEND), agent("waiting", waiting_for="$(echo x) '\ud83d")
    panel.show(agent("working"))
    panel.show(asking, lasting=0.61)
    wait_until(
        lambda: (
            panel.alerts.take(view(asking), all_agents=False) or panel.alerts.deadline == math.inf
        )
    )
    (event,) = map(json.loads, log())
    assert (event["type"], event["agent"], event["list"]) == ("agent.state", "shop", "shop")
    assert (event["state"], event["waitingFor"]) == ("waiting", asking.waiting_for)
    assert (panel.written, panel.alerts.failure) == ([], None)


def test_a_completion_just_before_the_panel_closes_is_still_handed_on(log):
    panel = Panel(on_event=APPEND)
    panel.show(shop=tasks("pending"))
    panel.show(shop=tasks("completed"), lasting=0)
    panel.alerts.close()
    assert [json.loads(line)["type"] for line in wait_until(log)] == ["list.completed"]


def test_a_burst_arrives_whole_and_in_order(log):
    command = EventCommand(APPEND)
    for number in range(30):
        command.add({"n": number})
    finish(command)
    assert [json.loads(line)["n"] for line in log()] == list(range(30))


@pytest.mark.parametrize(
    ("line", "failure"), [("exit 3", "failed with status 3"), ("./nothing", "was not found")]
)
@not_on_windows("POSIX shell")
def test_a_failure_is_told_until_a_run_succeeds(tmp_path, line, failure):
    command = EventCommand(f"test -e mended || {line}")
    command.add({})
    finish(command)
    assert command.failure == f"The on-event command {failure}"
    (tmp_path / "mended").touch()
    command.add({})
    finish(command)
    assert command.failure is None


@not_on_windows("POSIX shell")
def test_a_noisy_command_that_reads_nothing_reaches_no_terminal(capfd, log):
    command = EventCommand("seq 99999; seq 99999 >&2; (echo x >/dev/tty) || echo no tty >> log")
    command.add({"waitingFor": "x" * 1_000_000})
    finish(command)
    assert (capfd.readouterr(), log()) == (("", ""), ["no tty"])


@not_on_windows("POSIX shell")
def test_hanging_commands_never_pile_up_and_are_ended_with_their_children(log):
    command = EventCommand(HANGING)
    for number in range(MOST_QUEUED + MOST_RUNNING + 1):
        command.add({})
        command.step(min(number, 10.0))
    assert "misses events" in command.failure
    assert (len(command._running), len(command._queue)) == (MOST_RUNNING, MOST_QUEUED)
    wait_until(lambda: len(log()) == MOST_RUNNING)
    command._queue.clear()
    finish(command, 10 + LONGEST_SECONDS)
    assert command.failure == "The on-event command was stopped after 30 s"
    wait_until(lambda: all(map(has_ended, log())))


@not_on_windows("POSIX shell")
def test_closing_ends_a_slow_command(log):
    command = EventCommand(HANGING)
    command.add({})
    command.step(0.0)
    (pid,) = wait_until(log)
    command.close(SLOW_SECONDS)
    assert wait_until(lambda: has_ended(pid))
