"""Times what a session's evidence costs: in a long session, and in a large working tree."""

import random
import time
from pathlib import Path

from benchmarks.measures import cpu_seconds, watch_for
from benchmarks.stage import PANE, scratch_environment
from tests.support.repositories import Repository
from tests.support.terminal import TASKPANEL, Terminal
from tests.support.working_agent import WorkingAgent

TURNS, FILES = (200, 5000), 100_000


def _failing_turn(agent: WorkingAgent, number: int) -> None:
    agent.prompt(f"Mend route {number}.")
    agent.change(f"route{number % 50}.py", "old", "new")
    agent.run(f"pytest tests/test_{number % 50}.py", "1 failed, 9 passed in 0.10s", 1)
    agent.rest("It still fails.")


def five_turns_cpu_ms(scratch: Path, turns: int, count: int) -> list[float]:
    """Returns the panel's CPU time for five more turns, after this many that failed."""
    home = scratch / f"turns-{turns}"
    (home / "shop").mkdir(parents=True)
    agent, samples = WorkingAgent(home / ".claude", home / "shop"), []
    for number in range(turns):
        _failing_turn(agent, number)
    with Terminal([TASKPANEL], PANE, cwd=agent.cwd, env=scratch_environment(home)) as terminal:
        terminal.shows(f"route {turns - 1}.")
        watch_for(terminal, 3)
        for first in range(turns, turns + 5 * count, 5):
            before = cpu_seconds(terminal.process.pid)
            for number in range(first, first + 5):
                _failing_turn(agent, number)
                terminal.shows(f"route {number}.")
                watch_for(terminal, 0.2)
            samples.append((cpu_seconds(terminal.process.pid) - before) * 1000)
    return samples


def script_to_screen_ms(scratch: Path, count: int) -> tuple[list[float], list[float]]:
    """Times a script's change from the script's end, and a key that is pressed while git runs."""
    home, pauses = scratch / "large-tree", random.Random(0)
    repository = Repository.create(home / "shop")
    repository.write({f"src/{n // 100}/{n}.py": f"value = {n % 100}\n" for n in range(FILES)})
    # Git reads a file again for as long as it is no older than the index.
    time.sleep(1.1)
    repository.git("add", ".")
    repository.git("-c", "gc.auto=0", "commit", "-q", "-m", "Begin", at=time.time() - 60)
    agent, changes, keys = WorkingAgent(home / ".claude", repository.top).green(), [], []
    with Terminal([TASKPANEL], PANE, cwd=agent.cwd, env=scratch_environment(home)) as terminal:
        terminal.shows("10 tests pass")
        for number in range(1, 2 * count + 1):
            agent.begins("python fix.py")
            watch_for(terminal, pauses.uniform(0.3, 0.6))
            repository.write({f"src/0/{number}.py": "changed = True\n"})
            began, counts = time.monotonic(), f"+{number} −{number}"
            agent.ends()
            if number % 2:
                changes.append((terminal.shows(counts) - began) * 1000)
                continue
            watch_for(terminal, 0.05)
            pressed = time.monotonic()
            terminal.type("?")
            keys.append((terminal.shows("Keys") - pressed) * 1000)
            terminal.type("?")
            terminal.shows(counts)
    return changes, keys
