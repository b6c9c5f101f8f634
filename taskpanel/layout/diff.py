"""Draws the parts of a review: a diff's lines, its headings and its list of files."""

import posixpath

from rich.cells import cell_len, chop_cells
from rich.style import Style

from taskpanel.layout.glyphs import Glyphs
from taskpanel.layout.line import Line, cells, clipped, gap, span, spread, wrapped
from taskpanel.layout.styles import ACCENT, FAINT, GOOD, PLAIN, STRONG, WARNING
from taskpanel.text import clean
from taskpanel.work.review import DiffLine, FileDiff

SIGN_STYLES = {"+": GOOD, "-": Style(color="red"), "@": ACCENT, "\\": FAINT}
_FOUND = Style(reverse=True)
_LONGEST_LINE = 1000


def counts_words(added: int, removed: int, glyphs: Glyphs) -> str:
    return f"+{added} {glyphs.minus}{removed}" if added or removed else ""


def _path(name: str, width: int, style: Style, glyphs: Glyphs) -> Line:
    """Draws a path. If it is too long, its folders are cut from the left."""
    name = clean(name)
    if cell_len(name) > width:
        room = max(width - len(glyphs.ellipsis), len(posixpath.basename(name)))
        name = glyphs.ellipsis * (room < len(name)) + name[-room:]
    return clipped(span(name, style), width, glyphs.ellipsis)


def file_row(file: FileDiff, is_current: bool, width: int, glyphs: Glyphs) -> Line:
    """Draws a row of the list of files. A `!` stands for a file that another agent has changed."""
    right = span("! " * bool(file.sharers), WARNING) + span(
        counts_words(*file.counts, glyphs), FAINT
    )
    style = STRONG if is_current else PLAIN
    return spread(_path(file.name, width - cells(right) - 1, style, glyphs), right, width, "")


def file_heading(file: FileDiff, order: str, width: int, glyphs: Glyphs) -> list[Line]:
    """Draws a file's name, its counts and `order`, with its remarks beside or else under it."""
    facts = counts_words(*file.counts, glyphs) + order
    name = _path(file.name, width - len(facts) - 1, STRONG, glyphs)
    remarks, style = file.all_remarks, WARNING if file.sharers else FAINT
    if cells(name) + cell_len(remarks) + len(facts) + 3 <= width:
        name, remarks = name + gap(2) + span(remarks, style), ""
    first = spread(name, span(facts, FAINT), width, glyphs.ellipsis)
    return [first, *(wrapped(remarks, width, style) if remarks else ())]


def code_lines(line: DiffLine, digits: int, width: int, query: str, glyphs: Glyphs) -> list[Line]:
    """Draws a line of a diff after its number. It wraps, and what matches `query` stands out."""
    if line.sign == "@":
        return [clipped(gap(digits - 1) + span(f"{glyphs.ellipsis} {line.text}", FAINT), width)]
    style = SIGN_STYLES.get(line.sign, PLAIN)
    text = clean(line.text[:_LONGEST_LINE].expandtabs(4)).rstrip()
    text += glyphs.ellipsis * (len(line.text) > _LONGEST_LINE)
    start = text.lower().find(query.lower()) if query else -1
    end = start + len(query) if start >= 0 else -1
    lead = span(f"{line.number or '':>{digits}} ", FAINT) + span(line.sign, style)
    lines: list[Line] = []
    for part in chop_cells(text, max(width - digits - 2, 2)) or [""]:
        before, after = max(start, 0), max(end, 0)
        found = span(part[before:after], style + _FOUND)
        lines.append(lead + span(part[:before], style) + found + span(part[after:], style))
        lead, start, end = gap(digits + 2), start - len(part), end - len(part)
    return lines


def comment_lines(words: str, digits: int, width: int, glyphs: Glyphs) -> list[Line]:
    bar = gap(digits) + span(f"{glyphs.upright} ", ACCENT)
    return [bar + each for each in wrapped(words, width - digits - 2, ACCENT)]
