"""The small pages that open over the list: a question, the help and the picker of lists."""

import time
from collections.abc import Callable, Sequence
from itertools import chain, zip_longest
from typing import Generic, TypeVar

from taskpanel.agents.lists.summaries import ListSummary, Summaries
from taskpanel.layout.chrome import place_of, shown_title
from taskpanel.layout.line import Line, cells, clipped, fitted, gap, indented, span, spread, wrapped
from taskpanel.layout.rows import pointer
from taskpanel.layout.styles import FAINT, GOOD, PLAIN, STRONG
from taskpanel.settings.keys import GROUPS, Action, Need, Scope
from taskpanel.text import counted
from taskpanel.ui import wording
from taskpanel.ui.page import Page, stacked
from taskpanel.ui.panel import Panel
from taskpanel.work.review import comments_message

T = TypeVar("T")

_KEY_CELLS, _COLUMN_CELLS = 8, 49
_TWO_COLUMNS_FROM_WIDTH = 80
REREAD_SECONDS = 0.5
# However many lists there are, rereading them takes at most this share of the time.
_READING_SHARE = 0.1


class Sheet(Page):
    """A title over lines that scroll."""

    def __init__(self, panel: Panel, heading: str, hinted: Sequence[str] = ()) -> None:
        super().__init__(panel)
        self.heading, self._hinted = heading, [*hinted, "down scroll", "close"]

    def lines(self, width: int) -> list[Line]:
        raise NotImplementedError

    def body(self, width: int, height: int) -> list[Line]:
        lines = self.lines(width)
        return [lines[at] for at in self.scroller.scroll(len(lines), height)]

    def draw(self, width: int, height: int) -> list[Line]:
        self.page_rows = max(height - 1 - len(self.foot([], width, height)), 1)
        body = self.body(width, self.page_rows)
        # The title and the hints depend on how much of the body fits.
        bottom = self.foot(self.hints(self._hinted), width, height)
        title, where = gap(1) + span(self.heading, STRONG), span(self.scroller.extent, FAINT)
        title = spread(title, where, width - 1, self.glyphs.ellipsis)
        return stacked([title, *body], bottom, height)


class Menu(Sheet, Generic[T]):
    """A sheet with a row for each of its `items`, and a cursor that starts on the first."""

    def __init__(self, panel: Panel, heading: str, hinted: Sequence[str]) -> None:
        super().__init__(panel, heading)
        self._hinted = [*hinted, "close"]
        self.items: Sequence[T] = ()
        self.scroller.cursor = 0

    @property
    def chosen(self) -> T:
        return self.items[self.scroller.cursor or 0]

    def row(self, item: T, width: int) -> Line:
        raise NotImplementedError

    async def do_open(self) -> None:
        raise NotImplementedError

    def why_unmet(self, need: Need) -> str | None:
        if need is Need.ROW and not self.items:
            return "There is nothing here"
        return super().why_unmet(need)

    def body(self, width: int, height: int) -> list[Line]:
        return [
            pointer(at == self.scroller.cursor, self.glyphs) + self.row(self.items[at], width - 2)
            for at in self.scroller.scroll(len(self.items), height)
        ]

    async def click(self, x: int, y: int) -> None:
        if (position := self.scroller.row_at(y - 1)) is not None:
            self.scroller.select(position)
            await self.do_open()


Option = tuple[str, str, Callable[[], object]]


class Question(Menu[Option]):
    """A menu of a few options, each with its own key."""

    hold = "a question is open"

    def __init__(
        self, panel: Panel, heading: str, options: Sequence[Option], cursor: int = 0
    ) -> None:
        super().__init__(panel, heading, ["open choose"])
        self.items, self.scroller.cursor = options, cursor

    def row(self, item: Option, width: int) -> Line:
        key, label, _ = item
        return clipped(span(f"{key} ", STRONG) + span(label), width + 1, self.glyphs.ellipsis)

    async def take_key(self, key: str, text: str) -> bool:
        if is_option := key in (keys := [each[0] for each in self.items]):
            self.scroller.cursor = keys.index(key)
            await self.do_open()
        return is_option

    async def do_open(self) -> None:
        self.close()
        self.chosen[2]()


class QuitQuestion(Question):
    def __init__(self, panel: Panel) -> None:
        def copy_and_quit() -> None:
            panel.app.copy_to_clipboard("\n\n".join([*map(comments_message, comments), *drafts]))
            panel.app.exit()

        comments = list(filter(None, panel.comments.values()))
        drafts = [text for _, text in panel.drafts.values()]
        counts = {"comment": sum(map(len, comments)), "message": len(drafts)}
        options = [
            ("n", "go back", lambda: None),
            ("c", "copy, and quit", copy_and_quit),
            ("y", "quit anyway", panel.app.exit),
        ]
        what = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
        verb = "has" if sum(counts.values()) == 1 else "have"
        super().__init__(panel, f"{what} {verb} not been sent", options)


class HelpPage(Sheet):
    """The current notices in full, and then the keys of the page that it was opened from."""

    def __init__(self, about: Page, actions: list[Action]) -> None:
        super().__init__(about.panel, "Keys")
        self._about, self._actions = about, {action.name: action for action in actions}

    do_help = Page.close

    def lines(self, width: int) -> list[Line]:
        room = width - 2
        of_page = wording.notices if self._about.scope is Scope.LIST else wording.general_notices
        notices = [*self.panel.brief_notices, *of_page(self.panel)]
        lines = [line for text, style in notices for line in wrapped(text, room, style)]
        column = min(room // 2, _COLUMN_CELLS) if width >= _TWO_COLUMNS_FROM_WIDTH else room
        groups = [each for heading in GROUPS if (each := self._group(heading, column))]
        if column < room:
            pairs = zip_longest(*(chain(*groups[side::2]) for side in (0, 1)), fillvalue=())
            groups = [[fitted(left, column + 1) + right for left, right in pairs]]
        lines += [*chain(*groups), (), *wrapped(self._legend(), room)]
        return indented(lines if notices else lines[1:])

    def _group(self, heading: str, room: int) -> list[Line]:
        """Lists the actions under a heading, and dims those that cannot be done here and now."""
        lines: list[Line] = []
        for action in filter(None, (self._actions.get(each.name) for each in GROUPS[heading])):
            style = FAINT if self._about.why_not(action) else PLAIN
            keys = f"{' '.join(self.panel.keymap.labels(action.name))} ".ljust(_KEY_CELLS)
            first, *rest = wrapped(action.help, room - len(keys), style)
            lines.append(span(keys, STRONG if style is PLAIN else style) + first)
            lines += indented(rest, len(keys))
        return [(), span(heading, STRONG), *lines] if lines else []

    def _legend(self) -> str:
        marks = self.glyphs
        return (
            f"{marks.calling} needs you, {marks.live} unseen result, {marks.failed} failed check,"
            f" {marks.dot} idle, {marks.running} started (agent idle or unknown),"
            f" {marks.ready} ready, {marks.blocked} blocked, {marks.done} done, ! agent gone."
            " An age such as 5m+ means that the start was not seen."
        )


class PickerPage(Menu[ListSummary]):
    """Offers every list that has tasks, and updates while it is open."""

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel, "Lists", ["open show"])
        self._summaries = Summaries(panel.settings, panel.follower.clock)
        self._progress_cells = self._name_cells = 0

    def row(self, item: ListSummary, width: int) -> Line:
        known, glyphs, age = item.list, self.glyphs, self.panel.ages(item.updated)
        progress = f"{item.done}/{item.total}".rjust(self._progress_cells)
        name_cells = min(self._name_cells, (width - len(progress) - 8) * 3 // 5)
        left = span(glyphs.live, GOOD) if item.live else gap(1)
        title = span(shown_title(known.title, known.project))
        left += gap(1) + fitted(title, name_cells, glyphs.ellipsis) + gap(2)
        left += span(place_of(known.title, known.project, known.branch, glyphs), FAINT)
        return spread(left, span(progress) + span(age.rjust(4), FAINT), width, glyphs.ellipsis)

    async def do_open(self) -> None:
        self.panel.follower.browse(self.chosen.list.ref)
        self.close()

    def _read(self) -> None:
        def timed() -> tuple[list[ListSummary], float]:
            began = time.thread_time()
            return self._summaries.read(), time.thread_time() - began

        self.panel.attempt(timed, lambda result: self._fill(*result))

    on_mount = _read

    def _fill(self, lists: list[ListSummary], took: float) -> None:
        refs = [each.list.ref for each in lists]
        wanted = self.chosen.list.ref if self.items else self.panel.view.choice.ref
        self.items, self.heading = lists, "Lists" if lists else "No list has tasks"
        if wanted and wanted in refs:
            self.scroller.cursor = refs.index(wanted)
        self._progress_cells = max((len(f"{each.done}/{each.total}") for each in lists), default=0)
        self._name_cells = max((cells(span(each.list.title)) for each in lists), default=0)
        if self.is_attached:
            self.set_timer(max(REREAD_SECONDS, min(took / _READING_SHARE, 5.0)), self._read)
