"""Puts saved tasks back where they are missing, and overwrites nothing."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

from taskpanel.errors import Refused
from taskpanel.ledger.edges import Edge, edges_in, keeping_edges, linked
from taskpanel.ledger.folder import LedgerFolder
from taskpanel.ledger.lock import wait_for_locks
from taskpanel.ledger.numbering import highest_number
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.source import Restored


def restore_tasks(path: Path, saved: Sequence[PlainTask], seen_to_go: Collection[str]) -> Restored:
    """Write back those saved tasks whose files are missing.

    `seen_to_go` holds the ids of the tasks that history saw leave. If such an id now has another
    subject, it belongs to a new task, and not to a renamed one.
    """
    folder = LedgerFolder(path)
    with folder.writing():
        if missing := _missing(folder, saved):
            folder.prepare()
            folder.refuse_if_full(os.listdir(path), len(missing))
            with wait_for_locks(folder.list_lock) as check:
                folder.raise_high_water_mark(highest_number(task.id for task in saved), check)
        # Look again: only with the mark raised can no new task take an id that we are to fill.
        missing = _missing(folder, saved)
        present = [task for task in saved if task.id not in missing]
        taken = [task.id for task in present if _is_taken(folder, task, task.id in seen_to_go)]
        ours = {task.id for task in saved}.difference(taken)
        tasks = {key: keeping_edges(task, ours.__contains__) for key, task in missing.items()}
        edges = edges_in(tasks.values())
        restored = []
        # Unfinished tasks go first, so that a half-restored list never looks complete.
        for task in sorted(linked(tasks, edges).values(), key=lambda task: task.is_completed):
            with wait_for_locks(folder.file_of(task.id)) as check:
                if os.path.lexists(folder.file_of(task.id)):
                    taken.append(task.id)
                else:
                    folder.store([task], check)
                    restored.append(task.id)
        relink(folder, [edge for edge in edges if set(edge).isdisjoint(taken)], set(restored))
    return Restored(restored, taken)


def _missing(folder: LedgerFolder, saved: Sequence[PlainTask]) -> dict[str, PlainTask]:
    return {task.id: task for task in saved if not os.path.lexists(folder.file_of(task.id))}


def _is_taken(folder: LedgerFolder, saved: PlainTask, seen_to_go: bool) -> bool:
    try:
        current = folder.find(saved.id)
    except Refused:
        return True
    return current is None or (seen_to_go and current.subject != saved.subject)


def relink(folder: LedgerFolder, edges: list[Edge], arrived: set[str]) -> None:
    """Write these dependencies into the files of the tasks that they name, under their locks.

    Tasks whose ids are in `arrived` are skipped, since they were just written with theirs.
    """
    by_task: dict[str, list[Edge]] = {}
    for edge in edges:
        for end in set(edge) - arrived:
            by_task.setdefault(end, []).append(edge)
    for task_id, its_edges in by_task.items():
        with wait_for_locks(folder.file_of(task_id)) as check:
            if task := folder.find(task_id):
                updated = linked({task_id: task}, its_edges)[task_id]
                folder.store([updated] if updated != task else [], check)
