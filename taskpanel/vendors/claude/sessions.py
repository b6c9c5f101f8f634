"""Running agents, from sessions/<pid>.json."""

import os
import re
import time
from pathlib import Path
from typing import Any, NamedTuple

from taskpanel.ledger.names import folder_name
from taskpanel.system.files import entries, modified_at
from taskpanel.system.processes import is_foreign, is_running
from taskpanel.system.records import field, folder_field, milliseconds_field, read_record

# Nothing else in that folder is ever opened: the .key files there are secrets.
_SESSION_FILE = re.compile(r"[0-9]+\.json")
_PANE = re.compile(r"%[0-9]+$")


class Session(NamedTuple):
    pid: int
    id: str
    cwd: Path
    started: float
    updated: float
    process_start: str
    is_foreign: bool
    is_interactive: bool
    name: str | None
    status: str
    status_since: float | None
    waiting_for: str
    prompted: float | None
    tmux_pane: str | None

    @property
    def reports_clear(self) -> bool:
        """Whether its file follows `/clear`. Older agents leave the first id there."""
        return bool(self.process_start or self.status)

    def is_running(self) -> bool:
        return self.is_foreign or is_running(self.pid, self.process_start, self.updated)


def _session(record: dict[str, Any], updated: float) -> Session | None:
    session_id, cwd = folder_name(field(record, "sessionId", ""))[:200], folder_field(record, "cwd")
    if not (session_id and cwd):
        return None
    pane = _PANE.search(field(record, "tmux", ""))
    return Session(
        field(record, "pid", 0),
        session_id,
        cwd,
        milliseconds_field(record, "startedAt") or 0.0,
        updated,
        field(record, "procStart", ""),
        is_foreign(field(record, "pidDomain", "")),
        field(record, "entrypoint", "") != "sdk-cli",
        field(record, "name", "") or None,
        field(record, "status", ""),
        milliseconds_field(record, "statusUpdatedAt"),
        field(record, "waitingFor", ""),
        milliseconds_field(record, "promptedAt"),
        pane[0] if pane else None,
    )


class Sessions:
    def __init__(self, config: Path) -> None:
        self.folder = config / "sessions"
        self.live: dict[str, Session] = {}
        """By file name."""
        self.killed: dict[str, Session] = {}
        self._records: dict[str, dict[str, Any]] = {}

    def read_all(self) -> None:
        prefix = os.path.join(self.folder, "")
        for name in {*entries(self.folder), *self._records}:
            known = self.live.get(name)
            # File times move in ticks, so a recent one does not prove that nothing was written.
            is_settled = known and known.updated == modified_at(prefix + name) < time.time() - 1
            if not (known and is_settled and known.is_running()):
                self.read(name)

    def read(self, name: str) -> None:
        if not _SESSION_FILE.fullmatch(name):
            return
        self.live.pop(name, None)
        self.killed.pop(name, None)
        path = self.folder / name
        updated = modified_at(path)
        if record := read_record(path, self._records.pop(name, None)):
            self._records[name] = record
            if session := _session(record, updated or time.time()):
                (self.live if session.is_running() else self.killed)[name] = session
