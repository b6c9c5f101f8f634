"""Follows one running Claude Code through its sessions, and finds the list that it writes."""

from collections.abc import Collection, Mapping
from pathlib import Path

from taskpanel.agents import registry
from taskpanel.agents.events import TranscriptInfo, TurnEnded
from taskpanel.agents.model import Agent
from taskpanel.agents.transcripts.session import Session, build_agent
from taskpanel.agents.transcripts.turn import Status, Turn
from taskpanel.ledger.finding import is_generated, ledger_ref, list_in_settings
from taskpanel.ledger.format import was_used
from taskpanel.system.files import modified_at
from taskpanel.tasks.source import ListRef
from taskpanel.vendors.claude.ledgers import (
    FoundList,
    LatestCalls,
    distance,
    named_list_of,
    todos_ref,
)
from taskpanel.vendors.claude.sessions import SessionFile, Team
from taskpanel.vendors.claude.state import Workers, team_status
from taskpanel.vendors.claude.transcripts import (
    checkout_at,
    ending_of,
    find_transcript,
    is_attended,
    newest_first,
    opening_of,
    transcripts_folder,
)
from taskpanel.vendors.claude.vendor import ClaudeVendor


class RunningAgent:
    def __init__(self, vendor: ClaudeVendor, agent_id: str, file: SessionFile) -> None:
        self.folders: tuple[Path, ...] = ()
        """The folders to watch for changes to this agent. The first holds its transcript."""
        self.stated = file
        """Its sessions file as it was at the last update."""
        self._vendor, self._config, self._id = vendor, vendor.home, agent_id
        self._found: FoundList | None = None
        self._left_behind: ListRef | None = None
        self._watched: set[str] = set()
        self._has_teammates = False
        self._begin(file)

    def _begin(self, file: SessionFile) -> None:
        """Starts to follow the session that the process is in now."""
        self._file, self._checkout = file, checkout_at(file.cwd)
        path = transcripts_folder(self._config, file.cwd) / f"{file.id}.jsonl"
        transcript = self._vendor.transcript_at(path)
        self._session = Session(self._vendor, transcript, needs_prompt=not file.prompted)
        self._workers = Workers(self._vendor, path)
        self._list = _SessionList(self._vendor, file)
        self._stamp: object = None
        self._sought_at: tuple[float, float] | None = None

    @property
    def notice(self) -> str | None:
        """The warning to show if the transcript is unreadable or of an unknown format, or None."""
        session, kind = self._session, self._vendor.kind
        if session.problem:
            return registry.unreadable_notice(kind, session.problem)
        if session.is_unknown_format:
            return registry.format_notice(kind, session.info and session.info.version)
        return None

    def is_concerned(self, changed: Mapping[str, Collection[str]]) -> bool:
        """Whether changes to these files can affect this agent.

        `changed` has their names by folder.
        """
        # Other sessions' transcripts matter only if one may be its own, or a teammate's.
        is_alone = self._file.reports_clear and not self._has_teammates
        beside = str(self.folders[0])
        return any(
            folder != beside or not is_alone or name.startswith(self._file.id)
            for folder in self._watched.intersection(changed)
            for name in changed[folder]
        )

    def is_unchanged(self, file: SessionFile) -> bool:
        """Whether the agent's files are as they were at the last reading.

        This is a quick check for the poll, since most agents are idle most of the time.
        """
        return file is self._file and self._stamp == self._take_stamp() is not None

    def _take_stamp(self) -> object:
        found, file = self._found, self._file
        if not (found and file.status == "idle") or self._workers.all or self._has_teammates:
            return None
        paths = (self._session.transcript.path, found.ref.path, self._checkout.head or "")
        return [modified_at(path) for path in paths]

    def update(
        self,
        stated: SessionFile,
        others: Collection[SessionFile],
        teams: list[Team],
        changed: Collection[str],
        skims: bool,
    ) -> Agent:
        """Returns the agent as it is now. With `skims`, only its list need be right."""
        self.stated = stated
        team = next((team for team in teams if team.is_led_by(stated)), None)
        file = stated if team else self._after_clear(stated, others)
        team = team or next((team for team in teams if team.is_led_by(file)), None)
        if file.id != self._file.id:
            self._begin(file)
            if self._found and self._found.is_used and self._found.ref.is_writable:
                self._left_behind = self._found.ref
        elif file.cwd != self._file.cwd:
            self._checkout = checkout_at(file.cwd)
        self._file, self._has_teammates = file, bool(team and team.members[1:])
        # Only a reading finds the transcript of a job, or one that has moved.
        skims = skims and bool(self._session.transcript.updated) and not file.job
        transcript = self._session.transcript.path if skims else self._read_transcript()
        if not skims:
            self._workers.read(file, team, changed)
        found = self._found = self._list.find(file, team, transcript)
        agent = self._agent(team, found)
        self._plan_watches(transcript, team, found)
        is_settled = agent.list.updated and self._session.transcript.updated == modified_at(
            transcript
        )
        self._stamp = self._take_stamp() if is_settled and not skims else None
        if file is not stated and agent.list.is_generated:
            return agent._replace(list_is_guess=True)
        return agent

    def _agent(self, team: Team | None, found: FoundList) -> Agent:
        file, session, members = self._file, self._session, team.members if team else ()
        info = session.info or TranscriptInfo(self._vendor.kind, file.id, found.ref)
        info = info._replace(session=file.id, list=found.ref, name=file.name or info.name)
        status, states, subagents = team_status(file, session.turn, self._workers.all, members)
        agent = build_agent(self._id, self._vendor, session, info, status, file.cwd, self._checkout)
        known = agent.list._replace(
            updated=modified_at(found.ref.path),
            aliases=(team.name,) if team else (),
            is_generated=is_generated(found.ref.name) or found.ref.name == file.id,
            members=states,
            tool=self._vendor.kind,
        )
        # The status changes a moment before the call that explains it is written.
        is_unexplained = status.state == "waiting" and not status.request
        left_behind = self._left_behind or self._list.forked_from
        return agent._replace(
            list=known,
            name=agent.name or (file.job.name if file.job else None),
            is_background=file.job is not None,
            pid=None if file.is_foreign else file.pid,
            process_start=file.process_start,
            started=file.started,
            updated=max(file.updated, agent.updated, known.updated),
            waiting_for=(file.waiting_for or None) if is_unexplained else agent.waiting_for,
            is_wait_unexplained=is_unexplained,
            waits_in_own_dialog=is_unexplained and file.waiting_for == "dialog open",
            has_background_shell=file.status == "shell",
            turn_started=file.prompted or agent.turn_started,
            turn_end=agent.turn_end or _end_before_reply(status, session.turn),
            subagents=subagents,
            has_used_list=found.is_used,
            list_is_guess=found.is_guess,
            left_behind=None if left_behind == found.ref else left_behind,
            other_folders=tuple(each.cwd for each in members if each.cwd),
            tmux_pane=file.tmux_pane,
            is_interactive=file.is_interactive,
        )

    def _read_transcript(self) -> Path:
        session, transcript_at = self._session, self._vendor.transcript_at
        path, job = session.transcript.path, self._file.job
        if job and (job.moved_from or path.stem != self._file.id):
            # A moved conversation gets a transcript of its own only with its next prompt.
            own = path.with_stem(self._file.id)
            path = own if own.exists() or not job.moved_from else path.with_stem(job.moved_from)
        if not session.read(transcript_at(path)):
            # A search looks in every project, so it waits for a sign that there may be a file.
            written = self._file.updated + session.transcript.updated
            sign = written, modified_at(self._config / "projects")
            if sign != self._sought_at:
                self._sought_at = sign
                if found := find_transcript(self._config, self._file.id):
                    self._workers = Workers(self._vendor, found)
                    session.read(transcript_at(found))
        return session.transcript.path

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
        for written, session_id, path in newest_first(self._session.transcript.path.parent):
            if written <= stated.started or session_id == stated.id:
                break
            if session_id == self._file.id:
                return stated._replace(id=session_id)
            opening = opening_of(path)
            if is_attended(opening) and not (opening.get("agentName") or session_id in taken):
                return stated._replace(id=session_id)
        return stated

    def _plan_watches(self, transcript: Path, team: Team | None, found: FoundList) -> None:
        folders = [transcript.parent, *map(Path, self._workers.folders)]
        if not self._session.transcript.updated:
            folders.append(self._config / "projects")
        if not found.is_used or found.is_guess:
            own = ledger_ref(self._config, team.folder if team else self._file.id)
            folders += [own.path, found.ref.path]
        if (watched := set(map(str, folders))) != self._watched:
            self.folders, self._watched = tuple(folders), watched


def _end_before_reply(status: Status, turn: Turn) -> TurnEnded | None:
    """Returns an interrupted end of the turn, if the agent is idle but never began its reply.

    Pressing Esc that early writes no record, so the transcript ends with the prompt.
    """
    if status.state == "idle" and turn.started and not (turn.last_call or turn.message):
        return TurnEnded("", status.since or turn.started, is_interrupted=True)
    return None


class _SessionList:
    """Finds the list that one session of one process writes."""

    def __init__(self, vendor: ClaudeVendor, file: SessionFile) -> None:
        self.forked_from: ListRef | None = None
        self._config, self._latest = vendor.home, LatestCalls(vendor)
        # The agent reads its settings when it starts.
        self._in_settings = list_in_settings(vendor.home, file.cwd)
        self._named: FoundList | None = None
        self._of_team: FoundList | None = None

    def find(self, file: SessionFile, team: Team | None, transcript: Path) -> FoundList:
        found = self._find(file, team, transcript)
        if team and found.is_used:
            self._of_team = FoundList(ledger_ref(self._config, team.folder), True, True)
        # An ended team's list stays until there is another, to show what became of its tasks.
        return found if found.is_used or team else self._of_team or found

    def _find(self, file: SessionFile, team: Team | None, transcript: Path) -> FoundList:
        own = ledger_ref(self._config, self._in_settings or (team.folder if team else file.id))
        is_used = was_used(own.path)
        if is_used and (self._in_settings or modified_at(own.path) >= file.started):
            return FoundList(own, True)
        if self._latest.read(transcript) and not self._in_settings:
            self._weigh_calls(file, own, transcript)
        if self._named:
            return self._named
        if not is_used and self._latest.has_todos:
            return FoundList(todos_ref(file.id, transcript), True)
        return FoundList(own, is_used)

    def _weigh_calls(self, file: SessionFile, own: ListRef, transcript: Path) -> None:
        first = self._latest.first_session
        # A conversation that moved took its tasks along, and a fork did not.
        is_copy = first != file.id and is_generated(first)
        if is_copy and not ending_of(transcript.with_stem(first)).has_moved:
            self.forked_from = ledger_ref(self._config, first)
        # A resumed session does not keep the list's environment variable, so an earlier process's
        # calls say nothing of this one.
        calls = [call for call in self._latest.calls if call.at >= file.started]
        named = self._named
        is_settled = named and not named.is_guess and distance(named.ref.path, calls) is not None
        if not is_settled and distance(own.path, calls) is None:
            self._named = named_list_of(self._config, calls) or named
