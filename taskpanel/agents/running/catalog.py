"""The provider that vendors share by default. It finds running agents and old sessions' plans."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path

from taskpanel.agents import registry
from taskpanel.agents.events import Batch, Cursor, Transcript
from taskpanel.agents.model import KnownList
from taskpanel.agents.running.finder import RunningAgents
from taskpanel.agents.transcripts.plans import TranscriptPlan
from taskpanel.agents.transcripts.provider import Finding, Provider, ScanResult
from taskpanel.agents.transcripts.reading import Span
from taskpanel.agents.transcripts.session import known_list
from taskpanel.agents.transcripts.vendor import Vendor
from taskpanel.errors import Unreadable
from taskpanel.system.git import checkout_of
from taskpanel.tasks.source import ListRef, Source
from taskpanel.text import folded

# Only opening a transcript tells whose it is and whether it has a plan, so each search is bounded.
OFFERED = 20
SEARCHED_FOR_PROJECT = 300
_SEARCHED_FOR_LATEST = 3
_SHORTEST_ID = 4


class VendorProvider(Provider):
    def __init__(self, vendor: Vendor) -> None:
        super().__init__(vendor.home, vendor.clock)
        self.vendor = vendor
        self._running = RunningAgents(vendor)
        self._notices: tuple[str, ...] = ()

    def scan(self, changed: Collection[str] | None = None) -> ScanResult:
        scan = self._running.scan(changed)
        self._notices = scan.notices
        return scan

    def open(self, ref: ListRef, reach: int | None = None) -> Source:
        # The source may be read on another thread, so it gets a vendor of its own.
        vendor = type(self.vendor)(self.home, self.clock)
        return vendor.open_plan(ref) or TranscriptPlan(vendor, ref, reach)

    def lists(self) -> Iterable[KnownList]:
        return self._with_plans(self._searched(OFFERED))

    def lists_by_id(self, start: str) -> Iterable[KnownList]:
        found = self.vendor.find(start) if len(start) >= _SHORTEST_ID else ()
        by_age = sorted(found, key=lambda each: each.updated)
        known = {each.ref.name: each for each in filter(None, map(self._describe, by_age))}
        return [each for name, each in known.items() if name.lower().startswith(start.lower())]

    def lists_of_project(self, name: str) -> Iterable[KnownList]:
        project_of = cache(lambda cwd: checkout_of(cwd).project)
        by_project: dict[Path, list[Transcript]] = {}
        for transcript in self._searched(SEARCHED_FOR_PROJECT):
            with suppress(FileNotFoundError, Unreadable):
                cwd = transcript.cwd or self.vendor.info(transcript).cwd
                if cwd and folded(project_of(cwd).name) == folded(name):
                    by_project.setdefault(project_of(cwd), []).append(transcript)
        for transcripts in by_project.values():
            yield from islice(self._with_plans(transcripts[:OFFERED]), 1)

    def latest_list(self) -> KnownList | None:
        return next(self._with_plans(self._searched(_SEARCHED_FOR_LATEST)), None)

    def describe(self, ref: ListRef) -> KnownList | None:
        transcript = self.vendor.transcript_of(ref) if ref.kind == self.vendor.kind else None
        return self._describe(transcript) if transcript else None

    def findings(self) -> Iterator[Finding]:
        kind = self.vendor.kind
        for transcript in self._newest(1):
            try:
                if version := self.vendor.info(transcript).version:
                    yield Finding(kind, f"the latest session is of version {version}")
            except FileNotFoundError:
                continue
            except Unreadable as error:
                # The scan has already told of a live transcript that cannot be read.
                if not self._notices:
                    fact = registry.unreadable_notice(kind, str(error))
                    yield Finding("format", fact, "A newer taskpanel may know it.", True)
        yield from (each for each in self.vendor.findings() if each.fact not in self._notices)

    def transcripts(self) -> Iterable[Transcript]:
        # The oldest come first, so that a fork is read after its original.
        return sorted(self.vendor.transcripts(), key=lambda each: each.updated)

    def events(self, transcript: Transcript, cursor: Cursor | None) -> Iterator[Batch]:
        with suppress(FileNotFoundError):
            yield from self.vendor.reader(transcript, Span(cursor)).read()

    def _newest(self, count: int) -> list[Transcript]:
        found = islice(self.vendor.transcripts(), max(count, OFFERED))
        return sorted(found, key=lambda each: each.updated, reverse=True)[:count]

    def _searched(self, count: int) -> list[Transcript]:
        """Returns the newest `count` transcripts, or none if the tool never keeps a plan."""
        return self._newest(count) if self.vendor.keeps_plans else []

    def _describe(self, transcript: Transcript) -> KnownList | None:
        with suppress(FileNotFoundError, Unreadable):
            info = self.vendor.current_info(self.vendor.info(transcript), transcript)
            if not info.is_subagent:
                return known_list(info, transcript.updated)
        return None

    def _with_plans(self, transcripts: Iterable[Transcript]) -> Iterator[KnownList]:
        """Yields the plan of each session that has one.

        If a session has several transcripts, as after a rewind, only the first one given is used.
        """
        seen = set()
        for transcript in transcripts:
            with suppress(FileNotFoundError, Unreadable):
                if (known := self._describe(transcript)) and known.ref.name not in seen:
                    seen.add(known.ref.name)
                    if self.vendor.has_plan(transcript):
                        yield known


PROVIDER = VendorProvider
