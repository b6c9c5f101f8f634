"""Reads a log of one JSON record a line forward, a stretch at a time, for a provider's journal."""

import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from taskpanel.agents.events import Cursor
from taskpanel.agents.logs import LogLine
from taskpanel.errors import Unreadable
from taskpanel.system.files import read_with

STRETCH_BYTES = 4 * 2**20
# Of a longer line only the beginning is kept, and searched for markers.
MAX_LINE_BYTES = 4 * 2**20

_BUFFER = 2**20
_SAMPLE = 512


class Stretch(NamedTuple):
    lines: list[LogLine]
    place: Cursor
    """Where to go on from. Its keys are `offset` and `check`; a journal may add its own."""
    consumed: int
    restarted: bool
    """Whether this is the log's beginning, so that what was noted of it no longer holds."""


class Block(NamedTuple):
    """A stretch that is not split into lines, for a journal that skims them where they lie."""

    start: int
    data: bytes
    end: int
    """Where its last whole line ends in `data`."""
    is_cut: bool
    """Whether `data` is only the beginning of one line."""
    place: Cursor
    consumed: int


def stretches(
    path: Path,
    place: Mapping[str, Any] | None,
    markers: Sequence[bytes] = (),
    within: int = MAX_LINE_BYTES,
) -> Iterator[Stretch]:
    """The whole lines after `place` that hold a marker in their first `within` bytes.

    With no markers, every line. A log that shrank or was replaced is read from its start, and
    one that only moved is not. One that is gone or unreadable gives nothing more.
    """
    for start, data, end, is_cut, after, consumed in blocks(path, place):
        lines, at = [], 0
        while at < end:
            stop = data.find(b"\n", at, end) + 1 or end
            head = min(stop, at + within)
            if not markers or any(data.find(marker, at, head) >= 0 for marker in markers):
                lines.append(LogLine(start + at, data[at:stop], is_cut))
            at = stop
        yield Stretch(lines, after, consumed, not start)


def blocks(path: Path, place: Mapping[str, Any] | None) -> Iterator[Block]:
    """As `stretches`. The log's beginning is the block whose `start` is 0."""
    has_more = True
    while has_more:
        try:
            block, has_more = read_with(partial(_next_block, place or {}), path)
        except (FileNotFoundError, Unreadable):
            return
        if not block.consumed:
            return
        place = dict(block.place)
        yield block


def _next_block(
    place: Mapping[str, Any], descriptor: int, status: os.stat_result
) -> tuple[Block, bool]:
    start = place.get("offset", 0)
    if not 0 < start <= status.st_size or _check(descriptor, start) != place.get("check"):
        start = 0
    os.lseek(descriptor, start, os.SEEK_SET)
    data = os.read(descriptor, min(STRETCH_BYTES, status.st_size - start))
    if b"\n" not in data:
        data += os.read(descriptor, max(MAX_LINE_BYTES - len(data), 0))
    end = consumed = data.rfind(b"\n") + 1
    if is_cut := not end and len(data) >= MAX_LINE_BYTES:
        end, consumed = MAX_LINE_BYTES, _length_of_line(descriptor, len(data))
    after = {"offset": start + consumed, "check": _check(descriptor, start + consumed)}
    has_more = start + max(len(data), consumed) < status.st_size
    return Block(start, data, end, is_cut, after, consumed), has_more


def _length_of_line(descriptor: int, length: int) -> int:
    """Reads on to its end. 0 if it is still being written."""
    while piece := os.read(descriptor, _BUFFER):
        if (end := piece.find(b"\n")) >= 0:
            return length + end + 1
        length += len(piece)
    return 0


def _check(descriptor: int, offset: int) -> int:
    """Of the log's first bytes and those before `offset`. An inode would not survive a copy."""
    check, count = 0, min(offset, _SAMPLE)
    for start in (0, offset - count):
        os.lseek(descriptor, start, os.SEEK_SET)
        check = zlib.crc32(os.read(descriptor, count), check)
    return check
