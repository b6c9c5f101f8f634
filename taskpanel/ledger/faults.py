"""Finds what is wrong in a ledger's folder, and says how to fix it, for `doctor`."""

import codecs
import json
import os
import shlex
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from taskpanel.errors import Refused, Unreadable
from taskpanel.ledger.format import LIST_LOCK, high_water_mark
from taskpanel.ledger.lock import is_stale
from taskpanel.ledger.reader import LedgerReader, read_once
from taskpanel.system.files import entries, read_small
from taskpanel.tasks.plain import STATUSES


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


_TYPES = {
    "id": str,
    "subject": str,
    "description": str,
    "status": str,
    "blocks": list,
    "blockedBy": list,
}
_OPTIONAL_TYPES = {"activeForm": str, "owner": str, "metadata": dict}
_TYPE_NAMES = {str: "text", list: "a list", dict: "an object"}


def why_agent_ignores(name: str, data: bytes) -> str | None:
    """Say why the agent would skip this file, or return None. Pass only a file we can decode."""
    if not name.endswith(".json"):
        return "its name does not end in lower-case .json"
    if data.startswith(codecs.BOM_UTF8):
        return "it begins with a byte order mark"
    try:
        record = json.loads(data.decode())
    except ValueError:
        return "it is not UTF-8"
    if missing := [key for key in _TYPES if key not in record]:
        return f"it has no {missing[0]}"
    for key, kind in (_TYPES | _OPTIONAL_TYPES).items():
        if key in record and not isinstance(record[key], kind):
            return f"its {key} is not {_TYPE_NAMES[kind]}"
    if record["status"] not in STATUSES:
        return f"its status is spelled {record['status']!r}"
    if not all(isinstance(other, str) for other in (*record["blocks"], *record["blockedBy"])):
        return "one of its dependencies is not text"
    return None
