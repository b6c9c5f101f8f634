"""Builds lines of styled text, measured and cut in terminal cells. No markup is ever parsed."""

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from rich.text import Text

from taskpanel.layout.styles import PLAIN
from taskpanel.text import clean, clean_block

Line = tuple[Segment, ...]

# No pane is this wide, so longer text is cut before it is measured.
_LONGEST = 1000
_MEASURER = Console(width=80, color_system=None)


def span(text: str, style: Style = PLAIN) -> Line:
    text = clean(text[:_LONGEST])
    return (Segment(text, style),) if text else ()


def gap(count: int) -> Line:
    return (Segment(" " * count, PLAIN),) if count > 0 else ()


def joined(*parts: Line, by: int = 1) -> Line:
    """Joins the parts that are not empty, with `by` spaces between them."""
    return sum((gap(by) + part for part in parts if part), ())[1:]


def cells(line: Line) -> int:
    return sum([len(text) if text.isascii() else cell_len(text) for text, _, _ in line])


def clipped(line: Line, width: int, ellipsis: str = "") -> Line:
    if cells(line) <= width:
        return line
    ellipsis = ellipsis if width > len(ellipsis) else ""
    room = max(width - len(ellipsis), 0)
    kept: Line = ()
    for segment in line:
        size = cell_len(segment.text)
        if size > room:
            style = segment.style or PLAIN
            head = set_cell_size(segment.text, room).rstrip(" ")
            return kept + span(head, style) + span(ellipsis, style)
        kept += (segment,)
        room -= size
    return kept


def fitted(line: Line, width: int, ellipsis: str = "") -> Line:
    """Cuts or pads the line to exactly `width` cells."""
    line = clipped(line, width, ellipsis)
    return line + gap(width - cells(line))


def spread(left: Line, right: Line, width: int, ellipsis: str) -> Line:
    """Puts `right` against the right edge, and cuts `left` if both do not fit."""
    if not right:
        return clipped(left, width, ellipsis)
    return clipped(fitted(left, width - cells(right) - 1, ellipsis) + gap(1) + right, width)


def wrapped(text: str, width: int, style: Style = PLAIN) -> list[Line]:
    width = max(width, 2)
    lines = Text(clean_block(text)).wrap(_MEASURER, width)
    return [clipped(span(line.plain.rstrip(), style), width) for line in lines]


def indented(lines: list[Line], count: int = 1) -> list[Line]:
    return [gap(count) + line for line in lines]


def plain(line: Line) -> str:
    return "".join(segment.text for segment in line)
