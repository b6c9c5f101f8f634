"""Tells which processes have ended, cheaply enough to ask twice a second."""

import os
import select
import sys
from collections.abc import Collection
from contextlib import suppress

from taskpanel.agents.processes import is_running

# Each takes a descriptor, and a process may have as few as 1,024.
_MOST_HELD = 400

ProcessId = tuple[int, str]
"""A pid, and what tells it from a later process with that pid."""


class Lifelines:
    """On Linux one system call checks them all. Elsewhere each is looked up."""

    def __init__(self) -> None:
        self._descriptors: dict[ProcessId, int] = {}
        self._others: set[ProcessId] = set()

    def follow(self, processes: Collection[ProcessId]) -> None:
        for process in self._descriptors.keys() - processes:
            os.close(self._descriptors.pop(process))
        self._others.intersection_update(processes)
        for process in set(processes) - self._descriptors.keys() - self._others:
            if sys.platform == "linux" and len(self._descriptors) < _MOST_HELD:
                with suppress(OSError, AttributeError):
                    self._descriptors[process] = os.pidfd_open(process[0])
                    continue
            self._others.add(process)

    def ended(self) -> set[ProcessId]:
        found = {process for process in self._others if not is_running(*process)}
        if sys.platform == "linux" and self._descriptors:
            poll = select.poll()
            for descriptor in self._descriptors.values():
                poll.register(descriptor, select.POLLIN)
            if ready := dict(poll.poll(0)):
                found.update(each for each, held in self._descriptors.items() if held in ready)
        return found
