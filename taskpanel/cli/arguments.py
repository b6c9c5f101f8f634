"""Defines the arguments that several commands share, and reads their values."""

from argparse import SUPPRESS, Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from taskpanel.errors import NotFound
from taskpanel.ledger.finding import LIST_VARIABLE
from taskpanel.settings.loading import check_word, load_settings, settings_path
from taskpanel.settings.model import RULES, Remote, Rule, Settings
from taskpanel.text import parse_duration, short_path

if TYPE_CHECKING:
    from taskpanel.agents.lists.choice import Request

ANY_LIST = "a list's id or its start, or the name of a team, an agent or a project"
LIST_TO_READ = f"{ANY_LIST} (default: ${LIST_VARIABLE}, else this folder's agent's)"
LIST_TO_WRITE = f"a list's whole id or a team's name (default: ${LIST_VARIABLE})"
_PANEL_SETTINGS = (*(n for n, rule in RULES.items() if rule.type is bool and rule.help), "on_event")


class _Switch(Action):
    """A flag with an opposite, such as --no-bell, which can override the settings file."""

    def __call__(
        self, _: ArgumentParser, options: Namespace, __: object, flag: str | None = None
    ) -> None:
        setattr(options, self.dest, flag == self.option_strings[0])


def _opposite(flag: str) -> str:
    return f"--{flag[5:]}" if flag.startswith("--no-") else f"--no-{flag[2:]}"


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
    # `beside` loads this module, and must not pay for the agents' model.
    from taskpanel.agents.lists.requests import request_for

    if options.file is not None and (options.list is not None or options.dir is not None):
        options.parser.error("--file takes the place of LIST and --dir: give only one")
    return request_for(settings, options.list, options.dir, file=options.file)


def add_flags(parser: ArgumentParser, *flags: str) -> None:
    """Adds `--json`, or the flag of a setting. Its default of None leaves the setting as it is."""
    for flag in flags:
        if flag == "--json":
            parser.add_argument(flag, action="store_true", help="print JSON")
        elif (rule := RULES[flag[2:].replace("-", "_")]).type is bool:
            parser.add_argument(flag, _opposite(flag), action=_Switch, nargs=0, help=rule.help)
        else:
            read = partial(_flag_value, rule)
            parser.add_argument(
                flag, type=read, choices=rule.choices, metavar=rule.metavar, help=rule.help
            )


def _flag_value(rule: Rule, text: str) -> object:
    try:
        return rule.checked(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def add_panel_options(parser: ArgumentParser) -> None:
    add_flags(parser, *map(_flag, _PANEL_SETTINGS))


def options_given(options: Namespace, names: Iterable[str] = _PANEL_SETTINGS) -> list[str]:
    """Returns the arguments that would give another command the same values of these options."""
    words = []
    for name in names:
        if isinstance(value := getattr(options, name), bool):
            words.append(_flag(name) if value else _opposite(_flag(name)))
        elif value is not None:
            words.append(f"{_flag(name)}={value}")
    return words


def add_remote(parser: ArgumentParser) -> None:
    about = "also show the agents of this ssh host (may be repeated)"
    parser.add_argument("--remote", action="append", default=[], metavar="HOST", help=about)


def add_remotes(parser: ArgumentParser) -> None:
    """Adds the arguments that choose remotes, for a command that connects to none by default."""
    about = "also ask every remote in the settings"
    parser.add_argument("--remotes", dest="all_remotes", action="store_true", help=about)
    add_remote(parser)


def add_tethered(parser: ArgumentParser) -> None:
    """Adds the flag that another machine's taskpanel passes to us. See remotes/serving.py."""
    parser.add_argument("--tethered", action="store_true", help=SUPPRESS)


def remotes_of(options: Namespace, settings: Settings) -> list[Remote]:
    """Returns the hosts of `--remote`, and with `--remotes` those in the settings.

    A command that does not define `--remotes` always gets those in the settings.
    """
    wants_all = getattr(options, "all_remotes", None)
    known = {remote.name: remote for remote in settings.remotes}
    found = {} if wants_all is False else dict(known)
    for host in options.remote:
        check_word("--remote", host)
        found[host] = known.get(host) or Remote(host, "ssh", host)
    if wants_all and not found:
        raise NotFound(f"--remotes: {short_path(settings_path())} has no [remotes.NAME]")
    return list(found.values())


def settings_of(options: Namespace) -> Settings:
    return load_settings(vars(options))


def seconds(text: str) -> float:
    with suppress(ValueError):
        if (number := parse_duration(text)) >= 0:
            return number
    raise ArgumentTypeError(f"{text!r} is not a number of seconds, or a time such as 10m")
