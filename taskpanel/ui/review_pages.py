"""The page for reviewing the changes to files."""

from collections.abc import Callable
from itertools import groupby

from rich.style import Style

from taskpanel.layout.diff import styled_diff
from taskpanel.layout.line import FAINT, Line, clipped, gap, indented, span, wrapped
from taskpanel.operations.review.changes import Changes
from taskpanel.text import counted
from taskpanel.ui.menu import Sheet
from taskpanel.ui.panel import Panel


class DiffPage(Sheet):
    """The page that shows a diff.

    `read` may block, so it runs off the UI thread once the page is open.
    """

    def __init__(self, panel: Panel, title: str, read: Callable[[], Changes]) -> None:
        super().__init__(panel, title, ["down scroll", "page_down"])
        self._diff: list[tuple[str, Style]] = []
        self._notes = ["Reading the transcript"]
        self._note_lines: list[Line] = []
        panel.attempt(read, self._take, lambda error: self._take_notes([str(error)]))

    def _take(self, changes: Changes) -> None:
        files = []
        for name, group in groupby(changes.edits, lambda edit: edit.name):
            edits = list(group)
            change = next((f" ({e.change})" for e in reversed(edits) if e.change != "updated"), "")
            change += f" (moved from {edits[0].old_name})" if edits[0].old_name else ""
            files.append((name + change, "".join(edit.hunks for edit in edits) + "\n"))
        self._diff = styled_diff(files)
        if files:
            self.heading = f"{counted(len(files), 'file')}: {self.heading}"
        self._take_notes(changes.notes)

    def _take_notes(self, notes: list[str]) -> None:
        self._notes = notes

    def count(self, width: int) -> int:
        lines = [line for note in self._notes for line in wrapped(note, width - 2, FAINT)]
        self._note_lines = indented(lines)
        return len(self._diff) + len(lines)

    def rows(self, start: int, count: int, width: int) -> list[Line]:
        lines = [
            clipped(
                gap(1) + span(text.rstrip("\r").expandtabs(4), style), width, self.glyphs.ellipsis
            )
            for text, style in self._diff[start : start + count]
        ]
        return [*lines, *self._note_lines[max(start - len(self._diff), 0) :]][:count]
