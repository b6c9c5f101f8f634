"""A scratch home with running agents, each in a project of its own, and with old sessions."""

import json
import os
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.stage import PANE, scratch_environment
from tests.real_agents import recording
from tests.support.agent_files import (
    age,
    append,
    created_line,
    iso,
    line,
    prompt_line,
    put_repository,
    put_session,
    reply_line,
    result_line,
    transcript_path,
)
from tests.support.ledgers import put
from tests.support.terminal import Terminal

CURRENT_TASK = "Step 3"
_LAST_MESSAGE = "The routes are done."
_OTHER_TOOLS = ("codex", "gemini", "opencode2", "copilot", "pi")
_OLD_PROJECTS = 100
_OUTPUT = "A line of a tool's output.\n" * 40


def _session(number: int) -> str:
    return f"{number:08x}-0000-4000-8000-000000000000"


class Fleet(ExitStack):
    """Each agent is a sleeping process, with 8 tasks and a transcript of 1 MB. They start idle.

    Three in five old sessions have a list. The first agent's project has its share of them.
    A home with old sessions also has the folder of each other tool, with one recorded session.
    """

    def __init__(self, scratch: Path, agents: int, old_sessions: int = 0) -> None:
        super().__init__()
        self.home = scratch / f"fleet-{agents}-{old_sessions}"
        self.config = self.home / ".claude"
        self._pids = [self._sleeper() for _ in range(agents)]
        self.agents = agents
        self._calls = [0] * agents
        for number in range(old_sessions):
            self._write_old(agents + number, has_list=number % 5 < 3)
        for name in _OTHER_TOOLS if old_sessions else ():
            recording.unpack(recording.load(name), self.home)
        for number in range(agents):
            self._write_live(number)
        # Or what is timed next would wait behind the writing of all this to disk.
        os.sync()

    def project(self, number: int) -> Path:
        return self.home / f"project-{number}"

    def set_status(self, number: int, status: str, seconds_ago: int = 0, **fields: str) -> float:
        """In place, as the agent does. Returns when the write began."""
        began, now = time.monotonic(), int((time.time() - seconds_ago) * 1000)
        times = {"statusUpdatedAt": now, "promptedAt": now, "startedAt": self._started}
        cwd, pid = self.project(number), self._pids[number]
        put_session(self.config, _session(number), cwd, pid, status=status, **times, **fields)
        return began

    def add_record(self, number: int) -> None:
        """A call, or the result of the one before."""
        count = self._calls[number] = self._calls[number] + 1
        key = f"call-{count // 2}"
        call = key, "Read", {"file_path": f"module_{count}.py"}
        record = result_line(key, text=_OUTPUT) if count % 2 else reply_line(call, reply=key)
        append(transcript_path(self.config, self.project(number), _session(number)), record)

    def add_check(self, number: int, key: str, summary: str) -> float:
        """Appends a piped test run. Returns when the write of its result began."""
        path = transcript_path(self.config, self.project(number), _session(number))
        append(path, reply_line((key, "Bash", {"command": "pytest -q 2>&1 | tail -41"}), reply=key))
        # The call has just been read, so its result has the longest wait for the next look.
        time.sleep(0.02)
        began = time.monotonic()
        append(path, result_line(key, {"stdout": _OUTPUT + summary}, _OUTPUT + summary))
        return began

    def run(self, command: list[str], project: int = 0) -> Terminal:
        self.project(project).mkdir(exist_ok=True)
        return Terminal(
            command, PANE, cwd=self.project(project), env=scratch_environment(self.home)
        )

    def hook_input(self) -> Path:
        path = self.home / "hook.json"
        given = {"hook_event_name": "PostToolUse", "session_id": _session(0), "tool_name": "Read"}
        path.write_text(json.dumps(given | {"cwd": os.fspath(self.project(0))}))
        return path

    def _sleeper(self) -> int:
        process = self.enter_context(subprocess.Popen(["sleep", "86400"]))
        self.callback(process.kill)
        self._started = int(time.time() * 1000)
        return process.pid

    def _write_live(self, number: int) -> None:
        cwd, session = put_repository(self.project(number)), _session(number)
        records = [prompt_line(cwd=os.fspath(cwd))]
        for task in range(1, 9):
            status = "completed" if task < 3 else "in_progress" if task == 3 else "pending"
            age(3600, put(self.config / "tasks" / session, task, status, subject=f"Step {task}"))
            records.append(created_line(task, f"Step {task}"))
        work = reply_line(("c", "Bash", {"command": "make"})) + result_line("c", text=_OUTPUT)
        last = {"content": [{"type": "text", "text": _LAST_MESSAGE}], "stop_reason": "end_turn"}
        records.append(work * (10**6 // len(work)))
        records.append(line(type="assistant", message={"id": "last", **last}, timestamp=iso(0)))
        append(transcript_path(self.config, cwd, session), b"".join(records))
        self.set_status(number, "idle")

    def _write_old(self, number: int, has_list: bool) -> None:
        cwd, session = self.project(number * 7 % _OLD_PROJECTS), _session(number)
        records = prompt_line(cwd=os.fspath(cwd), gitBranch="main") + reply_line()
        paths = [append(transcript_path(self.config, cwd, session), records)]
        if has_list:
            folder = self.config / "tasks" / session
            paths += [*(put(folder, task, subject=f"Step {task}") for task in (1, 2, 3)), folder]
        age(86400 + number * 60, *paths)
