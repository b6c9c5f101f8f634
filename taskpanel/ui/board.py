"""The main page: the header, the tasks, their details and the keys that work on them."""

from collections.abc import Callable

from taskpanel.agents.model import ListRef
from taskpanel.layout.chrome import Hint, Notice, foot, header
from taskpanel.layout.glyphs import Glyphs
from taskpanel.layout.line import Line, fitted, span
from taskpanel.layout.listing import Filter
from taskpanel.layout.styles import ACCENT, FAINT
from taskpanel.ui import wording
from taskpanel.ui.browser import Browser, Mode
from taskpanel.ui.details_pane import DetailsPane
from taskpanel.ui.edits import EDIT_KEYS, Edits
from taskpanel.ui.history_pages import open_history
from taskpanel.ui.lists_page import open_lists
from taskpanel.ui.page import Page, movement, stacked

SIDE_BY_SIDE_FROM_WIDTH = 90


class BoardPage(Page):
    def __init__(self, glyphs: Glyphs) -> None:
        super().__init__(glyphs)
        self._start_over(None)
        self._details_x = self._body_height = 0

    def _start_over(self, ref: ListRef | None) -> None:
        self._place = ref
        self._browser = Browser()
        self._details: DetailsPane | None = None
        self._is_typing = False

    def draw(self, width: int, height: int) -> list[Line]:
        view = self.panel.view
        ref, table = view.choice.ref, view.snapshot.table
        if ref != self._place:
            self._start_over(ref)
        if not table.total:
            self._details = None
            self._browser.drop_cursor()
        tags = ", ".join(filter(None, (wording.tag(view), self._browser.mode.value)))
        name = view.choice.list.heading if view.choice.list else "taskpanel"
        top = header(name, tags, table.done, table.total, width, self.glyphs)
        notices = [*self._narrowing(), *self.panel.notices()]
        bottom = foot(notices, self._hints(), width, height, self.glyphs)
        self._body_height = height - 1 - len(bottom)
        if self._body_height < 1 or not view.snapshot.loaded:
            return [top]
        return stacked([top, *self._body(width, self._body_height)], bottom, height)

    def _body(self, width: int, height: int) -> list[Line]:
        view, look = self.panel.view, self.panel.look()
        table = view.snapshot.table
        if not table.total:
            cwd = str(self.panel.follower.request.cwd)
            return wording.empty_screen(view, cwd, width, height, self.glyphs)
        is_split = self._details is not None and width >= SIDE_BY_SIDE_FROM_WIDTH
        self._details_x = width // 2 if is_split else 0
        roster = [member.name for member in view.choice.members]
        rows = self._browser.lines(table, roster, self._details_x or width, height, look)
        if self._details is None:
            return rows
        if not is_split:
            return self._details.lines(table, width, height, look)
        beside = self._details.lines(table, width - self._details_x - 1, height, look)
        divider = span(self.glyphs.upright, FAINT)
        columns = zip(stacked(rows, [], height), stacked(beside, [], height), strict=True)
        return [fitted(left, self._details_x) + divider + right for left, right in columns]

    def _narrowing(self) -> list[Notice]:
        browser = self._browser
        parts = [] if browser.only is Filter.ALL else [f"Only {browser.only.name.lower()}"]
        if browser.query or self._is_typing:
            parts.append(f"/{browser.query}{'_' if self._is_typing else ''}")
        return [Notice("  ".join(parts), ACCENT)] if parts else []

    def _hints(self) -> list[Hint]:
        enter, view = self.glyphs.enter, self.panel.view
        back = [("b", "back")] if view.previous else []
        if self._is_typing:
            return [(enter, "done"), ("esc", "cancel")]
        if self._details:
            link = (enter, "jump") if self._details.chosen_link else ("tab", "links")
            hints = [("esc", "close"), link]
            hints += [("e", "edit")] if self.panel.can_edit else []
        elif not view.snapshot.total:
            hints = [*back, ("l", "lists"), ("h", "history")]
        elif self._browser.is_narrowed or self._browser.mode is not Mode.LIST:
            hints = [("esc", "all tasks"), (enter, "details")]
        else:
            hints = [(enter, "details"), ("a", "fewer" if self._browser.expanded else "all")]
            hints += [("/", "find"), *back, ("t", "team"), ("d", "deps")]
            hints += [("l", "lists"), ("h", "history")]
        return [*hints, ("?", "help"), ("q", "quit")]

    def take_text(self, key: str, text: str) -> bool:
        browser = self._browser
        if not self._is_typing or key in ("up", "down"):
            return False
        query = {"backspace": browser.query[:-1], "escape": "", "ctrl+u": ""}.get(key)
        self._is_typing = key not in ("enter", "escape")
        if query is not None or text:
            browser.narrow(browser.only, browser.query + text if query is None else query)
        return True

    async def press(self, key: str) -> None:
        browser, follower = self._browser, self.panel.follower
        commands: dict[str, Callable[[], object]] = {
            "enter": self._enter,
            "escape": self._step_back,
            "left": lambda: self._move(-1),
            "right": lambda: self._move(1),
            "a": browser.toggle_expanded,
            "/": self._start_typing,
            "f": lambda: self._show_rows().narrow(browser.only.next(), browser.query),
            "t": lambda: self._show_rows().toggle_mode(Mode.TEAM),
            "d": lambda: self._show_rows().toggle_mode(Mode.TREE),
            "p": follower.toggle_keep,
            "b": follower.go_back,
        }
        if step := movement(key, max(self._body_height - 1, 1)):
            scrolls = not self._details_x or key in ("pageup", "pagedown")
            self._details.scroll(step) if self._details and scrolls else self._move(step)
        elif key in commands:
            commands[key]()
        elif key in ("tab", "shift+tab") and self._details:
            self._details.next_link(1 if key == "tab" else -1)
        elif key == "l":
            await open_lists(self.panel)
        elif key == "h":
            await open_history(self.panel)
        elif key in EDIT_KEYS and not self.panel.actions.read_only:
            await Edits(self.panel).begin(key, None if key == "n" else self._current_task())

    async def click(self, x: int, y: int) -> None:
        browser, row = self._browser, y - 1
        if self._details and x >= self._details_x:
            self._jump(self._details.link_at(row) if 0 <= row < self._body_height else None)
        elif 0 <= row < len(browser.positions):
            was_current = browser.positions[row] == browser.cursor
            browser.select(browser.positions[row])
            if was_current or self._details:
                self._open_details()
        elif row == len(browser.positions) < self._body_height:
            browser.expanded = True

    async def wheel(self, x: int, down: bool) -> None:
        step = 1 if down else -1
        self._details.scroll(step) if self._details and x >= self._details_x else self._move(step)

    def _current_task(self) -> str | None:
        if self._details:
            return self._details.task_id
        if self._browser.cursor is None:
            self._browser.select_first_task()
        return self._browser.task_id

    def _move(self, step: int) -> None:
        self._browser.move(step)
        if self._details:
            self._open_details()

    def _open_details(self) -> None:
        task_id = self._browser.task_id
        if task_id and not (self._details and self._details.task_id == task_id):
            self._details = DetailsPane(task_id)

    def _enter(self) -> None:
        if self._details is None:
            self._current_task()
            self._open_details()
        elif link := self._details.chosen_link:
            self._jump(link)
        else:
            self._details = None

    def _jump(self, task_id: str | None) -> None:
        if task_id:
            self._browser.jump_to(task_id)
            self._details = DetailsPane(task_id)

    def _show_rows(self) -> Browser:
        self._details = None
        return self._browser

    def _start_typing(self) -> None:
        self._is_typing = True
        self._show_rows().narrow(self._browser.only, self._browser.query)

    def _step_back(self) -> None:
        browser = self._browser
        if self._details:
            self._details = None
        elif browser.is_narrowed or browser.mode is not Mode.LIST:
            browser.narrow(Filter.ALL, "")
        else:
            browser.drop_cursor()
            self.panel.dismiss_loss()
