"""Reads a list one time, for callers that do not watch it."""

import time

from taskpanel.errors import NotFound, Refused
from taskpanel.ledger.names import names_task
from taskpanel.system.files import modified_at
from taskpanel.tasks.ids import sort_key
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.source import Problem, Source
from taskpanel.tasks.table import TableBuilder, TaskTable

_RETRIES = 5
_RETRY_SECONDS = 0.02


def sorted_problems(problems: dict[str, str]) -> tuple[Problem, ...]:
    return tuple(Problem(name, problems[name]) for name in sorted(problems, key=sort_key))


def read_once(source: Source) -> tuple[TaskTable, tuple[Problem, ...]]:
    return _read(source).table, sorted_problems(dict(source.problems))


def read_entry(source: Source, task_id: str) -> tuple[PlainTask, tuple[str, ...]]:
    """Read the list, and return one task and the ids of its unfinished blockers.

    This also finds a teammate's placeholder, which lists hide. Raises NotFound or Refused.
    """
    builder = _read(source)
    if reading := builder.readings.get(task_id):
        return reading.task, builder.open_blockers(reading.task)
    for name, reason in source.problems.items():
        if names_task(name, task_id):
            raise Refused(f"cannot read {name}: {reason}")
    raise NotFound(f"no task {task_id} in {source.folder.name}")


def _read(source: Source) -> TableBuilder:
    builder = TableBuilder()
    changes = source.read(source.names())
    for retries in reversed(range(_RETRIES)):
        builder.apply(changes, now=0.0, wall=time.time(), witnessed=False)
        # The agent writes in place, so a file that was touched just now may only be half written.
        bad = filter(source.concerns, source.problems)
        young = [name for name in bad if time.time() - modified_at(source.folder / name) < 1]
        if not (young and retries):
            break
        time.sleep(_RETRY_SECONDS)
        changes = source.read(young, force=True)
    return builder
