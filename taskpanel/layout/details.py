"""Draws the details of a task, with links to its dependencies, and those of a turn."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from taskpanel.layout.context import RowContext
from taskpanel.layout.evidence import check_lines, markdown_section, work_facts
from taskpanel.layout.glyphs import ASCII
from taskpanel.layout.line import (
    FAINT,
    PLAIN,
    STRONG,
    WARNING,
    Line,
    clipped,
    gap,
    indented,
    span,
    wrapped,
)
from taskpanel.layout.listing import TaskSubset
from taskpanel.layout.rows import Row, age, mark, paint_rows
from taskpanel.tasks.ids import sort_key
from taskpanel.tasks.table import Entry, Group, TaskTable
from taskpanel.text import duration, local_time
from taskpanel.work.session import SessionWork

_LABEL_CELLS = 9
_MOST_LINKS = 200
_NO_WORK = "It was completed with no work at all."
_NEVER_STARTED = "It was never in progress, so no work counts for it."
_STATES = {Group.RUNNING: "in progress", Group.READY: "ready to start", Group.BLOCKED: "blocked"}
_HALTS = {"waiting": ", needs you", "idle": ", agent idle", "gone": ", agent gone"}


class Details(NamedTuple):
    lines: list[Line]
    links: dict[int, str]
    """This maps the index of each link's line to the id of the task that it leads to."""


def dependents_of(task_id: str) -> TaskSubset:
    """Select the tasks that are blocked by this one.

    Its own `blocks` can miss some, since a ledger may keep only `blockedBy`.
    """
    return TaskSubset(lambda task: task_id in task.blocked_by)


def details(
    table: TaskTable,
    entry: Entry,
    dependents: Iterable[Entry],
    width: int,
    context: RowContext,
    *,
    link: int | None = None,
    is_tight: bool = False,
) -> Details:
    """Draw one task's details. `dependents` are the tasks that it blocks.

    `link` is the index of the link under the cursor, and `is_tight` leaves out the blank line
    before the description.
    """
    task, room = entry.task, width - 2
    space: list[Line] = [] if is_tight else [()]
    lines = indented(wrapped(task.subject, room, STRONG))
    lines.append(gap(1) + mark(entry, context) + span(f" Task {task.id}, {_state(entry, context)}"))
    if task.description.strip():
        # The Markdown parser and its highlighter load here, and not at start-up.
        from taskpanel.layout.markdown import markdown_lines

        lines += space + indented(
            [*markdown_lines(task.description, room, context.glyphs is ASCII)]
        )
    lines.append(())
    blocked = [*task.blocks, *(each.task.id for each in dependents)]
    links: dict[int, str] = {}
    for heading, ids in (("Blocked by", task.blocked_by), ("Blocks", blocked)):
        if others := list(filter(None, map(table.get, sorted(set(ids), key=sort_key)))):
            lines.append(gap(1) + span(heading, FAINT))
            shown = others[:_MOST_LINKS]
            cursor = None if link is None else link - len(links)
            links |= {len(lines) + at: other.task.id for at, other in enumerate(shown)}
            lines += paint_rows([Row(other) for other in shown], width, context, cursor)
            if hidden := len(others) - len(shown):
                lines.append(span(f" {context.glyphs.ellipsis} {hidden} more", FAINT))
    work, glyphs = context.work_of(task), context.glyphs
    if work and task.is_completed and not (work.has_calls and work.ended):
        lines += indented(wrapped(_NEVER_STARTED if work.has_calls else _NO_WORK, room, WARNING))
    proven = dict(work_facts(work, context)) if work else {}
    facts = proven | dict(_facts(entry, work.waited if work else 0.0))
    lines += fact_lines(facts.items(), width, context)
    if work:
        lines += check_lines(work, width, glyphs)
        lines += markdown_section("Last message", work.message, width, glyphs)
    return Details([clipped(line, width) for line in lines], links)


def fact_lines(facts: Iterable[tuple[str, str]], width: int, context: RowContext) -> list[Line]:
    lines = []
    for label, value in facts:
        style = context.color_of(value) if label == "Owner" else PLAIN
        for at, line in enumerate(wrapped(value, width - 2 - _LABEL_CELLS, style)):
            lines.append(gap(1) + span(("" if at else label).ljust(_LABEL_CELLS), FAINT) + line)
    return lines


def _state(entry: Entry, context: RowContext) -> str:
    state = entry.task.other_status or _STATES.get(entry.group, "completed")
    if entry.group is Group.RUNNING:
        state += f" {age(entry, context)}{_HALTS.get(context.state_of(entry), '')}"
    return state


def _facts(entry: Entry, waited: float) -> list[tuple[str, str]]:
    task = entry.task
    facts = [("Owner", task.owner), ("Doing", task.label if task.label != task.subject else None)]
    if entry.witnessed and task.status != "pending":
        facts.append(("Finished" if task.is_completed else "Started", _moment(entry.since)))
    if entry.took is not None:
        facts.append(("Took", duration(entry.took - waited)))
    facts.append(("Written", _moment(entry.written)))
    pairs = (f"{key}: {_shown(value)}" for key, value in (task.metadata or {}).items())
    facts.append(("Metadata", "\n".join(pairs)))
    return [(label, value) for label, value in facts if value]


def _moment(moment: float) -> str:
    return local_time(moment, "%Y-%m-%d %H:%M:%S")


def _shown(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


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
