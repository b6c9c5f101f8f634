"""Measures the idle board while it previews a prompt in a real tmux pane."""

import os
import time
from pathlib import Path

import psutil
import pytest

from benchmarks.many_agents import BOARD
from benchmarks.measures import WINDOW_SECONDS, cpu_seconds, watch_for
from benchmarks.stage import PANE, scratch_environment
from tests.support.agent_panes import agents_in_tmux
from tests.support.terminal import Terminal

_AGENTS = 5
# A child's time is counted in ticks of 10 ms, so the windows are longer than the others.
_SECONDS = 4 * WINDOW_SECONDS


def preview_cpu_percent(scratch: Path, windows: int) -> list[float]:
    """Counts the board, the tmux clients that it starts, and the tmux server.

    The prompt has just appeared, so its age changes each second in the first two windows.
    """
    home = scratch / "preview"
    home.mkdir()
    with pytest.MonkeyPatch.context() as patch, agents_in_tmux(patch, home / ".claude") as start:
        agents = [start() for _ in range(_AGENTS)]
        agents[0].order("ask", "npm publish")
        server = int(agents[0].show("#{pid}"))
        environment = scratch_environment(home) | {"TMUX": os.environ["TMUX"]}
        with Terminal(BOARD, PANE, cwd=home, env=environment) as terminal:
            terminal.shows("1. Yes")
            watch_for(terminal, WINDOW_SECONDS)
            return [_window(terminal, server) for _ in range(windows)]


def _window(terminal: Terminal, server: int) -> float:
    def used() -> float:
        times = psutil.Process(terminal.process.pid).cpu_times()
        children: float = times.children_user + times.children_system
        return cpu_seconds(terminal.process.pid) + children + cpu_seconds(server)

    began, before = time.monotonic(), used()
    watch_for(terminal, _SECONDS)
    return (used() - before) / (time.monotonic() - began) * 100
