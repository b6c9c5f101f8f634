"""The process table. Nothing here reads another process's environment."""

import os
import select
import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from taskpanel.system.files import entries

_HAS_PROC = sys.platform == "linux"
_MOST_ANCESTORS = 64
# Each followed process takes a descriptor, and we may have as few as 1,024.
_MOST_HELD = 400

ProcessId = tuple[int, str]
"""A pid, and the start time that tells its process from a later one with the same pid."""


class Process(NamedTuple):
    pid: int
    parent: int
    start_ticks: str
    """Tells it from a later process with the same pid. Only Linux has it."""
    started: float
    command: tuple[str, ...]
    cwd: Path
    has_terminal: bool


def _contents(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 2**14)
    finally:
        os.close(descriptor)


def _stat_fields(pid: int) -> list[bytes]:
    """From the state on, or none if it has ended."""
    with suppress(OSError):
        fields = _contents(f"/proc/{pid}/stat").rpartition(b")")[2].split(None, 20)
        return fields if fields and fields[0] not in b"ZX" else []
    return []


def is_running(pid: int, start_ticks: str = "", started_by: float | None = None) -> bool:
    """`start_ticks`, or else a time by which it had started, tells it from a later process."""
    if not 0 < pid < 2**31:
        return False
    if _HAS_PROC:
        fields = _stat_fields(pid)
        return bool(fields) and (not start_ticks.isdigit() or fields[19] == start_ticks.encode())
    import psutil

    try:
        process = psutil.Process(pid)
        is_same = not started_by or process.create_time() <= started_by + 1
        return is_same and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.AccessDenied)


def ancestors(pid: int) -> tuple[int, ...]:
    """Its parent first."""
    if not _HAS_PROC:
        import psutil

        with suppress(psutil.Error):
            return tuple(each.pid for each in psutil.Process(pid).parents())
        return ()
    found: list[int] = []
    while len(found) < _MOST_ANCESTORS and (fields := _stat_fields(pid)):
        if not (pid := int(fields[1])):
            break
        found.append(pid)
    return tuple(found)


def processes(is_wanted: Callable[[tuple[str, ...]], bool]) -> Iterator[Process]:
    """This user's processes whose command line is wanted."""
    if not _HAS_PROC:
        yield from _by_psutil(is_wanted)
        return
    booted = time.time() - time.clock_gettime(getattr(time, "CLOCK_BOOTTIME"))  # noqa: B009
    for pid in map(int, filter(str.isdigit, entries("/proc"))):
        with suppress(OSError):
            command = tuple(os.fsdecode(_contents(f"/proc/{pid}/cmdline")).rstrip("\0").split("\0"))
            if is_wanted(command) and (fields := _stat_fields(pid)):
                started = booted + int(fields[19]) / os.sysconf("SC_CLK_TCK")
                cwd, has_terminal = Path(os.readlink(f"/proc/{pid}/cwd")), fields[4] != b"0"
                ticks = fields[19].decode()
                yield Process(pid, int(fields[1]), ticks, started, command, cwd, has_terminal)


def _by_psutil(is_wanted: Callable[[tuple[str, ...]], bool]) -> Iterator[Process]:
    import psutil

    for each in psutil.process_iter():
        with suppress(psutil.Error):
            if (command := tuple(each.cmdline())) and is_wanted(command):
                has_terminal = not hasattr(each, "terminal") or bool(each.terminal())
                started, cwd = each.create_time(), Path(each.cwd())
                yield Process(each.pid, each.ppid(), "", started, command, cwd, has_terminal)


def is_foreign(pid_domain: str) -> bool:
    """Whether pids of this domain, such as a container's, mean nothing in ours."""
    if "pid:[" not in pid_domain:
        return False
    try:
        return not pid_domain.endswith(os.readlink("/proc/self/ns/pid"))
    except OSError:
        # A Linux agent, seen from a system that has no such domains.
        return True


def open_files(pid: int) -> list[str]:
    """Returns the paths that a process has open, or none if we may not see them."""
    paths = []
    if _HAS_PROC:
        for descriptor in entries(f"/proc/{pid}/fd"):
            with suppress(OSError):
                paths.append(os.readlink(f"/proc/{pid}/fd/{descriptor}"))
    else:
        import psutil

        with suppress(psutil.Error):
            paths = [each.path for each in psutil.Process(pid).open_files()]
    return paths


class ProcessExits:
    """Tells which of the followed processes have ended, cheaply enough to ask twice a second.

    On Linux one system call checks them all. Elsewhere each is looked up.
    """

    def __init__(self) -> None:
        self._descriptors: dict[ProcessId, int] = {}
        self._others: set[ProcessId] = set()

    def follow(self, processes: Collection[ProcessId]) -> None:
        for process in self._descriptors.keys() - processes:
            os.close(self._descriptors.pop(process))
        self._others.intersection_update(processes)
        for process in set(processes) - self._descriptors.keys() - self._others:
            if sys.platform == "linux" and _HAS_PROC and len(self._descriptors) < _MOST_HELD:
                with suppress(OSError, AttributeError):
                    self._descriptors[process] = os.pidfd_open(process[0])
                    continue
            self._others.add(process)

    def ended(self) -> set[ProcessId]:
        found = {process for process in self._others if not is_running(*process)}
        if sys.platform == "linux" and _HAS_PROC and self._descriptors:
            poll = select.poll()
            for descriptor in self._descriptors.values():
                poll.register(descriptor, select.POLLIN)
            if ready := dict(poll.poll(0)):
                found.update(each for each, held in self._descriptors.items() if held in ready)
        return found
