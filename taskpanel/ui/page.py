"""A full-pane screen that draws itself as lines and takes its keys one at a time."""

from typing import TYPE_CHECKING, cast

from textual import events
from textual.app import ComposeResult
from textual.screen import Screen

from taskpanel.layout.glyphs import Glyphs
from taskpanel.layout.line import Line
from taskpanel.ui.canvas import Canvas

if TYPE_CHECKING:
    from taskpanel.ui.app import PanelApp

_FAR = 10**9


def movement(key: str, page: int) -> int:
    """How many rows a key moves by, or 0 if it is not a key that moves."""
    steps = {"down": 1, "j": 1, "pagedown": page, "end": _FAR, "G": _FAR}
    steps |= {"up": -1, "k": -1, "pageup": -page, "home": -_FAR, "g": -_FAR}
    return steps.get(key, 0)


def stacked(top: list[Line], bottom: list[Line], height: int) -> list[Line]:
    """`top` from the first line down, and `bottom` on the last lines."""
    room = height - len(bottom)
    return [*top[:room], *[()] * (room - len(top)), *bottom]


class Page(Screen[None]):
    def __init__(self, glyphs: Glyphs) -> None:
        super().__init__()
        self.glyphs = glyphs
        self.canvas = Canvas(glyphs.spinner)

    @property
    def panel(self) -> "PanelApp":
        return cast("PanelApp", self.app)

    def draw(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    async def press(self, key: str) -> None:
        raise NotImplementedError

    def take_text(self, key: str, text: str) -> bool:
        """True if the page is being typed into, so that the key is no command."""
        return False

    async def click(self, x: int, y: int) -> None:
        """Pages with nothing to pick ignore clicks."""

    async def wheel(self, x: int, down: bool) -> None:
        await self.press("down" if down else "up")

    def repaint(self) -> None:
        if self.is_current:
            width, height = self.app.size
            self.canvas.show(self.draw(width, height), width)

    def compose(self) -> ComposeResult:
        yield self.canvas

    def on_mount(self) -> None:
        self.repaint()

    def on_resize(self) -> None:
        self.repaint()

    def on_screen_resume(self) -> None:
        self.repaint()

    def on_screen_suspend(self) -> None:
        self.canvas.animate_if(False)

    async def on_click(self, event: events.Click) -> None:
        await self.click(event.screen_x, event.screen_y)
        self.repaint()

    async def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        await self.wheel(event.screen_x, down=True)
        self.repaint()

    async def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        await self.wheel(event.screen_x, down=False)
        self.repaint()
