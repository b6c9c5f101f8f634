"""Reads JSON that other programs wrote, in which any field may be missing or of another type."""

import json
import math
import os
import re
import time
from collections.abc import ValuesView
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from taskpanel.clock import YEAR_9000
from taskpanel.errors import Unreadable
from taskpanel.system.files import modified_at, read_small
from taskpanel.text import counted

T = TypeVar("T")

MAX_NESTING = 64

_TOO_DEEP = f"nested more than {MAX_NESTING} deep"
# This matches any path that a system call accepts.
_PATH = re.compile("[^\0\ud800-\udc7f\udd00-\udfff]{1,4096}")
# A drive as Windows writes it, also in a long path or a file URL, and a folder of WSL's own.
_DRIVE = re.compile(r"(?:[\\/]{2}\?[\\/]|/)?([A-Za-z]):(?:[\\/]|$)")
_INSIDE_WSL = re.compile(r"(?i)[\\/]{2}wsl(?:\$|\.localhost)[\\/][^\\/]+")
_GIT_BASH_DRIVE = re.compile(r"/(?:cygdrive/)?([A-Za-z])(?:/|$)")
_LOCAL_DRIVE = re.compile(r"[A-Za-z]:|/mnt/[a-z](?:/|$)|[\\/]{2}\w")
_TRIES = 5
_RETRY_SECONDS = 0.02
_BRIEF = 300
_MOST_TOKENS = 10**15


def _finite(spelling: str) -> float:
    if not math.isfinite(number := float(spelling)):
        raise ValueError(f"{spelling[:20]} is not a number that JSON allows")
    return number


@cache
def _strict_decoder() -> json.JSONDecoder:
    """Returns one shared decoder. A new one for each file makes parsing 50% slower."""
    return json.JSONDecoder(parse_constant=_finite, parse_float=_finite)


def _too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_NESTING):
        inner = (item.values() if isinstance(item, dict) else item for item in level)
        level = [each for items in inner if isinstance(items, list | ValuesView) for each in items]
    return any(isinstance(item, dict | list) for item in level)


def parse_json(data: bytes) -> Any:
    """Parses JSON, also with a BOM, in UTF-16 or with half an emoji. Raises Unreadable."""
    try:
        value = json.loads(data, cls=_strict_decoder)  # type: ignore[arg-type]
    except RecursionError:
        raise Unreadable(_TOO_DEEP) from None
    except UnicodeDecodeError:
        raise Unreadable("not UTF-8 or UTF-16 text") from None
    except json.JSONDecodeError as error:
        if not error.doc.strip():
            raise Unreadable("the file is empty") from None
        raise Unreadable(f"invalid JSON at line {error.lineno} ({error.msg})") from None
    except ValueError as error:
        raise Unreadable(f"invalid JSON ({error})") from None
    if data.count(b"[") + data.count(b"{") > MAX_NESTING and _too_deep(value):
        raise Unreadable(_TOO_DEEP)
    return value


def read_record(path: Path, last: dict[str, Any] | None = None) -> dict[str, Any]:
    """Returns a file's JSON object, or an empty one if the file is missing or invalid.

    An invalid file that was written within the last second may be half written. Then this returns
    `last`, the caller's previous result, or without one, tries again briefly.
    """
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
    """Returns the value under `key` if it has the type of `default`, and else `default`."""
    value = record.get(key) if isinstance(record, dict) else None
    return value if isinstance(value, type(default)) else default


def records_in(record: object, key: str) -> list[dict[str, Any]]:
    """Returns the objects in the list under `key`."""
    return [each for each in field(record, key, list[object]()) if isinstance(each, dict)]


def text_in(record: object, key: str = "content", separator: str = "\n") -> str:
    """Returns the text under `key`, which is a string or a list of parts. Thoughts are left out."""
    texts = (field(part, "text", "") for part in records_in(record, key) if not part.get("thought"))
    return field(record, key, "") or separator.join(filter(None, texts))


def local_path(text: str, cwd: Path | str | None = None) -> str:
    """Returns a path that an agent wrote in the folder `cwd`, as this system spells it.

    `cwd` must already be spelt so. Outside Windows, `C:\\src` becomes `/mnt/c/src`, as under WSL.
    In a folder on a Windows drive, both slashes separate, Git Bash's `/c/src` is `C:\\src`, and
    `cwd` is recognised in any letter case.
    """
    cwd = str(cwd or "")
    is_on_drive = _LOCAL_DRIVE.match(cwd) is not None
    if drive := _DRIVE.match(text) or (is_on_drive and _GIT_BASH_DRIVE.match(text)):
        root = f"{drive[1].upper()}:/" if os.name == "nt" else f"/mnt/{drive[1].lower()}/"
        text = root + text[drive.end() :]
    if drive or is_on_drive or text.startswith("\\\\"):
        inside = _INSIDE_WSL.match(text) if os.name != "nt" else None
        text = text[inside.end() if inside else 0 :].replace("\\", "/")
    path = os.path.normpath(os.path.join(cwd, text))
    if is_on_drive and f"{path}{os.sep}".lower().startswith(f"{cwd}{os.sep}".lower()):
        return cwd + path[len(cwd) :]
    return path


def folder_field(record: object, key: str, cwd: Path | None = None) -> Path | None:
    """Returns the path under `key` as `local_path` gives it, or None if it is no valid path."""
    text = field(record, key, "")
    return Path(local_path(text, cwd)) if _PATH.fullmatch(text) else None


def iso_field(record: object, key: str) -> float | None:
    """Returns the ISO 8601 time under `key` as seconds since the epoch, or None if invalid."""
    # An import calls this for every line, and `suppress` would double its cost.
    try:
        seconds = datetime.fromisoformat(field(record, key, "")).timestamp()
    except (ValueError, OverflowError, OSError):
        return None
    return seconds if seconds > 0 else 0.0


def milliseconds_field(record: object, key: str) -> float | None:
    """Returns the time in milliseconds under `key` as seconds, or None if it is invalid."""
    value = field(record, key, 0)
    return value / 1000 if 0 < value < YEAR_9000 * 1000 else None


def tokens_field(record: object, key: str) -> int:
    """Returns the count of tokens under `key`, or 0 if it is missing or implausible."""
    count = record.get(key) if isinstance(record, dict) else None
    return count if type(count) is int and 0 < count < _MOST_TOKENS else 0


def brief(text: str) -> str:
    """Joins text into one line of at most 300 characters, which is enough to fill any pane."""
    return " ".join(text[: 2 * _BRIEF].split())[:_BRIEF]


def brief_command(text: str) -> str:
    """Returns a command's first line and a note like "(+2 lines)". Joined lines would mislead."""
    first, _, rest = text.strip().replace("\\\n", " ").partition("\n")
    more = rest.count("\n") + 1
    words = " ".join(first.split())
    shown = words if len(words) <= _BRIEF else f"{words[:_BRIEF]}..."
    return shown + (f" (+{counted(more, 'line')})" if rest else "")
