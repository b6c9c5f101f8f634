"""Creates, updates, claims and deletes tasks as Claude Code does, under the same locks."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Unpack

from taskpanel.errors import LockBusy, NotFound, Refused, TaskpanelError
from taskpanel.ledger.changes import (
    Edge,
    NewTask,
    TaskChanges,
    edges_asked,
    edges_in,
    edges_of,
    edited,
    keeping_edges,
    linked,
    other_ends,
    refuse_cycle,
)
from taskpanel.ledger.folder import Check, LedgerFolder
from taskpanel.ledger.format import high_water_mark, highest_number, is_task_id
from taskpanel.ledger.lock import wait_for_locks
from taskpanel.ledger.reader import LedgerReader, read_once
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.source import TaskReading
from taskpanel.tasks.table import Group

# Each new edge needs a lock and a file write, and we may hold a lock for only a second.
MAX_NEW_EDGES = 100
_DELETE_ATTEMPTS = 5


Tasks = dict[str, PlainTask]


class LedgerWriter:
    """Changes a ledger, and notes each task that it has written or deleted, before and after."""

    def __init__(self, folder: Path, title: str | None = None) -> None:
        self._folder = LedgerFolder(folder, title)
        self.before: Tasks = {}
        self.after: Tasks = {}

    def load(self, task_id: str) -> PlainTask:
        """Returns a task that could be changed, or raises as a change to it would."""
        with self._folder.writing():
            return self._folder.load(task_id)[0]

    def create(self, subject: str, **fields: Unpack[NewTask]) -> PlainTask:
        folder = self._folder
        # No file can have this id, so it stands in until the list lock gives us the real one.
        draft = edited(PlainTask("(new)", ""), {**fields, "subject": subject or ""})
        blocked_by, blocks = fields.get("blocked_by", ()), fields.get("blocks", ())
        others = [*blocked_by, *blocks]
        with folder.writing():
            recheck = self._check_edges(draft.id, edges_of(draft.id, blocked_by, blocks))
            folder.prepare()
            with wait_for_locks(folder.list_lock, *map(folder.file_of, others)) as check:
                recheck()
                task = draft._replace(id=folder.next_id())
                return self._add(task, edges_of(task.id, blocked_by, blocks), check)

    def update(
        self,
        task_id: str,
        *,
        guard: Callable[[PlainTask], None] = lambda _: None,
        **changes: Unpack[TaskChanges],
    ) -> PlainTask:
        """Apply the changes to the task as it is on disk now.

        `guard` is called with that task under the lock, and may raise to stop the write.
        """

        def edit(present: PlainTask) -> PlainTask:
            guard(present)
            return edited(present, changes)

        return self.rewrite(task_id, edit, *edges_asked(task_id, changes))

    def rewrite(
        self,
        task_id: str,
        edit: Callable[[PlainTask], PlainTask],
        added: Sequence[Edge],
        removed: Sequence[Edge],
    ) -> PlainTask:
        """Replace a task by `edit(task)` under the locks, and return the new task.

        The dependencies `added` and `removed` are written to both of their tasks.
        """
        folder = self._folder
        with folder.writing():
            known = other_ends(task_id, edges_in([folder.load(task_id)[0]]))
            recheck = self._check_edges(task_id, added, removed)
            # An edge to a task that has gone can still be taken out at this end.
            loose = [o for o in other_ends(task_id, removed) if o not in known or self._exists(o)]
            others = [*other_ends(task_id, added), *loose]
            targets = [folder.file_of(each) for each in (task_id, *others)]
            if added:
                # The list lock keeps two of our writers from each adding half of a cycle.
                folder.prepare()
                targets.insert(0, folder.list_lock)
            with wait_for_locks(*targets) as check:
                recheck()
                before = self._load_all([task_id, *others])
                after = linked(before | {task_id: edit(before[task_id])}, added, removed)
                return self._store(before, after, check)[task_id]

    def put_back(self, task: PlainTask, edges: Sequence[Edge]) -> PlainTask:
        """Write a deleted task back, with those of `edges` whose other task still exists."""
        folder = self._folder
        with folder.writing():
            others = list(filter(self._exists, other_ends(task.id, edges)))
            edges = [edge for edge in edges if set(edge) <= {task.id, *others}]
            recheck = self._check_edges(task.id, edges)
            # The delete raised the mark, so a lower mark means that a new list has taken this name.
            if high_water_mark(folder.path) < highest_number([task.id]):
                raise Refused(f"{folder.title} is no longer the list that had task {task.id}")
            folder.refuse_if_full(os.listdir(folder.path), 1)
            targets = map(folder.file_of, (task.id, *others))
            with wait_for_locks(folder.list_lock, *targets) as check:
                recheck()
                if self._exists(task.id):
                    raise Refused(f"there is a task {task.id} again")
                return self._add(keeping_edges(task, others.__contains__), edges, check)

    def claim(self, task_id: str | None, owner: str) -> PlainTask:
        """Give a task to `owner`, set it in progress and return it, or raise Refused.

        With no id, take the first pending, unblocked task that nobody else owns.
        """
        if not owner.strip():
            raise Refused("a claim needs an owner")
        with self._folder.writing():
            if task_id is not None:
                return self._claim(task_id, owner)
            table, _ = read_once(LedgerReader(self._folder.path))
            for entry in table.groups[Group.READY]:
                if (entry.task.owner or owner) == owner:
                    with suppress(Refused, NotFound):
                        return self._claim(entry.task.id, owner)
        raise Refused(f"no task in {self._folder.title} is ready to claim")

    def delete(self, task_id: str, save: Callable[[list[TaskReading]], None]) -> PlainTask:
        """Call `save` with a task, delete it, and remove it from other tasks' dependencies.

        The file is deleted only if it still holds what `save` was given. `save` can stop the delete
        by raising.
        """
        folder = self._folder
        name = folder.file_of(task_id).name
        reader = LedgerReader(folder.path)
        with folder.writing():
            for _ in range(_DELETE_ATTEMPTS):
                folder.load(task_id)
                reader.read([name], force=True)
                if not (file := reader.files.get(name)):
                    continue
                save([file.reading])
                folder.prepare()
                with wait_for_locks(folder.list_lock, folder.path / name) as check:
                    folder.raise_high_water_mark(highest_number([task_id]), check)
                    if folder.remove_if_unchanged(name, file.digest, check):
                        break
            else:
                raise LockBusy(f"task {task_id} keeps changing, so it was not deleted")
            self.before[task_id] = file.reading.task
            for entry in reader.read_all().seen:
                if task_id in entry.task.blocks or task_id in entry.task.blocked_by:
                    self._unlink(entry.task.id, task_id)
        return file.reading.task

    def _claim(self, task_id: str, owner: str) -> PlainTask:
        folder = self._folder
        folder.load(task_id)
        with wait_for_locks(folder.file_of(task_id)) as check:
            task = folder.load(task_id)[0]
            if task.is_placeholder:
                raise Refused(f"task {task_id} is a teammate's placeholder")
            if task.is_completed:
                raise Refused(f"task {task_id} is already completed")
            if task.owner and task.owner != owner:
                raise Refused(f"task {task_id} is owned by {task.owner}")
            if task.status == "in_progress":
                raise Refused(f"task {task_id} is already in progress")
            blockers = filter(None, map(folder.find, task.blocked_by))
            if waits := [blocker.id for blocker in blockers if not blocker.is_completed]:
                raise Refused(f"task {task_id} is blocked by {', '.join(waits)}")
            claimed = task._replace(owner=owner, status="in_progress")
            return self._store({task_id: task}, {task_id: claimed}, check)[task_id]

    def _check_edges(
        self, task_id: str, edges: Sequence[Edge], removed: Sequence[Edge] = ()
    ) -> Check:
        """Raise if the new `edges` are too many, name a missing task or would close a cycle.

        Return a function that repeats the cycle check, to call under the locks. It rereads only
        what changed, so a long chain does not hold the locks.
        """
        for verb, some in (("add", edges), ("remove", removed)):
            if len(some) > MAX_NEW_EDGES:
                raise Refused(f"{verb} at most {MAX_NEW_EDGES} dependencies at a time")
        reader = LedgerReader(self._folder.path)

        def blockers_of(current: str) -> list[str]:
            with suppress(NotFound):
                name = self._folder.file_of(current).name
                reader.read([name])
                if file := reader.files.get(name):
                    waits = file.reading.task.blocked_by
                    return [each for each in waits if (each, current) not in removed]
            return []

        def check_cycles() -> None:
            if edges:
                refuse_cycle(task_id, edges, blockers_of)

        self._load_all(other_ends(task_id, edges))
        check_cycles()
        return check_cycles

    def _exists(self, task_id: str) -> bool:
        return is_task_id(task_id) and os.path.lexists(self._folder.file_of(task_id))

    def _load_all(self, ids: Sequence[str]) -> Tasks:
        return {each: self._folder.load(each)[0] for each in ids}

    def _add(self, task: PlainTask, edges: Sequence[Edge], check: Check) -> PlainTask:
        before = self._load_all(other_ends(task.id, edges))
        return self._store(before, linked({task.id: task} | before, edges), check)[task.id]

    def _store(self, before: Tasks, after: Tasks, check: Check) -> Tasks:
        self._folder.store(after.values(), check)
        self.before |= before
        self.after |= after
        return after

    def _unlink(self, task_id: str, deleted_id: str) -> None:
        # An edge left behind on a file that we cannot write is harmless: gone tasks block nothing.
        folder = self._folder
        with suppress(TaskpanelError, OSError), wait_for_locks(folder.file_of(task_id)) as check:
            task = folder.load(task_id)[0]
            freed = keeping_edges(task, lambda other: other != deleted_id)
            self._store({task_id: task}, {task_id: freed}, check)
