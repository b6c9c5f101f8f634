"""Reads what an agent changed: the net change from git, or the edits that it recorded."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from taskpanel.agents import registry
from taskpanel.agents.events import Batch, FileEdited, Transcript
from taskpanel.agents.transcripts.diffs import EMPTY_FILE, joined_hunks
from taskpanel.agents.transcripts.reading import Span
from taskpanel.clock import Clock
from taskpanel.errors import Unreadable
from taskpanel.settings.model import Settings
from taskpanel.system import git
from taskpanel.text import clean, counted
from taskpanel.work.evidence import Evidence, Source, is_within
from taskpanel.work.net_change import NoNetChange, net_change
from taskpanel.work.review import FileDiff, GitState

NO_DIFF = "an edit has no recorded diff"


class FileChanges(NamedTuple):
    evidence: Evidence
    files: Sequence[FileDiff]
    is_net: bool
    notes: Sequence[str]
    """The first says which of the two kinds this is, and the others what it leaves out."""
    apart: Sequence[FileDiff] = ()
    """Beside a net change, the recorded edits of the files that git does not follow."""


def read_changes(evidence: Evidence, settings: Settings, *, as_edits: bool = False) -> FileChanges:
    """Reads the net change of a session if git can give it, and else the work's recorded edits."""
    kind = "These are the recorded edits."
    if evidence.git and not as_edits:
        try:
            return _net_change(evidence, evidence.git, settings)
        except NoNetChange as reason:
            kind = f"These are the recorded edits, since {reason}."
    files, lost = _recorded_edits(evidence, settings)
    notes = [kind] if files or lost else ["No file was changed."]
    if lost:
        what = "The transcript is" if lost == 1 else f"{lost} transcripts are"
        notes.append(f"{what} gone or unreadable, so changes are missing.")
        totals = f"{counted(len(evidence.files), 'file')}, +{evidence.added} -{evidence.removed}"
        notes.append(f"In all: {totals}.")
    return FileChanges(evidence, files, False, notes)


def _net_change(evidence: Evidence, state: GitState, settings: Settings) -> FileChanges:
    top, start = state.top, state.start
    files, unfollowed = net_change(evidence, state)
    sharers: dict[str, tuple[str, ...]] = defaultdict(tuple)
    for path, agent in state.shared:
        sharers[_name_in(top, path)] += (agent,)
    files = [each._replace(sharers=sharers[each.name]) for each in files]
    since = f"commit {start[:7]}" if start else "before the first commit"
    notes = [f"This is the net change since {since}." if files else f"No net change since {since}."]
    names = {_name_in(top, each) for each in unfollowed}
    apart = [
        each._replace(remarks=(*each.remarks, "ignored or outside the repository"), patch="")
        for each in (_recorded_edits(evidence, settings)[0] if names else ())
        if each.name in names
    ]
    return FileChanges(evidence, files, True, notes, apart)


def _name_in(top: Path | None, path: str) -> str:
    name = path.removeprefix(os.path.join(top, "")) if top else path
    return name.replace(os.sep, "/")


def _recorded_edits(evidence: Evidence, settings: Settings) -> tuple[list[FileDiff], int]:
    """Returns the edits of each of the work's files, and how many transcripts could not be read."""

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

    found: dict[tuple[str, str], FileEdited] = {}
    tops: dict[str, Path | None] = {}
    lost, top = 0, evidence.project
    for source in evidence.sources:
        try:
            for batch in batches(source):
                cwd = batch.info.cwd or batch.info.project
                top = git.checkout_of(cwd).top if cwd else top
                for event in batch.events:
                    if isinstance(event, FileEdited) and is_within(event.at, source.spans):
                        found[event.id, event.path], tops[event.path] = event, top
        except (FileNotFoundError, Unreadable):
            lost += 1
    # All edits of a moved file go under its last name.
    by_path: dict[str, list[FileEdited]] = {}
    for edit in sorted(found.values(), key=lambda each: each.at):
        earlier = by_path.pop(edit.moved_from, [])
        by_path.setdefault(edit.path, []).extend([*earlier, edit])
    known = {path for edit in found.values() for path in (edit.path, edit.moved_from)}
    by_path |= {path: [] for path in evidence.files if path not in known}
    files = (_file_of(path, edits, tops.get(path, top)) for path, edits in by_path.items())
    return sorted(files), lost


def _file_of(path: str, edits: Sequence[FileEdited], top: Path | None) -> FileDiff:
    name = _name_in(top, path)
    if not any(edit.diff or edit.moved_from for edit in edits):
        return FileDiff(name, "", ("no diff was recorded",))
    is_new, is_deleted = edits[0].change == "created", edits[-1].change == "deleted"
    old_name = name if is_new else _name_in(top, edits[0].moved_from or edits[0].path)
    is_rewritten = any(edit.change == "written" for edit in edits)
    diffs = [_hunks(edit) for edit in edits if edit.diff not in ("", EMPTY_FILE)]
    remarks = {
        "new": is_new,
        "deleted": is_deleted,
        "rewritten, and its old text was not recorded": is_rewritten,
        NO_DIFF: not all(e.diff or e.moved_from for e in edits),
    }
    patch = "" if is_rewritten else _patch(old_name, name, is_new, is_deleted, joined_hunks(diffs))
    said = tuple(key for key in remarks if remarks[key])
    return FileDiff(name, "".join(diffs), said, patch, old_name * (old_name != name))


def _hunks(edit: FileEdited) -> str:
    hunks = edit.diff.removesuffix("\n") + "\n"
    if edit.change != "written":
        return hunks
    # Nothing tells which of these lines are new, so none is marked.
    return "@@ -1 +1 @@" + hunks.removeprefix("@@").replace("\n+", "\n ")


def _patch(old_name: str, name: str, is_new: bool, is_deleted: bool, hunks: str) -> str:
    """Returns a file's part of a patch, or "" if the file ends as it began."""
    old_name = clean(old_name).lstrip("/")
    name = old_name if is_deleted else clean(name).lstrip("/")
    old = "/dev/null" if is_new else f"a/{old_name}"
    new = "/dev/null" if is_deleted else f"b/{name}"
    lines = ["new file mode 100644"] * is_new + ["deleted file mode 100644"] * is_deleted
    if old_name != name:
        lines += [f"rename from {old_name}", f"rename to {name}"]
    if hunks:
        # `patch` takes a name to end at its first space, unless a tab ends it.
        lines += [each + "\t" * (" " in each[4:]) for each in (f"--- {old}", f"+++ {new}")]
    heading = "\n".join([f"diff --git a/{old_name} b/{name}", *lines, ""])
    return heading + hunks if lines and not (is_new and is_deleted) else ""
