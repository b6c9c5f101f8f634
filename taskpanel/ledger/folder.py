"""Provides the file operations that every write to a ledger uses. Callers hold the locks."""

import os
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from pathlib import Path

from taskpanel.errors import NotFound, Refused, Unreadable, explained
from taskpanel.ledger import reader
from taskpanel.ledger.format import (
    HIGH_WATER_MARK,
    LIST_LOCK,
    encode,
    high_water_mark,
    highest_number,
    is_lookalike,
    is_task_id,
    may_hold_task,
)
from taskpanel.system.files import (
    MAX_FILE_BYTES,
    entries,
    read_small,
    retried,
    scratch_beside,
    write_together,
)
from taskpanel.system.records import parse_json
from taskpanel.tasks.model import Task
from taskpanel.tasks.plain import PlainTask

Check = Callable[[], None]


class LedgerFolder:
    def __init__(self, path: Path, title: str | None = None) -> None:
        self.path = path
        # Messages use the title, since the folder's name may be a UUID.
        self.title = title or path.name
        self.list_lock = path / LIST_LOCK

    def writing(self) -> AbstractContextManager[None]:
        """Return a context for one write, which turns disk errors into clear messages.

        It raises Refused if another program keeps this ledger.
        """
        if is_lookalike(self.path, entries(self.path)):
            raise Refused(f"{self.path} is another program's ledger, which taskpanel only reads")
        return explained(f"cannot write to {self.path}")

    def prepare(self) -> None:
        """Make the folder and its empty `.lock` file, on which the list is locked, if missing."""
        self.path.mkdir(parents=True, exist_ok=True)
        if not self.list_lock.exists():
            self.list_lock.touch()

    def file_of(self, task_id: str) -> Path:
        if not is_task_id(task_id):
            raise NotFound(f"{task_id!r} is not a task id")
        return self.path / f"{task_id}.json"

    def find(self, task_id: str) -> PlainTask | None:
        try:
            return self.load(task_id)[0]
        except NotFound:
            return None

    def load(self, task_id: str) -> tuple[PlainTask, bytes]:
        path = self.file_of(task_id)
        retries = 3
        while True:
            try:
                data = read_small(path)[0]
                return reader.decode_named(path.name, data), data
            except FileNotFoundError:
                raise NotFound(f"no task {task_id} in {self.title}") from None
            except Unreadable as error:
                # The agent writes in place, at times with no task lock.
                if not (retries := retries - 1):
                    raise Refused(f"cannot read {path.name}: {error}") from None
                time.sleep(0.01)

    def store(self, tasks: Iterable[PlainTask], check: Check) -> None:
        """Write the tasks' files in order, or raise Refused and write none if a task is invalid.

        `check` is called before the files change, and raises if the caller has lost its locks.
        """
        write_together({self.file_of(task.id): encoded(task) for task in tasks}, check)

    def remove_if_unchanged(self, name: str, digest: int, check: Check) -> bool:
        """Delete a file if its bytes hash to `digest`. `check` raises if our lock was lost.

        Return True if the file is deleted or was gone, and False if it has changed and is kept.
        """
        path = self.path / name
        aside = scratch_beside(path)
        try:
            if not _holds(path, digest):
                return False
            check()
            # Older agents rewrite in place with no lock. Moving the file aside before the
            # last look means that such a write is either seen here or lands in a new file.
            retried(os.rename, path, aside)
        except FileNotFoundError:
            return True
        unchanged = _holds(aside, digest)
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
        """Raise Refused if `room_for` more tasks beside the files `names` would pass MAX_TASKS.

        A reader would leave some tasks of a longer list out.
        """
        most = reader.MAX_TASKS - room_for
        if len(names) > most and sum(map(may_hold_task, names)) > most:
            raise Refused(f"a list holds at most {reader.MAX_TASKS:,} tasks: delete some first")

    def raise_high_water_mark(self, number: int, check: Check) -> None:
        if number > high_water_mark(self.path):
            write_together({self.path / HIGH_WATER_MARK: str(number).encode()}, check)


def _holds(path: Path, digest: int) -> bool:
    try:
        return hash(read_small(path)[0]) == digest
    except Unreadable:
        return False


def encoded(task: PlainTask) -> bytes:
    try:
        data = encode(task)
        if len(data) > MAX_FILE_BYTES:
            raise Unreadable(f"larger than {MAX_FILE_BYTES >> 20} MiB")
        Task.model_validate(parse_json(data))
    except (Unreadable, TypeError, ValueError, RecursionError) as error:
        raise Refused(f"task {task.id} cannot be stored: {error}") from None
    return data
