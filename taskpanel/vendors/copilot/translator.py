"""Makes events from the records of a Copilot session's events.jsonl."""

import re
from collections.abc import Iterator

from taskpanel.agents import events
from taskpanel.agents.events import AgentEvent, CallStarted, FileEdited
from taskpanel.agents.transcripts.diffs import CHANGES, EMPTY_FILE, hunks_of
from taskpanel.agents.transcripts.reading import Translator
from taskpanel.agents.transcripts.tools import ToolCall, Tools
from taskpanel.system.json_lines import Record, all_lines, parse_line
from taskpanel.system.records import brief, field, folder_field, iso_field, records_in, tokens_field
from taskpanel.vendors.copilot.todos import Todos, saved_todos

TOOLS: Tools = {
    "bash": ("run", "command"),
    "powershell": ("run", "command"),
    "create": ("write", "path"),
    "edit": ("edit", "path"),
    "apply_patch": ("edit", "input"),
    "view": ("read", "path"),
    "glob": ("find", "pattern"),
    "grep": ("search", "pattern"),
    "rg": ("search", "pattern"),
    "web_fetch": ("fetch", "url"),
    "skill": ("skill", "skill"),
    "task": ("delegate", "description"),
    "ask_user": ("ask", "message"),
    "exit_plan_mode": ("approve_plan", "summary"),
    "sql": ("keep_list", "query"),
    # The name of an MCP tool begins with its server's.
    "*-*": ("mcp", ""),
}
_SHELL_NOTE = re.compile(r"(?:\A|\n)<[^\n]*shellId: ([^\s>]+)([^\n]*)>\Z")
_EXIT_NOTE = re.compile(r" completed with exit code (\d{1,10})")
_HUNK_HEADER = re.compile(r"@@ -(\d+),(\d{1,9}) \+(\d+),(\d{1,9}) @@")
_STATEMENTS_RUN = re.compile(r"\nCompleted (\d{1,6}) statement")
_COUNTS = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens")
_REWOUND = "the session was rewound, which hides how its plan changed"
# Records of these kinds can come in long runs that give no event.
_ASIDES = ("session.mode", "session.context", "hook.", "subagent.", "system.")


class CopilotTranslator(Translator):
    plan_markers = (b'"sql"', b'"rewind"')
    info_markers = (b'"session.context_changed"', b'"session.resume"')

    _todos: Todos | None = None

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
                tool, given = field(data, "toolName", ""), data.get("arguments")
                arguments = given if isinstance(given, dict) else {"input": given}
                call = ToolCall(TOOLS, call_id, at, tool, arguments, self.info.cwd)
                self.open_calls[call_id] = call
                yield _with_choices(call)
            case "tool.execution_complete" if not data.get("isUserRequested"):
                yield from self._call_returned(data, at)
            case "subagent.started" if data.get("executionMode") == "background":
                self.notes["subagents"] = sorted({*self.notes.get("subagents", ()), call_id})
            case "subagent.completed" | "subagent.failed":
                yield from self._subagent_ended(key, call_id, at)
            case "session.resume":
                self._forget_calls()
                self._follow_context(data.get("context"))
            case "session.context_changed" if not record.get("agentId"):
                self._follow_context(data)
            case "session.info" if data.get("infoType") == "rewind" and not self.info.is_repeat:
                if re.search("restored [1-9]", field(data, "message", "")):
                    yield events.Rewound(key, at)
                # A rewind cuts the later records out of the file, but keeps what their SQL did.
                yield from self._plan(key, at, record, None)
            case "permission.requested":
                asked = field(data, "permissionRequest", Record())
                yield events.PermissionAsked(field(asked, "toolCallId", ""), at)
            case "permission.completed":
                if call_id in self.open_calls:
                    self.open_calls[call_id].started = at
                yield events.PermissionAnswered(call_id, at)
            case "session.usage_record":
                given, output, read, written = (tokens_field(data.get("usage"), k) for k in _COUNTS)
                tokens = events.Tokens(max(given - read - written, 0), output, read, written)
                yield events.TokensUsed(key, at, tokens)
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

    def _follow_context(self, context: object) -> None:
        if self.move_to(folder_field(context, "cwd")) or field(context, "branch", ""):
            self.note(branch=field(context, "branch", "") or None)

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
                yield from self._plan(call.id, at, data, call)
            elif call.action == "mcp":
                yield from call.results(at, data.get("success") is True)
            elif data.get("success") is True:
                yield from self._command(call, data, at)
                yield from _edits(call, data, at)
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

    def _command(self, call: ToolCall, data: Record, at: float) -> Iterator[events.CommandRan]:
        """Yields the event for a shell command that this call ran or reported on.

        A later call, such as `read_bash`, reports how a command in the background ended.
        """
        text = field(data.get("result"), "content", "")
        note = _SHELL_NOTE.search(text, max(len(text) - 1000, 0)) or _SHELL_NOTE.match(text)
        shell, output = (note[1], text[: note.start()]) if note else ("", text)
        code = field(data, "shellExecution", Record()).get("exitCode")
        if not isinstance(code, int):
            # When Copilot itself reads a shell that has ended, only its note has the code.
            is_shell = call.tool.endswith(("bash", "powershell"))
            exited = _EXIT_NOTE.fullmatch(note[2]) if note and is_shell else None
            code = int(exited[1]) if exited else None
        earlier = self.call_with_handle(shell)
        if call.action == "run":
            # A shell's id can be used again, and an earlier command must not get this result.
            if earlier:
                del self.open_calls[earlier.id]
            if code is None and shell:
                call.handle, self.open_calls[call.id] = shell, call
                yield call.left_running(at, output)
            else:
                is_cut = code is None or text.startswith("Output too large to read")
                yield call.ran(at, code, output, is_cut)
        elif earlier and code is not None:
            yield self.open_calls.pop(earlier.id).ran(at, code, output, is_cut=True)

    def _plan(
        self, key: str, at: float, result: Record, call: ToolCall | None
    ) -> Iterator[AgentEvent]:
        """Yields the plan if it changed by this call of `sql`, or with no call, by a rewind."""
        database = self.info.list.path.with_name("session.db")
        if not (call or database.exists()):
            return
        todos = self._todos = self._todos or self._todos_before(key)
        before = None if todos.problem else todos.steps()
        if call is None:
            todos.problem = _REWOUND
        elif result.get("success") is True:
            todos.run(call.target)
        elif counted := _STATEMENTS_RUN.search(field(result.get("error"), "message", "")):
            todos.run(call.target, int(counted[1]))
        steps = todos.steps()
        if todos.problem and (saved := saved_todos(database, at)):
            todos = self._todos = saved
            steps = saved.steps()
        if todos.problem:
            yield events.PlanUnreadable(key, at, todos.problem)
        elif steps != before:
            yield events.PlanSet(key, at, steps)

    def _todos_before(self, key: str) -> Todos:
        """Builds the todos as they were before the result or rewind with id `key`.

        A reading may begin in the middle of the file, so this runs all the earlier SQL.
        """
        earlier = CopilotTranslator(self.info, {})
        earlier._todos = Todos()
        for line in all_lines(self.info.list.path):
            if earlier.open_calls or any(marker in line for marker in self.plan_markers):
                record = parse_line(line)
                call_id = field(record.get("data"), "toolCallId", "")
                is_result = record.get("type") == "tool.execution_complete"
                if key == (call_id if is_result else record.get("id")):
                    break
                list(earlier.translate(record))
        return earlier._todos


def _edits(call: ToolCall, data: Record, at: float) -> Iterator[FileEdited]:
    """Yields the files that a call changed, each with the next of the result's diffs."""
    result = field(data, "result", Record())
    patches = iter(field(result, "detailedContent", "").split("\ndiff --git ")[1:])
    edits = (each for each in records_in(data, "fileEdits") if field(each, "path", ""))
    for edit in edits:
        patch, change = next(patches, ""), CHANGES.get(field(edit, "kind", ""), "updated")
        diff, moved_from = _hunks(patch, is_padded=call.tool == "apply_patch"), ""
        if change == "created" and "\nindex 0000000..0000000 1" in patch.partition("\n@@")[0]:
            # A move is listed as its new file and then its old one, and has one diff.
            change, moved_from = "updated", field(next(edits, None), "path", "")
            diff = diff.removeprefix(EMPTY_FILE)
        if call.tool == "create" and field(result, "content", "").endswith(" with 0 characters"):
            diff = EMPTY_FILE
        yield call.edited(at, edit["path"], diff, change, moved_from)


def _hunks(patch: str, is_padded: bool) -> str:
    """Returns the hunks of a patch, without an empty last line that the file does not have.

    Copilot counts the end of a file as one more, empty line of context, which `git apply` cannot
    find. With `is_padded`, a new or deleted file has that line too.
    """
    hunks = hunks_of(patch.rstrip("\n") + "\n")
    start = hunks.rfind("\n@@") + 1
    last, sign = _HUNK_HEADER.match(hunks, start), hunks[-2:-1]
    is_whole = is_padded and "/dev/null\n" in patch.partition("\n@@")[0]
    if not (last and hunks.endswith(f"\n{sign}\n") and (sign == " " or is_whole)):
        return hunks
    old, new = int(last[2]) - (sign != "+"), int(last[4]) - (sign != "-")
    return f"{hunks[:start]}@@ -{last[1]},{old} +{last[3]},{new} @@{hunks[last.end() : -2]}"


def _with_choices(call: ToolCall) -> CallStarted:
    options = field(call.arguments, "choices", list[object]())
    for question in field(call.arguments.get("requestedSchema"), "properties", Record()).values():
        options = options or field(question, "enum", list[object]())
    return call.event()._replace(options=tuple(map(str, options)))
