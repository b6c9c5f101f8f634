"""Takes the user to the tmux pane that holds an agent."""

import os

from taskpanel.agents.model import Agent
from taskpanel.errors import Refused, explained
from taskpanel.system.processes import ancestors

_PATIENCE_SECONDS = 5


def why_no_pane(agent: Agent) -> str | None:
    """What can be told without asking tmux."""
    if not (agent.is_interactive or agent.tmux_pane):
        return f"{agent.title} has no terminal"
    if not os.environ.get("TMUX"):
        return "This panel is not in tmux"
    return None if agent.pid else f"No process of {agent.title} is known on this machine"


def go_to_pane(agent: Agent) -> bool:
    """True if we run in a popup, which now hides that pane."""
    if reason := why_no_pane(agent):
        raise Refused(reason)
    listed = _tmux("list-panes", "-a", "-F", "#{pane_pid} #{pane_id} #{session_id} #{pid}")
    panes = {int(pid): rest for pid, *rest in map(str.split, listed.splitlines())}
    # Every server has a pane %1, so only the process proves which pane is the agent's.
    holder = next((pid for pid in (agent.pid, *agent.ancestors) if pid and pid in panes), None)
    if holder is None:
        where = "another tmux server" if agent.tmux_pane else "no pane of this tmux"
        raise Refused(f"{agent.title} is in {where}")
    pane, session, server = panes[holder]
    above = (os.getpid(), *ancestors(os.getpid()))
    own = next((panes[pid] for pid in above if pid in panes), None)
    if own is None or own[1] != session:
        _tmux("switch-client", "-t", pane)
    _tmux("select-window", "-t", pane, ";", "select-pane", "-t", pane)
    return own is None and int(server) in above


def _tmux(*arguments: str) -> str:
    import subprocess

    try:
        with explained("cannot run tmux"):
            done = subprocess.run(
                ["tmux", *arguments],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_PATIENCE_SECONDS,
            )
    except subprocess.TimeoutExpired:
        raise Refused("tmux does not answer") from None
    if done.returncode:
        raise Refused(f"tmux: {done.stderr.strip()}")
    return done.stdout
