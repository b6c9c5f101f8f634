"""Reads Gemini CLI's task tracker, a folder that has one file for each task."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from taskpanel.agents.transcripts.plans import MAX_STEPS, step
from taskpanel.errors import Unreadable
from taskpanel.system.files import entries, read_small
from taskpanel.system.json_lines import Record
from taskpanel.system.records import field, parse_json
from taskpanel.tasks.reading import task_from
from taskpanel.tasks.source import Changes, TaskReading

UNKNOWN_FORMAT = "not in a format that this version knows"


def ledger_fields(record: Record) -> dict[str, Any]:
    """Converts a tracker's task, or a call's arguments, to fields with the ledger's keys."""
    texts = {"subject": record.get("title"), "description": record.get("description")}
    fields: dict[str, Any] = {key: text for key, text in texts.items() if isinstance(text, str)}
    if word := field(record, "status", ""):
        sample = step("", "completed" if word == "closed" else word)
        fields |= {"status": sample.status, **sample.extra}
    if isinstance(waits_on := record.get("dependencies"), list):
        fields["blockedBy"] = [each for each in waits_on if isinstance(each, str)]
    if details := {key: record[key] for key in ("type", "parentId") if field(record, key, "")}:
        fields["metadata"] = details
    return fields


class TrackerSource:
    writable = False
    outdated = None

    def __init__(self, folder: Path, created: Callable[[], Iterable[str]]) -> None:
        """`created` must list the tasks' ids in order of creation, since the ids are random."""
        self.folder = folder
        self.problems: dict[str, str] = {}
        self._created = created
        self._files: dict[str, TaskReading] = {}
        self._shown: dict[str, TaskReading] = {}
        self._positions: dict[str, int] = {}

    def concerns(self, name: str) -> bool:
        return name.endswith(".json") and not name.startswith(".")

    def has_good(self, name: str) -> bool:
        return name in self._files and name not in self.problems

    def names(self) -> list[str]:
        present = list(filter(self.concerns, entries(self.folder)))
        return [*{*self._files, *self.problems}.difference(present), *present]

    def read(self, names: Iterable[str], *, force: bool = False) -> Changes:
        for name in filter(self.concerns, names):
            self.problems.pop(name, None)
            try:
                self._read_file(name)
            except FileNotFoundError:
                self._files.pop(name, None)
            except Unreadable as error:
                self.problems[name] = str(error)
        before, self._shown = self._shown, self._arranged()
        seen = [each for key, each in self._shown.items() if each != before.get(key)]
        return Changes(seen, [key for key in before if key not in self._shown])

    def _read_file(self, name: str) -> None:
        data, status = read_small(self.folder / name)
        if name not in self._files and len(self._files) >= MAX_STEPS:
            raise Unreadable(f"the tracker has more than {MAX_STEPS:,} tasks")
        record = parse_json(data)
        fields = ledger_fields(record) if isinstance(record, dict) else {}
        if not fields.keys() >= {"subject", "status"}:
            raise Unreadable(UNKNOWN_FORMAT)
        task = task_from({**fields, "id": os.path.splitext(name)[0]})
        if name not in self._files or self._files[name].task != task:
            self._files[name] = TaskReading(task, status.st_mtime, status.st_mtime)

    def _arranged(self) -> dict[str, TaskReading]:
        """Returns the tasks by id, with their `position` and `blocks`, which no file holds."""
        by_id = {each.task.id: each for each in self._files.values()}
        new = by_id.keys() - self._positions.keys()
        # New tasks are placed in order of creation. Any that are not in the chat go last.
        ranks = {key: rank for rank, key in enumerate(self._created())} if len(new) > 1 else {}
        for key in sorted(new, key=lambda k: (ranks.get(k, len(ranks)), by_id[k].written, k)):
            self._positions[key] = len(self._positions)
        ordered = [(key, by_id[key], at) for key, at in self._positions.items() if key in by_id]
        blocks = defaultdict(list)
        for key, each, _ in ordered:
            for blocker in each.task.blocked_by:
                blocks[blocker].append(key)
        return {
            key: each._replace(task=each.task._replace(blocks=tuple(blocks[key])), position=at)
            for key, each, at in ordered
        }
