"""Gives OpenCode's sessions and messages one shape, whichever version stored them."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from taskpanel.agents.events import Tokens
from taskpanel.agents.transcripts.plans import Plan, step
from taskpanel.system.json_lines import Record
from taskpanel.system.records import (
    brief,
    field,
    folder_field,
    milliseconds_field,
    records_in,
    tokens_field,
)

PLAN_TOOL = "todowrite"
PLAN_MARKER = f'"{PLAN_TOOL}"'
UNKNOWN_FORMAT = "not in a format that this version knows"
MAX_RECORD_BYTES = 16 * 2**20

_UNTITLED = ("New session - ", "Child session - ")
_GOES_ON = ("tool-calls", "unknown")
_INTERRUPTIONS = ("MessageAbortedError", "aborted")
_REFUSALS = (
    "The user rejected permission to use this specific tool call.",
    "dismissed this question",
)


class Session(NamedTuple):
    id: str
    parent: str | None
    directory: Path | None
    title: str | None
    created: float
    updated: float
    is_interactive: bool | None
    """It is False if `opencode run` began the session. OpenCode 2 does not say."""
    version: str | None
    is_v2: bool
    """Whether OpenCode 2 wrote to it last."""
    subpath: str = ""
    """In OpenCode 2, the path from the top of git's working tree to `directory`."""
    undone: str = ""
    """The message to which an undo went back, if that restored files and no prompt has followed."""


class Move(NamedTuple):
    """When a session left a folder, with the values that its `Session` had until then."""

    at: float
    directory: Path | None
    subpath: str


class Call(NamedTuple):
    id: str
    tool: str
    status: str
    input: Record
    metadata: Record | None
    """The call's details. In OpenCode 1, this is None until the call has been allowed."""
    output: str
    started: float
    ended: float


class StoredMessage(NamedTuple):
    role: str
    """It is `user`, `assistant` or `idle`. A message of any other role tells us nothing."""
    created: float
    completed: float | None = None
    parts: Sequence[str | Call] = ()
    """Its texts and calls, in order."""
    tokens: Tokens = Tokens()
    ends_turn: bool = False
    error: str | None = None
    is_interrupted: bool = False
    retry_reason: str | None = None
    is_v2: bool = False
    files: Sequence[object] = ()
    """The files that changed during a reply, by any means. A relative path begins at git's top."""


def is_id(text: str) -> bool:
    """Whether the text is safe to use as an id.

    Ids become file names, so they must hold no path.
    """
    return text.isascii() and text.replace("_", "").replace("-", "").isalnum()


def session_from(record: Record, is_v2: bool = False) -> Session | None:
    times, title = record.get("time"), field(record, "title", "")
    created = milliseconds_field(times, "created")
    if not (is_id(own_id := field(record, "id", "")) and created):
        return None
    rules, undo = records_in(record, "permission"), field(record, "revert", Record())
    may_ask = not any((r.get("permission"), r.get("action")) == ("question", "deny") for r in rules)
    return Session(
        own_id,
        parent if is_id(parent := field(record, "parentID", "")) else None,
        folder_field(record, "directory"),
        title if title and not title.startswith(_UNTITLED) else None,
        created,
        milliseconds_field(times, "updated") or created,
        None if is_v2 else may_ask,
        field(record, "version", "") or None,
        is_v2,
        field(record, "path", ""),
        field(undo, "messageID", "") if undo.get("diff") or undo.get("files") else "",
    )


def plan_from(todos: object, at: float) -> Plan | None:
    """Converts OpenCode's todos to a plan, or returns None if their shape is unknown."""
    if not isinstance(todos, list):
        return None
    if not all(isinstance(todo, dict) and isinstance(todo.get("content"), str) for todo in todos):
        return None
    return Plan([step(todo["content"], field(todo, "status", "")) for todo in todos], at)


def v1_message(record: Record, parts: Sequence[Record]) -> StoredMessage:
    """Builds a message from OpenCode 1's records, which keep the message's parts apart."""
    own: list[str | Call] = []
    was_refused, files = False, list[object]()
    for part in parts:
        if part.get("type") == "tool":
            state = field(part, "state", Record())
            key, tool = field(part, "callID", ""), field(part, "tool", "")
            output = field(state, "output", "")
            own.append(_call(key, tool, state, output, state.get("time"), "start", "end"))
            was_refused |= field(state, "error", "").endswith(_REFUSALS)
        elif part.get("type") == "patch":
            files += field(part, "files", list[object]())
        elif part.get("type") == "text":
            # OpenCode's own additions, and the summary of a compaction, are said to nobody.
            is_hidden = part.get("synthetic") or record.get("summary") is True
            own.append("" if is_hidden else field(part, "text", ""))
    message = _message(field(record, "role", ""), record, own)._replace(files=files)
    # A refused call ends the turn, although its message says that more is to come.
    return message._replace(ends_turn=True, is_interrupted=True) if was_refused else message


def v2_message(kind: str, record: Record) -> StoredMessage:
    """Builds a message from OpenCode 2's single record. `kind` is its type, such as `assistant`."""
    parts: list[str | Call] = [field(record, "text", "")] if kind == "user" else []
    for block in records_in(record, "content"):
        if block.get("type") == "tool":
            state = field(block, "state", Record())
            # The blocks after the first are notes to the model.
            output = next((field(each, "text", "") for each in records_in(state, "content")), "")
            names = field(block, "id", ""), field(block, "name", "")
            parts.append(_call(*names, state, output, block.get("time"), "created", "completed"))
        elif block.get("type") == "text":
            parts.append(field(block, "text", ""))
    # A synthetic message, such as the end of a background command, wakes the agent.
    message = _message("user" if kind == "synthetic" else kind, record, parts)._replace(is_v2=True)
    if kind == "idle":
        is_interrupted = record.get("outcome") == "interrupted"
        return message._replace(ends_turn=True, is_interrupted=is_interrupted)
    if kind == "compaction":
        completed = None if record.get("status") == "running" else message.created
        return StoredMessage(
            "assistant", message.created, completed, (), message.tokens, is_v2=True
        )
    reason = field(field(record, "retry", Record()).get("error"), "message", "")
    files = field(record.get("snapshot"), "files", list[object]())
    return message._replace(retry_reason=brief(reason) or None, files=files)


def _message(role: str, record: Record, parts: Sequence[str | Call]) -> StoredMessage:
    created = milliseconds_field(record.get("time"), "created") or 0.0
    completed = milliseconds_field(record.get("time"), "completed")
    message = StoredMessage(role if created else "", created, completed, parts, _tokens(record))
    if error := field(record, "error", Record()):
        name = field(error, "name", "") or field(error, "type", "")
        if name in _INTERRUPTIONS:
            return message._replace(ends_turn=True, is_interrupted=True)
        text = field(error.get("data", error), "message", "")
        return message._replace(ends_turn=True, error=brief(text or name) or "API error")
    return message._replace(ends_turn=bool(completed) and record.get("finish") not in _GOES_ON)


def _call(key: str, tool: str, state: Record, output: str, times: object, *keys: str) -> Call:
    """Builds a call. `keys` are the names of its start and its end in `times`."""
    started, ended = (milliseconds_field(times, each) or 0.0 for each in keys)
    metadata = field(state, "metadata", Record()) if "metadata" in state else None
    status, given = field(state, "status", ""), field(state, "input", Record())
    return Call(key, tool, status, given, metadata, output, started, ended or started)


def _tokens(record: Record) -> Tokens:
    usage = field(record, "tokens", Record())
    tokens = Tokens(
        *(tokens_field(usage, key) for key in ("input", "output")),
        *(tokens_field(usage.get("cache"), key) for key in ("read", "write")),
    )
    # Some versions count reasoning within the output, and the total tells which.
    is_within = sum(tokens) == tokens_field(usage, "total")
    reasoning = 0 if is_within else tokens_field(usage, "reasoning")
    return tokens._replace(output=tokens.output + reasoning)
