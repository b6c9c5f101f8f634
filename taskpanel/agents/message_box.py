"""Finds the box in which an agent takes its next message, among the rows of its screen."""

import re
from collections.abc import Sequence
from typing import NamedTuple


class MessageBox(NamedTuple):
    """What a tool's ordinary message box looks like. Each text is a regular expression.

    They must not match the box in shell mode, or the field of a menu. A row has no trailing spaces.
    """

    above: str
    """The end of the screen above the box's first row of text, with its last newline."""
    prompt: str
    """The start of the first row of text."""
    margin: str
    """The start of each later row."""
    below: str
    """The start of the screen below the last row of text."""
    scrolled: str | None = None
    """Used in place of `above` once the text scrolls. The top row then starts with `margin`."""
    hint: str | None = None
    """The placeholder text of the empty box. It is needed only if that text is not dim."""
    foreign_hint: str | None = None
    """The start of a hint which says that a message would go somewhere else."""
    parks_cursor: bool = False
    """Whether it moves the terminal's cursor to the screen's end while its pane has no focus.

    Otherwise the cursor is in the box for as long as keys go there.
    """

    def find(self, rows: Sequence[str], cursor_row: int) -> "BoxPlace | None":
        """Returns where the box's text is, or None if the ordinary box does not take the keys."""
        count = len("\n".join(rows).rstrip().split("\n"))
        rows = [f"{row}\n" for row in rows[:count]]
        is_parked = self.parks_cursor and cursor_row >= count - 1
        candidates = reversed(range(count)) if is_parked else range(count)[cursor_row:][:1]
        return next(filter(None, (self._around(rows, each) for each in candidates)), None)

    def _around(self, rows: Sequence[str], row: int) -> "BoxPlace | None":
        """Returns the box whose text includes this row, by walking up to its top and then down."""
        columns: dict[int, int] = {}
        for at in range(row, -1, -1):
            above, margin = "".join(rows[:at]), re.match(self.margin, rows[at])
            prompt = re.match(self.prompt, rows[at])
            if prompt and re.search(f"(?m:{self.above})\\Z", above):
                columns[at], is_scrolled = prompt.end(), False
                break
            if not margin:
                return None
            columns[at] = margin.end()
            if self.scrolled and re.search(f"(?m:{self.scrolled})\\Z", above):
                is_scrolled = True
                break
        else:
            return None
        while not re.match(self.below, "".join(rows[(row := row + 1) :])):
            if not (row < len(rows) and (margin := re.match(self.margin, rows[row]))):
                return None
            columns[row] = margin.end()
        return BoxPlace(sorted(columns.items()), is_scrolled)


class BoxPlace(NamedTuple):
    starts: list[tuple[int, int]]
    """Each row of the box's text, with the index at which its text starts."""
    is_scrolled: bool
