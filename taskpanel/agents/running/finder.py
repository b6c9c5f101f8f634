"""Finds the running agents of one vendor's home, from its processes and their sessions."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from taskpanel.agents import registry
from taskpanel.agents.events import Transcript, TranscriptInfo
from taskpanel.agents.model import Agent, Subagent
from taskpanel.agents.running.pairing import START_SLACK, Candidate, Pairing, TerminalPairing
from taskpanel.agents.transcripts.provider import ScanResult
from taskpanel.agents.transcripts.session import Session, build_agent
from taskpanel.agents.transcripts.turn import Status, status_of
from taskpanel.agents.transcripts.vendor import AgentProcess, Vendor
from taskpanel.errors import Unreadable
from taskpanel.system.records import brief
from taskpanel.tasks.source import ListRef

# While an agent writes, events never cease, and reading the process table is costly.
_PROCESS_SECONDS = 1.0
_DEEPEST_SUBAGENT = 3
# A tool that goes on by itself usually begins its next turn within 0.3 s.
_NEXT_TURN_SECONDS = 2.0


class _Loaded(NamedTuple):
    """A session in the process that runs it."""

    session: Session
    info: TranscriptInfo
    process: AgentProcess
    since: float
    """When the process took the session up."""

    @property
    def cwd(self) -> Path:
        return (self.process.held and self.info.cwd) or self.process.process.cwd

    @property
    def candidate(self) -> Candidate:
        """The session as a `Candidate` to pair with terminals.

        Its `created` is the time at which the daemon loaded it.
        """
        turn = self.session.turn
        used = max(self.since, turn.started or turn.last_at or 0.0)
        return Candidate(self.info.session, self.since, used, cwd=self.info.cwd)


class RunningAgents:
    def __init__(self, vendor: Vendor) -> None:
        self._vendor = vendor
        self._processes: list[AgentProcess] = []
        self._next_look = float("-inf")
        self._sessions: dict[str, Session] = {}
        self._followed: dict[str, Session] = {}
        """The sessions that the scan under way has read."""
        self._pairings: dict[Path, Pairing] = defaultdict(Pairing)
        self._terminals = TerminalPairing()
        self._unsettled: list[int] = []
        self._last = ScanResult()

    def scan(self, changed: Collection[str] | None) -> ScanResult:
        """Finds the running agents.

        `changed` has the paths with file events since the last call, or is None to check all.
        """
        vendor = self._vendor
        if changed and not vendor.is_news(changed):
            return self._last
        self._find_processes(changed)
        self._followed, self._unsettled = {}, []
        try:
            paired = list(self._of_paired_sessions(changed))
            agents = [*self._of_held_sessions(paired), *paired]
            self._sessions = self._followed
            said = sorted(set(self._notices()))
        except Unreadable as error:
            # One failed read must not make its agents seem to have gone.
            pids = {each.process.pid for each in self._processes}
            agents = [
                agent._replace(state="unknown", waiting_for=None, request=None, activity=None)
                for agent in self._last.agents
                if agent.pid in pids
            ]
            said = [registry.unreadable_notice(vendor.kind, str(error))]
        files = {each.transcript.path for each in self._sessions.values()}
        files.update(vendor.databases() if self._processes else ())
        folders = {path.parent for path in files}.union(vendor.folders(self._processes))
        self._last = ScanResult(
            tuple({agent.id: agent for agent in agents}.values()),
            tuple(sorted(folders)),
            notices=tuple(said),
            unsettled=tuple(self._unsettled),
            held_files=tuple(sorted(files)),
        )
        return self._last

    def _find_processes(self, changed: Collection[str] | None) -> None:
        now = self._vendor.clock.now()
        # A database's side files begin with its own path.
        known = tuple(str(s.transcript.path) for s in self._sessions.values() if s.turn.last_at)
        if changed and now < self._next_look and all(path.startswith(known) for path in changed):
            return
        self._processes, self._next_look = list(self._vendor.processes()), now + _PROCESS_SECONDS

    def _follow(self, transcript: Transcript) -> Session:
        if transcript.key not in self._followed:
            session = self._sessions.get(transcript.key) or Session(self._vendor, transcript)
            session.read(transcript)
            self._followed[transcript.key] = session
        return self._followed[transcript.key]

    def _notices(self) -> Iterator[str]:
        for session in self._sessions.values():
            if session.problem:
                yield registry.unreadable_notice(self._vendor.kind, session.problem)
            elif session.is_unknown_format:
                yield registry.format_notice(
                    self._vendor.kind, session.info and session.info.version
                )

    def _held_by(self, process: AgentProcess, subagents: bool = False) -> list[_Loaded]:
        kind, found = self._vendor.kind, []
        for transcript, loaded in process.held:
            session, name = self._follow(transcript), transcript.session
            # A held session is an agent even if its transcript cannot be read.
            info = session.info or TranscriptInfo(kind, name, ListRef(name, transcript.path, kind))
            if (session.info or session.problem) and info.is_subagent == subagents:
                found.append(_Loaded(session, info, process, loaded))
        return found

    def _of_held_sessions(self, paired: list[Agent]) -> Iterator[Agent]:
        """Yields an agent for each terminal with a loaded session, then those only a server runs.

        `paired` has the agents already matched by folder. A daemon may hold their sessions too, and
        they are not yielded again.
        """
        kind, processes = self._vendor.kind, self._processes
        served = {e.info.session: e for p in processes if p.is_server for e in self._held_by(p)}
        shared = [e.candidate for e in served.values() if e.process.is_daemon and not _is_of_app(e)]
        owners, doubtful = self._terminals.pair([p for p in processes if p.is_client], shared)
        taken = {agent.id for agent in paired}
        for agent in paired:
            served.pop(agent.session, None)
        for process in (each for each in processes if not each.is_server):
            pid = process.process.pid
            own = self._held_by(process) or [served[key] for key in owners.get(pid, ())]
            if own:
                shown = self._on_screen(own)
                served.pop(shown.info.session, None)
                taken.add(f"{kind}-{pid}")
                yield self._agent(f"{kind}-{pid}", shown, process)
        earlier_ids = {agent.session: agent.id for agent in self._last.agents}
        for key, loaded in served.items():
            is_watched = key in doubtful or _is_of_app(loaded) or not loaded.process.is_daemon
            if loaded.info.cwd and (is_watched or self._is_busy(loaded)):
                # A session that is left to run in the background stays the agent that it was.
                agent_id = earlier_ids.get(key, "")
                agent_id = agent_id if agent_id and agent_id not in taken else f"{kind}-{key}"
                agent = self._agent(agent_id, loaded, loaded.process)._replace(started=loaded.since)
                # The daemon is a child of whichever terminal started first, so its pid would point
                # to the wrong pane.
                is_daemon = loaded.process.is_daemon
                yield agent._replace(pid=None, process_start="") if is_daemon else agent

    def _on_screen(self, own: list[_Loaded]) -> _Loaded:
        # For an instant a new subagent is held and has no file, just like a new conversation.
        if len(own) > 1 and any(map(self._is_busy, own)):
            own = [each for each in own if each.info.cwd] or own
        return max(own, key=lambda each: (each.candidate.updated, each.info.session))

    def _of_paired_sessions(self, changed: Collection[str] | None) -> Iterator[Agent]:
        """Yields agents for the processes with no known session, matched by folder and time."""
        by_folder = defaultdict(list)
        for process in self._processes:
            if not (process.held or process.is_client or process.is_daemon):
                by_folder[process.process.cwd].append(process)
        # A later process in an emptied folder may resume the session that was left there.
        for cwd in self._pairings.keys() - by_folder.keys():
            del self._pairings[cwd]
        for cwd, here in by_folder.items():
            sessions, candidates = {}, []
            for session, updated in self._written_in(cwd, here, changed):
                if (info := session.info) and not info.is_subagent:
                    sessions[info.session] = session, info
                    candidate = Candidate(info.session, info.started, updated, info.is_interactive)
                    candidates.append(candidate)
            for process, candidate, is_guess in self._pairings[cwd].pair(here, candidates):
                loaded = _Loaded(*sessions[candidate.id], process, process.process.started)
                agent = self._agent(f"{self._vendor.kind}-{process.process.pid}", loaded, process)
                yield agent._replace(list_is_guess=is_guess)

    def _written_in(
        self, cwd: Path, here: list[AgentProcess], changed: Collection[str] | None
    ) -> list[tuple[Session, float]]:
        """Returns the sessions that the processes `here` may be running, with times of last use."""
        started = min(each.process.started for each in here)
        found = list(self._vendor.written_in(cwd, started - START_SLACK, changed))
        if not found and len(here) == 1 and here[0].is_resuming:
            old = self._vendor.written_in(cwd, 0.0, changed)
            last = sorted(old, key=lambda each: each.updated)[-1:]
            return [(self._follow(each), started) for each in last]
        sessions = map(self._follow, found)
        return [(each, self._vendor.last_used(each.transcript, each.turn)) for each in sessions]

    def _is_busy(self, loaded: _Loaded) -> bool:
        return not loaded.session.problem and self._own_status(loaded).state != "idle"

    def _own_status(self, loaded: _Loaded) -> Status:
        session, process = loaded.session, loaded.process
        if session.problem or session.is_unknown_format:
            return Status("unknown")
        end, now = session.turn.end, self._vendor.clock.wall()
        if end and end.may_go_on and not end.error and abs(now - end.at) < _NEXT_TURN_SECONDS:
            return Status("working", session.turn.started, is_unsettled=True)
        status = status_of(session.turn, loaded.cwd, loaded.since, process.is_interactive)
        return self._vendor.refine(status, session.turn, process, session.transcript)

    def _status(self, loaded: _Loaded, depth: int = 0) -> tuple[Status, tuple[Subagent, ...]]:
        """Returns a session's status and its subagents.

        If a subagent waits for the user, its lead counts as waiting too.
        """
        status, turn = self._own_status(loaded), loaded.session.turn
        calls = [c for c in turn.open_calls if c.action == "delegate" and status.state != "idle"]
        below = self._subagent_sessions(loaded, calls[0].at if calls else None, depth)
        statuses = [self._status(each, depth + 1)[0] for each in below]
        busy = [pair for pair in zip(below, statuses, strict=True) if pair[1].state != "idle"]
        subagents = []
        # No record ties a call to its subagent until that has ended, but they start in order.
        for call, pair in zip_longest(calls, busy):
            if pair:
                (session, info, _, _), own = pair
                job = brief(info.job or (call.target if call else ""))
                started = session.turn.started or info.started
                subagents.append(Subagent(session.transcript.session, job, started, own.activity))
            else:
                subagents.append(Subagent(call.id, brief(call.target), call.at))
        if busy and status.state == "unknown" and status.request in calls:
            # A call whose subagent runs has been allowed.
            status = Status("working", turn.started, status.activity)
        stops = [
            own for _, own in busy if own.state == "waiting" or (calls and own.state == "unknown")
        ]
        if status.state == "waiting":
            # A pane's title says only that something waits, and the subagent's call says what.
            stops = [own for own in stops if own.state == "waiting" and status.request in calls]
        if stops:
            stop = min(stops, key=lambda each: each.state != "waiting")
            status = stop._replace(activity=status.activity)
        is_unsettled = any(each.is_unsettled for each in (status, *statuses))
        return status._replace(is_unsettled=is_unsettled), tuple(subagents)

    def _subagent_sessions(self, lead: _Loaded, since: float | None, depth: int) -> list[_Loaded]:
        """Returns the sessions of the subagents that `lead` started, the oldest first.

        `since` is the time of the lead's first open call to a subagent, if there is one. `depth` is
        0 unless the lead is itself a subagent.
        """
        found = [] if depth else self._held_by(lead.process, subagents=True)
        found = [each for each in found if each.info.session == lead.info.session]
        if not found and since is not None and depth < _DEEPEST_SUBAGENT:
            sessions = map(self._follow, self._vendor.subagents(lead.session.transcript, since))
            found = [lead._replace(session=each, info=each.info) for each in sessions if each.info]
        return sorted(found, key=lambda each: each.info.started)

    def _agent(self, agent_id: str, loaded: _Loaded, shown_in: AgentProcess) -> Agent:
        """Builds the agent for a session.

        `shown_in` is the process that the user sees, which may be a terminal of the session's
        daemon.
        """
        process = shown_in.process
        if shown_in.is_client:
            loaded = loaded._replace(process=shown_in._replace(held=loaded.process.held))
        status, subagents = self._status(loaded)
        if status.is_unsettled:
            self._unsettled.append(process.pid)
        agent = build_agent(agent_id, self._vendor, loaded.session, loaded.info, status, loaded.cwd)
        return agent._replace(
            pid=process.pid,
            process_start=process.start_ticks,
            started=process.started,
            updated=max(agent.updated, loaded.since if loaded.process.held else 0.0),
            subagents=subagents,
            has_used_list=loaded.session.has_plan,
            is_interactive=shown_in.is_interactive,
        )


def _is_of_app(loaded: _Loaded) -> bool:
    """Whether an editor or a desktop app began the session, so that no terminal need show it."""
    return loaded.info.is_interactive is False and loaded.info.started >= loaded.since
