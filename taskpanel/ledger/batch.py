"""Clears, adds and restores many tasks at once, and holds no lock for long.

A reset never deletes a task that is unfinished or not yet saved, an import adds all tasks or none,
and a restore overwrites nothing.
"""

import os
import time
from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from taskpanel.errors import LockBusy, Refused, TaskpanelError
from taskpanel.ledger.changes import Edge, edges_in, keeping_edges, linked
from taskpanel.ledger.format import high_water_mark, highest_number, may_hold_task
from taskpanel.ledger.lock import is_stale, try_locks, wait_for_locks
from taskpanel.ledger.reader import LedgerReader
from taskpanel.ledger.writer import LedgerWriter, encoded
from taskpanel.system.files import Signature, retried, scratch_beside, signature
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.source import Restored, TaskReading

# The agent's TaskCreate fails after about 2.5 s without the list lock.
LIST_LOCK_SECONDS = 0.25


def reset_list(
    path: Path,
    save: Callable[[list[TaskReading]], None],
    expected: Mapping[str, Signature] | None = None,
) -> bool:
    """Passes a complete list's tasks to `save`, deletes their files, and returns True if all went.

    False means that the list is not complete, no longer has the `expected` file signatures, or
    changed during the reset. LockBusy means "try again later". If `save` raises, nothing is
    deleted.
    """
    reader = LedgerReader(path)
    reader.read_all()
    if reader.problems:
        name, reason = min(reader.problems.items())
        raise Refused(f"cannot read {name}: {reason}")
    files = reader.files
    if not files:
        return True
    if not all(file.reading.task.is_completed for file in files.values()):
        return False
    if expected is not None and any(expected.get(n) != reader.signatures[n] for n in files):
        return False
    writer = LedgerWriter(path)
    with writer.writing(), ExitStack() as list_lock:
        # History can be slow or locked, so it is written before the lock and verified under it.
        save([file.reading for file in files.values()])
        highest = highest_number(files)
        if not path.is_dir():
            return True
        writer.prepare()
        check_list = list_lock.enter_context(try_locks(writer.list_lock))
        deadline = time.monotonic() + LIST_LOCK_SECONDS
        if not _is_as_read(reader, deadline):
            return False
        writer.raise_high_water_mark(highest, check_list)
        for name, file in files.items():
            # The raised mark stops ids from being reused, so the rest of a long list can be deleted
            # without the list lock.
            if time.monotonic() > deadline:
                list_lock.close()
            if not path.is_dir():
                break
            with try_locks(path / name) as check:
                if not writer.remove_if_unchanged(name, file.digest, check):
                    return False
    return True


def _is_as_read(reader: LedgerReader, deadline: float) -> bool:
    """Returns True if no task file was added or written since `reader` read the list.

    A missing file is fine, since another reset may have deleted it. After `deadline`, only added
    files are looked for. Raises LockBusy if another writer holds a task's lock.
    """
    for name in os.listdir(reader.folder):
        with suppress(FileNotFoundError):
            if name.endswith(".json.lock"):
                if not is_stale(os.lstat(reader.folder / name)):
                    raise LockBusy(f"{name} is held by another writer")
            elif name not in reader.signatures:
                if may_hold_task(name):
                    return False
            # After the deadline, rely on the check that each file gets just before its deletion.
            elif (
                time.monotonic() < deadline
                and name in reader.files
                and signature(os.stat(reader.folder / name)) != reader.signatures[name]
            ):
                return False
    return True


def create_all(path: Path, drafts: Sequence[PlainTask], edges: Sequence[Edge]) -> list[PlainTask]:
    """Adds `drafts` to the ledger at `path` under the next free ids, and returns the new tasks.

    A draft's id is temporary, and serves only to name it in `edges`, the dependencies. Any other id
    in `edges` is that of a task already in the list.
    """
    writer = LedgerWriter(path)
    with writer.writing():
        for draft in drafts:
            encoded(draft)
        writer.prepare()
        # Raising the high-water mark reserves the ids, so the files can be written with no lock.
        with wait_for_locks(writer.list_lock) as check:
            first = int(writer.next_id(room_for=len(drafts)))
            last = first + len(drafts) - 1
            writer.raise_high_water_mark(last, check)
        ids = {draft.id: str(number) for number, draft in enumerate(drafts, first)}
        edges = [Edge(ids.get(one, one), ids.get(other, other)) for one, other in edges]
        bare = (keeping_edges(draft, lambda _: False) for draft in drafts)
        tasks = linked({ids[each.id]: each._replace(id=ids[each.id]) for each in bare}, edges)
        # Unfinished tasks go first, so that the list never looks complete on the way.
        in_order = sorted(tasks.values(), key=lambda task: task.is_completed)
        _place(writer, {writer.file_of(task.id): encoded(task) for task in in_order}, last)
        _relink(writer, edges, set(tasks))
    return list(tasks.values())


def _place(writer: LedgerWriter, contents: dict[Path, bytes], last_id: int) -> None:
    """Creates all the task files in `contents`, or on an error removes those made and raises.

    All are written under temporary names first, so a full disk adds no task. `last_id` is the
    highest id reserved for them: if the high-water mark is below it, the list has been replaced.
    """
    scratches = {path: scratch_beside(path) for path in contents}
    waiting, placed = deque(contents), []
    try:
        for path, scratch in scratches.items():
            scratch.write_bytes(contents[path])
        while waiting:
            with wait_for_locks(writer.list_lock) as check:
                deadline = time.monotonic() + LIST_LOCK_SECONDS
                if high_water_mark(writer.path) < last_id:
                    raise Refused(f"{writer.path.name} was replaced meanwhile")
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
                writer.remove_if_unchanged(path.name, hash(contents[path]), check)
        raise


def restore_tasks(path: Path, saved: Sequence[PlainTask], seen_to_go: Collection[str]) -> Restored:
    """Writes back those saved tasks whose files are missing.

    `seen_to_go` holds the ids of the tasks that history saw leave. If such an id now has another
    subject, it belongs to a new task, and not to a renamed one.
    """
    writer = LedgerWriter(path)
    with writer.writing():
        if count := sum(not writer.exists(task.id) for task in saved):
            writer.prepare()
            writer.refuse_if_full(os.listdir(path), count)
            with wait_for_locks(writer.list_lock) as check:
                writer.raise_high_water_mark(highest_number(task.id for task in saved), check)
        # Look again: only with the mark raised can no new task take an id that we are to fill.
        missing = {task.id: task for task in saved if not writer.exists(task.id)}
        present = [task for task in saved if task.id not in missing]
        taken = [task.id for task in present if _is_taken(writer, task, task.id in seen_to_go)]
        ours = {task.id for task in saved}.difference(taken)
        tasks = {key: keeping_edges(task, ours.__contains__) for key, task in missing.items()}
        edges = edges_in(tasks.values())
        restored = []
        # Unfinished tasks go first, so that a half-restored list never looks complete.
        for task in sorted(linked(tasks, edges).values(), key=lambda task: task.is_completed):
            with wait_for_locks(writer.file_of(task.id)) as check:
                if writer.exists(task.id):
                    taken.append(task.id)
                else:
                    writer.store({}, {task.id: task}, check)
                    restored.append(task.id)
        _relink(writer, [edge for edge in edges if set(edge).isdisjoint(taken)], set(restored))
    return Restored(restored, taken)


def _is_taken(writer: LedgerWriter, saved: PlainTask, seen_to_go: bool) -> bool:
    try:
        current = writer.find(saved.id)
    except Refused:
        return True
    return current is None or (seen_to_go and current.subject != saved.subject)


def _relink(writer: LedgerWriter, edges: list[Edge], arrived: set[str]) -> None:
    """Writes these dependencies into the files of the tasks that they name, under their locks.

    Tasks whose ids are in `arrived` are skipped, since they were just written with theirs.
    """
    by_task: dict[str, list[Edge]] = {}
    for edge in edges:
        for end in set(edge) - arrived:
            by_task.setdefault(end, []).append(edge)
    for task_id, its_edges in by_task.items():
        writer.relink(task_id, its_edges)
