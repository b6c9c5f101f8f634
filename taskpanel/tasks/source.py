"""What the store needs from anything that holds tasks."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple, Protocol

from taskpanel.tasks.plain import PlainTask

_LEDGER = "ledger"
_MARKDOWN = "markdown"


class ListRef(NamedTuple):
    """Identifies a list: it is enough to open the list, and to tell it from every other."""

    name: str
    """The list's id, as `taskpanel NAME` takes it."""
    path: Path
    """The folder or file that holds the list now."""
    kind: str = _LEDGER
    """For an agent's own plan, this is the kind of the vendor that opens it."""

    @classmethod
    def of_file(cls, path: str | os.PathLike[str]) -> "ListRef":
        """Returns the list that a Markdown file holds."""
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
        """Whether the list is replaced whole, as a session's plan or a Markdown file is."""
        return self.kind != _LEDGER

    @property
    def key(self) -> str:
        """A key that is the same however the list is reached, and wherever a plan's file moves."""
        if self.is_file:
            return f"{self.kind}:{self.path}"
        return f"{self.kind}:{self.name}" if self.is_plan else os.path.realpath(self.path)


class Sighting(NamedTuple):
    """One version of a task, as read from disk."""

    task: PlainTask
    written: float
    """When the file says that it was written."""
    version: float
    """Orders the sightings of one task, even when an old file is copied back."""
    displaces: bool = False
    """Whether another task had this id before, as happens when a new plan starts from 1 again."""
    position: int | None = None
    """Its row in a plan. A ledger has none, and stands in id order."""
    since: float | None = None
    """When it took its status, if its source keeps that."""


class Problem(NamedTuple):
    file: str
    reason: str


class Restored(NamedTuple):
    restored: list[str]
    taken: list[str]
    """Ids that another task holds now. Their saved tasks stay in history only."""


class Changes:
    def __init__(
        self, seen: Iterable[Sighting] = (), gone: Iterable[str] = (), touched: bool = False
    ) -> None:
        self.seen, self.gone = list(seen), list(gone)
        self.touched = touched
        """Whether any file was written, even if to the same content."""


class Source(Protocol):
    @property
    def folder(self) -> Path:
        """The folder to watch."""

    @property
    def problems(self) -> Mapping[str, str]:
        """Why each file that is unreadable right now is so."""

    @property
    def writable(self) -> bool:
        """Whether this is a ledger, the only thing that we edit or reset."""

    @property
    def outdated(self) -> str | None:
        """Why these may no longer be the agent's tasks, if there is a reason."""

    def concerns(self, name: str) -> bool:
        """Whether an event on this file can matter."""

    def has_good(self, name: str) -> bool:
        """Whether the last look at this file found it there and readable."""

    def names(self) -> list[str]:
        """Every file that a full check must look at, vanished ones first."""

    def read(self, names: Iterable[str], *, force: bool = False) -> Changes:
        """Look at these files. Unless forced, skip those whose status is as it was."""
