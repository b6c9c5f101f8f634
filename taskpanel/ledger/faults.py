"""Finds what is wrong in a ledger's folder, and says how to fix it, for `doctor`."""

import codecs
import json
import os
import shlex
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from taskpanel.errors import Refused, Unreadable
from taskpanel.ledger.format import LIST_LOCK, high_water_mark
from taskpanel.ledger.lock import is_stale
from taskpanel.ledger.reader import LedgerReader, read_once
from taskpanel.system.files import entries, read_small
from taskpanel.tasks.plain import STATUSES


def faults_in(folder: Path) -> Iterator[tuple[str, str, str]]:
    """Yields each fault's topic, what is wrong, and the advice."""
    for name in sorted(entries(folder)):
        is_lock = name.endswith(".lock") and name != LIST_LOCK
        with suppress(FileNotFoundError):
            where, path = f"{folder.name}/{name}", shlex.quote(str(folder / name))
            if is_lock and not stat.S_ISDIR(os.lstat(folder / name).st_mode):
                fact = f"{where} is a file, which blocks the agent for good"
                yield "lock", fact, f"Remove it: rm {path}"
            elif is_lock and is_stale(os.lstat(folder / name)):
                advice = f"The next writer breaks it. To remove it now: rmdir {path}"
                yield "lock", f"{where} is stale", advice
            elif ".tmp." in name and is_stale(os.lstat(folder / name)):
                # A delete moves a file aside first, so this may be a task's only copy.
                advice = f"Nothing reads it. If it holds nothing that you need: rm {path}"
                yield "file", f"{where} was left by a killed writer", advice
    yield from (("file", fact, advice) for fact, advice in _bad_files(folder))


def _bad_files(folder: Path) -> Iterator[tuple[str, str]]:
    reader = LedgerReader(folder)
    for name, reason in read_once(reader)[1]:
        advice = "Mend it or move it away. It holds up our reset, and the agent's deletes it."
        yield f"{folder.name}/{name} is unreadable: {reason}", advice
    for name, file in sorted(reader.files.items()) if reader.writable else ():
        with suppress(FileNotFoundError, Unreadable):
            if why := why_agent_ignores(name, read_small(folder / name)[0]):
                task = file.reading.task
                words = ["task", "update", task.id, "--dir", str(folder), "--status", task.status]
                advice = f"Rewrite it in the agent's shape: taskpanel {shlex.join(words)}"
                if name != f"{task.id}.json":
                    advice = f"Rename it to {task.id}.json."
                yield f"the agent ignores {folder.name}/{name}: {why}", advice
    try:
        high_water_mark(folder)
    except Refused as refusal:
        yield str(refusal), "Write that number into it, or delete it."


_TYPES: dict[str, type] = dict.fromkeys(("id", "subject", "description", "status"), str)
_TYPES |= {"blocks": list, "blockedBy": list}
_OPTIONAL_TYPES = {"activeForm": str, "owner": str, "metadata": dict}
_TYPE_NAMES: dict[type, str] = {str: "text", list: "a list", dict: "an object"}


def why_agent_ignores(name: str, data: bytes) -> str | None:
    """Says why the agent would skip this file, or returns None. Pass only a file we can decode."""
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
