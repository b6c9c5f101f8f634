"""The Line API widget that every page paints on. It repaints only the lines that changed."""

from collections.abc import Sequence

from rich.control import Control
from rich.segment import Segment, Segments
from textual.geometry import Region
from textual.strip import Strip
from textual.timer import Timer
from textual.widget import Widget

from taskpanel.layout.line import Line, cells, fitted
from taskpanel.layout.styles import SPINNING

FRAME_SECONDS = 0.1


class Canvas(Widget):
    ALLOW_SELECT = False

    def __init__(self, frames: str) -> None:
        super().__init__()
        self.lines: Sequence[Line] = ()
        self._frames = frames
        self._frame = 0
        self._spinners: list[Segment] = []
        self._timer: Timer | None = None

    def show(self, lines: Sequence[Line], width: int) -> None:
        before, self.lines = self.lines, lines
        rows = range(max(len(before), len(lines)))
        if changed := [y for y in rows if before[y : y + 1] != lines[y : y + 1]]:
            self.refresh(*(Region(0, y, width, 1) for y in changed))
            self._spinners = [
                Control.move_to(cells(line[:at]), y).segment
                for y, line in enumerate(lines)
                for at, segment in enumerate(line)
                if segment.style is SPINNING
            ]
        self.animate_if(bool(self._spinners))

    def animate_if(self, wanted: bool) -> None:
        """With nothing to turn there is no timer, so an idle panel neither wakes nor writes."""
        if wanted and not self._timer:
            self._timer = self.set_interval(FRAME_SECONDS, self.turn)
        elif self._timer and not wanted:
            self._timer.stop()
            self._timer = None

    def turn(self) -> None:
        """Writes the cells itself, as a trip through the compositor doubles a frame's cost."""
        self._frame = (self._frame + 1) % len(self._frames)
        if self.screen.is_current:
            frame = Strip([Segment(self._frames[self._frame], SPINNING)])
            for line_filter in self.app.get_line_filters():
                frame = frame.apply_filter(line_filter, self.styles.background)
            cells_at = [segment for move in self._spinners for segment in (move, *frame)]
            self.app._display(self.screen, Segments(cells_at))

    def render_line(self, y: int) -> Strip:
        line = fitted(self.lines[y] if y < len(self.lines) else (), self.size.width)
        frame = Segment(self._frames[self._frame], SPINNING)
        return Strip([frame if s.style is SPINNING else s for s in line], self.size.width)
