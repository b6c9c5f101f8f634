"""Reads an agent's changes from git or its recorded edits, and whether they are committed."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cache
from pathlib import Path
from typing import NamedTuple

from taskpanel.agents import registry
from taskpanel.agents.events import Batch, FileEdited, Transcript
from taskpanel.agents.model import Agent
from taskpanel.agents.transcripts.diffs import EMPTY_FILE, joined_hunks
from taskpanel.agents.transcripts.reading import Span
from taskpanel.clock import Clock
from taskpanel.errors import Unreadable
from taskpanel.settings.model import Settings
from taskpanel.system import git
from taskpanel.text import clean, counted
from taskpanel.work.attribution import AgentWork
from taskpanel.work.evidence import Evidence, WorkSource
from taskpanel.work.review import FileDiff, GitState, NetSize, Writer, size_of
from taskpanel.work.session import SessionWork

NO_DIFF = "an edit has no recorded diff"


class FileChanges(NamedTuple):
    evidence: Evidence
    files: Sequence[FileDiff]
    is_net: bool
    notes: Sequence[str]
    """Sentences for the user: whether this is a net change or recorded edits, then any caveats."""
    apart: Sequence[FileDiff] = ()
    """If `files` is a net change from git, the recorded edits of files that git cannot compare."""


def read_changes(evidence: Evidence, settings: Settings, *, as_edits: bool = False) -> FileChanges:
    """Reads the net change of a session if git can give it, and else the work's recorded edits."""
    why = ""
    if evidence.git and not as_edits:
        try:
            return _net_change(evidence, evidence.git, settings)
        except _NoNetChange as reason:
            why = f", since {reason}"
    files, lost = _recorded_edits(evidence, settings)
    notes = [f"These are the recorded edits{why}." if files or lost else "No file was changed."]
    if lost:
        what = "The transcript is" if lost == 1 else f"{lost} transcripts are"
        notes.append(f"{what} gone or unreadable, so changes are missing.")
        totals = f"{counted(len(evidence.files), 'file')}, +{evidence.added} -{evidence.removed}"
        notes.append(f"In all: {totals}.")
    return FileChanges(evidence, files, False, notes)


def _net_change(evidence: Evidence, state: GitState, settings: Settings) -> FileChanges:
    top, start = state.top, state.start
    files, left_out = _net_files(evidence, state)
    sharers: dict[str, tuple[str, ...]] = defaultdict(tuple)
    for path, agent in state.shared:
        sharers[_name_in(top, path)] += (agent,)
    files = [each._replace(sharers=sharers[each.name]) for each in files]
    since = f"commit {start[:7]}" if start else "before the first commit"
    notes = [f"This is the net change since {since}." if files else f"No net change since {since}."]
    names = {_name_in(top, each) for each in left_out}
    apart = [
        each._replace(remarks=(*each.remarks, "ignored or outside the repository"), patch="")
        for each in (_recorded_edits(evidence, settings)[0] if names else ())
        if each.name in names
    ]
    return FileChanges(evidence, files, True, notes, apart)


class _NoNetChange(Exception):
    """Git cannot give the session's net change, or that change includes other people's work."""


def _net_files(evidence: Evidence, state: GitState) -> tuple[list[FileDiff], set[str]]:
    """Returns the net change of each of a session's files, and those that git cannot compare."""
    top, start = state.top, state.start
    if top is None or start is None:
        raise _NoNetChange("git cannot tell where the session began")
    if (commits := git.commits_since(top, start)) is None:
        raise _NoNetChange("HEAD no longer descends from the commit at which the session began")
    own = _in_checkout(top, evidence.files)
    own -= (own and git.ignored(top, own)) or set()
    if evidence.files and not own:
        raise _NoNetChange("git follows none of its files")
    origins = _origins(top, evidence)
    for commit in commits:
        if commit.origin not in origins and commit.files & own:
            raise _NoNetChange(f"someone else's commit {commit.hash[:7]} has changed its files")
    if (patch := git.patch_since(top, start, own)) is None:
        raise _NoNetChange("git gave no answer")
    files = [_parsed(each) for each in re.split(r"(?m)^(?=diff --git )", patch)[1:]]
    return files, set(evidence.files) - own


def _origins(top: Path, evidence: Evidence) -> set[str]:
    return {each.origin for each in git.known_commits(top, evidence.commits) or ()}


def _in_checkout(top: Path, paths: Iterable[str]) -> set[str]:
    """Leaves out the paths outside `top`, and those in a submodule or a worktree below it."""
    top_of = cache(lambda folder: git.checkout_of(Path(folder)).top)
    return {each for each in paths if top_of(os.path.dirname(each)) == top}


def _parsed(patch: str) -> FileDiff:
    """Reads one file's part of a patch by git."""
    heading, mark, hunks = patch.partition("\n@@")
    names = heading.partition("\n")[0].removeprefix("diff --git ")
    name, old_name = _unquoted(names[len(names) // 2 + 1 :]).removeprefix("b/"), ""
    if moved := re.search(r"\nrename from (.*)\nrename to (.*)", heading):
        old_name, name = map(_unquoted, moved.groups())
    remarks = re.findall(r"\n(new|deleted) file mode", heading)
    remarks += [f"mode {each}" for each in re.findall(r"\nnew mode \d{3}(\d+)", heading)]
    if "\nBinary files " in heading:
        remarks, patch = [*remarks, "binary or very large"], ""
    return FileDiff(name, mark[1:] + hunks, tuple(remarks), patch, old_name)


def _unquoted(name: str) -> str:
    """Git writes an unusual name as a C string, with each byte in octal."""
    if not re.fullmatch(r'"(?:[^\\]|\\.)*"', name):
        return name
    return name[1:-1].encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")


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

    def batches(source: WorkSource) -> Iterable[Batch]:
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
                for edit in (each for each in batch.events if isinstance(each, FileEdited)):
                    if any(start < edit.at <= end for start, end in source.spans):
                        found[edit.id, edit.path], tops[edit.path] = edit, top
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
        "written whole, with no record of any old text": is_rewritten,
        NO_DIFF: not all(e.diff or e.moved_from for e in edits),
    }
    patch = "" if is_rewritten else _patch(old_name, name, is_new, is_deleted, joined_hunks(diffs))
    said = tuple(key for key in remarks if remarks[key])
    return FileDiff(name, "".join(diffs), said, patch, old_name * (old_name != name))


def _hunks(edit: FileEdited) -> str:
    hunks = edit.diff.removesuffix("\n") + "\n"
    if edit.change != "written":
        return hunks
    # It is unknown which of these lines are new, so none is marked.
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


def git_state(
    evidence: Evidence, top: Path, start: str | None, agents: Sequence[AgentWork]
) -> GitState:
    """Asks git about the work of a session, whose `agents` begin with its lead."""
    state, net = GitState(top, start), None
    if (uncommitted := git.uncommitted(top, _in_checkout(top, evidence.files))) is None:
        return state
    commits = git.commits_since(top, start) if uncommitted and start is not None else None
    pending = _pending(uncommitted, commits or (), agents)
    with suppress(_NoNetChange):
        files = _net_files(evidence, state)[0]
        paths = {os.path.normpath(top / each.name): each for each in files}
        net = NetSize(tuple(paths), *size_of(files))
        # A move counts as one file.
        uncommitted -= {str(top / paths[each].old_name) for each in uncommitted & paths.keys()}
    origins = _origins(top, evidence)
    local = git.unpushed(top) if evidence.commits else []
    unpushed = None if local is None else len(origins.intersection(e.origin for e in local))
    return GitState(top, start, net, len(uncommitted), unpushed, pending)


def _pending(
    uncommitted: set[str], commits: Sequence[git.Commit], agents: Sequence[AgentWork]
) -> frozenset[tuple[str, Writer]]:
    # Git cuts a commit's time to the second, so the session's own time is better where it has one.
    times = {key: commit.at for agent in agents for key, commit in agent.commits.items()}
    committed_at = {
        path: times.get(commit.hash[:7], commit.at)
        for commit in reversed(commits)
        for path in commit.files & uncommitted
    }
    return frozenset(
        # A subagent's work is its lead's, but a teammate works on its own.
        (path, Writer((agent if agent.member else agents[0]).source.transcript_key, agent.member))
        for agent in agents
        for path in uncommitted & agent.edits.keys()
        for edit in agent.edits[path].values()
        if edit.is_own and edit.at > max(committed_at.get(path, 0.0), agent.copied_until)
    )


def with_shared_files(
    work: Mapping[str, SessionWork], agents: Iterable[Agent], name_of: Callable[[Agent], str]
) -> dict[str, SessionWork]:
    """Takes running agents' work by id, and marks the files that two have left uncommitted."""
    states = [(a, state) for a in agents if a.id in work and (state := work[a.id].evidence.git)]
    writers: dict[str, dict[str, str]] = defaultdict(dict)
    for agent, state in states:
        for path, writer in state.pending:
            writers[path][writer.key] = writer.teammate or name_of(agent)
    marked = dict(work)
    for agent, state in states:
        shared = {
            (path, name)
            for path, writer in state.pending
            for key, name in writers[path].items()
            if key != writer.key and not (agent.transcript and key == agent.transcript.key)
        }
        if shared:
            session = marked[agent.id] = copy(work[agent.id])
            state_now = state._replace(shared=tuple(sorted(shared)))
            session.evidence = session.evidence._replace(git=state_now)
    return marked
