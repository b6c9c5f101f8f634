"""`beside`: the agent in one tmux pane and the panel in another."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from taskpanel.agents.claude.home import LIST_VARIABLE, config_folder
from taskpanel.cli.arguments import PANEL_FLAGS, add_panel_options
from taskpanel.errors import NotFound, TaskpanelError
from taskpanel.ledger.names import folder_name

# -P keeps a module in the project's folder from standing in for one of ours.
_OURSELVES = (sys.executable, "-P", "-m", "taskpanel")
_SET_BY_TMUX = ("TERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "TMUX", "TMUX_PANE")
# A pane closes with its command, and would take a failed agent's error message with it.
_HELD_ON_FAILURE = (
    "sh",
    "-c",
    'trap : INT; "$@" || { printf "\\nExit status %s. Press Enter to close." $?; read -r _; }',
    "sh",
)


def beside_arguments(parser: ArgumentParser) -> None:
    parser.usage = "taskpanel beside [--list LIST] [options] -- COMMAND..."
    parser.add_argument("--list", metavar="LIST", help="the list to give the agent (default: new)")
    parser.add_argument(
        "command", nargs="+", metavar="COMMAND", help="the agent's command, after --"
    )
    add_panel_options(parser)


def beside(options: Namespace) -> None:
    if options.list == "":
        raise NotFound("the list's name is empty")
    fresh = f"{folder_name(Path.cwd().name)[:24].strip('-') or 'tasks'}-{os.urandom(3).hex()}"
    given = {LIST_VARIABLE: options.list or os.environ.get(LIST_VARIABLE) or fresh}
    if options.config_dir:
        given["CLAUDE_CONFIG_DIR"] = str(config_folder(options.config_dir))
    for_agent = given | {"CLAUDE_CODE_ENABLE_TODO_TOOLS": "1"}
    flags = [flag for flag in PANEL_FLAGS if getattr(options, flag[2:].replace("-", "_"))]
    if os.name == "nt" or not shutil.which("tmux"):
        print("tmux is not available. Run these in two terminals:", file=sys.stderr)
        print(_shell_line(for_agent, options.command))
        print(_shell_line(given, ["taskpanel", *flags]))
        return
    if not shutil.which(options.command[0]):
        raise NotFound(f"{options.command[0]}: command not found")
    environment = dict(os.environ) | for_agent
    if not os.environ.get("TMUX"):
        again = [*_OURSELVES, "beside", *flags, "--", *options.command]
        _in_new_pane(["new-session"], [*_HELD_ON_FAILURE, *again], environment)
        return
    # The agent takes over this process, so the panel knows the pid to close with.
    panel = [*_OURSELVES, "watch", *flags, "--until-pid", str(os.getpid())]
    here = ["-t", pane] if (pane := os.environ.get("TMUX_PANE")) else []
    _in_new_pane(["split-window", "-h", "-d", "-l", "35%", *here], panel, environment)
    _become(options.command, environment)


def launch_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file")


def launch(options: Namespace) -> NoReturn:
    """The other end of `_in_new_pane`."""
    file = Path(options.file)
    command, environment, cwd = json.loads(file.read_text())
    file.unlink()
    os.chdir(cwd)
    _become(command, environment | {n: os.environ[n] for n in _SET_BY_TMUX if n in os.environ})


def _in_new_pane(how: list[str], command: list[str], environment: dict[str, str]) -> None:
    """tmux splits arguments at `;`, expands `#` in a folder's name and supplies its server's
    environment. So all three travel in a private file instead."""
    with tempfile.NamedTemporaryFile("w", prefix="taskpanel-", delete=False) as file:
        json.dump([command, environment, os.getcwd()], file)
    if subprocess.run(["tmux", *how, *_OURSELVES, "__launch", file.name]).returncode:
        Path(file.name).unlink(missing_ok=True)
        raise TaskpanelError(f"tmux {how[0]} failed")


def _become(command: list[str], environment: dict[str, str]) -> NoReturn:
    # Python ignores these, and the agent would inherit that.
    for name in ("SIGPIPE", "SIGXFSZ"):
        signal.signal(getattr(signal, name), signal.SIG_DFL)
    os.execvpe(command[0], command, environment)


def _shell_line(environment: dict[str, str], command: Sequence[str]) -> str:
    settings = (f"{name}={shlex.quote(value)}" for name, value in environment.items())
    return " ".join([*settings, shlex.join(command)])
