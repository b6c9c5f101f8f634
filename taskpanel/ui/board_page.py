"""The board of every agent, with a preview of the one that the cursor is on."""

import math
from collections.abc import Awaitable, Callable

from taskpanel.agents.model import Agent, AgentProgress
from taskpanel.layout.board import board_rows, board_title, matches
from taskpanel.layout.chrome import Hint, Notice, extent, foot
from taskpanel.layout.line import Line, clipped, fitted, gap, indented, span, spread, wrapped
from taskpanel.layout.styles import ACCENT, FAINT, STRONG
from taskpanel.settings.keys import Need, Scope
from taskpanel.ui import wording
from taskpanel.ui.page import Page, stacked
from taskpanel.ui.panel import Panel
from taskpanel.ui.preview import Preview
from taskpanel.ui.search_field import SearchField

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
        self._cursor = self._top = 0
        self._query = ""
        self._search_field: SearchField | None = None
        self._known_waits: set[_Wait] = set()
        self._wait_at_cursor: _Wait | None = None
        self._busy_until = -math.inf
        self._row_of_line: list[int] = []
        self._rows_width = 0
        self._has_preview = self._has_painted = False

    @property
    def _agents(self) -> list[AgentProgress]:
        return [
            each for each in self.panel.view.board if not self._query or matches(each, self._query)
        ]

    @property
    def agent(self) -> Agent | None:
        """The agent that the cursor was last drawn on, so that a key never acts on another."""
        return self.agent_with_id(self._agent_id)

    def draw(self, width: int, height: int) -> list[Line]:
        panel = self.panel
        if not panel.view.snapshot.loaded and not panel.view.board:
            return []
        self._place_cursor()
        bottom = self._foot(width, height)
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
        failures = {key: session.evidence.failed for key, session in panel.view.work.items()}
        rows = board_rows(self._agents, self._cursor, width, room, panel.context, failures)
        shown = self._in_sight(list(map(len, rows)), room)
        self._row_of_line = [at for at in shown for _ in rows[at]]
        self._rows_width, self.page_rows = width, max(len(shown), 1)
        is_cut = len(shown) < len(rows) and width >= 40
        where = span(extent(self._top, len(shown), len(rows)), FAINT) if is_cut else ()
        title = board_title(panel.view.board, panel.opening.label, self.glyphs)
        body = [line for at in shown for line in rows[at]]
        nobody = "No agent matches" if panel.view.board else _NOBODY
        body = body or indented(wrapped(nobody, width - 2, FAINT))
        return [spread(title, where, width - 1, self.glyphs.ellipsis), *body]

    def _foot(self, width: int, height: int) -> list[Line]:
        notices = [*self.panel.passing_notices, *wording.general_notices(self.panel)]
        if self._search_field is not None:
            notices.insert(0, Notice("/", ACCENT))
        elif self._query:
            notices.insert(0, Notice(f"/{self._query}", ACCENT))
        lines = foot(notices, self._hints(), width, height, self.glyphs)
        if self._search_field is not None:
            self._search_field.place(2, height - len(lines), width - 2)
        return lines

    def _hints(self) -> list[Hint]:
        if self._search_field is not None:
            return [(self.glyphs.enter, "done"), ("esc", "cancel")]
        wanted = ["close all agents"] if self._query else []
        wanted += ["respond", "message", "open", "go_to_pane", "preview", "diff"]
        if not (self._query or self.panel.opening.on_board):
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
        self._rest_at(ids.index(self._agent_id) if self._agent_id in ids else self._cursor)

    def _rest_at(self, position: int) -> None:
        agents = self._agents
        self._cursor = max(min(position, len(agents) - 1), 0)
        agent = agents[self._cursor].agent if agents else None
        self._agent_id = agent.id if agent else None
        self._wait_at_cursor = (agent.id, agent.since) if agent and agent.needs_user else None

    def _in_sight(self, sizes: list[int], room: int) -> range:
        """Returns the rows to show. It scrolls as little as keeps the cursor's row whole."""
        top = min(self._top, self._cursor)
        while top < self._cursor and sum(sizes[top : self._cursor + 1]) > room:
            top += 1
        while top and sum(sizes[top - 1 :]) <= room:
            top -= 1
        end, used = top, 0
        while end < len(sizes) and used < room:
            end, used = end + 1, used + sizes[end]
        self._top = top
        return range(top, end)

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

    async def type_key(self, key: str, text: str) -> bool:
        field = self._search_field
        if field is None or key in ("up", "down"):
            return False
        self._note_user_is_busy()
        if key not in ("enter", "escape"):
            await field.take_key(key, text)
        self._query = "" if key == "escape" else field.value
        if key in ("enter", "escape"):
            self._search_field = None
            await field.remove()
        return True

    def move(self, step: int) -> None:
        self._note_user_is_busy()
        self._rest_at(self._cursor + step)
        agent = self.agent
        self.panel.follower.look_at(agent if self._has_preview and agent and agent.unseen else None)

    async def click(self, x: int, y: int) -> None:
        if 0 < y <= len(self._row_of_line) and x < self._rows_width:
            step = self._row_of_line[y - 1] - self._cursor
            self.move(step)
            if not step:
                await self.do_open()

    async def do_open(self) -> None:
        if agent := self.agent:
            self.panel.follower.look_at(agent)
            await self._visit(agent)

    async def do_find(self) -> None:
        field = self._search_field = SearchField(self._query)
        self.panel.repaint()
        await self.mount(field)
        self.set_focus(field, scroll_visible=False)

    def do_close(self) -> None:
        if self._query:
            self._query = ""
        else:
            self.do_board()

    def do_board(self) -> None:
        if not self.panel.opening.on_board:
            self.panel.follower.look_at(None)
            self.close()
