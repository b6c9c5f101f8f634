"""Decides which changes deserve an alert, once they have lasted long enough to be trusted."""

import math
from typing import Literal, NamedTuple

from taskpanel.agents.model import Agent, AgentProgress, State
from taskpanel.store.events import Change
from taskpanel.store.view import ListSnapshot, View
from taskpanel.tasks.source import ListRef

# A state can flicker for some 50 ms, and the reason for a wait is written just after it.
SETTLE_SECONDS = 0.6
_MOST_LEFT = 100


_AlertState = State | Literal["failed", "interrupted"]


class _Tracked(NamedTuple):
    settled: _AlertState
    has_worked: bool
    """This is True if the agent has worked since it was last idle."""
    seen: _AlertState
    due: float = math.inf
    turn_started: float | None = None
    since: float | None = None


class AgentChanges:
    """Tracks every agent's state, shown or not, so that switching lists raises no old alert."""

    def __init__(self, began: float) -> None:
        self._began = began
        self._tracked: dict[str, _Tracked] = {}
        self._out_of_reach: set[str] = set()
        self._has_looked = False

    @property
    def deadline(self) -> float:
        return min((tracked.due for tracked in self._tracked.values()), default=math.inf)

    def settled(self, view: View, now: float) -> list[Agent]:
        """Record a view, and return the agents that now wait, have failed, or are idle after work.

        Each change is returned once, after it has lasted for `SETTLE_SECONDS`.
        """
        alive = {each.agent.id: each.agent for each in view.agents if not each.agent.is_helper}
        found = []
        for key in dict.fromkeys([*alive, *self._tracked]):
            agent = alive.get(key)
            tracked = self._tracked.get(key) or self._start_tracking(alive[key])
            state = _alert_state(agent) if agent else "gone"
            if agent and agent.waits_in_own_dialog:
                state = tracked.settled
            if agent and agent.is_out_of_reach:
                # Nothing is known to have changed, so nothing is new when it comes back.
                self._tracked[key] = tracked._replace(seen=tracked.settled, due=math.inf)
                self._out_of_reach.add(key)
                continue
            if key in self._out_of_reach:
                self._out_of_reach.remove(key)
                if agent and state == tracked.settled and agent.own_since != tracked.since:
                    # It left this state and came to it again while we could not see it.
                    tracked = _settled_in("working")
            tracked = tracked._replace(since=agent.own_since if agent else None)
            turn_started = agent.turn_started if agent else None
            if state == tracked.settled == "failed" and turn_started != tracked.turn_started:
                # A retry failed before we saw the agent working.
                tracked = _settled_in("working")
            if state != tracked.seen:
                due = math.inf if state == tracked.settled else now + SETTLE_SECONDS
                tracked = tracked._replace(seen=state, due=due)
            if tracked.due <= now:
                is_called = state in ("waiting", "failed")
                # A reply that is written late makes a turn look interrupted for a moment.
                is_late = tracked.settled == "interrupted" and agent and agent.turn_end
                if agent and (is_called or (state == "idle" and (tracked.has_worked or is_late))):
                    found.append(agent)
                settled = _settled_in(state, tracked.has_worked)
                tracked = settled._replace(turn_started=turn_started, since=tracked.since)
            if tracked.settled == "gone":
                self._tracked.pop(key, None)
            else:
                self._tracked[key] = tracked
        self._has_looked = self._has_looked or view.snapshot.loaded or bool(alive)
        return found

    def is_in_turn(self, agent_id: str) -> bool:
        """Whether the agent has worked since it was last idle, so that going idle will alert."""
        return agent_id in self._tracked and self._tracked[agent_id].has_worked

    def _start_tracking(self, agent: Agent) -> _Tracked:
        is_news = self._has_looked and (agent.since or math.inf) >= self._began
        tracked = _settled_in(
            "unknown" if is_news or agent.waits_in_own_dialog else _alert_state(agent)
        )
        return tracked._replace(turn_started=agent.turn_started)


def _alert_state(agent: Agent) -> _AlertState:
    """Return the agent's state, "failed" or "interrupted".

    An error is a state of its own, since a request can fail before the agent is seen to work.
    """
    if agent.error:
        return "failed"
    return "interrupted" if agent.was_interrupted else agent.state


def _settled_in(state: _AlertState, had_worked: bool = False) -> _Tracked:
    has_worked = had_worked if state == "unknown" else state in ("working", "waiting")
    return _Tracked(state, has_worked, state)


class Deaths:
    """Detects the agents that die with work undone, among those that the panel has seen running."""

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
        self._is_own = dict(left[-_MOST_LEFT:]) | running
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
        """Record a view, and return the lists that have just finished.

        It also queues their alerts, which `settled` returns after a short delay.
        """
        lists = dict(view.lists) if all_agents else {}
        if view.choice.ref:
            lists[view.choice.ref] = view.snapshot
        remote = [each for each in view.agents if each.agent.host and all_agents]
        self._unfinished &= {*lists, *(each.agent.list.ref for each in remote)}
        finished = [each.agent.list.ref for each in remote if self._has_completed(each, now)]
        for ref, snapshot in lists.items():
            if snapshot.done < snapshot.total:
                self._unfinished.add(ref)
                self._pending.pop(ref, None)
            elif ref in self._unfinished and (ending := _ending(snapshot)):
                self._unfinished.remove(ref)
                agent = _holder(view, ref)
                is_asked_for = not all_agents or not (agent and agent.is_helper)
                if is_asked_for and ending != "lost":
                    finished.append(ref)
                if ending == "finished" and not (agent and agent.is_helper):
                    self._pending[ref] = now + SETTLE_SECONDS, Change("list.completed", agent, ref)
        return finished

    def _has_completed(self, remote: AgentProgress, now: float) -> bool:
        """Record a remote agent's task counts. If its list just completed, queue an alert.

        It returns whether it queued one.
        """
        agent, ref = remote.agent, remote.agent.list.ref
        if (remote.done or 0) < (remote.total or 0):
            self._unfinished.add(ref)
            self._pending.pop(ref, None)
        elif (remote.total or remote.finished) and ref in self._unfinished and not agent.is_helper:
            self._unfinished.remove(ref)
            self._pending[ref] = now + SETTLE_SECONDS, Change("list.completed", agent, ref)
            return True
        return False

    def settled(self, now: float) -> list[Change]:
        ready = [ref for ref, (due, _) in self._pending.items() if due <= now]
        return [self._pending.pop(ref)[1] for ref in ready]


def _ending(snapshot: ListSnapshot) -> str | None:
    """Return "finished", "lost" or "unseen" for a list that has ended, or else None.

    A list can be cleared so soon that no view shows it complete.
    """
    if snapshot.complete:
        return "finished"
    return snapshot.departure.kind if snapshot.departure and not snapshot.total else None


def _holder(view: View, ref: ListRef) -> Agent | None:
    holders = [each.agent for each in view.agents if each.agent.list.ref == ref]
    holders = [*view.choice.agents, *holders] if ref == view.choice.ref else holders
    return min(holders, key=lambda agent: agent.is_helper, default=None)
