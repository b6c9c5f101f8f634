"""Finds the running agents of one vendor's home, from its processes and their sessions."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Set
from functools import lru_cache
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from taskpanel.agents import registry
from taskpanel.agents.events import Transcript, TranscriptInfo
from taskpanel.agents.model import QUIET_SECONDS, Agent, Subagent
from taskpanel.agents.running.pairing import START_SLACK, Candidate, Pairing, TerminalPairing
from taskpanel.agents.transcripts.live import LiveTranscript
from taskpanel.agents.transcripts.turn import Status, request_of, status_of
from taskpanel.agents.transcripts.vendor import AgentProcess, RunningSession, Vendor, known_list
from taskpanel.errors import Unreadable
from taskpanel.system.git import checkout_of
from taskpanel.system.processes import ancestors, is_running
from taskpanel.system.records import brief
from taskpanel.tasks.source import ListRef

# While an agent writes, file events are constant, and reading the process table is costly.
_PROCESS_SECONDS = 1.0
_DEEPEST_SUBAGENT = 3
# A tool that goes on by itself usually begins its next turn within 0.3 s.
_NEXT_TURN_SECONDS = 2.0


class ScanResult(NamedTuple):
    agents: tuple[Agent, ...] = ()
    folders: Set[Path] = frozenset()
    """The folders to watch for changes. They need not exist, and no watch is recursive."""
    notices: tuple[str, ...] = ()
    """Warnings for the user, such as about a format that we do not know."""
    unsettled: tuple[int, ...] = ()
    """The pids of agents whose state may change in a moment, with no file written."""
    held_files: Set[Path] = frozenset()
    """The files that an agent may keep open while it writes. macOS gives no events for them."""


class _BuiltAgent(NamedTuple):
    """An agent, with all that it was built from."""

    agent: Agent
    process: AgentProcess
    sessions: dict[str, LiveTranscript]
    """The sessions of the agent and of its subagents, by their paths."""


class RunningAgents:
    def __init__(self, vendor: Vendor) -> None:
        self.vendor = vendor
        self._processes: list[AgentProcess] = []
        self._next_listing = float("-inf")
        self._sessions: dict[str, LiveTranscript] = {}
        self._followed: dict[str, LiveTranscript] = {}
        """The sessions that the scan under way has read, by their keys."""
        self._built: dict[str, _BuiltAgent] = {}
        self._pairings: dict[Path, Pairing] = defaultdict(Pairing)
        self._quiet: dict[tuple[str, str], Candidate] = {}
        """What pairing needs of each quiet session, by its transcript's key and stamp."""
        self._terminals = TerminalPairing()
        self._unsettled: list[int] = []
        self.last = ScanResult()

    def scan(self, changed: Collection[str] | None = None) -> ScanResult:
        """Finds the running agents. The cost does not grow with the number of old sessions.

        `changed` has the paths with file events since the last call, or is None to check all.
        """
        vendor = self.vendor
        if changed and not vendor.needs_scan(changed):
            return self.last
        self._followed, self._unsettled = {}, []
        try:
            self._find_processes(changed)
            paired = list(self._paired_agents(changed))
            agents = [*self._held_agents(paired, self._unchanged(changed)), *paired]
            self._sessions = self._followed
            notices = sorted({self._notice(e) for e in self._sessions.values() if e.is_unreadable})
        except Exception as error:
            # Formats change without warning. That must not stop the panel, nor make the agents seem
            # to have gone. The text of an unexpected error could quote a transcript.
            alive = (a for a in self.last.agents if not a.pid or is_running(a.pid, a.process_start))
            agents = [each.in_unknown_state() for each in alive]
            reason = str(error) if isinstance(error, Unreadable) else type(error).__name__
            notices = [registry.unreadable_notice(vendor.kind, reason)]
        files = {each.transcript.path for each in self._sessions.values()}
        files.update(vendor.databases() if self._processes else ())
        folders = {*vendor.folders(self._processes), *(path.parent for path in files)}
        folders.update(each.folder for each in vendor.recent.values())
        # Only Claude Code has a `reports_folder`, and it closes its transcript after each write.
        held = set() if vendor.reports_folder else files
        unique = tuple({agent.id: agent for agent in agents}.values())
        self.last = ScanResult(unique, folders, tuple(notices), tuple(self._unsettled), held)
        return self.last

    def _notice(self, session: LiveTranscript) -> str:
        if session.problem:
            return registry.unreadable_notice(self.vendor.kind, session.problem)
        return registry.format_notice(self.vendor.kind, session.info and session.info.version)

    def _find_processes(self, changed: Collection[str] | None) -> None:
        now = self.vendor.clock.now()
        # A database's side files begin with its own path.
        known = tuple(str(s.transcript.path) for s in self._sessions.values() if s.turn.last_at)
        only_grew = changed and all(p.startswith(known) and os.path.exists(p) for p in changed)
        if not (only_grew and (now < self._next_listing or self.vendor.reports_folder)):
            self._processes = list(self.vendor.processes())
            self._next_listing = now + _PROCESS_SECONDS

    def _unchanged(self, changed: Collection[str] | None) -> dict[str, _BuiltAgent]:
        """Returns the last scan's agents that these paths cannot have changed, by their ids."""
        built, self._built = self._built, {}
        if changed is None:
            # A poll can skip most agents, since most are idle most of the time.
            idle = (each for each in built.values() if each.agent.state == "idle")
            return {each.agent.id: each for each in idle if len(each.sessions) < 2}
        reports = str(self.vendor.home / self.vendor.reports_folder)
        others = {path for path in changed if os.path.dirname(path) != reports}
        if others.difference(*(each.sessions for each in built.values())):
            return {}
        return {key: each for key, each in built.items() if others.isdisjoint(each.sessions)}

    def _follow(self, transcript: Transcript, needs_prompt: bool = True) -> LiveTranscript:
        if (key := transcript.key) not in self._followed:
            known = self._sessions.get(key)
            session = known or LiveTranscript(self.vendor, transcript, needs_prompt)
            session.read(transcript)
            self._followed[key] = session
        return self._followed[key]

    def _held_by(self, process: AgentProcess, subagents: bool = False) -> list[RunningSession]:
        kind, found = self.vendor.kind, []
        for transcript, loaded, cwd, prompted in process.held:
            session, name = self._follow(transcript, not prompted), transcript.session
            # A held session is an agent even if its transcript cannot be read.
            info = session.info or TranscriptInfo(kind, name, ListRef(name, transcript.path, kind))
            if info.is_subagent == subagents:
                cwd = cwd or info.cwd or process.process.cwd
                turn = session.turn
                found.append(RunningSession(session.transcript, info, turn, process, loaded, cwd))
        return found

    def _held_agents(
        self, paired: list[Agent], unchanged: dict[str, _BuiltAgent]
    ) -> Iterator[Agent]:
        """Yields an agent for each terminal with a loaded session, then those only a server runs.

        `paired` has the agents already matched by folder. A daemon may hold their sessions too, and
        they are not yielded again.
        """
        kind, processes = self.vendor.kind, self._processes
        served = {e.info.session: e for p in processes if p.is_server for e in self._held_by(p)}
        shared = [_candidate(each) for each in served.values() if _needs_terminal(each)]
        owners, doubtful = self._terminals.pair([p for p in processes if p.is_client], shared)
        taken = {agent.id for agent in paired}
        for agent in paired:
            served.pop(agent.session, None)
        for process in (each for each in processes if not each.is_server):
            pid = process.process.pid
            agent_id = process.agent_id or f"{kind}-{pid}"
            if (built := unchanged.get(agent_id)) and built.process == process:
                self._built[agent_id] = built
                self._followed |= {each.transcript.key: each for each in built.sessions.values()}
                yield built.agent
                continue
            own = self._held_by(process) or [s for k, s in served.items() if owners.get(k) == pid]
            if own:
                shown = self._on_screen(own)
                served.pop(shown.info.session, None)
                taken.add(agent_id)
                yield self._agent(agent_id, shown, process)
        for key, session in served.items():
            is_watched = key in doubtful or not _needs_terminal(session)
            if session.info.cwd and (is_watched or self._is_busy(session)):
                # A session that is left to run in the background stays the agent that it was.
                earlier = (a.id for a in self.last.agents if a.session == key and a.id not in taken)
                agent = self._agent(next(earlier, f"{kind}-{key}"), session, session.process)
                # The daemon is a child of whichever terminal started first, so its pid would point
                # to the wrong pane.
                if session.process.is_daemon:
                    agent = agent._replace(pid=None, process_start="", ancestors=())
                yield agent._replace(started=session.since)

    def _on_screen(self, own: list[RunningSession]) -> RunningSession:
        # For an instant a new subagent is held and has no file, just like a new conversation.
        if len(own) > 1 and any(map(self._is_busy, own)):
            own = [each for each in own if each.info.cwd] or own
        return max(own, key=lambda each: (_candidate(each).updated, each.info.session))

    def _paired_agents(self, changed: Collection[str] | None) -> Iterator[Agent]:
        """Yields agents for the processes with no known session, matched by folder and time."""
        by_folder = defaultdict(list)
        for process in self._processes:
            if not (process.held or process.is_client or process.is_daemon):
                by_folder[process.process.cwd].append(process)
        # A later process in an emptied folder may resume the session that was left there.
        for cwd in self._pairings.keys() - by_folder.keys():
            del self._pairings[cwd]
            self.vendor.recent.pop(cwd, None)
        quiet, self._quiet = self._quiet, {}
        for cwd, here in by_folder.items():
            started = min(each.process.started for each in here)
            written = list(self.vendor.written_in(cwd, started - START_SLACK, changed))
            if is_resumed := not written and len(here) == 1 and here[0].is_resuming:
                old = self.vendor.written_in(cwd, 0.0, changed)
                written = sorted(old, key=lambda each: each.updated)[-1:]
            candidates = {c: each for each in written if (c := self._candidate_of(each, quiet))}
            transcripts = {candidate.id: each for candidate, each in candidates.items()}
            # Resuming may write nothing, so the process's start counts as the session's last use.
            found = [c._replace(updated=started) if is_resumed else c for c in candidates]
            for process, candidate, is_guess in self._pairings[cwd].pair(here, found):
                if info := (read := self._follow(transcripts[candidate.id])).info:
                    # The session may have moved away from its terminal's folder.
                    own, started = info.cwd or cwd, process.process.started
                    lead = RunningSession(read.transcript, info, read.turn, process, started, own)
                    agent = self._agent(f"{self.vendor.kind}-{process.process.pid}", lead, process)
                    yield agent._replace(list_is_guess=is_guess)

    def _candidate_of(
        self, transcript: Transcript, quiet: dict[tuple[str, str], Candidate]
    ) -> Candidate | None:
        key = transcript.key, transcript.stamp
        if (candidate := quiet.get(key)) is None:
            read = self._follow(transcript)
            if (info := read.info) is None or info.is_subagent:
                return None
            used = self.vendor.last_used(read.transcript, read.turn)
            candidate = Candidate(info.session, info.started, used, info.is_interactive)
        # Thousands can come and go beside one long agent, so a quiet one is not followed.
        if self.vendor.clock.wall() - transcript.updated > QUIET_SECONDS:
            self._quiet[key] = candidate
        return candidate

    def _is_busy(self, session: RunningSession) -> bool:
        problem = self._followed[session.transcript.key].problem
        return not problem and self._own_status(session).state != "idle"

    def _own_status(self, session: RunningSession) -> Status:
        read, turn, process = self._followed[session.transcript.key], session.turn, session.process
        if read.is_unreadable and not process.self_report:
            return Status("unknown")
        end, now = turn.end, self.vendor.clock.wall()
        if end and end.may_go_on and not end.error and abs(now - end.at) < _NEXT_TURN_SECONDS:
            return Status("working", turn.started, is_unsettled=True)
        status = status_of(turn, session.cwd, session.since, process.is_interactive)
        return self.vendor.refine(status, session)

    def _status(
        self, lead: RunningSession, depth: int = 0
    ) -> tuple[Status, tuple[Subagent, ...], list[RunningSession]]:
        """Returns a session's status, its subagents at work, and all the sessions below it.

        If a subagent or teammate waits for the user, its lead counts as waiting too.
        """
        status, turn = self._own_status(lead), lead.turn
        is_active = status.state != "idle" and status.activity
        calls = [call for call in turn.open_calls if call.action == "delegate" and is_active]
        sessions = self._sessions_below(lead, calls[0].at if calls else None, depth)
        below = [each._replace(status=self._status(each, depth + 1)[0]) for each in sessions]
        busy = [each for each in below if each.status.state != "idle" and not each.info.member]
        subagents = []
        # No record ties a call to its subagent until that has ended, but they start in order.
        for call, each in zip_longest(calls, busy):
            if each:
                job = brief(each.info.job or (call.target if call else ""))
                name, started = each.transcript.session, each.turn.started or each.info.started
                subagents.append(Subagent(name, job, started, each.status.activity))
            elif not (status.state == "waiting" and call == status.request):
                subagents.append(Subagent(call.id, brief(call.target), call.at))
        # A call whose subagent runs has been allowed.
        if busy and status.request in calls:
            is_waiting = status.state == "waiting"
            working = Status("working", turn.started, status.activity)
            status = status._replace(request=None) if is_waiting else working
        stopped = ("waiting", "unknown") if calls else ("waiting",)
        if stops := [each.status for each in below if each.status.state in stopped]:
            # A title or a state file says only that something waits, so we take the latest call.
            stop = max([*stops, status], key=_urgency)
            status = stop._replace(activity=status.activity)
        is_unsettled = status.is_unsettled or any(each.status.is_unsettled for each in below)
        return status._replace(is_unsettled=is_unsettled), tuple(subagents), below

    def _sessions_below(
        self, lead: RunningSession, since: float | None, depth: int
    ) -> list[RunningSession]:
        """Returns the sessions of the subagents and teammates of `lead`, the oldest first.

        `since` is the time of the lead's first open call to a subagent, if there is one. `depth` is
        0 unless the lead is itself a subagent.
        """
        found = [] if depth else self._held_by(lead.process, subagents=True)
        found = [each for each in found if each.info.session == lead.info.session]
        if not found and depth < _DEEPEST_SUBAGENT:
            for transcript in self.vendor.running_subagents(lead, since):
                if info := (read := self._follow(transcript, needs_prompt=False)).info:
                    cwd = (lead.process.held and info.cwd) or lead.cwd
                    own = lead._replace(transcript=read.transcript, info=info, turn=read.turn)
                    found.append(own._replace(cwd=cwd))
        return sorted(found, key=lambda each: each.info.started)

    def _agent(self, agent_id: str, lead: RunningSession, shown_in: AgentProcess) -> Agent:
        """Builds a session's agent. The user sees `shown_in`, which may be a daemon's terminal."""
        process, read = shown_in.process, self._followed[lead.transcript.key]
        if shown_in.is_client:
            lead = lead._replace(process=shown_in._replace(held=lead.process.held))
        status, subagents, below = self._status(lead)
        if status.is_unsettled:
            self._unsettled.append(process.pid)
        agent = build_agent(agent_id, self.vendor, read, lead.info, status, lead.cwd)._replace(
            pid=process.pid,
            process_start=process.start_ticks,
            started=process.started,
            ancestors=_ancestors(process.pid, process.started),
            updated=max(lead.transcript.updated, lead.since if lead.process.held else 0.0),
            subagents=subagents,
            has_used_list=read.has_plan,
            is_interactive=shown_in.is_interactive,
        )
        agent = self.vendor.refine_agent(agent, lead, below)
        if shown_in.self_report:
            own = [read, *(self._followed[each.transcript.key] for each in below)]
            by_path = {str(each.transcript.path): each for each in own}
            self._built[agent_id] = _BuiltAgent(agent, shown_in, by_path)
        return agent


def build_agent(
    agent_id: str,
    vendor: Vendor,
    session: LiveTranscript,
    info: TranscriptInfo,
    status: Status,
    cwd: Path,
) -> Agent:
    """Builds an agent from its session and status. The caller adds what it knows of the process."""
    checkout, turn = checkout_of(cwd), session.turn
    info = info._replace(project=checkout.project, branch=checkout.branch() or info.branch)
    request = status.request if status.state == "waiting" else None
    is_active = status.state in ("working", "unknown")
    # A command does not run while it waits for permission.
    runs = [max(c.at, status.since or 0.0) for c in turn.open_calls[:1] if c.action == "run"]
    return Agent(
        id=agent_id,
        kind=vendor.kind,
        cwd=cwd,
        project=checkout.project,
        list=known_list(info, session.transcript.updated),
        session=info.session,
        name=info.name,
        branch=info.branch,
        updated=session.transcript.updated,
        state=status.state,
        since=status.since,
        waiting_for=request_of(request, cwd) if request else None,
        activity=status.activity if is_active else None,
        command_started=runs[0] if runs and is_active else None,
        error=status.error,
        turn_started=turn.started,
        home=vendor.home,
        transcript=session.transcript,
        session_title=info.title,
        version=info.version,
        request=request,
        last_message=turn.message.text if turn.message else None,
        turn_end=turn.end if status.state == "idle" else None,
    )


@lru_cache(maxsize=256)
def _ancestors(pid: int, _started: float) -> tuple[int, ...]:
    return ancestors(pid)


def _urgency(status: Status) -> tuple[bool, float]:
    is_waiting = status.state == "waiting"
    return is_waiting, status.request.at if is_waiting and status.request else 0.0


def _candidate(session: RunningSession) -> Candidate:
    """Describes a daemon's session for pairing. Its `created` is when the daemon loaded it."""
    used = max(session.since, session.turn.started or session.turn.last_at or 0.0)
    return Candidate(session.info.session, session.since, used, cwd=session.info.cwd)


def _needs_terminal(session: RunningSession) -> bool:
    """Whether a daemon holds the session for a terminal, and not for an editor or a desktop app."""
    is_of_app = session.info.is_interactive is False and session.info.started >= session.since
    return session.process.is_daemon and not is_of_app
