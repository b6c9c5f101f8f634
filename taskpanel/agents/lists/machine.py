"""Finds the running agents of every tool on this machine, and the lists that a request may mean."""

import os
from collections.abc import Callable, Collection
from functools import cache
from pathlib import Path

from taskpanel.agents import registry
from taskpanel.agents.lists.choice import Choice, Request, agents_here, resolve
from taskpanel.agents.model import Agent, AgentProgress, KnownList, progress_of, urgency
from taskpanel.agents.running.finder import RunningAgents
from taskpanel.agents.running.found_plans import FoundPlans
from taskpanel.agents.transcripts.plans import TranscriptPlan
from taskpanel.agents.transcripts.reading import GLANCE_BYTES
from taskpanel.agents.transcripts.vendor import Catalog, Vendor
from taskpanel.clock import Clock
from taskpanel.errors import NotFound
from taskpanel.ledger.reader import LedgerReader, read_once
from taskpanel.settings.model import Settings
from taskpanel.system.files import modified_at
from taskpanel.system.processes import command_words, is_suspended, one_scan
from taskpanel.tasks.source import ListRef, ListSource
from taskpanel.tasks.table import TaskTable

Home = tuple[str, Path]


def _is_suspended(agent: Agent) -> bool:
    return agent.pid is not None and is_suspended(agent.pid)


class Machine:
    """Holds the running agents of all tools. Only `open` may be called from another thread."""

    def __init__(
        self,
        settings: Settings,
        clock: Clock | None = None,
        *,
        needs_plan: Callable[[Agent], bool] = lambda _: True,
    ) -> None:
        """The costly search for a Markdown plan is made only where `needs_plan(agent)` is true."""
        self._needs_plan = needs_plan
        self.homes = registry.homes(settings)
        self.agents: tuple[Agent, ...] = ()
        """The running agents. Those who need the user come first."""
        self.folders: set[Path] = {path for _, path in self.homes}
        """The folders to watch. A new set is assigned whenever they change."""
        self.urgent_folders: set[str] = set()
        """The folders whose changes are read at once, because they are rare and change a state."""
        self._clock = clock or Clock()
        self._finders: dict[Home, RunningAgents] = {}
        self._watched: dict[Home, set[str]] = {}
        """The folders of each tool that has been scanned."""
        self._combined: dict[str, tuple[Agent, Agent]] = {}
        self._found: dict[tuple[str, str], FoundPlans] = {}

    @property
    def vendors(self) -> dict[Home, Vendor]:
        """The vendor of each installed tool. Those that `scan_running` skipped load now."""
        installed = (home for home in self.homes if os.path.isdir(home[1]))
        return {home: self._finder_of(home).vendor for home in installed}

    @property
    def held_files(self) -> set[Path]:
        return {path for each in self._finders.values() for path in each.last.held_files}

    @property
    def notices(self) -> tuple[str, ...]:
        return tuple(notice for each in self._finders.values() for notice in each.last.notices)

    @property
    def unsettled(self) -> set[int]:
        """The pids of the agents whose state may change without any file being written."""
        # An idle agent that is suspended can wait for the poll, which keeps an idle board cheap.
        active = (each for each in self.agents if each.state != "idle" or each.is_suspended)
        pids = {a.pid for a in active if a.pid and _is_suspended(a) != a.is_suspended}
        return pids.union(*(each.last.unsettled for each in self._finders.values()))

    def scan(self, changed: Collection[str] | None = None) -> "Machine":
        """Updates the running agents, and returns this machine.

        It asks only the tools whose folders hold the `changed` paths, or all if that is None.
        """
        with one_scan():
            for home in self.homes:
                if changed is not None:
                    watched = self._watched.get(home, ())
                    if own := {path for path in changed if os.path.dirname(path) in watched}:
                        self._ask(home, own)
                elif home in self._finders or os.path.isdir(home[1]):
                    self._ask(home, None)
        return self._combine(checks_all=changed is None)

    def scan_running(self) -> "Machine":
        """Finds the same agents as a first `scan`, but loads no tool that has no process.

        Loading a tool takes longer than reading its agents. The folders of the tools that were
        skipped are missing from `folders` until the next `scan`.
        """
        with one_scan():
            words = cache(command_words)
            for kind, path in self.homes:
                # Claude Code's agents are found by their files, as one in a container must be.
                if os.path.isdir(path) and (registry.TOOLS[kind].writes_ledgers or kind in words()):
                    self._ask((kind, path), None)
        return self._combine()

    def scan_those_of(self, pids: Collection[int]) -> None:
        """Rescans only the vendors that have an agent with one of these pids, as after an exit."""
        for home, finder in self._finders.items():
            if any(agent.pid in pids for agent in finder.last.agents):
                self._ask(home, None)
        self._combine()

    def open(self, ref: ListRef, reach: int | None = None) -> ListSource:
        if ref.is_writable:
            return LedgerReader(ref.path)
        if ref.is_file:
            # Most commands read no Markdown, and `status` runs every second.
            from taskpanel.agents.transcripts.markdown_plans import PlanFile

            return PlanFile(ref.path)
        homes = [path for kind, path in self.homes if kind == ref.kind and os.path.isdir(path)]
        if not homes:
            raise NotFound(f"{ref.name} is in no folder of {registry.TOOLS[ref.kind].title}")
        home = next((path for path in homes if path in ref.path.parents), homes[0])
        # The source may be read on another thread, so it gets a vendor of its own.
        vendor = registry.make_vendor(ref.kind, home, self._clock)
        return vendor.open_plan(ref) or TranscriptPlan(vendor, ref, reach)

    def progress(self) -> list[AgentProgress]:
        """Reads each agent's list once, and returns the agents with their counts."""
        refs = {agent.list.ref for agent in self.agents if agent.has_used_list}
        sources = ((ref, self.open(ref, GLANCE_BYTES)) for ref in refs)
        read = {ref: (read_once(source)[0], source.outdated) for ref, source in sources}
        return [progress_of(a, *read.get(a.list.ref, (TaskTable(), None))) for a in self.agents]

    def choose(self, request: Request) -> Choice:
        lists = self.candidates(request, None, searches=False)
        return resolve(request, self.agents, lists, None, self._clock.wall())

    def candidates(
        self, request: Request, shown: ListRef | None, *, searches: bool = True
    ) -> list[KnownList]:
        """Returns only the lists that `resolve` may need, because old lists can be many.

        `shown` is the list now on screen, which is always included. `searches` allows a search of
        old transcripts for a list's agent and project, which is too slow for `status`.
        """
        held = {agent.list.ref: agent.list for agent in self.agents}
        refs = dict.fromkeys(filter(None, (request.ref, shown)))
        found = [held.get(ref) or self._describe(ref, searches) for ref in refs]
        return [*found, *self._other_candidates(request, bool(request.ref and found[0].updated))]

    def known_lists(self) -> list[KnownList]:
        """Returns the lists of running agents, and those that the catalogs offer."""
        found = {each.ref: each for catalog in self._catalogs() for each in catalog.lists()}
        found |= {a.list.ref: a.list for a in reversed(self.agents) if a.has_used_list}
        found |= {each.ref: each for a in reversed(self.agents) for each in a.plan_files}
        return list(found.values())

    def _other_candidates(self, request: Request, is_there: bool) -> list[KnownList]:
        if (name := request.name) is not None:
            if is_there or any(agent.session == name for agent in self.agents):
                return []
            catalogs = self._catalogs()
            return [e for c in catalogs for e in (*c.lists_by_id(name), *c.lists_of_project(name))]
        if request.ref or request.means_one_agent or request.means_no_list:
            return []
        if here := agents_here(request, self.agents):
            if any(agent.has_used_list for agent in here):
                return []
            since = min(agent.started for agent in here)
            catalogs = self._catalogs(of_ledgers=True)
            return [each for catalog in catalogs for each in catalog.named_lists(since)]
        catalogs = self._catalogs()
        own = [each for c in catalogs for each in c.lists_of_project(request.project.name)]
        if any(each.project == request.project for each in own):
            return own
        return [latest for catalog in catalogs if (latest := catalog.latest_list())]

    def _describe(self, ref: ListRef, searches: bool) -> KnownList:
        catalogs = [] if ref.is_file else self._catalogs(of_ledgers=ref.is_writable)
        described = (catalog.describe(ref, searches=searches) for catalog in catalogs)
        bare = KnownList(ref, modified_at(ref.path), is_generated=ref.is_plan and not ref.is_file)
        return next(filter(None, described), bare)

    def _catalogs(self, *, of_ledgers: bool = False) -> list[Catalog]:
        """Returns each installed tool's catalog. With `of_ledgers`, no other tool is loaded."""
        homes = (h for h in self.homes if registry.TOOLS[h[0]].writes_ledgers or not of_ledgers)
        return [self._finder_of(h).vendor.catalog() for h in homes if os.path.isdir(h[1])]

    def _finder_of(self, home: Home) -> RunningAgents:
        if home not in self._finders:
            vendor = registry.make_vendor(*home, self._clock)
            self._finders[home] = RunningAgents(vendor)
            if vendor.reports_folder:
                self.urgent_folders.add(str(vendor.home / vendor.reports_folder))
        return self._finders[home]

    def _ask(self, home: Home, changed: Collection[str] | None) -> None:
        finder = self._finder_of(home)
        before, scan = finder.last, finder.scan(changed)
        if (before.folders, before.held_files) != (scan.folders, scan.held_files):
            self._watched[home] = set(map(str, scan.folders))
            absent = {path for kind, path in self.homes if (kind, path) not in self._watched}
            self.folders = absent.union(*(each.last.folders for each in self._finders.values()))

    def _combine(self, checks_all: bool = True) -> "Machine":
        """Joins the tools' agents, and marks helpers and suspended ones.

        Without `checks_all`, only the agents that changed are checked for being suspended.
        """
        agents = [agent for each in self._finders.values() for agent in each.last.agents]
        pids = {agent.pid for agent in agents}
        attended = [agent for agent in agents if agent.is_interactive]
        before, self._combined = self._combined, {}
        for agent in agents:
            is_helper = not agent.is_interactive and (
                not pids.isdisjoint(agent.ancestors) or any(agent.cwd == e.cwd for e in attended)
            )
            # An agent that did not change stays the same object, which is quick to compare.
            given, combined = before.get(agent.id, (None, agent))
            is_stopped = (
                _is_suspended(agent) if checks_all or given is not agent else combined.is_suspended
            )
            was = combined.is_helper, combined.is_suspended
            if given is not agent or was != (is_helper, is_stopped):
                combined = self._with_plan(agent)
                if is_stopped and agent.state != "idle":
                    # A stopped process neither works nor waits, whatever its files still say.
                    combined = combined.in_unknown_state()
                combined = combined._replace(is_helper=is_helper, is_suspended=is_stopped)
            self._combined[agent.id] = agent, combined
        self.agents = tuple(sorted((each for _, each in self._combined.values()), key=urgency))
        listless = {(agent.id, agent.session) for agent in agents if not agent.has_used_list}
        self._found = {key: each for key, each in self._found.items() if key in listless}
        return self

    def _with_plan(self, agent: Agent) -> Agent:
        """Returns the agent. If it keeps no list, a Markdown plan that it uses becomes its list."""
        if agent.has_used_list or not (agent.home and agent.transcript and self._needs_plan(agent)):
            return agent
        if (key := (agent.id, agent.session)) not in self._found:
            self._found[key] = FoundPlans(registry.make_vendor(agent.kind, agent.home, self._clock))
        return self._found[key].applied_to(agent, agent.transcript)
