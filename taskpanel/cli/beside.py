"""`beside` runs the agent in one tmux pane, and the panel in another."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from taskpanel.agents.registry import with_plan_arguments
from taskpanel.cli.arguments import add_flags, add_panel_options, options_given, settings_of
from taskpanel.errors import NotFound, TaskpanelError, cause
from taskpanel.ledger import finding
from taskpanel.ledger.finding import HOME_VARIABLE, LIST_VARIABLE, TOOLS_VARIABLE, config_folder
from taskpanel.ledger.format import folder_name
from taskpanel.operations.state.files import StateFolder, name_for
from taskpanel.settings.loading import check_keys
from taskpanel.settings.model import Settings
from taskpanel.system import tmux
from taskpanel.system.files import write_together
from taskpanel.text import clean

# A pane closes with its command, and would take a failed agent's error message with it.
_HOLD_ON_FAILURE = (
    'trap : INT; "$@" || { printf "\\nExit status %s. Press Enter to close." $?; read -r _; }'
)
# -P keeps a module in the project's folder from standing in for one of ours.
OURSELVES = (sys.executable, "-P", "-m", "taskpanel")
_SET_BY_TMUX = ("TERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "TMUX", "TMUX_PANE")
_ROOMY_PANEL, _ROOMY_AGENT = 48, 70
_SMALLEST_COLUMNS, _SMALLEST_ROWS = 30, 5
COMMAND_VARIABLE = "CLAUDE_CODE_TEAMMATE_COMMAND"


def beside_arguments(parser: ArgumentParser) -> None:
    parser.usage = "taskpanel beside [--list LIST] [options] -- COMMAND..."
    about = "the list to give the agent (default: it keeps its own)"
    parser.add_argument("--list", metavar="LIST", help=about)
    about = "the agent's command, after --"
    parser.add_argument("command", nargs="+", metavar="COMMAND", help=about)
    add_flags(parser, "--pane-size", "--pane-side")
    add_panel_options(parser)


def beside(options: Namespace) -> None:
    if options.list == "":
        raise NotFound("the list's name is empty")
    settings = settings_of(options)
    check_keys(settings)
    given = _variables(options.list, settings)
    command = with_plan_arguments(*options.command)
    # This is set for any command, since a wrapper or an alias can hide which agent it starts.
    variables = {**given, TOOLS_VARIABLE: "1"}
    flags = [*options_given(options), *options_given(options, ["config_dir"])]
    if warning := options.list and _override_warning(options.list, settings):
        _warn(warning)
    if os.name == "nt" or not shutil.which("tmux"):
        print("tmux is not available. Run these in two terminals:", file=sys.stderr)
        print(_shell_line(variables, command))
        print(_shell_line(given, ["taskpanel", *options_given(options)]))
    elif not shutil.which(options.command[0]):
        raise NotFound(f"{options.command[0]}: command not found")
    elif tmux.is_inside():
        environment = {**os.environ, **variables}
        # The agent's screen soon covers what we printed.
        flags += [f"--warning={warning}"] if warning else []
        _open_panel(flags, {**os.environ, **given}, settings)
        _exec(command, environment | _for_teammates(command, environment))
    else:
        flags += options_given(options, ["list", "pane_size", "pane_side"])
        again = [*OURSELVES, "beside", *flags, "--", *options.command]
        environment = dict(os.environ)
        # A server that starts now would hand our variables to every shell that it ever opens.
        for name in (LIST_VARIABLE, TOOLS_VARIABLE):
            os.environ.pop(name, None)
        with _launcher(["sh", "-c", _HOLD_ON_FAILURE, "sh", *again], environment) as launcher:
            if subprocess.run(["tmux", "new-session", *launcher]).returncode:
                raise TaskpanelError("tmux new-session failed")


def launch_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file")


def launch(options: Namespace) -> NoReturn:
    """Replaces this process with the command in the launch file. It runs first in a new pane."""
    command, environment, cwd = json.loads(Path(options.file).read_text())
    os.unlink(options.file)
    os.chdir(cwd)
    _exec(command, environment | {n: os.environ[n] for n in _SET_BY_TMUX if n in os.environ})


def _variables(named: str | None, settings: Settings) -> dict[str, str]:
    # No id is made up: the agent would not remember it, and would lose its plan on a resume.
    list_id = named or os.environ.get(LIST_VARIABLE)
    given = {LIST_VARIABLE: list_id} if list_id else {}
    # Naming even its usual folder makes the agent look for its login in another place.
    if (config := config_folder(settings.config_dir)) != config_folder():
        given[HOME_VARIABLE] = str(config)
    return given


def _override_warning(named: str, settings: Settings) -> str | None:
    winner = finding.list_in_settings(config_folder(settings.config_dir), Path.cwd())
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
        pane = _split(panel, environment, settings)
    except (TaskpanelError, OSError) as error:
        _warn(f"no panel was opened ({error}). Run taskpanel in another terminal.")
        return
    # Notifications must pass through tmux. It takes `on` from 3.3, and `all` from 3.4.
    for value in ("on", "all") if settings.notify else ():
        with suppress(TaskpanelError):
            tmux.run(["set-option", "-p", "-t", pane, "allow-passthrough", value])


def _warn(message: str) -> None:
    print(f"taskpanel: {clean(message)}", file=sys.stderr, flush=True)


def _shell_line(environment: Mapping[str, str], command: Sequence[str]) -> str:
    settings = (f"{name}={shlex.quote(value)}" for name, value in environment.items())
    return " ".join([*settings, shlex.join(command)])


def panel_cells(size: str | None, room: int, *, is_column: bool) -> int:
    """Returns the panel's width in cells if `is_column`, or else its height.

    `size` is the user's wish, as "48" or "35%". The agent, the border and the panel share `room`.
    """
    smallest = min(_SMALLEST_COLUMNS if is_column else _SMALLEST_ROWS, room // 2)
    if size:
        cells = room * int(size[:-1]) // 100 if size.endswith("%") else int(size)
    elif is_column:
        cells = min(_ROOMY_PANEL, max(smallest, room * 35 // 100, room - 1 - _ROOMY_AGENT))
    else:
        cells = max(smallest, room * 35 // 100)
    return max(1, min(cells, room - 1 - smallest))


def _split(command: Sequence[str], environment: Mapping[str, str], settings: Settings) -> str:
    """Runs the command in a new pane beside ours, and returns that pane's id."""
    this_pane = ["-t", pane] if (pane := os.environ.get("TMUX_PANE")) else []
    is_column = settings.pane_side in ("left", "right")
    measure = "#{pane_width}" if is_column else "#{pane_height}"
    room = tmux.run(["display-message", "-p", *this_pane, measure])
    if not room.isdigit():
        raise TaskpanelError("tmux does not know this pane")
    # Always in cells, since tmux takes a share only from 3.1.
    cells = panel_cells(settings.pane_size, int(room), is_column=is_column)
    how = ["-h" if is_column else "-v", "-l", str(cells), "-d", "-P", "-F", "#{pane_id}"]
    how += ["-b"] if settings.pane_side in ("left", "top") else []
    with _launcher(command, environment) as launcher:
        return tmux.run(["split-window", *how, *this_pane, *launcher])


@contextmanager
def _launcher(command: Sequence[str], environment: Mapping[str, str]) -> Iterator[list[str]]:
    """Yields a command for tmux that runs `command` from a private file, which it then deletes.

    Given directly, tmux would split the arguments at `;`, expand `#` in the folder's name, and
    supply its server's environment.
    """
    with tempfile.NamedTemporaryFile("w", prefix="taskpanel-", delete=False) as file:
        json.dump([command, environment, os.getcwd()], file)
    try:
        yield [*OURSELVES, "__launch", file.name]
    except TaskpanelError:
        Path(file.name).unlink(missing_ok=True)
        raise


def _exec(command: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
    # Python ignores these, and the agent would inherit that.
    for name in ("SIGPIPE", "SIGXFSZ"):
        signal.signal(getattr(signal, name), signal.SIG_DFL)
    os.execvpe(command[0], list(command), environment)


def _for_teammates(command: Sequence[str], environment: Mapping[str, str]) -> dict[str, str]:
    """Writes a script that starts teammates with the lead's list and folder.

    The tmux server starts their panes, so they inherit nothing from the lead. Setting the variables
    in the tmux session would give them to every shell that the user opens there.

    Returns the variable that points Claude Code at it, or nothing if it could not run.
    """
    folder = StateFolder("teammates")
    # The program is the user's own teammate command, or the `claude` in `command` or on the PATH.
    chosen = environment.get(COMMAND_VARIABLE)
    named = [word for word in command if os.path.basename(word) == "claude"]
    names = [chosen] if chosen and Path(chosen).parent != folder.path else [*named, "claude"]
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        return {}
    lines = ["#!/bin/sh"]
    for name in (LIST_VARIABLE, TOOLS_VARIABLE, HOME_VARIABLE):
        value = environment.get(name)
        lines.append(f"export {name}={shlex.quote(value)}" if value else f"unset {name}")
    lines.append(f'exec {shlex.quote(os.path.abspath(program))} "$@"\n')
    # Leads with the same values share a script, so none has to be removed when its lead ends.
    script = folder.path / name_for("\n".join(lines))
    try:
        folder.make()
        write_together({script: os.fsencode("\n".join(lines))})
        script.chmod(0o700)
    except OSError as error:
        _warn(f"teammates in tmux panes will not find the list: {cause(error)}")
        return {}
    # A folder that is mounted `noexec` would keep every teammate from starting.
    return {COMMAND_VARIABLE: str(script)} if os.access(script, os.X_OK) else {}
