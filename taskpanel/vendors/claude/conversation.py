"""Follows a running agent: its transcripts, its list, and its own and its team's states."""

import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from taskpanel.agents.events import CallStarted, TurnEnded
from taskpanel.agents.model import Agent, Member, State
from taskpanel.agents.transcripts.turn import Status, Turn
from taskpanel.agents.transcripts.vendor import AgentProcess, LoadedSession, RunningSession, Vendor
from taskpanel.ledger.finding import is_generated, ledger_ref
from taskpanel.system.files import entries, modified_at
from taskpanel.system.processes import Process, ancestors
from taskpanel.system.records import field
from taskpanel.tasks.source import ListRef
from taskpanel.vendors.claude import transcripts
from taskpanel.vendors.claude.ledgers import FoundList, SessionList
from taskpanel.vendors.claude.sessions import JsonFiles, SessionFile, SessionFiles, Team, TeamMember
from taskpanel.vendors.claude.transcripts import META, SUBAGENT_PREFIX, newest_first, opening_of

_STATES = dict[str, State](busy="working", waiting="waiting", idle="idle", shell="idle")


class Conversation:
    """Follows one process from session to session, and finds each one's files and list."""

    def __init__(self, vendor: Vendor, file: SessionFile) -> None:
        self.folders: list[Path] = []
        """The folders to watch for its subagents, and for a transcript or a list to appear."""
        self._vendor, self._config = vendor, vendor.home
        self._found: FoundList | None = None
        self._left_behind: ListRef | None = None
        self._team: Team | None = None
        self._begin(file)

    def _begin(self, file: SessionFile) -> None:
        """Starts to follow the session that the process is in now."""
        self._file, self._checkout = file, transcripts.checkout_at(file.cwd)
        path = transcripts.transcripts_folder(self._config, file.cwd) / f"{file.id}.jsonl"
        self._transcript = self._vendor.transcript_at(path)
        self._list = SessionList(self._vendor, file)
        self._sought_at: object = None
        self._subagent_folders: list[str] = []
        self._metas = JsonFiles(lambda _path, meta, written: (meta, written))
        self._in_panes: dict[str, str] = {}

    def update(
        self, stated: SessionFile, others: Collection[SessionFile], sessions: SessionFiles
    ) -> AgentProcess:
        """Takes the process's latest sessions file, finds its transcript, and describes it."""
        team = sessions.team_led_by(stated)
        file = stated if team else self._after_clear(stated, others)
        self._team, self._is_session_guess = team or sessions.team_led_by(file), file is not stated
        if file.id != self._file.id:
            self._begin(file)
            if self._found and self._found.is_used and self._found.ref.is_writable:
                self._left_behind = self._found.ref
        elif file.cwd != self._file.cwd:
            self._checkout = transcripts.checkout_at(file.cwd)
        self._file = file
        self._find_transcript()
        # A daemon descends from whichever terminal started first, so we use the job's own.
        pid = sessions.terminal_pid(file.job) if file.job else None
        self._terminal = (pid, *ancestors(pid)) if pid else ()
        paths = self._found.ref.path if self._found else "", self._checkout.head or ""
        times = [modified_at(each) for each in (*paths, *self.folders)]
        # This is all that the agent is built from, besides its transcripts.
        report = self, stated, file.id, self._team, self._terminal, times
        process = Process(file.pid, 0, file.process_start, file.started, (), file.cwd, True)
        held = (LoadedSession(self._transcript, file.started, file.cwd, file.prompted),)
        return AgentProcess(process, file.is_interactive, held, self_report=report)

    def _find_transcript(self) -> None:
        path, job = self._transcript.path, self._file.job
        if job and (job.moved_from or path.stem != self._file.id):
            # A moved conversation gets a transcript of its own only with its next prompt.
            own = path.with_stem(self._file.id)
            path = own if modified_at(own) or not job.moved_from else path.with_stem(job.moved_from)
        before, self._transcript = self._transcript, self._vendor.transcript_at(path)
        if not self._transcript.stamp:
            # A search covers every project, so it is repeated only when one of these changes.
            sign = self._file.updated, before.stamp, modified_at(self._config / "projects")
            if sign != self._sought_at:
                self._sought_at = sign
                found = transcripts.find_transcript(self._config, self._file.id)
                self._transcript = self._vendor.transcript_at(found or path)

    def _after_clear(self, stated: SessionFile, others: Collection[SessionFile]) -> SessionFile:
        """Returns the session file with its session id corrected for a `/clear`.

        Older versions leave the first id in the file. If such an agent is alone in its folder, we
        assume that it writes the newest transcript there.
        """
        if stated.reports_clear or not stated.is_interactive:
            return stated
        others = [other for other in others if other is not stated]
        if any(other.cwd == stated.cwd and other.is_interactive for other in others):
            return stated
        taken = {other.id for other in others}
        for written, session_id, path in newest_first(self._transcript.path.parent):
            if written <= stated.started or session_id == stated.id:
                break
            if session_id == self._file.id or (session_id not in taken and _is_users_own(path)):
                return stated.corrected({"sessionId": session_id})
        return stated

    def workers(self, lead: RunningSession, is_delegating: bool) -> Iterator[str]:
        """Yields the transcripts of the subagents that have not ended, and of the teammates."""
        if lead.transcript.key != self._transcript.key:
            return
        self._subagent_folders = folders = transcripts.subagent_folders(self._transcript.path)
        metas = (os.path.join(f, n) for f in folders for n in entries(f) if n.endswith(META))
        for meta_path, (meta, written) in self._metas.read(metas).items():
            # In 2.1.87 no file says that a subagent has ended, so it counts during its call only.
            is_open = not (meta.get("finished") or meta.get("stoppedByUser"))
            if is_open and (is_delegating or "requestShape" in meta):
                path = f"{meta_path.removesuffix(META)}.jsonl"
                # The subagents of a killed process are never marked as ended.
                if max(written, modified_at(path)) >= self._file.started:
                    yield path
        if self._team:
            yield from self._teammates_in_panes(self._team)

    def _teammates_in_panes(self, team: Team) -> Iterable[str]:
        """Returns the transcripts of the teammates in tmux panes, which have no sessions files."""
        names = {each.name for each in team.members if each.has_own_pane}
        self._in_panes = {name: path for name, path in self._in_panes.items() if name in names}
        if names - self._in_panes.keys():
            for written, _, path in newest_first(self._transcript.path.parent):
                if written < self._file.started:
                    break
                opening = opening_of(path)
                name = field(opening, "agentName", "")
                if name in names and opening.get("teamName") in (team.name, team.folder):
                    self._in_panes.setdefault(name, path)
        return self._in_panes.values()

    def refine(self, status: Status, session: RunningSession) -> Status:
        """Corrects a status by the sessions file, whose one state covers the subagents too."""
        file, turn = self._file, session.turn
        state = _STATES.get(file.status, "unknown")
        request = _request(turn, file) if state == "waiting" else None
        if session.transcript.key != self._transcript.key:
            if turn.end or state == "idle":
                return Status("idle")
            if request:
                return Status("waiting", file.status_since, status.activity, request)
            return Status("working", None, status.activity)
        if not file.status:
            # This version reports no status. An empty transcript does not prove that the agent is
            # idle, nor a lone prompt that it works, since an early Esc writes no record.
            proof = turn.end if status.state == "idle" else turn.last_call
            is_proven = proof and status.state != "unknown"
            return status if is_proven else Status("unknown", None, status.activity)
        # An earlier process can have left a turn open.
        request = request if (turn.last_at or 0.0) >= file.started else None
        error = turn.end.error if turn.end and state == "idle" and _has_ended(turn, file) else None
        return Status(state, file.status_since, status.activity, request, error)

    def refine_agent(self, agent: Agent, turn: Turn, below: list[RunningSession]) -> Agent:
        """Returns the agent with its list and its team, and updates `folders`."""
        file, team = self._file, self._team
        found = self._found = self._list.find(file, team, self._transcript.path)
        self.folders = list(map(Path, self._subagent_folders))
        if not self._transcript.stamp:
            self.folders.append(self._config / "projects")
        if not found.is_used or found.is_guess:
            own = ledger_ref(self._config, team.folder if team else file.id)
            self.folders += [own.path, found.ref.path]
        known = agent.list._replace(
            ref=found.ref,
            updated=modified_at(found.ref.path),
            agent_name=file.name or agent.name,
            project=self._checkout.project,
            is_generated=is_generated(found.ref.name) or found.ref.name == file.id,
            tool=agent.kind,
        )
        left_behind = self._left_behind or self._list.forked_from
        # The status changes a moment before the call that explains it is written.
        is_unexplained = agent.state == "waiting" and not agent.request
        end = agent.turn_end
        if agent.state == "idle" and turn.started and not (end or turn.last_call or turn.message):
            # Pressing Esc before the reply begins writes no record.
            end = TurnEnded("", agent.since or turn.started, is_interrupted=True)
        subagents = (s._replace(id=s.id.removeprefix(SUBAGENT_PREFIX)) for s in agent.subagents)
        agent = agent._replace(
            list=known,
            project=self._checkout.project,
            updated=max(file.updated, agent.list.updated, known.updated),
            has_used_list=found.is_used,
            list_is_guess=found.is_guess or (self._is_session_guess and known.is_generated),
            left_behind=None if left_behind == found.ref else left_behind,
            session=file.id,
            name=known.agent_name or (file.job.name if file.job else None),
            pid=None if file.is_foreign else file.pid,
            tmux_pane=file.tmux_pane,
            is_background=file.job is not None,
            ancestors=self._terminal if file.job or file.is_foreign else agent.ancestors,
            waiting_for=(file.waiting_for or None) if is_unexplained else agent.waiting_for,
            is_wait_unexplained=is_unexplained,
            waits_in_own_dialog=is_unexplained and file.waiting_for == "dialog open",
            has_background_shell=file.status == "shell",
            turn_started=file.prompted or agent.turn_started,
            turn_end=end,
            subagents=tuple(subagents),
        )
        return _with_team(agent, file, team, turn, below) if team else agent


def _is_users_own(transcript: str) -> bool:
    opening = opening_of(transcript)
    return transcripts.is_attended(opening) and not opening.get("agentName")


def _has_ended(turn: Turn, file: SessionFile) -> bool:
    return turn.end is not None and turn.end.at >= (file.prompted or 0.0)


def _request(turn: Turn, file: SessionFile) -> CallStarted | None:
    """Returns the open call that best fits what the sessions file says the agent waits for."""
    wants_answer = file.waiting_for == "input needed"
    return min(
        turn.open_calls,
        key=lambda call: (wants_answer and not call.is_question, call.action == "delegate"),
        default=None,
    )


def _with_team(
    agent: Agent, file: SessionFile, team: Team, turn: Turn, below: list[RunningSession]
) -> Agent:
    """Returns the lead of a team with each member's state in its list."""
    teammates = [each for each in team.members if not each.is_lead]
    workers = {each.info.member: each.status for each in below}
    in_panes = {each.info.member: each.transcript for each in below if not each.info.is_subagent}
    busy = [each.info.member for each in below if each.status.state != "idle"]
    asking = [n for n, own in workers.items() if n and own.request and own.request == agent.request]
    is_done = agent.state == "working" and _has_ended(turn, file)
    # The lead reports `busy` for as long as a teammate has a pane, even if nobody works.
    are_resting = any(e.has_own_pane for e in teammates) and not any(e.is_active for e in teammates)
    if is_done and are_resting and not busy and turn.end:
        since = max(each.last_at or 0.0 for each in (turn, *(s.turn for s in below)))
        agent = agent._replace(state="idle", since=since, error=turn.end.error, turn_end=turn.end)

    def member(entry: TeamMember) -> Member:
        own = workers.get(entry.name, Status("unknown"))
        state: State = "working" if own.state == "waiting" else own.state
        if entry.is_lead:
            state = "idle" if is_done and busy and all(busy) else agent.state
            if asking:
                state = "idle" if _has_ended(turn, file) else "working"
            return Member(entry.name, entry.color, state, agent.activity, entry.cwd)
        if entry.name in asking:
            state = "waiting"
        elif entry.is_active is not None:
            state = "working" if entry.is_active else "idle"
        activity = own.activity if state == "working" else None
        return Member(entry.name, entry.color, state, activity, entry.cwd, in_panes.get(entry.name))

    members = tuple(map(member, team.members))
    return agent._replace(list=agent.list._replace(aliases=(team.name,), members=members))
