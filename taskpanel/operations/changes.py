"""Reads the changes that an agent made to files from its transcripts, for review."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from taskpanel.agents import registry
from taskpanel.agents.events import FileEdited
from taskpanel.agents.reading import Span
from taskpanel.clock import Clock
from taskpanel.errors import Unreadable
from taskpanel.system.git import checkout_of
from taskpanel.text import counted
from taskpanel.work.evidence import TimeSpan, is_within
from taskpanel.work.session import Log

MISSING = "Files that were changed by a command, and not by an edit, are missing here."


Source = tuple[Log, Sequence[TimeSpan]]


class Edit(NamedTuple):
    name: str
    """The file's path from the top of its project, or its absolute path if it is outside."""
    change: str
    hunks: str
    """Whole lines. It is empty if the transcript has no diff."""


class Changes(NamedTuple):
    edits: Sequence[Edit] = ()
    """They are grouped by file, and a file's edits are in the order in which they were made."""
    lost: int = 0
    """How many of the transcripts are gone or cannot be read."""

    @property
    def notes(self) -> list[str]:
        """Says what the diff leaves out."""
        notes = [] if self.edits or self.lost else ["No file was edited."]
        if self.lost:
            notes.append(f"{counted(self.lost, 'transcript')} gone, and its changes with it.")
        if names := dict.fromkeys(edit.name for edit in self.edits if not edit.hunks):
            notes.append(f"No diff was recorded for an edit of {', '.join(names)}.")
        return [*notes, MISSING]


def read_changes(sources: Iterable[Source]) -> Changes:
    """Reads the edits that each transcript holds within its spans."""
    found: dict[tuple[str, str], tuple[float, Edit]] = {}
    lost = 0
    for log, spans in sources:
        vendor = registry.make_vendor(log.kind, log.home, Clock())
        try:
            for batch in vendor.reader(log.transcript, Span()).read():
                for event in batch.events:
                    if isinstance(event, FileEdited) and is_within(event.at, spans):
                        edit = _edit_of(event, batch.info.cwd or batch.info.project)
                        found[event.id, event.path] = event.at, edit
        except (FileNotFoundError, Unreadable):
            lost += 1
    edits = [edit for _, edit in sorted(found.values(), key=lambda each: each[0])]
    return Changes(sorted(edits, key=lambda edit: edit.name), lost)


def _edit_of(event: FileEdited, cwd: Path | None) -> Edit:
    name = event.path.removeprefix(os.path.join(checkout_of(cwd).top, "")) if cwd else event.path
    hunks = event.diff if event.diff.endswith("\n") or not event.diff else f"{event.diff}\n"
    return Edit(name, event.change, hunks)
