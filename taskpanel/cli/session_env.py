"""Lends variables to the tmux session for as long as this process lives.

The tmux server starts a teammate's pane, which so inherits the session's variables and not its
lead's. Several agents can share a session and end in any order, so the loans are kept in one of its
options, with what was there before the first.
"""

import json
import os
import time
from collections.abc import Mapping
from urllib.parse import quote, unquote

from taskpanel.cli.tmux_panes import this_pane
from taskpanel.system import tmux
from taskpanel.system.processes import is_running

Variables = Mapping[str, str | None]
"""None keeps a variable out of new panes, even if the server has it."""

_OPTION = "@taskpanel-loans"
_LOOK_SECONDS = 0.25


def lend(variables: Variables) -> None:
    session, lender = (
        tmux.run(["display-message", "-p", *this_pane(), "#{session_id}"]),
        os.getpid(),
    )
    # The agent will take over this process, and the panel can be closed before it.
    if child := os.fork():
        os.waitpid(child, 0)
        _settle(session, {str(lender): variables})
        return
    try:
        os.setsid()
        if not os.fork():
            _let_go_of_everything()
            while is_running(lender):
                time.sleep(_LOOK_SECONDS)
            _settle(session, {})
    finally:
        os._exit(0)


def _let_go_of_everything() -> None:
    os.chdir("/")
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nowhere, stream)
    os.closerange(3, 1024)


def _settle(session: str, new: Mapping[str, Variables]) -> None:
    """Gives each variable its value in the latest loan that still runs, or else as it was found."""
    at = ("-t", session)
    shown = tmux.run(["show-options", "-qv", *at, _OPTION], ["show-environment", *at]).split("\n")
    # What was found of a variable is a list of one value, or empty if the session did not name it.
    found, loans = json.loads(unquote(shown[0]) if shown[0].startswith("%5B") else "[{}, {}]")
    loans = {pid: loan for pid, loan in loans.items() if is_running(int(pid))} | dict(new)
    present: dict[str, str | None] = {line[1:]: None for line in shown if line.startswith("-")}
    present |= dict(line.split("=", 1) for line in shown if "=" in line)
    for name in (name for loan in new.values() for name in loan):
        found.setdefault(name, [present[name]] if name in present else [])
    commands = []
    for name, before in found.items():
        values = before + [loan[name] for loan in loans.values() if name in loan]
        if values and values[-1] is not None:
            commands.append(["set-environment", *at, "--", name, values[-1]])
        else:
            commands.append(["set-environment", *at, "-r" if values else "-u", name])
    how = [_OPTION, quote(json.dumps([found, loans]))] if loans else ["-u", _OPTION]
    tmux.run(*commands, ["set-option", "-q", *at, *how])
