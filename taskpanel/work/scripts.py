"""Makes the work records of a shell script that ran: its checks, writes and commits, in order."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache, reduce
from hashlib import sha256
from pathlib import Path

from msgspec import Struct

from taskpanel.agents.events import CommandRan, TranscriptInfo
from taskpanel.system.git import checkout_of
from taskpanel.system.records import local_path
from taskpanel.text import without_colours
from taskpanel.work import records
from taskpanel.work.checks import CheckRun, check_runs
from taskpanel.work.commands import effect_of, only_reads, selected_by
from taskpanel.work.records import Checked, Result, Selection, WorkRecord, is_inside, needs_check
from taskpanel.work.runners import RUNNERS
from taskpanel.work.shell import Command, Words, commands_of

_MOST_COMMAND, _LAST_LINES, _LAST_CHARACTERS, _MOST_NAMES = 1000, 6, 1200, 50
_COMMIT = r"(?m)^\[(?:detached HEAD|\S+)(?: \(root-commit\))? ([0-9a-f]{7,64})\] "
_COMMITTING = {"commit", "cherry-pick", "revert"}
_GIT_DID_NOTHING = r"(?m)^(?:No local changes to save|Already (?:on|up.to))"
_PULL_REQUEST = r"(?m)^https://[\w.-]+/[\w.-]+/[\w.-]+/pull/\d+$"
_TEMPORARY = r"(?i)[/\\]te?mp\b|/var/folders/|mktemp|\$(?:\W|env:)?te?mp"
_PROJECT_TOP = re.compile(r"\$\(git rev-parse --show-toplevel[^)]*\)|\$\{?CLAUDE_PROJECT_DIR\}?")
_HOME = r"(?:/mnt/\w)?/(?:Users|home)/[^/]+"
# The transcript does not say which files git ignores, but nearly every project ignores these.
_IGNORED = (
    r"(?:^|/)(?:\.git|node_modules|\.?venv|__pycache__|\.\w*cache|dist)(?:/|$)"
    r"|^/(?:build|target|coverage|tmp)(?:/|$)|\.(?:log|out|tmp|bak|orig|pyc|test)$"
)
# Code that is given to Python or Node on the command line, and that writes a file.
_WRITING_CODE = r"""open\([^()]{1,200}, *["'][wa]b?["']|\.write_text\(|writeFileSync\("""
_SEPARATOR, _WORD_START = r"[/\\]|::|\[", r"(?=[A-Z_/$])"
_FIXING = re.compile(r"--fix|--write|--apply|\S*[:-]fix")
_FORMATTERS = tuple(name for name, row in RUNNERS.items() if row.needs and row.job == "lint")


def script_records(ran: CommandRan, info: TranscriptInfo, own_checks: Words) -> list[WorkRecord]:
    """Returns the records of what a script did, in the order in which it did it."""
    may_hold_own = any(word in ran.command for own in own_checks for word in own.split()[:1])
    if only_reads(ran.command) and not may_hold_own:
        return []
    ran = ran._replace(output=without_colours(ran.output).replace("\r\n", "\n"))
    made = _Script(ran, info, str(ran.cwd or info.cwd or "")).read(own_checks)
    # Of two writes to one file, the later says which checks are outdated.
    return list(dict.fromkeys(reversed(list(made))))[::-1]


def _writes(steps: Sequence[str]) -> records.Writes:
    """Classifies the file changes of a script, given the kinds of its commands in order."""
    if "write" in steps:
        is_checked = "check" in steps and "write" not in steps[steps.index("check") :]
        return "edit_then_check" if is_checked else "edit"
    return "git" if "git" in steps else "format" if "format" in steps else "output"


class _Script(Struct):
    ran: CommandRan
    info: TranscriptInfo
    cwd: str
    steps: list[str] = []
    """What each command may have done to the files: "write", "check", "format" or "git"."""

    def read(self, own_checks: Words) -> Iterator[WorkRecord]:
        """Yields the records of each command in turn, and then those of the whole script."""
        ran, has_committed = self.ran, False
        commands = commands_of(ran.command)
        if commands is None:
            yield Checked(f"{ran.id}#0", ran.at, "command", "", "unclear")
            self.steps.append("write")
        runs = check_runs(commands or (), ran, own_checks)
        last_report = max((index for index, run in runs.items() if run.reports), default=-1)
        for index, command in enumerate(commands or ()):
            key, run, words = f"{ran.id}#{index}", runs.get(index), command.words
            git_folder = words[2:3] if words[:2] == ("git", "-C") else ()
            folder = reduce(self._path, command.folders + git_folder, self.cwd)
            if run and run.result and (record := self._checked(key, run, run.result, folder)):
                yield record
            if run and not run.is_guess:
                steps = ["write", "check"] if any(map(_FIXING.fullmatch, words)) else ["check"]
                self.steps += ["format"] if run.check.only_formats else steps
            else:
                yield from self._effects(key, command, folder, run, index < last_report)
                is_commit = "git" in words and not _COMMITTING.isdisjoint(words)
                has_committed |= is_commit and not self._is_scratch(folder)
            if run and run.ends_script:
                break
        hashes = re.findall(_COMMIT, ran.output) if has_committed else []
        is_amend = len(hashes) == 1 and " --amend" in ran.command
        yield from (records.Committed(f"{ran.id}#{h}", ran.at, h, is_amend) for h in hashes)
        if "gh pr create" in ran.command and (urls := re.findall(_PULL_REQUEST, ran.output)):
            yield records.Linked(ran.id, ran.at, urls[-1])
        if self.steps and not ran.is_background:
            yield records.Called(ran.id, ran.at, ran.started or ran.at, _writes(self.steps))

    def _path(self, folder: str, word: str) -> str:
        word = re.sub(r"^\$HOME\b", "~", word)
        if word[:2] in ("~", "~/"):
            # The transcript may be another user's, or from another machine.
            home = re.match(_HOME, self.cwd)
            word = (home[0] if home else os.path.expanduser("~")) + word[1:]
        elif top := _PROJECT_TOP.match(word):
            start, word = self.info.cwd or Path(self.cwd), f".{word[top.end() :]}"
            # A worktree below the session's folder has a top of its own. It may be gone by now.
            below = folder.removeprefix(str(start))
            is_own = checkout_of(Path(folder)).head == checkout_of(start).head
            if is_own and below != folder and "worktrees" not in below:
                folder = str(start)
        return local_path(word, folder)

    def _is_scratch(self, folder: str) -> bool:
        """Whether it is a temporary folder outside the project, or a variable for one."""
        if "$" in folder:
            return re.search(_TEMPORARY, self.ran.command) is not None
        return not is_inside(folder, self.info) and re.search(_TEMPORARY, folder) is not None

    def _is_elsewhere(self, folder: str) -> bool:
        """Whether the folder is neither in the project nor above it."""
        is_above = os.path.join(self.cwd, "").startswith(os.path.join(folder, ""))
        return self._is_scratch(folder) or not (is_above or is_inside(folder, self.info))

    def _effects(
        self, key: str, command: Command, folder: str, run: CheckRun | None, is_reached: bool
    ) -> Iterator[WorkRecord]:
        """Yields the records of a command that we do not know as a check.

        `is_reached` says that a later check has printed a report, so that this command did run.
        """
        ran, (effect, names) = self.ran, effect_of(command.words)
        if run and run.result not in (None, "fixed") and effect == "unknown":
            self.steps.append("check")
            return
        # The log of a check is its own output.
        if command.is_filter and self.steps[-1:] == ["check"]:
            return
        is_code = effect == "unknown" and re.match(r"python[\d.]*$|node$", command.words[0])
        if is_code and re.search(_WRITING_CODE, ran.command) and "/tmp/" not in ran.command:
            effect = "writes"
        written = [name for name in command.written if not name.startswith("/dev/")]
        if effect in ("writes", "unknown") or written:
            self.steps.append("write")
        elif effect != "reads":
            self.steps.append("format" if effect in ("formats", "commit") else "git")
        # The end of a background command repeats the records of its start.
        if command.is_misread or (ran.is_background and ran.exit_code is not None):
            return
        # After a failure, the command may not have run, so that we cannot name its files.
        is_doubtful = bool(ran.exit_code) and command.can_fail and not is_reached
        for name in (*(names or [""] if effect == "writes" else ()), *written):
            path = self._path(folder, name or ".")
            relative = path.removeprefix(self.cwd).replace(os.sep, "/")
            if self._is_scratch(path) or re.search(_IGNORED, relative):
                continue
            is_named = name and not (is_doubtful or re.search(r"[*?$`{]|/$|(?:^|/)\.+$", name))
            # What `rm` or `mv` is given may be a folder.
            is_file = "." in os.path.basename(path) or name in written or "sed" in command.words
            is_named = is_named and is_file and "$" not in path and path != self.cwd
            if is_inside(path, self.info):
                needed = needs_check(path, self.info)
                yield records.Edited(ran.id, ran.at, path if is_named else "", 0, 0, needed)
        if effect in ("commit", "stash", "unstash", "switch") and not self._is_elsewhere(folder):
            is_done = effect != "commit" or ran.exit_code == 0
            if is_done and not re.search(_GIT_DID_NOTHING, ran.output):
                yield records.GitRan(key, ran.at, effect)

    def _checked(self, key: str, run: CheckRun, result: Result, folder: str) -> Checked | None:
        """Returns the record of a run, or None if it checked something outside the project."""
        check, ran, tools = run.check, self.ran, run.tools
        if self._is_elsewhere(folder):
            return None
        folder = reduce(self._path, check.places, folder)
        operands, names, filters, suites = selected_by(check, run.command.variables)
        paths = [self._path(folder, name.removesuffix("/...")) for name in operands]
        # A path in a container says nothing of where the file is on this machine.
        if paths and all(map(self._is_elsewhere, paths)) and "docker" not in run.command.words[0]:
            return None
        # A run with a scratch config is an experiment.
        configs = (each.partition("=")[2] for each in filters if re.match("-c=|--config=", each))
        if any(self._is_scratch(self._path(folder, each)) for each in configs):
            return None
        # Go takes only the folder's own files, unless the path ends with `...`.
        if check.runner.startswith("go "):
            pairs = zip(paths or [folder], operands or ["."], strict=True)
            paths = [path if name.endswith("...") else f"{path}/." for path, name in pairs]
        selection = Selection(
            _parts_hash(folder, _SEPARATOR),
            tuple(sorted(_parts_hash(path, _SEPARATOR) for path in paths or [folder])),
            tuple(sorted(_parts_hash(name, _WORD_START) for name in names)) or ("",),
            tuple(sorted(map(_hash, filters))),
            tuple(sorted(each if each == "*" else _hash(each) for each in suites)),
        )
        if check.only_formats:
            tools = _FORMATTERS if check.target else (check.runner,)
        # What `npm test` is depends on what it ran, as its type check may be what failed.
        jobs = {RUNNERS[each].job for each in tools} - {"any"}
        is_test = "test" in jobs if jobs and result == "failed" else "test" in {check.job, *jobs}
        # Counts are left out if some of them may be missing or another command's.
        own = (each for each in run.reports.values() if not each.rivals)
        counts = (each.tests for each in own if run.view == "whole" or not each.runner.has_parts)
        return Checked(
            key,
            ran.at,
            check.name or next(iter(tools), ""),
            _hash(ascii((check.name, check.target, *selection[1:]))),
            result,
            tools,
            selection,
            is_test,
            records.Tests.total(counts),
            run.is_false_start,
            text=None if result == "fixed" else _text(run, ran),
        )


@lru_cache(maxsize=256)
def _hash(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:12]


@lru_cache(maxsize=256)
def _parts_hash(text: str, separator: str) -> str:
    """Hashes each part of a path or a name, so that prefixes can be compared."""
    return "".join(f"{_hash(part)[:6]}/" for part in re.split(separator, text) if part)


def _text(run: CheckRun, ran: CommandRan) -> records.CheckText:
    lines = [line for line in ran.output[-_LAST_CHARACTERS:].splitlines() if line.strip()]
    names = [name[:_MOST_COMMAND] for each in run.reports.values() for name in each.failed_tests]
    last_lines = "\n".join(lines[-_LAST_LINES:])
    return records.CheckText(ran.command[:_MOST_COMMAND], last_lines, tuple(names[:_MOST_NAMES]))
