"""Reads the work of a session from its transcripts, whenever it is shown."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from math import inf
from pathlib import Path

from taskpanel.agents import registry
from taskpanel.agents.events import Transcript
from taskpanel.agents.model import Agent, KnownList
from taskpanel.agents.transcripts.live import LiveReader
from taskpanel.agents.transcripts.reading import Reader, Span
from taskpanel.clock import Clock
from taskpanel.errors import Unreadable
from taskpanel.system.git import checkout_of
from taskpanel.work.session import Log, SessionFold, SessionWork

# A file's time may lag behind the clock.
_SLACK_SECONDS = 5.0
_MOST_SEARCHED = 300


class SessionReader:
    """Reads the work of one session and its subagents as it grows. It is not thread-safe."""

    def __init__(self, log: Log, own_checks: Sequence[str], clock: Clock) -> None:
        self.work = SessionWork()
        """The work read so far. It is replaced by a new object only when it has changed."""
        self._log, self._clock, self._fold = log, clock, SessionFold(own_checks)
        self._vendor = registry.make_vendor(log.kind, log.home, clock)
        self._readers: dict[str, Reader] = {}
        self._listed_at = 0.0
        self._has_news = False

    def read(self, has_subagents: bool = False) -> Iterator[None]:
        """Reads what the transcripts have gained, and updates `work`.

        It yields after each batch, so that other jobs can have a turn. `has_subagents` makes it
        look for new subagents' transcripts even if none was seen to start.
        """
        lead = self._log.transcript
        yield from self._read(lead)
        if (fold := self._fold.folds.get(lead.key)) is None:
            return
        if not self._listed_at:
            for earlier in self._vendor.earlier(lead):
                self._fold.earlier.add(earlier.key)
                yield from self._read(earlier)
        if has_subagents or fold.has_delegated or not self._listed_at:
            since, self._listed_at = self._listed_at, self._clock.wall() - _SLACK_SECONDS
            fold.has_delegated = False
            for subagent in self._subagents(lead, since):
                yield from self._read(subagent)
        if self._has_news:
            self._has_news, self.work = False, self._fold.snapshot()

    def _read(self, transcript: Transcript) -> Iterator[None]:
        # The agent's own state tells of a transcript that cannot be read.
        with suppress(FileNotFoundError, Unreadable):
            if transcript.key not in self._readers:
                self._readers[transcript.key] = LiveReader(self._vendor, transcript, Span(), inf)
            for batch in self._readers[transcript.key].read():
                self._has_news |= self._fold.take(self._log._replace(transcript=transcript), batch)
                yield

    def _subagents(self, lead: Transcript, since: float) -> list[Transcript]:
        found, waiting = {lead.key: lead}, [lead]
        with suppress(FileNotFoundError, Unreadable):
            while waiting:
                new = [
                    e for e in self._vendor.subagents(waiting.pop(), since) if e.key not in found
                ]
                found |= {each.key: each for each in new}
                waiting += new
        return list(found.values())[1:]


def read_work(log: Log, own_checks: Sequence[str] = ()) -> SessionWork:
    """Reads a session and its subagents once. `own_checks` are the user's own check commands."""
    reader = SessionReader(log, own_checks, Clock())
    for _ in reader.read():
        pass
    return reader.work


def log_of(agent: Agent) -> Log | None:
    """Returns the transcript that a running agent writes, if it has one."""
    return (
        Log(agent.kind, agent.home, agent.transcript) if agent.home and agent.transcript else None
    )


def find_sessions(start: str, homes: Iterable[tuple[str, Path]]) -> dict[str, Log]:
    """Returns the main transcript of each session whose id begins with `start`, by session id."""
    found = {}
    for kind, home in homes:
        if not home.is_dir():
            continue
        vendor = registry.make_vendor(kind, home, Clock())
        with suppress(FileNotFoundError, Unreadable):
            for transcript in sorted(vendor.find(start), key=lambda each: each.updated):
                info = vendor.info(transcript)
                if not info.is_subagent and info.session.lower().startswith(start.lower()):
                    found[info.session] = Log(kind, home, transcript)
    return found


def latest_session(project: Path, homes: Iterable[tuple[str, Path]]) -> Log | None:
    """Returns the session that last worked in a project. Only recent transcripts are searched."""
    vendors = [registry.make_vendor(kind, home, Clock()) for kind, home in homes if home.is_dir()]
    recent = []
    for vendor in vendors:
        with suppress(FileNotFoundError, Unreadable):
            recent += [(vendor, each) for each in islice(vendor.transcripts(), _MOST_SEARCHED)]
    for vendor, transcript in sorted(recent, key=lambda each: -each[1].updated):
        with suppress(FileNotFoundError, Unreadable):
            info = vendor.info(transcript)
            if info.cwd and not info.is_subagent and checkout_of(info.cwd).project == project:
                return Log(vendor.kind, vendor.home, transcript)
    return None


def log_of_list(known: KnownList, homes: Iterable[tuple[str, Path]]) -> Log | None:
    """Returns the transcript of the session that a list is named after, if there is one."""
    ref = known.ref
    fitting = [
        (kind, home)
        for kind, home in homes
        if kind == ref.kind or (ref.is_writable and registry.TOOLS[kind].writes_ledgers)
    ]
    return find_sessions(ref.name, fitting).get(ref.name) if known.is_generated else None
