"""The board: a row for every agent, over a line on what it does or waits for."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from rich.style import Style

from taskpanel.agents.progress import AgentProgress
from taskpanel.layout.agent_state import IN_DIALOG, SHELL_RUNS
from taskpanel.layout.chrome import place_of, progress_bar
from taskpanel.layout.context import RowContext
from taskpanel.layout.glyphs import Glyphs
from taskpanel.layout.line import Line, cells, clipped, fitted, gap, span, spread
from taskpanel.layout.rows import pointer, state_mark
from taskpanel.layout.styles import FAINT, LOUD, PLAIN, STRONG, WARNING
from taskpanel.text import counted

ONE_LINE_FROM_WIDTH = 100
_BAR_CELLS, _STATE_CELLS, _PLACE_KEEPS = 8, 9, 6
_STATE_WORDS = {"working": "", "waiting": "idle"}


class _Texts(NamedTuple):
    """What is said of one agent. The first four stand in columns."""

    name: str
    place: str
    progress: str
    state: str
    detail: str
    mark: Line
    style: Style
    done: int
    total: int


class _Columns(NamedTuple):
    name: int
    place: int
    progress: int
    bar: int
    detail: int


def board_title(agents: Sequence[AgentProgress], tag: str, glyphs: Glyphs) -> Line:
    title = gap(1) + span(counted(len(agents), "agent") if agents else "No agents", STRONG)
    if calling := sum(each.agent.needs_user for each in agents):
        title += span(f" {glyphs.dot} ", FAINT)
        title += span(f"{calling} {'needs' if calling == 1 else 'need'} you", LOUD)
    return title + span(f" {tag}" if tag else "", WARNING)


def board_rows(
    agents: Sequence[AgentProgress], cursor: int, width: int, height: int, context: RowContext
) -> list[list[Line]]:
    """Each agent's lines. Who needs the user has a second one, and others while there is room."""
    names_kind = len({each.agent.kind for each in agents}) > 1
    texts = [_texts(each, names_kind, context) for each in agents]
    columns, spare = _columns(texts, width), height - len(agents)
    rows = []
    for at, each in enumerate(texts):
        lines = [_row(each, columns, at == cursor, width, context.glyphs)]
        if each.detail and not columns.detail and (spare > 0 or each.style is LOUD):
            spare -= 1
            detail = gap(5) + span(each.detail, each.style)
            lines.append(clipped(detail, width - 1, context.glyphs.ellipsis))
        rows.append(lines)
    return rows


def _texts(progress: AgentProgress, names_kind: bool, context: RowContext) -> _Texts:
    agent, glyphs = progress.agent, context.glyphs
    place = place_of(agent.title, agent.project, agent.branch, glyphs)
    place = glyphs.joined(place, agent.kind if names_kind else "", "helper" * agent.is_helper)
    word, style = _STATE_WORDS.get(agent.state, agent.state), FAINT
    mark = state_mark(agent.state, glyphs) if word != "idle" else span(glyphs.dot, FAINT)
    if agent.needs_user:
        word, style, mark = "waits", LOUD, state_mark("waiting", glyphs)
    elif agent.is_suspended:
        word, style, mark = "suspended", WARNING, span("!", WARNING)
    elif agent.error:
        word, style, mark = "error", WARNING, span("!", WARNING)
    took = (
        "" if agent.since is None or word in ("unknown", "suspended") else context.age(agent.since)
    )
    done, total = progress.done or 0, progress.total or 0
    fraction, state = f"{done}/{total}" if total else "", f"{word} {took}".strip()
    detail = _detail(progress, glyphs)
    return _Texts(agent.title, place, fraction, state, detail, mark, style, done, total)


def _detail(progress: AgentProgress, glyphs: Glyphs) -> str:
    agent, unfinished = progress.agent, (progress.total or 0) - (progress.done or 0)
    if agent.needs_user:
        return agent.waiting_for or progress.current or ""
    if agent.error:
        return f"stopped on an error: {agent.error}"
    old = "old plan" if progress.outdated else ""
    if agent.state in ("idle", "waiting"):
        return glyphs.joined(
            IN_DIALOG if agent.waits_in_own_dialog else "",
            SHELL_RUNS if agent.has_background_shell else "",
            old or (f"{counted(unfinished, 'task')} unfinished" if unfinished else ""),
            progress.current,
        )
    crew = counted(len(agent.subagents), "subagent") if agent.subagents else ""
    return glyphs.joined(old, progress.current, agent.activity, crew)


@lru_cache(maxsize=1024)
def _cells(text: str) -> int:
    return cells(span(text))


def _columns(texts: Sequence[_Texts], width: int) -> _Columns:
    name, place, progress = (max((_cells(t[at]) for t in texts), default=0) for at in range(3))
    room = width - 5 - _STATE_CELLS - (progress and progress + 1)
    detail = room // 2 if width >= ONE_LINE_FROM_WIDTH else 0
    room -= detail
    name = min(name, max(room - place - 2, room // 2, min(room, 12)))
    spare = room - name - 2
    bar = _BAR_CELLS if progress and spare - _BAR_CELLS > min(place, 11) else 0
    spare -= bar and bar + 1
    place = min(place, spare) if spare >= min(place, _PLACE_KEEPS) else 0
    return _Columns(name, place, progress, bar, detail and detail + max(spare - place, 0))


@lru_cache(maxsize=256)
def _row(texts: _Texts, columns: _Columns, is_current: bool, width: int, glyphs: Glyphs) -> Line:
    ellipsis = glyphs.ellipsis
    left = pointer(is_current, glyphs) + texts.mark + gap(1)
    left += fitted(span(texts.name, STRONG if is_current else PLAIN), columns.name, ellipsis)
    if columns.place:
        left += gap(2) + fitted(span(texts.place, FAINT), columns.place, ellipsis)
    right = span(texts.progress.rjust(columns.progress)) + gap(bool(columns.progress))
    if columns.bar:
        bar = progress_bar(texts.done, texts.total, columns.bar, glyphs) if texts.total else ()
        right += fitted(bar, columns.bar + 1)
    right += span(texts.state.rjust(_STATE_CELLS), texts.style)
    if columns.detail:
        right += gap(2) + fitted(span(texts.detail, texts.style), columns.detail - 2, ellipsis)
    return spread(left, right, width - 1, ellipsis)
