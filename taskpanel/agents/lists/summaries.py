"""Summarises every list that has tasks, for the picker and `taskpanel lists`."""

from typing import NamedTuple

from taskpanel.agents.lists.machine import Machine
from taskpanel.agents.model import KnownList
from taskpanel.agents.transcripts.reading import GLANCE_BYTES
from taskpanel.clock import Clock
from taskpanel.settings.model import Settings
from taskpanel.tasks.source import ListRef, ListSource, TaskReading


class ListSummary(NamedTuple):
    list: KnownList
    done: int
    total: int
    updated: float
    live: bool


class Summaries:
    """Keeps the summaries, and rereads only the lists that changed. It is not thread-safe."""

    def __init__(self, settings: Settings, clock: Clock | None = None) -> None:
        self._machine = Machine(settings, clock)
        self._open: dict[ListRef, tuple[ListSource, dict[str, TaskReading]]] = {}

    def read(self) -> list[ListSummary]:
        """Summarises each list that has tasks: running agents' first, then the newest first."""
        machine = self._machine.scan()
        live = {agent.list.ref for agent in machine.agents}
        before, self._open = self._open, {}
        found = []
        for known in machine.known_lists():
            ref = known.ref
            source, readings = before.get(ref) or (machine.open(ref, GLANCE_BYTES), {})
            self._open[ref] = source, readings
            changes = source.read(source.names())
            for task_id in changes.gone:
                readings.pop(task_id, None)
            readings.update((each.task.id, each) for each in changes.seen)
            if shown := [each for each in readings.values() if not each.task.is_placeholder]:
                done = sum(each.task.is_completed for each in shown)
                total = sum(not each.task.other_status for each in shown)
                updated = max(each.written for each in shown)
                found.append(ListSummary(known, done, total, updated, ref in live))
        return sorted(found, key=lambda each: (each.live, each.updated), reverse=True)
