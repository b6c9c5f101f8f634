"""Rollouts, one for each thread: where they are, and what their first line says."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from taskpanel.agents.logs import MAX_LINE_BYTES, LogLine, first_bytes
from taskpanel.errors import Unreadable
from taskpanel.system.files import entries
from taskpanel.system.records import field, folder_field, iso_field
from taskpanel.tasks.source import ListRef
from taskpanel.vendors.codex.lines import payload_of, time_of
from taskpanel.vendors.codex.tool import KIND

SESSIONS = "sessions"
ARCHIVE = "archived_sessions"
UNKNOWN_FORMAT = "Codex wrote a session in a format that this taskpanel does not know"
THREAD_ID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"

_NAME = re.compile(rf"rollout-.*({THREAD_ID})\.jsonl")
_TOLD_FOLDER = re.compile(rb"(?:<cwd>|Current working directory: )([^<\\]+)")
_DAY = 86_400
_DEEPEST = 3


class Header(NamedTuple):
    id: str
    started: float
    cwd: Path | None
    branch: str | None
    version: str
    is_from_terminal: bool
    lead: str | None
    """For a subagent, the thread that it works for."""
    job: str
    forked_from: str | None
    repeats_parent: bool
    """Whether it begins with a copy of the thread that it was forked from."""
    own_ordinal: int
    """Where that copy ends, if it says."""


def thread_id(path: Path | str) -> str | None:
    found = _NAME.fullmatch(os.path.basename(path))
    return found[1] if found else None


def ref_of(path: Path) -> ListRef:
    return ListRef(thread_id(path) or path.stem, path, KIND)


def read_header(path: Path) -> Header | None:
    """None until the first line is whole. Raises FileNotFoundError or Unreadable."""
    data = first_bytes(path)
    if b"\n" not in data:
        data = first_bytes(path, MAX_LINE_BYTES)
    first, newline, rest = data.partition(b"\n")
    if not newline and len(first) < MAX_LINE_BYTES:
        return None
    line = LogLine(0, first, not newline)
    meta = payload_of(line)
    if not field(meta, "id", "") or not (started := time_of(line) or iso_field(meta, "timestamp")):
        raise Unreadable(UNKNOWN_FORMAT)
    cwd = folder_field(meta, "cwd")
    if not cwd and (told := _TOLD_FOLDER.search(rest)):
        cwd = folder_field({"cwd": told[1].decode(errors="replace")}, "cwd")
    source: dict[str, object] = field(meta, "source", {})
    spawn: dict[str, object] = field(source.get("subagent"), "thread_spawn", {})
    root = field(meta, "session_id", meta["id"])
    parent = field(meta, "parent_thread_id", "") or field(spawn, "parent_thread_id", "")
    forked_from = field(meta, "forked_from_id", "") or None
    return Header(
        id=thread_id(path) or meta["id"],
        started=started,
        cwd=cwd,
        branch=field(meta.get("git"), "branch", "") or None,
        version=field(meta, "cli_version", ""),
        is_from_terminal=field(meta, "originator", "")
        in ("codex-tui", "codex_exec", "codex_cli_rs"),
        lead=(root if root != meta["id"] else parent) if "subagent" in source else None,
        job=field(spawn, "agent_path", "").rpartition("/")[2]
        or field(spawn, "agent_nickname", "")
        or field(source, "subagent", "subagent"),
        forked_from=forked_from,
        repeats_parent=bool(forked_from) and "history_base" not in meta,
        own_ordinal=field(meta, "subagent_history_start_ordinal", 0),
    )


def header_if_any(path: Path) -> Header | None:
    with suppress(FileNotFoundError, Unreadable):
        return read_header(path)
    return None


def day_folder(home: Path, at: float) -> Path:
    return home / SESSIONS / time.strftime("%Y/%m/%d", time.localtime(at))


def _born(thread: str) -> float:
    """A thread's id is a UUID of version 7, which begins with its time."""
    return int(thread[:8] + thread[9:13], 16) / 1000 if thread[14] == "7" else 0.0


def expected_path(home: Path, thread: str) -> Path:
    """About where a thread's rollout will be. Codex makes it only at the first prompt."""
    stamp = time.strftime("%Y-%m-%dT%H-%M-%S", time.localtime(min(_born(thread), 2**31)))
    return day_folder(home, min(_born(thread), 2**31)) / f"rollout-{stamp}-{thread}.jsonl"


def find_rollout(home: Path, thread: str) -> Path | None:
    """Looks only at the days on which it can have begun, in any time zone, and in the archive."""
    if not re.fullmatch(THREAD_ID, thread):
        return None
    born = min(max(_born(thread), _DAY), 2**31)
    for folder in (*(day_folder(home, born + days * _DAY) for days in (0, -1, 1)), home / ARCHIVE):
        for name in entries(folder):
            if name.endswith(f"{thread}.jsonl"):
                return folder / name
    return None


def newest_rollouts(folder: Path | str, depth: int = 0) -> Iterator[str]:
    """Those under `folder`, by when they began. A day is listed only once it is reached."""
    for name in sorted(entries(folder), reverse=True):
        if name.startswith("rollout-") and name.endswith(".jsonl"):
            yield os.path.join(folder, name)
        elif name.isdigit() and depth < _DEEPEST:
            yield from newest_rollouts(os.path.join(folder, name), depth + 1)


def all_rollouts(home: Path) -> Iterator[str]:
    yield from newest_rollouts(home / SESSIONS)
    yield from newest_rollouts(home / ARCHIVE)
