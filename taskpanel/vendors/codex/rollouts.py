"""Finds Codex's transcripts, which it calls rollouts, and reads their first lines and titles.

A thread is a session. It has one rollout, and gets another each time the user rewinds it.
"""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from taskpanel.errors import Unreadable
from taskpanel.system.files import Signature, entries, modified_at, signature
from taskpanel.system.json_lines import (
    MAX_LINE_BYTES,
    Position,
    Record,
    first_bytes,
    parse_beginning,
    parse_line,
    read_chunk,
)
from taskpanel.system.records import brief, field, folder_field, iso_field, text_in

SESSIONS = "sessions"
ARCHIVE = "archived_sessions"
UNKNOWN_FORMAT = "its first line has a format that this taskpanel does not know"
UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"

_NAME = re.compile(rf"rollout-.*?({UUID})(?:_({UUID}))?\.jsonl")
_FOLDER_IN_MESSAGE = re.compile(r"(?:<cwd>|Current working directory: )([^<\n]+)")
_DAY = 86_400
_LONGEST_THREAD = 365 * _DAY
_FOLDER_LEVELS = 3
_INDEX_TAIL_BYTES = 4 * 2**20


class Header(NamedTuple):
    """What the first line of a rollout says."""

    thread: str
    started: float
    cwd: Path | None
    branch: str | None
    version: str | None
    is_from_terminal: bool
    lead: str | None
    """For a subagent, this is the thread that it works for."""
    job: str
    base: str | None
    """The rollout that this one goes on from without copying it, after a fork or a rewind."""
    base_end: int
    """The `ordinal` (line number) from which on the lines of `base` are not inherited."""
    copies_parent: bool
    """Whether it begins with a copy of the thread that it was forked from."""
    copy_end: int
    """The ordinal of the first line after that copy, or 0 if Codex did not record it."""


def ids_of(path: Path | str) -> tuple[str, str]:
    """Returns the ids of the thread and of the rollout, which differ only after a rewind."""
    name = os.path.basename(path)
    if found := _NAME.fullmatch(name):
        return found[1], found[2] or found[1]
    return name.removesuffix(".jsonl"), str(path)


def payload_of(record: Record) -> Record:
    """Returns a line's content. Files of mid-2025 have no wrapper around it."""
    return field(record, "payload", record)


def read_header(path: Path) -> Header | None:
    """Parses the first line, or returns None until it is whole.

    Raises FileNotFoundError or Unreadable.
    """
    data = first_bytes(path)
    if b"\n" not in data:
        data = first_bytes(path, MAX_LINE_BYTES)
    first, newline, rest = data.partition(b"\n")
    if not newline and len(first) < MAX_LINE_BYTES:
        return None
    record = parse_line(first) if newline else parse_beginning(first)
    meta = payload_of(record)
    started = iso_field(record, "timestamp") or iso_field(meta, "timestamp")
    if not field(meta, "id", "") or not started:
        raise Unreadable(UNKNOWN_FORMAT)
    source = field(meta, "source", Record())
    spawn = field(source.get("subagent"), "thread_spawn", Record())
    root = field(meta, "session_id", meta["id"])
    parent = field(meta, "parent_thread_id", "") or field(spawn, "parent_thread_id", "")
    base = field(meta, "history_base", Record())
    return Header(
        thread=ids_of(path)[0],
        started=started,
        cwd=folder_field(meta, "cwd") or _folder_in_messages(rest),
        branch=field(meta.get("git"), "branch", "") or None,
        version=field(meta, "cli_version", "") or None,
        is_from_terminal=meta.get("originator") in ("codex-tui", "codex_cli_rs"),
        lead=(root if root != meta["id"] else parent) if "subagent" in source else None,
        job=field(spawn, "agent_path", "").rpartition("/")[2]
        or field(spawn, "agent_nickname", "")
        or field(source, "subagent", "subagent"),
        base=field(base, "thread_id", "") or None,
        base_end=field(base, "end_ordinal_exclusive", 0),
        copies_parent=bool(meta.get("forked_from_id")) and not base,
        copy_end=field(meta, "subagent_history_start_ordinal", 0),
    )


def _folder_in_messages(lines: bytes) -> Path | None:
    """Returns the working folder that a message to the model names, or None.

    Files of mid-2025 name it nowhere else.
    """
    for line in lines.splitlines():
        if found := _FOLDER_IN_MESSAGE.search(text_in(parse_line(line))):
            return folder_field({"cwd": found[1]}, "cwd")
    return None


def day_folder(home: Path, at: float) -> Path:
    return home / SESSIONS / time.strftime("%Y/%m/%d", time.localtime(at))


def _time_in(uuid: str) -> float:
    """Returns the time at which a Codex id was made.

    The ids are UUIDs of version 7, which begin with a timestamp.
    """
    seconds = int(uuid[:8] + uuid[9:13], 16) / 1000 if uuid[14] == "7" else 0.0
    return min(max(seconds, _DAY), 2**31)


def expected_path(home: Path, thread: str) -> Path:
    """Guesses where a thread's rollout will be. Codex makes the file only at the first prompt."""
    stamp = time.strftime("%Y-%m-%dT%H-%M-%S", time.localtime(_time_in(thread)))
    return day_folder(home, _time_in(thread)) / f"rollout-{stamp}-{thread}.jsonl"


def likely_folders(home: Path, uuid: str) -> list[Path]:
    """Lists where the rollout with this id can be: its day in any time zone, and the archive."""
    if not re.fullmatch(UUID, uuid):
        return []
    days = [day_folder(home, _time_in(uuid) + days * _DAY) for days in (0, -1, 1)]
    return [*days, home / ARCHIVE]


def subagent_rollouts(home: Path, lead: Path, since: float) -> Iterator[Path]:
    """Yields the rollouts of a thread's subagents that were written since then.

    Only its first line says whose a rollout is, so we open only those begun in the thread's time.
    """
    thread, ended = ids_of(lead)[0], modified_at(lead)
    began = _time_in(thread) if re.fullmatch(UUID, thread) else ended
    days = range(int(max(began, ended - _LONGEST_THREAD)) - _DAY, int(ended) + 2 * _DAY, _DAY)
    for folder in dict.fromkeys([lead.parent, *(day_folder(home, day) for day in days)]):
        for found in filter(None, map(_NAME.fullmatch, entries(folder))):
            path = folder / found[0]
            if began <= _time_in(found[1]) <= ended + _DAY and modified_at(path) >= since:
                with suppress(FileNotFoundError, Unreadable):
                    if _lead_of(path) == thread:
                        yield path


@lru_cache(maxsize=1024)
def _lead_of(path: Path) -> str | None:
    # An error is not cached, so a first line that is still being written is read again.
    if (header := read_header(path)) is None:
        raise FileNotFoundError(path)
    return header.lead


def all_rollouts(home: Path, suffix: str = ".jsonl") -> Iterator[str]:
    """Yields the rollouts' paths, newest first, then the archived ones. Folders are read lazily."""

    def under(folder: Path | str, level: int) -> Iterator[str]:
        for name in sorted(entries(folder), reverse=True):
            if name.startswith("rollout-") and name.endswith(suffix):
                yield os.path.join(folder, name)
            elif name.isdigit() and level < _FOLDER_LEVELS:
                yield from under(os.path.join(folder, name), level + 1)

    yield from under(home / SESSIONS, 0)
    yield from under(home / ARCHIVE, 0)


class Titles:
    """Looks up the threads' titles in Codex's index file. The last entry for a thread counts."""

    def __init__(self, home: Path) -> None:
        self._path = home / "session_index.jsonl"
        self._signature: Signature | None = None
        self._index = b""

    def of(self, thread: str) -> str | None:
        with suppress(OSError, Unreadable):
            if (current := signature(os.stat(self._path))) != self._signature:
                self._index = read_chunk(self._path, Position(), _INDEX_TAIL_BYTES).data
                self._signature = current
        # The index has a line for every old thread too, so only the wanted line is parsed.
        index, end = self._index, len(self._index)
        while thread and (found := index.rfind(thread.encode(errors="replace"), 0, end)) >= 0:
            end = index.rfind(b"\n", 0, found) + 1
            entry = parse_line(index[end : index.find(b"\n", found) + 1 or None])
            if entry.get("id") == thread:
                return brief(field(entry, "thread_name", "")) or None
        return None
