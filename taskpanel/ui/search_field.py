"""The one-line field in which the user types a search."""

from textual.binding import Binding
from textual.widgets import Input


class SearchField(Input):
    """An `Input` that lies over one line of the page.

    The page gives it each key directly. Through Textual's queue, the keys that follow Enter in
    one burst would be handled before the text that came ahead of them.
    """

    def __init__(self, query: str) -> None:
        super().__init__(query, compact=True, select_on_focus=False)
        self.cursor_blink = False

    def place(self, x: int, y: int, width: int) -> None:
        self.styles.offset = (x, y)
        self.styles.width = max(width, 1)

    async def take_key(self, key: str, text: str) -> None:
        if text:
            self.replace(text, *sorted(self.selection))
            return
        for binding in Binding.make_bindings(Input.BINDINGS):
            if binding.key == key:
                await self.run_action(binding.action)
