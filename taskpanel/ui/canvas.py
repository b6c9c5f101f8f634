"""The Line API widget that every page paints on. It repaints only the lines that changed."""

import asyncio
from collections.abc import Callable, Sequence

from rich.control import Control
from rich.segment import Segment
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from taskpanel.layout.line import Line, cells, fitted
from taskpanel.layout.styles import SPINNING

FRAME_SECONDS = 0.1


class Canvas(Widget):
    ALLOW_SELECT = False

    def __init__(self, frames: str, write: Callable[[str], None]) -> None:
        super().__init__()
        self.lines: Sequence[Line] = ()
        self._frames, self._write = frames, write
        self._frame = 0
        self._styled: dict[int, str] = {}
        self._moves: list[str] = []
        self._next_turn: asyncio.TimerHandle | None = None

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
        self.animate_if(bool(self._moves))

    def animate_if(self, wanted: bool) -> None:
        """Start or stop the spinners' timer. Without it, an idle panel neither wakes nor writes."""
        if wanted and not self._next_turn:
            self._next_turn = asyncio.get_running_loop().call_later(FRAME_SECONDS, self._turn)
        elif self._next_turn and not wanted:
            self._next_turn.cancel()
            self._next_turn = None

    def on_unmount(self) -> None:
        self.animate_if(False)

    def render_line(self, y: int) -> Strip:
        line = fitted(self.lines[y] if y < len(self.lines) else (), self.size.width)
        frame = Segment(self._frames[self._frame], SPINNING)
        return Strip([frame if s.style is SPINNING else s for s in line], self.size.width)

    def _turn(self) -> None:
        """Write the spinners' next frame straight to the terminal, and schedule the one after.

        Textual's compositor would cost several times as much.
        """
        self._next_turn = None
        if not (self.is_attached and self.screen.is_active):
            return
        at = self._frame = (self._frame + 1) % len(self._frames)
        if at not in self._styled:
            frame = Strip([Segment(self._frames[at], SPINNING)])
            for line_filter in self.app.get_line_filters():
                frame = frame.apply_filter(line_filter, self.styles.background)
            self._styled[at] = frame.render(self.app.console)
        self._write("".join(move + self._styled[at] for move in self._moves))
        self.animate_if(True)
