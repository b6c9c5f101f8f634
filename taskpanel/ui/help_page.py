"""The help page. It shows the current notices in full, and then the keys by group."""

from rich.style import Style

from taskpanel.layout.line import Line, gap, indented, span, wrapped
from taskpanel.layout.styles import FAINT, PLAIN, STRONG
from taskpanel.settings.keys import GROUPS, Action
from taskpanel.ui import wording
from taskpanel.ui.menu import Sheet
from taskpanel.ui.page import Page

_KEY_CELLS = 8


class HelpPage(Sheet):
    def __init__(self, about: Page, actions: list[Action]) -> None:
        super().__init__(about.panel, "Keys", ["down scroll"])
        self._about, self._actions = about, {action.name: action for action in actions}

    def count(self, width: int) -> int:
        return len(self._lines(width))

    def rows(self, start: int, count: int, width: int) -> list[Line]:
        return self._lines(width)[start : start + count]

    def do_help(self) -> None:
        self.close()

    def _lines(self, width: int) -> list[Line]:
        room = width - 2
        notices = wording.notices(self.panel)
        lines = [line for text, style in notices for line in wrapped(text, room, style)]
        for heading, group in GROUPS.items():
            if actions := [self._actions[a.name] for a in group if a.name in self._actions]:
                lines += [(), span(heading, STRONG), *self._group(actions, room)]
        lines += [(), *wrapped(self._legend(), room)]
        return indented(lines if notices else lines[1:])

    def _group(self, actions: list[Action], room: int) -> list[Line]:
        """List the usable actions first, and then the others under the reason that stops them."""
        by_reason: dict[str | None, list[Action]] = {None: []}
        for action in actions:
            by_reason.setdefault(self._about.why_not(action), []).append(action)
        lines: list[Line] = []
        for reason, alike in by_reason.items():
            if reason:
                lines += wrapped(f"{reason}:", room, FAINT)
            for action in alike:
                lines += self._entry(action, room, FAINT if reason else PLAIN)
        return lines

    def _entry(self, action: Action, room: int, style: Style) -> list[Line]:
        keys = " ".join(self.panel.keymap.labels(action.name))
        lead = span(f"{keys} ".ljust(_KEY_CELLS), STRONG if style is PLAIN else style)
        indent = max(_KEY_CELLS, len(keys) + 1)
        lines = wrapped(action.help, room - indent, style)
        return [(gap(indent) if at else lead) + line for at, line in enumerate(lines)]

    def _legend(self) -> str:
        marks = self.glyphs
        return (
            f"{marks.calling} needs you, {marks.live} unseen result, {marks.failed} failed check,"
            f" {marks.dot} idle, {marks.running} started but not seen to move,"
            f" {marks.ready} ready, {marks.blocked} blocked, {marks.done} done, ! agent gone."
            " An age such as 5m+ means that the start was not seen."
        )
