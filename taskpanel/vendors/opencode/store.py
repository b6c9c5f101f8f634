"""Sessions, messages and parts, which are the same in the database and in the older files."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from taskpanel.agents.model import KnownList
from taskpanel.agents.plans import Plan, step
from taskpanel.system.git import checkout_of
from taskpanel.system.records import field, folder_field, milliseconds_field
from taskpanel.tasks.source import ListRef
from taskpanel.vendors.opencode.tool import KIND

Record = dict[str, Any]

PLAN_TOOL = "todowrite"
UNKNOWN_FORMAT = "not in a format that this version knows"
MAX_RECORD_BYTES = 16 * 2**20

_UNTITLED = ("New session - ", "Child session - ")


class Session(NamedTuple):
    id: str
    parent: str | None
    directory: Path | None
    title: str | None
    created: float
    updated: float
    is_interactive: bool
    """False if `opencode run` began it."""


class Call(NamedTuple):
    """A part that is the use of a tool."""

    id: str
    tool: str
    status: str
    input: Record
    metadata: Record | None
    started: float
    ended: float
    error: str


class Store(Protocol):
    """Any call may raise Unreadable."""

    def plan_path(self, session: str) -> Path:
        """The file whose changes tell of its plan."""

    def session(self, session: str) -> Session | None: ...

    def update_times(self) -> dict[str, float]:
        """Of every session, by its id."""

    def plan_times(self) -> dict[str, float]:
        """Of each session that has a plan, by its id."""

    def last_planned(self) -> Iterator[Session]:
        """For each folder, its last session with a plan. It may give earlier ones too."""

    def has_plan(self, session: str) -> bool: ...

    def plan(self, session: str) -> Plan:
        """The one that stands now. It has no steps if there is none."""

    def plan_calls(self, session: str) -> Iterator[Call]:
        """Newest first. It may give other calls too."""

    def messages(self, session: str) -> Iterator[tuple[str, Record]]:
        """Newest first, each with its id."""

    def message_ids(self, session: str) -> list[str]:
        """Oldest first."""

    def message(self, session: str, message: str) -> Record: ...

    def calls(self, message: str) -> list[Call]: ...

    def stamp(self, session: str) -> str:
        """Differs after any write to its last message, which the session's own time may not."""


def known_list(store: Store, session: Session) -> KnownList:
    ref = ListRef(session.id, store.plan_path(session.id), KIND)
    project = session.directory and checkout_of(session.directory).project
    return KnownList(ref, session.updated, session.title, project, is_generated=True)


def is_id(text: str) -> bool:
    """Ids become file names, so they must hold no path."""
    return text.isascii() and text.replace("_", "").replace("-", "").isalnum()


def session_from(record: Record) -> Session | None:
    times, title = record.get("time"), field(record, "title", "")
    created = milliseconds_field(times, "created")
    if not (is_id(own_id := field(record, "id", "")) and created):
        return None
    rules = field(record, "permission", list[object]())
    denied = [
        field(rule, "permission", "") for rule in rules if field(rule, "action", "") == "deny"
    ]
    return Session(
        own_id,
        parent if is_id(parent := field(record, "parentID", "")) else None,
        folder_field(record, "directory"),
        title if title and not title.startswith(_UNTITLED) else None,
        created,
        milliseconds_field(times, "updated") or created,
        "question" not in denied,
    )


def call_from(part: Record) -> Call | None:
    if part.get("type") != "tool":
        return None
    state = field(part, "state", Record())
    started = milliseconds_field(state.get("time"), "start") or 0.0
    return Call(
        field(part, "callID", ""),
        field(part, "tool", ""),
        field(state, "status", ""),
        field(state, "input", Record()),
        field(state, "metadata", Record()) if "metadata" in state else None,
        started,
        milliseconds_field(state.get("time"), "end") or started,
        field(state, "error", ""),
    )


def plan_from(todos: object, at: float) -> Plan | None:
    if not isinstance(todos, list) or not all(isinstance(todo, dict) for todo in todos):
        return None
    if not all(isinstance(todo.get("content"), str) for todo in todos):
        return None
    return Plan([step(todo["content"], field(todo, "status", "")) for todo in todos], at)


def plan_of(call: Call) -> Plan | None:
    is_plan = call.tool == PLAN_TOOL and call.status == "completed"
    return plan_from(call.input.get("todos"), call.ended) if is_plan else None


def time_of(message: Record, event: str) -> float | None:
    return milliseconds_field(message.get("time"), event)


def stamp_of(*paths: Path | str) -> str:
    def one(path: Path | str) -> str:
        try:
            status = os.stat(path)
        except OSError:
            return ""
        return f"{status.st_size}:{status.st_mtime_ns}"

    return " ".join(map(one, paths))
