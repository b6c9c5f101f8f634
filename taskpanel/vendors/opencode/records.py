"""Gives OpenCode's sessions and messages one shape, whichever version stored them."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from taskpanel.agents.events import Tokens
from taskpanel.agents.transcripts.plans import Plan, step
from taskpanel.agents.transcripts.tools import ToolCall, Tools
from taskpanel.errors import Unreadable
from taskpanel.system import records
from taskpanel.system.json_lines import Record
from taskpanel.system.records import brief, field, milliseconds_field, records_in, tokens_field
from taskpanel.vendors.opencode import KIND

PLAN_TOOL = "todowrite"
PLAN_MARKER = f'"{PLAN_TOOL}"'
UNKNOWN_FORMAT = "not in a format that this version knows"
MAX_RECORD_BYTES = 16 * 2**20

# OpenCode 1 has `filePath` for `path`.
TOOLS: Tools = {
    "bash": ("run", "command"),
    "shell": ("run", "command"),
    "write": ("write", "path"),
    "edit": ("edit", "path"),
    "multiedit": ("edit", "path"),
    "apply_patch": ("edit", "patchText"),
    "patch": ("edit", "patchText"),
    "read": ("read", "path"),
    "list": ("list", "path"),
    "glob": ("find", "pattern"),
    "grep": ("search", "pattern"),
    "websearch": ("search", "query"),
    "webfetch": ("fetch", "url"),
    "skill": ("skill", "name"),
    "task": ("delegate", "description"),
    "subagent": ("delegate", "description"),
    "question": ("ask", ""),
    "plan_enter": ("ask", ""),
    "plan_exit": ("approve_plan", ""),
    PLAN_TOOL: ("keep_list", ""),
    "todoread": ("keep_list", ""),
    "opencode.*": ("other", ""),
    # The name of an MCP tool begins with its server's.
    "*[_.]*": ("mcp", ""),
}
_UNTITLED = ("New session - ", "Child session - ")
_GOES_ON = ("tool-calls", "unknown")
_INTERRUPTIONS = ("MessageAbortedError", "aborted")
_REFUSALS = ("rejected permission to use this specific tool call.", "dismissed this question")


class Session(NamedTuple):
    id: str
    updated: float
    directory: Path | None = None
    parent: str | None = None
    title: str | None = None
    created: float = 0.0
    is_interactive: bool | None = None
    """It is False if `opencode run` began the session. OpenCode 2 does not say."""
    version: str | None = None
    is_v2: bool = False
    """Whether OpenCode 2 wrote to it last."""
    subpath: str = ""
    """In OpenCode 2, the path from the top of git's working tree to `directory`."""
    undone: str = ""
    """The message to which an undo went back, if that restored files and no prompt has followed."""


class StoredCall(ToolCall):
    """A call with its result so far. Its `cwd` is set later, as it depends on the session."""

    def __init__(self, part: Record, reply_created: float) -> None:
        # Of two names, the first is OpenCode 1's and the second OpenCode 2's.
        self.stored_id = field(part, "callID", "") or field(part, "id", "")
        tool = field(part, "tool", "") or field(part, "name", "")
        state = field(part, "state", Record())
        times, given = state.get("time") or part.get("time"), field(state, "input", Record())
        key, started = f"{KIND}:{reply_created}:{self.stored_id}", _time(times, "start", "created")
        super().__init__(TOOLS, key, started, tool, given, None)
        self.status = field(state, "status", "")
        self.ended = _time(times, "end", "completed") or started
        # OpenCode 2 has blocks, of which those after the first are notes to the model.
        blocks = (field(each, "text", "") for each in records_in(state, "content"))
        self.output = next(blocks, field(state, "output", ""))
        self.metadata = field(state, "metadata", Record()) if "metadata" in state else None
        """The call's details. In OpenCode 1, this is None until the call has been allowed."""


class StoredMessage(NamedTuple):
    role: str = ""
    """It is `user`, `assistant` or `idle`. A message of any other role is ignored."""
    created: float = 0.0
    completed: float | None = None
    parts: Sequence[str | StoredCall] = ()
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
    """Whether the text is safe to use as an id, which becomes a file's name."""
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
        milliseconds_field(times, "updated") or created,
        records.folder_field(record, "directory"),
        parent if is_id(parent := field(record, "parentID", "")) else None,
        title if title and not title.startswith(_UNTITLED) else None,
        created,
        None if is_v2 else may_ask,
        field(record, "version", "") or None,
        is_v2,
        field(record, "path", ""),
        field(undo, "messageID", "") if undo.get("diff") or undo.get("files") else "",
    )


def stored_plan(todos: object, at: float) -> Plan:
    """Converts OpenCode's todos to a plan. Raises Unreadable if their shape is unknown."""
    if not isinstance(todos, list) or not all(map(_is_todo, todos)):
        raise Unreadable(UNKNOWN_FORMAT)
    return Plan([step(todo["content"], field(todo, "status", "")) for todo in todos], at)


def _is_todo(todo: object) -> bool:
    return isinstance(todo, dict) and isinstance(todo.get("content"), str)


def v1_message(record: Record, parts: Sequence[Record]) -> StoredMessage:
    """Builds a message from OpenCode 1's records, which keep the message's parts apart."""
    patches = (field(p, "files", list[object]()) for p in parts if p.get("type") == "patch")
    message = _message(field(record, "role", ""), record, parts)._replace(files=[*chain(*patches)])
    was_refused = any(field(each.get("state"), "error", "").endswith(_REFUSALS) for each in parts)
    # A refused call ends the turn, although its message says that more is to come.
    return message._replace(ends_turn=True, is_interrupted=True) if was_refused else message


def v2_message(kind: str, record: Record) -> StoredMessage:
    """Builds a message from OpenCode 2's single record. `kind` is its type, such as `assistant`."""
    parts = [record | {"type": "text"}] if kind == "user" else records_in(record, "content")
    # A synthetic message, such as the end of a background command, wakes the agent.
    message = _message("user" if kind == "synthetic" else kind, record, parts)._replace(is_v2=True)
    if kind == "idle":
        is_interrupted = record.get("outcome") == "interrupted"
        return message._replace(ends_turn=True, is_interrupted=is_interrupted)
    if kind == "compaction":
        completed = None if record.get("status") == "running" else message.created
        summary = StoredMessage("assistant", message.created, completed, (), message.tokens)
        return summary._replace(is_v2=True)
    reason = field(field(record, "retry", Record()).get("error"), "message", "")
    files = field(record.get("snapshot"), "files", list[object]())
    return message._replace(retry_reason=brief(reason) or None, files=files)


def _message(role: str, record: Record, parts: Sequence[Record]) -> StoredMessage:
    created = _time(record.get("time"), "created")
    completed = milliseconds_field(record.get("time"), "completed")
    own: list[str | StoredCall] = []
    for part in parts:
        if part.get("type") == "tool":
            own.append(StoredCall(part, created))
        elif part.get("type") == "text":
            # OpenCode's own additions, and the summary of a compaction, are not shown to the user.
            is_hidden = part.get("synthetic") or record.get("summary") is True
            own.append("" if is_hidden else field(part, "text", ""))
    message = StoredMessage(role if created else "", created, completed, own, _tokens(record))
    if error := field(record, "error", Record()):
        name = field(error, "name", "") or field(error, "type", "")
        if name in _INTERRUPTIONS:
            return message._replace(ends_turn=True, is_interrupted=True)
        text = field(error.get("data", error), "message", "")
        return message._replace(ends_turn=True, error=brief(text or name) or "API error")
    return message._replace(ends_turn=bool(completed) and record.get("finish") not in _GOES_ON)


def _time(times: object, *keys: str) -> float:
    return next(filter(None, (milliseconds_field(times, key) for key in keys)), 0.0)


def _tokens(record: Record) -> Tokens:
    usage = field(record, "tokens", Record())
    given, output = tokens_field(usage, "input"), tokens_field(usage, "output")
    read, written = (tokens_field(usage.get("cache"), key) for key in ("read", "write"))
    # Some versions count reasoning within the output, and the total shows which.
    is_within = given + output + read + written == tokens_field(usage, "total")
    reasoning = 0 if is_within else tokens_field(usage, "reasoning")
    return Tokens(given, output + reasoning, read, written)
