"""Every key, under the notices that the table may have had to cut short."""

from taskpanel.layout.glyphs import Glyphs
from taskpanel.layout.line import Line, gap, indented, span, wrapped
from taskpanel.layout.styles import STRONG
from taskpanel.ui.edits import EDIT_KEYS
from taskpanel.ui.menu import Sheet

_KEY_CELLS = 6
_LOOKING = {
    "j k": "move, as do arrows and mouse",
    "enter": "details",
    "tab": "in details, pick a linked task",
    "a": "show all and scroll",
    "/": "find by text, owner or id",
    "f": "all, open, ready or blocked",
    "t": "team",
    "d": "dependencies",
    "l": "other lists",
    "b": "back to the list before",
    "h": "history; there, r restores",
    "p": "keep a finished list",
    "g G": "first and last row",
}
_LEAVING = {"esc": "close, or clear", "q": "quit"}


class HelpPage(Sheet):
    def __init__(self, glyphs: Glyphs) -> None:
        super().__init__(glyphs, "Keys", [("j k", "scroll")])

    def count(self, width: int) -> int:
        return len(self._lines(width))

    def rows(self, start: int, count: int, width: int) -> list[Line]:
        return self._lines(width)[start : start + count]

    def _lines(self, width: int) -> list[Line]:
        notices = self.panel.notices()
        lines = [line for text, style in notices for line in wrapped(text, width - 2, style)]
        editing = {} if self.panel.actions.read_only else EDIT_KEYS
        for key, meaning in (_LOOKING | editing | _LEAVING).items():
            for at, line in enumerate(wrapped(meaning, width - 2 - _KEY_CELLS)):
                lead = gap(_KEY_CELLS) if at else span(key.ljust(_KEY_CELLS), STRONG)
                lines.append(lead + line)
        marks = self.glyphs
        legend = f"{marks.ready} ready, {marks.blocked} blocked, {marks.done} done, ! agent gone."
        legend += " An age such as 5m+ means that the start was not seen."
        return indented([*lines, (), *wrapped(legend, width - 2)])
