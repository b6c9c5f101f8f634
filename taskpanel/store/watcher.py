"""Watches folders that may not exist yet, or be deleted, replaced or reached by a link."""

import errno
import os
import stat
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Protocol

from taskpanel.errors import cause

Identity = tuple[int, int]

_LIMITS = {errno.ENOSPC: "no inotify watches left", errno.EMFILE: "too many watchers or open files"}


OnEvent = Callable[[str, str | None, bool], None]
"""This is called with a watched folder, a name in it, and whether that name exists now.

An empty name means that some subfolder came or went. None means that the watch may be broken.
"""


class Backend(Protocol):
    """The operating system's file events."""

    def add(self, folder: str) -> None: ...
    def remove(self, folder: str) -> None: ...
    def poll(self, files: Collection[Path]) -> None:
        """Polls these files for changes, on systems that report none while a file stays open."""

    def is_watching(self, folder: str) -> bool: ...
    def is_alive(self) -> bool: ...
    def close(self) -> None: ...


def _new_backend(on_event: OnEvent) -> Backend:
    # The import is late, so that the first tasks are on screen before watchdog loads.
    if sys.platform == "linux":
        from taskpanel.store.inotify import InotifyBackend

        return InotifyBackend(on_event)
    else:  # noqa: RET505 (mypy skips platform code only in a branch)
        from taskpanel.store.observer import ObserverBackend

        return ObserverBackend(on_event)


def _identity(path: str) -> Identity | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISDIR(status.st_mode) else None


def _way_to(path: str, look: Callable[[str], Identity | None]) -> tuple[str, str]:
    """Return the nearest existing folder above `path`, and its child on the way to `path`."""
    parent = os.path.dirname(path)
    while parent != path and not look(parent):
        path, parent = parent, os.path.dirname(parent)
    real = os.path.realpath(parent)
    return real, os.path.join(real, os.path.basename(path))


class FolderWatch:
    """The folders that one client watches through the shared watcher.

    It calls `changed(path, exists)` when a file in one changes. It calls `request_rescan()` when
    the folder itself came or went, or events were lost. The client must then call `watch` again,
    and read everything.
    """

    def __init__(
        self,
        watcher: "Watcher",
        changed: Callable[[str, bool], None],
        request_rescan: Callable[[], None],
    ) -> None:
        self.error: str | None = None
        self._watcher, self._changed, self._request_rescan = watcher, changed, request_rescan
        self._aliases: dict[str, list[str]] = {}
        self._steps: set[str] = set()
        self._planned: dict[str, Identity] = {}
        self._seen: dict[str, Identity | None] = {}
        self._paths: set[str] = set()
        self._tokens: set[object] = set()
        self._needs_rescan = False

    def watch(self, folders: Iterable[Path], held_files: Iterable[Path] = ()) -> bool:
        """Watches exactly these folders as they now are, and returns whether a watch was started.

        `held_files` are the files in these folders that their writer may keep open. A failure sets
        `error`, and is not raised.
        """
        paths, before = {os.fspath(folder) for folder in folders}, self._tokens
        try:
            is_stale = self._needs_rescan or paths != self._paths or self._has_moved()
            while True:
                if is_stale:
                    self._plan(paths)
                self._tokens = self._watcher.hold(self, self._planned)
                # A folder that is made while a plan or a watch is set up gives no event.
                has_changed = is_stale or not self._tokens <= before
                is_stale = has_changed and self._has_moved()
                if not is_stale:
                    break
            self._watcher.poll(self, held_files)
            self.error = None
        except (FileNotFoundError, NotADirectoryError):
            self._invalidate()
        except (OSError, RuntimeError) as error:
            self.close()
            self.error = str(error)
            if isinstance(error, OSError):
                self.error = _LIMITS.get(error.errno or 0, cause(error))
        return not self._tokens <= before

    def close(self) -> None:
        self._tokens = self._watcher.hold(self, {})
        self._watcher.poll(self, ())

    def on_event(self, folder: str, name: str | None, exists: bool) -> None:
        is_step = name is None or os.path.join(folder, name) in self._steps
        if is_step or (not name and self._has_moved()):
            self._invalidate()
        else:
            for alias in self._aliases.get(folder, ()):
                self._changed(os.path.join(alias, name or os.curdir), exists)

    def _invalidate(self) -> None:
        self._needs_rescan = True
        self._request_rescan()

    def _has_moved(self) -> bool:
        return any(_identity(path) != identity for path, identity in self._seen.items())

    def _plan(self, paths: set[str]) -> None:
        self._needs_rescan, self._paths = False, paths
        seen: dict[str, Identity | None] = {}

        def look(path: str) -> Identity | None:
            # Each path is looked at once, so `_has_moved` notices a change in mid-plan.
            if path not in seen:
                seen[path] = _identity(path)
            return seen[path]

        aliases: dict[str, list[str]] = {}
        for path in paths:
            look(path)
            aliases.setdefault(os.path.realpath(path), []).append(path)
        # Watch the parent too, since a folder that is swapped by a rename raises no event.
        ways = {_way_to(path, look) for path in {*paths, *aliases}}
        steps = {step: look(step) for _, step in ways}
        wanted = {path: look(path) for path in (*aliases, *(parent for parent, _ in ways))}
        self._planned = {path: identity for path, identity in wanted.items() if identity}
        self._aliases, self._steps, self._seen = aliases, set(steps), seen


class Watcher:
    """Shares the system's watches among clients.

    Events arrive on the system's threads, and every other call must come from one thread.
    """

    def __init__(self) -> None:
        self._backend: Backend | None = None
        self._watched: dict[str, tuple[Identity, object]] = {}
        # The tuples are replaced whole, because events are delivered without a lock.
        self._users: dict[str, tuple[FolderWatch, ...]] = {}
        self._held: dict[FolderWatch, set[str]] = {}
        self._in_doubt: set[str] = set()
        self._polled: dict[FolderWatch, tuple[Path, ...]] = {}

    def new_watch(
        self, changed: Callable[[str, bool], None], request_rescan: Callable[[], None]
    ) -> FolderWatch:
        return FolderWatch(self, changed, request_rescan)

    def hold(self, user: FolderWatch, folders: Mapping[str, Identity]) -> set[object]:
        """Watch exactly these folders for `user`, and return a token for each.

        A folder's token changes whenever its watch is started again.
        """
        if self._backend and not self._backend.is_alive():
            self.close()
        held = self._held.pop(user, set())
        for folder in held - folders.keys():
            self._users[folder] = tuple(each for each in self._users[folder] if each is not user)
            if not self._users[folder]:
                del self._users[folder]
                self._end(folder)
        for folder in folders.keys() - held:
            self._users[folder] = (*self._users.get(folder, ()), user)
        if folders:
            self._held[user] = set(folders)
        return {self._begin(folder, identity) for folder, identity in folders.items()}

    def poll(self, user: FolderWatch, files: Iterable[Path]) -> None:
        self._polled.pop(user, None)
        if files := tuple(files):
            self._polled[user] = files
        if self._backend:
            self._backend.poll([path for each in self._polled.values() for path in each])

    def close(self) -> None:
        backend, self._backend = self._backend, None
        self._watched.clear()
        if backend:
            backend.close()

    def _begin(self, folder: str, identity: Identity) -> object:
        backend = self._backend = self._backend or _new_backend(self._on_event)
        known = self._watched.get(folder)
        is_sound = known and known[0] == identity and folder not in self._in_doubt
        if not (is_sound and backend.is_watching(folder)):
            self._end(folder)
            backend.add(folder)
            self._watched[folder] = identity, object()
        return self._watched[folder][1]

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
        for user in self._users.get(folder, ()):
            user.on_event(folder, name, exists)
