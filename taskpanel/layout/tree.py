"""The dependency view: tasks nested under their blockers."""

from taskpanel.layout.glyphs import Glyphs
from taskpanel.layout.graph import Graph, Node, analyse
from taskpanel.layout.line import Line, gap, span
from taskpanel.layout.rows import Row
from taskpanel.layout.styles import ACCENT, FAINT, WARNING
from taskpanel.tasks.table import TaskTable

_IDS_NAMED = 8


class TreeRows:
    """Give it the rows before as `earlier`, and an edit that moves no task costs no analysis."""

    def __init__(
        self, table: TaskTable, width: int, glyphs: Glyphs, earlier: "TreeRows | None" = None
    ) -> None:
        self._board, self._glyphs = table, glyphs
        self._deepest = max(width // 10, 2)
        tasks = (entry.task for entry in table.entries)
        self._nodes: dict[str, Node] = {t.id: Node(t.blocked_by, not t.is_completed) for t in tasks}
        is_same = earlier is not None and earlier._nodes == self._nodes
        self.graph: Graph = earlier.graph if earlier and is_same else analyse(self._nodes)
        self._positions = {task_id: at for at, (task_id, _) in enumerate(self.graph.outline)}
        self._notes = [Row(None, span(self._named(cycle), WARNING)) for cycle in self.graph.cycles]
        if chain := self.graph.longest_chain:
            legend = span(f" longest open chain: {len(chain)} tasks", FAINT)
            self._notes.append(Row(None, span(glyphs.chain, ACCENT) + legend))

    def __len__(self) -> int:
        return len(self._notes) + len(self.graph.outline)

    def window(self, start: int, count: int) -> list[Row]:
        notes = self._notes[start : start + count]
        start = max(start - len(self._notes), 0)
        outline = self.graph.outline[start : start + count - len(notes)]
        return notes + [Row(self._board.get(key), self._lead(key, depth)) for key, depth in outline]

    def position(self, task_id: str) -> int | None:
        at = self._positions.get(task_id)
        return None if at is None else len(self._notes) + at

    def _lead(self, task_id: str, depth: int) -> Line:
        glyphs, chain = self._glyphs, self.graph.longest_chain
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
