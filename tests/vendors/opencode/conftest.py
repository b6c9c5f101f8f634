import json
import os
import shutil
import sqlite3
from pathlib import Path

import pytest

from tests.support.homes import Home
from tests.support.process_table import ProcessTable
from tests.support.waiting import FakeClock

FIXTURES = Path(__file__).parents[2] / "fixtures" / "opencode"
LAUNCHED = 1798269690.0
SETUP = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = OFF;
CREATE TABLE credential (value text);
"""
V1_SCHEMA = """
CREATE TABLE session (id text PRIMARY KEY, parent_id text, directory text, title text,
    version text, permission text, revert text, time_created integer, time_updated integer);
CREATE TABLE todo (session_id text, content text, status text, position integer,
    time_updated integer, PRIMARY KEY (session_id, position));
CREATE TABLE message (id text PRIMARY KEY, session_id text, time_created integer,
    time_updated integer, data text);
CREATE TABLE part (id text PRIMARY KEY, message_id text, session_id text, time_updated integer,
    data text);
"""
V2_SCHEMA = """
CREATE TABLE session_v2 (id text PRIMARY KEY, parent_id text, directory text, title text,
    version text, permission text, time_created integer, time_updated integer, time_busy integer,
    time_idle integer, revert text, path text);
CREATE TABLE session_message (id text PRIMARY KEY, session_id text, type text,
    time_created integer, time_updated integer, data text);
"""


class Rig:
    """A home in which a recording is played. It holds the database open, as OpenCode does."""

    def __init__(self, home, table):
        self.home, self.table = home / ".local" / "share" / "opencode", table
        self.path, self.cwd = self.home / "opencode.db", Path("/project")
        self.clock, self.owner = FakeClock(LAUNCHED + 600), None
        self.reset()

    def reset(self):
        self.close()
        shutil.rmtree(self.home, ignore_errors=True)
        (self.home / "log").mkdir(parents=True)
        self.played, self.provider = 0, self.new_provider()
        self.schemas = set()
        self.table.rows.clear()

    def close(self):
        if self.owner:
            self.owner.close()
        self.owner = None

    def new_provider(self):
        return Home("opencode", self.home, self.clock)

    def launch(self, words="", started=LAUNCHED):
        return self.table.start(f"/bin/opencode {words}", self.cwd, started)

    def recording(self, name):
        return list(map(json.loads, (FIXTURES / f"{name}.jsonl").read_bytes().splitlines()))

    def play(self, name, moment="end"):
        lines = self.recording(name)
        end = lines.index({"moment": moment})
        for line in lines[self.played : end]:
            self.write(**line)
        self.played = end

    def write(self, moment=None, log=None, file=None, **rows):
        if log:
            with (self.home / "log" / "opencode.log").open("a", encoding="utf-8") as lines:
                print(log, file=lines)
            os.utime(lines.name, (self.clock.wall(), self.clock.wall()))
        if file:
            path = self.home / file["path"]
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(file["json"]))
            os.utime(path, (file["written"], file["written"]))
        for table, row in rows.items():
            values = [json.dumps(v) if key == "data" else v for key, v in row.items()]
            marks = ", ".join("?" * len(row))
            self.sql(f"REPLACE INTO {table} ({', '.join(row)}) VALUES ({marks})", *values)

    def sql(self, query, *values):
        if not self.owner:
            self.owner = sqlite3.connect(self.path, timeout=0, isolation_level=None)
            self.owner.executescript(SETUP)
        schema = V2_SCHEMA if "session_v2" in query or "session_message" in query else V1_SCHEMA
        if schema not in self.schemas:
            self.schemas.add(schema)
            self.owner.executescript(schema)
        return self.owner.execute(query, values).fetchall()

    def agent(self):
        """As a panel that was open all along sees it, and as a new one must."""
        (agent,) = self.provider.scan().agents
        (fresh,) = self.new_provider().scan().agents
        # The older format writes a call's time again once it is allowed.
        assert fresh._replace(command_started=agent.command_started) == agent
        return agent

    def source(self):
        return self.provider.open(self.provider.latest_list().ref)

    def rows(self, source):
        source.read(source.names())
        return [(task.id, task.subject, task.other_status or task.status) for task in source.tasks]


@pytest.fixture
def rig(home, monkeypatch):
    monkeypatch.delenv("OPENCODE_DB", raising=False)
    rig = Rig(home, ProcessTable(monkeypatch))
    yield rig
    rig.close()
