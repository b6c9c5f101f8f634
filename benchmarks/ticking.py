"""Times a tick in a Markdown plan of 150 tasks, from the agent's write to a bare panel's screen."""

import random
import time
from pathlib import Path

from benchmarks.measures import watch_for
from benchmarks.stage import PANE, scratch_environment
from tests.support.terminal import TASKPANEL, Terminal
from tests.support.ticking import TickingAgent

TASKS = 150
_TICKS_FOR_EACH_PANEL = 5
_PLAN = "".join(
    (f"\n## Phase {number // 15 + 1}\n\n" if number % 15 == 0 else "")
    + f"- [ ] T{number + 1:03} [P] Check the tokens on route {number + 1} in src/routes.py\n"
    for number in range(TASKS)
)


def tick_to_screen_ms(scratch: Path, panels: int) -> dict[str, list[float]]:
    """Each panel's first tick is timed apart, because it must find the plan."""
    first: list[float] = []
    later: list[float] = []
    with_evidence: list[float] = []
    pauses = random.Random(0)
    for panel in range(panels):
        home = scratch / f"ticking-{panel}"
        agent = TickingAgent(home / ".claude", home / "shop")
        (agent.cwd / "tasks.md").write_text(_PLAN)
        with Terminal([TASKPANEL], PANE, cwd=agent.cwd, env=scratch_environment(home)) as terminal:
            terminal.shows("shop")
            watch_for(terminal, 2)
            for number in range(1, _TICKS_FOR_EACH_PANEL + 1):
                # The panel gathers a busy transcript's changes, so a tick comes just after work.
                agent.write(f"route{number}.py", "checked = True\n" * number)
                watch_for(terminal, pauses.uniform(0.02, 0.2))
                began = time.monotonic()
                agent.tick("tasks.md", f"T{number:03}")
                took = terminal.shows(f" {number}/{TASKS}") - began
                with_evidence.append((terminal.shows(f"+{number} −0") - began) * 1000)
                (first if number == 1 else later).append(took * 1000)
                watch_for(terminal, 0.3)
    return {
        f"A tick in a plan of {TASKS} tasks, to screen (ms)": later,
        "The same, for the tick that finds the plan (ms)": first,
        "Any tick's evidence, to screen (ms)": with_evidence,
    }
