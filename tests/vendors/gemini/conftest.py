import json
import os
import shutil
from datetime import datetime
from pathlib import Path

import pytest

from tests.support.homes import Home
from tests.support.process_table import ProcessTable
from tests.support.waiting import FakeClock

FIXTURES = Path(__file__).parents[2] / "fixtures" / "gemini"
LAUNCHED = datetime.fromisoformat("2026-12-26T07:21:00Z").timestamp()


class Rig:
    """A home in which a recording is played, up to a line that the test picks."""

    def __init__(self, home, table):
        self.home, self.table, self.clock = home / ".gemini", table, FakeClock(LAUNCHED + 600)
        self.cwd, self.project = home / "project", self.home / "tmp" / "project"
        (self.project / "chats").mkdir(parents=True)
        (self.project / ".project_root").write_text(str(self.cwd))
        projects = {"projects": {os.path.normcase(self.cwd): "project"}}
        (self.home / "projects.json").write_text(json.dumps(projects))
        self.provider = self.new_provider()

    def new_provider(self):
        return Home("gemini", self.home, self.clock)

    def launch(self, words="", started=LAUNCHED):
        outer = self.table.start(f"node /bin/gemini {words}", self.cwd, started - 1)
        command = f"/bin/node --max-old-space-size=1 /bin/gemini {words}"
        return self.table.start(command, self.cwd, started, outer.pid)

    def install(self, recording):
        shutil.copytree(FIXTURES / recording, self.project, dirs_exist_ok=True)
        for path in self.project.rglob("*.json*"):
            os.utime(path, (self.clock.wall(), self.clock.wall()))
        return min((self.project / "chats").glob("session-*"))

    def play(self, recording, *until, pattern="session-*"):
        """Up to the first line that holds every text of `until`."""
        source = min((FIXTURES / recording / "chats").glob(pattern))
        lines = source.read_text("utf-8").splitlines(keepends=True)
        end = next(n for n, line in enumerate(lines) if all(text in line for text in until))
        path = self.project / source.relative_to(FIXTURES / recording)
        path.parent.mkdir(exist_ok=True)
        done = len(path.read_bytes().splitlines()) if path.exists() else 0
        self.append(path, "".join(lines[done : end + 1]))
        return path

    def append(self, path, *records):
        with path.open("a", encoding="utf-8", newline="") as file:
            for record in records:
                file.write(record if isinstance(record, str) else json.dumps(record) + "\n")
        os.utime(path, (self.clock.wall(), self.clock.wall()))

    def agent(self):
        """As a panel that was open all along sees it, and as a new one must."""
        (agent,) = self.provider.scan().agents
        assert self.new_provider().scan().agents == (agent,)
        return agent

    def rows(self, source=None):
        source = source or self.provider.open(self.provider.latest_list().ref)
        seen = sorted(source.read(source.names()).seen, key=lambda each: each.position)
        return [(t.id, t.subject, t.other_status or t.status) for t in (s.task for s in seen)]


@pytest.fixture
def rig(home, monkeypatch):
    return Rig(home, ProcessTable(monkeypatch))
