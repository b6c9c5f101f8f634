"""The board with many remotes. Each is a real taskpanel, behind a script that stands in for ssh."""

import os
import random
import shlex
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.fleet import Fleet
from benchmarks.measures import WINDOW_SECONDS, cpu_seconds, watch_for
from benchmarks.stage import scratch_environment
from tests.support.hosts import put_script
from tests.support.terminal import TASKPANEL, Terminal

REMOTES, AGENTS_EACH = 20, 3


class RemoteCost(NamedTuple):
    board_percent: list[float]
    stream_percent: list[float]
    """What the stream costs on one remote."""
    wait_ms: list[float]


def remote_cost(scratch: Path, windows: int, waits: int) -> RemoteCost:
    home = scratch / "board-of-remotes"
    cost, chance = RemoteCost([], [], []), random.Random(0)
    # The first host has agents of its own, so that a wait there wakes only one stream.
    with Fleet(scratch / "first", AGENTS_EACH) as first, Fleet(scratch, AGENTS_EACH) as others:
        for fleet in (first, others):
            for number in range(fleet.agents):
                # An age changes each second for its first minute, and idle agents are mostly older.
                fleet.set_status(number, "idle", seconds_ago=3600)
        _put_ssh(home / "bin" / "ssh", first, others)
        path = os.pathsep.join([str(home / "bin"), str(Path(TASKPANEL).parent), os.defpath])
        command = [TASKPANEL, *(f"--remote=host{number}" for number in range(REMOTES))]
        with Terminal(command, (80, 24), scratch_environment(home) | {"PATH": path}) as board:
            board.shows(f"{REMOTES * AGENTS_EACH} agents", 180)
            watch_for(board, 3 * WINDOW_SECONDS)
            children = psutil.Process(board.process.pid).children()
            stream = next(each.pid for each in children if "--follow" in each.cmdline())
            for _ in range(windows):
                began = time.monotonic()
                before = [cpu_seconds(pid) for pid in (board.process.pid, stream)]
                time.sleep(WINDOW_SECONDS)
                percent = 100 / (time.monotonic() - began)
                cost.board_percent.append((cpu_seconds(board.process.pid) - before[0]) * percent)
                cost.stream_percent.append((cpu_seconds(stream) - before[1]) * percent)
            board.catch_up()
            assert "unknown" not in board.text
            for _ in range(waits):
                first.set_status(0, "busy")
                board.until(lambda: "needs you" not in board.text)
                watch_for(board, chance.uniform(0.3, 0.5))
                began = first.set_status(0, "waiting", waitingFor="permission prompt")
                cost.wait_ms.append((board.shows("1 needs you") - began) * 1000)
    return cost


def _put_ssh(path: Path, first: Fleet, others: Fleet) -> None:
    def exports(fleet: Fleet) -> str:
        variables = scratch_environment(fleet.home).items()
        return "export " + shlex.join(f"{name}={value}" for name, value in variables)

    lines = (
        'while [ "$1" != -- ]; do shift; done',
        f'if [ "$2" = host0 ]; then {exports(first)}; else {exports(others)}; fi',
        'exec /bin/sh -c "exec $3"',
    )
    put_script(path, "\n".join(lines))
