"""Finds our folders, reads files with limits on time and size, and replaces files in one step."""

import os
import stat
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from taskpanel.errors import Unreadable, cause

MAX_FILE_BYTES = 2**20

# O_NONBLOCK lets a FIFO open at once. O_BINARY stops Windows from translating newlines.
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)

_DENIAL_PAUSES = (0.001, 0.004, 0.015, 0.03, 0.05)

Signature = tuple[int, int, int, int]
OnEvent = Callable[[str, str | None, bool], None]
"""A watcher calls this with a folder, a name in it, and whether that name exists now.

An empty name means that some subfolder came or went. None means that the watch may be broken.
"""
T = TypeVar("T")


def signature(status: os.stat_result) -> Signature:
    """Returns a value that changes with any write to the file, in place or by rename."""
    # On Windows, stat gives the time of creation here, and fstat need not agree with it.
    changed = 0 if sys.platform == "win32" else status.st_ctime_ns
    return status.st_ino, status.st_size, status.st_mtime_ns, changed


def retried(call: Callable[..., T], *arguments: object) -> T:
    """Makes the call. It is retried on Windows, which briefly denies access to a file in use."""
    for pause in _DENIAL_PAUSES if sys.platform == "win32" else ():
        with suppress(PermissionError):
            return call(*arguments)
        time.sleep(pause)
    return call(*arguments)


def full_path(path: str | os.PathLike[str]) -> Path:
    """Makes a path that the user gave absolute. It expands `~`, and follows no links."""
    return Path(os.path.abspath(os.path.expanduser(path)))


def xdg_folder(variable: str, default: str) -> Path:
    base = os.environ.get(variable, "")
    return Path(base if os.path.isabs(base) else os.path.expanduser(default), "taskpanel")


def state_path(name: str) -> Path:
    """Returns the path of a file or folder in taskpanel's state folder, where history is kept."""
    if folder := os.environ.get("TASKPANEL_STATE_DIR"):
        return full_path(folder) / name
    # Importing platformdirs would take a tenth of the time of `hook`.
    if sys.platform == "linux" and os.path.isabs(os.environ.get("HOME", "")):
        return xdg_folder("XDG_STATE_HOME", "~/.local/state") / name
    from platformdirs import user_state_path

    return user_state_path("taskpanel", appauthor=False) / name


def file_status(path: Path | str) -> os.stat_result | None:
    """Returns the `stat` result, or None if the path is missing, invalid or forbidden to us."""
    try:
        return os.stat(path)
    except (OSError, ValueError):
        return None


def modified_at(path: Path | str) -> float:
    """Returns when `path` was last written, or 0 if we can see nothing there."""
    return status.st_mtime if (status := file_status(path)) else 0.0


def entries(folder: Path | str) -> list[str]:
    """Returns the names in `folder`, or none if it cannot be listed."""
    try:
        return os.listdir(folder)
    except OSError:
        return []


def read_with(read: Callable[[int, os.stat_result], T], path: Path | str) -> T:
    """Opens a regular file, and calls `read` with its descriptor and status.

    Raises FileNotFoundError or Unreadable.
    """
    try:
        descriptor = retried(os.open, path, _READ_FLAGS)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                is_folder = stat.S_ISDIR(status.st_mode)
                raise Unreadable("a folder, not a file" if is_folder else "not a regular file")
            return read(descriptor, status)
        finally:
            os.close(descriptor)
    except (FileNotFoundError, NotADirectoryError):
        if os.path.islink(path):
            raise Unreadable("a link to nothing") from None
        raise FileNotFoundError(path) from None
    except OSError as error:
        raise Unreadable(cause(error)) from error


def read_small(path: Path | str, most: int = MAX_FILE_BYTES) -> tuple[bytes, os.stat_result]:
    def whole(descriptor: int, status: os.stat_result) -> tuple[bytes, os.stat_result]:
        if status.st_size > most:
            raise Unreadable(f"larger than {most >> 20} MiB")
        return os.read(descriptor, status.st_size + 1), status

    return read_with(whole, path)


def scratch_beside(path: Path) -> Path:
    """Returns a unique temporary path beside `path`, named as Claude Code names its own."""
    return path.with_name(f"{path.name}.tmp.{os.getpid()}.{os.urandom(4).hex()}")


def write_together(
    contents: Mapping[Path, bytes], check: Callable[[], None] = lambda: None
) -> None:
    """Replaces each file's contents in one step, and keeps its mode.

    Every file is written before any is moved into place, so a full disk changes none. `check` is
    called between the writes and the moves, and if it raises, no file changes.
    """
    scratches = {path: scratch_beside(path) for path in contents}
    try:
        for path, scratch in scratches.items():
            with scratch.open("xb") as file:
                with suppress(FileNotFoundError):
                    scratch.chmod(stat.S_IMODE(path.stat().st_mode))
                file.write(contents[path])
        check()
        for path, scratch in scratches.items():
            retried(os.replace, scratch, path)
    except BaseException:
        for scratch in scratches.values():
            with suppress(OSError):
                scratch.unlink()
        raise
