"""Which changes deserve an alert, and when they have lasted long enough to be believed."""

import math
from typing import Literal, NamedTuple

from taskpanel.agents.model import Agent, State
from taskpanel.store.events import Change
from taskpanel.store.snapshot import ListSnapshot
from taskpanel.store.view import View
from taskpanel.tasks.source import ListRef

# Flickers last some 50 ms, and what an agent waits for is written just after its state.
SETTLE_SECONDS = 0.6


_Standing = State | Literal["failed"]


class _Course(NamedTuple):
    settled: _Standing
    has_worked: bool
    """Since it was last idle."""
    seen: _Standing
    due: float = math.inf
    turn_started: float | None = None


class AgentChanges:
    """Follows every agent, so that what is on show can change without making old news new."""

    def __init__(self, began: float) -> None:
        self._began = began
        self._courses: dict[str, _Course] = {}
        self._has_looked = False

    @property
    def deadline(self) -> float:
        return min((course.due for course in self._courses.values()), default=math.inf)

    def settled(self, view: View, now: float) -> list[Agent]:
        """Those that have begun to wait, stopped on an error or gone idle after work."""
        alive = {each.agent.id: each.agent for each in view.agents if not each.agent.is_helper}
        found = []
        for key in dict.fromkeys([*alive, *self._courses]):
            agent = alive.get(key)
            course = self._courses.get(key) or self._first_course(alive[key])
            state = _standing(agent) if agent else "gone"
            if agent and agent.waits_in_own_dialog:
                state = course.settled
            turn_started = agent.turn_started if agent else None
            if state == course.settled == "failed" and turn_started != course.turn_started:
                # Another try has failed, too soon to be seen at work.
                course = _at_rest("working")
            if state != course.seen:
                due = math.inf if state == course.settled else now + SETTLE_SECONDS
                course = course._replace(seen=state, due=due)
            if course.due <= now:
                is_called = state in ("waiting", "failed")
                if agent and (is_called or (state == "idle" and course.has_worked)):
                    found.append(agent)
                course = _at_rest(state, course.has_worked)._replace(turn_started=turn_started)
            if course.settled == "gone":
                self._courses.pop(key, None)
            else:
                self._courses[key] = course
        self._has_looked = self._has_looked or view.snapshot.loaded or bool(alive)
        return found

    def _first_course(self, agent: Agent) -> _Course:
        is_news = self._has_looked and (agent.since or math.inf) >= self._began
        course = _at_rest("unknown" if is_news or agent.waits_in_own_dialog else _standing(agent))
        return course._replace(turn_started=agent.turn_started)


def _standing(agent: Agent) -> _Standing:
    """A request can fail before its work has lasted long enough to count."""
    return "failed" if agent.error else agent.state


def _at_rest(state: _Standing, had_worked: bool = False) -> _Course:
    has_worked = had_worked if state == "unknown" else state not in ("idle", "failed")
    return _Course(state, has_worked, state)


class Completions:
    """A list counts only once it has been seen unfinished."""

    def __init__(self) -> None:
        self._unfinished: set[ListRef] = set()
        self._pending: dict[ListRef, tuple[float, Change]] = {}

    @property
    def deadline(self) -> float:
        return min((due for due, _ in self._pending.values()), default=math.inf)

    def note(self, view: View, now: float, *, all_agents: bool) -> bool:
        """Whether a list has finished this moment."""
        lists = dict(view.lists) if all_agents else {}
        if view.choice.ref:
            lists[view.choice.ref] = view.snapshot
        self._unfinished &= lists.keys()
        has_finished = False
        for ref, snapshot in lists.items():
            if snapshot.done < snapshot.total:
                self._unfinished.add(ref)
                self._pending.pop(ref, None)
            elif ref in self._unfinished and (ending := _ending(snapshot)):
                self._unfinished.remove(ref)
                agent = _holder(view, ref)
                is_asked_for = not all_agents or not (agent and agent.is_helper)
                has_finished = has_finished or (is_asked_for and ending != "lost")
                if ending == "finished" and not (agent and agent.is_helper):
                    self._pending[ref] = now + SETTLE_SECONDS, Change("list.completed", agent, ref)
        return has_finished

    def settled(self, now: float) -> list[Change]:
        ready = [ref for ref, (due, _) in self._pending.items() if due <= now]
        return [self._pending.pop(ref)[1] for ref in ready]


def _ending(snapshot: ListSnapshot) -> str | None:
    """A list can be cleared so soon that no view shows it complete."""
    if snapshot.complete:
        return "finished"
    return snapshot.departure.kind if snapshot.departure and not snapshot.total else None


def _holder(view: View, ref: ListRef) -> Agent | None:
    holders = [each.agent for each in view.agents if each.agent.list.ref == ref]
    holders = [*view.choice.agents, *holders] if ref == view.choice.ref else holders
    return min(holders, key=lambda agent: agent.is_helper, default=None)
