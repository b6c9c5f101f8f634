"""Makes events from the entries of a Pi session."""

import os
import re
from collections.abc import Iterator
from typing import Any, TypedDict

from taskpanel.agents import events
from taskpanel.agents.diffs import hunks_of, whole_file_diff
from taskpanel.agents.events import Action, AgentEvent, CallStarted
from taskpanel.agents.reading import Translator
from taskpanel.system.json_lines import Record
from taskpanel.system.records import brief, field, iso_field, tokens_field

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
_EXIT_NOTE = re.compile(r"Command exited with code (\d{1,10})")


class _Entry(TypedDict, total=False):
    type: str
    id: str
    timestamp: str
    name: str
    message: dict[str, Any]


class PiTranslator(Translator):
    shape = _Entry

    def translate(self, record: Record) -> Iterator[AgentEvent]:
        at = iso_field(record, "timestamp") or self.written
        # An entry's id is short. With its time it is unique, and the same in a fork.
        key, message = f"{field(record, 'id', '')}@{at}", field(record, "message", Record())
        if record.get("type") == "session_info":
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
            yield events.TurnEnded(key, at, brief(field(message, "errorMessage", "")) or "an error")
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
        path = os.path.normpath(os.path.join(self.info.cwd or "", call.target))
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


def _blocks(message: Record, kind: str) -> list[object]:
    content = field(message, "content", list[object]())
    return [block for block in content if field(block, "type", "") == kind]


def _text(message: Record) -> str:
    parts = (field(block, "text", "") for block in _blocks(message, "text"))
    return field(message, "content", "") or "\n\n".join(parts)
