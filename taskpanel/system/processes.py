"""Looks up running processes. Nothing here reads another process's environment."""

import os
import re
import select
import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from taskpanel.system.files import entries

_HAS_PROC = sys.platform == "linux"
_MOST_ANCESTORS = 64
# Each followed process takes a descriptor, and we may have as few as 1,024.
_MOST_HELD = 400

INTERPRETER = re.compile(r"(node|nodejs|bun)([-.\d].*)?")
_PLAIN_NAME = re.compile(r"\.*(.*?)(?:\.exe|\.[cm]?js|-(?:un)?wrapped_*)*", re.S)

_booted = 0.0
_shared_scan: ContextVar[Callable[[], dict[int, tuple[str, ...]]] | None] = ContextVar(
    "shared_scan", default=None
)

T = TypeVar("T")
ProcessId = tuple[int, str]
"""A pid, and the start time that distinguishes it from a later process with the same pid."""


class Program(NamedTuple):
    """What a command line runs. Behind Node or Bun, that is the script."""

    name: str
    """Its file's name, without an extension or the additions of a wrapper such as Nix's."""
    path: str
    arguments: tuple[str, ...]
    is_script: bool


class Process(NamedTuple):
    pid: int
    parent: int
    start_ticks: str
    """It distinguishes the process from a later one with the same pid. Only Linux has it."""
    started: float
    command: tuple[str, ...]
    cwd: Path
    has_terminal: bool


# Each poll asks about every process, and their command lines seldom change.
@lru_cache(maxsize=2048)
def program_of(command: tuple[str, ...]) -> Program:
    place = 0
    if INTERPRETER.fullmatch(os.path.basename(command[0])):
        place = next((n for n, word in enumerate(command) if n and not word.startswith("-")), 0)
    # A program that renames itself pads its new name with spaces.
    path = command[place].strip()
    name = _PLAIN_NAME.fullmatch(os.path.basename(path).lower())
    return Program(name[1] if name else "", path, command[place + 1 :], place > 0)


def _proc_file(pid: int | str, name: str) -> bytes:
    """Returns the start of a process's file in /proc, or nothing if the process has ended."""
    with suppress(OSError):
        descriptor = os.open(f"/proc/{pid}/{name}", os.O_RDONLY)
        try:
            return os.read(descriptor, 2**14)
        finally:
            os.close(descriptor)
    return b""


def _stat_fields(pid: int) -> list[bytes]:
    """Returns the fields of /proc/PID/stat from the state on, or none if the process has ended."""
    fields = _proc_file(pid, "stat").rpartition(b")")[2].split(None, 20)
    return fields if fields and fields[0] not in b"ZX" else []


def is_running(pid: int, start_ticks: str = "", started_by: float | None = None) -> bool:
    """Whether the process is running, and is not a later one with the same pid.

    On Linux, its start must equal `start_ticks`. Elsewhere, it must have started by the time
    `started_by`. Either check is skipped if its argument is not given.
    """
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
    except (psutil.Error, OSError, SystemError) as error:
        return not isinstance(error, psutil.NoSuchProcess)


def is_suspended(pid: int) -> bool:
    """Whether a signal has stopped the process, as Ctrl+Z does."""
    if _HAS_PROC:
        return _stat_fields(pid)[:1] == [b"T"]
    return _ask_psutil(pid, lambda each: bool(each.status() == "stopped"), False)


def why_not_in_foreground(pid: int, tty: str) -> str | None:
    """Says why keys in the pane with the terminal `tty` may not reach the process, if so."""
    # `status` and `hook` load this module, and never get here.
    import subprocess

    with suppress(OSError, ValueError, subprocess.TimeoutExpired):
        if _HAS_PROC:
            state, _, group, _, device, foreground = map(bytes.decode, _stat_fields(pid)[:6])
            is_same_terminal = int(device) == os.stat(tty).st_rdev
        else:
            # psutil does not report which job is in a terminal's foreground.
            command = ["ps", "-o", "state=,pgid=,tpgid=,tty=", "-p", str(pid)]
            status = subprocess.run(command, capture_output=True, text=True, timeout=5).stdout
            state, group, foreground, name = status.split()
            is_same_terminal = tty == f"/dev/{name}"
        if not is_same_terminal:
            return "it has a terminal of its own in the pane, as under script or in an editor"
        if group == foreground and state[0] not in "TtZX":
            return None
    return "it is not in the foreground of its pane"


def ancestors(pid: int) -> tuple[int, ...]:
    """Returns the pids of a process's ancestors, with its parent first."""
    if not _HAS_PROC:
        return _ask_psutil(pid, lambda each: tuple(above.pid for above in each.parents()), ())
    found: list[int] = []
    while len(found) < _MOST_ANCESTORS and (fields := _stat_fields(pid)):
        if not (pid := int(fields[1])):
            break
        found.append(pid)
    return tuple(found)


@contextmanager
def one_scan() -> Iterator[None]:
    """Inside this block, all calls of `processes` share one reading of the command lines."""
    token = _shared_scan.set(_shared_scan.get() or cache(_command_lines))
    try:
        yield
    finally:
        _shared_scan.reset(token)


def processes(is_wanted: Callable[[tuple[str, ...]], bool]) -> Iterator[Process]:
    """Yields this user's processes whose command line is wanted."""
    describe = _from_proc if _HAS_PROC else _from_psutil
    for pid, command in (_shared_scan.get() or _command_lines)().items():
        if is_wanted(command) and (process := describe(pid, command)):
            yield process


def command_words() -> set[str]:
    """Returns the words, as runs of lowercase letters, in the command lines of all processes."""
    commands = (_shared_scan.get() or _command_lines)().values()
    return set(re.findall("[a-z]+", " ".join(word for each in commands for word in each)))


def _command_lines() -> dict[int, tuple[str, ...]]:
    """Returns each command line by its pid. The kernel's own threads have none."""
    if _HAS_PROC:
        pids = filter(str.isdigit, entries("/proc"))
        lines = ((int(pid), _proc_file(pid, "cmdline").rstrip(b"\0")) for pid in pids)
        return {pid: tuple(os.fsdecode(line).split("\0")) for pid, line in lines if line}
    import psutil

    commands = ((pid, _ask_psutil(pid, lambda each: each.cmdline(), ())) for pid in psutil.pids())
    return {pid: tuple(command) for pid, command in commands if command}


def _boot_time() -> float:
    """Returns when the system booted. The value changes only if the system's clock is set."""
    global _booted
    booted = time.time() - time.clock_gettime(getattr(time, "CLOCK_BOOTTIME"))  # noqa: B009
    if abs(booted - _booted) > 0.1:
        _booted = booted
    return _booted


def _from_proc(pid: int, command: tuple[str, ...]) -> Process | None:
    with suppress(OSError):
        if fields := _stat_fields(pid):
            started = _boot_time() + int(fields[19]) / os.sysconf("SC_CLK_TCK")
            cwd, has_terminal = Path(os.readlink(f"/proc/{pid}/cwd")), fields[4] != b"0"
            ticks = fields[19].decode()
            return Process(pid, int(fields[1]), ticks, started, command, cwd, has_terminal)
    return None


def _from_psutil(pid: int, command: tuple[str, ...]) -> Process | None:
    def describe(each: Any) -> Process | None:
        has_terminal = not hasattr(each, "terminal") or bool(each.terminal())
        if not has_terminal:
            # psutil 7.2 lists the terminals once, and so misses those that were opened since.
            with suppress(AttributeError):
                sys.modules["psutil._psposix"].get_terminal_map.cache_clear()
            has_terminal = bool(each.terminal())
        started, cwd = each.create_time(), Path(each.cwd())
        return Process(pid, each.ppid(), "", started, command, cwd, has_terminal)

    return _ask_psutil(pid, describe, None)


def _ask_psutil(pid: int, question: Callable[[Any], T], unknown: T) -> T:
    """Asks psutil about a process, or returns `unknown` if it has ended or we may not see it."""
    # Linux needs no psutil, which is slow to load.
    import psutil

    # On macOS it can raise more than its own errors.
    with suppress(psutil.Error, OSError, SystemError):
        return question(psutil.Process(pid))
    return unknown


def is_foreign(pid_domain: str) -> bool:
    """Whether `pid_domain` names a Linux pid namespace other than ours, such as a container's."""
    if "pid:[" not in pid_domain:
        return False
    try:
        return not pid_domain.endswith(os.readlink("/proc/self/ns/pid"))
    except OSError:
        # A Linux agent, seen from a system that has no such domains.
        return True


def open_files(pid: int) -> list[str]:
    """Returns the paths that a process has open, or none if we may not see them."""
    if not _HAS_PROC:
        return _ask_psutil(pid, lambda each: [file.path for file in each.open_files()], [])
    paths = []
    for descriptor in entries(f"/proc/{pid}/fd"):
        with suppress(OSError):
            paths.append(os.readlink(f"/proc/{pid}/fd/{descriptor}"))
    return paths


def name_of(pid: int) -> str:
    """Returns the short name of a process, or an empty text if we may not see it."""
    if _HAS_PROC:
        return os.fsdecode(_proc_file(pid, "comm")).strip()
    return _ask_psutil(pid, lambda each: str(each.name()), "")


def listening_socket(pid: int) -> str | None:
    """Returns the path of a Unix socket that this process serves, if there is one."""
    if _HAS_PROC:
        held, table = set(open_files(pid)), ""
        with suppress(OSError):
            table = os.fsdecode(Path(f"/proc/{pid}/net/unix").read_bytes())
        rows = (line.split(maxsplit=7) for line in table.splitlines())
        return next((r[7] for r in rows if len(r) == 8 and f"socket:[{r[6]}]" in held), None)

    def served_by(process: Any) -> str | None:
        # psutil 6 renamed this method.
        sockets = getattr(process, "net_connections", None) or process.connections
        return next((str(each.laddr) for each in sockets("unix") if each.laddr), None)

    return _ask_psutil(pid, served_by, None)


class ProcessExits:
    """Reports which of the followed processes have ended, cheaply enough to ask twice a second.

    On Linux one system call checks them all. Elsewhere each is looked up.
    """

    def __init__(self) -> None:
        self._followed: Collection[ProcessId] = ()
        self._descriptors: dict[ProcessId, int] = {}

    def follow(self, processes: Collection[ProcessId]) -> None:
        for process in self._descriptors.keys() - processes:
            os.close(self._descriptors.pop(process))
        for process in set(processes).difference(self._followed):
            if sys.platform == "linux" and _HAS_PROC and len(self._descriptors) < _MOST_HELD:
                with suppress(OSError, AttributeError):
                    self._descriptors[process] = os.pidfd_open(process[0])
        self._followed = processes

    def ended(self) -> set[ProcessId]:
        found = {p for p in self._followed if p not in self._descriptors and not is_running(*p)}
        if sys.platform == "linux" and self._descriptors:
            poll = select.poll()
            for descriptor in self._descriptors.values():
                poll.register(descriptor, select.POLLIN)
            ready = dict(poll.poll(0))
            found.update(each for each, held in self._descriptors.items() if held in ready)
        return found
