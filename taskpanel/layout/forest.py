"""The dependency outline, kept up from one table to the next.

A change is analysed again only among the tasks that dependencies connect with it.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from itertools import accumulate

from taskpanel.layout.graph import Node, Tree, analyse
from taskpanel.layout.selection import difference
from taskpanel.tasks.table import Entry, Group, TaskTable


def _node(entry: Entry) -> Node:
    return Node(entry.task.blocked_by, not (entry.task.is_completed or entry.group is Group.ASIDE))


class Forest:
    def __init__(self) -> None:
        self.table = TaskTable()
        self.cycles: list[list[str]] = []
        self.longest_chain: frozenset[str] = frozenset()
        """Of unfinished tasks. Empty if none waits on another."""
        self._nodes: dict[str, Node] = {}
        self._keys: dict[str, str] = {}
        self._dependents: dict[str, set[str]] = {}
        # For each task, the key of its tree's root and its row in that tree.
        self._places: dict[str, tuple[str, int]] = {}
        # These four run side by side, in the roots' order.
        self._roots: list[str] = []
        self._trees: list[Tree] = []
        self._sizes: list[int] = []
        self._chain_sizes: list[int] = []
        self._starts = [0]

    def __len__(self) -> int:
        return self._starts[-1]

    def window(self, start: int, count: int) -> list[tuple[str, int]]:
        """Ids, each with its depth."""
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
        old, new = ({e.task.id: (e.key, _node(e)) for e in entries} for entries in (left, came))
        if moved := [key for key in old.keys() | new.keys() if old.get(key) != new.get(key)]:
            # Taken before the edit, so that it holds the tasks that the edit cuts loose.
            near = {*moved, *(b for key in moved if key in old for b in old[key][1].blockers)}
            for task_id in moved:
                self._set(task_id, new.get(task_id))
            self._replant(self._connected(near))
        return self

    def _set(self, task_id: str, new: tuple[str, Node] | None) -> None:
        if old := self._nodes.pop(task_id, None):
            del self._keys[task_id]
            for blocker in set(old.blockers):
                self._dependents[blocker].remove(task_id)
                if not self._dependents[blocker]:
                    del self._dependents[blocker]
        if new:
            self._keys[task_id], self._nodes[task_id] = new
            for blocker in new[1].blockers:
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

    def _replant(self, ids: set[str]) -> None:
        felled = {place[0] for task_id in ids if (place := self._places.pop(task_id, None))}
        for root in sorted(felled, reverse=True):
            at = bisect_left(self._roots, root)
            del self._roots[at], self._trees[at], self._sizes[at], self._chain_sizes[at]
        present = sorted(filter(self._nodes.__contains__, ids), key=self._keys.__getitem__)
        trees, cycles = analyse({task_id: self._nodes[task_id] for task_id in present})
        for tree in trees:
            root = self._keys[tree.outline[0][0]]
            at = bisect_left(self._roots, root)
            self._roots.insert(at, root)
            self._trees.insert(at, tree)
            self._sizes.insert(at, len(tree.outline))
            self._chain_sizes.insert(at, len(tree.chain))
            for row, (task_id, _) in enumerate(tree.outline):
                self._places[task_id] = root, row
        cycles += [cycle for cycle in self.cycles if cycle[0] not in ids]
        self.cycles = sorted(cycles, key=lambda cycle: self._keys[cycle[0]])
        self._starts = list(accumulate(self._sizes, initial=0))
        longest = max(self._chain_sizes, default=0)
        chain = self._trees[self._chain_sizes.index(longest)].chain if longest > 1 else ()
        self.longest_chain = frozenset(chain)
