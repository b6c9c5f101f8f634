"""Runs the Textual app, which repaints on each view from the store and on each key.

It also sends alerts, sets the terminal's title, and makes sure that the terminal is restored
however the app ends.
"""

import asyncio
import inspect
import math
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial, partialmethod

from textual import events
from textual.app import App
from textual.message import Message

from taskpanel.agents.model import Agent
from taskpanel.alerts.wording import terminal_title
from taskpanel.errors import TaskpanelError
from taskpanel.layout.glyphs import Glyphs
from taskpanel.layout.rows import Ages
from taskpanel.settings.keys import Need
from taskpanel.store.follower import Follower
from taskpanel.store.view import Phase, View
from taskpanel.ui.board_page import AgentPage, BoardPage
from taskpanel.ui.list_page import GuestPage, ListPage, VisitPage
from taskpanel.ui.menu import HelpPage, PickerPage, QuitQuestion
from taskpanel.ui.page import Page, PanelScreen
from taskpanel.ui.panel import Opening, Panel

_CHECK_SECONDS = 1.0
# With its terminal gone, Textual can block for ever on its own output queue.
_GRACE_SECONDS = 3.0
_HANGUP = 129
_EVIDENCE_DELAY_SECONDS = 0.15
_SWITCH_SECONDS = 0.0005
_COUNTDOWN_SECONDS = 0.25
# After a refused `r` or `m`, the user may need this long to begin typing, or to notice.
_REFUSAL_SECONDS = 1.0
_SAVE_TITLE = "\x1b[22;2t"
# This clears the title first, in case the terminal cannot restore the earlier one.
_RESTORE_TITLE = "\x1b]2;\x1b\\\x1b[23;2t"


class ViewChanged(Message):
    def __init__(self, view: View) -> None:
        super().__init__()
        self.view = view

    def can_replace(self, message: Message) -> bool:
        """Lets a newer view replace a queued one, so that we paint only the last of a burst."""
        return isinstance(message, ViewChanged)


# Textual's own bindings include a Ctrl+Q that would quit from a half-typed form.
class PanelApp(App[None], inherit_bindings=False):
    """The app. It gives keys to the top page, and performs the actions that open a page."""

    CSS_PATH = "panel.tcss"
    TITLE = "taskpanel"
    ENABLE_COMMAND_PALETTE = False

    def __init__(self, follower: Follower, glyphs: Glyphs, opening: Opening) -> None:
        super().__init__(ansi_color=True)
        follower.follow_inbox(for_panel=True)
        self.panel = Panel(self, follower, glyphs, opening, self.repaint, self._write, self.do_quit)
        self.terminal_title: str | None = None
        self._last_request: tuple[str | None, bool] | None = None
        self._has_requested_work = False
        self._tick: asyncio.TimerHandle | None = None
        self._has_lent_terminal = False
        """Whether a remote's own panel has our terminal."""

    @property
    def _screens(self) -> list[PanelScreen]:
        return [each for each in self.screen_stack if isinstance(each, PanelScreen)]

    @property
    def _page(self) -> Page:
        """The page whose key is being handled. A form's keys start no action."""
        assert isinstance(self.screen, Page)
        return self.screen

    def repaint(self) -> None:
        panel, screens = self.panel, self._screens
        if not screens or self._has_lent_terminal or self.return_code is not None:
            return
        hold = next((each.hold for each in screens if each.hold), None)
        all_agents = any(each.shows_all_agents for each in screens)
        if (hold, all_agents) != self._last_request:
            self._last_request = hold, all_agents
            panel.follower.hold_reset(hold)
            panel.follower.open_all_lists(all_agents)
        panel.alerts.take(panel.view, all_agents=all_agents)
        title = terminal_title(panel.view, all_agents)
        if panel.view.snapshot.loaded and title != self.terminal_title:
            save = _SAVE_TITLE if self.terminal_title is None else ""
            self._write(f"{save}\x1b]2;{title}\x1b\\")
            self.terminal_title = title
        panel.ages = Ages(panel.follower.clock.wall())
        if isinstance(page := screens[-1], Page):
            width, height = self.size
            page.canvas.show(page.draw(width, height), width)
        # Only ages, the countdown and alerts change with time. Without them, the panel sleeps.
        is_counting = panel.view.snapshot.reset.phase is Phase.COUNTING
        counts_in = _COUNTDOWN_SECONDS if is_counting else math.inf
        alerts_in = panel.alerts.deadline - panel.follower.clock.now()
        self._wake_in(min(panel.ages.valid_for, alerts_in, counts_in))

    def get_default_screen(self) -> Page:
        if self.panel.opening.on_board:
            return BoardPage(self.panel, self._visit)
        return GuestPage(self.panel) if self.panel.opening.from_board else ListPage(self.panel)

    def on_mount(self) -> None:
        self.panel.follower.listener = lambda view: self.post_message(ViewChanged(view))
        if warning := self.panel.opening.warning:
            self.panel.complain(warning)
        self.on_view_changed(ViewChanged(self.panel.follower.view))

    def on_unmount(self) -> None:
        self.panel.follower.listener = lambda _: None
        self._wake_in(math.inf)

    def on_view_changed(self, message: ViewChanged) -> None:
        if crash := message.view.snapshot.crash:
            raise crash
        self.panel.take(message.view)
        self.repaint()
        if message.view.snapshot.loaded and not self._has_requested_work:
            self._has_requested_work = True
            # Reading whole transcripts must not delay the first rows, if there are any.
            has_rows = message.view.snapshot.total or self.panel.opening.on_board
            delay = _EVIDENCE_DELAY_SECONDS if has_rows else 0.0
            asyncio.get_running_loop().call_later(delay, self._follow_work)

    def _follow_work(self) -> None:
        # After each system call, a thread may wait this long while another reads transcripts.
        sys.setswitchinterval(_SWITCH_SECONDS)
        self.panel.follower.follow_work()

    async def on_event(self, event: events.Event) -> None:
        # Pages get their keys here, strictly in order. Textual's bindings run later, so text typed
        # in one burst after `/` or `n` would be taken for commands.
        match event:
            case events.Key(key="ctrl+c"):
                self.do_quit()
            case events.Key(is_forwarded=False) if isinstance(self._screens[-1], Page):
                text = (event.character or "") if event.is_printable else ""
                # tmux holds Escape back, and sends it glued to a key that soon follows, as Alt.
                if text and event.key.startswith("alt+"):
                    await self._press("escape", "")
                await self._press(text or event.key, text)
            case events.Paste(is_forwarded=False) if await self._screens[-1].take_paste(event.text):
                self.repaint()
            case _:
                await super().on_event(event)

    def do_quit(self) -> None:
        if not all(screen.lets_quit() for screen in self._screens):
            return
        has_unsent = self.panel.drafts or any(self.panel.comments.values())
        if has_unsent and not isinstance(self.screen, QuitQuestion):
            self.push_screen(QuitQuestion(self.panel))
        else:
            self.exit()

    async def do_help(self) -> None:
        page, actions = self._page, self.panel.keymap.actions.values()
        available = [a for a in actions if a.keys and a.scope & page.scope and page.handler(a.name)]
        await self.push_screen(HelpPage(page, available))

    async def do_board(self) -> None:
        await self.push_screen(BoardPage(self.panel, self._visit))

    async def do_lists(self) -> None:
        await self.push_screen(PickerPage(self.panel))

    async def do_preview(self, at_end: bool = True) -> None:
        self.panel.follower.look_at(self._page.agent)
        await self.push_screen(AgentPage(self._page, at_end=at_end))

    do_last_message = partialmethod(do_preview, at_end=False)

    # The pages that are imported below would together add a tenth to the time of a start.

    async def do_respond(self) -> None:
        from taskpanel.ui.pane_pages import AnswerPage

        if agent := self._page.agent:
            await self.push_screen(AnswerPage(self._page, agent))

    async def do_message(self) -> None:
        from taskpanel.ui.pane_pages import MessagePage

        if agent := self._page.agent:
            await self.push_screen(MessagePage(self._page, agent))

    async def do_diff(self) -> None:
        from taskpanel.ui.review_pages import DiffPage
        from taskpanel.work.changes import read_changes

        if subject := self._page.subject():
            read = partial(read_changes, subject.work, self.panel.follower.settings)
            await self.push_screen(DiffPage(self.panel, subject.title, read, self._page.agent))

    async def do_history(self) -> None:
        from taskpanel.ui.history_pages import RunsPage

        await self.push_screen(RunsPage(self.panel))

    async def _visit(self, agent: Agent) -> None:
        if not agent.host:
            await self.push_screen(VisitPage(self.panel, agent))
        elif not self._has_lent_terminal:
            from taskpanel.ui.remote_panel import visit_remote

            self._has_lent_terminal = True
            self._page.on_screen_suspend()
            try:
                await visit_remote(self.panel, agent)
            except TaskpanelError as error:
                self.panel.complain(error)
            self._has_lent_terminal = False

    async def _press(self, key: str, text: str) -> None:
        if self.panel.ignores(key):
            return
        self.panel.clear_notice()
        page = self.screen
        if isinstance(page, Page) and not await page.take_key(key, text):
            action = self.panel.keymap.action_for(key, page.scope)
            if action and (do := page.handler(action.name)):
                if reason := page.why_not(action):
                    self.panel.complain(reason)
                    if Need.MAY_SEND in action.needs:
                        self.panel.ignore_typing(_REFUSAL_SECONDS)
                elif inspect.isawaitable(doing := do()):
                    await doing
        self.repaint()

    def _wake_in(self, seconds: float) -> None:
        if self._tick:
            self._tick.cancel()
        if seconds < math.inf:
            # Go through the message queue, so that an error here ends the app like any other.
            loop = asyncio.get_running_loop()
            self._tick = loop.call_later(seconds, self.call_next, self.repaint)

    def _write(self, sequence: str) -> None:
        """Writes through the driver's queue, so that the sequence never lands inside a frame."""
        if self._has_lent_terminal:
            with suppress(OSError):
                os.write(1, sequence.encode())
        elif self._driver and self.return_code is None:
            self._driver.write(sequence)
            self._driver.flush()


def run_panel(app: PanelApp, should_run: Callable[[], bool] = lambda: True) -> int:
    """Runs the app and returns its exit status. It also closes once `should_run` returns False."""
    # Textual would take these for the pane's size, and they are stale after any split or resize.
    for name in ("COLUMNS", "LINES"):
        os.environ.pop(name, None)
    return asyncio.run(_run(app, should_run))


async def _run(app: PanelApp, should_run: Callable[[], bool]) -> int:
    loop = asyncio.get_running_loop()
    ended = threading.Event()
    asked: list[int] = []

    def end(status: int) -> None:
        if not (asked or ended.is_set()):
            asked.append(status)
            loop.call_soon_threadsafe(app.exit)

    def watch_terminal() -> None:
        while not (asked or ended.wait(_CHECK_SECONDS)):
            if not os.isatty(sys.stdin.fileno()):
                end(_HANGUP)
            elif not should_run():
                end(0)
        if not ended.wait(_GRACE_SECONDS):
            app.panel.follower.stop()
            os._exit(asked[0])

    for name in ("SIGTERM", "SIGHUP", "SIGINT"):
        if number := getattr(signal, name, None):
            signal.signal(number, lambda caught, _frame: end(128 + caught))
    threading.Thread(target=watch_terminal, name="taskpanel-lifeline", daemon=True).start()
    try:
        await app.run_async(mouse=app.panel.settings.mouse)
    finally:
        app.panel.alerts.close()
        if app.terminal_title is not None:
            with suppress(OSError):
                os.write(1, _RESTORE_TITLE.encode())
        ended.set()
    return app.return_code or (asked[0] if asked else 0)
