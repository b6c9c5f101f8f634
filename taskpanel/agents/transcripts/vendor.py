"""The interface that each vendor implements to read its tool's files and processes.

A folder under `vendors/` has a `TOOL` in tool.py and a `VENDOR` in vendor.py. Everything else is
written once, for all vendors.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import ClassVar, NamedTuple

from taskpanel.agents.events import PlanSet, PlanUnreadable, TaskChanged, Transcript, TranscriptInfo
from taskpanel.agents.message_box import MessageBox
from taskpanel.agents.transcripts.provider import Finding
from taskpanel.agents.transcripts.reading import GLANCE_BYTES, LineReader, Reader, Span, Translator
from taskpanel.agents.transcripts.turn import Status, Turn
from taskpanel.clock import Clock
from taskpanel.system.processes import Process
from taskpanel.tasks.source import ListRef, Source

PLAN_EVENTS = (PlanSet, PlanUnreadable, TaskChanged)


class LoadedSession(NamedTuple):
    """A session that a process is proven to have loaded. Its file need not exist yet."""

    transcript: Transcript
    loaded: float


class AgentProcess(NamedTuple):
    """A running process of the tool. Its `process.cwd` is where it was told to work."""

    process: Process
    is_interactive: bool = True
    held: tuple[LoadedSession, ...] = ()
    """The sessions that it has loaded, subagents' too. If empty, one is matched by folder."""
    is_server: bool = False
    """Whether each session that it holds is an agent, as in an editor's server."""
    is_daemon: bool = False
    """Whether it is a server that holds the sessions of terminals, which are other processes."""
    is_client: bool = False
    """Whether it is a terminal whose session a daemon holds."""
    is_resuming: bool = False
    """Whether it was started to take up an old session, which may write nothing."""


class Vendor(ABC):
    """Reads the files in one home folder of one tool. It is not thread-safe."""

    kind: ClassVar[str]
    message_box: ClassVar[MessageBox]
    translator: ClassVar[type[Translator]]
    """The default `reader` gives this each line. A vendor with a database overrides `reader`."""
    keeps_plans: ClassVar[bool] = True
    """If the tool has no plan at all, its old sessions are never searched for one."""
    asks_after_turns: ClassVar[bool] = False
    """Whether a turn's last reply can open a prompt that stands after the turn has ended."""

    def __init__(self, home: Path, clock: Clock) -> None:
        self.home, self.clock = home, clock

    @abstractmethod
    def transcripts(self) -> Iterable[Transcript]:
        """Lists every transcript without opening any, subagents' too, roughly the newest first.

        Most callers take only the first few, so a generator is best.
        """

    @abstractmethod
    def info(self, transcript: Transcript) -> TranscriptInfo:
        """Reads the details of the transcript's session. Raises FileNotFoundError or Unreadable.

        For a loaded session that has no file yet, it returns what it can, with no `cwd`.
        """

    @abstractmethod
    def processes(self) -> Iterable[AgentProcess]:
        """Lists the tool's running processes that use this home."""

    @abstractmethod
    def folders(self, processes: Collection[AgentProcess]) -> Iterable[Path]:
        """Lists the folders to watch for a new agent or session. They need not exist.

        The folders of the live transcripts are watched anyway. No watch is recursive.
        """

    def databases(self) -> Iterable[Path]:
        """Lists the databases in which a running process may begin a session."""
        return ()

    def reader(self, transcript: Transcript, span: Span) -> Reader:
        """Opens a transcript's events. Raises FileNotFoundError or Unreadable."""
        return LineReader(transcript.path, self.translator, self.info(transcript), span)

    def written_in(
        self, cwd: Path, since: float, changed: Collection[str] | None
    ) -> Iterable[Transcript]:
        """Lists the sessions of the folder `cwd` that were written at or after `since`.

        They are matched to processes that have no `held` session. `changed` has the paths with file
        events since the last call, or is None at a poll. Old sessions must not add to the cost.
        """
        return ()

    def last_used(self, transcript: Transcript, turn: Turn) -> float:
        """Says when a process last used the session, for pairing by folder."""
        return transcript.updated

    def earlier(self, transcript: Transcript) -> Iterable[Transcript]:
        """Returns the transcripts that the same session wrote before this one."""
        return ()

    def subagents(self, lead: Transcript, since: float = 0.0) -> Iterable[Transcript]:
        """Lists the transcripts of a session's subagents that were written since then."""
        return ()

    def refine(
        self, status: Status, turn: Turn, process: AgentProcess, transcript: Transcript
    ) -> Status:
        """Returns `status`, corrected by what the transcript lacks, such as a pane's title."""
        return status

    def current_info(self, info: TranscriptInfo, transcript: Transcript) -> TranscriptInfo:
        """Returns `info`, updated with what is kept outside the transcript, such as a name."""
        return info

    def is_news(self, changed: Collection[str]) -> bool:
        """Whether changes to these paths are a reason to look for running agents again.

        Our own reads of a database also raise file events, and those are no reason.
        """
        return True

    def find(self, start: str) -> Iterable[Transcript]:
        """Lists the transcripts whose session id may begin with `start`, in any letter case."""
        start = start.lower()
        return (
            each
            for each in self.transcripts()
            if (known := each.session.lower()) and known[: len(start)] == start[: len(known)]
        )

    def has_plan(self, transcript: Transcript) -> bool:
        """Whether the last `GLANCE_BYTES` have a plan. Raises FileNotFoundError or Unreadable."""
        if not self.keeps_plans:
            return False
        batches = self.reader(transcript, Span(tail=GLANCE_BYTES, is_plan_only=True)).read()
        return any(isinstance(event, PLAN_EVENTS) for batch in batches for event in batch.events)

    def transcript_of(self, ref: ListRef) -> Transcript | None:
        """Returns the transcript that holds one of this vendor's plans, wherever it is now."""
        if found := file_transcript(f"{self.kind}:{ref.name}", ref.path, ref.name):
            return found
        return next((each for each in self.find(ref.name) if each.session == ref.name), None)

    def open_plan(self, ref: ListRef) -> Source | None:
        """Opens a plan that is kept outside the transcript.

        Returns None if the plan is to be built from the transcript's events.
        """
        return None

    def findings(self) -> Iterable[Finding]:
        """Returns the lines of `taskpanel doctor` that are particular to this tool."""
        return ()


def file_transcript(
    key: str, path: Path | str, session: str = "", cwd: Path | None = None
) -> Transcript | None:
    """Describes a transcript that is one file, or returns None if there is no such file."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return Transcript(key, Path(path), stamp, status.st_size, status.st_mtime, session, cwd)
