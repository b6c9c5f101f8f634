"""Teams, from teams/<team>/config.json."""

from pathlib import Path
from typing import NamedTuple

from taskpanel.system.files import entries
from taskpanel.system.records import field, folder_field, read_record
from taskpanel.vendors.claude.sessions import Session


class RosterEntry(NamedTuple):
    name: str
    color: str
    cwd: Path | None
    is_lead: bool
    has_own_pane: bool
    is_active: bool | None


class Team(NamedTuple):
    folder: str
    """Also the name of its list."""
    name: str
    created: int
    lead_session: str
    lead_pid: int
    lead_process_start: str
    roster: tuple[RosterEntry, ...]

    def is_led_by(self, session: Session) -> bool:
        # A team outlives `/clear` under its first session id, so its lead's process counts too.
        process = session.pid, session.process_start
        return (
            self.lead_session == session.id or (self.lead_pid, self.lead_process_start) == process
        )


def _roster_entry(record: object, lead_id: str) -> RosterEntry:
    name, is_active = field(record, "name", ""), field(record, "isActive", object())
    return RosterEntry(
        name,
        field(record, "color", ""),
        folder_field(record, "cwd"),
        field(record, "agentId", "") == lead_id if lead_id else name == "team-lead",
        field(record, "tmuxPaneId", "").startswith("%"),
        is_active if isinstance(is_active, bool) else None,
    )


def read_teams(config: Path) -> list[Team]:
    """The newest first."""
    teams = []
    for folder in entries(config / "teams"):
        if record := read_record(config / "teams" / folder / "config.json"):
            members: list[object] = field(record, "members", [])
            roster = (_roster_entry(each, field(record, "leadAgentId", "")) for each in members)
            lead = record.get("leadProcess")
            teams.append(
                Team(
                    folder,
                    field(record, "name", folder),
                    field(record, "createdAt", 0),
                    field(record, "leadSessionId", ""),
                    field(lead, "pid", 0),
                    field(lead, "procStart", ""),
                    tuple(entry for entry in roster if entry.name),
                )
            )
    return sorted(teams, key=lambda team: (team.created, team.folder), reverse=True)
