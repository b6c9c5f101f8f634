"""Implements Claude Code's locks, which follow npm's proper-lockfile.

Making a directory takes a lock, and removing it releases the lock.
"""

import os
import random
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from taskpanel.errors import LockBusy, TaskpanelError
from taskpanel.system.files import retried, state_path

STALE_SECONDS = 10.0
# Long enough to outlast the lock of a writer that was killed.
WAIT_SECONDS = STALE_SECONDS + 2

LockCheck = Callable[[], None]
"""Raises if a lock was lost meanwhile. Its holder calls it right before each write."""

_pace = threading.local()


def is_stale(status: os.stat_result) -> bool:
    return time.time() - status.st_mtime > STALE_SECONDS


@contextmanager
def _stale_lock_guard(folder: str) -> Iterator[None]:
    """Lets only one writer at a time remove a stale lock in this folder.

    Otherwise, two writers that both find a lock stale could remove each other's new one.
    """
    if sys.platform == "win32":
        # Windows cannot lock a folder, and the list's own must get no file of ours.
        with FileLock(state_path("stale.lock"), timeout=0):
            yield
    else:
        import fcntl

        descriptor = os.open(folder, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                raise BlockingIOError from None
            except OSError:
                # Some network disks have no flock. There we break it unguarded, as the agent does.
                pass
            yield
        finally:
            os.close(descriptor)


class AgentLock(BaseFileLock):
    """A lock that is held by making a directory.

    filelock's own locks do not exclude the agent, and they leave a plain file that blocks it for
    good. We never hold a lock long enough to need to refresh it.
    """

    _identity: tuple[int, int] | None = None

    def is_still_ours(self) -> bool:
        """Returns False if another writer has removed this lock as stale, as after a suspend."""
        return self._identity is not None and self._identify() == self._identity

    def _identify(self) -> tuple[int, int] | None:
        try:
            status = retried(os.lstat, self.lock_file)
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_mtime_ns

    def _acquire(self) -> None:
        if self._make() or (self._break_if_stale() and self._make()):
            self._identity = self._identify()
            # filelock counts a lock as held while this is a real descriptor.
            self._context.lock_file_fd = os.open(os.devnull, os.O_RDONLY)

    def _make(self) -> bool:
        try:
            retried(os.mkdir, self.lock_file)
        except FileExistsError:
            return False
        return True

    def _break_if_stale(self) -> bool:
        with suppress(FileNotFoundError, BlockingIOError):
            status = retried(os.lstat, self.lock_file)
            if not stat.S_ISDIR(status.st_mode):
                raise TaskpanelError(
                    f"{self.lock_file} is a file, which blocks the agent too: delete it"
                )
            if is_stale(status):
                with _stale_lock_guard(os.path.dirname(self.lock_file)):
                    if is_stale(retried(os.lstat, self.lock_file)):
                        retried(os.rmdir, self.lock_file)
                        return True
        return False

    def _release(self) -> None:
        descriptor, self._context.lock_file_fd = self._context.lock_file_fd, None
        if descriptor is not None:
            os.close(descriptor)
        if self.is_still_ours():
            with suppress(FileNotFoundError):
                retried(os.rmdir, self.lock_file)


@contextmanager
def try_locks(*targets: Path) -> Iterator[LockCheck]:
    """Holds every target's lock, or raises LockBusy at once."""
    paths = dict.fromkeys(f"{os.path.realpath(target)}.lock" for target in targets)
    locks = [AgentLock(path, timeout=0) for path in paths]

    def check() -> None:
        for lock in locks:
            if not lock.is_still_ours():
                raise LockBusy(f"{lock.lock_file} was taken over by another writer")

    with ExitStack() as held:
        for lock in locks:
            try:
                held.enter_context(lock)
            except Timeout:
                raise LockBusy(f"{lock.lock_file} is held by another writer") from None
        yield check


@contextmanager
def wait_for_locks(*targets: Path) -> Iterator[LockCheck]:
    """Holds every target's lock as `try_locks` does, but waits up to WAIT_SECONDS for them.

    No lock is held while we wait for another.
    """
    # The agent gives up after 30 tries, so a loop of our writes must leave it gaps.
    time.sleep(max(getattr(_pace, "rest_until", 0.0) - time.monotonic(), 0.0))
    deadline = time.monotonic() + WAIT_SECONDS
    pause = 0.01
    with ExitStack() as held:
        while True:
            try:
                check = held.enter_context(try_locks(*targets))
                break
            except LockBusy as busy:
                if time.monotonic() >= deadline:
                    raise LockBusy(f"{busy}; gave up after {WAIT_SECONDS:g} s") from None
                time.sleep(random.uniform(pause / 2, pause))
                pause = min(pause * 2, 0.1)
        began = time.monotonic()
        yield check
    ended = time.monotonic()
    _pace.rest_until = ended + min(3 * (ended - began), 0.1)
