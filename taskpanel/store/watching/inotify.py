"""Linux: one inotify instance and one thread, however many folders are watched.

watchdog's observer would add a thread for each folder, and hold events back after half a rename.
"""

import os
import time
from collections import deque
from collections.abc import Collection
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

from taskpanel.store.watching.backend import Hear

_LEFT = InotifyConstants.IN_DELETE | InotifyConstants.IN_MOVED_FROM
_ENDED = InotifyConstants.IN_DELETE_SELF | InotifyConstants.IN_MOVE_SELF
# No opens or closes: our own reads must raise no events. A chmod can make a file readable.
_WRITTEN = (
    InotifyConstants.IN_CREATE
    | InotifyConstants.IN_MODIFY
    | InotifyConstants.IN_ATTRIB
    | InotifyConstants.IN_MOVED_TO
)

# Waking costs more than all that is done with an event, so a steady stream is read in batches.
_STEADY_READS_A_SECOND = 25
_BATCH_SECONDS = 0.03


class _Reader(InotifyFD):
    def run(self) -> None:
        """Hands events on itself, without watchdog's queue and second thread."""
        reads = deque([-1.0], maxlen=_STEADY_READS_A_SECOND)
        while True:
            for event in self.read_events():
                self.handle_event(event)
            if not self.should_keep_running():
                return
            reads.append(now := time.monotonic())
            if now - reads[0] < 1:
                self.stopped_event.wait(_BATCH_SECONDS)


class _Relay:
    def __init__(self, folder: str, hear: Hear) -> None:
        self.is_alive = True
        self._folder, self._hear = folder, hear

    def on_event(self, event: InotifyEvent) -> None:
        if event.mask & _ENDED:
            self._hear(self._folder, None, False)
        elif event.name:
            self._hear(self._folder, os.fsdecode(event.name), not event.mask & _LEFT)

    def on_watch_deleted(self, wd: WatchDescriptor) -> None:
        self.is_alive = False

    def on_queue_overflow(self) -> None:
        """`on_events_lost` follows."""

    def on_events_lost(self) -> None:
        self._hear(self._folder, None, False)


class InotifyBackend:
    def __init__(self, hear: Hear) -> None:
        self._hear = hear
        self._watches: dict[str, tuple[WatchDescriptor, CallbackId, _Relay]] = {}
        self._ids = map(CallbackId, count())
        self._inotify = _Reader()
        self._inotify.start()

    def add(self, folder: str) -> None:
        relay, own_id, mask = _Relay(folder, self._hear), next(self._ids), _WRITTEN | _LEFT | _ENDED
        descriptor = self._inotify.add_callback(os.fsencode(folder), Mask(mask), relay, own_id)
        self._watches[folder] = descriptor, own_id, relay

    def remove(self, folder: str) -> None:
        descriptor, own_id, relay = self._watches.pop(folder)
        if relay.is_alive:
            self._inotify.remove_callbacks([(descriptor, own_id)])

    def poll(self, files: Collection[Path]) -> None:
        """inotify tells of every write, so there is nothing to poll."""

    def is_watching(self, folder: str) -> bool:
        return self._watches[folder][2].is_alive

    def is_alive(self) -> bool:
        return self._inotify.is_alive()

    def close(self) -> None:
        self._inotify.stop()
        self._inotify.join()
