"""A session as a list of its turns, and the details of one turn."""

from collections.abc import Sequence

from taskpanel.agents.model import State
from taskpanel.layout.context import RowContext
from taskpanel.layout.details import fact_lines
from taskpanel.layout.evidence import check_lines, markdown_section, row_facts, work_facts
from taskpanel.layout.line import Line, cells, gap, indented, span, spread, wrapped
from taskpanel.layout.rows import AGE_FROM_WIDTH, facts_room, near_width, pointer, state_mark
from taskpanel.layout.styles import FAINT, PLAIN, STRONG
from taskpanel.text import counted, duration, local_time
from taskpanel.work.session import SessionWork

_AGE_CELLS = 4
_FILES_FROM_WIDTH = 70


def turn_rows(
    session: SessionWork,
    indexes: Sequence[int],
    state: State,
    width: int,
    context: RowContext,
    cursor: int | None,
) -> list[Line]:
    """Returns a row for each of these turns. `state` is the agent's, and shows on the last turn."""
    rows = []
    for index in indexes:
        turn, work = session.turns[index], session.of_turn(index)
        is_last = index == len(session.turns) - 1
        is_running = is_last and not turn.has_ended and state != "idle"
        mark = state_mark(state, context.glyphs) if is_running else span(context.glyphs.dot, FAINT)
        left = pointer(index == cursor, context.glyphs) + mark + gap(1)
        text = span(turn.prompt.partition("\n")[0], STRONG if index == cursor else PLAIN)
        time: Line = ()
        if width >= AGE_FROM_WIDTH:
            is_timed = is_running and state == "working"
            worked = session.worked_in(index)
            words = (
                context.age(turn.started + work.evidence.waited) if is_timed else duration(worked)
            )
            time = span(words.rjust(_AGE_CELLS), FAINT)
        has_files = work.evidence.files and width >= _FILES_FROM_WIDTH
        files = counted(len(work.evidence.files), "file") if has_files else ""
        room = facts_room(width - cells(left) - cells(time) - 3, text)
        facts = row_facts(work, room, context.glyphs, files)
        rows.append((left + text, facts + gap(bool(facts and time)) + time))
    width = near_width(rows, width)
    return [spread(left, right, width - 1, context.glyphs.ellipsis) for left, right in rows]


def turn_details(session: SessionWork, index: int, width: int, context: RowContext) -> list[Line]:
    turn, work, glyphs = session.turns[index], session.of_turn(index), context.glyphs
    facts = [
        ("Started", local_time(turn.started, "%Y-%m-%d %H:%M:%S")),
        ("Worked", duration(session.worked_in(index))),
        *work_facts(work, context),
    ]
    return [
        *indented(wrapped(turn.prompt, width - 2)),
        *markdown_section("Last message", turn.message, width, glyphs),
        (),
        *fact_lines(facts, width, context),
        *check_lines(work, width, glyphs),
    ]
