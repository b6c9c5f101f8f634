"""Draws the rows of tasks and turns, and drops their less important parts as the pane narrows."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple, Protocol

from rich.style import Style

from taskpanel.agents.model import State
from taskpanel.layout import styles
from taskpanel.layout.evidence import check_words, lines_words
from taskpanel.layout.glyphs import Glyphs
from taskpanel.layout.line import Line, cells, clipped, fitted, gap, joined, span, spread
from taskpanel.layout.styles import ACCENT, FAILED, FAINT, GOOD, LOUD, PLAIN, STRONG, WARNING
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.table import Entry, Group
from taskpanel.text import counted, duration
from taskpanel.work.evidence import Evidence

if TYPE_CHECKING:
    from taskpanel.work.session import SessionWork

AGE_FROM_WIDTH = 46
OWNER_FROM_WIDTH = 36
_AGE_CELLS = 4
_FILES_FROM_WIDTH = 70
_MIN_TEXT_CELLS = 18
# Up to this width, facts are at the right edge. In a wider pane they stay near the text.
_NEAR_WIDTH = 80
_BLOCKERS_NAMED = 3
# Ages in minutes may lag this much, so that many of them change in one repaint.
_LAG_SECONDS = 5.0
_LABEL = re.compile(r"([A-Z]{1,4}-?\d{2,4}[a-z]?|T\d|\d+(?:\.\d+)+|\d+(?=[.:)]))[.:)]?\s+(?=\S)")


class Ages:
    """Formats one frame's ages. `valid_for` is the seconds until one of them needs a repaint."""

    def __init__(self, wall: float) -> None:
        self.wall = wall
        self.valid_for = math.inf

    def __call__(self, since: float) -> str:
        age = self.wall - since
        self.valid_for = min(self.valid_for, 1.0 if age < 60 else max(-age % 60, _LAG_SECONDS))
        return duration(age)

    def if_over_a_minute(self, since: float | None) -> float | None:
        """Returns `since` if it is at least a minute ago, or else None."""
        if since is not None and (left := since + 60 - self.wall) > 0:
            self.valid_for = min(self.valid_for, left)
            return None
        return since


class RowContext(NamedTuple):
    """What is needed to draw a row, besides its task."""

    glyphs: Glyphs
    age: Ages
    color_of: Callable[[str], Style]
    state_of: Callable[[Entry], State] = lambda _: "working"
    """This gives the state of the agent that works on a running task."""
    work_of: Callable[[PlainTask], Evidence | None] = lambda _: None
    commit_subjects: Callable[[Path, tuple[str, ...]], Mapping[str, str]] = lambda *_: {}
    """Returns the subjects that git has given so far for these hashes in this project."""
    is_plan: bool = False
    """Whether the tasks are those of a Markdown plan, whose own labels replace our numbers."""


class Row(NamedTuple):
    entry: Entry | None
    lead: Line = ()
    """This is drawn before the task. If there is no task, it is the whole row."""
    names_owner: bool = True


class Subline(NamedTuple):
    """A dim line under a task. If `since` is set, the line ends with the time since then."""

    text: str
    since: float | None = None


Sublines = Mapping[str, Sequence[Subline]]
"""This maps a task's id to the lines under its row."""


class Rows(Protocol):
    """The rows of a list, team or dependency view. `window` gives only those that are wanted."""

    def __len__(self) -> int: ...
    def window(self, start: int, count: int) -> list[Row]: ...
    def position(self, task_id: str) -> int | None: ...


def age(entry: Entry, context: RowContext) -> str:
    """Says how long a task has been running. A `+` means that we did not see it start."""
    return context.age(entry.since) + ("" if entry.witnessed else "+")


def own_label(task: PlainTask, context: RowContext) -> tuple[str, str]:
    """Splits a plan's own label, such as `T002` or `1.2`, from the text that follows it."""
    found = _LABEL.match(task.label) if context.is_plan else None
    return (found[1], task.label[found.end() :]) if found else ("", task.label)


def state_mark(state: State, glyphs: Glyphs) -> Line:
    """Draws the mark of a running task. It spins only while its agent is working."""
    if state == "working":
        return span(glyphs.spinner[0], styles.SPINNING)
    if state == "waiting":
        return span(glyphs.calling, LOUD)
    return span("!", WARNING) if state == "gone" else span(glyphs.running, ACCENT)


def mark(entry: Entry, context: RowContext) -> Line:
    if entry.group is Group.RUNNING:
        return state_mark(context.state_of(entry), context.glyphs)
    style = {Group.FRESH: GOOD, Group.READY: PLAIN}.get(entry.group, FAINT)
    return span(context.glyphs.of(entry.group), style)


def pointer(is_current: bool, glyphs: Glyphs) -> Line:
    return span(glyphs.cursor, ACCENT + STRONG) if is_current else gap(1)


def failure_mark(failing: Sequence[str], glyphs: Glyphs) -> Line:
    """Returns a mark such as `✗ pytest +2` for the failing checks, or nothing if there are none."""
    more = f" +{len(failing) - 1}" if len(failing) > 1 else ""
    return span(f"{glyphs.failed} {failing[0]}{more}", FAILED) if failing else ()


def row_facts(evidence: Evidence, room: int, glyphs: Glyphs, *more: str) -> Line:
    """Returns the texts in `more`, the lines changed and the checks' result, within `room` cells.

    Parts are dropped from the left to fit, but a failing check always keeps its mark.
    """
    failure = failure_mark(evidence.failing, glyphs)
    check = failure or span(check_words(evidence), FAINT)
    words = [each for each in (*more, lines_words(evidence, glyphs)) if each]
    if failure and ": " in check_words(evidence):
        with_count = span(f"{glyphs.failed} {check_words(evidence)}", FAILED)
        check = with_count if cells(span("  ".join([*words, ""])) + with_count) <= room else check
    for start in range(len(words) + 1):
        facts = joined(span("  ".join(words[start:]), FAINT), check, by=2)
        if cells(facts) <= room:
            return facts
    return span(glyphs.failed, FAILED) if failure else ()


def paint_subline(subline: Subline, indent: int, width: int, context: RowContext) -> Line:
    text, since = subline
    right = span(context.age(since), FAINT) if since and width >= AGE_FROM_WIDTH else ()
    return spread(gap(indent) + span(text, FAINT), right, width - 1, context.glyphs.ellipsis)


def paint_rows(
    rows: Sequence[Row],
    width: int,
    context: RowContext,
    cursor: int | None,
    beneath: Sublines = MappingProxyType({}),
) -> list[Line]:
    """Draws the rows and their sublines in aligned columns. `cursor` is an index into `rows`."""
    ellipsis = context.glyphs.ellipsis
    entries = [row.entry for row in rows if row.entry]
    texts = {e.task.id: own_label(e.task, context) for e in entries}
    # Our numbers would be taken for the plan's own, if both were in one column.
    has_labels = any(label for label, _ in texts.values())
    ids = {key: span(label if has_labels else key, FAINT) for key, (label, _) in texts.items()}
    id_cells = min(max(map(cells, ids.values()), default=0), max(width // 5, 5))
    owners = [_owner(row, context) if width >= OWNER_FROM_WIDTH else () for row in rows]
    owner_cells = min(max(map(cells, owners), default=0), width // 4)
    has_room = width >= AGE_FROM_WIDTH or not any(row.entry and row.names_owner for row in rows)
    shows_age = has_room and any(entry.group is Group.RUNNING for entry in entries)
    halves: list[tuple[Line, Line]] = []
    indents: dict[int, int] = {}
    for at, ((entry, lead, _), owner) in enumerate(zip(rows, owners, strict=True)):
        left = pointer(at == cursor, context.glyphs) + lead
        if entry is None:
            halves.append((left, ()))
            continue
        task = entry.task
        left += mark(entry, context) + gap(1)
        left += fitted(ids[task.id], id_cells, ellipsis) + gap(1)
        right = fitted(owner, owner_cells, ellipsis) if owner else ()
        if shows_age and (right or entry.group is Group.RUNNING):
            text = age(entry, context) if entry.group is Group.RUNNING else ""
            right = joined(right, span(text.rjust(_AGE_CELLS), FAINT))
        right = joined(_note(entry, context, width - cells(left) - cells(right) - 3), right)
        is_dim = task.is_completed or entry.group is Group.ASIDE
        style = STRONG if at == cursor else FAINT if is_dim else PLAIN
        label = span(texts[task.id][1], style)
        if work := context.work_of(task):
            room = _facts_room(width - cells(left) - cells(right) - 2 - bool(right), label)
            right = joined(row_facts(work, room, context.glyphs), right)
        halves.append((left + label, right))
        indents[at] = cells(left)
    near, lines = _near_width(halves, width), []
    for at, (row, (left, right)) in enumerate(zip(rows, halves, strict=True)):
        if row.entry is None:
            lines.append(clipped(left, width, ellipsis))
            continue
        lines.append(spread(left, right, near - 1, ellipsis))
        sublines = beneath.get(row.entry.task.id, ())
        lines += [paint_subline(each, indents[at], near, context) for each in sublines]
    return lines


def turn_rows(
    session: "SessionWork",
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
            words = context.age(turn.started + work.waited) if is_timed else duration(worked)
            time = span(words.rjust(_AGE_CELLS), FAINT)
        has_files = work.files and width >= _FILES_FROM_WIDTH
        files = counted(len(work.files), "file") if has_files else ""
        room = _facts_room(width - cells(left) - cells(time) - 3, text)
        facts = row_facts(work, room, context.glyphs, files)
        rows.append((left + text, joined(facts, time)))
    width = _near_width(rows, width)
    return [spread(left, right, width - 1, context.glyphs.ellipsis) for left, right in rows]


def _facts_room(room: int, text: Line) -> int:
    """Returns how many of `room` cells are left for a row's evidence once `text` has its share."""
    return room - min(cells(text), max(_MIN_TEXT_CELLS, room // 2))


def _near_width(halves: Sequence[tuple[Line, Line]], width: int) -> int:
    """Returns a width for these rows that keeps their left and right parts close in a wide pane."""
    needed = max((cells(left) + cells(right) + 3 for left, right in halves), default=0)
    # It grows in steps, so that the facts do not move with every change of a text.
    return min(width, max(_NEAR_WIDTH, needed + -needed % 20))


def _owner(row: Row, context: RowContext) -> Line:
    if not (row.entry and row.names_owner and (owner := row.entry.task.owner)):
        return ()
    return span(f"@{owner}", FAINT if row.entry.task.is_completed else context.color_of(owner))


def _note(entry: Entry, context: RowContext, room: int) -> Line:
    """Returns a note such as "blocked by 3" or "idle", short enough to fit beside the subject."""
    state = context.state_of(entry) if entry.group is Group.RUNNING else None
    if state == "gone":
        wordings, style = ["agent gone", "gone"], WARNING
    elif state == "idle":
        wordings, style = ["idle"], FAINT
    elif entry.group is Group.ASIDE:
        wordings, style = [entry.task.other_status or ""], FAINT
    elif (blockers := entry.open_blockers) and not entry.task.is_completed:
        some, first, sign = _ids(blockers, _BLOCKERS_NAMED), _ids(blockers, 1), context.glyphs.waits
        wordings, style = [f"blocked by {some}", f"{sign} {some}", f"{sign}{first}"], FAINT
    else:
        return ()
    spare = room - min(_MIN_TEXT_CELLS, cells(span(entry.task.label)))
    notes = [span(wording, style) for wording in wordings]
    shortest = clipped(notes[-1], room // 2, context.glyphs.ellipsis)
    return next((note for note in notes if cells(note) <= spare), shortest)


def _ids(ids: tuple[str, ...], most: int) -> str:
    return " ".join(ids[:most]) + (f" +{len(ids) - most}" if len(ids) > most else "")
