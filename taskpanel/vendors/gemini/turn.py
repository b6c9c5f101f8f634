"""What the end of a chat says of the turn."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from taskpanel.agents.logs import GLANCE_BYTES, LogTail, Unseen
from taskpanel.errors import Unreadable
from taskpanel.system.files import Signature, read_with, signature
from taskpanel.system.records import brief, field
from taskpanel.vendors.gemini import chat
from taskpanel.vendors.gemini.chat import Header, Record
from taskpanel.vendors.gemini.todos import PLAN_MARKER

Phase = Literal["thinking", "calling", "replied", "stopped", "cancelled", "unclear"]

_PROMPT_MARKER = b'"type":"user","content":[{"text"'
_PREAMBLE = "<session_context>"
_CANCELLED = ("Request cancelled", "User cancelled")
_API_ERROR = "[API Error: "
_FINISHED = ("success", "error", "cancelled")
_HTTP_STATUS = re.compile(r'"code": ?(\d+),\s*"status": ?"([^"]*)"')


class Turn(NamedTuple):
    phase: Phase = "stopped"
    at: float = 0.0
    calls: tuple[Record, ...] = ()
    """Those that have not ended."""
    error: str | None = None


def _is_prompt(message: Record) -> bool:
    text = chat.text_of(message) if message.get("type") == "user" else ""
    return bool(text) and not text.startswith(_PREAMBLE)


def _is_cancellation(message: Record) -> bool:
    return message.get("type") == "info" and chat.text_of(message).startswith(_CANCELLED)


def _stop_during(reply: Record, earlier: Iterable[Record], before: Turn) -> Turn | None:
    """Calls that Esc cut short, or that ended in spite of it, are written after its note."""
    for record in earlier:
        if _is_cancellation(record):
            before = Turn("cancelled", chat.time_of(record))
            break
        if record.get("type") in ("gemini", "user"):
            return None
    return before if before.phase == "cancelled" and before.at >= chat.time_of(reply) else None


def _error_in(text: str) -> str:
    """The server's answer may be a whole page, of which the status says enough."""
    status = _HTTP_STATUS.search(text)
    return brief(" ".join(status.groups()) if status else text[len(_API_ERROR) :].rstrip("]"))


def _reply(message: Record, is_answered: bool) -> Turn:
    calls = chat.records_in(message, "toolCalls")
    at = max(map(chat.time_of, [message, *calls]))
    if calls and all(call.get("status") == "cancelled" for call in calls):
        return Turn("stopped", at)
    if not is_answered and (running := [c for c in calls if c.get("status") not in _FINISHED]):
        return Turn("calling", at, tuple(running))
    return Turn("thinking" if calls or is_answered or not chat.text_of(message) else "replied", at)


def last_turn(newest_first: Iterable[Record], before: Turn, written: float) -> Turn:
    """`before` is what the records before these said."""
    is_answered = has_remark = False
    turn, records = before, iter(newest_first)
    for record in records:
        kind, text, at = record.get("type"), chat.text_of(record), chat.time_of(record)
        if "$rewindTo" in record or "sessionId" in field(record, "$set", Record()):
            # Rewound or resumed. Neither record has a time of its own.
            return Turn("stopped", written)
        if kind == "error" and text.startswith(_API_ERROR):
            return Turn("stopped", at, error=_error_in(text))
        if _is_cancellation(record):
            return Turn("cancelled", at)
        if kind == "gemini" or _is_prompt(record):
            turn = _reply(record, is_answered) if kind == "gemini" else Turn("thinking", at)
            if "toolCalls" in record and (stop := _stop_during(record, records, before)):
                return stop
            break
        is_answered |= kind == "user" and not text
        has_remark |= kind in ("info", "warning", "error")
    else:
        if is_answered and turn.phase == "calling":
            turn = Turn("thinking", turn.at)
    # A remark, as of a loop or a full context, may have ended the turn.
    return turn._replace(phase="unclear") if has_remark and turn.phase == "thinking" else turn


class ChatEnd:
    """Follows one chat. What cannot be read just now leaves things as they were."""

    def __init__(self, path: Path, header: Header) -> None:
        self.path, self.header = path, header
        self.turn = Turn(at=header.started)
        self.prompted: float | None = None
        self.has_planned = False
        self._tail = LogTail(path)
        self._signature: Signature | None = None

    def catch_up(self) -> None:
        with suppress(FileNotFoundError, Unreadable):
            if chat.is_whole(self.path):
                read_with(self._from_whole, self.path)
            else:
                self._tail.read(self._from_lines)

    def _from_lines(self, unseen: Unseen) -> None:
        def records(marker: bytes) -> Iterable[Record]:
            return (line.record() for line in unseen.newest_first(marker, GLANCE_BYTES))

        self.turn = last_turn(records(b""), self.turn, unseen.written)
        self._note(records(_PROMPT_MARKER), records(PLAN_MARKER))

    def _from_whole(self, _: int, status: os.stat_result) -> None:
        if signature(status) != self._signature:
            messages = chat.whole_messages(self.path)[::-1]
            self._signature = signature(status)
            self.turn = last_turn(messages, Turn(at=self.header.started), status.st_mtime)
            self._note(messages, messages)

    def _note(self, prompts: Iterable[Record], replies: Iterable[Record]) -> None:
        self.prompted = next(map(chat.time_of, filter(_is_prompt, prompts)), self.prompted)
        self.has_planned = self.has_planned or any(
            call.get("name") == chat.PLAN_TOOL for each in replies for call in chat.successes(each)
        )
