"""Defines the arguments that several commands share, and reads their values."""

import math
from argparse import SUPPRESS, Action, ArgumentParser, ArgumentTypeError, Namespace
from typing import TYPE_CHECKING

from taskpanel.errors import NotFound
from taskpanel.ledger.finding import HOME_VARIABLE, LIST_VARIABLE, USUAL_HOME
from taskpanel.settings.loading import load_settings, settings_path
from taskpanel.settings.model import Remote, Settings
from taskpanel.text import parse_duration, short_path

if TYPE_CHECKING:
    from taskpanel.agents.lists.choice import Request

ANY_LIST = "a list's id or its start, or the name of a team, an agent or a project"
LIST_TO_READ = f"{ANY_LIST} (default: ${LIST_VARIABLE}, else this folder's agent's)"
LIST_TO_WRITE = f"a list's whole id or a team's name (default: ${LIST_VARIABLE})"
PANEL_FLAGS = {
    "--no-reset": "never clear a finished list",
    "--read-only": "never write under the agent's folders",
    "--no-history": "record nothing, and so never clear a list",
    "--bell": "ring the terminal when the list completes",
    "--notify": "tell you when an agent waits, goes idle or completes its list",
    "--ascii": "draw with ASCII only",
    "--mouse": "take clicks and the wheel (the default), or leave them to the terminal",
}


class _Switch(Action):
    """A flag with an opposite, such as --no-bell, which can override the settings file."""

    def __call__(
        self, _: ArgumentParser, options: Namespace, __: object, flag: str | None = None
    ) -> None:
        setattr(options, self.dest, flag == self.option_strings[0])


def _opposite(flag: str) -> str:
    return f"--{flag[5:]}" if flag.startswith("--no-") else f"--no-{flag[2:]}"


def add_config_dir(parser: ArgumentParser) -> None:
    where = f"Claude Code's folder (default: ${HOME_VARIABLE}, else {USUAL_HOME})"
    parser.add_argument("--config-dir", metavar="PATH", help=where)


def add_list(parser: ArgumentParser, name: str = "list", about: str = LIST_TO_READ) -> None:
    parser.add_argument(name, nargs="?" if name == "list" else None, metavar="LIST", help=about)
    parser.add_argument("--dir", metavar="PATH", help="a list's folder, in place of LIST")


def add_list_to_read(parser: ArgumentParser, name: str = "list") -> None:
    add_list(parser, name)
    parser.add_argument("--file", metavar="PATH", help="a plan in Markdown, in place of LIST")


def names_list(options: Namespace) -> bool:
    """Whether the user named a list, by LIST, `--dir` or `--file`."""
    return any(each is not None for each in (options.list, options.dir, options.file))


def request_to_read(settings: Settings, options: Namespace) -> "Request":
    # Every command loads this module, and `hook` must not pay for the agents' model.
    from taskpanel.agents.lists.requests import request_for

    if options.file is not None and (options.list is not None or options.dir is not None):
        options.parser.error("--file takes the place of LIST and --dir: give only one")
    return request_for(settings, options.list, options.dir, file=options.file)


def add_flags(parser: ArgumentParser, *flags: str) -> None:
    for flag in flags:
        if flag == "--json":
            parser.add_argument(flag, action="store_true", help="print JSON")
        else:
            # Its default of None leaves a setting as the file or the environment has it.
            about = PANEL_FLAGS[flag]
            parser.add_argument(flag, _opposite(flag), action=_Switch, nargs=0, help=about)


def add_panel_options(parser: ArgumentParser) -> None:
    add_flags(parser, *PANEL_FLAGS)
    about = "run this on each alert, with the event as JSON on stdin ('' for none)"
    parser.add_argument("--on-event", metavar="COMMAND", help=about)


def panel_options_given(options: Namespace) -> list[str]:
    """Return the arguments that would give another panel the same options."""
    given = {flag: getattr(options, flag[2:].replace("-", "_")) for flag in PANEL_FLAGS}
    words = [flag if on else _opposite(flag) for flag, on in given.items() if on is not None]
    return words if options.on_event is None else [*words, f"--on-event={options.on_event}"]


def add_remote(parser: ArgumentParser) -> None:
    about = "also show the agents of this ssh host (may be repeated)"
    parser.add_argument("--remote", action="append", default=[], metavar="HOST", help=about)


def add_remotes(parser: ArgumentParser) -> None:
    """Adds the arguments that choose remotes, for a command that connects to none by default."""
    about = "also ask every remote in the settings"
    parser.add_argument("--remotes", dest="all_remotes", action="store_true", help=about)
    add_remote(parser)


def add_tethered(parser: ArgumentParser) -> None:
    """Adds the flag that another machine's taskpanel passes when it runs us.

    See remotes/serving.py.
    """
    parser.add_argument("--tethered", action="store_true", help=SUPPRESS)


def remotes_of(options: Namespace, settings: Settings) -> list[Remote]:
    """Return the hosts of `--remote`, and with `--remotes` those in the settings.

    A command that does not define `--remotes` always gets those in the settings.
    """
    wants_all = getattr(options, "all_remotes", None)
    remotes = [] if wants_all is False else list(settings.remotes)
    if options.remote:
        from taskpanel.settings.remotes import with_hosts

        return with_hosts(remotes, options.remote, settings)
    if wants_all and not remotes:
        raise NotFound(f"--remotes: {short_path(settings_path())} has no [remotes.NAME]")
    return remotes


def settings_of(options: Namespace) -> Settings:
    return load_settings(vars(options))


def seconds(text: str) -> float:
    try:
        number = parse_duration(text)
    except ValueError:
        number = math.nan
    if not number >= 0:
        raise ArgumentTypeError(f"{text!r} is not a number of seconds, or a time such as 10m")
    return number
