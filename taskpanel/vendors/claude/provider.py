"""Claude Code's own provider, which it needs for its ledgers, teams and sessions files."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

from taskpanel.agents.events import Batch, Cursor, Transcript
from taskpanel.agents.model import Agent, KnownList
from taskpanel.agents.transcripts.plans import Plan, PlanSource, TranscriptPlan
from taskpanel.agents.transcripts.provider import Finding, Provider, ScanResult
from taskpanel.agents.transcripts.reading import Span
from taskpanel.errors import Unreadable
from taskpanel.ledger.finding import USUAL_HOME, config_folder, list_names
from taskpanel.ledger.format import was_used
from taskpanel.system.files import read_small
from taskpanel.system.records import parse_json
from taskpanel.tasks.source import ListRef, Source
from taskpanel.text import short_path
from taskpanel.vendors.claude.ledgers import ListFinder
from taskpanel.vendors.claude.running import RunningAgent
from taskpanel.vendors.claude.sessions import SessionFiles, Team, read_teams
from taskpanel.vendors.claude.task_tools import steps_from
from taskpanel.vendors.claude.vendor import ClaudeVendor

if TYPE_CHECKING:
    from taskpanel.vendors.claude.catalog import Catalog

_GUESSES = 5


class ClaudeProvider(Provider):
    def __init__(self, vendor: ClaudeVendor) -> None:
        super().__init__(vendor.home, vendor.clock)
        self.vendor = vendor
        self._sessions = SessionFiles(self.home)
        self._folders = self._sessions.folder, self.home / "teams", self.home / "tasks"
        self._teams: list[Team] = []
        self._running: dict[tuple[str, str], RunningAgent] = {}
        self._agents: dict[RunningAgent, Agent] = {}
        self._writers: dict[ListRef, str] = {}
        self._finder = ListFinder(self.home)
        self._look: Catalog | None = None

    def scan(self, changed: Collection[str] | None = None) -> ScanResult:
        return self._scan(changed, skims=False)

    def skim(self) -> ScanResult:
        return self._scan(None, skims=True)

    def _scan(self, changed: Collection[str] | None, skims: bool) -> ScanResult:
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
        files = self._sessions.agents(self.clock.wall())
        before, self._running = self._running, {}
        known, self._agents = self._agents, {}
        for agent_id, file in sorted(files.items()):
            key = f"{agent_id} {file.pid}", file.process_start or str(file.started)
            running = before.get(key) or RunningAgent(self.vendor, agent_id, file)
            agent = known.get(running)
            if (
                agent is None
                or have_teams_changed
                or (changed is None and not running.is_unchanged(file))
                or file is not running.stated
                or (has_new_list and not agent.has_used_list)
                or running.is_concerned(by_folder)
            ):
                agent = running.update(file, files.values(), self._teams, paths, skims)
            terminal = self._sessions.terminal_of(file.job) if file.job else None
            if (pid := terminal and terminal.pid) != agent.terminal_pid:
                agent = agent._replace(terminal_pid=pid)
            self._running[key], self._agents[running] = running, agent
        folders = [sessions, teams, tasks, *(teams / team.folder for team in self._teams)]
        folders += [folder for running in self._agents for folder in running.folders]
        notices = sorted({notice for running in self._agents if (notice := running.notice)})
        return ScanResult(tuple(self._agents.values()), tuple(folders), (sessions,), tuple(notices))

    def open(self, ref: ListRef, reach: int | None = None) -> Source:
        if ref.path.suffix != ".jsonl":
            return TodoFile(ref.path)
        # The source may be read on another thread, so it gets a vendor of its own.
        return TranscriptPlan(ClaudeVendor(self.home, self.clock), ref, reach)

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

    def transcripts(self) -> Iterable[Transcript]:
        # A fork then follows its original, and subagents follow their lead.
        return self.vendor.transcripts()[::-1]

    def events(self, transcript: Transcript, cursor: Cursor | None) -> Iterator[Batch]:
        with suppress(FileNotFoundError):
            batches = self.vendor.reader(transcript, Span(cursor)).read()
            yield from self._finder.with_lists(batches, transcript.path, cursor or {})

    def _catalog(self) -> "Catalog":
        """Returns the catalog of this home's lists, which is cached until the next scan."""
        if self._look is None:
            from taskpanel.vendors.claude.catalog import Catalog

            self._look = Catalog(self.vendor, self._sessions, self._teams)
        return self._look


class TodoFile(PlanSource):
    """The file under `todos` in which old versions kept a session's TodoWrite list."""

    def new_plans(self) -> list[Plan]:
        data, status = read_small(self.path)
        todos = parse_json(data)
        if not isinstance(todos, list):
            raise Unreadable("does not hold a list of todos")
        steps, problem = steps_from(todos)
        self.problems = {self.path.name: problem} if problem else {}
        return [Plan(steps, status.st_mtime)]


PROVIDER = ClaudeProvider
