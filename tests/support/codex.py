"""Codex's recorded rollouts, replayed a line at a time, and lines in their shape."""

import json
from datetime import UTC, datetime
from pathlib import Path

from taskpanel.system.processes import Process
from taskpanel.tasks.source import ListRef
from taskpanel.vendors.codex import vendor
from taskpanel.vendors.codex.rollouts import expected_path
from tests.support.homes import Home

NEW, OLD = "0.177.3", "0.98.0"
PROJECT = Path("/projects/site")
DAEMON = "app-server", "--listen", "unix://", "--managed-daemon"
_RECORDINGS = Path(__file__).parents[1] / "fixtures" / "codex"


def provider(home, clock):
    return Home("codex", home, clock)


def recorded(version, name):
    return (_RECORDINGS / version / f"{name}.jsonl").read_text("utf-8").splitlines(keepends=True)


def time_of(line):
    return datetime.fromisoformat(json.loads(line)["timestamp"]).timestamp()


class Rollout:
    """A recording, of which nothing is written yet."""

    def __init__(self, home, version, name, thread=None):
        self.version, self.rest = version, recorded(version, name)
        recorded_id = json.loads(self.rest[0])["payload"]["id"]
        self.id = thread or recorded_id
        self.rest = [line.replace(recorded_id, self.id) for line in self.rest]
        self.began = self.now = time_of(self.rest[0])
        self.path = expected_path(home, self.id)
        self.path.parent.mkdir(parents=True, exist_ok=True)

    @property
    def ref(self):
        return ListRef(self.id, self.path, "codex")

    def write(self, text):
        with self.path.open("a", encoding="utf-8", newline="") as file:
            file.write(text)
        return self

    def steps(self):
        while self.rest:
            self.write(line := self.rest.pop(0))
            self.now = time_of(line)
            yield line

    def play(self, through=None):
        """Up to the next line that holds `through`, and that too."""
        found = any(through and through in line for line in self.steps())
        assert found or not through
        return self

    def add(self, kind, **payload):
        self.now += 1
        at = datetime.fromtimestamp(self.now, UTC).isoformat()
        line = {"timestamp": at, "type": "response_item", "payload": {"type": kind, **payload}}
        if self.version == NEW:
            line["ordinal"] = round(self.now)
        return self.write(json.dumps(line) + "\n")

    def script(self, source, answer="Script completed\n"):
        self.call_id = f"call_{self.now}"
        self.add("custom_tool_call", call_id=self.call_id, name="exec", input=source)
        return self.answer(answer) if answer else self

    def answer(self, output):
        return self.add("custom_tool_call_output", call_id=self.call_id, output=output)


class CodexProcesses:
    """A process table, with the files that the real processes were seen to hold."""

    def __init__(self, codex, monkeypatch):
        self.codex, self.running, self.files, self.locked = codex, {}, {}, {}
        monkeypatch.setattr(vendor.Codex, "running_programs", lambda _: list(self.running.values()))
        monkeypatch.setattr(vendor, "open_files", lambda pid: self.files[pid])
        monkeypatch.setattr(vendor, "modified_at", self.locked.get)

    def start(self, pid, at, *words, cwd=PROJECT):
        self.running[pid] = Process(pid, 1, "7", at, ("codex", *words), cwd, words != DAEMON)
        self.files[pid] = [str(self.codex.home / "state_5.sqlite")]

    def load(self, pid, log, at=None):
        self.files[pid].append(str(log.path))
        if at:
            lock = str(self.codex.home / vendor.LOCKS / f"{log.id}.lock")
            self.files[pid].append(lock)
            self.locked[lock] = at

    def run(self, log, *words):
        self.start(10, log.began - 1, *words)
        self.load(10, log)
        return log

    def agent(self, log):
        self.codex.clock.epoch = log.now
        (agent,) = self.codex.scan([str(log.path)]).agents
        return agent

    def seats(self):
        return {agent.session: agent.pid for agent in self.codex.scan().agents}


def told(agent):
    detail = agent.waiting_for or agent.activity or (agent.error and "error")
    return f"{agent.state}: {detail}" if detail else agent.state


def update(*subjects, status="pending"):
    plan = [{"step": subject, "status": status} for subject in subjects]
    return f"await tools.update_plan({json.dumps({'plan': plan})});"


def marks(steps):
    """Such as `A> B.` for one in progress and one pending."""
    mark = {"pending": ".", "in_progress": ">", "completed": "+"}
    return " ".join(step.subject + mark[step.status] for step in steps)
