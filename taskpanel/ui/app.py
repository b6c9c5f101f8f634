"""The app: takes views from the store's threads, keys from the terminal, and repaints."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from textual import events
from textual.app import App
from textual.message import Message
from textual.timer import Timer

from taskpanel.errors import TaskpanelError
from taskpanel.layout.chrome import Notice
from taskpanel.layout.glyphs import UNICODE, Glyphs
from taskpanel.layout.rows import Look
from taskpanel.layout.styles import GOOD, OwnerColors
from taskpanel.store.actions import Actions
from taskpanel.store.follower import Follower
from taskpanel.store.snapshot import Departure, Phase
from taskpanel.store.view import View
from taskpanel.tasks.table import Group
from taskpanel.text import clean
from taskpanel.ui import wording
from taskpanel.ui.board import BoardPage
from taskpanel.ui.help_page import HelpPage
from taskpanel.ui.page import Page

T = TypeVar("T")

_PASSING_SECONDS = 6.0


class ViewChanged(Message):
    pass


def _is_finished(view: View) -> bool:
    """Complete, or cleared so soon after that no view of it complete reached us."""
    snapshot, departure = view.snapshot, view.snapshot.departure
    return snapshot.complete or bool(departure and departure.kind != "lost" and not snapshot.total)


# Textual's own bindings include a Ctrl+Q that would quit from a half-typed form.
class PanelApp(App[None], inherit_bindings=False):
    CSS_PATH = "panel.tcss"
    TITLE = "taskpanel"
    ENABLE_COMMAND_PALETTE = False

    def __init__(
        self,
        follower: Follower,
        *,
        read_only: bool = False,
        glyphs: Glyphs = UNICODE,
        bell: bool = False,
    ) -> None:
        super().__init__(ansi_color=True)
        self.follower, self.glyphs = follower, glyphs
        self.actions = Actions(follower, read_only=read_only)
        self.view = follower.view
        self.deleted_here: str | None = None
        """The task that the user deleted last, which is no loss to warn of."""
        self._rings = bell
        self._colors = self._colors_for(self.view)
        self._dismissed: Departure | None = None
        self._passing: Notice | None = None
        self._is_told = False
        self._tick: Timer | None = None

    @property
    def can_edit(self) -> bool:
        return self.view.snapshot.writable and not self.actions.read_only

    def look(self) -> Look:
        wall = self.follower.clock.wall()
        return Look(self.glyphs, wall, self._colors, self.view.choice.gone_since)

    def passing_notices(self) -> list[Notice]:
        return [self._passing] if self._passing else []

    def notices(self) -> list[Notice]:
        standing = wording.notices(self.view, self.follower.clock.now(), self._dismissed)
        return [*self.passing_notices(), *standing]

    def say(self, text: str) -> None:
        self._show_in_passing(Notice(text, GOOD))

    def complain(self, text: str) -> None:
        self._show_in_passing(Notice(f"! {text}"))

    def dismiss_loss(self) -> None:
        self._dismissed = self.view.snapshot.departure

    def close_pages(self) -> None:
        while len(self.screen_stack) > 1:
            self.pop_screen()

    def attempt(
        self,
        work: Callable[[], T],
        done: Callable[[T], object] = lambda _: None,
        failed: Callable[[str], object] | None = None,
    ) -> None:
        """Run `work` off the UI thread, then `done` or `failed` on it."""

        async def run() -> None:
            try:
                result = await asyncio.to_thread(work)
            except TaskpanelError as error:
                (failed or self.complain)(str(error))
            else:
                done(result)
            self.repaint()

        self.run_worker(run())

    def repaint(self) -> None:
        if self.screen_stack and isinstance(self.screen, Page):
            self.screen.repaint()
        snapshot = self.view.snapshot
        is_counting = snapshot.reset.phase is Phase.COUNTING
        # Only ages and the countdown change by themselves. Without them the panel sleeps.
        if self._tick is None and (is_counting or len(snapshot.table.groups[Group.RUNNING])):
            self._tick = self.set_timer(0.25 if is_counting else 1.0, self._on_tick)

    def get_default_screen(self) -> BoardPage:
        return BoardPage(self.glyphs)

    def on_mount(self) -> None:
        self.follower.listener = self._hear
        self.on_view_changed()

    def on_unmount(self) -> None:
        self.follower.listener = lambda _: None

    def on_view_changed(self) -> None:
        self._is_told = False
        before, view = self.view, self.follower.view
        self.view = view
        if view.snapshot.crash:
            raise view.snapshot.crash
        is_same_list = view.choice.ref == before.choice.ref
        if not is_same_list or view.choice.members != before.choice.members:
            self._colors = self._colors_for(view)
        departure = view.snapshot.departure
        if departure and departure.ids == {self.deleted_here}:
            self.dismiss_loss()
        was_unfinished = is_same_list and before.snapshot.done < before.snapshot.total
        if self._rings and was_unfinished and _is_finished(view):
            self.bell()
        self.repaint()

    async def on_event(self, event: events.Event) -> None:
        # Pages get keys here, strictly in turn. Through bindings, which run only once a key has
        # bubbled back, text that follows `/` or `n` in one burst would be taken for commands.
        if isinstance(event, events.Key) and event.key == "ctrl+c":
            self.exit()
        elif isinstance(event, events.Key | events.Paste) and isinstance(self.screen, Page):
            if not event.is_forwarded:
                await self._give(self.screen, event)
        else:
            await super().on_event(event)

    async def _give(self, page: Page, event: events.Key | events.Paste) -> None:
        self._passing = None
        if isinstance(event, events.Paste):
            page.take_text("", clean(event.text))
        else:
            text = (event.character or "") if event.is_printable else ""
            # tmux holds Escape back, and sends it glued to a key that soon follows, as Alt.
            if text and event.key.startswith("alt+"):
                await self._press("escape", "")
            await self._press(text or event.key, text)
        self.repaint()

    async def _press(self, key: str, text: str) -> None:
        page = self.screen
        if not isinstance(page, Page) or page.take_text(key, text):
            return
        if key == "q":
            self.exit()
        elif key != "?":
            await page.press(key)
        elif isinstance(page, HelpPage):
            await page.close()
        else:
            await self.push_screen(HelpPage(self.glyphs))

    def _hear(self, _view: View) -> None:
        """On the store's thread. Views that come faster than we paint collapse into one."""
        if not self._is_told:
            self._is_told = True
            self.post_message(ViewChanged())

    def _on_tick(self) -> None:
        self._tick = None
        self.repaint()

    def _show_in_passing(self, notice: Notice) -> None:
        def expire() -> None:
            if self._passing is notice:
                self._passing = None
                self.repaint()

        self._passing = notice
        self.set_timer(_PASSING_SECONDS, expire)

    @staticmethod
    def _colors_for(view: View) -> OwnerColors:
        return OwnerColors({member.name: member.color for member in view.choice.members})
