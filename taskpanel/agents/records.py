"""The agent's side files are hints: one that cannot be read is as good as absent."""

import re
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from taskpanel.clock import YEAR_9000
from taskpanel.errors import Unreadable
from taskpanel.ledger.codec import parse_json
from taskpanel.ledger.files import modified_at, read_small
from taskpanel.text import counted

T = TypeVar("T")

# Anything that a system call takes.
_PATH = re.compile("[^\0\ud800-\udc7f\udd00-\udfff]{1,4096}")
_TRIES = 5
_RETRY_SECONDS = 0.02
_BRIEF = 300
_MOST_TOKENS = 10**15


def read_record(path: Path, last: dict[str, Any] | None = None) -> dict[str, Any]:
    """A file caught in mid-write is waited for, or stands as `last` if that was read before."""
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
            if last:
                return last
            time.sleep(_RETRY_SECONDS)
    return {}


def field(record: object, key: str, default: T) -> T:
    """The value under `key` if it has the type of `default`."""
    value = record.get(key) if isinstance(record, dict) else None
    return value if isinstance(value, type(default)) else default


def folder_field(record: object, key: str) -> Path | None:
    text = field(record, key, "")
    return Path(text) if _PATH.fullmatch(text) else None


def iso_field(record: object, key: str) -> float | None:
    """An ISO 8601 time, in seconds since the epoch."""
    with suppress(ValueError, OverflowError, OSError):
        return max(datetime.fromisoformat(field(record, key, "")).timestamp(), 0.0)
    return None


def milliseconds_field(record: object, key: str) -> float | None:
    """A time in milliseconds, as seconds."""
    value = field(record, key, 0)
    return value / 1000 if 0 < value < YEAR_9000 * 1000 else None


def tokens_field(record: object, key: str) -> int:
    """A count of tokens. One that cannot be true counts for none."""
    count = field(record, key, 0)
    return int(count) if 0 < count < _MOST_TOKENS else 0


def brief(text: str) -> str:
    """Enough of a command or a question for one row of any pane."""
    return " ".join(text[: 2 * _BRIEF].split())[:_BRIEF]


def brief_command(text: str) -> str:
    """Its lines run together would read as another command."""
    first, _, rest = text.strip().replace("\\\n", " ").partition("\n")
    more = rest.count("\n") + 1
    return brief(first) + (f" (+{counted(more, 'line')})" if rest else "")
