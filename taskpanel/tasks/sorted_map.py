"""An immutable sorted map whose edits share nearly everything with the map before.

It lets a snapshot of 100,000 tasks follow one change without copying the list.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Generic, TypeVar

V = TypeVar("V")

_CHUNK = 256


class SortedMap(Generic[V]):
    """A map stored as chunks of sorted keys. An edit copies only one chunk and the index."""

    __slots__ = ("_firsts", "_keys", "_length", "_values")

    def __init__(self) -> None:
        self._firsts: list[str] = []
        self._keys: list[list[str]] = []
        self._values: list[list[V]] = []
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[V]:
        return chain.from_iterable(self._values)

    def get(self, key: str) -> V | None:
        found = self._locate(key)
        return self._values[found[0]][found[1]] if found else None

    def position(self, key: str) -> int | None:
        found = self._locate(key)
        return sum(map(len, self._keys[: found[0]])) + found[1] if found else None

    def window(self, start: int, count: int) -> list[V]:
        """Returns up to `count` values, starting at position `start`."""
        taken: list[V] = []
        for values in self._values:
            if len(taken) >= count:
                break
            taken += values[start : start + count - len(taken)]
            start = max(start - len(values), 0)
        return taken

    def not_shared(self, other: "SortedMap[V]") -> Iterator[V]:
        """Yields the values of the chunks that `other` does not share.

        They include every value that differs, and some that do not.
        """
        shared = set(map(id, other._values))
        return chain.from_iterable(each for each in self._values if id(each) not in shared)

    def edited(self, edits: Mapping[str, V | None]) -> "SortedMap[V]":
        """Returns a new map with these keys set, or removed where the value is None."""
        if not edits:
            return self
        new: SortedMap[V] = SortedMap()
        if not self._keys:
            keys = sorted([key for key, value in edits.items() if value is not None])
            new._replace(0, keys, [value for key in keys if (value := edits[key]) is not None])
            return new
        by_chunk: dict[int, dict[str, V | None]] = {}
        for key, value in edits.items():
            by_chunk.setdefault(self._chunk_for(key), {})[key] = value
        new._firsts, new._keys, new._values = self._firsts[:], self._keys[:], self._values[:]
        new._length = self._length
        # Work from the back, so that splitting or removing a chunk moves none that is still to do.
        for chunk in sorted(by_chunk, reverse=True):
            new._rewrite(chunk, by_chunk[chunk])
        return new

    def _chunk_for(self, key: str) -> int:
        return max(bisect_right(self._firsts, key) - 1, 0)

    def _locate(self, key: str) -> tuple[int, int] | None:
        if not self._keys:
            return None
        chunk = self._chunk_for(key)
        keys = self._keys[chunk]
        offset = bisect_left(keys, key)
        return (chunk, offset) if offset < len(keys) and keys[offset] == key else None

    def _rewrite(self, chunk: int, edits: Mapping[str, V | None]) -> None:
        keys, values = self._keys[chunk][:], self._values[chunk][:]
        self._length -= len(keys)
        for key in sorted(edits):
            start = bisect_left(keys, key)
            end = start + (start < len(keys) and keys[start] == key)
            value = edits[key]
            keys[start:end], values[start:end] = ([], []) if value is None else ([key], [value])
        self._replace(chunk, keys, values)

    def _replace(self, chunk: int, keys: list[str], values: list[V]) -> None:
        self._length += len(keys)
        size = _CHUNK if len(keys) <= _CHUNK else _CHUNK // 2
        starts = range(0, len(keys), size)
        self._firsts[chunk : chunk + 1] = [keys[start] for start in starts]
        self._keys[chunk : chunk + 1] = [keys[start : start + size] for start in starts]
        self._values[chunk : chunk + 1] = [values[start : start + size] for start in starts]
