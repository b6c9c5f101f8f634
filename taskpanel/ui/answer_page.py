"""The page that shows a waiting agent's pane, and passes the user's own keys to its prompt."""

import asyncio
from collections import deque

from taskpanel.agents.model import Agent
from taskpanel.errors import TaskpanelError
from taskpanel.layout.chrome import Notice, notice_lines
from taskpanel.layout.line import Line, cells, fitted, indented, span, spread
from taskpanel.layout.styles import BANNER
from taskpanel.operations.pane.agent_pane import AgentPane, is_same_prompt
from taskpanel.operations.pane.answering import Answering, KeyPress, Outcome
from taskpanel.text import clean
from taskpanel.ui.page import Page, stacked
from taskpanel.ui.panel import Panel
from taskpanel.ui.preview import Preview

_CAPTURE_SECONDS = 0.2


class AnswerPage(Page):
    hold = "an answer is being given"
    shows_all_agents = True

    def __init__(self, panel: Panel, agent: Agent, earlier: Preview | None) -> None:
        """Opens the page for a waiting agent.

        `earlier` is the preview that already showed its prompt, if any. That screen counts as seen.
        """
        super().__init__(panel)
        self.preview: Preview = Preview(panel, _CAPTURE_SECONDS)
        if earlier:
            self.preview.carry_on_from(earlier)
        self._agent, self._clock = agent, panel.follower.clock
        self._agent_name = panel.name_of(agent)
        self._answering = Answering(agent, AgentPane(agent, panel.settings, self._clock))
        self._presses: deque[KeyPress] = deque()
        """The keys that wait to be sent, in order. The first is being sent now."""
        self._notice: Notice | None = None
        self._has_ended = False
        self._scrolled = 0

    def draw(self, width: int, height: int) -> list[Line]:
        agent = self.agent_with_id(self._agent.id)
        if agent and is_same_prompt(self._agent, agent):
            self._agent = agent
        else:
            self._end()
        if self._has_ended:
            return []
        most = max((height - 1) // 3, 1)
        bottom = notice_lines([self._notice] if self._notice else [], width, most, self.glyphs)
        room = max(height - 1 - len(bottom), 1)
        # One row counts the lines that are left out, so a step of `room` would skip a line.
        self.page_rows = max(room - 1, 1)
        whole = self.preview.whole_pane(self._agent, width - 2, room)
        self._scrolled = max(min(self._scrolled, len(whole) - room), 0)
        body = self.preview.pane(self._agent, width - 2, room, self._scrolled)
        return stacked([self._banner(width, len(whole) > room), *indented(body)], bottom, height)

    def _banner(self, width: int, can_scroll: bool) -> Line:
        wide = width >= 50
        left = span(f" {'Your keys go' if wide else 'Keys go'} to {self._agent_name}")
        right = span("esc leaves " if wide else "esc ")
        scroll = span("pgup scrolls  ")
        # The name of the agent that gets the keys matters more than this hint.
        if can_scroll and cells(left + scroll + right) < width:
            right = scroll + right
        line = fitted(spread(left, right, width, self.glyphs.ellipsis), width)
        return tuple(segment._replace(style=BANNER) for segment in line)

    def take_key(self, key: str, text: str) -> bool:
        if key == "escape":
            self._has_ended = True
            self._answering.cancel()
            self.close()
        elif key in ("pageup", "pagedown"):
            self.move(self.page_rows if key == "pagedown" else -self.page_rows)
        else:
            self._queue(text or key, is_paste=False)
        return True

    async def take_paste(self, text: str) -> bool:
        self._queue(clean(text), is_paste=True)
        return True

    def move(self, step: int) -> None:
        self._scrolled -= step

    def _queue(self, key: str, *, is_paste: bool) -> None:
        is_scrolled, self._scrolled = self._scrolled > 0, 0
        now, shown = self._clock.now(), self.preview.shown_screen
        self._presses.append(KeyPress(key, now, shown, is_paste, is_scrolled))
        if len(self._presses) == 1:
            self.app.run_worker(self._send_in_order())

    async def _send_in_order(self) -> None:
        while self._presses:
            press = self._presses[0]
            try:
                outcome = await asyncio.to_thread(self._answering.press, press)
            except TaskpanelError as error:
                self._notice = Notice(f"! Not sent: {error}")
                outcome = Outcome.DROPPED
            self._take_outcome(outcome)
            self._presses.popleft()
            self.preview.hurry()
            self.panel.repaint()
            if outcome is Outcome.DROPPED:
                # On a busy machine, the notice is drawn well after the key was lost.
                self._answering.wait_for_look()

    def _take_outcome(self, outcome: Outcome) -> None:
        if outcome is Outcome.DROPPED:
            self._notice = self._notice or Notice("! Dropped keys typed before this screen showed")
        elif outcome is not Outcome.PROMPT_GONE:
            self._notice = None
        if outcome in (Outcome.ANSWERED, Outcome.PROMPT_GONE):
            self._end()

    def _end(self) -> None:
        """Leaves the page, because its prompt has been answered or has gone."""
        if not self._has_ended:
            self._has_ended = True
            self._answering.cancel()
            self.panel.ignore_typing()
            self.panel.say(self._ending())
            self.app.call_next(self.close)

    def _ending(self) -> str:
        if self._answering.has_answered:
            return f"Answered {self._agent_name}"
        return f"That prompt of {self._agent_name} has gone, and you did not answer it"
