"""Decides when to reread the running agents: on a file event, a process's exit, and each poll."""

import os
import threading
from collections.abc import Callable, Iterable
from pathlib import Path

from taskpanel.agents.lists.machine import Machine
from taskpanel.agents.running.unmatched import Unmatched, find_unmatched
from taskpanel.clock import Clock
from taskpanel.store.feed import MakeWatch, Timing
from taskpanel.system.processes import ProcessExits, one_scan
from taskpanel.system.tmux import BackgroundTitles

# The more transcripts are busy, the longer events are gathered. A new state still shows within a
# second.
_FEW_FILES, _LEAST_CROWDING, _MOST_CROWDING = 4, 0.5, 3


class AgentFeed:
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
        self.unmatched: tuple[Unmatched, ...] = ()
        self._clock, self._wake, self._timing = clock, wake, timing
        self._watch = make_watch(self._changed, self._request_rescan)
        self._exits = ProcessExits()
        self._titles = BackgroundTitles(self._titles_changed)
        self._retitled: set[int] = set()
        self._lock = threading.Lock()
        self._dirty: set[str] = set()
        self._is_urgent = self._needs_rescan = False
        self._urgent: set[str] = set()
        self._folders: set[Path] = set()
        self._poll_at = self._quiet_at = self._rescan_at = self._pulse_at = clock.now()

    @property
    def deadline(self) -> float:
        if self._retitled:
            return self._clock.now()
        soonest = min(self._poll_at, self._pulse_at) if self.machine.agents else self._poll_at
        if self._dirty:
            soonest = min(soonest, self._clock.now() if self._is_urgent else self._quiet_at)
        return min(soonest, self._rescan_at) if self._needs_rescan else soonest

    def step(self) -> None:
        with self._titles.in_use():
            self._step()

    def _step(self) -> None:
        now, timing = self._clock.now(), self._timing
        with self._lock:
            retitled, self._retitled = self._retitled, set()
        if retitled:
            self.machine.scan_those_of(retitled)
            self._scanned()
        if now >= self._poll_at or (self._needs_rescan and now >= self._rescan_at):
            self._check_all(now)
        elif self._dirty and (self._is_urgent or now >= self._quiet_at):
            # The reason for a new state is written just after the state, so read it without delay.
            crowding = min(max(len(self._dirty) / _FEW_FILES, _LEAST_CROWDING), _MOST_CROWDING)
            self._quiet_at = now + (0.0 if self._is_urgent else timing.gather * crowding)
            self.machine.scan(self._take_dirty())
            self._scanned()
        if now >= self._pulse_at:
            self._pulse_at = now + timing.pulse
            # A killed agent changes no file, and neither do some permission prompts.
            if pids := {pid for pid, _ in self._exits.ended()} | self.machine.unsettled:
                self.machine.scan_those_of(pids)
                self._scanned()

    def close(self) -> None:
        self._watch.close()
        self._exits.follow(())

    def _check_all(self, now: float) -> None:
        timing, is_first = self._timing, not self.scans
        self._needs_rescan = False
        self._poll_at, self._rescan_at = now + timing.poll, now + timing.debounce
        self._pulse_at = now + timing.pulse
        if not is_first:
            self._watch.watch(self._folders, self.machine.held_files)
        if is_first and timing.watch_after:
            # The first frame needs only the agents. The rest follows when the watch begins.
            machine = self.machine.scan_running()
            self.scans, self._folders = 1, machine.folders
            self._urgent = machine.urgent_folders
            self._poll_at = self._clock.now() + timing.watch_after
            return
        with one_scan():
            machine = self.machine.scan()
            if self.seeks_unmatched:
                self.unmatched = find_unmatched(machine.vendors, machine.agents, self._clock.wall())
        self._scanned()

    def _scanned(self) -> None:
        self.scans += 1
        self._exits.follow({(a.pid, a.process_start) for a in self.machine.agents if a.pid})
        if (folders := self.machine.folders) is not self._folders:
            self._folders, self._urgent = folders, self.machine.urgent_folders
            # A change made before a watch began raised no event, so scan once more.
            self._watch.watch(folders, self.machine.held_files)
            self._needs_rescan = True

    def _take_dirty(self) -> set[str]:
        with self._lock:
            dirty, self._dirty, self._is_urgent = self._dirty, set(), False
        return dirty

    def _changed(self, path: str, _exists: bool) -> None:
        folder, name = os.path.split(path)
        if name == os.curdir:
            self._request_rescan()
            return
        is_urgent = folder in self._urgent
        with self._lock:
            is_news = not self._dirty or (is_urgent and not self._is_urgent)
            self._dirty.add(path)
            self._is_urgent |= is_urgent
        if is_news:
            self._wake()

    def _titles_changed(self, pids: Iterable[int]) -> None:
        with self._lock:
            self._retitled.update(pids)
        self._wake()

    def _request_rescan(self) -> None:
        self._needs_rescan = True
        self._wake()
