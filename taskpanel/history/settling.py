"""Brings a list's runs up to date with all that transcripts have told of it."""

import sqlite3
from collections.abc import Iterator
from itertools import chain, pairwise

from taskpanel.agents.events import PlanSet
from taskpanel.history import rows
from taskpanel.history.changes import Change, decoded
from taskpanel.history.matching import matches
from taskpanel.history.model import RESET_SECONDS
from taskpanel.history.placing import Placing, drop_if_empty, forget_told
from taskpanel.history.replay import Life, ToldRun, replay

_TASKS_AT_ONCE = 200


def unsettled(db: sqlite3.Connection) -> list[bytes]:
    """The oldest first, so that run ids mostly follow time."""
    query = "SELECT key FROM lists WHERE unsettled_since NOTNULL ORDER BY unsettled_since, key"
    return [key for (key,) in db.execute(query)]


class Settling:
    """Reads one list's changes. `step` then writes its runs, a few at each call."""

    def __init__(self, db: sqlite3.Connection, key: bytes) -> None:
        self._key = key
        self._list = db.execute(
            "SELECT revision, unsettled_since, is_guess, name, path, restorable FROM lists"
            " WHERE key = ? AND unsettled_since NOTNULL",
            (key,),
        ).fetchone()
        self._changes = db.execute(
            "SELECT id, at, body, transcript, about FROM changes WHERE list = ?"
            " ORDER BY turn, rowid",
            (key,),
        ).fetchall()
        self._runs: list[ToldRun] = []
        self._waiting: list[ToldRun] = []
        self._claimed: set[int] = set()

    def prepare(self) -> None:
        """The slow part, which needs no transaction."""
        if self._list:
            self._runs = replay(Change(decoded(*row[:3]), *row[3:]) for row in self._changes)
            since = self._list[1]
            self._waiting = [r for r in self._runs if max(c.entry.at for c in r.changes) >= since]

    def step(self, db: sqlite3.Connection) -> bool:
        """True once there is no more to do. Each step leaves history whole."""
        revision = db.execute("SELECT revision FROM lists WHERE key = ?", (self._key,)).fetchone()
        if not self._list or revision != self._list[:1]:
            # Whoever changed the list since has marked it, or has cleared history.
            return True
        if batch := list(self._next_runs()):
            self._place(db, batch)
        if not self._waiting:
            self._drop_untold(db)
            query = "UPDATE lists SET unsettled_since = NULL, revision = revision + 1 WHERE key = ?"
            db.execute(query, (self._key,))
        _end_followed_runs(db, self._key)
        return not self._waiting

    def _next_runs(self) -> Iterator[ToldRun]:
        room = _TASKS_AT_ONCE
        while self._waiting and room > 0:
            room -= len(self._waiting[0].lives)
            yield self._waiting.pop(0)

    def _place(self, db: sqlite3.Connection, batch: list[ToldRun]) -> None:
        _, _, is_guess, name, path, restorable = self._list
        origin = rows.origin_from(name, path, restorable, self._key, "{}")
        is_plan = isinstance(batch[0].changes[0].entry, PlanSet)
        keys = {self._key}
        # A panel knows a plan that a fork carried on by the fork's own list.
        for transcript in {c.transcript for run in batch for c in run.changes} if is_plan else ():
            query = "SELECT list FROM transcripts WHERE id = ? AND list NOTNULL"
            keys.update(key for (key,) in db.execute(query, (transcript,)))
        lives = [life for run in self._runs for life in run.lives.values()]
        since = min(life.first for run in batch for life in run.lives.values())
        if len(keys) > 1:
            _drop_repeats(db, batch, lives, keys, since)
        seen = matches(db, lives, keys, since, is_plan=is_plan, is_guess=is_guess)
        for run in batch:
            Placing(db, origin, run, seen, self._claimed).apply()

    def _drop_untold(self, db: sqlite3.Connection) -> None:
        """Tasks that have turned out to be part of another. Another list's are its to move."""
        known = {life.key for run in self._runs for life in run.lives.values()}
        for run, task_id, told in db.execute(
            "SELECT run, t.id, told FROM runs r JOIN tasks t ON t.run = r.id"
            " WHERE key = ? AND last_seen >= ? AND NOT is_seen AND NOT EXISTS ("
            " SELECT 1 FROM changes WHERE id = substr(told, instr(told, ' ') + 1) AND list != key)",
            (self._key, self._list[1]),
        ).fetchall():
            if told not in known:
                forget_told(db, run, task_id, is_seen=False)
                drop_if_empty(db, run)


def _drop_repeats(
    db: sqlite3.Connection, batch: list[ToldRun], lives: list[Life], keys: set[bytes], since: float
) -> None:
    """Of the lists in which panels saw one plan, the first keeps it. Transcripts tell the rest."""
    by_list = [matches(db, lives, [key], since, is_plan=True, is_guess=False) for key in keys]
    for run in batch:
        rows_by_list = [[seen[e] for e in run.lives.values() if e in seen] for seen in by_list]
        held = sorted(filter(None, rows_by_list), key=lambda each: min(row.run for row in each))
        for row in chain(*held[1:]):
            db.execute("DELETE FROM tasks WHERE run = ? AND id = ?", (row.run, row.task.id))
            db.execute("DELETE FROM events WHERE run = ? AND task = ?", (row.run, row.task.id))
            drop_if_empty(db, row.run)


def _end_followed_runs(db: sqlite3.Connection, key: bytes) -> None:
    """A list has one run at a time."""
    runs = db.execute(
        "SELECT id, first_seen, last_seen, ended FROM runs WHERE key = :key AND first_seen >="
        " (SELECT min(first_seen) FROM runs WHERE key = :key AND ended IS NULL)"
        " ORDER BY first_seen, id",
        {"key": key},
    ).fetchall()
    for (run, _, last_seen, ended), (_, followed, _, _) in pairwise(runs):
        if ended is None:
            ended = max(min(last_seen + RESET_SECONDS, followed), last_seen)
            db.execute("UPDATE runs SET ended = ? WHERE id = ?", (ended, run))
            db.execute("UPDATE tasks SET gone = ? WHERE run = ? AND gone IS NULL", (ended, run))
