"""Holds the rules for the names of list folders and task files."""

import re
from collections.abc import Iterable
from pathlib import Path

LIST_LOCK = ".lock"
HIGH_WATER_MARK = ".highwatermark"

_TASK_FILE = re.compile(r"(task_)?[0-9][0-9_]*\.json", re.IGNORECASE)
_TASK_ID = re.compile("[A-Za-z0-9_-]{1,200}")
_ANY_TASK_FILE = re.compile(rf"{_TASK_ID.pattern}\.[jJ][sS][oO][nN]")
_LOOKALIKE_HOMES = {".qwen", ".tasks"}


def folder_name(list_id: str) -> str:
    """Return the name of the folder in which the agent keeps this list."""
    # The agent counts UTF-16 units, so one emoji becomes two dashes.
    return re.sub("[^A-Za-z0-9_-]", lambda m: "--" if m[0] > "\uffff" else "-", list_id)


def is_task_id(text: str) -> bool:
    return _TASK_ID.fullmatch(text) is not None


def may_hold_task(name: str) -> bool:
    """Return True if a task file could have this name.

    Other files are ignored, since we could delete them but never restore them.
    """
    return _ANY_TASK_FILE.fullmatch(name) is not None


def must_hold_task(name: str) -> bool:
    """Return True for a name like `7.json` or `task_7.json`, which is an error if not a task."""
    return _TASK_FILE.fullmatch(name) is not None


def names_task(name: str, task_id: str) -> bool:
    stem = name[:-5]
    if stem == task_id:
        return True
    return stem.startswith("task_") and stem[5:].lstrip("0") == task_id.lstrip("0")


def is_lookalike(folder: Path, names: Iterable[str]) -> bool:
    """Return True if the folder's path or its files' `names` show it is not Claude Code's ledger.

    We do not know the other program's locks, so we never write there.
    """
    if not _LOOKALIKE_HOMES.isdisjoint(folder.parts[-3:]):
        return True
    return any(name.startswith("task_") and must_hold_task(name) for name in names)
