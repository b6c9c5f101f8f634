"""The board of every agent. The cursor stays on its agent as rows move."""

from collections.abc import Awaitable, Callable

from taskpanel.agents.model import Agent
from taskpanel.layout.board import board_rows, board_title
from taskpanel.layout.chrome import extent, foot
from taskpanel.layout.line import Line, indented, span, spread, wrapped
from taskpanel.layout.styles import FAINT
from taskpanel.settings.keys import Need, Scope
from taskpanel.ui import wording
from taskpanel.ui.page import Page, stacked
from taskpanel.ui.panel import Panel

_NOBODY = "An agent shows here as soon as it starts, in any folder."


class BoardPage(Page):
    scope = Scope.BOARD
    hold = "the board is open"
    shows_all_agents = True

    def __init__(self, panel: Panel, visit: Callable[[Agent], Awaitable[object]]) -> None:
        super().__init__(panel)
        self._visit = visit
        self._agent_id: str | None = None
        self._cursor = self._top = 0
        self._row_of_line: list[int] = []

    @property
    def agent(self) -> Agent | None:
        agents = self.panel.view.agents
        return agents[self._cursor].agent if self._cursor < len(agents) else None

    def draw(self, width: int, height: int) -> list[Line]:
        panel, agents = self.panel, self.panel.view.agents
        if not panel.view.snapshot.loaded and not agents:
            return []
        ids = [each.agent.id for each in agents]
        self._rest_at(ids.index(self._agent_id) if self._agent_id in ids else self._cursor)
        leaving = [] if panel.opening.on_board else ["close"]
        hints = self.hints(["open", "go_to_pane", *leaving, "help", "quit"])
        notices = [*panel.passing_notices, *wording.general_notices(panel)]
        bottom = foot(notices, hints, width, height, self.glyphs)
        room = max(height - 1 - len(bottom), 1)
        rows = board_rows(agents, self._cursor, width, room, panel.context)
        shown = self._in_sight(list(map(len, rows)), room)
        self._row_of_line = [at for at in shown for _ in rows[at]]
        self.page_rows = max(len(shown), 1)
        where = extent(self._top, len(shown), len(rows)) if len(shown) < len(rows) else ""
        title = board_title(agents, panel.opening.label, self.glyphs)
        top = spread(title, span(where * (width >= 40), FAINT), width - 1, self.glyphs.ellipsis)
        body = [line for at in shown for line in rows[at]]
        body = body or indented(wrapped(_NOBODY, width - 2, FAINT))
        return stacked([top, *body], bottom, height)

    def why_unmet(self, need: Need) -> str | None:
        if need in (Need.ROW, Need.PANE) and not self.agent:
            return "No agent is running"
        return super().why_unmet(need)

    def move(self, step: int) -> None:
        self._rest_at(self._cursor + step)

    async def click(self, x: int, y: int) -> None:
        if 0 < y <= len(self._row_of_line):
            was_current = self._row_of_line[y - 1] == self._cursor
            self._rest_at(self._row_of_line[y - 1])
            if was_current:
                await self.do_open()

    async def do_open(self) -> None:
        if agent := self.agent:
            await self._visit(agent)

    def do_close(self) -> None:
        if not self.panel.opening.on_board:
            self.close()

    def do_board(self) -> None:
        self.do_close()

    def _rest_at(self, position: int) -> None:
        self._cursor = max(min(position, len(self.panel.view.agents) - 1), 0)
        self._agent_id = self.agent.id if self.agent else None

    def _in_sight(self, sizes: list[int], room: int) -> range:
        """The rows to show, scrolled as little as keeps the cursor's whole."""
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
