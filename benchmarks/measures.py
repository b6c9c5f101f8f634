"""Each measure returns its samples."""

import itertools
import random
import re
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from typing import NamedTuple

import psutil

from benchmarks.stage import PANEL, Stage
from tests.support.terminal import Terminal

FIRST_TASK = "route 2"
_STORM_RATE, _STORM_SECONDS, _STORM_TASKS = 500, 10, 12
# As long as the fallback poll's period, so that each window holds one poll.
WINDOW_SECONDS = 5.0
_PATIENCE = 180

_marks = itertools.count(1)
_random = random.Random(0)


def _mark() -> str:
    return f"mark{next(_marks)}x"


def watch_for(terminal: Terminal, seconds: float) -> None:
    end = time.monotonic() + seconds
    terminal.until(lambda: time.monotonic() >= end, seconds + 1)


def _settle(stage: Stage, terminal: Terminal) -> None:
    """Wait until the list shows, and until what follows a start, such as recording, is over."""
    stage.write(1, mark := _mark())
    terminal.shows(mark, _PATIENCE)
    watch_for(terminal, 3 + stage.size / 5000)


def start_ms(stage: Stage, command: list[str], text: str) -> float:
    with stage.run(command) as terminal:
        return (terminal.shows(text, _PATIENCE) - terminal.started) * 1000


def write_to_screen_ms(stage: Stage, command: list[str], count: int, keys: str = "") -> list[float]:
    """`keys` open the view to time."""
    samples = []
    with stage.run(command) as terminal:
        _settle(stage, terminal)
        terminal.type(keys)
        watch_for(terminal, 1 + stage.size / 10_000 if keys else 0)
        for _ in range(count):
            began = stage.write(1, mark := _mark())
            samples.append((terminal.shows(mark) - began) * 1000)
            # Uneven, so that writes fall on every phase of a viewer's own timers.
            watch_for(terminal, _random.uniform(0.2, 0.4))
    return samples


class Storm(NamedTuple):
    behind_ms: list[float]
    key_ms: list[float]
    rate: float
    is_exact: bool


def _write_steadily(stage: Stage) -> list[float]:
    times, start = [], time.monotonic()
    for count in range(_STORM_RATE * _STORM_SECONDS):
        time.sleep(max(start + count / _STORM_RATE - time.monotonic(), 0))
        times.append(stage.write(count % _STORM_TASKS + 1, f"write{count}x"))
    return times


def _writes_shown(text: str) -> list[int]:
    return sorted(map(int, re.findall(r"write(\d+)x", text)))


def _cursor_row(text: str) -> int:
    return text.partition("›")[0].count("\n")


def storm(stage: Stage) -> Storm:
    """Before each repaint, the screen is as far behind as the oldest write that it lacks."""
    repaints: list[tuple[float, int]] = []
    key_ms: list[float] = []
    with stage.run(PANEL) as terminal, ProcessPoolExecutor(1, get_context("spawn")) as pool:
        _settle(stage, terminal)
        terminal.type("j")
        terminal.shows("›")
        writing = pool.submit(_write_steadily, stage)
        newest, top, pressed, next_key = -1, _cursor_row(terminal.text), None, 0.0
        while terminal.take(0.005) or not writing.done() or terminal.take(0.5):
            text = terminal.text
            if (shown := max(_writes_shown(text), default=-1)) > newest:
                repaints.append((terminal.painted, newest + 1))
                newest = shown
            if pressed and _cursor_row(text) == top + 1 - len(key_ms) % 2:
                key_ms.append((terminal.painted - pressed) * 1000)
                pressed, next_key = None, time.monotonic() + _random.uniform(0.05, 0.15)
            if not (pressed or writing.done()) and newest >= 0 and time.monotonic() > next_key:
                pressed = time.monotonic()
                terminal.type("jk"[len(key_ms) % 2])
            if writing.done() and newest == len(writing.result()) - 1:
                break
        watch_for(terminal, 0.5)
        times, final = writing.result(), _writes_shown(terminal.text)
    return Storm(
        [(painted - times[lacking]) * 1000 for painted, lacking in repaints],
        key_ms,
        (len(times) - 1) / (times[-1] - times[0]),
        final == list(range(len(times) - _STORM_TASKS, len(times))),
    )


class Rest(NamedTuple):
    cpu_percent: list[float]
    memory_mb: list[float]
    output_bytes: list[float]


def cpu_seconds(pid: int) -> float:
    # Linux's id for another process's CPU clock. /proc counts in 10 ms ticks, too coarse here.
    return time.clock_gettime(~pid << 3 | 2)


def at_rest(runs: list[tuple[Stage, list[str], str]], windows: int) -> list[Rest]:
    """What each command costs while nothing is written. All are measured in the same windows."""
    rests = [Rest([], [], []) for _ in runs]
    with ExitStack() as stack:
        terminals = [stack.enter_context(stage.run(command)) for stage, command, _ in runs]
        for terminal, (_, _, text) in zip(terminals, runs, strict=True):
            terminal.shows(text, _PATIENCE)
        time.sleep(WINDOW_SECONDS + max(stage.size for stage, _, _ in runs) / 2500)
        for _ in range(windows):
            for terminal in terminals:
                terminal.catch_up()
            before = [(cpu_seconds(t.process.pid), len(t.output)) for t in terminals]
            time.sleep(WINDOW_SECONDS)
            after = [cpu_seconds(terminal.process.pid) for terminal in terminals]
            for rest, terminal, (cpu, size), now in zip(
                rests, terminals, before, after, strict=True
            ):
                terminal.catch_up()
                rest.cpu_percent.append((now - cpu) / WINDOW_SECONDS * 100)
                rest.memory_mb.append(psutil.Process(terminal.process.pid).memory_info().rss / 1e6)
                rest.output_bytes.append(len(terminal.output) - size)
    return rests
