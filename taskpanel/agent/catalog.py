"""Every list that has tasks, for the picker and `taskpanel lists`."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from taskpanel.agent.home import list_names
from taskpanel.agent.places import open_list, todo_places
from taskpanel.agent.sessions import live_agents
from taskpanel.agent.teams import read_teams
from taskpanel.agent.todos import GLANCE_BYTES
from taskpanel.agent.transcript import project_of
from taskpanel.agents.model import ListRef


class ListSummary(NamedTuple):
    ref: ListRef
    project: Path | None
    done: int
    total: int
    updated: float
    live: bool


def summarize_lists(config: Path) -> list[ListSummary]:
    """Live lists first, then the most recently written."""
    return sorted(_summaries(config), key=lambda each: (each.live, each.updated), reverse=True)


def _summaries(config: Path) -> Iterator[ListSummary]:
    teams = read_teams(config)
    agents = live_agents(config, teams)
    sessions = todo_places(config)
    live = {name for agent in agents for name in (agent.list_name, agent.session)}
    projects = {team.folder: team.members[0].cwd for team in teams if team.members}
    projects |= {agent.list_name: agent.cwd for agent in agents}
    transcripts = {name: s.path for name, s in sessions.items() if s.kind == "transcript"}
    transcripts |= {f"session-{name[:8]}": path for name, path in transcripts.items()}
    project_by_folder: dict[Path, Path | None] = {}

    def project(name: str) -> Path | None:
        if projects.get(name) or not (transcript := transcripts.get(name)):
            return projects.get(name)
        if not project_by_folder.get(transcript.parent):
            project_by_folder[transcript.parent] = project_of(transcript)
        return project_by_folder[transcript.parent]

    places = [sessions[name] for name in live if name in sessions]
    places += [ListRef(name, config / "tasks" / name) for name in list_names(config)]
    for ref in places:
        name, source = ref.name, open_list(ref, GLANCE_BYTES)
        seen = [each for each in source.read(source.names()).seen if not each.task.is_placeholder]
        if seen:
            done = sum(each.task.is_completed for each in seen)
            updated = max(each.written for each in seen)
            yield ListSummary(ref, project(name), done, len(seen), updated, name in live)
