"""Holds the table of commands, and parses a command line.

The module of the command NAME has a function `NAME(options)` that runs it, and usually one called
`NAME_arguments(parser)`. Only the module of the command that is named is imported.
"""

import argparse
from argparse import ArgumentParser, Namespace
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple, NoReturn

from taskpanel import __version__
from taskpanel.ledger.finding import HOME_VARIABLE, USUAL_HOME
from taskpanel.text import clean


class CliCommand(NamedTuple):
    module: str
    summary: str | None
    """A command with no summary is hidden from the help and from completion."""


GROUPS = {
    "watch your agents": {
        "watch": CliCommand("watch", "show a list live (the default)"),
        "beside": CliCommand("beside", "run an agent with the panel beside it, in tmux"),
        "agents": CliCommand("agents", "print every running agent and its state"),
        "next": CliCommand("next", "go to the tmux pane of the agent that needs you most"),
        "demo": CliCommand("watch", "watch a simulated team"),
    },
    "see what got done": {
        "report": CliCommand("report", "print what got done, as Markdown"),
        "diff": CliCommand("diff", "print the changes that an agent made to files"),
        "history": CliCommand("history", "print past runs"),
        "restore": CliCommand("history", "put a past run's missing tasks back"),
    },
    "read and edit lists": {
        "show": CliCommand("lists", "print a list once"),
        "lists": CliCommand("lists", "print every list that has tasks"),
        "task": CliCommand("tasks", "add, change, claim or import tasks"),
    },
    "for scripts and status bars": {
        "status": CliCommand("status", "print one line, for a status bar"),
        "wait": CliCommand("following", "wait until a list is complete, or for its agent"),
        "events": CliCommand("following", "print a line of JSON for each change"),
    },
    "set up": {
        "doctor": CliCommand("doctor", "check the set-up and say what to do about each fault"),
        "completion": CliCommand("completion", "print a shell's completion script"),
        "mcp": CliCommand("tasks", "serve a list to any agent, over MCP"),
        "hook": CliCommand("hook", "tell Claude Code of your edits, as one of its hooks"),
    },
}
"""The commands under each heading of `--help`."""
_HIDDEN = {"__complete": CliCommand("completion", None), "__launch": CliCommand("beside", None)}
COMMANDS = {name: each for group in (*GROUPS.values(), _HIDDEN) for name, each in group.items()}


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
    *("--since", "--project", "--search", "--run", "--task", "--session", "--file"),
    *("--remote", "--agent", "--pane-size", "--pane-side"),
)


class Parser(ArgumentParser):
    """A parser that remembers its subcommands."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self.subcommands: Mapping[str, Parser] = {}
        # Each new argument makes a formatter, which would load shutil to ask the terminal's width.
        self._formatter = options.get("formatter_class", argparse.HelpFormatter)
        options["formatter_class"] = partial(self._formatter, width=80)
        super().__init__(*arguments, **options)

    def format_usage(self) -> str:
        self.formatter_class = self._formatter
        return super().format_usage()

    def format_help(self) -> str:
        self.formatter_class = self._formatter
        return super().format_help()

    def add_subparsers(self, **options: Any) -> Any:
        action = super().add_subparsers(**options)
        self.subcommands = action.choices
        return action

    def error(self, message: str) -> NoReturn:
        # A command may define `on_usage_error`, to end with another status than argparse's 2.
        if handle := self.get_default("on_usage_error"):
            handle(message)
        super().error(clean(message))


def parse(arguments: Sequence[str]) -> Namespace:
    """Returns the options, with the command's function as `run` and its parser as `parser`."""
    name, rest = _command_of(list(arguments))
    parser = parser_of(name) if name else _overview()
    if inner := parser.subcommands:
        actions = [action for each in inner.values() for action in each._actions]
        takes_value = {flag for each in actions if each.nargs != 0 for flag in each.option_strings}
        if (at := first_word(rest, takes_value)) is not None:
            rest.insert(0, rest.pop(at))
    options, extra = parser.parse_known_args(rest)
    if extra:
        # argparse would show the usage of the outer command, not of this one.
        options.parser.error(f"unrecognized arguments: {' '.join(extra)}{_hint(options, extra)}")
    if getattr(options, "list", None) is not None and getattr(options, "dir", None) is not None:
        options.parser.error("give a list or --dir, not both")
    return options


def parser_of(name: str) -> Parser:
    command, stem = COMMANDS[name], name.lstrip("_")
    module = import_module(f"{__package__}.{command.module}")
    parser = Parser(f"taskpanel {name}", description=command.summary, allow_abbrev=False)
    if add_arguments := getattr(module, f"{stem}_arguments", None):
        add_arguments(parser)
    where = f"Claude Code's folder (default: ${HOME_VARIABLE}, else {USUAL_HOME})"
    for leaf in parser.subcommands.values() or [parser]:
        leaf.add_argument("--config-dir", metavar="PATH", help=where)
        leaf.set_defaults(parser=leaf, run=leaf.get_default("run") or getattr(module, stem))
    return parser


def first_word(
    arguments: Sequence[str], takes_value: Collection[str] = _OPTIONS_WITH_VALUE
) -> int | None:
    """Finds the index of the first argument that is neither an option nor an option's value."""
    for at, argument in enumerate(arguments):
        if argument == "--":
            break
        if not argument.startswith("-") and not (at and arguments[at - 1] in takes_value):
            return at
    return None


def _command_of(arguments: list[str]) -> tuple[str | None, list[str]]:
    """Returns the command's name, which may follow options, and the other arguments.

    The default is `watch`. The name is None for the program's own `--help` or `--version`.
    """
    if arguments[:1] == ["help"]:
        arguments = [*arguments[1:], "--help"]
    at = first_word(arguments)
    if at is not None and arguments[at] in COMMANDS:
        return arguments.pop(at), arguments
    about_all = [each for each in arguments if each in ("-h", "--help", "--version")]
    return (None, about_all) if about_all else ("watch", arguments)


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


def _overview() -> Parser:
    """Builds the parser that answers `taskpanel --help` and `taskpanel --version`."""
    sections = ["A live panel for coding agents: their tasks, and which of them needs you."]
    for heading, commands in GROUPS.items():
        rows = (f"  {name:<12}{command.summary}" for name, command in commands.items())
        sections.append("\n".join([f"{heading}:", *rows]))
    parser = Parser(
        prog="taskpanel",
        usage="taskpanel [LIST] [options]\n       taskpanel COMMAND ...",
        description="\n\n".join(sections),
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"taskpanel {__version__}")
    return parser
