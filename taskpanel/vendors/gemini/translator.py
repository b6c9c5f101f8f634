"""Turns the records of a Gemini CLI chat into events.

Gemini writes a reply again, whole, each time that one of its calls changes. The translator's
notes say how much of the latest reply has already given events.
"""

import re
from collections.abc import Iterator
from contextlib import suppress

from taskpanel.agents import events
from taskpanel.agents.events import AgentEvent, TaskChanged, TurnEnded
from taskpanel.agents.transcripts.diffs import EMPTY_FILE, hunks_of
from taskpanel.agents.transcripts.plans import step
from taskpanel.agents.transcripts.reading import Translator
from taskpanel.agents.transcripts.tools import ToolCall, Tools
from taskpanel.errors import Unreadable
from taskpanel.system import records
from taskpanel.system.json_lines import Record, all_lines, parse_line
from taskpanel.system.records import brief, field, iso_field, records_in, text_in, tokens_field
from taskpanel.vendors.gemini.tracker import UNKNOWN_FORMAT, ledger_fields

SESSION_CONTEXT = "<session_context>"
# This ends the id of a turn's end that is only inferred from a notice, and so may be wrong.
DOUBTFUL = ":doubtful"

# Gemini writes these in the user's name.
_OWN_MESSAGES = (SESSION_CONTEXT, "System: ")
_USERS_COMMAND = "I ran the following shell command:"
_SUMMARY = "<state_snapshot>"
_AFTER_SUMMARY = "Got it. Thanks for the additional context!"
_COMPRESSED = "Context compressed"
_CANCELLED = ("Request cancelled", "User cancelled")
_API_ERROR = "[API Error: "
_ENDED = ("success", "error", "cancelled")
_NEW_TASK = re.compile(r"Created task (\w+)")

TOOLS: Tools = {
    "run_shell_command": ("run", "command"),
    "write_file": ("write", "file_path"),
    "replace": ("edit", "file_path"),
    "read_file": ("read", "file_path"),
    "list_directory": ("list", "dir_path"),
    "glob": ("find", "pattern"),
    "grep_search": ("search", "pattern"),
    "search_file_content": ("search", "pattern"),
    "google_web_search": ("search", "query"),
    "web_fetch": ("fetch", "prompt"),
    "activate_skill": ("skill", "name"),
    "invoke_agent": ("delegate", "prompt"),
    "ask_user": ("ask", ""),
    "exit_plan_mode": ("approve_plan", ""),
    "write_todos": ("keep_list", ""),
    "tracker_*": ("keep_list", ""),
    "mcp_*": ("mcp", ""),
}


class ChatTranslator(Translator):
    # Prompts, stops and patches are read too, because they distinguish Esc from `/rewind`.
    plan_markers = (
        *(b'"write_todos"', b'"tracker_', b'"$rewindTo"', b'"$patch"', b'"text":'),
        *(text.encode() for text in (*_CANCELLED, _API_ERROR)),
    )

    def translate(self, record: Record) -> Iterator[AgentEvent]:
        if "$rewindTo" in record or "$patch" in record:
            self.notes.pop("is_copying", None)
            yield from self._rewind(field(record, "$rewindTo", ""))
        elif at := iso_field(record, "timestamp"):
            key = f"gemini:{field(record, 'id', '') or at}"
            self.notes["last_at"] = max(at, self.notes.get("last_at", 0.0))
            match record.get("type"):
                case "gemini":
                    yield from self._reply(key, at, record)
                case "user" if not self.notes.get("is_copying"):
                    yield from self._user_message(key, at, record)
                case "info" | "warning" | "error":
                    yield from self._remark(key, at, text_in(record, separator=""))

    def is_aside(self, record: Record) -> bool:
        # A compression copies many messages at once, and `$set` follows each of them.
        return "$set" in record or bool(self.notes.get("is_copying"))

    def _user_message(self, key: str, at: float, message: Record) -> Iterator[AgentEvent]:
        text = text_in(message, separator="")
        if not text:
            # It carries the results, so no call of the last reply is still open.
            for call_id in self.notes.pop("open", ()):
                yield events.CallEnded(call_id, at)
        elif text.startswith(_USERS_COMMAND):
            yield self._end(key, at)
        elif not text.startswith(_OWN_MESSAGES) and _SUMMARY not in text:
            self.notes |= {"is_in_turn": True, "will_roll_back": False, "open": []}
            # With `@file`, the content has the file too, and this field has what was typed.
            yield events.Prompted(key, at, text_in(message, "displayContent", "") or text)

    def _remark(self, key: str, at: float, text: str) -> Iterator[AgentEvent]:
        awaits_model = self.notes.get("is_in_turn") and not self.notes.get("open")
        if text.startswith((_API_ERROR, *_CANCELLED)):
            self.notes |= {"stopped": at, "will_roll_back": True}
            error = _api_error(text) if text.startswith(_API_ERROR) else None
            yield self._end(key, at)._replace(error=error, is_interrupted=not error)
        elif awaits_model and not text.startswith(_COMPRESSED):
            # A remark on a loop or a full context ends the turn, but others do not.
            yield self._end(key + DOUBTFUL, at)

    def _end(self, key: str, at: float) -> TurnEnded:
        self.notes["is_in_turn"] = False
        return TurnEnded(key, at)

    def _rewind(self, message_id: str) -> Iterator[AgentEvent]:
        # After Esc or an error, Gemini takes the prompt out of the chat, but keeps its plan.
        is_roll_back = self.notes.pop("will_roll_back", False)
        if is_roll_back or not message_id or self.info.is_subagent:
            return
        # A rewind is rare and may go back any distance, so the whole chat is searched.
        since, wanted = None, message_id.encode(errors="replace")
        with suppress(FileNotFoundError, Unreadable):
            found = (parse_line(line) for line in all_lines(self.info.list.path) if wanted in line)
            message = next((each for each in found if each.get("id") == message_id), None)
            since = iso_field(message, "timestamp")
        if since:
            yield events.Undone(f"gemini:{message_id}", since, since)
            if since < self.notes.get("edited_at", 0.0):
                # A rewind has no time, but it came after all that we have read.
                yield events.Rewound(f"gemini:{message_id}", self.notes["last_at"] + 0.001)

    def _reply(self, key: str, at: float, message: Record) -> Iterator[AgentEvent]:
        calls, usage = records_in(message, "toolCalls"), field(message, "tokens", Record())
        if isinstance(message.get("content"), list) and not (calls or usage):
            # Gemini made this one up to repair or compress the history. No model said it.
            if text_in(message, separator="") == _AFTER_SUMMARY:
                # Copies of the kept messages follow, under new ids, until a `$patch` record.
                self.notes["is_copying"] = True
            return
        self.notes.pop("is_copying", None)
        if key != self.notes.get("reply"):
            self.notes |= {"reply": key, "told": [], "open": []}
        # A reply that Esc cut short is written after the stop, and must not reopen the turn.
        is_current = at > self.notes.get("stopped", 0.0)
        if usage and self._is_new("tokens"):
            yield events.TokensUsed(key, at, _tokens(usage))
        if (text := text_in(message, separator="").strip()) and is_current and self._is_new("text"):
            yield events.Said(key, at, text)
            if not calls:
                yield self._end(key, at)
        for index, call in enumerate(calls):
            call_id, has_ended = f"{key}:{index}", call.get("status") in _ENDED
            changed = iso_field(call, "timestamp") or at
            self.notes["last_at"] = max(changed, self.notes["last_at"])
            name, given = field(call, "name", ""), field(call, "args", Record())
            made = ToolCall(TOOLS, call_id, at, name, given, self.info.cwd)
            if is_current and self._is_new(f"start {index}"):
                self.notes["is_in_turn"] = True
                self.notes.setdefault("open", []).append(call_id)
                yield made.event(may_ask=True, reply=key)._replace(at=at if has_ended else changed)
            if has_ended and self._is_new(f"end {index}"):
                self.notes["open"] = [n for n in self.notes.get("open", ()) if n != call_id]
                yield from self._result(made, call, changed)
                yield events.CallEnded(call_id, changed)
        was_refused = calls and all(call.get("status") == "cancelled" for call in calls)
        if was_refused and is_current and self._is_new("refusal"):
            ended = max(iso_field(call, "timestamp") or at for call in calls)
            yield self._end(f"{key}:refused", ended)._replace(is_interrupted=True)

    def _is_new(self, part: str) -> bool:
        """Returns whether this part of the latest reply is new, and remembers it as handled."""
        if is_new := part not in self.notes["told"]:
            self.notes["told"].append(part)
        return is_new

    def _result(self, call: ToolCall, record: Record, at: float) -> Iterator[AgentEvent]:
        given, has_succeeded = call.arguments, record.get("status") == "success"
        if call.action == "mcp" or not has_succeeded:
            yield from call.results(at, has_succeeded)
        elif call.action == "run" and call.target:
            call.cwd = records.folder_field(given, "dir_path", call.cwd) or call.cwd
            is_left = "Command moved to background" in _response(record)[:100]
            yield call.left_running(at) if is_left else call.ran(at, *_shell_result(record))
        elif call.action in ("edit", "write"):
            shown = field(record, "resultDisplay", Record())
            if path := field(shown, "filePath", "") or call.target:
                diff, is_new = hunks_of(field(shown, "fileDiff", "")), shown.get("isNewFile")
                if is_new and shown.get("newContent") == "":
                    diff = EMPTY_FILE
                self.notes["edited_at"] = at
                yield call.edited(at, path, diff, "created" if is_new else "updated")
        elif call.tool == "write_todos" and not self.info.is_subagent:
            yield _plan(call.id, at, given.get("todos"))
        elif call.tool == "tracker_create_task" and (new := _NEW_TASK.search(_response(record))):
            fields = {"status": "pending", **ledger_fields(given)}
            yield TaskChanged(call.id, at, new[1], fields, is_new=True)
        elif call.tool == "tracker_update_task" and (task_id := field(given, "id", "")):
            yield TaskChanged(call.id, at, task_id, ledger_fields(given))
        elif call.tool == "tracker_add_dependency" and (task_id := field(given, "taskId", "")):
            blocker = field(given, "dependencyId", "")
            yield TaskChanged(call.id, at, task_id, {"blockedBy": [blocker]})


def _api_error(text: str) -> str:
    """Returns an API error's code and status if it has them. Its full text may be a whole page."""
    answer = text.removeprefix(_API_ERROR).rpartition("]")[0] or text
    error = parse_line(answer).get("error")
    code, status = field(error, "code", 0), field(error, "status", "")
    return brief(f"{code} {status}" if code else answer) or "API error"


def _tokens(usage: Record) -> events.Tokens:
    keys = ("input", "tool", "cached", "output", "thoughts")
    given, tool, cached, output, thoughts = (tokens_field(usage, key) for key in keys)
    return events.Tokens(max(given + tool - cached, 0), output + thoughts, cached)


def _response(call: Record) -> str:
    """Returns the call's output as Gemini sent it to the model."""
    responses = (field(part, "functionResponse", Record()) for part in records_in(call, "result"))
    return next((field(each.get("response"), "output", "") for each in responses if each), "")


def _shell_result(call: Record) -> tuple[int | None, str, bool]:
    """Returns a command's exit code, its output, and whether Gemini cut that output.

    The response is `Output: …` and then lines such as `Exit Code: 1`, of which success has none.
    """
    text, shown = _response(call), field(call, "resultDisplay", "")
    if is_cut := text.startswith("Output too large."):
        text = text.partition("\n")[2]
    text = text.removeprefix("<untrusted_context>\n").removesuffix("\n</untrusted_context>")
    text, has_ended = _without_last_line(text, "Process Group PGID: ")
    if not (has_ended and text.startswith("Output: ")):
        # It was stopped, or a model summed its output up.
        return None, shown, True
    text, _ = _without_last_line(text.removeprefix("Output: "), "Background PIDs: ")
    if text == shown:
        # The user saw all of it, so a last line like `Exit Code: 1` is the command's own.
        return 0, text, False
    text, signal = _without_last_line(text, "Signal: ")
    text, code = _without_last_line(text, "Exit Code: ")
    has_no_code = not code and (signal or text.startswith(f"{shown or '(empty)'}\nError: "))
    exit_code = int(code or 0) if not has_no_code and re.fullmatch(r"(-?\d{1,10})?", code) else None
    is_cut = is_cut or "[GEMINI_CLI_WARNING: Output truncated" in text
    return exit_code, "" if text == "(empty)" else text, is_cut


def _without_last_line(text: str, label: str) -> tuple[str, str]:
    """Returns the text without a last line that begins with `label`, and that line's value."""
    rest, _, last = text.rpartition("\n")
    return (rest, last.removeprefix(label)) if rest and last.startswith(label) else (text, "")


def _plan(key: str, at: float, todos: object) -> AgentEvent:
    if not isinstance(todos, list) or not all(field(todo, "description", "") for todo in todos):
        return events.PlanUnreadable(key, at, f"the newest plan is {UNKNOWN_FORMAT}")
    steps = [step(todo["description"], field(todo, "status", "")) for todo in todos]
    return events.PlanSet(key, at, steps)
