"""OpenCode's SQLite file. It also holds the user's logins, and its owner must never wait for us."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from taskpanel.agents.plans import MAX_STEPS, Plan
from taskpanel.errors import Unreadable
from taskpanel.system.records import milliseconds_field
from taskpanel.vendors.opencode import store
from taskpanel.vendors.opencode.store import Call, Record, Session

TABLES = frozenset(("session", "todo", "message", "part"))

_BUSY_SECONDS = 0.2
_SESSIONS = """SELECT id, parent_id, directory, title, time_created, time_updated, permission
    FROM session"""
# A larger record is left in the database, as if it were empty.
_DATA = f"CASE WHEN length(CAST(data AS BLOB)) <= {store.MAX_RECORD_BYTES} THEN data END"


def _authorize(action: int, table: str | None, *_: object) -> int:
    is_allowed = action in (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_FUNCTION) or (
        action == sqlite3.SQLITE_READ and table in TABLES
    )
    return sqlite3.SQLITE_OK if is_allowed else sqlite3.SQLITE_DENY


@contextmanager
def opened(path: Path) -> Iterator["Database"]:
    """Raises Unreadable, also for a query that fails. A reader in WAL mode blocks no writer."""
    real = Path(os.path.realpath(path))
    if not real.is_file():
        raise Unreadable("not a regular file")
    # Even read-only, SQLite would create these two. Without them, nobody has the file open.
    is_in_use = all(os.path.exists(f"{real}-{ending}") for ending in ("wal", "shm"))
    address = f"{real.as_uri()}?mode=ro&{'readonly_shm' if is_in_use else 'immutable'}=1"
    try:
        with closing(sqlite3.connect(address, timeout=_BUSY_SECONDS, uri=True)) as connection:
            connection.set_authorizer(_authorize)
            connection.text_factory = lambda data: data.decode(errors="replace")
            yield Database(path, connection)
    except sqlite3.Error as error:
        is_strange = str(error).startswith(("no such", "access to", "file is not"))
        raise Unreadable(f"{store.UNKNOWN_FORMAT} ({error})" if is_strange else error) from error


def _parsed(text: object) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text) if isinstance(text, str | bytes) else None
    return None


def _record(text: object) -> Record:
    return found if isinstance(found := _parsed(text), dict) else {}


def _seconds(milliseconds: object) -> float:
    return milliseconds_field({"": milliseconds}, "") or 0.0


class Database:
    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self._path, self._rows = path, connection.execute

    def plan_path(self, session: str) -> Path:
        return self._path

    def session(self, session: str) -> Session | None:
        return next(self._sessions("id = :id", id=session), None) if store.is_id(session) else None

    def sessions_in(self, folder: Path, since: float) -> list[Session]:
        """Those that are no subagent's and were written since then."""
        where = "directory = :folder AND parent_id IS NULL AND time_updated >= :since"
        text = os.fsencode(folder).decode(errors="replace")
        return list(self._sessions(where, folder=text, since=since * 1000))

    def _sessions(self, where: str, **values: object) -> Iterator[Session]:
        for *texts, created, updated, rules in self._rows(f"{_SESSIONS} WHERE {where}", values):
            record = dict(zip(("id", "parentID", "directory", "title"), texts, strict=True))
            record |= {"time": {"created": created, "updated": updated}}
            if session := store.session_from(record | {"permission": _parsed(rules)}):
                yield session

    def update_times(self) -> dict[str, float]:
        return self._times("SELECT id, time_updated FROM session")

    def plan_times(self) -> dict[str, float]:
        return self._times("SELECT session_id, time_updated FROM todo WHERE position = 0")

    def last_planned(self) -> Iterator[Session]:
        query = """SELECT id, max(time_updated) FROM session WHERE parent_id IS NULL
            AND EXISTS (SELECT session_id FROM todo WHERE session_id = id) GROUP BY directory"""
        return filter(None, map(self.session, self._times(query)))

    def _times(self, query: str) -> dict[str, float]:
        return {key: _seconds(at) for key, at in self._rows(query) if isinstance(key, str)}

    def has_plan(self, session: str) -> bool:
        query = "SELECT position FROM todo WHERE session_id = :session LIMIT 1"
        return bool(self._rows(query, {"session": session}).fetchall())

    def plan(self, session: str) -> Plan:
        query = """SELECT content, status, time_updated FROM todo WHERE session_id = :session
            ORDER BY position LIMIT :limit"""
        rows = self._rows(query, {"session": session, "limit": MAX_STEPS + 1}).fetchall()
        todos = [{"content": content, "status": status} for content, status, _ in rows]
        if (plan := store.plan_from(todos, _seconds(rows[0][2]) if rows else 0.0)) is None:
            raise Unreadable(store.UNKNOWN_FORMAT)
        return plan

    def plan_calls(self, session: str) -> Iterator[Call]:
        where = "session_id = :session AND instr(data, :tool) ORDER BY rowid DESC"
        return self._calls(where, session=session, tool=f'"{store.PLAN_TOOL}"')

    def calls(self, message: str) -> list[Call]:
        where = "message_id = :message AND instr(data, '\"tool\"') ORDER BY id"
        return list(self._calls(where, message=message))

    def _calls(self, where: str, **values: str) -> Iterator[Call]:
        rows = self._rows(f"SELECT {_DATA} FROM part WHERE {where}", values)
        return filter(None, (store.call_from(_record(data)) for (data,) in rows))

    def messages(self, session: str) -> Iterator[tuple[str, Record]]:
        query = f"""SELECT CAST(id AS TEXT), {_DATA} FROM message WHERE session_id = :session
            ORDER BY time_created DESC, id DESC"""
        return ((key, _record(data)) for key, data in self._rows(query, {"session": session}))

    def message_ids(self, session: str) -> list[str]:
        query = "SELECT id FROM message WHERE session_id = :session ORDER BY time_created, id"
        return [key for (key,) in self._rows(query, {"session": session}) if isinstance(key, str)]

    def message(self, session: str, message: str) -> Record:
        rows = self._rows(f"SELECT {_DATA} FROM message WHERE id = :id", {"id": message})
        return next((_record(data) for (data,) in rows), {})

    def stamp(self, session: str) -> str:
        query = """SELECT id, time_updated,
                (SELECT total(time_updated) FROM part WHERE message_id = message.id)
            FROM message WHERE session_id = :session ORDER BY time_created DESC, id DESC LIMIT 1"""
        return str(self._rows(query, {"session": session}).fetchone())
