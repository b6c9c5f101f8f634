"""Adds many tasks, all or none, and holds no lock for long."""

import os
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from taskpanel.errors import Refused, TaskpanelError
from taskpanel.ledger.edges import Edge, keeping_edges, linked
from taskpanel.ledger.folder import LedgerFolder, encoded
from taskpanel.ledger.lock import wait_for_locks
from taskpanel.ledger.numbering import high_water_mark
from taskpanel.ledger.reset import LIST_LOCK_SECONDS
from taskpanel.ledger.restore import relink
from taskpanel.system.files import retried, scratch_beside
from taskpanel.tasks.plain import PlainTask


def create_all(path: Path, drafts: Sequence[PlainTask], edges: Sequence[Edge]) -> list[PlainTask]:
    """Add `drafts` to the ledger at `path` under the next free ids, and return the new tasks.

    A draft's id is temporary, and serves only to name it in `edges`, the dependencies. Any other id
    in `edges` is that of a task already in the list.
    """
    folder = LedgerFolder(path)
    with folder.writing():
        for draft in drafts:
            encoded(draft)
        folder.prepare()
        # Raising the high-water mark reserves the ids, so the files can be written with no lock.
        with wait_for_locks(folder.list_lock) as check:
            first = int(folder.next_id(room_for=len(drafts)))
            last = first + len(drafts) - 1
            folder.raise_high_water_mark(last, check)
        ids = {draft.id: str(number) for number, draft in enumerate(drafts, first)}
        edges = [Edge(ids.get(one, one), ids.get(other, other)) for one, other in edges]
        bare = (keeping_edges(draft, lambda _: False) for draft in drafts)
        tasks = linked({ids[each.id]: each._replace(id=ids[each.id]) for each in bare}, edges)
        # Unfinished tasks go first, so that the list never looks complete on the way.
        in_order = sorted(tasks.values(), key=lambda task: task.is_completed)
        _place(folder, {folder.file_of(task.id): encoded(task) for task in in_order}, last)
        relink(folder, edges, set(tasks))
    return list(tasks.values())


def _place(folder: LedgerFolder, contents: dict[Path, bytes], last_id: int) -> None:
    """Create all the task files in `contents`, or on an error remove those made and raise.

    All are written under temporary names first, so a full disk adds no task. `last_id` is the
    highest id reserved for them: if the high-water mark is below it, the list has been replaced.
    """
    scratches = {path: scratch_beside(path) for path in contents}
    waiting, placed = deque(contents), []
    try:
        for path, scratch in scratches.items():
            scratch.write_bytes(contents[path])
        while waiting:
            with wait_for_locks(folder.list_lock) as check:
                deadline = time.monotonic() + LIST_LOCK_SECONDS
                if high_water_mark(folder.path) < last_id:
                    raise Refused(f"{folder.path.name} was replaced meanwhile")
                while waiting:
                    if os.path.lexists(path := waiting.popleft()):
                        raise Refused(f"another writer made {path.name} meanwhile")
                    check()
                    placed.append(path)
                    retried(os.replace, scratches[path], path)
                    if time.monotonic() > deadline:
                        break
    except BaseException:
        for scratch in scratches.values():
            with suppress(OSError):
                scratch.unlink()
        for path in reversed(placed):
            with suppress(OSError, TaskpanelError), wait_for_locks(path) as check:
                folder.remove_if_unchanged(path.name, hash(contents[path]), check)
        raise
