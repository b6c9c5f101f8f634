"""What a transcript told of tasks, as history keeps it until it is played into runs."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from taskpanel.agents.events import AgentEvent, PlanSet, TaskChanged, TasksListed
from taskpanel.agents.plans import MAX_STEPS
from taskpanel.clock import YEAR_9000
from taskpanel.errors import Unreadable
from taskpanel.ledger.names import is_task_id
from taskpanel.tasks.plain import OTHER_STATUS, STATUSES, PlainTask
from taskpanel.tasks.reading import task_from

Told = TaskChanged | TasksListed | PlanSet


class Change(NamedTuple):
    entry: Told
    transcript: int = 0
    about: str = "[false, {}]"
    """JSON: whether a subagent or a teammate told it, and whose it was, as in a run's row."""


def is_usable(entry: AgentEvent) -> bool:
    if isinstance(entry, TaskChanged) and not is_task_id(entry.task_id):
        return False
    if isinstance(entry, PlanSet) and len(entry.steps) > MAX_STEPS:
        return False
    return 0 < entry.at < YEAR_9000


def encoded(entry: Told) -> str:
    if isinstance(entry, PlanSet):
        return json.dumps(["plan", [each.to_dict() for each in entry.steps]])
    return json.dumps(
        ["task" if isinstance(entry, TaskChanged) else "listed", *entry[2:]], default=dict
    )


def decoded(entry_id: str, at: float, body: str) -> Told:
    kind, *values = json.loads(body)
    if kind == "plan":
        return PlanSet(entry_id, at, [task_from(each) for each in values[0]])
    return (TaskChanged if kind == "task" else TasksListed)(entry_id, at, *values)


def changed(task: PlainTask, fields: Mapping[str, Any]) -> PlainTask:
    """`task` with these values. A change that no task could hold is left out."""
    if len(fields) == 1 and fields.get("status") in STATUSES and not task.extra:
        return task._replace(status=fields["status"])
    record = task.to_dict()
    if "status" in fields:
        record.pop(OTHER_STATUS, None)
    for key, value in fields.items():
        if key in ("blocks", "blockedBy") and isinstance(value, list | tuple):
            value = list(dict.fromkeys([*record[key], *map(str, value)]))
        elif key == "metadata" and isinstance(value, dict):
            value = {k: v for k, v in {**record.get(key, {}), **value}.items() if v is not None}
        record[key] = value
    try:
        return task_from(record | {"id": task.id})
    except Unreadable:
        return task
