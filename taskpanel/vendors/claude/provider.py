"""Claude Code's provider."""

import os
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from taskpanel.agents.model import Agent, KnownList
from taskpanel.agents.provider import Finding, Provider, Survey
from taskpanel.clock import Clock
from taskpanel.ledger.finding import USUAL_HOME, config_folder, list_names
from taskpanel.ledger.numbering import was_used
from taskpanel.tasks.source import ListRef, Source
from taskpanel.text import short_path
from taskpanel.vendors.claude.sessions import Sessions
from taskpanel.vendors.claude.teams import Team, read_teams
from taskpanel.vendors.claude.todos import TodoFile, TranscriptTodos
from taskpanel.vendors.claude.tracker import Tracker

if TYPE_CHECKING:
    from taskpanel.agents.events import Batch, Cursor, Transcript
    from taskpanel.vendors.claude.catalog import Catalog

_GUESSES = 5


class ClaudeProvider(Provider):
    def __init__(self, home: Path, clock: Clock) -> None:
        super().__init__(home, clock)
        self._sessions = Sessions(home)
        self._folders = self._sessions.folder, home / "teams", home / "tasks"
        self._teams: list[Team] = []
        self._trackers: dict[tuple[str, str], Tracker] = {}
        self._agents: dict[Tracker, Agent] = {}
        self._writers: dict[ListRef, str] = {}
        self._look: Catalog | None = None

    def survey(self, changed: Collection[str] | None = None) -> Survey:
        self._look = None
        sessions, teams, tasks = self._folders
        paths = changed or ()
        by_folder: dict[str, list[str]] = {}
        for folder, name in map(os.path.split, paths):
            by_folder.setdefault(folder, []).append(name)
        rewritten = by_folder.get(str(sessions), ())
        if changed is None:
            self._sessions.read_all()
        for name in rewritten:
            self._sessions.read(name)
        teams_before = self._teams
        if changed is None or any(path.startswith(str(teams)) for path in paths):
            self._teams = read_teams(self.home)
        have_teams_changed = self._teams != teams_before
        has_new_list = str(tasks) in by_folder
        live = self._sessions.live
        trackers, self._trackers = self._trackers, {}
        known, self._agents = self._agents, {}
        for name, session in sorted(live.items()):
            key = name, session.process_start or str(session.started)
            tracker = trackers.get(key) or Tracker(self.home, f"claude-{name[:-5]}", session)
            agent = known.get(tracker)
            if (
                agent is None
                or have_teams_changed
                or (changed is None and not tracker.is_as_it_was(session))
                or name in rewritten
                or (has_new_list and not agent.has_used_list)
                or tracker.is_concerned(by_folder)
            ):
                agent = tracker.update(session, live.values(), self._teams, paths)
            self._trackers[key], self._agents[tracker] = tracker, agent
        folders = [sessions, teams, tasks, *(teams / team.folder for team in self._teams)]
        folders += [folder for tracker in self._agents for folder in tracker.folders]
        return Survey(tuple(self._agents.values()), tuple(folders), (sessions,))

    def open(self, ref: ListRef, reach: int | None = None) -> Source:
        return (
            TranscriptTodos(ref.path, reach) if ref.path.suffix == ".jsonl" else TodoFile(ref.path)
        )

    def lists(self) -> Iterable[KnownList]:
        return self._catalog().ledgers()

    def lists_by_id(self, start: str) -> Iterable[KnownList]:
        return self._catalog().by_id(start)

    def lists_of_project(self, name: str) -> Iterable[KnownList]:
        return self._catalog().of_project(name)

    def latest_list(self) -> KnownList | None:
        return self._catalog().latest()

    def unclaimed_lists(self, since: float) -> Iterable[KnownList]:
        return islice(self._catalog().named_since(since), _GUESSES)

    def describe(self, ref: ListRef) -> KnownList | None:
        is_ledger_here = ref.is_writable and ref.path.parent == self.home / "tasks"
        if is_ledger_here or (ref.kind == "claude" and self.home in ref.path.parents):
            return self._catalog().describe_named(ref)
        return None

    def trace(self, known: KnownList) -> KnownList | None:
        if known.ref.path.parent != self.home / "tasks":
            return None
        if known.ref not in self._writers:
            self._writers = {known.ref: self._catalog().writer_of(known) or ""}
        return self._catalog().describe(known.ref, self._writers[known.ref])

    def findings(self) -> Iterator[Finding]:
        usual = config_folder(USUAL_HOME)
        if self.home != config_folder() or os.path.realpath(usual) == os.path.realpath(self.home):
            return
        for name in sorted(set(list_names(self.home)).intersection(list_names(usual))):
            here, there = self.home / "tasks" / name, usual / "tasks" / name
            if was_used(there) and os.path.realpath(here) != os.path.realpath(there):
                fact = f"{name} is split between {short_path(self.home)} and {short_path(usual)}"
                advice = "Teammates in tmux panes need it too: tmux setenv CLAUDE_CONFIG_DIR PATH"
                yield Finding("team", fact, advice, True)

    def transcripts(self) -> Iterable["Transcript"]:
        from taskpanel.vendors.claude.journal import transcripts

        return transcripts(self.home)

    def events(self, transcript: "Transcript", cursor: "Cursor | None") -> Iterator["Batch"]:
        from taskpanel.vendors.claude.journal import journal

        return journal(self.home, transcript, cursor)

    def _catalog(self) -> "Catalog":
        """The same until the next survey."""
        if self._look is None:
            from taskpanel.vendors.claude.catalog import Catalog

            self._look = Catalog(self.home, self._sessions, self._teams, self.clock.wall())
        return self._look


PROVIDER = ClaudeProvider
