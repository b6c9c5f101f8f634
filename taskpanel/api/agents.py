"""Gives programs the running agents of every tool."""

import builtins
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from taskpanel.agents.lists.census import Census
from taskpanel.agents.model import State
from taskpanel.agents.running.progress import AgentProgress
from taskpanel.api.subscriptions import SUBSCRIPTIONS
from taskpanel.settings.loading import load_settings


@dataclass(frozen=True)
class Subagent:
    id: str
    job: str
    since: datetime
    activity: str | None


@dataclass(frozen=True)
class Agent:
    """One agent at one moment. A field is None if its value is not known."""

    id: str
    kind: str
    name: str | None
    pid: int | None
    cwd: Path
    project: str
    branch: str | None
    state: State
    waiting_for: str | None
    since: datetime | None
    activity: str | None
    list: str
    done: int | None
    total: int | None
    subagents: tuple[Subagent, ...]


def _public(found: Iterable[AgentProgress]) -> list[Agent]:
    return [
        Agent(
            agent.id,
            agent.kind,
            agent.name,
            agent.pid,
            agent.cwd,
            agent.project.name,
            agent.branch,
            agent.state,
            agent.waiting_for,
            None if agent.since is None else datetime.fromtimestamp(agent.since, UTC),
            agent.activity,
            agent.list.ref.name,
            done,
            total,
            tuple(
                Subagent(
                    each.id, each.job, datetime.fromtimestamp(each.started, UTC), each.activity
                )
                for each in agent.subagents
            ),
        )
        for agent, done, total, *_ in found
    ]


class Agents:
    """Lists and follows the agents on this machine. It never writes."""

    def __init__(self, *, config_dir: str | os.PathLike[str] | None = None) -> None:
        self._settings = load_settings({"config_dir": config_dir and os.fspath(config_dir)})

    def list(self) -> builtins.list[Agent]:
        """Return the running agents, with those that need the user first."""
        return _public(Census(self._settings).survey().progress())

    def subscribe(self, listener: Callable[[builtins.list[Agent]], object]) -> Callable[[], None]:
        """Call `listener` with the agents on a background thread, now and on each change.

        It returns a function that stops the calls.
        """
        last: builtins.list[Agent] | None = None

        def call_if_changed(found: Iterable[AgentProgress]) -> None:
            nonlocal last
            if (agents := _public(found)) != last:
                last = agents
                listener([*agents])

        return SUBSCRIPTIONS.to_agents(self._settings, call_if_changed)
