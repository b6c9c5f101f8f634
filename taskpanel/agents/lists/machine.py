"""Asks every provider for its running agents, and for the lists that a request may mean."""

import os
from collections.abc import Callable, Collection, Iterable
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from taskpanel.agents import registry
from taskpanel.agents.lists.choice import Choice, Request, agents_here, resolve
from taskpanel.agents.model import Agent, AgentProgress, KnownList, by_urgency, progress_of
from taskpanel.agents.transcripts.provider import Provider, ScanResult
from taskpanel.agents.transcripts.reading import GLANCE_BYTES
from taskpanel.clock import Clock
from taskpanel.errors import NotFound
from taskpanel.ledger.reader import LedgerReader, read_once
from taskpanel.settings.model import Settings
from taskpanel.system.files import modified_at
from taskpanel.system.processes import ancestors, command_words, is_suspended, one_scan
from taskpanel.tasks.source import ListRef, Source
from taskpanel.tasks.table import TaskTable

if TYPE_CHECKING:
    from taskpanel.agents.running.found_plans import FoundPlans

Home = tuple[str, Path]


@lru_cache(maxsize=1024)
def _ancestors(pid: int, _start: object) -> tuple[int, ...]:
    return ancestors(pid)


def _above(agent: Agent) -> tuple[int, ...]:
    # A daemon descends from whichever terminal started first, so we use the agent's own terminal.
    pid = agent.terminal_pid if agent.is_background else agent.pid
    above = _ancestors(pid, (agent.id, agent.process_start)) if pid else ()
    return (pid, *above) if pid and agent.is_background else above


def _transcripts(agents: Iterable[Agent]) -> set[str]:
    return {str(agent.transcript.path) for agent in agents if agent.transcript}


def _is_suspended(agent: Agent) -> bool:
    return agent.pid is not None and is_suspended(agent.pid)


def _as_suspended(agent: Agent) -> Agent:
    """Returns the agent marked as suspended. Unless it is idle, its state becomes `unknown`.

    A stopped process neither works nor waits, whatever its files still say.
    """
    if agent.state != "idle":
        agent = agent._replace(
            state="unknown", since=None, activity=None, waiting_for=None, request=None, subagents=()
        )
    return agent._replace(is_suspended=True, waits_in_own_dialog=False)


class Machine:
    """Holds the running agents of all tools. Only `open` may be called from another thread."""

    def __init__(
        self,
        settings: Settings,
        clock: Clock | None = None,
        *,
        needs_plan: Callable[[Agent], bool] = lambda _: True,
    ) -> None:
        """Makes a machine that searches for a Markdown plan only where `needs_plan(agent)` is true.

        That search is costly.
        """
        self._needs_plan = needs_plan
        self.homes = registry.homes(settings)
        self.agents: tuple[Agent, ...] = ()
        """The running agents. Those who need the user come first."""
        self._providers: dict[Home, Provider] = {}
        self._skipped: list[Home] = []
        self._has_skimmed = False
        self._clock = clock or Clock()
        self._scans: dict[Home, ScanResult] = {}
        self._watched: dict[Home, set[str]] = {}
        self._counted: dict[str, tuple[Agent, Agent]] = {}
        self._found: dict[tuple[str, str], FoundPlans] = {}
        self.folders: set[Path] = {path for _, path in self.homes}
        """The folders to watch. A new set is assigned whenever they change."""

    @property
    def providers(self) -> dict[Home, Provider]:
        """The provider of each installed tool. Those that `scan_running` skipped load now."""
        for home in self._skipped:
            self._provider_of(home)
        return self._providers

    @property
    def urgent_folders(self) -> set[str]:
        return {str(folder) for scan in self._scans.values() for folder in scan.urgent}

    @property
    def held_files(self) -> set[Path]:
        return {path for scan in self._scans.values() for path in scan.held_files}

    @property
    def notices(self) -> tuple[str, ...]:
        return tuple(notice for scan in self._scans.values() for notice in scan.notices)

    @property
    def unsettled(self) -> set[int]:
        """The pids of the agents whose state may change without any file being written."""
        # An idle agent that is suspended can wait for the poll, which keeps an idle board cheap.
        active = (each for each in self.agents if each.state != "idle" or each.is_suspended)
        pids = {a.pid for a in active if a.pid and _is_suspended(a) != a.is_suspended}
        return pids.union(*(scan.unsettled for scan in self._scans.values()))

    def scan(self, changed: Collection[str] | None = None) -> "Machine":
        """Updates the running agents, and returns this machine.

        It asks only the providers whose folders hold the `changed` paths, or all if that is None.
        """
        with one_scan():
            for home in self.homes:
                if changed is not None:
                    watched = self._watched.get(home, ())
                    if own := {path for path in changed if os.path.dirname(path) in watched}:
                        self._ask(home, own)
                elif home in self._providers or os.path.isdir(home[1]):
                    self._ask(home, None)
        return self._count()

    def scan_running(self, *, skims: bool = False) -> "Machine":
        """Finds the same agents as a first `scan`, but loads no tool that has no process.

        Loading a tool takes longer than reading its agents. The folders of the tools that were
        skipped are missing from `folders` until the next `scan`.

        With `skims`, it may read only the transcripts of the agents that need a plan. Another
        agent's state and name are then complete only once `choose` has returned it.
        """
        self._has_skimmed = skims
        with one_scan():
            words = cache(command_words)
            for kind, path in self.homes:
                if not os.path.isdir(path):
                    continue
                # A tool with its own provider finds its agents by their files, not by name.
                if registry.tool(kind).provider or kind in words():
                    self._ask((kind, path), None, skims)
                else:
                    self._skipped.append((kind, path))
        if skims:
            agents = (agent for scan in self._scans.values() for agent in scan.agents)
            return self.scan(_transcripts(filter(self._needs_plan, agents)))
        return self._count()

    def scan_those_of(self, pids: Collection[int]) -> None:
        """Updates `agents` from the providers that reported these pids, as after one has ended."""
        for home, scan in list(self._scans.items()):
            if any(agent.pid in pids for agent in scan.agents):
                self._ask(home, None)
        self._count()

    def open(self, ref: ListRef, reach: int | None = None) -> Source:
        if ref.is_writable:
            return LedgerReader(ref.path)
        if ref.is_file:
            # Most commands read no Markdown, and `status` runs every second.
            from taskpanel.agents.transcripts.plan_file import PlanFile

            return PlanFile(ref.path)
        homes = [home for home in (*self._providers, *self._skipped) if home[0] == ref.kind]
        own = [(home[1], self._provider_of(home)) for home in homes]
        if not own:
            raise NotFound(f"{ref.name} is in no folder of {registry.tool(ref.kind).title}")
        holders = [provider for home, provider in own if home in ref.path.parents]
        return (holders or [own[0][1]])[0].open(ref, reach)

    def progress(self) -> list[AgentProgress]:
        """Reads each agent's list once, and returns the agents with their counts."""
        refs = {agent.list.ref for agent in self.agents if agent.has_used_list}
        sources = ((ref, self.open(ref, GLANCE_BYTES)) for ref in refs)
        read = {ref: (read_once(source)[0], source.outdated) for ref, source in sources}
        return [progress_of(a, *read.get(a.list.ref, (TaskTable(), None))) for a in self.agents]

    def choose(self, request: Request) -> Choice:
        lists = self.candidates(request, None, traces=False)
        choice = resolve(request, self.agents, lists, None, self._clock.wall())
        if self._has_skimmed and not all(map(self._needs_plan, choice.agents)):
            self.scan(_transcripts(choice.agents))
            choice = resolve(request, self.agents, lists, None, self._clock.wall())
        return choice

    def candidates(
        self, request: Request, shown: ListRef | None, *, traces: bool = True
    ) -> list[KnownList]:
        """Returns only the lists that `resolve` may need, because old lists can be many.

        `shown` is the list now on screen, which is always included. `traces` allows a search of old
        transcripts for a list's agent and project, which is too slow for `status`.
        """
        held = {agent.list.ref: agent.list for agent in self.agents}
        refs = dict.fromkeys(filter(None, (request.ref, shown)))
        found = [held.get(ref) or self._describe(ref, traces) for ref in refs]
        return [*found, *self._further(request, bool(request.ref and found[0].updated))]

    def known_lists(self) -> list[KnownList]:
        """Returns the lists of running agents, and those that the providers offer."""
        found = {each.ref: each for p in self.providers.values() for each in p.lists()}
        found |= {a.list.ref: a.list for a in reversed(self.agents) if a.has_used_list}
        found |= {each.ref: each for a in reversed(self.agents) for each in a.plan_files}
        return list(found.values())

    def _further(self, request: Request, is_there: bool) -> list[KnownList]:
        if (name := request.name) is not None:
            if is_there or any(agent.session == name for agent in self.agents):
                return []
            providers = self.providers.values()
            return [e for p in providers for e in (*p.lists_by_id(name), *p.lists_of_project(name))]
        if request.ref or request.means_one_agent or request.means_no_list:
            return []
        if here := agents_here(request, self.agents):
            if any(agent.has_used_list for agent in here):
                return []
            since = min(agent.started for agent in here)
            return [each for p in self._providers.values() for each in p.unclaimed_lists(since)]
        providers = self.providers.values()
        own = [each for p in providers for each in p.lists_of_project(request.project.name)]
        if any(each.project == request.project for each in own):
            return own
        return [latest for provider in providers if (latest := provider.latest_list())]

    def _describe(self, ref: ListRef, traces: bool) -> KnownList:
        if ref.is_file:
            return KnownList(ref, modified_at(ref.path))
        described = (provider.describe(ref) for provider in self._providers_for(ref))
        bare = KnownList(ref, modified_at(ref.path), is_generated=ref.is_plan)
        known = next(filter(None, described), bare)
        if traces and known.can_be_given and known.updated and not known.aliases:
            traced = (provider.trace(known) for provider in self._providers_for(ref))
            return next(filter(None, traced), known)
        return known

    def _providers_for(self, ref: ListRef) -> list[Provider]:
        """Returns the providers that may know this list, loading the skipped tools only for a plan.

        A ledger belongs to a tool with its own provider, which is never skipped.
        """
        return list((self._providers if ref.is_writable else self.providers).values())

    def _provider_of(self, home: Home) -> Provider:
        if home not in self._providers:
            self._providers[home] = registry.make_provider(*home, self._clock)
        return self._providers[home]

    def _ask(self, home: Home, changed: Collection[str] | None, skims: bool = False) -> None:
        provider, before = self._provider_of(home), self._scans.get(home)
        try:
            scan = provider.skim() if skims else provider.scan(changed)
        except Exception as error:
            # Formats change without warning, and one tool's surprise must not hide the others.
            # The error's own text could quote a transcript, so only its type is shown.
            notice = f"{registry.tool(home[0]).title} cannot be read: {type(error).__name__}"
            scan = ScanResult(notices=(notice,))
        self._scans[home] = scan
        if before is None or (before.folders, before.held_files) != (
            scan.folders,
            scan.held_files,
        ):
            self._watched[home] = set(map(str, scan.folders))
            absent = {path for kind, path in self.homes if (kind, path) not in self._scans}
            self.folders = absent.union(*(each.folders for each in self._scans.values()))

    def _count(self) -> "Machine":
        agents = [agent for scan in self._scans.values() for agent in scan.agents]
        pids = {agent.pid for agent in agents}
        attended = [agent for agent in agents if agent.is_interactive]
        before, self._counted = self._counted, {}
        for agent in agents:
            above = _above(agent)
            is_helper = not agent.is_interactive and (
                not pids.isdisjoint(above) or any(agent.cwd == each.cwd for each in attended)
            )
            # An agent that did not change stays the same object, which is quick to compare.
            given, counted = before.get(agent.id, (None, agent))
            is_stopped = _is_suspended(agent)
            was = counted.is_helper, counted.is_suspended
            if given is not agent or was != (is_helper, is_stopped):
                counted = self._with_plan(agent)._replace(ancestors=above, is_helper=is_helper)
                counted = _as_suspended(counted) if is_stopped else counted
            self._counted[agent.id] = agent, counted
        self.agents = tuple(by_urgency(counted for _, counted in self._counted.values()))
        listless = {(agent.id, agent.session) for agent in agents if not agent.has_used_list}
        self._found = {key: each for key, each in self._found.items() if key in listless}
        return self

    def _with_plan(self, agent: Agent) -> Agent:
        """Returns the agent. If it keeps no list, a Markdown plan that it uses becomes its list."""
        if agent.has_used_list or agent.home is None or agent.transcript is None:
            return agent
        if not self._needs_plan(agent):
            return agent
        if (key := (agent.id, agent.session)) not in self._found:
            from taskpanel.agents.running.found_plans import FoundPlans

            self._found[key] = FoundPlans(registry.make_vendor(agent.kind, agent.home, self._clock))
        return self._found[key].applied_to(agent, agent.transcript)
