"""`next` goes to the tmux pane of the agent that needs the user most."""

from argparse import Namespace

from taskpanel.agents.lists.machine import Machine
from taskpanel.agents.model import AgentProgress
from taskpanel.cli.arguments import settings_of
from taskpanel.errors import NotFound, Refused
from taskpanel.operations.pane.panes import go_to_pane
from taskpanel.operations.state.seen import SeenMarks
from taskpanel.system import tmux


def next(options: Namespace) -> None:
    if not tmux.is_inside():
        raise Refused("next goes to a tmux pane, so it must run inside tmux")
    agents, marks = Machine(settings_of(options)).scan().agents, SeenMarks()
    refusals = []
    for agent, *_ in marks.marked_now(list(map(AgentProgress, agents))):
        if agent.needs_user or agent.unseen:
            try:
                go_to_pane(agent)
            except Refused as refusal:
                refusals.append(refusal)
            else:
                marks.see(agent)
                return
    raise refusals[0] if refusals else NotFound("no agent needs you, and no result is unseen")
