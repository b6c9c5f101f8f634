"""Decides which tasks a list shows, and in what order: by status, by section or by owner."""

from collections import Counter
from collections.abc import Callable, Sequence
from enum import Enum
from itertools import groupby

from taskpanel.agents.model import Member, State
from taskpanel.layout.chrome import extent
from taskpanel.layout.glyphs import Glyphs
from taskpanel.layout.line import Line, cells, clipped, fitted, gap, span
from taskpanel.layout.rows import Row, RowContext
from taskpanel.layout.styles import FAINT, LOUD, STRONG
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.sorted_map import SortedMap
from taskpanel.tasks.table import Entry, Group, TaskTable
from taskpanel.text import folded


def difference(old: TaskTable, new: TaskTable) -> tuple[list[Entry], list[Entry]]:
    """Returns the entries that left `old`, and those new in `new`. A changed one is in both."""
    before = {id(entry): entry for entry in old.entries.not_shared(new.entries)}
    came = [e for e in new.entries.not_shared(old.entries) if before.pop(id(e), None) is None]
    return list(before.values()), came


class TaskSubset:
    """Keeps the tasks that pass a test, and tests only the changed ones in each new table."""

    def __init__(self, test: Callable[[PlainTask], bool]) -> None:
        self._test = test
        self._table = TaskTable()
        self._groups = self._table.groups

    def groups_in(self, table: TaskTable) -> tuple[SortedMap[Entry], ...]:
        left, came = difference(self._table, table)
        edits: list[dict[str, Entry | None]] = [{} for _ in Group]
        for entry in left:
            edits[entry.group][entry.key] = None
        for entry in came:
            if self._test(entry.task):
                edits[entry.group][entry.key] = entry
        self._table, self._groups = table, tuple(map(SortedMap.edited, self._groups, edits))
        return self._groups


class Filter(Enum):
    ALL = tuple(Group)
    OPEN = (Group.RUNNING, Group.READY, Group.BLOCKED)
    READY = (Group.READY,)
    BLOCKED = (Group.BLOCKED,)

    def next(self) -> "Filter":
        filters = list(Filter)
        return filters[(filters.index(self) + 1) % len(filters)]


def search(query: str) -> TaskSubset:
    """Selects the tasks that match every word, by text, owner or id. `#7` matches the id 7."""
    words = folded(query).split()

    def matches(task: PlainTask) -> bool:
        parts = task.subject, task.active_form or "", task.description, f"@{task.owner or ''}"
        text = folded("\n".join(parts))
        return all(word in text or word.removeprefix("#") == task.id.casefold() for word in words)

    return TaskSubset(matches)


class Listing:
    """A list's rows: in id order if all fit in `height`, or else by group, running tasks first."""

    def __init__(
        self,
        table: TaskTable,
        height: int,
        only: Filter = Filter.ALL,
        found: Sequence[SortedMap[Entry]] | None = None,
    ) -> None:
        """Lists the tasks that pass `only`. In a search, `found` has the matches of each group."""
        self._table = table
        groups = found or table.groups
        self._groups: dict[Group, SortedMap[Entry]] = {each: groups[each] for each in only.value}
        self._parts = list(self._groups.values())
        if len(self) <= height:
            by_key = {entry.key: entry for part in self._parts for entry in part}
            self._parts = [SortedMap[Entry]().edited(by_key)]

    def __len__(self) -> int:
        return sum(map(len, self._parts))

    def window(self, start: int, count: int) -> list[Row]:
        entries: list[Entry] = []
        for part in self._parts:
            entries += part.window(start, count - len(entries))
            start = max(start - len(part), 0)
        return [Row(entry) for entry in entries]

    def position(self, task_id: str) -> int | None:
        before, key = 0, self._table.key_of(task_id)
        for part in self._parts:
            if (offset := part.position(key)) is not None:
                return before + offset
            before += len(part)
        return None

    def truncated(self, count: int, cursor: int | None) -> list[int]:
        """Returns the positions of the first `count` rows, for a list that is cut short.

        A cursor further down takes the last row, unless a running task needs it.
        """
        positions = list(range(count))
        running = len(self._groups.get(Group.RUNNING, ()))
        if cursor is not None and cursor >= count > running:
            positions[-1] = cursor
        return positions

    def hidden(self, shown: list[Row], width: int) -> str:
        """Counts by status the tasks that `shown` leaves out, in the longest wording that fits."""
        counts = Counter({group: len(entries) for group, entries in self._groups.items()})
        counts.subtract(row.entry.group for row in shown if row.entry)
        pending = counts[Group.READY] + counts[Group.BLOCKED]
        done = counts[Group.FRESH] + counts[Group.DONE]
        numbers = counts[Group.RUNNING], pending, done, counts[Group.ASIDE]

        def by_status(*words: str) -> str:
            return ", ".join(f"{n} {word}" for n, word in zip(numbers, words, strict=True) if n)

        full = by_status("running", "pending", "done", "set aside")
        wordings = (f"{sum(numbers)} more: {full}", full, by_status("run", "pend", "done", "aside"))
        return next((each for each in wordings if len(each) <= width), wordings[-1])


_HEADING_STAYS_FROM_ROWS = 4


class SectionRows:
    """The rows of a Markdown plan: its tasks in the file's order, under their sections."""

    def __init__(self, table: TaskTable, width: int, glyphs: Glyphs) -> None:
        self._rows: list[Row] = []
        self._headings: list[int | None] = []
        """For each row, the position of its section's heading."""
        for section, group in groupby(table.entries, lambda entry: entry.task.section):
            entries = list(group)
            heading = len(self._rows) if section else None
            if section:
                done = sum(entry.task.is_completed for entry in entries)
                count = gap(2) + span(f"{done}/{len(entries)}", FAINT)
                title = span(section, FAINT if done == len(entries) else STRONG)
                title = clipped(title, max(width - cells(count) - 2, 1), glyphs.ellipsis)
                self._rows.append(Row(None, title + count))
            self._rows += map(Row, entries)
            self._headings += [heading] * (len(self._rows) - len(self._headings))
        self._entries = {at: row.entry for at, row in enumerate(self._rows) if row.entry}

    def __len__(self) -> int:
        return len(self._rows)

    def window(self, start: int, count: int) -> list[Row]:
        return self._rows[start : start + count]

    def position(self, task_id: str) -> int | None:
        return next((at for at, entry in self._entries.items() if entry.task.id == task_id), None)

    def next_open(self) -> int:
        """Finds the task after the one last seen to complete, or else the first unfinished one."""
        entries = self._entries.items()
        ticks = [(e.since, at) for at, e in entries if e.task.is_completed and e.witnessed]
        if ticks:
            return next((at for at, _ in entries if at > max(ticks)[1]), max(ticks)[1])
        return next((at for at, e in entries if not e.task.is_completed), len(self) - 1)

    def default_top(self, count: int) -> int:
        """Returns the top row that puts a third of `count` rows before the next open task."""
        # The heading covers the top row, and the latest tick should still show.
        before = max(count // 3, 2) if count >= _HEADING_STAYS_FROM_ROWS else count // 3
        return max(min(self.next_open() - before, len(self) - count), 0)

    def extent(self, positions: Sequence[int]) -> str:
        """Says which of the tasks are on screen. Headings do not count."""
        shown = [index for index, at in enumerate(self._entries) if at in positions]
        return extent(shown[0], len(shown), len(self._entries)) if shown else ""

    def on_screen(self, top: int, count: int, cursor: int | None) -> list[int]:
        """Returns the positions of `count` rows from `top`. A heading may replace the first."""
        positions = list(range(top, top + count))
        heading = self._headings[top]
        if heading is not None and count >= _HEADING_STAYS_FROM_ROWS and cursor != top:
            positions[0] = heading
        return positions


_NOBODY = "no owner"
_WITHOUT_TASK: dict[State, Line] = {
    "working": span("working, on no task", FAINT),
    "waiting": span("needs you", LOUD),
    "idle": span("idle", FAINT),
    "gone": span("gone", FAINT),
    "unknown": span("no task", FAINT),
}


class TaskCounts:
    """Counts a list's tasks by owner and group, at a cost that grows with the change only."""

    def __init__(self) -> None:
        self.table = TaskTable()
        self.owned: Counter[tuple[str, Group]] = Counter()
        self.dependent = 0
        """How many tasks depend on another."""
        self.unowned = TaskSubset(lambda task: not task.owner)

    def follow(self, table: TaskTable) -> "TaskCounts":
        for step, entries in zip((-1, 1), difference(self.table, table), strict=True):
            for entry in entries:
                self.dependent += step * bool(entry.task.blocked_by)
                if entry.task.owner:
                    self.owned[entry.task.owner, entry.group] += step
        self.table, self.owned = table, +self.owned
        return self


class TeamRows:
    """Says what each member, and then each other owner, works on, and which tasks are free."""

    def __init__(
        self,
        counts: TaskCounts,
        roster: Sequence[Member],
        width: int,
        context: RowContext,
        *,
        is_gone: bool = False,
    ) -> None:
        self._table = counts.table
        self._free = counts.unowned.groups_in(counts.table)[Group.READY]
        states = {member.name: member.state for member in roster}
        names = [*states, *sorted({owner for owner, _ in counts.owned} - states.keys())]
        running: dict[str, list[Entry]] = {name: [] for name in names}
        for entry in counts.table.groups[Group.RUNNING]:
            running.setdefault(entry.task.owner or "", []).append(entry)
        labels = {n: span(n or _NOBODY, context.color_of(n) if n else FAINT) for n in running}
        size = min(max(map(cells, labels.values()), default=0), width // 4)
        leads = {n: fitted(labels[n], size, context.glyphs.ellipsis) + gap(1) for n in labels}
        self._rows = [Row(e, leads[name], False) for name, tasks in running.items() for e in tasks]
        for name in (each for each in names if not running[each]):
            assigned = counts.owned[name, Group.READY] + counts.owned[name, Group.BLOCKED]
            words = _WITHOUT_TASK[states.get(name, "gone" if is_gone else "unknown")]
            words += span(f", {assigned} assigned" if assigned else "", FAINT)
            self._rows.append(Row(None, leads[name] + words))
        heading = f"Ready and unclaimed: {len(self._free) or 'none'}"
        self._rows.append(Row(None, span(heading, STRONG)))

    def __len__(self) -> int:
        return len(self._rows) + len(self._free)

    def window(self, start: int, count: int) -> list[Row]:
        rows = self._rows[start : start + count]
        free = self._free.window(max(start - len(self._rows), 0), count - len(rows))
        return rows + [Row(entry, names_owner=False) for entry in free]

    def position(self, task_id: str) -> int | None:
        if (offset := self._free.position(self._table.key_of(task_id))) is not None:
            return len(self._rows) + offset
        ids = (row.entry and row.entry.task.id for row in self._rows)
        return next((at for at, each in enumerate(ids) if each == task_id), None)
