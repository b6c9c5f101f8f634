"""What history forgets, and how it keeps from importing that again."""

import sqlite3

KEEP_DAYS = 90.0
# Kept whatever their age, so that a clock set far ahead cannot empty history.
KEEP_NEWEST_RUNS = 200


def forgotten_until(db: sqlite3.Connection) -> float:
    """Nothing up to this moment is imported."""
    until: float = db.execute("SELECT until FROM forgotten").fetchone()[0]
    return until


def forget_all(db: sqlite3.Connection, now: float) -> None:
    for table in ("runs", "changes", "lists", "transcripts"):
        db.execute(f"DELETE FROM {table}")
    db.execute("UPDATE forgotten SET until = ?", (now,))


def prune(db: sqlite3.Connection, before: float) -> None:
    old = db.execute(
        "SELECT id, key, last_seen FROM runs WHERE max(last_seen, ifnull(ended, 0)) < ?"
        " AND id NOT IN (SELECT id FROM runs ORDER BY last_seen DESC, id DESC LIMIT ?)",
        (before, KEEP_NEWEST_RUNS),
    ).fetchall()
    for run, key, last_seen in old:
        db.execute(
            """DELETE FROM changes WHERE at <= :last AND list IN (
                SELECT :key UNION SELECT list FROM changes
                WHERE id IN (SELECT substr(told, instr(told, ' ') + 1) FROM tasks WHERE run = :run)
            )""",
            {"last": last_seen, "key": key, "run": run},
        )
        db.execute("DELETE FROM runs WHERE id = ?", (run,))
    if old:
        db.execute("UPDATE forgotten SET until = max(until, ?)", (max(row[2] for row in old),))
        _prune_leftovers(db)
    # Work from before its conversation's first task that is still kept counts for none.
    db.execute(
        """DELETE FROM work WHERE last < ? AND NOT EXISTS (
            SELECT 1 FROM transcripts own JOIN transcripts t ON t.session = own.session
            JOIN changes c ON c.transcript = t.id
            WHERE own.id = work.transcript AND (c.at <= work.last OR own.member != 'null')
        )""",
        (before,),
    )


def _prune_leftovers(db: sqlite3.Connection) -> None:
    db.execute("DELETE FROM lists WHERE NOT EXISTS (SELECT 1 FROM changes WHERE list = lists.key)")
    # A transcript that was last written before then is not opened again.
    db.execute(
        """DELETE FROM transcripts WHERE updated <= (SELECT until FROM forgotten)
        AND ifnull(session, '') NOT IN (
            SELECT session FROM transcripts WHERE id IN (SELECT transcript FROM changes)
        )"""
    )
