"""Reassigns facts that were filed under the wrong list, or under a list that has since moved.

That happens when a transcript's list was guessed, a session was forked, or a list was copied. The
assignments follow from the facts alone, and are cached in the table `routes`.
"""

import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

from taskpanel.history.facts import (
    UNNAMED,
    Changed,
    Fact,
    FactWriter,
    Migrated,
    Moved,
    Observed,
    Planned,
    hashed,
    introduced_id,
    label_of,
    list_id_of,
    load_facts,
    mark_stale,
    origin_of_list,
    task_label,
)
from taskpanel.history.fold import fold
from taskpanel.history.model import SLACK_SECONDS
from taskpanel.history.runs import FoldedRun, FoldedTask, is_finished

# A task that is left unfinished is looked for in other lists for this long.
CONTINUED_WITHIN_SECONDS = 14 * 86400
# A file's time may follow the transcript's record of its write by this much.
_PROMPT_SECONDS = 0.25


class _Proof(NamedTuple):
    """The list that some facts belong to, and the id of the fact there that shows it."""

    fact: int
    list: int


def mark_affected(db: sqlite3.Connection) -> None:
    """Flags the lists whose facts may need reassigning because other lists have new facts."""
    db.execute(
        """UPDATE lists SET needs_routing = 1 WHERE needs_routing = 0 AND id IN (
            SELECT other.list FROM (
                SELECT label, min(at) AS first FROM facts
                WHERE label NOTNULL AND list IN (SELECT id FROM lists WHERE needs_routing > 1)
                GROUP BY label
            ) new JOIN facts other ON other.label = new.label AND other.at >= new.first - :within
            WHERE other.may_move
            UNION SELECT f.list FROM (
                SELECT min(at) AS first, max(at) AS last FROM facts WHERE label = :unnamed
                AND list IN (SELECT id FROM lists WHERE needs_routing > 1)
            ) new CROSS JOIN facts f WHERE new.first NOTNULL
            AND f.at BETWEEN new.first - :within AND new.last AND f.may_move AND f.kind = 'changed'
            UNION SELECT f.list FROM transcripts t JOIN facts f ON f.transcript = t.id
            WHERE t.is_subagent AND f.may_move AND t.session IN (
                SELECT session FROM transcripts WHERE id IN (
                    SELECT transcript FROM facts
                    WHERE list IN (SELECT id FROM lists WHERE needs_routing > 1)
                )
            )
        )""",
        {"within": CONTINUED_WITHIN_SECONDS, "unnamed": hashed(UNNAMED)},
    )
    db.execute("UPDATE lists SET needs_routing = 1 WHERE needs_routing > 1")


def route(db: sqlite3.Connection, list_id: int) -> None:
    """Works out again which list each of this list's facts belongs to.

    It marks every list that gains or loses facts as out of date.
    """
    db.execute("UPDATE lists SET needs_routing = 0 WHERE id = ?", (list_id,))
    old = dict(db.execute("SELECT fact, target FROM routes WHERE source = ?", (list_id,)))
    new = {}
    for facts, proof in _proofs(db, list_id):
        moved = db.execute("SELECT target FROM routes WHERE fact = ?", (proof.fact,)).fetchone()
        if (target := moved[0] if moved else proof.list) != list_id:
            new.update({fact.row: target for fact in facts})
    if new == old:
        return
    db.execute("DELETE FROM routes WHERE source = ?", (list_id,))
    rows = [(fact, list_id, target) for fact, target in new.items()]
    db.executemany("INSERT OR REPLACE INTO routes VALUES (?, ?, ?)", rows)
    changed = {list_id, *old.values(), *new.values()}
    for each in changed:
        mark_stale(db, each, 0.0, has_news=False)
    # Facts that were sent to this list must follow those that have moved on.
    db.executemany(
        "UPDATE lists SET needs_routing = max(needs_routing, 1)"
        " WHERE id IN (SELECT source FROM routes WHERE target = ? AND source != ?)",
        [(each, list_id) for each in {list_id, *old.values()}],
    )


def _proofs(db: sqlite3.Connection, list_id: int) -> Iterator[tuple[list[Fact], _Proof]]:
    """Yields groups of this list's facts, each with the list that it belongs to.

    If a fact is in several groups, the last group decides.
    """
    origin = origin_of_list(db, list_id)
    if _shares_a_label(db, list_id):
        condition = "f.list = ? AND f.may_move" if origin.restorable else "f.list = ?"
        for run in fold(load_facts(db, condition, list_id), origin):
            find = _proof_of_guess if origin.restorable else _original_plan
            if proof := find(db, list_id, run):
                yield list(run.facts), proof
    # A subagent uses its lead's list.
    guessed = "f.list = ? AND f.may_move AND t.is_subagent"
    for fact in load_facts(db, guessed, list_id) if origin.restorable else ():
        if (proof := _nearest_of_lead(db, fact)) and proof.list != list_id:
            yield [fact], proof
    yield from _moves(db, list_id)


def _moves(db: sqlite3.Connection, list_id: int) -> Iterator[tuple[list[Fact], _Proof]]:
    """Yields the facts from before each move of this list, with the list that it moved to."""
    moves = load_facts(db, "f.list = ? AND f.kind = 'moved'", list_id)
    for move in sorted(moves, key=lambda each: each.at, reverse=True):
        assert isinstance(move.content, Moved)
        name, old = move.content.name, move.origin
        new = old._replace(name=name, path=old.path.with_name(name), key=None)
        target = FactWriter(db, new).list_id
        # If that list has moved on too, these facts go where the fact of its move went.
        query = "SELECT id FROM facts WHERE list = ? AND kind = 'moved' AND at > ? ORDER BY at"
        (onward,) = db.execute(query, (target, move.at)).fetchone() or (0,)
        yield load_facts(db, "f.list = ? AND f.at <= ?", list_id, move.at), _Proof(onward, target)


def _shares_a_label(db: sqlite3.Connection, list_id: int) -> bool:
    """Whether another list has one of this list's tasks, or a later task that could be one."""
    query = """SELECT 1 FROM facts f WHERE list = ? AND may_move AND (
        EXISTS (SELECT 1 FROM facts WHERE label = f.label AND list != f.list)
        OR EXISTS (SELECT 1 FROM facts WHERE label = ? AND at BETWEEN f.at AND f.at + ?))"""
    values = list_id, hashed(UNNAMED), CONTINUED_WITHIN_SECONDS
    return db.execute(query, values).fetchone() is not None


def _original_plan(db: sqlite3.Connection, _list_id: int, run: FoldedRun) -> _Proof | None:
    """Finds the list that first had this run's plan, so that a fork's copy joins the original."""
    first = next((fact.content for fact in run.facts if isinstance(fact.content, Planned)), None)
    row = db.execute(
        "SELECT f.id, f.list FROM facts f JOIN transcripts t ON t.id = f.transcript"
        " WHERE label = ? ORDER BY rank DESC, at, t.started, t.key LIMIT 1",
        (first and hashed(label_of(first) or ""),),
    ).fetchone()
    return _Proof(*row) if row else None


def _proof_of_guess(db: sqlite3.Connection, list_id: int, run: FoldedRun) -> _Proof | None:
    by_id = {each.task.id: each for each in run.tasks}
    for fact in run.facts:
        change = fact.content
        if isinstance(change, Changed) and change.how in ("created", "updated"):
            task = by_id.get(change.task_id)
            if task and (proof := _same_write(db, list_id, task, fact.at)):
                return proof
    created = {introduced_id(fact.content) for fact in run.facts}
    for task in run.tasks:
        began = task.timeline[0].event.at if task.timeline else task.changed
        proof = None if task.task.id in created else _earlier_mention(db, list_id, task, began)
        if proof := proof or _continuation(db, list_id, task, began):
            return proof
    left = (each for each in run.tasks if each.gone is None and not is_finished(each.task))
    proofs = (_unnamed_continuation(db, list_id, run, each) for each in left)
    return next(filter(None, proofs), None)


def _same_write(db: sqlite3.Connection, list_id: int, task: FoldedTask, at: float) -> _Proof | None:
    """Finds the list in which a panel saw this task's file change at about the time `at`.

    A transcript recorded a change to the task at `at`, but its list was only guessed. A task with
    the same id and subject that was written at that moment shows which list it really was.
    """
    latest = at + _PROMPT_SECONDS
    for subject in (task.task.subject, *task.former_subjects):
        row = db.execute(
            "SELECT id, list FROM facts WHERE label = ? AND at BETWEEN ? AND ?"
            " AND kind IN ('observed', 'migrated') ORDER BY list != ?, abs(at - ?) LIMIT 1",
            (
                hashed(task_label(task.task.id, subject)),
                latest - SLACK_SECONDS,
                latest,
                list_id,
                at,
            ),
        ).fetchone()
        if row:
            return _Proof(*row)
    return None


def _earlier_mention(
    db: sqlite3.Connection, list_id: int, task: FoldedTask, began: float
) -> _Proof | None:
    """Finds another list that certainly held this task before the agent first read it."""
    first_subject = (*task.former_subjects, task.task.subject)[0]
    label = hashed(task_label(task.task.id, first_subject))
    row = db.execute(
        "SELECT id, list FROM facts WHERE label = ? AND at BETWEEN ? AND ? AND list != ?"
        " AND NOT may_move ORDER BY at DESC, identity LIMIT 1",
        (label, began - CONTINUED_WITHIN_SECONDS, began, list_id),
    ).fetchone()
    return _Proof(*row) if row and origin_of_list(db, row[1]).restorable else None


def _continuation(
    db: sqlite3.Connection, list_id: int, task: FoldedTask, began: float
) -> _Proof | None:
    """Finds another list in which this task was continued, although it was not created there."""
    label = hashed(task_label(task.task.id, task.task.subject))
    until = task.gone or task.changed + CONTINUED_WITHIN_SECONDS
    row = db.execute(
        "SELECT id, list FROM facts WHERE label = ? AND at BETWEEN ? AND ? AND list != ?"
        " ORDER BY at, identity LIMIT 1",
        (label, began, task.changed if is_finished(task.task) else until, list_id),
    ).fetchone()
    if row is None:
        return None
    # The plus keeps SQLite on the list's index, since a common label can have many facts.
    mentions = load_facts(db, "f.list = ? AND +f.label = ?", row[1], label)
    first = min(mentions, key=lambda fact: fact.at)
    is_taken_up = first.at >= began and first.origin.restorable and _is_taken_up(first)
    has_creation = any(
        isinstance(f.content, Changed) and f.content.how == "created" for f in mentions
    )
    return _Proof(*row) if is_taken_up and not has_creation else None


def _unnamed_continuation(
    db: sqlite3.Connection, list_id: int, run: FoldedRun, task: FoldedTask
) -> _Proof | None:
    """Finds the list in which an agent went on with this task, and gave nothing but its id.

    That list must know no task with the id, and this must be the project's only candidate.
    """
    task_id, project, within = task.task.id, run.origin.project, CONTINUED_WITHIN_SECONDS

    def in_project(condition: str, start: float, end: float, *values: int) -> list[Fact]:
        found = load_facts(db, f"f.at BETWEEN ? AND ? AND {condition}", start, end, *values)
        return [each for each in found if each.origin.project == project]

    since = task.changed - within
    updates = in_project("f.label = ?", since, task.changed + within, hashed(UNNAMED))
    for update in sorted(updates, key=lambda fact: fact.at):
        if not (isinstance(update.content, Changed) and update.content.task_id == task_id):
            continue
        target = list_id_of(db, update.origin.list_key) or list_id
        known = load_facts(db, "f.list = ? AND f.at >= ?", target, update.at - within)
        if any((label_of(f.content) or "").startswith(task_label(task_id, "")) for f in known):
            continue
        if update.at > task.changed:
            others = in_project("f.may_move AND f.list != ?", since, update.at, list_id)
            is_alone = all(introduced_id(each.content) != task_id for each in others)
            return _Proof(update.row, target) if is_alone else None
        since = update.at
    return None


def _is_taken_up(fact: Fact) -> bool:
    """Whether a list's first fact about a task shows that the task existed before that fact."""
    content = fact.content
    if isinstance(content, Observed):
        return content.how in ("edited", "saved") or (
            content.how != "created" and content.task.status != "pending"
        )
    return not isinstance(content, Migrated)


def _nearest_of_lead(db: sqlite3.Connection, fact: Fact) -> _Proof | None:
    row = db.execute(
        """SELECT f.id, f.list FROM transcripts own
        JOIN transcripts t ON t.session = own.session AND NOT t.is_subagent
        JOIN facts f ON f.transcript = t.id AND f.kind = 'changed'
        WHERE own.id = :own ORDER BY f.at > :at, abs(f.at - :at) LIMIT 1""",
        {"own": fact.transcript, "at": fact.at},
    ).fetchone()
    return _Proof(*row) if row else None
