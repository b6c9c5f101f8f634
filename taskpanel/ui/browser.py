"""Where the user is in a table: the view, the filter, the search, the cursor and the scroll."""

from collections.abc import Sequence
from enum import Enum

from taskpanel.layout.chrome import extent, scrolled
from taskpanel.layout.line import Line, span
from taskpanel.layout.listing import Filter, Listing
from taskpanel.layout.rows import Look, Rows, paint_rows
from taskpanel.layout.styles import FAINT
from taskpanel.layout.team import TeamRows
from taskpanel.layout.tree import TreeRows
from taskpanel.tasks.table import TaskTable


class Mode(Enum):
    LIST = ""
    TEAM = "team"
    TREE = "dependencies"


class Browser:
    def __init__(self) -> None:
        self.mode = Mode.LIST
        self.only = Filter.ALL
        self.query = ""
        self.expanded = False
        self.task_id: str | None = None
        """The task under the cursor. The cursor follows it as rows move."""
        self.cursor: int | None = None
        self.positions: Sequence[int] = ()
        """The position of each row on screen."""
        self._top = 0
        self._rows: Rows = Listing(TaskTable(), 0)
        self._made_from: object = None

    @property
    def is_narrowed(self) -> bool:
        return self.only is not Filter.ALL or bool(self.query)

    def toggle_mode(self, mode: Mode) -> None:
        self.mode = Mode.LIST if self.mode is mode else mode
        self.only, self.query, self.cursor, self._top = Filter.ALL, "", None, 0

    def narrow(self, only: Filter, query: str) -> None:
        self.mode, self.only, self.query = Mode.LIST, only, query
        self.cursor, self._top = None, 0

    def toggle_expanded(self) -> None:
        self.expanded = not self.expanded

    def drop_cursor(self) -> None:
        self.cursor = self.task_id = None
        self.expanded, self._top = False, 0

    def jump_to(self, task_id: str) -> None:
        self.only, self.query, self.task_id, self.expanded = Filter.ALL, "", task_id, True

    def move(self, step: int) -> None:
        """There is no cursor until one is asked for, and then it starts on the first row."""
        if self.cursor is None:
            self.select(step - 1 if step > 0 else 0)
        else:
            self.select(self.cursor + step)

    def select_first_task(self) -> None:
        rows = (self._rows.window(position, 1)[0] for position in self.positions)
        with_task = (at for at, row in zip(self.positions, rows, strict=True) if row.entry)
        self._rest_at(next(with_task, None))

    def select(self, position: int) -> None:
        self._rest_at(position)
        self.expanded |= self.cursor is not None and self.cursor not in self.positions

    def lines(
        self, table: TaskTable, roster: Sequence[str], width: int, height: int, look: Look
    ) -> list[Line]:
        rows = self._rows_for(table, roster, width, height, look)
        position = None if self.task_id is None else rows.position(self.task_id)
        self._rest_at(self.cursor if position is None else position)
        if not len(rows):
            self.positions = ()
            return [span(" No task matches", FAINT)]
        count = len(rows) if len(rows) <= height else max(height - 1, 1)
        if count < len(rows) and isinstance(rows, Listing) and not self.expanded:
            self.positions = rows.truncated(count, self.cursor)
            shown = rows.window(0, count - 1) + rows.window(self.positions[-1], 1)
            last = rows.hidden(shown, width - 2 - len(look.glyphs.ellipsis))
        else:
            self._top = scrolled(self._top, self.cursor, len(rows), count)
            self.positions = range(self._top, self._top + count)
            shown = rows.window(self._top, count)
            last = extent(self._top, count, len(rows))
        at = next((at for at, each in enumerate(self.positions) if each == self.cursor), None)
        lines = paint_rows(shown, width, look, at)
        if count < min(len(rows), height):
            lines.append(span(f" {look.glyphs.ellipsis} {last}", FAINT))
        return lines

    def _rest_at(self, position: int | None) -> None:
        self.cursor = self.task_id = None
        if position is not None and len(self._rows):
            self.cursor = max(min(position, len(self._rows) - 1), 0)
            if entry := self._rows.window(self.cursor, 1)[0].entry:
                self.task_id = entry.task.id

    def _rows_for(
        self, table: TaskTable, roster: Sequence[str], width: int, height: int, look: Look
    ) -> Rows:
        inputs = table, roster, width, height, self.mode, self.only, self.query, look.color_of
        if inputs != self._made_from:
            self._made_from = inputs
            if self.mode is Mode.TEAM:
                self._rows = TeamRows(table, roster, width, look)
            elif self.mode is Mode.TREE:
                earlier = self._rows if isinstance(self._rows, TreeRows) else None
                self._rows = TreeRows(table, width, look.glyphs, earlier)
            else:
                self._rows = Listing(table, height, self.only, self.query)
        return self._rows
