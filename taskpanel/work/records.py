"""The small records of work that evidence is made from. Their rows hold no private text."""

import os
from collections.abc import Iterable, Sequence
from functools import lru_cache
from os.path import realpath
from pathlib import Path
from typing import Any, Literal, NamedTuple

from taskpanel.agents.events import TranscriptInfo

Result = Literal["passed", "failed", "unclear", "fixed"]
""""fixed" means that a formatter or an unknown script succeeded. It can only clear a failure."""

Writes = Literal["edit", "edit_then_check", "output", "format", "git"]
"""How to interpret a file that changed during a call.

`edit` is an ordinary edit, and `edit_then_check` one that the same call then checked. `output`
comes from a check, `format` from a formatter or a commit hook, and `git` from a checkout or a pull.
"""


class Tests(NamedTuple):
    passed: int = 0
    failed: int = 0
    skipped: int = 0

    @staticmethod
    def total(counts: "Iterable[Tests | None]") -> "Tests | None":
        known = [each for each in counts if each]
        return Tests(*map(sum, zip(*known, strict=True))) if known else None


class Selection(NamedTuple):
    """What a run was asked to check. Each text is a hash, so that no command is stored."""

    folder: str
    paths: tuple[str, ...]
    """Hashes of the paths to check. A folder's hash is a prefix of the hash of anything in it."""
    names: tuple[str, ...] = ("",)
    """Hashes of the test names. That of `TestCart` is a prefix of that of `TestCartTotal`."""
    filters: tuple[str, ...] = ()
    """The other options and variables that may narrow the run."""
    suites: tuple[str, ...] = ()
    """The extra suites that the run enables, such as integration tests. `*` means all of them."""

    @property
    def is_whole(self) -> bool:
        return self.paths == (self.folder,) and not (any(self.names) or self.filters)

    def covers(self, other: "Selection") -> bool:
        return (
            all(path.startswith(self.paths) for path in other.paths)
            and all(name.startswith(self.names) for name in other.names)
            and all(each in other.filters or each in other.suites for each in self.filters)
            and ("*" in self.suites or all(each in self.suites for each in other.suites))
        )


class CheckText(NamedTuple):
    command: str
    last_lines: str
    failed_tests: tuple[str, ...] = ()


class Checked(NamedTuple):
    """A check ran. Its `id` is that of the command, with `#` and the check's place in it."""

    id: str
    at: float
    name: str
    key: str
    """A hash that is equal for two runs of the same command in the same folder."""
    result: Result
    tools: tuple[str, ...] = ()
    """The runners that it started, such as vitest. For a failure, only the runners that failed."""
    selection: Selection | None = None
    """None for a command that we cannot parse, and in a row from history's format 3."""
    is_test: bool = False
    tests: Tests | None = None
    is_false_start: bool = False
    """Whether it failed without reporting on any test or line of code, as from a wrong flag."""
    is_outdated: bool = False
    """Whether a file was edited while it ran."""
    text: CheckText | None = None
    """Private: it is for the screen, and no part of a stored row."""

    def has_tool_of(self, earlier: "Checked") -> bool:
        if not (self.selection and earlier.selection):
            return False
        # Two scripts of one name, such as `test:a` and `test:b`, may have different runners.
        is_same_name = earlier.name == self.name and not (self.tools and earlier.tools)
        return is_same_name or {*(earlier.tools or [earlier.name])} <= {*self.tools}

    def covers(self, earlier: "Checked") -> bool:
        """Whether this run has checked all that the earlier one did."""
        if self.key == earlier.key:
            return True
        if not (self.selection and earlier.selection and self.has_tool_of(earlier)):
            return False
        if earlier.is_test:
            return self.is_test and self.selection.covers(earlier.selection)
        # A run of a few tests builds all of them.
        return self.selection._replace(names=("",)).covers(earlier.selection)


class Edited(NamedTuple):
    id: str
    at: float
    path: str
    """It is empty if we know that files changed, but not which."""
    added: int
    removed: int
    needs_check: bool
    """This is false for Markdown, for a file outside the project, and for a formatter's change."""
    writes: Writes = "edit"
    """The kind of change, if the file changed during a call. `id` is then that call's id."""
    is_own: bool = True
    """False for someone else's change or a rewind, which outdates results but is not agent work."""


class Called(NamedTuple):
    """A command or an MCP call ended, and may have changed files that it does not name."""

    id: str
    at: float
    started: float
    writes: Writes


class GitRan(NamedTuple):
    """The agent told git to commit, to stash or restore its changes, or to move HEAD."""

    id: str
    at: float
    action: Literal["commit", "stash", "unstash", "switch"]


class Committed(NamedTuple):
    id: str
    at: float
    hash: str
    is_amend: bool = False


class Linked(NamedTuple):
    """The session opened a pull request."""

    id: str
    at: float
    url: str


class Paused(NamedTuple):
    """The agent ended its turn, or began to wait for the user."""

    id: str
    at: float


class Resumed(NamedTuple):
    """The agent went back to work. It is ignored unless it follows a `Paused` record."""

    id: str
    at: float


WorkRecord = Checked | Edited | Called | GitRan | Committed | Linked | Paused | Resumed

# History stores these names, so they must not change.
_KINDS: dict[str, type[WorkRecord]] = {
    "check": Checked,
    "edit": Edited,
    "call": Called,
    "git": GitRan,
    "commit": Committed,
    "link": Linked,
    "pause": Paused,
    "resume": Resumed,
}
_NAMES = {kind: name for name, kind in _KINDS.items()}


def to_row(record: WorkRecord) -> list[Any]:
    """Returns the record as a JSON list that begins with its kind, id and time."""
    return [_NAMES[type(record)], *(record[:-1] if isinstance(record, Checked) else record)]


def from_row(row: Sequence[Any]) -> WorkRecord:
    if row[0] == "check":
        # This import takes 14 ms, and an edit of a task loads this module without needing it.
        import msgspec

        return msgspec.convert(row[1:], Checked)
    return _KINDS[row[0]](*row[1:])


def is_inside(path: str, info: TranscriptInfo) -> bool:
    """Whether the path lies in the session's project or folder, if only through a link."""
    return _is_under(path, info.project, info.cwd)


@lru_cache(maxsize=1024)
def _is_under(path: str, *folders: Path | None) -> bool:
    roots = tuple(os.path.join(folder, "") for folder in folders if folder)
    if not roots or (path + os.sep).startswith(roots):
        return True
    return "\0" not in path and any(map(Path(realpath(path)).is_relative_to, map(realpath, roots)))


def needs_check(path: str, info: TranscriptInfo) -> bool:
    return not path.lower().endswith((".md", ".markdown")) and is_inside(path, info)


def changed_by(
    call: Called, path: str, info: TranscriptInfo, added: int = 0, removed: int = 0
) -> Edited | None:
    """Returns the record of a file that changed during a call, or None for a checkout or a pull.

    Add it to the `Judge` after the call's other records.
    """
    if call.writes == "git":
        return None
    is_needed = call.writes != "format" and needs_check(path, info)
    return Edited(call.id, call.at, path, added, removed, is_needed, call.writes)
