"""Reads the files in which Claude Code describes its running processes and its teams."""

import os
import re
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Generic, TypeVar

from taskpanel.system.files import entries, modified_at
from taskpanel.system.json_lines import Record
from taskpanel.system.processes import is_foreign, is_running
from taskpanel.system.records import brief, field, folder_field, milliseconds_field, read_record
from taskpanel.vendors.claude.transcripts import id_field, is_attended, name_in

# We never open anything else in that folder, because its .key files are secrets.
_SESSION_FILE = re.compile(r"[0-9]+\.json")
_PANE = re.compile(r"%[0-9]+$")
# After `←` sends a conversation to the background, its job starts within this long.
_HANDOVER_SECONDS = 30.0
# A container can end and leave its file behind, and we cannot see its processes. So its state is
# unknown after a day of silence, and after a week it counts as ended.
_FOREIGN_TRUSTED_SECONDS, _FOREIGN_KEPT_SECONDS = 86_400, 7 * 86_400

T = TypeVar("T")


class BackgroundJob:
    """A conversation that runs in the background, as jobs/<id>/state.json describes it."""

    def __init__(self, config: Path, job_id: str, name: str) -> None:
        state = read_record(config / "jobs" / job_id / "state.json")
        self.id = job_id
        self.name = brief(field(state, "intent", "") if name in ("", job_id) else name) or None
        """It can be the user's first prompt, so it is never stored."""
        self.moved_from = id_field(state, "movedFromSessionId")
        """The session that the user moved to this job. It is "" once the job has a transcript."""


class SessionFile:
    """The contents of sessions/<pid>.json, which describes one process."""

    def __init__(self, path: str, record: Record, updated: float) -> None:
        self._path, self._record, self.updated = path, record, updated
        self.id = id_field(record, "sessionId")
        self.pid = field(record, "pid", 0)
        self.process_start = field(record, "procStart", "")
        self.cwd = folder_field(record, "cwd") or Path()
        self.started = milliseconds_field(record, "startedAt") or 0.0
        self.is_foreign = is_foreign(field(record, "pidDomain", ""))
        """Whether the process runs where we cannot see it, as in a container."""
        self.is_interactive = is_attended(record)
        self.status = field(record, "status", "")
        self.status_since = milliseconds_field(record, "statusUpdatedAt")
        self.waiting_for = field(record, "waitingFor", "")
        self.prompted = milliseconds_field(record, "promptedAt")
        self.reports_clear = bool(self.process_start or self.status)
        """Whether this version updates the session's id after `/clear`. Older ones do not."""
        pane = _PANE.search(field(record, "tmux", ""))
        self.tmux_pane = pane[0] if pane else None
        self.parked_job = field(record, "parkedJobId", "")
        """The id of the job to which this terminal has moved its conversation."""
        self.job = None
        if record.get("kind") == "bg" and (job_id := id_field(record, "jobId")):
            self.job = BackgroundJob(Path(path).parents[1], job_id, field(record, "name", ""))
        is_named = not self.job or record.get("nameSource") == "user"
        self.name = name_in(record, "name") if is_named else None
        # A spare process only waits for the next job.
        self.has_session = bool(self.id and folder_field(record, "cwd") and not record.get("spare"))

    def corrected(self, changes: Record) -> "SessionFile":
        return SessionFile(self._path, self._record | changes, self.updated)

    def is_running(self, now: float) -> bool:
        if self.is_foreign:
            return now - self.updated < _FOREIGN_KEPT_SECONDS
        return is_running(self.pid, self.process_start, self.updated)


class TeamMember:
    def __init__(self, record: object, lead_id: str) -> None:
        self.name = field(record, "name", "")
        self.color = field(record, "color", "")
        self.cwd = folder_field(record, "cwd")
        agent_id, is_active = field(record, "agentId", ""), field(record, "isActive", object())
        self.is_lead = agent_id == lead_id if lead_id else self.name == "team-lead"
        self.has_own_pane = field(record, "tmuxPaneId", "").startswith("%")
        self.is_active = is_active if isinstance(is_active, bool) else None


class Team:
    """The contents of teams/<folder>/config.json."""

    def __init__(self, path: str, record: Record, _written: float) -> None:
        self.folder = Path(path).parent.name
        """This is also the id of the team's list."""
        self.name = field(record, "name", self.folder)
        self.created = field(record, "createdAt", 0)
        self.lead_session = field(record, "leadSessionId", "")
        process, lead_id = record.get("leadProcess"), field(record, "leadAgentId", "")
        self.lead_process = field(process, "pid", 0), field(process, "procStart", "")
        members = (TeamMember(each, lead_id) for each in field(record, "members", list[object]()))
        self.members = [each for each in members if each.name]

    def is_led_by(self, file: SessionFile) -> bool:
        # A team outlives `/clear` under its first session id, so its lead's process counts too.
        return self.lead_session == file.id or self.lead_process == (file.pid, file.process_start)


class JsonFiles(Generic[T]):
    """Reads small JSON files that are rewritten in place, and parses only those that changed."""

    def __init__(self, parse: Callable[[str, Record, float], T]) -> None:
        self._parse = parse
        self._known: dict[str, tuple[float, Record, T]] = {}

    def read(self, paths: Iterable[str]) -> dict[str, T]:
        """Returns each of these files parsed, by its path, and forgets all other files."""
        before, self._known = self._known, {}
        for path in paths:
            written, known = modified_at(path), before.get(path)
            if known and known[0] == written:
                self._known[path] = known
            elif record := read_record(Path(path), known[1] if known else None):
                # File times move in ticks, so a recent one may stay the same after a write.
                settled = written if written < time.time() - 1 else -1.0
                self._known[path] = settled, record, self._parse(path, record, written)
        return {path: value for path, (_, _, value) in self._known.items()}


class SessionFiles:
    """Keeps one home's sessions files and teams up to date."""

    def __init__(self, config: Path) -> None:
        self.folder = config / "sessions"
        self.live: dict[str, SessionFile] = {}
        """The files of running processes, by their paths."""
        self.killed: dict[str, SessionFile] = {}
        self.teams: list[Team] = []
        """The newest comes first."""
        self._teams_folder = config / "teams"
        self._files, self._team_files = JsonFiles(SessionFile), JsonFiles(Team)
        self._job_ids: dict[str, str] = {}

    def read(self, now: float) -> None:
        names = filter(_SESSION_FILE.fullmatch, entries(self.folder))
        killed, self.live, self.killed = self.killed, {}, {}
        files = self._files.read(f"{self.folder}{os.sep}{name}" for name in names)
        for path, file in files.items():
            if file.is_foreign and now - file.updated > _FOREIGN_TRUSTED_SECONDS:
                file = file.corrected({"status": "unknown", "statusUpdatedAt": 0, "waitingFor": ""})
            if file.has_session:
                is_live = file is not killed.get(path) and file.is_running(now)
                (self.live if is_live else self.killed)[path] = file
        folder = self._teams_folder
        paths = (os.path.join(folder, name, "config.json") for name in entries(folder))
        teams = self._team_files.read(paths)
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

    def team_led_by(self, file: SessionFile) -> Team | None:
        return next((team for team in self.teams if team.is_led_by(file)), None)

    def terminal_pid(self, job: BackgroundJob) -> int | None:
        return next((each.pid for each in self.live.values() if each.parked_job == job.id), None)
