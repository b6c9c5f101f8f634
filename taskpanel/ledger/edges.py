"""Adds and removes dependencies between tasks, and refuses cycles.

An edge is one dependency. It is stored twice: in the blocker's `blocks`, and in the blocked task's
`blockedBy`.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from taskpanel.errors import Refused
from taskpanel.tasks.plain import PlainTask


class Edge(NamedTuple):
    blocker: str
    blocked: str


def _with(ids: tuple[str, ...], task_id: str) -> tuple[str, ...]:
    return ids if task_id in ids else (*ids, task_id)


def _without(ids: tuple[str, ...], task_id: str) -> tuple[str, ...]:
    return tuple(each for each in ids if each != task_id)


def edges_of(task_id: str, blocked_by: Iterable[str], blocks: Iterable[str]) -> list[Edge]:
    return [
        *(Edge(task_id, other) for other in blocks),
        *(Edge(other, task_id) for other in blocked_by),
    ]


def edges_in(tasks: Iterable[PlainTask]) -> list[Edge]:
    """Return every dependency in the `blocks` and `blocked_by` of `tasks`, without repeats."""
    found = (edge for task in tasks for edge in edges_of(task.id, task.blocked_by, task.blocks))
    return list(dict.fromkeys(found))


def other_ends(task_id: str, edges: Iterable[Edge]) -> list[str]:
    return list(dict.fromkeys(end for edge in edges for end in edge if end != task_id))


def linked(tasks: Mapping[str, PlainTask], edges: Iterable[Edge]) -> dict[str, PlainTask]:
    """Return a copy of `tasks` with these dependencies added. An end not in `tasks` is skipped."""
    result = dict(tasks)
    for blocker, blocked in edges:
        if task := result.get(blocker):
            result[blocker] = task._replace(blocks=_with(task.blocks, blocked))
        if task := result.get(blocked):
            waits = _with(task.blocked_by, blocker)
            result[blocked] = task._replace(blocked_by=waits)
    return result


def unlinked(tasks: Mapping[str, PlainTask], edges: Iterable[Edge]) -> dict[str, PlainTask]:
    """Return a copy of `tasks` without these dependencies. An end not in `tasks` is skipped."""
    result = dict(tasks)
    for blocker, blocked in edges:
        if task := result.get(blocker):
            result[blocker] = task._replace(blocks=_without(task.blocks, blocked))
        if task := result.get(blocked):
            result[blocked] = task._replace(blocked_by=_without(task.blocked_by, blocker))
    return result


def keeping_edges(task: PlainTask, keep: Callable[[str], bool]) -> PlainTask:
    blocks, blocked_by = tuple(filter(keep, task.blocks)), tuple(filter(keep, task.blocked_by))
    return task._replace(blocks=blocks, blocked_by=blocked_by)


def refuse_cycle(
    task_id: str, edges: Iterable[Edge], blockers_of: Callable[[str], Iterable[str]]
) -> None:
    """Raise Refused if one of `edges`, which all touch `task_id`, would close a cycle."""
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
