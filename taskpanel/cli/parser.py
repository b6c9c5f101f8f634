"""Every command and flag."""

import argparse
import math
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Callable, Sequence

from taskpanel import __version__

_EXAMPLES = """\
examples:
  taskpanel                       follow the agent that works in this folder
  taskpanel auth                  watch a list, by id, team name or the start of an id
  taskpanel auth --no-reset       the same, never clearing it (see: taskpanel watch --help)
  taskpanel beside -- claude      open the agent and the panel side by side in tmux
  taskpanel demo                  watch a simulated team
  taskpanel show auth --json      print the list once
  taskpanel task claim --list auth --owner ci
"""
_ANY_LIST = "a list's id, a team's name or the start of an id"
_LIST_TO_READ = f"{_ANY_LIST} (default: $CLAUDE_CODE_TASK_LIST_ID, else this folder's agent's)"
_LIST_TO_WRITE = "a list's whole id or a team's name (default: $CLAUDE_CODE_TASK_LIST_ID)"
_OPTIONS_WITH_VALUE = ("--config-dir", "--dir", "--list", "--timeout")
STATUSES = ("pending", "in_progress", "completed")
PANEL_FLAGS = {
    "--no-reset": "never clear a finished list",
    "--read-only": "never write under the agent's folders",
    "--no-history": "record nothing, and so never clear a list",
    "--bell": "ring the terminal when the list completes",
    "--ascii": "draw with ASCII only",
}

AddCommand = Callable[..., ArgumentParser]


def parse(arguments: Sequence[str]) -> Namespace:
    parser = build()
    options, extra = parser.parse_known_args(_command_first(parser, list(arguments)))
    if extra:
        # argparse would show the usage of the whole program, not of this command.
        options.parser.error(f"unrecognized arguments: {' '.join(extra)}{_hint(options, extra)}")
    if getattr(options, "list", None) is not None and getattr(options, "dir", None) is not None:
        options.parser.error("give a list or --dir, not both")
    return options


def _hint(options: Namespace, extra: list[str]) -> str:
    if options.run.startswith("beside:"):
        return " (put -- before the agent's command)"
    if extra[0].startswith("-"):
        return ""
    if options.run == "watch:watch":
        return f" ({options.list!r} is not a command: see taskpanel --help)"
    return " (name the list with --list)" if options.run == "tasks:run_list" else ""


def subcommands(parser: ArgumentParser) -> dict[str, ArgumentParser]:
    found = (a.choices for a in parser._actions if isinstance(a, argparse._SubParsersAction))
    return next(found, {})


def first_word(arguments: Sequence[str]) -> int | None:
    """Where the first argument is that is neither an option nor an option's value."""
    for at, argument in enumerate(arguments):
        if argument == "--":
            break
        if not argument.startswith("-") and not (at and arguments[at - 1] in _OPTIONS_WITH_VALUE):
            return at
    return None


def _command_first(parser: ArgumentParser, arguments: list[str]) -> list[str]:
    """Lets options stand before the command, and makes `watch` the command if there is none."""
    if arguments[:1] == ["help"]:
        arguments = [*arguments[1:], "--help"]
    words = []
    while (at := first_word(arguments)) is not None and arguments[at] in subcommands(parser):
        words.append(arguments.pop(at))
        parser = subcommands(parser)[words[-1]]
    if words:
        return [*words, *arguments]
    about_all = [each for each in arguments if each in ("-h", "--help", "--version")]
    return about_all or ["watch", *arguments]


def build() -> ArgumentParser:
    parser = ArgumentParser(
        prog="taskpanel",
        usage="taskpanel [LIST] [options]\n       taskpanel COMMAND ...",
        description="A live panel for a coding agent's task list.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"taskpanel {__version__}")
    add = _commands_of(parser, "taskpanel")
    _add_panel_commands(add)
    _add_printing_commands(add)
    _add_task_commands(_commands_of(add("task", "the agent's task tools", None), "taskpanel task"))
    add("doctor", "check the set-up and say what to do about each fault", "doctor:doctor")
    completion = add("completion", "print a shell's completion script", "completion:script")
    completion.add_argument("shell", choices=["bash", "zsh", "fish"])
    add("__complete", None, "completion:complete").add_argument("words", nargs="*")
    add("__launch", None, "beside:launch").add_argument("file")
    return parser


def _commands_of(parent: ArgumentParser, prog: str) -> AddCommand:
    commands = parent.add_subparsers(title="commands", metavar="COMMAND", required=True, prog=prog)

    def add(name: str, summary: str | None, run: str | None) -> ArgumentParser:
        if summary is None:
            parser = commands.add_parser(name)
        else:
            parser = commands.add_parser(
                name, help=summary, description=summary, allow_abbrev=False
            )
        if run:
            parser.set_defaults(run=run, parser=parser)
            where = "the agent's folder (default: $CLAUDE_CONFIG_DIR, else ~/.claude)"
            parser.add_argument("--config-dir", metavar="PATH", help=where)
        return parser

    return add


def _with_list(
    parser: ArgumentParser, name: str = "list", about: str = _LIST_TO_READ
) -> ArgumentParser:
    parser.add_argument(name, nargs="?" if name == "list" else None, metavar="LIST", help=about)
    parser.add_argument("--dir", metavar="PATH", help="a list's folder, in place of LIST")
    return parser


def _with_flags(parser: ArgumentParser, *flags: str) -> ArgumentParser:
    meanings = PANEL_FLAGS | {"--json": "print JSON"}
    for flag in flags:
        parser.add_argument(flag, action="store_true", help=meanings[flag])
    return parser


def _add_panel_commands(add: AddCommand) -> None:
    watch = _with_list(add("watch", "show a list live (the default)", "watch:watch"))
    _with_flags(watch, *PANEL_FLAGS, "--json")
    watch.add_argument("--until-pid", type=int, help=SUPPRESS)
    beside = add("beside", "run an agent with the panel beside it, in tmux", "beside:beside")
    beside.usage = "taskpanel beside [--list LIST] [options] -- COMMAND..."
    beside.add_argument("--list", metavar="LIST", help="the list to give the agent (default: new)")
    beside.add_argument(
        "command", nargs="+", metavar="COMMAND", help="the agent's command, after --"
    )
    _with_flags(beside, *PANEL_FLAGS)
    _with_flags(add("demo", "watch a simulated team", "watch:demo"), "--ascii", "--bell")


def _add_printing_commands(add: AddCommand) -> None:
    _with_flags(_with_list(add("show", "print a list once", "show:show")), "--json", "--ascii")
    status = _with_list(add("status", "print one line, for a status bar", "status:status"))
    status.add_argument("--tmux", action="store_true", help="escape it for tmux's status bar")
    status.add_argument(
        "--status-line",
        action="store_true",
        help="for Claude Code's status line: show the list of the session named on stdin",
    )
    wait = _with_list(add("wait", "wait until a list is complete", "wait:wait"))
    wait.add_argument("--timeout", type=_seconds, metavar="S", help="give up after S seconds")
    wait.epilog = "Exits 0 when complete, 3 if unfinished tasks vanish, and 124 on a timeout."
    _with_flags(add("lists", "print every list that has tasks", "lists:lists"), "--json")
    history = add("history", "print past runs", "history:history")
    _with_flags(_with_list(history, about=f"{_ANY_LIST} (default: all)"), "--ascii")
    form = history.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON")
    form.add_argument("--markdown", action="store_true", help="print Markdown")
    form.add_argument("--clear", action="store_true", help="forget every run of every list")
    restore = add("restore", "put a past run's missing tasks back", "history:restore")
    restore.add_argument("run_id", type=int, metavar="RUN", help="its number in `history`")
    _with_flags(restore, "--json")


def _add_task_commands(add: AddCommand) -> None:
    def command(name: str, summary: str, about_list: str = _LIST_TO_WRITE) -> ArgumentParser:
        parser = _with_list(add(name, summary, f"tasks:run_{name}"), "--list", about_list)
        return _with_flags(parser, "--json")

    create = command("create", "add a task and print its id")
    create.add_argument("subject", metavar="SUBJECT")
    get = _with_flags(command("get", "print one task", _LIST_TO_READ), "--ascii")
    update = command("update", "change only the given fields of a task")
    update.add_argument("--subject", metavar="TEXT")
    update.add_argument("--status", choices=STATUSES)
    listing = _with_flags(command("list", "print the tasks", _LIST_TO_READ), "--ascii")
    listing.add_argument("--ready", action="store_true", help="only those that can start now")
    claim = command("claim", "take and start a task, and print its id")
    claim.add_argument("id", nargs="?", metavar="ID", help="default: the first that is ready")
    claim.add_argument("--owner", required=True, metavar="NAME")
    delete = command("delete", "save a task to history and delete it")
    delete.add_argument("--no-history", action="store_true", help="do not save it")
    for parser in (get, update, delete):
        parser.add_argument("id", metavar="ID")
    for parser in (create, update):
        parser.add_argument("--description", metavar="TEXT")
        parser.add_argument("--active-form", metavar="TEXT", help="what to show while it runs")
        parser.add_argument("--owner", metavar="NAME", help="'' releases it")
        parser.add_argument("--metadata", metavar="JSON", help="keys to merge; null removes one")
        for flag, meaning in (("--blocked-by", "it waits on"), ("--blocks", "wait on it")):
            about = f"add tasks that {meaning}, such as 2,5"
            parser.add_argument(
                flag, type=_ids, action="extend", default=[], metavar="IDS", help=about
            )


def _ids(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not seconds >= 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds")
    return seconds
