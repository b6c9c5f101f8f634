"""Decides when to read a list's files, and when to look for running agents again."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor, Future
from pathlib import Path
from typing import NamedTuple, TypeVar

from taskpanel.agents.lists.machine import Machine
from taskpanel.agents.model import Agent
from taskpanel.agents.running.unmatched import find_unmatched
from taskpanel.clock import Clock
from taskpanel.ledger.reader import sorted_problems
from taskpanel.store.watcher import OnChange, Wake, Watcher
from taskpanel.system.processes import ProcessExits, one_scan
from taskpanel.system.tmux import BackgroundTitles
from taskpanel.tasks.source import Changes, ListSource, Problem

T = TypeVar("T")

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
    """The least time between two reads of busy transcripts, or two searches for lists."""
    pulse: float = 0.5
    """The time between two checks of the agents' processes."""
    poll: float = 5.0
    grace: float = 1.0
    """A file may be unreadable for this long, as in mid-write, before it is reported."""
    watch_after: float | None = 0.0
    """Watching for file events begins this many seconds after the first read.

    With None it begins before that read, which is then slower, but no write is missed.
    """


# Commands that paint nothing gain nothing from a debounce, and must not miss a change.
UNGATHERED = Timing(debounce=0.0, watch_after=None)


class Runtime(NamedTuple):
    """What the store shares with all of its lists and feeds."""

    clock: Clock
    timing: Timing
    watcher: Watcher
    worker: Executor
    wake: Wake

    def submit(self, work: Callable[[], T]) -> Future[T]:
        """Runs `work` on the worker thread, and wakes the store when it is done."""
        job = self.worker.submit(work)
        job.add_done_callback(lambda _: self.wake())
        return job


class _ChangeTracker:
    """Collects file events, and schedules their reading and a poll for any that were missed.

    Only `_note_event` and `_request_rescan` are called on the watcher's threads.
    """

    def __init__(self, runtime: Runtime, changed: OnChange) -> None:
        self._clock, self._wake, self._timing = runtime.clock, runtime.wake, runtime.timing
        self.watch = runtime.watcher.new_watch(changed, self._request_rescan)
        self._poll_at = self._rescan_at = self._quiet_at = self._clock.now()
        self._poll_slack = 0.0
        self._lock = threading.Lock()
        self._dirty: dict[str, bool] = {}
        self._is_urgent = self._needs_rescan = False

    @property
    def deadline(self) -> float:
        # Events are gathered until `_quiet_at`, unless one is urgent.
        events = self._clock.now() if self._is_urgent else self._quiet_at
        rescan = self._rescan_at if self._needs_rescan else math.inf
        return min(self._poll_at, rescan, events if self._dirty else math.inf)

    def _note_event(self, name: str, exists: bool, is_urgent: bool = False) -> None:
        with self._lock:
            should_wake = not self._dirty or (is_urgent and not self._is_urgent)
            self._dirty[name] = exists or self._dirty.get(name, False)
            self._is_urgent |= is_urgent
        if should_wake:
            self._wake()

    def _request_rescan(self) -> None:
        self._needs_rescan = True
        self._wake()

    def _take_events(self, now: float) -> tuple[dict[str, bool], bool]:
        """Returns the due files, each with whether it was written, and whether one is urgent."""
        with self._lock:
            if not (self._is_urgent or now >= self._quiet_at):
                return {}, False
            taken, self._dirty, self._is_urgent = (self._dirty, self._is_urgent), {}, False
        return taken

    def _take_rescan(self, now: float) -> bool:
        """Whether to read everything now, as a folder came or went, or events were lost."""
        if is_due := self._needs_rescan and now >= self._rescan_at:
            self._needs_rescan = False
        return is_due

    def may_poll(self, now: float) -> bool:
        """Whether the poll is nearly due. Polling a little early lets feeds share one wake-up."""
        return now >= self._poll_at - self._poll_slack

    def _note_poll(self, now: float) -> None:
        self._poll_at, self._rescan_at = now + self._timing.poll, now + self._timing.debounce
        self._poll_slack = self._timing.poll * _EARLY_SHARE

    def _put_off_poll(self, seconds: float) -> None:
        """Delays the first poll, which begins the watch, so that the first frame need not wait."""
        self._poll_at, self._poll_slack = self._clock.now() + seconds, seconds / 2


class Feed(_ChangeTracker):
    """Reads one list's files as they change, and gives an unreadable file time to be finished."""

    def __init__(self, source: ListSource, runtime: Runtime) -> None:
        super().__init__(runtime, self._changed)
        self.problems: tuple[Problem, ...] = ()
        self.unread: set[str] = set()
        """These files were written, but were gone or unreadable by the time we read them."""
        self._source = source
        self._sweep: list[str] = []
        self._bad_since: dict[str, float] = {}
        self._grace_at = math.inf

    @property
    def deadline(self) -> float:
        return self._clock.now() if self._sweep else min(super().deadline, self._grace_at)

    def load(self) -> Changes:
        pause = self._timing.watch_after
        names = self._poll(self._clock.now()) if pause is None else self._source.names()
        changes = self._source.read(names)
        if pause:
            self._put_off_poll(pause)
        self._review_problems()
        return changes

    def pull(self) -> Changes:
        """Reads the files that events named or a poll has reached, and returns the changes.

        Events wait until the debounce has passed. This also updates `problems` and `unread`.
        """
        now = self._clock.now()
        # Checks share a step with the events, or steady writing would starve them.
        checks = self._due_checks(now)
        dirty, _ = self._take_events(now)
        changes = self._source.read([name for name in checks if name not in dirty])
        if dirty:
            written = self._source.read(dirty, force=True)
            self.unread |= {name for name, exists in dirty.items() if exists}
            self.unread -= {name for name in dirty if self._source.has_good(name)}
            # A truncated file yields nothing, so it must not start the debounce.
            if written.seen or written.gone:
                self._quiet_at = now + self._timing.debounce
            changes.seen += written.seen
            changes.gone += written.gone
            changes.touched |= written.touched
        self._review_problems()
        return changes

    def went_unread(self, task_ids: set[str]) -> bool:
        """Whether we may have missed the last write of each of these tasks."""
        return bool(self.watch.error) or all(f"{key}.json" in self.unread for key in task_ids)

    def forget_gone(self) -> None:
        self.unread = {name for name in self.unread if name in self._source.problems}

    def _changed(self, path: str, exists: bool) -> None:
        if self._source.concerns(name := os.path.basename(path)):
            self._note_event(name, exists)

    def _due_checks(self, now: float) -> list[str]:
        """Returns the names of the files to check now without an event, and advances the poll.

        They are all files after a rescan request, or else the poll's next slice, or else the
        unreadable files once one has used up its grace time.
        """
        if self._take_rescan(now):
            # The folder may have been replaced. Read it in one go, so as not to mix two lists.
            self._sweep = []
            return self._poll(now)
        if not self._sweep and self.may_poll(now):
            self._sweep = self._poll(now)
        if not self._sweep and now >= self._grace_at:
            return list(filter(self._source.concerns, self._bad_since))
        names, self._sweep = self._sweep[:_SLICE], self._sweep[_SLICE:]
        return names

    def _poll(self, now: float) -> list[str]:
        self._note_poll(now)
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


class AgentFeed(_ChangeTracker):
    """Scans for running agents on a file event, a process's exit, a new title and each poll."""

    def __init__(self, machine: Machine, runtime: Runtime) -> None:
        super().__init__(runtime, self._changed)
        self.machine = machine
        self.scans = 0
        """This counts the times that the agents have been reread."""
        self.seeks_unmatched = False
        """Whether each poll also looks for agents with no session. Only the board needs that."""
        self.unmatched: Sequence[Agent] = ()
        self._exits = ProcessExits()
        self._titles = BackgroundTitles(self._titles_changed)
        self._retitled: deque[int] = deque()
        self._folders: set[Path] = set()
        self._pulse_at = self._clock.now()

    @property
    def deadline(self) -> float:
        pulse = self._pulse_at if self.machine.agents or self.unmatched else math.inf
        return self._clock.now() if self._retitled else min(super().deadline, pulse)

    def step(self) -> None:
        now, timing = self._clock.now(), self._timing
        with self._titles.in_use():
            if self._take_rescan(now) or self.may_poll(now):
                self._scan_all(now)
            dirty, is_urgent = self._take_events(now)
            if dirty:
                # The reason for a new state is written just after the state, so read it at once.
                crowding = min(max(len(dirty) / _FEW_FILES, _LEAST_CROWDING), _MOST_CROWDING)
                self._quiet_at = now + (0.0 if is_urgent else timing.gather * crowding)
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
        self.watch.close()
        self._exits.follow(())

    def _scan_all(self, now: float) -> None:
        machine, pause = self.machine, self._timing.watch_after
        self._note_poll(now)
        self._pulse_at = now + self._timing.pulse
        if self.scans:
            self.watch.watch(self._folders, machine.held_files)
        elif pause:
            # The first frame needs only the agents. The rest follows when the watch begins.
            self.scans, self._folders = 1, machine.scan_running().folders
            self._put_off_poll(pause)
            return
        with one_scan():
            machine.scan()
            if self.seeks_unmatched:
                started_by = self._clock.wall() - _SESSION_SECONDS
                self.unmatched = find_unmatched(machine.vendors, machine.agents, started_by)
        self._scanned()

    def _scanned(self) -> None:
        self.scans += 1
        agents = self.machine.agents
        matched = {pid for agent in agents for pid in (agent.pid, *agent.ancestors)}
        self.unmatched = [each for each in self.unmatched if each.pid not in matched]
        self._exits.follow({(a.pid, a.process_start) for a in (*agents, *self.unmatched) if a.pid})
        if (folders := self.machine.folders) is not self._folders:
            self._folders = folders
            # A change made before a watch began raised no event, so scan once more.
            self.watch.watch(folders, self.machine.held_files)
            self._request_rescan()

    def _changed(self, path: str, exists: bool) -> None:
        folder, name = os.path.split(path)
        if name == os.curdir:
            self._request_rescan()
        else:
            self._note_event(path, exists, folder in self.machine.urgent_folders)

    def _titles_changed(self, pids: Iterable[int]) -> None:
        self._retitled.extend(pids)
        self._wake()
