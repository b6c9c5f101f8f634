"""What stands between the list's header and its foot: the rows, and the details if open."""

from typing import TYPE_CHECKING

from taskpanel.layout.activity import activity_of
from taskpanel.layout.line import Line, fitted, span
from taskpanel.layout.rows import NOTHING_BENEATH
from taskpanel.layout.styles import FAINT
from taskpanel.ui import wording
from taskpanel.ui.browser import Browser
from taskpanel.ui.page import stacked
from taskpanel.ui.panel import Panel

if TYPE_CHECKING:
    from taskpanel.ui.details_pane import DetailsPane

SIDE_BY_SIDE_FROM_WIDTH = 90


def details_column(width: int) -> int:
    """Where open details begin. At 0 they take the list's place."""
    return width * 2 // 5 if width >= SIDE_BY_SIDE_FROM_WIDTH else 0


def list_body(
    panel: Panel, browser: Browser, details: "DetailsPane | None", width: int, height: int
) -> list[Line]:
    view, context = panel.view, panel.context
    if not view.snapshot.table.entries:
        apart = activity_of(
            view.choice, view.snapshot.table, width, (height + 1) // 2, context
        ).apart
        return [*apart, *wording.empty_screen(panel, width, height - len(apart))]
    if details is None:
        return _rows(panel, browser, width, height)
    if not (left := details_column(width)):
        # The cursor still moves among the rows that the details hide.
        browser.arrange(view, width, height, context)
        browser.lines(width, height, context, NOTHING_BENEATH)
        return details.lines(width, height)
    rows, beside = _rows(panel, browser, left, height), details.lines(width - left - 1, height)
    divider = span(panel.glyphs.upright, FAINT)
    columns = zip(stacked(rows, [], height), stacked(beside, [], height), strict=True)
    return [fitted(row, left) + divider + right for row, right in columns]


def _rows(panel: Panel, browser: Browser, width: int, height: int) -> list[Line]:
    view, context = panel.view, panel.context
    count = browser.arrange(view, width, height, context)
    # Activity comes and goes, so it must never be what tips a list into another order.
    room = height - count if count <= height else (height - 1) // 3
    beneath, apart = activity_of(view.choice, view.snapshot.table, width, room, context)
    height -= len(apart) + sum(map(len, beneath.values()))
    return [*browser.lines(width, height, context, beneath), *apart]
