"""The one interface through which a tool's agents, transcripts and lists are found.

A folder under `vendors/` has a subclass of `Vendor` in vendor.py, under the name `VENDOR`. It
declares the tool's files and programs, and overrides only what is particular to the tool.
"""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from glob import iglob
from itertools import islice, takewhile
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from taskpanel.agents import events
from taskpanel.agents.events import Batch, Cursor, Transcript, TranscriptInfo
from taskpanel.agents.message_box import MessageBox
from taskpanel.agents.model import Agent, KnownList
from taskpanel.agents.transcripts.reading import GLANCE_BYTES, LineReader, Reader, Span, Translator
from taskpanel.agents.transcripts.turn import Status, Turn
from taskpanel.clock import Clock
from taskpanel.errors import Unreadable
from taskpanel.system.files import entries, file_status, modified_at
from taskpanel.system.git import checkout_of
from taskpanel.system.processes import Process, processes, program_of
from taskpanel.tasks.source import ListRef, ListSource
from taskpanel.text import folded

PLAN_EVENTS = (events.PlanSet, events.PlanUnreadable, events.TaskChanged)
# We must open a transcript to learn its project and its plan, so each search is bounded.
_TRANSCRIPTS_SEARCHED = 300
_SESSIONS_SEARCHED, _SESSIONS_SEARCHED_FOR_LATEST = 20, 3
_SHORTEST_ID = 4
# Without a watch, a write to an old file shows only when every file is checked.
_FULL_CHECK_SECONDS = 60.0


class LoadedSession(NamedTuple):
    """A session that a process is proven to have loaded. Its file need not exist yet."""

    transcript: Transcript
    loaded: float
    cwd: Path | None = None
    """Where it works now, if a file other than its transcript says so."""
    prompted: float | None = None
    """When its turn began, if such a file says so. That saves a search for the prompt."""


class AgentProcess(NamedTuple):
    """A running process of the tool. Its `process.cwd` is where it was told to work."""

    process: Process
    is_interactive: bool = True
    held: tuple[LoadedSession, ...] = ()
    """The sessions that it has loaded, subagents' too. If empty, one is matched by folder."""
    is_server: bool = False
    """Whether each session that it holds is an agent, as in an editor's server."""
    is_daemon: bool = False
    """Whether it is a server that holds the sessions of terminals, which are other processes."""
    is_client: bool = False
    """Whether it is a terminal whose session a daemon holds."""
    is_resuming: bool = False
    """Whether it was started to resume an old session, which may write nothing."""
    agent_id: str = ""
    """Its agent's id, if that is not made from the pid."""
    self_report: Any = None
    """The state that the process reports in a file of its own, in the vendor's own form.

    It gives a state even if the transcript is unreadable. Such an agent is built again only when
    this or one of its transcripts changes.
    """


class RunningSession(NamedTuple):
    """A session, as last read, in the process that runs it."""

    transcript: Transcript
    info: TranscriptInfo
    turn: Turn
    process: AgentProcess
    since: float
    """When the process loaded the session."""
    cwd: Path
    status: Status = Status("unknown")
    """It is set only for the subagents and teammates that `refine_agent` is given."""


class Finding(NamedTuple):
    """One line of the report that `taskpanel doctor` prints."""

    topic: str
    fact: str
    advice: str = ""
    is_fault: bool = False


class Vendor(ABC):
    """Reads the files in one home folder of one tool. It is not thread-safe."""

    kind: ClassVar[str]
    files: ClassVar[tuple[str, ...]] = ()
    """The glob patterns of its transcripts, under its home."""
    programs: ClassVar[str] = ""
    """A regular expression for the names of its programs, as `program_of` gives them."""
    package: ClassVar[str] = ""
    """A part of its script's path, for a script with a common name such as index.js."""
    other_commands: ClassVar[Collection[str]] = ()
    """Its subcommands that run no session."""
    message_box: ClassVar[MessageBox]
    translator: ClassVar[type[Translator]]
    """The default `reader` gives this each line. A vendor with a database overrides `reader`."""
    searches_for_plans: ClassVar[bool] = True
    """False if the tool has no plans, or if `refine_agent` and `catalog` find its lists."""
    stores_plan_apart: ClassVar[bool] = False
    """Whether a plan can change outside the transcript, so that it needs a reader of its own."""
    asks_after_turns: ClassVar[bool] = False
    """Whether a turn's last reply can open a prompt that stays open after the turn ends."""
    reports_folder: ClassVar[str] = ""
    """The folder in its home in which processes report their states. Changes are read at once."""

    def __init__(self, home: Path, clock: Clock) -> None:
        self.home, self.clock = home, clock
        self.recent: dict[Path, RecentFiles] = {}
        """The transcripts of each folder in which a process works, from `sessions_folder`."""

    # Transcripts

    def paths(self) -> Iterable[str]:
        """Lists the paths of all transcripts, subagents' too."""
        found = (name for pattern in self.files for name in iglob(pattern, root_dir=self.home))
        return map(os.path.join(self.home, "").__add__, found)

    def ids_of(self, path: str) -> tuple[str, str]:
        """Returns the `key`, without the kind, and the `session` of the transcript at this path."""
        stem = os.path.basename(path).rpartition(".")[0]
        return stem, stem

    def transcript_at(self, path: Path | str) -> Transcript:
        """Describes the transcript at this path. If there is no file yet, its `stamp` is empty."""
        name, session = self.ids_of(os.fspath(path))
        key = f"{self.kind}:{name}"
        return file_transcript(key, path, session) or Transcript(key, Path(path), "", 0, 0, session)

    def existing(self, paths: Iterable[Path | str]) -> Iterator[Transcript]:
        return (each for each in map(self.transcript_at, paths) if each.stamp)

    def transcripts(self) -> Iterable[Transcript]:
        """Lists every transcript without opening any, subagents' too, roughly the newest first.

        Most callers take only the first few, so if names give the order, a generator is best.
        """
        return sorted(self.existing(self.paths()), key=lambda each: each.updated, reverse=True)

    def newest(self, count: int) -> list[Transcript]:
        found = islice(self.transcripts(), max(count, _SESSIONS_SEARCHED))
        return sorted(found, key=lambda each: each.updated, reverse=True)[:count]

    def oldest_first(self) -> list[Transcript]:
        """Lists every transcript, with a fork after its original and subagents after their lead."""
        found = list(self.transcripts())
        times = {each.key: each.updated for each in found}
        return sorted(found, key=lambda t: (times.get(t.key.partition("/")[0], t.updated), t.key))

    def find(self, start: str) -> Iterable[Transcript]:
        """Lists the transcripts whose session id may begin with `start`, in any letter case."""
        return self.existing(p for p in self.paths() if may_begin_with(self.ids_of(p)[1], start))

    def transcript_of(self, ref: ListRef) -> Transcript | None:
        """Returns the transcript that holds one of this vendor's plans, wherever it is now."""
        found = next(self.existing([ref.path]), None)
        return found or next((t for t in self.find(ref.name) if t.session == ref.name), None)

    def earlier(self, transcript: Transcript) -> Iterable[Transcript]:
        """Returns the session's other transcripts, if the tool starts a new file in mid-session."""
        return ()

    def subagents(self, lead: Transcript, since: float = 0.0) -> Iterable[Transcript]:
        """Lists the transcripts of a session's subagents that were written since then."""
        return ()

    @abstractmethod
    def info(self, transcript: Transcript) -> TranscriptInfo:
        """Reads the details of the transcript's session. Raises FileNotFoundError or Unreadable.

        For a loaded session that has no file yet, it may return what it can, with no `cwd`.
        """

    def current_info(self, info: TranscriptInfo, transcript: Transcript) -> TranscriptInfo:
        """Returns `info`, updated with what is kept outside the transcript, such as a name."""
        return info

    def reader(self, transcript: Transcript, span: Span) -> Reader:
        """Opens a transcript's events. Raises FileNotFoundError or Unreadable."""
        return LineReader(transcript.path, self.translator, self.info(transcript), span)

    def events(self, transcript: Transcript, cursor: Cursor | None = None) -> Iterator[Batch]:
        """Yields a past transcript's events, from its start or after `cursor`."""
        with suppress(FileNotFoundError):
            yield from self.reader(transcript, Span(cursor, is_for_counting=True)).read()

    # Running agents

    def is_program(self, command: tuple[str, ...]) -> bool:
        # Most of a machine's processes are ruled out here, which is quicker.
        if self.kind not in " ".join(command).lower():
            return False
        name, path, arguments, is_script = program_of(command)
        is_in_package = is_script and self.package and self.package in path.replace(os.sep, "/")
        is_ours = bool(is_in_package or re.fullmatch(self.programs, name))
        return is_ours and not (arguments and arguments[0] in self.other_commands)

    def running_programs(self) -> list[Process]:
        """Lists the processes of the tool's programs, without the scripts that only launch one."""
        found = list(processes(self.is_program))
        parents = {each.parent for each in found}
        return [p for p in found if not (p.pid in parents and program_of(p.command).is_script)]

    def processes(self) -> Iterable[AgentProcess]:
        """Lists the tool's running processes that use this home."""
        return [AgentProcess(each, each.has_terminal) for each in self.running_programs()]

    def folders(self, processes: Collection[AgentProcess]) -> Iterable[Path]:
        """Lists the folders to watch for a new agent or session. They need not exist.

        Those of live transcripts and of `sessions_folder` are watched anyway. None is recursive.
        """
        return [self.home]

    def databases(self) -> Iterable[Path]:
        """Lists the databases in which a running process may begin a session."""
        return ()

    def needs_scan(self, changed: Collection[str]) -> bool:
        """Whether changes to these paths are a reason to look for running agents again.

        Our own reads of a database also raise file events, and those are no reason.
        """
        return True

    def sessions_folder(self, cwd: Path) -> Path | None:
        """Returns the folder for the transcripts of the sessions that work in `cwd`, if any."""
        return None

    def written_in(
        self, cwd: Path, since: float, changed: Collection[str] | None
    ) -> Iterable[Transcript]:
        """Lists the sessions of the folder `cwd` that were written at or after `since`.

        They are matched to processes that have no `held` session. `changed` has the paths with file
        events since the last call, or is None at a poll. Old sessions must not add to the cost.
        """
        if (folder := self.sessions_folder(cwd)) is None:
            return ()
        if cwd not in self.recent or self.recent[cwd].folder != folder:
            self.recent[cwd] = RecentFiles(folder, self.clock)
        names = sorted(self.recent[cwd].since(since, changed))
        return self.existing(folder / name for name in names if name.endswith((".jsonl", ".json")))

    def last_used(self, transcript: Transcript, turn: Turn) -> float:
        """Returns when a process last used the session, for pairing by folder."""
        return transcript.updated

    def running_subagents(self, lead: RunningSession, since: float | None) -> Iterable[Transcript]:
        """Lists the subagents and teammates that may be at work for a session.

        `since` is the time of its first open call to a subagent, or None if it has none.
        """
        return () if since is None else self.subagents(lead.transcript, since)

    def refine(self, status: Status, session: RunningSession) -> Status:
        """Returns `status`, corrected by what the transcript lacks, such as a pane's title."""
        return status

    def refine_agent(
        self, agent: Agent, lead: RunningSession, below: list[RunningSession]
    ) -> Agent:
        """Returns `agent` with what only this tool has, such as a ledger or a team."""
        return agent

    # Lists

    def has_plan(self, transcript: Transcript) -> bool:
        """Whether the last `GLANCE_BYTES` have a plan. Raises FileNotFoundError or Unreadable."""
        if not self.searches_for_plans:
            return False
        batches = self.reader(transcript, Span(tail=GLANCE_BYTES, is_plan_only=True)).read()
        return any(isinstance(event, PLAN_EVENTS) for batch in batches for event in batch.events)

    def open_plan(self, ref: ListRef) -> ListSource | None:
        """Opens a plan that is kept outside the transcript, or returns None if it is kept in it."""
        return None

    def catalog(self) -> "Catalog":
        return Catalog(self)

    def findings(self) -> Iterable[Finding]:
        """Returns the lines of `taskpanel doctor` that are particular to this tool."""
        return ()


class Catalog:
    """Looks up the lists in one home, whether or not their agents still run.

    By default, a list is the plan in a transcript. A catalog serves one search, so it may cache.
    """

    def __init__(self, vendor: Vendor) -> None:
        self._vendor = vendor

    def lists(self) -> Iterable[KnownList]:
        """Returns the lists for the picker. Some may be empty."""
        return self._with_plans(self._recent)

    def lists_by_id(self, start: str) -> Iterable[KnownList]:
        """Returns the lists whose id or alias begins with `start`, in any letter case."""
        found = self._vendor.find(start) if len(start) >= _SHORTEST_ID else ()
        by_age = sorted(found, key=lambda each: each.updated)
        known = {each.ref.name: each for each in filter(None, map(self._list_of, by_age))}
        return [each for name, each in known.items() if name.lower().startswith(start.lower())]

    def lists_of_project(self, name: str) -> Iterable[KnownList]:
        """Returns the newest list with tasks of each project called `name`, in any letter case."""
        project_of = cache(lambda cwd: checkout_of(cwd).project)
        by_project: dict[Path, list[Transcript]] = {}
        for transcript in self._recent:
            with suppress(FileNotFoundError, Unreadable):
                cwd = transcript.cwd or self._vendor.info(transcript).cwd
                if cwd and folded(project_of(cwd).name) == folded(name):
                    by_project.setdefault(project_of(cwd), []).append(transcript)
        for transcripts in by_project.values():
            yield from islice(self._with_plans(transcripts), 1)

    def latest_list(self) -> KnownList | None:
        """Returns the list with tasks that was written last, if that is cheap to find."""
        return next(self._with_plans(self._recent, _SESSIONS_SEARCHED_FOR_LATEST), None)

    def named_lists(self, since: float) -> Iterable[KnownList]:
        """Returns the user-named lists that changed after `since`."""
        return ()

    def describe(self, ref: ListRef, *, searches: bool = False) -> KnownList | None:
        """Describes a list that was named by its path or exact id, if it is in this home.

        `searches` allows a slow search of old transcripts for the list's agent and project.
        """
        transcript = self._vendor.transcript_of(ref) if ref.kind == self._vendor.kind else None
        return self._list_of(transcript) if transcript else None

    @cached_property
    def _recent(self) -> list[Transcript]:
        return self._vendor.newest(_TRANSCRIPTS_SEARCHED) if self._vendor.searches_for_plans else []

    def _list_of(self, transcript: Transcript) -> KnownList | None:
        with suppress(FileNotFoundError, Unreadable):
            info = self._vendor.current_info(self._vendor.info(transcript), transcript)
            if not info.is_subagent:
                return known_list(info, transcript.updated)
        return None

    def _with_plans(
        self, transcripts: Iterable[Transcript], most: int = _SESSIONS_SEARCHED
    ) -> Iterator[KnownList]:
        """Yields the plans of the first `most` sessions, reading one transcript of each."""
        seen: set[str] = set()
        for transcript in takewhile(lambda _: len(seen) < most, transcripts):
            with suppress(FileNotFoundError, Unreadable):
                if (known := self._list_of(transcript)) and known.ref.name not in seen:
                    seen.add(known.ref.name)
                    if self._vendor.has_plan(transcript):
                        yield known


class RecentFiles:
    """Finds a folder's recently written files, without a `stat` of each old one every time."""

    def __init__(self, folder: Path, clock: Clock) -> None:
        self.folder, self._prefix, self._clock = folder, os.path.join(folder, ""), clock
        self._times: dict[str, float] = {}
        self._next_full_check = float("-inf")

    def since(self, moment: float, changed: Collection[str] | None) -> list[str]:
        """Returns the names of the files written at or after `moment`.

        `changed` has the paths with file events since the last call. If it is None, the folder is
        listed again, but the times of known files are read again only once a minute.
        """
        if not self._times or (changed is None and self._clock.now() >= self._next_full_check):
            self._times, self._next_full_check = {}, self._clock.now() + _FULL_CHECK_SECONDS
        if changed is None or not self._times:
            known, prefix = self._times, self._prefix
            self._times = {n: known.get(n) or modified_at(prefix + n) for n in entries(self.folder)}
        if changed:
            # Events come with the folder's real path.
            ours = str(self.folder), os.path.realpath(self.folder)
            for folder, name in map(os.path.split, changed):
                if folder in ours:
                    self._times[name] = modified_at(self._prefix + name)
        return [name for name, written in self._times.items() if written >= moment]


def may_begin_with(session: str, start: str) -> bool:
    """Whether an id may begin with `start`, if `session` is that id or only its beginning."""
    return bool(session) and session.lower()[: len(start)] == start.lower()[: len(session)]


def known_list(info: TranscriptInfo, updated: float) -> KnownList:
    """Returns the `KnownList` for a session's plan, which was last written at `updated`."""
    return KnownList(info.list, updated, info.name, info.project, info.branch, is_generated=True)


def file_transcript(
    key: str, path: Path | str, session: str = "", cwd: Path | None = None
) -> Transcript | None:
    """Describes a transcript that is one file, or returns None if there is no such file."""
    if (status := file_status(path)) is None:
        return None
    stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    path = Path(path) if isinstance(path, str) else path
    return Transcript(key, path, stamp, status.st_size, status.st_mtime, session, cwd)
