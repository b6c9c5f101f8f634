"""Codex's recorded rollouts, replayed a line at a time, and lines in their shape."""

import json
from datetime import UTC, datetime
from pathlib import Path

from taskpanel.vendors.codex.rollouts import expected_path

NEW, OLD = "0.177.3", "0.98.0"
PROJECT = Path("/projects/site")
_RECORDINGS = Path(__file__).parents[1] / "fixtures" / "codex"


def recorded(version, name):
    return (_RECORDINGS / version / f"{name}.jsonl").read_text().splitlines(keepends=True)


def time_of(line):
    return datetime.fromisoformat(json.loads(line)["timestamp"]).timestamp()


class Rollout:
    """A recording, of which nothing is written yet."""

    def __init__(self, home, version, name, thread=None):
        self.rest = recorded(version, name)
        recorded_id = json.loads(self.rest[0])["payload"]["id"]
        self.id = thread or recorded_id
        self.rest = [line.replace(recorded_id, self.id) for line in self.rest]
        self.began = self.now = time_of(self.rest[0])
        self.path = expected_path(home, self.id)
        self.path.parent.mkdir(parents=True, exist_ok=True)

    def write(self, text):
        with self.path.open("a", newline="") as file:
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
        return self.write(json.dumps(line) + "\n")

    def script(self, source, answer="Script completed\n"):
        self.call_id = f"call_{self.now}"
        self.add("custom_tool_call", call_id=self.call_id, name="exec", input=source)
        return self.answer(answer) if answer else self

    def answer(self, output):
        return self.add("custom_tool_call_output", call_id=self.call_id, output=output)


def update(*subjects, status="pending"):
    plan = [{"step": subject, "status": status} for subject in subjects]
    return f"await tools.update_plan({json.dumps({'plan': plan})});"


def marks(steps):
    """Such as `A> B.` for one in progress and one pending."""
    mark = {"pending": ".", "in_progress": ">", "completed": "+"}
    return " ".join(step.subject + mark[step.status] for step in steps)
