"""The dependency view: tasks nested under their blockers."""

from taskpanel.layout.forest import Forest
from taskpanel.layout.glyphs import Glyphs
from taskpanel.layout.graph import MOST_CYCLES_NAMED
from taskpanel.layout.line import Line, gap, span
from taskpanel.layout.rows import Row
from taskpanel.layout.styles import ACCENT, FAINT, WARNING

_IDS_NAMED = 8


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
