"""Finds Codex's transcripts, which it calls rollouts, and reads their first lines and titles.

A thread is a session. It has one rollout, and gets another each time the user rewinds it.
"""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from taskpanel.agents.events import Transcript, TranscriptInfo
from taskpanel.agents.transcripts.reading import session_info
from taskpanel.agents.transcripts.vendor import file_transcript
from taskpanel.errors import Unreadable
from taskpanel.system import json_lines
from taskpanel.system.files import entries, modified_at
from taskpanel.system.json_lines import MAX_LINE_BYTES, Position, Record, first_bytes, parse_line
from taskpanel.system.records import brief, field, folder_field, iso_field, text_in
from taskpanel.tasks.source import ListRef
from taskpanel.vendors.codex import KIND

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
    """The contents of a rollout's first line."""

    info: TranscriptInfo
    base: str
    """The rollout that this one continues without copying it, after a fork or a rewind."""
    base_end: int
    """The `ordinal` (line number) of the first line of `base` that is not inherited."""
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


def read_header(path: Path) -> Header:
    """Parses the first line. Raises Unreadable, or FileNotFoundError until that line is whole."""
    data = first_bytes(path)
    if b"\n" not in data:
        data = first_bytes(path, MAX_LINE_BYTES)
    first, newline, rest = data.partition(b"\n")
    if not newline and len(first) < MAX_LINE_BYTES:
        raise FileNotFoundError(path)
    record = parse_line(first) if newline else json_lines.parse_beginning(first)
    meta, thread = payload_of(record), ids_of(path)[0]
    started = iso_field(record, "timestamp") or iso_field(meta, "timestamp")
    if not field(meta, "id", "") or not started:
        raise Unreadable(UNKNOWN_FORMAT)
    # Files of mid-2025 name their folder only in a message to the model.
    named = (_FOLDER_IN_MESSAGE.search(text_in(parse_line(line))) for line in BytesIO(rest))
    if not (cwd := folder_field(meta, "cwd")) and (found := next(filter(None, named), None)):
        cwd = folder_field({"cwd": found[1]}, "cwd")
    info = session_info(ListRef(thread, path, KIND), cwd, started)._replace(
        branch=field(meta.get("git"), "branch", "") or None,
        is_interactive=meta.get("originator") in ("codex-tui", "codex_cli_rs"),
        version=field(meta, "cli_version", "") or None,
    )
    if "subagent" in (source := field(meta, "source", Record())):
        spawn = field(source["subagent"], "thread_spawn", Record())
        root = field(meta, "session_id", meta["id"])
        parent = field(meta, "parent_thread_id", "") or field(spawn, "parent_thread_id", "")
        lead = root if root != meta["id"] else parent
        name = field(spawn, "agent_path", "").rpartition("/")[2]
        job = name or field(spawn, "agent_nickname", "") or field(source, "subagent", "subagent")
        info = info._replace(session=lead or thread, is_subagent=True, job=job)
    base = field(meta, "history_base", Record())
    base_end = field(base, "end_ordinal_exclusive", 0)
    copy_end = field(meta, "subagent_history_start_ordinal", 0)
    copies_parent = bool(meta.get("forked_from_id")) and not base
    return Header(info, field(base, "thread_id", ""), base_end, copies_parent, copy_end)


def day_folder(home: Path, at: float) -> Path:
    return home / SESSIONS / time.strftime("%Y/%m/%d", time.localtime(at))


def _time_in(uuid: str) -> float:
    """Returns when a Codex id was made. It is a UUID of version 7, which begins with its time."""
    seconds = int(uuid[:8] + uuid[9:13], 16) / 1000 if uuid[14] == "7" else 0.0
    return min(max(seconds, _DAY), 2**31)


def expected_path(home: Path, thread: str) -> Path:
    """Guesses where a thread's rollout will be. Codex makes the file only at the first prompt."""
    stamp = time.strftime("%Y-%m-%dT%H-%M-%S", time.localtime(_time_in(thread)))
    return day_folder(home, _time_in(thread)) / f"rollout-{stamp}-{thread}.jsonl"


def rollouts_named(home: Path, uuid: str, *first: Path) -> list[Path]:
    """Lists the rollouts with this id in their names: in the `first` folders, if any are there.

    Otherwise they can be in the folder of their day, in any time zone, or in the archive.
    """
    days = [_time_in(uuid) + each * _DAY for each in (0, -1, 1)] if re.fullmatch(UUID, uuid) else []
    for folders in (first, [*(day_folder(home, at) for at in days), home / ARCHIVE]):
        paths = [f / name for f in dict.fromkeys(folders) for name in entries(f) if uuid in name]
        if found := [each for each in paths if each.suffix == ".jsonl"]:
            return found
    return []


def subagent_rollouts(home: Path, lead: Path, since: float) -> Iterator[Path]:
    """Yields the rollouts of a thread's subagents that were written since then.

    Only a rollout's first line names its lead, so we open only those begun while the lead ran.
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
    info = read_header(path).info
    return info.session if info.session != info.list.name else None


def rollouts_under(folder: Path | str, suffix: str, levels: int = _FOLDER_LEVELS) -> Iterator[str]:
    """Yields the rollouts' paths, the newest first. Folders are read lazily."""
    for name in sorted(entries(folder), reverse=True):
        if name.startswith("rollout-") and name.endswith(suffix):
            yield os.path.join(folder, name)
        elif name.isdigit() and levels:
            yield from rollouts_under(os.path.join(folder, name), suffix, levels - 1)


def title_of(home: Path, thread: str) -> str | None:
    """Looks up a thread's title in Codex's index file. The last entry for a thread counts."""
    index = b""
    with suppress(FileNotFoundError, Unreadable):
        if file := file_transcript("", home / "session_index.jsonl"):
            index = _read_index(file)
    # The index has a line for every old thread too, so only the wanted line is parsed.
    end = len(index)
    while thread and (found := index.rfind(thread.encode(errors="replace"), 0, end)) >= 0:
        end = index.rfind(b"\n", 0, found) + 1
        entry = parse_line(index[end : index.find(b"\n", found) + 1 or None])
        if entry.get("id") == thread:
            return brief(field(entry, "thread_name", "")) or None
    return None


@lru_cache(maxsize=1)
def _read_index(file: Transcript) -> bytes:
    return json_lines.read_chunk(file.path, Position(), _INDEX_TAIL_BYTES).data
