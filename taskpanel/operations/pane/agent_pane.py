"""Looks at an agent's tmux pane, and makes sure of the agent and the pane before a key is sent.

An agent's state comes only from its files. The screen can forbid a key, but never allows one.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from rich.ansi import AnsiDecoder
from rich.style import Style
from rich.text import Text

from taskpanel.agents.lists.machine import Machine
from taskpanel.agents.model import Agent
from taskpanel.clock import Clock
from taskpanel.errors import Refused
from taskpanel.operations.pane.panes import find_pane
from taskpanel.settings.model import Settings
from taskpanel.system import processes, tmux, tmux_keys

# Timers, counts of tokens and marks that blink or spin all change while a prompt stays the same.
_TICKING = re.compile(r"\b\d+(?:\.\d+)?(?:[smh]|k? tokens)\b|[\u00b7\u2190-\u2bff]")
_WORD = re.compile(r"[^\s\0]+")


class Screen(NamedTuple):
    """What a pane shows."""

    lines: tuple[Text, ...]
    steady_lines: tuple[str, ...]
    """The lines as plain text, with NULs in place of whatever changes by itself."""
    content: tuple[tuple[str, tuple[str | Style, ...]], ...]
    """Each word of `steady_lines` with its styles, since colour alone can mark a choice."""

    @property
    def text(self) -> str:
        """The words of `steady_lines`, joined with no spaces so that wrapping is ignored."""
        return "".join(word for word, _ in self.content)


class ShownScreen(NamedTuple):
    """A screen that the user is being shown, and since when."""

    screen: Screen
    since: float


def is_same_prompt(seen: Agent, now: Agent | None) -> bool:
    """Returns whether the agent still waits at the prompt at which it was seen."""
    if now is None or not now.needs_user:
        return False
    if (now.id, now.pid, now.session, now.since) != (seen.id, seen.pid, seen.session, seen.since):
        return False
    # Claude Code says that it waits a moment before it writes which call it waits at.
    if seen.is_wait_unexplained:
        return True
    calls = [each.request and each.request.id for each in (seen, now)]
    return calls[0] == calls[1] and seen.waiting_for == now.waiting_for


@lru_cache(maxsize=8)
def screen_of(captured: str) -> Screen:
    decoder = AnsiDecoder()
    lines = tuple(decoder.decode_line(line) for line in captured.split("\n"))
    steady = tuple(_TICKING.sub(lambda found: "\0" * len(found[0]), line.plain) for line in lines)
    content = tuple(
        (word[0], tuple(each.style for each in line.spans if each.start <= word.start() < each.end))
        for line, text in zip(lines, steady, strict=True)
        for word in _WORD.finditer(text)
    )
    return Screen(lines, steady, content)


class PaneReader:
    """Captures the pane of one agent. Each call waits for tmux."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._pane: tmux.Pane | None = None

    def capture(self) -> tmux_keys.Capture:
        self._pane = self._pane or find_pane(self._agent)
        return tmux_keys.capture(self._pane)

    def screen(self) -> Screen:
        return screen_of(self.capture().screen)


class AgentPane(PaneReader):
    """The pane of an agent that the user wants to write to. It is not thread-safe."""

    def __init__(self, agent: Agent, settings: Settings, clock: Clock) -> None:
        super().__init__(agent)
        self.clock = clock
        self._settings = settings
        self._machine = Machine(settings, clock)

    def read_agent(self) -> Agent | None:
        """Reads the agent's files now, as the panel's view can be half a second old.

        Returns None if its process has ended.
        """
        tmux.forget_titles()
        if known := self._find():
            self._machine.scan_those_of([known.pid or 0])
        else:
            self._machine.scan()
        return self._find()

    def capture_with_agent(self) -> tuple[tmux_keys.Capture, Agent | None]:
        """Returns a capture of the pane, and the agent as read after it, or None if it has ended.

        In this order, a change before the capture shows in the files. A later change to the screen
        is caught when a key is sent.
        """
        return self.capture(), self.read_agent()

    def check(self, captured: tmux_keys.Capture, agent: Agent) -> tmux_keys.Guard:
        """Returns the guard for a key. Raises `Refused` unless it would reach only this agent."""
        if self._settings.read_only:
            raise Refused("this panel is read-only")
        if agent.list_is_guess and (agent.own_list or agent.list).is_generated:
            raise Refused("no file proves which session runs in its pane")
        if captured.obstacle:
            raise Refused(captured.obstacle)
        if reason := processes.why_not_in_foreground(agent.pid or 0, captured.tty):
            raise Refused(reason)
        if tmux_keys.has_unread_input(captured.tty):
            raise Refused("it has not yet read the keys before this one")
        return tmux_keys.Guard(captured, screen_of(captured.screen).steady_lines)

    def _find(self) -> Agent | None:
        wanted = self._agent.id, self._agent.pid, self._agent.process_start
        return next(
            (a for a in self._machine.agents if (a.id, a.pid, a.process_start) == wanted), None
        )
