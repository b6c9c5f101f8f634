"""Lists the programs that check code, and finds their reports in a command's output.

To add a runner, add its row to its table, and a project to tests/work/record_runners.py.
"""

import re
from collections import Counter
from functools import cache, lru_cache
from typing import NamedTuple

from msgspec import Struct

from taskpanel.work.records import Tests


class Runner(NamedTuple):
    """How a program is started, and what it prints. Patterns match at the start of a line.

    No line may match the patterns of two runners.
    """

    name: str | None = None
    """The name by which it is shown and stored, if that is not its first command."""
    commands: str = ""
    job: str = "any"
    """`RUNNERS` fills in this and `commands`. A runner whose job is "any" may start other ones."""
    summary: str = ""
    """The line with the test counts, which decide the result. With a group, only that is read."""
    passed: str = ""
    """A line that says that the whole run passed."""
    failed: str = ""
    """A line that says that the run failed."""
    error: str = ""
    """A line that reports one failed test or line of code. A group captures the test's name."""
    empty: str = ""
    """A line that says that there was nothing to check."""
    trailer: str = ""
    """The lines that may follow its last report."""
    needs_end: bool = False
    """Whether a failure can follow a passing report, so that a pass needs the output's end."""
    has_parts: bool = False
    """Whether it reports on each part of a project by itself. This implies `needs_end`."""
    is_silent: bool = False
    """Whether it adds nothing to the output when it passes, and always does when it fails."""
    complaint: str = ""
    """For a tool that is silent when it passes, a pattern found in the output of every failure."""
    last_line: str = ""
    """The line with which it ends, whatever its result."""
    includes: str = ""
    """Another runner that passes whenever this one does, as `cargo test` includes `cargo build`."""
    needs: str = ""
    """A pattern for an argument that makes it a check. A linter without it is a formatter."""
    idle: str = ""
    """The arguments with which it checks nothing, or never ends, separated by spaces."""
    has_targets: bool = False
    """Whether it runs named scripts or targets, as make does. The name decides if it is a check."""


_JS_FILE = r"\S+\.[cm]?[jt]sx?\b"
_CARGO_COMPLAINT = r"(?i:^error)|panicked"
_GO_COMPLAINT = r"(?i:\bgo\b|package|module|director|import|build|no such|^# |^-\w|^panic)"

# These have no output patterns, so they share a row. Each still counts as a separate tool.
_KNOWN_BY_NAME = """nox, pylint, ty check, pyrefly check, lint-imports, py_compile, compileall,
    oxlint, stylelint, svelte-check, ava, cypress run, next build, next lint, ng build, ng test,
    ng lint, astro check, astro build, deno test, deno check, deno lint, cargo nextest, staticcheck,
    meson test, meson compile, bazel test, bazel build, swift build, swiftlint, rubocop, standardrb,
    pest, phpstan, artisan test, mix test, mix compile, mix credo, flutter analyze, dart analyze,
    bats, zig build, zig test, sbt test, sbt compile, cabal test, cabal build, stack test,
    stack build, shellcheck, terraform validate, hatch test, uv build, sphinx-build, mkdocs build,
    manage.py check, react-scripts test, react-scripts build, nuxt build, nest build, clang-tidy,
    test.sh, run_tests.sh, run-tests.sh"""

# Each key lists the first words of the commands that start the runner.
_TESTS = {
    "pytest, py.test": Runner(
        # The second form is printed by rtk, a wrapper that shortens output.
        summary=r"(?:=+ )?((?:\d+ [a-z]+(?: passed| failed)?(?:, )?)+) in \d[\d.]*s(?: [(=].*)?$"
        r"|(?:✓ )?Pytest: (\d.*)",
        failed=r"=+ (?:FAILURES|ERRORS) =|!+ (?:Interrupted|KeyboardInterrupt|_pytest\S*Exit)"
        r"|INTERNALERROR>",
        error=r"(?:FAILED|ERROR) (\S+\.py\b\S*)|(\S+\.py::\S+) (?:FAILED|ERROR)\b"
        r"|(?:\S+\.py )?[.sxX]*+[FE][.sxXFE]*+ +\[ *\d+%\]"
        r"|FAIL Required test coverage|ERROR: Coverage failure: ",
        empty=r"(?:=+ )?(?:no tests ran|[\d/]+ tests? collected.*) in \d",
        idle="-VV --co --collect-only --fixtures --markers --setup-plan --setup-only --cache-show",
    ),
    "unittest, manage.py test, django test, django-admin test": Runner(
        summary=r"Ran \d+ tests? in [\d.]+s\n\n(?:OK|FAILED|NO TESTS RAN).*",
        failed=r"FAILED \((?:failures|errors|unexpected)",
        error=r"(?:FAIL|ERROR): \w+ \(([\w.]+)\)",
    ),
    "jest": Runner(
        summary=r"Test Suites: (?!\d+ failed).*\nTests: ++(.*)"
        r"|Tests: ++(\d+ failed.*|(?!.*passed).* total)",
        failed=r"Test Suites: +\d+ failed",
        error=rf"FAIL +{_JS_FILE}|  ● (?!Console)(.+ › .+|[a-z].*)"
        r"|Jest: .*(?:threshold.* not met|does not meet .*threshold)",
        empty=r"No tests found(?:,| related)",
        trailer=r"Snapshots: |Time: |Ran all test suites",
        idle="--listTests --showConfig --clearCache --watchAll --watchAll=true",
    ),
    "vitest": Runner(
        # The last form is rtk's.
        summary=r" +Test Files ++(?!\d+ failed).*\n +Tests ++(.*)"
        r"| +Tests ++(\d+ failed.*|(?!.*passed).*\)$)|PASS \(\d+\) FAIL \(\d+\)",
        failed=r" +Test Files +\d+ failed| +Errors +\d+ error",
        error=rf" FAIL +(?:\|\S+ )?({_JS_FILE}.*)| ❯ \S+ \(\d+ tests? \| \d+ failed"
        r"|ERROR: Coverage for ",
        empty=r"No test files found",
        trailer=r" +Start at | +Duration ",
        needs_end=True,
        idle="watch list init -v",
    ),
    "mocha": Runner(
        summary=r"  \d+ passing \(.*(?:\n  \d+ (?:pending|failing))*",
        failed=r"  \d+ failing$",
        needs_end=True,
    ),
    "node, tsx": Runner(
        name="node --test",
        summary=r"[#ℹ] pass \d+\n[#ℹ] fail \d+(?:\n[#ℹ] (?:cancelled|skipped|todo) \d+)+",
        failed=r"[#ℹ] (?:fail|cancelled) [1-9]|✖ failing tests:",
        error=r"not ok \d+ - (?!.*# TODO)(.*)",
        trailer=r"[#ℹ] ",
        needs="--test",
    ),
    "bun test": Runner(
        # Its errors, on the next line, are among those that failed.
        summary=r" +\d+ pass\n(?: +\d+ (?:skip|todo|filtered out)\n)* +\d+ fail",
        passed=r" +0 fail\n +[1-9]\d* expect\(\) calls",
        failed=r" +[1-9]\d* (?:fail|errors?)$",
        error=r"\(fail\) (.+?)(?: \[[\d.]+m?s\])?$",
        empty=r"No tests found!|error: 0 test files matching|The following filters did not match",
        trailer=r" +\d+ (?:expect|snapshots)| *Ran \d+ tests? across",
    ),
    "playwright test": Runner(
        name="playwright",
        # Its failures come just before this, so the empty line must be seen.
        summary=r"(?<=\n\n)(?:  \d+ skipped\n)?  \d+ (?:passed \([\d.]+\w+\)|skipped)$",
        failed=r"  \d+ (?:failed|interrupted)$|  \d+ errors? w\w+ not a part of any test",
        error=r"    ((?:\[.+\] › )?\S+:\d+:\d+ › .*?) ?─*$",
        empty=r"Error: No tests found",
        needs_end=True,
    ),
    "cargo test": Runner(
        summary=r"test result: \w+\. (.*)",
        failed=r"error: (?:test|doctest|\d+ targets?) failed",
        error=r"test (\S+) \.\.\. FAILED$",
        trailer=r" +(?:Compiling|Finished|Running|Doc-tests) |all doctests ran in ",
        has_parts=True,
        includes="cargo build",
    ),
    "go test, gotestsum": Runner(
        summary=r"--- (?:PASS|SKIP): ",
        passed=r"ok  \t(?!.*\[no test).*(?:\n(?:ok|\?) +\t.*)*+",
        failed=r"FAIL(?:$|\t)",
        error=r" *--- FAIL: (\S+)|panic: test timed out",
        empty=r"(?:ok|\?) +\t.*\[no test.*",
        has_parts=True,
        includes="go build",
        idle="-n",
    ),
    "dotnet test": Runner(
        summary=r"(?:Passed|Failed|Skipped)! +- (.*?), Duration|(?:Passed|Failed)! +- (.*)"
        r"|Test summary: (.*)",
        failed=r"Test Run (?:Failed|Aborted)\.",
        error=r"  Failed (\S+) \[",
        empty=r"No test (?:matches the given|is available in) ",
        has_parts=True,
        includes="dotnet build",
        idle="--list-tests",
    ),
    "flutter test, dart test": Runner(
        summary=r"\d+:\d\d ([-+~\d ]+): (?:All (?:other )?tests (?:passed!|skipped)|Some tests f)",
        error=r"\d+:\d\d [-+~\d ]+: (.+) \[E\]",
        empty=r"No tests ran\.",
    ),
    "swift test": Runner(
        summary=r"Test Suite '(?:All|Selected) tests' .*\n[ \t]*+Executed (.*)"
        r"|\S+ +Test run with (\d+ tests? )(?:in \d+ suites? )?passed after",
        failed=r"\S+ +Test run with .* failed after"
        r"|[ \t]*+Executed \d+ tests?, .*\b[1-9]\d* failure",
        error=r"Test Case '(.+)' failed|\S+\.swift:\d+:\d+: error: ",
        has_parts=True,
    ),
    "phpunit": Runner(
        summary=r"OK \(\d+ tests?, |Tests: \d+, Assertions: .*",
        failed=r"(?:FAILURES|ERRORS)!$",
        error=r"\d+\) (\S+::\w+)",
        empty=r"No tests executed!",
    ),
    "rspec": Runner(
        summary=r"\d+ examples?, \d+ failures?.*",
        error=r"rspec '?\./\S+ # (.*)",
        trailer=r"Randomized with seed ",
    ),
    "rails test, ruby": Runner(
        name="minitest", summary=r"\d+ runs, \d+ assertions, .*", needs=r"test|\S*test/\S+_test\.rb"
    ),
    "ctest": Runner(
        summary=r"\d+% tests passed(?:, \d+ tests failed)? out of \d+"
        r"(?:\n+(?:Total Test time|The following tests did not run|\t.*\((?:Skipped|Dis)).*)*",
        failed=r"Errors while running CTest",
        error=r"\t *\d+ - (.+) \((?:Failed|Timeout|SEGFAULT)\)",
        empty=r"No tests were found!!!|No test configuration file found!",
        needs_end=True,
        idle="-N --show-only",
    ),
}
_LINTERS = {
    "ruff check": Runner(
        name="ruff",
        passed=r"All checks passed!$|Found \d+ errors? \(\d+ fixed, 0 remaining\)\.$",
        # Biome has the first line too, and goes on after it.
        failed=r"Found \d+ errors?(?:\.$(?!\n.*(?:━|×|Found))| \(\d+ fixed, [1-9])"
        r"|\[\*\] \d+ fixable with",
        error=r"[A-Z]+\d+ .*\n +--> \S+\.pyi?:",
        empty=r"warning: No Python files found",
        includes="flake8",
        idle="--diff --fix-only --show-settings --show-files",
    ),
    "ruff format": Runner(
        passed=r"\d+ files? already formatted$",
        failed=r"\d+ files? would be reformatted(?!.*\.$)",
        error=r"Would reformat: |error: Failed to (?:parse|format|read) |unformatted: File would"
        r"|invalid-syntax: ",
        empty=r"warning: No Python files found",
        needs="--check",
    ),
    "black": Runner(
        passed=r"\d+ files? would be left unchanged\.$",
        failed=r"Oh no! |\d+ files? would (?:be reformatted|fail to reformat)",
        error=r"would reformat |error: cannot format ",
        empty=r"No Python files are present",
        needs="--check",
    ),
    "isort": Runner(needs="--check(?:-only)?"),
    "flake8": Runner(error=r"\S+\.pyi?:\d+:\d+: [A-Z]+\d+ ", is_silent=True),
    "eslint": Runner(
        passed=r"✖ \d+ problems? \(0 errors",
        failed=r"✖ \d+ problems? \([1-9]|ESLint found too many warnings",
        error=r" +\d+:\d+ +error  ",
        trailer=r" +0 errors and ",
        needs_end=True,
        is_silent=True,
        idle="-v --print-config",
    ),
    "biome check, biome lint, biome ci": Runner(
        name="biome",
        passed=r"Checked [1-9]\d* files? in \S+ (?:No fixes applied|Fixed \d+ files?)\.$"
        r"(?!\nFound \d+ error)",
        failed=r"Checked \d+ files? in .*\nFound \d+ error|  × Some (?:errors|warnings) were emit",
        error=r"\S++ (?:format|parse|assist/\S+) .*━$",
        empty=r"Checked 0 files in ",
        trailer=r"Found \d+ (?:warning|info)",
        needs_end=True,
    ),
    "prettier": Runner(
        passed=r"All matched files use Prettier code style!$",
        failed=r"\[warn\] Code style issues found|Error occurred when checking code style",
        error=r"\[error\] (?:\S+: \w*Error|No files matching)",
        needs="--check|-c",
    ),
    "cargo clippy": Runner(complaint=_CARGO_COMPLAINT, includes="cargo build"),
    "cargo fmt": Runner(
        error="Diff in /",
        complaint=rf"{_CARGO_COMPLAINT}|Diff in |^\S+\.rs$|(?i:usage:|incorrect newline)",
        is_silent=True,
        needs="--check",
    ),
    "golangci-lint run": Runner(
        name="golangci-lint",
        passed=r"0 issues\.$",
        failed=r"[1-9]\d* issues:$|\* [a-z0-9]+: [1-9]\d*$",
        error=r"\S+\.go:\d+(?::\d+)?: .* \([a-z0-9]+\)$",
        includes="go build",
    ),
    "go vet": Runner(complaint=_GO_COMPLAINT, is_silent=True, includes="go build"),
    "dotnet format": Runner(needs="--verify-no-changes"),
    "bash -n, sh -n, zsh -n": Runner(is_silent=True),
}
_TYPES = {
    "mypy": Runner(
        passed=r"Success: no issues found in \d+ source files?$",
        failed=r"Found \d+ errors? in \d+ files? \(",
        error=r"\S+\.pyi?:\d+(?::\d+)?: error: ",
    ),
    "pyright, basedpyright": Runner(
        passed=r"0 errors, \d+ warnings?, ", failed=r"[1-9]\d* errors?, \d+ warnings?, "
    ),
    "tsc, vue-tsc, tsgo": Runner(
        error=r"(?:\S++ (?:- )?)?error TS\d+: ",
        complaint=r"(?i:error|ERR!|\btsc\b)",
        is_silent=True,
        idle="-v -w --clean --showConfig --listFilesOnly --noCheck",
    ),
}
_BUILDS = {
    "vite build": Runner(name="vite", passed=r"✓ built in ", failed=r"error during build:"),
    "cargo build, cargo check": Runner(
        passed=r" +Finished (?!.test).*target\(s\) in ",
        failed=r"error: could not compile ",
        error=r"error\[E\d+\]: ",
    ),
    "go build": Runner(
        error=r"(?:vet: )?\S+\.go:\d+:\d+: ", complaint=_GO_COMPLAINT, is_silent=True
    ),
    "dotnet build, msbuild": Runner(
        passed=r"Build succeeded(?:\.$| in | with )",
        failed=r"Build FAILED\.| +[1-9]\d* Error\(s\)",
        error=r"\S++ error (?:CS|FS|BC)\d+: ",
        trailer=r" +\d+ (?:Warning|Error)\(s\)|Time Elapsed ",
    ),
    "cc, gcc, g++, clang, clang++": Runner(
        error=r"\S+\.(?:[ch]|[ch]pp|cc|cxx):\d+:\d+: (?:fatal )?error: |collect2: error: ",
        is_silent=True,
        needs=r"\S+\.(?:c|cc|cpp|cxx)",
        idle="-E -M -MM",
    ),
    "javac": Runner(is_silent=True, needs=r"\S+\.java"),
}
_TASKS = {
    "tox": Runner(
        passed=r"  congratulations :\)",
        failed=r"  evaluation failed :\(",
        idle="-l -a -n list --notest",
    ),
    "pre-commit run": Runner(
        name="pre-commit",
        passed=r"\S[^\n.]*+\.{3,}+Passed$",
        failed=r"\S[^\n.]*+\.{3,}+Failed$",
        empty=r"\S[^\n.]*+\.{3,}+\(no files to check\)Skipped$",
        has_parts=True,
    ),
    "mvn, mvnw": Runner(
        name="maven",
        summary=r"\[[A-Z]+\] (Tests run: .*, Skipped: \d+)$",
        passed=r"\[INFO\] BUILD SUCCESS$",
        failed=r"\[INFO\] BUILD FAILURE|\[ERROR\] (?:Failed to execute|There are test failures"
        r"|.* -> \[Help 1\]$|\[Help 1\] http)",
        error=r"\[ERROR\] (?:COMPILATION ERROR|(\S+) .*<<< (?:FAILURE|ERROR)!)",
        empty=r"\[INFO\] (?:No tests to run|Tests are skipped)",
        trailer=r"\[INFO\]",
        needs_end=True,
        has_targets=True,
    ),
    "gradle, gradlew": Runner(
        passed=r"BUILD SUCCESSFUL in ",
        failed=r"BUILD FAILED in |FAILURE: Build |There were failing tests\.",
        error=r"\d+ tests? completed, \d+ failed|> Task \S+ FAILED$|(\S+ > .+) FAILED$",
        trailer=r"\d+ actionable task",
        idle="-m help tasks dependencies",
        has_targets=True,
    ),
    "xcodebuild": Runner(
        passed=r"\*\* (?:BUILD|TEST|TEST EXECUTE) SUCCEEDED \*\*",
        failed=r"\*\* [A-Z ]+ FAILED \*\*|The following build commands failed:",
        idle="-showsdks -showBuildSettings -showdestinations",
    ),
    "ninja, cmake --build": Runner(failed=r"ninja: build stopped: ", idle="-t -n clean help"),
    "make, gmake": Runner(
        failed=r"g?make(?:\[\d+\])?: (?:\*\*\* .*|Target .* not remade)",
        empty=r"g?make: (?:Nothing to be done for )?[`'](?:tests?|check|lint)'",
        is_silent=True,
        has_targets=True,
    ),
    "npm, yarn": Runner(
        failed=r"npm (?:error|ERR!) (?:Lifecycle script.*|code ELIFECYCLE)"
        r"|error Command failed with exit code",
        has_targets=True,
    ),
    "pnpm": Runner(
        failed=r"\W{0,2}(?:ELIFECYCLE|ERR_PNPM_RECURSIVE_RUN_FIRST_FAIL)\b.*",
        empty=r"No projects matched the filters|None of the selected packages has a ",
        is_silent=True,
        has_targets=True,
    ),
    "bun": Runner(
        failed=r'error: script "\S+" (?:exited with|was terminated)',
        is_silent=True,
        has_targets=True,
    ),
    "mise": Runner(
        failed=r"\[\S+\] ERROR .*|mise ERROR ",
        last_line=r"Finished in \d\S+",
        is_silent=True,
        has_targets=True,
    ),
    "just": Runner(failed=r"error: Recipe `\S+` failed", is_silent=True, has_targets=True),
    "task, rake, composer, turbo, nx, poe, ant": Runner(has_targets=True),
    "husky": Runner(failed=r"husky - \S+ (?:script failed|hook exited)", has_targets=True),
    _KNOWN_BY_NAME: Runner(name="", idle="list -l"),
}
_JOBS = {"test": _TESTS, "lint": _LINTERS, "typecheck": _TYPES, "build": _BUILDS, "any": _TASKS}
RUNNERS = {
    key.split(",")[0] if row.name is None else row.name: row._replace(commands=key, job=job)
    for job, table in _JOBS.items()
    for key, row in table.items()
}

_KINDS = ("summary", "passed", "failed", "error", "empty")
_OUTCOMES = {
    **dict.fromkeys(("passed", "pass", "passing", "succeeded", "xpassed", "+"), "passed"),
    **dict.fromkeys(("failed", "fail", "failing", "failure", "failures", "-"), "failed"),
    **dict.fromkeys(("error", "errors", "cancelled", "unexpected successes"), "failed"),
    **dict.fromkeys(("skipped", "skip", "skips", "pending", "todo", "ignored", "~"), "skipped"),
    **dict.fromkeys(("xfailed", "expected failures", "incomplete"), "skipped"),
    **dict.fromkeys(("test", "tests", "example", "examples", "runs", "run", "out of"), "total"),
}
_OUTCOME = "|".join(sorted(filter(lambda word: word[1:], _OUTCOMES), key=len, reverse=True))
# These are `3 passed`, `Passed: 3`, `+3`, and a word that stands for one test.
_COUNT = (
    rf"(?i)(\d{{1,9}}) (?:tests? |subtests (?=f))?({_OUTCOME})\b"
    rf"|\b({_OUTCOME})(?:: +|=| \(| )(\d{{1,9}}+)(?!%| [a-z])|(?<!\S)([-+~])(\d{{1,9}})"
    r"|(?:--- |\()(pass|skip)(?:: |ped\))"
)


class Report(Struct):
    """What one runner said in a command's output."""

    runner: Runner
    passes: int = 0
    """How many times it said that it passed."""
    failures: list[str] = []
    """Private: the lines that said that the run failed."""
    has_errors: bool = False
    """Whether it reported on a test or a line of code."""
    failed_tests: dict[str, None] = {}
    """Private: their names, in order."""
    tests: Tests | None = None
    is_empty: bool = False
    """Whether it found nothing to check, or skipped all of it."""
    ends_well: bool = False
    """Whether a pass follows its last failure."""
    end: int = 0
    """Where its last line ends in the output."""
    rivals: int = 0
    """The number of commands that may have printed it, less one."""

    @property
    def has_trouble(self) -> bool:
        return self.has_errors or bool(self.failures)


def reports_in(output: str, runners: tuple[str, ...] = tuple(RUNNERS)) -> dict[str, Report]:
    """Returns what each of these runners said in the output, if it said anything."""
    reports: dict[str, Report] = {}
    pattern, meanings = _pattern(runners)
    for found in pattern.finditer(f"\n{output}"):
        runner, kind = meanings[found.lastgroup or ""]
        has_group = kind in ("summary", "error")
        group = next(filter(None, found.groups()), "").strip() if has_group else ""
        tests = _tests(group or found[0]) if kind == "summary" else None
        if kind == "summary" and not tests:
            continue
        report = reports.setdefault(runner, Report(RUNNERS[runner]))
        if tests:
            report.tests = Tests.total([report.tests, tests])
            kind = "failed" if tests.failed else "passed" if tests.passed else "empty"
        report.passes += kind == "passed"
        report.failures += [found[0]] if kind == "failed" else []
        report.has_errors |= kind == "error"
        report.failed_tests |= {group: None} if group and kind == "error" else {}
        report.is_empty |= kind == "empty"
        report.ends_well = kind == "passed" or (report.ends_well and kind == "empty")
        report.end = found.end() - 1
    for report in reports.values():
        if tests := report.tests:
            report.tests = tests._replace(failed=tests.failed or len(report.failed_tests))
            report.is_empty = not (tests.passed or tests.failed)
        elif report.runner.has_parts and report.passes:
            report.is_empty = False
    return reports


@cache
def _pattern(runners: tuple[str, ...]) -> tuple[re.Pattern[str], dict[str, tuple[str, str]]]:
    """Returns one pattern for all of their lines, and the runner and kind by each group's name.

    It searches for a line break, which is far quicker than a search for `^`.
    """
    pairs = [(name, kind) for name in runners for kind in _KINDS if getattr(RUNNERS[name], kind)]
    meanings = {f"g{index}": pair for index, pair in enumerate(pairs)}
    parts = (f"(?:{getattr(RUNNERS[n], k)})(?P<{group}>)" for group, (n, k) in meanings.items())
    return re.compile(f"(?m)\n(?:{'|'.join(parts) or '(?!)'})"), meanings


@lru_cache(maxsize=256)
def _tests(summary: str) -> Tests | None:
    """Reads the counts in a summary. If it gives only a total, the rest have passed."""
    counts: Counter[str] = Counter()
    for before, word, label, after, sign, signed, single in re.findall(_COUNT, summary):
        outcome = _OUTCOMES[(word or label or sign or single).lower()]
        counts[outcome] += int(before or after or signed or 1)
    if not counts:
        return Tests() if "deselected" in summary else None
    failed, skipped = counts["failed"], counts["skipped"]
    return Tests(counts.get("passed", max(counts["total"] - failed - skipped, 0)), failed, skipped)
