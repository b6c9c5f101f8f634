"""Rebuilds Copilot's plan by running the model's SQL on a private database in memory.

The session's own database keeps no times, and a query on it would block the agent. When we cannot
run the SQL, we copy that file's bytes, which takes no lock.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from sqlite3 import SQLITE_DENY, SQLITE_OK

from taskpanel.agents.transcripts.plans import MAX_STEPS, step
from taskpanel.errors import Unreadable
from taskpanel.system.files import read_small
from taskpanel.tasks.plain import PlainTask

_SETTINGS = """
PRAGMA foreign_keys = ON;
PRAGMA temp_store = MEMORY;
PRAGMA max_page_count = 4096;
"""
_SCHEMA = """
CREATE TABLE todos (
    id TEXT PRIMARY KEY, title TEXT NOT NULL, description TEXT, status TEXT DEFAULT 'pending',
    created_at TEXT DEFAULT CURRENT_TIMESTAMP, updated_at TEXT DEFAULT CURRENT_TIMESTAMP
);
CREATE TABLE todo_deps (
    todo_id TEXT REFERENCES todos (id), depends_on TEXT REFERENCES todos (id),
    PRIMARY KEY (todo_id, depends_on)
);
"""
# A record has its time in whole milliseconds, and a file in ticks.
_TIME_SLACK = 0.01
_MOST_VALUE_BYTES = 2**15
_MOST_QUERY_CHARACTERS = 2**18
_MOST_MACHINE_STEPS = 200_000
# ATTACH and VACUUM INTO write files, a pragma can lift a limit, and recursion need not end.
_DENIED = (sqlite3.SQLITE_ATTACH, sqlite3.SQLITE_PRAGMA, sqlite3.SQLITE_RECURSIVE)
_READING = ("select", "pragma", "explain")


class Todos:
    def __init__(self, saved: bytes = b"") -> None:
        """Makes the database, from the bytes of Copilot's own if given. Raises sqlite3.Error."""
        self.problem: str | None = None
        """Why our copy may differ from Copilot's."""
        # A cached statement would add up its steps over all its runs.
        database = self._database = sqlite3.connect(
            ":memory:", isolation_level=None, check_same_thread=False, cached_statements=0
        )
        if saved:
            if not hasattr(database, "deserialize"):
                raise sqlite3.NotSupportedError("SQLite was built without deserialize")
            database.deserialize(saved)
        database.executescript(_SETTINGS if saved else _SETTINGS + _SCHEMA)
        database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MOST_VALUE_BYTES)
        database.set_authorizer(lambda action, *_: SQLITE_DENY if action in _DENIED else SQLITE_OK)
        database.set_progress_handler(lambda: True, _MOST_MACHINE_STEPS)

    def __del__(self) -> None:
        self._database.close()

    def run(self, query: str, succeeded: int | None = None) -> None:
        """Runs the SQL on our copy, or if Copilot stopped early, its first `succeeded` statements.

        A statement about todos that fails here sets `problem`, and does not raise.
        """
        if len(query) > _MOST_QUERY_CHARACTERS:
            self._note_failure(query, "it is too long")
            return
        # SQLite refuses half an emoji.
        query = query.encode(errors="replace").decode().replace("\0", " ")
        for statement in list(_statements(query))[:succeeded]:
            try:
                if not statement.lower().startswith(_READING):
                    # `executescript` would first commit the model's open transaction.
                    self._database.execute(statement).fetchall()
            except sqlite3.Error as error:
                self._note_failure(statement, getattr(error, "sqlite_errorname", "refused"))
        # Copilot keeps no transaction open between calls.
        self._database.rollback()

    def steps(self) -> list[PlainTask]:
        """Returns the todos in the order of their creation. Each has Copilot's own id."""
        try:
            rows = self._rows("id, title, description, status", "todos")
            pairs = self._rows("todo_id, depends_on", "todo_deps")
        except sqlite3.Error:
            self.problem = "the model changed the tables of its plan"
            return []
        blocked_by, blocks = defaultdict(list), defaultdict(list)
        for later, earlier in pairs:
            blocked_by[later].append(earlier)
            blocks[earlier].append(later)
        found = []
        for key, title, description, status in rows:
            task = step(title, "completed" if status == "done" else status or "pending")
            task = task._replace(blocks=tuple(blocks[key]), blocked_by=tuple(blocked_by[key]))
            found.append(task._replace(id=key, description=description))
        return found

    def _rows(self, columns: str, table: str) -> list[list[str]]:
        query = f"SELECT {columns} FROM {table} ORDER BY rowid LIMIT {MAX_STEPS + 1}"
        return [[str(value or "") for value in row] for row in self._database.execute(query)]

    def _note_failure(self, statement: str, reason: str) -> None:
        if "todo" in statement.lower():
            self.problem = f"the model changed its plan with SQL that is not run here ({reason})"


def saved_todos(database: Path, at: float) -> Todos | None:
    """Returns a copy of Copilot's database, or None if it is unreadable or written after `at`."""
    with suppress(FileNotFoundError, Unreadable, sqlite3.Error):
        content, status = read_small(database)
        if content and status.st_mtime <= at + _TIME_SLACK:
            todos = Todos(content)
            todos.steps()
            return None if todos.problem else todos
    return None


def _statements(query: str) -> Iterator[str]:
    """Splits SQL at the semicolons that end a statement."""
    statement = ""
    for part in query.split(";"):
        statement += f"{part};"
        if sqlite3.complete_statement(statement):
            if statement.strip() != ";":
                yield statement.strip()
            statement = ""
    if statement:
        yield statement.strip()
