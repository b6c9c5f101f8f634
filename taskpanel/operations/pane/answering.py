"""Passes the user's keys to the prompt that they are looking at, and to no other.

A key is sent only if the agent's files still name the same prompt, and the pane shows what the
user had time to see. After a key that may have answered something, keys are dropped until the
user has seen the result. Only a key that is known not to answer, such as an arrow or a letter in
a text field, may be followed by another at once.

The keys behind a lost key were typed in the belief that it had arrived, so they are dropped too.
The next Enter is refused once however late it comes, since the user may not have been looking.
"""

import math
import re
import string
from enum import Enum, auto
from typing import NamedTuple

from taskpanel.agents.model import Agent
from taskpanel.errors import Refused, TaskpanelError
from taskpanel.operations.pane import agent_pane
from taskpanel.operations.pane.agent_pane import AgentPane, Screen, ShownScreen, screen_of
from taskpanel.system import tmux_keys

LOOK_SECONDS = 0.3
"""A key that is pressed sooner than this after a screen appeared was not meant for it."""
# A key that is held down begins to repeat after as much as 0.66 s.
_REPEAT_SECONDS = 0.7
# We wait this long for an agent to react to a key, and then this long for it to stop drawing.
_REACTION_SECONDS, _SETTLE_SECONDS = 1.0, 0.25
_POLL_SECONDS = 0.02

# The keys that we pass on, with their names in tmux. These never answer a question.
_EDITING_KEYS = {"up": "Up", "down": "Down", "backspace": "BSpace", "delete": "DC"}
_EDITING_KEYS |= {"home": "Home", "end": "End", "ctrl+u": "C-u", "ctrl+w": "C-w"}
# These, and a space, act within a question in one dialog, and leave it in another.
_SWITCHING_KEYS = {"left": "Left", "right": "Right", "tab": "Tab"}
_MOVING_KEYS = {"up", "down", *_SWITCHING_KEYS}
_CONFIRMING_KEYS = {"enter", "ctrl+j"}
# Ctrl+C, D and Z are left out, since they can end or suspend the agent.
_NAMED_KEYS = {f"ctrl+{each}": f"C-{each}" for each in string.ascii_lowercase if each not in "cdz"}
_NAMED_KEYS |= {"enter": "Enter", "shift+tab": "BTab"} | _EDITING_KEYS | _SWITCHING_KEYS


class KeyPress(NamedTuple):
    key: str
    """A character, a key's name such as "enter", or the pasted text."""
    at: float
    shown_screen: ShownScreen | None
    is_paste: bool = False
    is_scrolled: bool = False
    """Whether the user had scrolled away from the end of the pane, where the choices are."""


class Outcome(Enum):
    SENT = auto()
    DROPPED = auto()
    """The key was pressed before the user could have seen the screen that it would reach."""
    ANSWERED = auto()
    """The key was sent, and then the prompt ended."""
    PROMPT_GONE = auto()
    """The prompt had already ended, so the key was not sent."""


class Answering:
    """Sends the user's keys to one prompt of an agent, in order.

    It is not thread-safe, except for `cancel`.
    """

    def __init__(self, agent: Agent, pane: AgentPane) -> None:
        self._agent, self._pane, self._clock = agent, pane, pane.clock
        self.has_answered = False
        """Whether a key that may have answered has been sent."""
        self._has_ended = False
        self._is_typing = False
        """Whether a text field is known to have the focus."""
        self._foreseen: Screen | None = None
        """The screen after a harmless key, such as an arrow. The next key needs no delay on it."""
        self._result_seen_at = self._loss_seen_at = -math.inf
        """The times by which the user can have seen the last answer's result, and a dropped key."""
        self._last_answer: KeyPress | None = None
        self._is_choice_in_doubt = False
        """Whether a key was lost, so that Enter could confirm something that was not meant."""

    def press(self, press: KeyPress) -> Outcome:
        """Sends the key only if the user has seen the prompt as it is now, and returns the outcome.

        Raises `Refused` if the pane or the key is in doubt.
        """
        if self._has_ended:
            return Outcome.PROMPT_GONE
        is_early = press.at < self._result_seen_at or self._is_repeat(press)
        if press.at < self._loss_seen_at or (is_early and not self._continues_sideways(press)):
            return self._drop(press)
        try:
            return self._send(press)
        except TaskpanelError:
            self._drop(press)
            raise

    def drop_keys_until_seen(self) -> None:
        """Drops every key until the user has had time, from now, to see that one was lost."""
        self._loss_seen_at = self._clock.now() + LOOK_SECONDS

    def cancel(self) -> None:
        """Stops every key that has not yet been sent. Any thread may call this."""
        self._has_ended = True

    def _is_repeat(self, press: KeyPress) -> bool:
        last = self._last_answer
        return last is not None and press.key == last.key and press.at < last.at + _REPEAT_SECONDS

    def _continues_sideways(self, press: KeyPress) -> bool:
        """Returns whether this key is Left or Right after another such key.

        It may then be sent before the user has seen the screen change. In OpenCode each button
        changes the text above it. If the second Right were dropped, the user would stop on "Always
        allow" on their way to "Reject".
        """
        last = self._last_answer
        return last is not None and {last.key, press.key} <= {"left", "right"}

    def _drop(self, press: KeyPress) -> Outcome:
        """Discards the key, and those that are typed before the user can know of it."""
        if self._is_repeat(press):
            self._last_answer = press
        self._foreseen = None
        # Any other key can move the choice, as `l` does in OpenCode, or be part of a typed answer.
        self._is_choice_in_doubt |= press.key not in _CONFIRMING_KEYS
        self.drop_keys_until_seen()
        return Outcome.DROPPED

    def _send(self, press: KeyPress) -> Outcome:
        is_character = len(press.key) == 1 and not press.is_paste
        if not (press.is_paste or is_character or press.key in _NAMED_KEYS):
            raise Refused(f"{press.key} is not passed on")
        if press.is_scrolled:
            raise Refused("the choices were scrolled out of sight")
        captured, agent = self._pane.capture_with_agent()
        if not self._still_waits(agent):
            return Outcome.PROMPT_GONE
        guard, before = self._pane.check(captured, self._agent), screen_of(captured.screen)
        is_known = self._foreseen is not None and self._foreseen.content == before.content
        if not is_known:
            self._is_typing, is_known = False, _was_seen(before, press)
        if not (is_known or self._continues_sideways(press)):
            return self._drop(press)
        if press.key in _CONFIRMING_KEYS and self._is_choice_in_doubt:
            # If this Enter is held down, its repeats must not count as the second one.
            self._is_choice_in_doubt, self._last_answer = False, press
            raise Refused("a key may have been lost. Check the choice, then press Enter again")
        if press.is_paste and not self._is_typing:
            raise Refused("a paste could choose an answer, so type the first letter yourself")
        if self._has_ended:
            return Outcome.PROMPT_GONE
        # The files can show the end of the prompt before tmux has returned.
        had_answered, self.has_answered = self.has_answered, True
        try:
            if press.is_paste or is_character:
                tmux_keys.send_text(guard, press.key, as_paste=press.is_paste)
            else:
                tmux_keys.send_key(guard, _NAMED_KEYS[press.key])
        except Refused:
            self.has_answered = had_answered
            raise
        should_move = press.key in _MOVING_KEYS and not self._is_typing
        result = self._await_harmless_result(press, before)
        if should_move and result and result.content == before.content:
            # The agent may have ignored the key.
            self._is_choice_in_doubt = True
        self._foreseen = result if is_known else None
        if self._foreseen:
            self._last_answer, self.has_answered = None, had_answered
            return Outcome.SENT
        self._is_typing, self._last_answer = False, press
        self._result_seen_at = self._clock.now() + LOOK_SECONDS
        return Outcome.SENT if self._still_waits(self._pane.read_agent()) else Outcome.ANSWERED

    def _still_waits(self, now: Agent | None) -> bool:
        """Returns whether the agent is still at our prompt. If not, it stops all later keys."""
        if now is None or not agent_pane.is_same_prompt(self._agent, now):
            self._has_ended = True
            return False
        self._agent = now
        return True

    def _await_harmless_result(self, press: KeyPress, before: Screen) -> Screen | None:
        """Waits for the agent to react to a key that was just sent, and returns the new screen.

        Returns None if the key may have answered. It also notes whether a text field has the focus.
        """
        key, is_text = press.key, press.is_paste or len(press.key) == 1
        if self._is_typing and key == " ":
            return before
        is_editing = (self._is_typing and is_text) or key in _EDITING_KEYS
        is_switching = (key in _SWITCHING_KEYS or key == " ") and not is_editing
        if key in _MOVING_KEYS or is_switching:
            self._is_typing = False
        # An arrow at the end of a menu changes nothing, and should not hold up the next key.
        patience = _SETTLE_SECONDS if is_switching or key in _EDITING_KEYS else _REACTION_SECONDS
        last, began = before, self._clock.now()
        deadline = began + patience
        while self._clock.now() < deadline:
            self._clock.sleep(_POLL_SECONDS)
            screen = self._pane.screen()
            if screen.content != last.content:
                last = screen
                deadline = min(self._clock.now() + _SETTLE_SECONDS, began + 2 * _REACTION_SECONDS)
            elif last is not before and is_editing:
                break
            elif last is not before and is_text and _is_echo(key, before, last):
                self._is_typing = True
                return last
        return last if is_editing or (is_switching and last.text == before.text) else None


def _was_seen(screen: Screen, press: KeyPress) -> bool:
    shown_screen = press.shown_screen
    if shown_screen is None or press.at < shown_screen.since + LOOK_SECONDS:
        return False
    return shown_screen.screen.content == screen.content


def _is_echo(character: str, before: Screen, after: Screen) -> bool:
    """Returns whether the character has appeared in a text field, and little else has changed."""
    old, new = _phrases(before), _phrases(after)
    # The field and a line of hints may change. The next question would change more.
    if len(new - old) > 2:
        return False
    # Copilot keeps a hint such as "(Esc to stop)" after the text of its field.
    changed = (re.sub(r"\(\w+\)$", "", each) for each in new - old)
    for lead in (each[:-1] for each in changed if each.endswith(character)):
        # A digit also chooses, so it counts only where a field begins, as in "3. 4".
        is_plausible = not character.isdigit() or len(lead) <= len("10.")
        if is_plausible and any(each.startswith(lead) for each in old):
            return True
    return False


def _phrases(screen: Screen) -> set[str]:
    """Splits the screen at line ends and wide gaps, and removes the spaces."""
    parts = (part for line in screen.steady_lines for part in re.split(r" {3,}", line))
    return {re.sub(r"[\s\0]", "", part) for part in parts}
