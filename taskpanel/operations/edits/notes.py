"""Keeps a note of each edit by the user, until the hook has told each of the list's agents.

A note is one file, named by its time. An empty file `NOTE.AGENT` beside it records that this agent
has been told. Creating that file is atomic, so hooks that run at once need no lock.
"""

import json
import os
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from taskpanel.errors import explained
from taskpanel.ledger.format import is_task_id
from taskpanel.operations.state.files import StateFolder, name_for
from taskpanel.system.files import entries
from taskpanel.system.processes import ancestors
from taskpanel.system.records import field
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.source import ListRef
from taskpanel.text import counted

ADDED, DELETED = "added", "deleted"
MAX_NOTES = 200
MAX_LISTS = 50
KEEP_SECONDS = 7 * 86400

# An agent with no sessions file is assumed to have run for this many seconds.
_UNKNOWN_AGE = 600
_MAX_TOUCHED = 5000
MAX_TOLD = 20
_LONGEST_VALUE, _LONGEST_MESSAGE = 400, 8000


class EditedTask(NamedTuple):
    id: str
    what: Sequence[str]
    """This holds ADDED, DELETED, or the ledger's keys whose values changed."""
    subject: str = ""
    """This is set only for a deleted task. Other tasks' subjects are read from the list."""


def notes_folder(ref: ListRef) -> StateFolder:
    return StateFolder("edits", MAX_LISTS).inner(name_for(ref.key))


def leave_note(ref: ListRef, touched: Sequence[EditedTask]) -> None:
    """Saves a note of the user's edit, which the hook later passes on to the list's agents.

    A failure is ignored, since the edit itself has succeeded.
    """
    if not touched:
        return
    folder = notes_folder(ref)
    note = {"tasks": [each._asdict() for each in touched[:_MAX_TOUCHED]], "by": _caller_marks()}
    name = f"{time.time_ns():020}-{os.urandom(4).hex()}"
    if folder.write(name, note):
        _prune(folder)


def forget_subjects() -> None:
    """Removes the subjects from all notes. The agents still hear which tasks were deleted."""
    root = StateFolder("edits")
    for folder in map(root.inner, root.names()):
        for name in filter(_is_note, folder.names()):
            note = folder.read(name, dict[str, object]())
            tasks = _tasks_in(note)
            note["tasks"] = [each._replace(subject="")._asdict() for each in tasks]
            if any(each.subject for each in tasks) and not folder.write(name, note):
                # On a full disk, the whole note goes.
                with explained(f"cannot remove {folder.path / name}"):
                    (folder.path / name).unlink(missing_ok=True)


def take_untold_edits(
    ref: ListRef, agent: str, started: float | None, own_marks: Collection[str]
) -> list[EditedTask]:
    """Returns the edits that the named agent has not been told of, and marks them as told.

    Two kinds are left out: edits by the agent's own commands, which carry one of `own_marks`,
    and edits from before it started that another agent has been told of.
    """
    folder, mark = notes_folder(ref), name_for(agent)
    since = time.time() - _UNKNOWN_AGE if started is None else started
    names = set(entries(folder.path))
    told_to_anyone = {name.partition(".")[0] for name in names if name.count(".") == 1}
    news = []
    for name in sorted(filter(_is_note, names)):
        at = _time_of(name)
        is_stale = at < time.time() - KEEP_SECONDS or (at < since and name in told_to_anyone)
        if is_stale or f"{name}.{mark}" in names:
            continue
        with suppress(FileExistsError):
            (folder.path / f"{name}.{mark}").touch(exist_ok=False)
            note = folder.read(name, dict[str, object]())
            if not any(by in own_marks for by in field(note, "by", list[object]())):
                news += _tasks_in(note)
    return news


def _caller_marks() -> list[str]:
    """Returns the session ids and pids that identify the agent that runs this process, if any."""
    # Only a writer needs this, and `hook` runs at each of the agent's steps.
    from taskpanel.agents import registry

    tools = registry.TOOLS.values()
    marks = [session for tool in tools if (session := os.environ.get(tool.session_variable))]
    if any(os.environ.get(tool.command_variable) for tool in tools):
        marks += map(str, ancestors(os.getpid()))
    return marks


def _tasks_in(note: object) -> list[EditedTask]:
    tasks = []
    for record in field(note, "tasks", list[object]()):
        what = [each for each in field(record, "what", list[object]()) if isinstance(each, str)]
        tasks.append(EditedTask(field(record, "id", ""), what, field(record, "subject", "")))
    return tasks


def _is_note(name: str) -> bool:
    return "." not in name and name[:20].isdecimal()


def _time_of(note: str) -> float:
    return int(note[:20]) / 1e9


def _prune(folder: StateFolder) -> None:
    """Deletes the old notes, with the files that say who was told of them."""
    names = entries(folder.path)
    newest = sorted(filter(_is_note, names))[-MAX_NOTES:]
    oldest_kept = next((n for n in newest if _time_of(n) > time.time() - KEEP_SECONDS), "")
    for name in names:
        if name < oldest_kept:
            folder.remove(name)


def message_about(ref: ListRef, news: Iterable[EditedTask]) -> str | None:
    """Returns the text that tells an agent of the user's edits, or None if there is nothing to say.

    The values are read from the list now, so that none is out of date.
    """
    # This import takes 5 ms. `hook` runs at each of the agent's steps, and seldom gets here.
    from taskpanel.ledger.reader import read_tasks

    by_id: dict[str, EditedTask] = {}
    for each in news:
        if is_task_id(each.id):
            earlier = by_id[each.id].what if each.id in by_id else ()
            by_id[each.id] = each._replace(what=list(dict.fromkeys([*earlier, *each.what])))
    present = read_tasks(ref.path, by_id)
    lines = [line for each in by_id.values() if (line := _line(each, present.get(each.id)))]
    if not lines:
        return None
    told = lines[:MAX_TOLD]
    while len(told) > 1 and sum(map(len, told)) > _LONGEST_MESSAGE:
        told.pop()
    if untold := len(lines) - len(told):
        told.append(f"and {counted(untold, 'more task')}: list the tasks to see them")
    return "\n- ".join(["The user has edited your task list. Take this into account:", *told])


def _line(touched: EditedTask, task: PlainTask | None) -> str | None:
    what, is_new = touched.what, ADDED in touched.what[:1]
    if task is None:
        was_known = DELETED in what and not is_new
        subject = f" {_quoted(touched.subject)}" if touched.subject else ""
        return f"deleted task #{touched.id}{subject}" if was_known else None
    record = task.to_dict()
    if is_new:
        keys = [key for key in ("status", "owner", "blockedBy", "description") if record.get(key)]
    else:
        keys = [key for key in what if key not in (ADDED, DELETED)]
    values = "; ".join(f"{key} is {_quoted(record.get(key) or None)}" for key in keys)
    line = f"{'added' if is_new else 'changed'} task #{task.id} {_quoted(task.subject)}"
    if not keys:
        return f"put back task #{task.id} {_quoted(task.subject)}" if ADDED in what else None
    return f"{line}: {values}" if is_new else f"{line}: now {values}"


def _quoted(value: object) -> str:
    """Quotes a value on one line, so that a task's text cannot pass for a line of ours."""
    text = "empty" if value is None else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}… (cut short)"
