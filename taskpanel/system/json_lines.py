"""Reads files that hold one JSON record a line and only grow, a few megabytes at a time.

Every function that takes a path raises FileNotFoundError or Unreadable.
"""

import json
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from taskpanel.system.files import read_with

Record = dict[str, Any]

CHUNK_BYTES = 4 * 2**20
# Of a longer line, only the beginning is read.
MAX_LINE_BYTES = 4 * 2**20

_BUFFER_BYTES = 2**20
_CHECKED_BYTES = 512


class Position(NamedTuple):
    """The start of a line, with a checksum that shows whether the file is still the same one."""

    offset: int = 0
    check: int = 0


class Chunk(NamedTuple):
    start: int
    """The offset of `data` in the file."""
    data: bytes
    """Whole lines, or else the beginning of one line that is too long."""
    is_cut: bool
    end: Position
    has_more: bool
    written: float


def read_chunk(
    path: Path, position: Position, tail: int | None = None, most: int | None = None
) -> Chunk:
    """Reads the next chunk of whole lines from `position`.

    With a new `Position()`, or if the file shrank or was replaced, it begins `tail` bytes before
    the end, or with no `tail`, at the start. A file that only moved goes on from `position`. `most`
    lowers the chunk's size in bytes, unless one line is longer. Of a line over MAX_LINE_BYTES, only
    the beginning is returned.
    """
    count = min(most or CHUNK_BYTES, CHUNK_BYTES)
    return read_with(partial(_read_chunk, position, tail, count), path)


def chunks(path: Path, position: Position, tail: int | None = None) -> Iterator[Chunk]:
    """Yields what `read_chunk` gives, up to the file's end."""
    while (chunk := read_chunk(path, position, tail)).has_more:
        yield chunk
        position = chunk.end
    yield chunk


def all_lines(path: Path) -> Iterator[bytes]:
    return (line for chunk in chunks(path, Position()) for line in chunk.data.split(b"\n"))


def position_at(path: Path, offset: int) -> Position:
    """Returns the position for this byte offset."""
    return read_with(lambda descriptor, _: _position(descriptor, offset), path)


def first_bytes(path: Path, count: int = 2**16) -> bytes:
    """Returns up to `count` bytes from a file's start."""
    return read_with(
        lambda descriptor, status: os.read(descriptor, min(count, status.st_size)), path
    )


def first_record(path: Path) -> Record:
    """Returns the first line's object, or an empty one if it is invalid or over 64 KiB."""
    return parse_line(first_bytes(path).partition(b"\n")[0])


def last_record_with(path: Path, markers: Sequence[bytes], end: int, most: int) -> Record:
    """Returns the last record with a marker in the `most` bytes before `end`, or an empty one."""
    for count in sorted({min(each, most, end) for each in (2**16, 2**20, most)}):
        data = read_with(lambda file, _: _read_at(file, end - count, count), path)  # noqa: B023
        found = max(map(data.rfind, markers))
        start = data.rfind(b"\n", 0, max(found, 0)) + 1
        if found >= 0 and (start or count == end):
            return parse_line(data[start:].partition(b"\n")[0])
    return {}


def parse_line(line: bytes | str) -> Record:
    """Returns the line's JSON object, or an empty one if it holds anything else."""
    with suppress(ValueError, RecursionError):
        if isinstance(record := json.loads(line), dict):
            return record
    return {}


def parse_beginning(data: bytes) -> Record:
    """Returns as much as `data` holds of a JSON object whose end was cut off."""
    from pydantic_core import from_json

    with suppress(ValueError):
        if isinstance(record := from_json(data, allow_partial="trailing-strings"), dict):
            return record
    return {}


@cache
def quick_parser() -> Callable[[bytes], Record]:
    """Returns a quicker `parse_line`, for when there is enough to be worth importing msgspec."""
    import msgspec

    decode: Callable[[bytes], Record] = msgspec.json.Decoder(dict).decode

    def parse(line: bytes) -> Record:
        try:
            return decode(line)
        except (msgspec.DecodeError, ValueError, RecursionError):
            # msgspec refuses half an emoji.
            return parse_line(line)

    return parse


def _read_chunk(
    position: Position, tail: int | None, count: int, descriptor: int, status: os.stat_result
) -> Chunk:
    start, size = position.offset, status.st_size
    if not 0 < start <= size or _position(descriptor, start) != position:
        start = _start_of_tail(descriptor, size, tail)
    data = _read_at(descriptor, start, min(count, size - start))
    if b"\n" not in data:
        data += os.read(descriptor, max(MAX_LINE_BYTES - len(data), 0))
    length, read = data.rfind(b"\n") + 1, len(data)
    if is_cut := not length and read >= MAX_LINE_BYTES:
        rest = _rest_of_line(descriptor)
        length = read + rest if rest else 0
    elif start + read >= size and data.endswith(b"}") and parse_line(data[length:]):
        # The last line is whole, although its line break is still to come.
        length = read
    has_more = length > 0 and start + max(read, length) < size
    end = _position(descriptor, start + length)
    return Chunk(start, data[:length], is_cut, end, has_more, status.st_mtime)


def _start_of_tail(descriptor: int, size: int, tail: int | None) -> int:
    if tail is None or tail >= size:
        return 0
    os.lseek(descriptor, size - tail - 1, os.SEEK_SET)
    return size - tail - 1 + (_rest_of_line(descriptor) or tail + 1)


def _rest_of_line(descriptor: int) -> int:
    """Counts the bytes up to and including the next line break, or returns 0 if there is none."""
    length, count = 0, 2**14
    while piece := os.read(descriptor, count):
        if (end := piece.find(b"\n")) >= 0:
            return length + end + 1
        length, count = length + len(piece), _BUFFER_BYTES
    return 0


def _position(descriptor: int, offset: int) -> Position:
    # An inode would not survive a copy, so we check the first bytes and those before the offset.
    check, count = 0, min(offset, _CHECKED_BYTES)
    for start in (0, offset - count):
        check = zlib.crc32(_read_at(descriptor, start, count), check)
    return Position(offset, check)


def _read_at(descriptor: int, start: int, count: int) -> bytes:
    os.lseek(descriptor, start, os.SEEK_SET)
    return os.read(descriptor, count)
