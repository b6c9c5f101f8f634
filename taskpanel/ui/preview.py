"""The preview of one agent, which keeps a live picture of its pane while that is on show."""

import asyncio
from contextlib import suppress

from taskpanel.agents.model import Agent
from taskpanel.errors import TaskpanelError
from taskpanel.layout.line import Line, span, wrapped
from taskpanel.layout.preview import hides_command, last_lines, pane_lines, request_lines
from taskpanel.layout.styles import FAINT
from taskpanel.operations.pane.agent_pane import PaneReader, Screen, ShownScreen, is_same_prompt
from taskpanel.operations.pane.panes import why_no_pane
from taskpanel.ui.navigation import Scroller
from taskpanel.ui.panel import Panel

# Each capture starts a process, so a pane that stands still is captured less and less often.
_SOONEST_SECONDS, _LATEST_SECONDS = 0.1, 2.0


class Preview:
    """Draws one agent's pane, which it captures only while it is drawn."""

    def __init__(self, panel: Panel, latest: float = _LATEST_SECONDS) -> None:
        """Makes a preview. `latest` is the longest time between two captures of the pane."""
        self.shown_screen: ShownScreen | None = None
        """The pane's screen as it was last drawn."""
        self.trouble: str | None = None
        """Why the pane cannot be shown."""
        self._panel, self._latest = panel, latest
        self._agent: Agent | None = None
        self._screen: Screen | None = None
        self._task: asyncio.Task[None] | None = None
        self._is_hurried = asyncio.Event()

    def pane(self, agent: Agent, width: int, height: int, at: Scroller | None = None) -> list[Line]:
        """Draws the pane's end, or the part that `at` shows, and counts the lines left out."""
        lines, ellipsis = self.whole_pane(agent, width, height), self._panel.glyphs.ellipsis
        if at and at.follows_end and self._screen:
            at.top = len(lines)
        shown = at.scroll(len(lines), height) if at else range(len(lines))
        if self._screen:
            return last_lines(lines[: shown.stop], agent, width, height, ellipsis)
        lines = lines[shown.start :]
        if len(lines) > height > 1:
            lines[height - 1] = span(f"{ellipsis} {len(lines) - height + 1} more lines", FAINT)
        return lines[:height]

    def whole_pane(self, agent: Agent, width: int, height: int) -> list[Line]:
        """Returns all of the agent's pane, keeps capturing it, and notes that it is shown.

        With no pane, it returns the request from the transcript, and why there is none.
        """
        self._follow(agent)
        if (screen := self._screen) is None:
            request = [*request_lines(agent, width), ()] if agent.needs_user else []
            return [*request, *wrapped(self.trouble, width, FAINT)] if self.trouble else []
        if not (self.shown_screen and self.shown_screen.screen.content == screen.content):
            self.shown_screen = ShownScreen(screen, self._panel.follower.clock.now())
        lines = pane_lines(screen.lines, width, height)
        if (agent.request and "\n" in agent.request.target.strip()) or hides_command(lines, agent):
            # The agent's own screen can leave out part of a long command or plan.
            return [*request_lines(agent, width), (), *lines]
        return lines

    def carry_on_from(self, other: "Preview") -> None:
        """Copies what another preview has shown, so that its screen still counts as seen."""
        self._agent, self._screen = other._agent, other._screen
        self.shown_screen = other.shown_screen

    def hurry(self) -> None:
        """Asks for the next capture of the pane to be made at once, as after a key."""
        self._is_hurried.set()

    def stop(self) -> None:
        if self._task:
            self._task.cancel()
        self._task = self._agent = self._screen = self.shown_screen = self.trouble = None

    def _follow(self, agent: Agent) -> None:
        before = self._agent
        if not before or (before.id, before.pid) != (agent.id, agent.pid):
            self.stop()
        elif agent.needs_user and not is_same_prompt(before, agent):
            # The old prompt's picture must not stand for the new one.
            self.stop()
        self._agent = agent
        if self._panel.opening.label:
            self.trouble = "Simulated agents have no pane"
        elif reason := why_no_pane(agent):
            self.trouble = reason
        elif self._task is None:
            self._task = asyncio.create_task(self._keep_capturing(PaneReader(agent)))
            self._task.add_done_callback(self._end_app_on_bug)

    async def _keep_capturing(self, reader: PaneReader) -> None:
        pause = _SOONEST_SECONDS
        while True:
            self._is_hurried.clear()
            screen, trouble = None, None
            try:
                screen = await asyncio.to_thread(reader.screen)
            except TaskpanelError as error:
                trouble = f"No pane to show: {error}"
            is_news = (screen and screen.content) != (self._screen and self._screen.content)
            if screen is not self._screen or trouble != self.trouble:
                self._screen, self.trouble = screen, trouble
                self.shown_screen = self.shown_screen if screen else None
                self._panel.repaint()
            pause = min(max(pause / 2, _SOONEST_SECONDS) if is_news else pause * 2, self._latest)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._is_hurried.wait(), pause)
                pause = _SOONEST_SECONDS / 2

    def _end_app_on_bug(self, task: "asyncio.Task[None]") -> None:
        if not task.cancelled():
            self._panel.app.call_next(task.result)
