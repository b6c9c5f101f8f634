"""Defines how a list is identified, and the interface through which the store reads one."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple, Protocol

from taskpanel.tasks.plain import PlainTask

# Claude Code clears a list this long after its last task is completed.
RESET_SECONDS = 5.0

_LEDGER = "ledger"
_MARKDOWN = "markdown"


class ListRef(NamedTuple):
    """Identifies a list: it is enough to open the list, and to tell it from every other."""

    name: str
    """The list's id, as `taskpanel NAME` takes it."""
    path: Path
    """The folder or file that holds the list now."""
    kind: str = _LEDGER
    """This is "ledger", "markdown", or for an agent's own plan the vendor that reads it."""

    @classmethod
    def of_file(cls, path: str | os.PathLike[str]) -> "ListRef":
        """Returns a reference to the list in a Markdown file, without reading the file."""
        real = Path(os.path.realpath(path))
        # Several tools call every plan tasks.md, and name its folder after the work.
        is_common = real.stem.lower() == "tasks"
        return cls(f"{real.parent.name}/{real.name}" if is_common else real.name, real, _MARKDOWN)

    @property
    def is_file(self) -> bool:
        """Whether the list is a Markdown file."""
        return self.kind == _MARKDOWN

    @property
    def is_writable(self) -> bool:
        """Whether we can edit, reset and restore the list. That is true only of a ledger."""
        return self.kind == _LEDGER

    @property
    def is_plan(self) -> bool:
        """Whether the list is not a ledger, but a session's plan or a Markdown file."""
        return self.kind != _LEDGER

    @property
    def key(self) -> str:
        """A string that identifies the list, even through a link or after a transcript moves."""
        if self.is_file:
            return f"{self.kind}:{self.path}"
        return f"{self.kind}:{self.name}" if self.is_plan else os.path.realpath(self.path)


class TaskReading(NamedTuple):
    """One version of a task, as read from disk."""

    task: PlainTask
    written: float
    """This is the file's modification time."""
    version: float
    """This is higher for a later version of the task, even when an old file is copied back."""
    displaces: bool = False
    """Whether another task had this id before, as happens when a new plan starts from 1 again."""
    position: int | None = None
    """This is the task's row in a plan. A ledger has no rows, and is shown in id order."""
    since: float | None = None
    """This is when the task took its status, if the source records that."""


class Problem(NamedTuple):
    file: str
    reason: str


class Restored(NamedTuple):
    restored: list[str]
    taken: list[str]
    """The ids not restored because another task has them now. The old tasks stay in history."""


class Changes:
    def __init__(
        self, seen: Iterable[TaskReading] = (), gone: Iterable[str] = (), touched: bool = False
    ) -> None:
        self.seen, self.gone = list(seen), list(gone)
        self.touched = touched
        """Whether any file was written, even if to the same content."""


class ListSource(Protocol):
    @property
    def folder(self) -> Path:
        """The folder to watch."""

    @property
    def problems(self) -> Mapping[str, str]:
        """The reason why each unreadable file cannot be read, by the file's name."""

    @property
    def writable(self) -> bool:
        """Whether this is a ledger, the only thing that we edit or reset."""

    @property
    def outdated(self) -> str | None:
        """The reason why these tasks may be out of date, or None."""

    def concerns(self, name: str) -> bool:
        """Returns True if a change to the file of this name can affect the list."""

    def has_good(self, name: str) -> bool:
        """Returns True if this file existed and was readable when it was last read."""

    def names(self) -> list[str]:
        """Returns the names of all files that a full check must read, vanished ones first."""

    def read(self, names: Iterable[str], *, force: bool = False) -> Changes:
        """Reads these files, and returns the tasks that appeared, changed or went since last time.

        Unless `force` is set, it skips those whose size and times are unchanged.
        """
