"""The page that offers every list that has tasks. It updates while it is open."""

import time

from taskpanel.agents.lists.summaries import ListSummary, Summaries
from taskpanel.layout.chrome import place_of, shown_title
from taskpanel.layout.line import Line, cells, fitted, gap, span, spread
from taskpanel.layout.styles import FAINT, GOOD
from taskpanel.ui.menu import Menu
from taskpanel.ui.panel import Panel

REREAD_SECONDS = 0.5
# However many lists there are, rereading them takes at most this share of the time.
_READING_SHARE = 0.1


class PickerPage(Menu):
    def __init__(self, panel: Panel) -> None:
        super().__init__(panel, "Lists", ["open show"])
        self._summaries = Summaries(panel.settings, panel.follower.clock)
        self._lists: list[ListSummary] = []
        self._progress_cells = self._name_cells = 0

    def on_mount(self) -> None:
        self._read()

    def count(self, width: int) -> int:
        return len(self._lists)

    def item(self, index: int, width: int) -> Line:
        summary, glyphs = self._lists[index], self.glyphs
        known = summary.list
        progress = f"{summary.done}/{summary.total}".rjust(self._progress_cells)
        age = self.panel.ages(summary.updated)
        name_cells = min(self._name_cells, (width - len(progress) - 8) * 3 // 5)
        left = span(glyphs.live, GOOD) if summary.live else gap(1)
        left += (
            gap(1)
            + fitted(span(shown_title(known.title, known.project)), name_cells, glyphs.ellipsis)
            + gap(2)
        )
        left += span(place_of(known.title, known.project, known.branch, glyphs), FAINT)
        return spread(left, span(progress) + span(age.rjust(4), FAINT), width, glyphs.ellipsis)

    async def do_open(self) -> None:
        self.panel.follower.browse(self._lists[self.cursor or 0].list.ref)
        self.close()

    def _read(self) -> None:
        def timed() -> tuple[list[ListSummary], float]:
            began = time.thread_time()
            return self._summaries.read(), time.thread_time() - began

        self.panel.attempt(timed, lambda result: self._fill(*result))

    def _fill(self, lists: list[ListSummary], took: float) -> None:
        before = self._lists[self.cursor or 0].list.ref if self._lists else None
        refs = [each.list.ref for each in lists]
        wanted = before or self.panel.view.choice.ref
        self._lists, self.heading = lists, "Lists" if lists else "No list has tasks"
        nearest = max(min(self.cursor or 0, len(lists) - 1), 0)
        self.cursor = refs.index(wanted) if wanted and wanted in refs else nearest
        self._progress_cells = max((len(f"{each.done}/{each.total}") for each in lists), default=0)
        self._name_cells = max((cells(span(each.list.title)) for each in lists), default=0)
        if self.is_attached:
            self.set_timer(max(REREAD_SECONDS, min(took / _READING_SHARE, 5.0)), self._read)
