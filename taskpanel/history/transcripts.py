"""Reads transcripts into the rows that history stores. No private text gets past this module.

It needs no database, so that a long import can read in other processes.
"""

import copyreg
import gc
import os
import re
import signal
import sys
import threading
from collections import Counter, deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from itertools import chain, cycle, islice
from operator import attrgetter
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from taskpanel.agents.events import (
    Batch,
    CallEnded,
    CallStarted,
    Cursor,
    Prompted,
    TokensUsed,
    Transcript,
    TranscriptInfo,
)
from taskpanel.agents.registry import make_vendor
from taskpanel.agents.transcripts.markdown_plans import PlanEdit, plan_edits, tasks_in, ticked_tasks
from taskpanel.clock import YEAR_9000, Clock
from taskpanel.errors import Unreadable
from taskpanel.history.facts import LIST_EVENTS, Changed, Fact, Ticked, imported_from, introduced_id
from taskpanel.history.model import HistoryError, Origin
from taskpanel.ledger.format import decode
from taskpanel.system.files import read_small
from taskpanel.system.git import branch_at, checkout_of
from taskpanel.tasks.markdown import Item
from taskpanel.tasks.plain import PlainTask
from taskpanel.work.evidence import TimeSpan
from taskpanel.work.maker import RecordMaker
from taskpanel.work.records import Called, to_row

_OWN_TOOLS = ("task_claim", "task_update")
_AT = attrgetter("at")
_CALL_EVENTS = (CallStarted, CallEnded)
_AROUND_WORKTREE = re.compile(r"(.+?)[/\\]\.(?:claude[/\\])?worktrees[/\\]")
# Each takes 30 MB.
_PROCESSES = 2
# A pipe holds only about one batch, so a reader would often wait for its turn without a queue.
_MOST_QUEUED = 64


class UnreadTranscript(NamedTuple):
    """A transcript that has new content to import."""

    kind: str
    home: Path
    transcript: Transcript
    cursor: Cursor | None = None
    unread_bytes: int = 0
    project: Path | None = None
    """The project that an earlier import found."""


class ImportedBatch(NamedTuple):
    """What history stores for one batch of a transcript's events."""

    unread: UnreadTranscript
    batch: Batch | None = None
    """The batch without its events, or None if the transcript had no new ones."""
    facts: Sequence[tuple[str, Fact]] = ()
    """Each fact with the id of its event."""
    work: Sequence[list[Any]] = ()
    """Each row begins with a kind, an id and a time."""
    span: TimeSpan | None = None
    """The earliest and the latest time that this import has read in the transcript so far."""
    own_calls: Sequence[TimeSpan] = ()
    is_last: bool = False
    """Whether the transcript was read to its end."""


class BatchReader:
    def __init__(self, floor: float, own_checks: Sequence[str]) -> None:
        """Makes a reader that skips everything that happened up to the time `floor`."""
        self._floor, self._own_checks = floor, own_checks
        self._vendor = cache(lambda kind, home: make_vendor(kind, home, Clock()))

    def read(self, unread: UnreadTranscript) -> Iterator[ImportedBatch]:
        """Yields the rows to store for each batch of a transcript's events.

        The last has `is_last` set, unless reading failed. Such a failure is not raised.
        """
        vendor, rows, imported = self._vendor(unread.kind, unread.home), None, None
        try:
            for batch in vendor.events(unread.transcript, unread.cursor):
                if imported:
                    yield imported
                rows = rows or _RowMaker(unread, RecordMaker(batch.info, self._own_checks))
                events = [each for each in batch.events if self._floor < each.at < YEAR_9000]
                imported = rows.of(batch._replace(events=events))
        except (OSError, Unreadable):
            yield from filter(None, [imported])
        else:
            yield (imported or ImportedBatch(unread))._replace(is_last=True)


def _with_project(info: TranscriptInfo, known: Path | None) -> TranscriptInfo:
    # A worktree that has been removed no longer shows which project it belonged to.
    if info.cwd and not os.path.isdir(info.cwd):
        if known and os.path.isdir(known):
            return info._replace(project=known)
        if around := _AROUND_WORKTREE.match(str(info.project or info.cwd)):
            return info._replace(project=Path(around[1]))
    if info.project is None and info.cwd:
        return info._replace(project=checkout_of(info.cwd).project)
    return info


class _RowMaker:
    """Turns the batches of one transcript into rows for history, in order."""

    def __init__(self, unread: UnreadTranscript, maker: RecordMaker) -> None:
        self._unread, self._maker = unread, maker
        self._known: set[tuple[str, str | None]] = set()
        self._own_calls: dict[str, float] = {}
        self._span: TimeSpan | None = None

    def of(self, batch: Batch) -> ImportedBatch:
        info = self._maker.info = _with_project(batch.info, self._unread.project)
        replies: dict[str, list[Any]] = {}
        rows: list[list[Any]] = []
        edits: list[PlanEdit] = []
        changes, own_calls = [], []
        for event in batch.events:
            if isinstance(event, TokensUsed):
                known = replies.setdefault(event.id, ["reply", event.id, event.at, *event.tokens])
                if event.tokens.output > known[4]:
                    known[3:] = event.tokens
            elif isinstance(event, LIST_EVENTS):
                changes.append(event)
            else:
                for record in self._maker.records(event):
                    # Only the working tree's reader needs the calls, and it reads them itself.
                    if not isinstance(record, Called):
                        rows.append(to_row(record))
                if isinstance(event, _CALL_EVENTS):
                    if span := self._own_call(event):
                        own_calls.append(span)
                elif isinstance(event, Prompted) and event.text:
                    rows.append(["turn", event.id, event.at])
                else:
                    edits += plan_edits(event, info.cwd)
        rows += replies.values()
        times = [*(self._span or ()), *map(_AT, batch.events)]
        span = self._span = (min(times), max(times)) if times else None
        if span and info.cwd and not info.branch:
            info = info._replace(branch=branch_at(info.cwd, span[1]))
        facts = [*_ticks(info, edits), *(self._facts(info, changes) if changes else ())]
        batch = batch._replace(info=info, events=())
        return ImportedBatch(self._unread, batch, facts, rows, span, own_calls)

    def _own_call(self, event: CallStarted | CallEnded) -> TimeSpan | None:
        """Tracks the agent's calls of taskpanel, and returns (start, end) if the event ends one."""
        if isinstance(event, CallStarted):
            is_command = event.action == "run" and "taskpanel" in event.target
            if is_command or event.tool.endswith(_OWN_TOOLS):
                self._own_calls[event.id] = event.at
        elif event.id in self._own_calls:
            return self._own_calls.pop(event.id), event.at
        return None

    def _facts(self, info: TranscriptInfo, events: list[Any]) -> list[tuple[str, Fact]]:
        """Returns the events' facts, and the subject of each task that was not created here.

        An agent can update a task without ever reading it, and then only its file has the subject.
        """
        ref, origin = info.list, _origin(info)
        changes = [(key, e.at, change) for e in events for key, change in imported_from(e)]
        self._known.update((ref.name, introduced_id(change)) for *_, change in changes)
        for position, (key, at, change) in reversed(list(enumerate(changes))):
            if not (ref.is_writable and isinstance(change, Changed) and change.how == "updated"):
                continue
            if (task := (ref.name, change.task_id)) not in self._known:
                self._known.add(task)
                subject = ""
                with suppress(FileNotFoundError, Unreadable):
                    subject = decode(read_small(ref.path / f"{change.task_id}.json")[0]).subject
                name = Changed(change.task_id, "named", {"subject": subject})
                changes.insert(position + 1, (f"{key} {'name' if subject else 'id'}", at, name))
        return [(key, Fact(change, at, at, origin)) for key, at, change in changes]


def _ticks(info: TranscriptInfo, edits: Sequence[PlanEdit]) -> Iterator[tuple[str, Fact]]:
    """Yields a fact for each edit of a Markdown plan, with the tasks that the edit ticked."""
    for edit in edits:
        known = boxes_in(edit.ref.path)
        done = [known.get(item) or item.as_task("0") for item in ticked_tasks(edit)]
        ticked = Ticked([task._replace(status="completed") for task in done])
        origin = _origin(info._replace(list=edit.ref, is_generated=False))
        yield f"{edit.id} {edit.ref.key}", Fact(ticked, edit.at, edit.at, origin)


def boxes_in(plan: Path) -> dict[Item, PlainTask]:
    """Returns the tasks in a Markdown file. Those with the same text get different ids."""
    before: Counter[tuple[str, str]] = Counter()
    tasks = {}
    for item in tasks_in(plan):
        tasks[item] = item.as_task(str(before[item.section, item.subject]))
        before[item.section, item.subject] += 1
    return tasks


def _origin(info: TranscriptInfo) -> Origin:
    ref = info.list
    path = Path(os.path.realpath(ref.path)) if ref.is_writable else ref.path
    origin = Origin(ref.name, path, ref.is_writable, ref.key, info.kind, info.name)
    return origin._replace(project=info.project, branch=info.branch, is_generated=info.is_generated)


def read_in_parallel(
    transcripts: Sequence[UnreadTranscript], floor: float, own_checks: Sequence[str]
) -> Generator[ImportedBatch, None, None]:
    """Yields the transcripts' batches in order, as other processes read them.

    Use it on the main thread. A reader only writes to its pipe, so it cannot outlive us even if we
    are killed.
    """
    # Only a long import pays for loading this.
    import multiprocessing

    # A fork need not import our modules again, but it is safe only on Linux and with one thread.
    may_fork = sys.platform == "linux" and threading.active_count() == 1
    context: Any = multiprocessing.get_context("fork" if may_fork else "spawn")
    with ExitStack() as stack:
        pipes = []
        # Readers inherit this, so that Ctrl+C is ours alone to answer.
        usual = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            for _ in range(_PROCESSES):
                ours, theirs = context.Pipe()
                pipes.append(stack.enter_context(ours))
                inherited = pipes if may_fork else []
                with theirs:
                    process = context.Process(target=_read, args=[theirs, inherited], daemon=True)
                    process.start()
                stack.callback(process.join)
                stack.callback(process.kill)
        finally:
            signal.signal(signal.SIGINT, usual)
        try:
            for first, pipe in enumerate(pipes):
                pipe.send((transcripts[first::_PROCESSES], floor, own_checks))
            for pipe in islice(cycle(pipes), len(transcripts)):
                yield from iter(pipe.recv, None)
        except (EOFError, OSError):
            raise HistoryError("a process that read transcripts has ended early") from None


def _read(pipe: Any, inherited: Sequence[Any]) -> None:
    """Sends each transcript's batches, and then None."""
    from concurrent.futures import Future, ThreadPoolExecutor

    # While a fork holds the parent's ends of the pipes, it cannot notice that the parent has died.
    for each in inherited:
        each.close()
    # A task holds such a mapping, which cannot be pickled by itself.
    copyreg.dispatch_table[MappingProxyType] = lambda mapping: (dict, (dict(mapping),))
    # At the default of 700, a batch's events would be searched for garbage over and over.
    gc.set_threshold(20_000)
    queued: deque[Future[None]] = deque()
    with suppress(EOFError, ConnectionError), ThreadPoolExecutor(1) as sender:
        transcripts, floor, own_checks = pipe.recv()
        reader = BatchReader(floor, own_checks)
        for unread in transcripts:
            for imported in chain(reader.read(unread), [None]):
                queued.append(sender.submit(pipe.send, imported))
                while queued and (queued[0].done() or len(queued) > _MOST_QUEUED):
                    queued.popleft().result()
        for sending in queued:
            sending.result()
