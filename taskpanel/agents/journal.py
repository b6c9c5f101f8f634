"""What a transcript tells history, the same for every tool. It holds no prompt, reply or command.

An entry's `id` is the same wherever it is repeated, as in a fork, so that it counts once.
A call that failed gives no entry.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from taskpanel.agents.model import ListRef
from taskpanel.tasks.plain import PlainTask

Cursor = dict[str, Any]
"""A provider's own note of where it stopped. It is stored, as JSON, so it holds no private text."""


class Transcript(NamedTuple):
    key: str
    """Unique across providers, and the same after its file has moved."""
    path: Path
    stamp: str
    """Differs whenever there may be something new to read."""
    size: int
    """Bytes, or an estimate, for showing progress."""
    updated: float


class Speaker(NamedTuple):
    """Whose transcript it is."""

    kind: str
    session: str
    """For a subagent, its lead's."""
    list: ListRef
    name: str | None = None
    project: Path | None = None
    branch: str | None = None
    is_subagent: bool = False
    """Its work counts for its lead's tasks, where it has none of its own in progress."""
    member: str | None = None
    """A teammate's name, as it stands in a task's `owner`."""
    is_generated: bool = True
    """Whether a tool made the list's id up."""
    list_is_guess: bool = False
    """Whether no file proves the list. A subagent's is then taken to be its lead's."""
    is_repeat: bool = False
    """Whether these entries were copied from another transcript, whose account goes first."""


class Tokens(NamedTuple):
    input: int = 0
    """Without what was read from the cache."""
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


class TaskChanged(NamedTuple):
    """One task was made, changed or deleted."""

    id: str
    at: float
    task_id: str
    fields: Mapping[str, Any]
    """The new values, under the ledger's own keys. Dependencies add up, and metadata merges."""
    is_new: bool = False
    is_deleted: bool = False


class TasksListed(NamedTuple):
    """The agent read these tasks, which someone else may have made or changed."""

    id: str
    at: float
    tasks: Sequence[Mapping[str, Any]]
    """As much of each as it read, with its `id`."""
    is_whole: bool = False


class PlanSet(NamedTuple):
    """The whole plan was replaced. `PlanSteps` gives its steps their ids."""

    id: str
    at: float
    steps: Sequence[PlainTask]


class FileEdited(NamedTuple):
    id: str
    at: float
    path: str


class Replied(NamedTuple):
    """Of several with one id, the one with the most output counts."""

    id: str
    at: float
    tokens: Tokens


JournalEntry = TaskChanged | TasksListed | PlanSet | FileEdited | Replied


class Passage(NamedTuple):
    """A few megabytes of a transcript at most, so that an import can stop and go on."""

    speaker: Speaker
    entries: Sequence[JournalEntry]
    cursor: Cursor
    consumed: int
    """How much of the transcript's `size` this passage took."""
