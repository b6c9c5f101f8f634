"""Decides when to read a list's files, and when to look for running agents again."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from taskpanel.agents.lists.machine import Machine
from taskpanel.agents.model import Agent
from taskpanel.agents.running.unmatched import find_unmatched
from taskpanel.clock import Clock
from taskpanel.ledger.reader import sorted_problems
from taskpanel.store.watcher import FolderWatch
from taskpanel.system.processes import ProcessExits, one_scan
from taskpanel.system.tmux import BackgroundTitles
from taskpanel.tasks.source import Changes, ListSource, Problem

# The more transcripts are busy, the longer events are gathered. A new state still shows within a
# second.
_FEW_FILES, _LEAST_CROWDING, _MOST_CROWDING = 4, 0.5, 3
# An agent needs about this long to begin its session, and has no row of its own until then.
_SESSION_SECONDS = 3.0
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


MakeWatch = Callable[[Callable[[str, bool], None], Callable[[], None]], FolderWatch]


class ChangeTracker:
    """Collects file events, and says when they are due, or a poll in case an event was missed.

    Any thread may call `changed` and `request_rescan`. Only the store's thread may call the rest.
    """

    def __init__(self, clock: Clock, wake: Callable[[], None], timing: Timing) -> None:
        self.quiet_at = clock.now()
        """Events are gathered until this time, unless one is urgent."""
        self._clock, self._wake, self._timing = clock, wake, timing
        self._poll_at = self._rescan_at = clock.now()
        self._poll_slack = 0.0
        self._lock = threading.Lock()
        self._dirty: dict[str, bool] = {}
        self._is_urgent = self._needs_rescan = False

    @property
    def deadline(self) -> float:
        events = self._clock.now() if self._is_urgent else self.quiet_at
        rescan = self._rescan_at if self._needs_rescan else math.inf
        return min(self._poll_at, rescan, events if self._dirty else math.inf)

    def changed(self, name: str, exists: bool, is_urgent: bool = False) -> None:
        with self._lock:
            is_news = not self._dirty or (is_urgent and not self._is_urgent)
            self._dirty[name] = exists or self._dirty.get(name, False)
            self._is_urgent |= is_urgent
        if is_news:
            self._wake()

    def request_rescan(self) -> None:
        self._needs_rescan = True
        self._wake()

    def take_events(self, now: float) -> tuple[dict[str, bool], bool]:
        """Returns the due files, each with whether it was written, and whether one is urgent."""
        with self._lock:
            if not (self._is_urgent or now >= self.quiet_at):
                return {}, False
            taken, self._dirty, self._is_urgent = (self._dirty, self._is_urgent), {}, False
        return taken

    def take_rescan(self, now: float) -> bool:
        """Whether to read everything now, as a folder came or went, or events were lost."""
        if is_due := self._needs_rescan and now >= self._rescan_at:
            self._needs_rescan = False
        return is_due

    def may_poll(self, now: float) -> bool:
        """Whether the poll is nearly due. Polling a little early lets feeds share one wake-up."""
        return now >= self._poll_at - self._poll_slack

    def note_poll(self, now: float) -> None:
        self._poll_at, self._rescan_at = now + self._timing.poll, now + self._timing.debounce
        self._poll_slack = self._timing.poll * _EARLY_SHARE

    def put_off_poll(self, seconds: float) -> None:
        """Delays the first poll, which begins the watch, so that the first frame need not wait."""
        self._poll_at, self._poll_slack = self._clock.now() + seconds, seconds / 2


class Feed:
    """Reads one list's files as they change, and gives an unreadable file time to be finished."""

    def __init__(
        self,
        source: ListSource,
        clock: Clock,
        wake: Callable[[], None],
        timing: Timing,
        make_watch: MakeWatch,
    ) -> None:
        self.problems: tuple[Problem, ...] = ()
        self.unread: set[str] = set()
        """These files were written, but were gone or unreadable by the time we read them."""
        self.tracker = ChangeTracker(clock, wake, timing)
        self.watch = make_watch(self._changed, self.tracker.request_rescan)
        self._source, self._clock, self._timing = source, clock, timing
        self._sweep: list[str] = []
        self._bad_since: dict[str, float] = {}
        self._grace_at = math.inf

    @property
    def deadline(self) -> float:
        return self._clock.now() if self._sweep else min(self.tracker.deadline, self._grace_at)

    def load(self) -> Changes:
        pause = self._timing.watch_after
        changes = self._source.read(
            self._poll(self._clock.now()) if pause is None else self._source.names()
        )
        if pause:
            self.tracker.put_off_poll(pause)
        self._review_problems()
        return changes

    def pull(self) -> Changes:
        """Read the files that events named or a poll has reached, and return the tasks' changes.

        Events wait until the debounce has passed. This also updates `problems` and `unread`.
        """
        now = self._clock.now()
        # Checks share a step with the events, or steady writing would starve them.
        checks = self._due_checks(now)
        dirty, _ = self.tracker.take_events(now)
        changes = self._source.read([name for name in checks if name not in dirty])
        if dirty:
            written = self._read_dirty(dirty)
            # A truncated file yields nothing, so it must not start the debounce.
            if written.seen or written.gone:
                self.tracker.quiet_at = now + self._timing.debounce
            changes.seen += written.seen
            changes.gone += written.gone
            changes.touched |= written.touched
        self._review_problems()
        return changes

    def forget_gone(self) -> None:
        self.unread = {name for name in self.unread if name in self._source.problems}

    def _changed(self, path: str, exists: bool) -> None:
        if self._source.concerns(name := os.path.basename(path)):
            self.tracker.changed(name, exists)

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
        if self.tracker.take_rescan(now):
            # The folder may have been replaced. Read it in one go, so that two lists are never
            # mixed.
            self._sweep = []
            return self._poll(now)
        if not self._sweep and self.tracker.may_poll(now):
            self._sweep = self._poll(now)
        if not self._sweep and now >= self._grace_at:
            return list(filter(self._source.concerns, self._bad_since))
        names, self._sweep = self._sweep[:_SLICE], self._sweep[_SLICE:]
        return names

    def _poll(self, now: float) -> list[str]:
        self.tracker.note_poll(now)
        folder = self._source.folder
        # A ledger's files are closed after each write. A plan's file may stay open.
        held = () if self._source.writable else self._source.names()
        self.watch.watch([folder], [folder / name for name in held])
        return self._source.names()

    def _review_problems(self) -> None:
        problems = self._source.problems
        if not (problems or self._bad_since):
            return
        now, grace = self._clock.now(), self._timing.grace
        self._bad_since = {name: self._bad_since.get(name, now) for name in problems}
        ends = {name: since + grace for name, since in self._bad_since.items()}
        self._grace_at = min((end for end in ends.values() if end > now), default=math.inf)
        self.problems = sorted_problems({n: problems[n] for n, end in ends.items() if end <= now})


class AgentFeed:
    """Scans for running agents on a file event, a process's exit, a new title and each poll."""

    def __init__(
        self,
        machine: Machine,
        clock: Clock,
        wake: Callable[[], None],
        timing: Timing,
        make_watch: MakeWatch,
    ) -> None:
        self.machine = machine
        self.scans = 0
        """This counts the times that the agents have been reread."""
        self.seeks_unmatched = False
        """Whether each poll also looks for agents with no session. Only the board needs that."""
        self.unmatched: Sequence[Agent] = ()
        self._clock, self._wake, self._timing = clock, wake, timing
        self._tracker = ChangeTracker(clock, wake, timing)
        self._watch = make_watch(self._changed, self._tracker.request_rescan)
        self._exits = ProcessExits()
        self._titles = BackgroundTitles(self._titles_changed)
        self._retitled: deque[int] = deque()
        self._folders: set[Path] = set()
        self._pulse_at = clock.now()

    @property
    def deadline(self) -> float:
        pulse = self._pulse_at if self.machine.agents or self.unmatched else math.inf
        return self._clock.now() if self._retitled else min(self._tracker.deadline, pulse)

    def step(self) -> None:
        now, timing, tracker = self._clock.now(), self._timing, self._tracker
        with self._titles.in_use():
            if tracker.take_rescan(now) or tracker.may_poll(now):
                self._scan_all(now)
            dirty, is_urgent = tracker.take_events(now)
            if dirty:
                # The reason for a new state is written just after the state, so read it at once.
                crowding = min(max(len(dirty) / _FEW_FILES, _LEAST_CROWDING), _MOST_CROWDING)
                tracker.quiet_at = now + (0.0 if is_urgent else timing.gather * crowding)
                self.machine.scan(dirty)
                self._scanned()
            pids = {self._retitled.popleft() for _ in range(len(self._retitled))}
            if now >= self._pulse_at:
                self._pulse_at = now + timing.pulse
                # A killed agent changes no file, and neither do some permission prompts.
                ended = {pid for pid, _ in self._exits.ended()}
                self.unmatched = [each for each in self.unmatched if each.pid not in ended]
                pids |= ended | self.machine.unsettled
            if pids:
                self.machine.scan_those_of(pids)
                self._scanned()

    def close(self) -> None:
        self._watch.close()
        self._exits.follow(())

    def _scan_all(self, now: float) -> None:
        machine, pause = self.machine, self._timing.watch_after
        self._tracker.note_poll(now)
        self._pulse_at = now + self._timing.pulse
        if self.scans:
            self._watch.watch(self._folders, machine.held_files)
        elif pause:
            # The first frame needs only the agents. The rest follows when the watch begins.
            self.scans, self._folders = 1, machine.scan_running().folders
            self._tracker.put_off_poll(pause)
            return
        with one_scan():
            machine.scan()
            if self.seeks_unmatched:
                now = self._clock.wall()
                self.unmatched = find_unmatched(
                    machine.vendors, machine.agents, now - _SESSION_SECONDS
                )
        self._scanned()

    def _scanned(self) -> None:
        self.scans += 1
        agents = self.machine.agents
        if self.unmatched:
            matched = {pid for agent in agents for pid in (agent.pid, *agent.ancestors)}
            self.unmatched = [each for each in self.unmatched if each.pid not in matched]
        self._exits.follow({(a.pid, a.process_start) for a in (*agents, *self.unmatched) if a.pid})
        if (folders := self.machine.folders) is not self._folders:
            self._folders = folders
            # A change made before a watch began raised no event, so scan once more.
            self._watch.watch(folders, self.machine.held_files)
            self._tracker.request_rescan()

    def _changed(self, path: str, exists: bool) -> None:
        folder, name = os.path.split(path)
        if name == os.curdir:
            self._tracker.request_rescan()
        else:
            self._tracker.changed(path, exists, folder in self.machine.urgent_folders)

    def _titles_changed(self, pids: Iterable[int]) -> None:
        self._retitled.extend(pids)
        self._wake()
