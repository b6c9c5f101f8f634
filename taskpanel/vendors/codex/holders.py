"""Codex's processes, and the threads whose files each has open.

This needs no lock to be tried. /proc/locks would tell as much, but only of newer versions, and
reading it stalls every lock on the machine for milliseconds.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from taskpanel.system.files import modified_at
from taskpanel.system.processes import Process, open_files, processes
from taskpanel.vendors.codex.rollouts import SESSIONS, THREAD_ID, thread_id

LOCKS = "thread-writer-locks"

_LOCK = re.compile(rf"({THREAD_ID})\.lock")
_SERVERS = ("app-server", "mcp-server", "exec-server")
_UNATTENDED = ("exec", "e", "review")


class Held(NamedTuple):
    loaded: float
    rollout: Path | None


class Holder(NamedTuple):
    process: Process
    threads: dict[str, Held]

    @property
    def is_server(self) -> bool:
        return any(word in _SERVERS for word in self.process.command[1:])

    @property
    def is_daemon(self) -> bool:
        """Whether it holds the threads of terminals that are processes of their own."""
        return self.is_server and "--managed-daemon" in self.process.command

    @property
    def is_unattended(self) -> bool:
        return any(word in (*_UNATTENDED, "mcp-server") for word in self.process.command[1:])

    @property
    def is_client(self) -> bool:
        """Whether it is a terminal whose thread is the daemon's."""
        return self.process.has_terminal and not (
            self.threads or self.is_server or self.is_unattended
        )

    @property
    def cwd(self) -> Path:
        """Where it was told to work."""
        words = self.process.command
        for word, following in zip(words, (*words[1:], ""), strict=True):
            flag, _, value = word.partition("=")
            if flag in ("-C", "--cd"):
                return Path(os.path.normpath(self.process.cwd / (value or following)))
        return self.process.cwd


def holders(home: Path, known: Iterable[Holder] = ()) -> list[Holder]:
    """The processes that have any file of this home open."""
    inside, sessions = (os.path.join(os.path.realpath(p), "") for p in (home, home / SESSIONS))
    starts, found = {each.process.pid: each.process.started for each in known}, []
    for process in processes(lambda command: os.path.basename(command[0]).startswith("codex")):
        # A start is worked out from two clocks, and so comes out a little different each time.
        if abs(starts.get(process.pid, -1.0) - process.started) < 1:
            process = process._replace(started=starts[process.pid])
        files = [path for path in open_files(process.pid) if path.startswith((inside, sessions))]
        threads: dict[str, Held] = {}
        for path in files:
            if path.startswith(inside + LOCKS) and (
                lock := _LOCK.fullmatch(os.path.basename(path))
            ):
                # A lock that a kill left behind is used again, and is then older than its holder.
                threads[lock[1]] = Held(max(modified_at(path), process.started), None)
        for path in files:
            if path.startswith(sessions) and (thread := thread_id(path)):
                loaded = threads[thread].loaded if thread in threads else process.started
                threads[thread] = Held(loaded, home / SESSIONS / path.removeprefix(sessions))
        if files:
            found.append(Holder(process, threads))
    return found
