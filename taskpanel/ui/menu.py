"""The small pages that open over the list: a question, the help and the picker of lists."""

import time
from collections.abc import Callable, Sequence
from itertools import chain, zip_longest

from taskpanel.agents.lists.summaries import ListSummary, Summaries
from taskpanel.layout.chrome import place_of, shown_title
from taskpanel.layout.line import (
    FAINT,
    GOOD,
    PLAIN,
    STRONG,
    Line,
    cells,
    clipped,
    fitted,
    gap,
    indented,
    span,
    spread,
    wrapped,
)
from taskpanel.layout.rows import pointer
from taskpanel.settings.keys import GROUPS, Action, Need
from taskpanel.ui import wording
from taskpanel.ui.page import Page, stacked
from taskpanel.ui.panel import Panel


class Sheet(Page):
    """A title over rows that scroll.

    A subclass gives all of its `lines`, or else `count` and `rows` to draw only those on screen.
    """

    def __init__(self, panel: Panel, heading: str, hinted: Sequence[str] = ()) -> None:
        super().__init__(panel)
        self.heading, self._hinted = heading, [*hinted, "close"]
        self._lines: list[Line] = []

    def lines(self, width: int) -> list[Line]:
        raise NotImplementedError

    def count(self, width: int) -> int:
        self._lines = self.lines(width)
        return len(self._lines)

    def rows(self, start: int, count: int, width: int) -> list[Line]:
        return self._lines[start : start + count]

    def draw(self, width: int, height: int) -> list[Line]:
        self.page_rows = max(height - 1 - len(self.foot([], width, height)), 1)
        shown = self.scroller.scroll(self.count(width), self.page_rows)
        rows = self.rows(shown.start, len(shown), width)
        bottom = self.foot(self.hints(self._hinted), width, height)
        return stacked([self.title_line(self.heading, width), *rows], bottom, height)

    def do_close(self) -> None:
        self.close()

    def do_leave(self) -> None:
        self.close()


class Menu(Sheet):
    def __init__(self, panel: Panel, heading: str, hinted: Sequence[str]) -> None:
        super().__init__(panel, heading, hinted)
        self.scroller.cursor = 0

    @property
    def cursor(self) -> int:
        return self.scroller.cursor or 0

    def item(self, index: int, width: int) -> Line:
        raise NotImplementedError

    async def do_open(self) -> None:
        raise NotImplementedError

    def why_unmet(self, need: Need) -> str | None:
        if need is Need.ROW and not self.count(self.app.size.width):
            return "There is nothing here"
        return super().why_unmet(need)

    def rows(self, start: int, count: int, width: int) -> list[Line]:
        indexes = range(start, start + count)
        return [pointer(i == self.cursor, self.glyphs) + self.item(i, width - 2) for i in indexes]

    async def click(self, x: int, y: int) -> None:
        if (position := self.scroller.row_at(y - 1)) is not None:
            self.scroller.select(position)
            await self.do_open()


Option = tuple[str, str, Callable[[], object]]


class Question(Menu):
    """A menu of a few options, each with its own key. The cursor starts on the first."""

    hold = "a question is open"

    def __init__(self, panel: Panel, heading: str, options: Sequence[Option]) -> None:
        super().__init__(panel, heading, ["open choose"])
        self._options = options

    def count(self, width: int) -> int:
        return len(self._options)

    def item(self, index: int, width: int) -> Line:
        key, label, _ = self._options[index]
        return clipped(span(f"{key} ", STRONG) + span(label), width + 1, self.glyphs.ellipsis)

    def take_key(self, key: str, text: str) -> bool:
        chosen = [option for option in self._options if option[0] == key]
        if chosen:
            self._choose(chosen[0])
        return bool(chosen)

    async def do_open(self) -> None:
        self._choose(self._options[self.cursor])

    def _choose(self, option: Option) -> None:
        self.close()
        option[2]()


_KEY_CELLS = 8
_TWO_COLUMNS_FROM_WIDTH = 80


class HelpPage(Sheet):
    """The current notices in full, and then the keys of the page that it was opened from."""

    def __init__(self, about: Page, actions: list[Action]) -> None:
        super().__init__(about.panel, "Keys", ["down scroll"])
        self._about, self._actions = about, {action.name: action for action in actions}

    def do_help(self) -> None:
        self.close()

    def lines(self, width: int) -> list[Line]:
        room = width - 2
        notices = [*self.panel.passing_notices, *wording.notices(self.panel)]
        lines = [line for text, style in notices for line in wrapped(text, room, style)]
        column = room // 2 if width >= _TWO_COLUMNS_FROM_WIDTH else room
        groups = [each for heading in GROUPS if (each := self._group(heading, column))]
        if column < room:
            pairs = zip_longest(*(chain(*groups[side::2]) for side in (0, 1)), fillvalue=())
            groups = [[fitted(left, column + 1) + right for left, right in pairs]]
        lines += [*chain(*groups), (), *wrapped(self._legend(), room)]
        return indented(lines if notices else lines[1:])

    def _group(self, heading: str, room: int) -> list[Line]:
        """Lists the actions under a heading, and dims those that cannot be done here and now."""
        lines: list[Line] = []
        for action in filter(None, (self._actions.get(each.name) for each in GROUPS[heading])):
            style = FAINT if self._about.why_not(action) else PLAIN
            keys = f"{' '.join(self.panel.keymap.labels(action.name))} ".ljust(_KEY_CELLS)
            first, *rest = wrapped(action.help, room - len(keys), style)
            lines.append(span(keys, STRONG if style is PLAIN else style) + first)
            lines += indented(rest, len(keys))
        return [(), span(heading, STRONG), *lines] if lines else []

    def _legend(self) -> str:
        marks = self.glyphs
        return (
            f"{marks.calling} needs you, {marks.live} unseen result, {marks.failed} failed check,"
            f" {marks.dot} idle, {marks.running} started but not seen to move,"
            f" {marks.ready} ready, {marks.blocked} blocked, {marks.done} done, ! agent gone."
            " An age such as 5m+ means that the start was not seen."
        )


REREAD_SECONDS = 0.5
# However many lists there are, rereading them takes at most this share of the time.
_READING_SHARE = 0.1


class PickerPage(Menu):
    """Offers every list that has tasks, and updates while it is open."""

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel, "Lists", ["open show"])
        self._summaries = Summaries(panel.settings, panel.follower.clock)
        self._lists: list[ListSummary] = []
        self._progress_cells = self._name_cells = 0

    def on_mount(self) -> None:
        self._read()

    def count(self, width: int) -> int:
        return len(self._lists)

    def item(self, index: int, width: int) -> Line:
        summary, glyphs = self._lists[index], self.glyphs
        known = summary.list
        progress = f"{summary.done}/{summary.total}".rjust(self._progress_cells)
        age = self.panel.ages(summary.updated)
        name_cells = min(self._name_cells, (width - len(progress) - 8) * 3 // 5)
        left = span(glyphs.live, GOOD) if summary.live else gap(1)
        left += (
            gap(1)
            + fitted(span(shown_title(known.title, known.project)), name_cells, glyphs.ellipsis)
            + gap(2)
        )
        left += span(place_of(known.title, known.project, known.branch, glyphs), FAINT)
        return spread(left, span(progress) + span(age.rjust(4), FAINT), width, glyphs.ellipsis)

    async def do_open(self) -> None:
        self.panel.follower.browse(self._lists[self.cursor].list.ref)
        self.close()

    def _read(self) -> None:
        def timed() -> tuple[list[ListSummary], float]:
            began = time.thread_time()
            return self._summaries.read(), time.thread_time() - began

        self.panel.attempt(timed, lambda result: self._fill(*result))

    def _fill(self, lists: list[ListSummary], took: float) -> None:
        before = self._lists[self.cursor].list.ref if self._lists else None
        refs = [each.list.ref for each in lists]
        wanted = before or self.panel.view.choice.ref
        self._lists, self.heading = lists, "Lists" if lists else "No list has tasks"
        if wanted and wanted in refs:
            self.scroller.cursor = refs.index(wanted)
        self._progress_cells = max((len(f"{each.done}/{each.total}") for each in lists), default=0)
        self._name_cells = max((cells(span(each.list.title)) for each in lists), default=0)
        if self.is_attached:
            self.set_timer(max(REREAD_SECONDS, min(took / _READING_SHARE, 5.0)), self._read)
