"""Shell completion. The scripts only ask `taskpanel __complete`, so they never go out of date."""

import re
from argparse import SUPPRESS, ArgumentParser, Namespace
from itertools import pairwise

from taskpanel.cli.commands import COMMANDS
from taskpanel.cli.parser import first_word, options_with_value, parser_of, subcommands
from taskpanel.ledger.finding import config_folder, list_names

# bash 3.2 joins a slice of an array into one word if IFS is changed. It also keeps --list=auth as
# one word, though it replaces only what follows the sign.
_SCRIPTS = {
    "bash": """\
_taskpanel() {
    local found="$(taskpanel __complete -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)"
    COMPREPLY=($found)
    COMPREPLY=("${COMPREPLY[@]#*=}")
}
complete -o default -F _taskpanel taskpanel""",
    "zsh": """\
_taskpanel() {
    local -a found
    found=(${(f)"$(taskpanel __complete -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
    compadd -a found || _files
}
compdef _taskpanel taskpanel""",
    "fish": """\
function __taskpanel_complete
    set -l current (commandline -ct)
    taskpanel __complete -- (commandline -opc)[2..] "$current" 2>/dev/null
end
complete -c taskpanel -f -a '(__taskpanel_complete)'
complete -c taskpanel -l dir -l file -l config-dir -r -F""",
}
# Any other name in that folder is not one that the agent made, and a shell might act on it.
_SAFE_NAME = re.compile("[A-Za-z0-9_-]+")


def completion_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=list(_SCRIPTS))


def completion(options: Namespace) -> None:
    print(_SCRIPTS[options.shell])


def complete_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("words", nargs="*")


def complete(options: Namespace) -> None:
    *before, current = options.words or [""]
    # From 4.0, bash makes three words of --list=auth.
    before, current = [word for word in before if word != "="], current.removeprefix("=")
    option, equals, current = current.rpartition("=")
    for candidate in _candidates([*before, option] if equals else before, current):
        if candidate.startswith(current) and _SAFE_NAME.fullmatch(candidate):
            print(f"{option}{equals}{candidate}")


def _candidates(before: list[str], current: str) -> list[str]:
    if "--" in before:
        return []
    config = dict(pairwise(before)).get("--config-dir")
    last = before[-1] if before else ""
    at = first_word(before)
    has_command = at is not None and before[at] in COMMANDS
    parser = parser_of(before.pop(at or 0) if has_command else "watch")
    if (at := first_word(before)) is not None and before[at] in subcommands(parser):
        parser = subcommands(parser)[before.pop(at)]
    commands = (
        list(subcommands(parser)) if has_command else [n for n, c in COMMANDS.items() if c.summary]
    )
    if last in ("--list", "--from"):
        return list_names(config_folder(config))
    if last in options_with_value(parser):
        return [
            str(c) for a in parser._actions if last in a.option_strings for c in a.choices or ()
        ]
    if current.startswith("-"):
        return [n for a in parser._actions if a.help is not SUPPRESS for n in a.option_strings]
    return [] if first_word(before) is not None else [*commands, *_values(parser, config)]


def _values(parser: ArgumentParser, config: str | None) -> list[str]:
    positionals = {action.dest for action in parser._actions if not action.option_strings}
    if "list" in positionals:
        return list_names(config_folder(config))
    return list(_SCRIPTS) if "shell" in positionals else []
