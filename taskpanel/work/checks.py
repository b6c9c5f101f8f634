"""Finds the checks in a command that ran, and the result of each.

The exit status counts only where it is provably the check's own. Otherwise only the runner's own
output counts. A false `passed` is the worst answer, so every doubt gives `unclear`.
"""

import os
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple

from taskpanel.agents.events import CommandRan
from taskpanel.text import without_colours
from taskpanel.work.runners import RUNNERS, Check, Runner, check_of, may_hold_check
from taskpanel.work.shell import Command, Words, commands_of

Result = Literal["passed", "failed", "unclear"]
_View = Literal["whole", "end", "start", "lines", "altered", "nothing"]
"""How much of a check's output is left after its pipes and redirects.

Altered lines can still tell of a failure, but they prove no pass.
"""

# The shell, a wrapper or a package manager says that it could not start something.
_NOT_STARTED = (
    r".{0,200}?(?:: (?:command )?not found$|command not found: |\bcd:(?:\d+:)? "
    r"|(?:sh|source): .{0,200}No such file or directory$|: No module named \w+$"
    r"|Missing script: |No rule to make target|No targets specified|Failed to spawn: "
    r"|(?:service|[Cc]ontainer) \S+ is not running|No such container: |to the Docker daemon)"
)
# A runner says that it found nothing to check, or skipped all of it.
_NOTHING_CHECKED = (
    r"Ran 0 tests in |Ran (\d+) tests? in .*\n\nOK \(skipped=\1\)$|[#ℹ] pass 0\n[#ℹ] fail 0$"
    r"|No tests (?:were )?found|No test files found|  0 passing \(|0 runs, 0 assertions"
    r"|0 examples, 0 failures$| *Tests:? +(?:\d+ (?:skipped|todo)[,| ]+)+(?:\d+ total|\(\d+\))$"
    r"|(?:=+ )?(?:no tests ran|[\d/]+ tests? collected.*"
    r"|(?:\d+ (?:skipped|deselected|xfailed|warnings?)(?:, )?)+) in \d[\d.]*s"
    r"|warning: No Python files found|No projects matched the filters"
    r"|g?make: (?:Nothing to be done for )?[`'](?:tests?|check|lint)'"
)
# These runners report each part of a project by itself, and some parts have nothing to check.
_EMPTY_PART = (
    r"test result: ok\. 0 passed|(?:ok|\?) +\t.*\[no test|No test matches the given "
    r"|\[INFO\] (?:No tests to run|Tests are skipped)|.*\(no files to check\)Skipped$"
)
_TESTED_PART = (
    r"test result: ok\. [1-9]|ok  \t(?!.*\[no test)|Passed! "
    r"|(?:\[\w+\] )?Tests run: [1-9]|.*\.Passed$"
)
_IGNORED_ERROR = r"g?make(?:\[\d+\])?: \[.*\] Error \d+ \(ignored\)$"
# A package manager prints each script that it runs: npm after its name, and the others after `$`.
_SCRIPT = r"(?:> (?:\S++ )?(\S++).*\n>|\$) (.+)"
# The word after one of these is no name of a test.
_WITH_VALUE = r"-[CFjp]|--(?:package|exclude|features|manifest-path|profile|target|test-threads)"
# These rarely fail, and say so when they do.
_RELIABLE = ("cd", "pushd", "popd", "echo", "printf", "set", "source", ".", ":", "true", "sleep")
_LINE_FILTERS = ("head", "tail", "cat", "tee")
# These can print an old log, which would pass for the runner's output.
_PRINTERS = ("cat", "head", "tail", "grep", "rg", "sed", "awk", "less", "gh", "curl", "docker")
_SOURCE_FILE = r"\S+\.(?:py|[cm]?[jt]sx?|rs|go|java|kt|cs|rb|c|h|cpp|toml)"
# These options change how a check reports, and not what it checks.
_COSMETIC = r"-[qvxs]+|-r[a-zA-Z]|--(?:quiet|verbose|silent|no-header|(?:no-)?color|tb|pretty)\b.*"
# With these, a run goes on after a failure, so that its last summary may be of another part.
_SEVERAL_PARTS = ("-r", "--recursive", "--workspaces", "-ws", "--filter", "-F")
# With these, a runner writes its report to a file, or not at all.
_REPORT_FILE = r"-o|-q+|--output-file\b.*|--outputFile\b.*"
# A runner's output may begin or end with this many empty lines, which a vendor may have trimmed.
_EMPTY_LINES = 3


class CheckRun(NamedTuple):
    name: str
    identity: Words
    """The folder, name and arguments, equal for two runs of a check. Only a hash may be stored."""
    result: Result
    places: Words
    """The folder in which it ran, and the file that it checked if it was given a whole path."""


class _Found(NamedTuple):
    command: Command
    check: Check


def checks_in(ran: CommandRan, own_checks: Sequence[str] = (), cwd: str = "") -> list[CheckRun]:
    """Returns each test, build or lint that the shell command ran, with its result.

    `own_checks` are further commands that the user counts as checks. `cwd` is used if the event
    names no folder.
    """
    found, others = _parsed(ran.command, tuple(own_checks))
    if not found:
        return []
    ran = ran._replace(output=without_colours(ran.output).replace("\r\n", "\n"))
    results = [_result(each, found, others, ran) for each in found]
    if ran.exit_code:
        _blame(results, found, others, ran)
    runs = []
    for (command, check), result in zip(found, results, strict=True):
        folder = os.path.normpath(os.path.join(ran.cwd or cwd, command.folder))
        arguments = [os.path.normpath(a) for a in check.arguments if not re.fullmatch(_COSMETIC, a)]
        sources = [each for each in arguments if re.fullmatch(_SOURCE_FILE, each)]
        # A path in a container says nothing of where the file is on this machine.
        is_located = all(map(os.path.isabs, sources)) and "docker" not in command.words[0]
        places = (folder, *sources[:1]) if is_located else (folder,)
        runs.append(CheckRun(check.name, (folder, check.name, *arguments), result, places))
        if result == "failed" and command.must_pass and check.runner:
            # The rest of its `&&` chain did not run.
            break
    return runs


@lru_cache(maxsize=256)
def _parsed(script: str, own_checks: Words) -> tuple[Sequence[_Found], Sequence[Command]]:
    """Returns the script's checks and its other commands, or neither if it can have no check."""
    found: list[_Found] = []
    others: list[Command] = []
    is_stashed = False
    for command in commands_of(script) if may_hold_check(script, own_checks) else ():
        last = found[-1].command if found else None
        if command.words[:2] == ("git", "stash"):
            is_stashed = {"pop", "apply", "list", "show", "drop"}.isdisjoint(command.words)
        # While the edits are stashed, a check says nothing of them.
        if not is_stashed and (check := check_of(command.words, own_checks)):
            found.append(_Found(command, check))
        elif last and _prints_log_of(command, last, others):
            shown = last._replace(stdout=None, filters=(command.words[:-1], *command.filters))
            found[-1] = found[-1]._replace(command=shown)
            others.append(command._replace(is_filter=True))
        else:
            others.append(command)
    return found, others


def _prints_log_of(command: Command, check: Command, others: Sequence[Command]) -> bool:
    """Whether the command prints the check's log, like `tail` in `pytest > log; tail log`."""
    is_fresh = check.must_run and not check.filters and check.folder == command.folder
    is_fresh = is_fresh and all(each.stdout != check.stdout for each in others)
    is_log = check.stdout not in (None, "", "/dev/null") and command.words[-1] == check.stdout
    return is_fresh and is_log and command.stdout is None and command.words[0] in _LINE_FILTERS


def _result(
    this: _Found, found: Sequence[_Found], others: Sequence[Command], ran: CommandRan
) -> Result:
    """Returns "passed", "failed" or "unclear" for one of the checks `found` in a script.

    An exit status of 0 decides if it must be the check's own. Otherwise the output decides.
    """
    view, output = _view(this.command, ran), ran.output
    siblings = [each for each in found if each is not this]
    runners = _runners(this.check, siblings)
    has_failure = view != "nothing" and bool(_find("|".join(r.failed for r in runners), output))
    if ran.exit_code == 0 and this.command.must_pass and not _hides_status(this.check, output):
        # A project can be set up to exit with 0 although something has failed.
        is_swallowed = has_failure and all(each.command.must_pass for each in siblings)
        return "unclear" if is_swallowed or _checked_nothing(this.check, output, view) else "passed"
    if view == "nothing" or any(_may_imitate(each, runners) for each in others):
        return "unclear"
    rivals = [each for each in siblings if _may_print_as(each.check, this.check)]
    if view == "altered":
        return "failed" if has_failure and not rivals else "unclear"
    if has_failure:
        # Among checks that print alike, the output does not say which one failed.
        has_suspect = any(ran.exit_code or not each.command.must_pass for each in rivals)
        has_pass = any(_find(r.passed, output) for r in runners)
        return "unclear" if has_suspect and has_pass else "failed"
    if (
        this.command.is_repeated
        or ran.exit_code is None
        or _checked_nothing(this.check, output, view)
    ):
        return "unclear"
    is_passed = _has_passing_summary(this, runners, view, output, len(rivals))
    if is_passed and _find(_NOT_STARTED, output):
        return "unclear"
    return "passed" if is_passed or _passed_silently(this, others, view, ran) else "unclear"


def _hides_status(check: Check, output: str) -> bool:
    """Whether the output shows that this script or target exits with 0 whatever happens."""
    if check.runner:
        return False
    scripts = [found.groups("") for found in _find(_SCRIPT, output)]
    # These only prepare or tidy up, so they may well echo or ignore an error.
    chores = {"clean", *(when + name for name, _ in scripts for when in ("pre", "post"))}
    is_hidden = any(_proves_nothing(script) for name, script in scripts if name not in chores)
    return is_hidden or bool(_find(_IGNORED_ERROR, output))


@lru_cache(maxsize=64)
def _proves_nothing(script: str) -> bool:
    """Whether a script can exit with 0 with no check passed, as `echo todo` or `jest || true`."""
    commands = [e for e in commands_of(script) if e.words[0] not in (*_RELIABLE, *_LINE_FILTERS)]
    checks = [each for each in commands if check_of(each.words)]
    return not (any(e.must_pass for e in commands) and all(e.must_pass for e in checks))


def _checked_nothing(check: Check, output: str, view: _View) -> bool:
    if _find(_NOTHING_CHECKED, output):
        return True
    if check.name.startswith("pnpm ") and view == "whole" and not output.strip():
        # It passes over the packages that have no such script, and says nothing.
        return not set(_SEVERAL_PARTS).isdisjoint(check.arguments)
    if check.runner and "test" not in check.name:
        return False
    # A part that was cut off may have had tests, but a mistyped name leaves every part empty.
    pairs = pairwise(("", *check.arguments))
    operands = sum(not (b.startswith("-") or re.fullmatch(_WITH_VALUE, a)) for a, b in pairs)
    # The first operand of `make` or `npm` is the target.
    may_name_test = operands > (0 if check.runner else 1)
    is_empty = bool(_find(_EMPTY_PART, output)) and not _find(_TESTED_PART, output)
    return is_empty and (view == "whole" or may_name_test)


def _blame(
    results: list[Result], found: Sequence[_Found], others: Sequence[Command], ran: CommandRan
) -> None:
    """Changes `results`, one for each check in `found`, to fit a nonzero exit status.

    A check is marked as failed only if no other command can have caused the status. If only checks
    can have, but we cannot tell which, they become unclear.
    """
    suspects = [index for index, each in enumerate(found) if each.command.can_fail]
    if any(results[index] == "failed" for index in suspects):
        return
    open_suspects = [index for index in suspects if results[index] == "unclear"] or suspects
    # 124 is the status of `timeout`, and those above it are of the shell and of signals.
    is_own = (
        0 < (ran.exit_code or 0) < 124
        and len(open_suspects) == 1
        and found[open_suspects[0]].command.must_pass
        and not any(each.can_fail and not _is_reliable(each) for each in others)
        and not (_find(_NOT_STARTED, ran.output) or _find(_NOTHING_CHECKED, ran.output))
    )
    if is_own:
        results[open_suspects[0]] = "failed"
    elif not any(each.can_fail and not _is_reliable(each) for each in others):
        # A runner can print a passing summary and still fail, as for too little coverage.
        for index in open_suspects:
            results[index] = "unclear"


def _is_reliable(command: Command) -> bool:
    # `head` can end a check early by closing its pipe.
    is_plain_filter = command.is_filter and command.words[0] in ("tail", "cat", "tee")
    return is_plain_filter or (command.words[0] in _RELIABLE and not command.hides_errors)


def _runners(check: Check, siblings: Sequence[_Found]) -> Sequence[Runner]:
    """Returns the runners whose output patterns apply to this check.

    For a script that may run anything, these are all but those that a sibling check runs directly.
    """
    if check.runner:
        return [RUNNERS[check.runner]]
    taken = {each.check.runner for each in siblings}
    return [runner for name, runner in RUNNERS.items() if name not in taken]


def _find(pattern: str, text: str) -> list[re.Match[str]]:
    """Finds the lines that begin with `pattern`.

    It searches for a line break, which is far quicker than a search for `^`.
    """
    return list(re.finditer(f"(?m)\n(?:{pattern})", f"\n{text}")) if pattern else []


def _may_print_as(other: Check, check: Check) -> bool:
    return other.runner in (check.runner, None)


def _may_imitate(command: Command, runners: Sequence[Runner]) -> bool:
    """Whether a command that is no check may have printed what looks like a runner's report."""
    program, *arguments = command.words
    if command.is_filter or command.stdout is not None:
        return False
    if program in ("echo", "printf"):
        text = " ".join(word for word in arguments if word not in ("-e", "-n"))
        is_variable = re.search(r"\$(?!\?|\{PIPESTATUS)|`|\\n|%s", text) is not None
        return is_variable or any(_find(r.passed, text) or _find(r.failed, text) for r in runners)
    if program in ("cat", "head", "tail", "grep", "rg", "sed"):
        files = [word for word in arguments if "." in word]
        if files and all(re.fullmatch(_SOURCE_FILE, name) for name in files):
            return False
    return program in _PRINTERS


def _view(command: Command, ran: CommandRan) -> _View:
    if command.stdout is not None:
        return "nothing"
    view: _View = "lines" if ran.is_output_cut else "whole"
    for words in command.filters:
        program = words[0] if words else ""
        if program in ("head", "tail"):
            part: _View = "start" if program == "head" else "end"
            limit = _line_limit(words)
            if limit is None:
                return "altered"
            if ran.output.strip("\n").count("\n") + 1 + _EMPTY_LINES >= limit:
                view = part if view in ("whole", part) else "lines"
        elif program in ("grep", "egrep", "rg"):
            if any(re.fullmatch(r"-[a-zA-Z]*[or][a-zA-Z]*|--only.*", word) for word in words):
                return "altered"
            view = "lines"
        elif program != "tee" and words != ("cat",):
            return "altered"
    return view


def _line_limit(words: Words) -> int | None:
    """Returns how many lines `head` or `tail` keeps, or None if it does something else."""
    options = " ".join(words[1:]) or "-10"
    found = re.fullmatch(r"(?:-|-n ?|--lines[= ])(\d{1,9})", options)
    return int(found[1]) if found else None


def _has_passing_summary(
    this: _Found, runners: Sequence[Runner], view: _View, output: str, rivals: int
) -> bool:
    check, command = this.check, this.command
    sees_end = view in ("whole", "end") and not command.hides_errors
    if view != "whole" and not set(_SEVERAL_PARTS).isdisjoint(check.arguments):
        return False
    for runner in runners:
        summaries = _find(runner.passed, output)
        if len(summaries) <= rivals:
            continue
        # With -s, what the tests print comes first, and it may hold another run's summary.
        if check.runner and not runner.needs_end and "-s" not in check.arguments:
            return True
        # A script may go on to another step, and `timeout` may stop a run between two parts.
        rest = summaries[-1].string[summaries[-1].end() :].splitlines()
        trailer = rf"\s*$|make.*: Leaving directory|Done in |{runner.trailer or '$'}"
        is_last = all(re.match(trailer, line) for line in rest)
        if sees_end and is_last and not rivals and not check.has_timeout:
            return True
    return False


def _passed_silently(this: _Found, others: Sequence[Command], view: _View, ran: CommandRan) -> bool:
    """Whether the check passed by printing nothing, as `tsc` and some other runners do."""
    command, check = this
    if not command.must_run or command.hides_errors or check.has_timeout or ran.exit_code != 0:
        return False
    echoed = {_echoed(each) for each in others}
    lines = [line for line in ran.output.splitlines() if line.strip() and line not in echoed]
    if check.runner is None and len(lines) == 2 and all(line[:2] == "> " for line in lines):
        # npm and pnpm print the name of the script, and then its command.
        inner = _parsed(lines[1][2:], ())
        if len(inner[0]) != 1 or inner[1] or inner[0][0].command != Command(inner[0][0][0].words):
            return False
        check, lines = inner[0][0].check, []
    is_compiler = check.runner in ("go build", "cc")
    if not is_compiler and any(re.fullmatch(_REPORT_FILE, word) for word in check.arguments):
        return False
    is_silent = check.runner is not None and RUNNERS[check.runner].is_silent
    return is_silent and view == "whole" and not lines and not check.has_timeout


def _echoed(command: Command) -> str:
    """Returns what an `echo` prints if `$?` is 0.

    It returns "" for any other command, and for an `echo` that a successful script may skip.
    """
    if command.words[0] != "echo" or not command.must_run:
        return ""
    return re.sub(r"\$\?|\$\{PIPESTATUS\[0\]\}", "0", " ".join(command.words[1:]))
