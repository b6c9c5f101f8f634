"""The agent's side files are hints: one that cannot be read is as good as absent."""

import time
from pathlib import Path
from typing import Any, TypeVar

from taskpanel.ledger.codec import parse_json
from taskpanel.ledger.files import Unreadable, modified_at, read_small

T = TypeVar("T")

_TRIES = 5
_RETRY_SECONDS = 0.02


def read_record(path: Path) -> dict[str, Any]:
    for _ in range(_TRIES):
        try:
            record = parse_json(read_small(path)[0])
            return record if isinstance(record, dict) else {}
        except FileNotFoundError:
            break
        except Unreadable:
            # Caught in mid-write, an agent or a team would seem to have ended.
            if abs(time.time() - modified_at(path)) > 1:
                break
            time.sleep(_RETRY_SECONDS)
    return {}


def field(record: object, key: str, default: T) -> T:
    """The value under `key` if it has the type of `default`."""
    value = record.get(key) if isinstance(record, dict) else None
    return value if isinstance(value, type(default)) else default


def folder_field(record: object, key: str) -> Path | None:
    text = field(record, key, "")
    return Path(text) if text and text.isprintable() else None
