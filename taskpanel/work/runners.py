"""Says which commands are checks, and how each runner reports a pass or a failure."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from taskpanel.work.shell import Words


class Runner(NamedTuple):
    """The patterns of one runner's output. Each is matched at the start of a line."""

    failed: str
    passed: str = ""
    """A summary that covers the whole run."""
    trailer: str = ""
    """The lines that may follow that summary."""
    needs_end: bool = False
    """Whether a failure may still follow the summary, so that the output's end must be seen."""
    is_silent: bool = False
    """Whether it prints nothing when it passes, and always something when it fails."""


_PYTEST_COUNT = r"\d+ (?:subtests )?(?:passed|skipped|deselected|xfailed|xpassed|warnings?|rerun)"
_RUST_ERROR = r"error(?:\[E\d+\]: |: could not compile |: test failed|: \d+ targets? failed)"
_GO_ERROR = r"(?:vet: )?\S+\.go:\d+:\d+: "

RUNNERS = {
    "pytest": Runner(
        r"(?:=+ )?(?:\d+ [a-z ]+, )*\d+ (?:failed|errors?)\b.* in \d[\d.]*s"
        r"|=+ (?:FAILURES|ERRORS) ="
        r"|(?:FAILED|ERROR) \S+\.py\b|\S+\.py::\S+ (?:FAILED|ERROR)\b|FAIL Required test coverage"
        r"|(?:\S+\.py )?[.sxX]*[FE][.sxXFE]* +\[ *\d+%\]|!+ (?:Interrupted|KeyboardInterrupt)",
        rf"(?:=+ )?(?=.*\d passed)(?:{_PYTEST_COUNT}(?:, )?)+ in \d[\d.]*s.*",
    ),
    "unittest": Runner(
        r"FAILED \((?:failures|errors|unexpected)|(?:FAIL|ERROR): \w+ \([\w.]+\)",
        r"Ran [1-9]\d* tests? in [\d.]+s\n\nOK(?: \(.*\))?$",
    ),
    "ruff": Runner(
        r"Found \d+ errors?(?:\.$| \(\d+ fixed, [1-9])|\S+\.pyi?:\d+:\d+: [A-Z]+\d+ "
        r"|\[\*\] \d+ fixable with|[A-Z]+\d+ .*\n +--> \S+\.pyi?:",
        r"All checks passed!$|Found \d+ errors? \(\d+ fixed, 0 remaining\)\.$",
    ),
    "ruff format": Runner(
        r"Would reformat: |\d+ files? would be reformatted", r"\d+ files? already formatted$"
    ),
    "mypy": Runner(
        r"Found \d+ errors? in \d+ files? \(|\S+\.pyi?:\d+(?::\d+)?: error: ",
        r"Success: no issues found in \d+ source files?$",
    ),
    "pyright": Runner(r"[1-9]\d* errors?, \d+ warnings?, ", r"0 errors, 0 warnings, .*"),
    "flake8": Runner(r"\S+\.py:\d+:\d+: [A-Z]+\d+ ", is_silent=True),
    "tsc": Runner(r"(?:\S.*[:-] )?error TS\d+: ", is_silent=True),
    "eslint": Runner(
        r"✖ \d+ problems? \([1-9]| +\d+:\d+ +error  |ESLint found too many warnings", is_silent=True
    ),
    "prettier": Runner(
        r"\[warn\] Code style issues found", r"All matched files use Prettier code style!$"
    ),
    "jest": Runner(
        r"(?:Tests|Test Suites): +\d+ failed| ?FAIL +\S+\.[cm]?[jt]sx?\b"
        r"|Jest: .*threshold.* not met",
        r"Test Suites: (?:\d+ skipped, )?\d+ passed, .*\nTests: +(?:\d+ (?:skipped|todo), )*"
        r"\d+ passed, .*",
        r"Snapshots: |Time: |Ran all test suites",
    ),
    "vitest": Runner(
        r" +(?:Test Files|Tests) +\d+ failed| +Errors +\d+ error| FAIL +\S+\.[cm]?[jt]sx?\b"
        r"| ❯ \S+ \(\d+ tests? \| \d+ failed|ERROR: Coverage for ",
        r" +Test Files +\d+ passed.*\n +Tests +\d+ passed.*",
        r" +Start at | +Duration ",
        needs_end=True,
    ),
    "mocha": Runner(r"  \d+ failing$", r"  [1-9]\d* passing \(.*", r"  \d+ pending", True),
    "node --test": Runner(
        r"[#ℹ] (?:fail|cancelled) [1-9]|not ok \d+ - (?!.*# TODO)|✖ failing tests:",
        r"[#ℹ] pass [1-9]\d*\n[#ℹ] fail 0\n[#ℹ] cancelled 0$",
        r"[#ℹ] ",
    ),
    "cargo test": Runner(
        rf"test result: FAILED\.|test \S+ \.\.\. FAILED$|{_RUST_ERROR}",
        r"test result: ok\. .*",
        r" +(?:Compiling|Finished|Running|Doc-tests) |all doctests ran in ",
        needs_end=True,
    ),
    "cargo build": Runner(_RUST_ERROR, r" +Finished .*target\(s\) in .*"),
    "go test": Runner(
        r"FAIL(?:$|\t)| *--- FAIL: ", r"ok  \t\S+\t.*", r"ok  \t|\?   \t", needs_end=True
    ),
    "go build": Runner(_GO_ERROR, is_silent=True),
    "maven": Runner(
        r"\[INFO\] BUILD FAILURE|\[ERROR\] Failed to execute", r"\[INFO\] BUILD SUCCESS$"
    ),
    "gradle": Runner(r"BUILD FAILED in |FAILURE: Build ", r"BUILD SUCCESSFUL in .*"),
    "make": Runner(r"g?make(?:\[\d+\])?: (?:\*\*\* |Target .* not remade)"),
    "npm": Runner(r"npm (?:error|ERR!) (?:Lifecycle script|code ELIFECYCLE)|\W*ELIFECYCLE\b"),
    "vite": Runner(r"error during build:", r"✓ built in .*"),
}


class Check(NamedTuple):
    """A command that runs tests, a build, a type checker or a linter."""

    name: str
    """It comes from the tables here or from the user's setting, so it may be stored."""
    arguments: Words
    runner: str | None = None
    """Its key in `RUNNERS`. With None, it may run any of them, as a script does."""
    has_timeout: bool = False


# The first words of each check, with the runner whose output it has.
_CHECKS: dict[str, str | None] = {
    **{name: name for name in ("pytest", "unittest", "mypy", "pyright", "flake8", "tsc")},
    **{name: name for name in ("eslint", "jest", "vitest", "mocha", "cargo test", "go test")},
    **dict.fromkeys(("cargo build", "cargo check", "cargo clippy"), "cargo build"),
    **dict.fromkeys(("go build", "go vet"), "go build"),
    "py.test": "pytest",
    "manage.py test": "unittest",
    "ruff check": "ruff",
    "basedpyright": "pyright",
    "vue-tsc": "tsc",
    "tsgo": "tsc",
    "vite build": "vite",
    **dict.fromkeys(
        re.split(
            r",\s+",
            """tox, nox, pylint, ty check, pyrefly check, lint-imports, pre-commit run, py_compile,
            compileall, biome check, biome lint, biome ci, oxlint, stylelint, svelte-check, ava,
            playwright test, cypress run, next build, next lint, ng build, ng test, astro check,
            astro build, bun test, deno test, deno check, deno lint, cargo nextest, staticcheck,
            golangci-lint run, gotestsum, ctest, cmake --build, meson test, meson compile, ninja,
            bazel test, bazel build, dotnet test, dotnet build, swift test, swift build, swiftlint,
            xcodebuild, rspec, rubocop, rails test, phpunit, pest, phpstan, artisan test, mix test,
            mix compile, mix credo, flutter test, flutter analyze, dart test, dart analyze, bats,
            zig build, zig test, sbt test, sbt compile, cabal test, cabal build, stack test,
            stack build, shellcheck, terraform validate""",
        )
    ),
}
# These are checks only with the flag.
_FLAGGED = {
    "node": ("--test", "node --test", "node --test"),
    "tsx": ("--test", "node --test", "node --test"),
    "ruff format": ("--check", "ruff format", "ruff format"),
    "prettier": ("--check", "prettier", "prettier"),
    "black": ("--check", "black", None),
    "cargo fmt": ("--check", "cargo fmt", None),
}
_PACKAGE_MANAGERS = ("npm", "pnpm", "yarn", "bun")
# These run a script or a target that the project names.
_TASK_RUNNERS = {
    **dict.fromkeys((*_PACKAGE_MANAGERS, "make", "gmake", "just", "task", "rake", "composer")),
    **dict.fromkeys(("turbo", "nx")),
    **dict.fromkeys(("mvn", "mvnw"), "maven"),
    **dict.fromkeys(("gradle", "gradlew"), "gradle"),
}
_TARGET = re.compile(
    r"(?::?[\w-]+:)*?(tests?|spec|e2e|build|compile|lint|type-?check|check|verify|ci|tsc)(?![a-z])"
)
# With one of these words, a target such as `test-db-up` only serves the checks.
_NO_CHECK_TARGET = re.compile(
    r"\b(?:watch|clean|setup|prepare|up|down|start|stop|serve|server|install|deps|updates?|seed"
    r"|reset|open|report|env|data|help|list)\b"
)
_OTHER_TARGETS = {"make": ("all",), "maven": ("package", "install"), "gradle": ("assemble",)}
_WRAPPERS = re.split(
    r",\s+",
    """timeout, gtimeout, time, env, nice, nohup, sudo, command, stdbuf, xvfb-run, cross-env, npx,
    bunx, pnpx, uvx, uv run, uv tool run, poetry run, pipenv run, pdm run, hatch run, pixi run,
    pipx run, conda run, bundle exec, npm exec, pnpm exec, pnpm dlx, yarn exec, yarn dlx, bun x,
    coverage run, php, python, py""",
)
# The options of wrappers and task runners whose value is the next word.
_VALUE_OPTIONS = frozenset(
    re.split(
        r"\s+",
        """-C -f -F -k -n -p -s -u -w -W -X -x --cwd --dir --directory --env-file --extra --filter
        --from --group --package --prefix --project --python --signal --with --workspace""",
    )
)
_NO_VALUE = {
    "npm": "-s",
    "pnpm": "-s -w",
    "yarn": "-s",
    "make": "-s -k -n -w",
    "time": "-p",
    "python": "-u -s",
}
# With one of these, the runner checks nothing, or does not end, or always exits with 0.
_NOT_CHECKING = frozenset(
    re.split(
        r"\s+",
        """--version -version -V --help -help -h --collect-only --co --fixtures --markers --list
        -list --listTests --listFilesOnly --showConfig --show-config --show-settings --show-files
        --print-config --init --watch --watchAll --dry-run --just-print --exit-zero --clearCache
        --fix-only --if-present --setup-plan""",
    )
)
_NOT_CHECKING_FOR = {
    "make": ("-n", "-q", "-v", "-i", "-t", "-p"),
    "tsc": ("-v", "-w"),
    "eslint": ("-v",),
    "vitest": ("watch", "list", "init", "-v"),
    "ninja": ("-t", "-n", "clean"),
    "cargo nextest": ("list",),
    "tox": ("-l", "-a", "list"),
    "nox": ("-l",),
    "xcodebuild": ("-showsdks", "-showBuildSettings", "-showdestinations"),
}
_PROGRAMS = frozenset(name.split()[0] for name in (*_CHECKS, *_FLAGGED, *_TASK_RUNNERS))
_WORD = re.compile(r"[\w.-]+")


def may_hold_check(script: str, own_checks: Sequence[str]) -> bool:
    """A quick test that spares most commands the parser."""
    words = _WORD.findall(script.replace(".exe", "").replace(".cmd", ""))
    return not _PROGRAMS.isdisjoint(words) or any(
        _program(word) in script for own in own_checks for word in own.split()[:1]
    )


def check_of(words: Words, own_checks: Sequence[str] = ()) -> Check | None:
    """Returns the check that a command runs, also behind wrappers such as `timeout 60 uv run`."""
    has_timeout = False
    while words:
        words = (_program(words[0]), *words[1:])
        if check := _own_check(words, own_checks) or _known_check(words):
            refused = _NOT_CHECKING.union(_NOT_CHECKING_FOR.get(words[0], ()))
            refused = refused.union(_NOT_CHECKING_FOR.get(check.name, ()))
            return check._replace(has_timeout=has_timeout) if refused.isdisjoint(words) else None
        has_timeout = has_timeout or words[0].endswith("timeout")
        words = _unwrapped(words)
    return None


def _program(word: str) -> str:
    name = word.replace("\\", "/").rpartition("/")[2].partition("@")[0]
    name = name.removesuffix(".exe").removesuffix(".cmd")
    return "python" if re.fullmatch(r"(?:python|pypy)[\d.]*", name) else name


def _own_check(words: Words, own_checks: Sequence[str]) -> Check | None:
    for own in own_checks:
        first, *rest = own.split() or [""]
        if first and words[: 1 + len(rest)] == (_program(first), *rest):
            return Check(own, words[1 + len(rest) :])
    return None


def _known_check(words: Words) -> Check | None:
    # `cargo +nightly test` names a toolchain.
    words = tuple(word for word in words if not word.startswith("+"))
    for length in (2, 1):
        name, arguments = " ".join(words[:length]), words[length:]
        if name in _CHECKS:
            return Check(name.replace("ruff check", "ruff"), arguments, _CHECKS[name])
        if name in _FLAGGED and _FLAGGED[name][0] in arguments:
            return Check(_FLAGGED[name][1], arguments, _FLAGGED[name][2])
    return _task_check(words) if words and words[0] in _TASK_RUNNERS else None


def _task_check(words: Words) -> Check | None:
    program, runner = words[0].replace("gmake", "make"), _TASK_RUNNERS[words[0]]
    rest = _after_options(words[1:], program)
    if program in _PACKAGE_MANAGERS or program in ("turbo", "nx"):
        is_run = rest[:1] in (("run",), ("run-script",))
        rest = rest[2:] if rest[:1] == ("workspace",) else rest
        targets = _after_options(rest[1:], program)[:1] if is_run else rest[:1]
        if program == "npm" and not is_run and targets != ("test",):
            return None
    else:
        targets = ()
        while rest:
            targets, rest = (*targets, rest[0]), _after_options(rest[1:], program)
    if program == "make" and not targets:
        return Check("make", words[1:])
    for target in targets:
        found = None if _NO_CHECK_TARGET.search(target.replace("_", "-")) else _TARGET.match(target)
        if not (found or target in _OTHER_TARGETS.get(runner or program, ())):
            continue
        arguments = tuple(word for word in words[1:] if word != "run")
        return Check(f"{program} {found[1] if found else target}", arguments, runner)
    return None


def _unwrapped(words: Words) -> Words:
    """Returns the command that a wrapper runs, or nothing if this is no wrapper."""
    if words[:2] in (("command", "-v"), ("command", "-V")):
        return ()
    if words[0] == "python" and any(word == "-c" for word in words[1:3]):
        return ()
    for length in (3, 2, 1):
        if " ".join(words[:length]) in _WRAPPERS:
            return _after_options(words[length:], words[0])
    if words[0] in ("pnpm", "yarn", "bun"):
        # They run a package's program by its name, as in `pnpm --filter web exec vitest`.
        rest = _after_options(words[1:], words[0])
        return rest[1:] if rest[:1] in (("run",), ("exec",)) else rest
    return ()


def _after_options(words: Words, program: str) -> Words:
    """Skips options, variables and durations."""
    index, no_value = 0, _NO_VALUE.get(program, "").split()
    while index < len(words) and re.match(r"-|\w+=|[\d.]+[smh]?$|\$\(nproc", words[index]):
        index += 2 if words[index] in _VALUE_OPTIONS and words[index] not in no_value else 1
    return words[index:]
