"""Holds the ledger's format: the names of its files, its ids, and the bytes of a task.

The high-water mark is a file that holds the highest id used so far, so that the ids of deleted
tasks are not given out again.
"""

import json
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from taskpanel.errors import Refused, Unreadable
from taskpanel.system.files import read_small
from taskpanel.system.records import parse_json
from taskpanel.tasks.plain import PlainTask, Status
from taskpanel.tasks.reading import task_from

LIST_LOCK = ".lock"
HIGH_WATER_MARK = ".highwatermark"

_TASK_FILE = re.compile(r"(task_)?[0-9][0-9_]*\.json", re.IGNORECASE)
_TASK_ID = re.compile("[A-Za-z0-9_-]{1,200}")
_ANY_TASK_FILE = re.compile(rf"{_TASK_ID.pattern}\.[jJ][sS][oO][nN]")
_LOOKALIKE_HOMES = {".qwen", ".tasks"}


def folder_name(list_id: str) -> str:
    """Returns the name of the folder in which the agent keeps this list."""
    # The agent counts UTF-16 units, so one emoji becomes two dashes.
    return re.sub("[^A-Za-z0-9_-]", lambda m: "--" if m[0] > "\uffff" else "-", list_id)


def is_task_id(text: str) -> bool:
    return _TASK_ID.fullmatch(text) is not None


def may_hold_task(name: str) -> bool:
    """Returns True if a task file could have this name.

    Other files are ignored, since we could delete them but never restore them.
    """
    return _ANY_TASK_FILE.fullmatch(name) is not None


def must_hold_task(name: str) -> bool:
    """Returns True for a name like `7.json` or `task_7.json`, which is an error if not a task."""
    return _TASK_FILE.fullmatch(name) is not None


def names_task(name: str, task_id: str) -> bool:
    stem = name[:-5]
    if stem == task_id:
        return True
    return stem.startswith("task_") and stem[5:].lstrip("0") == task_id.lstrip("0")


def is_lookalike(folder: Path, names: Iterable[str]) -> bool:
    """Returns True if the folder's path or its files' `names` show it is not Claude Code's ledger.

    We do not know the other program's locks, so we never write there.
    """
    if not _LOOKALIKE_HOMES.isdisjoint(folder.parts[-3:]):
        return True
    return any(name.startswith("task_") and must_hold_task(name) for name in names)


# JavaScript's parseInt, which the agent uses, reads leading digits and ignores the rest.
_LEADING_NUMBER = re.compile("[0-9]+")


def highest_number(texts: Iterable[str]) -> int:
    return max((int(found[0]) for found in map(_LEADING_NUMBER.match, texts) if found), default=0)


def high_water_mark(folder: Path) -> int:
    path = folder / HIGH_WATER_MARK
    try:
        data = read_small(path)[0]
        # An older agent truncates it before writing, with no lock.
        mark = parse_json(data) if data.strip() else 0
        if not isinstance(mark, int):
            raise Unreadable("not a whole number")
    except FileNotFoundError:
        return 0
    except Unreadable as error:
        raise Refused(f"{path} should hold the highest id used so far: {error}") from None
    return mark


def has_tasks(folder: Path | str) -> bool:
    with suppress(OSError), os.scandir(folder) as found:
        return any(may_hold_task(entry.name) for entry in found)
    return False


def was_used(folder: Path) -> bool:
    """Returns True if the folder ever held a task. A new team's empty folder has not."""
    return has_tasks(folder) or os.path.exists(folder / HIGH_WATER_MARK)


def decode(data: bytes) -> PlainTask:
    return task_from(parse_json(data))


@cache
def quick_decoder() -> Callable[[bytes], PlainTask]:
    """Returns a `decode` that is several times as quick for the usual file, but is slow to load."""
    import msgspec

    class Usual(msgspec.Struct, kw_only=True, rename="camel", forbid_unknown_fields=True):
        """These are the first fields of `PlainTask`, in its order."""

        id: str
        subject: str
        description: str = ""
        active_form: str | None = None
        owner: str | None = None
        status: Status
        blocks: tuple[str, ...] = ()
        blocked_by: tuple[str, ...] = ()

    parse = msgspec.json.Decoder(Usual).decode

    def decode_quickly(data: bytes) -> PlainTask:
        try:
            return PlainTask(*msgspec.structs.astuple(parse(data)))
        except (msgspec.DecodeError, ValueError):
            return decode(data)

    return decode_quickly


def encode(task: PlainTask) -> bytes:
    """Returns the bytes that the agent would write.

    Half an emoji stays an escape, as it does in JavaScript.
    """
    text = json.dumps(task.to_dict(), ensure_ascii=False, indent=2, allow_nan=False)
    return text.encode("utf-8", "backslashreplace")
