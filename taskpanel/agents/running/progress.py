"""Gives each agent its counts of tasks, and sorts agents by how much they need attention."""

from collections.abc import Iterable
from typing import NamedTuple

from taskpanel.agents.model import Agent
from taskpanel.tasks.table import TaskTable

_ORDER = ("working", "unknown", "waiting", "idle", "gone")


class AgentProgress(NamedTuple):
    agent: Agent
    done: int | None = None
    """The count of completed tasks, or None while its list has not been read."""
    total: int | None = None
    current: str | None = None
    """The label of its first task in progress."""
    outdated: str | None = None
    """Why the counts may come from an outdated plan. If this is set, `current` is None."""
    finished: int = 0
    """How many tasks its list had when it was reset, while it has no new ones."""


def progress_of(
    agent: Agent, table: TaskTable | None, outdated: str | None = None
) -> AgentProgress:
    if table is None:
        return AgentProgress(agent)
    running = None if outdated else table.running
    return AgentProgress(
        agent, table.done, table.total, running.label if running else None, outdated
    )


def urgency(agent: Agent) -> tuple[int, float, str, str]:
    """Returns a key that sorts agents by how much they need attention.

    Those who need the user come first, and then those with an unseen result, each with the oldest
    first. The rest go by state and title.
    """
    if agent.needs_user or agent.unseen:
        return -2 if agent.needs_user else -1, agent.since or 0.0, agent.title, agent.id
    return _ORDER.index(agent.state), agent.is_helper, agent.title, agent.id


def by_urgency(agents: Iterable[Agent]) -> list[Agent]:
    return sorted(agents, key=urgency)
