"""Chooses the list to show. It is pure: it reads no file and no clock."""

from collections.abc import Iterable, Sequence

from taskpanel.agents.lists.choice import Choice, Reached, Request
from taskpanel.agents.model import QUIET_SECONDS, Agent, KnownList
from taskpanel.agents.running.progress import by_urgency
from taskpanel.tasks.source import ListRef
from taskpanel.text import folded

# With two agents at work, leave the one on show only after it has been quiet this long.
STAY_SECONDS = 30.0
_NAMES = ("agent_name", "project", "branch", "is_generated")


def resolve(
    request: Request,
    agents: Sequence[Agent],
    lists: Sequence[KnownList],
    last: Choice | None,
    now: float,
) -> Choice:
    """Returns the list to show.

    It prefers `last`, the previous choice, so that the panel does not jump between lists.
    """
    if request.means_no_list:
        choice = Choice(None, request.reached)
    elif request.ref is None or _works_from_file(request, agents, lists):
        choice = _follow(request, agents, lists, last, now)
    elif request.name is not None:
        choice = _look_up(request.name, request.ref, agents, lists, last)
    else:
        # The settings here do not bind another tool, or an agent that started in another folder.
        lists_here = {agent.list.ref for agent in agents_here(request, agents)}
        if request.reached is Reached.AGENT and lists_here and request.ref not in lists_here:
            choice = _follow(request, agents, lists, last, now)
        else:
            choice = Choice(_known(request.ref, lists), request.reached)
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
            found = [a for a in group if folder == a.cwd or folder in a.other_folders]
            if not found and folder == request.project:
                found = [agent for agent in group if agent.project == folder]
            if found:
                return found
    return []


def _works_from_file(request: Request, agents: Sequence[Agent], lists: Sequence[KnownList]) -> bool:
    """Whether the agent that `beside` started uses a Markdown plan, and not its list."""
    if not (request.under_pid and request.ref) or _known(request.ref, lists).updated:
        return False
    return any(agent.plan_files for agent in agents_here(request, agents))


def _holds(agent: Agent, ref: ListRef) -> bool:
    return any(each and each.ref == ref for each in (agent.list, agent.own_list, *agent.plan_files))


def _keeps_plan(agent: Agent) -> bool:
    return agent.list.ref.is_plan


def _known(ref: ListRef, lists: Iterable[KnownList]) -> KnownList:
    return next((each for each in lists if each.ref == ref), KnownList(ref))


def _newest(lists: Iterable[KnownList]) -> KnownList | None:
    return max(
        (each for each in lists if each.updated), key=lambda each: each.updated, default=None
    )


def _of_agent(agent: Agent, reached: Reached) -> Choice:
    return Choice(agent.list, Reached.GUESS if agent.list_is_guess else reached, (agent,))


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
        choice = _of_agent(agent, Reached.AGENT)._replace(agents_here=len(here))
        if agent.has_used_list or _keeps_plan(agent) or request.means_one_agent:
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
        return choice._replace(list=offer, reached=Reached.GUESS) if offer else choice
    # An ended agent's list stays on show until another agent comes.
    other = Choice(None, Reached.RECENT) if request.means_one_agent else _last(request, lists, now)
    if last and last.ref and last.reached is not Reached.RECENT:
        known = _known(last.ref, lists)
        # If the agent had no list, its turns stay on screen.
        has_turns = (
            last.agent.turn_started or last.agent.turn_end if last.agent else last.gone_since
        )
        if known.updated or has_turns or request.means_one_agent or other.is_elsewhere:
            return Choice(known, last.reached)
    return other


def _last(request: Request, lists: Sequence[KnownList], now: float) -> Choice:
    nearby = {request.project, request.cwd, *request.cwd.parents}
    own = _newest(each for each in lists if each.project == request.project)
    found = own or _newest(lists)
    is_elsewhere = bool(found and found.project and found.project not in nearby)
    is_fresh = bool(own and now - own.updated < QUIET_SECONDS)
    return Choice(found, Reached.RECENT, is_elsewhere=is_elsewhere, is_fresh=is_fresh)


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
        return Choice(exact, Reached.NAMED)
    for agent in agents:
        if agent.session == name:
            return _of_agent(agent, Reached.NAMED)
    existing = {each.ref.name: each for each in lists if each.updated}
    existing |= {agent.list.ref.name: agent.list for agent in agents if agent.has_used_list}
    teams = (each for each in lists if each.aliases)
    named = (e for e in teams if name in e.aliases or awaited.name.lower() == e.ref.name)
    if known := existing.get(awaited.name) or next(named, None):
        return Choice(known, Reached.NAMED)
    # A prefix keeps its list when that is deleted, or when a later one begins the same way.
    if last and last.ref and last.reached is Reached.PREFIX:
        known = existing.get(last.ref.name) or _known(last.ref, lists)
        return Choice(known, last.reached, is_near_miss=last.is_near_miss)
    typed = awaited.name.lower()
    ids = {a.session: a.list for a in agents if a.list.aliases} | existing
    # Once its team has ended, `Auth Team` still means auth-team.
    begun = {each.ref: each for key, each in ids.items() if key.lower() == typed}
    begun = begun or {each.ref: each for key, each in ids.items() if key.lower().startswith(typed)}
    if len(begun) == 1:
        (found,) = begun.values()
        is_near_miss = len(found.ref.name) > len(typed) and not found.is_generated
        return Choice(found, Reached.PREFIX, is_near_miss=is_near_miss)
    titled = _by_title(name, agents, lists)
    kept = [each for each in titled if last and each.ref == last.ref]
    if len(titled) == 1 or kept:
        return (kept or titled)[0]
    rivals = [_as_rival(each.list) for each in titled if each.list] or [ref.name for ref in begun]
    return Choice(exact, Reached.NAMED, rivals=tuple(sorted(rivals)))


def _by_title(name: str, agents: Sequence[Agent], lists: Sequence[KnownList]) -> list[Choice]:
    """Returns the lists of running agents whose name, or else project's name, is `name`.

    If no such agent runs, it returns past lists: those of that agent, or each such project's
    newest.
    """

    def answers(title: str | None) -> bool:
        return title is not None and folded(title) == folded(name)

    agents = [agent for agent in agents if not agent.is_helper]
    found = [agent for agent in agents if answers(agent.name)]
    found = found or [agent for agent in agents if answers(agent.project.name)]
    if found:
        return list({agent.list.ref: _of_agent(agent, Reached.TITLE) for agent in found}.values())
    past = sorted((each for each in lists if each.updated), key=lambda each: each.updated)
    newest: dict[object, KnownList] = {e.ref: e for e in past if answers(e.agent_name)}
    newest = newest or {
        each.project: each for each in past if each.project and answers(each.project.name)
    }
    return [Choice(each, Reached.RECENT) for each in newest.values()]


def _as_rival(known: KnownList) -> str:
    about = (known.agent_name, str(known.project or ""), known.branch)
    return f"{known.ref.name} ({', '.join(filter(None, about))})"


def _with_agents(
    choice: Choice, known: KnownList, agents: Sequence[Agent], last: Choice | None, now: float
) -> Choice:
    last = last if last and last.ref == known.ref else None
    holders = [a for a in agents if _holds(a, known.ref) and a not in choice.agents]
    holders = by_urgency([*choice.agents, *holders])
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
    if last and last.list and last.had_agent:
        # The files forget an agent's name when it ends, so we keep the one that we had.
        names = {key: getattr(last.list, key) for key in _NAMES}
        known = known._replace(**names)
    writers = frozenset(
        agent.id
        for agent in agents
        if known.can_be_given
        and agent.started < known.updated
        and not (agent.has_used_list or _keeps_plan(agent))
    )
    has_one_left = bool(last and last.possible_writers - {agent.id for agent in agents})
    had_agent = has_one_left or bool(last and last.had_agent)
    is_of_session = known.ref.is_plan and not known.ref.is_file
    is_old_plan = is_of_session and now - known.updated > QUIET_SECONDS
    saw_it_go = bool(last and last.had_agent and (last.agents or last.gone_since))
    is_gone = known.is_abandoned or is_old_plan or saw_it_go or (had_agent and not writers)
    gone_since = ((last and last.gone_since) or now) if is_gone else None
    return choice._replace(
        list=known, gone_since=gone_since, had_agent=had_agent, possible_writers=writers
    )
