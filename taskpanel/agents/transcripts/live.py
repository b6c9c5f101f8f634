"""Follows live transcripts. Each new record is read once, however many consumers want it."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from math import inf
from threading import Lock
from weakref import WeakSet, WeakValueDictionary

from taskpanel.agents.events import Batch, CallStarted, Cursor, Transcript, TranscriptInfo
from taskpanel.agents.transcripts.reading import GLANCE_BYTES, Reader, Span
from taskpanel.agents.transcripts.turn import Turn
from taskpanel.agents.transcripts.vendor import PLAN_EVENTS, Vendor, file_transcript
from taskpanel.errors import Unreadable

# We read ever longer tails until the turn is clear. One line can be tens of megabytes.
_TAILS = (2**12, 2**15, 2**18, 2**21, GLANCE_BYTES, 2**27)
# No known format has this many records in a row that give no event.
_MOST_SILENT_RECORDS = 40
# A consumer that stops reading must not keep in memory all that the agent writes later.
_MOST_UNREAD_BATCHES = 100


class _SharedReader:
    """The one reader of a transcript's new records. Any thread may use it under its lock."""

    def __init__(self) -> None:
        self.lock = Lock()
        self.reader: Reader | None = None
        self.reach = 0.0
        """How many bytes before the end `reader` began. Its translator knows no earlier record."""
        self.followers: WeakSet[LiveReader] = WeakSet()

    def advance(self) -> bool:
        """Gives the new batches to every follower, and returns whether there were any."""
        has_batches = False
        for batch in self.reader.read() if self.reader else ():
            has_batches = True
            for follower in self.followers:
                follower.unread.append(batch)
        self.followers -= [e for e in self.followers if len(e.unread) > _MOST_UNREAD_BATCHES]
        return has_batches


_shared_readers: WeakValueDictionary[object, _SharedReader] = WeakValueDictionary()


class LiveReader:
    """Reads a transcript's past as `span` asks, and then takes new records from a shared reader.

    The shared reader is that of whichever consumer began furthest back and skipped no record.
    """

    def __init__(
        self, vendor: Vendor, transcript: Transcript, span: Span, needs: float = 1
    ) -> None:
        """Uses the shared reader only if that began at least `needs` bytes before the end."""
        self.unread: deque[Batch] = deque()
        self._vendor, self._transcript, self._span, self._needs = vendor, transcript, span, needs
        self._reach = 0 if span.is_plan_only or span.markers else span.tail or inf
        self._own: Reader | None = vendor.reader(transcript, span)
        self._shared: _SharedReader | None = None
        self._cursor: Cursor | None = None
        self._has_read = False

    def read(self) -> Iterator[Batch]:
        # Most commands read only once, and so need share nothing.
        for batch in self._own.read() if self._own and not self._has_read else self._new_batches():
            self._cursor = batch.cursor
            yield batch
        self._has_read = True

    def _new_batches(self) -> Iterator[Batch]:
        key = self._transcript.key, self._transcript.path
        self._shared = self._shared or _shared_readers.setdefault(key, _SharedReader())
        with self._shared.lock:
            self._catch_up(self._shared)
        while self.unread:
            yield self.unread.popleft()

    def _catch_up(self, shared: _SharedReader) -> None:
        """Adds the new batches to `unread`, and joins the shared reader as soon as it can."""
        can_share = max(shared.reach, self._reach) >= self._needs
        if can_share:
            shared.advance()
        if self in shared.followers:
            return
        if self._own is None:
            cursor = self.unread[-1].cursor if self.unread else self._cursor
            self._own = self._vendor.reader(self._transcript, self._span._replace(cursor=cursor))
        self.unread += self._own.read()
        # If nothing was written meanwhile, both readers are at the same record.
        if can_share and not shared.advance():
            if self._reach > shared.reach:
                shared.reader, shared.reach = self._own, self._reach
            shared.followers.add(self)
            self._own = None


class LiveTranscript:
    """Keeps the latest turn of a running agent's transcript. It is not thread-safe."""

    def __init__(self, vendor: Vendor, transcript: Transcript, needs_prompt: bool = True) -> None:
        """Without `needs_prompt`, a long turn is not searched for its beginning."""
        self.transcript = transcript
        self.info: TranscriptInfo | None = None
        self.turn = Turn()
        self.problem: str | None = None
        """Why the transcript cannot be read just now."""
        self._vendor, self._needs_prompt = vendor, needs_prompt
        self._reader: Reader | None = None
        self._has_plan: bool | None = None
        self._silent_records = 0

    @property
    def is_unreadable(self) -> bool:
        """Whether it has a `problem`, or gives no events any more, as when its format changes."""
        return bool(self.problem) or self._silent_records >= _MOST_SILENT_RECORDS

    @property
    def has_plan(self) -> bool:
        if self._has_plan is None:
            with suppress(FileNotFoundError, Unreadable):
                self._has_plan = self._vendor.has_plan(self.transcript)
        return bool(self._has_plan)

    def read(self, transcript: Transcript | None = None) -> None:
        """Updates `turn` and `info` from new records, or sets `problem`.

        `transcript` is a newer listing of the same session, whose file may have moved.
        """
        if transcript and transcript.path != self.transcript.path:
            self._reader, self.transcript = None, transcript
        elif transcript and transcript.updated >= self.transcript.updated:
            self.transcript = transcript
        self.problem = None
        try:
            if self._reader:
                self._fold(self._reader.read())
            else:
                self._open()
            if self.info:
                self.info = self._vendor.current_info(self.info, self.transcript)
        except FileNotFoundError:
            self._reader, self.turn, self._has_plan = None, Turn(), None
        except Unreadable as error:
            self._reader, self.problem = None, str(error)

    def _open(self) -> None:
        self.info, self._has_plan = self._vendor.info(self.transcript), None
        for tail in _TAILS:
            reader = LiveReader(self._vendor, self.transcript, Span(tail=tail))
            self.turn, self._silent_records = Turn(), 0
            is_whole, replies = self._fold(reader.read())
            turn = self.turn
            may_miss_prompt = self._vendor.asks_after_turns and not replies
            is_clear = turn.started or (turn.end and turn.message and not may_miss_prompt)
            # Only the last reply can have open calls, so the one before it is far enough back.
            is_enough = replies > (0 if turn.end else 1) and not self._needs_prompt
            is_far = tail >= GLANCE_BYTES and (turn.last_at or self.is_unreadable)
            if is_whole or is_clear or is_enough or is_far or tail >= self.transcript.size:
                break
        # An empty file has no session details yet, so it is opened afresh next time.
        self._reader = reader if self.info.cwd or self.turn.last_at else None

    def _fold(self, batches: Iterable[Batch]) -> tuple[bool, int]:
        """Updates the turn from these batches of events.

        Returns whether they began at the transcript's start, and how many replies made calls.
        """
        is_whole, replies, has_read = False, set(), False
        for batch in batches:
            if batch.starts_over:
                self.turn, self._has_plan, is_whole = Turn(), None, True
            self.info, has_read = batch.info, True
            self._silent_records = 0 if batch.events else self._silent_records + batch.records
            for event in batch.events:
                self.turn = self.turn.after(event)
                if isinstance(event, CallStarted):
                    replies.add(event.reply)
                elif isinstance(event, PLAN_EVENTS):
                    self._has_plan = True
        listed = self.transcript
        # The listed size and time may be older than what we just read. A database is shared by all
        # sessions, so its size and time do not describe this one.
        if has_read and listed.path.suffix in (".jsonl", ".json"):
            fresh = file_transcript(listed.key, listed.path, listed.session, listed.cwd)
            self.transcript = fresh or listed
        return is_whole, len(replies)
