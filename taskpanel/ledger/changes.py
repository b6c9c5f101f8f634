"""Describes changes to tasks and their dependencies, and applies them in memory.

An edge is one dependency. It is stored twice: in the blocker's `blocks`, and in the blocked task's
`blockedBy`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

from taskpanel.errors import Refused, Unreadable
from taskpanel.tasks.plain import PlainTask, Status
from taskpanel.tasks.reading import task_from
from taskpanel.tasks.source import ListRef


class Edge(NamedTuple):
    blocker: str
    blocked: str


def edges_of(task_id: str, blocked_by: Iterable[str], blocks: Iterable[str]) -> list[Edge]:
    return [Edge(task_id, each) for each in blocks] + [Edge(each, task_id) for each in blocked_by]


def edges_in(tasks: Iterable[PlainTask]) -> list[Edge]:
    """Returns every dependency in the `blocks` and `blocked_by` of `tasks`, without repeats."""
    found = (edge for task in tasks for edge in edges_of(task.id, task.blocked_by, task.blocks))
    return list(dict.fromkeys(found))


def other_ends(task_id: str, edges: Iterable[Edge]) -> list[str]:
    return list(dict.fromkeys(end for edge in edges for end in edge if end != task_id))


def linked(
    tasks: Mapping[str, PlainTask], added: Iterable[Edge], removed: Iterable[Edge] = ()
) -> dict[str, PlainTask]:
    """Returns a copy of `tasks` with these dependencies changed. An end not in it is skipped."""
    result = dict(tasks)
    for is_added, edges in ((False, removed), (True, added)):
        for blocker, blocked in edges:
            if task := result.get(blocker):
                result[blocker] = task._replace(blocks=_set(task.blocks, blocked, is_added))
            if task := result.get(blocked):
                result[blocked] = task._replace(blocked_by=_set(task.blocked_by, blocker, is_added))
    return result


def _set(ids: tuple[str, ...], task_id: str, is_member: bool) -> tuple[str, ...]:
    if is_member:
        return ids if task_id in ids else (*ids, task_id)
    return tuple(each for each in ids if each != task_id)


def keeping_edges(task: PlainTask, keep: Callable[[str], bool]) -> PlainTask:
    blocks, blocked_by = tuple(filter(keep, task.blocks)), tuple(filter(keep, task.blocked_by))
    return task._replace(blocks=blocks, blocked_by=blocked_by)


def refuse_cycle(
    task_id: str, edges: Iterable[Edge], blockers_of: Callable[[str], Iterable[str]]
) -> None:
    """Raises Refused if one of `edges`, which all touch `task_id`, would close a cycle."""
    added: dict[str, list[str]] = {}
    for blocker, blocked in edges:
        added.setdefault(blocked, []).append(blocker)
    # A search state is a task, and whether the path to it used a new edge. A cycle of old edges
    # alone is not the caller's fault, so it is not refused.
    start, goal = (task_id, False), (task_id, True)
    came_from = {start: start}
    frontier = [start]
    while frontier and goal not in came_from:
        state = current, used_new = frontier.pop()
        steps = [(other, used_new) for other in blockers_of(current)]
        for step in (*steps, *((other, True) for other in added.get(current, ()))):
            if step not in came_from:
                came_from[step] = state
                frontier.append(step)
    if goal in came_from:
        path = [goal]
        while path[-1] != start:
            path.append(came_from[path[-1]])
        ids = [step[0] for step in reversed(path)]
        ids = ids if len(ids) <= 8 else [*ids[:4], "...", *ids[-3:]]
        raise Refused(f"that would make a cycle: {' is blocked by '.join(ids)}")


# These fields are replaced whole. The table maps each attribute to its key in the file.
FIELDS = {
    "subject": "subject",
    "description": "description",
    "active_form": "activeForm",
    "status": "status",
    "owner": "owner",
}


class _TaskFields(TypedDict, total=False):
    description: str | None
    active_form: str | None
    owner: str | None
    metadata: Mapping[str, Any] | None
    """These keys are merged into the task's metadata. A value of None removes its key."""


class NewTask(_TaskFields, total=False):
    """What a new task may have besides its subject."""

    blocked_by: Sequence[str]
    blocks: Sequence[str]


class TaskChanges(_TaskFields, total=False):
    """The changes to make to a task. A value of None leaves its field as it is."""

    subject: str | None
    status: Status | None
    add_blocked_by: Sequence[str]
    add_blocks: Sequence[str]
    remove_blocked_by: Sequence[str]
    remove_blocks: Sequence[str]


def fields_asked(changes: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in changes.items() if name in FIELDS and value is not None}


def edges_asked(task_id: str, changes: TaskChanges) -> tuple[list[Edge], list[Edge]]:
    """Returns the dependencies to add, and the dependencies to remove."""
    added = edges_of(task_id, changes.get("add_blocked_by", ()), changes.get("add_blocks", ()))
    removed = edges_of(
        task_id, changes.get("remove_blocked_by", ()), changes.get("remove_blocks", ())
    )
    if both := set(added).intersection(removed):
        blocker, blocked = min(both)
        raise Refused(f"task {blocked} cannot both start and stop being blocked by {blocker}")
    return added, removed


def edited(task: PlainTask, changes: Mapping[str, Any]) -> PlainTask:
    """Returns `task` with the new fields and metadata. Its dependencies are not changed."""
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


class Edit(NamedTuple):
    """The tasks before and after one operation, which is enough to undo it."""

    ref: ListRef
    ids: tuple[str, ...]
    """These are the tasks that the caller asked to change."""
    before: Mapping[str, PlainTask]
    """This has every task that was written or deleted, including those linked to `ids`."""
    after: Mapping[str, PlainTask]
    is_carry: bool = False
    """Whether the new tasks are copies of another list's."""

    @property
    def tasks(self) -> list[PlainTask]:
        """The tasks of `ids` after the edit. A deleted task is given as it last was."""
        return [self.after.get(each) or self.before[each] for each in self.ids]

    @property
    def task(self) -> PlainTask:
        return self.tasks[0]


def edges_only_in(these: Mapping[str, PlainTask], those: Mapping[str, PlainTask]) -> list[Edge]:
    shared = set(edges_in(those.values()))
    return [edge for edge in edges_in(these.values()) if edge not in shared]
