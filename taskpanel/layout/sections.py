"""The rows of a Markdown plan: its tasks in the file's order, under their sections."""

from collections.abc import Sequence
from itertools import groupby

from taskpanel.layout.chrome import extent
from taskpanel.layout.glyphs import Glyphs
from taskpanel.layout.line import cells, clipped, gap, span
from taskpanel.layout.rows import Row
from taskpanel.layout.styles import FAINT, STRONG
from taskpanel.tasks.table import Entry, TaskTable

_HEADING_STAYS_FROM_ROWS = 4


class SectionRows:
    def __init__(self, table: TaskTable, width: int, glyphs: Glyphs) -> None:
        self._rows: list[Row] = []
        self._headings: list[int | None] = []
        """For each row, the position of its section's heading."""
        for section, group in groupby(table.entries, lambda entry: entry.task.section):
            entries = list(group)
            heading = len(self._rows) if section else None
            if section:
                self._rows.append(_heading_row(section, entries, width, glyphs))
            self._rows += map(Row, entries)
            self._headings += [heading] * (len(self._rows) - len(self._headings))
        self._entries = {at: row.entry for at, row in enumerate(self._rows) if row.entry}

    def __len__(self) -> int:
        return len(self._rows)

    def window(self, start: int, count: int) -> list[Row]:
        return self._rows[start : start + count]

    def position(self, task_id: str) -> int | None:
        return next((at for at, entry in self._entries.items() if entry.task.id == task_id), None)

    def next_open(self) -> int:
        """Returns the position of the task after the last one that we saw being ticked.

        If we saw no tick, it is that of the first unfinished task.
        """
        entries = self._entries.items()
        ticks = [(e.since, at) for at, e in entries if e.task.is_completed and e.witnessed]
        if ticks:
            return next((at for at, _ in entries if at > max(ticks)[1]), max(ticks)[1])
        return next((at for at, e in entries if not e.task.is_completed), len(self) - 1)

    def resting_top(self, count: int) -> int:
        """Returns the first of `count` rows to show when the user has not scrolled.

        A third of the rows come before the next open task.
        """
        # The heading covers the top row, and the latest tick should still show.
        before = max(count // 3, 2) if count >= _HEADING_STAYS_FROM_ROWS else count // 3
        return max(min(self.next_open() - before, len(self) - count), 0)

    def extent(self, positions: Sequence[int]) -> str:
        """Says which of the tasks are on screen. Headings do not count."""
        shown = [index for index, at in enumerate(self._entries) if at in positions]
        return extent(shown[0], len(shown), len(self._entries)) if shown else ""

    def on_screen(self, top: int, count: int, cursor: int | None) -> list[int]:
        """Returns the positions of `count` rows from `top`.

        The first is replaced by the heading of its section, so that this stays in view.
        """
        positions = list(range(top, top + count))
        heading = self._headings[top]
        if heading is not None and count >= _HEADING_STAYS_FROM_ROWS and cursor != top:
            positions[0] = heading
        return positions


def _heading_row(section: str, entries: list[Entry], width: int, glyphs: Glyphs) -> Row:
    done = sum(entry.task.is_completed for entry in entries)
    count = gap(2) + span(f"{done}/{len(entries)}", FAINT)
    title = span(section, FAINT if done == len(entries) else STRONG)
    return Row(None, clipped(title, max(width - cells(count) - 2, 1), glyphs.ellipsis) + count)
