"""Says which commands are checks, and how each runner reports a pass or a failure."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from taskpanel.work.shell import Words, is_code_option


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
        r"|(?:\S+\.py )?[.sxX]*[FE][.sxXFE]* +\[ *\d+%\]|!+ (?:Interrupted|KeyboardInterrupt)"
        r"|ERROR: Coverage failure: ",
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
        r"\[INFO\] BUILD FAILURE|\[ERROR\] (?:Failed to execute|COMPILATION ERROR"
        r"|There are test failures|Tests run: .*, Skipped: \d+$|.* -> \[Help 1\]$"
        r"|\[Help 1\] http)",
        r"\[INFO\] BUILD SUCCESS$",
    ),
    "gradle": Runner(
        r"BUILD FAILED in |FAILURE: Build |\d+ tests? completed, \d+ failed"
        r"|There were failing tests\.|> Task \S+ FAILED$",
        r"BUILD SUCCESSFUL in .*",
    ),
    # Each project of a solution has its own summary, so none covers the whole run.
    "dotnet": Runner(
        r"Failed! +- Failed: |Test Run Failed\.|Test summary: total: \d+, failed: [1-9]"
        r"|Build FAILED\.|\S.*: error (?:CS|FS|BC)\d+: "
    ),
    "rspec": Runner(
        r"\d+ examples?, (?:[1-9]\d* failures?|.* occurred outside of examples)|rspec '?\./\S+ # ",
        r"[1-9]\d* examples?, 0 failures(?:, \d+ pending)?$",
        r"Randomized with seed ",
    ),
    "minitest": Runner(
        r"\d+ runs, \d+ assertions, (?:[1-9]\d* failures|0 failures, [1-9])",
        r"[1-9]\d* runs, \d+ assertions, 0 failures, 0 errors, .*",
    ),
    "ctest": Runner(
        r"\d+% tests passed, [1-9]\d* tests failed|Errors while running CTest",
        r"100% tests passed(?:, 0 tests failed)? out of [1-9].*",
        r"Total Test time ",
    ),
    "cc": Runner(
        r"\S+\.(?:[ch]|[ch]pp|cc|cxx):\d+:\d+: (?:fatal )?error: |collect2: error: ", is_silent=True
    ),
    "ninja": Runner(r"ninja: build stopped: "),
    "playwright": Runner(r"  \d+ failed\n    \S.* › "),
    "make": Runner(r"g?make(?:\[\d+\])?: (?:\*\*\* |Target .* not remade)"),
    "npm": Runner(r"npm (?:error|ERR!) (?:Lifecycle script|code ELIFECYCLE)|\W*ELIFECYCLE\b"),
    "vite": Runner(r"error during build:", r"✓ built in .*"),
}


class Check(NamedTuple):
    """A command that runs tests, a build, a type checker or a linter."""

    name: str
    """A name such as "pytest". It is ours or from the user's settings, so it may be stored."""
    arguments: Words
    runner: str | None = None
    """Its key in `RUNNERS`. With None, it may run any of them, as a script does."""
    has_timeout: bool = False


_C_COMPILERS = ("cc", "gcc", "g++", "clang", "clang++")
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
    "django test": "unittest",
    "django-admin test": "unittest",
    "rspec": "rspec",
    "rails test": "minitest",
    "ctest": "ctest",
    **dict.fromkeys(
        re.split(
            r",\s+",
            """tox, nox, pylint, ty check, pyrefly check, lint-imports, pre-commit run, py_compile,
            compileall, biome check, biome lint, biome ci, oxlint, stylelint, svelte-check, ava,
            playwright test, cypress run, next build, next lint, ng build, ng test, astro check,
            astro build, bun test, deno test, deno check, deno lint, cargo nextest, staticcheck,
            golangci-lint run, gotestsum, cmake --build, meson test, meson compile, ninja,
            bazel test, bazel build, dotnet test, dotnet build, swift test, swift build, swiftlint,
            xcodebuild, rubocop, standardrb, phpunit, pest, phpstan, artisan test, mix test,
            mix compile, mix credo, flutter test, flutter analyze, dart test, dart analyze, bats,
            zig build, zig test, sbt test, sbt compile, cabal test, cabal build, stack test,
            stack build, shellcheck, terraform validate, hatch test, uv build, sphinx-build,
            mkdocs build, manage.py check, react-scripts test, react-scripts build, nuxt build,
            nest build, ng lint, msbuild, clang-tidy, test.sh, run_tests.sh, run-tests.sh""",
        )
    ),
}
# These are checks only with an argument that matches the pattern. Then come the name and runner.
_FLAGGED: dict[str, tuple[str, str, str | None]] = {
    "node": ("--test", "node --test", "node --test"),
    "tsx": ("--test", "node --test", "node --test"),
    "ruff format": ("--check", "ruff format", "ruff format"),
    "prettier": ("--check|-c", "prettier", "prettier"),
    "black": ("--check", "black", None),
    "isort": ("--check(?:-only)?", "isort", None),
    "cargo fmt": ("--check", "cargo fmt", None),
    "dotnet format": ("--verify-no-changes", "dotnet format", None),
    "ruby": (r"\S*test/\S+_test\.rb", "minitest", "minitest"),
    "javac": (r"\S+\.java", "javac", None),
    **{name: (r"\S+\.(?:c|cc|cpp|cxx)", name, "cc") for name in _C_COMPILERS},
}
_PACKAGE_MANAGERS = ("npm", "pnpm", "yarn", "bun")
# These run a script or a target that the project names.
_TASK_RUNNERS = {
    **dict.fromkeys((*_PACKAGE_MANAGERS, "make", "gmake", "just", "task", "rake", "composer")),
    **dict.fromkeys(("turbo", "nx", "poe", "ant")),
    **dict.fromkeys(("mvn", "mvnw"), "maven"),
    **dict.fromkeys(("gradle", "gradlew"), "gradle"),
}
_TARGET = re.compile(
    r"(?!db:)(?::?[\w-]+:)*?(?:(?:run|unit|integration|fmt|format)[-_])?"
    r"(tests?|spec|e2e|build|compile|assemble|lint|ktlint|detekt|vet|type-?check|check|verify|ci|tsc)"
    r"(?![a-z])"
)
# With one of these words, a target such as `test-db-up` only serves the checks.
_NO_CHECK_TARGET = re.compile(
    r"\b(?:watch|clean|setup|prepare|up|down|start|stop|serve|server|install|deps|updates?|seed"
    r"|reset|open|report|env|data|help|list)\b"
)
_OTHER_TARGETS = {"make": ("all",), "maven": ("package", "install")}
_WRAPPERS = re.split(
    r",\s+",
    """timeout, gtimeout, time, env, nice, nohup, sudo, command, stdbuf, xvfb-run, cross-env, npx,
    bunx, pnpx, uvx, uv run, uv tool run, poetry run, pipenv run, pdm run, hatch run, pixi run,
    pipx run, conda run, bundle exec, npm exec, pnpm exec, pnpm dlx, yarn exec, yarn dlx, bun x,
    coverage run, php, python, py, node, c8, nyc, go tool, micromamba run, mamba run, rye run,
    mise exec, doppler run, bash, sh, $PYTHON""",
)
# The word after their options names a container.
_CONTAINER_WRAPPERS = (
    "docker exec",
    "docker compose exec",
    "docker compose run",
    "docker-compose exec",
    "docker-compose run",
)
# Options can stand between these and their subcommands, as in `cargo -q test`.
_WITH_SUBCOMMANDS = ("cargo", "go", "uv", "poetry")
# With these options, a wrapper runs the same command on another part of the project.
_PLACE_OPTION = r"-[CFw]|--(?:cwd|dir|directory|filter|package|prefix|project|workspace)"
# With one of these, a test runner builds the tests, and runs none.
_ONLY_BUILDING = r"--no-run|-DskipTests(?:=true)?|-Dmaven\.test\.skip(?:=true)?|test-compile"
# The options of wrappers and task runners whose value is the next word.
_VALUE_OPTIONS = frozenset(
    re.split(
        r"\s+",
        """-C -e -f -F -k -n -p -s -u -w -W -X -x --cwd --dir --directory --env-file --extra
        --filter --from --group --package --prefix --project --python --signal --with
        --workspace""",
    )
)
_NO_VALUE = {
    "npm": "-s",
    "pnpm": "-s -w",
    "yarn": "-s",
    "make": "-s -k -n -w",
    "time": "-p",
    "python": "-u -s",
    "mvn": "-e -X",
    "mvnw": "-e -X",
    "bash": "-e -u -x",
    "sh": "-e -u -x",
}
# With one of these, the runner checks nothing, or does not end, or always exits with 0.
_NOT_CHECKING = frozenset(
    re.split(
        r"\s+",
        """--version -version -V --help -help -h --collect-only --co --fixtures --markers --list
        -list --listTests --listFilesOnly --showConfig --show-config --show-settings --show-files
        --print-config --init --watch --watchAll --dry-run --just-print --exit-zero --clearCache
        --fix-only --if-present --setup-plan --setup-only --cache-show --list-tests --noCheck
        --show-only --watchAll=true""",
    )
)
_NOT_CHECKING_FOR = {
    "make": ("-n", "-q", "-v", "-i", "-t", "-p"),
    "tsc": ("-v", "-w", "--clean"),
    "go test": ("-n", "-c"),
    "ctest": ("-N",),
    "cmake --build": ("clean", "help"),
    **dict.fromkeys(("gradle", "gradlew"), ("-m", "help", "tasks", "dependencies")),
    **dict.fromkeys(_C_COMPILERS, ("-E", "-M", "-MM")),
    "eslint": ("-v",),
    "vitest": ("watch", "list", "init", "-v"),
    "ninja": ("-t", "-n", "clean"),
    "cargo nextest": ("list",),
    "tox": ("-l", "-a", "list"),
    "nox": ("-l",),
    "xcodebuild": ("-showsdks", "-showBuildSettings", "-showdestinations"),
}
_PROGRAMS = frozenset(name.split()[0] for name in (*_CHECKS, *_FLAGGED, *_TASK_RUNNERS))
_WORD = re.compile(r"[\w.+-]+")
_WINDOWS_SUFFIX = re.compile(r"\.(?:exe|cmd|bat)\b")


def may_hold_check(script: str, own_checks: Sequence[str]) -> bool:
    """Whether the script might run a check. This quick test saves parsing most scripts."""
    words = _WORD.findall(_WINDOWS_SUFFIX.sub("", script))
    return not _PROGRAMS.isdisjoint(words) or any(
        _program(word) in script for own in own_checks for word in own.split()[:1]
    )


def check_of(words: Words, own_checks: Sequence[str] = ()) -> Check | None:
    """Returns the check that a command runs, even behind `timeout 60 uv run`, or else None."""
    has_timeout = False
    places: list[str] = []
    while words:
        words = written = (_program(words[0]), *words[1:])
        if words[0] in _WITH_SUBCOMMANDS:
            words = (words[0], *_after_options(words[1:], words[0]))
        if check := _own_check(words, own_checks) or _known_check(words):
            refused = _NOT_CHECKING.union(_NOT_CHECKING_FOR.get(words[0], ()))
            refused = refused.union(_NOT_CHECKING_FOR.get(check.name, ()))
            if not refused.isdisjoint(written):
                return None
            if any(re.fullmatch(_ONLY_BUILDING, word) for word in words):
                check = check._replace(name=check.name.replace(" test", " build"))
            places += _places(written[: len(written) - len(words) + 1])
            return check._replace(arguments=(*places, *check.arguments), has_timeout=has_timeout)
        has_timeout = has_timeout or words[0].endswith("timeout")
        words = _unwrapped(words)
        places += _places(written[: len(written) - len(words)])
    return None


def _places(wrapper: Words) -> list[str]:
    """Returns the words that say where a wrapper runs its command: a folder, or a container."""
    if wrapper[0].startswith("docker"):
        return [wrapper[-1]]
    parts = [part for word in wrapper for part in word.split("=", 1)]
    return [value for option, value in pairwise(parts) if re.fullmatch(_PLACE_OPTION, option)]


def _program(word: str) -> str:
    name = word.replace("\\", "/").rpartition("/")[2].partition("@")[0]
    name = _WINDOWS_SUFFIX.sub("", name)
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
    if words[:2] == ("npm", "t"):
        words = ("npm", "test", *words[2:])
    for length in (2, 1):
        name, arguments = " ".join(words[:length]), words[length:]
        if name in _CHECKS:
            return Check(name.replace("ruff check", "ruff"), arguments, _CHECKS[name])
        if name in _FLAGGED and any(re.fullmatch(_FLAGGED[name][0], a) for a in arguments):
            return Check(_FLAGGED[name][1], arguments, _FLAGGED[name][2])
    return _task_check(words) if words and words[0] in _TASK_RUNNERS else None


def _task_check(words: Words) -> Check | None:
    program, runner = words[0].replace("gmake", "make"), _TASK_RUNNERS[words[0]]
    rest = _after_options(words[1:], program)
    if program in _PACKAGE_MANAGERS or program in ("turbo", "nx"):
        is_run = rest[:1] in (("run",), ("run-script",))
        rest = rest[2:] if rest[:1] == ("workspace",) else rest
        is_run = is_run or (program == "nx" and rest[:1] in (("run-many",), ("affected",)))
        targets = _after_options(rest[1:], program)[:1] if is_run else rest[:1]
        if program == "npm" and not is_run and targets != ("test",):
            return None
    else:
        targets = ()
        while rest:
            targets, rest = (*targets, rest[0]), _after_options(rest[1:], program)
    if program in ("make", "rake") and not targets:
        return Check(program, words[1:])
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
    # What follows `-c` or `-e` is code, and not the name of a program.
    if words[0] in ("python", "bash", "sh"):
        options = words[1 : len(words) - len(_after_options(words[1:], words[0]))]
        if any(map(is_code_option, options)):
            return ()
    if words[0] == "node" and not {"-e", "-p", "-c", "--check"}.isdisjoint(words):
        return ()
    for length in (3, 2, 1):
        if " ".join(words[:length]) in _CONTAINER_WRAPPERS:
            # A detached command's status is not known.
            is_detached = any(re.fullmatch(r"-[a-zA-Z]*d[itT]*|--detach", word) for word in words)
            return () if is_detached else _after_options(words[length:], words[0])[1:]
        if " ".join(words[:length]) in _WRAPPERS:
            return _after_options(words[length:], words[0])
    if words[0] in ("pnpm", "yarn", "bun"):
        # They run a package's program by its name, as in `pnpm --filter web exec vitest`.
        rest = _after_options(words[1:], words[0])
        return rest[1:] if rest[:1] in (("run",), ("exec",)) else rest
    return ()


def _after_options(words: Words, program: str) -> Words:
    """Returns the words that follow a wrapper's options, variables and durations."""
    index, no_value = 0, _NO_VALUE.get(program, "").split()
    while index < len(words) and re.match(r"-|\w+=|[\d.]+[smh]?$|\$\(nproc", words[index]):
        index += 2 if words[index] in _VALUE_OPTIONS and words[index] not in no_value else 1
    return words[index:]
