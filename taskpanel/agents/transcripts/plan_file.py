"""Reads a Markdown file as a list. The file is never written."""

import os
import re
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from pathlib import Path

from taskpanel.agents.transcripts.plans import Plan, PlanSource, PlanSteps
from taskpanel.errors import Refused, Unreadable
from taskpanel.system.files import Signature, read_small, signature
from taskpanel.tasks.markdown import MAX_ITEMS, Checklist, checklist_text, parse_checklist
from taskpanel.tasks.marks import split_label
from taskpanel.tasks.plain import PlainTask

# These recognise a task in the next version of its file. The surest comes first.
_LIKENESSES: tuple[Callable[[PlainTask], object], ...] = (
    lambda task: (task.subject, task.section),
    lambda task: task.subject,
    # The plan was numbered afresh.
    lambda task: split_label(task.subject)[1],
    # The task was reworded, or got a note as it was ticked.
    lambda task: split_label(task.subject)[0] or tuple(re.findall(r"\w+", task.subject)[:3]),
)


def read_plan(path: Path) -> tuple[Checklist, os.stat_result]:
    """Returns the file's tasks and its `stat` result. Raises FileNotFoundError or Unreadable."""
    data, status = read_small(path)
    try:
        return parse_checklist(checklist_text(data)), status
    except Refused as error:
        raise Unreadable(str(error)) from None


class _FileSteps(PlanSteps):
    """Keeps a task's id when lines move, or when it vanishes and returns, as between branches."""

    def __init__(self) -> None:
        super().__init__()
        self._absent: list[PlainTask] = []

    def replace(self, steps: Sequence[PlainTask]) -> bool:
        unmatched = {task.id: task for task in (*self.tasks, *self._absent)}
        ids: dict[int, str] = {}
        for likeness in _LIKENESSES:
            alike: dict[object, deque[str]] = defaultdict(deque)
            for task in unmatched.values():
                alike[likeness(task)].append(task.id)
            for index, step in enumerate(steps):
                if index not in ids and (found := alike.get(likeness(step))):
                    ids[index] = found.popleft()
                    del unmatched[ids[index]]
        self.tasks, self._absent = [], list(unmatched.values())[:MAX_ITEMS]
        for index, step in enumerate(steps):
            if index not in ids:
                self.highest += 1
            self.tasks.append(step._replace(id=ids.get(index, str(self.highest))))
        return False


class PlanFile(PlanSource):
    """A Markdown file that is read as a list.

    It keeps its last tasks while the file is missing, empty or unreadable, as during a save.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._steps = _FileSteps()
        self._signature: Signature | None = None

    def new_plans(self) -> Sequence[Plan]:
        try:
            if signature(os.stat(self.path)) == self._signature:
                return []
        except OSError:
            self._signature = None
        try:
            checklist, status = read_plan(self.path)
        except FileNotFoundError:
            if self.tasks:
                raise Unreadable("the file is gone; these were its tasks") from None
            raise
        if not checklist.items:
            before = " now; these were its tasks" if self.tasks else ""
            raise Unreadable(f"the file has no tasks{before}")
        self._signature = signature(status)
        self.problems = {self.path.name: checklist.problem} if checklist.problem else {}
        steps = [item.as_task() for item in checklist.items]
        return [Plan(steps, status.st_mtime, is_timed=False)]
