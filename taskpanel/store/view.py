"""Defines what the store gives its subscribers: a list's snapshot, and a panel's whole view."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from math import inf
from typing import TYPE_CHECKING, Literal, NamedTuple

from taskpanel.agents.lists.choice import Choice
from taskpanel.agents.model import AgentProgress, State, urgency
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.source import ListRef, Problem
from taskpanel.tasks.table import Entry, TaskTable

if TYPE_CHECKING:
    from taskpanel.operations.state.claims import Claim
    from taskpanel.work.evidence import Evidence
    from taskpanel.work.session import SessionWork


class Phase(Enum):
    IDLE = auto()
    COUNTING = auto()
    CLEARING = auto()
    HELD = auto()
    KEPT = auto()


class ResetState(NamedTuple):
    phase: Phase = Phase.IDLE
    deadline: float = 0.0
    reason: str = ""


@dataclass(frozen=True, eq=False)
class Departure:
    """A group of tasks that left the list together: "finished" if all were done, or else "lost".

    The kind "unseen" means that each unfinished task was written once more and removed before we
    could read it, and that neither history nor a transcript records how it ended.
    """

    kind: Literal["finished", "unseen", "lost"]
    count: int
    ids: frozenset[str] = frozenset()
    last_subject: str = ""
    table: TaskTable | None = None
    """A finished list, as it stood before its files went."""


@dataclass(frozen=True)
class ListSnapshot:
    """A list at one moment. The store reuses the same object until something changes."""

    table: TaskTable = field(default_factory=TaskTable)
    problems: tuple[Problem, ...] = ()
    loaded: bool = False
    writable: bool = False
    reset: ResetState = field(default_factory=ResetState)
    departure: Departure | None = None
    settling: bool = False
    """Whether `complete` is in doubt: unfinished tasks just went, or a file is unreadable."""
    awaits_verdict: bool = False
    """Whether unfinished tasks have just gone, and we cannot yet say if they were done or lost."""
    outdated: str | None = None
    """The reason why these tasks may be out of date, if there is one."""
    watch_error: str | None = None
    history_error: str | None = None
    crash: BaseException | None = None
    is_cleared: bool = False
    """Whether the files have gone, and `table` is the finished list that stays on screen."""

    def with_finished_list(self) -> "ListSnapshot":
        """Returns a copy that shows the finished tasks if the list was cleared, or else itself."""
        finished = self.departure.table if self.departure and not self.table.entries else None
        return replace(self, table=finished, is_cleared=True) if finished else self

    @property
    def tasks(self) -> tuple[PlainTask, ...]:
        """The tasks in id order, or in a plan's own order, without teammates' placeholders."""
        return tuple(entry.task for entry in self.table.entries)

    @property
    def done(self) -> int:
        return self.table.done

    @property
    def total(self) -> int:
        return self.table.total

    @property
    def complete(self) -> bool:
        """Whether there are tasks, all are completed, and no task file is unreadable."""
        return self.table.complete and not self.settling


class LeftBehind(NamedTuple):
    """The list that a conversation had before it was cleared or forked."""

    ref: ListRef
    unfinished: int


class Claimed(NamedTuple):
    """A task that an agent has claimed by MCP or the CLI."""

    claim: "Claim"
    session: "SessionWork | None"


@dataclass(frozen=True)
class View:
    choice: Choice
    snapshot: ListSnapshot
    """The snapshot of the chosen list."""
    previous: ListRef | None = None
    """The last list before this one that had tasks to show."""
    left_behind: LeftBehind | None = None
    agents: tuple[AgentProgress, ...] = ()
    """Every live agent, those who need the user first."""
    lists: Mapping[ListRef, ListSnapshot] = field(default_factory=dict)
    """The snapshot of the chosen list, and of every agent's list while all are asked for."""
    notices: tuple[str, ...] = ()
    """These are warnings from the vendors, such as one about an unknown format."""
    work: Mapping[str, "SessionWork"] = field(default_factory=dict)
    """The work read so far, by agent id: for the chosen list's agents, or for all if asked for."""
    sessions: tuple["SessionWork", ...] = ()
    """The work of the sessions that have the chosen list, also after their agents have gone."""
    claimed: Mapping[str, Claimed] = field(default_factory=dict)
    """The claims on the chosen list's tasks, by task id."""
    unreachable: Mapping[str, str] = field(default_factory=dict)
    """The reason why each lost remote is out of reach, by its name."""
    gone: tuple[AgentProgress, ...] = ()
    """The agents that died with work undone, until the user has seen them."""
    just_seen: str | None = None
    """The id of the agent whose result was unseen until the user began to look at it."""
    sessionless: tuple[AgentProgress, ...] = ()
    """The agents that have no session yet. Only the board shows them."""
    is_kept_for_failure: bool = False
    """Whether the list has been cleared, and stays on screen because a check still fails."""

    @cached_property
    def board(self) -> Sequence[AgentProgress]:
        """The agents in the board's order. Among unseen results, failures come first.

        One that the user has just seen keeps its place for now.
        """

        def rank(progress: AgentProgress) -> tuple[object, ...]:
            agent, work = progress.agent, self.work.get(progress.agent.id)
            if agent.id == self.just_seen and agent.state in ("idle", "gone"):
                agent = agent._replace(unseen=True)
            group, *rest = urgency(agent)
            has_failed = agent.error or (work and work.evidence.failures)
            return group, not (agent.unseen and has_failed), *rest

        return [*sorted((*self.agents, *self.gone), key=rank), *self.sessionless]

    @property
    def session(self) -> "SessionWork | None":
        return self.sessions[0] if self.sessions else None

    def state_of(self, running: Entry) -> State:
        """Returns the state of the agent that has this task in progress."""
        if claimed := self.claimed.get(running.task.id):
            agents = (each.agent for each in self.agents if claimed.claim.is_of(each.agent))
            return next(("idle" if a.waits_in_own_dialog else a.state for a in agents), "gone")
        state = self.choice.state_of(running, self.snapshot.table)
        return "unknown" if self.snapshot.outdated and state in ("working", "waiting") else state

    def work_of(self, task: PlainTask) -> "Evidence | None":
        """Returns the work that was done for a task of the chosen list."""
        claimed, entry = self.claimed.get(task.id), self.snapshot.table.get(task.id)
        if claimed and claimed.session and entry:
            return claimed.session.of_claim(claimed.claim.span_of(entry))
        if not self.sessions:
            return None
        from taskpanel.work.session import work_of_task

        return work_of_task(task, self.sessions, self.choice.ref, entry.since if entry else inf)
