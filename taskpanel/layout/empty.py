"""The empty screen: what the panel waits on, and the likely reasons that nothing comes."""

from collections.abc import Mapping, Sequence

from taskpanel.layout.glyphs import Glyphs
from taskpanel.layout.line import Line, cells, clipped, indented, span, wrapped
from taskpanel.layout.styles import ACCENT, FAINT, GOOD, PLAIN, WARNING


def empty_lines(
    *,
    finished: str,
    awaited: str,
    folder: str,
    others: Sequence[str],
    switches: Mapping[str, str],
    width: int,
    height: int,
    glyphs: Glyphs,
) -> list[Line]:
    """`finished` is the line on the run before, and `others` the lines on similar names.

    `switches` has, by a tool's name, the setting without which it keeps no plan.
    """
    room = width - 1
    done = [clipped(span(finished, GOOD), room - 1, glyphs.ellipsis)] if finished else []
    similar = [line for text in others for line in wrapped(text, room, WARNING)]
    where = wrapped(f"Waiting for {awaited} in", room) + wrapped(folder, room, FAINT)
    needs = [
        wrapped(f"{tool} needs", room, FAINT) + wrapped(switch, room, ACCENT)
        for tool, switch in switches.items()
    ]
    why = [span("No tasks coming?", FAINT), *(line for n in needs for line in n)] if needs else []
    spaced = [line for part in (done, where, similar, why) if part for line in ((), *part)]
    for lines in (spaced, done + where + similar + why):
        if len(lines) <= height:
            return indented(lines)
    brief = span("Waiting on ", PLAIN)
    brief += _tail(folder, room - cells(brief), glyphs)
    tight = [*done, brief, *(clipped(span(o, WARNING), room, glyphs.ellipsis) for o in others)]
    for at, lines in enumerate(needs):
        if len(tight) + len(lines) <= height:
            tight += lines
        elif not at:
            tight += lines[1:]
    return indented(tight)[:height]


def _tail(path: str, width: int, glyphs: Glyphs) -> Line:
    """A path says most at its end."""
    line, keep = span(path, FAINT), width
    while cells(line) > width and keep > 0:
        line = span(glyphs.ellipsis + path[-keep:], FAINT)
        keep -= 1
    return line
