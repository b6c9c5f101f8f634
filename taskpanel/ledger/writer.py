"""Creates, updates, claims and deletes tasks as Claude Code does, under the same locks."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Unpack

from taskpanel.errors import LockBusy, NotFound, Refused, TaskpanelError, Unreadable, explained
from taskpanel.ledger import changes, format, reader
from taskpanel.ledger.changes import Edge, edges_of, keeping_edges, linked, other_ends
from taskpanel.ledger.format import high_water_mark, highest_number
from taskpanel.ledger.lock import LockCheck, wait_for_locks
from taskpanel.system import files
from taskpanel.system.files import read_small, retried, write_together
from taskpanel.system.records import parse_json
from taskpanel.tasks.model import Task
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
        self.path, self.list_lock = folder, folder / format.LIST_LOCK
        # Messages use the title, since the folder's name may be a UUID.
        self.title = title or folder.name
        self.before: Tasks = {}
        self.after: Tasks = {}

    def load(self, task_id: str) -> PlainTask:
        """Returns a task that could be changed, or raises as a change to it would."""
        with self.writing():
            return self._load(task_id)

    def create(self, subject: str, **fields: Unpack[changes.NewTask]) -> PlainTask:
        # No file can have this id, so it stands in until the list lock gives us the real one.
        draft = changes.edited(PlainTask("(new)", ""), {**fields, "subject": subject or ""})
        blocked_by, blocks = fields.get("blocked_by", ()), fields.get("blocks", ())
        others = [*blocked_by, *blocks]
        with self.writing():
            recheck = self._check_edges(draft.id, edges_of(draft.id, blocked_by, blocks))
            self.prepare()
            with wait_for_locks(self.list_lock, *map(self.file_of, others)) as check:
                recheck()
                task = draft._replace(id=self.next_id())
                return self._add(task, edges_of(task.id, blocked_by, blocks), check)

    def update(
        self,
        task_id: str,
        *,
        guard: Callable[[PlainTask], None] = lambda _: None,
        **asked: Unpack[changes.TaskChanges],
    ) -> PlainTask:
        """Applies the changes to the task as it is on disk now.

        `guard` is called with that task under the lock, and may raise to stop the write.
        """

        def edit(present: PlainTask) -> PlainTask:
            guard(present)
            return changes.edited(present, asked)

        return self.rewrite(task_id, edit, *changes.edges_asked(task_id, asked))

    def rewrite(
        self,
        task_id: str,
        edit: Callable[[PlainTask], PlainTask],
        added: Sequence[Edge],
        removed: Sequence[Edge],
    ) -> PlainTask:
        """Replaces a task by `edit(task)` under the locks, and returns the new task.

        The dependencies `added` and `removed` are written to both of their tasks.
        """
        with self.writing():
            known = other_ends(task_id, changes.edges_in([self._load(task_id)]))
            recheck = self._check_edges(task_id, added, removed)
            # An edge to a deleted task can still be removed from this task.
            loose = [o for o in other_ends(task_id, removed) if o not in known or self.exists(o)]
            others = [*other_ends(task_id, added), *loose]
            targets = [self.file_of(each) for each in (task_id, *others)]
            if added:
                # The list lock keeps two of our writers from each adding half of a cycle.
                self.prepare()
                targets.insert(0, self.list_lock)
            with wait_for_locks(*targets) as check:
                recheck()
                before = self._load_all([task_id, *others])
                after = linked(before | {task_id: edit(before[task_id])}, added, removed)
                return self.store(before, after, check)[task_id]

    def put_back(self, task: PlainTask, edges: Sequence[Edge]) -> PlainTask:
        """Writes a deleted task back, with those of `edges` whose other task still exists."""
        with self.writing():
            others = list(filter(self.exists, other_ends(task.id, edges)))
            edges = [edge for edge in edges if set(edge) <= {task.id, *others}]
            recheck = self._check_edges(task.id, edges)
            # The delete raised the mark, so a lower mark means that a new list has taken this name.
            if high_water_mark(self.path) < highest_number([task.id]):
                raise Refused(f"{self.title} is no longer the list that had task {task.id}")
            self.refuse_if_full(os.listdir(self.path), 1)
            targets = map(self.file_of, (task.id, *others))
            with wait_for_locks(self.list_lock, *targets) as check:
                recheck()
                if self.exists(task.id):
                    raise Refused(f"there is a task {task.id} again")
                return self._add(keeping_edges(task, others.__contains__), edges, check)

    def claim(self, task_id: str | None, owner: str) -> PlainTask:
        """Gives a task to `owner`, sets it in progress and returns it, or raises Refused.

        With no id, it takes the first pending, unblocked task that nobody else owns.
        """
        if not owner.strip():
            raise Refused("a claim needs an owner")
        with self.writing():
            if task_id is not None:
                return self._claim(task_id, owner)
            table, _ = reader.read_once(reader.LedgerReader(self.path))
            for entry in table.groups[Group.READY]:
                if (entry.task.owner or owner) == owner:
                    with suppress(Refused, NotFound):
                        return self._claim(entry.task.id, owner)
        raise Refused(f"no task in {self.title} is ready to claim")

    def delete(self, task_id: str, save: Callable[[list[TaskReading]], None]) -> PlainTask:
        """Calls `save` with a task, deletes it, and removes it from other tasks' dependencies.

        The file is deleted only if it still holds what `save` was given. `save` can stop the delete
        by raising.
        """
        name = self.file_of(task_id).name
        ledger = reader.LedgerReader(self.path)
        with self.writing():
            for _ in range(_DELETE_ATTEMPTS):
                self._load(task_id)
                ledger.read([name], force=True)
                if not (file := ledger.files.get(name)):
                    continue
                save([file.reading])
                self.prepare()
                with wait_for_locks(self.list_lock, self.path / name) as check:
                    self.raise_high_water_mark(highest_number([task_id]), check)
                    if self.remove_if_unchanged(name, file.digest, check):
                        break
            else:
                raise LockBusy(f"task {task_id} keeps changing, so it was not deleted")
            self.before[task_id] = file.reading.task
            for other in (each.task for each in ledger.read_all().seen):
                if task_id in other.blocks or task_id in other.blocked_by:
                    # An edge left on a file that we cannot write is harmless: it blocks nothing.
                    with suppress(TaskpanelError, OSError):
                        self.relink(other.id, (), edges_of(task_id, [other.id], [other.id]))
        return file.reading.task

    def _claim(self, task_id: str, owner: str) -> PlainTask:
        def claimed(task: PlainTask) -> PlainTask:
            if task.is_placeholder:
                raise Refused(f"task {task_id} is a teammate's placeholder")
            if task.is_completed:
                raise Refused(f"task {task_id} is already completed")
            if task.owner and task.owner != owner:
                raise Refused(f"task {task_id} is owned by {task.owner}")
            if task.status == "in_progress":
                raise Refused(f"task {task_id} is already in progress")
            blockers = filter(None, map(self.find, task.blocked_by))
            if waits := [blocker.id for blocker in blockers if not blocker.is_completed]:
                raise Refused(f"task {task_id} is blocked by {', '.join(waits)}")
            return task._replace(owner=owner, status="in_progress")

        self._load(task_id)
        return self._edit_one(task_id, claimed)

    def relink(self, task_id: str, added: Sequence[Edge], removed: Sequence[Edge] = ()) -> None:
        """Changes these dependencies in one task's file only, if that task still exists."""
        with suppress(NotFound):
            self._edit_one(task_id, lambda task: linked({task_id: task}, added, removed)[task_id])

    def _edit_one(self, task_id: str, edit: Callable[[PlainTask], PlainTask]) -> PlainTask:
        with wait_for_locks(self.file_of(task_id)) as check:
            task = self._load(task_id)
            if (new := edit(task)) != task:
                self.store({task_id: task}, {task_id: new}, check)
            return new

    def _check_edges(
        self, task_id: str, edges: Sequence[Edge], removed: Sequence[Edge] = ()
    ) -> LockCheck:
        """Raises if the new `edges` are too many, name a missing task or would close a cycle.

        It returns a function that repeats the cycle check, to call under the locks. It rereads only
        what changed, so a long chain does not hold the locks.
        """
        for verb, some in (("add", edges), ("remove", removed)):
            if len(some) > MAX_NEW_EDGES:
                raise Refused(f"{verb} at most {MAX_NEW_EDGES} dependencies at a time")
        ledger = reader.LedgerReader(self.path)

        def blockers_of(current: str) -> list[str]:
            with suppress(NotFound):
                name = self.file_of(current).name
                ledger.read([name])
                if file := ledger.files.get(name):
                    blockers = file.reading.task.blocked_by
                    return [each for each in blockers if (each, current) not in removed]
            return []

        def check_cycles() -> None:
            if edges:
                changes.refuse_cycle(task_id, edges, blockers_of)

        self._load_all(other_ends(task_id, edges))
        check_cycles()
        return check_cycles

    def exists(self, task_id: str) -> bool:
        return format.is_task_id(task_id) and os.path.lexists(self.file_of(task_id))

    def _load_all(self, ids: Sequence[str]) -> Tasks:
        return {each: self._load(each) for each in ids}

    def _add(self, task: PlainTask, edges: Sequence[Edge], check: LockCheck) -> PlainTask:
        before = self._load_all(other_ends(task.id, edges))
        return self.store(before, linked({task.id: task} | before, edges), check)[task.id]

    def store(self, before: Tasks, after: Tasks, check: LockCheck) -> Tasks:
        """Writes the tasks `after` in order, or raises Refused and writes none if one is invalid.

        The caller holds their locks. `check` is called before the files change.
        """
        write_together({self.file_of(key): encoded(task) for key, task in after.items()}, check)
        self.before |= before
        self.after |= after
        return after

    def writing(self) -> AbstractContextManager[None]:
        """Returns a context for one write, which turns disk errors into clear messages.

        It raises Refused if another program keeps this ledger.
        """
        if format.is_lookalike(self.path, files.entries(self.path)):
            raise Refused(f"{self.path} is another program's ledger, which taskpanel only reads")
        return explained(f"cannot write to {self.path}")

    def prepare(self) -> None:
        """Makes the folder and its empty `.lock` file, on which the list is locked, if missing."""
        self.path.mkdir(parents=True, exist_ok=True)
        if not self.list_lock.exists():
            self.list_lock.touch()

    def file_of(self, task_id: str) -> Path:
        if not format.is_task_id(task_id):
            raise NotFound(f"{task_id!r} is not a task id")
        return self.path / f"{task_id}.json"

    def find(self, task_id: str) -> PlainTask | None:
        try:
            return self._load(task_id)
        except NotFound:
            return None

    def _load(self, task_id: str) -> PlainTask:
        path = self.file_of(task_id)
        retries = 3
        while True:
            try:
                return reader.decode_named(path.name, read_small(path)[0])
            except FileNotFoundError:
                raise NotFound(f"no task {task_id} in {self.title}") from None
            except Unreadable as error:
                # The agent writes in place, at times with no task lock.
                if not (retries := retries - 1):
                    raise Refused(f"cannot read {path.name}: {error}") from None
                time.sleep(0.01)

    def remove_if_unchanged(self, name: str, digest: int, check: LockCheck) -> bool:
        """Deletes a file if its bytes hash to `digest`. `check` raises if our lock was lost.

        It returns True if the file is deleted or was gone, and False if it has changed and is kept.
        """
        path = self.path / name
        aside = files.scratch_beside(path)
        try:
            if not _has_digest(path, digest):
                return False
            check()
            # Older agents rewrite in place with no lock. Moving the file aside before the
            # last read means that such a write is either seen here or lands in a new file.
            retried(os.rename, path, aside)
        except FileNotFoundError:
            return True
        unchanged = _has_digest(aside, digest)
        if unchanged or os.path.lexists(path):
            retried(os.unlink, aside)
        else:
            retried(os.rename, aside, path)
        return unchanged

    def next_id(self, room_for: int = 1) -> str:
        # List the files before reading the mark. A delete raises the mark first, so every id shows
        # in one of the two.
        names = [name for name in os.listdir(self.path) if name[-5:].lower() == ".json"]
        self.refuse_if_full(names, room_for)
        return str(max(highest_number(names), high_water_mark(self.path)) + 1)

    def refuse_if_full(self, names: list[str], room_for: int) -> None:
        """Raises Refused if `room_for` more tasks beside the files `names` would pass MAX_TASKS.

        A reader would leave some tasks of a longer list out.
        """
        most = reader.MAX_TASKS - room_for
        if len(names) > most and sum(map(format.may_hold_task, names)) > most:
            raise Refused(f"a list holds at most {reader.MAX_TASKS:,} tasks: delete some first")

    def raise_high_water_mark(self, number: int, check: LockCheck) -> None:
        if number > high_water_mark(self.path):
            write_together({self.path / format.HIGH_WATER_MARK: str(number).encode()}, check)


def _has_digest(path: Path, digest: int) -> bool:
    try:
        return hash(read_small(path)[0]) == digest
    except Unreadable:
        return False


def encoded(task: PlainTask) -> bytes:
    try:
        data = format.encode(task)
        if len(data) > files.MAX_FILE_BYTES:
            raise Unreadable(f"larger than {files.MAX_FILE_BYTES >> 20} MiB")
        Task.model_validate(parse_json(data))
    except (Unreadable, TypeError, ValueError, RecursionError) as error:
        raise Refused(f"task {task.id} cannot be stored: {error}") from None
    return data
