"""The dependency view, which nests each task under its blocker.

Nothing here recurses, so a chain may have any length. After a change, only the tasks that
dependencies connect to it are analysed again.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import NamedTuple

from taskpanel.layout.glyphs import Glyphs
from taskpanel.layout.line import Line, gap, span
from taskpanel.layout.listing import difference
from taskpanel.layout.rows import Row
from taskpanel.layout.styles import ACCENT, FAINT, WARNING
from taskpanel.tasks.table import Entry, Group, TaskTable

MOST_CYCLES_NAMED = 5
_IDS_NAMED = 8


class Node(NamedTuple):
    blockers: tuple[str, ...]
    is_open: bool
    key: str = ""
    """The task's place in the order of ids."""


class Tree(NamedTuple):
    outline: list[tuple[str, int]]
    """Each task's id and depth as drawn: under the blocker with the longest unfinished chain."""
    chain: list[str]
    """This is the tree's longest chain of unfinished tasks."""


def analyse(nodes: Mapping[str, Node]) -> tuple[list[Tree], list[list[str]]]:
    """Arranges the tasks into trees that hold each task once, and finds some of the cycles."""
    order, cycles = _blockers_first(nodes)
    # A task's rank is the length of the open chain that ends at it, and then its depth.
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
    """Orders the tasks so that blockers come first, and collects a few distinct cycles."""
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


def _node(entry: Entry) -> Node:
    is_open = not (entry.task.is_completed or entry.group is Group.ASIDE)
    return Node(entry.task.blocked_by, is_open, entry.key)


class Forest:
    """The trees of a whole list, updated from the changes between two tables."""

    def __init__(self) -> None:
        self.table = TaskTable()
        self.cycles: list[list[str]] = []
        self.longest_chain: frozenset[str] = frozenset()
        """These ids form the longest chain of unfinished tasks. It is empty if none is blocked."""
        self._nodes: dict[str, Node] = {}
        self._dependents: dict[str, set[str]] = {}
        # This maps each task to the key of its tree's root, and its row in that tree.
        self._places: dict[str, tuple[str, int]] = {}
        # These four lists are parallel, and sorted by the roots' keys.
        self._roots: list[str] = []
        self._trees: list[Tree] = []
        self._sizes: list[int] = []
        self._chain_sizes: list[int] = []
        self._starts = [0]

    def __len__(self) -> int:
        return self._starts[-1]

    def window(self, start: int, count: int) -> list[tuple[str, int]]:
        """Returns the id and the depth of up to `count` rows, from row `start` on."""
        rows: list[tuple[str, int]] = []
        at = bisect_right(self._starts, start) - 1
        start -= self._starts[at]
        for tree in self._trees[at : at + count]:
            rows += tree.outline[start : start + count - len(rows)]
            start = 0
        return rows

    def position(self, task_id: str) -> int | None:
        if place := self._places.get(task_id):
            return self._starts[bisect_left(self._roots, place[0])] + place[1]
        return None

    def follow(self, table: TaskTable) -> "Forest":
        left, came = difference(self.table, table)
        self.table = table
        old, new = ({e.task.id: _node(e) for e in entries} for entries in (left, came))
        if moved := [key for key in old.keys() | new.keys() if old.get(key) != new.get(key)]:
            # Collect these before the edit, to include the tasks that the edit disconnects.
            near = {*moved, *(b for key in moved if key in old for b in old[key].blockers)}
            for task_id in moved:
                self._set(task_id, new.get(task_id))
            self._rebuild(self._connected(near))
        return self

    def _set(self, task_id: str, new: Node | None) -> None:
        if old := self._nodes.pop(task_id, None):
            for blocker in set(old.blockers):
                self._dependents[blocker].remove(task_id)
                if not self._dependents[blocker]:
                    del self._dependents[blocker]
        if new:
            self._nodes[task_id] = new
            for blocker in new.blockers:
                self._dependents.setdefault(blocker, set()).add(task_id)

    def _connected(self, ids: Iterable[str]) -> set[str]:
        found = set(ids)
        waiting = list(found)
        while waiting:
            task_id = waiting.pop()
            node = self._nodes.get(task_id)
            for other in (*(node.blockers if node else ()), *self._dependents.get(task_id, ())):
                if other not in found and other in self._nodes:
                    found.add(other)
                    waiting.append(other)
        return found

    def _rebuild(self, ids: set[str]) -> None:
        removed = {place[0] for task_id in ids if (place := self._places.pop(task_id, None))}
        for root in sorted(removed, reverse=True):
            at = bisect_left(self._roots, root)
            del self._roots[at], self._trees[at], self._sizes[at], self._chain_sizes[at]
        present = sorted(self._nodes.keys() & ids, key=lambda each: self._nodes[each].key)
        trees, cycles = analyse({task_id: self._nodes[task_id] for task_id in present})
        for tree in trees:
            root = self._nodes[tree.outline[0][0]].key
            at = bisect_left(self._roots, root)
            self._roots.insert(at, root)
            self._trees.insert(at, tree)
            self._sizes.insert(at, len(tree.outline))
            self._chain_sizes.insert(at, len(tree.chain))
            for row, (task_id, _) in enumerate(tree.outline):
                self._places[task_id] = root, row
        cycles += [cycle for cycle in self.cycles if cycle[0] not in ids]
        self.cycles = sorted(cycles, key=lambda cycle: self._nodes[cycle[0]].key)
        self._starts = list(accumulate(self._sizes, initial=0))
        longest = max(self._chain_sizes, default=0)
        chain = self._trees[self._chain_sizes.index(longest)].chain if longest > 1 else ()
        self.longest_chain = frozenset(chain)


class TreeRows:
    def __init__(self, forest: Forest, width: int, glyphs: Glyphs) -> None:
        self._forest, self._glyphs = forest, glyphs
        self._deepest = max(width // 10, 2)
        cycles = forest.cycles[:MOST_CYCLES_NAMED]
        self._notes = [Row(None, span(self._named(cycle), WARNING)) for cycle in cycles]
        if chain := forest.longest_chain:
            legend = span(f" longest open chain: {len(chain)} tasks", FAINT)
            self._notes.append(Row(None, span(glyphs.chain, ACCENT) + legend))

    def __len__(self) -> int:
        return len(self._notes) + len(self._forest)

    def window(self, start: int, count: int) -> list[Row]:
        notes, table = self._notes[start : start + count], self._forest.table
        outline = self._forest.window(max(start - len(self._notes), 0), count - len(notes))
        return notes + [Row(table.get(key), self._lead(key, depth)) for key, depth in outline]

    def position(self, task_id: str) -> int | None:
        at = self._forest.position(task_id)
        return None if at is None else len(self._notes) + at

    def _lead(self, task_id: str, depth: int) -> Line:
        glyphs, chain = self._glyphs, self._forest.longest_chain
        lead = span(f"{glyphs.chain} ", ACCENT) if task_id in chain else gap(2 if chain else 0)
        # Past the deepest indent that fits, the depth is written out.
        indent = "  " * (depth - 1) if depth <= self._deepest else str(depth)
        indent = indent.rjust(2 * (min(depth, self._deepest) - 1))
        return lead + span(f"{indent}{glyphs.branch} ", FAINT) if depth else lead

    def _named(self, cycle: list[str]) -> str:
        ids = [*cycle, cycle[0]]
        if len(ids) > _IDS_NAMED:
            ids = [*ids[:3], f"({len(cycle) - 4} more)", *ids[-2:]]
        return "! Cycle: " + f" {self._glyphs.waits} ".join(ids)
