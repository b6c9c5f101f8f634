"""Times a first report and a first import beside ccusage, and a report with nothing new."""

import json
import os
import random
import shutil
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.measures import start_ms
from benchmarks.stage import FLOOR, Stage
from tests.support.conversations import Conversation, stamp
from tests.support.terminal import TASKPANEL

_DAY = 86400
# Source code has the quotes and line breaks that JSON must escape.
_CODE = Path(json.__file__).with_name("decoder.py").read_text(encoding="utf-8") * 20
# Each is a command and the last line of its output. Most real checks are piped.
_CHECKS = [
    ("python3 -m pytest tests/test_{}.py -x -q 2>&1 | tail -20", "12 passed in 0.31s"),
    ("python3 -m pytest -k {} 2>&1 | tail -5", "1 failed, 11 passed in 0.40s"),
    ("npx tsc --noEmit 2>&1 | head -30", "Found 2 errors in 1 file."),
    ("npm run build", "Done in 2.1s"),
]
_OTHER_COMMANDS = [
    ("grep -rn 'def {}' src | head -20", ""),
    ("git status --short && git diff --stat", ""),
    ("ls -la src tests", ""),
    ("sed -n 1,80p src/{}.py", ""),
    ("python3 - <<'EOF'\nimport {}\nprint(dir())\nEOF", ""),
    ("git add -A && git commit -m 'Mend {}'", "[main cc76de3] Mend it"),
]

Figure = tuple[str, list[float]]


class Cost(NamedTuple):
    seconds: float
    peak_megabytes: float


def first_import(
    scratch: Path, count: int, megabytes: int, peers: Mapping[str, Sequence[str]], real: Path | None
) -> dict[str, list[Cost]]:
    """Times our import and each peer's command, all from nothing.

    They read a copy of the transcripts in the home `real`, or else generated ones.
    """
    home = scratch / "import"
    for folder in (".claude/projects", ".codex/sessions") if real else ():
        if (real / folder).is_dir():
            shutil.copytree(real / folder, home / folder)
    tasks = None if real else write_transcripts(home, megabytes)
    commands = {
        "First `report` of a day": [TASKPANEL, "report", "--since", "1d"],
        "First import of everything": [TASKPANEL, "history"],
        **peers,
    }
    # Or the first turns would share the machine with the writing of all that to disk.
    os.sync()
    costs: dict[str, list[Cost]] = {name: [] for name in commands}
    # In turns, so that a busy moment falls on all alike.
    for _ in range(count):
        for name, command in commands.items():
            stored = "state" if command[0] == TASKPANEL else ".agentsview"
            shutil.rmtree(home / stored, ignore_errors=True)
            costs[name].append(_cost(home, command))
    assert real or _tasks_in_history(home) == tasks
    shutil.rmtree(home)
    return costs


def report_with_nothing_new(scratch: Path, count: int, old: int = 5000) -> Iterator[Figure]:
    """Milliseconds to the screen, in a home with `old` transcripts of a short run each."""
    stage = Stage(scratch / f"report-{old}", 20, 0)
    chance = random.Random(0)
    for number in range(old):
        talk = _conversation(stage.home, number, chance.uniform(2, 30) * _DAY)
        _save(talk.create(1).work(1, 60, "a.py"))
    _conversation(stage.home, old, 2).create(1, "Today's task").work(1, 1).flush()
    assert _tasks_in_history(stage.home) == old + 1
    commands = {
        "`report` with nothing new": ([TASKPANEL, "report", "--since", "1d"], "Today's task"),
        "The empty app": (FLOOR, "ready"),
    }
    turns = [[start_ms(stage, *each) for each in commands.values()] for _ in range(count)]
    yield from zip(commands, map(list, zip(*turns, strict=True)), strict=True)


def report_with_failures(scratch: Path, count: int, failed: int = 2000) -> list[float]:
    """Milliseconds for a repeated report of one session in which every task failed its check."""
    home = scratch / f"failures-{failed}"
    talk = _conversation(home, 1, 10 * failed)
    for number in range(1, failed + 1):
        talk.create(number).update(number, "in_progress").writes(f"module_{number}.py", "a\n")
        talk.runs(f"pytest test_{number}.py", "1 failed, 11 passed in 0.40s", has_failed=True)
        # After a pause, the next task begins another run.
        talk.update(number, "completed").wait(6 if number % 10 == 0 else 0)
    _save(talk)
    command = [TASKPANEL, "report", "--since", "1d"]
    assert _output(home, command).count(b": pytest fail") == failed
    return [_cost(home, command).seconds * 1000 for _ in range(count)]


def write_transcripts(home: Path, megabytes: int) -> int:
    """Writes sessions of about 1.25 MB evenly over 30 days, and returns the number of their tasks.

    It follows what was counted in 304 MB of real transcripts: 242 sessions, of which one in eight
    kept a list, 413 checks and 1,436 edited files.
    """
    chance, room, number, tasks = random.Random(0), megabytes * 10**6, 0, 0
    while room > 0:
        ago = 3 * 3600 + 30 * _DAY * (1 - room / (megabytes * 10**6))
        talk = _conversation(home, number := number + 1, ago)
        has_tasks = number % 8 == 1
        for first in range(1, 5 * chance.choice((1, 1, 2, 3)), 5):
            plan = range(first, first + 5)
            for task in plan if has_tasks else ():
                talk.create(task, _text(chance, 40), description=_text(chance, 150))
            for task in plan:
                if has_tasks:
                    talk.update(task, "in_progress")
                worker = talk.subagent(str(task)) if chance.random() < 0.15 else talk
                worker.is_held = True
                for _ in range(chance.randint(2, 22)):
                    _step(worker, chance)
                talk.at = worker.at
                if has_tasks:
                    talk.update(task, "completed")
                room -= _save(worker)
            tasks += 5 * has_tasks
            talk.ends_turn(_text(chance, 600)).wait(120).prompts(_text(chance, 100))
            room -= _save(talk)
    return tasks


def _save(talk: Conversation) -> int:
    """Writes what is held back, dates the file by its last line, and returns the bytes written."""
    size = sum(map(len, talk.lines))
    talk.flush()
    os.utime(talk.path, (talk.at, talk.at))
    return size


def _conversation(home: Path, number: int, ago: float) -> Conversation:
    session = f"{number:08x}-0000-4000-8000-000000000000"
    talk = Conversation(
        home / ".claude", home / f"project-{number % 20}", time.time() - ago, session
    )
    talk.is_held = True
    return talk


def _text(chance: random.Random, median: int) -> str:
    start = chance.randrange(5000)
    return _CODE[start : start + int(median * chance.lognormvariate(0, 1))]


def _step(talk: Conversation, chance: random.Random) -> None:
    """One reply with one call. A result holds its text twice, and an edit's the whole file."""
    talk.wait(chance.uniform(2, 15))
    talk.write({"type": "api-request", "timestamp": stamp(talk.at), "hashes": ["f" * 64] * 16})
    key = None
    if chance.random() < 0.5:
        key = talk.reply({"type": "thinking", "thinking": _text(chance, 600)}, output=9)
    if chance.random() < 0.3:
        key = talk.reply({"type": "text", "text": _text(chance, 150)}, key, output=9)
    path, kind = str(talk.cwd / f"module_{chance.randrange(6)}.py"), chance.random()
    if kind < 0.2:
        given = {
            "file_path": path,
            "old_string": _text(chance, 200),
            "new_string": _text(chance, 300),
        }
        lines = [f"-{line}" for line in given["old_string"].splitlines()]
        lines += [f"+{line}" for line in given["new_string"].splitlines()]
        hunk = {"oldStart": 1, "oldLines": 5, "newStart": 1, "newLines": 7, "lines": lines}
        result = {"filePath": path, "originalFile": _text(chance, 8000), "structuredPatch": [hunk]}
        talk.call("Edit", given, result, "Edited", key)
    elif kind < 0.5:
        text = _text(chance, 4000)
        talk.call("Read", {"file_path": path}, {"file": {"content": text}}, text, key)
    else:
        command, last_line = chance.choice(_CHECKS if kind < 0.516 else _OTHER_COMMANDS)
        command = f"cd {talk.cwd} && {command.format(f'module_{chance.randrange(40)}')}"
        text = f"{_text(chance, 600)}\n{last_line}"
        talk.call("Bash", {"command": command}, {"stdout": text}, text, key)


def _environment(home: Path) -> dict[str, str]:
    """Nothing of the caller's, which could name a real agent's folder."""
    folders = {
        "HOME": home,
        "XDG_STATE_HOME": home / "state",
        "CLAUDE_CONFIG_DIR": home / ".claude",
    }
    fixed = {
        "PATH": os.environ["PATH"],
        "AGENTSVIEW_NO_DAEMON": "1",
        "TASKPANEL_HISTORY_DAYS": "inf",
    }
    return fixed | {name: str(path) for name, path in folders.items()}


def _output(home: Path, command: Sequence[str]) -> bytes:
    return subprocess.check_output(command, cwd=home, env=_environment(home))


def _cost(home: Path, command: Sequence[str]) -> Cost:
    """Its memory is that of all its processes together, sampled ten times a second."""
    began, ended, sizes = time.monotonic(), threading.Event(), [0]
    quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
    child = subprocess.Popen(command, cwd=home, env=_environment(home), **quiet)
    process = psutil.Process(child.pid)

    def sample() -> None:
        while not ended.wait(0.1):
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                sizes.append(sum(each.memory_info().rss for each in family))

    threading.Thread(target=sample, daemon=True).start()
    status, seconds = child.wait(), time.monotonic() - began
    ended.set()
    assert status == 0, command
    return Cost(seconds, max(sizes) / 1e6)


def _tasks_in_history(home: Path) -> int:
    runs = json.loads(_output(home, [TASKPANEL, "history", "--json"]))["runs"]
    return sum(run["done"] for run in runs)
