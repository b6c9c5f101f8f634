"""Reads the files in which Claude Code describes its running processes and its teams."""

import os
import re
import time
from pathlib import Path
from typing import Any, NamedTuple

from taskpanel.ledger.format import folder_name
from taskpanel.system.files import entries, modified_at
from taskpanel.system.processes import is_foreign, is_running
from taskpanel.system.records import brief, field, folder_field, milliseconds_field, read_record
from taskpanel.vendors.claude.transcripts import is_attended, name_in

# We never open anything else in that folder, because its .key files are secrets.
_SESSION_FILE = re.compile(r"[0-9]+\.json")
_PANE = re.compile(r"%[0-9]+$")
# A job's process has had this long to start after `←`.
_HANDOVER_SECONDS = 30.0


class Job(NamedTuple):
    """A conversation that runs in the background, as jobs/<id>/state.json describes it."""

    id: str
    name: str | None
    """The job's name. It can be the user's first prompt, so it is never stored."""
    moved_from: str
    """The session that the user sent to this job with `←`. Empty once the job has a transcript."""


class SessionFile(NamedTuple):
    """What sessions/<pid>.json says of one process."""

    pid: int
    id: str
    """The id of the session that the process is in."""
    cwd: Path
    started: float
    updated: float
    process_start: str
    is_foreign: bool
    """Whether the process runs where we cannot see it, as in a container."""
    is_interactive: bool
    name: str | None
    status: str
    status_since: float | None
    waiting_for: str
    prompted: float | None
    tmux_pane: str | None
    job: Job | None
    parked_job: str
    """The id of the job to which this terminal has moved its conversation."""

    @property
    def reports_clear(self) -> bool:
        """Whether this version updates the file's session id after `/clear`. Older ones do not."""
        return bool(self.process_start or self.status)

    def is_running(self) -> bool:
        return self.is_foreign or is_running(self.pid, self.process_start, self.updated)


def _job(config: Path, record: dict[str, Any]) -> Job | None:
    job_id = folder_name(field(record, "jobId", ""))[:200]
    if record.get("kind") != "bg" or not job_id:
        return None
    state, name = read_record(config / "jobs" / job_id / "state.json"), field(record, "name", "")
    name = field(state, "intent", "") if name in ("", job_id) else name
    return Job(
        job_id, brief(name) or None, folder_name(field(state, "movedFromSessionId", ""))[:200]
    )


def _session_file(config: Path, record: dict[str, Any], updated: float) -> SessionFile | None:
    session_id, cwd = folder_name(field(record, "sessionId", ""))[:200], folder_field(record, "cwd")
    # A spare process only waits for the next job.
    if not (session_id and cwd) or record.get("spare"):
        return None
    job = _job(config, record)
    is_named = not job or record.get("nameSource") == "user"
    pane = _PANE.search(field(record, "tmux", ""))
    return SessionFile(
        field(record, "pid", 0),
        session_id,
        cwd,
        milliseconds_field(record, "startedAt") or 0.0,
        updated,
        field(record, "procStart", ""),
        is_foreign(field(record, "pidDomain", "")),
        is_attended(record),
        name_in(record, "name") if is_named else None,
        field(record, "status", ""),
        milliseconds_field(record, "statusUpdatedAt"),
        field(record, "waitingFor", ""),
        milliseconds_field(record, "promptedAt"),
        pane[0] if pane else None,
        job,
        field(record, "parkedJobId", ""),
    )


class SessionFiles:
    """Keeps what the files in one `sessions` folder say, by file name."""

    def __init__(self, config: Path) -> None:
        self.folder = config / "sessions"
        self.live: dict[str, SessionFile] = {}
        self.killed: dict[str, SessionFile] = {}
        self._records: dict[str, dict[str, Any]] = {}
        self._job_ids: dict[str, str] = {}

    def agents(self, now: float) -> dict[str, SessionFile]:
        """Returns the live sessions file of each conversation, by the id of its agent.

        A background job keeps the id of the terminal that it came from, so it stays the same agent.
        """
        files = {f"claude-{name.removesuffix('.json')}": file for name, file in self.live.items()}
        jobs = {file.job.id: key for key, file in files.items() if file.job}
        for key, file in list(files.items()):
            if job := file.parked_job:
                if job in jobs:
                    self._job_ids.setdefault(job, key)
                # We show the terminal as the agent until its job has started.
                if job in self._job_ids or now - file.updated > _HANDOVER_SECONDS:
                    del files[key]
        for job, key in jobs.items():
            if key in files and self._job_ids.get(job, key) not in files:
                files[self._job_ids[job]] = files.pop(key)
        return files

    def terminal_of(self, job: Job) -> SessionFile | None:
        return next((each for each in self.live.values() if each.parked_job == job.id), None)

    def read_all(self) -> None:
        prefix = os.path.join(self.folder, "")
        for name in {*entries(self.folder), *self._records}:
            known = self.live.get(name)
            # File times move in ticks, so a recent one does not prove that nothing was written.
            is_settled = known and known.updated == modified_at(prefix + name) < time.time() - 1
            if not (known and is_settled and known.is_running()):
                self.read(name)

    def read(self, name: str) -> None:
        if not _SESSION_FILE.fullmatch(name):
            return
        self.live.pop(name, None)
        self.killed.pop(name, None)
        path = self.folder / name
        updated = modified_at(path)
        if record := read_record(path, self._records.pop(name, None)):
            self._records[name] = record
            if session := _session_file(self.folder.parent, record, updated or time.time()):
                (self.live if session.is_running() else self.killed)[name] = session


class TeamMember(NamedTuple):
    name: str
    color: str
    cwd: Path | None
    is_lead: bool
    has_own_pane: bool
    is_active: bool | None


class Team(NamedTuple):
    """What teams/<folder>/config.json says."""

    folder: str
    """This is also the id of the team's list."""
    name: str
    created: int
    lead_session: str
    lead_pid: int
    lead_process_start: str
    members: tuple[TeamMember, ...]

    def is_led_by(self, session: SessionFile) -> bool:
        # A team outlives `/clear` under its first session id, so its lead's process counts too.
        process = session.pid, session.process_start
        return (
            self.lead_session == session.id or (self.lead_pid, self.lead_process_start) == process
        )


def _team_member(record: object, lead_id: str) -> TeamMember:
    name, is_active = field(record, "name", ""), field(record, "isActive", object())
    return TeamMember(
        name,
        field(record, "color", ""),
        folder_field(record, "cwd"),
        field(record, "agentId", "") == lead_id if lead_id else name == "team-lead",
        field(record, "tmuxPaneId", "").startswith("%"),
        is_active if isinstance(is_active, bool) else None,
    )


def read_teams(config: Path) -> list[Team]:
    """Returns the teams, the newest first."""
    teams = []
    for folder in entries(config / "teams"):
        if record := read_record(config / "teams" / folder / "config.json"):
            listed: list[object] = field(record, "members", [])
            members = (_team_member(each, field(record, "leadAgentId", "")) for each in listed)
            lead = record.get("leadProcess")
            teams.append(
                Team(
                    folder,
                    field(record, "name", folder),
                    field(record, "createdAt", 0),
                    field(record, "leadSessionId", ""),
                    field(lead, "pid", 0),
                    field(lead, "procStart", ""),
                    tuple(member for member in members if member.name),
                )
            )
    return sorted(teams, key=lambda team: (team.created, team.folder), reverse=True)
