"""Reads a transcript into the rows that history stores. No private text gets past this module.

It needs no database, so that other processes can do it.
"""

import json
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from taskpanel.agents.events import (
    Batch,
    CallEnded,
    CallStarted,
    Cursor,
    ListMoved,
    PlanSet,
    Prompted,
    TaskChanged,
    TasksListed,
    TokensUsed,
    Transcript,
    TranscriptInfo,
    Undone,
)
from taskpanel.agents.registry import make_vendor
from taskpanel.agents.transcripts.plan_edits import PlanEdit, plan_edits, tasks_in, ticked_tasks
from taskpanel.agents.transcripts.vendor import Vendor
from taskpanel.clock import YEAR_9000, Clock
from taskpanel.errors import Unreadable
from taskpanel.history.facts import Changed, Content, Ticked, imported_from
from taskpanel.history.model import Origin
from taskpanel.history.tables import About, NewFact, compact, imported_fact
from taskpanel.ledger.format import decode
from taskpanel.system.files import read_small
from taskpanel.system.git import branch_at, checkout_of
from taskpanel.work.evidence import TimeSpan
from taskpanel.work.records import RecordMaker, to_row

_OWN_TOOLS = ("task_claim", "task_update")
_CALL_EVENTS = (CallStarted, CallEnded)
_LIST_EVENTS = (TaskChanged, TasksListed, PlanSet, Undone, ListMoved)


class Job(NamedTuple):
    """A transcript that has new content to import."""

    kind: str
    home: Path
    transcript: Transcript
    cursor: Cursor | None
    unread_bytes: int


class Work(NamedTuple):
    first: float
    last: float
    content: str
    """A JSON list of rows. Each begins with a kind, an id and a time."""


class Digest(NamedTuple):
    """The rows that history stores for one batch of a transcript's events."""

    info: TranscriptInfo | None = None
    """This is None if the transcript had no new events."""
    about: About = About()
    origin: Origin | None = None
    facts: Sequence[NewFact] = ()
    ticks: Sequence[tuple[Origin, NewFact]] = ()
    uncreated: Collection[str] = ()
    """The ids of the tasks that changed here, and whose creation this import did not read."""
    work: Work | None = None
    own_calls: Sequence[TimeSpan] = ()
    cursor: str = "null"
    consumed: int = 0
    starts_over: bool = False
    is_last: bool = False
    """Whether the transcript was read to its end."""


class Reader:
    def __init__(self, floor: float, own_checks: Sequence[str]) -> None:
        """Makes a reader that skips everything that happened up to the time `floor`."""
        self._floor, self._own_checks = floor, own_checks
        self._vendors: dict[tuple[str, Path], Vendor] = {}

    def read(self, job: Job) -> Iterator[Digest]:
        """Yields the rows to store for each batch of a transcript's events.

        The last has `is_last` set, unless reading failed. Such a failure is not raised.
        """
        if (vendor := self._vendors.get((job.kind, job.home))) is None:
            vendor = make_vendor(job.kind, job.home, Clock())
            self._vendors[job.kind, job.home] = vendor
        digester, digest = None, None
        try:
            for batch in vendor.events(job.transcript, job.cursor):
                if digest:
                    yield digest
                digester = digester or _Digester(job, batch.info, self._floor, self._own_checks)
                digest = digester.digest(batch)
        except (OSError, Unreadable):
            yield from filter(None, [digest])
        else:
            yield (digest or Digest())._replace(is_last=True)


class _Digester:
    """Turns the batches of one transcript into rows for history, in order."""

    def __init__(
        self, job: Job, info: TranscriptInfo, floor: float, own_checks: Sequence[str]
    ) -> None:
        self._job, self._floor = job, floor
        self._maker = RecordMaker(info, own_checks)
        self._created: set[tuple[str, str]] = set()
        self._own_calls: dict[str, float] = {}

    def digest(self, batch: Batch) -> Digest:
        info = batch.info
        if info.project is None and info.cwd:
            info = info._replace(project=checkout_of(info.cwd).project)
        self._maker.info = info
        replies: dict[str, list[Any]] = {}
        rows: list[list[Any]] = []
        changes: list[tuple[str, float, Content]] = []
        own_calls = []
        edits: list[PlanEdit] = []
        for event in batch.events:
            if not self._floor < event.at < YEAR_9000:
                continue
            if isinstance(event, TokensUsed):
                known = replies.setdefault(event.id, ["reply", event.id, event.at, *event.tokens])
                if event.tokens.output > known[4]:
                    known[3:] = event.tokens
            elif isinstance(event, _LIST_EVENTS):
                changes += [(key, event.at, content) for key, content in imported_from(event)]
            else:
                if records := self._maker.records(event):
                    rows += map(to_row, records)
                if isinstance(event, _CALL_EVENTS):
                    if span := self._own_call(event):
                        own_calls.append(span)
                elif isinstance(event, Prompted) and event.text:
                    rows.append(["turn", event.id, event.at])
                else:
                    edits += plan_edits(event, info.cwd)
        rows += replies.values()
        times = [row[2] for row in rows]
        last = max([*times, *(at for _, at, _ in changes)], default=None)
        branch = info.branch or (branch_at(info.project, last) if info.project and last else None)
        origin = _origin(info, branch) if changes else None
        uncreated = self._name_uncreated(info, changes)
        return Digest(
            info,
            About(
                str(self._job.home),
                info.title,
                info.name,
                str(info.project) if info.project else None,
                branch,
            ),
            origin,
            [
                imported_fact(origin, *change, info.is_repeat, info.list_is_guess)
                for change in changes
                if origin
            ],
            list(_ticks(info, branch, edits)),
            uncreated,
            Work(min(times), max(times), compact(rows)) if rows else None,
            own_calls,
            json.dumps(batch.cursor),
            batch.consumed,
            batch.starts_over,
        )

    def _own_call(self, event: CallStarted | CallEnded) -> TimeSpan | None:
        """Tracks the agent's calls of taskpanel, and returns (start, end) if the event ends one."""
        if isinstance(event, CallStarted):
            is_command = event.action == "run" and "taskpanel" in event.target
            if is_command or event.tool.endswith(_OWN_TOOLS):
                self._own_calls[event.id] = event.at
        elif event.id in self._own_calls:
            return self._own_calls.pop(event.id), event.at
        return None

    def _name_uncreated(
        self, info: TranscriptInfo, changes: list[tuple[str, float, Content]]
    ) -> set[str]:
        """Returns the ids of the tasks that were changed here with no record of their creation.

        It also adds to `changes` the subject from each updated task's file, because an agent can
        update a task without ever reading it.
        """
        uncreated: set[str] = set()
        for _, _, change in changes:
            if isinstance(change, Changed) and change.how == "created":
                self._created.add((info.list.name, change.task_id))
        for position, (key, at, change) in reversed(list(enumerate(changes))):
            if not (info.list.is_writable and isinstance(change, Changed)):
                continue
            task_id = change.task_id
            if (info.list.name, task_id) in self._created or task_id in uncreated:
                continue
            uncreated.add(task_id)
            if change.how == "updated":
                with suppress(FileNotFoundError, Unreadable):
                    subject = decode(read_small(info.list.path / f"{task_id}.json")[0]).subject
                    name = Changed(task_id, "named", {"subject": subject})
                    changes.insert(position + 1, (f"{key} name", at, name))
        return uncreated


def _ticks(
    info: TranscriptInfo, branch: str | None, edits: Sequence[PlanEdit]
) -> Iterator[tuple[Origin, NewFact]]:
    """Yields a fact for each edit of a Markdown plan, with the tasks that the edit ticked.

    The fact for each file's last edit also lists the tasks that are open in the file now.
    """
    last_edits = {edit.ref: edit for edit in edits}
    for edit in edits:
        done = [item._replace(status="completed").as_task("0") for item in ticked_tasks(edit)]
        items = tasks_in(edit.ref.path) if edit is last_edits[edit.ref] else ()
        left = [item.as_task("0") for item in items if item.status != "completed"]
        origin = _origin(info._replace(list=edit.ref, is_generated=False), branch)
        key, ticked = f"{edit.id} {edit.ref.key}", Ticked(done, left if items else None)
        yield origin, imported_fact(origin, key, edit.at, ticked, info.is_repeat, False)


def _origin(info: TranscriptInfo, branch: str | None) -> Origin:
    ref = info.list
    path = Path(os.path.realpath(ref.path)) if ref.is_writable else ref.path
    origin = Origin(ref.name, path, ref.is_writable, ref.key, info.kind, info.name)
    return origin._replace(project=info.project, branch=branch, is_generated=info.is_generated)
