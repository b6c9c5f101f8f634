"""Results on stdout, and everything else on stderr."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from taskpanel.layout.glyphs import ASCII, UNICODE, Glyphs
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.source import Problem
from taskpanel.tasks.table import Entry
from taskpanel.text import clean


def note(text: str) -> None:
    print(clean(text), file=sys.stderr)


def print_json(value: object) -> None:
    # Escaped to ASCII, so that no character in a task can act on a terminal.
    print(json.dumps(value, indent=2))


def timestamp(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds")


def glyphs_for(options: Namespace) -> Glyphs:
    return ASCII if options.ascii or "utf" not in str(sys.stdout.encoding).lower() else UNICODE


def task_record(task: PlainTask, open_blockers: Sequence[str]) -> dict[str, Any]:
    return task.to_dict() | {"openBlockers": list(open_blockers)}


def task_line(mark: str, task: PlainTask, text: str, id_cells: int, *notes: str) -> str:
    """Whole, however long: a pipe has no width."""
    parts = (text, f"@{task.owner}" if task.owner else "", *notes)
    return clean(f"{mark} {task.id:<{id_cells}} " + "  ".join(filter(None, parts)))


def print_list(
    name: str | None, entries: Iterable[Entry], problems: Sequence[Problem], options: Namespace
) -> None:
    entries = list(entries)
    if options.json:
        tasks = [task_record(entry.task, entry.open_blockers) for entry in entries]
        print_json({"list": name, "tasks": tasks, "problems": [p._asdict() for p in problems]})
        return
    glyphs = glyphs_for(options)
    id_cells = max((len(entry.task.id) for entry in entries), default=0)
    for task, group, blockers, *_ in entries:
        waits = f"waits on {' '.join(blockers)}" if blockers and not task.is_completed else ""
        print(task_line(glyphs.of(group), task, task.label, id_cells, waits))
    for file, reason in problems:
        note(f"! {file}: {reason}")
