"""What rollouts tell history."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from taskpanel.agents.events import (
    AgentEvent,
    Batch,
    Cursor,
    FileEdited,
    PlanSet,
    Tokens,
    TokensUsed,
    Transcript,
    TranscriptInfo,
)
from taskpanel.agents.logs import LogLine
from taskpanel.agents.passages import Block, blocks
from taskpanel.errors import Unreadable
from taskpanel.system.git import checkout_of
from taskpanel.system.records import field, tokens_field
from taskpanel.vendors.codex.lines import (
    CALLS,
    HEAD_BYTES,
    OUTPUTS,
    call_id_of,
    json_object,
    kind_at,
    kind_of,
    output_of,
    payload_of,
    time_of,
)
from taskpanel.vendors.codex.plan import inherited
from taskpanel.vendors.codex.rollouts import Header, all_rollouts, header_if_any, ref_of, thread_id
from taskpanel.vendors.codex.titles import Title
from taskpanel.vendors.codex.tool import KIND
from taskpanel.vendors.codex.updates import TOOL_NAME, Update, outcome_at

# A fork's copy of its parent is written in one go, and no model replies so soon after.
COPY_GAP_SECONDS = 0.5

_PATCHED = "Success. Updated the following files:\n"
_COUNTS = ("input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens")
_ORDINAL = re.compile(rb'"ordinal": ?(\d{1,18})')


def transcripts(home: Path) -> Iterator[Transcript]:
    """The oldest first, so that a parent comes before its forks."""
    for path in reversed(list(all_rollouts(home))):
        with suppress(OSError):
            status = os.stat(path)
            key, stamp = (
                f"{KIND}:{thread_id(path) or path}",
                f"{status.st_size}:{status.st_mtime_ns}",
            )
            yield Transcript(key, Path(path), stamp, status.st_size, status.st_mtime)


def journal(home: Path, path: Path, cursor: Cursor | None) -> Iterator[Batch]:
    if not (header := header_if_any(path)):
        return
    project = checkout_of(header.cwd).project if header.cwd else None
    lead = header.lead or header.id
    speaker = TranscriptInfo(
        KIND, lead, ref_of(path), Title(home, lead).read(), project, header.branch
    )
    speaker = speaker._replace(is_subagent=header.lead is not None)
    notes = dict(cursor or {})
    with suppress(FileNotFoundError, Unreadable):
        for block in blocks(path, cursor):
            reading = _Reading(path, header, notes := notes if block.start else {})
            repeated = [] if block.start else _plans(inherited(home, header), header)
            entries = [*(plan for _, plan in repeated), *reading.take(block)]
            yield Batch(speaker, entries, {**notes, **block.place}, block.consumed)


def _plans(updates: list[Update], header: Header) -> list[tuple[int, PlanSet]]:
    return [
        (each.offset, PlanSet(each.id, each.at or header.started, each.steps))
        for each in updates
        if each.steps is not None
    ]


def _counts(usage: object) -> list[int]:
    return [tokens_field(usage, key) for key in _COUNTS]


def _tokens(counts: list[int]) -> Tokens:
    """Codex counts what the cache read or took as input too."""
    given, output, read, written = counts
    return Tokens(max(given - read - written, 0), output, read, written)


class _Reading:
    """One stretch. What the next must know stays in `notes`, which hold only numbers."""

    def __init__(self, path: Path, header: Header, notes: Cursor) -> None:
        self._path, self._header, self._notes = path, header, notes
        self._entries: list[tuple[int, AgentEvent]] = []

    def take(self, block: Block) -> list[AgentEvent]:
        unanswered, self._notes["unanswered"] = self._notes.get("unanswered", []), []
        for offset, taken in unanswered:
            self._plan_call(offset, taken)
        data, start = block.data, 0
        while start < block.end:
            stop = data.find(b"\n", start, block.end) + 1 or block.end
            if read := self._reader(data, start, stop):
                line = LogLine(block.start + start, data[start:stop], block.is_cut)
                if not self._is_copied(line):
                    read(line)
            start = stop
        return [entry for _, entry in sorted(self._entries, key=lambda pair: pair[0])]

    def _reader(self, data: bytes, start: int, stop: int) -> Callable[[LogLine], None] | None:
        """What reads this line. Most tell history nothing, and are not even copied."""
        kind, head = kind_at(data, start, stop), min(stop, start + HEAD_BYTES)
        if kind == "token_usage_record":
            return self._usage
        if kind == "token_count":
            return None if self._notes.get("has_records") else self._running_total
        if kind in CALLS and data.find(TOOL_NAME, start, stop) >= 0:
            return lambda line: self._plan_call(line.start, 0)
        if kind in OUTPUTS and data.find(b"Success. Updated", start, head) >= 0:
            return None if _ORDINAL.search(data, start, start + 80) else self._old_patch
        is_change = kind == "item_completed" and data.find(b'"FileChange"', start, head) >= 0
        return self._file_change if is_change or kind == "patch_apply_end" else None

    def _is_copied(self, line: LogLine) -> bool:
        header = self._header
        if not header.repeats_parent or self._notes.get("is_past_copy"):
            return False
        if header.own_ordinal and (ordinal := _ORDINAL.search(line.data, 0, 80)):
            is_copied = int(ordinal[1]) < header.own_ordinal
        else:
            at = self._at(line)
            is_copied = at - self._notes.get("copied_at", header.started) < COPY_GAP_SECONDS
            self._notes["copied_at"] = at
        self._notes["is_past_copy"] = not is_copied
        if is_copied and kind_of(line) == "token_count" and (info := payload_of(line).get("info")):
            self._notes["total"] = _counts(field(info, "total_token_usage", dict[str, int]()))
        return is_copied

    def _at(self, line: LogLine) -> float:
        return time_of(line) or self._header.started

    def _plan_call(self, offset: int, taken: int) -> None:
        updates, is_final = outcome_at(self._path, offset)
        self._entries += _plans(updates[taken:], self._header)
        if updates[taken:]:
            # What an earlier script may still do cannot be placed after this.
            self._notes["unanswered"] = []
        if not is_final:
            self._notes["unanswered"].append([offset, len(updates)])

    def _usage(self, line: LogLine) -> None:
        record, at = payload_of(line), self._at(line)
        name = field(record, "response_id", "") or f"{self._header.id}:{at}"
        self._notes["has_records"] = True
        self._add(line, TokensUsed(f"{KIND}:{name}", at, _tokens(_counts(record.get("usage")))))

    def _running_total(self, line: LogLine) -> None:
        info = field(payload_of(line), "info", dict[str, object]())
        total, before = _counts(info.get("total_token_usage")), self._notes.get("total")
        if not any(total) or total == before:
            return
        counts = [new - old for new, old in zip(total, before or total, strict=True)]
        if not before or min(counts) < 0:
            # The total began elsewhere, or began again.
            counts = _counts(info.get("last_token_usage") or info.get("total_token_usage"))
        self._notes["total"], at = total, self._at(line)
        self._add(
            line, TokensUsed(f"{KIND}:{self._header.id}:{at}:{sum(total)}", at, _tokens(counts))
        )

    def _file_change(self, line: LogLine) -> None:
        event = payload_of(line)
        item = field(event, "item", event)
        if item.get("status", "completed") == "completed" and item.get("success", True):
            name = field(item, "id", "") or field(item, "call_id", "")
            for path, change in field(item, "changes", dict[str, object]()).items():
                self._edited(line, name, field(change, "move_path", path))

    def _old_patch(self, line: LogLine) -> None:
        """Before there were events for it, only the tool's own report named the files."""
        output = output_of(line)
        output = field(json_object(output), "output", "") or output.partition("\nOutput:\n")[2]
        if output.startswith(_PATCHED):
            for path in re.findall("^[AMD] (.+)$", output, re.MULTILINE):
                self._edited(line, call_id_of(line), path)

    def _edited(self, line: LogLine, call: str, path: str) -> None:
        path = os.path.normpath(os.path.join(self._header.cwd or "", path))
        self._add(line, FileEdited(f"{KIND}:{call}:{path}", self._at(line), path))

    def _add(self, line: LogLine, entry: AgentEvent) -> None:
        self._entries.append((line.start, entry))
