"""The records of a chat: one a line, or in the older format all in one JSON object."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from taskpanel.agents.logs import first_bytes
from taskpanel.agents.plans import Plan, step
from taskpanel.errors import Unreadable
from taskpanel.system.files import read_with
from taskpanel.system.records import field, iso_field
from taskpanel.vendors.gemini.places import is_plain_name

Record = dict[str, Any]

MAX_WHOLE_CHAT_BYTES = 64 * 2**20
PLAN_TOOL = "write_todos"
UNKNOWN_FORMAT = "not in a format that this version knows"

_HEADER_BYTES = 1024
_HEADER_FIELD = re.compile(rb'"(sessionId|startTime|kind)"\s*:\s*"([\w:.+-]+)"')


class Header(NamedTuple):
    session: str
    started: float
    is_subagent: bool


def notice(reason: object) -> str:
    return f"A Gemini CLI chat cannot be followed: {reason}"


def is_whole(chat: Path) -> bool:
    """Whether it has the older format, which is written anew at each change."""
    return chat.suffix == ".json"


def read_header(chat: Path) -> Header:
    """Raises Unreadable, or FileNotFoundError also for a chat that is still empty."""
    if not (head := first_bytes(chat, _HEADER_BYTES)):
        raise FileNotFoundError(chat)
    found = {key.decode(): value.decode() for key, value in _HEADER_FIELD.findall(head)[::-1]}
    if not is_plain_name(session := found.get("sessionId", "")):
        raise Unreadable(UNKNOWN_FORMAT)
    return Header(session, iso_field(found, "startTime") or 0.0, found.get("kind") == "subagent")


def whole_messages(chat: Path) -> list[Record]:
    """Raises FileNotFoundError or Unreadable."""
    try:
        whole = json.loads(read_with(_contents, chat))
    except (ValueError, RecursionError):
        raise Unreadable("invalid JSON") from None
    if not isinstance(whole, dict) or not isinstance(whole.get("messages"), list):
        raise Unreadable(UNKNOWN_FORMAT)
    return records_in(whole, "messages")


def _contents(descriptor: int, status: os.stat_result) -> bytes:
    if status.st_size > MAX_WHOLE_CHAT_BYTES:
        raise Unreadable(f"larger than {MAX_WHOLE_CHAT_BYTES >> 20} MiB")
    return os.read(descriptor, status.st_size)


def records_in(record: object, key: str) -> list[Record]:
    return [each for each in field(record, key, list[object]()) if isinstance(each, dict)]


def arguments(call: Record) -> Record:
    return field(call, "args", Record())


def text_of(message: Record) -> str:
    parts = records_in(message, "content")
    return field(message, "content", "") or "".join(field(part, "text", "") for part in parts)


def time_of(record: Record) -> float:
    """Of a message, its first writing. Of a call, its last change of status."""
    return iso_field(record, "timestamp") or 0.0


def successes(message: Record) -> Iterator[Record]:
    return (call for call in records_in(message, "toolCalls") if call.get("status") == "success")


def plan_of(call: Record) -> Plan | None:
    """None if a call of the plan tool has a shape that we do not know."""
    todos = arguments(call).get("todos")
    if not isinstance(todos, list) or not all(field(todo, "description", "") for todo in todos):
        return None
    return Plan([step(t["description"], field(t, "status", "")) for t in todos], time_of(call))
