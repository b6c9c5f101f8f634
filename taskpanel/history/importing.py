"""Adds what is new in the agents' transcripts to history.

Reading is done with no lock held, and writing in short transactions, each of which leaves history
whole. So an import can be stopped or killed at any point, and the next goes on from there.
"""

import json
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from math import inf, nextafter
from pathlib import Path

from taskpanel.agents import registry
from taskpanel.agents.events import Transcript, TranscriptInfo
from taskpanel.history import cache, database, tables
from taskpanel.history.archive import History
from taskpanel.history.digests import Digest, Job, Reader, Work
from taskpanel.history.facts import Changed, Migrated, Observed
from taskpanel.history.routing import CONTINUED_WITHIN_SECONDS
from taskpanel.history.tables import FactWriter, compact, stored_key
from taskpanel.settings.model import Settings

Progress = Callable[[int, int], None]

# Less than this is read before other processes could start.
SHARED_FROM_BYTES = 128 * 2**20
_FACTS_AT_ONCE = 3000
_BYTES_AT_ONCE = 64 * 2**20


def catch_up(
    history: History,
    settings: Settings,
    progress: Progress | None = None,
    should_stop: Callable[[], bool] | None = None,
    *,
    since: float = -inf,
    may_use_all_cores: bool = False,
) -> bool:
    """Imports what is new in transcripts changed since `since`. Returns False if stopped early.

    `progress` is given the bytes read and the bytes to read. With nothing new, nothing is written
    and no history is created. Raises HistoryError.
    """
    if settings.no_history or not settings.import_history:
        return True
    run = _Import(history, settings, progress, should_stop, may_use_all_cores)
    has_news = run.read(since)
    # Tasks that were worked on in the window may have been planned in a session before it.
    if since > 0 and run.lacks_creations():
        run.read(since - CONTINUED_WITHIN_SECONDS)
    # Their work before the window, and so a check that failed, may be in an older transcript too.
    if since > 0 and history.refresh(run.should_stop) and (began := run.work_began(since)) < since:
        has_news |= run.read(max(began, since - CONTINUED_WITHIN_SECONDS))
    if run.should_stop() or not history.refresh(run.should_stop):
        return False
    if has_news:
        history.prune()
    return True


class _Import:
    def __init__(
        self,
        history: History,
        settings: Settings,
        progress: Progress | None,
        should_stop: Callable[[], bool] | None,
        may_use_all_cores: bool,
    ) -> None:
        self.should_stop = should_stop or (lambda: False)
        self._history, self._settings = history, settings
        self._progress = progress or (lambda done, total: None)
        self._may_use_all_cores = may_use_all_cores
        self._uncreated: dict[str, set[str]] = {}

    def read(self, since: float) -> bool:
        """Imports what is new in transcripts changed since `since`, and returns whether any was."""
        if self.should_stop():
            return False
        floor = self._floor()
        jobs = self._unread(max(since, nextafter(floor, inf)), floor)
        if jobs:
            # What was observed gets its run ids first, as it came first.
            self._history.refresh(self.should_stop)
        total, done, stored, weight = sum(job.unread_bytes for job in jobs), 0, 0, 0
        waiting: list[tuple[Job, Digest]] = []
        with self._digests(jobs, Reader(floor, self._settings.checks)) as digests:
            for job, digest, done in _with_progress(jobs, digests):
                waiting.append((job, digest))
                weight += 10 + len(digest.facts)
                self._progress(done, total)
                if self.should_stop():
                    break
                if weight >= _FACTS_AT_ONCE or done - stored >= _BYTES_AT_ONCE:
                    self._store(waiting)
                    waiting, stored, weight = [], done, 0
        self._store(waiting)
        return bool(jobs)

    def lacks_creations(self) -> bool:
        """Whether the import met a change to a task whose creation history does not have."""
        with database.reading(self._history.path) as db:
            for key, ids in self._uncreated.items():
                for fact in tables.load_facts(db, "f.list = ?", tables.list_id_of(db, key)):
                    if isinstance(content := fact.content, Observed | Migrated):
                        ids.discard(content.task.id)
                    elif isinstance(content, Changed) and content.how == "created":
                        ids.discard(content.task_id)
        return any(self._uncreated.values())

    def work_began(self, since: float) -> float:
        """Returns the earliest start of the tasks that were still worked on at `since`."""
        runs = [run for run in self._history.runs(since=since) if run.first_seen < since]
        with database.reading(self._history.path) as db:
            tasks = [each for run in runs for each in cache.tasks_of(db, run.id)]
        starts = (
            step.event.at
            for each in tasks
            if each.task.status == "in_progress" or any(s.event.at >= since for s in each.timeline)
            for step in each.timeline
            if step.event.status == "in_progress"
        )
        return min(starts, default=since)

    def _floor(self) -> float:
        """Returns the time up to which history was cleared or expired, so nothing is imported.

        It also migrates an old file, and moves a stored time that lies in the future back to now.
        """
        path, now = self._history.path, self._history.clock.wall()
        with (database.writing if database.is_outdated(path) else database.reading)(path) as db:
            floor = tables.forgotten_until(db)
        if floor > now:
            # History was cleared while the clock ran ahead.
            with database.writing(path) as db:
                db.execute("UPDATE state SET forgotten_until = min(forgotten_until, ?)", (now,))
        return min(floor, now)

    @cached_property
    def _listed(self) -> list[tuple[str, Path, Transcript]]:
        return [
            (kind, home, each)
            for kind, home in registry.homes(self._settings)
            if home.is_dir()
            for each in registry.make_vendor(kind, home, self._history.clock).oldest_first()
        ]

    def _unread(self, since: float, floor: float) -> list[Job]:
        # A transcript whose time is unknown may hold anything.
        recent = {
            each.key for _, _, each in self._listed if each.updated >= since or not each.updated
        }
        found: dict[str, Job] = {}
        for kind, home, each in self._listed:
            # A subagent that ended earlier may have worked on what its lead finished since.
            has_recent_lead = each.key.partition("/")[0] in recent
            if each.key in recent or (has_recent_lead and each.updated > floor):
                found.setdefault(stored_key(each.key), Job(kind, home, each, None, 0))
        jobs = []
        with database.reading(self._history.path) as db:
            for key, job in found.items():
                query = "SELECT stamp, cursor, consumed FROM transcripts WHERE key = ?"
                stamp, cursor, consumed = db.execute(query, (key,)).fetchone() or (None, "null", 0)
                if stamp != stored_key(job.transcript.stamp):
                    unread = max(job.transcript.size - consumed, 0)
                    jobs.append(job._replace(cursor=json.loads(cursor), unread_bytes=unread))
        return jobs

    def _digests(
        self, jobs: Sequence[Job], reader: Reader
    ) -> AbstractContextManager[Iterator[Iterator[Digest]]]:
        is_long = sum(job.unread_bytes for job in jobs) >= SHARED_FROM_BYTES
        if self._may_use_all_cores and is_long and (os.cpu_count() or 1) > 1:
            from taskpanel.history.readers import read_in_parallel

            return read_in_parallel(jobs, reader)
        return nullcontext(map(reader.read, jobs))

    def _store(self, digests: Sequence[tuple[Job, Digest]]) -> None:
        if not digests:
            return
        with database.writing(self._history.path) as db:
            # History may have been cleared since these were read.
            floor = tables.forgotten_until(db)
            for job, digest in digests:
                _store_digest(db, job, digest, floor)
                if digest.origin and digest.uncreated:
                    ids = self._uncreated.setdefault(digest.origin.list_key, set())
                    ids.update(digest.uncreated)


def _with_progress(
    jobs: Sequence[Job], digests: Iterator[Iterator[Digest]]
) -> Iterator[tuple[Job, Digest, int]]:
    """Yields each digest with the number of bytes that have been read so far."""
    before = 0
    for job, its_digests in zip(jobs, digests, strict=True):
        read = 0
        for digest in its_digests:
            read = job.unread_bytes if digest.is_last else read + digest.consumed
            yield job, digest, before + min(read, job.unread_bytes)
        before += job.unread_bytes


def _store_digest(db: sqlite3.Connection, job: Job, digest: Digest, floor: float) -> None:
    """Stores one batch's rows, and the position in the transcript after it.

    Storing the same batch twice changes nothing.
    """
    transcript, info, key = job.transcript, digest.info, stored_key(job.transcript.key)
    query = "SELECT id, fold_order, migrated_until, about, last FROM transcripts WHERE key = ?"
    if (row := db.execute(query, (key,)).fetchone()) is None:
        row = (
            db.execute("INSERT INTO transcripts (key) VALUES (?)", (key,)).lastrowid,
            0,
            0,
            "{}",
            None,
        )
    row_id, order, migrated_until, about, last_work = row
    if info:
        if info.is_repeat:
            migrated_until = db.execute("SELECT migrated_until FROM state").fetchone()[0]
        order = _store_facts(
            db, row_id, digest, 0 if digest.starts_over else order, max(floor, migrated_until)
        )
        if digest.work and digest.work.last > floor:
            source = "repeat" if info.is_repeat else "read"
            _store_work(db, row_id, digest.work, source, is_first=last_work is None)
        _store_own_calls(db, row_id, digest)
        _store_ticks(db, row_id, digest, floor)
        known = {name: value for name, value in digest.about._asdict().items() if value}
        db.execute(
            "UPDATE transcripts SET (cursor, consumed, fold_order, session, is_subagent, member,"
            " list_key, started, about) = (?, consumed + ?, ?, ?, ?, ?, ?, ?, ?) WHERE id = ?",
            (
                *(digest.cursor, digest.consumed, order, _session_key(info)),
                *(
                    info.is_subagent,
                    json.dumps(info.member),
                    stored_key(info.list.key) if info.member else None,
                ),
                *(info.started, compact(json.loads(about) | known), row_id),
            ),
        )
    if digest.is_last:
        values = stored_key(transcript.stamp), transcript.size, row_id
        db.execute("UPDATE transcripts SET stamp = ?, consumed = ? WHERE id = ?", values)


def _store_facts(
    db: sqlite3.Connection, transcript: int, digest: Digest, order: float, floor: float
) -> float:
    """Stores a batch's facts that are newer than `floor`, and returns the last sort key used.

    Keys only grow from `order`, so a transcript's facts stay in order if the clock was set back.
    """
    facts = [fact for fact in digest.facts if fact.at > floor]
    if digest.origin and facts:
        writer = FactWriter(db, digest.origin, transcript)
        for fact in facts:
            order = max(fact.at, nextafter(order, inf))
            writer.add(fact, order)
    return order


def _store_ticks(db: sqlite3.Connection, transcript: int, digest: Digest, floor: float) -> None:
    """Stores the boxes that an agent ticked in Markdown plans.

    Ticks are skipped from the moment when the session first used a task list of its own.
    """
    if not (digest.ticks and digest.info):
        return
    used_own_since = db.execute(
        "SELECT min(at) FROM facts WHERE kind IN ('changed', 'planned') AND transcript IN"
        " (SELECT id FROM transcripts WHERE session = ? UNION SELECT ?)",
        (_session_key(digest.info), transcript),
    ).fetchone()[0]
    for origin, fact in digest.ticks:
        if floor < fact.at < (used_own_since or inf):
            FactWriter(db, origin, transcript).add(fact, fact.at)


def _session_key(info: TranscriptInfo) -> str:
    return stored_key(f"{info.kind}:{info.session}")


def _store_work(
    db: sqlite3.Connection, transcript: int, work: Work, source: str, is_first: bool
) -> None:
    content = work.content
    if not is_first:
        overlap = "FROM work WHERE transcript = ? AND last >= ? AND first <= ?"
        span = transcript, work.first, work.last
        # What an earlier format held of this time is replaced, as its ids may differ.
        db.execute(f"DELETE {overlap} AND source = 'migrated'", span)
        # Some tools rewrite their transcripts, so that each reading repeats all earlier work.
        if texts := db.execute(f"SELECT content {overlap}", span).fetchall():
            stored = {tuple(row) for (text,) in texts for row in json.loads(text)}
            content = compact([row for row in json.loads(content) if tuple(row) not in stored])
    if content != "[]":
        values = transcript, work.first, work.last, source, content
        db.execute("INSERT INTO work VALUES (?, ?, ?, ?, ?)", values)
    if source != "repeat":
        db.execute(
            "UPDATE transcripts SET first = min(ifnull(first, :first), :first),"
            " last = max(ifnull(last, :last), :last) WHERE id = :id",
            {"first": work.first, "last": work.last, "id": transcript},
        )


def _store_own_calls(db: sqlite3.Connection, transcript: int, digest: Digest) -> None:
    for started, ended in digest.own_calls if digest.info and not digest.info.is_repeat else ():
        db.execute("INSERT OR IGNORE INTO own_calls VALUES (?, ?, ?)", (ended, started, transcript))
        query = "SELECT DISTINCT list FROM facts WHERE kind = 'observed' AND at BETWEEN ? AND ?"
        for (list_id,) in db.execute(query, (started, ended + 1)).fetchall():
            tables.mark_stale(db, list_id, started, has_news=False)
