"""How values are kept in rows, the same for what a panel saw and what a transcript told."""

import json
import os
import sqlite3
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from taskpanel.history.model import Origin
from taskpanel.tasks.plain import PlainTask

MAX_FORMER_SUBJECTS = 10
# In the `status` column: neither done nor open, as when cancelled.
SET_ASIDE = "aside"
FINISHED = ("completed", SET_ASIDE)
# In the `is_deleted` column.
DELETED_ON_PURPOSE, UNDONE = 1, 2

ORIGIN_COLUMNS = "name, path, restorable, key, about"


def status_of(task: PlainTask) -> str:
    return SET_ASIDE if task.other_status else task.status


def state_of(task: PlainTask) -> tuple[str, str | None]:
    """What an event records."""
    return task.other_status or task.status, task.owner or None


def former_subjects(subjects: Iterable[str], current: str) -> str:
    earlier = [each for each in dict.fromkeys(subjects) if each != current]
    return json.dumps(earlier[-MAX_FORMER_SUBJECTS:])


def key_of(origin: Origin) -> bytes:
    return os.fsencode(origin.key or origin.path)


def about(origin: Origin) -> dict[str, Any]:
    """As much as is known of whose the list was."""
    known = {
        "kind": origin.kind,
        "agent_name": origin.agent_name,
        "project": origin.project and str(origin.project),
        "branch": origin.branch,
        "is_generated": origin.is_generated,
    }
    return {name: value for name, value in known.items() if value}


def origin_from(name: bytes, path: bytes, restorable: int, key: bytes, about: str) -> Origin:
    known = json.loads(about)
    if "project" in known:
        known["project"] = Path(known["project"])
    where = os.fsdecode(name), Path(os.fsdecode(path)), bool(restorable), os.fsdecode(key)
    return Origin(*where)._replace(**known)


def insert_run(db: sqlite3.Connection, origin: Origin, moment: float) -> int:
    where = os.fsencode(origin.name), os.fsencode(origin.path), origin.restorable, key_of(origin)
    run = db.execute(
        f"INSERT INTO runs ({ORIGIN_COLUMNS}, first_seen, last_seen) VALUES (?, ?, ?, ?, ?, ?, ?)",
        (*where, json.dumps(about(origin)), moment, moment),
    ).lastrowid
    assert run is not None
    return run


def describe_run(
    db: sqlite3.Connection, run: int, known: Mapping[str, Any], *, is_told: bool
) -> None:
    """A transcript knows the branch as it was then, so a panel only fills its gaps."""
    text, was_told = db.execute("SELECT about, is_told FROM runs WHERE id = ?", (run,)).fetchone()
    old = json.loads(text)
    new = {**old, **known} if is_told or not was_told else {**known, **old}
    if new != old:
        db.execute("UPDATE runs SET about = ? WHERE id = ?", (json.dumps(new), run))
