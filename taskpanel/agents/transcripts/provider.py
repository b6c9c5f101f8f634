"""Describes a coding tool, and the provider through which its agents and lists are found."""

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
    """The few facts about a tool that are loaded even where it is not installed."""

    title: str
    homes: Callable[[Settings], list[Path]]
    """Returns the folders where its files would be. Its provider loads once one exists."""
    plan_switch: str | None = None
    """The setting that makes the tool keep a plan, if it keeps none by default."""
    prepare: Callable[[Launch], Launch] = lambda launch: launch
    """Adjusts what `beside` launches so that this tool keeps a plan. It gets any tool's command."""
    writes_ledgers: bool = False
    session_variable: str = ""
    """The variable that holds the session's id in the commands that the agent runs."""
    command_variable: str = ""
    """A variable that is set in every command that the agent runs."""
    checked_version: str = ""
    """The tool's newest release that our tests' recordings were made with."""
    provider: str = ""
    """The name of the module with its own `PROVIDER`, or empty if it uses the shared one."""


class ScanResult(NamedTuple):
    agents: tuple[Agent, ...] = ()
    """The agents that are running."""
    folders: tuple[Path, ...] = ()
    """The folders to watch for changes. They need not exist, and no watch is recursive."""
    urgent: tuple[Path, ...] = ()
    """The folders whose changes are read at once, because they are rare and tell a state."""
    notices: tuple[str, ...] = ()
    """Warnings for the user, such as of a format that we do not know."""
    unsettled: tuple[int, ...] = ()
    """The pids of agents whose state may change in a moment, with no file written."""
    held_files: tuple[Path, ...] = ()
    """The files that an agent may keep open while it writes. macOS gives no events for them."""


class Finding(NamedTuple):
    """One line of the report that `taskpanel doctor` prints."""

    topic: str
    fact: str
    advice: str = ""
    is_fault: bool = False


class Provider(ABC):
    """Finds the agents and lists in one home folder of one tool. It is not thread-safe.

    A bad file never makes a call raise. It is reported as a notice or a problem, or skipped.
    """

    def __init__(self, home: Path, clock: Clock) -> None:
        self.home, self.clock = home, clock

    @abstractmethod
    def scan(self, changed: Collection[str] | None = None) -> ScanResult:
        """Finds the running agents. `changed` has the paths with events, or is None to check all.

        The cost must not grow with the number of old sessions.
        """

    def skim(self) -> ScanResult:
        """Makes a first scan that may leave transcripts unread, and so the states incomplete.

        An agent is completed by a later scan that names its transcript as changed.
        """
        return self.scan()

    @abstractmethod
    def open(self, ref: ListRef, reach: int | None = None) -> Source:
        """Opens one of this provider's plans. `reach` is how many bytes back to search for it."""

    @abstractmethod
    def lists(self) -> Iterable[KnownList]:
        """Returns the lists for the picker, besides those of running agents. Some may be empty."""

    @abstractmethod
    def lists_by_id(self, start: str) -> Iterable[KnownList]:
        """Returns the lists whose id or alias begins with `start`, in any letter case."""

    @abstractmethod
    def lists_of_project(self, name: str) -> Iterable[KnownList]:
        """Returns the newest list with tasks of each project called `name`, in any letter case."""

    def latest_list(self) -> KnownList | None:
        """Returns the list with tasks that was written last, if that is cheap to find."""
        return None

    def unclaimed_lists(self, since: float) -> Iterable[KnownList]:
        """Returns the lists written since then that an agent's environment variable may name."""
        return ()

    def describe(self, ref: ListRef) -> KnownList | None:
        """Returns what this provider knows of a list that was named by its path or exact id."""
        return None

    def trace(self, known: KnownList) -> KnownList | None:
        """Returns `known` with the agent and project that old transcripts show for it, or None."""
        return None

    def findings(self) -> Iterable[Finding]:
        """Returns further lines for `doctor`, besides the scan's agents and notices."""
        return ()

    def transcripts(self) -> Iterable["Transcript"]:
        """Lists every transcript, old ones and subagents' too, without opening any."""
        return ()

    def events(self, transcript: "Transcript", cursor: "Cursor | None") -> Iterator["Batch"]:
        """Yields the transcript's events after `cursor`, or with None, from its start."""
        return iter(())
