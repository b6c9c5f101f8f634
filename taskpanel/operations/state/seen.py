"""Remembers which results the user has seen, for every panel and across restarts.

A result is the end of an agent's turn. Each agent has one small file, which holds the time of the
last result that was seen.
"""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from taskpanel.agents.model import Agent, AgentProgress, urgency
from taskpanel.clock import Clock
from taskpanel.errors import TaskpanelError
from taskpanel.settings.loading import state_path
from taskpanel.system import tmux
from taskpanel.system.files import entries, modified_at, read_small, write_together

# Nothing tells what the user saw before our first run, so only a result this recent counts.
FIRST_RUN_SECONDS = 600.0
_KEEP_SECONDS = 30 * 86400
_BEGAN = "began"


def result_time(agent: Agent) -> float | None:
    """Returns when an idle agent ended its turn, or None if the user cannot have missed that."""
    if agent.host:
        # Its own machine says whether there is a result, and counts its death as one.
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
        self._folder, self._clock = state_path("seen"), clock or Clock()
        self._began: float | None = None
        self._seen: dict[str, float] = {}

    def marked(self, agents: Sequence[AgentProgress]) -> tuple[AgentProgress, ...]:
        """Returns the agents with `unseen` up to date, sorted by how much they need attention."""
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
        for agent in Visits().among([a for a, *_ in agents if self.is_unseen(a)]):
            self.see(agent)
        return self.marked(agents)

    def is_unseen(self, agent: Agent) -> bool:
        if self._began is None:
            self._began = self._begin()
        at = result_time(agent)
        if at is None or at == self._seen.get(agent.id) or (at < self._began and not agent.host):
            return False
        if at != _read_time(os.path.join(self._folder, file_name(agent))):
            return True
        self._seen[agent.id] = at
        return False

    def see(self, agent: Agent) -> None:
        """Records that the user has seen the end of this agent's turn. A later one is unseen."""
        if (at := result_time(agent)) is not None:
            self._seen[agent.id] = at
            save(self._folder / file_name(agent), repr(at))
            self._prune()

    def _begin(self) -> float:
        if (began := _read_time(self._folder / _BEGAN)) is None:
            began = self._clock.wall() - FIRST_RUN_SECONDS
            save(self._folder / _BEGAN, repr(began))
        # A result that is older than the oldest mark would otherwise become unseen again.
        return max(began, self._clock.wall() - _KEEP_SECONDS)

    def _prune(self) -> None:
        for name in entries(self._folder):
            path = self._folder / name
            if name != _BEGAN and modified_at(path) < self._clock.wall() - _KEEP_SECONDS:
                with suppress(OSError):
                    path.unlink()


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
                has_come = pid not in self._earlier and (agent.id, at) in self._earlier_results
                if has_come or (at is not None and current[pid] > at):
                    found.append(agent)
        self._earlier = set(current)
        self._earlier_results = {(agent.id, result_time(agent)) for agent in unseen}
        return found


def file_name(agent: Agent) -> str:
    """Spells the agent's id in characters that are safe in a file's name."""
    return re.sub(r"[^A-Za-z0-9-]", lambda found: f"_{ord(found[0]):x}", agent.id)[-200:]


def save(path: Path, text: str) -> None:
    """Replaces a file in a private folder. A failure is ignored, since no task depends on it."""
    with suppress(OSError):
        for folder in (path.parent.parent, path.parent):
            os.makedirs(folder, mode=0o700, exist_ok=True)
        write_together({path: text.encode()}, lambda: None)


def _read_time(path: Path | str) -> float | None:
    try:
        return float(read_small(path)[0])
    except (OSError, ValueError, TaskpanelError):
        return None
