"""The lines of an agent's preview: its pane, its whole request, or what it last said and did."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from rich.console import Console
from rich.style import Style
from rich.text import Span, Text

from taskpanel.agents.model import Agent
from taskpanel.layout.context import RowContext
from taskpanel.layout.details import markdown, work_lines
from taskpanel.layout.effort import check_words
from taskpanel.layout.evidence import failure_mark, summary_words
from taskpanel.layout.line import Line, clipped, indented, joined, plain, span, wrapped
from taskpanel.layout.listing import Listing
from taskpanel.layout.rows import paint_rows
from taskpanel.layout.styles import FAINT, PLAIN, STRONG, WARNING
from taskpanel.tasks.table import TaskTable
from taskpanel.text import clean_block

if TYPE_CHECKING:
    from taskpanel.work.session import SessionWork

_CONSOLE = Console(color_system=None)
# A wide gap or a rule only fills the pane's width, so it can be shortened.
_FILLER = re.compile(r"(?<=\S) {8,}|([\u2500-\u259f])\1{2,}")
_BLANK = re.compile(r"[\s│┃║]*")
_STEADY = Style(blink=False, blink2=False, conceal=False)
_MOST_TASKS = 200
_MOST_REQUEST_CHARACTERS = 100_000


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


def hides_command(lines: list[Line], agent: Agent) -> bool:
    """Returns whether the agent asks to run a command of which these lines lack some part."""
    call = agent.request
    if call is None or call.action != "run":
        return False
    # Both the agent and we wrap lines, so spaces and borders are left out of the comparison.
    shown = _BLANK.sub("", "".join(map(plain, lines)))
    parts = call.target[:_MOST_REQUEST_CHARACTERS].splitlines()
    return any(_BLANK.sub("", clean_block(part)) not in shown for part in parts)


def last_lines(
    lines: list[Line], agent: Agent, width: int, height: int, ellipsis: str
) -> list[Line]:
    """Returns as much of a pane's end as fits, under a line that says what is left out."""
    if len(lines) <= height or height < 1:
        return lines[: max(height, 0)]
    if height < 3 and not hides_command(lines[-height:], agent):
        return lines[-height:]
    above = len(lines) - height + 1
    if hides_command(lines[above:], agent):
        note = span(f"! Command is cut: {above} lines above", WARNING)
    else:
        note = span(f"{ellipsis} {above} lines above", FAINT)
    return [clipped(note, width, ellipsis), *lines[above:]]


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


@lru_cache(maxsize=4)
def _wrapped_request(text: str, width: int) -> tuple[Line, ...]:
    return tuple(wrapped(text, width))


class AgentSummary(NamedTuple):
    """Draws what an agent last said, the evidence of its session, and its tasks."""

    agent: Agent | None
    table: TaskTable
    session: "SessionWork | None"
    context: RowContext

    def brief(self, width: int, height: int) -> list[Line]:
        glyphs, evidence = self.context.glyphs, []
        if work := self.session and self.session.evidence:
            check = failure_mark(work.failing, glyphs) or span(check_words(work))
            if line := joined(check, span(summary_words(work, glyphs), FAINT), by=2):
                evidence.append(clipped(line, width, glyphs.ellipsis))
        message, room = self._message("", width), height - 1 - 2 * len(evidence)
        most = max(room - min(len(self.table.entries), room // 2), 1)
        if len(message) > most:
            # The end is kept, since a question to the user comes last.
            cut = [span(glyphs.ellipsis, FAINT)] if most > 1 else []
            message = cut + message[len(cut) - most :]
        parts = message, evidence, self._tasks(width, room - len(message))
        return [line for part in parts if part for line in ((), *part)][1 : height + 1]

    def full(self, width: int) -> list[Line]:
        turns = self.session.turns if self.session else ()
        earlier = next((turn.message for turn in reversed(turns) if turn.message), "")
        lines = indented(self._message(earlier, width - 2))
        if self.session:
            work = self.session.evidence._replace(message="")
            lines += [(), *work_lines(work, [], [], width, self.context)]
        return [*lines, (), *tasks] if (tasks := self._tasks(width, _MOST_TASKS)) else lines

    def _message(self, earlier: str, width: int) -> list[Line]:
        agent = self.agent
        if text := (agent and agent.last_message) or earlier:
            return markdown(text, width, self.context.glyphs)
        silence = "Interrupted before it replied" if agent and agent.was_interrupted else None
        return wrapped((agent and agent.activity) or silence or "No message yet", width, FAINT)

    def _tasks(self, width: int, height: int) -> list[Line]:
        """Shows as many tasks as fit, in the panel's own order, and then counts the rest."""
        agent, table, session, context = self
        if height < 1 or not agent:
            return []
        context = context._replace(
            state_of=lambda _: agent.state,
            work_of=lambda task: session.of_task(task, agent.list.ref) if session else None,
            is_plan=agent.list.ref.is_file,
        )
        listing = Listing(table, height)
        if len(listing) <= height:
            return paint_rows(listing.window(0, len(listing)), width, context, None)
        shown = listing.window(0, height - 1)
        rest = span(f" {context.glyphs.ellipsis} {listing.hidden(shown, width - 4)}", FAINT)
        return [*paint_rows(shown, width, context, None), clipped(rest, width)]
