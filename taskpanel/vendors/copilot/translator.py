"""Makes events from the records of a Copilot session's events.jsonl."""

import os
import re
from collections.abc import Iterator
from typing import Any, TypedDict

from taskpanel.agents import events
from taskpanel.agents.diffs import hunks_of
from taskpanel.agents.events import Action, AgentEvent, CallStarted, TranscriptInfo
from taskpanel.agents.reading import Translator
from taskpanel.system.json_lines import Position, Record, parse_line, read_chunk
from taskpanel.system.records import brief, field, iso_field, tokens_field
from taskpanel.vendors.copilot.todos import Todos

# Each tool's action, and the argument that holds its target.
_TOOLS: dict[str, tuple[Action, str]] = {
    "bash": ("run", "command"),
    "powershell": ("run", "command"),
    "create": ("write", "path"),
    "edit": ("edit", "path"),
    "view": ("read", "path"),
    "glob": ("find", "pattern"),
    "grep": ("search", "pattern"),
    "web_fetch": ("fetch", "url"),
    "skill": ("skill", "skill"),
    "task": ("delegate", "description"),
    "ask_user": ("ask", "message"),
    "exit_plan_mode": ("approve_plan", "summary"),
    "sql": ("keep_list", "query"),
}
_CHANGES: dict[str, Any] = {"create": "created", "delete": "deleted"}
_SHELL_NOTE = re.compile(r"(?:\A|\n)<[^\n]*shellId: (\w+)[^\n]*>\Z")
_STATEMENTS_RUN = re.compile(r"\nCompleted (\d{1,6}) statement")


class _Line(TypedDict, total=False):
    type: str
    id: str
    timestamp: str
    agentId: str
    data: dict[str, Any]


class CopilotTranslator(Translator):
    shape = _Line
    plan_markers = (b'"sql"',)

    def __init__(self, info: TranscriptInfo, notes: dict[str, Any]) -> None:
        super().__init__(info, notes)
        self._todos: Todos | None = None
        self._shells: dict[str, CallStarted] = {}
        """The commands that went on in the background, by their shell's id."""

    def translate(self, record: Record) -> Iterator[AgentEvent]:
        key, data = field(record, "id", ""), field(record, "data", Record())
        at = iso_field(record, "timestamp") or self.written
        call_id = field(data, "toolCallId", "")
        match record.get("type"):
            case "tool.execution_start" if not data.get("isUserRequested"):
                self.open_calls[call_id] = call = _call(data, at)
                yield call
            case "tool.execution_complete" if not data.get("isUserRequested"):
                if call := self.open_calls.pop(call_id, None):
                    yield from self._results(call, data, at)
                yield events.CallEnded(call_id, at)
            case "permission.requested":
                asked = field(data, "permissionRequest", Record())
                yield events.PermissionAsked(field(asked, "toolCallId", ""), at)
            case "permission.completed":
                yield events.PermissionAnswered(call_id, at)
            case "session.usage_record":
                yield events.TokensUsed(key, at, _tokens(field(data, "usage", Record())))
            case kind if not record.get("agentId"):
                # A subagent's records stand among its lead's. Its prompt and reply are no turn.
                yield from self._turn_events(kind, key, data, at)

    def _turn_events(self, kind: object, key: str, data: Record, at: float) -> Iterator[AgentEvent]:
        text = field(data, "content", "")
        if kind == "user.message":
            yield events.Prompted(key, at, text)
        elif kind == "assistant.message":
            if text.strip():
                yield events.Said(key, at, text)
            # `assistant.turn_end` follows every reply, so only a reply with no call ends the turn.
            if not data.get("toolRequests"):
                yield events.TurnEnded(key, at)
        elif kind == "session.error":
            yield events.TurnEnded(key, at, brief(field(data, "message", "")) or "an error")
        elif kind == "session.task_complete":
            yield events.TurnEnded(key, at)
        elif kind == "abort":
            self.open_calls.clear()
            yield events.TurnEnded(key, at, is_interrupted=True)

    def _results(self, call: CallStarted, data: Record, at: float) -> Iterator[AgentEvent]:
        result = field(data, "result", Record())
        if call.tool == "sql":
            yield from self._plan(call, data, at)
        elif data.get("success") is True:
            yield from self._command(call, data, field(result, "content", ""), at)
            diffs = field(result, "detailedContent", "").split("\ndiff --git ")[1:]
            for number, edit in enumerate(field(data, "fileEdits", list[object]())):
                if path := field(edit, "path", ""):
                    diff = hunks_of(diffs[number]) if number < len(diffs) else ""
                    change = _CHANGES.get(field(edit, "kind", ""), "updated")
                    path = os.path.join(self.info.cwd or "", path)
                    yield events.FileEdited(f"{call.id}:{number}", at, path, diff, change)

    def _command(
        self, call: CallStarted, data: Record, text: str, at: float
    ) -> Iterator[events.CommandRan]:
        """A later call, such as `read_bash`, tells how a command in the background ended."""
        note = _SHELL_NOTE.search(text, max(len(text) - 1000, 0)) or _SHELL_NOTE.match(text)
        shell, output = (note[1], text[: note.start()]) if note else ("", text)
        code = field(data, "shellExecution", Record()).get("exitCode")
        code = code if isinstance(code, int) else None
        if call.action == "run":
            began = call
            if code is None:
                self._shells[shell] = call
        elif code is not None and shell in self._shells:
            began = self._shells.pop(shell)
        else:
            return
        is_cut = began is not call or code is None or text.startswith("Output too large to read")
        yield events.CommandRan(
            call.id, at, began.target, code, output, began.at, self.info.cwd, is_cut
        )

    def _plan(self, call: CallStarted, data: Record, at: float) -> Iterator[AgentEvent]:
        todos = self._todos = self._todos or self._todos_before(call.id)
        before = todos.steps()
        _replay(todos, call, data)
        steps = todos.steps()
        if todos.problem:
            yield events.PlanUnreadable(call.id, at, todos.problem)
        elif steps != before:
            yield events.PlanSet(call.id, at, steps)

    def _todos_before(self, call_id: str) -> Todos:
        """Replays the earlier SQL of the file, because a reading may begin in its middle."""
        todos, calls = Todos(), dict[str, CallStarted]()
        position, has_more = Position(), True
        while has_more:
            chunk = read_chunk(self.info.list.path, position)
            position, has_more = chunk.end, chunk.has_more
            for line in chunk.data.split(b"\n"):
                record = parse_line(line) if calls or b'"sql"' in line else {}
                kind, data = record.get("type"), field(record, "data", Record())
                key = field(data, "toolCallId", "")
                if kind == "tool.execution_start" and data.get("toolName") == "sql":
                    calls[key] = _call(data, 0.0)
                elif kind == "tool.execution_complete" and key in calls:
                    if key == call_id:
                        return todos
                    _replay(todos, calls.pop(key), data)
        return todos


def _replay(todos: Todos, call: CallStarted, ending: Record) -> None:
    if ending.get("success") is True:
        todos.run(call.target)
    elif counted := _STATEMENTS_RUN.search(field(ending.get("error"), "message", "")):
        todos.run(call.target, int(counted[1]))


def _call(data: Record, at: float) -> CallStarted:
    tool, arguments = field(data, "toolName", ""), field(data, "arguments", Record())
    action, key = _TOOLS.get(tool, ("other", ""))
    target = field(arguments, key, "") or field(arguments, "question", "")
    options = field(arguments, "choices", list[object]())
    for question in field(arguments.get("requestedSchema"), "properties", Record()).values():
        options = options or field(question, "enum", list[object]())
    call_id = field(data, "toolCallId", "")
    return CallStarted(call_id, at, action, target, tool, options=tuple(map(str, options)))


def _tokens(usage: Record) -> events.Tokens:
    read, written = tokens_field(usage, "cacheReadTokens"), tokens_field(usage, "cacheWriteTokens")
    fresh = max(tokens_field(usage, "inputTokens") - read - written, 0)
    return events.Tokens(fresh, tokens_field(usage, "outputTokens"), read, written)
