"""Finds the checks that a script ran, and the result of each.

A runner's own report shows that it ran, whatever started it. An exit status counts only where it is
provably the check's own. A false `passed` is the worst answer, so every doubt gives `unclear`.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from taskpanel.agents.events import CommandRan
from taskpanel.work.commands import Check, check_of, effect_of
from taskpanel.work.records import Result, Tests
from taskpanel.work.runners import RUNNERS, Report, reports_in
from taskpanel.work.shell import STATUS_VARIABLE, Command, Words, commands_of

_View = Literal["whole", "end", "failures", "lines", "altered", "nothing"]
"""How much of a check's output is left after its pipes and redirects.

"failures" is what `grep FAIL` leaves, which for some runners is as good as the end.
Altered lines can still show a failure, but they prove no pass.
"""

# The shell, a wrapper, a package manager or a sandbox says that it could not start something.
_NOT_STARTED = (
    r"(?m)(?::|=) not found$|command not found|\bcd:(?:\d+:)? |no matches found: |not recognized as"
    r"|(?:sh|source): .{0,200}No such file or directory$|: No module named \w+$|Failed to spawn: "
    r"|Missing script: |Script not found|No rule to make target|No targets specified|no task "
    r"| is not running|No such container: |to the Docker daemon|^bwrap: |^sandbox-exec: "
    r"|[Oo]peration not permitted|[Pp]ermission denied|[Rr]ead-only file system"
)
# The shell names itself when it gives up on a script, and says when a signal has ended a command.
_SHELL_COMPLAINT = rf"{_NOT_STARTED}|^(?:\(eval\)|\S*sh):|Killed|Terminated|Abort|Segmentation"
_NO_SUCH_SCRIPT = r'(?:Missing script:|Script not found|no task) "?{}(?![\w:-])'
_TROUBLE = r"(?i:(?<!0 )\b(?:error|fail)(?![a-z]*-))"
_FAIL = r"(?:^|[|(^]|(?<!--) )FAIL(?:$|[|)]|\\\|)"
_LINE_COUNT = r"(?:-|-n ?|--lines[= ]|-(?:Fir|La)st )(\d{1,9})"
_LINE_OF_CODE = r"\.[a-z]{1,5}(?::\d+[:)\s]|\(\d+,\d+\)|\", line \d)"
_IGNORED_ERROR = r"(?m)^g?make(?:\[\d+\])?: \[.*\] Error \d+ \(ignored\)$"
# A package manager prints each script that it runs: npm after its name, and the others after `$`.
_SCRIPT = r"\n(?:> (?:\S++ )?(\S++).*\n>|\$) (.+)"
# A program that runs several tasks puts the task's name before each line that it passes on.
_TASK_PREFIX = (
    r"\n(?:\[(?!warn\]|error\])[a-z][\w:.@/-]*\] (?!ERROR |Finished in )"
    r"|[a-z@.][\w@/.-]*+[ :](?:test|lint|build|typecheck|check)[\w:-]*: (?=.))"
)
# These rarely fail, and say so when they do.
_RELIABLE = ("cd", "pushd", "popd", "echo", "printf", "set", "source", ".", ":", "true", "sleep")
_LINE_FILTERS = ("head", "tail", "cat", "tee")
# These can print an old log, which would pass for the runner's output.
_PRINTERS = r"cat|head|tail|grep|rg|sed|awk|less|jq|gh|curl|ssh|docker|kubectl|rtk|Get-Content"
_SOURCE_FILE = r"\S+\.(?:py|[cm]?[jt]sx?|rs|go|java|kt|cs|rb|c|h|cpp|toml|mod|json)"
# With these, a commit runs no hook, and a linter does not apply the project's rules.
_OWN_RULES = {"--no-verify", "--no-config", "--isolated"}
# With these, a run goes on after a failure, so that its last summary may be of another part.
_SEVERAL_PARTS = {"-r", "--recursive", "--workspaces", "-ws"}
# With these, a runner writes its report to a file, or not at all.
_REPORT_FILE = re.compile(r"-o|-q+|--silent|--output-file\b.*|--outputFile\b.*")
# A runner's output may begin or end with this many empty lines, which a vendor may have trimmed.
_EMPTY_LINES = 2
# This is the exit status of `timeout`. Those above it are of the shell and of signals.
_TIMED_OUT = 124


class CheckRun(Struct):
    """A command that may be a check, and what the script's output and status show about it."""

    command: Command
    check: Check
    is_guess: bool
    """Whether we do not know the command, so that only a runner's report makes it a check."""
    view: _View
    status: int | None
    """The script's exit status, or the one that an `echo` printed for this command."""
    is_first: bool
    """Whether nothing but `cd` comes before it."""
    is_followed: bool = False
    """Whether a later check has printed a report, so that the script went on past this one."""
    reports: dict[str, Report] = {}
    result: Result | None = None
    """None if it was no check after all, or did not run."""
    is_false_start: bool = False
    ends_script: bool = False
    """Whether it failed, and so kept the rest of its `&&` chain from running."""
    tools: Words = ()

    @property
    def runners(self) -> tuple[str, str]:
        return self.check.runner, RUNNERS[self.check.runner].includes

    def may_print(self, runner: str) -> bool:
        return runner in self.runners or RUNNERS[self.check.runner].job == "any"

    @property
    def has_succeeded(self) -> bool:
        return self.status == 0 and self.command.must_pass

    @property
    def failures(self) -> dict[str, Report]:
        return {name: each for name, each in self.reports.items() if each.has_trouble}


def check_runs(commands: Sequence[Command], ran: CommandRan, own: Words) -> dict[int, CheckRun]:
    """Returns the checks, formatters and unknown programs among the commands, by their index.

    `own` are further commands that the user counts as checks.
    """
    runs: dict[int, CheckRun] = {}
    others: list[Command] = []
    is_first = True
    for index, command in enumerate(commands):
        known, last = check_of(command.words, own), next(reversed(runs.values()), None)
        if check := known or (None if command.is_filter else _guess(command.words, own)):
            view, status = _view(command, ran), _status(command, ran)
            runs[index] = CheckRun(command, check, not known, view, status, is_first)
        # If a `cd` before the check has failed, the log may be an old one.
        elif last and _prints_log_of(command, last.command, commands) and "cd:" not in ran.output:
            filters = (command.words[:-1], *command.filters)
            last.view = _view(replace(last.command, stdout=None, filters=filters), ran)
            command = replace(command, is_filter=True)
        if not known:
            others.append(command)
        is_first &= command.words[0] == "cd" and command.stdout is None and not command.hides_errors
    if runs:
        output = re.sub(_TASK_PREFIX, "\n", f"\n{ran.output}")[1:]
        _judge(list(runs.values()), others, ran._replace(output=output))
    return runs


@lru_cache(maxsize=256)
def _guess(words: Words, own: Words) -> Check | None:
    """Returns a tentative check for an unknown program, a commit or a formatter, or else None."""
    effect = effect_of(words)[0]
    if effect not in ("unknown", "commit", "formats") or _OWN_RULES.intersection(words):
        return None
    if effect != "unknown":
        return Check("", "", target=effect)
    # An unknown wrapper, such as `rtk`, usually ends with the command that it runs.
    starts = (start for start, word in enumerate(words[1:5], 1) if word[:1] != "-")
    inner = (check_of(words[start:], own) for start in starts)
    start = 2 if words[1:] and words[1].endswith(".sh") else 1
    return next(filter(None, inner), Check("", "", words[start:], target=" ".join(words[:start])))


def _prints_log_of(command: Command, check: Command, commands: Sequence[Command]) -> bool:
    """Whether the command prints the check's log, like `tail` in `pytest > log; tail log`."""
    is_log = check.stdout not in (None, "", "/dev/null") and command.words[-1] == check.stdout
    is_printed = is_log and command.stdout is None and command.words[0] in (*_LINE_FILTERS, "grep")
    is_fresh = check.must_run and not check.filters and check.folders == command.folders
    return is_printed and is_fresh and sum(each.stdout == check.stdout for each in commands) == 1


def _status(command: Command, ran: CommandRan) -> int | None:
    """Returns the script's exit status, or the one that an `echo` prints for this command."""
    if not command.status_lines:
        return ran.exit_code
    passed, failed = command.status_lines
    if passed == failed:
        pattern = r"(\d{1,3})".join(map(re.escape, re.split(STATUS_VARIABLE, passed, maxsplit=1)))
        statuses = [int(e) for e in re.findall(f"(?m)^{pattern}$", ran.output) if e.isdigit()]
    else:
        lines = ran.output.split("\n")
        statuses = [int(line != passed) for line in lines if line and line in (passed, failed)]
    # Other commands may print the same line. Then all of them must have, and must agree.
    echoes = re.findall(rf"""(?:echo|Write-Host) ["']?{re.escape(passed or failed)}""", ran.command)
    return statuses[0] if len(statuses) == len(echoes) and len(set(statuses)) == 1 else None


def _judge(runs: Sequence[CheckRun], others: Sequence[Command], ran: CommandRan) -> None:
    """Gives each run its reports and its result."""
    seen = [run for run in runs if run.view != "nothing" and not run.check.only_formats]
    may_be_any = any(RUNNERS[run.check.runner].job == "any" for run in seen)
    names = RUNNERS if may_be_any else sorted({name for run in seen for name in run.runners})
    reports = reports_in(ran.output, tuple(names))
    for name, report in reports.items():
        owners = _owners(name, report, seen)
        report.rivals = len(owners) - 1
        for run in owners:
            run.reports[name] = report
    is_trusted = not (reports and any(map(_may_imitate, others)))
    for index, later in enumerate(runs):
        if index and is_trusted and _has_own_report(later, runs[:index]):
            for run in runs[:index]:
                run.is_followed = True
                # In `a && b`, the report of `b` shows that `a` has succeeded.
                if run.command.must_pass and not (run.command.status_lines or run.failures):
                    run.status = 0
    for run in runs:
        if run.check.only_formats or (run.is_guess and not (is_trusted and _is_check(run))):
            run.result = "fixed" if _may_fix(run, ran) else None
            run.reports.clear()
        else:
            run.result = _result(run, others, ran, is_trusted)
    checks = [run for run in runs if run.result not in (None, "fixed")]
    for lines in {run.command.status_lines for run in checks if run.status}:
        group = [run for run in checks if run.command.status_lines == lines and run.status]
        _blame(group, [each for each in others if each.status_lines == lines], ran)
    for run in checks:
        # A commit or a push can fail after its hook has passed, as when nothing is staged.
        if "git" in run.command.words[:2] and run.result == "unclear" and not run.failures:
            run.result = None
        if not is_trusted:
            run.reports.clear()
        run.tools = _tools(run, ran.output if len(checks) == 1 else "")
        if run.result == "failed":
            _qualify_failure(run, ran)


def _has_own_report(run: CheckRun, earlier: Sequence[CheckRun]) -> bool:
    """Whether the run has a runner's report that no `earlier` command can have printed."""
    for name, report in run.reports.items():
        if report.rivals or run.command.is_filter:
            continue
        # npm and its like name the script that has failed.
        is_named = _only_starts(name) and name == run.check.runner and report.failures
        able = (each for each in earlier if each.may_print(name) and not each.check.only_formats)
        if all(is_named and each.check.runner == name for each in able):
            return True
    return False


def _owners(name: str, report: Report, runs: Sequence[CheckRun]) -> list[CheckRun]:
    """Returns the commands that are the likeliest to have printed a runner's report."""

    def fit(run: CheckRun) -> tuple[bool, ...]:
        target = rf"(?<![\w-]){re.escape(run.check.target)}(?![\w-])"
        return (
            name in run.runners,
            name in run.runners and not (run.has_succeeded and report.has_trouble),
            run.check.job == RUNNERS[name].job != "any",
            bool(run.check.target) and any(re.search(target, line) for line in report.failures),
            bool(run.check.name),
            not (run.has_succeeded and report.has_trouble),
        )

    able = [run for run in runs if run.may_print(name)]
    best = max(map(fit, able)) if able[1:] else None
    return [run for run in able if fit(run) == best] if best else able


def _is_check(run: CheckRun) -> bool:
    """Whether the output of an unknown program shows that it ran tests or another check.

    Error lines alone do not count if it exited with 0, since it may only list or quote them.
    """
    is_listing = run.has_succeeded and not any(map(_only_starts, run.failures))
    return any(
        each.passes
        or each.is_empty
        or (each.has_trouble and not is_listing)
        or (each.failures and (run.check.name or RUNNERS[name].job == "test"))
        for name, each in run.reports.items()
        if not _only_starts(name)
    )


def _may_fix(run: CheckRun, ran: CommandRan) -> bool:
    """Whether a formatter or an unknown program succeeded, and so may have fixed a failed check."""
    if run.is_guess:
        # With a name, we guessed wrongly, as for the `pytest` in `pip install pytest`.
        return run.has_succeeded and not (run.check.name or run.failures)
    is_ended = run.command.must_run and not (ran.exit_code or ran.is_background)
    return run.has_succeeded or (is_ended and not re.search(_NOT_STARTED, ran.output))


def _only_starts(runner: str) -> bool:
    """Whether this runner only starts other programs, as npm and make do, and checks nothing."""
    return not runner or (RUNNERS[runner].has_targets and not RUNNERS[runner].passed)


def _result(run: CheckRun, others: Sequence[Command], ran: CommandRan, is_trusted: bool) -> Result:
    """Returns the result of a check, as far as an exit status of 0 or the output proves it."""
    failures = run.failures
    has_succeeded = run.has_succeeded and not _hides_status(run, ran.output)
    if has_succeeded and not failures:
        is_proven = not run.is_guess or any(each.passes for each in run.reports.values())
        return "passed" if is_proven and not _checked_nothing(run, ran.output) else "unclear"
    if not is_trusted:
        return "unclear"
    if has_succeeded:
        # A project can be set up to exit with 0 although something has failed, but a test can also
        # print what looks like a failure.
        is_final = any(each.failures and not each.ends_well for each in failures.values())
        return "failed" if is_final else "unclear"
    if failures:
        # Among checks that print alike, the output does not say which one failed.
        is_shared = all(each.rivals and each.passes for each in failures.values())
        return "unclear" if is_shared else "failed"
    is_unfinished = run.command.is_repeated or (ran.is_background and ran.exit_code is None)
    if is_unfinished or run.view in ("altered", "nothing") or _checked_nothing(run, ran.output):
        return "unclear"
    is_passed = _has_passing_report(run, ran) or _passed_silently(run, others, ran)
    return "passed" if is_passed else "unclear"


def _hides_status(run: CheckRun, output: str) -> bool:
    """Whether the output shows that this script or target exits with 0 whatever happens."""
    # mise prints only the start of a script.
    if not _only_starts(run.check.runner) or run.check.runner == "mise":
        return False
    scripts = re.findall(_SCRIPT, f"\n{output}")
    # These only prepare or tidy up, so they may well echo or ignore an error.
    chores = {"clean", *(when + name for name, _ in scripts for when in ("pre", "post"))}
    for script in {script for name, script in scripts if name not in chores}:
        # A script such as `echo todo` or `jest || true` can exit with 0 with no check passed.
        found = commands_of(script) or ()
        steps = [each for each in found if each.words[0] not in _RELIABLE + _LINE_FILTERS]
        hidden = [each for each in steps if not each.must_pass]
        if hidden == steps or any(check_of(each.words) for each in hidden):
            return True
    return "(ignored)" in output and bool(re.search(_IGNORED_ERROR, output))


def _tools(run: CheckRun, output: str) -> Words:
    """Returns the names of the runners that a check started, its own first."""
    names = [run.check.runner, *(run.failures if run.result == "failed" else run.reports)]
    if run.result != "failed" and _only_starts(run.check.runner):
        for _, script in re.findall(_SCRIPT, f"\n{output}"):
            checks = (check_of(each.words) for each in commands_of(script) or ())
            names += [each.runner for each in checks if each and not each.only_formats]
    if run.result == "passed":
        names += [RUNNERS[name].includes for name in names]
    return tuple(name for name in dict.fromkeys(names) if not _only_starts(name))


def _checked_nothing(run: CheckRun, output: str) -> bool:
    check = run.check
    if check.runner == "pnpm" and run.view == "whole" and not output.strip():
        # It passes over the packages that have no such script, and says nothing.
        return bool(check.places) or not _SEVERAL_PARTS.isdisjoint(check.options)
    tests = Tests.total(each.tests for each in run.reports.values()) or Tests()
    if tests.passed or (check.runner == "maven" and "test" not in check.name):
        return False
    # A part that was cut off may have had tests, but a mistyped name leaves every part empty.
    is_whole = run.view == "whole" or check.may_name_test or tests.skipped
    return any(e.is_empty and (is_whole or not e.runner.has_parts) for e in run.reports.values())


def _has_passing_report(run: CheckRun, ran: CommandRan) -> bool:
    check, own, output = run.check, RUNNERS[run.check.runner], ran.output
    # `timeout` or the user may stop a run between two parts. A test that it names is in one part.
    has_ended = ran.exit_code is not None or run.is_followed or _has_last_line(run, ran)
    may_be_stopped = check.has_timeout or not (has_ended or check.may_name_test)
    if run.view != "whole" and not _SEVERAL_PARTS.isdisjoint(check.options + check.arguments):
        return False
    for name, report in run.reports.items():
        runner = report.runner
        # Each run has one summary, unless it has one for each part.
        has_summary = report.passes > report.rivals
        if not ((report.passes or report.is_empty) if runner.has_parts else has_summary):
            continue
        is_kept = run.view in ("whole", "end") or (run.view == "failures" and runner.has_parts)
        sees_end = is_kept and not (may_be_stopped or run.command.hides_errors)
        if name in run.runners:
            # With -s, what the tests print comes first, and it may hold another run's summary.
            needs_end = runner.needs_end or runner.has_parts or "-s" in check.arguments
            is_final = (sees_end or not needs_end) and (name == check.runner or own.job != "test")
        else:
            # A script may go on to another step. Some of the programs that start one would then
            # say so if it failed, and behind the others the report must come last.
            trailer = rf"\s*$|make.*: Leaving directory|Done in |{runner.trailer or '$'}"
            rest = output[report.end :].split("\n")[1:]
            is_last = _announces_failure(run) or all(re.match(trailer, line) for line in rest)
            is_final = sees_end and is_last
        if is_final and not (run.status and re.search(_NOT_STARTED, output[report.end :])):
            return True
    return False


def _has_last_line(run: CheckRun, ran: CommandRan) -> bool:
    last_line = RUNNERS[run.check.runner].last_line
    return bool(last_line and re.fullmatch(last_line, ran.output.rstrip().rpartition("\n")[2]))


def _announces_failure(run: CheckRun) -> bool:
    """Whether the command is a launcher, such as make, that prints an error if its child fails."""
    check = run.check
    is_quiet = any(re.fullmatch(r"-s|\S*silent|-j.*", w) for w in check.options + check.arguments)
    is_starter = _only_starts(check.runner) and RUNNERS[check.runner].is_silent
    return is_starter and not (run.is_guess or is_quiet)


def _passed_silently(run: CheckRun, others: Sequence[Command], ran: CommandRan) -> bool:
    """Whether the check passed by reporting no failure, as `tsc` and some other runners do."""
    command, check, code, output = run.command, run.check, ran.exit_code, ran.output
    if run.is_first and not run.is_followed:
        has_ended = _has_last_line(run, ran) if code is None else 0 <= code < _TIMED_OUT
    else:
        has_ended = (code == 0 or run.is_followed) and (run.is_first or not command.status_lines)
    is_hidden = run.is_guess or command.hides_errors or run.view not in ("whole", "end")
    if is_hidden or check.has_timeout or not (command.must_run and has_ended):
        return False
    # Of a run of tests, the part that was cut off may have said that there were none.
    if _announces_failure(run) and (run.view == "whole" or check.job != "test"):
        is_doubtful = re.search(f"{_SHELL_COMPLAINT}|{_TROUBLE}", output)
        return bool(output.strip()) and not (is_doubtful or _hides_status(run, output))
    echoes = (" ".join(e.words[1:]) for e in others if e.words[0] == "echo" and e.must_run)
    echoed = {re.sub(STATUS_VARIABLE, "0", text) for text in echoes}
    lines = [line for line in output.splitlines() if line.strip() and line not in echoed]
    if _only_starts(check.runner) and len(lines) == 2 and all(e[:2] == "> " for e in lines):
        # npm prints the name of the script, and then its command.
        script = lines[1][2:]
        inner, *more = [check_of(each.words) for each in commands_of(script) or ()] or [None]
        if not inner or more or re.search("[>&]", script):
            return False
        check, lines = inner, []
    row = RUNNERS[check.runner]
    may_write_report = row.job != "build" and any(map(_REPORT_FILE.fullmatch, check.arguments))
    is_mute = check.runner == "cargo fmt" and {"-q", "--quiet"}.intersection(command.words)
    if run.view != "whole" or may_write_report or is_mute or _only_starts(check.runner):
        return False
    # The lines may be another command's. A wrapper other than npx may fail in words of its own.
    if row.complaint and command.words[0] in (check.runner.partition(" ")[0], "npx"):
        return not re.search(f"{_SHELL_COMPLAINT}|{row.complaint}", "\n".join(lines))
    return row.is_silent and not lines


def _blame(runs: Sequence[CheckRun], others: Sequence[Command], ran: CommandRan) -> None:
    """Changes the results of checks that share a nonzero exit status, so that they fit it.

    A check is marked as failed only if no other command can have caused the status. If only checks
    can have, but we cannot tell which, they become unclear.
    """
    suspects = [run for run in runs if run.command.can_fail]
    if any(run.result == "failed" for run in suspects):
        return
    for other in set(others) - {run.command for run in runs}:
        # Of the filters, `head` can end a check early by closing its pipe.
        is_plain_filter = other.is_filter and other.words[0] in ("tail", "cat", "tee")
        is_reliable = is_plain_filter or (other.words[0] in _RELIABLE and not other.hides_errors)
        if other.can_fail and not is_reliable:
            return
    # A runner can print a passing summary and still fail, as for too little coverage.
    suspects = [run for run in suspects if run.result == "unclear"] or suspects
    for run in suspects:
        is_own = (run.status or 0) < _TIMED_OUT and len(suspects) == 1 and run.command.must_pass
        is_own = is_own and bool(run.check.name) and not _checked_nothing(run, ran.output)
        run.result = "failed" if is_own else "unclear"


def _qualify_failure(run: CheckRun, ran: CommandRan) -> None:
    """Distinguishes a failure of the code from a run that was refused, or that never started."""
    is_reported = any(e.has_errors or (e.tests and e.tests.failed) for e in run.reports.values())
    # The report may be in the part that was cut off.
    is_reported |= run.view != "whole" and bool(run.failures)
    # With -s, npm does not even say that it has no such script.
    is_mute = "-s" in run.check.options and run.view == "whole" and not ran.output.strip()
    if not is_reported and (is_mute or re.search(_NOT_STARTED, ran.output)):
        is_missing = re.search(_NO_SUCH_SCRIPT.format(re.escape(run.check.target)), ran.output)
        run.result = None if run.check.target and is_missing else "unclear"
    elif not is_reported and run.view == "whole" and ran.output.strip():
        run.is_false_start = not re.search(_LINE_OF_CODE, ran.output)
    # A script's failure may have come from any of those in its chain.
    is_own = run.check.runner in run.reports or not _only_starts(run.check.runner)
    run.ends_script = run.command.must_pass and run.status != 0 and is_own
    run.ends_script &= not run.command.status_lines


def _may_imitate(command: Command) -> bool:
    """Whether a command that is no check may have printed what looks like a runner's report."""
    program, *arguments = command.words
    if command.is_filter or command.stdout is not None:
        return False
    if program in ("echo", "printf"):
        text = " ".join(word for word in arguments if word not in ("-e", "-n"))
        text = re.sub(STATUS_VARIABLE, "0", text).replace("\\n", "\n")
        is_status_line = program == "echo" and text in ("FAIL", "PASS")
        return bool(re.search(r"(?m)^\$|`|%s", text) or (reports_in(text) and not is_status_line))
    files = [word for word in arguments if "." in word]
    if program != "curl" and files and all(re.fullmatch(_SOURCE_FILE, name) for name in files):
        return False
    return bool(re.fullmatch(_PRINTERS, program)) and effect_of(command.words)[0] == "reads"


def _view(command: Command, ran: CommandRan) -> _View:
    if command.stdout is not None:
        return "nothing"
    view: _View = "lines" if ran.is_output_cut or command.is_misread else "whole"
    for words in command.filters:
        program, options = words[0] if words else "", " ".join(words[1:])
        if program in ("head", "tail", "Select-Object", "select"):
            if not (found := re.fullmatch(_LINE_COUNT, options or "-10")):
                return "altered"
            if ran.output.strip("\n").count("\n") + 1 + _EMPTY_LINES >= int(found[1]):
                is_start = program == "head" or "First" in options
                view = "lines" if is_start else "end" if view == "whole" else view
        elif program in ("grep", "egrep", "rg", "Select-String"):
            if any(re.fullmatch(r"-[a-zA-Z]*[or][a-zA-Z]*|--only.*", word) for word in words):
                return "altered"
            # `grep -v` keeps a run's final report, unless its pattern matches that report.
            if "-v" in words:
                part: _View = "lines" if re.search(r"(?i)fail|err|found|\.\*", options) else "end"
            else:
                is_limited = any(re.match(r"-\w*[vm]", word) for word in words)
                part = "failures" if re.search(_FAIL, options) and not is_limited else "lines"
            view = part if view in ("whole", "end") else "lines"
        elif program not in ("tee", "Tee-Object", "Out-String") and words != ("cat",):
            return "altered"
    return view
