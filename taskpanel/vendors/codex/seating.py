"""Which terminal shows which of the daemon's threads. No file says, so folders and times must.

The daemon keeps a thread for a minute after its terminal has quit or turned to another.
"""

from collections.abc import Sequence
from typing import NamedTuple

from taskpanel.vendors.codex.holders import Holder
from taskpanel.vendors.codex.threads import Thread

# A terminal asks for its first thread as it starts.
FIRST_THREAD_SECONDS = 10.0

_Key = tuple[int, str]


class Seats(NamedTuple):
    threads: dict[int, list[Thread]]
    """By the terminal's pid."""
    doubtful: list[Thread]
    """Each is in one of several terminals."""


class Seating:
    def __init__(self) -> None:
        self._owners: dict[str, _Key] = {}
        self._left: dict[str, float] = {}
        """For a thread whose terminal has quit, when it was last used there."""

    def assign(self, terminals: Sequence[Holder], threads: Sequence[Thread]) -> Seats:
        present = {_key(terminal) for terminal in terminals}
        owners, left = {}, {}
        for thread in threads:
            owner = self._owners.get(thread.id)
            if owner in present:
                owners[thread.id] = self._owners[thread.id]
            elif owner or self._left.get(thread.id) == thread.used:
                left[thread.id] = thread.used
        self._owners, self._left = owners, left
        doubtful = []
        for thread in sorted(threads, key=lambda thread: thread.loaded):
            if thread.id not in owners and thread.id not in left:
                found = self._candidates(thread, terminals)
                if len(found) == 1:
                    owners[thread.id] = _key(found[0])
                elif found:
                    doubtful.append(thread)
        for terminal in terminals:
            self._reconnect(terminal, [each for each in threads if each not in doubtful])
        seats: dict[int, list[Thread]] = {}
        for thread in threads:
            if thread.id in owners:
                seats.setdefault(owners[thread.id][0], []).append(thread)
        return Seats(seats, doubtful)

    def _candidates(self, thread: Thread, terminals: Sequence[Holder]) -> list[Holder]:
        earlier = [each for each in terminals if each.process.started <= thread.used]
        free = [each for each in earlier if _key(each) not in self._owners.values()]
        just_started = [
            each
            for each in free
            if 0 <= thread.loaded - each.process.started < FIRST_THREAD_SECONDS
        ]
        groups = (
            [each for each in earlier if thread.id in each.process.command],
            [each for each in just_started if _works_there(each, thread)],
            [each for each in free if _works_there(each, thread)],
            [each for each in earlier if _works_there(each, thread)],
            # A resumed thread, or one in a worktree, need not have begun in its terminal's folder.
            [each for each in free if each.process.started <= thread.loaded],
        )
        return next(filter(None, groups), [])

    def _reconnect(self, terminal: Holder, threads: Sequence[Thread]) -> None:
        """Resuming a thread that the daemon still has writes nothing."""
        command = terminal.process.command
        if "resume" not in command or _key(terminal) in self._owners.values():
            return
        spare = [each for each in threads if each.id not in self._owners]
        found = [each for each in spare if each.id in command]
        found = found or [each for each in spare if each.header and _works_there(terminal, each)]
        if len(found) == 1:
            self._owners[found[0].id] = _key(terminal)


def _key(terminal: Holder) -> _Key:
    return terminal.process.pid, terminal.process.start_ticks


def _works_there(terminal: Holder, thread: Thread) -> bool:
    return not thread.header or thread.header.cwd in (terminal.cwd, terminal.process.cwd)
