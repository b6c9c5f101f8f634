"""A rollout's lines. What kind one is stands at its start, so most are never parsed."""

import re
from typing import Any

from taskpanel.agents.logs import LogLine
from taskpanel.system.records import field, iso_field

HEAD_BYTES = 512
CALLS = ("function_call", "custom_tool_call")
OUTPUTS = ("function_call_output", "custom_tool_call_output")
TURN_STARTS = ("task_started", "turn_started")
TURN_ENDS = ("task_complete", "turn_complete", "turn_aborted")

_KIND = re.compile(rb'"type": ?"(?!response_item"|event_msg")(\w+)"')
_TIME = re.compile(rb'"timestamp": ?"([ -!#-~]+)"')
_CALL_ID = re.compile(rb'"call_id": ?"([ -!#-~]+)"')


def kind_of(line: LogLine) -> str:
    """The type of its payload, or else its own."""
    return kind_at(line.data, 0, len(line.data))


def kind_at(data: bytes, start: int, stop: int) -> str:
    found = _KIND.search(data, start, min(stop, start + HEAD_BYTES))
    return found[1].decode() if found else ""


def time_of(line: LogLine) -> float | None:
    found = _TIME.search(line.data, 0, 80)
    return iso_field({"at": found[1].decode()}, "at") if found else None


def call_id_of(line: LogLine) -> str:
    found = _CALL_ID.search(line.data)
    return found[1].decode() if found else ""


def payload_of(line: LogLine) -> dict[str, Any]:
    """In files of mid-2025 the line is the item itself."""
    record = line.record()
    return field(record, "payload", record)


def arguments_of(call: dict[str, Any]) -> dict[str, Any]:
    return json_object(field(call, "arguments", ""))


def json_object(text: str) -> dict[str, Any]:
    return LogLine(0, text.encode(errors="surrogatepass"), False).record()


def output_of(line: LogLine) -> str:
    output = payload_of(line).get("output")
    if isinstance(output, list):
        return "\n".join(field(part, "text", "") for part in output)
    return output if isinstance(output, str) else field(output, "content", "")
