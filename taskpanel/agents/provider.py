"""What a tool's folder under `agents/` gives: a `TOOL` in tool.py, a `PROVIDER` in provider.py."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from taskpanel.agents.model import Agent, KnownList
from taskpanel.clock import Clock
from taskpanel.settings.model import Settings
from taskpanel.tasks.source import ListRef, Source

if TYPE_CHECKING:
    from taskpanel.agents.events import Batch, Cursor, Transcript


class Launch(NamedTuple):
    """An agent's command line, and the variables to add to its environment."""

    command: tuple[str, ...]
    environment: Mapping[str, str]


class Tool(NamedTuple):
    """The little that is loaded even where the tool is not installed."""

    title: str
    homes: Callable[[Settings], list[Path]]
    """Where its files would be. Its provider loads once one of these exists."""
    plan_switch: str | None = None
    """The setting without which it keeps no plan."""
    prepare: Callable[[Launch], Launch] = lambda launch: launch
    """For `beside`: turns the plan on. It is given every command, other tools' too."""
    writes_ledgers: bool = False
    session_variable: str = ""
    """The variable that holds the session's id in the commands that the agent runs."""
    command_variable: str = ""
    """A variable that is set in every command that the agent runs."""
    checked_version: str = ""
    """The newest release that the recordings were made with."""
    provider: str = ""
    """The module of its own `PROVIDER`, if the shared one cannot find its agents and lists."""


class Survey(NamedTuple):
    agents: tuple[Agent, ...] = ()
    """The live ones."""
    folders: tuple[Path, ...] = ()
    """Where a change can alter this survey. They need not exist, and no watch is recursive."""
    urgent: tuple[Path, ...] = ()
    """Those of `folders` whose changes are rare and tell a state, and so are never gathered."""
    notices: tuple[str, ...] = ()
    """Such as a format that we do not know."""
    unsettled: tuple[int, ...] = ()
    """The pids of agents whose state may change in a moment, with no file written."""
    held_files: tuple[Path, ...] = ()
    """The files that an agent may keep open while it writes. macOS gives no events for them."""


class Finding(NamedTuple):
    """A line of `doctor`."""

    topic: str
    fact: str
    advice: str = ""
    is_fault: bool = False


class Provider(ABC):
    """One home of one tool. An instance belongs to one thread, and may remember what it read.

    No call raises over what is in a file: a bad one is a notice, a problem or as good as absent.
    """

    def __init__(self, home: Path, clock: Clock) -> None:
        self.home, self.clock = home, clock

    @abstractmethod
    def survey(self, changed: Collection[str] | None = None) -> Survey:
        """`changed` has the paths with events since the last call. None means "check all".

        The cost follows what is live, never what is old.
        """

    @abstractmethod
    def open(self, ref: ListRef, reach: int | None = None) -> Source:
        """One of this provider's plans. `reach` limits how far back in a log it is sought."""

    @abstractmethod
    def lists(self) -> Iterable[KnownList]:
        """The lists to offer besides live agents' own. Empty ones are dropped by the caller."""

    @abstractmethod
    def lists_by_id(self, start: str) -> Iterable[KnownList]:
        """Those whose id or alias begins with `start`, in any letter case."""

    @abstractmethod
    def lists_of_project(self, name: str) -> Iterable[KnownList]:
        """For each project so named, in any letter case, its last list that has tasks."""

    def latest_list(self) -> KnownList | None:
        """The list with tasks that was written last, if that is cheap to tell."""
        return None

    def unclaimed_lists(self, since: float) -> Iterable[KnownList]:
        """Lists written since then that an agent may have been given without a file saying so."""
        return ()

    def describe(self, ref: ListRef) -> KnownList | None:
        """What this provider knows of a list that was reached by its path or exact id."""
        return None

    def trace(self, known: KnownList) -> KnownList | None:
        """Whose a list `can_be_given` was last. The first call may search old transcripts."""
        return None

    def findings(self) -> Iterable[Finding]:
        """For `doctor`, besides the survey's agents and notices."""
        return ()

    def transcripts(self) -> Iterable["Transcript"]:
        """Lists every transcript, old ones and subagents' too, without opening any."""
        return ()

    def events(self, transcript: "Transcript", cursor: "Cursor | None") -> Iterator["Batch"]:
        """What `transcript` tells after `cursor`, or with None from its start."""
        return iter(())
