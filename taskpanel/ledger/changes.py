"""Describes the changes that can be made to one task, and applies them."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from taskpanel.errors import Refused, Unreadable
from taskpanel.ledger.edges import Edge, edges_of
from taskpanel.tasks.plain import PlainTask, Status
from taskpanel.tasks.reading import task_from

# These fields are replaced whole. The table maps each attribute to its key in the file.
FIELDS = {
    "subject": "subject",
    "description": "description",
    "active_form": "activeForm",
    "status": "status",
    "owner": "owner",
}


class TaskChanges(TypedDict, total=False):
    """The changes to make to a task. A value of None leaves its field as it is."""

    subject: str | None
    description: str | None
    active_form: str | None
    status: Status | None
    owner: str | None
    metadata: Mapping[str, Any] | None
    """These keys are merged into the task's metadata. A value of None removes its key."""
    add_blocked_by: Sequence[str]
    add_blocks: Sequence[str]
    remove_blocked_by: Sequence[str]
    remove_blocks: Sequence[str]


def fields_asked(changes: TaskChanges) -> dict[str, object]:
    return {name: value for name, value in changes.items() if name in FIELDS and value is not None}


def edges_asked(task_id: str, changes: TaskChanges) -> tuple[list[Edge], list[Edge]]:
    """Return the dependencies to add, and the dependencies to remove."""
    added = edges_of(task_id, changes.get("add_blocked_by", ()), changes.get("add_blocks", ()))
    removed = edges_of(
        task_id, changes.get("remove_blocked_by", ()), changes.get("remove_blocks", ())
    )
    if both := set(added).intersection(removed):
        blocker, blocked = min(both)
        raise Refused(f"task {blocked} cannot both start and stop being blocked by {blocker}")
    return added, removed


def edited(task: PlainTask, changes: TaskChanges) -> PlainTask:
    """Return `task` with the new fields and metadata. Its dependencies are not changed."""
    record = task.to_dict()
    record |= {FIELDS[name]: new for name, new in fields_asked(changes).items()}
    if metadata := changes.get("metadata"):
        removed = {key for key, value in metadata.items() if value is None}
        merged = {**record.get("metadata", {}), **metadata}
        record["metadata"] = {key: merged[key] for key in merged if key not in removed}
    try:
        task = task_from(record)
    except Unreadable as error:
        raise Refused(str(error)) from None
    if changes.get("subject") is not None and not task.subject.strip():
        raise Refused("a task needs a subject")
    return task
