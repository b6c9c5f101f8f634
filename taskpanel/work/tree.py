"""Finds the changes and commits that no transcript names, in the working tree and git's reflog.

A file whose time lies within a call was changed by that call. The results are ordinary work
records, so nothing that judges or shows them knows where they came from.
"""

import os
import re
import stat
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from math import inf
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from taskpanel.system import git
from taskpanel.system.files import modified_at
from taskpanel.work.records import Called, Committed, Edited, WorkRecord, changed_by
from taskpanel.work.session import TranscriptFold

# A file's time can lag by 10 ms, since the kernel's clock is coarse, and a record's by 1 ms.
_FILE_LAG, _RECORD_ROUNDING = 0.02, 0.002
# A call's record can be written this long after the call began to change files.
_RECORD_LAG = 1.0
# Git writes a checkout's files before it notes the checkout in the reflog.
_CHECKOUT_SECONDS = 5.0
_MOST_PARALLEL_CALLS = 20
_MOST_FILES_COUNTED = 2000
_SWITCH = re.compile(r"checkout|pull|merge|rebase")
_AT = attrgetter("at")


class Author(NamedTuple):
    """An agent that may have changed the tree."""

    fold: TranscriptFold
    busy_since: float = inf
    """The start of its call that is still running, if there is one."""

    def calls_at(self, start: float, seconds: float = _FILE_LAG) -> list[Called]:
        """Returns its calls that were open at about this time, the likeliest writer first."""
        calls = self.fold.work.calls
        first = bisect_left(calls, start - _RECORD_ROUNDING, key=_AT)
        later = calls[first : first + _MOST_PARALLEL_CALLS]
        found = [call for call in later if call.started <= start + seconds]
        return sorted(found, key=lambda call: (call.writes == "output", call.writes != "edit"))


Authors = Sequence[Author]


class TreeRecord(NamedTuple):
    fold: TranscriptFold
    record: WorkRecord
    is_kept: bool = True
    """Whether history stores it. It does not store changes made from outside the session."""


class WorkingTree:
    """Compares one checkout with what a session's transcripts say. `scan` runs git, and blocks."""

    def __init__(self, checkout: git.Checkout, began: float) -> None:
        self.top, self._began = checkout.top, began
        self.start: str | None = None
        """The commit at which the session began, "" if there was none, or None if unknown."""
        folder = os.path.dirname(checkout.head or "")
        self._git_files = [os.path.join(folder, each) for each in ("HEAD", "logs/HEAD", "index")]
        self._own: Authors = ()
        self._calls = 0
        self._stamps: object = None
        self._undecided: object = None
        """The value of `_activity` when a change was last found whose author was not yet known."""
        self._scanned_at = -inf
        self._head: str | None = None
        self._differing: set[str] = set()
        self._existed: dict[str, bool] = {}
        self._ignored: dict[str, bool] = {}
        self._commits_seen: set[str] = set()

    def scan(
        self, own: Authors, neighbours: Callable[[float], Authors], read_at: float | None
    ) -> list[TreeRecord] | None:
        """Returns the records that the session's agents lack, or None if nothing can have changed.

        `neighbours` gives the other sessions' agents that worked here since a time. `read_at` is
        when the transcripts were read, or None if the agent no longer runs.
        """
        files = {path for each in own for path in each.fold.work.edits}
        calls = sum(len(each.fold.work.calls) for each in own)
        stamps = {path: modified_at(path) for path in (*files, *self._git_files)}
        is_same = (calls, stamps) == (self._calls, self._stamps)
        if not (calls or files) or (is_same and self._undecided in (None, _activity(own))):
            return None
        self._own, self._undecided = own, None
        has_new_calls, self._calls, self._stamps = calls != self._calls, calls, stamps
        if (moves := git.reflog(self.top)) is None:
            return None
        self.start = self._start(moves)
        earlier = self._differing
        others = cache(lambda: neighbours(max(self._scanned_at, self._began)))
        uncommitted = cache(lambda: git.uncommitted(self.top))
        found, edits = list(self._ignored_edits(files)), []
        if has_new_calls:
            # What was committed since the last scan differs from the HEAD of that time.
            before = self.start if self._head is None else self._head
            self._head = moves[-1].after if moves else before
            has_moved = before is not None and before != self._head
            committed = git.committed_since(self.top, before or "") if has_moved else None
            self._differing = (uncommitted() or set()) | (committed or set())
            if uncommitted() is None or (has_moved and committed is None):
                found += self._unseen_changes()
        switches = [m.at for m in moves if m.at + 1 > self._began and _SWITCH.match(m.message)]
        for path in sorted(files | earlier | self._differing):
            if self._ignored.get(path) or (at := self._changed_at(path)) is None:
                continue
            is_near_switch = any(-1 < switch - at < _CHECKOUT_SECONDS for switch in switches)
            if not is_near_switch or path in (uncommitted() or ()):
                edits += self._changes(path, at, others, read_at)
        found += self._with_counts(edits)
        found += self._commits(others, moves)
        self._scanned_at = max(c.at for e in own for c in e.fold.work.calls[-1:]) if calls else -inf
        return found

    def _start(self, moves: Sequence[git.HeadMove]) -> str | None:
        if not moves:
            return "" if git.head(self.top) == "" else None
        start = moves[0].before
        for move in moves:
            # The reflog has whole seconds, so the session's first commit can seem to precede it.
            is_own = move.at + 1 > self._began and any(_committers(self._own, move))
            if move.at > self._began or is_own:
                break
            start = move.after
        return start

    def _ignored_edits(self, files: set[str]) -> Iterator[TreeRecord]:
        """Yields corrected records for the edits of ignored files, which need no check."""
        prefix = os.path.join(self.top, "")
        if new := [each for each in files if each not in self._ignored and each.startswith(prefix)]:
            ignored = git.ignored(self.top, new) or ()
            self._ignored |= {path: path in ignored for path in new}
        for path in filter(self._ignored.get, files):
            for author, edit in _edits_of(self._own, path):
                if edit.needs_check:
                    yield TreeRecord(author.fold, edit._replace(needs_check=False))

    def _unseen_changes(self) -> Iterator[TreeRecord]:
        """Yields a possible change for each new call that may edit. It is used when git fails."""
        for fold, _ in self._own:
            new = (c for c in fold.work.calls if c.at > self._scanned_at and c.writes == "edit")
            yield from (_others_change(fold, call.id, call.at, "") for call in new)

    def _changed_at(self, path: str) -> float | None:
        """Returns when the file last changed, or None if that cannot have been in the session."""
        _, last = _last_edit(self._own, path)
        try:
            status = os.lstat(path)
        except (OSError, ValueError):
            # Any new file moves the folder's time, so a deletion counts only when first seen.
            existed = self._existed.get(path, last is None or last.added > 0)
            self._existed[path] = False
            if not existed:
                return last.at if last else None
            return next(filter(None, map(modified_at, Path(path).parents)), None)
        if stat.S_ISDIR(status.st_mode):
            return None
        self._existed[path] = True
        # `mv` and `cp -p` keep an older file's time. Only the time of its status shows the change.
        is_older = status.st_mtime < (last.at if last else self._began)
        at = max(status.st_mtime, status.st_ctime) if is_older else status.st_mtime
        return at if at >= self._began else None

    def _changes(
        self, path: str, at: float, others: Callable[[], Authors], read_at: float | None
    ) -> list[TreeRecord]:
        """Returns the records for a file's change at this time, unless it is already recorded."""
        own = self._own
        owner, last = _last_edit(own, path)
        if owner and last and at <= last.at + _FILE_LAG:
            if last.added or last.removed or last.at <= self._scanned_at:
                return []
            # A command that names a file does not say how many lines it changed, nor whether a
            # script later in the same line changed it again.
            same = (each for each in owner.calls_at(at) if each.at == last.at)
            again = next((changed_by(each, path, owner.fold.info) for each in same), None)
            if again and again.writes == "edit":
                again = again._replace(id=f"{again.id}+")
            return [TreeRecord(owner.fold, again or last)]
        writers = [(each, call) for each in own if (call := self._writing_call(each, at))]
        if any(call.writes != "output" for _, call in writers):
            writers = [pair for pair in writers if pair[1].writes != "output"]
        elif not last or not os.path.lexists(path):
            # What a check writes is its own output.
            writers = []
        if writers and not _has_recorded(others(), path, at):
            is_check = writers[0][1].writes == "output"
            rivals = [each for each in (*own, *others()) if _may_have_written(each, at)]
            is_sure = len({each.fold for each in rivals} | {w.fold for w, _ in writers}) == 1
            if is_sure or not is_check:
                made = ((w.fold, changed_by(call, path, w.fold.info)) for w, call in writers)
                return [TreeRecord(f, edit._replace(is_own=is_sure)) for f, edit in made if edit]
        busy_since, has_ended = _activity(own)
        if read_at and at >= min(busy_since, inf if has_ended else read_at - _RECORD_LAG):
            # It may be the work of a call that has not ended, so a later scan decides.
            self._undecided, self._existed[path] = (busy_since, has_ended), True
            return []
        if not (owner and last and last.needs_check and read_at):
            return []
        # A check that was running at the time has not seen the change.
        ended = max([at, *(call.at for _, call in writers)])
        return [_others_change(owner.fold, f"other {at}", ended, path)]

    def _writing_call(self, author: Author, at: float) -> Called | None:
        """Returns the call that ran at `at`. For a formatter, prefers an editing call before it."""
        call = next(iter(author.calls_at(at)), None)
        if call is None or call.writes != "format":
            return call
        calls = author.fold.work.calls
        index = bisect_left(calls, call.at, key=_AT)
        while index and calls[index].writes == "format" and calls[index - 1].at > self._scanned_at:
            index -= 1
        return calls[index] if calls[index].writes == "edit" else call

    def _with_counts(self, found: list[TreeRecord]) -> Iterator[TreeRecord]:
        """Gives each edit the lines that its file gained and lost, less those already counted."""
        if not found:
            return
        edits = [each.record for each in found if isinstance(each.record, Edited)]
        paths = [each.path for each in edits if each.is_own][:_MOST_FILES_COUNTED]
        counts = None if self.start is None else git.line_counts(self.top, self.start, paths)
        for each, edit in zip(found, edits, strict=True):
            added, removed = (counts or {}).get(edit.path, (0, 0))
            for _, earlier in _edits_of(self._own, edit.path):
                if earlier.id != edit.id:
                    added, removed = added - earlier.added, removed - earlier.removed
            yield each._replace(record=edit._replace(added=max(added, 0), removed=max(removed, 0)))

    def _commits(
        self, others: Callable[[], Authors], moves: Sequence[git.HeadMove]
    ) -> Iterator[TreeRecord]:
        printed = {key: (a.fold, c) for a in self._own for key, c in a.fold.work.commits.items()}
        for move in moves:
            is_new = move.is_commit and move.at + 1 > self._began and move.after[:7] not in printed
            if is_new and len(callers := list(_committers(self._own, move))) == 1:
                [(fold, call)], rivals = callers, others()
                has_printed = any(move.after[:7] in each.fold.work.commits for each in rivals)
                if not has_printed and not any(_committers(rivals, move, call.writes)):
                    short = git.run_git(self.top, "rev-parse", "--short", move.after) or move.after
                    name, is_amend = short.strip(), move.message.startswith("commit (amend)")
                    yield TreeRecord(fold, Committed(f"{call.id}#{name}", call.at, name, is_amend))
        # A repository that was cloned later, or has dropped its reflog, may lack a true commit.
        if moves and moves[0].at <= self._began:
            unknown = printed.keys() - self._commits_seen - {move.after[:7] for move in moves}
            self._commits_seen |= unknown
            known = git.known_commits(self.top, (printed[key][1].hash for key in unknown))
            for key in () if known is None else unknown - {each.hash[:7] for each in known}:
                yield TreeRecord(printed[key][0], printed[key][1]._replace(hash=""))


def _activity(authors: Authors) -> tuple[float, bool]:
    """Returns when the oldest running call began, and whether the lead's turn has ended."""
    return min(each.busy_since for each in authors), authors[0].fold.turn.end is not None


def _edits_of(authors: Authors, path: str) -> list[tuple[Author, Edited]]:
    return [(a, edit) for a in authors for edit in a.fold.work.edits.get(path, {}).values()]


def _last_edit(authors: Authors, path: str) -> tuple[Author | None, Edited | None]:
    return max(_edits_of(authors, path), key=lambda pair: pair[1].at, default=None) or (None, None)


def _others_change(fold: TranscriptFold, key: str, at: float, path: str) -> TreeRecord:
    return TreeRecord(fold, Edited(key, at, path, 0, 0, True, is_own=False), is_kept=False)


def _has_recorded(authors: Authors, path: str, at: float) -> bool:
    _, last = _last_edit(authors, path)
    if last and not last.added and not os.path.lexists(path):
        # A deleted file has only its folder's time, which may have moved since.
        return True
    return last is not None and at <= last.at + _FILE_LAG


def _may_have_written(author: Author, at: float) -> bool:
    calls = author.calls_at(at)
    return author.busy_since <= at or any(call.writes != "output" for call in calls)


def _committers(
    authors: Authors, move: git.HeadMove, writes: str = ""
) -> Iterator[tuple[TranscriptFold, Called]]:
    """Yields, for each agent, the call that most likely made this move of HEAD.

    Calls that may commit (`writes` is "format") come first. If `writes` is "format", only they do.
    """
    for author in authors:
        calls = [c for c in author.calls_at(move.at, 1) if c.writes != "output"]
        commits = [call for call in calls if call.writes == "format"]
        for call in (commits if commits or writes == "format" else calls)[:1]:
            yield author.fold, call
