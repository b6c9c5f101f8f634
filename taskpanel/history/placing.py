"""Writes a told run into history: into the run that a panel saw, or else into one of its own."""

import json
import os
import sqlite3
from collections.abc import Mapping
from contextlib import suppress
from operator import itemgetter
from typing import NamedTuple

from taskpanel.errors import Unreadable
from taskpanel.history import rows
from taskpanel.history.changes import changed
from taskpanel.history.matching import Seen, seen_where
from taskpanel.history.model import Origin
from taskpanel.history.replay import Life, ToldRun
from taskpanel.ledger.codec import decode
from taskpanel.system.files import read_small
from taskpanel.tasks.plain import PlainTask

_COLUMNS = "record, status, placeholder, version, gone, is_deleted, former_subjects, told"


class _Host(NamedTuple):
    first_seen: float
    id: int
    ended: float | None


class Placing:
    """One told run, inside a write transaction. Doing it again changes nothing.

    `claimed` has the runs that this list's earlier told runs took for their own.
    """

    def __init__(
        self,
        db: sqlite3.Connection,
        origin: Origin,
        told: ToldRun,
        seen: Mapping[Life, Seen],
        claimed: set[int],
    ) -> None:
        self._db, self._origin, self._told = db, origin, told
        self._seen, self._claimed = seen, claimed
        self._before: set[int] = set()
        self._subjects: dict[Life, str] = {}
        self._own: int | None = None

    def apply(self) -> None:
        lives = list(self._told.lives.values())
        for life in lives:
            self._take_back(life)
        hosts = self._hosts({self._seen[life].run for life in lives if life in self._seen})
        placed: dict[int, list[Life]] = {}
        for life in sorted(lives, key=lambda life: life not in self._seen):
            if run := self._place(life, hosts):
                placed.setdefault(run, []).append(life)
        for run, its_lives in placed.items():
            self._sum_up(run, its_lives)
        for run in self._before.difference(placed):
            drop_if_empty(self._db, run)

    def _take_back(self, life: Life) -> None:
        """Undoes what an earlier import wrote, which knew less."""
        query = "SELECT run, id, is_seen, record FROM tasks WHERE told = ?"
        for run, task_id, is_seen, record in self._db.execute(query, (life.key,)).fetchall():
            self._before.add(run)
            self._subjects[life] = json.loads(record)["subject"]
            forget_told(self._db, run, task_id, bool(is_seen))

    def _hosts(self, matched: set[int]) -> list[_Host]:
        """The runs in which a panel saw some of this one."""
        query = """SELECT first_seen, id, ended FROM runs r WHERE id = ?
            AND EXISTS (SELECT 1 FROM tasks WHERE run = r.id AND is_seen)"""
        found = (self._db.execute(query, (run,)).fetchone() for run in matched | self._before)
        return sorted(_Host(*row) for row in found if row) or self._still_open()

    def _still_open(self) -> list[_Host]:
        """A run that cannot have been reset, since a task of it is still unfinished on disk."""
        query = f"""SELECT first_seen, r.id, t.id FROM runs r JOIN tasks t ON t.run = r.id
            WHERE key = ? AND ended IS NULL AND restorable AND is_seen AND gone IS NULL
            AND status NOT IN {rows.FINISHED} AND first_seen <= ?"""
        values = rows.key_of(self._origin), self._told.changes[-1].entry.at
        for first_seen, run, task_id in self._db.execute(query, values):
            if os.path.exists(self._origin.path / f"{task_id}.json"):
                return [_Host(first_seen, run, None)]
        return []

    def _place(self, life: Life, hosts: list[_Host]) -> int | None:
        if row := self._seen.get(life):
            return self._amend(life, row)
        task = life.task._replace(subject=life.task.subject or self._subject_of(life))
        if not task.subject and not life.is_new:
            return None
        for host in hosts:
            if host.ended is None or host.ended >= life.first:
                if not self._origin.restorable:
                    return self._insert(
                        life, self._with_free_id(host.id, task), host.id, host.ended
                    )
                if not self._holds(host.id, task.id):
                    return self._insert(life, task, host.id, host.ended)
                # Under one id in one run it is the same task, renamed where nobody saw it.
                condition = "t.run = ? AND t.id = ? AND told IS NULL AND NOT ?"
                for row in seen_where(self._db, condition, host.id, task.id, life.is_new):
                    return self._amend(life, row)
        return self._insert(life, task, self._own_run(life), None)

    def _subject_of(self, life: Life) -> str:
        """For a task that a person made, and that the agent took up without reading it."""
        if life not in self._subjects and self._origin.restorable and life.gone is None:
            with suppress(FileNotFoundError, Unreadable):
                return decode(read_small(self._origin.path / f"{life.task.id}.json")[0]).subject
        return self._subjects.get(life, "")

    def _holds(self, run: int, task_id: str) -> bool:
        query = "SELECT 1 FROM tasks WHERE run = ? AND id = ?"
        return self._db.execute(query, (run, task_id)).fetchone() is not None

    def _with_free_id(self, run: int, task: PlainTask) -> PlainTask:
        if not self._holds(run, task.id):
            return task
        query = "SELECT max(CAST(id AS INTEGER)) + 1 FROM tasks WHERE run = ?"
        return task._replace(id=str(self._db.execute(query, (run,)).fetchone()[0]))

    def _own_run(self, life: Life) -> int:
        if self._own is None:
            for run in sorted(self._before - self._claimed):
                if self._db.execute(
                    "UPDATE runs SET first_seen = :at, last_seen = :at, ended = NULL"
                    " WHERE id = :run AND key = :key"
                    " AND NOT EXISTS (SELECT 1 FROM tasks WHERE run = :run AND is_seen)",
                    {"at": life.first, "run": run, "key": rows.key_of(self._origin)},
                ).rowcount:
                    self._own = run
                    break
            self._own = self._own or rows.insert_run(self._db, self._origin, life.first)
            self._claimed.add(self._own)
        return self._own

    def _insert(self, life: Life, task: PlainTask, run: int, ended: float | None) -> int:
        self._db.execute(
            f"INSERT OR REPLACE INTO tasks ({_COLUMNS}, run, id, is_seen)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0)",
            (*_values(life, task, life.last, life.gone or ended, life.subjects), run, task.id),
        )
        return self._add_events(life, run, task.id)

    def _amend(self, life: Life, row: Seen) -> int:
        """The file had what no transcript has, so only what was told since is laid over it."""
        known = [n for n, (at, _) in enumerate(life.edits, start=1) if at <= row.version]
        task = row.task
        for _, fields in life.edits[max(known, default=int(life.is_new)) :]:
            task = changed(task, fields)
        version = row.version if task == row.task else max(life.last, row.version)
        subjects = [*row.former_subjects, *life.subjects, row.task.subject]
        gone = life.gone if life.is_deleted else row.gone or life.gone
        self._db.execute(
            f"UPDATE tasks SET ({_COLUMNS}) = (?, ?, ?, ?, ?, max(?, is_deleted), ?, ?)"
            " WHERE run = ? AND id = ?",
            (*_values(life, task, version, gone, subjects), row.run, task.id),
        )
        return self._add_events(life, row.run, task.id)

    def _add_events(self, life: Life, run: int, task_id: str) -> int:
        self._db.executemany(
            "INSERT INTO events (run, task, at, status, owner, witnessed, transcript)"
            " VALUES (?, ?, ?, ?, ?, ?, ?)",
            [
                (run, task_id, at, status, json.dumps(owner), is_exact, transcript)
                for (at, status, owner, is_exact), transcript in life.events
            ],
        )
        return run

    def _sum_up(self, run: int, lives: list[Life]) -> None:
        first, last = min(life.first for life in lives), max(life.last for life in lives)
        known: dict[str, object] = {}
        changes = [each for each in self._told.changes if each.entry.at <= last]
        latest_first = map(json.loads, dict.fromkeys(each.about for each in reversed(changes)))
        # A run is its lead's, whichever worktree a helper was in.
        for _, about in sorted(latest_first, key=itemgetter(0)):
            known = about | known
        rows.describe_run(self._db, run, known, is_told=True)
        self._db.execute(
            """UPDATE runs SET is_told = 1, first_seen = CASE WHEN EXISTS (
                -- Tasks that were restored began in the run before, which stays before.
                SELECT 1 FROM runs other WHERE other.key = runs.key
                AND other.first_seen >= :first AND other.first_seen < runs.first_seen
            ) THEN first_seen ELSE min(first_seen, :first) END,
            last_seen = max(last_seen, :last), ended = ifnull(ended, (
                SELECT max(gone) FROM tasks WHERE run = :run GROUP BY run
                HAVING count(gone) = count(*)
            )) WHERE id = :run""",
            {"first": first, "last": last, "run": run},
        )


def _values(
    life: Life, task: PlainTask, version: float, gone: float | None, subjects: list[str]
) -> tuple[object, ...]:
    record, former = json.dumps(task.to_dict()), rows.former_subjects(subjects, task.subject)
    status = rows.status_of(task)
    return record, status, task.is_placeholder, version, gone, life.is_deleted, former, life.key


def forget_told(db: sqlite3.Connection, run: int, task_id: str, is_seen: bool) -> None:
    change = "UPDATE tasks SET told = NULL" if is_seen else "DELETE FROM tasks"
    db.execute(f"{change} WHERE run = ? AND id = ?", (run, task_id))
    query = "DELETE FROM events WHERE run = ? AND task = ? AND transcript NOTNULL"
    db.execute(query, (run, task_id))


def drop_if_empty(db: sqlite3.Connection, run: int) -> None:
    query = "DELETE FROM runs WHERE id = :run AND NOT EXISTS (SELECT 1 FROM tasks WHERE run = :run)"
    db.execute(query, {"run": run})
