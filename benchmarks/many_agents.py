"""Measures of agents: short commands, a wait that reaches the screen, and the board."""

import random
import shlex
import time
from collections.abc import Mapping
from typing import NamedTuple

import psutil

from benchmarks.fleet import CURRENT_TASK, Fleet
from benchmarks.measures import WINDOW_SECONDS, cpu_seconds, watch_for
from benchmarks.stage import FLOOR
from tests.support.terminal import TASKPANEL, Terminal

BOARD = [TASKPANEL, "--all"]
_BUSY_AGENTS, _RECORDS_A_SECOND = 10, 10


class Start(NamedTuple):
    fleet: Fleet
    command: list[str]
    text: str
    project: int = 0


def floor(fleet: Fleet) -> Start:
    return Start(fleet, FLOOR, "ready")


def hook(fleet: Fleet) -> Start:
    """It prints nothing, so the shell tells of its end."""
    line = f"{shlex.quote(TASKPANEL)} hook < {shlex.quote(str(fleet.hook_input()))}; echo ended"
    return Start(fleet, ["sh", "-c", line], "ended")


def starts_ms(starts: Mapping[str, Start], count: int) -> dict[str, list[float]]:
    """In turns, so that a busy moment falls on all alike. The first turn warms the caches."""
    samples: dict[str, list[float]] = {name: [] for name in starts}
    for _ in range(count + 1):
        for name, (fleet, command, text, project) in starts.items():
            with fleet.run(command, project) as terminal:
                samples[name].append((terminal.shows(text) - terminal.started) * 1000)
    return {name: each[1:] for name, each in samples.items()}


def wait_to_screen_ms(fleet: Fleet, count: int) -> list[float]:
    samples, chance = [], random.Random(0)
    with fleet.run([TASKPANEL]) as terminal:
        terminal.shows(CURRENT_TASK)
        watch_for(terminal, 3)
        for _ in range(count):
            fleet.set_status(0, "busy")
            watch_for(terminal, chance.uniform(0.3, 0.5))
            assert "Needs you" not in terminal.text
            began = fleet.set_status(0, "waiting", waitingFor="permission prompt")
            samples.append((terminal.shows("Needs you") - began) * 1000)
            watch_for(terminal, 0.1)
    fleet.set_status(0, "idle")
    return samples


def check_to_screen_ms(fleet: Fleet, count: int) -> list[float]:
    samples, chance = [], random.Random(0)
    with fleet.run([TASKPANEL]) as terminal:
        terminal.shows(CURRENT_TASK)
        fleet.set_status(0, "busy")
        watch_for(terminal, 3)
        for number in range(count):
            began = fleet.add_check(0, f"failing-{number}", "1 failed in 0.10s")
            samples.append((terminal.shows("✗ pytest") - began) * 1000)
            fleet.add_check(0, f"passing-{number}", "1 passed in 0.10s")
            terminal.until(lambda: "✗" not in terminal.text)
            watch_for(terminal, chance.uniform(0.1, 0.4))
    fleet.set_status(0, "idle")
    return samples


def while_reading_ms(fleet: Fleet, count: int) -> dict[str, list[float]]:
    """Times a key and a new wait just after a board's start, while it reads every transcript."""
    samples: dict[str, list[float]] = {"a key": [], "a wait": []}
    for _ in range(count):
        with fleet.run(BOARD) as terminal:
            terminal.shows("2/8")
            watch_for(terminal, 0.5)
            began = fleet.set_status(0, "waiting", waitingFor="permission prompt")
            samples["a wait"].append((terminal.shows("permission prompt") - began) * 1000)
            watch_for(terminal, 0.1)
            assert "Step 8" not in terminal.text
            began = time.monotonic()
            terminal.type("j")
            # The preview of the next agent has its list, and a waiting agent's has none.
            samples["a key"].append((terminal.shows("Step 8") - began) * 1000)
        fleet.set_status(0, "idle")
    return samples


def _wait_until_read(terminal: Terminal) -> None:
    """Waits for the first second in which the board is nearly idle, but at most two minutes."""
    for _ in range(120):
        before = cpu_seconds(terminal.process.pid)
        watch_for(terminal, 1)
        if cpu_seconds(terminal.process.pid) - before < 0.05:
            return


class BoardCost(NamedTuple):
    idle_percent: list[float]
    busy_percent: list[float]
    threads: list[float]


def board_cost(fleet: Fleet, windows: int, scale: int) -> BoardCost:
    cost, busy = BoardCost([], [], []), range(_BUSY_AGENTS * scale)
    with fleet.run(BOARD) as terminal:
        terminal.shows("2/8")
        # An age changes each second for its first minute, and idle agents are mostly older.
        for number in range(fleet.agents):
            fleet.set_status(number, "idle", seconds_ago=3600)
        _wait_until_read(terminal)
        cost.idle_percent.extend(_window(terminal, fleet, range(0)) for _ in range(windows))
        for number in busy:
            fleet.set_status(number, "busy")
        for _ in range(windows):
            cost.busy_percent.append(_window(terminal, fleet, busy))
            cost.threads.append(psutil.Process(terminal.process.pid).num_threads())
    for number in busy:
        fleet.set_status(number, "idle")
    return cost


def _window(terminal: Terminal, fleet: Fleet, busy: range) -> float:
    """The share of a core, while each of `busy` appends its records, evenly spread."""
    began, cpu = time.monotonic(), cpu_seconds(terminal.process.pid)
    rate = len(busy) * _RECORDS_A_SECOND
    for count in range(int(rate * WINDOW_SECONDS)):
        time.sleep(max(began + count / rate - time.monotonic(), 0))
        fleet.add_record(count % len(busy))
    time.sleep(max(began + WINDOW_SECONDS - time.monotonic(), 0))
    share = (cpu_seconds(terminal.process.pid) - cpu) / (time.monotonic() - began) * 100
    terminal.catch_up()
    return share
