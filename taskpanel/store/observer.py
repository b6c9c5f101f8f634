"""Watches folders on macOS and Windows with watchdog's observer, one thread for each folder."""

import os
import sys
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path
from queue import Empty

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver, ObservedWatch

from taskpanel.system.files import OnEvent, Signature, file_status, signature

_MAX_PATH_BYTES = 1024
_POLL_SECONDS = 0.25
# The filter needs concrete classes. Opens and closes are left out, so that our own reads raise no
# events.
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
    # On macOS, watchdog reports a new subfolder only as a change to the watched folder.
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
    """Returns the folder's path in the disk's own letter case and Unicode form.

    FSEvents reports paths in that form, and watchdog drops those that do not match.
    """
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
    def __init__(self, folder: str, on_event: OnEvent) -> None:
        self._folder, self._on_event = folder, on_event
        self.on_disk = _spelling_on_disk(folder)

    def dispatch(self, event: events.FileSystemEvent) -> None:
        if isinstance(event, events.EventsLostEvent):
            self._on_event(self._folder, None, False)
        elif isinstance(event, events.DirModifiedEvent):
            self._on_event(self._folder, "", True)
        else:
            left = isinstance(event, events.FileSystemMovedEvent) or event.event_type == "deleted"
            for raw_path, exists in ((event.src_path, not left), (event.dest_path, True)):
                folder, name = os.path.split(path := os.fsdecode(raw_path))
                if path == self.on_disk and not exists:
                    self._on_event(self._folder, None, False)
                elif folder == self.on_disk:
                    self._on_event(self._folder, name, exists)


class ObserverBackend:
    def __init__(self, on_event: OnEvent) -> None:
        self._on_event = on_event
        self._watches: dict[str, ObservedWatch] = {}
        self._observer = new_observer()
        self._observer.start()
        self._held_files: set[str] = set()
        self._poller = threading.Thread(target=self._poll, name="taskpanel-poller", daemon=True)
        self._poller.start()

    def add(self, folder: str) -> None:
        relay = Relay(folder, self._on_event)
        try:
            watch = self._observer.schedule(relay, relay.on_disk, event_filter=event_filter())
        except Empty:
            # On Windows, this is all that watchdog says of a folder that it could not open.
            raise OSError("the folder could not be opened") from None
        self._watches[folder] = watch

    def remove(self, folder: str) -> None:
        self._observer.unschedule(self._watches.pop(folder))

    def poll(self, files: Iterable[Path]) -> None:
        paths = {os.path.join(os.path.realpath(each.parent), each.name) for each in files}
        # SQLite writes to a log beside its database.
        self._held_files = paths | {f"{path}-wal" for path in paths if path.endswith(".db")}

    def is_watching(self, folder: str) -> bool:
        watch = self._watches[folder]
        return any(each.watch == watch and each.is_alive() for each in self._observer.emitters)

    def is_alive(self) -> bool:
        return self._observer.is_alive()

    def close(self) -> None:
        self._observer.stop()
        self._observer.join()
        self._poller.join()

    def _poll(self) -> None:
        """Polls open files, as macOS and Windows may report no change until they are closed."""
        before: Mapping[str, Signature | None] = {}
        while not self._observer.stopped_event.wait(_POLL_SECONDS):
            statuses = {path: file_status(path) for path in self._held_files}
            now = {path: signature(each) if each else None for path, each in statuses.items()}
            for path, found in now.items():
                if found != before.get(path):
                    self._on_event(*os.path.split(path), found is not None)
            before = now
