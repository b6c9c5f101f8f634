"""Finds the changes between one view and the next, for `events` and the alerts."""

from collections.abc import Iterator
from operator import attrgetter
from typing import Literal, NamedTuple

from taskpanel.agents.model import Agent
from taskpanel.store.view import ListSnapshot, View
from taskpanel.tasks.source import ListRef
from taskpanel.tasks.table import Entry, TaskTable

EventType = Literal["agent.state", "task.created", "task.updated", "task.deleted", "list.completed"]

# A list is often opened because its first task appeared. A task this recent is reported as created.
_FOUND_WITHIN_SECONDS = 2.0
# What an agent waits for is written a moment after its state.
_EXPLAINED_WITHIN_SECONDS = 0.4
_reported_state = attrgetter("state", "waiting_for", "is_wait_unexplained")


class Change(NamedTuple):
    type: EventType
    agent: Agent | None
    """For `agent.state`, this is the agent in its new state."""
    ref: ListRef
    entry: Entry | None = None


class ChangeFinder:
    """Compares each view with the one before. The first view gives no changes."""

    def __init__(self, *, all_agents: bool) -> None:
        self._all_agents = all_agents
        self._agents: dict[str, Agent] = {}
        self._lists: dict[ListRef, ListSnapshot] = {}
        self._began: float | None = None
        self._held: dict[str, tuple[float, Change]] = {}

    @property
    def is_holding(self) -> bool:
        """True while we delay reporting a waiting agent until we know why, so call again soon."""
        return bool(self._held)

    def changes(self, view: View, now: float) -> list[Change]:
        alive = {each.agent.id: each.agent for each in view.agents}
        agents = alive if self._all_agents else {a.id: a for a in view.choice.agents}
        lists = dict(view.lists)
        if not self._all_agents:
            lists = {view.choice.ref: view.snapshot} if view.choice.ref else {}
        found: list[Change] = []
        if self._began is not None:
            holders = {a.list.ref: a for a in (*self._agents.values(), *reversed(agents.values()))}
            news_since = max(self._began, now - _FOUND_WITHIN_SECONDS)
            for ref, snapshot in lists.items():
                holder = holders.get(ref) if self._all_agents else view.choice.agent
                found += self._of_list(ref, snapshot, holder, news_since)
            found += self._of_agents(agents, alive, now)
        self._agents, self._lists, self._began = agents, lists, self._began or now
        return found

    def _of_agents(
        self, agents: dict[str, Agent], alive: dict[str, Agent], now: float
    ) -> Iterator[Change]:
        for key, (since, change) in list(self._held.items()):
            has_moved_on = key not in agents or agents[key].state != "waiting"
            if has_moved_on or abs(now - since) >= _EXPLAINED_WITHIN_SECONDS:
                del self._held[key]
                if has_moved_on or agents[key].is_wait_unexplained:
                    yield change
        for agent in agents.values():
            before = self._agents.get(agent.id)
            change = Change("agent.state", agent, agent.list.ref)
            if before is None and agent.host and (agent.since or 0.0) < (self._began or now):
                # Its link has only now come up, and this state is older than the first view.
                continue
            if agent.is_wait_unexplained:
                if before is None or before.state != agent.state:
                    self._held[agent.id] = now, change
            elif before is None or _reported_state(before) != _reported_state(agent):
                self._held.pop(agent.id, None)
                yield change
        for agent in self._agents.values():
            if agent.id not in alive:
                gone = agent.in_unknown_state()._replace(state="gone")
                yield Change("agent.state", gone, agent.list.ref)

    def _of_list(
        self, ref: ListRef, after: ListSnapshot, agent: Agent | None, news_since: float
    ) -> Iterator[Change]:
        before = self._lists.get(ref)
        if before is after:
            return
        is_news, new_entries = before is not None, after.table.entries
        old_entries = (before.table if before else TaskTable()).entries
        old = {entry.task.id: entry for entry in old_entries.not_shared(new_entries)}
        new = {entry.task.id: entry for entry in new_entries.not_shared(old_entries)}
        yield from (Change("task.deleted", agent, ref, old[key]) for key in old if key not in new)
        for key, entry in new.items():
            if key in old and old[key].task != entry.task:
                yield Change("task.updated", agent, ref, entry)
            elif key not in old and (before or entry.written > news_since):
                is_news = True
                yield Change("task.created", agent, ref, entry)
        if is_news and after.complete and not (before and before.complete):
            yield Change("list.completed", agent, ref)
