"""Folds an observation into runs, so that any number of panels record each thing once."""

import json
import sqlite3
from typing import NamedTuple

from taskpanel.history import rows
from taskpanel.history.model import SLACK_SECONDS, Observation, Origin
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.reading import task_from
from taskpanel.tasks.source import Sighting

# Less than this is the time between two readings of the clocks, or their drift.
_LEAST_STEP = 0.5
_ROW = "SELECT run, record, version, gone, is_seen, former_subjects FROM tasks"


class _Row(NamedTuple):
    run: int
    text: str
    version: float
    gone: float | None
    is_seen: bool
    former_subjects: str

    @property
    def task(self) -> PlainTask:
        return task_from(json.loads(self.text))


class Recording:
    """One observation of one list, inside a write transaction.

    With `insist`, what was seen is stored unless it was overwritten after the look began.
    """

    def __init__(
        self, db: sqlite3.Connection, origin: Origin, look: Observation, now: float, insist: bool
    ) -> None:
        self._db, self._origin, self._look = db, origin, look
        self._now, self._insist = now, insist
        self._key = rows.key_of(origin)
        query = "SELECT max(id) FROM runs WHERE key = ? AND ended IS NULL"
        self._run: int | None = db.execute(query, (self._key,)).fetchone()[0]
        # Another panel may be a moment or many runs ahead of us.
        near = [*self._runs_around(look.began), *self._runs_around(float("inf"))]
        past = [run for _, run in sorted(set(near), reverse=True) if run != self._run]
        self._recent: list[int] = [self._run, *past] if self._run else past
        self._changed: set[int] = set()

    def apply(self) -> None:
        look = self._look
        self._note_clock()
        # A task that goes before history knows it, as after `--clear`, is saved on its way out.
        for sighting in look.gone:
            if not (self._rows(sighting.task.id) or self._told_row(sighting)):
                self._store(sighting, None, witnessed=False)
        current = [(s, self._row(s.task.id)) for s in look.seen if not self._store_if_late(s)]
        leaving = self._leaving()
        self._mark_gone(leaving)
        if look.is_own_delete:
            self._mark_deleted()
        if (replaced := self._replaced_by_new_run(current, bool(leaving))) is not None:
            self._mark_gone(replaced)
            self._roll_over()
            current = [(sighting, self._row(sighting.task.id)) for sighting, _ in current]
        for sighting, row in current:
            self._store(sighting, row, look.witnessed)
        if leaving and not (self._present(1) or (look.is_own_delete and look.on_disk)):
            self._end_run()
        for run in self._changed:
            self._db.execute(
                "UPDATE runs SET last_seen = max(last_seen, ?) WHERE id = ?", (look.ended, run)
            )
            rows.describe_run(self._db, run, rows.about(self._origin), is_told=False)

    def _runs_around(self, moment: float) -> list[tuple[float, int]]:
        """The two that began last by then, and the two that began next."""
        query = "SELECT first_seen, id FROM runs WHERE key = ? AND first_seen"
        return [
            row
            for side in ("<= ? ORDER BY 1 DESC, 2 DESC", "> ? ORDER BY 1, 2")
            for row in self._db.execute(f"{query} {side} LIMIT 2", (self._key, moment))
        ]

    def _note_clock(self) -> None:
        """A new panel's clock may be that of another boot, so only a witness can tell a step."""
        if shift := self._look.clock_shift:
            self._db.execute(
                "UPDATE runs SET shift = :shift, stepped = stepped"
                " + ifnull((:shift - shift) * (:witnessed AND abs(:shift - shift) > :least), 0)"
                " WHERE id = :run",
                {
                    "shift": shift,
                    "witnessed": self._look.witnessed,
                    "least": _LEAST_STEP,
                    "run": self._run,
                },
            )

    def _rows(self, task_id: str) -> list[_Row]:
        """The task's rows in the recent runs, newest first."""
        query = f"{_ROW} WHERE run = ? AND id = ?"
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
        found, known = None, self._rows(sighting.task.id)
        for row in known:
            if row.gone is None:
                if not self._is_outdated(sighting, row):
                    return False
            elif self._is_after(row.gone, self._look.began) and (
                row.task.subject == sighting.task.subject or self._is_outdated(sighting, row)
            ):
                # Of several runs that used this id since, the first to end is the one it was in.
                found = row
        if not found and all(row.gone is not None for row in known):
            found = self._told_row(sighting)
        if found:
            self._store(sighting, found, self._look.witnessed, gone=found.gone)
        return found is not None

    def _told_row(self, sighting: Sighting) -> _Row | None:
        """A finished task's row in a run that was taken to be reset, though its file stayed."""
        if not sighting.task.is_completed:
            return None
        found = self._db.execute(
            f"{_ROW} WHERE id = :id AND told NOTNULL AND status = 'completed' AND gone >= :at"
            " AND run IN (SELECT id FROM runs WHERE key = :key AND first_seen <= :at + :slack"
            " ORDER BY first_seen DESC LIMIT 2)",
            {
                "id": sighting.task.id,
                "at": sighting.version,
                "key": self._key,
                "slack": SLACK_SECONDS,
            },
        )
        alike = (row for row in map(_Row._make, found) if row.task.subject == sighting.task.subject)
        return next(alike, None)

    def _leaving(self) -> list[str]:
        look = self._look
        there = {sighting.task.id for sighting in look.seen} if look.whole else look.on_disk
        if there is not None:
            candidates = [pair for pair in self._present() if pair[0] not in there]
        else:
            known = ((sighting.task.id, self._row(sighting.task.id)) for sighting in look.gone)
            candidates = [(key, row.version) for key, row in known if row and row.gone is None]
        moment = look.ended if there is None else look.began
        return [key for key, version in candidates if not self._is_after(version, moment)]

    def _replaced_by_new_run(
        self, current: list[tuple[Sighting, _Row | None]], some_left: bool
    ) -> list[str] | None:
        """If ids have started again, the ids whose old tasks are no more. Otherwise None."""
        replaced = []
        reused = False
        for sighting, row in current:
            if row and not self._is_after(row.version, sighting.version):
                before, status = row.task, rows.status_of(sighting.task)
                renamed = before.subject != sighting.task.subject
                undone = rows.status_of(before) in rows.FINISHED and (
                    status == "pending" or (sighting.displaces and status == "in_progress")
                )
                if row.gone is not None:
                    reused |= renamed
                elif renamed or undone:
                    replaced.append(sighting.task.id)
        # One task renamed or reopened before our eyes is an edit, even in a list of one.
        abrupt = some_left or (self._look.whole and replaced) or len(replaced) > 1
        abrupt = abrupt or (replaced and any(sighting.displaces for sighting, _ in current))
        if reused or (
            current and abrupt and len(self._present(len(replaced) + 1)) == len(replaced)
        ):
            return replaced
        return None

    def _mark_gone(self, task_ids: list[str]) -> None:
        self._db.executemany(
            "UPDATE tasks SET gone = ?, is_seen = 1 WHERE run = ? AND id = ?",
            [(self._look.ended, self._run, task_id) for task_id in task_ids],
        )

    def _mark_deleted(self) -> None:
        how = rows.UNDONE if self._look.is_undo else rows.DELETED_ON_PURPOSE
        for sighting in self._look.gone:
            for row in self._rows(sighting.task.id)[:1]:
                query = "UPDATE tasks SET is_deleted = ? WHERE run = ? AND id = ? AND gone NOTNULL"
                self._db.execute(query, (how, row.run, sighting.task.id))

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
            self._run = rows.insert_run(self._db, self._origin, self._look.began)
            self._recent.insert(0, self._run)
            self._note_clock()
            self._unsettle_told_lists()
        return self._run

    def _unsettle_told_lists(self) -> None:
        """A transcript may have told of a new run already, under another list or under none."""
        unsettle = "UPDATE lists SET unsettled_since = 0, revision = revision + 1 WHERE"
        self._db.execute(
            f"{unsettle} updated > ? AND (key = ? OR is_guess)", (self._look.began - 60, self._key)
        )
        if not self._origin.restorable:
            # A fork's plan is told under the list that it was forked from.
            self._db.execute(
                f"{unsettle} key IN (SELECT c.list FROM transcripts t"
                " JOIN changes c ON c.transcript = t.id WHERE t.list = ?)",
                (self._key,),
            )

    def _store(
        self, sighting: Sighting, row: _Row | None, witnessed: bool, gone: float | None = None
    ) -> None:
        task = sighting.task
        text = json.dumps(task.to_dict())
        if row and row.gone == gone and self._has_nothing_new(sighting, text, row):
            if self._insist:
                # History is about to hold the only copy, so its retention starts now.
                self._changed.add(row.run)
            if sighting.since is not None:
                # Another process may have found this write before its writer could tell of it.
                query = "UPDATE events SET witnessed = 1 WHERE run = ? AND task = ? AND at = ?"
                self._db.execute(f"{query} AND NOT witnessed", (row.run, task.id, sighting.since))
            return
        run = row.run if row else self._open_run()
        self._changed.add(run)
        before = row.task if row else None
        subjects = [*json.loads(row.former_subjects), before.subject] if row and before else []
        former = rows.former_subjects(subjects, task.subject)
        values = text, rows.status_of(task), task.is_placeholder, sighting.version, gone, former
        columns = "record, status, placeholder, version, gone, former_subjects"
        self._db.execute(
            f"UPDATE tasks SET ({columns}) = (?, ?, ?, ?, ?, ?), is_seen = 1,"
            " is_deleted = is_deleted * (gone NOTNULL) WHERE run = ? AND id = ?"
            if row
            else f"INSERT OR REPLACE INTO tasks ({columns}, run, id) VALUES (?,?,?,?,?,?,?,?)",
            (*values, run, task.id),
        )
        if not before or rows.state_of(before) != rows.state_of(task):
            self._add_event(run, sighting, witnessed)

    def _has_nothing_new(self, sighting: Sighting, text: str, row: _Row) -> bool:
        if row.text == text:
            return True
        # A transcript tells of a write a moment after it, and leaves out what the file has.
        is_same_write = not row.is_seen and row.version - sighting.version < SLACK_SECONDS
        if is_same_write and rows.state_of(row.task) == rows.state_of(sighting.task):
            return False
        return self._is_outdated(sighting, row)

    def _add_event(self, run: int, sighting: Sighting, witnessed: bool) -> None:
        status, owner = rows.state_of(sighting.task)
        at = min(sighting.since or sighting.written, self._look.ended)
        is_exact = witnessed or sighting.since is not None
        self._db.execute(
            "INSERT INTO events (run, task, at, status, owner, witnessed, stepped)"
            " SELECT id, ?, ?, ?, ?, ?, stepped FROM runs WHERE id = ?",
            (sighting.task.id, at, status, json.dumps(owner), is_exact, run),
        )
