"""Codex's provider."""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from taskpanel.agents.model import KnownList
from taskpanel.agents.provider import Finding, Provider, Survey
from taskpanel.clock import Clock
from taskpanel.errors import Unreadable
from taskpanel.tasks.source import ListRef, Source
from taskpanel.text import short_path
from taskpanel.vendors.codex import catalog
from taskpanel.vendors.codex.holders import LOCKS
from taskpanel.vendors.codex.plan import RolloutPlan
from taskpanel.vendors.codex.rollouts import all_rollouts, day_folder, read_header
from taskpanel.vendors.codex.roster import Roster
from taskpanel.vendors.codex.tool import KIND

if TYPE_CHECKING:
    from taskpanel.agents.events import Batch, Cursor, Transcript

_SEARCHED_FOR_LATEST = 3
# Tomorrow's folder is watched from this long before midnight.
_EVE_SECONDS = 60


class CodexProvider(Provider):
    def __init__(self, home: Path, clock: Clock) -> None:
        super().__init__(home, clock)
        self._roster = Roster(home)

    def survey(self, changed: Collection[str] | None = None) -> Survey:
        now = self.clock.wall()
        self._roster.read(changed)
        threads = self._roster.threads.values()
        # Not the home itself, where Codex's databases change all the time.
        folders = {self.home / LOCKS, *(thread.path.parent for thread in threads)}
        folders |= {day_folder(self.home, at) for at in (now, now + _EVE_SECONDS)}
        notices = {thread.notice for thread in threads if thread.notice}
        agents = tuple(self._roster.agents(now))
        return Survey(agents, tuple(sorted(folders)), notices=tuple(sorted(notices)))

    def open(self, ref: ListRef, reach: int | None = None) -> Source:
        return RolloutPlan(self.home, ref, reach)

    def lists(self) -> Iterable[KnownList]:
        return catalog.recent(self.home, catalog.OFFERED)

    def lists_by_id(self, start: str) -> Iterable[KnownList]:
        return catalog.by_id(self.home, start)

    def lists_of_project(self, name: str) -> Iterable[KnownList]:
        return catalog.of_project(self.home, name)

    def latest_list(self) -> KnownList | None:
        found = catalog.recent(self.home, _SEARCHED_FOR_LATEST)
        return max(found, key=lambda each: each.updated, default=None)

    def describe(self, ref: ListRef) -> KnownList | None:
        return catalog.describe(self.home, ref.path) if ref.kind == KIND else None

    def findings(self) -> Iterator[Finding]:
        for path in map(Path, islice(all_rollouts(self.home), 1)):
            try:
                if (header := read_header(path)) and header.version:
                    yield Finding(KIND, f"the latest session is of version {header.version}")
            except (FileNotFoundError, Unreadable) as error:
                # That of a live thread is among the survey's notices.
                if all(thread.path != path for thread in self._roster.threads.values()):
                    advice = "A newer taskpanel may know it."
                    yield Finding("format", f"{short_path(path)}: {error}", advice, True)

    def transcripts(self) -> Iterable["Transcript"]:
        from taskpanel.vendors.codex.journal import transcripts

        return transcripts(self.home)

    def events(self, transcript: "Transcript", cursor: "Cursor | None") -> Iterator["Batch"]:
        from taskpanel.vendors.codex.journal import journal

        return journal(self.home, transcript.path, cursor)


PROVIDER = CodexProvider
