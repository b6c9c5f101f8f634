"""Draws the header, the notices and the key hints that surround a page."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rich.style import Style

from taskpanel.agents.model import chosen_name
from taskpanel.layout.glyphs import Glyphs
from taskpanel.layout.line import Line, cells, clipped, gap, joined, span, spread, wrapped
from taskpanel.layout.styles import FAINT, GOOD, LOUD, PLAIN, STRONG, WARNING
from taskpanel.ledger.finding import is_generated

HINTS_FROM_WIDTH = 32
HINTS_FROM_HEIGHT = 7
_MIN_NAME_CELLS = 9
_SHORTEST_BAR = 4

Hint = tuple[str, str]


class Notice(NamedTuple):
    text: str
    style: Style = WARNING


def shown_title(title: str, project: Path | None) -> str:
    """Returns the title, or the project's name if a tool made the title up, as with `docs-68`."""
    if is_generated(title):
        return project.name if project else f"session {title.removeprefix('session-')[:8]}"
    return chosen_name(title, project) or project.name if project else title


def place_of(title: str, project: Path | None, branch: str | None, glyphs: Glyphs) -> str:
    """Joins the project's name and the branch. The name is left out if the title begins with it."""
    name = project.name if project else ""
    return glyphs.joined("" if f"{title}-".startswith(f"{name}-") else name, branch)


def progress_bar(done: int, total: int, width: int, glyphs: Glyphs) -> Line:
    """Draws a bar that is not empty once a task is done, and not full until all are."""
    filled = max(done * width // total, 1) if done else 0
    return span(glyphs.filled * filled, GOOD) + span(glyphs.rule * (width - filled), FAINT)


def header(
    names: Sequence[str],
    tag: str,
    done: int,
    total: int,
    width: int,
    glyphs: Glyphs,
    waiting: str = "",
    failure: Line = (),
) -> Line:
    """Draws the header, with as many of `names` as fit.

    `tag` is a caveat such as "not live", and `waiting` names other agents that need the user. In a
    narrow pane, the bar and most of the name are dropped before these two.
    """
    note = span(f" {tag}" if tag else "", WARNING)
    right = joined(span(waiting, LOUD), failure, span(f"{done}/{total}" if total else ""))
    room = width - 3 - cells(right) - cells(note)
    titles = [span(glyphs.joined(*names[:count]), STRONG) for count in range(len(names), 0, -1)]
    fitting = [each for each in titles if cells(each) <= room - (_SHORTEST_BAR + 1) * bool(total)]
    title = (fitting or titles[-1:])[0]
    keeps = cells(title) if fitting else min(cells(title), _MIN_NAME_CELLS + width // 8)
    bar = min(width // 3, 30, room - keeps - 1)
    if total and bar >= _SHORTEST_BAR:
        right += gap(1) + progress_bar(done, total, bar, glyphs)
        room -= bar + 1
    left = gap(1) + clipped(title, max(room, _MIN_NAME_CELLS), glyphs.ellipsis) + note
    return spread(left, right, width - 1, glyphs.ellipsis)


def hint_line(hints: Sequence[Hint], width: int) -> Line:
    """Draws as many hints as fit, from the first on. The last two are always kept."""
    parts = [gap(1) + span(key, PLAIN) + span(f" {what} ", FAINT) for key, what in hints]
    while len(parts) > 2 and sum(map(cells, parts)) > width + 1:
        del parts[-3]
    return clipped(sum(parts, ()), width)


def hint_at(line: Line, x: int) -> Hint | None:
    """Returns the hint that is at this column of a line from `hint_line`."""
    for start in range(0, len(line) - 2, 3):
        if x < cells(line[: start + 3]):
            return line[start + 1].text, line[start + 2].text.strip()
    return None


def notice_lines(notices: Sequence[Notice], width: int, most: int, glyphs: Glyphs) -> list[Line]:
    """Draws each notice on one of `most` lines. A long one wraps if there are lines to spare."""
    notices = notices[:most]
    spare = most - len(notices)
    lines: list[Line] = []
    for text, style in notices:
        whole = wrapped(text, width - 2, style)
        count = min(len(whole), 1 + spare)
        spare -= count - 1
        rest = sum((line + gap(1) for line in whole[count - 1 :]), ())[:-1]
        lines += [*whole[: count - 1], clipped(rest, width - 2, glyphs.ellipsis)]
    return [clipped(gap(1) + line, width) for line in lines]


def foot(
    notices: Sequence[Notice], hints: Sequence[Hint], width: int, height: int, glyphs: Glyphs
) -> list[Line]:
    """Draws the notices, and the key hints if room is left, in less than half of `height`."""
    most = max((height - 1) // 2, 1) if height > 2 else 0
    lines = notice_lines(notices, width, most, glyphs)
    if width >= HINTS_FROM_WIDTH and height >= HINTS_FROM_HEIGHT and len(lines) < most:
        lines.append(hint_line(hints, width))
    return lines


def extent(top: int, shown: int, count: int) -> str:
    return f"{top + 1}-{top + shown} of {count}"
