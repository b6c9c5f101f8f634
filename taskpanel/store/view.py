"""Defines the view: everything that a panel shows at one moment."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from taskpanel.agents.choice import Choice
from taskpanel.agents.progress import AgentProgress
from taskpanel.store.snapshot import ListSnapshot
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.source import ListRef

if TYPE_CHECKING:
    from taskpanel.work.session import SessionWork, Work


class LeftBehind(NamedTuple):
    """The list that a conversation had before it was cleared or forked."""

    ref: ListRef
    unfinished: int


@dataclass(frozen=True)
class View:
    choice: Choice
    snapshot: ListSnapshot
    """This is the snapshot of the chosen list."""
    previous: ListRef | None = None
    """The last list before this one that had tasks to show."""
    left_behind: LeftBehind | None = None
    agents: tuple[AgentProgress, ...] = ()
    """Every live agent, those who need the user first."""
    lists: Mapping[ListRef, ListSnapshot] = field(default_factory=dict)
    """The chosen list, and every agent's while the follower asks for all."""
    notices: tuple[str, ...] = ()
    """These are warnings from the vendors, such as one about an unknown format."""
    work: Mapping[str, "SessionWork"] = field(default_factory=dict)
    """By agent id, once read: of the chosen list's agents, and of all while all are asked for."""
    sessions: tuple["SessionWork", ...] = ()
    """The work of the sessions that have the chosen list, also after their agents have gone."""

    @property
    def session(self) -> "SessionWork | None":
        return self.sessions[0] if self.sessions else None

    def work_of(self, task: PlainTask) -> "Work | None":
        """Returns the work that was done for a task of the chosen list."""
        if not self.sessions:
            return None
        from taskpanel.work.session import work_of_task

        return work_of_task(task, self.sessions)
