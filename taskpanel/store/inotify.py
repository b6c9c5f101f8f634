"""Watches folders on Linux, with one inotify instance and one thread for all of them.

watchdog's observer would add a thread for each folder, and hold events back after half a rename.
"""

import os
import time
from collections import deque
from collections.abc import Callable, Collection
from itertools import count
from pathlib import Path

from watchdog.observers.inotify_c import (
    CallbackId,
    InotifyConstants,
    InotifyEvent,
    InotifyFD,
    Mask,
    WatchDescriptor,
)

_LEFT = InotifyConstants.IN_DELETE | InotifyConstants.IN_MOVED_FROM
_ENDED = InotifyConstants.IN_DELETE_SELF | InotifyConstants.IN_MOVE_SELF
# Opens and closes are left out, so that our own reads raise no events. A chmod is included, since
# it can make a file readable.
_WRITTEN = (
    InotifyConstants.IN_CREATE
    | InotifyConstants.IN_MODIFY
    | InotifyConstants.IN_ATTRIB
    | InotifyConstants.IN_MOVED_TO
)

# Waking the thread costs more than handling an event, so a steady stream is read in batches.
_STEADY_READS_A_SECOND = 25
_BATCH_SECONDS = 0.03


class _InotifyThread(InotifyFD):
    def run(self) -> None:
        """Deliver events directly, without watchdog's queue and second thread."""
        reads = deque([-1.0], maxlen=_STEADY_READS_A_SECOND)
        while True:
            for event in self.read_events():
                self.handle_event(event)
            if not self.should_keep_running():
                return
            reads.append(now := time.monotonic())
            if now - reads[0] < 1:
                self.stopped_event.wait(_BATCH_SECONDS)


class _FolderCallback:
    def __init__(self, folder: str, on_event: Callable[[str, str | None, bool], None]) -> None:
        self.is_alive = True
        self._folder, self._on_event = folder, on_event

    def on_event(self, event: InotifyEvent) -> None:
        if event.mask & _ENDED:
            self._on_event(self._folder, None, False)
        elif event.name:
            self._on_event(self._folder, os.fsdecode(event.name), not event.mask & _LEFT)

    def on_watch_deleted(self, wd: WatchDescriptor) -> None:
        self.is_alive = False

    def on_queue_overflow(self) -> None:
        """Do nothing, since watchdog calls `on_events_lost` next."""

    def on_events_lost(self) -> None:
        self._on_event(self._folder, None, False)


class InotifyBackend:
    def __init__(self, on_event: Callable[[str, str | None, bool], None]) -> None:
        self._on_event = on_event
        self._watches: dict[str, tuple[WatchDescriptor, CallbackId, _FolderCallback]] = {}
        self._ids = map(CallbackId, count())
        self._inotify = _InotifyThread()
        self._inotify.start()

    def add(self, folder: str) -> None:
        relay, own_id, mask = (
            _FolderCallback(folder, self._on_event),
            next(self._ids),
            _WRITTEN | _LEFT | _ENDED,
        )
        descriptor = self._inotify.add_callback(os.fsencode(folder), Mask(mask), relay, own_id)
        self._watches[folder] = descriptor, own_id, relay

    def remove(self, folder: str) -> None:
        descriptor, own_id, relay = self._watches.pop(folder)
        if relay.is_alive:
            self._inotify.remove_callbacks([(descriptor, own_id)])

    def poll(self, files: Collection[Path]) -> None:
        """Does nothing, since inotify reports every write."""

    def is_watching(self, folder: str) -> bool:
        return self._watches[folder][2].is_alive

    def is_alive(self) -> bool:
        return self._inotify.is_alive()

    def close(self) -> None:
        self._inotify.stop()
        self._inotify.join()
