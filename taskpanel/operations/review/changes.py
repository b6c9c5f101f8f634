"""Reads the changes that an agent made to files from its transcripts, for review."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from taskpanel.agents import registry
from taskpanel.agents.events import Batch, FileEdited, Transcript
from taskpanel.agents.transcripts.reading import Span
from taskpanel.clock import Clock
from taskpanel.errors import Unreadable
from taskpanel.settings.model import Settings
from taskpanel.system.git import checkout_of
from taskpanel.text import counted
from taskpanel.work.evidence import Evidence, Source, is_within

MISSING = "Files that were changed by a command, and not by an edit, are missing here."


class Edit(NamedTuple):
    name: str
    """The file's path from the top of its project, or its absolute path if it is outside."""
    change: str
    hunks: str
    """The hunks of a unified diff, ending in a newline, or "" if the transcript has none."""
    old_name: str = ""
    """The name that the file had before it was moved. Only its first edit has this."""

    @property
    def is_known(self) -> bool:
        return bool(self.hunks or self.old_name)


class Changes(NamedTuple):
    edits: Sequence[Edit] = ()
    """They are grouped by file, and a file's edits are in the order in which they were made."""
    lost: int = 0
    """How many of the transcripts are gone or cannot be read."""
    counts: Evidence | None = None
    """The totals of files and lines from history. It is set only if a transcript is gone."""

    @property
    def notes(self) -> list[str]:
        """Returns messages for the user about what the diff leaves out."""
        notes = [] if self.edits or self.lost else ["No file was edited."]
        if self.lost:
            what = "The transcript is" if self.lost == 1 else f"{self.lost} transcripts are"
            notes.append(f"{what} gone or unreadable, so changes are missing.")
        if counts := self.counts:
            files = counted(len(counts.files), "file")
            notes.append(f"In all: {files}, +{counts.added} -{counts.removed}.")
        if names := dict.fromkeys(edit.name for edit in self.edits if not edit.is_known):
            notes.append(f"No diff was recorded for an edit of {', '.join(names)}.")
        return [*notes, MISSING]


def read_changes(evidence: Evidence, settings: Settings) -> Changes:
    """Reads the file edits of a piece of work from its transcripts."""

    @cache
    def listing(kind: str, home: Path) -> dict[str, Transcript]:
        with suppress(FileNotFoundError, Unreadable):
            return {e.key: e for e in registry.make_vendor(kind, home, Clock()).transcripts()}
        return {}

    def batches(source: Source) -> Iterable[Batch]:
        kind = source.kind
        for home in [source.home] if source.home else registry.TOOLS[kind].homes(settings):
            if transcript := source.transcript or listing(kind, home).get(source.transcript_key):
                return registry.make_vendor(kind, home, Clock()).reader(transcript, Span()).read()
        raise FileNotFoundError(source.transcript_key)

    found: dict[tuple[str, str], tuple[float, Edit]] = {}
    lost = 0
    for source in evidence.sources:
        try:
            for batch in batches(source):
                for event in batch.events:
                    if isinstance(event, FileEdited) and is_within(event.at, source.spans):
                        edit = _edit_of(event, batch.info.cwd or batch.info.project)
                        found[event.id, event.path] = event.at, edit
        except (FileNotFoundError, Unreadable):
            lost += 1
    edits = _under_last_names(edit for _, edit in sorted(found.values(), key=lambda each: each[0]))
    return Changes(sorted(edits, key=lambda edit: edit.name), lost, evidence if lost else None)


def _under_last_names(in_order: Iterable[Edit]) -> list[Edit]:
    """Gives all edits of a moved file its last name, as `git apply` needs the move to be first."""
    files: dict[str, list[Edit]] = {}
    for edit in in_order:
        own = [edit]
        if earlier := files.pop(edit.old_name, None):
            first, *rest = earlier
            old_name = "" if first.change == "created" else first.old_name or first.name
            own = [first._replace(old_name=old_name), *rest]
            own += [edit._replace(old_name="")] if edit.hunks else []
        files.setdefault(edit.name, []).extend(own)
    return [each._replace(name=name) for name, edits in files.items() for each in edits]


def _edit_of(event: FileEdited, cwd: Path | None) -> Edit:
    top = os.path.join(checkout_of(cwd).top, "") if cwd else ""
    hunks = event.diff if event.diff.endswith("\n") or not event.diff else f"{event.diff}\n"
    return Edit(
        event.path.removeprefix(top), event.change, hunks, event.moved_from.removeprefix(top)
    )
