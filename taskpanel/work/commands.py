"""Says what one command does: whether it checks, writes, formats or only reads, and what."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple

from taskpanel.work.runners import RUNNERS
from taskpanel.work.shell import CODE_OPTION, Words

Effect = Literal["reads", "writes", "formats", "commit", "stash", "unstash", "switch", "unknown"]
"""What a command other than a check does to the working tree. "commit" to "switch" are git's."""


class Check(NamedTuple):
    """A command that runs tests, a build, a type checker, a linter or a formatter."""

    name: str
    """A name such as "pytest". It never quotes the transcript, so history may store it."""
    runner: str
    """Its key in `RUNNERS`."""
    arguments: Words = ()
    job: str = "any"
    """As in `Runner`. For a script or a target, it is guessed from the name."""
    target: str = ""
    """The script or target that it runs."""
    options: Words = ()
    """The options before a script's name, which are the package manager's own."""
    places: Words = ()
    """The folders, packages or containers in which it runs, as named by options such as `-C`."""
    variables: Words = ()
    has_timeout: bool = False
    only_formats: bool = False

    @property
    def may_name_test(self) -> bool:
        paths, names, filters, _ = selected_by(self, ())
        return bool(paths or names or any(each[0] != "-" and "=" in each for each in filters))


def _names(text: str) -> frozenset[str]:
    return frozenset(re.split(r",\s+", text))


_RUNNER_OF = {words: name for name, row in RUNNERS.items() for words in _names(row.commands)}
_TARGET = (
    r"(?!db:)(?::?[\w-]+:)*?(?:(?:run|unit|integration|fmt|format)[-_])?"
    r"(tests?|spec|e2e|build|compile|assemble|lint|ktlint|detekt|vet|type-?check|check|verify|ci|tsc)"
    r"(?![a-z])"
)
# With one of these words, a target such as `test-db-up` only serves the checks.
_NO_CHECK_TARGET = (
    r"\b(?:watch|clean|setup|prepare|up|down|start|stop|serve|server|install|deps|updates?|seed"
    r"|reset|open|report|env|data|help|list)\b"
)
_WHOLE_TARGET = (
    r"tests?|spec|build|compile|assemble|lint|vet|type|typecheck|check|verify|tsc|package|install"
    r"|ci|all|full|run|fix|write|fmt|format|cov|coverage|race|verbose|quiet"
)
_OTHER_TARGETS = {"make": ("all",), "maven": ("package", "install")}
_JOBS = {
    "test": r"test|spec|e2e|pest|bats|\bava\b|cypress|mvnw? (?:verify|package|install)",
    "typecheck": r"type-?check|tsc",
    "lint": r"lint|vet|detekt",
    "build": r"build|compile|assemble",
}
_WRAPPERS = _names(
    """timeout, gtimeout, time, env, nice, nohup, sudo, command, stdbuf, xvfb-run, cross-env, npx,
    bunx, pnpx, uvx, uv run, uv tool run, poetry run, pipenv run, pdm run, hatch run, pixi run,
    pipx run, conda run, bundle exec, npm exec, pnpm exec, pnpm dlx, yarn exec, yarn dlx, bun x,
    coverage run, php, python, py, node, c8, nyc, go tool, micromamba run, mamba run, rye run,
    mise exec, mise x, doppler run, nix develop, bash, sh, $PYTHON"""
)
_MAY_START_CHECK = {e.split()[0] for e in (*_RUNNER_OF, *_WRAPPERS)} | {"docker", "docker-compose"}
# With these options, a wrapper is given code, or only inspects the program that it names.
_STARTS_NO_PROGRAM = rf"(?:python|bash|sh) {CODE_OPTION}|node (?:-[epc]|--check)|command -[vV]"
# The word after its options names a container.
_CONTAINER_WRAPPER = r"docker exec|docker[ -]compose (?:exec|run)"
# Options can stand between these and their subcommands, as in `cargo -q test`.
_WITH_SUBCOMMANDS = ("cargo", "go", "uv", "poetry")
# With these options, a wrapper runs the same command on another part of the project.
_PLACE_OPTION = r"-[CFw]|--(?:cwd|dir|directory|filter|package|prefix|project|workspace)"
# With one of these, a test runner builds the tests, and runs none.
_ONLY_BUILDING = r"--no-run|-DskipTests(?:=true)?|-Dmaven\.test\.skip(?:=true)?|test-compile"
# The options of wrappers and task runners whose value is the next word.
_VALUE_OPTIONS = _names(
    """-C, -c, -e, -f, -F, -k, -n, -p, -s, -u, -w, -W, -X, -x, --cwd, --dir, --directory, --extra,
    --env-file, --filter, --from, --group, --package, --prefix, --project, --python, --signal,
    --with, --workspace"""
)
# For these programs, some of those options take no value.
_NO_VALUE = {
    **dict.fromkeys(("npm", "yarn"), "-s"),
    **dict.fromkeys(("mvn", "mvnw"), "-e -X"),
    **dict.fromkeys(("bash", "sh"), "-c -e -u -x"),
    "pnpm": "-s -w",
    "make": "-s -k -n -w",
    "time": "-p",
    "python": "-c -u -s",
    "nix": "-c",
}
# With one of these, a runner does not apply the project's rules, or never ends, or always passes.
_IDLE = _names(
    """--version, -version, -V, --help, -help, -h, --list, -list, --show-config, --init, --watch,
    --dry-run, --just-print, --exit-zero, --if-present, --no-config, --isolated"""
)
_IDLE_MAKE = r"-[a-zA-Z]*[nqvitp][a-zA-Z]*"
# These change how a check runs or reports, and not what it checks. The second take a value.
_NEUTRAL_FLAG = (
    r"-[qvxsB]+|-r[a-zA-Z]*|-[jn]\d+|--?(?:quiet|verbose|silent|no-header|(?:no-?)?colou?r|race"
    r"|(?:no-)?cov[\w-]*|pretty|noEmit|run|runInBand|bail|(?:no-)?fail-?fast|nocapture|json|locked"
    r"|offline|release|(?:unsafe-)?fix(?:es)?|write|unsafe|check|test|batch-mode|no-daemon|nologo"
    r"|all-targets|disable-warnings|no-cache|forceExit|new=false"
    r"|output-on-failure|error-on-warnings|allow-parallel-runners|ci)(?:=.*)?|--|run"
)
_NEUTRAL_OPTION = (
    r"-[jnDW]|--?(?:tb|count|timeout|parallel|jobs|maxfail|durations|reporter|output-format|format"
    r"|test-threads|max[\w-]+|workers|console|verbosity|logger|out-format|test-reporter)"
)
_FILTER_OPTION = (
    r"-[kmtgpc]|--?(?:run|skip|grep|filter|ignore|deselect|config|project|features|(?:build-)?tags)"
)
_WIDENING = r"\S*-tags|--(?:features|all-features|workspace|all|strict|include-ignored)"
_NAME_OPTIONS = ("-k", "-t", "-g", "-run", "--grep", "--filter", "-Dtest")
_NEUTRAL_VARIABLE = (
    r"(?:CI|\w*COLOR\w*|TERM|\w*PATH|\w*CACHE\w*|\w*TMPDIR|\w*_HOME|PYTHON\w+|RUST_\w+|NODE_OPTIONS"
    r"|\w*DEBUG|\w*VERBOSE)="
)
# A plain run usually leaves out these tests.
_SUITE = r"integration|e2e|acceptance|smoke|slow|ignored"
# These change no file, unless their output is redirected.
_READERS = _names(
    """cat, head, tail, grep, egrep, rg, sed, awk, less, nl, ls, tree, find, fd, wc, sort, uniq,
    cut, tr, jq, diff, cmp, stat, file, du, df, xxd, od, echo, printf, pwd, cd, pushd, popd, which,
    type, test, [, :, true, false, set, source, ., sleep, wait, exit, date, basename, dirname,
    realpath, readlink, read, seq, ps, kill, lsof, mkdir, mktemp, chmod, gh, curl, ssh, go doc,
    go env, go list, go version, docker logs, docker ps, kubectl, journalctl, Write-Host, Out-Null,
    Get-Content, Get-ChildItem, Select-Object, Select-String, Out-String, Where-Object,
    for, done, fi"""
)
# Git's other commands leave the working tree alone.
_GIT: dict[str, Effect] = {
    **dict.fromkeys(("pull", "merge", "rebase", "switch", "checkout"), "switch"),
    **dict.fromkeys(("restore", "reset", "clean", "rm", "mv"), "writes"),
    **dict.fromkeys(("apply", "am", "revert", "cherry-pick"), "writes"),
    "commit": "commit",
    "stash": "stash",
    # Its hook may run a check.
    "push": "formats",
}
# These write files whose names we do not read, as `sed -i` does behind `xargs`.
_WRITING_UNNAMED = (
    r"\b(?:sed|perl) -[a-zA-Z0]*i|^find \. .*-delete|^(?:apply_)?patch\b|^(?:Set|Add)-Content "
)
_FORMATTERS = _names(
    "gofmt, gofumpt, goimports, go fmt, rustfmt, biome format, dart format, clang-format, shfmt"
)
# Quoted text, comments and harmless redirects, none of which starts a command or writes a file.
_INERT = re.compile(
    r"""'[^']*+'|"(?:[^"\\`$]++|\\.|\$(?!\())*+"|\\.|>&\d|> ?/dev/null|#(?<!\S#)[^\n]*+""", re.S
)
# With these options, a program that otherwise only reads may write.
_WRITING_OPTION = (
    r"--in-place|-delete|-exec|\b(?:sed|awk|curl|sort) [^|;&\n]{0,99}(?<= )-[a-zA-Z]*[ioO]"
)
_MAY_WRITE = re.compile(rf">|<<|{_WRITING_OPTION}|pr (?:create|checkout)")
_FIRST_WORDS = re.compile(
    r"[;&|\n(`][ \t]*+(?:(?:rtk|do|then|else|if|while) +)*+"
    r"(?:git (?:-C \S+ |--\S+ )*+(\S*)|(?!\w+=\S*+ *+(?:[;&\n]|$))([^\s;&|)]+))"
)


@lru_cache(maxsize=1024)
def only_reads(script: str) -> bool:
    """Whether all of its commands plainly only read. This quick test saves parsing most scripts."""
    bare = _INERT.sub("_", script)
    found = (each.groups("") for each in _FIRST_WORDS.finditer(f"\n{bare}"))
    return all(
        program in _READERS if program else git not in _GIT and git[:1] != "-"
        for git, program in found
    ) and not _MAY_WRITE.search(bare)


@lru_cache(maxsize=1024)
def check_of(words: Words, own_checks: Words = ()) -> Check | None:
    """Returns the check that a command runs, even behind `timeout 60 uv run`, or else None."""
    has_timeout = False
    skipped: list[str] = []
    while words:
        words = written = (_program(words[0]), *words[1:])
        if not (own_checks or words[0] in _MAY_START_CHECK):
            return None
        if words[0] in _WITH_SUBCOMMANDS:
            words = (words[0], *_after_options(words[1:], words[0]))
        if check := _named_check(words, own_checks):
            is_idle = check.runner == "make" and any(re.fullmatch(_IDLE_MAKE, w) for w in words)
            if is_idle or _IDLE.union(RUNNERS[check.runner].idle.split()).intersection(written):
                return None
            is_compiling = check.runner == "go test" and "-c" in words
            if is_compiling or any(re.fullmatch(_ONLY_BUILDING, word) for word in words):
                runner = RUNNERS[check.runner].includes or check.runner
                name = check.name.replace(" test", " build")
                arguments = tuple(word for word in check.arguments if word != "-c")
                check = check._replace(name=name, runner=runner, arguments=arguments, job="build")
            skipped += written[: len(written) - len(words) + 1]
            return check._replace(
                places=(*_places(skipped), *check.places),
                variables=tuple(word for word in skipped if re.match(r"\w+=", word)),
                has_timeout=has_timeout,
            )
        has_timeout = has_timeout or words[0].endswith("timeout")
        words = _unwrapped(words)
        wrapper = written[: len(written) - len(words)]
        skipped += ("-C", wrapper[-1]) if wrapper[0].startswith("docker") else wrapper
    return None


@lru_cache(maxsize=1024)
def selected_by(check: Check, variables: Words) -> tuple[Words, Words, Words, Words]:
    """Returns a check's paths, names, filters and suites. An unknown option is a filter."""
    paths, names, filters, suites = [], [], {*check.variables, *variables}, set()
    words = list(reversed(check.arguments))
    # A compiler's `-o` names its output.
    neutral = f"{_NEUTRAL_OPTION}|-o" if check.job == "build" else _NEUTRAL_OPTION
    while words:
        word = words.pop()
        option, has_value, value = word.partition("=")
        takes_value = re.fullmatch(f"{neutral}|{_FILTER_OPTION}", option)
        # vitest's `--run` is a flag, and Go's `-run` is a filter.
        if re.fullmatch(_NEUTRAL_FLAG, word) and option != "-run":
            continue
        if word[:1] == "-" and words and not has_value:
            is_value = takes_value or not re.search(r"^-|[./]", words[-1])
            value = words.pop() if is_value else ""
        if re.fullmatch(_WIDENING, option):
            suites.update((value or option).split(","))
        elif option in _NAME_OPTIONS and re.fullmatch(r"[\w/|^$]+", value):
            names += value.replace("^", "").split("|")
        elif word[:1] != "-" and not has_value:
            paths.append(word)
        elif not (re.fullmatch(neutral, option) or value in (".", "tsconfig.json")):
            filters.add(f"{option}={value}")
    # `test:unit` is a part of `test`, but `test:ci` and `lint:fix` are not.
    parts = set(re.findall(r"[a-z0-9]+|[A-Z][a-z]*", check.target if check.name else ""))
    suites |= {each for each in parts if re.fullmatch(_SUITE, each)}
    suites |= {"*"} if check.job == "test" and parts & {"ci", "all", "full"} else set()
    filters |= {each for each in parts if not re.fullmatch(_WHOLE_TARGET, each)}
    filters = {each for each in filters if not re.match(_NEUTRAL_VARIABLE, each)}
    return tuple(paths), tuple(names), tuple(filters), tuple(suites)


@lru_cache(maxsize=1024)
def effect_of(words: Words) -> tuple[Effect, Words]:
    """Returns what a command that is no check does, and the files that it plainly writes."""
    while (program := _program(words[0])) in ("rtk", "sudo", "command", "time") and words[1:]:
        words = words[1:]
    operands = tuple(word for word in words[1:] if word and not word.startswith("-"))
    if program == "git":
        return _git_effect(*_after_options(words[1:], "git") or [""])
    is_in_place = any(re.match(r"-[a-zA-Z0]*i|--in-p", word) for word in words[1:])
    if program in ("sed", "gsed", "perl") and is_in_place:
        # The script is the first operand, or follows each `-e`.
        scripts = {b for a, b in pairwise(words) if re.match(r"-\w*[ef]$", a)}
        return "writes", tuple(o for o in operands if o not in (scripts or operands[:1]))
    if program in ("rm", "mv", "tee", "touch", "unlink", "Remove-Item"):
        return "writes" if operands else "reads", operands
    if program in ("cp", "ln"):
        return "writes", operands[-1:]
    line, names = " ".join(words[:30]), {program, " ".join(words[:2])}
    if names & _FORMATTERS:
        return "formats", ()
    if names & _READERS and not re.search(_WRITING_OPTION, line):
        return "switch" if line.startswith("gh pr checkout") else "reads", ()
    return "writes" if re.search(_WRITING_UNNAMED, line) else "unknown", ()


def _git_effect(command: str, *arguments: str) -> tuple[Effect, Words]:
    effect, given = _GIT.get(command, "reads"), set(arguments)
    operands = tuple(word for word in arguments if not word.startswith("-"))
    is_idle = (
        (command == "stash" and arguments[:1] in (("list",), ("show",), ("drop",), ("clear",)))
        or (command == "restore" and "--staged" in given and "--worktree" not in given)
        or (command == "reset" and "--hard" not in given)
    )
    if is_idle or given & {"--cached", "--dry-run", "--check", "--help"}:
        return "reads", ()
    match command:
        case "stash" if arguments[:1] in (("pop",), ("apply",)):
            return "unstash", ()
        case "checkout" if "--" in given:
            return "writes", arguments[arguments.index("--") + 1 :]
        case "checkout" | "switch" if given & {"-b", "-B", "-c", "-C"}:
            return "switch" if operands[1:] else "reads", ()
        case "checkout" if operands and re.search(r"\.(?:[a-zA-Z]+)?$", operands[-1]):
            return "writes", operands[-1:]
    return effect, operands if command in ("restore", "rm", "mv") else ()


def _places(wrappers: Sequence[str]) -> Words:
    parts = [part for word in wrappers for part in word.split("=", 1)]
    # `--filter` finds a package by its name, from whichever folder of the project it is given.
    return tuple(
        f"$CLAUDE_PROJECT_DIR/{value}" if option == "--filter" and value[:1] != "." else value
        for option, value in pairwise(parts)
        if re.fullmatch(_PLACE_OPTION, option)
    )


@lru_cache(maxsize=1024)
def _program(word: str) -> str:
    name = word.replace("\\", "/").rpartition("/")[2].partition("@")[0]
    name = re.sub(r"\.(?:exe|cmd|bat)$", "", name)
    return "python" if re.fullmatch(r"(?:python|pypy)[\d.]*", name) else name


def _job(name: str) -> str:
    return next((job for job, pattern in _JOBS.items() if re.search(pattern, name)), "any")


def _named_check(words: Words, own_checks: Words) -> Check | None:
    """Returns the check whose name the words begin with, be it the user's or a runner's."""
    for own in own_checks:
        first, *rest = own.split() or [""]
        if first and words[: 1 + len(rest)] == (_program(first), *rest):
            return Check(own, "", words[1 + len(rest) :], _job(own))
    # `cargo +nightly test` names a toolchain.
    words = tuple(word for word in words if not word.startswith("+"))
    if words[:2] == ("npm", "t"):
        words = ("npm", "test", *words[2:])
    for length in (2, 1):
        name, arguments = " ".join(words[:length]), words[length:]
        if (runner := _RUNNER_OF.get(name)) is None:
            continue
        row = RUNNERS[runner]
        if row.has_targets:
            return _target_check(words, runner)
        has_needed = not row.needs or any(re.fullmatch(row.needs, word) for word in words[1:])
        if not (has_needed or row.job == "lint"):
            return None
        # A command takes its runner's name if it only adds a word to that, or needs a flag.
        if (name.startswith(f"{runner} ") or row.needs) and runner != "cc":
            name = runner
        job = row.job if row.job != "any" else _job(" ".join([name, *arguments]))
        return Check(name, runner, arguments, job, only_formats=not has_needed)
    return None


def _target_check(words: Words, runner: str) -> Check | None:
    """Returns the check that a program such as npm or make runs, going by its target's name."""
    program = words[0].replace("gmake", "make")
    rest = _after_options(words[1:], program)
    options = words[1 : len(words) - len(rest)]
    if program in ("npm", "pnpm", "yarn", "bun", "turbo", "nx", "mise"):
        places, rest = (rest[1:2], rest[2:]) if rest[:1] == ("workspace",) else ((), rest)
        is_run = rest[:1] in (("run",), ("run-script",), ("run-many",), ("affected",))
        if is_run:
            after = _after_options(rest[1:], program)
            options, rest = options + rest[1 : len(rest) - len(after)], after
        places += _places(options)
        targets, arguments = rest[:1], rest[1:]
        if program == "npm" and not is_run and targets != ("test",):
            return None
    else:
        targets, places = (), _places(options)
        while rest:
            targets, rest = (*targets, rest[0]), _after_options(rest[1:], program)
        arguments = tuple(word for word in words[1:] if word not in (*targets, "-C", *places))
    if program in ("make", "rake") and not targets:
        return Check(program, runner, arguments, places=places)
    checks = []
    for target in targets:
        is_chore = re.search(_NO_CHECK_TARGET, target.replace("_", "-"))
        found = None if is_chore else re.match(_TARGET, target)
        only_formats = re.fullmatch(r"(?:fmt|format)(?::fix|:write)?", target) is not None
        if found or only_formats or target in _OTHER_TARGETS.get(runner, ()):
            name = f"{program} {found[1] if found else target}"
            check = Check(name, runner, arguments, _job(name), target, options, places)
            checks.append(check._replace(only_formats=only_formats))
    return min(checks, key=lambda each: (each.only_formats, each.job != "test"), default=None)


def _unwrapped(words: Words) -> Words:
    """Returns the command that a wrapper runs, or nothing if this is no wrapper."""
    options = words[1 : len(words) - len(_after_options(words[1:], words[0]))]
    if any(re.fullmatch(_STARTS_NO_PROGRAM, f"{words[0]} {option}") for option in options):
        return ()
    for length in (3, 2, 1):
        if re.fullmatch(_CONTAINER_WRAPPER, " ".join(words[:length])):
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
