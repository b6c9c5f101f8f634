"""Decides which list to show, and whether its agent is still there."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from taskpanel.agent.home import list_names
from taskpanel.agent.places import (
    Reached,
    is_generated,
    ledger_place,
    match_name,
    similar_names,
)
from taskpanel.agent.sessions import Agent, live_agents, transcripts_folder
from taskpanel.agent.teams import Member, Team, read_teams
from taskpanel.agent.todos import GLANCE_BYTES, TranscriptTodos
from taskpanel.agents.model import ListRef
from taskpanel.clock import Clock
from taskpanel.ledger.files import modified_at
from taskpanel.ledger.names import HIGH_WATER_MARK, folder_name, may_hold_task

# With two agents at work, leave the one on show only after it has been quiet this long.
STAY_SECONDS = 30.0


class Request(NamedTuple):
    """A known `ref`, a `name` to look up, or with neither, the agent working in `cwd`."""

    config: Path
    cwd: Path
    name: str | None = None
    ref: ListRef | None = None
    reached: Reached = Reached.NAMED


class Choice(NamedTuple):
    ref: ListRef | None
    reached: Reached
    live: bool = False
    gone_since: float | None = None
    """When we learnt that its agent is gone. None if it is there, or if we cannot know."""
    agents_here: int = 0
    members: tuple[Member, ...] = ()
    rivals: tuple[str, ...] = ()
    similar: tuple[str, ...] = ()
    is_near_miss: bool = False
    """Reached by a prefix that may be another list's whole name, as `job-1` reaches `job-10`."""

    @property
    def doubt(self) -> str:
        """Why this may not be the list that the user means, if there is a reason."""
        if self.ref and (self.reached is Reached.RECENT or self.gone_since is not None):
            return "not live"
        return "best guess" if self.reached is Reached.GUESS else ""


def has_tasks(folder: Path) -> bool:
    with suppress(OSError), os.scandir(folder) as found:
        return any(may_hold_task(entry.name) for entry in found)
    return False


def _was_used(ref: ListRef) -> bool:
    """Whether it ever held a task. A bare folder, such as a new team's, shows nothing."""
    if ref.kind != "ledger":
        return True
    return os.path.exists(ref.path / HIGH_WATER_MARK) or has_tasks(ref.path)


class Finder:
    def __init__(self, request: Request, clock: Clock | None = None) -> None:
        self.request = request
        self.watch_also: list[Path] = []
        """Beyond `sessions`, `teams` and `tasks`, the folders that can change the choice."""
        self._config = request.config
        self._clock = clock or Clock()
        self._last: Choice | None = None
        self._followed: int | None = None
        self._last_team: dict[str, ListRef] = {}
        self._had_agent = False
        self._possible: set[int] = set()
        self._todos: dict[Path, TranscriptTodos] = {}

    def choose(self) -> Choice:
        request = self.request
        teams = read_teams(self._config)
        agents = live_agents(self._config, teams)
        self.watch_also = []
        if request.ref:
            choice = Choice(request.ref, request.reached)
        elif request.name is not None:
            choice = self._look_up(request.name, teams, agents)
        else:
            choice = self._follow(agents)
        if ref := choice.ref:
            choice = self._with_presence(choice, ref, agents)
            if team := next((team for team in teams if team.folder == ref.name), None):
                choice = choice._replace(members=team.members)
                self.watch_also.append(self._config / "teams" / team.folder)
            if choice.reached is Reached.NAMED and not os.path.exists(ref.path):
                choice = choice._replace(similar=similar_names(self._config, ref.name))
        self._last = choice
        return choice

    def _look_up(self, name: str, teams: list[Team], agents: list[Agent]) -> Choice:
        match, last = match_name(self._config, name, teams, agents), self._last
        # A prefix keeps its list when that is deleted, or when a later one begins the same way.
        if last and last.reached is Reached.PREFIX and not os.path.exists(match.ref.path):
            return Choice(last.ref, last.reached, is_near_miss=last.is_near_miss)
        found = match.ref.name
        is_longer = match.reached is Reached.PREFIX and len(found) > len(folder_name(name))
        is_near_miss = is_longer and not is_generated(found)
        return Choice(match.ref, match.reached, rivals=match.rivals, is_near_miss=is_near_miss)

    def _follow(self, agents: list[Agent]) -> Choice:
        here = self._nearest(agents)
        paths = {self._transcript(agent) for agent in here}
        self._todos = {path: todos for path, todos in self._todos.items() if path in paths}
        if not here:
            last = self._last
            if last and last.ref and self._followed and os.path.exists(last.ref.path):
                return Choice(last.ref, last.reached)
            return Choice(self._written_last(list_names(self._config), 0), Reached.RECENT)
        places = {agent: self._own_place(agent) for agent in here}
        agent = self._most_active(places)
        self._followed = agent.pid
        ref, reached = places[agent], Reached.GUESS if agent.inferred else Reached.AGENT
        if agent.team:
            self._last_team = {agent.session: ref}
        if not _was_used(ref):
            self.watch_also.append(self._transcript(agent).parent)
            # Its CLAUDE_CODE_TASK_LIST_ID is in no file, so offer what nobody else accounts for.
            owned = {other.list_name for other in agents}
            named = [n for n in list_names(self._config) if n not in owned and not is_generated(n)]
            # Or else its ended team's list, to say what became of those tasks.
            offer = self._written_last(named, agent.started) or self._last_team.get(agent.session)
            if offer and offer != ref:
                self.watch_also.append(ref.path)
                ref, reached = offer, Reached.GUESS
        elif not agent.reports_clear:
            self.watch_also.append(self._transcript(agent).parent)
        return Choice(ref, reached, live=True, agents_here=len(here))

    def _nearest(self, agents: list[Agent]) -> list[Agent]:
        folders = {agent: {os.path.realpath(each) for each in agent.folders} for agent in agents}
        cwd = Path(os.path.realpath(self.request.cwd))
        for folder in (cwd, *cwd.parents):
            if here := [agent for agent in agents if str(folder) in folders[agent]]:
                return here
        return []

    def _most_active(self, places: dict[Agent, ListRef]) -> Agent:
        # Teammates have sessions too, but no list of their own. An agent with one comes first.
        listed = [agent for agent, ref in places.items() if _was_used(ref)]
        activity = {
            agent: max(agent.updated, *map(modified_at, (self._transcript(agent), ref.path)))
            for agent, ref in places.items()
            if agent in listed or not listed
        }
        for agent, moment in activity.items():
            if agent.pid == self._followed and self._clock.wall() - moment < STAY_SECONDS:
                return agent
        return max(activity, key=activity.__getitem__)

    def _transcript(self, agent: Agent) -> Path:
        return transcripts_folder(self._config, agent.cwd) / f"{agent.session}.jsonl"

    def _own_place(self, agent: Agent) -> ListRef:
        ledger = ledger_place(self._config, agent.list_name)
        if _was_used(ledger):
            return ledger
        path = self._transcript(agent)
        todos = self._todos.setdefault(path, TranscriptTodos(path, GLANCE_BYTES))
        if not todos.tasks:
            todos.read(todos.names())
        return ListRef(agent.session, path, "transcript") if todos.tasks else ledger

    def _written_last(self, names: list[str], since: float) -> ListRef | None:
        tasks = self._config / "tasks"
        written = sorted(((modified_at(os.path.join(tasks, n)), n) for n in names), reverse=True)
        shown = self._last.ref if self._last else None
        for moment, name in written:
            ref = ListRef(name, tasks / name)
            # A list stays on show through its reset, to say what was finished.
            if moment > since and (ref == shown or has_tasks(ref.path)):
                return ref
        return None

    def _with_presence(self, choice: Choice, ref: ListRef, agents: list[Agent]) -> Choice:
        last = self._last if self._last and self._last.ref == ref else None
        if last is None:
            self._had_agent, self._possible = False, set()
        live = choice.live or any(ref.name in (a.list_name, a.session) for a in agents)
        has_one_left = bool(self._possible - {agent.pid for agent in agents})
        self._had_agent |= live or has_one_left
        self._possible = self._possible_writers(ref, agents)
        if live or self._possible:
            return choice._replace(live=live)
        keeps_sessions = os.path.isdir(self._config / "sessions")
        if self._had_agent or (keeps_sessions and is_generated(ref.name)):
            return choice._replace(gone_since=(last and last.gone_since) or self._clock.wall())
        return choice

    def _possible_writers(self, ref: ListRef, agents: list[Agent]) -> set[int]:
        """Agents with no list of their own, whose environment may have given them this one."""
        if is_generated(ref.name) or ref.path.parent != self._config / "tasks":
            return set()
        written = modified_at(ref.path)
        return {
            agent.pid
            for agent in agents
            if agent.started < written
            and not _was_used(ledger_place(self._config, agent.list_name))
        }
