"""The three bodies of the list page, each with the user's place in it: tasks, turns and details."""

from collections.abc import Sequence
from enum import Enum
from itertools import chain
from typing import TYPE_CHECKING

from taskpanel.layout import listing
from taskpanel.layout.details import dependents_of, details
from taskpanel.layout.line import Line, span
from taskpanel.layout.listing import Filter, Listing, SectionRows, TaskCounts, TaskSubset, TeamRows
from taskpanel.layout.rows import RowContext, Rows, Sublines, paint_rows, turn_rows
from taskpanel.layout.styles import FAINT
from taskpanel.layout.tree import Forest, TreeRows
from taskpanel.store.view import View
from taskpanel.tasks.table import Group, TaskTable
from taskpanel.text import counted
from taskpanel.ui.panel import Panel
from taskpanel.ui.widgets import Scroller

if TYPE_CHECKING:
    from taskpanel.work.session import SessionWork

_TIGHT_BELOW_HEIGHT = 10


class Mode(Enum):
    LIST = ""
    TEAM = "team"
    TREE = "dependencies"


def _rows_that_fit(count: int, height: int) -> int:
    """Returns how many rows to show. If not all fit, one line is kept to say what is left out."""
    return count if count <= height else max(height - 1, 1)


class TaskBrowser(Scroller):
    """The tasks of a list, in one of its arrangements."""

    def __init__(self) -> None:
        super().__init__()
        self.mode = Mode.LIST
        self.only = Filter.ALL
        self.query = ""
        self.expanded = False
        self.task_id: str | None = None
        """The task under the cursor. The cursor follows it as rows move."""
        self.is_cut_short = False
        self._rows: Rows = Listing(TaskTable(), 0)
        self._search: TaskSubset | None = None
        self.counts, self._forest = TaskCounts(), Forest()

    @property
    def is_narrowed(self) -> bool:
        return self.only is not Filter.ALL or bool(self.query)

    def toggle_mode(self, mode: Mode) -> None:
        is_on = self.mode is mode
        self.narrow(Filter.ALL, "")
        self.mode = Mode.LIST if is_on else mode

    def narrow(self, only: Filter, query: str) -> None:
        self.mode, self.only, self.query = Mode.LIST, only, query
        self.cursor, self.top = None, 0
        self._search = listing.search(query) if query.strip() else None

    def drop_cursor(self) -> None:
        self.cursor = self.task_id = None
        self.expanded, self.top = False, 0

    def jump_to(self, task_id: str) -> None:
        self.only, self.query, self.task_id, self.expanded = Filter.ALL, "", task_id, True
        self._search = None

    def move(self, step: int) -> None:
        """Moves the cursor. It first appears at the top, or at a Markdown plan's next task."""
        if self.cursor is None and isinstance(self._rows, SectionRows):
            self.select(self._rows.next_open())
        else:
            self.select((-1 if self.cursor is None else self.cursor) + step)

    def select_likeliest(self) -> None:
        """Selects a plan's next task, or the first running task on screen, or the first task."""
        if isinstance(self._rows, SectionRows):
            self._set_cursor(self._rows.next_open())
            return
        entries = {at: e for at in self.shown if (e := self._rows.window(at, 1)[0].entry)}
        running = (at for at, entry in entries.items() if entry.group is Group.RUNNING)
        self._set_cursor(next(running, next(iter(entries), None)))

    def select(self, position: int) -> None:
        self._set_cursor(position)
        self.expanded |= self.cursor is not None and self.cursor not in self.shown

    def arrange(self, view: View, width: int, height: int, context: RowContext) -> int:
        """Builds the rows that `lines` will draw, and returns how many there are."""
        table, choice = view.snapshot.table, view.choice
        counts = self.counts.follow(table)
        if self.mode is Mode.TEAM:
            is_gone = choice.state == "gone"
            self._rows = TeamRows(counts, choice.members, width, context, is_gone=is_gone)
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

    def lines(self, width: int, height: int, context: RowContext, beneath: Sublines) -> list[Line]:
        """Scrolls to the cursor, and draws the rows in `height` lines plus those in `beneath`."""
        rows, ellipsis = self._rows, context.glyphs.ellipsis
        if not len(rows):
            self.show(())
            return [span(" No task matches", FAINT)]
        count = _rows_that_fit(len(rows), height)
        if isinstance(rows, SectionRows) and self.cursor is None:
            self.top = rows.default_top(count)
        positions: Sequence[int]
        if count < len(rows) and isinstance(rows, Listing) and not self.expanded:
            positions = rows.truncated(count, self.cursor)
            shown = rows.window(0, count - 1) + rows.window(positions[-1], 1)
            last = rows.hidden(shown, width - 2 - len(ellipsis))
        elif isinstance(rows, SectionRows):
            positions = rows.on_screen(self.scroll(len(rows), count).start, count, self.cursor)
            shown = [rows.window(position, 1)[0] for position in positions]
            last = rows.extent(positions)
        else:
            positions = self.scroll(len(rows), count)
            shown, last = rows.window(self.top, count), self.extent
        self.is_cut_short = count < len(rows) and not isinstance(rows, SectionRows)
        ids = {at: row.entry.task.id for at, row in zip(positions, shown, strict=True) if row.entry}
        self.show(positions, lambda at: 1 + len(beneath.get(ids.get(at, ""), ())))
        cursor = next((at for at, each in enumerate(positions) if each == self.cursor), None)
        lines = paint_rows(shown, width, context, cursor, beneath)
        if count < min(len(rows), height):
            lines.append(span(f" {ellipsis} {last}", FAINT))
        return lines

    def _set_cursor(self, position: int | None) -> None:
        self.cursor = self.task_id = None
        if position is not None and len(self._rows):
            self.cursor = max(min(position, len(self._rows) - 1), 0)
            if entry := self._rows.window(self.cursor, 1)[0].entry:
                self.task_id = entry.task.id


class TurnBrowser(Scroller):
    """The turns of a session. Until the user moves, the newest turn stays in view."""

    def __init__(self, panel: Panel, is_wanted: bool = False) -> None:
        super().__init__()
        self._panel, self.is_wanted = panel, is_wanted

    @property
    def session(self) -> "SessionWork | None":
        """The session whose turns are shown in place of tasks, if there is one."""
        view = self._panel.view
        is_shown = self.is_wanted or not view.snapshot.table.entries
        return view.session if is_shown and view.session and view.session.turns else None

    def move(self, step: int) -> None:
        # The cursor is hidden until the first move, which shows it on the newest turn.
        start = self.count - 1 + (step == -1) if self.cursor is None else self.cursor
        self.select(start + step)

    @property
    def chosen(self) -> int:
        last = len(self.session.turns) - 1 if self.session else 0
        return last if self.cursor is None else min(self.cursor, last)

    def row_at(self, line: int) -> int | None:
        return super().row_at(line - bool(self.extent))

    def lines(self, width: int, height: int) -> list[Line]:
        session, state, context = self.session, self._panel.view.choice.state, self._panel.context
        assert session
        total = len(session.turns)
        shown = self.scroll(total, _rows_that_fit(total, height), keep=total - 1)
        lines = turn_rows(session, shown, state, width, context, self.cursor)
        if len(shown) < min(total, height):
            counts = (shown.start, "earlier turn"), (total - shown.stop, "later turn")
            hidden = ", ".join(counted(number, noun) for number, noun in counts if number)
            lines.insert(0, span(f" {context.glyphs.ellipsis} {hidden}", FAINT))
        return lines


class DetailsPane(Scroller):
    """The open details of a task, and the link that is chosen in them."""

    def __init__(self, panel: Panel, task_id: str) -> None:
        super().__init__()
        self.task_id, self._panel = task_id, panel
        self._dependents = dependents_of(task_id)
        self._link: int | None = None
        self.links: dict[int, str] = {}
        """The task that each line of a link leads to."""

    @property
    def chosen_link(self) -> str | None:
        return None if self._link_line is None else self.links[self._link_line]

    def move(self, step: int) -> None:
        self.top, self._link = self.top + step, None

    def next_link(self, step: int) -> None:
        if count := len(self.links):
            self._link = (min(step, 0) if self._link is None else self._link + step) % count

    def lines(self, width: int, height: int) -> list[Line]:
        table, context = self._panel.view.snapshot.table, self._panel.context
        lines, self.links = [span(f" Task {self.task_id} has left the list", FAINT)], {}
        if entry := table.get(self.task_id):
            blocked = chain(*self._dependents.groups_in(table))
            is_tight = height < _TIGHT_BELOW_HEIGHT
            lines, self.links = details(table, entry, blocked, width, context, self._link, is_tight)
        self.scroll(len(lines), _rows_that_fit(len(lines), height), keep=self._link_line)
        shown = [lines[at] for at in self.shown]
        if len(shown) < min(len(lines), height):
            shown.append(span(f" {context.glyphs.ellipsis} lines {self.extent}", FAINT))
        return shown

    @property
    def _link_line(self) -> int | None:
        lines = list(self.links)
        return lines[self._link] if self._link is not None and self._link < len(lines) else None
