"""Keeps the shown sessions' edits, commands and checks up to date, on the store's worker."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path

from taskpanel.agents.lists.choice import Choice
from taskpanel.agents.model import Agent
from taskpanel.history.archive import History
from taskpanel.operations.state.claims import Claim, Claims, with_claimed_task
from taskpanel.settings.model import Settings
from taskpanel.store.store import Store
from taskpanel.store.view import Claimed, View
from taskpanel.system.git import checkout_of
from taskpanel.tasks.source import ListRef
from taskpanel.tasks.table import TaskTable
from taskpanel.work.changes import with_shared_files
from taskpanel.work.reading import WorkReader, WorkReaders, log_of, log_of_list
from taskpanel.work.session import Log, SessionWork

_LONGEST_NAME = 36


class _Followed:
    """Keeps one session's `work` up to date, by short jobs on the store's one worker."""

    def __init__(self, store: Store, readers: WorkReaders, find: Callable[[], Log | None]) -> None:
        self.work: SessionWork | None = None
        self._store, self._readers, self._find = store, readers, find
        self._reader: WorkReader | None = None
        self._reading: Iterator[None] | None = None
        self._version: object = ()
        self._read_for: object = ()
        self._is_broken = False

    def step(self, version: object) -> None:
        """Starts a read if `version` is new. It is any value that changes as the session grows."""
        if version != self._version and not self._is_broken:
            self._version = version
            self._store.worker.submit(self._advance)

    def _advance(self) -> None:
        """Reads one batch, and leaves the rest to a later job so that others get their turn."""
        if self._reading is None and self._read_for != self._version:
            self._read_for, self._reading = self._version, self._read()
        if self._reading:
            if next(self._reading, True):
                self._reading = None
            self._store.worker.submit(self._advance)

    def _read(self) -> Iterator[None]:
        try:
            if self._reader is None and (log := self._find()):
                self._reader = self._readers.reader(log)
            if reader := self._reader:
                for _ in chain(reader.read(), [None]):
                    # Most reads find nothing, and a wake makes the store step every list.
                    if reader.work.log and reader.work is not self.work:
                        self.work = reader.work
                        self._store.wake()
                    yield
        except Exception:
            # Formats change without warning, and the list must stay on show without its evidence.
            logging.getLogger("taskpanel").exception("a session cannot be read")
            self.work, self._is_broken = None, True
            self._store.wake()


class WorkFeed:
    """Reads the shown sessions' edits, commands and checks. Only the store's thread may use it."""

    def __init__(self, store: Store, settings: Settings, history: History | None) -> None:
        self._store = store
        self._readers = WorkReaders(settings, (), history, store.clock, settings.import_history)
        self._follow = partial(_Followed, store, self._readers)
        self._claims = Claims()
        self._followed: dict[object, _Followed] = {}
        self._before: dict[object, _Followed] = {}
        self._marked: tuple[object, dict[str, SessionWork]] = (None, {})
        self._of_list: tuple[object, list[_Followed]] = (None, [])

    def claimed_lists(self, agents: Sequence[Agent]) -> set[ListRef]:
        """Returns the lists in which these agents have claimed tasks."""
        return {claim.ref for claim in self._claims.all() if any(map(claim.is_of, agents))}

    def added_to(self, view: View, scans: int, *, all_agents: bool) -> View:
        """Starts reading the sessions that changed, and returns the view with the work read so far.

        `scans` counts the times that the agents were reread. Without `all_agents`, only the
        sessions that have the chosen list or a claim in it are read.
        """
        self._before, self._followed = self._followed, {}
        claims, choice = self._claims.all(), view.choice
        on_show = [claim for claim in claims if _is_on_show(claim, view)]
        self._readers.running = [e.agent for e in view.agents if e.agent.state != "gone"]
        # Anyone may change a running agent's files, so their times are read at each poll.
        poll = self._store.clock.now() // self._store.timing.poll
        by_agent: dict[str, _Followed] = {}
        for agent, *_ in view.agents:
            is_wanted = all_agents or any(claim.is_of(agent) for claim in on_show)
            # An agent in the same checkout may have changed the same files.
            is_chosen = any(_top_of(agent.cwd) == _top_of(each.cwd) for each in choice.agents)
            if (is_wanted or is_chosen) and (log := log_of(agent)):
                # A subagent's writes change nothing of its lead, so any scan may mean new work.
                scan = scans if agent.subagents or agent.list.members else None
                version = log.transcript.stamp, agent.updated, agent.state, scan, poll
                by_agent[agent.id] = self._session_for(log, version)

        # The session of a running claimant is followed already. Any other is read once.
        claimed = {}
        for claim in on_show:
            session = self._session_for(Log(claim.kind, Path(claim.home), claim.transcript), "gone")
            claimed[claim.task_id] = Claimed(claim, session.work)

        def table_of(ref: ListRef) -> TaskTable:
            return view.lists[ref].table if ref in view.lists else TaskTable()

        work = {agent_id: each.work for agent_id, each in by_agent.items() if each.work}
        marked = self._with_shared_files(work)
        by_session = {id(work[key]): each for key, each in marked.items()}
        sessions = (each.work for each in self._sessions_of(choice, by_agent) if each.work)
        return replace(
            view,
            agents=tuple(with_claimed_task(each, claims, table_of) for each in view.agents),
            work=marked,
            sessions=tuple(by_session.get(id(each), each) for each in sessions),
            claimed=claimed,
        )

    def _with_shared_files(self, work: dict[str, SessionWork]) -> dict[str, SessionWork]:
        """Marks the shared files, and gives the same objects again while nothing has changed."""
        running = self._readers.running
        names = {each.id: _name_of(each, work[each.id]) for each in running if each.id in work}
        if (work, names) != self._marked[0]:
            self._marked = (work, names), with_shared_files(work, running, lambda a: names[a.id])
        return self._marked[1]

    def _session_for(self, log: Log, version: object) -> _Followed:
        key = log.transcript.key, log.transcript.path
        if key not in self._followed:
            self._followed[key] = self._before.get(key) or self._follow(lambda: log)
            self._followed[key].step(version)
        return self._followed[key]

    def _sessions_of(self, choice: Choice, by_agent: Mapping[str, _Followed]) -> list[_Followed]:
        """Returns the sessions whose work is shown with the chosen list.

        The session of an agent that has ended stays for as long as its list is shown.
        """
        ref, earlier = self._of_list
        found = [by_agent[agent.id] for agent in choice.agents if agent.id in by_agent]
        if choice.list and not choice.agents:
            find = partial(log_of_list, choice.list, self._readers.settings)
            found = earlier if ref == choice.ref else [self._follow(find)]
            for each in found:
                each.step(choice.list.updated)
        self._of_list = choice.ref, found
        return found


@lru_cache(maxsize=256)
def _top_of(folder: Path) -> Path:
    return checkout_of(folder).top


def _name_of(agent: Agent, session: SessionWork) -> str:
    """Names an agent as its row does. A prompt is private, so the name is for the screen only."""
    prompt = session.turns[0].prompt.partition("\n")[0] if session.turns else ""
    return agent.topic or prompt[:_LONGEST_NAME] or agent.kind


def _is_on_show(claim: Claim, view: View) -> bool:
    ref, entry = view.choice.ref, view.snapshot.table.get(claim.task_id)
    return bool(ref and entry and claim.folder == str(ref.path) and claim.holds_for(entry.task))
