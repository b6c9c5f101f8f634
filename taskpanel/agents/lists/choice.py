"""Describes the list that the user asked for, and the list that was found for that request."""

from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from taskpanel.agents.model import Agent, KnownList, Member, State, chosen_name
from taskpanel.tasks.source import ListRef
from taskpanel.tasks.table import Entry, TaskTable


class Reached(Enum):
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
    """The list. With `name`, it is the ledger of that id, awaited if nothing else matches."""
    name: str | None = None
    reached: Reached = Reached.NAMED
    under_pid: int | None = None
    """The agent that is meant is this process, or one that it started."""
    under_since: float = 0.0
    agent_id: str | None = None

    @classmethod
    def for_no_list(cls) -> "Request":
        """Makes the request of the board, which shows agents and no list."""
        return cls(Path(), Path(), reached=Reached.BROWSED)

    @property
    def means_one_agent(self) -> bool:
        return bool(self.under_pid or self.agent_id)

    @property
    def means_no_list(self) -> bool:
        return self.reached is Reached.BROWSED and not (self.ref or self.agent_id)


class Choice(NamedTuple):
    list: KnownList | None
    reached: Reached
    agents: tuple[Agent, ...] = ()
    """The running agents that have this list. The header shows the first."""
    gone_since: float | None = None
    """When we learnt that its agent is gone. None if it is there, or if we cannot know."""
    agents_here: int = 0
    rivals: tuple[str, ...] = ()
    """The lists that the name matches, if it matches several."""
    similar: tuple[str, ...] = ()
    is_near_miss: bool = False
    """Whether the prefix may be the whole name of a list to come, as `job-1` matches `job-10`."""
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
        if (known := self.list) and known.is_generated and known.project:
            return " · ".join(known.project_heading_parts(self.topic))
        return " · ".join(known.heading_parts if known else ())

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
            if self.reached is Reached.RECENT or self.gone_since is not None:
                return "not live"
        return "best guess" if self.reached is Reached.GUESS else ""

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
