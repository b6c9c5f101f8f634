"""The empty screen: what the panel waits on, and the likely reasons that nothing comes."""

from collections.abc import Sequence

from taskpanel.layout.glyphs import Glyphs
from taskpanel.layout.line import Line, cells, clipped, indented, span, wrapped
from taskpanel.layout.styles import ACCENT, FAINT, GOOD, PLAIN, WARNING

TODO_TOOLS = "CLAUDE_CODE_ENABLE_TODO_TOOLS=1"


def waiting_lines(
    *,
    finished: str,
    awaited: str,
    folder: str,
    others: Sequence[str],
    width: int,
    height: int,
    glyphs: Glyphs,
) -> list[Line]:
    """`finished` is the line on the run before, and `others` the lines on similar names."""
    room = width - 1
    done = [clipped(span(finished, GOOD), room - 1, glyphs.ellipsis)] if finished else []
    similar = [line for text in others for line in wrapped(text, room, WARNING)]
    # An agent that has just finished a list has the task tools already.
    variable = [] if finished else wrapped(TODO_TOOLS, room, ACCENT)
    where = wrapped(f"Waiting for {awaited} in", room) + wrapped(folder, room, FAINT)
    why = variable and wrapped("No tasks coming? Start the agent with", room, FAINT) + variable
    spaced = [line for part in (done, where, similar, why) if part for line in ((), *part)]
    for lines in (spaced, done + where + similar + why):
        if len(lines) <= height:
            return indented(lines)
    brief = span("Waiting on ", PLAIN)
    brief += _tail(folder, room - cells(brief), glyphs)
    tight = (
        done + [brief] + [clipped(span(each, WARNING), room, glyphs.ellipsis) for each in others]
    )
    if variable and len(tight) + len(variable) < height:
        tight.append(span("The agent needs", FAINT))
    return indented(tight + variable)[:height]


def _tail(path: str, width: int, glyphs: Glyphs) -> Line:
    """A path says most at its end."""
    line, keep = span(path, FAINT), width
    while cells(line) > width and keep > 0:
        line = span(glyphs.ellipsis + path[-keep:], FAINT)
        keep -= 1
    return line
