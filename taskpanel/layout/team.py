"""Draws the team view: who works on what, who is idle, and which tasks are free to take."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from taskpanel.agents.model import Member, State
from taskpanel.layout.context import RowContext
from taskpanel.layout.line import Line, cells, fitted, gap, span
from taskpanel.layout.rows import Row
from taskpanel.layout.selection import difference
from taskpanel.layout.styles import FAINT, LOUD, STRONG
from taskpanel.tasks.sorted_map import SortedMap
from taskpanel.tasks.table import Entry, Group, TaskTable

_NOBODY = "no owner"
_NONE: SortedMap[Entry] = SortedMap()
_WITHOUT_TASK: dict[State, Line] = {
    "working": span("working, on no task", FAINT),
    "waiting": span("needs you", LOUD),
    "idle": span("idle", FAINT),
    "gone": span("gone", FAINT),
    "unknown": span("no task", FAINT),
}


class Workloads:
    """Tracks each owner's tasks, and updates them from the changes between two tables."""

    def __init__(self) -> None:
        self.table = TaskTable()
        self.owned: Counter[str] = Counter()
        self.assigned: Counter[str] = Counter()
        """This counts each owner's tasks that have not been started."""
        self.running: dict[str, SortedMap[Entry]] = {}
        self.free = _NONE

    def follow(self, table: TaskTable) -> "Workloads":
        left, came = difference(self.table, table)
        running: dict[str, dict[str, Entry | None]] = defaultdict(dict)
        free: dict[str, Entry | None] = {}
        for entries, step in ((left, -1), (came, 1)):
            for entry in entries:
                owner, kept = entry.task.owner or "", entry if step > 0 else None
                self.owned[owner] += step
                if entry.group is Group.RUNNING:
                    running[owner][entry.key] = kept
                elif owner and entry.group in (Group.READY, Group.BLOCKED):
                    self.assigned[owner] += step
                elif entry.group is Group.READY:
                    free[entry.key] = kept
        for owner, edits in running.items():
            self.running[owner] = self.running.get(owner, _NONE).edited(edits)
        for owner in {entry.task.owner or "" for entry in left}:
            if not self.owned[owner]:
                del self.owned[owner], self.assigned[owner]
                self.running.pop(owner, None)
        self.table, self.free = table, self.free.edited(free)
        return self


class TeamRows:
    """The rows of the team view. Members come first, and then any other owner of a task."""

    def __init__(
        self,
        loads: Workloads,
        roster: Sequence[Member],
        width: int,
        context: RowContext,
        *,
        is_gone: bool = False,
    ) -> None:
        self._loads, self._context = loads, context
        self._states = {member.name: member.state for member in roster}
        self._unlisted: State = "gone" if is_gone else "unknown"
        names = [*self._states, *sorted(loads.owned.keys() - {"", *self._states}), ""]
        self._busy = {name: tasks for name in names if (tasks := loads.running.get(name))}
        self._others = [name for name in names if name and name not in self._busy]
        widest = max((cells(span(n or _NOBODY)) for n in (*self._busy, *self._others)), default=0)
        self._name_cells = min(widest, width // 4)
        self._before_free = sum(map(len, self._busy.values())) + len(self._others) + 1

    def __len__(self) -> int:
        return self._before_free + len(self._loads.free)

    def window(self, start: int, count: int) -> list[Row]:
        rows: list[Row] = []
        for name, tasks in self._busy.items():
            if start < len(tasks) and len(rows) < count:
                lead = self._lead(name)
                rows += [Row(e, lead, False) for e in tasks.window(start, count - len(rows))]
            start = max(start - len(tasks), 0)
        rows += map(self._without_task, self._others[start : start + count - len(rows)])
        free = self._loads.free
        if start <= len(self._others) and len(rows) < count:
            rows.append(Row(None, span(f"Ready and unclaimed: {len(free) or 'none'}", STRONG)))
        start = max(start - len(self._others) - 1, 0)
        return rows + [Row(e, names_owner=False) for e in free.window(start, count - len(rows))]

    def position(self, task_id: str) -> int | None:
        before, key = 0, self._loads.table.key_of(task_id)
        for tasks in self._busy.values():
            if (offset := tasks.position(key)) is not None:
                return before + offset
            before += len(tasks)
        offset = self._loads.free.position(key)
        return None if offset is None else self._before_free + offset

    def _lead(self, name: str) -> Line:
        label = span(name, self._context.color_of(name)) if name else span(_NOBODY, FAINT)
        return fitted(label, self._name_cells, self._context.glyphs.ellipsis) + gap(1)

    def _without_task(self, name: str) -> Row:
        state, assigned = self._states.get(name, self._unlisted), self._loads.assigned[name]
        queued = span(f", {assigned} assigned" if assigned else "", FAINT)
        return Row(None, self._lead(name) + _WITHOUT_TASK[state] + queued)
