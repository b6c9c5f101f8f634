"""What the user asked to see, and what was found for it."""

from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from taskpanel.agents.model import Agent, KnownList, Member, State
from taskpanel.tasks.source import ListRef
from taskpanel.tasks.table import Entry, TaskTable


class Reached(Enum):
    NAMED = auto()
    """By its whole id, its team's name or its folder."""
    PREFIX = auto()
    TITLE = auto()
    """By the name of its agent or project."""
    AGENT = auto()
    """As the list of the agent that works here."""
    GUESS = auto()
    """An agent works here, and this list is probably its own."""
    RECENT = auto()
    """No agent works there, and this list was written last."""
    BROWSED = auto()


class Request(NamedTuple):
    """A `ref`, a `name` to look up, or with neither, the agent that works in `cwd`."""

    cwd: Path
    project: Path
    ref: ListRef | None = None
    """With a `name`, the ledger of that id, which is waited for if nothing else answers to it."""
    name: str | None = None
    reached: Reached = Reached.NAMED
    under_pid: int | None = None
    """The agent that is meant is this process, or one that it started."""
    under_since: float = 0.0
    agent_id: str | None = None

    @classmethod
    def for_no_list(cls) -> "Request":
        """As for a board of agents."""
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
    """The live agents that have this list. The one to speak of comes first."""
    gone_since: float | None = None
    """When we learnt that its agent is gone. None if it is there, or if we cannot know."""
    agents_here: int = 0
    rivals: tuple[str, ...] = ()
    """What a name could mean, when that is several lists."""
    similar: tuple[str, ...] = ()
    is_near_miss: bool = False
    """Reached by a prefix that may be another list's whole name, as `job-1` reaches `job-10`."""
    is_elsewhere: bool = False
    """Shown for want of any list here, though it is another project's."""
    is_fresh: bool = False
    """This project's, and written a moment ago by an agent that we cannot see."""
    had_agent: bool = False
    possible_writers: frozenset[str] = frozenset()
    """Agents with no list of their own, whose environment may have given them this one."""

    @property
    def ref(self) -> ListRef | None:
        return self.list.ref if self.list else None

    @property
    def agent(self) -> Agent | None:
        return self.agents[0] if self.agents else None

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
        """Why this may not be the list that the user means, if there is a reason."""
        if self.list and not self.live:
            if self.is_fresh and self.gone_since is None:
                return "agent unknown"
            if self.reached is Reached.RECENT or self.gone_since is not None:
                return "not live"
        return "best guess" if self.reached is Reached.GUESS else ""

    def ambiguity(self, request: Request) -> str:
        return f"{request.name!r} could be any of: {', '.join(self.rivals[:10])}"

    def state_of(self, running: Entry, table: TaskTable) -> State:
        """How a task in progress stands. It is `working` unless some file says otherwise."""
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
            # Later turns have gone on without it.
            return "idle"
        if agent.state == "unknown":
            # An open call may be a permission prompt, and a suspended agent does no work.
            return "unknown" if agent.activity or agent.is_suspended else "working"
        if owner and running.since > (agent.since or running.since) + 1:
            # Somebody else has started it since, such as a script, or has only edited it.
            return "working" if running.witnessed else "unknown"
        return "idle" if agent.waits_in_own_dialog else agent.state
