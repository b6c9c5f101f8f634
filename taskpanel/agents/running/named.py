"""Finds the running agent that a user names, and the list in which it can be given tasks."""

from collections.abc import Sequence

from taskpanel.agents.model import Agent
from taskpanel.errors import NotFound, Refused
from taskpanel.tasks.source import ListRef
from taskpanel.text import folded, short_path


def agents_named(agents: Sequence[Agent], name: str) -> list[Agent]:
    """Returns the agents whose id, or else session, name or project's name, equals `name`."""
    attended = [agent for agent in agents if not agent.is_helper]
    wanted = folded(name)
    return (
        [agent for agent in agents if agent.id == name]
        or [agent for agent in agents if agent.session and agent.session == name]
        or [agent for agent in attended if agent.name and folded(agent.name) == wanted]
        or [agent for agent in attended if name and folded(agent.project.name) == wanted]
    )


def one_agent_named(agents: Sequence[Agent], name: str) -> Agent:
    found = agents_named(agents, name)
    if not found:
        raise NotFound(f"no running agent goes by {name!r}: `taskpanel agents` lists them")
    if len(found) > 1:
        rivals = ", ".join(f"{each.id} ({each.title}, {short_path(each.cwd)})" for each in found)
        raise NotFound(f"{name!r} could be any of: {rivals}")
    return found[0]


def ledger_of(agent: Agent) -> ListRef:
    """Returns the agent's ledger, even if empty. Raises Refused if it is read-only or a guess."""
    ref = (agent.own_list or agent.list).ref
    if not ref.is_writable:
        raise Refused(f"{agent.title} has no list that taskpanel can write to")
    if agent.list_is_guess:
        raise Refused(f"no file proves which list {agent.title} uses: give --list")
    return ref
