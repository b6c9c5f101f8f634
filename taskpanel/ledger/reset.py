"""Clears a finished list, and never deletes a task that is unfinished or not yet saved."""

import os
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from taskpanel.errors import LockBusy, Refused
from taskpanel.ledger.folder import LedgerFolder
from taskpanel.ledger.lock import is_stale, try_locks
from taskpanel.ledger.names import may_hold_task
from taskpanel.ledger.numbering import highest_number
from taskpanel.ledger.reader import LedgerReader
from taskpanel.system.files import Signature, signature
from taskpanel.tasks.source import TaskReading

# The agent's TaskCreate fails after about 2.5 s without the list lock.
LIST_LOCK_SECONDS = 0.25


def reset_list(
    path: Path,
    save: Callable[[list[TaskReading]], None],
    expected: Mapping[str, Signature] | None = None,
) -> bool:
    """Pass a complete list's tasks to `save`, delete their files, and return True if all went.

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
    folder = LedgerFolder(path)
    with folder.writing(), ExitStack() as list_lock:
        # History can be slow or locked, so it is written before the lock and verified under it.
        save([file.reading for file in files.values()])
        highest = highest_number(files)
        if not path.is_dir():
            return True
        folder.prepare()
        check_list = list_lock.enter_context(try_locks(folder.list_lock))
        deadline = time.monotonic() + LIST_LOCK_SECONDS
        if not _is_as_read(reader, deadline):
            return False
        folder.raise_high_water_mark(highest, check_list)
        for name, file in files.items():
            # The raised mark stops ids from being reused, so the rest of a long list can be deleted
            # without the list lock.
            if time.monotonic() > deadline:
                list_lock.close()
            if not path.is_dir():
                break
            with try_locks(path / name) as check:
                if not folder.remove_if_unchanged(name, file.digest, check):
                    return False
    return True


def _is_as_read(reader: LedgerReader, deadline: float) -> bool:
    """Return True if no task file was added or written since `reader` read the list.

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
