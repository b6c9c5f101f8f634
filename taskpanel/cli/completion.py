"""Shell completion.

Each shell's script only calls `taskpanel __complete`, so an installed script never goes out of
date. That command picks the parser, and argcomplete finds the candidates in it.
"""

import re
import shlex
from argparse import Action, ArgumentParser, Namespace
from itertools import count, pairwise, takewhile

from argcomplete import CompletionFinder

from taskpanel.cli.parser import COMMANDS, first_word, parser_of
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
# The agent makes no list with any other character, and a shell might act on one.
_SAFE_NAME = re.compile("[A-Za-z0-9_-]+")


def completion_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=list(_SCRIPTS))


def completion(options: Namespace) -> None:
    print(_SCRIPTS[options.shell])


def complete_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("words", nargs="*")


def complete(options: Namespace) -> None:
    """Prints the candidates for the last word. Users' installed scripts rely on this output."""
    *before, current = options.words or [""]
    # From 4.0, bash makes three words of --list=auth.
    before, current = [word for word in before if word != "="], current.removeprefix("=")
    option, equals, current = current.rpartition("=")
    for candidate in _candidates([*before, option] if equals else before, current):
        if candidate.startswith(current) and _SAFE_NAME.fullmatch(candidate):
            print(f"{option}{equals}{candidate}")


def _candidates(before: list[str], current: str) -> list[str]:
    if "--" in before or not re.fullmatch("[A-Za-z0-9_-]*", current):
        return []
    at = first_word([*before, ""])
    name, commands = "watch", []
    if at == len(before):
        commands = [each for each, command in COMMANDS.items() if command.summary]
    elif at is not None and before[at] in COMMANDS:
        name = before.pop(at)
    config = config_folder(dict(pairwise(before)).get("--config-dir"))

    def ledgers(*, action: Action, **_: object) -> list[str]:
        # The shell itself offers paths.
        return list_names(config) if action.metavar == "LIST" else []

    finder = CompletionFinder(parser_of(name), always_complete_options=False, append_space=False)
    finder.default_completer = ledgers  # type: ignore[assignment]
    # This is argcomplete's interface for readline. It gives one whole line at a time.
    start = shlex.join(before) + " "
    lines = takewhile(bool, (finder.rl_complete(start + current, index) for index in count()))
    return [*commands, *(line.removeprefix(start) for line in lines if line)]
