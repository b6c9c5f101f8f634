"""Holds the state of the open details: the task, the scroll position and the chosen link."""

from itertools import chain

from taskpanel.layout.chrome import extent, scrolled
from taskpanel.layout.details import Details, dependents_of, details
from taskpanel.layout.line import Line, span
from taskpanel.layout.styles import FAINT
from taskpanel.ui.effort import LiveEffort
from taskpanel.ui.panel import Panel

_TIGHT_BELOW_HEIGHT = 10


class DetailsPane:
    def __init__(self, panel: Panel, task_id: str) -> None:
        self.task_id, self._panel = task_id, panel
        self._dependents, self._effort = dependents_of(task_id), LiveEffort(panel, task_id)
        self._top = 0
        self._link: int | None = None
        self._shown = Details([], {})

    @property
    def chosen_link(self) -> str | None:
        return self._shown.links.get(self._link_line())

    def link_at(self, row: int) -> str | None:
        return self._shown.links.get(self._top + row)

    @property
    def has_links(self) -> bool:
        return bool(self._shown.links)

    def close(self) -> None:
        self._effort.close()

    def scroll(self, step: int) -> None:
        self._top, self._link = self._top + step, None

    def next_link(self, step: int) -> None:
        if count := len(self._shown.links):
            self._link = (min(step, 0) if self._link is None else self._link + step) % count

    def lines(self, width: int, height: int) -> list[Line]:
        table, context = self._panel.view.snapshot.table, self._panel.context
        if (entry := table.get(self.task_id)) is None:
            self._shown = Details([span(f" Task {self.task_id} has left the list", FAINT)], {})
        else:
            self._shown = details(
                table,
                entry,
                chain.from_iterable(self._dependents.groups_in(table)),
                width,
                context,
                link=self._link,
                effort=self._effort.facts(entry.task.status),
                is_tight=height < _TIGHT_BELOW_HEIGHT,
            )
        lines = self._shown.lines
        count = len(lines) if len(lines) <= height else max(height - 1, 1)
        link = self._link_line()
        self._top = scrolled(self._top, link if link >= 0 else None, len(lines), count)
        shown = lines[self._top : self._top + count]
        if count < min(len(lines), height):
            where = extent(self._top, count, len(lines))
            shown.append(span(f" {context.glyphs.ellipsis} lines {where}", FAINT))
        return shown

    def _link_line(self) -> int:
        lines = list(self._shown.links)
        return lines[self._link] if self._link is not None and self._link < len(lines) else -1
