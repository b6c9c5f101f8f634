"""Makes events from the entries of a Pi session."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypedDict

from taskpanel.agents import events
from taskpanel.agents.events import Action, AgentEvent, CallStarted, TranscriptInfo
from taskpanel.agents.transcripts.diffs import hunks_of, whole_file_diff
from taskpanel.agents.transcripts.reading import Translator
from taskpanel.system.json_lines import Record
from taskpanel.system.records import brief, field, iso_field, records_in, tokens_field

# Each tool's action, and the argument that holds its target.
_TOOLS: dict[str, tuple[Action, str]] = {
    "bash": ("run", "command"),
    "powershell": ("run", "command"),
    "edit": ("edit", "path"),
    "write": ("write", "path"),
    "read": ("read", "path"),
    "ls": ("list", "path"),
    "find": ("find", "pattern"),
    "grep": ("search", "pattern"),
}
_TOKEN_KEYS = ("input", "output", "cacheRead", "cacheWrite")
_ASIDES = ("model_change", "thinking_level_change", "label", "custom", "custom_message")
_EXIT_NOTE = re.compile(r"Command exited with code (\d{1,10})")


class _Entry(TypedDict, total=False):
    type: str
    id: str
    timestamp: str
    name: str
    targetId: str
    message: dict[str, Any]


class PiTranslator(Translator):
    shape = _Entry

    def __init__(self, info: TranscriptInfo, notes: dict[str, Any]) -> None:
        super().__init__(info, notes)
        self._failure: events.TurnEnded | None = None
        """The `TurnEnded` event of the last failed request, which Pi may yet retry."""

    def is_aside(self, record: Record) -> bool:
        is_users_command = field(record.get("message"), "role", "") == "bashExecution"
        return is_users_command or record.get("type") in _ASIDES

    def translate(self, record: Record) -> Iterator[AgentEvent]:
        at = iso_field(record, "timestamp") or self.written
        # An entry's id is short. With its time it is unique, and the same in a fork.
        key, message = f"{field(record, 'id', '')}@{at}", field(record, "message", Record())
        self.note_whether_copied(at)
        if record.get("type") == "context_edit":
            # Pi takes a failed reply out of the context when it is going to try again.
            if self._failure and self._failure.id.startswith(f"{record.get('targetId')}@"):
                yield self._failure._replace(may_go_on=True)
        elif record.get("type") == "session_info":
            self.info = self.info._replace(name=brief(field(record, "name", "")) or None)
        elif message.get("role") == "user":
            yield events.Prompted(key, at, _text(message))
        elif message.get("role") == "assistant":
            yield from self._reply(key, at, message)
        elif message.get("role") == "toolResult":
            call_id = field(message, "toolCallId", "")
            if call_id in self.open_calls:
                call, content = self.open_calls.pop(call_id)
                yield from self._results(call, content, message, at)
            yield events.CallEnded(call_id, at)

    def _reply(self, key: str, at: float, message: Record) -> Iterator[AgentEvent]:
        tokens = events.Tokens(*(tokens_field(message.get("usage"), each) for each in _TOKEN_KEYS))
        yield events.TokensUsed(key, at, tokens)
        if (text := _text(message)).strip():
            yield events.Said(key, at, text)
        reason, calls = message.get("stopReason"), _blocks(message, "toolCall")
        if reason == "error":
            error = brief(field(message, "errorMessage", "")) or "an error"
            self._failure = events.TurnEnded(key, at, error)
            yield self._failure
        elif reason == "aborted" or not calls:
            yield events.TurnEnded(key, at, is_interrupted=reason == "aborted")
        else:
            for block in calls:
                tool, arguments = field(block, "name", ""), field(block, "arguments", Record())
                action, name = _TOOLS.get(tool, ("other", ""))
                target = field(arguments, name, "")
                call = CallStarted(field(block, "id", ""), at, action, target, tool, reply=key)
                self.open_calls[call.id] = call, field(arguments, "content", "")
                yield call

    def _results(
        self, call: CallStarted, content: str, result: Record, at: float
    ) -> Iterator[AgentEvent]:
        details, has_succeeded = field(result, "details", Record()), result.get("isError") is False
        path = _absolute(call.target, self.info.cwd)
        if call.action == "run":
            output, code = _text(result), 0 if has_succeeded else None
            before, _, last = output.rpartition("\n")
            if not has_succeeded and (note := _EXIT_NOTE.fullmatch(last)):
                output, code = before, int(note[1])
            output = "" if output.strip() == "(no output)" else output
            is_cut = bool(details.get("truncation")) or "\n[Showing " in output
            yield events.CommandRan(
                call.id, at, call.target, code, output, call.at, self.info.cwd, is_cut
            )
        elif has_succeeded and call.action == "edit":
            yield events.FileEdited(call.id, at, path, hunks_of(field(details, "patch", "")))
        elif has_succeeded and call.action == "write":
            # Pi does not record what the file held before.
            yield events.FileEdited(call.id, at, path, whole_file_diff(content), "created")


def _absolute(path: str, cwd: Path | None) -> str:
    """Returns a tool's path as an absolute one. Pi also accepts a leading `@` or `~/`."""
    path = path.removeprefix("@")
    if path.startswith("~/"):
        path = os.path.expanduser("~") + path[1:]
    return os.path.normpath(os.path.join(cwd or "", path))


def _blocks(message: Record, kind: str) -> list[Record]:
    return [block for block in records_in(message, "content") if block.get("type") == kind]


def _text(message: Record) -> str:
    parts = (field(block, "text", "") for block in _blocks(message, "text"))
    return field(message, "content", "") or "\n\n".join(parts)
