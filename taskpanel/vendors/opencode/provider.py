"""OpenCode's provider."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from taskpanel.agents.model import Agent, KnownList
from taskpanel.agents.provider import Finding, Provider, Survey
from taskpanel.agents.vendor import AgentProcess
from taskpanel.clock import Clock
from taskpanel.errors import Unreadable
from taskpanel.system.git import checkout_of
from taskpanel.tasks.source import ListRef, Source
from taskpanel.text import folded
from taskpanel.vendors.opencode import asking, storage
from taskpanel.vendors.opencode.opening import Freshness, open_store
from taskpanel.vendors.opencode.runners import find_runners
from taskpanel.vendors.opencode.store import Session, Store, known_list
from taskpanel.vendors.opencode.todos import TodoSource
from taskpanel.vendors.opencode.tool import KIND, database_path

if TYPE_CHECKING:
    from taskpanel.agents.events import Batch, Cursor, Transcript
    from taskpanel.vendors.opencode.live import LiveAgents

RECENT_PLANS = 20
# While any agent writes, events never cease, and the process table is dear to read.
_PROCESS_SECONDS = 1.0


class OpenCodeProvider(Provider):
    def __init__(self, home: Path, clock: Clock) -> None:
        super().__init__(home, clock)
        self._database = database_path(home)
        self._storage = storage.Storage(home / storage.FOLDER)
        self._freshness = Freshness(self._database)
        self._runners: list[AgentProcess] = []
        self._next_look = float("-inf")
        self._last = Survey()

    @cached_property
    def _live(self) -> "LiveAgents":
        # A status line loads this provider every second, mostly to find no process.
        from taskpanel.vendors.opencode.live import LiveAgents

        return LiveAgents(self.home, self.clock)

    def survey(self, changed: Collection[str] | None = None) -> Survey:
        is_written = self._freshness.take_news()
        if changed and not is_written and all(map(self._is_database_file, changed)):
            return self._last
        if changed is None or not self._runners or self.clock.now() >= self._next_look:
            self._runners = find_runners(self.home)
            self._next_look = self.clock.now() + _PROCESS_SECONDS
        agents, notices = self._in_database()
        folders = [self.home, self.home / asking.FOLDER, self._database.parent]
        taken = {agent.pid for agent in agents}
        others = [each for each in self._runners if each.process.pid not in taken]
        if others and self._storage.folder.is_dir():
            older = self._live.in_storage(self._storage, others, changed)
            sessions = [key for a in older for key in (a.session, *(s.id for s in a.subagents))]
            folders += [self._storage.folder / "session", *self._storage.project_folders()]
            folders += [folder for key in sessions for folder in self._storage.live_folders(key)]
            agents += older
        self._last = Survey(tuple(agents), tuple(dict.fromkeys(folders)), notices=notices)
        return self._last

    def _is_database_file(self, path: str) -> bool:
        return os.path.basename(path).startswith(self._database.name)

    def _in_database(self) -> tuple[list[Agent], tuple[str, ...]]:
        if not (self._runners and self._database.exists()):
            return [], ()
        try:
            return self._live.in_database(self._database, self._runners), ()
        except Unreadable as error:
            # One failed read must not make its agents seem to have gone.
            pids = {each.process.pid for each in self._runners}
            kept = [each for each in self._last.agents if each.pid in pids]
            blind = [a._replace(state="unknown", waiting_for=None, activity=None) for a in kept]
            return blind, (_notice(error),)

    def open(self, ref: ListRef, reach: int | None = None) -> Source:
        return TodoSource(ref.path, ref.name)

    def _paths(self) -> list[Path]:
        return [path for path in (self._database, self._storage.folder) if path.exists()]

    def _gather(self, find: Callable[[Store], Iterable[KnownList]]) -> list[KnownList]:
        """Newest first. A session that an upgrade copied into the database counts there."""
        found: dict[str, KnownList] = {}
        for path in self._paths():
            with suppress(Unreadable), open_store(path) as store:
                found = {each.ref.name: each for each in find(store)} | found
        return sorted(found.values(), key=lambda each: each.updated, reverse=True)

    def lists(self) -> Iterable[KnownList]:
        return self._gather(lambda store: islice(_planned(store), RECENT_PLANS))

    def lists_by_id(self, start: str) -> Iterable[KnownList]:
        def find(store: Store) -> Iterator[KnownList]:
            keys = (key for key in store.update_times() if key.lower().startswith(start.lower()))
            return (known_list(store, each) for each in filter(None, map(store.session, keys)))

        return self._gather(find) if start[:4].lower() == "ses_"[: len(start)] else ()

    def lists_of_project(self, name: str) -> Iterable[KnownList]:
        @cache
        def is_wanted(folder: Path) -> bool:
            return folded(checkout_of(folder).project.name) == folded(name)

        def find(store: Store) -> Iterator[KnownList]:
            last = store.last_planned()
            return _lists_of(store, (s for s in last if s.directory and is_wanted(s.directory)))

        return {each.project: each for each in reversed(self._gather(find))}.values()

    def latest_list(self) -> KnownList | None:
        return next(iter(self._gather(lambda store: islice(_planned(store), 1))), None)

    def describe(self, ref: ListRef) -> KnownList | None:
        def find(store: Store) -> list[KnownList]:
            return [known_list(store, session)] if (session := store.session(ref.name)) else []

        return next(iter(self._gather(find)), None) if ref.kind == KIND else None

    def findings(self) -> Iterable[Finding]:
        if self._last.notices or not self._database.exists():
            return
        try:
            with open_store(self._database) as store:
                # Each fails where a table or a column that we read is missing.
                store.session("none"), store.plan(""), store.stamp(""), store.calls("")
        except Unreadable as error:
            yield Finding("format", _notice(error), is_fault=True)

    def transcripts(self) -> Iterable["Transcript"]:
        from taskpanel.vendors.opencode import journal

        return journal.transcripts(self._paths(), self.clock.wall())

    def events(self, transcript: "Transcript", cursor: "Cursor | None") -> Iterator["Batch"]:
        from taskpanel.vendors.opencode import journal

        return journal.passages(transcript, cursor)


def _notice(reason: Unreadable) -> str:
    return f"OpenCode's database cannot be read: {reason}"


def _planned(store: Store) -> Iterator[KnownList]:
    """Newest first."""
    times = store.plan_times()
    newest_first = map(store.session, sorted(times, key=times.__getitem__, reverse=True))
    return _lists_of(store, filter(None, newest_first))


def _lists_of(store: Store, sessions: Iterable[Session]) -> Iterator[KnownList]:
    return (known_list(store, s) for s in sessions if not s.parent and store.has_plan(s.id))


PROVIDER = OpenCodeProvider
