"""Reassigns facts that were filed under the wrong list, or under a list that has since moved.

That happens when a transcript's list was guessed, a session was forked, or a list was copied. The
assignments follow from the facts alone, and are cached in the table `routes`.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from taskpanel.history import facts
from taskpanel.history.connection import Connection
from taskpanel.history.facts import Changed, Fact, Migrated, Moved, Observed, Planned, load_facts
from taskpanel.history.fold import fold
from taskpanel.history.model import SLACK_SECONDS, RecordedTask
from taskpanel.history.runs import FoldedRun, is_finished

# A task that is left unfinished is looked for in other lists for this long.
CONTINUED_WITHIN_SECONDS = 14 * 86400
# A file's time may follow the transcript's record of its write by this much.
_WRITE_LAG_SECONDS = 0.25
_IN_OTHER_LIST = "SELECT id, list FROM facts WHERE label = ? AND at BETWEEN ? AND ? AND list != ?"

_Proof = tuple[int | None, int]
"""The id of a fact that shows where some facts belong, and the list that it is filed under."""


def mark_affected(db: Connection) -> None:
    """Flags the lists whose facts may need reassigning because other lists have new facts."""
    db.run(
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
        within=CONTINUED_WITHIN_SECONDS,
        unnamed=facts.UNNAMED,
    )
    db.run("UPDATE lists SET needs_routing = 1 WHERE needs_routing > 1")


def route(db: Connection, list_id: int) -> None:
    """Works out again which list each of this list's facts belongs to.

    It marks every list that gains or loses facts as out of date.
    """
    db.run("UPDATE lists SET needs_routing = 0 WHERE id = ?", list_id)
    old = dict(db.run("SELECT fact, target FROM routes WHERE source = ?", list_id))
    new = {}
    for group, (proof, filed_under) in _Router(db, list_id).proofs():
        target = db.value("SELECT target FROM routes WHERE fact = ?", proof) or filed_under
        if target != list_id:
            new.update({fact.row: target for fact in group})
    if new == old:
        return
    db.run("DELETE FROM routes WHERE source = ?", list_id)
    rows = [(fact, list_id, target) for fact, target in new.items()]
    db.executemany("INSERT OR REPLACE INTO routes VALUES (?, ?, ?)", rows)
    for each in {list_id, *old.values(), *new.values()}:
        facts.mark_stale(db, each, 0.0, has_new_facts=False)
    # Facts that were sent to this list must follow those that have moved on.
    update = """UPDATE lists SET needs_routing = max(needs_routing, 1)
        WHERE id IN (SELECT source FROM routes WHERE target = ? AND source != ?)"""
    db.executemany(update, [(each, list_id) for each in {list_id, *old.values()}])


class _Router(NamedTuple):
    """Looks for proof of where the facts of one list belong."""

    db: Connection
    list_id: int

    def proofs(self) -> Iterator[tuple[Sequence[Fact], _Proof]]:
        """Yields groups of facts with their proofs. For a fact in several, the last one decides."""
        db, list_id = self
        origin = facts.origin_of_list(db, list_id)
        if self._shares_a_label():
            condition = "f.list = ? AND f.may_move" if origin.restorable else "f.list = ?"
            for run in fold(load_facts(db, condition, list_id), origin):
                if proof := self._real_list(run) if origin.restorable else self._original_plan(run):
                    yield run.facts, proof
        # A subagent uses the list of its lead's nearest change.
        guessed = "f.list = ? AND f.may_move AND t.is_subagent"
        for fact in load_facts(db, guessed, list_id) if origin.restorable else ():
            query = """SELECT f.id, f.list FROM transcripts own
                JOIN transcripts t ON t.session = own.session AND NOT t.is_subagent
                JOIN facts f ON f.transcript = t.id AND f.kind = 'changed'
                WHERE own.id = :own ORDER BY f.at > :at, abs(f.at - :at) LIMIT 1"""
            if (proof := db.row(query, own=fact.transcript, at=fact.at)) and proof[1] != list_id:
                yield [fact], proof
        # The facts from before a move of the list go to the list that it moved to.
        moves = load_facts(db, "f.list = ? AND f.kind = 'moved'", list_id)
        for content, at, _, old, *_ in sorted(moves, key=lambda each: each.at, reverse=True):
            assert isinstance(content, Moved)
            new = old._replace(name=content.name, path=old.path.with_name(content.name), key=None)
            target = facts.FactWriter(db, new).list_id
            # If that list has moved on too, these facts go where the fact of its move went.
            query = "SELECT id FROM facts WHERE list = ? AND kind = 'moved' AND at > ? ORDER BY at"
            onward = db.value(query, target, at)
            yield load_facts(db, "f.list = ? AND f.at <= ?", list_id, at), (onward, target)

    def _shares_a_label(self) -> bool:
        """Whether one of this list's tasks is in another list, or a nameless task follows it."""
        query = """SELECT 1 FROM facts f WHERE list = ? AND may_move AND (
            EXISTS (SELECT 1 FROM facts WHERE label = f.label AND list != f.list)
            OR EXISTS (SELECT 1 FROM facts WHERE label = ? AND at BETWEEN f.at AND f.at + ?))"""
        return bool(self.db.row(query, self.list_id, facts.UNNAMED, CONTINUED_WITHIN_SECONDS))

    def _original_plan(self, run: FoldedRun) -> _Proof | None:
        """Finds the list that first had this run's plan, so that a fork's copy joins it."""
        first = next((f.content for f in run.facts if isinstance(f.content, Planned)), None)
        query = """SELECT f.id, f.list FROM facts f JOIN transcripts t ON t.id = f.transcript
            WHERE label = ? ORDER BY rank DESC, at, t.started, t.key LIMIT 1"""
        return first and self.db.row(query, facts.label_of(first))

    def _real_list(self, run: FoldedRun) -> _Proof | None:
        by_id = {each.task.id: each for each in run.tasks}
        for change, at, *_ in run.facts:
            if isinstance(change, Changed) and change.how in ("created", "updated"):
                task = by_id.get(change.task_id)
                if task and (proof := self._same_write(task, at)):
                    return proof
        created = {facts.introduced_id(fact.content) for fact in run.facts}
        for task in run.tasks:
            began = task.timeline[0].event.at if task.timeline else task.changed
            proof = None if task.task.id in created else self._earlier_mention(task, began)
            if proof := proof or self._continuation(task, began):
                return proof
        left = (each for each in run.tasks if each.gone is None and not is_finished(each.task))
        return next(filter(None, (self._unnamed_continuation(run, each) for each in left)), None)

    def _same_write(self, task: RecordedTask, at: float) -> _Proof | None:
        """Finds the list in which a panel saw this task's file change at about the time `at`.

        A transcript recorded a change to the task then, but its list was only guessed. A task with
        the same id and subject that was written at that moment shows which list it really was.
        """
        end = at + _WRITE_LAG_SECONDS
        query = """SELECT id, list FROM facts WHERE label = ? AND at BETWEEN ? AND ?
            AND kind IN ('observed', 'migrated') ORDER BY list != ?, abs(at - ?) LIMIT 1"""
        for subject in (task.task.subject, *task.former_subjects):
            label = facts.task_label(task.task.id, subject)
            if row := self.db.row(query, label, end - SLACK_SECONDS, end, self.list_id, at):
                return row[0], row[1]
        return None

    def _earlier_mention(self, task: RecordedTask, began: float) -> _Proof | None:
        """Finds another list that certainly held this task before the agent first read it."""
        first_subject = (*task.former_subjects, task.task.subject)[0]
        label = facts.task_label(task.task.id, first_subject)
        query = f"{_IN_OTHER_LIST} AND NOT may_move ORDER BY at DESC, identity LIMIT 1"
        proof = self.db.row(query, label, began - CONTINUED_WITHIN_SECONDS, began, self.list_id)
        return proof if proof and facts.origin_of_list(self.db, proof[1]).restorable else None

    def _continuation(self, task: RecordedTask, began: float) -> _Proof | None:
        """Finds another list in which this task was continued, though it was not created there."""
        label = facts.task_label(task.task.id, task.task.subject)
        until = task.gone or task.changed + CONTINUED_WITHIN_SECONDS
        values = label, began, task.changed if is_finished(task.task) else until, self.list_id
        if not (proof := self.db.row(f"{_IN_OTHER_LIST} ORDER BY at, identity LIMIT 1", *values)):
            return None
        # The plus keeps SQLite on the list's index, since a common label can have many facts.
        mentions = load_facts(self.db, "f.list = ? AND +f.label = ?", proof[1], label)
        if any(isinstance(f.content, Changed) and f.content.how == "created" for f in mentions):
            return None
        first = min(mentions, key=lambda fact: fact.at)
        return proof if first.at >= began and first.origin.restorable and _is_old(first) else None

    def _unnamed_continuation(self, run: FoldedRun, task: RecordedTask) -> _Proof | None:
        """Finds the list in which an agent went on with this task, and gave nothing but its id.

        That list must know no task with the id, and this must be the project's only candidate.
        """
        (db, list_id), task_id, within = self, task.task.id, CONTINUED_WITHIN_SECONDS

        def in_project(condition: str, start: float, end: float, *values: int) -> list[Fact]:
            found = load_facts(db, f"f.at BETWEEN ? AND ? AND {condition}", start, end, *values)
            return [each for each in found if each.origin.project == run.origin.project]

        since = task.changed - within
        updates = in_project("f.label = ?", since, task.changed + within, facts.UNNAMED)
        for update in sorted(updates, key=lambda fact: fact.at):
            if _task_id(update) != task_id:
                continue
            target = facts.list_id_of(db, update.origin.list_key) or list_id
            named = "f.list = ? AND f.at >= ? AND f.label != ?"
            known = load_facts(db, named, target, update.at - within, facts.UNNAMED)
            if any(_task_id(each) == task_id for each in known):
                continue
            if update.at > task.changed:
                others = in_project("f.may_move AND f.list != ?", since, update.at, list_id)
                is_alone = all(facts.introduced_id(each.content) != task_id for each in others)
                return (update.row, target) if is_alone else None
            since = update.at
        return None


def _task_id(fact: Fact) -> str | None:
    content = fact.content
    return content.task_id if isinstance(content, Changed) else facts.introduced_id(content)


def _is_old(fact: Fact) -> bool:
    """Whether a list's first fact about a task shows that the task existed before that fact."""
    if isinstance(seen := fact.content, Observed):
        is_begun = seen.how != "created" and seen.task.status != "pending"
        return is_begun or seen.how in ("edited", "saved")
    return not isinstance(fact.content, Migrated)
