"""The page on which the user reads an agent's changes, and comments on their lines."""

import posixpath
from bisect import bisect_right
from collections.abc import Callable
from functools import partialmethod
from itertools import accumulate, chain

from rich.cells import cell_len, chop_cells
from rich.style import Style

from taskpanel.agents.model import Agent
from taskpanel.layout.evidence import check_words, counts_words
from taskpanel.layout.glyphs import Glyphs
from taskpanel.layout.line import Line, cells, clipped, gap, indented, span, spread, wrapped
from taskpanel.layout.rows import failure_mark, pointer
from taskpanel.layout.styles import ACCENT, FAINT, PLAIN, SIGN_STYLES, STRONG, WARNING
from taskpanel.settings.keys import Need, Scope
from taskpanel.text import clean, counted
from taskpanel.ui.page import Page, Subject, side_by_side, stacked
from taskpanel.ui.panel import Panel
from taskpanel.ui.widgets import Scroller, Search
from taskpanel.work import review
from taskpanel.work.changes import FileChanges
from taskpanel.work.evidence import Evidence
from taskpanel.work.review import DiffLine, FileDiff, comments_message

_FILE_LIST_FROM_WIDTH = 100
_FOUND = Style(reverse=True)
_LONGEST_LINE = 1000


class DiffPage(Page):
    scope = Scope.DIFF

    def __init__(
        self, panel: Panel, title: str, read: Callable[[], FileChanges], agent: Agent | None = None
    ) -> None:
        """Opens the page, and runs `read` off the UI thread. Comments go to `agent`, if any."""
        super().__init__(panel)
        self._title, self._agent = title, agent
        self._comments = panel.comments[agent.id if agent else title]
        self._changes = FileChanges(Evidence(), (), False, ["Reading the changes"])
        self._files: list[FileDiff] = []
        self._lines: list[DiffLine] = []
        self._starts: list[int] = []
        """The position of each file's heading among the lines."""
        self._totals = 0, 0
        self._file_scroller = Scroller(0)
        self._field = Search()
        """A comment is typed in the same kind of field as a search."""
        self._digits = self._list_width = self._first_line_at = self._searched_from = 0
        self.scroller.cursor = 0

        def prepare() -> tuple[FileChanges, list[list[DiffLine]]]:
            changes = read()
            return changes, [review.diff_lines(file) for file in (*changes.files, *changes.apart)]

        def fail(error: Exception) -> None:
            self._changes = self._changes._replace(notes=[str(error)])

        panel.attempt(prepare, lambda result: self._take(*result), fail)

    def _take(self, changes: FileChanges, by_file: list[list[DiffLine]]) -> None:
        self._changes, self._files = changes, [*changes.files, *changes.apart]
        lines = list(chain(*by_file))
        # Only the net change has today's line numbers.
        if changes.is_net:
            moved = review.placed(self._comments, lines)
            self._comments.clear()
            self._comments.update(moved)
        # A comment is always on show, so that it can be changed or removed.
        elsewhere = sorted(self._comments.keys() - lines) if self._comments else []
        for name in dict.fromkeys(each.file for each in elsewhere):
            self._files.append(FileDiff(name, "", ("comments on lines of another diff",)))
            own = (each for each in elsewhere if each.file == name and each.sign)
            by_file.append([DiffLine(name, "", 0, ""), *own])
        self._lines = list(chain(*by_file))
        self._starts = list(accumulate(map(len, by_file), initial=0))[:-1]
        self._totals = review.size_of(changes.files)
        self._digits = len(str(max((each.number for each in self._lines), default=0)))
        if self._files:
            self._go_to_file(next((at for at, file in enumerate(self._files) if file.hunks), 0))

    @property
    def agent(self) -> Agent | None:
        return self.agent_with_id(self._agent.id) if self._agent else None

    @property
    def _cursor(self) -> int:
        return self.scroller.cursor or 0

    def _file_at(self, position: int) -> int:
        return bisect_right(self._starts, position) - 1

    def subject(self) -> Subject:
        return Subject(self._title, self._changes.evidence)

    def why_unmet(self, need: Need) -> str | None:
        match need:
            case Need.ROW | Need.TASKS if not self._lines:
                return "There are no changes"
            case Need.COMMENT if not (self._lines and self._lines[self._cursor] in self._comments):
                return "This line has no comment"
            case Need.COMMENTS if not self._comments:
                return "There are no comments"
            case Need.QUERY if not self.search.query:
                return "Nothing is searched for"
        return super().why_unmet(need)

    def draw(self, width: int, height: int) -> list[Line]:
        hints = [(self.glyphs.enter, "keep"), ("esc", "cancel")]
        if not self._field.is_typing:
            can_send = not self.why_not(self.panel.keymap.actions["message"])
            send = "message send" if can_send and self._comments else "copy"
            more_files = ["next_file"] * (len(self._files) > 1)
            wanted = ["next_match", "comment", send, "remove_comment", *more_files, "find"]
            hints = self.hints([*wanted, "help", "close"])
        bottom = self.foot(hints, width, height)
        room = max(height - 1 - len(bottom), 1)
        if not self._lines:
            return stacked([self._header(width), *indented(self._notes(width - 2))], bottom, height)
        listing = self._file_list(width, room)
        body = self._body(width - self._list_width - 1, room)
        if listing:
            body = side_by_side(listing, self._list_width - 1, body, room, self.glyphs)
        return stacked([self._header(width), *body], bottom, height)

    def _notes(self, width: int) -> list[Line]:
        return wrapped("\n".join(self._changes.notes), width, FAINT)

    def _header(self, width: int) -> Line:
        """Draws the title and the facts. The least important facts go first as the pane narrows."""
        glyphs, changes = self.glyphs, self._changes
        evidence = changes.evidence
        totals = f"{counted(len(changes.files), 'file')} {counts_words(*self._totals, glyphs)}"
        size = span(totals.strip()) if changes.files else ()
        verdict = failure_mark(evidence.failing, glyphs) or span(check_words(evidence))
        comments = span(counted(len(self._comments), "comment") if self._comments else "")
        kinds = ("net change", "net") if changes.is_net else ("recorded edits", "edits")
        dot = span(f" {glyphs.dot} ", FAINT)
        for kind, *parts in (
            (kinds[0], size, verdict, comments),
            (kinds[1], size, verdict, comments),
            (kinds[1], verdict, comments),
            (kinds[1], verdict),
        ):
            facts = sum((dot + part for part in parts if part), ())
            room = width - 3 - cells(facts) - len(kind)
            if room >= min(len(self._title), width // 3):
                break
        title = clipped(span(self._title, STRONG), room, glyphs.ellipsis)
        right = span(kind if changes.files else "", FAINT)
        return spread(gap(1) + title + facts, right, width - 1, glyphs.ellipsis)

    def _file_list(self, width: int, height: int) -> list[Line]:
        self._list_width = 0
        if width < _FILE_LIST_FROM_WIDTH or len(self._files) < 2:
            return []
        self._list_width = min(max(len(each.name) for each in self._files) + 14, width * 3 // 10)
        current = self._file_scroller.cursor = self._file_at(self._cursor)
        rows, glyphs, room = [], self.glyphs, self._list_width - 3
        for at in self._file_scroller.scroll(len(self._files), height):
            file, style = self._files[at], STRONG if at == current else PLAIN
            # A `!` stands for a file that another agent has changed.
            right = span("! " * bool(file.sharers), WARNING)
            right += span(counts_words(*file.counts, glyphs), FAINT)
            name = _path(file.name, room - cells(right) - 1, style, glyphs)
            rows.append(pointer(at == current, glyphs) + spread(name, right, room, ""))
        return rows

    def _body(self, width: int, height: int) -> list[Line]:
        # The first line is kept for the name of the file whose heading has scrolled away.
        room = max(height - 1, 1)
        shown = self.scroller.scroll(len(self._lines), room, lambda at: len(self._row(at, width)))
        self.page_rows = max(len(shown) - 1, 1)
        heading = self._starts[self._file_at(shown.start)]
        lines = [] if heading == shown.start or height < 2 else self._row(heading, width)[:1]
        self._first_line_at = 1 + len(lines)
        for position in range(shown.start, min(shown.stop + 1, len(self._lines))):
            lines += self._row(position, width)
            if position == self._cursor:
                x = self._list_width + self._digits + 3
                self._field.place(x, min(len(lines), height), width - self._digits - 3)
        return lines[:height]

    def _row(self, position: int, width: int) -> list[Line]:
        line, glyphs, digits = self._lines[position], self.glyphs, self._digits
        index, is_current = self._file_at(position), position == self._cursor
        if line.sign:
            lines = _code_lines(line, digits, width - 1, self.search.query, glyphs)
        else:
            order = f"  {index + 1}/{len(self._files)}" * (len(self._files) > 1)
            lines = _file_heading(self._files[index], order, width - 1, glyphs)
        is_typed = is_current and self._field.is_typing
        if is_typed or line in self._comments:
            words = wrapped("" if is_typed else self._comments[line], width - digits - 3, ACCENT)
            lines += [gap(digits) + span(f"{glyphs.upright} ", ACCENT) + each for each in words]
        if position + 1 == len(self._lines) and not self._field.is_typing:
            lines += [(), *self._notes(width - 1)]
        return [pointer(is_current and not at, glyphs) + each for at, each in enumerate(lines)]

    def _go_to_file(self, index: int) -> None:
        """Puts a file's heading at the top, and the cursor on its first changed line."""
        index %= len(self._files)
        start, end = [*self._starts, len(self._lines)][index : index + 2]
        changed = (at for at in range(start, end) if self._lines[at].sign in ("+", "-"))
        self.scroller.top, self.scroller.cursor = start, next(changed, start)

    def do_next_file(self, step: int = 1) -> None:
        self._go_to_file(self._file_at(self._cursor) + step)

    do_previous_file = partialmethod(do_next_file, -1)

    def turn_page(self, step: int) -> None:
        self.scroller.top += step
        self.move(step)

    def move(self, step: int) -> None:
        if not self._field.is_typing:
            super().move(step)

    async def click(self, x: int, y: int) -> None:
        if self._field.is_typing:
            return
        if x < self._list_width:
            if (index := self._file_scroller.row_at(y - 1)) is not None:
                self._go_to_file(index)
        elif (position := self.scroller.row_at(y - self._first_line_at)) is not None:
            self.scroller.select(position)

    async def do_find(self) -> None:
        self._searched_from, self.search.query = self._cursor, ""
        await super().do_find()

    def query_changed(self) -> None:
        self.scroller.select(self._searched_from)
        if self.search.query:
            self._find(self._searched_from, 1)

    def do_next_match(self, step: int = 1) -> None:
        self._find(self._cursor + step, step)

    do_previous_match = partialmethod(do_next_match, -1)

    def _find(self, start: int, step: int) -> None:
        query, count = self.search.query.lower(), len(self._lines)
        for position in range(start, start + step * count, step):
            line = self._lines[position % count]
            if query in (line.text if line.sign else line.file).lower():
                self.scroller.select(position % count)
                return
        self.panel.complain("Not found")

    async def do_comment(self) -> None:
        # A line between hunks is no line of the file.
        while self._lines[self._cursor].sign == "@":
            self.move(-1)
        self._field.query = self._comments.get(self._lines[self._cursor], "")
        await self._field.start(self, self.panel.repaint)

    def do_remove_comment(self) -> None:
        self._comments.pop(self._lines[self._cursor], None)

    async def take_key(self, key: str, text: str) -> bool:
        if not self._field.is_typing:
            return await super().take_key(key, text)
        await self._field.take_key(key, text)
        if key == "enter":
            self._keep_comment()
        return True

    def _keep_comment(self) -> None:
        if words := self._field.query.strip():
            self._comments[self._lines[self._cursor]] = words
        else:
            self.do_remove_comment()

    def lets_quit(self) -> bool:
        """Keeps a comment that is being typed, so that it counts among the unsent."""
        if self._field.is_typing:
            self._keep_comment()
            self._field.end()
        return True

    def do_copy(self) -> None:
        kind = self._agent.kind if self._agent else ""
        self.app.copy_to_clipboard(review.quoted_for(kind, comments_message(self._comments)))
        self.panel.say(f"Copied {counted(len(self._comments), 'comment')}")

    do_diff = Page.close


def _path(name: str, width: int, style: Style, glyphs: Glyphs) -> Line:
    """Draws a path. If it is too long, its folders are cut from the left."""
    name = clean(name)
    if cell_len(name) > width:
        room = max(width - len(glyphs.ellipsis), len(posixpath.basename(name)))
        name = glyphs.ellipsis * (room < len(name)) + name[-room:]
    return clipped(span(name, style), width, glyphs.ellipsis)


def _file_heading(file: FileDiff, order: str, width: int, glyphs: Glyphs) -> list[Line]:
    """Draws a file's name, its counts and `order`, with its remarks beside or else under it."""
    facts = counts_words(*file.counts, glyphs) + order
    name = _path(file.name, width - len(facts) - 1, STRONG, glyphs)
    remarks, style = file.all_remarks, WARNING if file.sharers else FAINT
    if cells(name) + cell_len(remarks) + len(facts) + 3 <= width:
        name, remarks = name + gap(2) + span(remarks, style), ""
    first = spread(name, span(facts, FAINT), width, glyphs.ellipsis)
    return [first, *(wrapped(remarks, width, style) if remarks else ())]


def _code_lines(line: DiffLine, digits: int, width: int, query: str, glyphs: Glyphs) -> list[Line]:
    """Draws a line of a diff after its number. It wraps, and what matches `query` stands out."""
    if line.sign == "@":
        return [clipped(gap(digits - 1) + span(f"{glyphs.ellipsis} {line.text}", FAINT), width)]
    style = SIGN_STYLES.get(line.sign, PLAIN)
    text = clean(line.text[:_LONGEST_LINE].expandtabs(4)).rstrip()
    text += glyphs.ellipsis * (len(line.text) > _LONGEST_LINE)
    start = text.lower().find(query.lower()) if query else -1
    end = start + len(query) if start >= 0 else -1
    lead = span(f"{line.number or '':>{digits}} ", FAINT) + span(line.sign, style)
    lines: list[Line] = []
    for part in chop_cells(text, max(width - digits - 2, 2)) or [""]:
        before, after = max(start, 0), max(end, 0)
        found = span(part[before:after], style + _FOUND)
        lines.append(lead + span(part[:before], style) + found + span(part[after:], style))
        lead, start, end = gap(digits + 2), start - len(part), end - len(part)
    return lines
