"""The parts of a page: the canvas that it paints on, its scroller and its search field."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from rich.control import Control
from rich.segment import Segment
from textual.binding import Binding
from textual.geometry import Region
from textual.screen import Screen
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Input

from taskpanel.layout.chrome import extent
from taskpanel.layout.line import Line, cells, fitted
from taskpanel.layout.styles import SPINNING

if TYPE_CHECKING:
    from textual.widgets import TextArea

FRAME_SECONDS = 0.1


class Canvas(Widget):
    """Shows lines through Textual's Line API, and repaints only those that changed."""

    ALLOW_SELECT = False

    def __init__(self, frames: str, write: Callable[[str], None]) -> None:
        super().__init__()
        self.lines: Sequence[Line] = ()
        self._frames, self._write = frames, write
        self._frame = 0
        self._styled: dict[int, str] = {}
        self._moves: list[str] = []
        self._frame_timer: asyncio.TimerHandle | None = None

    def show(self, lines: Sequence[Line], width: int) -> None:
        before, self.lines = self.lines, lines
        rows = range(max(len(before), len(lines)))
        if changed := [y for y in rows if before[y : y + 1] != lines[y : y + 1]]:
            self.refresh(*(Region(0, y, width, 1) for y in changed))
            self._moves = [
                str(Control.move_to(cells(line[:at]), y))
                for y, line in enumerate(lines)
                for at, segment in enumerate(line)
                if segment.style is SPINNING
            ]
        self.set_animating(bool(self._moves))

    def set_animating(self, wanted: bool) -> None:
        """Starts or stops the spinners' timer, so that an idle panel neither wakes nor writes."""
        if wanted and not self._frame_timer:
            self._frame_timer = asyncio.get_running_loop().call_later(FRAME_SECONDS, self._spin)
        elif self._frame_timer and not wanted:
            self._frame_timer.cancel()
            self._frame_timer = None

    def on_unmount(self) -> None:
        self.set_animating(False)

    def render_line(self, y: int) -> Strip:
        line = fitted(self.lines[y] if y < len(self.lines) else (), self.size.width)
        frame = Segment(self._frames[self._frame], SPINNING)
        return Strip([frame if s.style is SPINNING else s for s in line], self.size.width)

    def _spin(self) -> None:
        """Writes the spinners' next frame itself, as Textual would cost several times as much."""
        self._frame_timer = None
        if not (self.is_attached and self.screen.is_active):
            return
        at = self._frame = (self._frame + 1) % len(self._frames)
        if at not in self._styled:
            frame = Strip([Segment(self._frames[at], SPINNING)])
            for line_filter in self.app.get_line_filters():
                frame = frame.apply_filter(line_filter, self.styles.background)
            self._styled[at] = frame.render(self.app.console)
        self._write("".join(move + self._styled[at] for move in self._moves))
        self.set_animating(True)


class Scroller:
    """A window over rows, which follows the cursor. With no cursor, a move scrolls the window."""

    def __init__(self, cursor: int | None = None) -> None:
        self.cursor = cursor
        self.top = self.count = 0
        self.shown: Sequence[int] = ()
        """The positions of the rows on screen."""
        self.follows_end = False
        """Whether a live pane is shown from its end. Scrolling up from there stops that."""
        self._row_of_line: list[int] = []

    @property
    def extent(self) -> str:
        """Which rows are on screen, such as "3-9 of 20", or "" if all are."""
        return extent(self.top, len(self.shown), self.count) if len(self.shown) < self.count else ""

    def move(self, step: int) -> None:
        if self.cursor is None:
            self.top += step
            self.follows_end = self.top + len(self.shown) >= self.count
        else:
            self.select(self.cursor + step)

    def select(self, position: int) -> None:
        self.cursor = max(min(position, self.count - 1), 0)

    def scroll(
        self,
        count: int,
        height: int,
        size: Callable[[int], int] = lambda _: 1,
        keep: int | None = None,
    ) -> range:
        """Returns those of `count` rows that go in `height` lines. The last may be cut off.

        It scrolls as little as keeps the cursor's row whole, or else the row `keep`. `size` gives
        a row's number of lines, and is asked only about rows near the window and the end.
        """

        def first_with(last: int) -> int:
            first, used = last, size(last)
            while first > 0 and (used := used + size(first - 1)) <= height:
                first -= 1
            return first

        self.count = count
        if self.cursor is not None:
            keep = self.cursor = max(min(self.cursor, count - 1), 0)
        if count and keep is not None:
            self.top = max(min(self.top, keep), first_with(keep))
        end = self.top = max(min(self.top, first_with(count - 1)), 0) if count else 0
        while end < count and height > 0:
            end, height = end + 1, height - size(end)
        self.show(range(self.top, end), size)
        return range(self.top, end)

    def show(self, positions: Iterable[int], size: Callable[[int], int] = lambda _: 1) -> None:
        """Records which rows are drawn. A caller that draws other rows than `scroll` calls it."""
        self.shown = list(positions)
        self._row_of_line = [at for at in self.shown for _ in range(size(at))]

    def row_at(self, line: int) -> int | None:
        """Returns the position of the row that was last drawn on this line of the window."""
        return self._row_of_line[line] if 0 <= line < len(self._row_of_line) else None


async def type_into(field: "Input | TextArea", key: str, text: str) -> None:
    """Gives a field a key, or text to insert, at once.

    Through Textual's queue, the keys that follow Enter in one burst would be handled before the
    text that came ahead of them.
    """
    if not text:
        for binding in Binding.make_bindings(field.BINDINGS):
            if binding.key == key:
                await field.run_action(binding.action)
    elif isinstance(field, Input):
        field.replace(text, *sorted(field.selection))
    else:
        field.replace(text, *field.selection, maintain_selection_offset=False)


class Search:
    """A page's query, and the field in which the user types it, which covers one line."""

    def __init__(self) -> None:
        self.query = ""
        self._field: Input | None = None

    @property
    def is_typing(self) -> bool:
        return self._field is not None

    @property
    def label(self) -> str:
        """The text that stands for the search in a page's foot. The field is drawn after it."""
        return "/" if self.is_typing else self.query and f"/{self.query}"

    async def start(self, screen: Screen[None], repaint: Callable[[], None]) -> None:
        field = self._field = Input(self.query, id="search", compact=True, select_on_focus=False)
        field.cursor_blink = False
        repaint()
        await screen.mount(field)
        screen.set_focus(field, scroll_visible=False)

    def place(self, x: int, y: int, width: int) -> None:
        if self._field is not None:
            self._field.styles.offset, self._field.styles.width = (x, y), max(width, 1)

    async def take_key(self, key: str, text: str) -> bool:
        """Types the key, or returns False if it is not for the field. Esc drops the query."""
        if (field := self._field) is None or key in ("up", "down"):
            return False
        if key in ("enter", "escape"):
            self.end(self.query if key == "enter" else "")
        else:
            await type_into(field, key, text)
            self.query = field.value
        return True

    def end(self, query: str = "") -> None:
        if self._field is not None:
            self._field.remove()
        self._field, self.query = None, query
