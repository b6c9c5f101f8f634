"""Defines `History`, which records, reads, restores and clears past task lists (runs)."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from math import inf
from pathlib import Path

from taskpanel.agents.registry import installed_vendors
from taskpanel.clock import Clock
from taskpanel.errors import NotFound, Refused, Unreadable
from taskpanel.history import cache, database, facts, retention
from taskpanel.history.connection import Connection
from taskpanel.history.facts import Fact
from taskpanel.history.fold import TICK_SECONDS, fold
from taskpanel.history.model import (
    FORMAT_VERSION,
    HistoryError,
    Observation,
    Origin,
    RecordedSession,
    RecordedTask,
    Run,
)
from taskpanel.history.retention import KEEP_DAYS
from taskpanel.history.runs import is_finished
from taskpanel.history.work import StoredWork, add_tree_work, tree_work
from taskpanel.settings.model import Settings
from taskpanel.tasks.source import ListRef, Restored, TaskReading
from taskpanel.work.evidence import Evidence
from taskpanel.work.records import WorkRecord

_MAX_ID = 2**63 - 1
_PRUNE_SECONDS = 3600
_TRANSACTION_SECONDS = 0.1
# SQLite keeps no queue: a writer that waits for the lock must find it free when it next tries.
_PAUSE_SECONDS = 0.03


class History:
    """Reads and writes the history file. Every failure is raised as a HistoryError.

    It is thread-safe, as each call opens its own connection.
    """

    def __init__(
        self, path: Path | None = None, clock: Clock | None = None, keep_days: float = KEEP_DAYS
    ) -> None:
        self.path = path or database.default_path()
        self.clock = clock or Clock()
        self._keep_days = keep_days

    def record(self, origin: Origin, observations: Iterable[Observation]) -> None:
        """Stores these readings of a list. About once an hour it also removes expired history."""
        now = self.clock.wall()
        with database.writing(self.path) as db:
            pruned_at = db.value("SELECT pruned_at FROM state")
            if found := [fact for each in observations for fact in facts.observed_in(each)]:
                facts.FactWriter(db, origin).add_observed(found, now)
        if abs(now - pruned_at) > _PRUNE_SECONDS:
            self.prune()

    def save(self, origin: Origin, readings: Sequence[TaskReading], read_since: float) -> None:
        """Stores these tasks, read at `read_since` or later, so that their files can be deleted."""
        now = self.clock.wall()
        with database.writing(self.path) as db:
            found = [facts.saved(s, read_since, now) for s in readings]
            facts.FactWriter(db, origin).add_observed(found, now)

    def listed_at(self, key: str) -> float:
        """Returns when history last recorded all the task ids of the list `key`, or 0 if never."""
        if database.is_outdated(self.path):
            return 0.0
        with database.reading(self.path) as db:
            query = "SELECT listed_at FROM lists WHERE key = ?"
            return db.value(query, facts.stored_key(key)) or 0.0

    def refresh(self, should_stop: Callable[[], bool] = lambda: False) -> bool:
        """Rebuilds the cached runs of the lists that have new facts, in short transactions.

        Returns False if it stopped early.
        """
        with database.reading(self.path) as db:
            is_done = not cache.is_stale(db)
        while not (is_done or should_stop()):
            with database.writing(self.path) as db:
                is_done = cache.refresh(db, self.clock.now, _TRANSACTION_SECONDS)
            if not is_done:
                time.sleep(_PAUSE_SECONDS)
        return is_done

    def prune(self) -> None:
        with database.writing(self.path) as db:
            before = retention.expiry_time(db, self.clock.wall(), self._keep_days * 86400)
            # Folding a long list takes a panel more time and memory than showing it.
            if not retention.has_unfolded_facts(db, before):
                retention.prune(db, before)
                return
        self.refresh()
        with database.writing(self.path) as db:
            retention.prune(db, before)

    def found_work(self, transcript_key: str) -> Sequence[WorkRecord]:
        """Returns what `add_work` stored for a transcript."""
        if not self.path.exists() or database.is_outdated(self.path):
            return []
        with database.reading(self.path) as db:
            return tree_work(db, transcript_key)

    def add_work(self, transcript_key: str, records: Sequence[WorkRecord]) -> None:
        """Stores work that the working tree showed for a transcript, imported or not.

        A record replaces its earlier versions, and stays when the transcript is read again.
        """
        with database.writing(self.path) as db:
            floor = retention.forgotten_until(db)
            add_tree_work(db, transcript_key, [each for each in records if each.at > floor])

    def runs(self, limit: int | None = None, since: float = -inf) -> list[Run]:
        """Returns the runs in which anything happened since then, the newest first."""
        with self._reading() as db:
            found = cache.select_runs(db, self.clock.wall(), "last_seen >= ?", since)
            return list(islice(found, limit))

    def run(self, run_id: int) -> Run:
        with self._reading() as db:
            found = cache.select_runs(db, self.clock.wall(), "id = ?", run_id)
            if 0 < run_id < _MAX_ID and (run := next(found, None)):
                return run
        raise NotFound(f"no run {run_id} in history; `taskpanel history` lists them")

    def tasks(self, run_id: int) -> Sequence[RecordedTask]:
        """Returns a run's tasks, or none if there is no such run."""
        try:
            return next(self.details([self.run(run_id)])).tasks
        except NotFound:
            return []

    @contextmanager
    def work(self) -> Iterator[StoredWork]:
        """Opens history for summing up work. It holds no lock between two calls."""
        with self._reading() as db:
            db.commit()
            yield StoredWork(db)

    def details(self, runs: Iterable[Run]) -> Iterator[Run]:
        """Yields the runs with their tasks and their evidence."""
        with self.work() as work:
            yield from map(work.details, runs)

    def sessions(self, start: str = "") -> Iterator[RecordedSession]:
        """Yields the sessions whose ids begin with `start`, the newest first."""
        with self.work() as work:
            found = (s for s in work.sessions(-inf) if s.id.lower().startswith(start.lower()))
            yield from map(work.with_evidence, found)

    def session(self, start: str) -> RecordedSession:
        """Returns the session whose id begins with `start`."""
        found = list(self.sessions(start))
        found = [each for each in found if each.id == start] or found
        if len(found) > 1:
            raise NotFound(f"{len(found)} sessions begin with {start!r}; give more of the id")
        if not found:
            raise NotFound(f"no session {start!r}; `taskpanel history --json` lists them")
        return found[0]

    def evidence_of(self, run_id: int, task_id: str | None = None) -> Evidence:
        """Returns the work of a run, or of one of its tasks."""
        [run] = self.details([self.run(run_id)])
        return (run if task_id is None else _task_of(run, task_id)).evidence

    def ids_deleted(self, key: str) -> set[str]:
        """Returns the ids of the tasks in a list's latest run that were deleted on purpose."""
        with self._reading() as db:
            query = f"SELECT id FROM runs WHERE list = ? {cache.NEWEST_FIRST}"
            tasks = cache.tasks_of(db, db.value(query, facts.list_id_of(db, key)))
        return {each.task.id for each in tasks if each.removal in ("deleted", "undone")}

    def restore(self, run_id: int, task_id: str | None = None) -> Restored:
        # filelock loads here, and not at start-up.
        from taskpanel.ledger.batch import restore_tasks

        if not (run := self.run(run_id)).origin.restorable:
            raise Refused(f"run {run.id} is from a source that taskpanel only reads")
        with self._reading() as db:
            run = run._replace(tasks=cache.tasks_of(db, run.id))
        tasks = _to_restore(run.tasks) if task_id is None else [_task_of(run, task_id)]
        seen_to_go = {each.task.id for each in tasks if each.gone is not None}
        return restore_tasks(run.origin.path, [each.task for each in tasks], seen_to_go)

    def clear(self) -> None:
        """Erases all history, even if the file is corrupt or the disk is full."""
        now = self.clock.wall()
        try:
            with database.writing(self.path) as db:
                retention.forget_all(db, now)
        except (database.Corrupt, database.NoSpace):
            database.erase(self.path, now)
        with database.explaining(self.path):
            for version in range(3, FORMAT_VERSION + 1):
                database.shred(database.backup_path(self.path, version))

    def forget_unshown(self, key: str, task_id: str) -> None:
        """Erases our readings of a task's file, unless the task is in a run that history lists.

        It neither creates nor migrates a history file.
        """
        if self.listed_at(key):
            with database.writing(self.path) as db:
                retention.forget_unshown(db, key, task_id)

    def check_writable(self) -> None:
        database.check_writable(self.path)

    @contextmanager
    def _reading(self) -> Iterator[Connection]:
        """Opens history for reading, with its cached runs up to date.

        If the file cannot be written, the runs are updated in a copy in memory.
        """
        with database.reading(self.path) as db:
            if not cache.is_stale(db):
                yield db
                return
        is_fresh = False
        with suppress(HistoryError):
            is_fresh = self.refresh()
        with database.reading(self.path) as db:
            if is_fresh:
                yield db
                return
            with database.copy_in_memory(db) as copy:
                db.commit()
                cache.refresh(copy)
                yield copy


def history_for(settings: Settings) -> History | None:
    return None if settings.no_history else History(keep_days=settings.history_days)


def _task_of(run: Run, task_id: str) -> RecordedTask:
    if found := next((each for each in run.tasks if each.task.id == task_id), None):
        return found
    raise NotFound(f"run {run.id} has no task {task_id}")


def _to_restore(tasks: Sequence[RecordedTask]) -> Sequence[RecordedTask]:
    """Returns a run's tasks to restore. After a loss, those deleted on purpose are left out."""
    missing = [each for each in tasks if each.gone is not None and not each.task.is_completed]
    if any(not each.deleted for each in missing):
        return [each for each in tasks if not each.deleted]
    if any(each.removal == "vanished" for each in missing):
        return [each for each in tasks if each.removal not in ("deleted", "undone")]
    return tasks


def last_statuses(
    ref: ListRef, task_ids: Collection[str], since: float, settings: Settings
) -> dict[str, str]:
    """Maps each task id whose ending is recorded to "completed", "deleted" or another status.

    It is for tasks whose files were removed before a panel could read their last status.

    `since` is the wall time at which the tasks were last known to be there. An agent writes its
    transcript a moment after its list, so a caller that has just seen them go should ask again.
    This writes nothing to history.
    """
    since -= TICK_SECONDS
    origin = Origin(ref.name, ref.path, ref.is_writable, ref.key)
    known = _in_transcripts(origin, since, settings)
    if not settings.no_history:
        # The transcripts were just read, so only observed facts are taken from history.
        with suppress(HistoryError), database.reading(database.default_path()) as db:
            observed = "f.list = ? AND f.transcript IS NULL"
            known += facts.load_facts(db, observed, facts.list_id_of(db, ref.key))
    statuses: dict[str, str | None] = {}
    for run in sorted(fold(known, origin), key=lambda run: run.first_seen):
        for each in run.tasks:
            status = "deleted" if each.removal in ("deleted", "undone") else None
            ended = each.gone or inf
            if is_finished(each.task):
                status, ended = each.task.other_status or each.task.status, each.changed
            if each.task.id in task_ids and ended >= since:
                # The first task to have the id since then is the one that was seen.
                statuses.setdefault(each.task.id, status)
    return {task_id: status for task_id, status in statuses.items() if status}


def _in_transcripts(origin: Origin, since: float, settings: Settings) -> list[Fact]:
    found: dict[str, Fact] = {}
    for vendor in installed_vendors(settings, Clock()):
        for transcript in vendor.transcripts():
            with suppress(OSError, Unreadable):
                for batch in vendor.events(transcript, None) if transcript.updated >= since else ():
                    for event in batch.events if batch.info.list.key == origin.key else ():
                        for key, content in facts.imported_from(event):
                            found[key] = Fact(content, event.at, event.at, origin, transcript=0)
    return list(found.values())
