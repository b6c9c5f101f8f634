"""Passes the lead's variables to the teammates that Claude Code starts in tmux panes.

The tmux server starts those panes, so they inherit nothing from the lead. Setting the variables in
the tmux session would give them to every shell that the user opens there. Instead, Claude Code is
told to start each teammate through a small script, which sets them.
"""

import hashlib
import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from taskpanel.ledger.finding import HOME_VARIABLE, LIST_VARIABLE, TOOLS_VARIABLE
from taskpanel.settings.loading import state_path
from taskpanel.system.files import scratch_beside

COMMAND_VARIABLE = "CLAUDE_CODE_TEAMMATE_COMMAND"


def teammate_variables(command: Sequence[str], environment: Mapping[str, str]) -> dict[str, str]:
    """Writes a script that starts teammates with the lead's list and folder.

    Returns the variable that points Claude Code at it, or nothing if it could not run.
    """
    folder = state_path("teammates")
    if not (program := _claude_program(command, environment, folder)):
        return {}
    lines = ["#!/bin/sh"]
    for name in (LIST_VARIABLE, TOOLS_VARIABLE, HOME_VARIABLE):
        value = environment.get(name)
        lines.append(f"export {name}={shlex.quote(value)}" if value else f"unset {name}")
    lines.append(f'exec {shlex.quote(os.path.abspath(program))} "$@"\n')
    text = os.fsencode("\n".join(lines))
    # Leads with the same values share a script, so none has to be removed when its lead ends.
    script = folder / hashlib.sha256(text).hexdigest()[:16]
    for each in (folder.parent, folder):
        each.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = scratch_beside(script)
    try:
        draft.write_bytes(text)
        draft.chmod(0o700)
        draft.replace(script)
    finally:
        draft.unlink(missing_ok=True)
    # A folder that is mounted `noexec` would keep every teammate from starting.
    return {COMMAND_VARIABLE: str(script)} if os.access(script, os.X_OK) else {}


def _claude_program(
    command: Sequence[str], environment: Mapping[str, str], our_folder: Path
) -> str | None:
    """Returns the path of the program that starts a teammate, or None if none is found.

    It is the user's own teammate command, or else the `claude` in `command` or on the PATH.
    """
    chosen = environment.get(COMMAND_VARIABLE)
    if chosen and Path(chosen).parent != our_folder:
        return shutil.which(chosen)
    named = [word for word in command if os.path.basename(word) == "claude"]
    return next(filter(None, map(shutil.which, [*named, "claude"])), None)
