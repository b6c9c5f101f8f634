"""Defines the base of every page: a screen that draws lines and takes keys one at a time."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from textual import events
from textual.app import ComposeResult
from textual.screen import Screen

from taskpanel.agents.model import Agent
from taskpanel.layout.chrome import Hint, Notice, foot, hint_at
from taskpanel.layout.glyphs import Glyphs
from taskpanel.layout.line import Line, fitted, span
from taskpanel.layout.styles import ACCENT, FAINT
from taskpanel.operations.pane.panes import go_to_pane, why_not_idle
from taskpanel.settings.keys import Action, Need, Scope
from taskpanel.text import clean
from taskpanel.ui.panel import Panel
from taskpanel.ui.widgets import Canvas, Scroller, Search
from taskpanel.work.evidence import Evidence
from taskpanel.work.review import comments_message, failure_message

if TYPE_CHECKING:
    from taskpanel.ui.preview import Preview

_FAR = 10**9
_STEPS = {"down": 1, "up": -1, "first": -_FAR, "last": _FAR, "next_task": 1, "previous_task": -1}


class Subject(NamedTuple):
    """The task, turn or session whose changes a page would show."""

    title: str
    work: Evidence


def stacked(top: list[Line], bottom: list[Line], height: int) -> list[Line]:
    """Fills `height` lines, with `top` at the top and `bottom` at the bottom."""
    room = height - len(bottom)
    return [*top[:room], *[()] * (room - len(top)), *bottom]


def side_by_side(
    left: list[Line], width: int, right: list[Line], height: int, glyphs: Glyphs
) -> list[Line]:
    """Fills `height` lines with `left` in a column of `width` cells, a divider and `right`."""
    pairs = zip(stacked(left, [], height), stacked(right, [], height), strict=True)
    return [fitted(one, width) + span(glyphs.upright, FAINT) + other for one, other in pairs]


class PanelScreen(Screen[None]):
    """The base of both pages and forms."""

    hold: str | None = None
    """If set, no finished list is cleared while this screen is open, and the text says why."""
    shows_all_agents = False

    def __init__(self, panel: Panel) -> None:
        super().__init__()
        self.panel, self.glyphs = panel, panel.glyphs

    def lets_quit(self) -> bool:
        return True

    async def take_paste(self, text: str) -> bool:
        """Handles a paste, or returns False to leave it to the field that has the focus."""
        return False

    def close(self) -> None:
        if self.is_active:
            self.app.pop_screen()

    def on_screen_resume(self) -> None:
        self.panel.repaint()


class Page(PanelScreen):
    """A page performs the action NAME in its method `do_NAME`, which may be a coroutine."""

    scope = Scope.SHEET
    page_rows = 1
    preview: "Preview | None" = None

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        self.canvas = Canvas(self.glyphs.spinner, panel.write)
        self.scroller, self.search = Scroller(), Search()
        self._hinted_keys: dict[Hint, str] = {}

    @property
    def agent(self) -> Agent | None:
        """The agent that this page is about."""
        return self.panel.view.choice.agent

    def agent_with_id(self, agent_id: str | None) -> Agent | None:
        return next((agent for agent, *_ in self.panel.view.board if agent.id == agent_id), None)

    def message_start(self) -> str:
        """Returns the text with which a message to the page's agent begins."""
        comments = self.panel.comments[self.agent.id] if self.agent else {}
        failures = subject.work.failures if (subject := self.subject()) else ()
        texts = ((each.text.command, each.text.failed_tests) for each in failures if each.text)
        return comments_message(comments) or failure_message(texts)

    def subject(self) -> Subject | None:
        """Returns the work that the cursor is on, if the page shows any."""
        return None

    def draw(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def foot(
        self,
        hints: Sequence[Hint],
        width: int,
        height: int,
        notices: Sequence[Notice] = (),
        narrowing: str = "",
        most: int | None = None,
    ) -> list[Line]:
        """Draws up to `most` footer lines: `narrowing` with the search, notices, and hints."""
        label = "  ".join(filter(None, (narrowing, self.search.label)))
        search = [Notice(label, ACCENT)] if label else []
        notices = [*search, *self.panel.brief_notices, *notices]
        if self.search.is_typing:
            hints = [(self.glyphs.enter, "done"), ("esc", "cancel")]
        lines = foot(notices, hints, width, height, self.glyphs)[:most]
        # With no foot, this puts the field below the last line, where it is not drawn.
        self.search.place(len(label) + 1, height - len(lines), width - len(label) - 1)
        return lines

    def move(self, step: int) -> None:
        self.scroller.move(step)

    def query_changed(self) -> None:
        """Is called after each key that changes `search.query`."""

    def why_unmet(self, need: Need) -> str | None:
        """Says why a precondition fails, or returns None. Subclasses handle their own needs."""
        agent, panel = self.agent, self.panel
        match need:
            case Need.WORK if agent and agent.host:
                return f"It runs on {agent.host}: open it to see its changes"
            case Need.WORK if not self.subject():
                return "No changes were recorded"
            case Need.HISTORY if panel.history is None:
                return "History is off"
            case Need.MAY_SEND if panel.settings.read_only:
                return "This panel is read-only"
            case Need.AGENT | Need.SESSION | Need.PANE | Need.WAITING | Need.IDLE if not agent:
                return "No agent is running here"
            case Need.PANE if agent:
                return panel.why_no_pane(agent)
            case Need.WAITING if agent and not agent.needs_user:
                return "This needs an agent that waits for you"
            case Need.IDLE if agent:
                return why_not_idle(agent)
        return None

    def why_not(self, action: Action) -> str | None:
        if self.panel.view.snapshot.is_cleared and {Need.EDITABLE, Need.TASKS} <= set(action.needs):
            return "This list has been cleared, and is only kept on show"
        return next(filter(None, map(self.why_unmet, action.needs)), None)

    def hints(self, wanted: Iterable[str]) -> list[Hint]:
        """Returns the usable actions' key hints. Each of `wanted` is "NAME" or "NAME LABEL"."""
        keymap, hints = self.panel.keymap, []
        for name, _, words in (each.partition(" ") for each in wanted):
            action = keymap.actions[name]
            if action.keys and not (self.why_not(action) or self._does_nothing(name)):
                hints.append((keymap.labels(name)[0], words or action.hint))
                self._hinted_keys[hints[-1]] = action.keys[0]
        return hints

    def _does_nothing(self, name: str) -> bool:
        """Whether an action that is allowed would show nothing new, and so deserves no hint."""
        if name == "diff":
            return bool((subject := self.subject()) and not subject.work.files)
        return name == "down" and not self.scroller.extent

    async def take_key(self, key: str, text: str) -> bool:
        """Returns True if the page itself uses the key, as in a field, so that no action starts."""
        before = self.search.query
        is_taken = await self.search.take_key(key, text)
        if self.search.query != before:
            self.query_changed()
        return is_taken

    async def take_paste(self, text: str) -> bool:
        await self.take_key("", clean(text))
        return True

    async def click(self, x: int, y: int) -> None:
        """Handles a mouse click. By default it does nothing."""

    def wheel(self, x: int, step: int) -> None:
        """Scrolls whatever is at column `x`."""
        self.move(step)

    def turn_page(self, step: int) -> None:
        self.wheel(_FAR, step)

    def handler(self, name: str) -> Callable[[], object] | None:
        """Returns the function, of the page or else of the app, that performs this action."""
        if name in _STEPS:
            return partial(self.move, _STEPS[name])
        if name in ("page_down", "page_up"):
            return partial(self.turn_page, self.page_rows * _STEPS[name.removeprefix("page_")])
        return getattr(self, f"do_{name}", None) or getattr(self.app, f"do_{name}", None)

    def do_close(self) -> None:
        if self.search.query:
            self.search.end()
        else:
            self.do_leave()

    do_leave = PanelScreen.close

    async def do_find(self) -> None:
        await self.search.start(self, self.panel.repaint)

    def do_go_to_pane(self) -> None:
        def arrived(is_in_popup: bool) -> None:
            self.panel.follower.look_at(agent)
            if is_in_popup:
                self.panel.quit()

        if agent := self.agent:
            self.panel.attempt(lambda: go_to_pane(agent), arrived)

    def compose(self) -> ComposeResult:
        yield self.canvas

    def on_mount(self) -> None:
        self.panel.repaint()

    on_resize = on_mount

    def on_screen_suspend(self) -> None:
        self.canvas.set_animating(False)
        if self.preview:
            self.preview.stop()

    async def on_click(self, event: events.Click) -> None:
        x, y, lines = event.screen_x, event.screen_y, self.canvas.lines
        hint = hint_at(lines[y], x) if y == len(lines) - 1 else None
        if hint in self._hinted_keys:
            key = self._hinted_keys[hint]
            self.app.post_message(events.Key(key, key if len(key) == 1 else None))
        else:
            await self.click(x, y)
        self.panel.repaint()

    def on_mouse_scroll_down(self, event: events.MouseEvent) -> None:
        self.wheel(event.screen_x, 1 if isinstance(event, events.MouseScrollDown) else -1)
        self.panel.repaint()

    on_mouse_scroll_up = on_mouse_scroll_down
