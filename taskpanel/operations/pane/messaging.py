"""Sends the user's message to an idle agent, and looks for it in the agent's transcript.

Text and Enter can approve a command at a prompt, choose from a menu, or run in a shell. So each
step needs positive proof. The paste needs an idle agent whose ordinary message box is empty, and
Enter needs that same box with the message alone in it.
"""

import re
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.color import Color
from rich.style import Style
from rich.text import Text

from taskpanel.agents import registry
from taskpanel.agents.events import Prompted
from taskpanel.agents.message_box import MessageBox
from taskpanel.agents.model import Agent
from taskpanel.agents.transcripts.reading import Span
from taskpanel.clock import Clock
from taskpanel.errors import Refused, TaskpanelError, Unreadable
from taskpanel.operations.pane.agent_pane import AgentPane, screen_of
from taskpanel.operations.pane.panes import why_not_idle
from taskpanel.system import tmux_keys
from taskpanel.text import editable

_SHOW_SECONDS, _ARRIVAL_SECONDS = 3.0, 8.0
# Gemini CLI takes an Enter that closely follows a paste for part of the paste.
_POLL_SECONDS = 0.2
_TAIL_BYTES = 2**22
# An agent runs these itself, even from its ordinary box.
_COMMAND = re.compile(r"[!/]|(exit|quit|:w?q!?)\Z")
# After a backslash, Enter would start a new line. After `@file` or `/command` it would pick from a
# list of completions. A space prevents both, and agents trim it from the message.
_NEEDS_SPACE = re.compile(r"(\\|(?<!\S)([@/]\S*|[$#]\w*))\Z")
# In place of a long paste, each agent shows a note such as "[Pasted text #1 +9 lines]".
_PLACEHOLDER = re.compile(r"(?i)\[(saved)?paste[^\[\]]*\]")
# Copilot CLI puts a very long paste in a file, and its prompt is then only this reference.
_SAVED_PASTE = re.compile(r"<pasted_content file=.*/>")
# This only words a refusal: what allows a message is the vendor's `MessageBox`.
_SHELL_MODE = re.compile(r"(?m)^ ?!(\s|$)|┃ +Shell\b")
_SIDEBAR_EDGE = re.compile(r" *╹▀+")
# Some boxes scroll with no sign of it, but only once they have at least this many rows.
_SCROLLING_ROWS = 3


class NotConfirmed(TaskpanelError):
    """The message was pasted into the agent's pane, but is not known to have arrived."""


class BoxContent(NamedTuple):
    """What an agent's ordinary message box shows."""

    text: str
    """The text that was typed or pasted, without the box's placeholder text."""
    is_scrolled: bool
    frame: Color | None
    """The colour of the box's lower edge. It reveals shell mode even if the `!` is hidden."""

    def holds_only(self, message: str) -> bool:
        shown, wanted = _legible(self.text), _legible(message)
        if not self.text.strip():
            return False
        if shown == wanted or (_PLACEHOLDER.fullmatch(shown) and not self.is_scrolled):
            return True
        may_scroll = self.is_scrolled or self.text.count("\n") + 1 >= _SCROLLING_ROWS
        return may_scroll and bool(shown) and wanted.endswith(shown)


def send_message(pane: AgentPane, text: str) -> None:
    """Pastes the text into the agent's pane, presses Enter, and waits to see it in the transcript.

    If this raises `Refused`, nothing was written to the pane. `NotConfirmed` means that the text
    was pasted, but may not have arrived.
    """
    # Without control characters, the text cannot end its own paste and go on as keys.
    text = editable(text).strip()
    if not text:
        raise Refused("the message is empty")
    if command := _COMMAND.match(text):
        raise Refused(f'an agent takes "{command[0]}" as a command, so begin with another word')
    guard, empty = _capture_box(pane)
    words = " ".join(empty.text.split())
    if words.startswith("!"):
        raise Refused("its message box is in shell mode")
    # Blank rows count, since they may have pushed other text out of sight.
    if empty.text or empty.is_scrolled:
        quoted = f'"{words:.40}"' if words else "blank lines"
        raise Refused(f"its message box already holds {quoted}")
    began = pane.clock.wall()
    tmux_keys.send_text(guard, f"{text} " if _NEEDS_SPACE.search(text) else text, as_paste=True)
    try:
        guard, pasted = _await_paste(pane, text, empty)
        tmux_keys.send_key(guard, "Enter")
    except TaskpanelError as error:
        raise NotConfirmed(f"Pasted, but Enter was not sent: {error}") from error
    deadline = pane.clock.now() + _ARRIVAL_SECONDS
    while pane.clock.now() < deadline:
        pane.clock.sleep(_POLL_SECONDS)
        if (agent := pane.read_agent()) and _has_arrived(agent, text, began, pane.clock):
            return
        # A busy Gemini CLI can take even a late Enter for a new line, which then shows in its box.
        with suppress(TaskpanelError):
            guard, content = _capture_box(pane)
            has_new_line = content.text != pasted.text and content.text.endswith("\n")
            if has_new_line and content.frame == empty.frame and content.holds_only(text):
                tmux_keys.send_key(guard, "Enter")
                pasted = content
    raise NotConfirmed("Enter was sent, but the message is not in its transcript")


def _read_box(box: MessageBox, captured: str, cursor_row: int) -> BoxContent:
    """Returns what the message box shows. Raises `Refused` unless it is the ordinary box."""
    lines = screen_of(captured).lines
    rows = [line.plain for line in lines]
    # OpenCode draws a sidebar to the right of its box, whose lower edge gives the box's width.
    if edge := next(filter(None, map(_SIDEBAR_EDGE.match, rows[cursor_row:])), None):
        rows = [set_cell_size(row, cell_len(edge[0])) for row in rows]
    rows = [row.rstrip() for row in rows]
    if not (place := box.find(rows, cursor_row)):
        if _SHELL_MODE.search("\n".join(rows if box.parks_cursor else rows[cursor_row:])):
            raise Refused("its message box is in shell mode")
        raise Refused("a menu or another view is in the way of its message box")
    parts = [lines[row][start : len(rows[row])] for row, start in place.starts]
    text = "\n".join(part.plain for part in parts)
    words = " ".join(text.split())
    if words and (_is_dim(Text().join(parts)) or (box.hint and re.fullmatch(box.hint, words))):
        if box.foreign_hint and re.match(box.foreign_hint, words):
            raise Refused(f'its message box is for something else: "{words}"')
        text = ""
    edge_line = Text().join(lines[place.starts[-1][0] + 1 :][:1])
    color = _style_at(edge_line, len(edge_line) - len(edge_line.plain.lstrip())).color
    return BoxContent(text, place.is_scrolled, color if color and not color.is_default else None)


def _capture_box(pane: AgentPane) -> tuple[tmux_keys.Guard, BoxContent]:
    captured, agent = pane.capture_with_agent()
    if agent is None:
        raise Refused("the agent has ended")
    if reason := why_not_idle(agent):
        raise Refused(reason)
    guard = pane.check(captured, agent)._replace(pins_cursor=True)
    box = registry.make_vendor(agent.kind, agent.home or Path(), pane.clock).message_box
    return guard, _read_box(box, captured.screen, captured.cursor[1])


def _await_paste(
    pane: AgentPane, text: str, empty: BoxContent
) -> tuple[tmux_keys.Guard, BoxContent]:
    """Waits until two captures in a row show the message alone, and returns the second."""
    deadline, was_shown = pane.clock.now() + _SHOW_SECONDS, False
    while True:
        pane.clock.sleep(_POLL_SECONDS)
        try:
            guard, content = _capture_box(pane)
            if content.frame != empty.frame:
                raise Refused("its message box has changed to another mode")
            if not content.holds_only(text):
                raise Refused("its message box does not show the message alone")
        except Refused:
            # A busy agent may not have read the paste, or be half way through drawing it.
            if pane.clock.now() >= deadline:
                raise
            was_shown = False
            continue
        if was_shown:
            return guard, content
        was_shown = True


def _is_dim(text: Text) -> bool:
    """Whether all of the text is dim, but for a first character that is drawn as the cursor."""
    visible = [at for at, character in enumerate(text.plain) if not character.isspace()]
    if len(visible) > 1 and _style_at(text, visible[0]).reverse:
        del visible[0]
    return all(_style_at(text, at).dim for at in visible)


def _style_at(text: Text, at: int) -> Style:
    styles = (each.style for each in text.spans if each.start <= at < each.end)
    return next((each for each in styles if isinstance(each, Style)), Style())


def _legible(text: str) -> str:
    """Keeps letters, digits and ASCII's punctuation, which every terminal shows as they are.

    Agents wrap and indent the text, and disagree with tmux on the width of emoji.
    """
    return re.sub(r"[^\w!-~]", "", unicodedata.normalize("NFC", text))


def _has_arrived(agent: Agent, text: str, since: float, clock: Clock) -> bool:
    """Returns whether a prompt in the transcript has the text.

    Agents trim or expand white space, and may add the files that the text names.
    """
    if not (agent.home and agent.transcript):
        return False
    wanted = "".join(text.split())
    with suppress(FileNotFoundError, Unreadable):
        vendor = registry.make_vendor(agent.kind, agent.home, clock)
        return any(
            isinstance(event, Prompted)
            and event.at >= since
            and (wanted in "".join(event.text.split()) or _SAVED_PASTE.fullmatch(event.text))
            for batch in vendor.reader(agent.transcript, Span(tail=_TAIL_BYTES)).read()
            for event in batch.events
        )
    return False
