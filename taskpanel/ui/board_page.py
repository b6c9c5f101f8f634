"""The board of every agent, and the page that shows one agent in full."""

import math
from collections.abc import Awaitable, Callable

from taskpanel.agents.model import Agent, AgentProgress
from taskpanel.layout.board import BoardRows, board_title, has_session, matches
from taskpanel.layout.chrome import Hint
from taskpanel.layout.details import AgentSummary, turn_details
from taskpanel.layout.line import Line, clipped, indented, span, spread, wrapped
from taskpanel.layout.styles import FAINT, STRONG
from taskpanel.settings.keys import Need, Scope
from taskpanel.tasks.table import TaskTable
from taskpanel.ui import wording
from taskpanel.ui.menu import Sheet
from taskpanel.ui.page import Page, Subject, side_by_side, stacked
from taskpanel.ui.panel import Panel
from taskpanel.ui.preview import Preview

_NOBODY = "An agent shows here as soon as it starts, in any folder."
_FEWEST_PREVIEW_LINES = 8
_NARROWEST_ROWS = _NARROWEST_PREVIEW = 48
# For this long after a key or a click, the cursor does not go to a new prompt by itself.
_BUSY_SECONDS = 3.0
_FIRST_FRAME_SECONDS = 0.03

_Wait = tuple[str, float | None]
"""An agent's id, and the time at which it began to wait."""


def _summary(panel: Panel, agent: Agent | None) -> AgentSummary:
    snapshot = panel.view.lists.get(agent.list.ref) if agent else None
    session = panel.view.work.get(agent.id) if agent else None
    return AgentSummary(agent, snapshot.table if snapshot else TaskTable(), session, panel.context)


class BoardPage(Page):
    """Lists every agent. The cursor stays on its agent, unless a prompt ends or appears."""

    scope = Scope.BOARD
    hold = "the board is open"
    shows_all_agents = True

    def __init__(self, panel: Panel, visit: Callable[[Agent], Awaitable[object]]) -> None:
        super().__init__(panel)
        self.preview: Preview = Preview(panel)
        self._visit = visit
        self._agent_id: str | None = None
        self._chosen_id: str | None = None
        """The agent that the cursor returns to if its row vanishes and then comes back."""
        self.scroller.cursor = 0
        self._known_waits: set[_Wait] = set()
        self._wait_at_cursor: _Wait | None = None
        self._busy_until = -math.inf
        self._rows_width = self._needed_width = 0
        self._has_preview = self._has_painted = False

    @property
    def _agents(self) -> list[AgentProgress]:
        query, view = self.search.query, self.panel.view
        return [e for e in view.board if not query or matches(e, view.work, query)]

    @property
    def agent(self) -> Agent | None:
        """The agent that the cursor was last drawn on, so that a key never acts on another."""
        return self.agent_with_id(self._agent_id)

    def subject(self) -> Subject | None:
        session = self.panel.view.work.get(agent.id) if (agent := self.agent) else None
        return Subject(self.panel.name_of(agent), session.evidence) if agent and session else None

    def draw(self, width: int, height: int) -> list[Line]:
        panel = self.panel
        if not panel.view.snapshot.loaded and not panel.view.board:
            return []
        self._place_cursor()
        bottom = self.foot(self._hints(), width, height, wording.general_notices(panel))
        room, agent = height - len(bottom), self.agent
        rows = BoardRows(self._agents, panel.view.work, panel.context)
        # It never shrinks, so that the preview does not jump about as the rows change.
        self._needed_width = max(self._needed_width, rows.width)
        left = max(self._needed_width, _NARROWEST_ROWS, width * 2 // 5)
        is_beside = width - left >= _NARROWEST_PREVIEW and room >= _FEWEST_PREVIEW_LINES
        lines = self._title_and_rows(rows, left if agent and is_beside else width, room)
        self._has_preview = is_beside or room - len(lines) >= _FEWEST_PREVIEW_LINES
        if not (agent and self._has_preview):
            self.preview.stop()
            return stacked(lines, bottom, height)
        heading = span(panel.name_of(agent), STRONG) + span(f"  {agent.kind} ", FAINT)
        if is_beside:
            preview = [clipped(heading, width - left - 3, self.glyphs.ellipsis)]
            preview += self._preview_lines(agent, width - left - 3, room - 1)
            lines = side_by_side(lines, left, indented(preview), room, self.glyphs)
        else:
            rule = span(f" {self.glyphs.rule * 2} ", FAINT) + heading
            lines.append(clipped(rule + span(self.glyphs.rule * width, FAINT), width - 1))
            lines += indented(self._preview_lines(agent, width - 2, room - len(lines)))
        return stacked(lines, bottom, height)

    def _preview_lines(self, agent: Agent, width: int, height: int) -> list[Line]:
        if agent.needs_user or not has_session(agent):
            return self.preview.pane(agent, width, height)
        self.preview.stop()
        if self._has_painted:
            return _summary(self.panel, agent).brief(width, height)
        # The rows are painted first, since the last message's Markdown parser is slow to load.
        self.set_timer(_FIRST_FRAME_SECONDS, self._after_first_frame)
        return []

    def _after_first_frame(self) -> None:
        self._has_painted = True
        self.panel.repaint()

    def _title_and_rows(self, board: BoardRows, width: int, height: int) -> list[Line]:
        panel, room = self.panel, max(height - 1, 1)
        rows = board.lines(self.scroller.cursor, width, room)
        shown = self.scroller.scroll(len(rows), room, lambda at: len(rows[at]))
        self._rows_width, self.page_rows = width, max(len(shown), 1)
        where = span(self.scroller.extent, FAINT) if width >= 40 else ()
        title = board_title(panel.view.board, "demo" * panel.opening.is_demo, self.glyphs)
        body = [line for at in shown for line in rows[at]]
        nobody = "No agent matches" if panel.view.board else _NOBODY
        body = body or indented(wrapped(nobody, width - 2, FAINT))
        return [spread(title, where, width - 1, self.glyphs.ellipsis), *body]

    def _hints(self) -> list[Hint]:
        wanted = ["close all agents"] if self.search.query else []
        wanted += ["respond", "diff", "message", "open", "preview", "go_to_pane"]
        if not (self.search.query or self.panel.opening.on_board):
            wanted.insert(4, "close")
        return self.hints([*wanted, "find", "history", "help", "quit"])

    def _place_cursor(self) -> None:
        """Moves the cursor to the next waiting agent after an answer, or to a newly waiting one."""
        agents = [each.agent for each in self._agents]
        waits = [(each.id, each.since) for each in agents if each.needs_user]
        ids = [each.id for each in agents]
        is_busy = self.panel.follower.clock.now() < self._busy_until
        is_on_a_prompt = self._wait_at_cursor in waits
        was_answered = self._wait_at_cursor is not None and not is_on_a_prompt
        new = [each for each in waits if each not in self._known_waits]
        if waits and was_answered:
            self._chosen_id = waits[0][0]
        elif new and not (is_on_a_prompt or is_busy):
            self._chosen_id = new[0][0]
        elif is_on_a_prompt:
            self._chosen_id = self._agent_id
        if not is_busy:
            self._known_waits = set(waits)
        wanted = [ids.index(each) for each in (self._chosen_id, self._agent_id) if each in ids]
        self._set_cursor(wanted[0] if wanted else self.scroller.cursor or 0)
        self._chosen_id = self._chosen_id or self._agent_id

    def _set_cursor(self, position: int) -> None:
        agents = self._agents
        self.scroller.count = len(agents)
        self.scroller.select(position)
        agent = agents[self.scroller.cursor or 0].agent if agents else None
        self._agent_id = agent.id if agent else None
        self._wait_at_cursor = (agent.id, agent.since) if agent and agent.needs_user else None

    def _note_user_is_busy(self) -> None:
        """Stops the cursor's jumps: to new prompts for a while, and to current ones for good."""
        self._chosen_id = None
        self._busy_until = self.panel.follower.clock.now() + _BUSY_SECONDS
        self._known_waits = {(a.id, a.since) for a, *_ in self.panel.view.board if a.needs_user}

    def why_unmet(self, need: Need) -> str | None:
        if need is Need.TASKS and not self.panel.view.board:
            return "No agent is running"
        if need in (Need.ROW, Need.PANE, Need.AGENT, Need.SESSION) and not self.agent:
            return "No agent matches" if self.panel.view.board else "No agent is running"
        if need is Need.ROW and self.agent and not has_session(self.agent):
            how = self.panel.keymap.offer(": {} goes to it", "go_to_pane")
            return f"It has no session yet{how}"
        return super().why_unmet(need)

    query_changed = _note_user_is_busy

    def move(self, step: int) -> None:
        self._note_user_is_busy()
        self._set_cursor((self.scroller.cursor or 0) + step)
        agent = self.agent
        self.panel.follower.look_at(agent if self._has_preview and agent and agent.unseen else None)

    async def click(self, x: int, y: int) -> None:
        if (position := self.scroller.row_at(y - 1)) is not None and x < self._rows_width:
            step = position - (self.scroller.cursor or 0)
            self.move(step)
            if not step:
                await self.do_open()

    async def do_open(self) -> None:
        if (agent := self.agent) and has_session(agent):
            self.panel.follower.look_at(agent)
            await self._visit(agent)

    def do_board(self) -> None:
        if not self.panel.opening.on_board:
            self.panel.follower.look_at(None)
            self.close()

    do_leave = do_board


class AgentPage(Sheet):
    """What an agent or one of its turns said and did, and the pane of an agent that is at work.

    It follows a turn that goes on. A pane is shown from its end, until the user scrolls up.
    """

    scope = Scope.PREVIEW
    hold = "a preview is open"
    shows_all_agents = True

    def __init__(self, about: Page, turn: int | None = None, *, at_end: bool = False) -> None:
        """Shows the agent of the page `about`, or if it has none, the session of its list."""
        hinted = "respond", "diff", "message", "go_to_pane"
        super().__init__(about.panel, "The last session", hinted)
        self.preview: Preview = Preview(self.panel)
        self._agent_id = about.agent.id if about.agent else None
        self._session = None if about.agent and turn is None else self.panel.view.session
        self._turn, self.scroller.follows_end, self._was_prompt = turn, at_end, False

    @property
    def agent(self) -> Agent | None:
        return self.agent_with_id(self._agent_id)

    def subject(self) -> Subject | None:
        if (session := self._session) is None:
            return None
        work = session.evidence if self._turn is None else session.of_turn(self._turn)
        return Subject(self.heading, work)

    def body(self, width: int, height: int) -> list[Line]:
        agent, scroller = self.agent, self.scroller
        self._update(agent)
        is_live = self._turn is None and agent and agent.state not in ("idle", "gone")
        live = agent if is_live else None
        # One row counts the lines that are left out, so a step of `height` would skip a line.
        self.page_rows = max(height - 1, 1)
        is_prompt = bool(live and (live.needs_user or not has_session(live)))
        # A new prompt stands at the pane's end, and must be on screen to count as seen.
        scroller.follows_end |= is_prompt and not self._was_prompt
        self._was_prompt = is_prompt
        if live and is_prompt:
            return indented(self.preview.pane(live, width - 2, height, scroller))
        lines = self._details(agent, width)
        if not live:
            self.preview.stop()
        pane = self.preview.whole_pane(live, width - 2, height) if live else []
        if self.preview.shown_screen:
            lines += [span(f" {self.glyphs.rule * (width - 2)}", FAINT), *indented(pane)]
            scroller.top = len(lines) if scroller.follows_end else scroller.top
        return [lines[at] for at in scroller.scroll(len(lines), height)]

    def _update(self, agent: Agent | None) -> None:
        """Updates the session and the heading. A turn's page never moves to another session."""
        newest, before = self.panel.view.session, self._session
        if self._turn is not None:
            self.heading = f"Turn {self._turn + 1}"
            is_same = newest and before and newest.session_id == before.session_id
            self._session = newest if newest and is_same and newest.turns[self._turn :] else before
        elif agent:
            self.heading = self.panel.name_of(agent)
            self._session = self.panel.view.work.get(agent.id, before)

    def _details(self, agent: Agent | None, width: int) -> list[Line]:
        context, session = self.panel.context, self._session
        if session and self._turn is not None:
            return turn_details(session, self._turn, width, context)
        ended = [] if agent or not self._agent_id else [span(" This agent has ended", FAINT)]
        return ended + _summary(self.panel, agent)._replace(session=session).full(width)

    do_preview = do_last_message = Sheet.do_close
