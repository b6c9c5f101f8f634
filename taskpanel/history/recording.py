"""Folds an observation into runs, so that any number of panels record each thing once."""

import json
import os
import sqlite3
from typing import Any, NamedTuple

from taskpanel.history.model import Observation, Origin
from taskpanel.tasks.source import Sighting


class _Row(NamedTuple):
    run: int
    text: str
    version: float
    gone: float | None

    @property
    def record(self) -> dict[str, Any]:
        record: dict[str, Any] = json.loads(self.text)
        return record


class Recording:
    """One observation of one list, inside a write transaction.

    With `insist`, what was seen is stored unless it was overwritten after the look began.
    """

    def __init__(
        self, db: sqlite3.Connection, origin: Origin, look: Observation, now: float, insist: bool
    ) -> None:
        self._db, self._origin, self._look = db, origin, look
        self._now, self._insist = now, insist
        # Another panel may be a moment ahead of us, so the run before the latest matters too.
        recent = db.execute(
            "SELECT id, ended FROM runs WHERE path = ? ORDER BY id DESC LIMIT 2",
            (os.fsencode(origin.path),),
        ).fetchall()
        self._recent: list[int] = [run for run, _ in recent]
        self._run: int | None = recent[0][0] if recent and recent[0][1] is None else None
        self._changed: set[int] = set()

    def apply(self) -> None:
        look = self._look
        # A task that goes before history knows it, as after `--clear`, is saved on its way out.
        for sighting in look.gone:
            if not self._rows(sighting.task.id):
                self._store(sighting, None, witnessed=False)
        current = [(s, self._row(s.task.id)) for s in look.seen if not self._store_if_late(s)]
        leaving = self._leaving()
        self._mark_gone(leaving)
        if (replaced := self._replaced_by_new_run(current, bool(leaving))) is not None:
            self._mark_gone(replaced)
            self._roll_over()
            current = [(sighting, self._row(sighting.task.id)) for sighting, _ in current]
        for sighting, row in current:
            self._store(sighting, row, look.witnessed)
        if leaving and not self._present(1):
            self._end_run()
        for run in self._changed:
            self._db.execute(
                "UPDATE runs SET last_seen = max(last_seen, ?) WHERE id = ?", (look.ended, run)
            )

    def _rows(self, task_id: str) -> list[_Row]:
        """The task's rows in the recent runs, newest first."""
        query = "SELECT run, record, version, gone FROM tasks WHERE run = ? AND id = ?"
        found = (self._db.execute(query, (run, task_id)).fetchone() for run in self._recent)
        return [_Row(*row) for row in found if row]

    def _row(self, task_id: str) -> _Row | None:
        return next((row for row in self._rows(task_id) if row.run == self._run), None)

    def _present(self, limit: int = -1) -> list[tuple[str, float]]:
        query = "SELECT id, version FROM tasks WHERE run = ? AND gone IS NULL LIMIT ?"
        return self._db.execute(query, (self._run, limit)).fetchall()

    def _is_after(self, moment: float, other: float) -> bool:
        """A moment in the future only means that the clock was set back, so it does not count."""
        return other < moment <= self._now

    def _is_outdated(self, sighting: Sighting, row: _Row) -> bool:
        # Before a delete, only a write made since the read counts: file times alone can mislead.
        read_at = max(sighting.version, self._look.began) if self._insist else sighting.version
        return self._is_after(row.version, read_at)

    def _store_if_late(self, sighting: Sighting) -> bool:
        """File a sighting made before another panel saw that task go under the run it was in."""
        for row in self._rows(sighting.task.id):
            if row.gone is None:
                return False
            if self._is_after(row.gone, self._look.began) and (
                row.record["subject"] == sighting.task.subject or self._is_outdated(sighting, row)
            ):
                self._store(sighting, row, self._look.witnessed, gone=row.gone)
                return True
        return False

    def _leaving(self) -> list[str]:
        look = self._look
        if look.whole:
            seen = {sighting.task.id for sighting in look.seen}
            candidates = [pair for pair in self._present() if pair[0] not in seen]
        else:
            rows = ((sighting.task.id, self._row(sighting.task.id)) for sighting in look.gone)
            candidates = [(key, row.version) for key, row in rows if row and row.gone is None]
        moment = look.began if look.whole else look.ended
        return [key for key, version in candidates if not self._is_after(version, moment)]

    def _replaced_by_new_run(
        self, current: list[tuple[Sighting, _Row | None]], some_left: bool
    ) -> list[str] | None:
        """If ids have started again, the ids whose old tasks are no more. Otherwise None."""
        replaced = []
        reused = False
        for sighting, row in current:
            if row and not self._is_after(row.version, sighting.version):
                record = row.record
                renamed = record["subject"] != sighting.task.subject
                undone = record["status"] == "completed" and sighting.task.status == "pending"
                if row.gone is not None:
                    reused |= renamed
                elif renamed or undone:
                    replaced.append(sighting.task.id)
        # One task renamed or reopened before our eyes is an edit, even in a list of one.
        abrupt = some_left or (self._look.whole and replaced) or len(replaced) > 1
        if reused or (
            current and abrupt and len(self._present(len(replaced) + 1)) == len(replaced)
        ):
            return replaced
        return None

    def _mark_gone(self, task_ids: list[str]) -> None:
        self._db.executemany(
            "UPDATE tasks SET gone = ? WHERE run = ? AND id = ?",
            [(self._look.ended, self._run, task_id) for task_id in task_ids],
        )

    def _end_run(self) -> None:
        self._db.execute("UPDATE runs SET ended = ? WHERE id = ?", (self._look.ended, self._run))
        self._run = None

    def _roll_over(self) -> None:
        """End the run. Any task that is still on disk moves on to the next one."""
        old, staying = self._run, [task_id for task_id, _ in self._present()]
        self._end_run()
        moves = [(self._open_run(), old, task_id) for task_id in staying]
        self._db.executemany("UPDATE tasks SET run = ? WHERE run = ? AND id = ?", moves)
        if staying:
            self._db.execute(
                "UPDATE events SET run = :new WHERE run = :old"
                " AND task IN (SELECT id FROM tasks WHERE run = :new)",
                {"new": self._run, "old": old},
            )

    def _open_run(self) -> int:
        if self._run is None:
            origin, moment = self._origin, self._look.began
            path, name = os.fsencode(origin.path), os.fsencode(origin.name)
            self._run = self._db.execute(
                "INSERT INTO runs (path, name, restorable, first_seen, last_seen)"
                " VALUES (?, ?, ?, ?, ?)",
                (path, name, origin.restorable, moment, moment),
            ).lastrowid
            assert self._run is not None
            self._recent.insert(0, self._run)
        return self._run

    def _store(
        self, sighting: Sighting, row: _Row | None, witnessed: bool, gone: float | None = None
    ) -> None:
        task = sighting.task
        text = json.dumps(task.to_dict())
        if row and row.gone == gone and (row.text == text or self._is_outdated(sighting, row)):
            if self._insist:
                # History is about to hold the only copy, so its retention starts now.
                self._changed.add(row.run)
            return
        run = row.run if row else self._open_run()
        self._changed.add(run)
        self._db.execute(
            "INSERT OR REPLACE INTO tasks VALUES (?, ?, ?, ?, ?, ?, ?)",
            (run, task.id, text, task.status, task.is_placeholder, sighting.version, gone),
        )
        before = row.record if row else {}
        owner = task.owner or None
        if (before.get("status"), before.get("owner") or None) != (task.status, owner):
            at = min(sighting.written, self._look.ended)
            self._db.execute(
                "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)",
                (run, task.id, at, task.status, json.dumps(owner), witnessed),
            )
