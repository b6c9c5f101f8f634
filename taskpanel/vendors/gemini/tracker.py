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
from taskpanel.vendors.gemini.chats import UNKNOWN_FORMAT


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
        """Opens a tracker folder.

        `created` must list the ids in order of creation, since the ids are random.
        """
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
            try:
                self._read_file(name)
                self.problems.pop(name, None)
            except FileNotFoundError:
                self._files.pop(name, None)
                self.problems.pop(name, None)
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
        self._place([each for each in self._files.values() if each.task.id not in self._positions])
        ordered = sorted(self._files.values(), key=lambda each: self._positions[each.task.id])
        blocks = defaultdict(list)
        for each in ordered:
            for blocker in each.task.blocked_by:
                blocks[blocker].append(each.task.id)
        return {
            each.task.id: each._replace(
                task=each.task._replace(blocks=tuple(blocks[each.task.id])),
                position=self._positions[each.task.id],
            )
            for each in ordered
        }

    def _place(self, new: list[TaskReading]) -> None:
        """Records positions for new tasks, in order of creation. Any not in the chat go last."""
        ranks = {key: rank for rank, key in enumerate(self._created())} if len(new) > 1 else {}
        new.sort(key=lambda each: (ranks.get(each.task.id, len(ranks)), each.written, each.task.id))
        for each in new:
            self._positions[each.task.id] = len(self._positions)
