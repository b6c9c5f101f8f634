"""What a command does differently when it runs for another machine, on the remote's side."""

import os
import select
import threading
from collections.abc import Iterable

from taskpanel.agents.model import Agent
from taskpanel.system.processes import listening_socket, name_of

FLAG = "--tethered"
RENEW_SECONDS = 8.0
_TIMEOUT_SECONDS = 30.0


def end_with_caller() -> None:
    """Starts a thread that ends this process once stdin closes, or is silent for too long.

    A closed stdout is not enough. Docker goes on reading it after its client has died, and sshd
    may need a quarter of an hour to notice a lost network. So the caller keeps writing to us.
    """

    def watch() -> None:
        while select.select([0], [], [], _TIMEOUT_SECONDS)[0] and os.read(0, 4096):
            pass
        # The main thread may be stuck in a write that nobody reads.
        os._exit(0)

    threading.Thread(target=watch, name="taskpanel-tether", daemon=True).start()


def use_tmux_of(agents: Iterable[Agent]) -> bool:
    """Points `$TMUX` at the server in which these agents run. Returns True if that changed it.

    A command that ssh starts is in no tmux, and would see no pane and no pane's title.
    """
    above = dict.fromkeys(pid for agent in agents for pid in agent.ancestors)
    if os.environ.get("TMUX", "").split(",")[-2:-1] in ([str(pid)] for pid in above):
        return False
    for pid in above:
        if name_of(pid).startswith("tmux") and (socket := listening_socket(pid)):
            os.environ["TMUX"] = f"{socket},{pid},0"
            return True
    return False
