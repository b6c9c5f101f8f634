"""`beside`: the agent in one tmux pane and the panel in another."""

import os
import shlex
import shutil
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from taskpanel.agents.registry import KINDS, tool
from taskpanel.agents.transcripts.provider import Launch
from taskpanel.cli.arguments import add_panel_options, panel_options_given, settings_of
from taskpanel.cli.tmux_launch import OURSELVES, become, launch_from, open_session, split
from taskpanel.cli.tmux_teammates import teammate_variables
from taskpanel.errors import NotFound, TaskpanelError, cause
from taskpanel.ledger.finding import (
    HOME_VARIABLE,
    LIST_VARIABLE,
    TOOLS_VARIABLE,
    config_folder,
    list_in_settings,
)
from taskpanel.ledger.names import folder_name
from taskpanel.settings.loading import check_keys
from taskpanel.settings.model import Settings
from taskpanel.settings.rules import SIDES, from_text
from taskpanel.system import tmux
from taskpanel.text import clean

# A pane closes with its command, and would take a failed agent's error message with it.
_HELD_ON_FAILURE = (
    "sh",
    "-c",
    'trap : INT; "$@" || { printf "\\nExit status %s. Press Enter to close." $?; read -r _; }',
    "sh",
)


def beside_arguments(parser: ArgumentParser) -> None:
    parser.usage = "taskpanel beside [--list LIST] [options] -- COMMAND..."
    about = "the list to give the agent (default: it keeps its own)"
    parser.add_argument("--list", metavar="LIST", help=about)
    parser.add_argument(
        "command", nargs="+", metavar="COMMAND", help="the agent's command, after --"
    )
    about = "the panel's cells or share, such as 48 or 35%%"
    parser.add_argument("--pane-size", type=_pane_size, metavar="SIZE", help=about)
    about = "where the panel goes (default: right)"
    parser.add_argument("--pane-side", type=str.lower, choices=SIDES, help=about)
    add_panel_options(parser)


def _pane_size(text: str) -> str:
    try:
        return str(from_text("pane_size", text))
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def beside(options: Namespace) -> None:
    if options.list == "":
        raise NotFound("the list's name is empty")
    settings = settings_of(options)
    check_keys(settings)
    given = _variables(options.list, settings)
    agent = Launch(tuple(options.command), given)
    for kind in KINDS:
        agent = tool(kind).prepare(agent)
    flags = [*panel_options_given(options), *_passed_on(options, "config_dir")]
    if warning := options.list and _overruled(options.list, settings):
        _warn(warning)
    if os.name == "nt" or not shutil.which("tmux"):
        print("tmux is not available. Run these in two terminals:", file=sys.stderr)
        print(_shell_line(agent.environment, agent.command))
        print(_shell_line(given, ["taskpanel", *panel_options_given(options)]))
    elif not shutil.which(options.command[0]):
        raise NotFound(f"{options.command[0]}: command not found")
    elif tmux.is_inside():
        environment = {**os.environ, **agent.environment}
        # The agent's screen soon covers what we printed.
        flags += [f"--warning={warning}"] if warning else []
        _open_panel(flags, {**os.environ, **given}, settings)
        become(agent.command, environment | _for_teammates(agent.command, environment))
    else:
        flags += _passed_on(options, "list", "pane_size", "pane_side")
        again = [*OURSELVES, "beside", *flags, "--", *options.command]
        environment = dict(os.environ)
        # A server that starts now would hand our variables to every shell that it ever opens.
        for name in (LIST_VARIABLE, TOOLS_VARIABLE):
            os.environ.pop(name, None)
        open_session([*_HELD_ON_FAILURE, *again], environment)


def launch_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file")


def launch(options: Namespace) -> NoReturn:
    """Replaces this process with the command in the launch file. It runs first in a new pane."""
    launch_from(Path(options.file))


def _variables(named: str | None, settings: Settings) -> dict[str, str]:
    # No id is made up: the agent would not remember it, and would lose its plan on a resume.
    list_id = named or os.environ.get(LIST_VARIABLE)
    given = {LIST_VARIABLE: list_id} if list_id else {}
    # Naming even its usual folder makes the agent look for its login in another place.
    if (config := config_folder(settings.config_dir)) != config_folder():
        given[HOME_VARIABLE] = str(config)
    return given


def _passed_on(options: Namespace, *names: str) -> list[str]:
    values = {name.replace("_", "-"): getattr(options, name) for name in names}
    return [f"--{name}={value}" for name, value in values.items() if value]


def _overruled(named: str, settings: Settings) -> str | None:
    winner = list_in_settings(config_folder(settings.config_dir), Path.cwd())
    if winner and folder_name(winner) != folder_name(named):
        return (
            f"--list {named} has no effect: the agent's settings set {LIST_VARIABLE},"
            f" so it and the panel use {winner}"
        )
    return None


def _open_panel(flags: list[str], environment: dict[str, str], settings: Settings) -> None:
    # The agent takes over this process, so the panel knows the pid to follow and to close with.
    panel = [*OURSELVES, "watch", *flags, "--until-pid", str(os.getpid())]
    try:
        pane = split(panel, environment, settings)
    except (TaskpanelError, OSError) as error:
        _warn(f"no panel was opened ({error}). Run taskpanel in another terminal.")
        return
    # Notifications must pass through tmux. It takes `on` from 3.3, and `all` from 3.4.
    for value in ("on", "all") if settings.notify else ():
        with suppress(TaskpanelError):
            tmux.run(["set-option", "-p", "-t", pane, "allow-passthrough", value])


def _for_teammates(command: Sequence[str], environment: Mapping[str, str]) -> dict[str, str]:
    try:
        return teammate_variables(command, environment)
    except OSError as error:
        _warn(f"teammates in tmux panes will not find the list: {cause(error)}")
        return {}


def _warn(message: str) -> None:
    print(f"taskpanel: {clean(message)}", file=sys.stderr, flush=True)


def _shell_line(environment: Mapping[str, str], command: Sequence[str]) -> str:
    settings = (f"{name}={shlex.quote(value)}" for name, value in environment.items())
    return " ".join([*settings, shlex.join(command)])
