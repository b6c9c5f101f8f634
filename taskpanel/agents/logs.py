"""Logs of one JSON record a line, which only grow: read from the end, then what is appended."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from taskpanel.system.files import read_with

T = TypeVar("T")

MAX_LINE_BYTES = 2**20
# Most logs hold no plan. Unless one is asked for by name, only this much of it is searched.
GLANCE_BYTES = 8 * 2**20

_BLOCK = 2**16


class LogLine(NamedTuple):
    start: int
    data: bytes
    is_cut: bool
    """Whether the line is past the limit, and `data` only its beginning."""

    def record(self) -> dict[str, Any]:
        """As much as the line holds of a JSON object. Of anything else, nothing."""
        with suppress(ValueError, RecursionError):
            if self.is_cut:
                from pydantic_core import from_json

                found = from_json(self.data, allow_partial="trailing-strings")
            else:
                found = json.loads(self.data)
            if isinstance(found, dict):
                return found
        return {}


def _read_at(descriptor: int, start: int, count: int) -> bytes:
    os.lseek(descriptor, start, os.SEEK_SET)
    return os.read(descriptor, count)


class Unseen:
    """The whole lines of a log that were not there at the last look."""

    def __init__(self, descriptor: int, low: int, high: int, restarted: bool, written: float):
        self.restarted = restarted
        """Whether the file is new to us, so that what we knew of it no longer holds."""
        self.written = written
        self._descriptor, self._low, self._high = descriptor, low, high
        self._block_start, self._block = 0, b""

    def newest_first(
        self, marker: bytes = b"", reach: int | None = None, gap: int | None = None
    ) -> Iterator[LogLine]:
        """The lines that hold `marker`. The search ends `reach` bytes from the log's end, and
        `gap` bytes before the last line that it found."""
        high, floor = self._high, max(self._low, self._high - reach if reach else 0)
        while (at := self._find_last(marker, floor, high) if marker else high - 1) >= floor:
            earliest = max(self._low, floor - MAX_LINE_BYTES)
            start = self._find_last(b"\n", earliest, at) + 1 or earliest
            if start == earliest > self._low:
                break
            yield self._line(start)
            high, floor = start, max(floor, start - gap if gap else 0)

    def end_of_lines(self, searched: int) -> int:
        """Leaves out a last line that is still being written, and says where that begins."""
        end = max(self._find_last(b"\n", searched, self._high) + 1, self._low)
        is_short = 0 < self._high - end <= MAX_LINE_BYTES
        if not (is_short and self._line(end).record()):
            self._high = end
        return self._high

    def _find_last(self, needle: bytes, low: int, high: int) -> int:
        while high - low >= len(needle):
            if not self._block_start + len(needle) <= high <= self._block_start + len(self._block):
                self._block_start = max(high - max(_BLOCK, 2 * len(needle)), low)
                self._block = _read_at(
                    self._descriptor, self._block_start, high - self._block_start
                )
            start = self._block_start
            if (index := self._block.rfind(needle, max(low - start, 0), high - start)) >= 0:
                return start + index
            if start <= low:
                break
            high = start + len(needle) - 1
        return -1

    def _line(self, start: int) -> LogLine:
        offset = start - self._block_start
        if offset >= 0 and (end := self._block.find(b"\n", offset)) >= 0:
            return LogLine(start, self._block[offset:end], False)
        line = b""
        while len(line) <= MAX_LINE_BYTES:
            count = min(_BLOCK, self._high - start - len(line))
            block, newline, _ = _read_at(self._descriptor, start + len(line), count).partition(
                b"\n"
            )
            line += block
            if newline or not block:
                break
        return LogLine(start, line, len(line) > MAX_LINE_BYTES)


class LogTail:
    """Follows one log. Its `path` may be changed when the file moves."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._inode: int | None = None
        self._size = self._seen = 0

    def read(self, take: Callable[[Unseen], T]) -> T:
        """Raises FileNotFoundError or Unreadable, after which the log is read afresh."""
        known, self._inode = self._inode, None

        def with_file(descriptor: int, status: os.stat_result) -> T:
            restarted = status.st_ino != known or status.st_size < self._size
            low, searched = (0, 0) if restarted else (self._seen, self._size)
            unseen = Unseen(descriptor, low, status.st_size, restarted, status.st_mtime)
            seen = unseen.end_of_lines(searched)
            result = take(unseen)
            self._inode, self._size, self._seen = status.st_ino, status.st_size, seen
            return result

        return read_with(with_file, self.path)


def first_bytes(path: Path, count: int = _BLOCK) -> bytes:
    """Raises FileNotFoundError or Unreadable."""
    return read_with(lambda descriptor, _: _read_at(descriptor, 0, count), path)
