"""Summarises every list that has tasks, for the picker and `taskpanel lists`."""

from typing import NamedTuple

from taskpanel.agents.lists.census import Census
from taskpanel.agents.model import KnownList
from taskpanel.agents.transcripts.reading import GLANCE_BYTES
from taskpanel.clock import Clock
from taskpanel.settings.model import Settings
from taskpanel.tasks.source import ListRef, Sighting, Source


class ListSummary(NamedTuple):
    list: KnownList
    done: int
    total: int
    updated: float
    live: bool


class Summaries:
    """Keeps the summaries, and rereads only the lists that changed. It is not thread-safe."""

    def __init__(self, settings: Settings, clock: Clock | None = None) -> None:
        self._census = Census(settings, clock)
        self._open: dict[ListRef, tuple[Source, dict[str, Sighting]]] = {}

    def read(self) -> list[ListSummary]:
        """Summarises each list that has tasks: running agents' first, then the newest first."""
        census = self._census.survey()
        live = {agent.list.ref for agent in census.agents}
        before, self._open = self._open, {}
        found = []
        for known in census.known_lists():
            ref = known.ref
            source, sightings = before.get(ref) or (census.open(ref, GLANCE_BYTES), {})
            self._open[ref] = source, sightings
            changes = source.read(source.names())
            for task_id in changes.gone:
                sightings.pop(task_id, None)
            sightings.update((each.task.id, each) for each in changes.seen)
            if shown := [each for each in sightings.values() if not each.task.is_placeholder]:
                done = sum(each.task.is_completed for each in shown)
                total = sum(not each.task.other_status for each in shown)
                updated = max(each.written for each in shown)
                found.append(ListSummary(known, done, total, updated, ref in live))
        return sorted(found, key=lambda each: (each.live, each.updated), reverse=True)
