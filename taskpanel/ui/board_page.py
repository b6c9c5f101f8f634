"""The board of every agent, with a preview of the one that the cursor is on."""

import math
from collections.abc import Awaitable, Callable

from taskpanel.agents.model import Agent, AgentProgress
from taskpanel.layout.board import board_rows, board_title, matches
from taskpanel.layout.chrome import Hint
from taskpanel.layout.details import turn_details
from taskpanel.layout.line import (
    FAINT,
    STRONG,
    Line,
    clipped,
    fitted,
    gap,
    indented,
    span,
    spread,
    wrapped,
)
from taskpanel.layout.preview import (
    first_lines,
)
from taskpanel.settings.keys import Need, Scope
from taskpanel.ui import wording
from taskpanel.ui.menu import Sheet
from taskpanel.ui.page import Page, Subject, stacked
from taskpanel.ui.panel import Panel
from taskpanel.ui.preview import Preview
from taskpanel.work.session import SessionWork

_NOBODY = "An agent shows here as soon as it starts, in any folder."
_BESIDE_FROM_WIDTH = 90
_FEWEST_PREVIEW_LINES = 8
_NARROWEST_ROWS, _WIDEST_ROWS = 44, 72
# For this long after a key or a click, the cursor does not go to a new prompt by itself.
_BUSY_SECONDS = 3.0
_FIRST_FRAME_SECONDS = 0.03

_Wait = tuple[str, float | None]
"""An agent's id, and the time at which it began to wait."""


class BoardPage(Page):
    """The page that lists every agent.

    The cursor stays on its agent as rows move, unless a prompt ends or a new one appears.
    """

    scope = Scope.BOARD
    hold = "the board is open"
    shows_all_agents = True

    def __init__(self, panel: Panel, visit: Callable[[Agent], Awaitable[object]]) -> None:
        super().__init__(panel)
        self.preview: Preview = Preview(panel)
        self._visit = visit
        self._agent_id: str | None = None
        self.scroller.cursor = 0
        self._known_waits: set[_Wait] = set()
        self._wait_at_cursor: _Wait | None = None
        self._busy_until = -math.inf
        self._rows_width = 0
        self._has_preview = self._has_painted = False

    @property
    def _agents(self) -> list[AgentProgress]:
        query = self.search.query
        return [each for each in self.panel.view.board if not query or matches(each, query)]

    @property
    def agent(self) -> Agent | None:
        """The agent that the cursor was last drawn on, so that a key never acts on another."""
        return self.agent_with_id(self._agent_id)

    def draw(self, width: int, height: int) -> list[Line]:
        panel = self.panel
        if not panel.view.snapshot.loaded and not panel.view.board:
            return []
        self._place_cursor()
        bottom = self.foot(self._hints(), width, height, wording.general_notices(panel))
        room, agent = height - len(bottom), self.agent
        self._has_preview = True
        if agent and width >= _BESIDE_FROM_WIDTH and room >= _FEWEST_PREVIEW_LINES:
            return stacked(self._side_by_side(agent, width, room), bottom, height)
        lines = self._title_and_rows(width, room)
        if agent and room - len(lines) >= _FEWEST_PREVIEW_LINES:
            rule = span(f" {self.glyphs.rule * (width - 2)}", FAINT)
            preview = self._preview_lines(agent, width - 2, room - len(lines) - 1)
            lines += [rule, *indented(preview)]
        else:
            self._has_preview = False
            self.preview.stop()
        return stacked(lines, bottom, height)

    def _side_by_side(self, agent: Agent, width: int, height: int) -> list[Line]:
        left = min(max(width * 9 // 20, _NARROWEST_ROWS), _WIDEST_ROWS)
        right = width - left - 3
        heading = span(agent.label, STRONG) + span(f"  {agent.kind}", FAINT)
        preview = [clipped(heading, right, self.glyphs.ellipsis)]
        preview += self._preview_lines(agent, right, height - 1)
        rows = stacked(self._title_and_rows(left, height), [], height)
        divider = span(self.glyphs.upright, FAINT) + gap(1)
        pairs = zip(rows, stacked(preview, [], height), strict=True)
        return [fitted(row, left) + divider + line for row, line in pairs]

    def _preview_lines(self, agent: Agent, width: int, height: int) -> list[Line]:
        if self._has_painted or agent.needs_user:
            return self.preview.lines(agent, width, height)
        # The rows are painted first, since the last message's Markdown parser is slow to load.
        self.set_timer(_FIRST_FRAME_SECONDS, self._after_first_frame)
        return []

    def _after_first_frame(self) -> None:
        self._has_painted = True
        self.panel.repaint()

    def _title_and_rows(self, width: int, height: int) -> list[Line]:
        panel, room = self.panel, max(height - 1, 1)
        failures = {key: session.evidence.failing for key, session in panel.view.work.items()}
        rows = board_rows(
            self._agents, self.scroller.cursor or 0, width, room, panel.context, failures
        )
        shown = self.scroller.scroll(len(rows), room, lambda at: len(rows[at]))
        self._rows_width, self.page_rows = width, max(len(shown), 1)
        where = span(self.scroller.extent, FAINT) if width >= 40 else ()
        title = board_title(panel.view.board, panel.opening.label, self.glyphs)
        body = [line for at in shown for line in rows[at]]
        nobody = "No agent matches" if panel.view.board else _NOBODY
        body = body or indented(wrapped(nobody, width - 2, FAINT))
        return [spread(title, where, width - 1, self.glyphs.ellipsis), *body]

    def _hints(self) -> list[Hint]:
        wanted = ["close all agents"] if self.search.query else []
        wanted += ["respond", "message", "open", "go_to_pane", "preview", "diff"]
        if not (self.search.query or self.panel.opening.on_board):
            wanted.insert(3, "close")
        return self.hints([*wanted, "find", "history", "help", "quit"])

    def _place_cursor(self) -> None:
        """Moves the cursor to the next waiting agent after an answer.

        It also moves to an agent that has just begun to wait, unless the user is busy.
        """
        agents = [each.agent for each in self._agents]
        waits = [(each.id, each.since) for each in agents if each.needs_user]
        ids = [each.id for each in agents]
        is_busy = self.panel.follower.clock.now() < self._busy_until
        is_on_a_prompt = self._wait_at_cursor in waits
        was_answered = self._wait_at_cursor is not None and not is_on_a_prompt
        new = [each for each in waits if each not in self._known_waits]
        if waits and was_answered:
            self._agent_id = waits[0][0]
        elif new and not (is_on_a_prompt or is_busy):
            self._agent_id = new[0][0]
        if not is_busy:
            self._known_waits = set(waits)
        self._rest_at(
            ids.index(self._agent_id) if self._agent_id in ids else self.scroller.cursor or 0
        )

    def _rest_at(self, position: int) -> None:
        agents = self._agents
        self.scroller.count = len(agents)
        self.scroller.select(position)
        agent = agents[self.scroller.cursor or 0].agent if agents else None
        self._agent_id = agent.id if agent else None
        self._wait_at_cursor = (agent.id, agent.since) if agent and agent.needs_user else None

    def _note_user_is_busy(self) -> None:
        """Notes a key or click, so that the cursor jumps to no prompt for a few seconds.

        It will not jump later to the prompts that are already shown.
        """
        self._busy_until = self.panel.follower.clock.now() + _BUSY_SECONDS
        self._known_waits = {(a.id, a.since) for a, *_ in self.panel.view.board if a.needs_user}

    def why_unmet(self, need: Need) -> str | None:
        if need is Need.TASKS:
            return None if self.panel.view.board else "No agent is running"
        if need in (Need.ROW, Need.PANE, Need.AGENT) and not self.agent:
            return "No agent matches" if self.panel.view.board else "No agent is running"
        return super().why_unmet(need)

    def query_changed(self) -> None:
        self._note_user_is_busy()

    def move(self, step: int) -> None:
        self._note_user_is_busy()
        self._rest_at((self.scroller.cursor or 0) + step)
        agent = self.agent
        self.panel.follower.look_at(agent if self._has_preview and agent and agent.unseen else None)

    async def click(self, x: int, y: int) -> None:
        if (position := self.scroller.row_at(y - 1)) is not None and x < self._rows_width:
            step = position - (self.scroller.cursor or 0)
            self.move(step)
            if not step:
                await self.do_open()

    async def do_open(self) -> None:
        if agent := self.agent:
            self.panel.follower.look_at(agent)
            await self._visit(agent)

    def do_close(self) -> None:
        if self.search.query:
            self.search.query = ""
        else:
            self.do_board()

    def do_board(self) -> None:
        if not self.panel.opening.on_board:
            self.panel.follower.look_at(None)
            self.close()


_UNLIMITED = 10_000


class TurnPage(Sheet):
    """One turn's prompt, last message, evidence and checks. It follows a turn that goes on."""

    def __init__(self, panel: Panel, session: SessionWork, index: int) -> None:
        super().__init__(panel, f"Turn {index + 1}", ["diff", "down scroll"])
        self._session, self._index = session, index

    def subject(self) -> Subject:
        return Subject(self.heading, self._session.of_turn(self._index))

    def lines(self, width: int) -> list[Line]:
        view, key = self.panel.view, self._session.session_id
        for session in (*view.sessions, *view.work.values()):
            if session.session_id == key and self._index < len(session.turns):
                self._session = session
        return turn_details(self._session, self._index, width, self.panel.context)


class PreviewPage(Page):
    scope = Scope.PREVIEW
    hold = "a preview is open"
    shows_all_agents = True

    def __init__(self, panel: Panel, agent: Agent) -> None:
        super().__init__(panel)
        self.preview: Preview = Preview(panel)
        self._agent_id, self._label = agent.id, agent.label
        self._scrolled = 0
        """The lines scrolled: up from a pane's end, or down from a text's start."""

    @property
    def agent(self) -> Agent | None:
        return self.agent_with_id(self._agent_id)

    def draw(self, width: int, height: int) -> list[Line]:
        hints = self.hints(["respond", "message", "go_to_pane", "down scroll", "close"])
        bottom = self.foot(hints, width, height)
        room = max(height - 1 - len(bottom), 1)
        # One row counts the lines that are left out, so a step of `room` would skip a line.
        self.page_rows = max(room - 1, 1)
        title = clipped(gap(1) + span(self._label, STRONG), width - 1, self.glyphs.ellipsis)
        return stacked([title, *indented(self._body(width - 2, room))], bottom, height)

    def _body(self, width: int, room: int) -> list[Line]:
        if (agent := self.agent) is None:
            self.preview.stop()
            return [span("This agent has ended", FAINT)]
        if agent.needs_user:
            lines = self.preview.whole_pane(agent, width, room)
        else:
            lines = self.preview.lines(agent, width, _UNLIMITED)
        self._scrolled = max(min(self._scrolled, len(lines) - room), 0)
        if agent.needs_user:
            return self.preview.pane(agent, width, room, self._scrolled)
        return first_lines(lines[self._scrolled :], room, self.glyphs.ellipsis)

    def move(self, step: int) -> None:
        self._scrolled += -step if self.preview.sight else step

    def do_close(self) -> None:
        self.close()

    def do_preview(self) -> None:
        self.close()
