"""Defines the order of task ids."""

import re

_DIGITS = re.compile("[0-9]+")


def _padded(digits: str) -> str:
    digits = digits.lstrip("0")
    return f"{len(digits):03}{digits}"


def sort_key(task_id: str) -> str:
    """Return a key for natural order: 2 comes before 10, and task_9 before task_10."""
    if task_id.isdigit():
        return f"{_padded(task_id)}\0{task_id}"
    return f"{_DIGITS.sub(lambda m: _padded(m[0]), task_id)}\0{task_id}"
