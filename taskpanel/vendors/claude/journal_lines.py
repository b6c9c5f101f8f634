"""Picks the calls, results and usage out of a transcript's lines.

Most lines tell history nothing, and most replies only their usage. A line laid out as the agent
lays it out is therefore judged by its head, and only any other line is always parsed.
"""

import re
from datetime import datetime
from typing import Any, NamedTuple

from taskpanel.agents.events import AgentEvent, FileEdited, Tokens, TokensUsed
from taskpanel.agents.logs import LogLine
from taskpanel.agents.passages import Block
from taskpanel.system.records import brief, field, folder_field, iso_field, tokens_field
from taskpanel.vendors.claude.journal_calls import EDIT_TOOLS, TASK_TOOLS, call_in, entry_for
from taskpanel.vendors.claude.transcripts import branch_in

# Calls that never get a result, as after a kill, are forgotten in the end.
MAX_OPEN_CALLS = 200

_HEAD = re.compile(
    rb'\{"parentUuid":[^{\n]*+\{(?:'
    rb'(?:"model":"[\w.-]*",)?"id":"(?P<reply>[\w-]*+)","type":"message","role":"assistant"'
    rb'|"role":"user","content":\[\{"tool_use_id":"(?P<result>[\w-]*+)","type":"tool_result",'
    rb'"content":(?P<telling>"(?:Task #|Updated task|Todos have)|\[\{"type":"text","text":"Spawn)?'
    rb'|(?P<other>"role":"user","content":"|(?<="attachment":\{)|(?<="type":"progress","data":\{)))'
    rb'|\{"type":"(?!(?:user|assistant|custom-title|queue-operation)")(?P<aside>)'
)
_CALL = b'"type":"tool_use"'
_SIMPLE_CALL = re.compile(
    _CALL + rb',"id":"([\w-]*+)","name":"(?:(?!(?:%b)")|(Write|Edit)","input":\{'
    rb'(?:"replace_all":\w+,)?"file_path":"([ !#-\[\]-~]*+)")'
    % "|".join((*EDIT_TOOLS, *TASK_TOOLS)).encode()
)
_USAGE = re.compile(
    rb'"usage":\{"input_tokens":(\d{1,15}),"cache_creation_input_tokens":(\d{1,15}),'
    rb'"cache_read_input_tokens":(\d{1,15}),(?:"cache_creation":\{[^{}]*\},)?'
    rb'"output_tokens":(\d{1,15})[,}]'
)
_NOT_ONE_SUCCESS = re.compile(rb'"(?:is_error|tool_use_id)"')
_STAMP = re.compile(rb'"timestamp":"([0-9T:.Z-]{20,30})"')
_USAGE_KEYS = ("input", "output", "cache_read_input", "cache_creation_input")


class TaskNews(NamedTuple):
    entry: AgentEvent
    team: str
    branch: str | None
    is_repeat: bool


class Scan:
    """One stretch of lines. `notes` goes from one stretch to the next, in the cursor."""

    def __init__(self, notes: dict[str, Any], session: str, is_subagent: bool) -> None:
        self.notes = notes
        self.news: list[TaskNews] = []
        self._session, self._is_subagent = session, is_subagent
        self._calls: dict[str, Any] = notes.setdefault("calls", {})
        self._replies: dict[str, TokensUsed] = {}
        self._edits: list[AgentEvent] = []
        # What a lead did before it had any task counts for none.
        self._counts = bool(is_subagent or notes.get("counts"))

    @property
    def work(self) -> list[AgentEvent]:
        return [*self._replies.values(), *self._edits]

    def read(self, block: Block) -> None:
        calls, notes, data, limit = self._calls, self.notes, block.data, block.end
        head_of, find, end = _HEAD.match, data.find, 0
        while (start := end) < limit:
            end = find(b"\n", start) + 1 or limit
            head = head_of(data, start, end)
            kind = head and head.lastgroup
            if kind == "aside":
                continue
            if head is None or kind == "telling" or "cwd" not in notes:
                is_done = False
            elif kind == "reply":
                is_done = self._skim_reply(head["reply"].decode(), data, head.end(), end)
            elif kind == "result" and (key := head["result"].decode()) in calls:
                is_done = self._skim_edit(key, data, head.end(), end)
            else:
                continue
            if not is_done:
                self._parse(LogLine(block.start + start, data[start:end], block.is_cut))
        for key in list(calls)[:-MAX_OPEN_CALLS]:
            del calls[key]
        notes["counts"] = self._counts

    def _skim_reply(self, key: str, data: bytes, start: int, end: int) -> bool:
        """False if the line must be parsed."""
        if (tail := data.rfind(b'"usage":{', start, end)) < 0:
            return False
        while (start := data.find(_CALL, start, tail)) >= 0:
            if not (call := _SIMPLE_CALL.match(data, start)):
                return False
            if call[2] and self._counts:
                self._calls[call[1].decode()] = call[2].decode(), {"path": call[3].decode()}
            start = call.end()
        if not self._counts:
            return True
        usage = _USAGE.match(data, tail)
        if not usage or data.find(b"<synthetic>", max(tail - 120, 0), tail) >= 0:
            return False
        given, written, read, output = usage.groups()
        known = self._replies.get(key)
        if known and known.tokens.output >= int(output):
            return True
        if not (moment := known.at if known else _moment(data, usage.end(), end)):
            return False
        tokens = Tokens(int(given), int(output), int(read), int(written))
        self._replies[key] = TokensUsed(key, moment, tokens)
        return True

    def _skim_edit(self, key: str, data: bytes, start: int, end: int) -> bool:
        """An edit's result repeats the whole file, which is not worth parsing."""
        name, given = self._calls[key]
        tail = data.find(b'"}]},"uuid":"', start, end)
        if name not in EDIT_TOOLS or tail < 0 or _NOT_ONE_SUCCESS.search(data, start, tail):
            return False
        if not (moment := _moment(data, tail, end)):
            return False
        del self._calls[key]
        if given["path"]:
            self._edits.append(FileEdited(key, moment, given["path"]))
        return True

    def _parse(self, line: LogLine) -> None:
        record, notes = line.record(), self.notes
        kind, at = record.get("type"), iso_field(record, "timestamp")
        if kind == "custom-title":
            notes["title"] = brief(field(record, "customTitle", ""))
        elif kind == "queue-operation" and "cwd" not in notes:
            notes.setdefault("opened", at)
        elif kind in ("user", "assistant") and at:
            if "cwd" not in notes and (cwd := folder_field(record, "cwd")):
                self._note_opening(record, str(cwd))
            message = record.get("message")
            blocks: list[object] = field(message, "content", [])
            if kind == "assistant":
                self._take_reply(message, blocks, at)
            else:
                self._take_results(record, blocks, at)

    def _note_opening(self, record: dict[str, Any], cwd: str) -> None:
        self.notes["cwd"] = cwd
        self.notes["session"] = field(record, "sessionId", "")
        if (team := field(record, "teamName", "")) and (name := field(record, "agentName", "")):
            self.notes |= {"team": team, "member": name}
            self._counts = True

    def _take_reply(self, message: object, blocks: list[object], at: float) -> None:
        for block in blocks:
            call = call_in(block) if field(block, "type", "") == "tool_use" else None
            self._counts |= bool(call and call[0] in TASK_TOOLS)
            if call and self._counts:
                self._calls[field(block, "id", "")] = call
        key, usage = field(message, "id", ""), field(message, "usage", dict[str, Any]())
        if self._counts and key and usage and field(message, "model", "") != "<synthetic>":
            tokens = Tokens(*(tokens_field(usage, f"{name}_tokens") for name in _USAGE_KEYS))
            known = self._replies.get(key)
            if not known or known.tokens.output < tokens.output:
                self._replies[key] = TokensUsed(key, known.at if known else at, tokens)

    def _take_results(self, record: dict[str, Any], blocks: list[object], at: float) -> None:
        notes, result = self.notes, record.get("toolUseResult")
        if field(result, "status", "") == "teammate_spawned":
            notes["led"] = field(result, "team_name", "")
        results = [each for each in blocks if field(each, "type", "") == "tool_result"]
        for block in results or ([{}] if result else []):
            key = field(block, "tool_use_id", "") or field(record, "uuid", "") or self._session
            call, own = self._calls.pop(key, None), result if len(results) < 2 else None
            entry = entry_for(call, block, own, f"{key}@{at}", at, notes.get("member"))
            if isinstance(entry, FileEdited):
                self._edits.append(entry._replace(id=key))
            # Old agents kept a subagent's lines, and its own todos, in the lead's transcript.
            elif entry and (self._is_subagent or not record.get("isSidechain")):
                self._counts = True
                is_repeat = at < (notes.get("opened") or 0) or (
                    field(record, "session_id", "") not in ("", field(record, "sessionId", ""))
                )
                team = field(record, "teamName", "") or notes.get("team", "")
                self.news.append(TaskNews(entry, team, branch_in(record), is_repeat))


def _moment(data: bytes, start: int, end: int) -> float | None:
    found = _STAMP.match(data, data.find(b'"timestamp":"', start, end), end)
    try:
        return found and datetime.fromisoformat(found[1].decode()).timestamp()
    except (ValueError, OverflowError, OSError):
        return None
