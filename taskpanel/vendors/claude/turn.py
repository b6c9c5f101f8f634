"""Where a conversation stands, from the last records of its transcript."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from taskpanel.agents.logs import MAX_LINE_BYTES, LogTail, Unseen
from taskpanel.agents.model import State
from taskpanel.errors import Unreadable
from taskpanel.system.records import brief, field, iso_field
from taskpanel.vendors.claude.calls import Call, call_from
from taskpanel.vendors.claude.transcripts import branch_in

_MOST_LINES = 500
# One line can be tens of megabytes.
_REACH = 128 * 2**20
# What the terminal adds to the transcript for a command such as /model is no prompt.
_NO_PROMPT = ("<command-", "<local-command-", "<bash-")

Record = dict[str, Any]


def _role(record: Record) -> str:
    """A line that was cut short can have lost its `type`."""
    return field(record, "type", "") or field(record.get("message"), "role", "")


def _blocks(record: Record) -> list[object]:
    message = record.get("message")
    text = field(message, "content", "")
    return [{"type": "text", "text": text}] if text else field(message, "content", [])


def _prompt_in(record: Record) -> str | None:
    if _role(record) != "user" or record.get("isMeta") or record.get("isCompactSummary"):
        return None
    blocks = _blocks(record)
    if not blocks or any(field(block, "type", "") == "tool_result" for block in blocks):
        return None
    text = field(blocks[0], "text", "")
    return None if text.startswith(_NO_PROMPT) else text


class Turn:
    """It keeps the open calls in a few words each, and no prompt or reply."""

    def __init__(self, path: Path, cwd: Path, *, is_subagent: bool = False) -> None:
        self.tail = LogTail(path)
        self.written = 0.0
        self.prompted: float | None = None
        self.branch: str | None = None
        self.title: str | None = None
        self._cwd, self._is_subagent = str(cwd), is_subagent
        self._begin(None)

    def _begin(self, at: float | None) -> None:
        self.open_calls: dict[str, Call] = {}
        self.last_call: Call | None = None
        self.last_at = at
        self.has_ended = False
        self.error: str | None = None
        self._reply = ""

    @property
    def state(self) -> State:
        """A permission prompt looks like a running tool, and Esc can leave a prompt last."""
        if self.has_ended:
            return "idle"
        if any(call.always_asks for call in self.open_calls.values()):
            return "waiting"
        return "working" if self.last_call and not self.open_calls else "unknown"

    @property
    def activity(self) -> str | None:
        """The last call stands while the model thinks, or the line would blink."""
        call = next(iter(self.open_calls.values()), self.last_call)
        return call.activity if call and not self.has_ended else None

    def read(self, *, back_to_prompt: bool = False, is_idle: bool = False) -> bool:
        """False if there is no such transcript."""
        reach = MAX_LINE_BYTES if is_idle else _REACH
        with suppress(FileNotFoundError, Unreadable):
            self.tail.read(lambda unseen: self._take(unseen, reach, back_to_prompt))
            return True
        return False

    def _take(self, unseen: Unseen, reach: int, back_to_prompt: bool) -> None:
        self.written = unseen.written
        if unseen.restarted:
            self._begin(None)
        records: list[Record] = []
        replies: set[str] = set()
        for count, line in enumerate(unseen.newest_first(reach=reach)):
            if count == _MOST_LINES:
                break
            data = line.data
            if b'"message"' in data or b'"turn_duration"' in data or b'"customTitle"' in data:
                record = line.record()
                if record.get("isSidechain") and not self._is_subagent:
                    continue
                records.append(record)
                if _role(record) == "assistant":
                    replies.add(field(record.get("message"), "id", ""))
                # Only the last reply can have open calls.
                if _prompt_in(record) is not None or (len(replies) > 1 and not back_to_prompt):
                    break
        for record in reversed(records):
            self._fold(record, iso_field(record, "timestamp") or unseen.written)

    def _fold(self, record: Record, at: float) -> None:
        role = _role(record)
        if "gitBranch" in record:
            self.branch = branch_in(record)
        if role == "custom-title":
            self.title = field(record, "customTitle", "") or None
        elif role == "system" and record.get("subtype") == "turn_duration":
            self._end(at)
        elif role == "assistant":
            self._take_reply(record, at)
        elif (prompt := _prompt_in(record)) is not None:
            self._begin(at)
            if prompt.startswith("[Request interrupted"):
                self._end(at)
            else:
                self.prompted = at
        elif role == "user":
            # A result only closes its call: older agents can write it after the next reply.
            for block in _blocks(record):
                self.open_calls.pop(field(block, "tool_use_id", ""), None)

    def _take_reply(self, record: Record, at: float) -> None:
        message = record.get("message")
        if (reply := field(message, "id", "")) != self._reply or self.has_ended:
            self.open_calls, self.has_ended, self.error, self._reply = {}, False, None, reply
        self.last_at = at
        for block in _blocks(record):
            if field(block, "type", "") == "tool_use":
                call = self.last_call = call_from(block, at, self._cwd)
                self.open_calls[call.id] = call
        if record.get("isApiErrorMessage"):
            kind, status = field(record, "error", ""), field(record, "apiErrorStatus", 0)
            details = ("" if kind == "unknown" else kind.replace("_", " "), status)
            self.error = brief(" ".join(str(each) for each in details if each)) or "API error"
            self._end(at)
        elif field(message, "stop_reason", "") in ("end_turn", "stop_sequence", "refusal"):
            self._end(at)

    def _end(self, at: float) -> None:
        self.open_calls, self.last_call, self.has_ended, self.last_at = {}, None, True, at
