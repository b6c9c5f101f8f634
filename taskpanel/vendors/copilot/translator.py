"""Makes events from the records of a Copilot session's events.jsonl."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypedDict

from taskpanel.agents import events
from taskpanel.agents.events import Action, AgentEvent, CallStarted, TranscriptInfo
from taskpanel.agents.transcripts.diffs import EMPTY_FILE, hunks_of
from taskpanel.agents.transcripts.reading import Translator
from taskpanel.system.json_lines import Record, all_lines, parse_line
from taskpanel.system.records import brief, field, iso_field, tokens_field
from taskpanel.tasks.plain import PlainTask
from taskpanel.vendors.copilot.todos import Todos, saved_todos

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
_SHELL_NOTE = re.compile(r"(?:\A|\n)<[^\n]*shellId: ([^\s>]+)([^\n]*)>\Z")
_EXIT_NOTE = re.compile(r" completed with exit code (\d{1,10})")
_HUNK_HEADER = re.compile(r"@@ -(\d+),(\d{1,9}) \+(\d+),(\d{1,9}) @@")
_STATEMENTS_RUN = re.compile(r"\nCompleted (\d{1,6}) statement")
_REWOUND = "the session was rewound, which hides how its plan changed"
# Records of these kinds can come in great numbers with no word from the model.
_ASIDES = ("session.mode", "hook.", "subagent.", "system.")


class _Line(TypedDict, total=False):
    type: str
    id: str
    timestamp: str
    agentId: str
    data: dict[str, Any]


class CopilotTranslator(Translator):
    shape = _Line
    plan_markers = (b'"sql"', b'"rewind"')

    def __init__(self, info: TranscriptInfo, notes: dict[str, Any]) -> None:
        super().__init__(info, notes)
        self._todos: Todos | None = None
        self._shells: dict[str, str] = {}
        """The ids of the calls whose commands went on in the background, by their shell's id."""

    def is_aside(self, record: Record) -> bool:
        is_users_command = field(record.get("data"), "isUserRequested", False)
        return is_users_command or field(record, "type", "").startswith(_ASIDES)

    def translate(self, record: Record) -> Iterator[AgentEvent]:
        key, data = field(record, "id", ""), field(record, "data", Record())
        at = iso_field(record, "timestamp") or self.written
        call_id = field(data, "toolCallId", "")
        self.note_whether_copied(at)
        match record.get("type"):
            case "tool.execution_start" if not data.get("isUserRequested"):
                self.open_calls[call_id] = call = _call(data, at)
                yield call
            case "tool.execution_complete" if not data.get("isUserRequested"):
                yield from self._call_returned(data, at)
            case "subagent.started" if data.get("executionMode") == "background":
                self.notes["subagents"] = sorted({*self.notes.get("subagents", ()), call_id})
            case "subagent.completed" | "subagent.failed":
                yield from self._subagent_ended(key, call_id, at)
            case "session.resume":
                self._forget_calls()
            case "session.info" if _is_rewind(record) and not self.info.is_repeat:
                yield from self._rewound(key, at)
            case "permission.requested":
                asked = field(data, "permissionRequest", Record())
                yield events.PermissionAsked(field(asked, "toolCallId", ""), at)
            case "permission.completed":
                yield events.PermissionAnswered(call_id, at)
            case "session.usage_record":
                yield events.TokensUsed(key, at, _tokens(field(data, "usage", Record())))
            case kind if not record.get("agentId"):
                # A subagent's records are mixed with its lead's, but never begin or end a turn.
                yield from self._turn_events(kind, key, data, at)

    def _turn_events(self, kind: object, key: str, data: Record, at: float) -> Iterator[AgentEvent]:
        text = field(data, "content", "")
        if kind == "user.message":
            is_autopilot = data.get("agentMode") == "autopilot"
            self.notes |= {"is_autopilot": is_autopilot, "is_done": False, "subagents": []}
            yield events.Prompted(key, at, text)
        elif kind == "assistant.message":
            if text.strip():
                yield events.Said(key, at, text)
            # `assistant.turn_end` follows every reply, so only a reply with no call ends the turn.
            self.notes["is_done"] = not data.get("toolRequests")
            if self.notes["is_done"] and not self.notes.get("subagents"):
                yield events.TurnEnded(key, at, may_go_on=bool(self.notes.get("is_autopilot")))
        elif kind == "session.error":
            yield events.TurnEnded(key, at, brief(field(data, "message", "")) or "an error")
        elif kind == "session.task_complete":
            if summary := field(data, "summary", ""):
                yield events.Said(key, at, summary)
            yield events.TurnEnded(key, at)
        elif kind == "abort":
            self._forget_calls()
            yield events.TurnEnded(key, at, is_interrupted=True)

    def _forget_calls(self) -> None:
        self.open_calls.clear()
        self.notes.pop("subagents", None)

    def _call_returned(self, data: Record, at: float) -> Iterator[AgentEvent]:
        call_id = field(data, "toolCallId", "")
        # The call of a subagent in the background stays open until the subagent ends.
        if call_id in self.notes.get("subagents", ()) and data.get("success") is True:
            return
        if call := self.open_calls.pop(call_id, None):
            # A fork copies the conversation, but begins with no todos.
            if call.tool == "sql" and not self.info.is_repeat:
                yield from self._sql_ran(call, data, at)
            elif data.get("success") is True:
                yield from self._results(call, data, at)
        # After a resume, Copilot closes the calls that a kill left open. That is no new work.
        if data.get("interactionId") != "resume":
            yield events.CallEnded(call_id, at)

    def _subagent_ended(self, key: str, call_id: str, at: float) -> Iterator[AgentEvent]:
        if call_id in self.notes.get("subagents", ()):
            self.notes["subagents"] = [each for each in self.notes["subagents"] if each != call_id]
            self.open_calls.pop(call_id, None)
            yield events.CallEnded(call_id, at)
            if self.notes.get("is_done") and not self.notes["subagents"]:
                # The lead had stopped to wait for its subagents. It usually wakes now.
                yield events.TurnEnded(key, at, may_go_on=True)

    def _results(self, call: CallStarted, data: Record, at: float) -> Iterator[AgentEvent]:
        result = field(data, "result", Record())
        text = field(result, "content", "")
        yield from self._command(call, data, text, at)
        diffs = field(result, "detailedContent", "").split("\ndiff --git ")[1:]
        for number, edit in enumerate(field(data, "fileEdits", list[object]())):
            if path := field(edit, "path", ""):
                diff = _hunks(diffs[number]) if number < len(diffs) else ""
                if call.tool == "create" and text.endswith(" with 0 characters"):
                    diff = EMPTY_FILE
                change = _CHANGES.get(field(edit, "kind", ""), "updated")
                path = os.path.join(self.info.cwd or "", path)
                yield events.FileEdited(f"{call.id}:{number}", at, path, diff, change)

    def _command(
        self, call: CallStarted, data: Record, text: str, at: float
    ) -> Iterator[events.CommandRan]:
        """Yields the event for a shell command that this call ran or reported on.

        A later call, such as `read_bash`, tells how a command in the background ended.
        """
        note = _SHELL_NOTE.search(text, max(len(text) - 1000, 0)) or _SHELL_NOTE.match(text)
        shell, output = (note[1], text[: note.start()]) if note else ("", text)
        code = field(data, "shellExecution", Record()).get("exitCode")
        if not isinstance(code, int):
            # When Copilot itself reads a shell that has ended, only its note has the code.
            is_shell = call.tool.endswith(("bash", "powershell"))
            exited = _EXIT_NOTE.fullmatch(note[2]) if note and is_shell else None
            code = int(exited[1]) if exited else None
        if call.action == "run":
            began = call
            # A shell's id can be used again, and an earlier command must not get this result.
            self.open_calls.pop(self._shells.pop(shell, ""), None)
            if code is None and shell:
                self._shells[shell], self.open_calls[call.id] = call.id, call
        elif code is not None and self._shells.get(shell) in self.open_calls:
            began = self.open_calls.pop(self._shells.pop(shell))
        else:
            return
        is_cut = began is not call or code is None or text.startswith("Output too large to read")
        yield events.CommandRan(
            call.id, at, began.target, code, output, began.at, self.info.cwd, is_cut
        )

    def _sql_ran(self, call: CallStarted, data: Record, at: float) -> Iterator[AgentEvent]:
        todos = self._todos_before(call.id)
        before = None if todos.problem else todos.steps()
        _replay(todos, call, data)
        yield from self._plan(call.id, at, todos, before)

    def _rewound(self, key: str, at: float) -> Iterator[AgentEvent]:
        """Yields the events for a rewind of the conversation.

        A rewind cuts the later records out of the file, but keeps what their SQL did.
        """
        if self._database.exists():
            todos = self._todos_before(key)
            before = None if todos.problem else todos.steps()
            todos.problem = _REWOUND
            yield from self._plan(key, at, todos, before)

    @property
    def _database(self) -> Path:
        return self.info.list.path.with_name("session.db")

    def _plan(
        self, key: str, at: float, todos: Todos, before: list[PlainTask] | None
    ) -> Iterator[AgentEvent]:
        steps = todos.steps()
        if todos.problem and (saved := saved_todos(self._database, at)):
            todos = self._todos = saved
            steps = saved.steps()
        if todos.problem:
            yield events.PlanUnreadable(key, at, todos.problem)
        elif steps != before:
            yield events.PlanSet(key, at, steps)

    def _todos_before(self, key: str) -> Todos:
        """Returns our copy of the todos, as they stand before the result or rewind with id `key`.

        A reading may begin in the middle of the file, so the first call builds the copy from all
        the earlier SQL. Later calls return the copy that we keep.
        """
        if self._todos:
            return self._todos
        todos = self._todos = Todos()
        calls: dict[str, CallStarted] = {}
        for line in all_lines(self.info.list.path):
            if not (calls or any(marker in line for marker in self.plan_markers)):
                continue
            record = parse_line(line)
            kind, data = record.get("type"), field(record, "data", Record())
            call_id = field(data, "toolCallId", "")
            if key == (call_id if kind == "tool.execution_complete" else record.get("id")):
                break
            if (iso_field(record, "timestamp") or self.info.started) < self.info.started:
                continue
            if kind == "tool.execution_start" and data.get("toolName") == "sql":
                calls[call_id] = _call(data, 0.0)
            elif kind == "tool.execution_complete" and call_id in calls:
                _replay(todos, calls.pop(call_id), data)
            elif _is_rewind(record):
                todos.problem = _REWOUND
        return todos


def _hunks(patch: str) -> str:
    """Returns the hunks of a patch, without an empty last line of context.

    Copilot counts the end of a file as one more, empty line, which `git apply` cannot find.
    """
    hunks = hunks_of(patch)
    start = hunks.rfind("\n@@") + 1
    last = _HUNK_HEADER.match(hunks, start)
    if not (last and hunks.endswith("\n \n")):
        return hunks
    header = f"@@ -{last[1]},{int(last[2]) - 1} +{last[3]},{int(last[4]) - 1} @@"
    return hunks[:start] + header + hunks[last.end() :].removesuffix(" \n")


def _is_rewind(record: Record) -> bool:
    return field(record.get("data"), "infoType", "") == "rewind"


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
