"""Converts the tasks that an operation returns to the JSON that callers receive."""

from collections.abc import Sequence

from taskpanel.ledger.names import is_task_id
from taskpanel.ledger.reader import LedgerReader
from taskpanel.shapes import Record, task_record
from taskpanel.tasks.ids import sort_key
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.source import ListRef


def records_of(ref: ListRef, tasks: Sequence[PlainTask]) -> list[Record]:
    """Return each task's JSON record. Only the files of their blockers are read."""
    blockers = {each for task in tasks for each in task.blocked_by if is_task_id(each)}
    seen = LedgerReader(ref.path).read(f"{each}.json" for each in blockers).seen
    unfinished = {each.task.id for each in seen if not each.task.is_completed}
    return [
        task_record(task, sorted(unfinished.intersection(task.blocked_by), key=sort_key))
        for task in tasks
    ]
