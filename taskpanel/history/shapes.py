"""The JSON of `history` and `report`. Later releases may add keys, and never remove one."""

from collections.abc import Iterable
from typing import Any

from taskpanel.history.model import Effort, RecordedTask, total_effort
from taskpanel.history.selection import Story
from taskpanel.text import timestamp

Record = dict[str, Any]


def runs_record(stories: Iterable[Story]) -> Record:
    return {"runs": [_run_record(story) for story in stories]}


def _run_record(story: Story) -> Record:
    run, origin = story.run, story.run.origin
    return {
        "id": run.id,
        "list": origin.name,
        "path": str(origin.path),
        "title": origin.title,
        "agent": origin.agent_name,
        "kind": origin.kind,
        "project": origin.project and origin.project.name,
        "projectPath": origin.project and str(origin.project),
        "branch": origin.branch,
        "firstSeen": timestamp(run.first_seen),
        "lastSeen": timestamp(run.last_seen),
        "outcome": run.outcome,
        "done": run.done,
        "total": run.total,
        **_effort_record(total_effort(each.effort for each in story.tasks)),
        "tasks": [_task_record(each) for each in story.tasks],
    }


def _task_record(recorded: RecordedTask) -> Record:
    return recorded.task.to_dict() | {
        "seconds": None if recorded.seconds is None else round(recorded.seconds, 3),
        "deleted": recorded.deleted,
        "formerSubjects": list(recorded.former_subjects),
        **_effort_record(recorded.effort),
        "shared": recorded.effort.is_shared,
        "events": [event._asdict() | {"at": timestamp(event.at)} for event in recorded.events],
    }


def _effort_record(effort: Effort) -> Record:
    names, tokens = ("input", "output", "cacheRead", "cacheWrite"), effort.tokens
    return {"files": list(effort.files), "tokens": tokens and dict(zip(names, tokens, strict=True))}
