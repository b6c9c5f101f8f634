"""Describes the user's edits in a message for the agent."""

import json
from collections.abc import Iterable

from taskpanel.ledger.names import is_task_id
from taskpanel.ledger.reader import LedgerReader
from taskpanel.operations.edits.notes import ADDED, DELETED, Touched
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.source import ListRef
from taskpanel.text import counted

MAX_TOLD = 20
_LONGEST_VALUE = 400
_LONGEST_MESSAGE = 8000


def message_about(ref: ListRef, news: Iterable[Touched]) -> str | None:
    """Return the text that tells an agent of the user's edits, or None if there is nothing to say.

    The values are read from the list now, so that none is out of date.
    """
    by_id = _by_task(news)
    seen = LedgerReader(ref.path).read(f"{each}.json" for each in by_id).seen
    present = {each.task.id: each.task for each in seen}
    lines = [line for each in by_id.values() if (line := _line(each, present.get(each.id)))]
    if not lines:
        return None
    told = lines[:MAX_TOLD]
    while len(told) > 1 and sum(map(len, told)) > _LONGEST_MESSAGE:
        told.pop()
    if untold := len(lines) - len(told):
        told.append(f"and {counted(untold, 'more task')}: list the tasks to see them")
    return "\n- ".join(["The user has edited your task list. Take this into account:", *told])


def _by_task(news: Iterable[Touched]) -> dict[str, Touched]:
    merged: dict[str, Touched] = {}
    for each in news:
        if is_task_id(each.id):
            earlier = merged[each.id].what if each.id in merged else ()
            merged[each.id] = each._replace(what=list(dict.fromkeys([*earlier, *each.what])))
    return merged


def _line(touched: Touched, task: PlainTask | None) -> str | None:
    what = list(touched.what)
    is_new = what[:1] == [ADDED]
    if task is None:
        is_news = DELETED in what and not is_new
        subject = f" {_quoted(touched.subject)}" if touched.subject else ""
        return f"deleted task #{touched.id}{subject}" if is_news else None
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
    """Quote a value on one line, so that a task's text cannot pass for a line of ours."""
    text = "empty" if value is None else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}… (cut short)"
