"""Checks, against Claude Code itself, that it and taskpanel can write one list together.

The model is a script served on loopback, so this needs no account and costs nothing.
"""

import argparse
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

from benchmarks.scripted_model import Call, ScriptedModel
from taskpanel import TaskList
from taskpanel.history.archive import History
from taskpanel.ledger.batch import reset_list
from tests.support.archives import saver
from tests.support.ledgers import on_disk, put

AGENTS, EACH_AGENT = 2, 100
WRITERS, EACH_WRITER = 4, 200
RESET_TASKS, CREATES_IN_RESET = 10_000, 20
_PATIENCE_SECONDS = 300

Finding = tuple[str, bool]


class AgentFailed(Exception):
    pass


class Trial:
    """A scratch home with one list, and the agent that is run on it."""

    def __init__(self, command: str, home: Path) -> None:
        self._command, self._home = command, home
        self.folder = home / ".claude" / "tasks" / "shared"
        self.folder.mkdir(parents=True)

    def run_agent(self, calls: Iterator[Call]) -> list[str]:
        """What each call returned."""
        with ScriptedModel(calls) as model:
            environment = {
                "PATH": os.environ["PATH"],
                "HOME": str(self._home),
                **model.environment,
                "CLAUDE_CODE_ENABLE_TASKS": "1",
                "CLAUDE_CODE_ENABLE_TODO_TOOLS": "1",
                "CLAUDE_CODE_TASK_LIST_ID": self.folder.name,
            }
            try:
                done = subprocess.run(
                    ["sh", "-c", self._command],
                    env=environment,
                    cwd=self._home,
                    input=b"",
                    capture_output=True,
                    timeout=_PATIENCE_SECONDS,
                )
            finally:
                model.shutdown()
        if done.returncode or not model.results:
            said = (done.stderr or done.stdout).decode(errors="replace")[-500:]
            made = f"{len(model.results)} calls"
            raise AgentFailed(f"the agent ended with status {done.returncode} after {made}: {said}")
        return list(model.results.values())


def _processes(count: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"))


def _creation(subject: str) -> Call:
    return "TaskCreate", {"subject": subject, "description": "Made by the agent"}


def _created(results: list[str]) -> list[tuple[str, str]]:
    """The id and subject of each task that the agent says it made."""
    found = (re.search(r"Task #(\d+) created successfully: ([\w-]+)", each) for each in results)
    return [(each[1], each[2]) for each in found if each]


def _write(folder: Path, name: str) -> list[tuple[str, str]]:
    tasks, made = TaskList(folder=folder), []
    for number in range(EACH_WRITER):
        task = tasks.create(f"{name}-{number}")
        made.append((task.id, task.subject))
        # About an agent's pace, so that all six write for the same stretch.
        time.sleep(0.02)
    return made


def writing_together(trial: Trial) -> Finding:
    all_started = threading.Barrier(AGENTS + 1, timeout=_PATIENCE_SECONDS)

    def calls(name: str) -> Iterator[Call]:
        all_started.wait()
        yield from (_creation(f"{name}-{number}") for number in range(EACH_AGENT))

    with ThreadPoolExecutor(AGENTS) as threads, _processes(WRITERS) as processes:
        agents = [threads.submit(trial.run_agent, calls(f"agent{n}")) for n in range(AGENTS)]
        for agent in agents:
            agent.add_done_callback(lambda _: all_started.abort())
        list(processes.map(time.sleep, [0] * WRITERS))
        try:
            all_started.wait()
        except threading.BrokenBarrierError:
            raise next(filter(None, (agent.exception() for agent in agents))) from None
        writers = [processes.submit(_write, trial.folder, f"ours{n}") for n in range(WRITERS)]
        made = [each for agent in agents for each in _created(agent.result())]
        made += [each for writer in writers for each in writer.result()]
    files = {key: task["subject"] for key, task in on_disk(trial.folder).items()}
    lost = sum(files.get(key) != subject for key, subject in made)
    reused = len(made) - len(dict(made))
    by_agent = [files[key].startswith("agent") for key in sorted(files, key=int)]
    turns = sum(one != other for one, other in pairwise(by_agent))
    asked = AGENTS * EACH_AGENT + WRITERS * EACH_WRITER
    text = f"{len(made):,} of {asked:,} tasks made, {lost} lost, {reused} ids used twice"
    holds = len(made) == len(files) == asked and not (lost or reused) and turns > 1
    return f"{text}; the agents and taskpanel took {turns} turns", holds


def _reset(folder: Path) -> bool:
    return reset_list(folder, saver(History(), folder))


def creating_in_a_reset(trial: Trial) -> Finding:
    for number in range(1, RESET_TASKS + 1):
        put(trial.folder, number, "completed")
    resets, overlaps = [], []

    def calls() -> Iterator[Call]:
        resets.append(reset := processes.submit(_reset, trial.folder))
        # The mark is raised under the list lock, as the deleting begins.
        while not (reset.done() or (trial.folder / ".highwatermark").exists()):
            time.sleep(0.005)
        for number in range(CREATES_IN_RESET):
            overlaps.append(not reset.done())
            yield _creation(f"new-{number}")

    with _processes(1) as processes:
        made = _created(trial.run_agent(calls()))
    files = {key: task["subject"] for key, task in on_disk(trial.folder).items()}
    text = f"{len(made)} of {CREATES_IN_RESET} TaskCreate calls succeeded"
    holds = resets[0].result() and len(made) == CREATES_IN_RESET and files == dict(made)
    text += f", {sum(overlaps)} begun while the reset ran; {len(files)} tasks are left"
    return text, holds and any(overlaps)


def reading_what_we_wrote(trial: Trial) -> Finding:
    tasks, old = TaskList(folder=trial.folder), TaskList(folder=trial.folder.with_name("old"))
    first = tasks.create("Created 修复", metadata={"area": "auth"}, active_form="Creating")
    tasks.update(tasks.create("Draft").id, subject="Updated", add_blocked_by=[first.id])
    tasks.claim(tasks.create("Claimed").id, owner="ci")
    tasks.delete(tasks.create("Deleted").id)
    tasks.import_checklist("- [x] Ticked\n- [ ] Imported\n  with words", chain=True)
    old.create("Carried")
    tasks.carry_from(old)
    [listed] = trial.run_agent(iter([("TaskList", {})]))
    ours = tasks.list()
    shown = sum(f"#{task.id} [{task.status}] {task.subject}" in listed for task in ours)
    return f"{shown} of {len(ours)} tasks shown", shown == len(ours) and "Deleted" not in listed


CHECKS: dict[str, Callable[[Trial], Finding]] = {
    f"{AGENTS} agents and {WRITERS} taskpanel processes create tasks at once": writing_together,
    f"The agent creates tasks during a reset of {RESET_TASKS:,}": creating_in_a_reset,
    "The agent's TaskList shows what taskpanel wrote": reading_what_we_wrote,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.with_agent", description=__doc__)
    parser.add_argument(
        "--agent",
        required=True,
        metavar="COMMAND",
        help="a shell command that runs one prompt, such as 'claude -p go'. It runs in a scratch"
        " $HOME, with $ANTHROPIC_BASE_URL and $CLAUDE_CODE_TASK_LIST_ID set",
    )
    command = parser.parse_args().agent
    rows, all_hold = ["| What | Result | Holds |", "|---|---|---|"], True
    with tempfile.TemporaryDirectory(prefix="taskpanel-agent-") as scratch:
        # For our own history and notes.
        os.environ |= dict.fromkeys(("HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME"), scratch)
        for what, check in CHECKS.items():
            print(what, file=sys.stderr)
            try:
                result, holds = check(Trial(command, Path(scratch, check.__name__)))
            except (AgentFailed, subprocess.TimeoutExpired) as error:
                parser.exit(1, f"{error}\n")
            rows.append(f"| {what} | {result} | {'yes' if holds else '**no**'} |")
            all_hold &= holds
    print("\n".join(rows))
    return 0 if all_hold else 1


if __name__ == "__main__":
    sys.exit(main())
