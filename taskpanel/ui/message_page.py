"""The page on which the user writes a message to an idle agent, under that agent's pane."""

from functools import partial

from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import TextArea

from taskpanel.agents.model import Agent
from taskpanel.errors import TaskpanelError
from taskpanel.layout.chrome import Notice, hint_line, notice_lines
from taskpanel.layout.line import Line, clipped, gap, indented, span
from taskpanel.layout.styles import FAINT, STRONG
from taskpanel.operations.pane.agent_pane import AgentPane
from taskpanel.operations.pane.messaging import NotConfirmed, send_message
from taskpanel.operations.pane.panes import why_not_idle
from taskpanel.text import editable
from taskpanel.ui.page import Page, stacked
from taskpanel.ui.preview import Preview
from taskpanel.work.review import quoted_for

_CAPTURE_SECONDS = 0.5
_NEW_LINE_KEYS = ("ctrl+j", "shift+enter", "alt+enter")


class _Editor(TextArea):
    """A text area that lies over the page, which gives it each key in order."""

    DEFAULT_CSS = """
    Screen > _Editor, Screen > _Editor.-textual-compact:focus {
        position: absolute;
        padding: 0;
        scrollbar-size: 0 0;
        background: ansi_default;
        color: ansi_default;

        & > .text-area--cursor, & > .text-area--selection {
            background: ansi_default;
            color: ansi_default;
            text-style: reverse;
        }
    }
    """

    def __init__(self, text: str) -> None:
        super().__init__(text, compact=True, highlight_cursor_line=False)
        self.cursor_blink = False

    async def take_key(self, key: str, text: str) -> None:
        if text:
            self.replace(text, *self.selection, maintain_selection_offset=False)
            return
        for binding in Binding.make_bindings(TextArea.BINDINGS):
            if binding.key == key:
                await self.run_action(binding.action)


def _resumed(start: str, old_start: str, draft: str) -> str:
    """Returns the text to edit: `start`, with all that the user wrote in an earlier draft."""
    if draft and start in ("", old_start):
        return draft
    if old_start and draft.startswith(old_start):
        return start + draft.removeprefix(old_start)
    return "\n".join(filter(None, (start, draft)))


class MessagePage(Page):
    hold = "a message is being written"

    def __init__(self, opener: Page, agent: Agent, drafts: dict[str, tuple[str, str]]) -> None:
        """Opens the page with the text that `opener` fills in, and any draft for this agent.

        `drafts` has the filled-in text and the whole text of each unsent message, by agent id.
        """
        super().__init__(opener.panel)
        self.preview: Preview = Preview(self.panel, _CAPTURE_SECONDS)
        self._agent, self._drafts = agent, drafts
        self._agent_name = self.panel.name_of(agent)
        self._start = quoted_for(agent.kind, editable(opener.message_start()))
        self._editor = _Editor(_resumed(self._start, *drafts.get(agent.id, ("", ""))))
        self._notice: Notice | None = None
        self._is_sending = self._may_discard = False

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

    async def type_key(self, key: str, text: str) -> bool:
        if key == "escape":
            self._keep_text()
            self.close()
        elif self._is_sending:
            pass
        elif key == "enter":
            self._send()
        else:
            self._notice, self._may_discard = None, False
            await self._editor.take_key(key, "\n" if key in _NEW_LINE_KEYS else text)
        return True

    async def take_paste(self, text: str) -> bool:
        return await self.type_key("", editable(text))

    def move(self, step: int) -> None:
        """Does nothing, since this page has nothing to scroll."""

    def lets_quit(self) -> bool:
        if self._may_discard or self._editor.text.strip() == self._start.strip():
            return True
        self._notice, self._may_discard = Notice("! Not sent yet: ^C again quits"), True
        self.panel.repaint()
        return False

    def _keep_text(self) -> None:
        text = self._editor.text
        self._drafts[self._agent.id] = ("", "") if text == self._start else (self._start, text)

    def _send(self) -> None:
        self._is_sending, self._notice = True, Notice("Sending", FAINT)
        self.preview.hurry()
        pane = AgentPane(self._agent, self.panel.settings, self.panel.follower.clock)
        self.panel.attempt(partial(send_message, pane, self._editor.text), self._sent, self._failed)

    def _sent(self, _: None) -> None:
        self._drafts.pop(self._agent.id, None)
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
