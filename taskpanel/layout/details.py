"""Everything about one task, with the tasks that it leads to."""

import json
from typing import NamedTuple

from taskpanel.layout.glyphs import ASCII
from taskpanel.layout.line import Line, clipped, gap, indented, span, wrapped
from taskpanel.layout.rows import Look, Row, age, mark, paint_rows
from taskpanel.layout.styles import FAINT, PLAIN, STRONG
from taskpanel.tasks.ids import sort_key
from taskpanel.tasks.table import Entry, Group, TaskTable
from taskpanel.text import duration, local_time

_LABEL_CELLS = 9
_MOST_LINKS = 200
_STATES = {Group.RUNNING: "in progress", Group.READY: "ready to start", Group.BLOCKED: "blocked"}


class Details(NamedTuple):
    lines: list[Line]
    links: dict[int, str]
    """The task that each line of blockers and blocked tasks stands for."""


def details(table: TaskTable, entry: Entry, width: int, look: Look, link: int | None) -> Details:
    """`link` says which of the links the cursor is on, counting from 0."""
    task, room = entry.task, width - 2
    lines = indented(wrapped(task.subject, room, STRONG))
    lines.append(gap(1) + mark(entry, look) + span(f" Task {task.id}, {_state(entry, look)}"))
    if task.description.strip():
        # The Markdown parser and its highlighter load here, and not at start-up.
        from taskpanel.layout.markdown import markdown_lines

        lines += indented([(), *markdown_lines(task.description, room, look.glyphs is ASCII)])
    lines.append(())
    links: dict[int, str] = {}
    for heading, ids in (("Blocked by", task.blocked_by), ("Blocks", _blocked(table, entry))):
        if others := list(filter(None, map(table.get, sorted(set(ids), key=sort_key)))):
            lines.append(gap(1) + span(heading, FAINT))
            shown = others[:_MOST_LINKS]
            cursor = None if link is None else link - len(links)
            links |= {len(lines) + at: other.task.id for at, other in enumerate(shown)}
            lines += paint_rows([Row(other) for other in shown], width, look, cursor)
            if hidden := len(others) - len(shown):
                lines.append(span(f" {look.glyphs.ellipsis} {hidden} more", FAINT))
    for label, value in _facts(entry):
        style = look.color_of(value) if label == "Owner" else PLAIN
        for at, line in enumerate(wrapped(value, room - _LABEL_CELLS, style)):
            lines.append(gap(1) + span(("" if at else label).ljust(_LABEL_CELLS), FAINT) + line)
    return Details([clipped(line, width) for line in lines], links)


def _blocked(table: TaskTable, entry: Entry) -> tuple[str, ...]:
    """Look-alike ledgers keep only `blockedBy`, so an empty `blocks` proves nothing."""
    task = entry.task
    return task.blocks or tuple(e.task.id for e in table.entries if task.id in e.task.blocked_by)


def _state(entry: Entry, look: Look) -> str:
    state = _STATES.get(entry.group, "completed")
    if entry.group is Group.RUNNING:
        state += f" {age(entry, look.wall)}"
    return f"{state}, agent gone" if look.is_stalled(entry) else state


def _facts(entry: Entry) -> list[tuple[str, str]]:
    task = entry.task
    facts = [("Owner", task.owner), ("Doing", task.label if task.label != task.subject else None)]
    if entry.witnessed and task.status != "pending":
        facts.append(("Finished" if task.is_completed else "Started", _moment(entry.since)))
    if entry.took is not None:
        facts.append(("Took", duration(entry.took)))
    facts.append(("Written", _moment(entry.written)))
    pairs = (f"{key}: {_shown(value)}" for key, value in (task.metadata or {}).items())
    facts.append(("Metadata", "\n".join(pairs)))
    return [(label, value) for label, value in facts if value]


def _moment(moment: float) -> str:
    return local_time(moment, "%Y-%m-%d %H:%M:%S")


def _shown(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
