"""Gemini CLI's provider."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from taskpanel.agents.logs import GLANCE_BYTES
from taskpanel.agents.model import KnownList
from taskpanel.agents.provider import Finding, Provider, Survey
from taskpanel.agents.vendor import AgentProcess
from taskpanel.clock import Clock
from taskpanel.errors import Unreadable
from taskpanel.system.files import modified_at
from taskpanel.system.git import checkout_of
from taskpanel.tasks.source import ListRef, Source
from taskpanel.text import folded
from taskpanel.vendors.gemini import chat, places
from taskpanel.vendors.gemini.runners import find_runners

if TYPE_CHECKING:
    from taskpanel.agents.events import Batch, Cursor, Transcript
    from taskpanel.vendors.gemini.shelf import LiveShelf

# Only reading a chat tells whether it has a plan, so no search goes through more than these.
RECENT_CHATS = 20
_CHATS_AT_A_GLANCE = 3


class GeminiProvider(Provider):
    def __init__(self, home: Path, clock: Clock) -> None:
        super().__init__(home, clock)
        self._live: dict[Path, tuple[LiveShelf, list[AgentProcess]]] = {}
        self._notices: tuple[str, ...] = ()

    def survey(self, changed: Collection[str] | None = None) -> Survey:
        # Each start of the program locks projects.json, and each session begins a file.
        if changed is None or not all(map(self._is_followed, changed)):
            self._find_processes()
        surveys = [shelf.survey(runners, changed) for shelf, runners in self._live.values()]
        self._notices = tuple(sorted({text for each in surveys for text in each.notices})[:1])
        return Survey(
            tuple(agent for each in surveys for agent in each.agents),
            (self.home, *(folder for each in surveys for folder in each.folders)),
            notices=self._notices,
            unsettled=tuple(pid for each in surveys for pid in each.unsettled),
        )

    def _is_followed(self, path: str) -> bool:
        return any(shelf.follows(os.path.basename(path)) for shelf, _ in self._live.values())

    def _find_processes(self) -> None:
        by_shelf = defaultdict(list)
        for runner in find_runners():
            by_shelf[places.shelf_of(self.home, runner.process.cwd)].append(runner)
        self._live = {path: (self._shelf(path), runners) for path, runners in by_shelf.items()}

    def _shelf(self, path: Path) -> "LiveShelf":
        # A status line loads this provider every second, mostly to find no process.
        from taskpanel.vendors.gemini.shelf import LiveShelf

        return self._live[path][0] if path in self._live else LiveShelf(path, self.clock)

    def open(self, ref: ListRef, reach: int | None = None) -> Source:
        from taskpanel.vendors.gemini.todos import TodoSource
        from taskpanel.vendors.gemini.tracker import TrackerSource

        is_tracker = ref.path.name == places.TRACKER
        return TrackerSource(ref.path, reach) if is_tracker else TodoSource(ref.path, reach)

    def lists(self) -> Iterable[KnownList]:
        return _known(_newest_chats(places.shelves(self.home), RECENT_CHATS))

    def lists_by_id(self, start: str) -> Iterable[KnownList]:
        chats = [
            shelf / places.CHATS / name
            for shelf in places.shelves(self.home)
            for name in places.chat_names(shelf, start)
        ]
        found = {each.ref.name: each for each in _known(sorted(chats, key=modified_at))}
        return [each for name, each in found.items() if name.lower().startswith(start.lower())]

    def lists_of_project(self, name: str) -> Iterable[KnownList]:
        by_project = defaultdict(list)
        for folder, shelf in places.registered_shelves(self.home).items():
            if folded((project := checkout_of(Path(folder)).project).name) == folded(name):
                by_project[project].append(shelf)
        for shelves in by_project.values():
            yield from islice(self._with_tasks(_newest_chats(shelves, RECENT_CHATS)), 1)

    def latest_list(self) -> KnownList | None:
        chats = _newest_chats(places.shelves(self.home), _CHATS_AT_A_GLANCE)
        return next(self._with_tasks(chats), None)

    def describe(self, ref: ListRef) -> KnownList | None:
        found = self.lists_by_id(ref.name) if ref.kind == places.KIND else ()
        return next((each for each in found if each.ref.name == ref.name), None)

    def _with_tasks(self, chats: list[Path]) -> Iterator[KnownList]:
        for known in _known(chats):
            source = self.open(known.ref, GLANCE_BYTES)
            if source.read(source.names()).seen:
                yield known

    def findings(self) -> Iterable[Finding]:
        for path in _newest_chats(places.shelves(self.home), 1):
            try:
                chat.read_header(path)
            except FileNotFoundError:
                continue
            except Unreadable as error:
                if not self._notices:
                    yield Finding("format", chat.notice(error), is_fault=True)

    def transcripts(self) -> Iterable["Transcript"]:
        from taskpanel.vendors.gemini import journal

        return journal.transcripts(self.home)

    def events(self, transcript: "Transcript", cursor: "Cursor | None") -> Iterator["Batch"]:
        from taskpanel.vendors.gemini import journal

        return journal.passages(transcript, cursor)


def _newest_chats(shelves: Iterable[Path], count: int) -> list[Path]:
    """Of each shelf's last begun, those last written. A name holds the time of its beginning."""
    chats = [
        os.path.join(shelf, places.CHATS, name)
        for shelf in shelves
        for name in places.chat_names(shelf)[-count:]
    ]
    return list(map(Path, sorted(chats, key=modified_at, reverse=True)[:count]))


def _known(chats: Iterable[Path]) -> Iterator[KnownList]:
    for path in chats:
        with suppress(FileNotFoundError, Unreadable):
            if not (header := chat.read_header(path)).is_subagent:
                shelf = path.parent.parent
                ref, cwd = places.list_ref(header.session, path, shelf), places.folder_of(shelf)
                project = cwd and checkout_of(cwd).project
                yield KnownList(ref, modified_at(path), project=project, is_generated=True)


PROVIDER = GeminiProvider
