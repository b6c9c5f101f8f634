"""Prints results on stdout, and all other messages on stderr."""

import json
import os
import sys
import time
from collections.abc import Iterable, Sequence
from itertools import groupby

from taskpanel.layout.glyphs import ASCII, UNICODE, Glyphs
from taskpanel.settings.model import Settings
from taskpanel.shapes import STREAM_FORMAT, Record, list_record
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.source import ListRef, Problem
from taskpanel.tasks.table import Entry
from taskpanel.text import clean, timestamp


def note(text: str) -> None:
    print(clean(text), file=sys.stderr)


def print_json(value: object) -> None:
    # JSON is escaped to ASCII, so that no character in a task can act on a terminal.
    print(json.dumps(value, indent=2))


def print_message(fields: Record) -> None:
    """Prints `fields` as one line of JSON with the format and the time, for another taskpanel.

    `agents --follow --json` prints the same lines. With no fields, the line is a heartbeat.
    """
    head = {"format": STREAM_FORMAT, "at": timestamp(time.time())}
    print(json.dumps(head | ({"pid": os.getpid()} if fields else {}) | fields), flush=True)


def glyphs_for(settings: Settings) -> Glyphs:
    return ASCII if settings.ascii or "utf" not in str(sys.stdout.encoding).lower() else UNICODE


def task_line(mark: str, task: PlainTask, text: str, id_cells: int, *notes: str) -> str:
    """Formats a task as one line. It is never cut short, since a pipe has no width."""
    parts = (text, f"@{task.owner}" if task.owner else "", task.other_status or "", *notes)
    return clean(f"{mark} {task.id:<{id_cells}} " + "  ".join(filter(None, parts)))


def print_list(
    ref: ListRef | None,
    entries: Iterable[Entry],
    problems: Sequence[Problem],
    glyphs: Glyphs | None,
    outdated: str | None,
) -> None:
    """Prints a list as text, or as JSON if `glyphs` is None."""
    if outdated:
        note(f"This plan is old: {outdated}")
    if glyphs is None:
        print_json(
            list_record(ref, entries, problems) | ({"outdated": outdated} if outdated else {})
        )
        return
    entries = list(entries)
    id_cells = max((len(entry.task.id) for entry in entries), default=0)
    has_sections = ref is not None and ref.is_file
    for section, members in groupby(entries, lambda e: e.task.section if has_sections else ""):
        part = list(members)
        if section:
            print(clean(f"{section}  {sum(e.task.is_completed for e in part)}/{len(part)}"))
        for task, group, blockers, *_ in part:
            blocked = (
                f"blocked by {' '.join(blockers)}" if blockers and not task.is_completed else ""
            )
            print(task_line(glyphs.of(group), task, task.label, id_cells, blocked))
    for file, reason in problems:
        note(f"! {file}: {reason}")


def print_columns(rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> None:
    """Prints a table without its empty columns. `right` lists the columns to align right."""
    from rich.cells import cell_len

    cleaned = [[clean(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cleaned, strict=True)]
    for row in cleaned:
        padding = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = (
            padding[at] + cell if at in right else cell + padding[at]
            for at, cell in enumerate(row)
            if widths[at]
        )
        print("  ".join(cells).rstrip())
