"""All that a panel shows, at one moment."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from taskpanel.agents.choice import Choice
from taskpanel.agents.progress import AgentProgress
from taskpanel.store.snapshot import ListSnapshot
from taskpanel.tasks.source import ListRef


class LeftBehind(NamedTuple):
    """The list that a conversation had before it was cleared or forked."""

    ref: ListRef
    unfinished: int


@dataclass(frozen=True)
class View:
    choice: Choice
    snapshot: ListSnapshot
    """Of the chosen list."""
    previous: ListRef | None = None
    """The last list before this one that had tasks to show."""
    left_behind: LeftBehind | None = None
    agents: tuple[AgentProgress, ...] = ()
    """Every live agent, those who need the user first."""
    lists: Mapping[ListRef, ListSnapshot] = field(default_factory=dict)
    """The chosen list, and every agent's while the follower asks for all."""
    notices: tuple[str, ...] = ()
    """From providers, such as of a format that we do not know."""
