"""Finds what is wrong in a ledger's folder, and says how to fix it, for `doctor`."""

import os
import shlex
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from taskpanel.errors import Refused, Unreadable
from taskpanel.ledger.lock import is_stale
from taskpanel.ledger.names import LIST_LOCK
from taskpanel.ledger.numbering import high_water_mark
from taskpanel.ledger.once import read_once
from taskpanel.ledger.reader import LedgerReader
from taskpanel.ledger.shape import why_agent_ignores
from taskpanel.system.files import entries, read_small


class Fault(NamedTuple):
    topic: str
    fact: str
    advice: str


def faults_in(folder: Path) -> list[Fault]:
    return [*_locks(folder), *_leftovers(folder), *_files(folder)]


def _leftovers(folder: Path) -> Iterator[Fault]:
    for name in sorted(entries(folder)):
        with suppress(FileNotFoundError):
            if ".tmp." in name and is_stale(os.lstat(folder / name)):
                # A delete moves a file aside first, so this may be a task's only copy.
                path = shlex.quote(str(folder / name))
                advice = f"Nothing reads it. If it holds nothing that you need: rm {path}"
                yield Fault("file", f"{folder.name}/{name} was left by a killed writer", advice)


def _locks(folder: Path) -> Iterator[Fault]:
    for name in sorted(entries(folder)):
        if name.endswith(".lock") and name != LIST_LOCK:
            with suppress(FileNotFoundError):
                status, path = os.lstat(folder / name), shlex.quote(str(folder / name))
                if not stat.S_ISDIR(status.st_mode):
                    fact = f"{folder.name}/{name} is a file, which blocks the agent for good"
                    yield Fault("lock", fact, f"Remove it: rm {path}")
                elif is_stale(status):
                    advice = f"The next writer breaks it. To remove it now: rmdir {path}"
                    yield Fault("lock", f"{folder.name}/{name} is stale", advice)


def _files(folder: Path) -> Iterator[Fault]:
    reader = LedgerReader(folder)
    for name, reason in read_once(reader)[1]:
        advice = "Mend it or move it away. It holds up our reset, and the agent's deletes it."
        yield Fault("file", f"{folder.name}/{name} is unreadable: {reason}", advice)
    for name, file in sorted(reader.files.items()) if reader.writable else ():
        with suppress(FileNotFoundError, Unreadable):
            if why := why_agent_ignores(name, read_small(folder / name)[0]):
                task = file.reading.task
                words = ["task", "update", task.id, "--dir", str(folder), "--status", task.status]
                advice = f"Rewrite it in the agent's shape: taskpanel {shlex.join(words)}"
                if name != f"{task.id}.json":
                    advice = f"Rename it to {task.id}.json."
                fact = f"the agent ignores {folder.name}/{name}: {why}"
                yield Fault("file", fact, advice)
    try:
        high_water_mark(folder)
    except Refused as refusal:
        yield Fault("file", str(refusal), "Write that number into it, or delete it.")
