"""Pages that stand over the table: a scrolling text, and a menu to pick from."""

from collections.abc import Callable, Sequence

from taskpanel.layout.chrome import Hint, extent, foot, scrolled
from taskpanel.layout.glyphs import Glyphs
from taskpanel.layout.line import Line, gap, span, spread
from taskpanel.layout.rows import pointer
from taskpanel.layout.styles import FAINT, STRONG
from taskpanel.ui.page import Page, movement, stacked


class Sheet(Page):
    """A title over rows that scroll. Escape closes it."""

    cursor: int | None = None

    def __init__(self, glyphs: Glyphs, heading: str, hints: Sequence[Hint] = ()) -> None:
        super().__init__(glyphs)
        self.heading = heading
        self._hints = [*hints, ("esc", "back")]
        self.top = self._height = 0

    def count(self, width: int) -> int:
        raise NotImplementedError

    def rows(self, start: int, count: int, width: int) -> list[Line]:
        raise NotImplementedError

    def draw(self, width: int, height: int) -> list[Line]:
        bottom = foot(self.panel.passing_notices(), self._hints, width, height, self.glyphs)
        total, room = self.count(width), max(height - 1 - len(bottom), 1)
        self.top, self._height = scrolled(self.top, self.cursor, total, room), room
        where = span(extent(self.top, room, total), FAINT) if total > room else ()
        title = spread(gap(1) + span(self.heading, STRONG), where, width - 1, self.glyphs.ellipsis)
        return stacked([title, *self.rows(self.top, room, width)], bottom, height)

    async def press(self, key: str) -> None:
        if key in ("escape", "backspace", "left"):
            await self.close()
        elif self.cursor is None:
            self.top += movement(key, self._height)
        else:
            last = self.count(self.app.size.width) - 1
            self.cursor = max(min(self.cursor + movement(key, self._height), last), 0)

    async def close(self) -> None:
        if self.is_current:
            self.app.pop_screen()


class Menu(Sheet):
    def __init__(self, glyphs: Glyphs, heading: str, hints: Sequence[Hint]) -> None:
        super().__init__(glyphs, heading, hints)
        self.cursor = 0

    def item(self, index: int, width: int) -> Line:
        raise NotImplementedError

    async def choose(self, index: int) -> None:
        raise NotImplementedError

    def rows(self, start: int, count: int, width: int) -> list[Line]:
        indexes = range(start, min(start + count, self.count(width)))
        return [pointer(i == self.cursor, self.glyphs) + self.item(i, width - 2) for i in indexes]

    async def press(self, key: str) -> None:
        if key == "enter":
            await self._choose_if_any(self.cursor or 0)
        else:
            await super().press(key)

    async def click(self, x: int, y: int) -> None:
        if 0 < y <= self._height:
            await self._choose_if_any(self.top + y - 1)

    async def _choose_if_any(self, index: int) -> None:
        if index < self.count(self.app.size.width):
            self.cursor = index
            await self.choose(index)


Option = tuple[str, str, Callable[[], object]]


class Question(Menu):
    """A few options, each with its own key. The first is what Enter gives."""

    def __init__(self, glyphs: Glyphs, heading: str, options: Sequence[Option]) -> None:
        super().__init__(glyphs, heading, [(glyphs.enter, "choose")])
        self._options = options

    def count(self, width: int) -> int:
        return len(self._options)

    def item(self, index: int, width: int) -> Line:
        key, label, _ = self._options[index]
        return span(f"{key} ", STRONG) + span(label)

    async def press(self, key: str) -> None:
        keys = [option[0] for option in self._options]
        await (self.choose(keys.index(key)) if key in keys else super().press(key))

    async def choose(self, index: int) -> None:
        await self.close()
        self._options[index][2]()
