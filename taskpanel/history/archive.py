"""History as the rest of the program sees it."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from taskpanel.clock import Clock
from taskpanel.errors import NotFound, Refused, Unreadable, explained
from taskpanel.history import database
from taskpanel.history.model import Event, Observation, Origin, Outcome, RecordedTask, Run
from taskpanel.history.recording import Recording
from taskpanel.tasks.ids import sort_key
from taskpanel.tasks.reading import task_from
from taskpanel.tasks.source import Restored, Sighting

KEEP_DAYS = 90
# Kept whatever their age, so that a clock set far ahead cannot empty history.
KEEP_NEWEST_RUNS = 200

# An unfinished task that went over two seconds before the rest was deleted, not lost with them.
_DELETED = "(t.status != 'completed' AND t.gone IS NOT NULL AND t.gone < ifnull(r.ended - 2, 1e99))"
_RUNS = f"""
    SELECT r.id, r.name, r.path, r.restorable, r.first_seen, r.last_seen, r.ended,
           sum(t.status = 'completed'), sum(NOT {_DELETED})
    FROM runs r JOIN tasks t ON t.run = r.id AND NOT t.placeholder
    WHERE r.id BETWEEN ? AND ? GROUP BY r.id ORDER BY r.id DESC LIMIT ?
"""
_TASKS = f"""
    SELECT t.id, t.record, t.gone IS NOT NULL, {_DELETED}
    FROM runs r JOIN tasks t ON t.run = r.id AND NOT t.placeholder WHERE r.id = ?
"""
_MAX_ID = 2**63 - 1


def _run(row: tuple[Any, ...]) -> Run:
    run_id, name, path, restorable, first_seen, last_seen, ended, done, total = row
    outcome: Outcome = "open" if ended is None else "completed" if done == total else "unfinished"
    origin = Origin(os.fsdecode(name), Path(os.fsdecode(path)), bool(restorable))
    return Run(run_id, origin, first_seen, last_seen, outcome, done, total)


class History:
    """Holds no connection, so any thread may call it. Every failure is a HistoryError."""

    def __init__(self, path: Path | None = None, clock: Clock | None = None) -> None:
        self.path = path or database.default_path()
        self._clock = clock or Clock()
        self._pruned_at: float | None = None

    def record(self, origin: Origin, looks: Iterable[Observation], *, insist: bool = False) -> None:
        with self._transaction(write=True) as db:
            # Pruning comes first, so that it never takes what this call was asked to keep.
            if self._pruned_at is None or self._clock.now() - self._pruned_at > 3600:
                self._prune(db)
            for look in looks:
                Recording(db, origin, look, self._clock.wall(), insist).apply()

    def save(self, origin: Origin, sightings: Sequence[Sighting], read_since: float) -> None:
        """Make sure that exactly these versions are on disk, before their files are deleted."""
        self.record(origin, [Observation(read_since, self._clock.wall(), sightings)], insist=True)

    def runs(self, limit: int | None = None) -> list[Run]:
        """The newest first."""
        return self._select_runs(0, _MAX_ID, limit or -1)

    def run(self, run_id: int) -> Run:
        if not (0 < run_id < _MAX_ID and (found := self._select_runs(run_id, run_id, 1))):
            raise NotFound(f"no run {run_id} in history; `taskpanel history` lists them")
        return found[0]

    def tasks(self, run_id: int) -> list[RecordedTask]:
        with self._transaction(write=False) as db:
            events: dict[str, list[Event]] = {}
            query = "SELECT task, at, status, owner, witnessed FROM events WHERE run = ?"
            for task_id, at, status, owner, seen in db.execute(f"{query} ORDER BY rowid", [run_id]):
                event = Event(at, status, json.loads(owner), bool(seen))
                events.setdefault(task_id, []).append(event)
            rows = sorted(db.execute(_TASKS, (run_id,)), key=lambda row: sort_key(row[0]))
            return [
                RecordedTask(
                    task_from(json.loads(record)),
                    tuple(events.get(task_id, ())),
                    bool(gone),
                    bool(deleted),
                )
                for task_id, record, gone, deleted in rows
            ]

    def restore(self, run_id: int) -> Restored:
        # filelock loads here, and not at start-up.
        from taskpanel.ledger.restore import restore_tasks

        origin = self.run(run_id).origin
        if not origin.restorable:
            raise Refused(f"run {run_id} is from a source that taskpanel only reads")
        recorded = self.tasks(run_id)
        # Whoever recovers a loss does not want back what was deleted on purpose before it.
        if any(each.gone and not (each.deleted or each.task.is_completed) for each in recorded):
            recorded = [each for each in recorded if not each.deleted]
        seen_to_go = {each.task.id for each in recorded if each.gone}
        return restore_tasks(origin.path, [each.task for each in recorded], seen_to_go)

    def clear(self) -> None:
        try:
            with self._transaction(write=True) as db:
                db.execute("DELETE FROM runs")
        except database.Corrupt:
            with explained(f"cannot remove {self.path}"):
                self.path.unlink()

    def _select_runs(self, first: int, last: int, limit: int) -> list[Run]:
        if not os.path.lexists(self.path):
            return []
        with self._transaction(write=False) as db:
            return [_run(row) for row in db.execute(_RUNS, (first, last, limit))]

    def _prune(self, db: sqlite3.Connection) -> None:
        db.execute(
            "DELETE FROM runs WHERE max(last_seen, ifnull(ended, 0)) < ?"
            " AND id NOT IN (SELECT id FROM runs ORDER BY id DESC LIMIT ?)",
            (self._clock.wall() - KEEP_DAYS * 86400, KEEP_NEWEST_RUNS),
        )
        self._pruned_at = self._clock.now()

    @contextmanager
    def _transaction(self, *, write: bool) -> Iterator[sqlite3.Connection]:
        try:
            with database.transaction(self.path, write=write) as db:
                yield db
        except (ValueError, KeyError, Unreadable) as error:
            # SQLite checks its pages, not the JSON in them.
            raise database.corrupt(self.path) from error
