"""Finds the tmux pane that holds an agent, and takes the user there."""

import os

from taskpanel.agents.model import Agent
from taskpanel.errors import Refused
from taskpanel.system import tmux
from taskpanel.system.processes import ancestors


def why_no_pane(agent: Agent) -> str | None:
    """Returns the reason why the agent has no pane, as far as we can tell without asking tmux."""
    if agent.host:
        return f"It runs on {agent.host}: open it to reach its pane"
    if agent.state == "gone":
        return f"{agent.label} has gone"
    if agent.is_background:
        return f"{agent.label} runs in the background, in no pane of its own"
    if not (agent.is_interactive or agent.tmux_pane):
        return f"{agent.label} has no terminal"
    if not tmux.is_inside():
        return "This panel is not in tmux"
    return None if agent.pid else f"No process of {agent.label} is known on this machine"


def why_not_idle(agent: Agent) -> str | None:
    """Returns the reason why the agent can take no message, or None if it is proven idle."""
    if agent.is_suspended:
        return f"{agent.label} is suspended"
    if agent.state == "idle":
        return None
    if agent.state == "waiting":
        return f"{agent.label} is at a prompt, where text could approve something"
    if agent.state == "working":
        return f"{agent.label} is working, and could reach a prompt at any moment"
    return f"{agent.label} is not known to be idle"


def find_pane(agent: Agent) -> tmux.Pane:
    """Returns the agent's pane, or raises `Refused` with the reason why it has none here."""
    if reason := why_no_pane(agent):
        raise Refused(reason)
    if pane := agent.pid and tmux.pane_of(agent.pid, tmux.panes()):
        return pane
    where = "another tmux server" if agent.tmux_pane else "no pane of this tmux"
    raise Refused(f"{agent.label} is in {where}")


def go_to_pane(agent: Agent) -> bool:
    """Switches tmux to the agent's pane. Returns True if we run in a popup, which hides it."""
    pane = find_pane(agent)
    own = tmux.pane_of(os.getpid(), tmux.panes())
    if own is None or own.session != pane.session:
        tmux.run(["switch-client", "-t", pane.id])
    tmux.run(["select-window", "-t", pane.id], ["select-pane", "-t", pane.id])
    return own is None and pane.server_pid in ancestors(os.getpid())
