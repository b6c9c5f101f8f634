"""An agent's list, opened from the board."""

from taskpanel.agents.choice import Reached
from taskpanel.agents.model import Agent
from taskpanel.layout.line import Line
from taskpanel.ui.list_page import ListPage
from taskpanel.ui.panel import Panel


class VisitPage(ListPage):
    """When it closes, the panel returns to the list that it had."""

    own_hints = ("close board",)

    def __init__(self, panel: Panel, agent: Agent) -> None:
        super().__init__(panel)
        before = panel.view.choice
        is_picked = before.reached is Reached.BROWSED and not panel.opening.on_board
        self._returns_to = before.ref if is_picked else None
        self._stale = None if agent in before.agents else before
        panel.follower.browse_agent(agent)

    def draw(self, width: int, height: int) -> list[Line]:
        return [] if self.panel.view.choice is self._stale else super().draw(width, height)

    def clear(self) -> None:
        self.panel.follower.browse(self._returns_to)
        self.close()

    def do_board(self) -> None:
        self.clear()

    def do_back(self) -> None:
        self.clear()
