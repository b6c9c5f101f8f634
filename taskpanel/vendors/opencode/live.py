"""The live agents of one home."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path

from taskpanel.agents.model import Agent
from taskpanel.agents.pairing import START_SLACK, Candidate, Pair, Pairing
from taskpanel.agents.recent_files import RecentFiles
from taskpanel.agents.vendor import AgentProcess
from taskpanel.clock import Clock
from taskpanel.system.git import checkout_of
from taskpanel.vendors.opencode import asking, runners
from taskpanel.vendors.opencode.storage import Storage
from taskpanel.vendors.opencode.store import Session, Store, known_list
from taskpanel.vendors.opencode.tool import KIND
from taskpanel.vendors.opencode.turn import TurnReader


class LiveAgents:
    def __init__(self, home: Path, clock: Clock) -> None:
        self._home, self._clock = home, clock
        self._pairings: dict[tuple[Path, Path], Pairing] = defaultdict(Pairing)
        self._recent: dict[Path, RecentFiles] = {}

    def in_database(self, path: Path, found: Sequence[AgentProcess]) -> list[Agent]:
        from taskpanel.vendors.opencode.database import opened

        agents: list[Agent] = []
        with opened(path) as database:
            for cwd, here in _by_folder(found).items():
                sessions = database.sessions_in(cwd, _earliest(here))
                if not sessions and len(here) == 1 and runners.continues_last(here[0]):
                    # Taking up the folder's last session writes nothing.
                    last = sorted(database.sessions_in(cwd, 0), key=lambda each: each.updated)[-1:]
                    sessions = [each._replace(updated=here[0].process.started) for each in last]
                agents += self._agents(database, self._pairings[path, cwd], here, sessions)
        return agents

    def in_storage(
        self, storage: Storage, found: Sequence[AgentProcess], changed: Collection[str] | None
    ) -> list[Agent]:
        self._recent = {
            folder: self._recent.get(folder) or RecentFiles(folder, self._clock)
            for folder in storage.project_folders()
        }
        paths = [
            folder / name
            for folder, recent in self._recent.items()
            for name in recent.since(_earliest(found), changed)
        ]
        sessions = [each for each in storage.read_sessions(paths) if not each.parent]
        agents: list[Agent] = []
        for cwd, here in _by_folder(found).items():
            own = [each for each in sessions if each.directory == cwd]
            agents += self._agents(storage, self._pairings[storage.folder, cwd], here, own)
        return agents

    def _agents(
        self, store: Store, pairing: Pairing, here: list[AgentProcess], written: list[Session]
    ) -> Iterator[Agent]:
        named = (store.session(key) for key in filter(None, map(runners.named_session, here)))
        sessions = {each.id: each for each in (*written, *filter(None, named))}
        spans = [Candidate(s.id, s.created, s.updated, s.is_interactive) for s in sessions.values()]
        for pair in pairing.pair(here, spans):
            yield self._agent(store, pair, sessions[pair.session.id])

    def _agent(self, store: Store, pair: Pair, session: Session) -> Agent:
        process, is_interactive = pair.agent.process, pair.agent.is_interactive
        # With nobody to ask, it refuses by itself.
        asked = partial(asking.has_asked, self._home) if is_interactive else lambda *_: False
        turn = TurnReader(store, process.cwd, process.started, asked).turn(session.id)
        checkout = checkout_of(process.cwd)
        branch = checkout.branch()
        return Agent(
            f"{KIND}-{process.pid}",
            KIND,
            process.cwd,
            checkout.project,
            known_list(store, session)._replace(branch=branch),
            session=session.id,
            name=session.title,
            branch=branch,
            pid=process.pid,
            process_start=process.start_ticks,
            started=process.started,
            updated=session.updated,
            state=turn.state,
            since=turn.since,
            waiting_for=turn.waiting_for,
            activity=turn.activity,
            error=turn.error,
            turn_started=turn.started,
            subagents=turn.subagents,
            has_used_list=store.has_plan(session.id),
            list_is_guess=pair.is_guess,
            is_interactive=is_interactive,
        )


def _earliest(found: Sequence[AgentProcess]) -> float:
    return min(runner.process.started for runner in found) - START_SLACK


def _by_folder(found: Sequence[AgentProcess]) -> dict[Path, list[AgentProcess]]:
    by_folder = defaultdict(list)
    for runner in found:
        by_folder[runner.process.cwd].append(runner)
    return by_folder
