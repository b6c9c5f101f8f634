"""Holds the user's place in a list: the view, the filter, the search, the cursor and the scroll."""

from collections.abc import Sequence
from enum import Enum

from taskpanel.layout.chrome import extent, scrolled
from taskpanel.layout.context import RowContext
from taskpanel.layout.line import Line, span
from taskpanel.layout.listing import Filter, Listing, search
from taskpanel.layout.rows import Beneath, Rows, paint_rows
from taskpanel.layout.sections import SectionRows
from taskpanel.layout.selection import Selection
from taskpanel.layout.styles import FAINT
from taskpanel.layout.team import TeamRows, Workloads
from taskpanel.layout.tree import Forest, TreeRows
from taskpanel.store.view import View
from taskpanel.tasks.table import Group, TaskTable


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
        self.is_cut_short = False
        self._line_positions: Sequence[int] = ()
        self._top = 0
        self._rows: Rows = Listing(TaskTable(), 0)
        self._search: Selection | None = None
        self._workloads, self._forest = Workloads(), Forest()

    @property
    def is_narrowed(self) -> bool:
        return self.only is not Filter.ALL or bool(self.query)

    def toggle_mode(self, mode: Mode) -> None:
        is_on = self.mode is mode
        self.narrow(Filter.ALL, "")
        self.mode = Mode.LIST if is_on else mode

    def narrow(self, only: Filter, query: str) -> None:
        self.mode, self.only, self.query = Mode.LIST, only, query
        self.cursor, self._top = None, 0
        self._search = search(query) if query.strip() else None

    def toggle_expanded(self) -> None:
        self.expanded = not self.expanded

    def drop_cursor(self) -> None:
        self.cursor = self.task_id = None
        self.expanded, self._top = False, 0

    def jump_to(self, task_id: str) -> None:
        self.only, self.query, self.task_id, self.expanded = Filter.ALL, "", task_id, True
        self._search = None

    def move(self, step: int) -> None:
        """Move the cursor by `step` rows.

        It is hidden until the first move, which starts at the top, or at a plan's next task.
        """
        if self.cursor is None and isinstance(self._rows, SectionRows):
            self.select(self._rows.next_open())
        elif self.cursor is None:
            self.select(step - 1 if step > 0 else 0)
        else:
            self.select(self.cursor + step)

    def select_likeliest(self) -> None:
        """Put the cursor on the first running task on screen, or else on the first task.

        In a Markdown plan, it goes to the next task to do.
        """
        if isinstance(self._rows, SectionRows):
            self._set_cursor(self._rows.next_open())
            return
        entries = {at: e for at in self.positions if (e := self._rows.window(at, 1)[0].entry)}
        self._set_cursor(
            min(entries, key=lambda at: entries[at].group != Group.RUNNING, default=None)
        )

    def select(self, position: int) -> None:
        self._set_cursor(position)
        self.expanded |= self.cursor is not None and self.cursor not in self.positions

    def position_at(self, line: int) -> int | None:
        """Return the position of the row that was drawn on this line of the last frame."""
        return self._line_positions[line] if 0 <= line < len(self._line_positions) else None

    def is_count_line(self, line: int) -> bool:
        return line == len(self._line_positions)

    def arrange(self, view: View, width: int, height: int, context: RowContext) -> int:
        """Build the rows that `lines` will draw, and return how many there are."""
        table, choice = view.snapshot.table, view.choice
        if self.mode is Mode.TEAM:
            loads, is_gone = self._workloads.follow(table), choice.state == "gone"
            self._rows = TeamRows(loads, choice.members, width, context, is_gone=is_gone)
        elif self.mode is Mode.TREE:
            self._rows = TreeRows(self._forest.follow(table), width, context.glyphs)
        elif choice.ref and choice.ref.is_file and not self.is_narrowed:
            self._rows = SectionRows(table, width, context.glyphs)
        else:
            found = self._search.groups_in(table) if self._search else None
            self._rows = Listing(table, height, self.only, found)
        position = None if self.task_id is None else self._rows.position(self.task_id)
        self._set_cursor(self.cursor if position is None else position)
        return len(self._rows)

    def lines(self, width: int, height: int, context: RowContext, beneath: Beneath) -> list[Line]:
        """Scroll to the cursor, and draw the rows in `height` lines plus those in `beneath`."""
        rows, ellipsis = self._rows, context.glyphs.ellipsis
        if not len(rows):
            self.positions = self._line_positions = ()
            return [span(" No task matches", FAINT)]
        count = len(rows) if len(rows) <= height else max(height - 1, 1)
        if count < len(rows) and isinstance(rows, Listing) and not self.expanded:
            self.positions = rows.truncated(count, self.cursor)
            shown = rows.window(0, count - 1) + rows.window(self.positions[-1], 1)
            last = rows.hidden(shown, width - 2 - len(ellipsis))
        elif isinstance(rows, SectionRows):
            top = rows.resting_top(count) if self.cursor is None else self._top
            self._top = scrolled(top, self.cursor, len(rows), count)
            self.positions = rows.on_screen(self._top, count, self.cursor)
            shown = [rows.window(position, 1)[0] for position in self.positions]
            last = rows.extent(self.positions)
        else:
            self._top = scrolled(self._top, self.cursor, len(rows), count)
            self.positions = range(self._top, self._top + count)
            shown = rows.window(self._top, count)
            last = extent(self._top, count, len(rows))
        self.is_cut_short = count < len(rows) and not isinstance(rows, SectionRows)
        self._line_positions = [
            position
            for position, row in zip(self.positions, shown, strict=True)
            for _ in (row, *(beneath.get(row.entry.task.id, ()) if row.entry else ()))
        ]
        at = next((at for at, each in enumerate(self.positions) if each == self.cursor), None)
        lines = paint_rows(shown, width, context, at, beneath)
        if count < min(len(rows), height):
            lines.append(span(f" {ellipsis} {last}", FAINT))
        return lines

    def _set_cursor(self, position: int | None) -> None:
        self.cursor = self.task_id = None
        if position is not None and len(self._rows):
            self.cursor = max(min(position, len(self._rows) - 1), 0)
            if entry := self._rows.window(self.cursor, 1)[0].entry:
                self.task_id = entry.task.id
