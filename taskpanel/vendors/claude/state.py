"""Tells an agent's state from its sessions file, its own turn, and those of its workers."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from taskpanel.agents.events import CallStarted
from taskpanel.agents.model import Member, State, Subagent
from taskpanel.agents.transcripts.session import Session
from taskpanel.agents.transcripts.turn import Status, Turn, is_question, status_of
from taskpanel.system.files import entries, modified_at
from taskpanel.system.records import brief, field, folder_field, read_record
from taskpanel.vendors.claude.sessions import SessionFile, Team, TeamMember
from taskpanel.vendors.claude.transcripts import newest_first, opening_of, subagent_folders
from taskpanel.vendors.claude.vendor import ClaudeVendor

_META = ".meta.json"
_STATES: dict[str, State] = {
    "busy": "working",
    "waiting": "waiting",
    "idle": "idle",
    "shell": "idle",
}


class Worker(NamedTuple):
    """A subagent or a teammate, which has a transcript of its own."""

    id: str
    job: str
    session: Session
    cwd: Path
    teammate: str = ""
    """Its name in the team. A subagent has none."""
    reports_end: bool = True
    """Whether its meta file will say that it has ended, which in Claude Code 2.1.87 it does not."""

    @property
    def turn(self) -> Turn:
        return self.session.turn

    @property
    def activity(self) -> str | None:
        return status_of(self.turn, self.cwd, 0.0).activity


class Workers:
    """Follows the subagents and teammates of the session that has this transcript."""

    def __init__(self, vendor: ClaudeVendor, transcript: Path) -> None:
        self.folders: list[str] = []
        """Where subagents' files are, or would be."""
        self._vendor, self._transcript = vendor, transcript
        self._subagents: dict[str, Worker] = {}
        self._in_panes: dict[str, Worker] = {}
        self._ended: set[str] = set()

    @property
    def all(self) -> list[Worker]:
        return [*self._subagents.values(), *self._in_panes.values()]

    def read(self, lead: SessionFile, team: Team | None, changed: Collection[str]) -> None:
        """Reads what is new in the transcripts of the subagents and teammates.

        A subagent that has ended is read again only if `changed` names its files.
        """
        self.folders = subagent_folders(str(self._transcript.with_suffix("")))
        stems = {
            name.removesuffix(_META): folder
            for folder in self.folders
            for name in entries(folder)
            if name.endswith(_META)
        }
        if self._ended:
            self._ended -= {os.path.basename(path).partition(".")[0] for path in changed}
        known, self._subagents = self._subagents, {}
        for stem in sorted(stems.keys() - self._ended):
            if worker := self._subagent(Path(stems[stem], f"{stem}.jsonl"), lead, known.get(stem)):
                self._subagents[stem] = worker
            else:
                self._ended.add(stem)
        self._find_panes(lead, team)
        for worker in self.all:
            worker.session.read(self._vendor.transcript_at(worker.session.transcript.path))

    def _follow(self, path: Path) -> Session:
        return Session(self._vendor, self._vendor.transcript_at(path), needs_prompt=False)

    def _subagent(self, path: Path, lead: SessionFile, known: Worker | None) -> Worker | None:
        meta_path = path.with_suffix(_META)
        # The subagents of a killed process are never marked as ended.
        if not known and max(modified_at(path), modified_at(meta_path)) < lead.started:
            return None
        meta = read_record(meta_path)
        if not meta or meta.get("finished") or meta.get("stoppedByUser"):
            return None
        return known or Worker(
            path.stem.removeprefix("agent-"),
            brief(field(meta, "description", "") or field(meta, "agentType", "")),
            self._follow(path),
            lead.cwd,
            field(meta, "name", "") if "teamName" in meta else "",
            "requestShape" in meta,
        )

    def _find_panes(self, lead: SessionFile, team: Team | None) -> None:
        """Updates `_in_panes` with the transcripts of the teammates that run in tmux panes.

        Such a teammate has no sessions file, and its transcript is a top-level one.
        """
        names = {each.name for each in team.members if each.has_own_pane} if team else set()
        self._in_panes = {name: each for name, each in self._in_panes.items() if name in names}
        if not team or names <= self._in_panes.keys():
            return
        for written, session_id, path in newest_first(self._transcript.parent):
            if written < lead.started:
                break
            opening = opening_of(path)
            name = field(opening, "agentName", "")
            if name in names and opening.get("teamName") in (team.name, team.folder):
                cwd = folder_field(opening, "cwd") or lead.cwd
                worker = Worker(session_id, name, self._follow(Path(path)), cwd, name)
                self._in_panes.setdefault(name, worker)


class TeamStatus(NamedTuple):
    status: Status
    """The status of the agent as a whole."""
    members: tuple[Member, ...]
    subagents: tuple[Subagent, ...]


class _Request(NamedTuple):
    call: CallStarted
    teammate: str


def team_status(
    lead: SessionFile, turn: Turn, workers: Sequence[Worker], members: Sequence[TeamMember]
) -> TeamStatus:
    is_delegating = any(call.action == "delegate" for call in turn.open_calls)
    running = [w for w in workers if not w.turn.end and (w.reports_end or is_delegating)]
    has_ended = turn.end is not None and turn.end.at >= (lead.prompted or 0.0)
    own = status_of(turn, lead.cwd, lead.started)
    state, since = _STATES.get(lead.status, "unknown"), lead.status_since
    if not lead.status:
        state, since = (own.state, own.since) if _is_proven(own, turn) else ("unknown", None)
    teammates = [each for each in members if not each.is_lead]
    # The agent says `busy` for as long as a teammate has a pane, even if nobody works.
    are_resting = any(e.has_own_pane for e in teammates) and not any(e.is_active for e in teammates)
    if state == "working" and has_ended and are_resting and not running:
        turns = (turn, *(each.turn for each in workers))
        state, since = "idle", max(each.last_at or 0.0 for each in turns)
    if state == "idle" and lead.status:
        running = []
    request = _request(lead, turn, running) if state == "waiting" else None
    lead_state = state
    if request and request.teammate:
        lead_state = "idle" if has_ended else "working"
    elif state == "working" and has_ended and running and all(w.teammate for w in running):
        lead_state = "idle"
    activity = own.activity if state in ("working", "unknown") else None
    error = turn.end.error if turn.end and state == "idle" and has_ended else None
    return TeamStatus(
        Status(state, since, activity, request.call if request else None, error),
        tuple(
            Member(each.name, each.color, lead_state, activity)
            if each.is_lead
            else _teammate(each, workers, request, state)
            for each in members
        ),
        tuple(_subagent(each) for each in running if not each.teammate),
    )


def _is_proven(status: Status, turn: Turn) -> bool:
    """Whether the transcript supports this status, for an agent whose sessions file gives none.

    Without this check a new process would look idle, and one stopped early by Esc would look busy.
    """
    if status.state == "idle":
        return turn.end is not None
    return status.state != "unknown" and turn.last_call is not None


def _request(lead: SessionFile, turn: Turn, running: Sequence[Worker]) -> _Request | None:
    """Returns the tool call at which the agent or one of its workers waits for the user.

    In each reply that is the first open call. If several agents wait, the latest call is returned.
    """
    wants_answer = lead.waiting_for == "input needed" or not lead.status
    turns = [(worker.turn, worker.teammate) for worker in running]
    # An earlier process can have left a turn open.
    if (turn.last_at or 0.0) >= lead.started:
        turns.append((turn, ""))
    requests = []
    for each, teammate in turns:
        calls = [call for call in each.open_calls if not (call.action == "delegate" and running)]
        calls.sort(key=lambda call: wants_answer and not is_question(call))
        requests += [_Request(call, teammate) for call in calls[:1]]
    return max(requests, key=lambda request: request.call.at, default=None)


def _subagent(worker: Worker) -> Subagent:
    info, path = worker.session.info, worker.session.transcript.path
    started = (info and info.started) or modified_at(path.with_suffix(_META))
    return Subagent(worker.id, worker.job, started, worker.activity)


def _teammate(
    member: TeamMember, workers: Sequence[Worker], request: _Request | None, of_agent: State
) -> Member:
    worker = next((each for each in workers if each.teammate == member.name), None)
    state: State = "unknown"
    if request and request.teammate == member.name:
        state = "waiting"
    elif member.is_active is not None:
        state = "working" if member.is_active else "idle"
    elif worker:
        state = "idle" if worker.turn.end or of_agent == "idle" else "working"
    activity = worker.activity if worker and state == "working" else None
    return Member(member.name, member.color, state, activity)
