"""Inputs far larger than usual: many lists, a long transcript, tangles and a large diff."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.measures import FIRST_TASK, start_ms
from benchmarks.stage import PANEL, Stage
from tests.support.agent_files import append, line, session_id, todo, todo_line, transcript_path
from tests.support.ledgers import put
from tests.support.repositories import Repository
from tests.support.terminal import TASKPANEL
from tests.support.working_agent import WorkingAgent

_LISTS, _TASKS_IN_EACH = 1000, 5
_GRAPHS: dict[str, tuple[int, Callable[[int], range]]] = {
    "a chain of 5,000": (5000, lambda number: range(max(number - 1, 1), number)),
    "300 tasks that are each blocked by all before": (300, lambda number: range(1, number)),
}

Figure = tuple[str, list[float]]


def many_lists(scratch: Path, count: int) -> Iterator[Figure]:
    stage = Stage(scratch / "lists", 20, 0)
    for index in range(_LISTS):
        for number in range(1, _TASKS_IN_EACH + 1):
            put(stage.folder.with_name(f"other-{index}"), number)
    command = [TASKPANEL, "lists"]
    yield "`taskpanel lists`", [start_ms(stage, command, "other-") for _ in range(count)]
    yield "The picker", _key_to_screen_ms(stage, FIRST_TASK, "l", "other-", count)


def long_transcripts(scratch: Path, count: int) -> Iterator[Figure]:
    stage = Stage(scratch / "transcripts", 0, 0)
    talk = line(type="assistant", message="word " * 200)
    commands = {}
    for digit, megabytes in enumerate((1, 200)):
        path = transcript_path(stage.home / ".claude", stage.home, session_id(digit))
        append(path, line(type="user", cwd=str(stage.home)))
        for _ in range(megabytes):
            append(path, talk * (10**6 // len(talk)) + todo_line(todo("Read the end")))
        commands[f"{megabytes} MB"] = [TASKPANEL, session_id(digit)]
    # In turns, so that a busy moment falls on both alike.
    turns = [
        [start_ms(stage, command, "Read the end") for command in commands.values()]
        for _ in range(count)
    ]
    yield from zip(commands, map(list, zip(*turns, strict=True)), strict=True)


def tangles(scratch: Path, count: int) -> Iterator[Figure]:
    for name, (size, blockers) in _GRAPHS.items():
        stage = Stage(scratch / f"graph-{size}", 0, 0)
        for number in range(1, size + 1):
            put(stage.folder, number, blockedBy=[str(each) for each in blockers(number)])
        yield name, _key_to_screen_ms(stage, "Task 1", "d", "longest open chain", count)


def large_diff(scratch: Path, count: int) -> list[float]:
    """Times `v` on an agent that has changed every line of 100 files, for 20,000 lines of diff."""
    stage = Stage(scratch / "diff", 0, 0)
    names = [f"src/module_{number}.py" for number in range(100)]
    before, after = ("".join(f"{word}_{n} = {n}\n" for n in range(100)) for word in ("old", "new"))
    repo = Repository.create(stage.home / "shop", dict.fromkeys(names, before))
    agent = WorkingAgent(stage.home / ".claude", repo.top).begins("python rename.py")
    repo.write(dict.fromkeys(names, after))
    agent.ends()
    agent.rest("Renamed them all.")
    return _key_to_screen_ms(stage, "100 files", "v", "old_1", count, [TASKPANEL, "--all"])


def _key_to_screen_ms(
    stage: Stage, ready: str, key: str, text: str, count: int, command: list[str] = PANEL
) -> list[float]:
    """In a new panel each time, so that nothing is remembered."""
    samples = []
    for _ in range(count):
        with stage.run(command) as terminal:
            terminal.shows(ready)
            time.sleep(1.5)
            terminal.catch_up()
            pressed = time.monotonic()
            terminal.type(key)
            samples.append((terminal.shows(text) - pressed) * 1000)
    return samples
