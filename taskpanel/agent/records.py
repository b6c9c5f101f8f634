"""The agent's side files are hints: one that cannot be read is as good as absent."""

from pathlib import Path
from typing import Any, TypeVar

from taskpanel.ledger.codec import parse_json
from taskpanel.ledger.files import Unreadable, read_small

T = TypeVar("T")


def read_record(path: Path) -> dict[str, Any]:
    try:
        record = parse_json(read_small(path)[0])
    except (FileNotFoundError, Unreadable):
        return {}
    return record if isinstance(record, dict) else {}


def field(record: object, key: str, default: T) -> T:
    """The value under `key` if it has the type of `default`."""
    value = record.get(key) if isinstance(record, dict) else None
    return value if isinstance(value, type(default)) else default


def folder_field(record: object, key: str) -> Path | None:
    text = field(record, key, "")
    return Path(text) if text and text.isprintable() else None
