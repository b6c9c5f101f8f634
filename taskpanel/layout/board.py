"""Draws the board's rows. Each names an agent, and says what it does, waits for or last said."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from os.path import commonprefix
from typing import TYPE_CHECKING, NamedTuple

from rich.style import Style

from taskpanel.agents.model import Agent, AgentProgress
from taskpanel.layout.activity import IN_DIALOG, SHELL_RUNS, doing_now
from taskpanel.layout.chrome import progress_bar
from taskpanel.layout.evidence import check_words, landing_words, sharing_words
from taskpanel.layout.glyphs import Glyphs
from taskpanel.layout.line import Line, cells, clipped, fitted, gap, plain, span, spread
from taskpanel.layout.rows import RowContext, failure_mark, pointer, state_mark
from taskpanel.layout.styles import ACCENT, FAILED, FAINT, LOUD, PLAIN, STRONG, WARNING
from taskpanel.text import counted, folded

if TYPE_CHECKING:
    from taskpanel.work.session import SessionWork

_BAR_CELLS, _STATE_CELLS, _TOPIC_CELLS = 8, 9, 36
_MIN_NAME_CELLS = 18
# A name that is cut keeps at least this many cells of what sets it apart.
_DISTINCT_CELLS = 4
_DETAIL_INDENT, _MIN_DETAIL_CELLS = 5, 20
_STATE_WORDS = {"working": "", "waiting": "idle"}
_CODE = re.compile(r"```.*?(?:```|$)", re.DOTALL)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n")
_MOST_QUOTED = 4000

Sessions = Mapping[str, "SessionWork"]
"""The work that has been read, by the agent's id."""
Name = tuple[str, ...]
"""An agent's project, and then what else is known of it, such as its topic and its branch."""


class _AgentRow(NamedTuple):
    """The parts of one agent's row, before they are fitted into columns."""

    mark: Line
    style: Style
    details: tuple[str, ...]
    """The text under the row in two forms: with the whole last message, and with its question."""
    command_age: str
    sharing: str
    counts: tuple[int, int]
    # The rest are the texts of the columns.
    progress: str
    bar: str
    verdict: str
    landing: str
    failure: str
    cross: str
    age: str
    state: str


class _Layout(NamedTuple):
    width: int
    name_cells: int
    columns: tuple[tuple[str, int], ...]
    is_inline: bool
    """Whether a row's detail text goes at the end of its line, and not on a second line."""


# The columns to the right of the names, from the widest pane to the narrowest.
_COLUMNS = (
    ("progress", "bar", "verdict", "landing", "age"),
    ("progress", "verdict", "landing", "age"),
    ("progress", "verdict", "age"),
    ("progress", "failure", "age"),
    ("progress", "cross", "age"),
    ("progress", "cross", "state"),
    ("cross", "state"),
)


def board_title(agents: Sequence[AgentProgress], tag: str, glyphs: Glyphs) -> Line:
    title = gap(1) + span(counted(len(agents), "agent") if agents else "No agents", STRONG)
    if calling := sum(each.agent.needs_user for each in agents):
        title += span(f" {glyphs.dot} ", FAINT)
        title += span(f"{calling} {'needs' if calling == 1 else 'need'} you", LOUD)
    if unseen := sum(each.agent.unseen for each in agents):
        title += span(f" {glyphs.dot} ", FAINT) + span(f"{unseen} unseen")
    # The rows leave out a project that they all share, if they lack the room.
    if len(places := {each.agent.place for each in agents}) == 1 < len(agents):
        title += span(f" {glyphs.dot} {places.pop()}", FAINT)
    return title + span(f" {tag}" if tag else "", WARNING)


def has_session(agent: Agent) -> bool:
    """Whether an agent's files are known. They are not while it asks whether to trust a folder."""
    return bool(agent.session or agent.host)


def name_of(agent: Agent, sessions: Sessions) -> Name:
    """Returns an agent's project, topic and branch. With no title, its first prompt is the topic.

    A prompt is private, so this name is for the screen only.
    """
    session = sessions.get(agent.id)
    prompt = session.turns[0].prompt.partition("\n")[0] if session and session.turns else ""
    topic = agent.topic if agent.topic not in (None, agent.project.name) else prompt
    return agent.place or agent.kind, topic or "", agent.branch or ""


def matches(progress: AgentProgress, sessions: Sessions, query: str) -> bool:
    """Returns whether each word of the query is in the agent's names, state or current work."""
    agent, name = progress.agent, name_of(progress.agent, sessions)
    work = progress.current, agent.waiting_for, agent.activity, agent.last_message
    text = folded("\n".join(filter(None, (*name, agent.name, agent.kind, agent.state, *work))))
    return all(word in text for word in folded(query).split())


class BoardRows:
    """The rows of these agents, which can be drawn at any width."""

    def __init__(
        self, agents: Sequence[AgentProgress], sessions: Sessions, context: RowContext
    ) -> None:
        self._glyphs, self._ids = context.glyphs, [each.agent.id for each in agents]
        self._rows = [_row(each, sessions.get(each.agent.id), context) for each in agents]
        names_kind = len({each.agent.kind for each in agents}) > 1
        # Rows that read alike are numbered, and in this order each keeps its number as rows move.
        oldest_first = sorted((each.agent for each in agents), key=lambda a: (a.started, a.id))
        self._names = {
            a.id: (*name_of(a, sessions), a.kind * names_kind, "helper" * a.is_helper)
            for a in oldest_first
        }
        self._cells = {
            column: max((_cells(getattr(row, column)) for row in self._rows), default=0)
            for column in set().union(*_COLUMNS)
        }
        self._name_cells = _width(_distinct_names(tuple(self._names.values()), 1000, self._glyphs))

    @property
    def width(self) -> int:
        """The width at which nothing but the details is cut."""
        return self._name_cells + self._others(_COLUMNS[0])

    def lines(self, cursor: int | None, width: int, height: int) -> list[list[Line]]:
        """Returns the lines of each row.

        A row's detail text takes a second line while `height` has room, or if its agent needs the
        user. On a board that is too short for that but wide enough, it ends the first line.
        """
        glyphs, keeps = self._glyphs, min(self._name_cells, max(_MIN_NAME_CELLS, width * 9 // 20))
        columns = next((c for c in _COLUMNS if self._others(c) + keeps <= width), _COLUMNS[-1])
        cut = _distinct_names(tuple(self._names.values()), width - self._others(columns), glyphs)
        names, name_cells = dict(zip(self._names, cut, strict=True)), _width(cut)
        spare = height - len(self._rows)
        is_crowded = sum(bool(row.details[0]) for row in self._rows) > spare
        is_inline = is_crowded and width - self.width >= _MIN_DETAIL_CELLS
        sizes = tuple((each, self._cells[each]) for each in columns if self._cells[each])
        rows, layout = [], _Layout(width - 1, name_cells, sizes, is_inline)
        for at, row in enumerate(self._rows):
            name = names[self._ids[at]]
            first, detail, sharing = _painted(row, name, layout, at == cursor, glyphs)
            lines = [detail if is_inline else first]
            if row.details[0] and not is_inline and (spare > 0 or row.style is LOUD):
                spare -= 1
                lines.append(detail)
            if row.sharing and spare > 0 and not is_inline:
                spare -= 1
                lines.append(sharing)
            elif row.sharing and row.style is not LOUD and (is_inline or lines[1:]):
                lines[-1] = sharing
            rows.append(lines)
        return rows

    def _others(self, columns: Iterable[str]) -> int:
        """Returns the width of a row without its name: that of the marks, margins and `columns`."""
        return 5 + sum(self._cells[each] + 1 for each in columns if self._cells[each])


# A busy board is drawn many times a second, and few of its rows change each time.
@lru_cache(maxsize=256)
def _painted(
    row: _AgentRow, name: tuple[str, str], layout: _Layout, is_current: bool, glyphs: Glyphs
) -> list[Line]:
    """Returns a row's first line, the line of its detail, and that of its shared files."""
    (project, rest), style = name, STRONG if is_current else PLAIN
    names = span(project, style) + span(rest, FAINT if project else style)
    line = pointer(is_current, glyphs) + row.mark + gap(1) + fitted(names, layout.name_cells + 1)
    styles = {"progress": PLAIN, "age": row.style, "state": row.style}
    for column, size in layout.columns:
        text = getattr(row, column)
        if column in styles:
            fact = span(text.rjust(size), styles[column])
        elif column == "bar" and text:
            fact = progress_bar(*row.counts, size, glyphs)
        else:
            fact = span(text, FAILED if row.failure and column != "landing" else FAINT)
        line += gap(1) + fitted(fact, size)
    lead = line + gap(2) if layout.is_inline else gap(_DETAIL_INDENT)
    whole, question = (lead + span(row.details[at], row.style) for at in (0, -1))
    detail, age = whole if cells(whole) <= layout.width else question, span(row.command_age, FAINT)
    edge = min(max(cells(line), cells(detail + age) + 2), layout.width)
    lines = line, spread(detail, age, edge, glyphs.ellipsis), lead + span(row.sharing, FAINT)
    return [clipped(each, layout.width, glyphs.ellipsis) for each in lines]


@lru_cache(maxsize=256)
def _cells(text: str) -> int:
    return cells(span(text))


def _width(names: Iterable[tuple[str, str]]) -> int:
    return max((_cells(project + rest) for project, rest in names), default=0)


@lru_cache(maxsize=8)
def _distinct_names(names: tuple[Name, ...], room: int, glyphs: Glyphs) -> list[tuple[str, str]]:
    """Fits each name into `room` cells, as its padded project and the rest. No two are equal.

    The parts that a project's agents share are dropped first, and so is a project that all share.
    """
    topics = _cut_distinctly((name[1] for name in names), _TOPIC_CELLS, glyphs)
    branches = Counter(project for project, _ in {(name[0], name[2]) for name in names})
    # Worktrees are named by their branches first, which are short and which the user chose.
    names = tuple(
        (project, *(topics[topic], branch)[:: -1 if branches[project] > 1 else 1], *rest)
        for project, topic, branch, *rest in names
    )
    projects = Counter(name[0] for name in names)
    project_cells = max((cells(span(each)) for each in projects), default=0)
    rests = [glyphs.joined(*name[1:]) for name in names]
    if project_cells + 2 + _width(("", rest) for rest in rests) > room:
        uses = Counter((name[0], *each) for name in names for each in enumerate(name))
        rests = [
            glyphs.joined(*(p for at, p in enumerate(n) if uses[n[0], at, p] < projects[n[0]]))
            or rest
            for n, rest in zip(names, rests, strict=True)
        ]
        if len(projects) == 1 < len(names) and all(rests):
            project_cells = 0
        elif len(projects) < len(names):
            spare = room - 2 - _width(("", rest) for rest in rests)
            project_cells = min(project_cells, max(spare, room // 3))
    project_cells = min(project_cells, room)
    heads = _cut_distinctly(projects, project_cells, glyphs)
    lead = project_cells + 2 if project_cells else 0
    tails = _cut_distinctly(rests, room - lead if room - lead > _DISTINCT_CELLS else 0, glyphs)
    cut = []
    for name, rest in zip(names, rests, strict=True):
        padded = fitted(span(heads[name[0]]), min(lead, room) if tails[rest] else project_cells)
        cut.append((plain(padded), tails[rest]))
    alike, numbers = Counter(cut), Counter[tuple[str, str]]()
    for at, (head, tail) in enumerate(cut):
        if alike[head, tail] > 1:
            numbers[head, tail] += 1
            number = f" #{numbers[head, tail]}"
            head = plain(clipped(span(head), room - len(number), glyphs.ellipsis))
            tail_cells = room - len(number) - cells(span(head))
            cut[at] = head, plain(clipped(span(tail), tail_cells, glyphs.ellipsis)) + number
    return cut


def _cut_distinctly(texts: Iterable[str], room: int, glyphs: Glyphs) -> dict[str, str]:
    """Cuts each text to `room` cells, so that the place where it differs from the others shows.

    If that place is too far in, the start is cut, as with `…ttl` for `feature/ttl`.
    """
    ordered, cut = sorted(set(texts)), {}
    for at, text in enumerate(ordered):
        # In sorted order, the longest shared start is with a neighbour.
        neighbours = (each for each in ordered[max(at - 1, 0) : at + 2] if each != text)
        shared = max((commonprefix([text, each]) for each in neighbours), key=len, default="")  # noqa: RUF071
        rest, free = text, room - len(glyphs.ellipsis) - _DISTINCT_CELLS
        if shared and cells(span(text)) > room and cells(span(shared)) > free:
            word = re.split(r"[\W_]", shared)[-1]
            start = len(shared) - (len(word) if cells(span(word)) < free else 0)
            rest = glyphs.ellipsis + text[start:] if start < len(text) else text
        rest = plain(clipped(span(rest), room, glyphs.ellipsis))
        cut[text] = rest.replace(f" {glyphs.dot}{glyphs.ellipsis}", glyphs.ellipsis)
    return cut


def _row(progress: AgentProgress, session: "SessionWork | None", context: RowContext) -> _AgentRow:
    agent, glyphs = progress.agent, context.glyphs
    done, total = progress.done or progress.finished, progress.total or progress.finished
    failure = plain(failure_mark(session.evidence.failing, glyphs)) if session else ""
    word, style = _STATE_WORDS.get(agent.state, agent.state), FAINT
    mark = state_mark(agent.state, glyphs) if word != "idle" else span(glyphs.dot, FAINT)
    if not has_session(agent):
        word, mark = "", span(glyphs.dot, FAINT)
    elif agent.needs_user:
        word, style, mark = "waits", LOUD, state_mark("waiting", glyphs)
    elif agent.state == "gone":
        style = WARNING
    elif agent.is_suspended:
        word, style, mark = "suspended", WARNING, span("!", WARNING)
    elif agent.error:
        word, style, mark = "error", WARNING, span("!", WARNING)
    elif agent.unseen:
        style, mark = PLAIN, span(glyphs.live, ACCENT)
    elif word == "idle" and 0 < total == done and not (progress.outdated or failure):
        mark = span(glyphs.done, FAINT)
    is_timed = agent.since is not None and word not in ("unknown", "suspended")
    age = context.age(agent.since or 0.0) if is_timed else ""
    # While it works, anything but a failure is about to be out of date.
    verdict = check_words(session.evidence) if session and agent.state != "working" else ""
    landing = landing_words(session.evidence, glyphs) if session else ""
    quotes = _quotes(agent.last_message) if agent.last_message else ("",)
    command_since = doing_now(agent, context).since
    return _AgentRow(
        mark,
        style,
        details=tuple(_detail(progress, quote, glyphs) for quote in quotes),
        command_age=context.age(command_since) if command_since else "",
        sharing=sharing_words(session.evidence) if session else "",
        counts=(done, total),
        progress=f"{done}/{total}" if total else "",
        bar=glyphs.rule * _BAR_CELLS if total else "",
        verdict=failure or verdict,
        landing=landing and f" {landing}",
        failure=failure,
        cross=failure and glyphs.failed,
        age=f"{word} {age}".strip().rjust(_STATE_CELLS),
        state=word,
    )


def _detail(progress: AgentProgress, quote: str, glyphs: Glyphs) -> str:
    agent, joined = progress.agent, glyphs.joined
    unfinished = (progress.total or 0) - (progress.done or 0)
    left = f"{counted(unfinished, 'task')} unfinished" if unfinished else ""
    old = "old plan" if progress.outdated else ""
    if not has_session(agent):
        return "no session yet"
    if agent.needs_user:
        return agent.waiting_for or progress.current or ""
    if agent.error:
        return f"stopped on an error: {agent.error}"
    if agent.state == "gone":
        return joined("" if agent.turn_end else "ended in a turn", left, progress.current or quote)
    if agent.state in ("idle", "waiting"):
        return joined(
            "interrupted" if agent.was_interrupted else "",
            IN_DIALOG if agent.waits_in_own_dialog else "",
            SHELL_RUNS if agent.has_background_shell else "",
            old,
            quote or joined("" if old else left, progress.current),
        )
    subagents = counted(len(agent.subagents), "subagent") if agent.subagents else ""
    return joined(old, progress.current, agent.activity, subagents) or quote


@lru_cache(maxsize=256)
def _quotes(message: str) -> tuple[str, ...]:
    """Quotes the message from its start, and then the last question in it, if it asks one."""
    text = message.replace("**", "")
    sentences = _SENTENCE_END.split(_CODE.sub("\n", text)[-_MOST_QUOTED:])
    questions = [each for each in sentences if each.rstrip(" _*)").endswith(("?", "\uff1f"))]
    parts = text[:_MOST_QUOTED], *questions[-1:]
    return tuple(f'"{" ".join(each.lstrip("#-*> ").split())}"' for each in parts)
