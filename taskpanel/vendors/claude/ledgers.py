"""Works out which task folder (ledger) a transcript's task calls wrote to.

A list id that is set by an environment variable appears in none of the agent's files. We match the
calls against the tasks' files instead. After a reset has removed those, we use the times of the
lock file and the high-water mark.
"""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from taskpanel.agents import events
from taskpanel.agents.events import AgentEvent, Batch, Cursor, PlanSet, TaskChanged, TranscriptInfo
from taskpanel.agents.transcripts.live import LiveReader
from taskpanel.agents.transcripts.reading import GLANCE_BYTES, Reader, Span
from taskpanel.agents.transcripts.vendor import Vendor
from taskpanel.errors import Refused, Unreadable
from taskpanel.ledger import format as ledger
from taskpanel.ledger.finding import is_generated, ledger_ref, list_in_settings, list_names
from taskpanel.ledger.format import folder_name, is_task_id
from taskpanel.system.files import entries, modified_at, read_small
from taskpanel.system.records import field
from taskpanel.tasks.source import RESET_SECONDS, ListRef
from taskpanel.vendors.claude.sessions import SessionFile, Team
from taskpanel.vendors.claude.transcripts import Ending

# A task's file is written just before the record of its call.
SLACK_SECONDS = 2.0

_CALLS_COMPARED = 8
_TAILS = (2**17, GLANCE_BYTES)
_LIST_EVENTS = (TaskChanged, events.TasksListed, PlanSet)


class TaskCall(NamedTuple):
    """A task's fields in one tool call, for matching it against the task's file."""

    at: float
    task_id: str
    subject: str = ""
    status: str = ""
    is_write: bool = True


def todos_ref(session: str, path: Path) -> ListRef:
    return ListRef(session, path, "claude")


def _calls_in(found: Iterable[AgentEvent]) -> Iterator[TaskCall]:
    for event in found:
        if isinstance(event, TaskChanged) and is_task_id(event.task_id):
            status = "deleted" if event.is_deleted else field(event.fields, "status", "")
            subject = field(event.fields, "subject", "") if event.is_new else ""
            yield TaskCall(event.at, event.task_id, subject, status)
        elif isinstance(event, events.TasksListed) and event.tasks:
            task_id, subject = (field(event.tasks[0], key, "") for key in ("id", "subject"))
            if is_task_id(task_id):
                yield TaskCall(event.at, task_id, subject, is_write=False)


def distance(folder: Path | str, calls: Iterable[TaskCall]) -> float | None:
    """Returns the smallest gap in seconds between a call and the matching task file in `folder`.

    Returns None if the files do not match the calls, which then wrote another list.
    """
    distances, subjects = [], []
    for call in calls:
        with suppress(FileNotFoundError, Unreadable):
            data, status = read_small(os.path.join(folder, f"{call.task_id}.json"))
            task, later = ledger.decode(data), status.st_mtime - call.at
            if not call.subject:
                if abs(later) < SLACK_SECONDS and call.status in ("", task.status):
                    distances.append(abs(later))
            elif call.subject == task.subject and (later > -SLACK_SECONDS or not call.is_write):
                distances.append(abs(later))
                subjects.append(True)
            else:
                subjects.append(False)
    # A task can be renamed, but hardly every one.
    return min(distances, default=None) if any(subjects) or not subjects else None


# A transcript's latest list


class FoundList(NamedTuple):
    ref: ListRef
    is_used: bool
    is_guess: bool = False

    def applied_to(self, info: TranscriptInfo) -> TranscriptInfo:
        ref = self.ref
        is_made_up = ref.is_plan or ref.name == info.session or is_generated(ref.name)
        return info._replace(list=ref, list_is_guess=self.is_guess, is_generated=is_made_up)


class LatestCalls:
    """Follows a transcript, and keeps the latest calls that read or changed its task list."""

    def __init__(self, vendor: Vendor) -> None:
        self.calls: list[TaskCall] = []
        """The oldest comes first."""
        self.has_todos = False
        self.first_session = ""
        """The session that made the last call. In a fork, this can be the original."""
        self._vendor = vendor
        self._readers: dict[Path, Reader] = {}

    def read(self, path: Path) -> bool:
        """Updates `calls` from new records, or at first the last ones. True if any is new."""
        with suppress(FileNotFoundError, Unreadable):
            if reader := self._readers.get(path):
                return self._take(reader)
            transcript = self._vendor.transcript_at(path)
            for tail in _TAILS:
                reader = LiveReader(self._vendor, transcript, Span(tail=tail, is_plan_only=True))
                self._readers, self.calls = {path: reader}, []
                self._take(reader)
                has_subject = any(call.subject for call in self.calls)
                if has_subject or self.has_todos or tail >= transcript.size:
                    break
            return bool(self.calls)
        return False

    def _take(self, reader: Reader) -> bool:
        new: list[TaskCall] = []
        for batch in reader.read():
            new += _calls_in(batch.events)
            self.has_todos |= any(isinstance(e, PlanSet) and bool(e.steps) for e in batch.events)
            self.first_session = field(batch.cursor.get("notes"), "tasks_from", self.first_session)
        self.calls = [*self.calls, *new][-_CALLS_COMPARED:]
        return bool(new)


def named_list_of(config: Path, calls: list[TaskCall]) -> FoundList | None:
    """Of the lists that a person named, returns the one whose files these calls wrote or read."""
    tasks = os.path.join(config, "tasks", "")
    names = [name for name in list_names(config) if not is_generated(name)] if calls else []
    fits = sorted((gap, n) for n in names if (gap := distance(tasks + n, calls)) is not None)
    if not fits:
        return None
    is_guess = len(fits) > 1 and fits[0][0] > SLACK_SECONDS
    return FoundList(ledger_ref(config, fits[0][1]), True, is_guess)


class SessionList:
    """Finds the list that one session of one process writes."""

    def __init__(self, vendor: Vendor, file: SessionFile) -> None:
        self.forked_from: ListRef | None = None
        self._config, self._latest = vendor.home, LatestCalls(vendor)
        # The agent reads its settings when it starts.
        self._in_settings = list_in_settings(vendor.home, file.cwd)
        self._named: FoundList | None = None
        self._of_team: FoundList | None = None

    def find(self, file: SessionFile, team: Team | None, transcript: Path) -> FoundList:
        found = self._find(file, team, transcript)
        if team and found.is_used:
            self._of_team = FoundList(ledger_ref(self._config, team.folder), True, True)
        # An ended team's list stays until there is another, to show how its tasks ended.
        return found if found.is_used or team else self._of_team or found

    def _find(self, file: SessionFile, team: Team | None, transcript: Path) -> FoundList:
        own = ledger_ref(self._config, self._in_settings or (team.folder if team else file.id))
        is_used = ledger.was_used(own.path)
        if is_used and (self._in_settings or modified_at(own.path) >= file.started):
            return FoundList(own, True)
        if self._latest.read(transcript) and not self._in_settings:
            self._match_calls(file, own, transcript)
        if self._named:
            return self._named
        if not is_used and self._latest.has_todos:
            return FoundList(todos_ref(file.id, transcript), True)
        return FoundList(own, is_used)

    def _match_calls(self, file: SessionFile, own: ListRef, transcript: Path) -> None:
        first = self._latest.first_session
        # A conversation that moved took its tasks along, and a fork did not.
        is_copy = first != file.id and is_generated(first)
        if is_copy and not Ending(transcript.with_stem(first)).has_moved:
            self.forked_from = ledger_ref(self._config, first)
        # A resumed session does not keep the list's environment variable, so an earlier process's
        # calls may have written another list.
        calls = [call for call in self._latest.calls if call.at >= file.started]
        named = self._named
        is_settled = named and not named.is_guess and distance(named.ref.path, calls) is not None
        if not is_settled and distance(own.path, calls) is None:
            self._named = named_list_of(self._config, calls) or named


# Every list of a transcript, for history


class _LedgerTraces:
    """Matches calls against what remains in a ledger's folder, even after a reset."""

    def __init__(self, config: Path, name: str) -> None:
        self.name, self._path = name, config / "tasks" / name
        self.last_used = modified_at(self._path) if ledger.was_used(self._path) else 0.0
        # The lock file is made with the first task, and never written again.
        self.first_used = self.last_used and modified_at(self._path / ledger.LIST_LOCK)

    def gap_by_files(self, calls: Sequence[TaskCall]) -> float | None:
        # A file may be updated in place, but making one always changes its folder.
        made = [call.at for call in calls if call.subject and call.is_write]
        is_older = max(made, default=0) > self.last_used + SLACK_SECONDS
        if is_older or (is_generated(self.name) and not self.could_hold(calls)):
            return None
        return distance(self._path, calls[-_CALLS_COMPARED:])

    def gap_by_marks(self, calls: Sequence[TaskCall]) -> float | None:
        if not self.could_hold(calls):
            return None
        marked = modified_at(self._path / ledger.HIGH_WATER_MARK)
        delays = {"completed": RESET_SECONDS, "deleted": 0.0}
        gaps = [abs(marked - c.at - delays[c.status]) for c in calls if c.status in delays]
        gaps += [abs(self.first_used - c.at) for c in calls if c.is_write and c.task_id == "1"]
        return min((gap for gap in gaps if gap < SLACK_SECONDS), default=None)

    def could_hold(self, calls: Sequence[TaskCall]) -> bool:
        """Whether the list was in use at the first call, and has given out the calls' task ids."""
        began = calls and 0 < self.first_used <= calls[0].at + SLACK_SECONDS
        if began and self.last_used >= calls[0].at - SLACK_SECONDS:
            with suppress(Refused):
                mark, names = ledger.high_water_mark(self._path), entries(self._path)
                wanted = ledger.highest_number(each.task_id for each in calls)
                return max(mark, ledger.highest_number(names)) >= wanted
        return False


class ListFinder:
    """Works out which list each part of a transcript wrote to, for importing it into history."""

    def __init__(self, config: Path) -> None:
        self._config = config
        self._shared: list[_LedgerTraces] = []
        self._listed_at = self._tasks_changed = 0.0

    def with_lists(self, batches: Iterable[Batch], path: Path, cursor: Cursor) -> Iterator[Batch]:
        """Yields the batches that were read from `path` after `cursor`, each with its list."""
        # More calls prove more, so all the batches of one chunk of the file are judged together.
        chunk: list[Batch] = []
        for batch in batches:
            chunk.append(batch)
            if batch.consumed:
                for split in self._split(chunk, path, {} if chunk[0].starts_over else cursor):
                    yield split
                chunk, cursor = [], split.cursor

    def _split(self, chunk: list[Batch], path: Path, cursor: Cursor) -> Iterator[Batch]:
        """Yields the chunk's batches, cut wherever the list changes."""
        last, proven = chunk[-1], field(cursor, "list", "")
        starts_over = chunk[0].starts_over
        if starts_over and chunk[1:] and chunk[1].info.is_repeat:
            # Only a reply shows that a fork's messages are copies, and a prompt comes before it.
            chunk[0] = chunk[0]._replace(info=chunk[0].info._replace(is_repeat=True))
        led = field(last.cursor.get("notes"), "led", "")
        current = FoundList(ledger_ref(self._config, proven), True) if proven else None
        begun: dict[int, FoundList] = {}
        for info, group in _by_list(chunk):
            if isinstance(group[0], PlanSet):
                name = f"{info.session}-{path.stem}" if info.is_subagent else info.session
                begun[id(group[0])] = FoundList(todos_ref(name, path), True)
            else:
                name, is_guess = self._find(group, info, led, proven)
                begun[id(group[0])] = FoundList(ledger_ref(self._config, name), True, is_guess)
                proven = "" if is_guess else name
        parts: list[tuple[TranscriptInfo, Sequence[AgentEvent]]] = []
        for batch in chunk:
            start, info = 0, current.applied_to(batch.info) if current else batch.info
            for index, event in enumerate(batch.events if begun else ()):
                if found := begun.get(id(event)):
                    if index > start:
                        parts.append((info, batch.events[start:index]))
                    start, current, info = index, found, found.applied_to(batch.info)
            rest = batch.events[start:]
            if info.list.name != info.session or info.list.is_plan:
                # A list that has a name, or a team's, stays where it is.
                rest = [each for each in rest if not isinstance(each, events.ListMoved)]
            parts.append((info, rest))
        for part in parts[:-1]:
            # An import that stops before the chunk's last batch must read it again.
            yield Batch(*part, cursor, 0, starts_over)
            starts_over = False
        cursor = last.cursor | {"list": proven}
        yield Batch(*parts[-1], cursor, last.consumed, starts_over, last.records)

    def _find(
        self, group: Sequence[AgentEvent], info: TranscriptInfo, led: str, previous: str
    ) -> tuple[str, bool]:
        """Returns the id of the list that these events wrote, and whether that is a guess.

        `led` is the team that the session started, and `previous` the list of its earlier calls.
        """
        calls, session = list(_calls_in(group)), info.session or info.kind
        first, last = min(each.at for each in group), max(each.at for each in group)
        team = info.list.name if info.list.name != folder_name(session) else ""
        # A team that is named after its lead's session was the lead's list from the start.
        team = team or (led if is_generated(led) else "")
        own = [team.lower(), team] if team else [f"session-{session[:8]}", session]
        usual = [_LedgerTraces(self._config, n) for n in dict.fromkeys([previous, *own]) if n]
        usual = [f for f in usual if f.last_used and f.first_used <= last + SLACK_SECONDS]
        for each in usual:
            if each.name in own and each.last_used >= first - SLACK_SECONDS:
                return each.name, False
        shared = [f for f in self._others(last) if f.first_used <= last + SLACK_SECONDS]
        for proves in (_LedgerTraces.gap_by_files, _LedgerTraces.gap_by_marks):
            if distances := [(d, f.name) for f in shared if (d := proves(f, calls)) is not None]:
                return min(distances)[1], False
        if usual:
            return usual[0].name, False
        if team:
            return team.lower(), False
        possible = [each.name for each in shared if each.could_hold(calls)]
        named = list_in_settings(self._config, info.cwd) if possible and info.cwd else None
        if named and folder_name(named) in possible:
            return folder_name(named), False
        return (possible[0], False) if len(possible) == 1 else (session, True)

    def _others(self, until: float) -> list[_LedgerTraces]:
        """Returns the named lists and those of teams, from a listing that is newer than `until`."""
        changed = modified_at(self._config / "tasks")
        if self._listed_at <= until or changed != self._tasks_changed:
            self._listed_at, self._tasks_changed = time.time(), changed
            names = list_names(self._config)
            shared = (n for n in names if not is_generated(n) or n.startswith("session-"))
            self._shared = [_LedgerTraces(self._config, name) for name in shared]
        return self._shared


def _by_list(chunk: list[Batch]) -> Iterator[tuple[TranscriptInfo, list[AgentEvent]]]:
    """Groups the task events. A group begins wherever the list may change, as when ids restart."""
    found = ((b.info, e) for b in chunk for e in b.events if isinstance(e, _LIST_EVENTS))
    for _, run in groupby(found, key=lambda p: (p[0].list, p[0].is_repeat, type(p[1]) is PlanSet)):
        groups: list[tuple[TranscriptInfo, list[AgentEvent]]] = []
        highest = (0, "")
        for info, event in run:
            restarts = False
            if isinstance(event, TaskChanged) and event.is_new:
                rank = len(event.task_id), event.task_id
                restarts, highest = rank <= highest, rank
            # Calls that run side by side can finish in any order.
            if not groups or (restarts and event.at - groups[-1][1][-1].at > 0.5):
                groups.append((info, []))
            groups[-1][1].append(event)
        yield from groups
