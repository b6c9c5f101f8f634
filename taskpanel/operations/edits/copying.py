"""Copies tasks into a list: from a checklist, or from another list's unfinished tasks."""

import re
from collections import defaultdict, deque
from collections.abc import Collection
from itertools import pairwise
from typing import NamedTuple

from taskpanel.agents.lists.machine import Machine
from taskpanel.errors import Refused, explained
from taskpanel.ledger.changes import Edge, edges_in
from taskpanel.ledger.format import high_water_mark, highest_number
from taskpanel.ledger.reader import LedgerReader, read_once
from taskpanel.operations.state.files import StateFolder, name_for
from taskpanel.settings.model import Settings
from taskpanel.system.files import entries
from taskpanel.system.records import field
from taskpanel.tasks.markdown import MAX_ITEMS, Checklist, parse_checklist
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.source import ListRef

_NUMBER = re.compile("[0-9]{1,200}")
_RECEIPT = "copies.json"
_MAX_RECEIPTS, _MAX_REMEMBERED = 200, 5000


class PreparedImport(NamedTuple):
    drafts: list[PlainTask]
    """The tasks to add. Their ids are placeholders, which `edges` refers to."""
    edges: list[Edge]
    already_there: int
    """How many items have the subject of a task that the list already has."""
    checklist: Checklist


def prepare_import(
    ref: ListRef | None,
    text: str,
    *,
    chain: bool = False,
    new_only: bool = False,
    every_item: bool = False,
) -> PreparedImport:
    """Parses a checklist into the tasks to add to the list `ref`, and writes nothing.

    `new_only` skips subjects that the list already has, and `every_item` also takes the items
    around the checkboxes or steps. With `chain`, each new task is blocked by the item before it,
    even if that one is skipped.
    """
    checklist = parse_checklist(text, every_item=every_item)
    if not checklist.items:
        raise Refused("the checklist has no tasks")
    existing: dict[str, deque[str]] = defaultdict(deque)
    for task in _tasks_of(ref) if ref else ():
        existing[task.subject].append(task.id)
    drafts: dict[str, PlainTask] = {}
    ids, already_there = [], 0
    for number, item in enumerate(checklist.items, 1):
        twin = twins.popleft() if (twins := existing[item.subject]) else None
        already_there += twin is not None
        if twin and new_only:
            ids.append(twin)
        else:
            ids.append(f"({number})")
            drafts[ids[-1]] = _not_started(item.as_task(ids[-1]))
    edges = [Edge(one, other) for one, other in pairwise(ids) if chain and other in drafts]
    return PreparedImport(list(drafts.values()), edges, already_there, checklist)


def _tasks_of(ref: ListRef) -> list[PlainTask]:
    return [entry.task for entry in read_once(LedgerReader(ref.path))[0].entries]


def _not_started(task: PlainTask) -> PlainTask:
    # Nobody works on a task that was just copied, and one in progress cannot be claimed.
    return task if task.is_completed else task._replace(status="pending")


def carry(source: ListRef, target: ListRef, settings: Settings) -> list[PlainTask]:
    from taskpanel.ledger.batch import create_all
    from taskpanel.ledger.lock import wait_for_locks

    if source.key == target.key:
        raise Refused(f"{source.name} cannot be carried to itself")
    folder = _receipts(target)
    with explained(f"cannot write to {folder.path}"):
        folder.make()
    # This lock is ours alone. It keeps two carries at once from each making the copies.
    with explained(f"cannot write to {folder.path}"), wait_for_locks(folder.path / _RECEIPT):
        receipt = folder.read(_RECEIPT, dict[str, object]())
        unfinished = _unfinished_in(source, settings)
        marks = {t.id: name_for(f"{source.key}\0{t.id}\0{t.subject}") for t in unfinished}
        noted = {old: field(receipt, mark, "") for old, mark in marks.items()}
        copies = _copies_in(target, unfinished, noted)
        left = [task for task in unfinished if task.id not in copies]
        if len(left) > MAX_ITEMS:
            raise Refused(f"at most {MAX_ITEMS:,} tasks can be carried, not {len(left):,}")
        stand_ins = {task.id: f"({task.id})" for task in left}
        drafts = [_not_started(task._replace(id=stand_ins[task.id])) for task in left]
        ids = {old: new for old, new in copies.items() if (target.path / f"{new}.json").exists()}
        ids |= stand_ins
        # A dependency is copied if both of its ends are in the target, and at least one is new.
        edges = [
            Edge(ids[edge.blocker], ids[edge.blocked])
            for edge in edges_in(unfinished)
            if set(edge) <= ids.keys() and set(edge) & stand_ins.keys()
        ]
        made = create_all(target.path, drafts, edges) if drafts else []
        copies |= {old.id: new.id for old, new in zip(left, made, strict=True)}
        receipt |= {marks[old]: new for old, new in copies.items()}
        # If the receipt cannot be written, a copy is still recognised by its text.
        folder.write(_RECEIPT, dict(list(receipt.items())[-_MAX_REMEMBERED:]))
    return made


def forget_copies(target: ListRef, ids: Collection[str]) -> None:
    """Forgets that these tasks were carried, so that after an undo they can be carried again."""
    folder = _receipts(target)
    noted = folder.read(_RECEIPT, dict[str, object]())
    if (kept := {mark: new for mark, new in noted.items() if str(new) not in ids}) != noted:
        folder.write(_RECEIPT, kept)


def _receipts(target: ListRef) -> StateFolder:
    """Returns the folder of the file that records which tasks were carried to `target`.

    It lets us recognise a copy that has since been edited or cleared.
    """
    return StateFolder("carried", _MAX_RECEIPTS).inner(name_for(target.key))


def _unfinished_in(source: ListRef, settings: Settings) -> list[PlainTask]:
    is_ledger = source.is_writable
    opened = LedgerReader(source.path) if is_ledger else Machine(settings).scan().open(source)
    table, problems = read_once(opened)
    if problems:
        raise Refused(f"cannot read {problems[0].file} of {source.name}: {problems[0].reason}")
    return [task for task, *_ in table.entries if not (task.is_completed or task.other_status)]


def _copies_in(target: ListRef, tasks: list[PlainTask], noted: dict[str, str]) -> dict[str, str]:
    """Maps the id of each task that has a copy to the copy's id: as `noted`, or else by text."""
    # If the list was removed and started again, the old copies' ids are above its highest.
    reached = max(high_water_mark(target.path), highest_number(entries(target.path)))
    copies = {old: new for old, new in noted.items() if _NUMBER.fullmatch(new)}
    copies = {old: new for old, new in copies.items() if int(new) <= reached}
    taken = set(copies.values())
    alike: dict[tuple[str, str], list[str]] = {}
    for task in _tasks_of(target):
        if task.id not in taken:
            alike.setdefault((task.subject, task.description), []).append(task.id)
    for task in tasks:
        if task.id not in copies and (ids := alike.get((task.subject, task.description))):
            copies[task.id] = ids.pop(0)
    return copies
