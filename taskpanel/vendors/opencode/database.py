"""Reads sessions from OpenCode's SQLite file, without blocking it or reading the logins there.

OpenCode 2 copies the sessions of OpenCode 1 into tables of its own, and leaves the old ones. Both
versions can go on using the file.
"""

import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from taskpanel.agents.transcripts.plans import MAX_STEPS, Plan
from taskpanel.errors import Unreadable
from taskpanel.system.json_lines import Record, parse_line
from taskpanel.system.records import field, folder_field, milliseconds_field
from taskpanel.vendors.opencode import records
from taskpanel.vendors.opencode.records import Session, StoredMessage

TABLES = frozenset(("session", "todo", "message", "part", "session_v2", "session_message"))

_BUSY_SECONDS = 0.2
# A larger record is left in the database, as if it were empty.
_DATA = f"CASE WHEN length(CAST(data AS BLOB)) <= {records.MAX_RECORD_BYTES} THEN '' || data END"
_SESSION_COLUMNS = """id, parent_id AS parentID, directory, title, version, permission, revert,
    time_created AS created, time_updated AS updated"""
_MOVES = "FROM session_message WHERE session_id = {} AND type = 'location-switched'"
_MESSAGE_TABLES = {"session": "message", "session_v2": "session_message"}


def _authorize(action: int, table: str | None, *_: object) -> int:
    is_query = action in (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_FUNCTION)
    is_our_table = action == sqlite3.SQLITE_READ and table in TABLES
    return sqlite3.SQLITE_OK if is_query or is_our_table else sqlite3.SQLITE_DENY


@contextmanager
def opened(path: Path) -> Iterator["SqliteStore"]:
    """Opens the database read-only, without blocking OpenCode's writes.

    Raises Unreadable, also for a query that fails.
    """
    real = Path(os.path.realpath(path))
    if not os.path.isfile(real):
        raise Unreadable("not a regular file")
    # Even read-only, SQLite would create these two. Without them, nobody has the file open.
    is_in_use = all(os.path.exists(f"{real}-{ending}") for ending in ("wal", "shm"))
    address = f"{real.as_uri()}?mode=ro&{'readonly_shm' if is_in_use else 'immutable'}=1"
    try:
        with closing(sqlite3.connect(address, timeout=_BUSY_SECONDS, uri=True)) as connection:
            connection.set_authorizer(_authorize)
            connection.text_factory = lambda data: data.decode(errors="replace")
            yield SqliteStore(path, connection)
    except sqlite3.Error as error:
        is_strange = str(error).startswith(("no such", "access to", "file is not"))
        raise Unreadable(f"{records.UNKNOWN_FORMAT} ({error})" if is_strange else error) from error


class SqliteStore:
    """Any method may raise Unreadable. `JsonStore` has the same ones for the older format."""

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self._path, self._rows = path, connection.execute
        self._session_tables = [table for table in _MESSAGE_TABLES if self._has_table(table)]
        if not self._session_tables:
            raise Unreadable(f"{records.UNKNOWN_FORMAT} (no table of sessions)")
        self._has_v1, self._has_v2 = (each in self._session_tables for each in _MESSAGE_TABLES)

    def _has_table(self, table: str) -> bool:
        try:
            self._rows(f"SELECT id FROM {table} LIMIT 0")
        except sqlite3.OperationalError as error:
            if str(error).startswith("no such table"):
                return False
            raise
        return True

    def listing(self) -> Iterator[Session]:
        """Lists every session, with only its id, its last update and its folder."""
        for table in self._session_tables:
            for key, at, folder in self._rows(f"SELECT id, time_updated, directory FROM {table}"):
                if isinstance(key, str):
                    yield Session(key, _seconds(at), folder_field({"folder": folder}, "folder"))

    def session(self, key: str) -> Session | None:
        return next(iter(self._sessions("id = ?", key)), None) if records.is_id(key) else None

    def sessions_in(self, folder: Path, since: float) -> list[Session]:
        """Lists the sessions of a folder, without subagents, that were written since then."""
        # On Windows, OpenCode writes forward slashes.
        texts = (os.fsencode(each).decode(errors="replace") for each in (folder, folder.as_posix()))
        recent = "parent_id IS NULL AND time_updated >= ?"
        found = self._sessions(f"directory IN (?, ?) AND {recent}", *texts, since * 1000)
        # A terminal stays in its folder when its session moves to another.
        has_moved = f"{recent} AND EXISTS (SELECT 1 {_MOVES.format('session_v2.id')})"
        for each in list(self._select("session_v2", has_moved, since * 1000)):
            left = (old.directory for old in self.before_moves(each) if old.updated >= since)
            if each.directory != folder and folder in left:
                found.append(each)
        return found

    def before_moves(self, session: Session) -> list[Session]:
        """Returns the session once for each folder that it left. `updated` is when it left."""
        query = f"SELECT time_created, {_DATA} {_MOVES.format('?')} ORDER BY time_created"
        found = []
        for at, data in self._rows(query, (session.id,)) if self._has_v2 else ():
            old = field(parse_line(data or ""), "previous", Record())
            folder, path = folder_field(old.get("location"), "directory"), field(old, "subpath", "")
            found.append(session._replace(updated=_seconds(at), directory=folder, subpath=path))
        return found

    def children(self, session: str, since: float) -> list[Session]:
        return self._sessions("parent_id = ? AND time_updated >= ?", session, since * 1000)

    def busy_sessions(self, since: float) -> list[Session]:
        """Lists the sessions of OpenCode 2 whose turn began since then, and has not ended."""
        where = "time_busy >= ? AND time_busy > ifnull(time_idle, 0) AND parent_id IS NULL"
        return list(self._select("session_v2", where, since * 1000))

    def _sessions(self, where: str, *values: object) -> list[Session]:
        """Selects from both versions' tables. Of two copies, the one written last is kept."""
        found: dict[str, Session] = {}
        for table in self._session_tables:
            for each in self._select(table, where, *values):
                if each.id not in found or each.updated > found[each.id].updated:
                    found[each.id] = each
        return list(found.values())

    def _select(self, table: str, where: str, *values: object) -> Iterator[Session]:
        if table not in self._session_tables:
            return
        subpath = ", path" if table == "session_v2" else ""
        rows = self._rows(f"SELECT {_SESSION_COLUMNS}{subpath} FROM {table} WHERE {where}", values)
        for row in rows:
            record = dict(zip((each[0] for each in rows.description), row, strict=True))
            # The older format has these parsed, and its times under one key.
            for key in ("permission", "revert"):
                with suppress(ValueError, RecursionError, TypeError):
                    record[key] = json.loads(record[key])
            if session := records.session_from(record | {"time": record}, table == "session_v2"):
                yield session

    def stamp(self, session: str) -> str:
        """Returns a value that changes with the last message. The session's time may not."""
        last = "WHERE session_id = ? ORDER BY time_created DESC, id DESC LIMIT 1"
        queries = []
        if self._has_v1:
            parts = "(SELECT total(time_updated) FROM part WHERE message_id = message.id)"
            queries.append(f"SELECT id, time_updated, {parts} FROM message {last}")
        if self._has_v2:
            queries.append(f"SELECT id, time_updated FROM session_message {last}")
        return " ".join(str(self._rows(query, (session,)).fetchone()) for query in queries)

    def plan_path(self, session: str) -> Path:
        return self._path

    def plan(self, session: str) -> Plan:
        """Returns the plan that OpenCode 1 shows now. It has no steps if there is none."""
        query = """SELECT content, status, time_updated FROM todo WHERE session_id = ?
            ORDER BY position LIMIT ?"""
        rows = self._rows(query, (session, MAX_STEPS + 1)).fetchall() if self._has_v1 else []
        todos = [{"content": content, "status": status} for content, status, _ in rows]
        return records.stored_plan(todos, _seconds(rows[0][2]) if rows else 0.0)

    def message_ids(self, session: str) -> list[str]:
        select = "SELECT id, time_created FROM {} WHERE session_id = :id"
        both = " UNION ALL ".join(select.format(_MESSAGE_TABLES[t]) for t in self._session_tables)
        rows = self._rows(f"{both} ORDER BY time_created, id", {"id": session})
        return list(dict.fromkeys(key for key, _ in rows if isinstance(key, str)))

    def message_ids_with(self, session: str, texts: Sequence[str]) -> list[str]:
        """Lists the ids of the messages whose JSON may hold one of these texts."""
        where = f"WHERE session_id = ? AND ({' OR '.join(['instr(data, ?)'] * len(texts))})"
        queries = [f"SELECT message_id FROM part {where}"] if self._has_v1 else []
        if self._has_v2:
            queries.append(f"SELECT id FROM session_message {where}")
        return [key for query in queries for (key,) in self._rows(query, (session, *texts))]

    def message(self, session: str, message: str) -> StoredMessage:
        # The copy that an upgrade made has other times, and so would give its events other ids.
        if self._has_v1:
            for (data,) in self._rows(f"SELECT {_DATA} FROM message WHERE id = ?", (message,)):
                query = f"SELECT {_DATA} FROM part WHERE message_id = ? ORDER BY id"
                parts = [parse_line(part or "") for (part,) in self._rows(query, (message,))]
                return records.v1_message(parse_line(data or ""), parts)
        if self._has_v2:
            query = f"SELECT CAST(type AS TEXT), {_DATA} FROM session_message WHERE id = ?"
            for kind, data in self._rows(query, (message,)):
                return records.v2_message(kind, parse_line(data or ""))
        return StoredMessage()


def _seconds(milliseconds: object) -> float:
    return milliseconds_field({"time": milliseconds}, "time") or 0.0
