"""Teams, from teams/<team>/config.json."""

from pathlib import Path
from typing import NamedTuple

from taskpanel.agents.records import field, folder_field, read_record
from taskpanel.ledger.files import entries


class Member(NamedTuple):
    name: str
    color: str
    cwd: Path | None


class Team(NamedTuple):
    folder: str
    """Also the name of its list."""
    name: str
    created: int
    lead_session: str
    lead_pid: int
    lead_start_ticks: str
    members: tuple[Member, ...]


def read_teams(config: Path) -> list[Team]:
    """The newest first."""
    teams = []
    for folder in entries(config / "teams"):
        if record := read_record(config / "teams" / folder / "config.json"):
            roster: list[object] = field(record, "members", [])
            members = (
                Member(field(each, "name", ""), field(each, "color", ""), folder_field(each, "cwd"))
                for each in roster
            )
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
