"""Works out what importing a checklist would add to a list. It writes nothing."""

from collections import defaultdict, deque
from itertools import pairwise
from typing import NamedTuple

from taskpanel.errors import Refused
from taskpanel.ledger.edges import Edge
from taskpanel.ledger.once import read_once
from taskpanel.ledger.reader import LedgerReader
from taskpanel.tasks.markdown import Checklist, Item, parse_checklist
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.source import ListRef


class Import(NamedTuple):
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
) -> Import:
    """Parses a checklist into the tasks to add to the list `ref`, and writes nothing.

    `new_only` skips subjects that the list already has, and `every_item` also takes the items
    around the checkboxes or steps. With `chain`, each new task is blocked by the item before it,
    even if that one is skipped.
    """
    checklist = parse_checklist(text, every_item=every_item)
    if not checklist.items:
        raise Refused("the checklist has no tasks")
    existing = _ids_by_subject(ref) if ref else {}
    drafts: dict[str, PlainTask] = {}
    ids, already_there = [], 0
    for number, item in enumerate(checklist.items, 1):
        twins = existing.get(item.subject)
        twin = twins.popleft() if twins else None
        if twin:
            already_there += 1
        if twin and new_only:
            ids.append(twin)
        else:
            ids.append(f"({number})")
            drafts[ids[-1]] = _draft(ids[-1], item)
    edges = [Edge(one, other) for one, other in pairwise(ids) if chain and other in drafts]
    return Import(list(drafts.values()), edges, already_there, checklist)


def _ids_by_subject(ref: ListRef) -> dict[str, deque[str]]:
    ids: dict[str, deque[str]] = defaultdict(deque)
    for entry in read_once(LedgerReader(ref.path))[0].entries:
        ids[entry.task.subject].append(entry.task.id)
    return ids


def _draft(draft_id: str, item: Item) -> PlainTask:
    task = item.as_task(draft_id)
    # Nobody works on a task that was just imported, and one in progress cannot be claimed.
    return task if task.is_completed else task._replace(status="pending")
