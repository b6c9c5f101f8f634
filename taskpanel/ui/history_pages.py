"""Past runs, one run's timeline, and putting a run's tasks back."""

from functools import partial
from typing import TYPE_CHECKING

from taskpanel.history.model import RecordedTask, Run
from taskpanel.layout.glyphs import Glyphs
from taskpanel.layout.line import Line, gap, span, spread
from taskpanel.layout.styles import ACCENT, FAINT, GOOD, WARNING
from taskpanel.layout.timeline import Stint, Timeline
from taskpanel.tasks.source import Restored
from taskpanel.text import local_time, restore_summary
from taskpanel.ui.menu import Menu, Question, Sheet

if TYPE_CHECKING:
    from taskpanel.ui.app import PanelApp

_YEAR_FROM_WIDTH = 56


async def open_history(panel: "PanelApp") -> None:
    page = RunsPage(panel.glyphs, can_restore=not panel.actions.read_only)
    await panel.push_screen(page)
    panel.attempt(partial(panel.actions.runs, panel.view), page.fill, page.fail)


async def _offer_restore(panel: "PanelApp", run: Run) -> None:
    def report(result: Restored) -> None:
        panel.say(restore_summary(*result))

    def restore() -> None:
        panel.close_pages()
        panel.attempt(partial(panel.actions.restore, run), report)

    if not panel.actions.read_only:
        options = [("y", "put its missing tasks back", restore), ("n", "leave it", lambda: None)]
        heading = f"Restore run {run.id} to {run.origin.name}?"
        await panel.push_screen(Question(panel.glyphs, heading, options))


class RunsPage(Menu):
    def __init__(self, glyphs: Glyphs, can_restore: bool) -> None:
        self._restoring = [("r", "restore")] if can_restore else []
        super().__init__(glyphs, "History", [(glyphs.enter, "open"), *self._restoring])
        self._runs: list[Run] = []

    def fill(self, found: tuple[list[Run], int]) -> None:
        self._runs, self.cursor = found
        self.heading = "History" if self._runs else "History is empty"

    def fail(self, reason: str) -> None:
        if self.is_current:
            self.app.pop_screen()
        self.panel.complain(reason)

    def count(self, width: int) -> int:
        return len(self._runs)

    def item(self, index: int, width: int) -> Line:
        run, glyphs = self._runs[index], self.glyphs
        marks = {"completed": span(glyphs.done, GOOD), "open": span(glyphs.running, ACCENT)}
        number = str(run.id).ljust(len(str(self._runs[0].id)))
        left = marks.get(run.outcome, span("!", WARNING)) + span(f" {number} ", FAINT)
        pattern = "%Y-%m-%d %H:%M" if width >= _YEAR_FROM_WIDTH else "%m-%d %H:%M"
        right = span(f"{run.done}/{run.total}") + gap(1)
        right += span(local_time(run.last_seen, pattern), FAINT)
        return spread(left + span(run.origin.name), right, width, glyphs.ellipsis)

    async def choose(self, index: int) -> None:
        run = self._runs[index]
        page = TimelinePage(self.glyphs, run, self._restoring)
        await self.panel.push_screen(page)
        self.panel.attempt(partial(self.panel.actions.tasks_of, run), page.fill)

    async def press(self, key: str) -> None:
        if key == "r" and self._runs:
            await _offer_restore(self.panel, self._runs[self.cursor or 0])
        else:
            await super().press(key)


class TimelinePage(Sheet):
    def __init__(self, glyphs: Glyphs, run: Run, hints: list[tuple[str, str]]) -> None:
        heading = f"Run {run.id}, {run.done}/{run.total} {run.outcome}: {run.origin.name}"
        super().__init__(glyphs, heading, hints)
        self._run = run
        self._timeline = Timeline([])

    def fill(self, tasks: list[RecordedTask]) -> None:
        self._timeline = Timeline([Stint(each.task, each.spans, each.seconds) for each in tasks])

    def count(self, width: int) -> int:
        return len(self._timeline)

    def rows(self, start: int, count: int, width: int) -> list[Line]:
        return self._timeline.lines(start, count, width, self.panel.look())

    async def press(self, key: str) -> None:
        await (_offer_restore(self.panel, self._run) if key == "r" else super().press(key))
