"""Gives our terminal to a remote's own panel, and takes it back when the user leaves that."""

import asyncio
import signal
import termios
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from taskpanel.agents.model import Agent
from taskpanel.errors import Refused
from taskpanel.layout.glyphs import ASCII
from taskpanel.remotes.link import Link
from taskpanel.remotes.messages import own_id
from taskpanel.remotes.transport import command_for, running
from taskpanel.ui.panel import Panel

_CHECK_SECONDS = 0.1


async def visit_remote(panel: Panel, agent: Agent) -> None:
    """Runs the panel of the agent's remote in our terminal, until it ends or the link is lost."""
    assert panel.follower.remotes and agent.host
    app, link = panel.app, panel.follower.remotes.links[agent.host]
    if agent.is_out_of_reach or link.state.trouble:
        raise Refused(f"{agent.host} is out of reach")
    command = command_for(link.remote, _arguments(panel, agent, link), terminal=True)
    with _terminal_given_away(panel), running(command, terminal=True) as process:
        # A lost link also ends the visit, since a frozen panel would take no key to leave it.
        while (status := process.poll()) is None:
            if app.return_code is not None or link.state.trouble:
                return
            panel.alerts.take(panel.follower.view, all_agents=True)
            await asyncio.sleep(_CHECK_SECONDS)
    if status:
        raise Refused(f"The panel on {agent.host} ended with status {status}")


def _arguments(panel: Panel, agent: Agent, link: Link) -> list[str]:
    # The board goes on alerting, so that panel must not.
    words = ["watch", "--from-board", "--no-reset", "--no-bell", "--no-notify", "--on-event="]
    passed_on = {
        "--read-only": panel.settings.read_only,
        "--no-history": panel.settings.no_history,
        "--no-mouse": not panel.settings.mouse,
        "--ascii": panel.glyphs is ASCII,
    }
    words += [flag for flag, is_on in passed_on.items() if is_on]
    if link.remote.transport != "ssh":
        # A container's terminal stays open after its client has died, but the stream then ends.
        words.append(f"--until-pid={link.state.stream_pid}")
    if agent.state == "gone":
        return [*words, "--", agent.list.ref.name]
    return [*words, f"--agent={own_id(agent)}"]


@contextmanager
def _terminal_given_away(panel: Panel) -> Iterator[None]:
    failure = None
    with panel.app.batch_update(), panel.app.suspend():
        modes = termios.tcgetattr(0)
        # Ctrl+C while ssh connects is meant for ssh alone.
        on_interrupt = signal.signal(signal.SIGINT, lambda *_: None)
        try:
            yield
        except BaseException as error:
            # Textual would not take the terminal back if this went through its `suspend`.
            failure = error
        signal.signal(signal.SIGINT, on_interrupt)
        # A killed ssh leaves the terminal raw, and its unread keys must not reach the board.
        with suppress(termios.error):
            termios.tcsetattr(0, termios.TCSAFLUSH, modes)
    if failure:
        raise failure
