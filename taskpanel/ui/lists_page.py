"""The picker: every list that has tasks."""

from typing import TYPE_CHECKING

from taskpanel.agents.summaries import ListSummary
from taskpanel.layout.glyphs import Glyphs
from taskpanel.layout.line import Line, fitted, gap, span, spread
from taskpanel.layout.styles import FAINT, GOOD
from taskpanel.text import duration
from taskpanel.ui.menu import Menu

if TYPE_CHECKING:
    from taskpanel.ui.app import PanelApp


async def open_lists(panel: "PanelApp") -> None:
    page = ListsPage(panel.glyphs)
    await panel.push_screen(page)
    panel.attempt(panel.actions.lists, page.fill)


class ListsPage(Menu):
    def __init__(self, glyphs: Glyphs) -> None:
        super().__init__(glyphs, "Lists", [(glyphs.enter, "show")])
        self._lists: list[ListSummary] = []
        self._progress_cells = 0

    def fill(self, lists: list[ListSummary]) -> None:
        self._lists = lists
        self._progress_cells = max((len(f"{each.done}/{each.total}") for each in lists), default=0)
        shown = self.panel.view.choice.ref
        self.cursor = next((at for at, each in enumerate(lists) if each.list.ref == shown), 0)
        self.heading = "Lists" if lists else "No list has tasks"

    def count(self, width: int) -> int:
        return len(self._lists)

    def item(self, index: int, width: int) -> Line:
        summary, ellipsis = self._lists[index], self.glyphs.ellipsis
        progress = f"{summary.done}/{summary.total}".rjust(self._progress_cells)
        age = duration(self.panel.follower.clock.wall() - summary.updated)
        name_cells = min((width - len(progress) - 8) * 3 // 5, 36)
        left = span(self.glyphs.live, GOOD) if summary.live else gap(1)
        left += gap(1) + fitted(span(summary.list.title), name_cells, ellipsis)
        if summary.list.project:
            left += gap(1) + span(summary.list.project.name, FAINT)
        return spread(left, span(progress) + span(age.rjust(5), FAINT), width, ellipsis)

    async def choose(self, index: int) -> None:
        self.panel.follower.browse(self._lists[index].list.ref)
        await self.close()
