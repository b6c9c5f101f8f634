"""Removes facts that have expired or are cleared, and keeps them from being imported again."""

import json

from taskpanel.history import cache
from taskpanel.history.connection import Connection
from taskpanel.history.facts import Observed, list_id_of, mark_stale, origin_of_list, routed_facts
from taskpanel.history.fold import fold

KEEP_DAYS = 90.0
# So many runs and sessions stay whatever their age, even if the clock runs far ahead for days.
KEEP_NEWEST = 200
# A reading of the clock is believed once this share of the retention time has passed since.
_CONFIRMED_AFTER = 1 / 30


def forgotten_until(db: Connection) -> float:
    """Returns the time up to which history was cleared or has expired."""
    return float(db.value("SELECT forgotten_until FROM state"))


def expiry_time(db: Connection, now: float, keep_seconds: float) -> float:
    """Notes a reading of the clock, and returns the time before which history has expired.

    It counts back from an earlier reading, and only if the clock is still past that reading. So a
    clock that is set ahead for a while removes nothing.
    """
    read, confirmed = db.row("SELECT clock_read, clock_confirmed FROM state")
    if now - read >= keep_seconds * _CONFIRMED_AFTER:
        read, confirmed = now, read
    read, confirmed = min(read, now), min(confirmed, now)
    update = "UPDATE state SET (pruned_at, clock_read, clock_confirmed) = (?, ?, ?)"
    db.run(update, now, read, confirmed)
    return float(confirmed - keep_seconds)


def forget_all(db: Connection, now: float) -> None:
    for table in ("lists", "origins", "facts", "transcripts", "work", "own_calls"):
        db.run(f"DELETE FROM {table}")
    cache.drop(db)
    db.run("UPDATE state SET forgotten_until = ?", now)


def forget_unshown(db: Connection, key: str, task_id: str) -> None:
    """Removes the recorded versions of a task, except from runs that already show the task."""
    if not (list_id := list_id_of(db, key)):
        return
    for run in fold(routed_facts(db, list_id), origin_of_list(db, list_id)):
        if all(each.task.id != task_id for each in run.tasks):
            for fact in run.facts:
                if isinstance(fact.content, Observed) and fact.content.task.id == task_id:
                    db.run("DELETE FROM facts WHERE id = ?", fact.row)
                    mark_stale(db, list_id, fact.at)


def has_unfolded_facts(db: Connection, before: float) -> bool:
    """Whether a list whose cached runs are out of date has facts from before that time."""
    query = """SELECT 1 FROM lists l JOIN facts f ON f.list = l.id
        WHERE (stale_since NOTNULL OR needs_routing > 0) AND f.at < ? LIMIT 1"""
    return bool(db.row(query, before))


def prune(db: Connection, before: float) -> None:
    """Removes the history that last changed before that time.

    It skips lists whose cached runs are out of date.
    """
    query = """SELECT r.rowid, r.id, list, last_seen, facts
        FROM runs r JOIN lists l ON l.id = r.list
        WHERE last_seen < :before AND ifnull(ended, 0) < :before AND stale_since IS NULL
        AND ifnull(r.id, 0) NOT IN (
            SELECT id FROM runs WHERE id NOTNULL ORDER BY last_seen DESC, id DESC LIMIT :keep
        )"""
    expired = db.rows(query, before=before, keep=KEEP_NEWEST)
    for row, run_id, list_id, last_seen, text in expired:
        facts = [(fact,) for fact in json.loads(text)]
        db.executemany("DELETE FROM facts WHERE id = ?", facts)
        db.executemany("DELETE FROM routes WHERE fact = ?", facts)
        db.run("DELETE FROM runs WHERE rowid = ?", row)
        db.run("DELETE FROM participants WHERE list = ? AND run = ?", list_id, run_id)
        # Our next edit of the list must read all of it again.
        db.run("UPDATE lists SET listed_at = 0 WHERE id = ?", list_id)
        mark_stale(db, list_id, last_seen, has_new_facts=False)
        if run_id:
            db.run("UPDATE state SET forgotten_until = max(forgotten_until, ?)", last_seen)
    if expired:
        in_use = "SELECT list FROM facts UNION SELECT target FROM routes"
        db.run(f"DELETE FROM lists WHERE id NOT IN ({in_use})")
        db.run("DELETE FROM origins WHERE id NOT IN (SELECT origin FROM facts)")
    _prune_sessions(db, before)


def _prune_sessions(db: Connection, before: float) -> None:
    """Removes the work of expired sessions, unless a run that is kept still needs it."""
    query = """SELECT id FROM transcripts t WHERE (
            last < :before OR last IS NULL AND started < :before AND details != '{}'
        ) AND session NOT IN (
            SELECT session FROM transcripts WHERE last >= :before
            UNION SELECT session FROM transcripts WHERE id IN (
                SELECT transcript FROM participants UNION SELECT transcript FROM facts
            )
            UNION SELECT * FROM (
                SELECT session FROM transcripts WHERE last NOTNULL
                GROUP BY session ORDER BY max(last) DESC LIMIT :keep
            )
        ) AND (member = 'null' OR list_key NOT IN (SELECT key FROM lists))"""
    expired = db.rows(query, before=before, keep=KEEP_NEWEST)
    db.executemany("DELETE FROM work WHERE transcript = ?", expired)
    db.executemany("DELETE FROM own_calls WHERE transcript = ?", expired)
    # The working tree can show work for a transcript that is never imported.
    never_read = "SELECT id FROM transcripts WHERE last IS NULL"
    db.run(f"DELETE FROM work WHERE transcript IN ({never_read}) AND last < ?", before)
    # The key and the stamp stay, so that the transcript is not read again unless it changes.
    update = """UPDATE transcripts SET (cursor, consumed, member, list_key, details, first, last)
        = ('null', 0, 'null', NULL, '{}', NULL, NULL) WHERE id = ?"""
    db.executemany(update, expired)
