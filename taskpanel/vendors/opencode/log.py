"""Reads from OpenCode's log what its database lacks: permission prompts, retries and commands."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from taskpanel.errors import Unreadable
from taskpanel.system.files import entries, modified_at
from taskpanel.system.json_lines import CHUNK_BYTES, Position, read_chunk
from taskpanel.system.records import brief

FOLDER = "log"

_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?")
_RUN = re.compile(r" run=\w+ ")
_PREFIX_LENGTH = 80
_TAILS = (2**16, CHUNK_BYTES)
# The older log has times in whole seconds.
_TICK_SECONDS = 1.0


def has_asked(home: Path, session: str, since: float) -> bool | None:
    """Whether OpenCode 1 has asked for permission since then, or None if no log says."""
    for lines in _tails(home, since):
        if own := _last(lines, session):
            if run := _RUN.search(own[:_PREFIX_LENGTH]):
                return _time(_last(lines, f"{run[0]}message=asking id=per_")) >= since
            # The older format has a log for each process, and records the answer too.
            line = _last(lines, "service=bus type=permission.")
            return "permission.asked" in line and _time(line) >= int(since)
    return None


def retry_reason(home: Path, session: str, since: float) -> str | None:
    """Returns the error of OpenCode 1's last request, if that failed since then."""
    for lines in _tails(home, since):
        # A request with `small=true` only generates the title.
        if line := _last(lines, f"session.id={session} small=false"):
            if 'message="stream error"' not in line or _time(line) < since:
                return None
            return brief(_quoted(line, "error.error").removeprefix("AI_APICallError: ")) or "error"
    return None


def has_spawned(home: Path, command: str, since: float) -> bool | None:
    """Whether OpenCode 2 has started this shell command since then, or None if no log says."""
    for lines in _tails(home, 0.0):
        server_lines = [line for line in lines if "level=INFO" in line and "role=server" in line]
        for line in reversed(server_lines):
            if 0 < _time(line) < since:
                return False
            if 'message="spawning process"' in line:
                with suppress(ValueError, RecursionError, TypeError):
                    if any(command.strip() in word for word in json.loads(_quoted(line, "args"))):
                        return True
    return None


def had_own_server(home: Path, folder: Path | None, since: float, until: float) -> bool:
    """Whether OpenCode 2 ran with `--standalone` in the folder between these times."""
    for lines in _tails(home, since):
        for line in lines:
            if 'message="location services booted"' in line and _time(line) <= until:
                quoted = _quoted(line, "directory")
                is_there = quoted == str(folder) or f" directory={folder} " in line
                if is_there and (run := _RUN.search(line[:_PREFIX_LENGTH])):
                    is_standalone = "--stdio" in _last(lines, f'{run[0]}message="cli starting"')
                    if is_standalone and _time(_last(lines, run[0])) >= since - _TICK_SECONDS:
                        return True
    return False


def _tails(home: Path, since: float) -> Iterator[list[str]]:
    """Yields the last lines of each log written since then: first a few, and then many more."""
    for name in sorted(entries(home / FOLDER), reverse=True):
        if modified_at(path := home / FOLDER / name) >= since - _TICK_SECONDS:
            with suppress(FileNotFoundError, Unreadable):
                for tail in _TAILS:
                    chunk = read_chunk(path, Position(), tail)
                    yield chunk.data.decode(errors="replace").split("\n")
                    if not chunk.start:
                        break


def _last(lines: list[str], text: str) -> str:
    return next((line for line in reversed(lines) if text in line), "")


def _quoted(line: str, key: str) -> str:
    """Returns the value of `key="…"`, which is quoted as in JSON."""
    with suppress(ValueError, RecursionError):
        value, _ = json.JSONDecoder().raw_decode(line.partition(f" {key}=")[2])
        return value if isinstance(value, str) else ""
    return ""


def _time(line: str) -> float:
    with suppress(ValueError, OverflowError):
        if match := _TIME.search(line[:_PREFIX_LENGTH]):
            return datetime.fromisoformat(match[0]).replace(tzinfo=UTC).timestamp()
    return 0.0
