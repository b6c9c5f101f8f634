"""The two pages that type into an agent's pane: a message to it, and the answer to its prompt."""

import asyncio
from collections import deque
from functools import partial

from textual.app import ComposeResult
from textual.widgets import TextArea

from taskpanel.agents.model import Agent
from taskpanel.errors import TaskpanelError
from taskpanel.layout.chrome import Notice, hint_line, notice_lines
from taskpanel.layout.line import Line, cells, clipped, fitted, gap, indented, span, spread
from taskpanel.layout.styles import BANNER, FAINT, STRONG
from taskpanel.operations.pane.agent_pane import AgentPane, is_same_prompt
from taskpanel.operations.pane.answering import Answering, KeyPress, Outcome
from taskpanel.operations.pane.messaging import NotConfirmed, send_message
from taskpanel.operations.pane.panes import why_not_idle
from taskpanel.text import clean, editable
from taskpanel.ui.page import Page, stacked
from taskpanel.ui.preview import Preview
from taskpanel.ui.widgets import type_into
from taskpanel.work.review import quoted_for

_NEW_LINE_KEYS = ("ctrl+j", "shift+enter", "alt+enter")


class _PanePage(Page):
    capture_seconds: float

    def __init__(self, opener: Page, agent: Agent) -> None:
        super().__init__(opener.panel)
        self.preview: Preview = Preview(self.panel, self.capture_seconds)
        self._agent, self._agent_name = agent, self.panel.name_of(agent)
        self._pane = AgentPane(agent, self.panel.settings, self.panel.follower.clock)
        self._notice: Notice | None = None


def _resumed(start: str, old_start: str, draft: str) -> str:
    """Returns the text to edit: the new prefilled `start`, and what the user typed in `draft`."""
    if draft and start in ("", old_start):
        return draft
    if old_start and draft.startswith(old_start):
        return start + draft.removeprefix(old_start)
    return "\n".join(filter(None, (start, draft)))


class MessagePage(_PanePage):
    """A message to an idle agent. It begins with what `opener` fills in, and any earlier draft."""

    CSS_PATH = "form.tcss"
    hold = "a message is being written"
    capture_seconds = 0.5

    def __init__(self, opener: Page, agent: Agent) -> None:
        super().__init__(opener, agent)
        self._start = quoted_for(agent.kind, editable(opener.message_start()))
        text = _resumed(self._start, *self.panel.drafts.get(agent.id, ("", "")))
        self._editor = TextArea(text, compact=True, highlight_cursor_line=False)
        self._editor.cursor_blink = False
        self._is_sending = self._may_discard = False

    @property
    def _has_own_text(self) -> bool:
        return self._editor.text.strip() not in ("", self._start.strip())

    def compose(self) -> ComposeResult:
        yield self.canvas
        yield self._editor

    def on_mount(self) -> None:
        self._editor.move_cursor(self._editor.document.end)
        self.set_focus(self._editor, scroll_visible=False)

    def draw(self, width: int, height: int) -> list[Line]:
        agent, glyphs = self.agent_with_id(self._agent.id), self.glyphs
        reason = why_not_idle(agent) if agent else "The agent has ended"
        notice = self._notice or (Notice(f"! {reason}") if reason else None)
        hints = [(glyphs.enter, "send"), ("^j", "new line"), ("esc", "back")]
        bottom = notice_lines([notice] if notice else [], width, max(height // 3, 1), glyphs)
        bottom = bottom or [hint_line(hints, width)]
        rows = max(min(self._editor.wrapped_document.height, (height - len(bottom)) // 2), 1)
        room = max(height - len(bottom) - rows - 1, 0)
        heading = span(f"{glyphs.rule * 2} ", FAINT) + span(f"To {self._agent_name} ", STRONG)
        heading = clipped(gap(1) + heading + span(glyphs.rule * width, FAINT), width - 1)
        styles = self._editor.styles
        styles.offset, styles.width, styles.height = (1, room + 1), max(width - 2, 1), rows
        pane = indented(self.preview.pane(agent or self._agent, width - 2, room))
        return stacked([*stacked(pane, [], room), heading], bottom, height)

    async def take_key(self, key: str, text: str) -> bool:
        if key == "escape":
            self.panel.drafts.pop(self._agent.id, None)
            if self._has_own_text:
                self.panel.drafts[self._agent.id] = self._start, self._editor.text
            self.close()
        elif self._is_sending:
            pass
        elif key == "enter":
            self._is_sending, self._notice = True, Notice("Sending", FAINT)
            self.preview.capture_now.set()
            send = partial(send_message, self._pane, self._editor.text)
            self.panel.attempt(send, self._sent, self._failed)
        else:
            self._notice, self._may_discard = None, False
            await type_into(self._editor, key, "\n" if key in _NEW_LINE_KEYS else text)
        return True

    async def take_paste(self, text: str) -> bool:
        return await self.take_key("", editable(text))

    def lets_quit(self) -> bool:
        if self._may_discard or not self._has_own_text:
            return True
        self._notice, self._may_discard = Notice("! Not sent yet: ^C again quits"), True
        self.panel.repaint()
        return False

    def _sent(self, _: None) -> None:
        self.panel.drafts.pop(self._agent.id, None)
        self.panel.drop_comments(self._agent.id, self._editor.text)
        self.panel.say(f"{self._agent_name} got your message")
        if self.is_active:
            # The user may have meant Enter as a new line, and still be typing.
            self.panel.ignore_typing()
        self.close()

    def _failed(self, error: TaskpanelError) -> None:
        trouble = str(error) if isinstance(error, NotConfirmed) else f"Not sent: {error}"
        self._is_sending, self._notice = False, Notice(f"! {trouble}")
        if not self.is_active:
            self.panel.complain(trouble)


class AnswerPage(_PanePage):
    """Shows a waiting agent's pane, and passes the user's own keys to its prompt."""

    hold = "an answer is being given"
    shows_all_agents = True
    capture_seconds = 0.2

    def __init__(self, opener: Page, agent: Agent) -> None:
        super().__init__(opener, agent)
        if opener.preview:
            self.preview.copy_screen_from(opener.preview)
        self._answering = Answering(agent, self._pane)
        self._presses: deque[KeyPress] = deque()
        """The keys that wait to be sent, in order. The first is being sent now."""
        self._has_ended = False
        self.scroller.follows_end = True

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
        body = self.preview.pane(self._agent, width - 2, room, self.scroller)
        return stacked([self._banner(width), *indented(body)], bottom, height)

    def _banner(self, width: int) -> Line:
        wide = width >= 50
        left = span(f" {'Your keys go' if wide else 'Keys go'} to {self._agent_name}")
        right = span("esc leaves " if wide else "esc ")
        scroll = span("pgup scrolls  ")
        # The name of the agent that gets the keys matters more than this hint.
        if self.scroller.extent and cells(left + scroll + right) < width:
            right = scroll + right
        line = fitted(spread(left, right, width, self.glyphs.ellipsis), width)
        return tuple(segment._replace(style=BANNER) for segment in line)

    async def take_key(self, key: str, text: str) -> bool:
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

    def _queue(self, key: str, *, is_paste: bool) -> None:
        is_scrolled = self.scroller.top + len(self.scroller.shown) < self.scroller.count
        self.scroller.follows_end = True
        now, shown = self.panel.follower.clock.now(), self.preview.shown_screen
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
            self.preview.capture_now.set()
            self.panel.repaint()
            if outcome is Outcome.DROPPED:
                # On a busy machine, the notice is drawn well after the key was lost.
                self._answering.drop_keys_until_seen()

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
            gone = f"That prompt of {self._agent_name} has gone, and you did not answer it"
            self.panel.say(f"Answered {self._agent_name}" if self._answering.has_answered else gone)
            self.app.call_next(self.close)
