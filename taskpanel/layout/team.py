"""The team view: who is on what, who is idle, and what is free to take."""

from collections import Counter
from collections.abc import Sequence

from taskpanel.layout.line import cells, fitted, gap, span
from taskpanel.layout.rows import Look, Row
from taskpanel.layout.styles import FAINT, STRONG
from taskpanel.tasks.table import Entry, Group, TaskTable

_NOBODY = "no owner"


class TeamRows:
    """The roster comes first, but it is only a hint: every owner is shown, as written."""

    def __init__(self, table: TaskTable, roster: Sequence[str], width: int, look: Look) -> None:
        running: dict[str, list[Entry]] = {name: [] for name in roster}
        assigned: Counter[str] = Counter()
        for entry in table.entries:
            owner = entry.task.owner or ""
            if entry.group is Group.RUNNING:
                running.setdefault(owner, []).append(entry)
            elif owner:
                running.setdefault(owner, [])
                assigned[owner] += not entry.task.is_completed
        names = {n: span(n, look.color_of(n)) if n else span(_NOBODY, FAINT) for n in running}
        name_cells = min(max(map(cells, names.values()), default=0), width // 4)
        self._rows: list[Row] = []
        for name in sorted(running, key=lambda name: not running[name]):
            lead = fitted(names[name], name_cells, look.glyphs.ellipsis) + gap(1)
            self._rows += [Row(entry, lead, names_owner=False) for entry in running[name]]
            if not running[name]:
                queued = f", {assigned[name]} assigned" if assigned[name] else ""
                self._rows.append(Row(None, lead + span(f"idle{queued}", FAINT)))
        free = [entry for entry in table.groups[Group.READY] if not entry.task.owner]
        self._rows.append(Row(None, span(f"Ready and unclaimed: {len(free) or 'none'}", STRONG)))
        self._rows += [Row(entry, names_owner=False) for entry in free]
        self._positions = {r.entry.task.id: at for at, r in enumerate(self._rows) if r.entry}

    def __len__(self) -> int:
        return len(self._rows)

    def window(self, start: int, count: int) -> list[Row]:
        return self._rows[start : start + count]

    def position(self, task_id: str) -> int | None:
        return self._positions.get(task_id)
