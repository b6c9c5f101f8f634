"""The board's rows. Each names an agent, and says what it does, waits for or last said."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from types import MappingProxyType
from typing import NamedTuple

from rich.style import Style

from taskpanel.agents.model import AgentProgress
from taskpanel.layout.activity import IN_DIALOG, SHELL_RUNS
from taskpanel.layout.chrome import progress_bar
from taskpanel.layout.context import RowContext
from taskpanel.layout.evidence import failure_mark, message_lines
from taskpanel.layout.glyphs import Glyphs
from taskpanel.layout.line import (
    ACCENT,
    FAILED,
    FAINT,
    LOUD,
    PLAIN,
    STRONG,
    WARNING,
    Line,
    cells,
    clipped,
    fitted,
    gap,
    plain,
    span,
    spread,
)
from taskpanel.layout.rows import pointer, state_mark
from taskpanel.text import counted, folded

_ONE_LINE_FROM_WIDTH = 100
_BAR_CELLS, _STATE_CELLS, _PLACE_KEEPS, _NAME_KEEPS = 8, 9, 6, 12
_DETAIL_INDENT = 5
_STATE_WORDS = {"working": "", "waiting": "idle"}

Failures = Mapping[str, Sequence[str]]
"""The names of the checks that now fail, by the agent's id."""
_NO_FAILURES: Failures = MappingProxyType({})


class _Texts(NamedTuple):
    """The texts and marks in one agent's row, before they are fitted into columns."""

    name: str
    place: str
    progress: str
    state: str
    detail: str
    mark: Line
    failure: Line
    style: Style
    done: int
    total: int


class _Columns(NamedTuple):
    """The width of each column, which is 0 if the column is left out."""

    name: int
    place: int
    progress: int
    bar: int
    failure: int
    detail: int


def board_title(agents: Sequence[AgentProgress], tag: str, glyphs: Glyphs) -> Line:
    title = gap(1) + span(counted(len(agents), "agent") if agents else "No agents", STRONG)
    if calling := sum(each.agent.needs_user for each in agents):
        title += span(f" {glyphs.dot} ", FAINT)
        title += span(f"{calling} {'needs' if calling == 1 else 'need'} you", LOUD)
    if unseen := sum(each.agent.unseen for each in agents):
        title += span(f" {glyphs.dot} ", FAINT) + span(f"{unseen} unseen")
    return title + span(f" {tag}" if tag else "", WARNING)


def matches(progress: AgentProgress, query: str) -> bool:
    """Returns whether each word of the query is in the agent's names, state or current work."""
    agent = progress.agent
    names = agent.label, agent.name, agent.branch, agent.kind, agent.state
    work = progress.current, agent.waiting_for, agent.activity, agent.last_message
    text = folded("\n".join(filter(None, (*names, *work))))
    return all(word in text for word in folded(query).split())


def board_rows(
    agents: Sequence[AgentProgress],
    cursor: int,
    width: int,
    height: int,
    context: RowContext,
    failures: Failures = _NO_FAILURES,
) -> list[list[Line]]:
    """Returns the lines of each agent's row on the board.

    In a narrow pane the detail takes a second line: always for an agent that needs the user, and
    for the others while there is room.
    """
    names_kind = len({each.agent.kind for each in agents}) > 1
    texts = [_texts(each, names_kind, failures, width, context) for each in agents]
    columns, spare = _columns(texts, width), height - len(agents)
    rows = []
    for at, each in enumerate(texts):
        lines = [_row(each, columns, at == cursor, width, context.glyphs)]
        if each.detail and not columns.detail and (spare > 0 or each.style is LOUD):
            spare -= 1
            detail = gap(_DETAIL_INDENT) + span(each.detail, each.style)
            lines.append(clipped(detail, width - 1, context.glyphs.ellipsis))
        rows.append(lines)
    return rows


def _texts(
    progress: AgentProgress, names_kind: bool, failures: Failures, width: int, context: RowContext
) -> _Texts:
    agent, glyphs = progress.agent, context.glyphs
    name = agent.place or agent.kind
    place = glyphs.joined(
        agent.topic if agent.topic != agent.project.name else "",
        agent.branch,
        agent.kind if names_kind else "",
        "helper" if agent.is_helper else "",
    )
    done, total = progress.done or progress.finished, progress.total or progress.finished
    is_finished = 0 < total == done and not progress.outdated
    word, style = _STATE_WORDS.get(agent.state, agent.state), FAINT
    mark = state_mark(agent.state, glyphs) if word != "idle" else span(glyphs.dot, FAINT)
    if agent.needs_user:
        word, style, mark = "waits", LOUD, state_mark("waiting", glyphs)
    elif agent.state == "gone":
        style = WARNING
    elif agent.is_suspended:
        word, style, mark = "suspended", WARNING, span("!", WARNING)
    elif agent.error:
        word, style, mark = "error", WARNING, span("!", WARNING)
    elif agent.unseen:
        style, mark = PLAIN, span(glyphs.live, ACCENT)
    elif word == "idle" and is_finished and not failures.get(agent.id):
        mark = span(glyphs.done, FAINT)
    took = (
        "" if agent.since is None or word in ("unknown", "suspended") else context.age(agent.since)
    )
    fraction, state = f"{done}/{total}" if total else "", f"{word} {took}".strip()
    failure = failure_mark(failures.get(agent.id, ()), glyphs)
    if cells(failure) > width // 4:
        failure = span(glyphs.failed, FAILED)
    room = width // 2 - 10 if width >= _ONE_LINE_FROM_WIDTH else width - _DETAIL_INDENT - 1
    detail = _detail(progress, room, glyphs)
    return _Texts(name, place, fraction, state, detail, mark, failure, style, done, total)


def _detail(progress: AgentProgress, room: int, glyphs: Glyphs) -> str:
    agent, unfinished = progress.agent, (progress.total or 0) - (progress.done or 0)
    if agent.needs_user:
        return agent.waiting_for or progress.current or ""
    if agent.error:
        return f"stopped on an error: {agent.error}"
    if agent.state == "gone":
        left = f"{counted(unfinished, 'task')} unfinished" if unfinished else ""
        return glyphs.joined("" if agent.turn_end else "ended in a turn", left, progress.current)
    old = "old plan" if progress.outdated else ""
    if agent.state in ("idle", "waiting"):
        notes = glyphs.joined(
            "interrupted" if agent.was_interrupted else "",
            IN_DIALOG if agent.waits_in_own_dialog else "",
            SHELL_RUNS if agent.has_background_shell else "",
            old,
        )
        if agent.last_message:
            return glyphs.joined(
                notes, _quote(agent.last_message, room - (len(notes) + 3 if notes else 0), glyphs)
            )
        left = f"{counted(unfinished, 'task')} unfinished" if unfinished and not old else ""
        return glyphs.joined(notes, left, progress.current)
    subagents = counted(len(agent.subagents), "subagent") if agent.subagents else ""
    doing = glyphs.joined(old, progress.current, agent.activity, subagents)
    return doing or (_quote(agent.last_message, room, glyphs) if agent.last_message else "")


@lru_cache(maxsize=256)
def _quote(message: str, room: int, glyphs: Glyphs) -> str:
    """Quotes the message's end, since a question comes last, in `room` cells but at least 20."""
    room = max(room, 20)
    return plain(message_lines(message, room + 2, 1, glyphs)[0]).strip()


@lru_cache(maxsize=1024)
def _cells(text: str) -> int:
    return cells(span(text))


def _columns(texts: Sequence[_Texts], width: int) -> _Columns:
    name = max((_cells(each.name) for each in texts), default=0)
    place = max((_cells(each.place) for each in texts), default=0)
    progress = max((len(each.progress) for each in texts), default=0)
    failure = max((cells(each.failure) for each in texts), default=0)
    room = width - 5 - _STATE_CELLS - sum(each + 1 for each in (progress, failure) if each)
    detail = width // 2 - 8 if width >= _ONE_LINE_FROM_WIDTH else 0
    room -= detail
    name = min(name, max(room - place - 2, room // 2, min(room, _NAME_KEEPS)))
    spare = room - name - 2
    bar = _BAR_CELLS if progress and spare - _BAR_CELLS > min(place, 11) else 0
    if bar:
        spare -= bar + 1
    place = min(place, spare) if spare >= min(place, _PLACE_KEEPS) else 0
    if detail:
        detail += max(spare - place, 0)
    return _Columns(name, place, progress, bar, failure, detail)


@lru_cache(maxsize=256)
def _row(texts: _Texts, columns: _Columns, is_current: bool, width: int, glyphs: Glyphs) -> Line:
    ellipsis = glyphs.ellipsis
    left = pointer(is_current, glyphs) + texts.mark + gap(1)
    left += fitted(span(texts.name, STRONG if is_current else PLAIN), columns.name, ellipsis)
    if columns.place:
        left += gap(2) + fitted(span(texts.place, FAINT), columns.place, ellipsis)
    right: Line = ()
    if columns.progress:
        right += span(texts.progress.rjust(columns.progress)) + gap(1)
    if columns.bar:
        bar = progress_bar(texts.done, texts.total, columns.bar, glyphs) if texts.total else ()
        right += fitted(bar, columns.bar + 1)
    if columns.failure:
        right += fitted(texts.failure, columns.failure + 1)
    right += span(texts.state.rjust(_STATE_CELLS), texts.style)
    if columns.detail:
        right += gap(2) + fitted(span(texts.detail, texts.style), columns.detail - 2, ellipsis)
    # In a wide pane the facts stay near the names, and do not go to the right edge.
    return spread(left, right, min(width - 1, cells(left) + 2 + cells(right)), ellipsis)
