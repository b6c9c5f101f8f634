"""Reads the work of sessions from their transcripts and their working trees, as they grow."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from math import inf
from pathlib import Path
from typing import Protocol
from weakref import WeakValueDictionary

from taskpanel.agents import registry
from taskpanel.agents.events import Transcript, TranscriptInfo
from taskpanel.agents.model import Agent, KnownList
from taskpanel.agents.transcripts.live import LiveReader
from taskpanel.agents.transcripts.reading import Reader, Span
from taskpanel.agents.transcripts.vendor import Vendor
from taskpanel.clock import Clock
from taskpanel.errors import TaskpanelError, Unreadable
from taskpanel.settings.model import Settings
from taskpanel.system.git import checkout_of
from taskpanel.work.changes import git_state
from taskpanel.work.evidence import Evidence
from taskpanel.work.records import WorkRecord
from taskpanel.work.session import Log, SessionFold, SessionWork
from taskpanel.work.tree import Author, WorkingTree

# A file's time may lag behind the clock.
_SLACK_SECONDS = 5.0
_MOST_SEARCHED = 300
_WRITING_ACTIONS = ("run", "mcp", "edit", "write")

Homes = Iterable[tuple[str, Path]]


class FoundWork(Protocol):
    """Stores the records found by scanning working trees, since later changes erase the traces."""

    def found_work(self, transcript_key: str) -> Sequence[WorkRecord]: ...
    def add_work(self, transcript_key: str, records: Sequence[WorkRecord]) -> None: ...


@dataclass
class WorkReaders:
    """Has one reader for each session that is in use. Only one thread may read with them."""

    settings: Settings
    running: Sequence[Agent] = ()
    history: FoundWork | None = None
    clock: Clock = field(default_factory=Clock)
    saves: bool = False
    _readers: WeakValueDictionary[object, "WorkReader"] = field(default_factory=WeakValueDictionary)

    def reader(self, log: Log) -> "WorkReader":
        key = log.transcript.key, log.transcript.path
        return self._readers.get(key) or self._readers.setdefault(key, WorkReader(log, self))

    def read(self, log: Log) -> SessionWork:
        reader = self.reader(log)
        deque(reader.read(), 0)
        return reader.work

    def agent_of(self, log: Log) -> Agent | None:
        key = log.transcript.key
        return next((a for a in self.running if a.transcript and a.transcript.key == key), None)


class WorkReader:
    """Reads the work of one session and its subagents."""

    def __init__(self, log: Log, readers: WorkReaders) -> None:
        self.work = SessionWork(Evidence())
        """The work read so far. It is replaced by a new object only when it has changed."""
        self._log, self._shared = log, readers
        self._fold = SessionFold(readers.settings.checks)
        self._vendor = registry.make_vendor(log.kind, log.home, readers.clock)
        self._readers: dict[str, Reader] = {}
        self._reading: Iterator[None] = iter(())
        self._trees: dict[Path, WorkingTree] = {}
        self._neighbours: dict[str, WorkReader] | None = None
        self._listed_at = self._pushed_at = 0.0
        self._has_changed = self._had_subagents = False

    def read(self) -> Iterator[None]:
        """Reads what the transcripts and the working tree have gained, and updates `work`.

        It yields after each batch, so that other jobs can have a turn.
        """
        read_at = self._shared.clock.wall()
        self._reading = self._read_transcripts()
        yield from self._reading
        if (lead := self._fold.folds.get(self._log.transcript.key)) is None:
            return
        has_scanned, state = self._scan_trees(read_at), self.work.evidence.git
        if self._has_changed or has_scanned:
            self._has_changed, self.work = False, self._fold.snapshot(state)
            if state:
                # In a large tree, the verdict must not wait for git's other answers.
                yield
        if tree := lead.top and self._trees.get(lead.top):
            # A push moves none of the files that make us scan the tree.
            pushed_at = checkout_of(tree.top).pushed_at() if state and state.unpushed else 0
            if has_scanned or not state or pushed_at not in (0, self._pushed_at):
                agents = [each.work for each in self._fold.folds.values()]
                new = git_state(self.work.evidence, tree.top, tree.start, agents)
                self._pushed_at = pushed_at
                self.work = self.work if new == state else self._fold.snapshot(new)

    def read_without_git(self) -> SessionWork:
        """Returns the work that the transcripts alone record."""
        deque(self._read_transcripts(), 0)
        return self._fold.snapshot() if self._log.transcript.key in self._fold.folds else self.work

    def _read_transcripts(self) -> Iterator[None]:
        lead = self._log.transcript
        yield from self._read(lead)
        if (fold := self._fold.folds.get(lead.key)) is None:
            return
        if not self._listed_at:
            for earlier in self._vendor.earlier(lead):
                self._fold.earlier.add(earlier.key)
                yield from self._read(earlier)
        agent = self._shared.agent_of(self._log)
        # A subagent writes its last lines just before its lead drops it, so read once more.
        had_subagents = self._had_subagents
        self._had_subagents = not agent or bool(agent.subagents or agent.list.members)
        if had_subagents or self._had_subagents or fold.has_delegated or not self._listed_at:
            since, self._listed_at = self._listed_at, self._shared.clock.wall() - _SLACK_SECONDS
            fold.has_delegated = False
            teammates = [each.transcript for each in agent.list.members] if agent else []
            for each in self._helpers([lead, *filter(None, teammates)], since):
                yield from self._read(each)

    def _read(self, transcript: Transcript) -> Iterator[None]:
        key, before = transcript.key, self._fold.folds.get(transcript.key)
        # A transcript that cannot be read is reported in the agent's own state.
        with suppress(FileNotFoundError, Unreadable):
            if key not in self._readers:
                self._readers[key] = LiveReader(self._vendor, transcript, Span(), inf)
            for batch in self._readers[key].read():
                self._has_changed |= self._fold.take(
                    self._log._replace(transcript=transcript), batch
                )
                yield
        if (history := self._shared.history) and self._fold.folds.get(key) is not before:
            with suppress(TaskpanelError):
                self._fold.insert(self._fold.folds[key], history.found_work(key))

    def _helpers(self, leads: Sequence[Transcript], since: float) -> list[Transcript]:
        """Returns all but the first of `leads`, and the subagents of each written after `since`."""
        found, keys = list(leads), {each.key for each in leads}
        with suppress(FileNotFoundError, Unreadable):
            # The list grows as we go, since a subagent can have its own.
            for lead in found:
                new = [e for e in self._vendor.subagents(lead, since) if e.key not in keys]
                keys.update(each.key for each in new)
                found += new
        return found[1:]

    def _scan_trees(self, read_at: float) -> bool:
        """Adds what the session changed in its checkouts, and returns whether git was run."""
        is_running, has_scanned = self._shared.agent_of(self._log) is not None, False
        for top, authors in self._authors().items():
            if top not in self._trees:
                began = min(each.began for each in self._fold.folds.values())
                self._trees[top] = WorkingTree(checkout_of(top), began)
            neighbours = partial(self._neighbours_in, top)
            found = self._trees[top].scan(authors, neighbours, read_at if is_running else None)
            has_scanned |= found is not None
            kept = defaultdict(list)
            for fold, record, is_kept in found or ():
                if self._fold.insert(fold, [record]) and is_kept:
                    kept[fold.log.transcript.key].append(record)
            if (history := self._shared.history) and self._shared.saves:
                # The list's own notice names a history that cannot be written.
                with suppress(TaskpanelError):
                    for key, records in kept.items():
                        history.add_work(key, records)
        return has_scanned

    def _authors(self) -> dict[Path, list[Author]]:
        """Returns the session's agents, the lead first, by the top of the checkout of each."""
        agent, found = self._shared.agent_of(self._log), defaultdict(list)
        is_working = agent and (agent.state in ("working", "unknown") or agent.subagents)
        folds = list(self._fold.folds.values())
        for fold, top in ((each, each.top) for each in folds if each.top):
            turn, since = fold.turn, inf
            # A subagent that was killed in an earlier turn leaves its calls open.
            if is_working and (turn.last_at or 0.0) >= (folds[0].turn.started or 0.0):
                calls = (each for each in turn.open_calls if each.action in _WRITING_ACTIONS)
                since = max(min((each.at for each in calls), default=inf), turn.resumed or 0.0)
            found[top].append(Author(fold, since))
        return found

    def _neighbours_in(self, top: Path, since: float) -> list[Author]:
        """Returns the agents of other sessions that may have changed this checkout since then."""
        shared, project = self._shared, checkout_of(top).project
        logs = [log_of(each) for each in shared.running if each.project == project]
        if self._neighbours is None:
            # Those that have ended overlap only with work that we did not see as it happened.
            logs += sessions_in(project, registry.homes(shared.settings), since)
        others = (log for log in logs if log and log.transcript.key not in self._fold.folds)
        earlier = self._neighbours or {}
        self._neighbours = {log.transcript.key: shared.reader(log) for log in others}
        authors: list[Author] = []
        for reader in (earlier | self._neighbours).values():
            deque(reader._reading, 0)
            deque(reader._read_transcripts(), 0)
            authors += reader._authors().get(top, ())
        return authors


def log_of(agent: Agent) -> Log | None:
    """Returns the transcript that a running agent writes, if it has one."""
    home, transcript = agent.home, agent.transcript
    return Log(agent.kind, home, transcript) if home and transcript else None


def sessions_in(project: Path, homes: Homes, since: float = -inf) -> Iterator[Log]:
    """Yields a project's sessions written since then, the newest first. Only recent ones count."""

    def recent(vendor: Vendor) -> Iterable[Transcript]:
        return (e for e in islice(vendor.transcripts(), _MOST_SEARCHED) if e.updated >= since)

    found = _main_transcripts(homes, recent)
    return (log for log, info in found if info.cwd and checkout_of(info.cwd).project == project)


def find_sessions(start: str, homes: Homes) -> dict[str, Log]:
    """Returns the newest main transcript of each session whose id begins with `start`, by id."""
    found = reversed(list(_main_transcripts(homes, lambda vendor: vendor.find(start))))
    return {i.session: log for log, i in found if i.session.lower().startswith(start.lower())}


def log_of_list(known: KnownList, settings: Settings) -> Log | None:
    """Returns the transcript of the session that a list is named after, if there is one."""
    ref = known.ref
    fitting = [
        (kind, home)
        for kind, home in registry.homes(settings)
        if kind == ref.kind or (ref.is_writable and registry.TOOLS[kind].writes_ledgers)
    ]
    return find_sessions(ref.name, fitting).get(ref.name) if known.is_generated else None


def _main_transcripts(
    homes: Homes, listing: Callable[[Vendor], Iterable[Transcript]]
) -> Iterator[tuple[Log, TranscriptInfo]]:
    """Opens what `listing` gives for each home, the newest first. Subagents are left out."""
    listed = []
    for vendor in (registry.make_vendor(k, home, Clock()) for k, home in homes if home.is_dir()):
        with suppress(FileNotFoundError, Unreadable):
            listed += [(vendor, each) for each in listing(vendor)]
    for vendor, transcript in sorted(listed, key=lambda each: -each[1].updated):
        with suppress(FileNotFoundError, Unreadable):
            if not (info := vendor.info(transcript)).is_subagent:
                yield Log(vendor.kind, vendor.home, transcript), info
