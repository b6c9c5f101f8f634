"""Shows an agent's pane live, or the whole request at which it waits."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from rich.console import Console
from rich.style import Style
from rich.text import Span, Text

from taskpanel.agents.model import Agent
from taskpanel.errors import TaskpanelError
from taskpanel.layout.line import Line, clipped, plain, span, wrapped
from taskpanel.layout.styles import FAINT, PLAIN, STRONG, WARNING
from taskpanel.operations.pane.agent_pane import PaneReader, Screen, ShownScreen, is_same_prompt
from taskpanel.text import clean_block
from taskpanel.ui.panel import Panel
from taskpanel.ui.widgets import Scroller

# Each capture starts a process, so a pane that stands still is captured less and less often.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.1, 2.0
_CONSOLE = Console(color_system=None)
# A wide gap or a rule only fills the pane's width, so it can be shortened.
_FILLER = re.compile(r"(?<=\S) {8,}|([\u2500-\u259f])\1{2,}")
_BLANK = re.compile(r"[\s│┃║]*")
_wrapped_request = lru_cache(maxsize=4)(wrapped)
_STEADY = Style(blink=False, blink2=False, conceal=False)
_MOST_REQUEST_CHARACTERS = 100_000


class Preview:
    """Draws one agent's pane, which it captures only while it is drawn."""

    def __init__(self, panel: Panel, longest_pause: float = _LONGEST_PAUSE) -> None:
        """Makes a preview. `longest_pause` is the most seconds between two captures."""
        self.shown_screen: ShownScreen | None = None
        """The pane's screen as it was last drawn."""
        self.trouble: str | None = None
        """Why the pane cannot be shown."""
        self._panel, self._longest_pause = panel, longest_pause
        self._agent: Agent | None = None
        self._screen: Screen | None = None
        self._task: asyncio.Task[None] | None = None
        self.capture_now = asyncio.Event()
        """Setting this makes the next capture come at once, as it should after a key."""

    def pane(self, agent: Agent, width: int, height: int, at: Scroller | None = None) -> list[Line]:
        """Draws the pane's end, or the part that `at` shows, and counts the lines left out."""
        lines, ellipsis = self.whole_pane(agent, width, height), self._panel.glyphs.ellipsis
        if at and at.follows_end and self._screen:
            at.top = len(lines)
        shown = at.scroll(len(lines), height) if at else range(len(lines))
        lines = lines[: shown.stop] if self._screen else lines[shown.start :]
        if len(lines) <= height or height < 1:
            return lines[: max(height, 0)]
        left_out = len(lines) - height + 1
        if not self._screen:
            more = [span(f"{ellipsis} {left_out} more lines", FAINT)] if height > 1 else []
            return lines[: height - len(more)] + more
        if height < 3 and not _hides_command(lines[-height:], agent):
            return lines[-height:]
        if _hides_command(lines[left_out:], agent):
            note = span(f"! Command is cut: {left_out} lines above", WARNING)
        else:
            note = span(f"{ellipsis} {left_out} lines above", FAINT)
        return [clipped(note, width, ellipsis), *lines[left_out:]]

    def whole_pane(self, agent: Agent, width: int, height: int) -> list[Line]:
        """Returns the whole pane, which then counts as shown, or else the agent's request."""
        self._follow(agent)
        if (screen := self._screen) is None:
            request = [*request_lines(agent, width), ()] if agent.needs_user else []
            return [*request, *wrapped(self.trouble, width, FAINT)] if self.trouble else []
        if not (self.shown_screen and self.shown_screen.screen.content == screen.content):
            self.shown_screen = ShownScreen(screen, self._panel.follower.clock.now())
        lines = pane_lines(screen.lines, width, height)
        if (agent.request and "\n" in agent.request.target.strip()) or _hides_command(lines, agent):
            # The agent's own screen can leave out part of a long command or plan.
            return [*request_lines(agent, width), (), *lines]
        return lines

    def copy_screen_from(self, other: "Preview") -> None:
        """Copies what another preview has shown, so that its screen still counts as seen."""
        self._agent, self._screen = other._agent, other._screen
        self.shown_screen = other.shown_screen

    def stop(self) -> None:
        if self._task:
            self._task.cancel()
        self._task = self._agent = self._screen = self.shown_screen = self.trouble = None

    def _follow(self, agent: Agent) -> None:
        before = self._agent
        if not before or (before.id, before.pid) != (agent.id, agent.pid):
            self.stop()
        elif agent.needs_user and not is_same_prompt(before, agent):
            # The old prompt's screen must not be taken for the new one.
            self.stop()
        self._agent = agent
        if reason := self._panel.why_no_pane(agent):
            self.trouble = reason
        elif self._task is None:
            self._task = asyncio.create_task(self._keep_capturing(PaneReader(agent)))
            self._task.add_done_callback(self._end_app_on_bug)

    async def _keep_capturing(self, reader: PaneReader) -> None:
        pause = _SHORTEST_PAUSE
        while True:
            self.capture_now.clear()
            screen, trouble = None, None
            try:
                screen = await asyncio.to_thread(reader.screen)
            except TaskpanelError as error:
                trouble = f"No pane to show: {error}"
            has_changed = (screen and screen.content) != (self._screen and self._screen.content)
            if screen is not self._screen or trouble != self.trouble:
                self._screen, self.trouble = screen, trouble
                self.shown_screen = self.shown_screen if screen else None
                self._panel.repaint()
            pause = max(pause / 2, _SHORTEST_PAUSE) if has_changed else pause * 2
            pause = min(pause, self._longest_pause)
            with suppress(TimeoutError):
                await asyncio.wait_for(self.capture_now.wait(), pause)
                pause = _SHORTEST_PAUSE / 2

    def _end_app_on_bug(self, task: "asyncio.Task[None]") -> None:
        if not task.cancelled():
            self._panel.app.call_next(task.result)


def pane_lines(screen: Sequence[Text], width: int, height: int) -> list[Line]:
    """Wraps a captured pane's lines to `width`, and drops blank ones if all exceed `height`.

    No text is cut off, since the end of a command matters as much as its start.
    """
    lines: list[Line] = []
    for text in screen:
        if not _BLANK.fullmatch(text.plain):
            lines += _fitted(text.plain, tuple(text.spans), max(width, 2))
        elif lines and lines[-1]:
            lines.append(())
    if lines and not lines[-1]:
        lines.pop()
    return lines if len(lines) <= height else [line for line in lines if line]


@lru_cache(maxsize=256)
def _fitted(content: str, spans: tuple[Span, ...], width: int) -> tuple[Line, ...]:
    text = Text(content, spans=list(spans))
    text.rstrip()
    while (excess := text.cell_len - width) > 0 and (runs := list(_FILLER.finditer(text.plain))):
        start, end = max(runs, key=lambda run: len(run[0])).span()
        text = text[: max(end - excess, start + 2)] + text[end:]
    return tuple(
        sum((span(piece, _colours(style)) for piece, style, _ in line.render(_CONSOLE)), ())
        for line in text.wrap(_CONSOLE, width, overflow="fold")
    )


def _colours(style: Style | None) -> Style:
    """Keeps colour and emphasis. A link, blinking and hidden text do not reach our terminal."""
    return (style or PLAIN).update_link(None) + _STEADY


def _hides_command(lines: list[Line], agent: Agent) -> bool:
    """Returns whether the agent asks to run a command of which these lines lack some part."""
    call = agent.request
    if call is None or call.action != "run":
        return False
    # Both the agent and we wrap lines, so spaces and borders are left out of the comparison.
    shown = _BLANK.sub("", "".join(map(plain, lines)))
    parts = call.target[:_MOST_REQUEST_CHARACTERS].splitlines()
    return any(_BLANK.sub("", clean_block(part)) not in shown for part in parts)


def request_lines(agent: Agent, width: int) -> list[Line]:
    """Shows the whole command, question or plan at which the agent waits, from its transcript."""
    call = agent.request
    if call is None:
        return wrapped(agent.waiting_for or "Its transcript does not say what it asks", width)
    headings = {"run": "Run this command?", "ask": "", "approve_plan": "Approve this plan?"}
    heading = headings.get(call.action, agent.waiting_for)
    lines = wrapped(heading, width, STRONG) if heading else []
    lines += _wrapped_request(call.target[:_MOST_REQUEST_CHARACTERS], width)
    if (rest := len(call.target) - _MOST_REQUEST_CHARACTERS) > 0:
        lines += wrapped(f"{rest:,} more characters are not shown", width, WARNING)
    # The options get no numbers, since only the agent's own screen says which key means what.
    lines += [line for option in call.options for line in wrapped(f"- {option}", width)]
    return lines + [line for each in call.more_questions for line in ((), *wrapped(each, width))]
