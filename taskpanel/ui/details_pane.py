"""The open details: which task, how far scrolled, and which link the cursor is on."""

from taskpanel.layout.chrome import extent, scrolled
from taskpanel.layout.details import Details, details
from taskpanel.layout.line import Line, span
from taskpanel.layout.rows import Look
from taskpanel.layout.styles import FAINT
from taskpanel.tasks.table import TaskTable


class DetailsPane:
    def __init__(self, task_id: str) -> None:
        self.task_id = task_id
        self._top = 0
        self._link: int | None = None
        self._shown = Details([], {})

    @property
    def chosen_link(self) -> str | None:
        return self._shown.links.get(self._link_line())

    def link_at(self, row: int) -> str | None:
        return self._shown.links.get(self._top + row)

    def scroll(self, step: int) -> None:
        self._top, self._link = self._top + step, None

    def next_link(self, step: int) -> None:
        if count := len(self._shown.links):
            self._link = (min(step, 0) if self._link is None else self._link + step) % count

    def lines(self, table: TaskTable, width: int, height: int, look: Look) -> list[Line]:
        if (entry := table.get(self.task_id)) is None:
            self._shown = Details([span(f" Task {self.task_id} has left the list", FAINT)], {})
        else:
            self._shown = details(table, entry, width, look, self._link)
        lines = self._shown.lines
        count = len(lines) if len(lines) <= height else max(height - 1, 1)
        link = self._link_line()
        self._top = scrolled(self._top, link if link >= 0 else None, len(lines), count)
        shown = lines[self._top : self._top + count]
        if count < min(len(lines), height):
            where = extent(self._top, count, len(lines))
            shown.append(span(f" {look.glyphs.ellipsis} lines {where}", FAINT))
        return shown

    def _link_line(self) -> int:
        lines = list(self._shown.links)
        return lines[self._link] if self._link is not None and self._link < len(lines) else -1
