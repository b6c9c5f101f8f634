"""Reads the files in which Claude Code describes its running processes and its teams."""

import os
import re
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from taskpanel.ledger.format import folder_name
from taskpanel.system.files import entries, modified_at
from taskpanel.system.json_lines import Record
from taskpanel.system.processes import is_foreign, is_running
from taskpanel.system.records import brief, field, folder_field, milliseconds_field, read_record
from taskpanel.vendors.claude.transcripts import is_attended, name_in

# We never open anything else in that folder, because its .key files are secrets.
_SESSION_FILE = re.compile(r"[0-9]+\.json")
_PANE = re.compile(r"%[0-9]+$")
# A job's process has had this long to start after `←`.
_HANDOVER_SECONDS = 30.0
# A container can end and leave its file behind, and we cannot see its processes. So its state is
# unknown after a day of silence, and after a week it counts as ended.
_FOREIGN_TRUSTED_SECONDS, _FOREIGN_KEPT_SECONDS = 86_400, 7 * 86_400

T = TypeVar("T")


class BackgroundJob(NamedTuple):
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
    job: BackgroundJob | None
    parked_job: str
    """The id of the job to which this terminal has moved its conversation."""

    @property
    def reports_clear(self) -> bool:
        """Whether this version updates the file's session id after `/clear`. Older ones do not."""
        return bool(self.process_start or self.status)

    def is_running(self, now: float) -> bool:
        if self.is_foreign:
            return now - self.updated < _FOREIGN_KEPT_SECONDS
        return is_running(self.pid, self.process_start, self.updated)


def _job(config: Path, record: Record) -> BackgroundJob | None:
    job_id = folder_name(field(record, "jobId", ""))[:200]
    if record.get("kind") != "bg" or not job_id:
        return None
    state, name = read_record(config / "jobs" / job_id / "state.json"), field(record, "name", "")
    name = field(state, "intent", "") if name in ("", job_id) else name
    return BackgroundJob(
        job_id, brief(name) or None, folder_name(field(state, "movedFromSessionId", ""))[:200]
    )


def _session_file(path: str, record: Record, updated: float) -> SessionFile | None:
    session_id, cwd = folder_name(field(record, "sessionId", ""))[:200], folder_field(record, "cwd")
    # A spare process only waits for the next job.
    if not (session_id and cwd) or record.get("spare"):
        return None
    job = _job(Path(path).parents[1], record)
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


def _team(path: str, record: Record, _written: float) -> Team:
    folder, lead = Path(path).parent.name, record.get("leadProcess")
    listed: list[object] = field(record, "members", [])
    members = (_team_member(each, field(record, "leadAgentId", "")) for each in listed)
    return Team(
        folder,
        field(record, "name", folder),
        field(record, "createdAt", 0),
        field(record, "leadSessionId", ""),
        field(lead, "pid", 0),
        field(lead, "procStart", ""),
        tuple(member for member in members if member.name),
    )


class JsonFiles(Generic[T]):
    """Reads small JSON files that are rewritten in place, and parses only those that changed."""

    def __init__(self, parse: Callable[[str, Record, float], T | None]) -> None:
        self._parse = parse
        self._known: dict[str, tuple[float, Record, T | None]] = {}

    def read(self, paths: Iterable[str]) -> dict[str, T]:
        """Returns what each of these files says, by its path, and forgets all other files."""
        before, self._known = self._known, {}
        for path in paths:
            written, known = modified_at(path), before.get(path)
            if known and known[0] == written:
                self._known[path] = known
            elif record := read_record(Path(path), known[1] if known else None):
                # File times move in ticks, so a recent one may stay the same after a write.
                settled = written if written < time.time() - 1 else -1.0
                self._known[path] = settled, record, self._parse(path, record, written)
        return {path: value for path, (_, _, value) in self._known.items() if value}


class SessionFiles:
    """Keeps what one home's sessions files and teams say."""

    def __init__(self, config: Path) -> None:
        self.folder = config / "sessions"
        self.live: dict[str, SessionFile] = {}
        """The files of running processes, by their paths."""
        self.killed: dict[str, SessionFile] = {}
        self.teams: list[Team] = []
        """The newest comes first."""
        self._teams_folder = config / "teams"
        self._files, self._team_files = JsonFiles(_session_file), JsonFiles(_team)
        self._job_ids: dict[str, str] = {}

    def read(self, now: float) -> None:
        names = filter(_SESSION_FILE.fullmatch, entries(self.folder))
        killed, self.live, self.killed = self.killed, {}, {}
        for path, file in self._files.read(
            f"{self.folder}{os.sep}{name}" for name in names
        ).items():
            if file.is_foreign and now - file.updated > _FOREIGN_TRUSTED_SECONDS:
                file = file._replace(status="unknown", status_since=None, waiting_for="")
            is_live = file is not killed.get(path) and file.is_running(now)
            (self.live if is_live else self.killed)[path] = file
        folder = self._teams_folder
        teams = self._team_files.read(
            os.path.join(folder, n, "config.json") for n in entries(folder)
        )
        self.teams = sorted(teams.values(), key=lambda t: (t.created, t.folder), reverse=True)

    def agents(self, now: float) -> dict[str, SessionFile]:
        """Returns the live sessions file of each conversation, by the id of its agent.

        A background job keeps the id of the terminal that it came from, so it stays the same agent.
        """
        files = {f"claude-{os.path.basename(path)[:-5]}": file for path, file in self.live.items()}
        jobs = {file.job.id: key for key, file in files.items() if file.job}
        parked = {file.parked_job for file in files.values()}
        self._job_ids = {j: key for j, key in self._job_ids.items() if j in jobs or j in parked}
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

    def terminal_pid(self, job: BackgroundJob) -> int | None:
        return next((each.pid for each in self.live.values() if each.parked_job == job.id), None)
