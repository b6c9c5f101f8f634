"""Running agents, from sessions/<pid>.json, and the list that each one writes."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from taskpanel.agent.teams import Team
from taskpanel.agents.processes import is_foreign, is_running
from taskpanel.agents.records import field, folder_field, read_record
from taskpanel.ledger.files import entries, modified_at
from taskpanel.ledger.names import folder_name

# Nothing else in that folder is ever opened: the .key files there are secrets.
_SESSION_FILE = re.compile(r"[0-9]+\.json")
# Subagents keep theirs in the same folder.
_OWN_TRANSCRIPT = re.compile(r"(?!agent-)[A-Za-z0-9_-]+\.jsonl")


class Agent(NamedTuple):
    pid: int
    session: str
    cwd: Path
    started: float
    updated: float
    reports_clear: bool
    """Whether its sessions file follows `/clear`. Older agents leave the first id there."""
    team: Team | None = None
    inferred: bool = False
    """Whether `session` was worked out from transcripts and not stated by the agent."""

    @property
    def list_name(self) -> str:
        return self.team.folder if self.team else self.session

    @property
    def folders(self) -> set[Path]:
        members = self.team.members if self.team else ()
        return {self.cwd, *(member.cwd for member in members if member.cwd)}


def transcripts_folder(config: Path, cwd: Path) -> Path:
    return config / "projects" / folder_name(str(cwd)).replace("_", "-")


def live_agents(config: Path, teams: list[Team]) -> list[Agent]:
    names = sorted(filter(_SESSION_FILE.fullmatch, entries(config / "sessions")))
    agents = [a for name in names if (a := _read_agent(config / "sessions" / name, teams))]
    return [_after_clear(config, agent, agents, teams) for agent in agents]


def _read_agent(path: Path, teams: list[Team]) -> Agent | None:
    record = read_record(path)
    pid, ticks = field(record, "pid", 0), field(record, "procStart", "")
    session, cwd = folder_name(field(record, "sessionId", "")), folder_field(record, "cwd")
    if not (session and cwd):
        return None
    if not (is_foreign(field(record, "pidDomain", "")) or is_running(pid, ticks)):
        return None
    # A team outlives `/clear` under its first session id, so its lead's process counts too.
    led = (t for t in teams if t.lead_session == session or _is_led_by(t, pid, ticks))
    started = min(max(field(record, "startedAt", 0), 0), 2**53) / 1000
    return Agent(pid, session, cwd, started, modified_at(path), bool(ticks), next(led, None))


def _is_led_by(team: Team, pid: int, ticks: str) -> bool:
    return team.lead_pid == pid and team.lead_start_ticks == ticks


def _after_clear(config: Path, agent: Agent, agents: list[Agent], teams: list[Team]) -> Agent:
    """An older agent, alone in its project, is taken to be writing the newest transcript."""
    if agent.reports_clear or agent.team or sum(a.cwd == agent.cwd for a in agents) > 1:
        return agent
    folder = transcripts_folder(config, agent.cwd)
    names = filter(_OWN_TRANSCRIPT.fullmatch, entries(folder))
    written, name = max(((modified_at(os.path.join(folder, n)), n) for n in names), default=(0, ""))
    session = name.removesuffix(".jsonl")
    if written <= agent.started or session == agent.session:
        return agent
    team = next((team for team in teams if team.lead_session == session), None)
    return agent._replace(session=session, team=team, inferred=True)
