"""Reads a log of one JSON record a line forward, a stretch at a time, for a provider's journal."""

import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from taskpanel.agents.journal import Cursor
from taskpanel.agents.logs import LogLine
from taskpanel.errors import Unreadable
from taskpanel.ledger.files import read_with

STRETCH_BYTES = 4 * 2**20
# Of a longer line only the beginning is kept, and searched for markers.
MAX_LINE_BYTES = 4 * 2**20

_BUFFER = 2**17
_SAMPLE = 512


class Stretch(NamedTuple):
    lines: list[LogLine]
    place: Cursor
    """Where to go on from. Its keys are `offset` and `check`; a journal may add its own."""
    consumed: int
    restarted: bool
    """Whether this is the log's beginning, so that what was noted of it no longer holds."""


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
    while True:
        try:
            stretch = read_with(partial(_next_stretch, place or {}, markers, within), path)
        except (FileNotFoundError, Unreadable):
            return
        if not stretch.consumed:
            return
        place = dict(stretch.place)
        yield stretch
        if stretch.consumed < STRETCH_BYTES:
            return


def _next_stretch(
    place: Mapping[str, Any],
    markers: Sequence[bytes],
    within: int,
    descriptor: int,
    status: os.stat_result,
) -> Stretch:
    start = place.get("offset", 0)
    if not 0 < start <= status.st_size or _check(descriptor, start) != place.get("check"):
        start = 0
    os.lseek(descriptor, start, os.SEEK_SET)
    lines, at, stop = [], start, start + STRETCH_BYTES
    with open(descriptor, "rb", _BUFFER, closefd=False) as file:
        while at < stop:
            data = file.readline(MAX_LINE_BYTES)
            rest = 0 if data.endswith(b"\n") else _rest_of_line(file, len(data))
            if rest is None:
                break
            if not markers or _holds(data, markers, within):
                lines.append(LogLine(at, data, rest > 0))
            at += len(data) + rest
    return Stretch(lines, {"offset": at, "check": _check(descriptor, at)}, at - start, not start)


def _holds(data: bytes, markers: Sequence[bytes], within: int) -> bool:
    head = data[:within]
    # A generator here would cost more than the search does.
    for marker in markers:  # noqa: SIM110
        if marker in head:
            return True
    return False


def _rest_of_line(file: BinaryIO, read: int) -> int | None:
    """Skips it and gives its length, or None if the line is still being written."""
    skipped = 0
    while read == MAX_LINE_BYTES and (piece := file.readline(_BUFFER)):
        skipped += len(piece)
        if piece.endswith(b"\n"):
            return skipped
    return None


def _check(descriptor: int, offset: int) -> int:
    """Of the log's first bytes and those before `offset`. An inode would not survive a copy."""
    check, count = 0, min(offset, _SAMPLE)
    for start in (0, offset - count):
        os.lseek(descriptor, start, os.SEEK_SET)
        check = zlib.crc32(os.read(descriptor, count), check)
    return check
