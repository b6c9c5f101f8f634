"""Turns a transcript of JSON lines into batches of events, with a vendor's translator."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

from taskpanel.agents.events import AgentEvent, Batch, Cursor, TranscriptInfo
from taskpanel.agents.transcripts.tools import ToolCall
from taskpanel.system import json_lines
from taskpanel.system.git import checkout_of
from taskpanel.system.json_lines import Chunk, Position, Record
from taskpanel.system.records import field, folder_field
from taskpanel.tasks.source import ListRef

# Most transcripts hold no plan. Unless one is asked for by name, only this much is searched.
GLANCE_BYTES = 8 * 2**20
# A call that never gets its result, as after a kill, is forgotten in the end.
_MOST_OPEN_CALLS = 200
_MOST_BYTES_REREAD = 8 * 2**20
# A search passes over each chunk several times, which is quicker if the chunk fits a CPU's cache.
_SEARCH_CHUNK_BYTES = 2**19
_LINE_START_BYTES = 600
# Importing msgspec takes as long as `json` needs for about this much.
_WORTH_MSGSPEC_BYTES = 2 * 2**20


class Span(NamedTuple):
    """Says which part of a transcript to read. The default is all of it."""

    cursor: Cursor | None = None
    """Resume where an earlier batch ended."""
    tail: int | None = None
    """With no cursor, begin about this many bytes before the end."""
    is_plan_only: bool = False
    """Events that are not about the plan may be left out."""
    markers: tuple[bytes, ...] = ()
    """If given, a record with none of these bytes may be skipped, unless it ends an open call."""
    is_for_counting: bool = False
    """No diff will be shown, so its white space need not be exact."""


def session_info(plan: ListRef, cwd: Path | None, started: float | None) -> TranscriptInfo:
    """Returns the basic details of a session whose list is its own plan."""
    project = cwd and checkout_of(cwd).project
    info = TranscriptInfo(plan.kind, plan.name, plan, project=project, cwd=cwd)
    return info._replace(started=started or 0.0)


class Reader(Protocol):
    def read(self) -> Iterator[Batch]:
        """Yields what is new since the last call. Raises FileNotFoundError or Unreadable."""


class Translator(ABC):
    """Makes events from the records of one transcript, which it is given in order.

    It may be started at any record, and any field may be missing or of another type.
    """

    plan_markers: ClassVar[tuple[bytes, ...]] = ()
    """A search for plans reads only the lines that hold one of these, or follow an open call."""
    info_markers: ClassVar[tuple[bytes, ...]] = ()
    """When reading starts mid-file, the last earlier line with one of these is translated first."""
    info_from_tail: ClassVar[int] = 0
    """A reading of fewer bytes than this skips the search for `info_markers`."""
    skipped_marker: ClassVar[bytes] = b""
    """A line with this near its start gives no event, and is so common that it is not parsed."""

    def __init__(self, info: TranscriptInfo, notes: dict[str, Any]) -> None:
        self.info = info._replace(**field(notes, "info", Record()))
        """Replace this when a record changes it. That record's events then begin a new batch."""
        self.notes = notes
        """State for when reading resumes. It is stored in the cursor, so it has no private text."""
        self.open_calls: dict[str, ToolCall] = {}
        """The calls that await a result, by id. A resumed reading starts before the oldest."""
        self.written = 0.0
        """When the file was last written, which is used for a record that has no time."""
        self.is_cut = False
        """Whether the record is only the beginning of a line that is too long."""
        self.span = Span()
        self.move_to(folder_field(notes, "cwd"))

    @abstractmethod
    def translate(self, record: Record) -> Iterable[AgentEvent]:
        """Returns the events for this record."""

    def is_aside(self, record: Record) -> bool:
        """Whether a record that gave no event is of a kind that we know and ignore.

        Other such records may mean that the format has changed.
        """
        return False

    def note(self, **changes: Any) -> None:
        """Updates fields of `info`, and saves them so that a reading resumed later has them too."""
        if (info := self.info._replace(**changes)) != self.info:
            self.info = info
            self.notes.setdefault("info", {}).update(changes)

    def move_to(self, cwd: Path | None) -> bool:
        """Makes this the session's folder from now on. Returns whether that is a change."""
        if cwd is None or cwd == self.info.cwd:
            return False
        self.info = self.info._replace(cwd=cwd, project=self.project_of(cwd))
        self.notes["cwd"] = str(cwd)
        return True

    def project_of(self, cwd: Path) -> Path:
        return checkout_of(cwd).project

    def call_with_handle(self, handle: str) -> ToolCall | None:
        """Returns the open call that continues in the background under this id."""
        return next((e for e in self.open_calls.values() if e.handle == handle != ""), None)

    def note_whether_copied(self, at: float) -> None:
        """Sets `info.is_repeat` to whether `at` precedes the session, as a fork's copies do."""
        if (is_copy := at < self.info.started) != self.info.is_repeat:
            self.info = self.info._replace(is_repeat=is_copy)


class LineReader:
    """Reads a growing file of JSON lines as events. Its `path` may be changed when it moves."""

    def __init__(
        self,
        path: Path,
        translator: Callable[[TranscriptInfo, dict[str, Any]], Translator],
        info: TranscriptInfo,
        span: Span,
    ) -> None:
        self.path = path
        self._new_translator, self._info, self._span = translator, info, span
        self._is_search = span.is_plan_only or bool(span.markers)
        cursor = self._cursor = span.cursor or {}
        self._position = Position(field(cursor, "offset", 0), field(cursor, "check", 0))
        self._translator = translator(info, _copy(field(cursor, "notes", Record())))
        self._call_offsets: dict[str, int] = {}

    def read(self) -> Iterator[Batch]:
        has_more = True
        while has_more:
            before = self._position.offset
            most = _SEARCH_CHUNK_BYTES if self._is_search else None
            chunk = json_lines.read_chunk(self.path, self._position, self._span.tail, most)
            self._position, has_more = chunk.end, chunk.has_more
            was_replaced = before > 0 and chunk.start != before
            if was_replaced:
                self._translator = self._new_translator(self._info, {})
                self._cursor, self._call_offsets = {}, {}
            if chunk.data and chunk.start != before and not self._span.is_plan_only:
                self._read_info_before(chunk.start)
            if chunk.data or was_replaced:
                yield from self._batches(chunk, was_replaced or chunk.start == 0)

    def _read_info_before(self, end: int) -> None:
        translator, markers = self._translator, self._translator.info_markers
        if not markers or (self._span.tail or 0) < translator.info_from_tail:
            return
        if record := json_lines.last_record_with(self.path, markers, end, GLANCE_BYTES):
            list(translator.translate(record))

    def _batches(self, chunk: Chunk, starts_over: bool) -> Iterator[Batch]:
        translator = self._translator
        is_large = not self._span.tail or len(chunk.data) >= _WORTH_MSGSPEC_BYTES
        parse: Callable[[bytes], Record] = json_lines.parse_line
        if chunk.is_cut:
            parse = json_lines.parse_beginning
        elif is_large and not self._is_search:
            parse = json_lines.quick_parser()
        translator.written, info, records = chunk.written, translator.info, 0
        translator.is_cut, translator.span = chunk.is_cut, self._span
        events: list[AgentEvent] = []
        skipped = translator.skipped_marker
        for start, line in self._lines(chunk.data):
            if skipped and info.cwd and line.find(skipped, 0, _LINE_START_BYTES) > 0:
                continue
            record = parse(line)
            new = list(translator.translate(record))
            if new or not translator.is_aside(record):
                records += 1
            if translator.info is not info:
                if events:
                    # An import that stops before the chunk's last batch must read it again.
                    yield Batch(info, events, self._cursor, 0, starts_over)
                    events, starts_over = [], False
                info = translator.info
            events += new
            if translator.open_calls:
                self._note_open_calls(chunk.start + start)
        self._cursor = self._cursor_at(chunk.end)
        consumed = chunk.end.offset - chunk.start
        yield Batch(info, events, self._cursor, consumed, starts_over, records)

    def _lines(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        """Yields each line that must be parsed, with its offset in `data`."""
        translator, is_search = self._translator, self._is_search
        own = self._span.markers
        markers = (*own, *translator.info_markers) if own else translator.plan_markers
        marked = iter(_marked_lines(data, markers) if is_search else ())
        start = 0
        while start < len(data):
            if is_search and not translator.open_calls:
                start = next((each for each in marked if each >= start), len(data))
            end = data.find(b"\n", start) + 1 or len(data)
            if end - start > len(b"\r\n"):
                yield start, data[start:end]
            start = end

    def _note_open_calls(self, offset: int) -> None:
        """Remembers where the record of each new open call begins."""
        calls = self._translator.open_calls
        for call_id in takewhile(lambda each: each not in self._call_offsets, reversed(calls)):
            self._call_offsets[call_id] = offset
        if len(calls) > _MOST_OPEN_CALLS:
            del calls[next(iter(calls))]

    def _cursor_at(self, end: Position) -> Cursor:
        """Returns the cursor from which to resume reading after `end`.

        It stays before any recent call that is still open, so that the call's input is read again
        and need not be stored.
        """
        calls = self._translator.open_calls
        self._call_offsets = {key: at for key, at in self._call_offsets.items() if key in calls}
        near = [at for at in self._call_offsets.values() if end.offset - at <= _MOST_BYTES_REREAD]
        position = json_lines.position_at(self.path, min(near)) if near else end
        return position._asdict() | {"notes": _copy(self._translator.notes)}


def _copy(notes: Record) -> Record:
    """Returns a deep copy of the notes. It uses JSON, as importing `copy` would slow `status`."""
    copied: Record = json.loads(json.dumps(notes))
    return copied


def _marked_lines(data: bytes, markers: Iterable[bytes]) -> list[int]:
    """Returns the sorted offsets of the lines that hold a marker."""
    starts = set()
    for marker in markers:
        # For a short marker, Python searches backwards up to twice as fast.
        start = len(data)
        while (found := data.rfind(marker, 0, start)) >= 0:
            start = data.rfind(b"\n", 0, found) + 1
            starts.add(start)
    return sorted(starts)
