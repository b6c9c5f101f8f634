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

from taskpanel.agents.events import (
    AgentEvent,
    Batch,
    Cursor,
    ListMoved,
    PlanSet,
    TaskChanged,
    TasksListed,
    TranscriptInfo,
)
from taskpanel.agents.transcripts.live import LiveReader
from taskpanel.agents.transcripts.reading import GLANCE_BYTES, Reader, Span
from taskpanel.agents.transcripts.vendor import Vendor
from taskpanel.errors import Refused, Unreadable
from taskpanel.ledger.finding import is_generated, ledger_ref, list_in_settings, list_names
from taskpanel.ledger.format import (
    HIGH_WATER_MARK,
    LIST_LOCK,
    decode,
    folder_name,
    high_water_mark,
    highest_number,
    is_task_id,
    was_used,
)
from taskpanel.system.files import entries, modified_at, read_small
from taskpanel.system.records import field
from taskpanel.tasks.source import RESET_SECONDS, ListRef
from taskpanel.vendors.claude.sessions import SessionFile, Team
from taskpanel.vendors.claude.transcripts import ending_of

# A task's file is written just before the record of its call.
SLACK_SECONDS = 2.0

_CALLS_COMPARED = 8
_TAILS = (2**17, GLANCE_BYTES)
_LIST_EVENTS = (TaskChanged, TasksListed, PlanSet)


class TaskCall(NamedTuple):
    """What one tool call tells about a task, for matching it against the task's file."""

    at: float
    task_id: str
    subject: str = ""
    status: str = ""
    is_write: bool = True


def todos_ref(session: str, path: Path) -> ListRef:
    return ListRef(session, path, "claude")


def calls_in(events: Iterable[AgentEvent]) -> Iterator[TaskCall]:
    for event in events:
        if isinstance(event, TaskChanged) and is_task_id(event.task_id):
            status = "deleted" if event.is_deleted else field(event.fields, "status", "")
            subject = field(event.fields, "subject", "") if event.is_new else ""
            yield TaskCall(event.at, event.task_id, subject, status)
        elif isinstance(event, TasksListed):
            for task in event.tasks[:1]:
                if is_task_id(task_id := field(task, "id", "")):
                    yield TaskCall(event.at, task_id, field(task, "subject", ""), is_write=False)


def distance(folder: Path | str, calls: Iterable[TaskCall]) -> float | None:
    """Returns the smallest gap in seconds between a call and the matching task file in `folder`.

    Returns None if the files do not match the calls, which then wrote another list.
    """
    distances, subjects = [], []
    for call in calls:
        with suppress(FileNotFoundError, Unreadable):
            data, status = read_small(os.path.join(folder, f"{call.task_id}.json"))
            task, later = decode(data), status.st_mtime - call.at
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
            new += calls_in(batch.events)
            self.has_todos |= any(isinstance(e, PlanSet) and bool(e.steps) for e in batch.events)
            self.first_session = field(batch.cursor.get("notes"), "tasks_from", self.first_session)
        self.calls = [*self.calls, *new][-_CALLS_COMPARED:]
        return bool(new)


def named_list_of(config: Path, calls: list[TaskCall]) -> FoundList | None:
    """Of the lists that a person named, returns the one whose files these calls wrote or read."""
    if not calls:
        return None
    tasks = os.path.join(config, "tasks", "")
    fits = sorted(
        (seconds, name)
        for name in list_names(config)
        if not is_generated(name) and (seconds := distance(tasks + name, calls)) is not None
    )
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
        # An ended team's list stays until there is another, to show what became of its tasks.
        return found if found.is_used or team else self._of_team or found

    def _find(self, file: SessionFile, team: Team | None, transcript: Path) -> FoundList:
        own = ledger_ref(self._config, self._in_settings or (team.folder if team else file.id))
        is_used = was_used(own.path)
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
        if is_copy and not ending_of(transcript.with_stem(first)).has_moved:
            self.forked_from = ledger_ref(self._config, first)
        # A resumed session does not keep the list's environment variable, so an earlier process's
        # calls say nothing of this one.
        calls = [call for call in self._latest.calls if call.at >= file.started]
        named = self._named
        is_settled = named and not named.is_guess and distance(named.ref.path, calls) is not None
        if not is_settled and distance(own.path, calls) is None:
            self._named = named_list_of(self._config, calls) or named


# Every list of a transcript, for history


class _Folder(NamedTuple):
    name: str
    first_used: float
    last_used: float


class _SessionEvent(NamedTuple):
    """An event, with what its transcript said of the session, which tells the list it wrote to."""

    event: AgentEvent
    info: TranscriptInfo


class ListFinder:
    """Works out which list each part of a transcript wrote to, for importing it into history."""

    def __init__(self, config: Path) -> None:
        self._config, self._tasks = config, os.path.join(config, "tasks", "")
        self._shared: list[_Folder] = []
        self._listed_at = self._tasks_changed = 0.0

    def with_lists(self, batches: Iterable[Batch], path: Path, cursor: Cursor) -> Iterator[Batch]:
        """Yields the batches, each labelled with the list that its events belong to.

        `batches` were read from `path`, beginning at `cursor`.
        """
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
        placed = (
            _SessionEvent(event, batch.info)
            for batch in chunk
            for event in batch.events
            if isinstance(event, _LIST_EVENTS)
        )
        led = field(last.cursor.get("notes"), "led", "")
        current = (ledger_ref(self._config, proven), False) if proven else None
        begun: dict[int, tuple[ListRef, bool]] = {}
        for group in _by_list(placed):
            first, info = group[0]
            if isinstance(first, PlanSet):
                name = f"{info.session}-{path.stem}" if info.is_subagent else info.session
                begun[id(first)] = todos_ref(name, path), False
            else:
                name, is_guess = self._find([each.event for each in group], info, led, proven)
                begun[id(first)] = ledger_ref(self._config, name), is_guess
                proven = "" if is_guess else name
        parts: list[tuple[TranscriptInfo, Sequence[AgentEvent]]] = []
        for batch in chunk:
            start = 0
            for index, event in enumerate(batch.events if begun else ()):
                if found := begun.get(id(event)):
                    if index > start:
                        parts.append((_on_list(batch.info, current), batch.events[start:index]))
                    start, current = index, found
            info, events = _on_list(batch.info, current), batch.events[start:]
            if info.list.name != info.session or info.list.is_plan:
                # A list that has a name, or a team's, stays where it is.
                events = [each for each in events if not isinstance(each, ListMoved)]
            parts.append((info, events))
        for info, events in parts[:-1]:
            # An import that stops before the chunk's last batch must read it again.
            yield Batch(info, events, cursor, 0, starts_over)
            starts_over = False
        yield Batch(
            *parts[-1], last.cursor | {"list": proven}, last.consumed, starts_over, last.records
        )

    def _find(
        self, events: Sequence[AgentEvent], info: TranscriptInfo, led: str, previous: str
    ) -> tuple[str, bool]:
        """Returns the id of the list that these events wrote, and whether that is a guess.

        `led` is the team that the session started, and `previous` the list of its earlier calls.
        """
        calls, session = list(calls_in(events)), info.session or info.kind
        first, last = min(each.at for each in events), max(each.at for each in events)
        team = info.list.name if info.list.name != folder_name(session) else ""
        # A team that is named after its lead's session was the lead's list from the start.
        team = team or (led if is_generated(led) else "")
        own = [team.lower(), team] if team else [f"session-{session[:8]}", session]
        usual = [self._folder(name) for name in dict.fromkeys([previous, *own]) if name]
        usual = [f for f in usual if f.last_used and f.first_used <= last + SLACK_SECONDS]
        for each in usual:
            if each.name in own and each.last_used >= first - SLACK_SECONDS:
                return each.name, False
        shared = [f for f in self._others(last) if f.first_used <= last + SLACK_SECONDS]
        for proves in (self._has_files_of, self._has_marks_of):
            if distances := [(d, f.name) for f in shared if (d := proves(f, calls)) is not None]:
                return min(distances)[1], False
        if usual:
            return usual[0].name, False
        if team:
            return team.lower(), False
        possible = [each.name for each in shared if self._could_hold(each, calls)]
        named = list_in_settings(self._config, info.cwd) if possible and info.cwd else None
        if named and folder_name(named) in possible:
            return folder_name(named), False
        return (possible[0], False) if len(possible) == 1 else (session, True)

    def _folder(self, name: str) -> _Folder:
        """Returns when the list with this name was first and last used.

        The first use is the time of its lock file, which is made with its first task and never
        written again.
        """
        path = self._tasks + name
        last_used = modified_at(path) if was_used(Path(path)) else 0.0
        return _Folder(name, last_used and modified_at(os.path.join(path, LIST_LOCK)), last_used)

    def _others(self, until: float) -> list[_Folder]:
        """Returns the lists that any session may have used: the named ones, and those of teams.

        The cached listing is reused if it was made after the time `until` and the folder is
        unchanged.
        """
        changed = modified_at(self._tasks)
        if self._listed_at <= until or changed != self._tasks_changed:
            self._listed_at, self._tasks_changed = time.time(), changed
            names = list_names(self._config)
            shared = (n for n in names if not is_generated(n) or n.startswith("session-"))
            self._shared = [self._folder(name) for name in shared]
        return self._shared

    def _has_files_of(self, folder: _Folder, calls: Sequence[TaskCall]) -> float | None:
        # A file may be updated in place, but making one always changes its folder.
        made = [call.at for call in calls if call.subject and call.is_write]
        is_older = max(made, default=0) > folder.last_used + SLACK_SECONDS
        if is_older or (is_generated(folder.name) and not self._could_hold(folder, calls)):
            return None
        return distance(self._tasks + folder.name, calls[-_CALLS_COMPARED:])

    def _has_marks_of(self, folder: _Folder, calls: Sequence[TaskCall]) -> float | None:
        if not self._could_hold(folder, calls):
            return None
        marked = modified_at(os.path.join(self._tasks, folder.name, HIGH_WATER_MARK))
        delays = {"completed": RESET_SECONDS, "deleted": 0.0}
        gaps = [abs(marked - c.at - delays[c.status]) for c in calls if c.status in delays]
        gaps += [abs(folder.first_used - c.at) for c in calls if c.is_write and c.task_id == "1"]
        return min((gap for gap in gaps if gap < SLACK_SECONDS), default=None)

    def _could_hold(self, folder: _Folder, calls: Sequence[TaskCall]) -> bool:
        """Whether the list was in use at the first call, and has given out the calls' task ids."""
        if not calls or not 0 < folder.first_used <= calls[0].at + SLACK_SECONDS:
            return False
        if folder.last_used < calls[0].at - SLACK_SECONDS:
            return False
        path = Path(self._tasks + folder.name)
        with suppress(Refused):
            highest = max(high_water_mark(path), highest_number(entries(path)))
            return highest >= highest_number(each.task_id for each in calls)
        return False


def _by_list(placed: Iterable[_SessionEvent]) -> Iterator[list[_SessionEvent]]:
    """Groups the events, with a new group wherever the list may change, as when ids restart."""
    alike = groupby(placed, key=lambda p: (p.info.list, p.info.is_repeat, type(p.event) is PlanSet))
    for _, run in alike:
        group: list[_SessionEvent] = []
        highest = (0, "")
        for each in run:
            if isinstance(each.event, TaskChanged) and each.event.is_new:
                rank = len(each.event.task_id), each.event.task_id
                # Calls that run side by side can finish in any order.
                if rank <= highest and group and each.event.at - group[-1].event.at > 0.5:
                    yield group
                    group = []
                highest = rank
            group.append(each)
        yield group


def _on_list(info: TranscriptInfo, found: tuple[ListRef, bool] | None) -> TranscriptInfo:
    if found is None:
        return info
    ref, is_guess = found
    is_made_up = ref.is_plan or ref.name == info.session or is_generated(ref.name)
    return info._replace(list=ref, list_is_guess=is_guess, is_generated=is_made_up)
