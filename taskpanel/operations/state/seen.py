"""Remembers which results the user has seen, for every panel and across restarts.

A result is the end of an agent's turn. Each agent has one small file, which holds the time of the
last result that was seen.
"""

import re
from collections.abc import Sequence

from taskpanel.agents.model import Agent, AgentProgress, urgency
from taskpanel.clock import Clock
from taskpanel.errors import TaskpanelError
from taskpanel.operations.state.files import StateFolder
from taskpanel.system import tmux

FIRST_RUN_SECONDS = 600.0
_MOST_MARKS = 2000
_BEGAN = "began"


def result_time(agent: Agent) -> float | None:
    """Returns when an idle agent ended its turn, or None if the user cannot have missed that."""
    if agent.host:
        # The remote decides whether there is a result, and counts the agent's exit as one.
        return agent.own_since if agent.unseen else None
    if agent.state != "idle" or agent.is_helper:
        return None
    end = agent.turn_end
    if end is None or end.is_interrupted:
        return None
    # The user was there if they have prompted the agent or resumed its session since.
    return end.at if end.at >= max(agent.started, agent.turn_started or 0.0) else None


class SeenMarks:
    def __init__(self, clock: Clock | None = None) -> None:
        self._folder, self._clock = StateFolder("seen", _MOST_MARKS), clock or Clock()
        self._has_begun = False
        self._seen: dict[str, float] = {}

    def marked(self, agents: Sequence[AgentProgress]) -> tuple[AgentProgress, ...]:
        """Returns the agents with `unseen` up to date, sorted by how much they need attention."""
        self._begin(agents)
        self._seen = {a.id: self._seen[a.id] for a, *_ in agents if a.id in self._seen}
        found = []
        for each in agents:
            if (unseen := self.is_unseen(each.agent)) != each.agent.unseen:
                each = each._replace(agent=each.agent._replace(unseen=unseen))
            found.append(each)
        return tuple(sorted(found, key=lambda each: urgency(each.agent)))

    def marked_now(self, agents: Sequence[AgentProgress]) -> tuple[AgentProgress, ...]:
        """Marks as seen the agents whose tmux pane the user has used, and then calls `marked`.

        It is for a command that runs once.
        """
        self._begin(agents)
        for agent in Visits().among([a for a, *_ in agents if self.is_unseen(a)]):
            self.see(agent)
        return self.marked(agents)

    def is_unseen(self, agent: Agent) -> bool:
        at = result_time(agent)
        if at is None or at == self._seen.get(agent.id):
            return False
        if at != self._folder.read(file_name(agent), 0.0):
            return True
        self._seen[agent.id] = at
        return False

    def see(self, agent: Agent) -> None:
        """Records that the user has seen the end of this agent's turn. A later one is unseen."""
        if (at := result_time(agent)) is not None:
            self._seen[agent.id] = at
            self._folder.write(file_name(agent), float(at))

    def _begin(self, agents: Sequence[AgentProgress]) -> None:
        """On taskpanel's first run, assumes that the user has seen all but the recent results.

        Later results are never compared with the time of that run, whose clock may have been wrong.
        """
        if not (self._has_begun or self._folder.read(_BEGAN, 0.0)):
            recent = self._clock.wall() - FIRST_RUN_SECONDS
            # In a full folder, the note of the first run has only been pruned.
            for agent, *_ in agents if len(self._folder.names()) < _MOST_MARKS else ():
                if not agent.host and (result_time(agent) or recent) < recent:
                    self.see(agent)
            self._folder.write(_BEGAN, recent)
        self._has_begun = True


class Visits:
    """Tells from tmux which agents' panes the user has visited since their results."""

    def __init__(self) -> None:
        self._earlier: set[int] = set()
        self._earlier_results: set[tuple[str, float | None]] = set()

    def among(self, unseen: Sequence[Agent]) -> list[Agent]:
        """Returns the agents whose pane the user has switched to, or has pressed a key in.

        It is not enough that a pane is on screen, because the user may have left the desk.
        """
        if not (unseen and tmux.is_inside()):
            return []
        try:
            current = tmux.current_panes()
        except TaskpanelError:
            return []
        found = []
        for agent in unseen:
            at = result_time(agent)
            for pid in current.keys() & {agent.pid, *agent.ancestors}:
                has_switched = pid not in self._earlier and (agent.id, at) in self._earlier_results
                if has_switched or (at is not None and current[pid] > at):
                    found.append(agent)
        self._earlier = set(current)
        self._earlier_results = {(agent.id, result_time(agent)) for agent in unseen}
        return found


def file_name(agent: Agent) -> str:
    """Spells the agent's id in characters that are safe in a file's name."""
    return re.sub(r"[^A-Za-z0-9-]", lambda found: f"_{ord(found[0]):x}", agent.id)[-200:]
