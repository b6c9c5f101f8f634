"""Keeps a note of each edit by the user, until the hook has told each of the list's agents.

A note is one file, named by its time. An empty file `NOTE.AGENT` beside it records that this agent
has been told. Creating that file is atomic, so hooks that run at once need no lock.
"""

import json
import os
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from taskpanel.errors import explained
from taskpanel.ledger.changes import FIELDS
from taskpanel.operations.edits.edit import Edit
from taskpanel.operations.state.files import folder_for, make_room, name_for
from taskpanel.settings.loading import state_path
from taskpanel.system.files import entries, write_together
from taskpanel.system.processes import ancestors
from taskpanel.system.records import brief, field, read_record
from taskpanel.tasks.source import ListRef

ADDED, DELETED = "added", "deleted"
MAX_NOTES = 200
MAX_LISTS = 50
KEEP_SECONDS = 7 * 86400

# An agent with no sessions file is assumed to have run for this many seconds.
_UNKNOWN_AGE = 600
_MAX_TOUCHED = 5000
_KEYS = FIELDS | {"blocked_by": "blockedBy", "blocks": "blocks", "metadata": "metadata"}


class Touched(NamedTuple):
    id: str
    what: Sequence[str]
    """This holds ADDED, DELETED, or the ledger's keys whose values changed."""
    subject: str = ""
    """This is set only for a deleted task. Other tasks' subjects are read from the list."""


def notes_folder(ref: ListRef) -> Path:
    return folder_for("edits", ref.key)


def touched_by(edit: Edit) -> list[Touched]:
    return [found for each in edit.ids if (found := _touched(edit, each)).what]


def leave_note(ref: ListRef, touched: Sequence[Touched]) -> None:
    """Save a note of the user's edit, which the hook later passes on to the list's agents.

    A failure is ignored, since the edit itself has succeeded.
    """
    if not touched:
        return
    folder = notes_folder(ref)
    note = {"tasks": [each._asdict() for each in touched[:_MAX_TOUCHED]], "by": _runner_marks()}
    name = f"{time.time_ns():020}-{os.urandom(4).hex()}"
    with suppress(OSError):
        make_room(folder, MAX_LISTS)
        write_together({folder / name: json.dumps(note).encode()}, lambda: None)
        _prune(folder)


def forget_subjects() -> None:
    """Removes the subjects from all notes. The agents still hear which tasks were deleted."""
    root = state_path("edits")
    for folder in entries(root):
        for name in filter(_is_note, entries(root / folder)):
            note = read_record(path := root / folder / name)
            tasks = [_touched_in(each) for each in field(note, "tasks", list[object]())]
            if any(each.subject for each in tasks):
                note["tasks"] = [each._replace(subject="")._asdict() for each in tasks]
                try:
                    write_together({path: json.dumps(note).encode()}, lambda: None)
                except OSError:
                    # On a full disk, the whole note goes.
                    with explained(f"cannot remove {path}"):
                        path.unlink(missing_ok=True)


def take_news(
    ref: ListRef, agent: str, started: float | None, own_marks: Collection[str]
) -> list[Touched]:
    """Return the edits that the named agent has not been told of, and mark them as told.

    Two kinds are left out: edits by the agent's own commands, which carry one of `own_marks`,
    and edits from before it started that another agent has been told of.
    """
    folder, mark = notes_folder(ref), name_for(agent)
    since = time.time() - _UNKNOWN_AGE if started is None else started
    names = set(entries(folder))
    heard = {name.partition(".")[0] for name in names if name.count(".") == 1}
    news = []
    for name in sorted(filter(_is_note, names)):
        at = _time_of(name)
        is_stale = at < time.time() - KEEP_SECONDS or (at < since and name in heard)
        if is_stale or f"{name}.{mark}" in names:
            continue
        with suppress(FileExistsError):
            (folder / f"{name}.{mark}").touch(exist_ok=False)
            note = read_record(folder / name)
            if not any(by in own_marks for by in field(note, "by", list[object]())):
                news += [_touched_in(each) for each in field(note, "tasks", list[object]())]
    return news


def _runner_marks() -> list[str]:
    """Return the session ids and pids that identify the agent that runs this process, if any."""
    # Only a writer needs this, and `hook` runs at each of the agent's steps.
    from taskpanel.agents import registry

    tools = [registry.tool(kind) for kind in registry.KINDS]
    marks = [session for tool in tools if (session := os.environ.get(tool.session_variable))]
    if any(os.environ.get(tool.command_variable) for tool in tools):
        marks += map(str, ancestors(os.getpid()))
    return marks


def _touched(edit: Edit, task_id: str) -> Touched:
    was, now = edit.before.get(task_id), edit.after.get(task_id)
    if now is None:
        return Touched(task_id, [DELETED], brief(edit.before[task_id].subject))
    if was is None:
        return Touched(task_id, [ADDED])
    changed = [key for name, key in _KEYS.items() if getattr(was, name) != getattr(now, name)]
    return Touched(task_id, changed)


def _touched_in(record: object) -> Touched:
    what = [each for each in field(record, "what", list[object]()) if isinstance(each, str)]
    return Touched(field(record, "id", ""), what, field(record, "subject", ""))


def _is_note(name: str) -> bool:
    return "." not in name and name[:20].isdecimal()


def _time_of(note: str) -> float:
    return int(note[:20]) / 1e9


def _prune(folder: Path) -> None:
    names = entries(folder)
    newest = sorted(filter(_is_note, names))[-MAX_NOTES:]
    oldest_kept = next((n for n in newest if _time_of(n) > time.time() - KEEP_SECONDS), "")
    for name in names:
        if name < oldest_kept:
            with suppress(FileNotFoundError):
                os.unlink(folder / name)
