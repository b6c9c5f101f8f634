"""Chooses the list to show for a request. It is pure: it reads no file and no clock."""

from collections.abc import Iterable, Sequence
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from taskpanel.agents import model
from taskpanel.agents.model import Agent, KnownList, Member, State, chosen_name, urgency
from taskpanel.tasks.source import ListRef
from taskpanel.tasks.table import Entry, TaskTable
from taskpanel.text import folded


class FoundBy(Enum):
    """Says how a list was found."""

    NAMED = auto()
    """The user gave its whole id, its team's name or its folder."""
    PREFIX = auto()
    TITLE = auto()
    """The user gave the name of its agent or project."""
    AGENT = auto()
    """It is the list of the agent that works in this folder."""
    GUESS = auto()
    """An agent works here, and this list is probably its own."""
    RECENT = auto()
    """No agent works there, and this list was written last."""
    BROWSED = auto()


class Request(NamedTuple):
    """Asks for a list by `ref` or `name`. With neither, it asks for that of the agent in `cwd`."""

    cwd: Path
    project: Path
    ref: ListRef | None = None
    """The list to show. With `name`, it is the ledger to wait for if no list matches that name."""
    name: str | None = None
    found_by: FoundBy = FoundBy.NAMED
    under_pid: int | None = None
    """If set, only an agent that is this process or one of its descendants is chosen."""
    under_since: float = 0.0
    agent_id: str | None = None

    @classmethod
    def for_no_list(cls) -> "Request":
        """Makes the request of the board, which shows agents and no list."""
        return cls(Path(), Path(), found_by=FoundBy.BROWSED)

    @property
    def means_one_agent(self) -> bool:
        return bool(self.under_pid or self.agent_id)

    @property
    def means_no_list(self) -> bool:
        return self.found_by is FoundBy.BROWSED and not (self.ref or self.agent_id)


class Choice(NamedTuple):
    list: KnownList | None
    found_by: FoundBy
    agents: tuple[Agent, ...] = ()
    """The running agents that have this list. The header shows the first."""
    gone_since: float | None = None
    """When we learnt that its agent is gone. None if it is there, or if we cannot know."""
    agents_here: int = 0
    rivals: tuple[str, ...] = ()
    """The lists that the name matches, if it matches several."""
    similar: tuple[str, ...] = ()
    is_near_miss: bool = False
    """Whether the typed name is only a prefix of a user-named list, as `job-1` is of `job-10`."""
    is_elsewhere: bool = False
    """Whether it is another project's list, which is shown because this one has none."""
    is_fresh: bool = False
    """Whether it is this project's list, and an agent that we cannot see has just written it."""
    had_agent: bool = False
    possible_writers: frozenset[str] = frozenset()
    """The ids of agents with no list, which may use this one through an environment variable."""

    @property
    def ref(self) -> ListRef | None:
        return self.list.ref if self.list else None

    @property
    def agent(self) -> Agent | None:
        return self.agents[0] if self.agents else None

    @property
    def topic(self) -> str | None:
        """The name or title of the list's agent, unless its tool made that up from the folder."""
        if self.agent:
            return self.agent.topic
        known = self.list
        return chosen_name(known.agent_name, known.project) if known and known.project else None

    @property
    def heading(self) -> str:
        """The list's name as the panel shows it, such as "shop · Token refresh · main"."""
        return " · ".join(self.list.heading_parts(self.topic) if self.list else ())

    @property
    def live(self) -> bool:
        return bool(self.agents)

    @property
    def state(self) -> State:
        if self.agent:
            return self.agent.state
        return "unknown" if self.gone_since is None else "gone"

    @property
    def members(self) -> tuple[Member, ...]:
        members = self.list.members if self.list else ()
        if self.gone_since is None:
            return members
        return tuple(member._replace(state="gone") for member in members)

    @property
    def doubt(self) -> str:
        """The reason why this may not be the list that the user means, or an empty text."""
        if self.is_elsewhere:
            return "other project"
        if self.list and not self.live:
            if self.is_fresh and self.gone_since is None:
                return "agent unknown"
            if self.found_by is FoundBy.RECENT or self.gone_since is not None:
                return "not live"
        return "best guess" if self.found_by is FoundBy.GUESS else ""

    def ambiguity(self, request: Request) -> str:
        return f"{request.name!r} could be any of: {', '.join(self.rivals[:10])}"

    def state_of(self, running: Entry, table: TaskTable) -> State:
        """Returns the state to show for a task in progress, from its owner's or agent's state.

        It is `working` unless a file says otherwise.
        """
        if self.gone_since is not None:
            return "gone" if running.since <= self.gone_since else "working"
        owner = running.task.owner
        known = (m.state for m in self.members if m.name == owner and m.state != "unknown")
        if state := next(known, None):
            return state
        agents = [agent for agent in self.agents if owner and agent.name == owner] or self.agents
        if not agents:
            return "working"
        agent = next((each for each in agents if each.state == "working"), agents[0])
        if agent.list.ref.is_plan and table.written < (agent.turn_started or 0.0):
            # The agent has not updated the plan in its latest turn.
            return "idle"
        if agent.state == "unknown":
            # An open call may be a permission prompt, and a suspended agent does no work.
            return "unknown" if agent.activity or agent.is_suspended else "working"
        if owner and running.since > (agent.since or running.since) + 1:
            # Somebody else has started it since, such as a script, or has only edited it.
            return "working" if running.witnessed else "unknown"
        return "idle" if agent.waits_in_own_dialog else agent.state


# With two agents at work, leave the one on screen only after it has been quiet this long.
STAY_SECONDS = 30.0
_NAMES = ("agent_name", "project", "branch", "is_generated")


def resolve(
    request: Request,
    agents: Sequence[Agent],
    lists: Sequence[KnownList],
    last: Choice | None,
    now: float,
) -> Choice:
    """Chooses a list. It prefers `last`, the previous choice, so that the panel does not jump."""
    if request.means_no_list:
        choice = Choice(None, request.found_by)
    elif request.ref is None or _uses_other_list(request, request.ref, agents, lists):
        choice = _follow(request, agents, lists, last, now)
    elif request.name is not None:
        choice = _look_up(request.name, request.ref, agents, lists, last)
    else:
        choice = Choice(_known(request.ref, lists), request.found_by)
    if request.under_pid and request.ref and not choice.agents:
        choice = choice._replace(agents=tuple(agents_here(request, agents)[:1]))
    return _with_agents(choice, choice.list, agents, last, now) if choice.list else choice


def agents_here(request: Request, agents: Sequence[Agent]) -> list[Agent]:
    """Returns the agents that the request may mean, by id, by process or by nearest folder.

    An agent that runs unattended for another (`is_helper`) counts only if no other agent does.
    """
    if request.agent_id:
        return [agent for agent in agents if agent.id == request.agent_id]
    if pid := request.under_pid:
        found = [agent for agent in agents if pid == agent.pid or pid in agent.ancestors]
        if found:
            found.sort(key=lambda agent: len(agent.ancestors))
            return [agent for agent in found if not agent.is_helper][:1] or found[:1]
        # A wrapper can hand its agent to a daemon or a container.
        agents = [agent for agent in agents if agent.started >= request.under_since]
    for group in ([agent for agent in agents if not agent.is_helper], agents):
        for folder in (request.cwd, *request.cwd.parents):
            found = [a for a in group if a.works_in(folder)]
            if not found and folder == request.project:
                found = [agent for agent in group if agent.project == folder]
            if found:
                return found
    return []


def _uses_other_list(
    request: Request, ref: ListRef, agents: Sequence[Agent], lists: Sequence[KnownList]
) -> bool:
    """Whether the requested agent does not use `ref`, the list from `beside` or the settings."""
    is_from_settings = request.found_by is FoundBy.AGENT and request.name is None
    here = agents_here(request, agents) if request.under_pid or is_from_settings else []
    if request.under_pid and any(a.plan_files for a in here) and not _known(ref, lists).updated:
        return True
    # The settings here do not apply to another tool, or an agent that started in another folder.
    return is_from_settings and bool(here) and all(agent.list.ref != ref for agent in here)


def _holds(agent: Agent, ref: ListRef) -> bool:
    return any(each and each.ref == ref for each in (agent.list, agent.own_list, *agent.plan_files))


def _has_list(agent: Agent) -> bool:
    """Whether the agent's list is certain, because it has used that list or the list is a plan."""
    return agent.has_used_list or agent.list.ref.is_plan


def _known(ref: ListRef, lists: Iterable[KnownList]) -> KnownList:
    return next((each for each in lists if each.ref == ref), KnownList(ref))


def _newest(lists: Iterable[KnownList]) -> KnownList | None:
    return max((e for e in lists if e.updated), key=lambda each: each.updated, default=None)


def _of_agent(agent: Agent, found_by: FoundBy) -> Choice:
    return Choice(agent.list, FoundBy.GUESS if agent.list_is_guess else found_by, (agent,))


def _follow(
    request: Request,
    agents: Sequence[Agent],
    lists: Sequence[KnownList],
    last: Choice | None,
    now: float,
) -> Choice:
    here = agents_here(request, agents)
    if here:
        agent = _most_active(here, last, now)
        choice = _of_agent(agent, FoundBy.AGENT)._replace(agents_here=len(here))
        if _has_list(agent) or request.means_one_agent:
            return choice
        # No file shows a list that an environment variable names, so we guess one that no other
        # agent has.
        owned = {other.list.ref for other in agents}
        offer = _newest(
            each
            for each in lists
            if each.can_be_given
            and not (each.is_abandoned or each.ref in owned)
            and each.updated > agent.started
            and each.project in (None, agent.project)
        )
        return choice._replace(list=offer, found_by=FoundBy.GUESS) if offer else choice
    # An ended agent's list stays on screen until another agent comes.
    other = _written_last(request, () if request.means_one_agent else lists, now)
    if last and last.ref and last.found_by is not FoundBy.RECENT:
        known = _known(last.ref, lists)
        # If the agent had no list, its turns stay on screen.
        ended = last.agent
        has_turns = (ended.turn_started or ended.turn_end) if ended else last.gone_since
        if known.updated or has_turns or request.means_one_agent or other.is_elsewhere:
            return Choice(known, last.found_by)
    return other


def _written_last(request: Request, lists: Sequence[KnownList], now: float) -> Choice:
    nearby = {request.project, request.cwd, *request.cwd.parents}
    own = _newest(each for each in lists if each.project == request.project)
    found = own or _newest(lists)
    is_elsewhere = bool(found and found.project and found.project not in nearby)
    is_fresh = bool(own and now - own.updated < model.QUIET_SECONDS)
    return Choice(found, FoundBy.RECENT, is_elsewhere=is_elsewhere, is_fresh=is_fresh)


def _most_active(here: Sequence[Agent], last: Choice | None, now: float) -> Agent:
    candidates = [agent for agent in here if agent.has_used_list] or here
    followed = {agent.id for agent in last.agents} if last else set()
    for agent in candidates:
        if agent.id in followed and (agent.needs_user or now - agent.updated < STAY_SECONDS):
            return agent
    return max(candidates, key=lambda agent: agent.updated)


def _look_up(
    name: str,
    awaited: ListRef,
    agents: Sequence[Agent],
    lists: Sequence[KnownList],
    last: Choice | None,
) -> Choice:
    exact = _known(awaited, lists)
    if exact.updated or exact.aliases:
        return Choice(exact, FoundBy.NAMED)
    for agent in agents:
        if agent.session == name:
            return _of_agent(agent, FoundBy.NAMED)
    existing = {each.ref.name: each for each in lists if each.updated}
    existing |= {agent.list.ref.name: agent.list for agent in agents if agent.has_used_list}
    teams = (each for each in lists if each.aliases)
    named = (e for e in teams if name in e.aliases or awaited.name.lower() == e.ref.name)
    if known := existing.get(awaited.name) or next(named, None):
        return Choice(known, FoundBy.NAMED)
    # A prefix keeps its list when that is deleted, or when a later one begins the same way.
    if last and last.ref and last.found_by is FoundBy.PREFIX:
        known = existing.get(last.ref.name) or _known(last.ref, lists)
        return Choice(known, last.found_by, is_near_miss=last.is_near_miss)
    typed = awaited.name.lower()
    ids = {a.session: a.list for a in agents if a.list.aliases} | existing
    # Once its team has ended, `Auth Team` still means auth-team.
    begun = {each.ref: each for key, each in ids.items() if key.lower() == typed}
    begun = begun or {each.ref: each for key, each in ids.items() if key.lower().startswith(typed)}
    if len(begun) == 1:
        (found,) = begun.values()
        is_near_miss = len(found.ref.name) > len(typed) and not found.is_generated
        return Choice(found, FoundBy.PREFIX, is_near_miss=is_near_miss)
    titled = _by_title(name, agents, lists)
    kept = [each for each in titled if last and each.ref == last.ref]
    if len(titled) == 1 or kept:
        return (kept or titled)[0]
    rivals = [_as_rival(each.list) for each in titled if each.list] or [ref.name for ref in begun]
    return Choice(exact, FoundBy.NAMED, rivals=tuple(sorted(rivals)))


def _by_title(name: str, agents: Sequence[Agent], lists: Sequence[KnownList]) -> list[Choice]:
    """Returns the lists of running agents whose name, or else project's name, is `name`.

    If no such agent runs, it returns past lists: those of that agent, or each such project's
    newest.
    """

    def matches(title: str | None) -> bool:
        return title is not None and folded(title) == folded(name)

    agents = [agent for agent in agents if not agent.is_helper]
    found = [agent for agent in agents if matches(agent.name)]
    found = found or [agent for agent in agents if matches(agent.project.name)]
    if found:
        return list({agent.list.ref: _of_agent(agent, FoundBy.TITLE) for agent in found}.values())
    past = sorted((each for each in lists if each.updated), key=lambda each: each.updated)
    newest: dict[object, KnownList] = {e.ref: e for e in past if matches(e.agent_name)}
    newest = newest or {e.project: e for e in past if e.project and matches(e.project.name)}
    return [Choice(each, FoundBy.RECENT) for each in newest.values()]


def _as_rival(known: KnownList) -> str:
    about = (known.agent_name, str(known.project or ""), known.branch)
    return f"{known.ref.name} ({', '.join(filter(None, about))})"


def _with_agents(
    choice: Choice, known: KnownList, agents: Sequence[Agent], last: Choice | None, now: float
) -> Choice:
    last = last if last and last.ref == known.ref else Choice(None, choice.found_by)
    holders = [a for a in agents if _holds(a, known.ref) and a not in choice.agents]
    holders = sorted([*choice.agents, *holders], key=urgency)
    if holders:
        agent = holders[0]
        if agent.list.ref == known.ref:
            known = agent.list
        else:
            known = known._replace(
                agent_name=agent.list.agent_name,
                project=agent.project,
                branch=agent.branch,
                members=agent.list.members or known.members,
            )
        return choice._replace(list=known, agents=tuple(holders), gone_since=None, had_agent=True)
    if last.list and last.had_agent:
        # The files forget an agent's name when it ends, so we keep the one that we had.
        known = known._replace(**{key: getattr(last.list, key) for key in _NAMES})
    listless = (a for a in agents if a.started < known.updated and not _has_list(a))
    writers = frozenset(agent.id for agent in listless if known.can_be_given)
    has_one_left = bool(last.possible_writers - {agent.id for agent in agents})
    had_agent = has_one_left or last.had_agent
    is_of_session = known.ref.is_plan and not known.ref.is_file
    is_old_plan = is_of_session and now - known.updated > model.QUIET_SECONDS
    saw_it_go = last.had_agent and (last.agents or last.gone_since)
    is_gone = known.is_abandoned or is_old_plan or saw_it_go or (had_agent and not writers)
    gone_since = (last.gone_since or now) if is_gone else None
    return choice._replace(
        list=known, gone_since=gone_since, had_agent=had_agent, possible_writers=writers
    )
