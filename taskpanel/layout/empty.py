"""Draws the screen of a list with no tasks: what the panel waits for, and why none may come."""

from collections.abc import Sequence

from taskpanel.layout.glyphs import Glyphs
from taskpanel.layout.line import Line, cells, clipped, indented, span, wrapped
from taskpanel.layout.styles import FAINT, PLAIN, WARNING


def empty_lines(
    *,
    finished: Line,
    awaited: str,
    folder: str,
    others: Sequence[str],
    advice: Line,
    width: int,
    height: int,
    glyphs: Glyphs,
) -> list[Line]:
    """Draw the screen of a list with no tasks, in the fullest form that fits.

    It says that we wait for `awaited` in `folder`. `finished` sums up the last run, `others` are
    warnings such as similar list names, and `advice` comes last.
    """
    room = width - 1
    done, why = [finished] if finished else [], [advice] if advice else []
    similar = [line for text in others for line in wrapped(text, room, WARNING)]
    where = wrapped(f"Waiting for {awaited} in", room) + wrapped(folder, room, FAINT)
    spaced = [line for part in (done, where, similar, why) if part for line in ((), *part)]
    for lines in (spaced, done + where + similar + why):
        if len(lines) <= height:
            return indented(lines)
    brief = span("Waiting on ", PLAIN)
    brief += _tail(folder, room - cells(brief), glyphs)
    tight = [*done, brief, *(clipped(span(o, WARNING), room, glyphs.ellipsis) for o in others)]
    return indented([*tight, *why])[:height]


def advice_line(switches: Sequence[str], width: int) -> Line:
    """Returns a dim hint on how to make an agent keep a list, or an empty line if none fits.

    `switches` are the agents' own settings that turn their lists on.
    """
    if not switches:
        return ()
    named = [f"No list? It needs {switches[0]}"]
    # Only a variable's name says by itself what it is needed for.
    if " " not in switches[0]:
        named.append(f"Needs {switches[0]}")
    wordings = [*(named if len(switches) == 1 else []), "No list? Run taskpanel doctor"]
    return span(next((each for each in wordings if len(each) < width), ""), FAINT)


def _tail(path: str, width: int, glyphs: Glyphs) -> Line:
    """Shortens a path from its start, since its end says most."""
    line, keep = span(path, FAINT), width
    while cells(line) > width and keep > 0:
        line = span(glyphs.ellipsis + path[-keep:], FAINT)
        keep -= 1
    return line
