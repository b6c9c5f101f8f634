"""Sends the user's message to an idle agent, and looks for it in the agent's transcript.

Text and Enter can approve a command at a prompt, and would run in a shell. So the agent and its
pane are checked before the paste, and again before Enter.
"""

import re
from contextlib import suppress

from taskpanel.agents import registry
from taskpanel.agents.events import Prompted
from taskpanel.agents.model import Agent
from taskpanel.agents.transcripts.reading import Span
from taskpanel.clock import Clock
from taskpanel.errors import Refused, TaskpanelError, Unreadable
from taskpanel.operations.pane.agent_pane import AgentPane, CheckedPane, Screen, screen_of
from taskpanel.operations.pane.panes import why_not_idle
from taskpanel.text import editable

_SHOW_SECONDS, _ARRIVAL_SECONDS = 3.0, 8.0
# Gemini CLI takes an Enter that closely follows a paste for part of the paste.
_POLL_SECONDS = 0.2
_ENDING_CHARACTERS = 12
_TAIL_BYTES = 2**22
# After a backslash, Enter would start a new line. After `@file` or `/command` it would pick from a
# list of completions. A space prevents both, and agents trim it from the message.
_NEEDS_SPACE = re.compile(r"(\\|(?<!\S)([@/]\S*|[$#]\w*))\Z")
# A menu names its keys or its field, as in "esc to cancel", "ctrl+s sort" or "Type to search:".
_MENU_HINT = re.compile(r"(?i)(?<!\S)(esc(ape)?(?![^\s/)])|ctrl\+\w sort|search( \w+)?:)")
_HINT_LINES_ABOVE = 3


class NotConfirmed(TaskpanelError):
    """The message was pasted into the agent's pane, but is not known to have arrived."""


def send_message(pane: AgentPane, text: str) -> None:
    """Pastes the text into the agent's pane, presses Enter, and waits to see it in the transcript.

    If this raises `Refused`, nothing was written to the pane. `NotConfirmed` means that the text
    was pasted, but may not have arrived.
    """
    # Without control characters, the text cannot end its own paste and go on as keys.
    text = editable(text)
    if not text.strip():
        raise Refused("the message is empty")
    checked, _ = _check_idle(pane)
    began = pane.clock.wall()
    checked.send_text(f"{text} " if _NEEDS_SPACE.search(text) else text, as_paste=True)
    try:
        _await_paste(pane, text, checked.screen).send_key("Enter")
    except TaskpanelError as error:
        raise NotConfirmed(f"Pasted, but Enter was not sent: {error}") from error
    deadline = pane.clock.now() + _ARRIVAL_SECONDS
    while pane.clock.now() < deadline:
        pane.clock.sleep(_POLL_SECONDS)
        if (agent := pane.read_agent()) and _has_arrived(agent, text, began, pane.clock):
            return
    raise NotConfirmed("Enter was sent, but the message is not in its transcript")


def _check_idle(pane: AgentPane) -> tuple[CheckedPane, Agent]:
    captured, agent = pane.look()
    if agent is None:
        raise Refused("the agent has ended")
    if reason := why_not_idle(agent):
        raise Refused(reason)
    return pane.check(captured, agent), agent


def _await_paste(pane: AgentPane, text: str, before: Screen) -> CheckedPane:
    """Waits until the pasted text shows, and returns the pane, checked again for Enter.

    Raises `Refused` if it never shows, or if a menu seems open, where Enter would choose.
    """
    ending = screen_of(text).text[-_ENDING_CHARACTERS:].lower()

    def has_paste(screen: Screen) -> bool:
        # In place of a long paste, each agent shows a note such as "[Pasted text #1 +9 lines]".
        old, new = before.text.lower(), screen.text.lower()
        return any(new.count(sign) > old.count(sign) for sign in (ending, "[paste") if sign)

    deadline = pane.clock.now() + _SHOW_SECONDS
    while pane.clock.now() < deadline:
        was_shown = has_paste(pane.screen())
        pane.clock.sleep(_POLL_SECONDS)
        checked, agent = _check_idle(pane)
        if was_shown and has_paste(checked.screen):
            if shows_menu(before, checked.screen, f"{agent.last_message or ''} {text}"):
                raise Refused("a menu seems to be open in its pane")
            return checked
    raise Refused("the text did not show in its message box")


def shows_menu(before: Screen, after: Screen, conversation: str) -> bool:
    """Returns whether a paste seems to have gone into a menu's search field.

    We look for a menu's hints just above the first line that the paste changed, and anywhere
    below it. A line that only shows a part of `conversation` is no hint.
    """
    old, said = set(map(_letters, before.steady_lines)), _letters(conversation)
    lines = after.steady_lines
    field = next((at for at, line in enumerate(lines) if _letters(line) not in old), 0)
    nearby = lines[max(field - _HINT_LINES_ABOVE, 0) :]
    return any(_MENU_HINT.search(line) and _letters(line) not in said for line in nearby)


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text)


def _has_arrived(agent: Agent, text: str, since: float, clock: Clock) -> bool:
    """Returns whether a prompt in the transcript has the text.

    The prompt may begin with what was half typed, and agents trim or expand white space.
    """
    if not (agent.home and agent.transcript):
        return False
    wanted = "".join(text.split())
    with suppress(FileNotFoundError, Unreadable):
        vendor = registry.make_vendor(agent.kind, agent.home, clock)
        return any(
            isinstance(event, Prompted)
            and event.at >= since
            and wanted in "".join(event.text.split())
            for batch in vendor.reader(agent.transcript, Span(tail=_TAIL_BYTES)).read()
            for event in batch.events
        )
    return False
