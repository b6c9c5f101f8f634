"""From a command line to one command's options. Only that command's module is imported."""

import argparse
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Collection, Sequence
from functools import partial
from importlib import import_module
from typing import Any, NoReturn

from taskpanel import __version__
from taskpanel.cli.arguments import add_config_dir
from taskpanel.cli.commands import COMMANDS
from taskpanel.ledger.finding import config_folder, ledger_ref
from taskpanel.text import clean

_EXAMPLES = """\
examples:
  taskpanel                       follow the agent that works in this folder
  taskpanel --all                 see every agent, and which of them needs you
  taskpanel shop                  watch a list, by its id or its team, agent or project
  taskpanel shop --no-reset       the same, never clearing it (see: taskpanel watch --help)
  taskpanel beside -- claude      open the agent and the panel side by side in tmux
  taskpanel demo                  watch a simulated team
  taskpanel report --since 8h     print what got done
  taskpanel task claim --list auth --owner ci
"""
_OPTIONS_WITH_VALUE = (
    *("--config-dir", "--dir", "--list", "--timeout", "--on-event", "--owner", "--until"),
    *("--since", "--project", "--search", "--run", "--file"),
)


class _Parser(ArgumentParser):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._formatter = options.get("formatter_class", argparse.HelpFormatter)
        # Each new argument makes a formatter, which would load shutil to ask the terminal's width.
        options["formatter_class"] = partial(self._formatter, width=80)
        super().__init__(*arguments, **options)

    def format_usage(self) -> str:
        self.formatter_class = self._formatter
        return super().format_usage()

    def format_help(self) -> str:
        self.formatter_class = self._formatter
        return super().format_help()

    def error(self, message: str) -> NoReturn:
        super().error(clean(message))


def parse(arguments: Sequence[str]) -> Namespace:
    """`run` in the result is the command's function, and `parser` its parser."""
    name, rest = _command_of(list(arguments))
    parser = parser_of(name) if name else _overview()
    if inner := subcommands(parser):
        takes_value = {option for each in inner.values() for option in options_with_value(each)}
        if (at := first_word(rest, takes_value)) is not None:
            rest.insert(0, rest.pop(at))
    options, extra = parser.parse_known_args(rest)
    if extra:
        # argparse would show the usage of the outer command, not of this one.
        options.parser.error(f"unrecognized arguments: {' '.join(extra)}{_hint(options, extra)}")
    if getattr(options, "list", None) is not None and getattr(options, "dir", None) is not None:
        options.parser.error("give a list or --dir, not both")
    return options


def parser_of(name: str) -> ArgumentParser:
    command, stem = COMMANDS[name], name.lstrip("_")
    module = import_module(f"{__package__}.{command.module}")
    parser = _Parser(f"taskpanel {name}", description=command.summary, allow_abbrev=False)
    getattr(module, f"{stem}_arguments")(parser)
    for leaf in subcommands(parser).values() or [parser]:
        add_config_dir(leaf)
        leaf.set_defaults(parser=leaf, run=leaf.get_default("run") or getattr(module, stem))
    return parser


def subcommands(parser: ArgumentParser) -> dict[str, ArgumentParser]:
    found = (a.choices for a in parser._actions if isinstance(a, argparse._SubParsersAction))
    return next(found, {})


def options_with_value(parser: ArgumentParser) -> set[str]:
    return {name for a in parser._actions if a.nargs != 0 for name in a.option_strings}


def first_word(
    arguments: Sequence[str], takes_value: Collection[str] = _OPTIONS_WITH_VALUE
) -> int | None:
    """Where the first argument is that is neither an option nor an option's value."""
    for at, argument in enumerate(arguments):
        if argument == "--":
            break
        if not argument.startswith("-") and not (at and arguments[at - 1] in takes_value):
            return at
    return None


def _command_of(arguments: list[str]) -> tuple[str | None, list[str]]:
    """Options may stand before the command, which is `watch` if there is none."""
    if arguments[:1] == ["help"]:
        arguments = [*arguments[1:], "--help"]
    if arguments[:1] == ["run"] and arguments[1:2] and arguments[1] in COMMANDS:
        return arguments[1], arguments[2:]
    at = first_word(arguments)
    if at is not None and arguments[at] in COMMANDS and not _opens_a_list(arguments, at):
        return arguments.pop(at), arguments
    about_all = [each for each in arguments if each in ("-h", "--help", "--version")]
    return (None, about_all) if about_all else ("watch", arguments)


def _opens_a_list(arguments: list[str], at: int) -> bool:
    """Whether this line opened a list before its first word became a command."""
    if not COMMANDS[arguments[at]].yields_to_list:
        return False
    given = [each.partition("=") for each in arguments]
    folders = [
        value or "".join(arguments[index + 1 : index + 2])
        for index, (option, _, value) in enumerate(given)
        if option == "--config-dir"
    ]
    config = config_folder(folders[-1] if folders else None)
    if not os.path.isdir(ledger_ref(config, arguments[at]).path):
        return False
    known = {name for action in parser_of("watch")._actions for name in action.option_strings}
    return {option for option, _, _ in given if option[:1] == "-"} <= known - {
        "-h",
        "--help",
        "--all",
        "--dir",
    }


def _hint(options: Namespace, extra: list[str]) -> str:
    command = options.parser.prog.removeprefix("taskpanel ")
    if command == "beside":
        return " (put -- before the agent's command)"
    if extra[0].startswith("-"):
        return ""
    if command == "watch":
        return f" ({options.list!r} is not a command: see taskpanel --help)"
    if getattr(options, "blocked_by", None) or getattr(options, "blocks", None):
        return " (join a dependency's ids with commas, as in 1,2)"
    return " (name the list with --list)" if command == "task list" else ""


def _overview() -> ArgumentParser:
    parser = _Parser(
        prog="taskpanel",
        usage="taskpanel [LIST] [options]\n       taskpanel [run] COMMAND ...",
        description="A live panel for coding agents: their tasks, and which of them needs you.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"taskpanel {__version__}")
    listed = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, command in COMMANDS.items():
        if command.summary:
            listed.add_parser(name, help=command.summary)
    return parser
