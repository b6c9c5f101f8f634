"""Watches folders that may not exist yet, or be deleted, replaced or reached by a link."""

import errno
import os
import stat
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from taskpanel.errors import cause
from taskpanel.system.files import OnEvent, file_status

if TYPE_CHECKING:
    from taskpanel.store.inotify import InotifyBackend
    from taskpanel.store.observer import ObserverBackend

Identity = tuple[int, int]
OnChange = Callable[[str, bool], None]
Wake = Callable[[], None]

_LIMITS = {errno.ENOSPC: "no inotify watches left", errno.EMFILE: "too many watchers or open files"}


def _new_backend(on_event: OnEvent) -> "InotifyBackend | ObserverBackend":
    # The import is late, so that the first tasks are on screen before watchdog loads.
    if sys.platform == "linux":
        from taskpanel.store.inotify import InotifyBackend

        return InotifyBackend(on_event)
    else:  # noqa: RET505 (mypy skips platform code only in a branch)
        from taskpanel.store.observer import ObserverBackend

        return ObserverBackend(on_event)


def _identity(path: str) -> Identity | None:
    status = file_status(path)
    return (status.st_dev, status.st_ino) if status and stat.S_ISDIR(status.st_mode) else None


def _way_to(path: str, identify: Callable[[str], Identity | None]) -> tuple[str, str]:
    """Returns the nearest existing folder above `path`, and its child on the way to `path`."""
    parent = os.path.dirname(path)
    while parent != path and not identify(parent):
        path, parent = parent, os.path.dirname(parent)
    real = os.path.realpath(parent)
    return real, os.path.join(real, os.path.basename(path))


class FolderWatch:
    """The folders that one client watches through the shared watcher.

    It calls `changed(path, exists)` when a file in one changes. It calls `request_rescan()` when
    the folder itself came or went, or events were lost. The client must then call `watch` again,
    and read everything.
    """

    def __init__(self, watcher: "Watcher", changed: OnChange, request_rescan: Wake) -> None:
        self.error: str | None = None
        self.held_files: Collection[Path] = ()
        self._watcher, self._changed, self._request_rescan = watcher, changed, request_rescan
        self._folders: dict[str, Identity] = {}
        self._aliases: dict[str, list[str]] = {}
        self._steps: set[str] = set()
        self._seen: dict[str, Identity | None] = {}
        self._planned_for: set[str] | None = None

    def watch(self, folders: Iterable[Path], held_files: Iterable[Path] = ()) -> None:
        """Watches exactly these folders as they now are. A failure sets `error`, and is not raised.

        `held_files` are the files in these folders that their writer may keep open.
        """
        paths, self.held_files = set(map(os.fspath, folders)), tuple(held_files)
        try:
            if paths != self._planned_for:
                self._plan(paths)
            self._watcher.assign(self, self._folders)
            # A folder that is made while a plan or a watch is set up gives no event.
            while self._has_moved():
                self._plan(paths)
                self._watcher.assign(self, self._folders)
            self.error = None
        except (FileNotFoundError, NotADirectoryError):
            self._invalidate()
        except (OSError, RuntimeError) as error:
            self.close()
            self.error = str(error)
            if isinstance(error, OSError):
                self.error = _LIMITS.get(error.errno or 0, cause(error))

    def close(self) -> None:
        self._watcher.assign(self, {})

    def on_event(self, folder: str, name: str | None, exists: bool) -> None:
        is_step = name is None or os.path.join(folder, name) in self._steps
        if is_step or (not name and self._has_moved()):
            self._invalidate()
        else:
            for alias in self._aliases.get(folder, ()):
                self._changed(os.path.join(alias, name or os.curdir), exists)

    def _invalidate(self) -> None:
        self._planned_for = None
        self._request_rescan()

    def _has_moved(self) -> bool:
        return any(_identity(path) != identity for path, identity in self._seen.items())

    def _plan(self, paths: set[str]) -> None:
        self._planned_for = paths
        seen: dict[str, Identity | None] = {}

        def identify(path: str) -> Identity | None:
            # Each path is checked once, so `_has_moved` notices a change in mid-plan.
            if path not in seen:
                seen[path] = _identity(path)
            return seen[path]

        aliases: dict[str, list[str]] = {}
        for path in paths:
            identify(path)
            aliases.setdefault(os.path.realpath(path), []).append(path)
        # Watch the parent too, since a folder that is swapped by a rename raises no event.
        ways = {_way_to(path, identify) for path in {*paths, *aliases}}
        steps = {step: identify(step) for _, step in ways}
        wanted = {path: identify(path) for path in (*aliases, *(parent for parent, _ in ways))}
        self._folders = {path: identity for path, identity in wanted.items() if identity}
        self._aliases, self._steps, self._seen = aliases, set(steps), seen


class Watcher:
    """Shares the system's watches among clients.

    Events arrive on the system's threads, and every other call must come from one thread.
    """

    def __init__(self) -> None:
        self._backend: InotifyBackend | ObserverBackend | None = None
        self._watched: dict[str, Identity] = {}
        # This is replaced whole, because events are delivered without a lock.
        self._clients: dict[FolderWatch, Collection[str]] = {}
        self._in_doubt: set[str] = set()

    def new_watch(self, changed: OnChange, request_rescan: Wake) -> FolderWatch:
        return FolderWatch(self, changed, request_rescan)

    def assign(self, client: FolderWatch, folders: Mapping[str, Identity]) -> None:
        """Watches exactly these folders for `client`, and restarts any watch that may be broken."""
        if self._backend and not self._backend.is_alive():
            self.close()
        before, clients = self._clients.get(client, ()), self._clients | {client: folders}
        self._clients = {each: used for each, used in clients.items() if used}
        for folder in before:
            if folder not in folders and not any(folder in used for used in clients.values()):
                self._end(folder)
        for folder, identity in folders.items():
            backend = self._backend = self._backend or _new_backend(self._on_event)
            is_sound = self._watched.get(folder) == identity and folder not in self._in_doubt
            if not (is_sound and backend.is_watching(folder)):
                self._end(folder)
                backend.add(folder)
                self._watched[folder] = identity
        if self._backend:
            self._backend.poll(path for each in self._clients for path in each.held_files)

    def close(self) -> None:
        backend, self._backend, self._watched = self._backend, None, {}
        if backend:
            backend.close()

    def _end(self, folder: str) -> None:
        self._in_doubt.discard(folder)
        if self._watched.pop(folder, None) and self._backend:
            self._backend.remove(folder)

    def _on_event(self, folder: str, name: str | None, exists: bool) -> None:
        # A recreated folder can get its old inode, so only this event shows that it is new.
        if name is None:
            self._in_doubt.add(folder)
        elif not exists and (path := os.path.join(folder, name)) in self._watched:
            self._in_doubt.add(path)
        for client, folders in self._clients.items():
            if folder in folders:
                client.on_event(folder, name, exists)
