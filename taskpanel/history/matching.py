"""Finds the tasks that a panel saw and a transcript tells of, so that each is kept once."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from taskpanel.history.model import SLACK_SECONDS
from taskpanel.history.replay import Life
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.reading import task_from

# A record follows its write by less than this, unless the machine is very busy.
_PROMPTLY = 0.25
_SEEN = """
    SELECT t.run, t.record, t.version, t.gone, t.former_subjects, ifnull(e.at, t.version), e.status
    FROM tasks t JOIN runs r ON r.id = t.run LEFT JOIN events e ON e.rowid = (
        SELECT min(rowid) FROM events WHERE run = t.run AND task = t.id
    ) WHERE t.is_seen AND
"""


class Seen(NamedTuple):
    run: int
    task: PlainTask
    version: float
    gone: float | None
    former_subjects: list[str]
    first: float
    first_status: str | None


def seen_where(db: sqlite3.Connection, condition: str, *values: object) -> list[Seen]:
    return [
        Seen(run, task_from(json.loads(record)), version, gone, json.loads(former), *first)
        for run, record, version, gone, former, *first in db.execute(_SEEN + condition, values)
    ]


def matches(
    db: sqlite3.Connection,
    lives: Sequence[Life],
    keys: Collection[bytes],
    since: float,
    *,
    is_plan: bool,
    is_guess: bool,
) -> dict[Life, Seen]:
    """`lives` are all of one list, oldest first, and those from `since` on are of interest."""
    alike: dict[str, list[Life]] = defaultdict(list)
    for life in lives:
        # A plan's ids depend on how far back it was read.
        alike[life.task.subject if is_plan else life.task.id].append(life)
    since -= SLACK_SECONDS
    condition = "r.key = ? AND ifnull(r.ended, 1e99) >= ?"
    rows = [(row, True) for key in keys for row in seen_where(db, condition, key, since)]
    if is_guess:
        until = max(life.last for life in lives) + SLACK_SECONDS
        anywhere = seen_where(db, "t.version BETWEEN ? AND ? AND r.restorable", since, until)
        rows += [(row, False) for row in anywhere]
    found: dict[Life, Seen] = {}
    for row, is_same_list in sorted(rows, key=lambda pair: (not pair[1], pair[0].first)):
        rivals = alike.get(row.task.subject if is_plan else row.task.id, [])
        fits = _fits if is_same_list else _fits_closely
        if fitting := [life for life in rivals if fits(life, row, life is rivals[-1])]:
            life = _likeliest(fitting, row)
            # A task that was restored and then worked on goes on in its later run.
            if life not in found or (is_same_list and row.first <= life.last + SLACK_SECONDS):
                found[life] = row
    return found


def _likeliest(fitting: Sequence[Life], row: Seen) -> Life:
    begun = [life for life in fitting if life.first <= row.version + _PROMPTLY]
    same_id = [life for life in begun if life.task.id == row.task.id]
    return (same_id or begun or fitting[:1])[-1]


def _shares_subject(life: Life, row: Seen) -> bool:
    return not set(life.subjects).isdisjoint([row.task.subject, *row.former_subjects])


def _fits(life: Life, row: Seen, is_latest: bool) -> bool:
    began = life.first - SLACK_SECONDS
    if life.subjects and not _shares_subject(life, row):
        return False
    if row.version < began:
        is_earlier = row.task.is_completed and life.is_new
        if is_earlier or (row.gone is not None and row.gone < began):
            return False
    if row.first <= life.last + SLACK_SECONDS:
        return True
    is_as_left = not life.is_finished or row.first_status == "completed"
    return is_latest and life.gone is None and is_as_left


def _fits_closely(life: Life, row: Seen, _is_latest: bool) -> bool:
    """In a list that the transcript does not name, the very same write must show."""
    moments = (at for at, _ in life.edits)
    is_same_write = any(0 <= at - row.version + _PROMPTLY <= SLACK_SECONDS for at in moments)
    return is_same_write and _shares_subject(life, row)
