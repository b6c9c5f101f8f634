"""Computes the runs of a Markdown plan, where a ticked box is the only sign of work."""

from collections.abc import Iterable, Sequence

from taskpanel.history.facts import Fact, Step, Ticked
from taskpanel.history.model import Event, Origin
from taskpanel.history.runs import FoldedRun, OpenRun, TrackedTask, finish
from taskpanel.tasks.plain import PlainTask

# A file such as TODO.md is used again and again. A finished plan's run ends after this pause.
_NEW_PLAN_SECONDS = 12 * 3600

_Identity = tuple[str, str]


def fold_ticks(facts: Iterable[Fact], origin: Origin) -> list[FoldedRun]:
    """Returns the runs of a Markdown plan, with each ticked task counted once.

    A ticked box is left out unless an agent is known to have ticked it.
    """
    runs: list[OpenRun] = []
    done: dict[_Identity, TrackedTask] = {}
    left: dict[_Identity, TrackedTask] = {}
    for fact in sorted(facts, key=lambda fact: (fact.at, repr(fact.content))):
        if not isinstance(ticked := fact.content, Ticked):
            continue
        if not runs or (not left and fact.at - runs[-1].facts[-1].at > _NEW_PLAN_SECONDS):
            runs.append(OpenRun())
            done = {}
        run = runs[-1]
        run.facts.append(fact)
        for task in ticked.done:
            if _identity(task) not in done:
                tracked = left.pop(_identity(task), None) or _new(task, run, fact)
                tracked.become(task, fact.at, fact.at)
                tracked.add_step(Step(Event(fact.at, "completed", None, True), fact.transcript))
                tracked.is_ticked = True
                done[_identity(task)] = tracked
        if ticked.left is not None:
            left = {
                key: left.get(key) or _new(task, run, fact)
                for task in ticked.left
                if (key := _identity(task)) not in done
            }
        _number(run, [*done.values(), *left.values()])
    return finish(runs, origin)


def _identity(task: PlainTask) -> _Identity:
    return task.section, task.subject


def _new(task: PlainTask, run: OpenRun, fact: Fact) -> TrackedTask:
    tracked = TrackedTask(task, run, fact.at, fact.at)
    tracked.become(task, fact.at, fact.at)
    tracked.is_imported = tracked.is_worked_on = True
    return tracked


def _number(run: OpenRun, tasks: Sequence[TrackedTask]) -> None:
    """Makes these the run's tasks, with ids from 1 in the given order.

    Ticked tasks are passed first, in the order of their ticks, so that their ids do not change.
    """
    run.tasks = {str(number): tracked for number, tracked in enumerate(tasks, 1)}
    for task_id, tracked in run.tasks.items():
        if tracked.task.id != task_id:
            tracked.task = tracked.task._replace(id=task_id)
