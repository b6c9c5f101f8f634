"""Defines, stores and loads the facts from which history computes its runs.

A fact is *observed* if we read it from a list's own files, and *imported* if a transcript has it.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from taskpanel.agents.events import AgentEvent, ListMoved, PlanSet, TaskChanged, TasksListed, Undone
from taskpanel.agents.transcripts.plans import MAX_STEPS
from taskpanel.history.connection import Connection
from taskpanel.history.model import Observation, Origin, Removal, Step
from taskpanel.ledger.format import is_task_id
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.source import TaskReading
from taskpanel.text import digest

HowRead = Literal["found", "watched", "saved", "nearby", "created", "edited"]
"""Why a task's file was read.

A panel `found` it when it opened, or `watched` it change. It was `saved` before a delete. One of
our own edits `created` or `edited` it, or read it because it lay `nearby` in the same list.
"""

_LONGEST_NUMBER = 15
_WHAT, _WHERE = "at, kind, content, label", "rank, list, origin, transcript, may_move"
_T = TypeVar("_T")


class Observed(NamedTuple):
    """The fact that a task's file held this version of the task."""

    task: PlainTask
    how: HowRead
    version: float
    changed: float
    """When the task took its status, or else when its file was written."""
    is_exact: bool
    """Whether the status is known to have changed at `changed`."""
    seen_at: float
    clock_shift: float = 0.0
    displaces: bool = False
    subject_before: str | None = None
    """The task's subject before the edit, if the edit was ours, and otherwise None."""
    is_carried: bool = False
    """Whether we made it as the copy of another list's task."""


class Gone(NamedTuple):
    """A task's file was removed."""

    task: PlainTask
    how: Removal
    written: float
    last_there: float
    """The last time at which the task is known to have been in the list."""


class Present(NamedTuple):
    """The fact that the list held these tasks and no others."""

    ranges: Sequence[str | Sequence[int]]
    """Each is an id, or a (first, last) range of numbers, which keeps this frequent fact small."""
    clock_shift: float = 0.0

    @classmethod
    def of(cls, ids: Iterable[str], clock_shift: float = 0.0) -> "Present":
        words: list[str] = []
        ranges: list[list[int]] = []
        for each in sorted(ids, key=lambda each: (len(each), each)):
            if not (each.isdecimal() and len(each) <= _LONGEST_NUMBER and str(int(each)) == each):
                words.append(each)
            elif ranges and ranges[-1][1] + 1 == int(each):
                ranges[-1][1] += 1
            else:
                ranges.append([int(each), int(each)])
        return cls([*ranges, *words], clock_shift)

    def ids(self) -> set[str]:
        found: set[str] = set()
        for each in self.ranges:
            found.update([each] if isinstance(each, str) else map(str, range(each[0], each[1] + 1)))
        return found


class Changed(NamedTuple):
    """The fact that an agent changed or read a task.

    With `how` set to "named", it only gives the task's subject, which is empty if that is unknown.
    """

    task_id: str
    how: Literal["created", "updated", "deleted", "read", "named"]
    fields: Mapping[str, Any]


class Planned(NamedTuple):
    """An agent replaced its whole plan."""

    steps: Sequence[PlainTask]
    event_id: str


class PlansUndone(NamedTuple):
    """The user rewound the conversation, which cancels the plans set after that point."""

    since: float


class Moved(NamedTuple):
    """The agent copied the list to a list with this name, and uses that one from now on."""

    name: str


class Ticked(NamedTuple):
    """An agent ticked boxes of a plan in a Markdown file, or we read which boxes are open.

    A task's id is the number of tasks before it that have the same section and subject.
    """

    done: Sequence[PlainTask]
    left: Sequence[PlainTask] | None = None
    """The tasks that were open, if the file was read."""
    written: float = 0.0
    """When that version of the file was written, or 0 if it may belong to another branch."""


class Migrated(NamedTuple):
    """A task that was taken over from an earlier history format. Its run keeps its old id."""

    task: PlainTask
    timeline: Sequence[Step]
    gone: float | None
    removal: Removal
    former_subjects: Sequence[str]
    run: int
    first_seen: float
    last_seen: float
    is_imported: bool


Content = Observed | Gone | Present | Changed | Planned | PlansUndone | Moved | Ticked | Migrated

# These names are stored, and so is the order of each kind's fields. Facts of one moment are
# played in the order of this table.
KINDS: dict[str, type[Content]] = {
    "changed": Changed,
    "planned": Planned,
    "rewound": PlansUndone,
    "migrated": Migrated,
    "observed": Observed,
    "gone": Gone,
    "present": Present,
    "moved": Moved,
    "ticked": Ticked,
}
_NAMES = {kind: name for name, kind in KINDS.items()}


class Fact(NamedTuple):
    content: Content
    at: float
    order: float
    """Facts are folded in this order. It is `at`, unless the clock had been set back."""
    origin: Origin
    transcript: int | None = None
    is_helper: bool = False
    """Whether it comes from a subagent or a teammate, whose git branch may not be the run's."""
    row: int = 0
    run_id: int | None = None
    """The id that was given to the run which this fact began."""
    same_write: Observed | None = None
    """For an agent's change, `fold` sets this to a panel's reading of the file that it wrote."""
    was_watched: bool = False
    """For an agent's change, `fold` sets this if a panel saw the task change at that time."""


def observed_in(found: Observation) -> Iterator[tuple[float, Content]]:
    """Returns the facts of one reading of a list, each with its time."""
    for reading in found.seen:
        observed = _observed(found, reading)
        # A file's time can lag the clock, so our own edits are dated just after their write.
        is_own = observed.how in ("created", "edited")
        yield found.began if is_own else min(reading.version, found.ended), observed
    # Tasks that went may have been replaced by those that came with the same reading.
    last_there = min([found.began, *(each.version for each in found.seen if found.witnessed)])
    how: Removal = "vanished" if found.edited is None else "undone" if found.is_undo else "deleted"
    for reading in found.gone:
        yield found.ended, Gone(reading.task, how, reading.written, last_there)
    ids = {each.task.id for each in found.seen} if found.whole else found.on_disk
    if ids is not None:
        yield found.began, Present.of(ids, found.clock_shift)


def saved(reading: TaskReading, read_since: float, now: float) -> tuple[float, Observed]:
    """Returns the time and the fact for a task that is saved just before its file is deleted.

    The time is kept between `read_since` and `now`, as a file's own time can mislead.
    """
    changed = min(reading.written, now)
    observed = Observed(reading.task, "saved", reading.version, changed, False, now)
    return min(max(reading.version, read_since), now), observed


def _observed(found: Observation, reading: TaskReading) -> Observed:
    how: HowRead = "watched" if found.witnessed else "found"
    before = None
    if found.edited is not None:
        how = "nearby"
        if reading.task.id in found.edited:
            before = found.edited[reading.task.id]
            how = "edited" if before else "created"
    return Observed(
        reading.task,
        how,
        reading.version,
        changed=min(reading.since or reading.written, found.ended),
        is_exact=found.witnessed or reading.since is not None,
        seen_at=found.ended,
        clock_shift=found.clock_shift,
        displaces=reading.displaces,
        subject_before=before.subject if before else None,
        is_carried=found.is_carry and how == "created",
    )


LIST_EVENTS = (TaskChanged, TasksListed, PlanSet, Undone, ListMoved)


def imported_from(event: AgentEvent) -> Iterator[tuple[str, Content]]:
    """Yields (id, fact) for an event about a list. A fork's copy gets the same ids."""
    match event:
        case TaskChanged() if is_task_id(event.task_id):
            change = Changed(event.task_id, "created" if event.is_new else "updated", event.fields)
            yield event.id, change._replace(how="deleted") if event.is_deleted else change
        case TasksListed():
            tasks = {str(each.get("id", "")): each for each in event.tasks}
            ids = list(filter(is_task_id, tasks))
            for task_id in ids:
                yield f"{event.id} {task_id}", Changed(task_id, "read", tasks[task_id])
            if event.is_whole:
                yield event.id, Present.of(ids)
        case PlanSet() if len(event.steps) <= MAX_STEPS:
            yield event.id, Planned(event.steps, event.id)
        case Undone():
            yield event.id, PlansUndone(event.since)
        case ListMoved():
            yield event.id, Moved(event.to.name)


def hashed(text: str) -> int:
    return int.from_bytes(digest(text, 8), signed=True)


UNNAMED = hashed("unnamed")
"""The label of an agent's change to a task whose subject neither its transcript nor a file gave."""


def introduced_id(content: Content) -> str | None:
    """Returns the id of the task that this fact creates or holds whole, if any."""
    if isinstance(content, Changed):
        return content.task_id if content.how == "created" else None
    return content.task.id if isinstance(content, Observed | Migrated) else None


def label_of(content: Content) -> int | None:
    """Returns a key that matches the same task or plan in other lists, or None if it has none."""
    match content:
        case Observed() | Migrated():
            return task_label(content.task.id, content.task.subject)
        case Changed(how="named", fields={"subject": ""}):
            return UNNAMED
        case Changed() if isinstance(subject := content.fields.get("subject"), str):
            return task_label(content.task_id, subject)
        case Planned():
            return hashed(f"plan {content.event_id}")
    return None


def task_label(task_id: str, subject: str) -> int:
    return hashed(f"task {task_id} {subject}")


# msgspec's own JSON refuses half an emoji, which JavaScript writes when it cuts a string.
to_json = json.JSONEncoder(
    separators=(",", ":"),
    check_circular=False,
    default=lambda value: str(value) if isinstance(value, Path) else dict(value),
).encode


def from_json(text: str, kind: type[_T]) -> _T:
    # A command that only adds facts is 14 ms quicker without this.
    import msgspec

    return msgspec.convert(json.loads(text), kind, dec_hook=lambda cls, value: cls(value))


def stored_key(text: str) -> str:
    """Returns text in a form that SQLite takes, even if it has half an emoji."""
    return text if text.isascii() and not text.startswith('"') else json.dumps(text)


def key_from(stored: str) -> str:
    return str(json.loads(stored)) if stored.startswith('"') else stored


class FactWriter:
    """Adds facts about one list, inside a write transaction. Adding one twice changes nothing."""

    def __init__(self, db: Connection, origin: Origin, transcript: int | None = None) -> None:
        self._db, self._origin, self._transcript = db, origin, transcript
        key, text = stored_key(origin.list_key), to_json(origin._replace(key=origin.list_key))
        db.run("INSERT OR IGNORE INTO lists (key, origin) VALUES (?, ?)", key, text)
        db.run("INSERT OR IGNORE INTO origins (origin) VALUES (?)", text)
        self.list_id: int = db.value("SELECT id FROM lists WHERE key = ?", key)
        self._origin_id: int = db.value("SELECT id FROM origins WHERE origin = ?", text)
        self._is_marked = False

    def add_observed(self, facts: Iterable[tuple[float, Content]], now: float) -> None:
        """Stores facts read from the list's files. One that several panels read is stored once."""
        latest = self._db.value("SELECT observed_at FROM lists WHERE id = ?", self.list_id)
        key, listed_at = self._origin.list_key, None
        for at, content in facts:
            moment, same, rank = at, content, 0.0
            if isinstance(content, Observed):
                same = content._replace(seen_at=0.0, clock_shift=0.0, changed=0.0)
                moment, rank = at if content.how == "saved" else 0.0, -content.seen_at
            elif isinstance(content, Present):
                listed_at = at
            # If the clock was set back, what happens now must still follow all that is known.
            order = latest + 0.001 if at <= now < latest - 1 else at
            self.add(to_json([key, moment, same]), Fact(content, at, order, self._origin), rank)
            latest = max(latest, at)
        update = "UPDATE lists SET observed_at = ?, listed_at = ifnull(?, listed_at) WHERE id = ?"
        self._db.run(update, latest, listed_at, self.list_id)

    def add_imported(self, event_id: str, fact: Fact, is_repeat: bool, is_guess: bool) -> None:
        """Stores the fact for a transcript's event, which other transcripts may repeat.

        An original outranks a fork's copy. After that, a known list outranks a guessed one.
        """
        # A fork keeps its own copy of a plan, which shows whether its later plans continue it.
        is_plan = isinstance(fact.content, Planned)
        identity = f"{self._origin.kind} {event_id} {self._origin.list_key if is_plan else ''}"
        rank = (0 if is_repeat else 2) + (0 if is_guess else 1)
        self.add(identity, fact, rank, may_move=is_guess or is_plan)

    def add(self, identity: str, fact: Fact, rank: float = 0.0, may_move: bool = False) -> None:
        """Stores a fact, unless one with this identity and at least this rank is there."""
        db, key = self._db, hashed(identity)
        what = fact.at, _NAMES[type(fact.content)], to_json(fact.content), label_of(fact.content)
        where = rank, self.list_id, self._origin_id, self._transcript, may_move
        insert = f"INSERT OR IGNORE INTO facts (identity, fold_order, {_WHAT}, {_WHERE})"
        if not db.run(f"{insert} VALUES (?{', ?' * 10})", key, fact.order, *what, *where).rowcount:
            query = "SELECT id, rank, list, is_outdated FROM facts WHERE identity = ?"
            row, old_rank, old_list, is_outdated = db.row(query, key)
            if rank <= old_rank and not is_outdated:
                return
            update = "UPDATE facts SET ({}) = (?, ?, ?, ?, ?) WHERE id = ?"
            db.run(update.format(f"{_WHAT}, is_outdated"), *what, False, row)
            mark_stale(db, old_list, fact.at)
            # The files that proved its list and its branch may be gone by now.
            is_as_good = (rank, self.list_id) == (old_rank, old_list) and self._origin.branch
            if not (rank > old_rank or is_as_good):
                return
            db.run(update.format(_WHERE), *where, row)
        if not self._is_marked:
            mark_stale(db, self.list_id, fact.at)
            self._is_marked = True


def mark_stale(db: Connection, list_id: int, at: float, has_new_facts: bool = True) -> None:
    """Marks the list's cached runs as out of date from `at`, and its new facts as not routed."""
    update = """UPDATE lists SET stale_since = min(ifnull(stale_since, :at), :at),
        needs_routing = max(needs_routing, 2 * :has_new_facts) WHERE id = :id"""
    db.run(update, at=at, has_new_facts=has_new_facts, id=list_id)


def list_id_of(db: Connection, key: str) -> int:
    """Returns the row id of a list, or 0 if history has no such list."""
    return db.value("SELECT id FROM lists WHERE key = ?", stored_key(key)) or 0


def origin_of_list(db: Connection, list_id: int) -> Origin:
    return origin_from(db.value("SELECT origin FROM lists WHERE id = ?", list_id))


@lru_cache(maxsize=256)
def origin_from(text: str) -> Origin:
    return from_json(text, Origin)


def load_facts(db: Connection, condition: str, *values: Any) -> list[Fact]:
    """Loads the facts that meet an SQL condition, in which the table of facts is called `f`."""
    query = """SELECT f.kind, f.content, f.at, f.fold_order, o.origin, f.transcript,
        ifnull(t.is_subagent OR t.member != 'null', 0), f.id, f.run_id FROM facts f
        JOIN origins o ON o.id = f.origin LEFT JOIN transcripts t ON t.id = f.transcript"""
    return [
        Fact(from_json(text, KINDS[kind]), at, order, origin_from(origin), *rest)
        for kind, text, at, order, origin, *rest in db.run(f"{query} WHERE {condition}", *values)
    ]


def routed_facts(db: Connection, list_id: int) -> list[Fact]:
    """Loads the facts that belong to a list, wherever they were first filed."""
    own = load_facts(db, "f.list = ? AND f.id NOT IN (SELECT fact FROM routes)", list_id)
    return own + load_facts(db, "f.id IN (SELECT fact FROM routes WHERE target = ?)", list_id)
