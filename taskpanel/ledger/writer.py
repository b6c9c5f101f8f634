"""The agent's task tools, under the agent's locks."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from taskpanel.errors import LockBusy, NotFound, Refused, TaskpanelError, Unreadable
from taskpanel.ledger.edges import Edge, edges_of, keeping_edges, linked, refuse_cycle
from taskpanel.ledger.folder import Check, LedgerFolder
from taskpanel.ledger.lock import wait_for_locks
from taskpanel.ledger.numbering import highest_number
from taskpanel.ledger.once import read_once
from taskpanel.ledger.reader import LedgerReader
from taskpanel.tasks.plain import PlainTask, Status
from taskpanel.tasks.reading import task_from
from taskpanel.tasks.source import Sighting
from taskpanel.tasks.table import Group

# Each one is a lock and a file to write, all within the second that we may hold a lock for.
MAX_NEW_EDGES = 100
_DELETE_ATTEMPTS = 5


def _edited(
    record: dict[str, Any], fields: Mapping[str, str | None], metadata: Mapping[str, Any] | None
) -> PlainTask:
    """The task in `record` with the fields that are not None set, and `metadata` merged in."""
    record = record | {key: value for key, value in fields.items() if value is not None}
    if metadata:
        removed = {key for key, value in metadata.items() if value is None}
        merged = {**record.get("metadata", {}), **metadata}
        record["metadata"] = {key: merged[key] for key in merged if key not in removed}
    try:
        task = task_from(record)
    except Unreadable as error:
        raise Refused(str(error)) from None
    if fields["subject"] is not None and not task.subject.strip():
        raise Refused("a task needs a subject")
    return task


class LedgerWriter:
    def __init__(self, folder: Path) -> None:
        self._folder = LedgerFolder(folder)

    def create(
        self,
        subject: str,
        *,
        description: str = "",
        active_form: str | None = None,
        owner: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        blocked_by: Sequence[str] = (),
        blocks: Sequence[str] = (),
    ) -> PlainTask:
        folder = self._folder
        fields = {"subject": subject, "description": description}
        optional = {"activeForm": active_form, "owner": owner}
        # No file can have this id, so it stands in until the list lock gives us the real one.
        draft = _edited({"id": "(new)", "status": "pending"}, fields | optional, metadata)
        others = [*blocked_by, *blocks]
        with folder.writing():
            recheck = self._vet_edges(draft.id, others, edges_of(draft.id, blocked_by, blocks))
            folder.prepare()
            with wait_for_locks(folder.list_lock, *map(folder.file_of, others)) as check:
                recheck()
                task = draft._replace(id=folder.next_id())
                return self._store_linked(task, edges_of(task.id, blocked_by, blocks), check)

    def update(
        self,
        task_id: str,
        *,
        subject: str | None = None,
        description: str | None = None,
        active_form: str | None = None,
        status: Status | None = None,
        owner: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        add_blocked_by: Sequence[str] = (),
        add_blocks: Sequence[str] = (),
    ) -> PlainTask:
        """Change only what is given, on the file as it is now."""
        folder = self._folder
        fields = {"subject": subject, "description": description, "activeForm": active_form}
        fields |= {"status": status, "owner": owner}
        others = [*add_blocked_by, *add_blocks]
        edges = edges_of(task_id, add_blocked_by, add_blocks)
        with folder.writing():
            folder.load(task_id)
            recheck = self._vet_edges(task_id, others, edges)
            targets = [folder.file_of(each) for each in (task_id, *others)]
            if edges:
                # The list lock keeps two of our writers from each adding half of a cycle.
                folder.prepare()
                targets.insert(0, folder.list_lock)
            with wait_for_locks(*targets) as check:
                recheck()
                task = _edited(folder.load(task_id)[0].to_dict(), fields, metadata)
                return self._store_linked(task, edges, check)

    def claim(self, task_id: str | None, owner: str) -> PlainTask:
        """Take and start a task, or with no id the first that is ready."""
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
        raise Refused(f"no task in {self._folder.path.name} is ready to claim")

    def delete(self, task_id: str, save: Callable[[list[Sighting]], None]) -> PlainTask:
        """Delete a task once `save` has kept it, then take it out of other tasks' edges."""
        folder = self._folder
        name = folder.file_of(task_id).name
        reader = LedgerReader(folder.path)
        with folder.writing():
            for _ in range(_DELETE_ATTEMPTS):
                folder.load(task_id)
                reader.read([name], force=True)
                if not (file := reader.files.get(name)):
                    continue
                save([file.sighting])
                folder.prepare()
                with wait_for_locks(folder.list_lock, folder.path / name) as check:
                    folder.raise_high_water_mark(highest_number([task_id]), check)
                    if folder.remove_if_unchanged(name, file.digest, check):
                        break
            else:
                raise LockBusy(f"task {task_id} keeps changing, so it was not deleted")
            for entry in reader.read_all().seen:
                if task_id in entry.task.blocks or task_id in entry.task.blocked_by:
                    self._unlink(entry.task.id, task_id)
        return file.sighting.task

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
            task = task._replace(owner=owner, status="in_progress")
            folder.store([task], check)
        return task

    def _vet_edges(self, task_id: str, others: list[str], edges: list[Edge]) -> Check:
        """Check new edges now, and return the same check to repeat under the locks.

        The second run rereads only what changed, so a long chain does not hold the locks.
        """
        if len(edges) > MAX_NEW_EDGES:
            raise Refused(f"add at most {MAX_NEW_EDGES} dependencies at a time")
        reader = LedgerReader(self._folder.path)

        def blockers_of(current: str) -> tuple[str, ...]:
            with suppress(NotFound):
                name = self._folder.file_of(current).name
                reader.read([name])
                if file := reader.files.get(name):
                    return file.sighting.task.blocked_by
            return ()

        def vet() -> None:
            if edges:
                refuse_cycle(task_id, edges, blockers_of)

        for other in others:
            self._folder.load(other)
        vet()
        return vet

    def _store_linked(self, task: PlainTask, edges: list[Edge], check: Check) -> PlainTask:
        others = dict.fromkeys(end for edge in edges for end in edge if end != task.id)
        tasks = {task.id: task} | {other: self._folder.load(other)[0] for other in others}
        tasks = linked(tasks, edges)
        self._folder.store(tasks.values(), check)
        return tasks[task.id]

    def _unlink(self, task_id: str, deleted_id: str) -> None:
        # An edge left behind on a file that we cannot write is harmless: gone tasks block nothing.
        folder = self._folder
        with suppress(TaskpanelError, OSError), wait_for_locks(folder.file_of(task_id)) as check:
            task = folder.load(task_id)[0]
            folder.store([keeping_edges(task, lambda other: other != deleted_id)], check)
