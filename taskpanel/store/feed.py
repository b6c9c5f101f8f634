"""Decides when to read which of a list's files.

It debounces events, polls as a fallback, and gives an unreadable file time to be finished.
"""

import os
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple, Protocol

from taskpanel.clock import Clock
from taskpanel.ledger.reader import sorted_problems
from taskpanel.tasks.source import Changes, Problem, Source

# A long list is polled in slices, so that a change never waits behind the whole poll.
_SLICE = 500
_EARLY_SHARE = 0.1


class Timing(NamedTuple):
    debounce: float = 0.05
    gather: float = 0.2
    """This is the least time between two reads of busy transcripts, or two searches for lists."""
    pulse: float = 0.5
    """This is the time between two checks of the agents' processes."""
    poll: float = 5.0
    grace: float = 1.0
    """A file may be unreadable for this long, as in mid-write, before it is reported."""
    watch_after: float | None = 0.0
    """Watching for file events begins this many seconds after the first read.

    With None it begins before that read, which is then slower, but no write is missed.
    """


# Commands that paint nothing gain nothing from a debounce, and must not miss a change.
UNGATHERED = Timing(debounce=0.0, watch_after=None)


class Watch(Protocol):
    error: str | None

    def watch(self, folders: Iterable[Path], held_files: Iterable[Path] = ()) -> bool: ...
    def close(self) -> None: ...


MakeWatch = Callable[[Callable[[str, bool], None], Callable[[], None]], Watch]


class Feed:
    """Reads one list's files after file events, and at regular polls in case an event was missed.

    Any thread may call `changed` and `request_rescan`. Only the store's thread may call the rest.
    """

    def __init__(
        self,
        source: Source,
        clock: Clock,
        wake: Callable[[], None],
        timing: Timing,
        make_watch: MakeWatch,
    ) -> None:
        self.problems: tuple[Problem, ...] = ()
        self.unread: set[str] = set()
        """These files were written, but were gone or unreadable by the time we read them."""
        self._source, self._clock, self._wake, self._timing = source, clock, wake, timing
        self._make_watch = make_watch
        self._watch: Watch | None = None
        self._lock = threading.Lock()
        self._dirty: dict[str, bool] = {}
        self._needs_rescan = False
        self._quiet_at = self._poll_at = self._rescan_at = clock.now()
        self._poll_slack = 0.0
        self._sweep: list[str] = []
        self._bad_since: dict[str, float] = {}
        self._grace_at = float("inf")

    @property
    def watch_error(self) -> str | None:
        return self._watch.error if self._watch else None

    @property
    def deadline(self) -> float:
        if self._sweep:
            return self._clock.now()
        soonest = min(self._poll_at, self._grace_at)
        if self._dirty:
            soonest = min(soonest, self._quiet_at)
        return min(soonest, self._rescan_at) if self._needs_rescan else soonest

    def may_poll(self, now: float) -> bool:
        """Return True if the poll is nearly due.

        Polling a little early lets many lists share one wake-up.
        """
        return now >= self._poll_at - self._poll_slack

    def changed(self, path: str, exists: bool) -> None:
        if self._source.concerns(name := os.path.basename(path)):
            with self._lock:
                is_first = not self._dirty
                self._dirty[name] = exists or self._dirty.get(name, False)
            if is_first:
                self._wake()

    def request_rescan(self) -> None:
        self._needs_rescan = True
        self._wake()

    def load(self) -> Changes:
        pause = self._timing.watch_after
        changes = self._source.read(
            self._poll(self._clock.now()) if pause is None else self._source.names()
        )
        if pause:
            self._poll_at, self._poll_slack = self._clock.now() + pause, pause / 2
        self._review_problems()
        return changes

    def pull(self) -> Changes:
        """Read the files that events named or a poll has reached, and return the tasks' changes.

        Events wait until the debounce has passed. This also updates `problems` and `unread`.
        """
        now = self._clock.now()
        # Checks share a step with the events, or steady writing would starve them.
        checks = self._due_checks(now)
        dirty = self._take_dirty() if now >= self._quiet_at else {}
        changes = self._source.read([name for name in checks if name not in dirty])
        if dirty:
            written = self._read_dirty(dirty)
            # A truncated file yields nothing, so it must not start the debounce.
            if written.seen or written.gone:
                self._quiet_at = now + self._timing.debounce
            changes.seen += written.seen
            changes.gone += written.gone
            changes.touched |= written.touched
        self._review_problems()
        return changes

    def forget_gone(self) -> None:
        self.unread = {name for name in self.unread if name in self._source.problems}

    def close(self) -> None:
        if self._watch:
            self._watch.close()

    def _take_dirty(self) -> dict[str, bool]:
        with self._lock:
            dirty, self._dirty = self._dirty, {}
        return dirty

    def _read_dirty(self, dirty: dict[str, bool]) -> Changes:
        changes = self._source.read(dirty, force=True)
        for name, written in dirty.items():
            if self._source.has_good(name):
                self.unread.discard(name)
            elif written:
                self.unread.add(name)
        return changes

    def _due_checks(self, now: float) -> list[str]:
        """Return the names of the files to check now without an event, and advance the poll.

        They are all files after a rescan request, or else the poll's next slice, or else the
        unreadable files once one has used up its grace time.
        """
        if self._needs_rescan and now >= self._rescan_at:
            # The folder may have been replaced. Read it in one go, so that two lists are never
            # mixed.
            self._needs_rescan, self._sweep = False, []
            return self._poll(now)
        if not self._sweep and self.may_poll(now):
            self._sweep = self._poll(now)
        if not self._sweep and now >= self._grace_at:
            return list(filter(self._source.concerns, self._bad_since))
        names, self._sweep = self._sweep[:_SLICE], self._sweep[_SLICE:]
        return names

    def _poll(self, now: float) -> list[str]:
        self._poll_at, self._rescan_at = now + self._timing.poll, now + self._timing.debounce
        self._poll_slack = self._timing.poll * _EARLY_SHARE
        self._watch = self._watch or self._make_watch(self.changed, self.request_rescan)
        folder = self._source.folder
        # A ledger's files are closed after each write. A plan's file may stay open.
        held = () if self._source.writable else self._source.names()
        self._watch.watch([folder], [folder / name for name in held])
        return self._source.names()

    def _review_problems(self) -> None:
        problems = self._source.problems
        if not (problems or self._bad_since):
            return
        now, grace = self._clock.now(), self._timing.grace
        self._bad_since = {name: self._bad_since.get(name, now) for name in problems}
        ends = {name: since + grace for name, since in self._bad_since.items()}
        self._grace_at = min((end for end in ends.values() if end > now), default=float("inf"))
        self.problems = sorted_problems({n: problems[n] for n, end in ends.items() if end <= now})
