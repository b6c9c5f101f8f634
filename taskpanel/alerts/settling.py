"""Decides which changes deserve an alert, once they have lasted long enough to be trusted."""

import math
from dataclasses import dataclass
from typing import Literal

from taskpanel.agents.model import Agent, State
from taskpanel.store.events import Change
from taskpanel.store.view import ListSnapshot, View
from taskpanel.tasks.source import ListRef

# A state can flicker for some 50 ms, and the reason for a wait is written just after it.
SETTLE_SECONDS = 0.6
_MOST_DEPARTED = 100

_AlertState = State | Literal["failed", "interrupted"]
"""An agent's state for alerts. "failed" is separate, as it alerts even if no work was seen."""


@dataclass
class _Tracked:
    """Tracks one agent's state: `seen` is the latest, and `settled` the last one that lasted."""

    settled: _AlertState = "unknown"
    seen: _AlertState = "unknown"
    due: float = math.inf
    has_worked: bool = False
    """Whether the agent has worked since it was last idle."""
    turn_started: float | None = None
    since: float | None = None
    was_out_of_reach: bool = False

    def settle(self, state: _AlertState) -> None:
        self.settled, self.seen, self.due = state, state, math.inf
        if state != "unknown":
            self.has_worked = state in ("working", "waiting")

    def follow(self, agent: Agent | None, now: float) -> bool:
        """Notes the agent's state, and returns whether it has settled in one that alerts."""
        if agent and agent.is_out_of_reach:
            # Nothing is known to have changed, so nothing is new when it comes back.
            self.seen, self.due, self.was_out_of_reach = self.settled, math.inf, True
            return False
        state = self.settled if agent and agent.waits_in_own_dialog else _alert_state(agent)
        since, turn_started = (agent.own_since, agent.turn_started) if agent else (None, None)
        # It can leave a state and return to it unseen, while out of reach or in a failed retry.
        has_reentered = self.was_out_of_reach and agent and since != self.since
        has_failed_again = state == "failed" and turn_started != self.turn_started
        if state == self.settled and (has_reentered or has_failed_again):
            self.settle("working")
        self.since, self.was_out_of_reach = since, False
        if state != self.seen:
            self.seen, self.due = state, math.inf if state == self.settled else now + SETTLE_SECONDS
        if self.due > now:
            return False
        # A reply that is written late makes a turn look interrupted for a moment.
        is_late = self.settled == "interrupted" and bool(agent and agent.turn_end)
        is_done = state == "idle" and (self.has_worked or is_late)
        self.settle(state)
        self.turn_started = turn_started
        return is_done or state in ("waiting", "failed")


class AgentChanges:
    """Tracks every agent's state, shown or not, so that switching lists raises no old alert."""

    def __init__(self, began: float) -> None:
        self._began, self._has_had_view = began, False
        self._tracked: dict[str, _Tracked] = {}

    @property
    def deadline(self) -> float:
        return min((tracked.due for tracked in self._tracked.values()), default=math.inf)

    def settled(self, view: View, now: float) -> list[Agent]:
        """Records a view, and returns the agents that now wait, have failed or are done working.

        Each change is returned once, after it has lasted for `SETTLE_SECONDS`.
        """
        alive = {each.agent.id: each.agent for each in view.agents if not each.agent.is_helper}
        for key, agent in alive.items():
            if key not in self._tracked:
                self._tracked[key] = _Tracked(turn_started=agent.turn_started)
                began_since_start = self._has_had_view and (agent.since or math.inf) >= self._began
                if not (began_since_start or agent.waits_in_own_dialog):
                    self._tracked[key].settle(_alert_state(agent))
        found = {key for key, each in self._tracked.items() if each.follow(alive.get(key), now)}
        self._tracked = {key: each for key, each in self._tracked.items() if each.settled != "gone"}
        self._has_had_view = self._has_had_view or view.snapshot.loaded or bool(alive)
        return [agent for key, agent in alive.items() if key in found]

    def is_in_turn(self, agent_id: str) -> bool:
        """Whether the agent has worked since it was last idle, so that going idle will alert."""
        return agent_id in self._tracked and self._tracked[agent_id].has_worked


def _alert_state(agent: Agent | None) -> _AlertState:
    if agent is None:
        return "gone"
    return "failed" if agent.error else "interrupted" if agent.was_interrupted else agent.state


class GoneChanges:
    """Detects the agents that exit with work undone, among those that the panel saw running."""

    def __init__(self) -> None:
        self._is_own: dict[str, bool] = {}
        """By agent id, whether the panel was showing its list when it was last seen running."""

    def new(self, view: View, *, all_agents: bool) -> list[Agent]:
        gone = [agent for agent, *_ in view.gone if agent.id in self._is_own]
        found = [agent for agent in gone if self._is_own.pop(agent.id) or all_agents]
        own = {agent.id for agent in view.choice.agents}
        running = {agent.id: agent.id in own for agent, *_ in view.agents}
        # An agent can leave the view a moment before its process ends.
        left = [pair for pair in self._is_own.items() if pair[0] not in running]
        self._is_own = dict(left[-_MOST_DEPARTED:]) | running
        return found


class Completions:
    """Detects lists that complete. A list counts only if it was first seen unfinished."""

    def __init__(self) -> None:
        self._unfinished: set[ListRef] = set()
        self._pending: dict[ListRef, tuple[float, Change]] = {}

    @property
    def deadline(self) -> float:
        return min((due for due, _ in self._pending.values()), default=math.inf)

    def note(self, view: View, now: float, *, all_agents: bool) -> list[ListRef]:
        """Records a view, and returns the lists that have just finished.

        It also queues their alerts, which `settled` returns after a short delay.
        """
        lists = dict(view.lists) if all_agents else {}
        if view.choice.ref:
            lists[view.choice.ref] = view.snapshot
        # Of a remote agent's list, only the counts are known.
        remote = [each for each in view.agents if each.agent.host and all_agents]
        self._unfinished &= {*lists, *(each.agent.list.ref for each in remote)}
        finished = []
        for each in remote:
            agent, ref = each.agent, each.agent.list.ref
            is_over = bool(each.total or each.finished) and not agent.is_helper
            if self._ends(ref, (each.done or 0) < (each.total or 0), is_over):
                finished.append(ref)
                self._pending[ref] = now + SETTLE_SECONDS, Change("list.completed", agent, ref)
        for ref, snapshot in lists.items():
            ending = _ending(snapshot)
            if self._ends(ref, snapshot.done < snapshot.total, ending is not None):
                holder = _holder(view, ref)
                is_helper = holder and holder.is_helper
                if ending != "lost" and not (all_agents and is_helper):
                    finished.append(ref)
                if ending == "finished" and not is_helper:
                    self._pending[ref] = now + SETTLE_SECONDS, Change("list.completed", holder, ref)
        return finished

    def _ends(self, ref: ListRef, has_work_left: bool, is_over: bool) -> bool:
        """Notes a list's progress, and returns whether it was unfinished and is now over."""
        if has_work_left:
            self._unfinished.add(ref)
            self._pending.pop(ref, None)
        elif is_over and ref in self._unfinished:
            self._unfinished.remove(ref)
            return True
        return False

    def settled(self, now: float) -> list[Change]:
        ready = [ref for ref, (due, _) in self._pending.items() if due <= now]
        return [self._pending.pop(ref)[1] for ref in ready]


def _ending(snapshot: ListSnapshot) -> str | None:
    """Returns "finished", "lost" or "unseen" for a list that has ended, or else None.

    A list can be cleared so soon that no view shows it complete.
    """
    if snapshot.complete:
        return "finished"
    return snapshot.departure.kind if snapshot.departure and not snapshot.total else None


def _holder(view: View, ref: ListRef) -> Agent | None:
    holders = [each.agent for each in view.agents if each.agent.list.ref == ref]
    holders = [*view.choice.agents, *holders] if ref == view.choice.ref else holders
    return min(holders, key=lambda agent: agent.is_helper, default=None)
