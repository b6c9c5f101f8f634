"""The text of a task's row, and what it gives up as the pane narrows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from rich.style import Style

from taskpanel.layout.glyphs import Glyphs
from taskpanel.layout.line import Line, cells, clipped, fitted, gap, span, spread
from taskpanel.layout.styles import ACCENT, FAINT, GOOD, PLAIN, SPINNING, STRONG, WARNING
from taskpanel.tasks.table import Entry, Group
from taskpanel.text import duration

AGE_FROM_WIDTH = 46
OWNER_FROM_WIDTH = 36
_AGE_CELLS = 4
_TEXT_KEEPS = 18
_BLOCKERS_NAMED = 3


class Look(NamedTuple):
    """All that a row depends on besides its task."""

    glyphs: Glyphs
    wall: float
    color_of: Callable[[str], Style]
    gone_since: float | None = None

    def is_stalled(self, entry: Entry) -> bool:
        """Running, with its agent gone, and written by nobody else since."""
        gone = self.gone_since
        return entry.group is Group.RUNNING and gone is not None and entry.written <= gone


class Row(NamedTuple):
    entry: Entry | None
    lead: Line = ()
    """What stands before the task, or with no task the whole row."""
    names_owner: bool = True


class Rows(Protocol):
    """A view's rows. Only those on screen need ever be made."""

    def __len__(self) -> int: ...
    def window(self, start: int, count: int) -> list[Row]: ...
    def position(self, task_id: str) -> int | None: ...


def age(entry: Entry, wall: float) -> str:
    """How long a task has been running. A `+` says that we did not see it start."""
    return duration(wall - entry.since) + ("" if entry.witnessed else "+")


def mark(entry: Entry, look: Look) -> Line:
    if look.is_stalled(entry):
        return span("!", WARNING)
    if entry.group is Group.RUNNING:
        return span(look.glyphs.spinner[0], SPINNING)
    style = {Group.FRESH: GOOD, Group.READY: PLAIN}.get(entry.group, FAINT)
    return span(look.glyphs.of(entry.group), style)


def pointer(is_current: bool, glyphs: Glyphs) -> Line:
    return span(glyphs.cursor, ACCENT + STRONG) if is_current else gap(1)


def paint_rows(rows: Sequence[Row], width: int, look: Look, cursor: int | None) -> list[Line]:
    """One line for each row, with the columns aligned. `cursor` is an index into `rows`."""
    ellipsis = look.glyphs.ellipsis
    entries = [row.entry for row in rows if row.entry]
    id_cells = min(max((cells(span(e.task.id)) for e in entries), default=0), max(width // 5, 5))
    owners = [_owner(row, look) if width >= OWNER_FROM_WIDTH else () for row in rows]
    owner_cells = min(max(map(cells, owners), default=0), width // 4)
    has_room = width >= AGE_FROM_WIDTH or not any(row.entry and row.names_owner for row in rows)
    shows_age = has_room and any(entry.group is Group.RUNNING for entry in entries)
    lines = []
    for at, ((entry, lead, _), owner) in enumerate(zip(rows, owners, strict=True)):
        left = pointer(at == cursor, look.glyphs) + lead
        if entry is None:
            lines.append(clipped(left, width, ellipsis))
            continue
        task = entry.task
        left += mark(entry, look) + gap(1)
        left += fitted(span(task.id, FAINT), id_cells, ellipsis) + gap(1)
        right = fitted(owner, owner_cells, ellipsis) if owner else ()
        if shows_age and (right or entry.group is Group.RUNNING):
            text = age(entry, look.wall) if entry.group is Group.RUNNING else ""
            right += gap(bool(right)) + span(text.rjust(_AGE_CELLS), FAINT)
        if note := _note(entry, look, width - cells(left) - cells(right) - 3):
            right = note + gap(bool(right)) + right
        style = STRONG if at == cursor else FAINT if task.is_completed else PLAIN
        lines.append(spread(left + span(task.label, style), right, width - 1, ellipsis))
    return lines


def _owner(row: Row, look: Look) -> Line:
    if not (row.entry and row.names_owner and (owner := row.entry.task.owner)):
        return ()
    return span(f"@{owner}", FAINT if row.entry.task.is_completed else look.color_of(owner))


def _note(entry: Entry, look: Look, room: int) -> Line:
    """Why a task is not moving, in the longest wording that leaves its text enough room."""
    if look.is_stalled(entry):
        wordings, style = ["agent gone", "gone"], WARNING
    elif (blockers := entry.open_blockers) and not entry.task.is_completed:
        some, first, sign = _ids(blockers, _BLOCKERS_NAMED), _ids(blockers, 1), look.glyphs.waits
        wordings, style = [f"waits on {some}", f"{sign} {some}", f"{sign}{first}"], FAINT
    else:
        return ()
    spare = room - min(_TEXT_KEEPS, cells(span(entry.task.label)))
    notes = [span(wording, style) for wording in wordings]
    shortest = clipped(notes[-1], room // 2, look.glyphs.ellipsis)
    return next((note for note in notes if cells(note) <= spare), shortest)


def _ids(ids: tuple[str, ...], most: int) -> str:
    return " ".join(ids[:most]) + (f" +{len(ids) - most}" if len(ids) > most else "")
