"""The JSON of `history` and `report`. Later releases may add keys, and never remove one."""

from pathlib import Path
from typing import Any

from taskpanel.history.model import RecordedTask, RunDetails, Session
from taskpanel.text import timestamp
from taskpanel.work.evidence import Evidence

Record = dict[str, Any]


def run_record(details: RunDetails) -> Record:
    run, origin = details.run, details.run.origin
    return {
        "id": run.id,
        "list": origin.name,
        "path": str(origin.path),
        "title": origin.title,
        "agent": origin.agent_name,
        "kind": origin.kind,
        **_place_record(origin.project, origin.branch),
        "firstSeen": timestamp(run.first_seen),
        "lastSeen": timestamp(run.last_seen),
        "outcome": run.outcome,
        "done": run.done,
        "total": run.total,
        **_evidence_record(details.evidence),
        "tasks": [_task_record(each) for each in details.tasks],
    }


def session_record(session: Session) -> Record:
    return {
        "id": session.id,
        "kind": session.kind,
        "title": session.title,
        **_place_record(session.project, session.branch),
        "firstSeen": timestamp(session.first_seen),
        "lastSeen": timestamp(session.last_seen),
        "turns": session.turns,
        "runs": list(session.runs),
        **_evidence_record(session.evidence),
        "pullRequest": session.evidence.pull_request,
    }


def _task_record(recorded: RecordedTask) -> Record:
    return recorded.task.to_dict() | {
        "seconds": None if recorded.seconds is None else round(recorded.seconds, 3),
        "deleted": recorded.deleted,
        "formerSubjects": list(recorded.former_subjects),
        **_evidence_record(recorded.evidence),
        "shared": recorded.evidence.is_shared,
        "events": [event._asdict() | {"at": timestamp(event.at)} for event in recorded.events],
    }


def _place_record(project: Path | None, branch: str | None) -> Record:
    name, path = (project.name, str(project)) if project else (None, None)
    return {"project": name, "projectPath": path, "branch": branch}


def _evidence_record(evidence: Evidence) -> Record:
    names, tokens = ("input", "output", "cacheRead", "cacheWrite"), evidence.tokens
    return {
        "files": list(evidence.files),
        "tokens": tokens and dict(zip(names, tokens, strict=True)),
        **evidence.as_json(),
    }
