"""Reads a ledger's folder once in full, and from then on only the files that changed."""

import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple, NoReturn

from taskpanel.errors import NotFound, Refused, Unreadable, cause
from taskpanel.ledger import format
from taskpanel.ledger.format import decode, is_lookalike, may_hold_task, names_task
from taskpanel.system.files import Signature, modified_at, read_small, signature
from taskpanel.tasks.plain import PlainTask, sort_key
from taskpanel.tasks.source import Changes, ListSource, Problem, TaskReading
from taskpanel.tasks.table import TableBuilder, TaskTable

MAX_TASKS = 200_000
MAX_LIST_BYTES = 256 * 2**20
# A parsed value takes far more room than its text, so each one counts for this much more.
_BYTES_PER_VALUE = 80
_BYTES_PER_OBJECT = 192
# File times move in ticks, so a file read this soon after a write can change unnoticed.
_TICK_SECONDS = 0.02
# The quick decoder takes as long to load as it saves on about this many files.
_LONG_LIST = 2000
_RETRIES, _RETRY_SECONDS = 5, 0.02


class TaskFile(NamedTuple):
    reading: TaskReading
    digest: int
    memory: int
    """The estimated bytes that it takes once it is parsed."""


def decode_named(name: str, data: bytes, parse: Callable[[bytes], PlainTask] = decode) -> PlainTask:
    task = parse(data)
    if not names_task(name, task.id):
        raise Unreadable(f"its id {task.id[:40]!r} does not match its name")
    return task


def _memory_size(data: bytes) -> int:
    """Estimates how many bytes of memory `data` takes once it is parsed."""
    # One emoji makes Python keep four bytes for every character of its string.
    width = 1 if data.isascii() and b"\\u" not in data else 4
    values = data.count(b",") + data.count(b"[")
    return width * len(data) + _BYTES_PER_VALUE * values + _BYTES_PER_OBJECT * data.count(b"{")


class LedgerReader:
    outdated = None

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.problems: dict[str, str] = {}
        self.writable = not is_lookalike(folder, ())
        self.files: dict[str, TaskFile] = {}
        """This holds the last readable content of each task file, by the file's name."""
        self.signatures: dict[str, Signature] = {}
        self._to_reread: set[str] = set()
        self._name_by_id: dict[str, str] = {}
        self._memory = 0
        self._decode: Callable[[bytes], PlainTask] = decode
        self._prefix = os.path.join(folder, "")

    def concerns(self, name: str) -> bool:
        return may_hold_task(name)

    def has_good(self, name: str) -> bool:
        return name in self.files and name not in self.problems

    def names(self) -> list[str]:
        own_name = f"{self.folder.name}/"
        self.problems.pop(own_name, None)
        try:
            present = os.listdir(self.folder)
        except FileNotFoundError:
            present = []
        except OSError as error:
            self.problems[own_name] = cause(error)
            return []
        if len(present) >= _LONG_LIST:
            self._decode = format.quick_decoder()
        known = self.signatures
        vanished = known.keys() - present
        return [*vanished, *(name for name in present if name in known or may_hold_task(name))]

    def read(self, names: Iterable[str], *, force: bool = False) -> Changes:
        changes = Changes()
        for name in names:
            if force or not self._is_unchanged(name):
                self._read_file(name, changes)
        return changes

    def read_all(self) -> Changes:
        return self.read(self.names())

    def _is_unchanged(self, name: str) -> bool:
        known = self.signatures.get(name)
        if known is None or name in self._to_reread:
            return False
        try:
            return signature(os.stat(self._prefix + name)) == known
        except OSError:
            return False

    def _read_file(self, name: str, changes: Changes) -> None:
        before = self.signatures.get(name)
        self._to_reread.discard(name)
        # No real file has this signature, so one that cannot be opened is tried again.
        self.signatures[name] = (0, 0, 0, 0)
        if name.startswith("task_") and is_lookalike(self.folder, [name]):
            self.writable = False
        try:
            data, status = read_small(self._prefix + name)
            self.signatures[name] = signature(status)
            if abs(time.time() - status.st_mtime) < _TICK_SECONDS:
                self._to_reread.add(name)
            self._take(name, data, status, changes)
            self.problems.pop(name, None)
        except FileNotFoundError:
            self._forget(name, changes)
        except Unreadable as error:
            if name in self.files or format.must_hold_task(name):
                self.problems[name] = str(error)
        changes.touched |= self.signatures.get(name) != before

    def _take(self, name: str, data: bytes, status: os.stat_result, changes: Changes) -> None:
        old = self.files.get(name)
        digest = hash(data)
        if old and old.digest == digest:
            return
        memory = _memory_size(data)
        growth = memory - (old.memory if old else 0)
        if not old and len(self.files) >= MAX_TASKS:
            self._retry_later(name, f"the list has more than {MAX_TASKS:,} tasks")
        if self._memory + growth > MAX_LIST_BYTES:
            self._retry_later(name, f"the list needs more than {MAX_LIST_BYTES >> 20} MiB")
        task = decode_named(name, data, self._decode)
        holder = self._name_by_id.setdefault(task.id, name)
        if holder != name:
            self._retry_later(name, f"has the same id as {holder}")
        if old and old.reading.task.id != task.id:
            self._drop(old, changes)
        reading = TaskReading(task, status.st_mtime, max(status.st_mtime, status.st_ctime))
        self.files[name] = TaskFile(reading, digest, memory)
        self._memory += growth
        changes.seen.append(reading)

    def _retry_later(self, name: str, reason: str) -> NoReturn:
        """Raises Unreadable, and marks the file to be read again even if it does not change."""
        self._to_reread.add(name)
        raise Unreadable(reason)

    def _forget(self, name: str, changes: Changes) -> None:
        del self.signatures[name]
        self.problems.pop(name, None)
        if old := self.files.pop(name, None):
            self._memory -= old.memory
            self._drop(old, changes)

    def _drop(self, file: TaskFile, changes: Changes) -> None:
        del self._name_by_id[file.reading.task.id]
        changes.gone.append(file.reading.task.id)


def sorted_problems(problems: dict[str, str]) -> tuple[Problem, ...]:
    return tuple(Problem(name, problems[name]) for name in sorted(problems, key=sort_key))


def read_once(source: ListSource) -> tuple[TaskTable, tuple[Problem, ...]]:
    return _read(source).table, sorted_problems(dict(source.problems))


def read_tasks(folder: Path, ids: Iterable[str]) -> dict[str, PlainTask]:
    """Reads only the tasks with these ids. One that is missing or unreadable is left out."""
    seen = LedgerReader(folder).read(f"{each}.json" for each in ids if format.is_task_id(each)).seen
    return {each.task.id: each.task for each in seen}


def read_entry(source: ListSource, task_id: str) -> tuple[PlainTask, tuple[str, ...]]:
    """Reads the list, and returns one task and the ids of its unfinished blockers.

    This also finds a teammate's placeholder, which lists hide. Raises NotFound or Refused.
    """
    builder = _read(source)
    if reading := builder.readings.get(task_id):
        return reading.task, builder.open_blockers(reading.task)
    for name, reason in source.problems.items():
        if names_task(name, task_id):
            raise Refused(f"cannot read {name}: {reason}")
    raise NotFound(f"no task {task_id} in {source.folder.name}")


def _read(source: ListSource) -> TableBuilder:
    builder = TableBuilder()
    changes = source.read(source.names())
    for retries in reversed(range(_RETRIES)):
        builder.apply(changes, now=0.0, wall=time.time(), witnessed=False)
        # The agent writes in place, so a file that was touched just now may only be half written.
        bad = filter(source.concerns, source.problems)
        young = [name for name in bad if time.time() - modified_at(source.folder / name) < 1]
        if not (young and retries):
            break
        time.sleep(_RETRY_SECONDS)
        changes = source.read(young, force=True)
    return builder
