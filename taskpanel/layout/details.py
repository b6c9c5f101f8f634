"""Draws the details of a task, with links to its dependencies, and those of a turn."""

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from taskpanel.layout.context import RowContext
from taskpanel.layout.evidence import check_lines, work_facts
from taskpanel.layout.glyphs import ASCII, Glyphs
from taskpanel.layout.line import Line, clipped, gap, indented, span, wrapped
from taskpanel.layout.listing import TaskSubset
from taskpanel.layout.rows import Row, age, mark, own_label, paint_rows
from taskpanel.layout.styles import FAINT, PLAIN, STRONG, WARNING
from taskpanel.tasks.plain import sort_key
from taskpanel.tasks.table import Entry, Group, TaskTable
from taskpanel.text import duration, local_time
from taskpanel.work.evidence import Evidence

if TYPE_CHECKING:
    from taskpanel.work.session import SessionWork

_LABEL_CELLS = 9
_COSTS = ("Tokens", "Waited")
_MOST_LINKS = 200
_NO_WORK = "It was completed with no work at all."
_NEVER_STARTED = "It was never in progress, so no work counts for it."
_STATES = {Group.RUNNING: "in progress", Group.READY: "ready to start", Group.BLOCKED: "blocked"}
_HALTS = {"waiting": ", needs you", "idle": ", agent idle", "gone": ", agent gone"}

_Fact = tuple[str, str]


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
    number = own_label(task, context)[0] or task.id
    lines.append(gap(1) + mark(entry, context) + span(f" Task {number}, {_state(entry, context)}"))
    work = context.work_of(task)
    if work and task.is_completed and not (work.has_calls and work.ended):
        lines += indented(wrapped(_NEVER_STARTED if work.has_calls else _NO_WORK, room, WARNING))
    lines += _result_lines(work, width, context) if work else []
    if task.description.strip():
        lines += space + indented(markdown(task.description, room, context.glyphs))
    blocked = [*task.blocks, *(each.task.id for each in dependents)]
    links: dict[int, str] = {}
    for heading, ids in (("Blocked by", task.blocked_by), ("Blocks", blocked)):
        if others := list(filter(None, map(table.get, sorted(set(ids), key=sort_key)))):
            lines += [*[()] * (not links), gap(1) + span(heading, FAINT)]
            shown = others[:_MOST_LINKS]
            cursor = None if link is None else link - len(links)
            links |= {len(lines) + at: other.task.id for at, other in enumerate(shown)}
            lines += paint_rows([Row(other) for other in shown], width, context, cursor)
            if hidden := len(others) - len(shown):
                lines.append(span(f" {context.glyphs.ellipsis} {hidden} more", FAINT))
    lines += _after_result(work, _facts(entry, work.waited if work else 0.0), width, context)
    return Details([clipped(line, width) for line in lines], links)


def work_lines(
    work: Evidence, text: list[Line], facts: Iterable[_Fact], width: int, context: RowContext
) -> list[Line]:
    """Draws the work's result, then `text`, its checks and last message, and last the `facts`."""
    return _result_lines(work, width, context) + text + _after_result(work, facts, width, context)


def _result_lines(work: Evidence, width: int, context: RowContext) -> list[Line]:
    lines = fact_lines((f for f in work_facts(work, context) if f[0] not in _COSTS), width, context)
    return lines + (check_lines(work, work.checks[0], width, context.glyphs) if work.checks else [])


def _after_result(
    work: Evidence | None, facts: Iterable[_Fact], width: int, context: RowContext
) -> list[Line]:
    lines: list[Line] = []
    if work:
        for check in work.checks[1:]:
            lines += check_lines(work, check, width, context.glyphs)
        lines += section("Last message", work.message, width, context.glyphs)
        facts = [*facts, *(each for each in work_facts(work, context) if each[0] in _COSTS)]
    rest = fact_lines(facts, width, context)
    return [*lines, (), *rest] if rest else lines


def markdown(text: str, width: int, glyphs: Glyphs) -> list[Line]:
    # The parser and its highlighter would add a tenth to the time of a start.
    from taskpanel.layout.markdown import markdown_lines

    return list(markdown_lines(text, width, glyphs is ASCII))


def section(heading: str, text: str, width: int, glyphs: Glyphs) -> list[Line]:
    body = markdown(text, width - 2, glyphs) if text.strip() else []
    return [(), *indented([span(heading, FAINT), *body])] if body else []


def fact_lines(facts: Iterable[tuple[str, str]], width: int, context: RowContext) -> list[Line]:
    lines = []
    for label, value in (each for each in facts if each[1]):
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
    return [(label, value or "") for label, value in facts]


def _moment(moment: float) -> str:
    return local_time(moment, "%Y-%m-%d %H:%M:%S")


def _shown(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def turn_details(session: "SessionWork", index: int, width: int, context: RowContext) -> list[Line]:
    turn = session.turns[index]
    work = session.of_turn(index)._replace(message="")
    message = section("Last message", turn.message, width, context.glyphs)
    facts = ("Started", _moment(turn.started)), ("Worked", duration(session.worked_in(index)))
    prompt = indented(wrapped(turn.prompt, width - 2, STRONG))
    return prompt + work_lines(work, message, facts, width, context)
