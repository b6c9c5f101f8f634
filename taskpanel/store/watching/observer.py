"""macOS and Windows: watchdog's own observer, which has a thread for each folder."""

import os
import sys

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver, ObservedWatch

from taskpanel.store.watching.backend import Hear

_MAX_PATH_BYTES = 1024
# Concrete classes only, and no opens or closes: our own reads must raise no events.
_EVENTS: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    # Windows reports some writes as these, and a chmod can make a file readable.
    events.FileAttribEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
    events.EventsLostEvent,
]


def event_filter() -> list[type[events.FileSystemEvent]]:
    # On macOS, watchdog tells of a folder made in a watched one only as a change to the latter.
    return [*_EVENTS, events.DirModifiedEvent] if sys.platform == "darwin" else _EVENTS


def new_observer() -> BaseObserver:
    if sys.platform == "win32":
        from watchdog.observers import winapi
        from watchdog.observers.read_directory_changes import WindowsApiObserver

        # By default, our own reads would be reported as changes.
        flags = winapi.WATCHDOG_FILE_NOTIFY_FLAGS & ~winapi.FILE_NOTIFY_CHANGE_LAST_ACCESS
        return WindowsApiObserver(notify_filter=flags)
    else:  # noqa: RET505 (mypy skips platform code only in a branch)
        return Observer()


def _spelling_on_disk(folder: str) -> str:
    """FSEvents reports paths in the disk's case and normalisation, and watchdog drops the rest."""
    if sys.platform == "darwin":
        import fcntl

        descriptor = os.open(folder, os.O_RDONLY)
        try:
            found = fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(_MAX_PATH_BYTES))
        finally:
            os.close(descriptor)
        folder = os.fsdecode(found.partition(b"\0")[0])
    return folder


class Relay(events.FileSystemEventHandler):
    def __init__(self, folder: str, hear: Hear) -> None:
        self._folder, self._hear = folder, hear
        self.on_disk = _spelling_on_disk(folder)

    def dispatch(self, event: events.FileSystemEvent) -> None:
        if isinstance(event, events.EventsLostEvent):
            self._hear(self._folder, None, False)
        elif isinstance(event, events.DirModifiedEvent):
            self._hear(self._folder, "", True)
        else:
            left = isinstance(event, events.FileSystemMovedEvent) or event.event_type == "deleted"
            for raw_path, exists in ((event.src_path, not left), (event.dest_path, True)):
                folder, name = os.path.split(path := os.fsdecode(raw_path))
                if path == self.on_disk and not exists:
                    self._hear(self._folder, None, False)
                elif folder == self.on_disk:
                    self._hear(self._folder, name, exists)


class ObserverBackend:
    def __init__(self, hear: Hear) -> None:
        self._hear = hear
        self._watches: dict[str, ObservedWatch] = {}
        self._observer = new_observer()
        self._observer.start()

    def add(self, folder: str) -> None:
        relay = Relay(folder, self._hear)
        self._watches[folder] = self._observer.schedule(
            relay, relay.on_disk, event_filter=event_filter()
        )

    def remove(self, folder: str) -> None:
        self._observer.unschedule(self._watches.pop(folder))

    def is_watching(self, folder: str) -> bool:
        watch = self._watches[folder]
        return any(each.watch == watch and each.is_alive() for each in self._observer.emitters)

    def is_alive(self) -> bool:
        return self._observer.is_alive()

    def close(self) -> None:
        self._observer.stop()
        self._observer.join()
