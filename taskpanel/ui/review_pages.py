"""The pages for reviewing work: the details of a turn, and the changes to files."""

from collections.abc import Callable
from itertools import groupby

from rich.style import Style

from taskpanel.layout.diff import styled_diff
from taskpanel.layout.line import Line, clipped, gap, indented, span, wrapped
from taskpanel.layout.styles import FAINT
from taskpanel.layout.turns import turn_details
from taskpanel.operations.review.changes import Changes
from taskpanel.text import counted
from taskpanel.ui.menu import Sheet
from taskpanel.ui.page import Subject
from taskpanel.ui.panel import Panel
from taskpanel.work.session import SessionWork


class TurnPage(Sheet):
    """One turn's prompt, last message, evidence and checks. It follows a turn that goes on."""

    def __init__(self, panel: Panel, session: SessionWork, index: int) -> None:
        super().__init__(panel, f"Turn {index + 1}", ["diff", "down scroll"])
        self._session, self._index = session, index
        self._lines: list[Line] = []

    def subject(self) -> Subject:
        return Subject(self.heading, self._session.of_turn(self._index))

    def count(self, width: int) -> int:
        view, key = self.panel.view, self._session.logs[0].transcript.key
        for session in (*view.sessions, *view.work.values()):
            if session.logs[0].transcript.key == key and self._index < len(session.turns):
                self._session = session
        self._lines = turn_details(self._session, self._index, width, self.panel.context)
        return len(self._lines)

    def rows(self, start: int, count: int, width: int) -> list[Line]:
        return self._lines[start : start + count]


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
