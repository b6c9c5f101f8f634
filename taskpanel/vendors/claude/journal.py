"""Claude Code's transcripts, as history reads them."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any

from taskpanel.agents.events import (
    AgentEvent,
    Batch,
    Cursor,
    PlanSet,
    TaskChanged,
    TasksListed,
    Transcript,
    TranscriptInfo,
)
from taskpanel.agents.passages import blocks
from taskpanel.ledger.finding import is_generated, ledger_ref
from taskpanel.ledger.names import folder_name
from taskpanel.system.files import entries
from taskpanel.system.records import field, read_record
from taskpanel.vendors.claude.journal_lines import Scan, TaskNews
from taskpanel.vendors.claude.journal_lists import Hints, ListFinder
from taskpanel.vendors.claude.todos import todos_ref
from taskpanel.vendors.claude.transcripts import checkout_at

_KIND = "claude"
_SUBAGENTS = "subagents"


def transcripts(config: Path) -> list[Transcript]:
    """The oldest first, so that a fork mostly follows its original, and subagents their lead."""
    found: dict[str, tuple[float, Transcript]] = {}

    def add(folder: Path, name: str, key: str, led: float | None = None) -> float:
        with suppress(OSError):
            status = os.stat(path := folder / name)
            stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
            # The key leaves out the folder, which changes with a worktree.
            key = f"{_KIND}:{key}" + (f" {folder}" if f"{_KIND}:{key}" in found else "")
            transcript = Transcript(key, path, stamp, status.st_size, status.st_mtime)
            found[key] = status.st_mtime if led is None else led, transcript
            return status.st_mtime
        return 0.0

    for project in sorted(entries(config / "projects")):
        names = entries(folder := config / "projects" / project)
        written = {n[:-6]: add(folder, n, n[:-6]) for n in names if n.endswith(".jsonl")}
        for session in (name for name in names if "." not in name):
            below = os.path.join(folder, session, _SUBAGENTS)
            for name in entries(below):
                if name.endswith(".jsonl"):
                    add(Path(below), name, f"{session}/{name[:-6]}", written.get(session))
    return [transcript for _, transcript in sorted(found.values(), key=lambda pair: pair[0])]


def journal(config: Path, transcript: Transcript, cursor: Cursor | None) -> Iterator[Batch]:
    path, cursor = transcript.path, cursor or {}
    is_subagent = path.name.startswith("agent-")
    session = path.parents[1].name if path.parent.name == _SUBAGENTS else path.stem
    for block in blocks(path, cursor):
        if not block.start:
            notes = _teammate(path) if is_subagent else {}
        else:
            # A copy, since the cursor that holds them may not be stored yet.
            notes = json.loads(json.dumps(cursor.get("notes", {})))
        scan = Scan(notes, session, is_subagent)
        scan.read(block)
        if is_subagent and path.parent.name != _SUBAGENTS:
            # Old agents kept a subagent's transcript beside its lead's.
            session = notes.get("session") or session
        speaker = _speaker(config, notes, session, is_subagent)
        for told in _by_list(scan.news):
            speaker = _with_list(config, speaker, told, notes, path)
            for branch, news in groupby(told, key=lambda each: each.branch):
                # Until the block's last passage, an import that stops must read it again.
                yield Batch(speaker._replace(branch=branch), _entries(speaker, news), cursor, 0)
        cursor = block.place | {"notes": notes}
        yield Batch(speaker, scan.work, cursor, block.consumed)


def _teammate(path: Path) -> dict[str, Any]:
    meta = read_record(path.with_suffix(".meta.json"))
    if team := field(meta, "teamName", ""):
        return {"team": team, "member": field(meta, "name", "")}
    # In 2.1.87 a teammate's type is its name, and only a subagent has a description.
    return {"member": field(meta, "agentType", "")} if list(meta) == ["agentType"] else {}


def _speaker(
    config: Path, notes: dict[str, Any], session: str, is_subagent: bool
) -> TranscriptInfo:
    list_id = notes.get("list") or folder_name(notes.get("team", "")).lower() or session or _KIND
    return TranscriptInfo(
        _KIND,
        session,
        ledger_ref(config, list_id),
        notes.get("title") or None,
        _project(notes),
        is_subagent=is_subagent,
        member=notes.get("member") or None,
    )


def _project(notes: dict[str, Any]) -> Path | None:
    if "project" not in notes and "cwd" in notes:
        notes["project"] = str(checkout_at(Path(notes["cwd"])).project)
    return Path(notes["project"]) if "project" in notes else None


def _by_list(news: Sequence[TaskNews]) -> Iterator[list[TaskNews]]:
    """Splits calls wherever the list may have changed, as it has where ids start again."""
    for _, alike in groupby(news, key=lambda n: (n.team, n.is_repeat, type(n.entry) is PlanSet)):
        told: list[TaskNews] = []
        highest = (0, "")
        for each in alike:
            if isinstance(each.entry, TaskChanged) and each.entry.is_new:
                rank = len(each.entry.task_id), each.entry.task_id
                # Calls that run side by side can finish in any order.
                if rank <= highest and each.entry.at - told[-1].entry.at > 0.5:
                    yield told
                    told = []
                highest = rank
            told.append(each)
        yield told


def _with_list(
    config: Path, speaker: TranscriptInfo, told: list[TaskNews], notes: dict[str, Any], path: Path
) -> TranscriptInfo:
    speaker = speaker._replace(is_repeat=told[0].is_repeat, list_is_guess=False, is_generated=True)
    if isinstance(told[0].entry, PlanSet):
        name = f"{speaker.session}-{path.stem}" if speaker.is_subagent else speaker.session
        return speaker._replace(list=todos_ref(name, path))
    # A team that is named after its lead's session was the lead's before its first teammate came.
    led = notes.get("led", "")
    team = told[0].team or (led if is_generated(led) else "")
    cwd = Path(notes["cwd"]) if "cwd" in notes else None
    hints = Hints(speaker.session or _KIND, cwd, team, notes.get("list", ""))
    list_id, is_guess = _finder(config).find([each.entry for each in told], hints)
    notes["list"] = "" if is_guess else list_id
    ref = ledger_ref(config, list_id)
    is_made_up = list_id == speaker.session or is_generated(list_id)
    return speaker._replace(list=ref, list_is_guess=is_guess, is_generated=is_made_up)


def _entries(speaker: TranscriptInfo, news: Iterator[TaskNews]) -> list[AgentEvent]:
    """A subagent that is missing tasks may only have looked in another list than its lead's."""
    return [
        entry._replace(is_whole=False)
        if isinstance(entry, TasksListed) and speaker.is_subagent
        else entry
        for entry, *_ in news
    ]


@lru_cache(maxsize=8)
def _finder(config: Path) -> ListFinder:
    return ListFinder(config)
