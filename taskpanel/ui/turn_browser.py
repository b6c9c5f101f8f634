"""Where the user is among a session's turns. Until they move, the newest turn stays in view."""

from typing import TYPE_CHECKING

from taskpanel.agents.model import State
from taskpanel.layout.chrome import scrolled
from taskpanel.layout.context import RowContext
from taskpanel.layout.line import Line, span
from taskpanel.layout.styles import FAINT
from taskpanel.text import counted

if TYPE_CHECKING:
    from taskpanel.work.session import SessionWork


class TurnBrowser:
    def __init__(self) -> None:
        self.cursor: int | None = None
        self._top = self._count = 0
        self._on_screen: list[int | None] = []

    def move(self, step: int) -> None:
        """Moves the cursor by `step` turns. It starts on the newest turn."""
        start = self._count - 1 + (step == -1) if self.cursor is None else self.cursor
        self.cursor = max(min(start + step, self._count - 1), 0)

    def chosen(self, session: "SessionWork") -> int:
        last = len(session.turns) - 1
        return last if self.cursor is None else min(self.cursor, last)

    def index_at(self, line: int) -> int | None:
        return self._on_screen[line] if 0 <= line < len(self._on_screen) else None

    def lines(
        self, session: "SessionWork", state: State, width: int, height: int, context: RowContext
    ) -> list[Line]:
        from taskpanel.layout.turns import turn_rows

        total = self._count = len(session.turns)
        count = total if total <= height else max(height - 1, 1)
        self._top = scrolled(self._top, self.chosen(session), total, count)
        indexes = range(self._top, self._top + count)
        lines = turn_rows(session, indexes, state, width, context, self.cursor)
        self._on_screen = list(indexes)
        if count < min(total, height):
            lines.insert(0, span(f" {context.glyphs.ellipsis} {_hidden(indexes, total)}", FAINT))
            self._on_screen.insert(0, None)
        return lines


def _hidden(shown: range, total: int) -> str:
    counts = (shown.start, "earlier turn"), (total - shown.stop, "later turn")
    return ", ".join(counted(number, noun) for number, noun in counts if number)
