"""Turns a JSON record into a task.

It accepts other spellings of keys and statuses, and gives a plain reason when it refuses a record.
"""

from typing import Any

from taskpanel.errors import Unreadable
from taskpanel.tasks.plain import STATUSES, PlainTask

_KEYS = ("id", "subject", "description", "activeForm", "owner", "status", "blocks", "blockedBy")
_EXACT_KEYS = frozenset((*_KEYS, "metadata"))
_KEY_BY_LETTERS = {key.lower(): key for key in _EXACT_KEYS}
_STATUS_BY_LETTERS = {
    "pending": "pending",
    "open": "pending",
    "inprogress": "in_progress",
    "completed": "completed",
}
_JSON_TYPES = {type(None): "null", list: "a list", str: "text", bool: "true or false"}


def _letters(word: str) -> str:
    return word.lower().replace("_", "").replace("-", "").replace(" ", "")


def status_named(word: str) -> str:
    """Returns the ledger's spelling of a status, or `word` itself if it names no status."""
    return _STATUS_BY_LETTERS.get(_letters(word), word)


def _respelled(record: dict[str, Any]) -> dict[str, Any]:
    """Returns `record` with keys such as `blocked_by` or `Status` in the ledger's spelling."""
    respelled: dict[str, Any] = {}
    for key, value in record.items():
        known = _KEY_BY_LETTERS.get(_letters(key), key)
        respelled[key if known in record or known in respelled else known] = value
    return respelled


def loosened(record: dict[str, Any]) -> dict[str, Any]:
    """Returns `record` in the ledger's spelling of keys and status, without null task fields."""
    # Drop the nulls first, since a null key would hide another spelling of the same key.
    if None in record.values():
        record = {
            k: v for k, v in record.items() if v is not None or _letters(k) not in _KEY_BY_LETTERS
        }
    if not record.keys() <= _EXACT_KEYS:
        record = _respelled(record)
    status = record.get("status")
    if isinstance(status, str) and status not in STATUSES:
        record = {**record, "status": status_named(status)}
    return record


def _text(value: object, key: str) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, int | float) and not isinstance(value, bool):
        return str(value)
    raise Unreadable(f"has no {key}" if value is None else f"{key} has the wrong type")


def _ids(values: object, key: str) -> tuple[str, ...]:
    if not isinstance(values, list | tuple) or None in values:
        raise Unreadable(f"{key} has the wrong type")
    return tuple([_text(value, key) for value in values]) if values else ()


def task_from(record: object) -> PlainTask:
    if not isinstance(record, dict):
        raise Unreadable(f"holds {_JSON_TYPES.get(type(record), 'a number')}, not a task")
    record = loosened(record)
    get = record.get
    texts = (
        _text(get("id"), "id"),
        _text(get("subject"), "subject"),
        _text(get("description", ""), "description"),
        _text(record["activeForm"], "activeForm") if "activeForm" in record else None,
        _text(record["owner"], "owner") if "owner" in record else None,
    )
    if "status" not in record:
        raise Unreadable("has no status")
    if record["status"] not in STATUSES:
        raise Unreadable(f"unknown status {str(record['status'])[:40]!r}")
    # All tasks share one string for each status, which saves memory in a long list.
    status = STATUSES[STATUSES.index(record["status"])]
    edges = _ids(get("blocks", ()), "blocks"), _ids(get("blockedBy", ()), "blockedBy")
    if not isinstance(metadata := get("metadata"), dict | None):
        raise Unreadable("metadata has the wrong type")
    task = PlainTask(*texts, status, *edges, metadata)
    if record.keys() <= _EXACT_KEYS:
        return task
    return task._replace(extra={k: v for k, v in record.items() if k not in _EXACT_KEYS})
