"""Looks at a list, at moments chosen by the test."""

from pathlib import Path

from taskpanel.history.model import Event, Observation, Origin, Step
from taskpanel.tasks.reading import task_from
from taskpanel.tasks.source import TaskReading
from tests.support.ledgers import record

WORK = Origin("work", Path("lists", "work"), key="lists/work")


def written(at, task_id, status="pending", **fields):
    return TaskReading(task_from(record(task_id, status, **fields)), at, at)


def look(at, *seen, gone=(), whole=False):
    return Observation(at, at + 0.01, seen, gone, whole=whole, witnessed=not whole)


def in_progress(start, end):
    """The timeline of a task that was seen to start and to end."""
    changes = (start, "in_progress"), (end, "completed")
    return [Step(Event(at, status, None, True)) for at, status in changes]


def story(history):
    """Each run's outcome and subjects, oldest first."""
    return [
        (run.outcome, [each.task.subject for each in history.tasks(run.id)])
        for run in reversed(history.runs())
    ]


def everything(history):
    """Each run with its tasks, less the transcripts' row ids, which follow the order of import."""
    return [
        (run._replace(tasks=()), [e._replace(timeline=(e.events, e.spans)) for e in run.tasks])
        for run in history.details(history.runs())
    ]


def spent(history, run_id=1):
    """For each task: its seconds, its files' names, and how many replies count for it."""
    return [
        (
            each.seconds and round(each.seconds, 2),
            [Path(file).name for file in each.evidence.files],
            len(each.evidence.replies),
        )
        for each in history.tasks(run_id)
    ]


def use_daily(history, clock, days):
    """Lets so many days pass, with a write to history on each of the last ten."""
    clock.advance(max(days - 10, 0) * 86400)
    for _ in range(min(int(days), 10)):
        clock.advance(86400)
        history.record(WORK, [])
