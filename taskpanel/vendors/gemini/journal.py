"""What chats tell history."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from taskpanel.agents.events import (
    AgentEvent,
    Batch,
    Cursor,
    FileEdited,
    PlanSet,
    TaskChanged,
    Tokens,
    TokensUsed,
    Transcript,
    TranscriptInfo,
)
from taskpanel.agents.passages import stretches
from taskpanel.errors import Unreadable
from taskpanel.system.files import entries
from taskpanel.system.git import checkout_of
from taskpanel.system.records import field, tokens_field
from taskpanel.vendors.gemini import chat, places
from taskpanel.vendors.gemini.chat import Record
from taskpanel.vendors.gemini.tracker import created_id, ledger_fields

_MARKERS = (b'"gemini"',)
# A message's type comes right after its id and time.
_MARKER_REACH = 256


def transcripts(home: Path) -> Iterable[Transcript]:
    found: dict[str, Transcript] = {}
    for shelf in places.shelves(home):
        chats = shelf / places.CHATS
        for folder in (chats, *(chats / name for name in entries(chats) if "." not in name)):
            for name in places.chats_among(entries(folder)):
                with suppress(OSError):
                    status = os.stat(path := folder / name)
                    # The same when a chat is copied to a new shelf or to the new format.
                    key = f"{places.KIND}:{name.rpartition('.')[0]}"
                    if key not in found or found[key].updated < status.st_mtime:
                        stamp = f"{status.st_size}:{status.st_mtime_ns}"
                        found[key] = Transcript(key, path, stamp, status.st_size, status.st_mtime)
    return found.values()


def passages(transcript: Transcript, cursor: Cursor | None) -> Iterator[Batch]:
    path, cursor = transcript.path, cursor or {}
    try:
        header = chat.read_header(path)
        messages = chat.whole_messages(path) if chat.is_whole(path) else None
    except (FileNotFoundError, Unreadable):
        return
    is_nested = path.parent.name != places.CHATS
    shelf = path.parents[2 if is_nested else 1]
    session = path.parent.name if is_nested else header.session
    cwd = places.folder_of(shelf)
    leads = places.chat_names(shelf, session) if is_nested else []
    ref = places.list_ref(session, shelf / places.CHATS / leads[-1] if leads else path, shelf)
    speaker = TranscriptInfo(places.KIND, session, ref, project=cwd and checkout_of(cwd).project)
    teller = _Teller(cursor, cwd, has_own_plan=not header.is_subagent)
    if messages is not None:
        # The last message still gains calls. After a rewind it is gone, and all is told again.
        start = next((n for n, m in enumerate(messages) if m.get("id") == teller.message), 0)
        told = teller.tell(messages[start:])
        yield Batch(speaker, told, teller.note(), transcript.size)
        return
    for stretch in stretches(path, cursor, _MARKERS, _MARKER_REACH):
        if stretch.restarted:
            teller = _Teller({}, cwd, has_own_plan=not header.is_subagent)
        told = teller.tell(line.record() for line in stretch.lines)
        yield Batch(speaker, told, stretch.place | teller.note(), stretch.consumed)


class _Teller:
    """Tells each thing once, though a message is written again, whole, at each change."""

    def __init__(self, cursor: Cursor, cwd: Path | None, has_own_plan: bool) -> None:
        self.message: str | None = cursor.get("message")
        self._told: set[str] = set(cursor.get("told", ()))
        self._cwd, self._has_own_plan = cwd, has_own_plan

    def note(self) -> Cursor:
        return {"message": self.message, "told": sorted(self._told)}

    def tell(self, messages: Iterable[Record]) -> list[AgentEvent]:
        found: list[AgentEvent | None] = []
        for message in messages:
            if message.get("type") != "gemini" or not (own_id := field(message, "id", "")):
                continue
            if own_id != self.message:
                self.message, self._told = own_id, set()
            key = f"{places.KIND}:{own_id}"
            if (usage := field(message, "tokens", Record())) and self._is_new(key):
                found.append(TokensUsed(key, chat.time_of(message), _tokens(usage)))
            for index, call in enumerate(chat.records_in(message, "toolCalls")):
                if call.get("status") == "success" and self._is_new(f"{key}:{index}"):
                    found.append(self._entry(f"{key}:{index}", call))
        return [entry for entry in found if entry and entry.at]

    def _is_new(self, key: str) -> bool:
        is_new = key not in self._told
        self._told.add(key)
        return is_new

    def _entry(self, key: str, call: Record) -> AgentEvent | None:
        name, given, at = call.get("name"), chat.arguments(call), chat.time_of(call)
        if name == chat.PLAN_TOOL and self._has_own_plan and (plan := chat.plan_of(call)):
            return PlanSet(key, at, plan.steps)
        if name in ("write_file", "replace"):
            path = field(call.get("resultDisplay"), "filePath", field(given, "file_path", ""))
            return FileEdited(key, at, os.path.join(self._cwd or "", path)) if path else None
        fields: dict[str, Any]
        if new_id := created_id(call):
            task_id, fields = new_id, {"status": "pending", **ledger_fields(given)}
        elif name == "tracker_update_task":
            task_id, fields = field(given, "id", ""), ledger_fields(given)
        elif name == "tracker_add_dependency":
            task_id = field(given, "taskId", "")
            fields = {"blockedBy": [field(given, "dependencyId", "")]}
        else:
            return None
        return TaskChanged(key, at, task_id, fields, is_new=bool(new_id)) if task_id else None


def _tokens(usage: Record) -> Tokens:
    def count(*keys: str) -> int:
        return sum(tokens_field(usage, key) for key in keys)

    fresh = max(count("input", "tool") - count("cached"), 0)
    return Tokens(fresh, count("output", "thoughts"), count("cached"))
