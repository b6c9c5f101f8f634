"""The preview of one agent in the whole pane, where it scrolls."""

from taskpanel.agents.model import Agent
from taskpanel.layout.chrome import foot
from taskpanel.layout.line import Line, clipped, gap, indented, span
from taskpanel.layout.preview import first_lines
from taskpanel.layout.styles import FAINT, STRONG
from taskpanel.settings.keys import Scope
from taskpanel.ui.page import Page, stacked
from taskpanel.ui.panel import Panel
from taskpanel.ui.preview import Preview

_UNLIMITED = 10_000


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
        bottom = foot(self.panel.passing_notices, hints, width, height, self.glyphs)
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
