"""Finds things in a session's transcript without reading all of it."""

import json
import os
import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from taskpanel.agents.records import field
from taskpanel.errors import Unreadable
from taskpanel.ledger.codec import parse_json
from taskpanel.ledger.files import read_with

MAX_LINE_BYTES = 2**20

_MARKER = b'"newTodos"'
_BLOCK = 2**16
_MAX_LINES_TRIED = 1000
_CWD = re.compile(rb'"cwd": ?("(?:[^"\\]|\\.)*")')


class Found(NamedTuple):
    todos: list[object] | None
    written: float
    problem: str | None
    restarted: bool
    """Whether the file is new to us, so that what we knew of it no longer holds."""


def _read_at(descriptor: int, start: int, count: int) -> bytes:
    os.lseek(descriptor, start, os.SEEK_SET)
    return os.read(descriptor, count)


def _find_last(descriptor: int, needle: bytes, low: int, high: int) -> int:
    while high - low >= len(needle):
        start = max(high - _BLOCK, low)
        if (index := _read_at(descriptor, start, high - start).rfind(needle)) >= 0:
            return start + index
        if start == low:
            break
        high = start + len(needle) - 1
    return -1


def _rest_of_line(descriptor: int, start: int) -> bytes:
    """With its newline if it has one, and cut off a little past the limit."""
    line = b""
    while len(line) <= MAX_LINE_BYTES and not line.endswith(b"\n"):
        if not (block := _read_at(descriptor, start + len(line), _BLOCK)):
            break
        line += b"".join(block.partition(b"\n")[:2])
    return line


class TodoScanner:
    """Searches backwards for the last todo list: first from the end, then in what is appended.

    With a `reach`, no search goes further back than that many bytes from the end.
    """

    def __init__(self, path: Path, reach: int | None = None) -> None:
        self._path, self._reach = path, reach
        self._inode: int | None = None
        self._size = 0
        self._searched = 0

    def scan(self) -> Found:
        return read_with(self._search, self._path)

    def _search(self, descriptor: int, status: os.stat_result) -> Found:
        restarted = status.st_ino != self._inode or status.st_size < self._size
        low = 0 if restarted else self._searched
        if self._reach:
            low = max(low, status.st_size - self._reach)
        self._inode, self._size = status.st_ino, status.st_size
        # The marker itself may be half written.
        self._searched = max(self._size - len(_MARKER) + 1, low)
        problem = None
        high = self._size
        for _ in range(_MAX_LINES_TRIED):
            if (at := _find_last(descriptor, _MARKER, low, high)) < 0:
                break
            floor = max(at - MAX_LINE_BYTES, 0)
            high = max(_find_last(descriptor, b"\n", floor, at) + 1, floor)
            line = _rest_of_line(descriptor, high)
            if len(line) > MAX_LINE_BYTES:
                reason = f"is longer than {MAX_LINE_BYTES >> 20} MiB"
                problem = problem or f"the line at byte {at} {reason}"
                continue
            try:
                record = parse_json(line)
            except Unreadable as error:
                if line.endswith(b"\n"):
                    problem = problem or f"the line at byte {high}: {error}"
                else:
                    self._searched = at
                continue
            if (todos := _todos_in(record)) is not None:
                return Found(todos, _time_of(record, status.st_mtime), problem, restarted)
        else:
            problem = problem or f"its last {_MAX_LINES_TRIED:,} todo lists are not its own"
        return Found(None, status.st_mtime, problem, restarted)


def _todos_in(record: object) -> list[object] | None:
    # A sidechain is a subagent, with a list of its own.
    if not isinstance(record, dict) or record.get("isSidechain"):
        return None
    result = record.get("toolUseResult")
    todos = result.get("newTodos") if isinstance(result, dict) else None
    return todos if isinstance(todos, list) else None


def _time_of(record: object, latest: float) -> float:
    with suppress(ValueError, OverflowError, OSError):
        return max(datetime.fromisoformat(field(record, "timestamp", "")).timestamp(), 0.0)
    return latest


def project_of(path: Path) -> Path | None:
    """The folder that the session worked in, which its first records name."""
    with suppress(FileNotFoundError, Unreadable, ValueError):
        start = read_with(lambda descriptor, _: _read_at(descriptor, 0, _BLOCK), path)
        if found := _CWD.search(start):
            return Path(json.loads(found[1]))
    return None
