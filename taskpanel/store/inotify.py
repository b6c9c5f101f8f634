"""Watches folders on Linux, with one inotify instance and one thread for all of them.

watchdog's observer would add a thread for each folder, and hold events back after half a rename.
"""

import os
import time
from collections import deque
from collections.abc import Iterable
from pathlib import Path

from watchdog.observers import inotify_c
from watchdog.observers.inotify_c import InotifyConstants as Flags

from taskpanel.system.files import OnEvent

_LEFT = Flags.IN_DELETE | Flags.IN_MOVED_FROM
_ENDED = Flags.IN_DELETE_SELF | Flags.IN_MOVE_SELF
# Opens and closes are left out, so that our own reads raise no events. A chmod is included, since
# it can make a file readable.
_WRITTEN = Flags.IN_CREATE | Flags.IN_MODIFY | Flags.IN_ATTRIB | Flags.IN_MOVED_TO
_MASK = inotify_c.Mask(_WRITTEN | _LEFT | _ENDED)

# Waking the thread costs more than handling an event, so a steady stream is read in batches.
_STEADY_READS_A_SECOND = 25
_BATCH_SECONDS = 0.03


class _InotifyThread(inotify_c.InotifyFD):
    def run(self) -> None:
        """Delivers events directly, without watchdog's queue and second thread."""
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
    def __init__(self, folder: str, on_event: OnEvent) -> None:
        self.id = inotify_c.CallbackId(id(self))
        self.is_alive = True
        self._folder, self._on_event = folder, on_event

    def on_event(self, event: inotify_c.InotifyEvent) -> None:
        if event.mask & _ENDED:
            self._on_event(self._folder, None, False)
        elif event.name:
            self._on_event(self._folder, os.fsdecode(event.name), not event.mask & _LEFT)

    def on_watch_deleted(self, wd: inotify_c.WatchDescriptor) -> None:
        self.is_alive = False

    def on_queue_overflow(self) -> None:
        """Does nothing, since watchdog calls `on_events_lost` next."""

    def on_events_lost(self) -> None:
        self._on_event(self._folder, None, False)


class InotifyBackend:
    def __init__(self, on_event: OnEvent) -> None:
        self._on_event = on_event
        self._watches: dict[str, tuple[inotify_c.WatchDescriptor, _FolderCallback]] = {}
        self._inotify = _InotifyThread()
        self._inotify.start()

    def add(self, folder: str) -> None:
        callback = _FolderCallback(folder, self._on_event)
        descriptor = self._inotify.add_callback(os.fsencode(folder), _MASK, callback, callback.id)
        self._watches[folder] = descriptor, callback

    def remove(self, folder: str) -> None:
        descriptor, callback = self._watches.pop(folder)
        if callback.is_alive:
            self._inotify.remove_callbacks([(descriptor, callback.id)])

    def poll(self, files: Iterable[Path]) -> None:
        """Does nothing, since inotify reports every write."""

    def is_watching(self, folder: str) -> bool:
        return self._watches[folder][1].is_alive

    def is_alive(self) -> bool:
        return self._inotify.is_alive()

    def close(self) -> None:
        self._inotify.stop()
        self._inotify.join()
