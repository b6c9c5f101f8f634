"""The shape of a list's dependencies. Nothing recurses, so a chain may be any length."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

MOST_CYCLES_NAMED = 5


class Node(NamedTuple):
    blockers: tuple[str, ...]
    is_open: bool


class Tree(NamedTuple):
    outline: list[tuple[str, int]]
    """Each task with its depth, under the blocker that holds it up longest."""
    chain: list[str]
    """Its longest chain of unfinished tasks."""


def analyse(nodes: Mapping[str, Node]) -> tuple[list[Tree], list[list[str]]]:
    """Trees that hold each task once, and some of the cycles."""
    order, cycles = _blockers_first(nodes)
    # The length of the open chain that ends at a task, then its depth.
    rank: dict[str, tuple[int, int]] = {}
    parents: dict[str, str | None] = {}
    for task_id in order:
        node = nodes[task_id]
        # A blocker with no rank yet is gone, or closes a cycle.
        ranked = filter(rank.__contains__, node.blockers)
        parent = parents[task_id] = max(ranked, key=rank.__getitem__, default=None)
        chain, depth = (0, -1) if parent is None else rank[parent]
        rank[task_id] = (chain + 1 if node.is_open else 0), depth + 1
    children: dict[str | None, list[str]] = {}
    for task_id in nodes:
        children.setdefault(parents[task_id], []).append(task_id)
    trees = []
    for root in children.get(None, ()):
        outline, waiting, last = [], [root], root
        while waiting:
            task_id = waiting.pop()
            outline.append((task_id, rank[task_id][1]))
            waiting += children.get(task_id, [])[::-1]
            last = task_id if rank[task_id][0] > rank[last][0] else last
        longest: list[str] = []
        end: str | None = last
        while end is not None and nodes[end].is_open:
            longest.append(end)
            end = parents[end]
        trees.append(Tree(outline, longest))
    return trees, cycles


def _blockers_first(nodes: Mapping[str, Node]) -> tuple[list[str], list[list[str]]]:
    """A depth-first order, and some of the cycles that it met, no two through the same end."""
    order: list[str] = []
    cycles: list[list[str]] = []
    unfinished = set(nodes)
    in_cycle: set[str] = set()

    def ahead_of(task_id: str) -> Iterator[str]:
        return filter(unfinished.__contains__, nodes[task_id].blockers)

    for root in nodes:
        path = {root: ahead_of(root)} if root in unfinished else {}
        while path:
            current = next(reversed(path))
            blocker = next(path[current], None)
            if blocker is None:
                path.popitem()
                unfinished.remove(current)
                order.append(current)
            elif blocker not in path:
                path[blocker] = ahead_of(blocker)
            elif len(cycles) < MOST_CYCLES_NAMED and not {blocker, current} <= in_cycle:
                ids = list(path)
                cycles.append(ids[ids.index(blocker) :])
                in_cycle.update(cycles[-1])
    return order, cycles
