"""Watches folders that may not exist yet, or be deleted, replaced or reached by a link."""

import errno
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver, ObservedWatch

from taskpanel.errors import cause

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
_LIMITS = {errno.ENOSPC: "no inotify watches left", errno.EMFILE: "too many watchers or open files"}
_patching = threading.Lock()


@contextmanager
def _moves_undelayed() -> Iterator[None]:
    """watchdog holds all events back for 500 ms whenever it meets half of a rename first.

    We need no pairs, so watches made in here do not wait. Other code's watches are left alone.
    """
    if sys.platform == "linux":
        from watchdog.observers.inotify_move_event_grouper import InotifyMoveEventGrouper as Grouper

        with _patching:
            usual, Grouper.delay = Grouper.delay, 0.0
            try:
                yield
            finally:
                Grouper.delay = usual
    else:
        yield


def _event_filter() -> list[type[events.FileSystemEvent]]:
    # On macOS, watchdog tells of a folder made in a watched one only as a change to the latter.
    return [*_EVENTS, events.DirModifiedEvent] if sys.platform == "darwin" else _EVENTS


def _new_observer() -> BaseObserver:
    if sys.platform == "win32":
        from watchdog.observers import winapi
        from watchdog.observers.read_directory_changes import WindowsApiObserver

        # By default, our own reads would be reported as changes.
        flags = winapi.WATCHDOG_FILE_NOTIFY_FLAGS & ~winapi.FILE_NOTIFY_CHANGE_LAST_ACCESS
        return WindowsApiObserver(notify_filter=flags)
    else:  # noqa: RET505 (mypy skips platform code only in a branch)
        return Observer()


def _identity(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if os.path.isdir(path) else None


def _way_to(path: str) -> tuple[str, str]:
    """The nearest existing folder above `path`, and the next step from there towards it."""
    parent = os.path.dirname(path)
    while parent != path and not os.path.isdir(parent):
        path, parent = parent, os.path.dirname(parent)
    real = os.path.realpath(parent)
    return real, os.path.join(real, os.path.basename(path))


class Watcher(events.FileSystemEventHandler):
    """Calls `changed(name, exists)` for an entry of a folder, and `upset()` when the folder
    itself came or went or events were lost. After `upset`, call `watch` again and rescan."""

    def __init__(self, changed: Callable[[str, bool], None], upset: Callable[[], None]) -> None:
        self.error: str | None = None
        self._changed, self._upset = changed, upset
        self._observer: BaseObserver | None = None
        self._watches: dict[str, tuple[ObservedWatch, tuple[int, int] | None]] = {}
        self._folders: frozenset[str] = frozenset()
        self._steps: dict[str, tuple[int, int] | None] = {}
        self._dead: set[str] = set()
        self._added = False

    def watch(self, folders: Iterable[Path]) -> bool:
        """Make the watches match the disk, replacing any that died. True if one is new."""
        self._added = False
        paths = [os.fspath(folder) for folder in folders]
        planned = None
        # A folder made just before its parent's watch began gives no event, so look again.
        while planned != (plan := self._plan(paths)):
            planned = plan
            try:
                self._schedule(plan)
                self.error = None
            except (FileNotFoundError, NotADirectoryError):
                self._upset()
            except (OSError, RuntimeError) as error:
                self.close()
                self.error = str(error)
                if isinstance(error, OSError):
                    self.error = _LIMITS.get(error.errno or 0, cause(error))
                return False
        return self._added

    def close(self) -> None:
        observer, self._observer = self._observer, None
        self._watches.clear()
        if observer:
            observer.stop()
            if observer.is_alive():
                observer.join()

    def dispatch(self, event: events.FileSystemEvent) -> None:
        if isinstance(event, events.EventsLostEvent):
            # Among the lost may be the one that said that this watch had ended.
            self._dead.add(os.fsdecode(event.src_path))
            self._upset()
        elif isinstance(event, events.DirModifiedEvent):
            self._folder_modified(os.fsdecode(event.src_path))
        else:
            self._entry_changed(event)

    def _folder_modified(self, path: str) -> None:
        if any(_identity(step) != identity for step, identity in self._steps.items()):
            self._upset()
        elif path in self._folders:
            self._changed(os.curdir, True)

    def _entry_changed(self, event: events.FileSystemEvent) -> None:
        left = isinstance(event, events.FileSystemMovedEvent) or event.event_type == "deleted"
        for raw_path, exists in ((event.src_path, not left), (event.dest_path, True)):
            path = os.fsdecode(raw_path)
            folder, name = os.path.split(path)
            if path in self._steps or path in self._watches:
                # A folder made again can get its old inode, so the event is all that tells.
                if not exists:
                    self._dead.add(path)
                self._upset()
            elif folder in self._folders:
                self._changed(name, exists)

    def _plan(self, paths: list[str]) -> dict[str, tuple[int, int] | None]:
        real = [os.path.realpath(path) for path in paths]
        # The parent too, as a folder swapped by rename gives no event of its own.
        ways = [_way_to(path) for path in {*paths, *real}]
        self._folders = frozenset(real)
        self._steps = {step: _identity(step) for _, step in ways}
        wanted = {path: _identity(path) for path in (*real, *(parent for parent, _ in ways))}
        return {path: identity for path, identity in wanted.items() if identity}

    def _schedule(self, plan: dict[str, tuple[int, int] | None]) -> None:
        if self._observer and not self._observer.is_alive():
            self.close()
        if self._observer is None:
            self._observer = _new_observer()
            self._observer.start()
        observer = self._observer
        alive = {emitter.watch for emitter in observer.emitters if emitter.is_alive()}
        dead, self._dead = self._dead, set()
        for path, (watch, identity) in list(self._watches.items()):
            if path in dead or watch not in alive or plan.get(path) != identity:
                observer.unschedule(watch)
                del self._watches[path]
        for path in plan.keys() - self._watches.keys():
            with _moves_undelayed():
                watch = observer.schedule(self, path, event_filter=_event_filter())
            self._watches[path] = watch, plan[path]
            self._added = True
