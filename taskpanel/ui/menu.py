"""Defines the pages that open over the list: a scrolling sheet, a menu and a question."""

from collections.abc import Callable, Sequence

from taskpanel.layout.chrome import extent, foot, scrolled
from taskpanel.layout.line import Line, clipped, gap, span, spread
from taskpanel.layout.rows import pointer
from taskpanel.layout.styles import FAINT, STRONG
from taskpanel.settings.keys import Need
from taskpanel.ui.page import Page, stacked
from taskpanel.ui.panel import Panel


class Sheet(Page):
    """A title over rows that scroll."""

    cursor: int | None = None

    def __init__(self, panel: Panel, heading: str, hinted: Sequence[str] = ()) -> None:
        super().__init__(panel)
        self.heading, self.top = heading, 0
        self._hinted = [*hinted, "close"]

    def count(self, width: int) -> int:
        raise NotImplementedError

    def rows(self, start: int, count: int, width: int) -> list[Line]:
        raise NotImplementedError

    def draw(self, width: int, height: int) -> list[Line]:
        hints = self.hints(self._hinted)
        bottom = foot(self.panel.passing_notices, hints, width, height, self.glyphs)
        total, room = self.count(width), max(height - 1 - len(bottom), 1)
        self.top, self.page_rows = scrolled(self.top, self.cursor, total, room), room
        where = span(extent(self.top, room, total), FAINT) if total > room else ()
        title = spread(gap(1) + span(self.heading, STRONG), where, width - 1, self.glyphs.ellipsis)
        return stacked([title, *self.rows(self.top, room, width)], bottom, height)

    def move(self, step: int) -> None:
        if self.cursor is None:
            self.top += step
        else:
            self.cursor = max(min(self.cursor + step, self.count(self.app.size.width) - 1), 0)

    def do_close(self) -> None:
        self.close()

    def do_leave(self) -> None:
        self.close()


class Menu(Sheet):
    def __init__(self, panel: Panel, heading: str, hinted: Sequence[str]) -> None:
        super().__init__(panel, heading, hinted)
        self.cursor = 0

    def item(self, index: int, width: int) -> Line:
        raise NotImplementedError

    async def do_open(self) -> None:
        raise NotImplementedError

    def why_unmet(self, need: Need) -> str | None:
        if need is Need.ROW and not self.count(self.app.size.width):
            return "There is nothing here"
        return super().why_unmet(need)

    def rows(self, start: int, count: int, width: int) -> list[Line]:
        indexes = range(start, min(start + count, self.count(width)))
        return [pointer(i == self.cursor, self.glyphs) + self.item(i, width - 2) for i in indexes]

    async def click(self, x: int, y: int) -> None:
        if 0 < y <= min(self.page_rows, self.count(self.app.size.width) - self.top):
            self.cursor = self.top + y - 1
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
        self._choose(self._options[self.cursor or 0])

    def _choose(self, option: Option) -> None:
        self.close()
        option[2]()
