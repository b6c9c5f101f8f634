"""Adds what is new in the agents' transcripts to history.

Reading is done with no lock held, and writing in short transactions, each of which leaves history
whole. So an import can be stopped or killed at any point, and the next goes on from there.
"""

import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from math import inf, nextafter
from pathlib import Path
from typing import Any

from taskpanel.agents import registry
from taskpanel.agents.events import Batch, Transcript
from taskpanel.history import database, retention
from taskpanel.history.archive import History
from taskpanel.history.facts import (
    Changed,
    Fact,
    FactWriter,
    Ticked,
    hashed,
    introduced_id,
    list_id_of,
    load_facts,
    mark_stale,
    origin_from,
    stored_key,
    to_json,
)
from taskpanel.history.routing import CONTINUED_WITHIN_SECONDS
from taskpanel.history.transcripts import (
    BatchReader,
    ImportedBatch,
    UnreadTranscript,
    boxes_in,
    read_in_parallel,
)
from taskpanel.history.work import add_rows, session_key, transcript_id
from taskpanel.settings.model import Settings
from taskpanel.system.files import modified_at
from taskpanel.system.git import checkout_of
from taskpanel.work.evidence import TimeSpan

Progress = Callable[[int, int], None]

# Raise this when a fix changes what a transcript yields. History then reads each one again.
RULES_VERSION = 1
# Less than this is read before other processes could start.
SHARED_FROM_BYTES = 128 * 2**20
_TREE_SECONDS, _MOST_TREE_SESSIONS = 7 * 86400, 30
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
    importer = _Import(history, settings, progress, should_stop, may_use_all_cores)
    has_news = importer.read(since)
    is_window = since > 0 and history.refresh(importer.should_stop)
    if is_window and (began := importer.runs_began(since)) < since:
        has_news |= importer.read(began)
    importer.read_plans(since)
    importer.read_trees()
    if importer.should_stop() or not history.refresh(importer.should_stop):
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
        # The user's own checks are among the rules, and they are commands, so only a hash is kept.
        self._rules = f"{RULES_VERSION} {hashed(repr(settings.checks))}"
        self._uncreated: dict[str, set[str]] = defaultdict(set)
        """By list, the tasks that were updated in a transcript that does not create them."""
        self._worked: dict[tuple[str, Path, Transcript], Path] = {}
        """The folder of each session that has new work, by its tool, home and transcript."""

    def read(self, since: float) -> bool:
        """Imports what is new in transcripts changed since `since`, and returns whether any was."""
        if self.should_stop():
            return False
        floor = self._floor()
        if not (transcripts := self._unread(max(since, nextafter(floor, inf)), floor)):
            return False
        # What was observed gets its run ids first, as it came first.
        self._history.refresh(self.should_stop)
        total, stored, weight = sum(each.unread_bytes for each in transcripts), 0, 0
        waiting: list[tuple[UnreadTranscript, ImportedBatch]] = []
        reader = BatchReader(floor, self._settings.checks)
        with ExitStack() as stack:
            batches: Iterator[Iterator[ImportedBatch]] = map(reader.read, transcripts)
            if self._may_use_all_cores and total >= SHARED_FROM_BYTES and (os.cpu_count() or 1) > 1:
                batches = stack.enter_context(read_in_parallel(transcripts, reader))
            for unread, imported, done in _with_progress(transcripts, batches):
                waiting.append((unread, imported))
                weight += 10 + len(imported.facts)
                self._progress(done, total)
                if self.should_stop():
                    break
                if weight >= _FACTS_AT_ONCE or done - stored >= _BYTES_AT_ONCE:
                    self._store(waiting)
                    waiting, stored, weight = [], done, 0
        self._store(waiting)
        return True

    def read_plans(self, since: float) -> None:
        """Notes the open boxes of the Markdown plans that agents have edited since then.

        Only the file shows that a box was unticked, or that the user ticked it.
        """
        readings = {}
        with database.reading(self._history.path) as db:
            for at, text in db.execute(
                "SELECT max(at), o.origin FROM facts f JOIN origins o ON o.id = f.origin"
                " WHERE kind = 'ticked' GROUP BY list HAVING max(at) >= ?",
                (since,),
            ).fetchall():
                origin = origin_from(text)
                written = modified_at(origin.path)
                key, query = f"{origin.list_key} {at} {written}", "SELECT 1 FROM facts"
                is_known = db.execute(f"{query} WHERE identity = ?", (hashed(key),)).fetchone()
                if not is_known and (boxes := boxes_in(origin.path)):
                    left = [task for task in boxes.values() if not task.is_completed]
                    branch = checkout_of(origin.path.parent).branch() or origin.branch
                    is_elsewhere = origin.branch not in (None, branch)
                    ticked = Ticked([], left, 0.0 if is_elsewhere else written)
                    readings[key] = Fact(ticked, at, max(at, written), origin)
        if readings:
            with database.writing(self._history.path) as db:
                floor = retention.forgotten_until(db)
                for key, fact in readings.items():
                    if fact.at > floor:
                        FactWriter(db, fact.origin).add(key, fact.at, fact.order, fact.content)

    def read_trees(self) -> None:
        """Stores the changes and commits that the working trees show for the latest sessions.

        A panel does that as they happen. Later work overwrites what older sessions left.
        """
        if not self._worked:
            return
        # A report with nothing new is quicker without these.
        from taskpanel.agents.lists.machine import Machine
        from taskpanel.work.reading import WorkReaders
        from taskpanel.work.session import Log

        since = self._history.clock.wall() - _TREE_SECONDS
        recent = [log for log in map(Log._make, self._worked) if log.transcript.updated >= since]
        recent.sort(key=lambda log: -log.transcript.updated)
        if logs := [log for log in recent if checkout_of(self._worked[log]).head]:
            running = Machine(self._settings, needs_plan=lambda _: False).scan_running().agents
            readers = WorkReaders(self._settings, running, self._history, saves=True)
            # A reader lives only while it is held, and one session is another's neighbour.
            for reader in [readers.reader(log) for log in logs[:_MOST_TREE_SESSIONS]]:
                for _ in () if self.should_stop() else reader.read():
                    pass

    def runs_began(self, since: float) -> float:
        """Returns how far back to read for the runs that went on after `since`.

        An older transcript may have planned their tasks, or hold a check that failed.
        """
        earliest = since - CONTINUED_WITHIN_SECONDS
        with database.reading(self._history.path) as db:
            for key, ids in self._uncreated.items():
                known = load_facts(db, "f.list = ?", list_id_of(db, key))
                if ids.difference(introduced_id(fact.content) for fact in known):
                    return earliest
        starts = (run.first_seen for run in self._history.runs(since=since))
        return max(min(starts, default=since), earliest)

    def _floor(self) -> float:
        """Returns the time up to which history was cleared or expired, so nothing is imported.

        It also migrates an old file, and moves a stored time that lies in the future back to now.
        """
        path, now = self._history.path, self._history.clock.wall()
        with (database.writing if database.is_outdated(path) else database.reading)(path) as db:
            floor = retention.forgotten_until(db)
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

    def _unread(self, since: float, floor: float) -> list[UnreadTranscript]:
        """Lists the transcripts changed since then that have grown, or that older rules read."""
        # A transcript whose time is unknown may hold anything.
        recent = {
            each.key for _, _, each in self._listed if each.updated >= since or not each.updated
        }
        found: dict[str, UnreadTranscript] = {}
        for kind, home, each in self._listed:
            # A subagent that ended earlier may have worked on what its lead finished since.
            has_recent_lead = each.key.partition("/")[0] in recent
            if each.key in recent or (has_recent_lead and each.updated > floor):
                found.setdefault(stored_key(each.key), UnreadTranscript(kind, home, each))
        unread = []
        query = "SELECT rules, stamp, cursor, consumed, details FROM transcripts WHERE key = ?"
        with database.reading(self._history.path) as db:
            for key, (kind, home, each, *_) in found.items():
                row = db.execute(query, (key,)).fetchone() or (None, None, "null", 0, "{}")
                rules, stamp, cursor, consumed, details = row
                if rules != self._rules:
                    cursor, consumed = "null", 0
                elif stamp == stored_key(each.stamp):
                    continue
                size, project = max(each.size - consumed, 0), json.loads(details).get("project")
                known = json.loads(cursor), size, project and Path(project)
                unread.append(UnreadTranscript(kind, home, each, *known))
        return unread

    def _store(self, batches: Sequence[tuple[UnreadTranscript, ImportedBatch]]) -> None:
        if not batches:
            return
        with database.writing(self._history.path) as db:
            # History may have been cleared since these were read.
            floor = retention.forgotten_until(db)
            for unread, imported in batches:
                _store_batch(db, unread, imported, floor, self._rules)
                info = imported.batch.info if imported.batch and imported.work else None
                if info and info.cwd and not info.is_subagent:
                    self._worked[unread[:3]] = info.cwd
                for _, (content, _, _, origin, *_) in imported.facts:
                    if isinstance(content, Changed) and content.how == "named":
                        self._uncreated[origin.list_key].add(content.task_id)


def _with_progress(
    transcripts: Sequence[UnreadTranscript], batches: Iterator[Iterator[ImportedBatch]]
) -> Iterator[tuple[UnreadTranscript, ImportedBatch, int]]:
    """Yields each batch with the number of bytes that have been read so far."""
    before = 0
    for unread, own in zip(transcripts, batches, strict=True):
        read = 0
        for each in own:
            read += each.batch.consumed if each.batch and not each.is_last else unread.unread_bytes
            yield unread, each, before + min(read, unread.unread_bytes)
        before += unread.unread_bytes


def _store_batch(
    db: sqlite3.Connection,
    unread: UnreadTranscript,
    imported: ImportedBatch,
    floor: float,
    rules: str,
) -> None:
    """Stores one batch's rows, and the position in the transcript after it.

    Storing the same batch twice changes nothing.
    """
    transcript = transcript_id(db, unread.transcript.key)
    query = "SELECT rules, session, details FROM transcripts WHERE id = ?"
    old_rules, session, details = db.execute(query, (transcript,)).fetchone()
    # A transcript gets its session with its first batch.
    is_first = session is None
    if old_rules != rules:
        _start_again(db, transcript, rules)
    if batch := imported.batch:
        info = batch.info
        given = {"home": unread.home, "title": info.title, "name": info.name}
        given |= {"project": info.project, "folder": info.cwd, "branch": info.branch}
        details = json.loads(details) | {name: value for name, value in given.items() if value}
        list_key = stored_key(info.list.key) if info.member else None
        agent = session_key(info.kind, info.session), info.is_subagent, to_json(info.member)
        position = to_json(batch.cursor), batch.consumed
        db.execute(
            "UPDATE transcripts SET (session, is_subagent, member, cursor, consumed, list_key,"
            " started, details) = (?, ?, ?, ?, consumed + ?, ?, ?, ?) WHERE id = ?",
            (*agent, *position, list_key, info.started, to_json(details), transcript),
        )
        if facts := [(key, fact) for key, fact in imported.facts if fact.at > floor]:
            _store_facts(db, transcript, facts, batch)
        if imported.span and not is_first:
            _remove_outdated_work(db, transcript, *imported.span)
        rows = [row for row in imported.work if row[2] > floor]
        _store_work(db, transcript, rows, info.is_repeat, is_first)
        _store_own_calls(db, transcript, () if info.is_repeat else imported.own_calls)
    if imported.is_last and imported.span and not is_first:
        _remove_outdated_facts(db, transcript, *imported.span)
    if imported.is_last:
        values = stored_key(unread.transcript.stamp), unread.transcript.size, transcript
        db.execute("UPDATE transcripts SET stamp = ?, consumed = ? WHERE id = ?", values)


def _start_again(db: sqlite3.Connection, transcript: int, rules: str) -> None:
    """Marks what older rules made of a transcript, so that the new reading replaces it.

    Nothing is marked that came from the working tree, a task's file or a Markdown plan.
    """
    db.execute(
        "UPDATE transcripts SET (rules, stamp, cursor, consumed, fold_order)"
        " = (?, NULL, 'null', 0, 0) WHERE id = ?",
        (rules, transcript),
    )
    mark = "SET is_outdated = 1 WHERE transcript = ? AND"
    db.execute(f"UPDATE work {mark} source != 'tree'", (transcript,))
    is_name = "kind = 'changed' AND content LIKE '%,\"named\",{%'"
    db.execute(f"UPDATE facts {mark} kind != 'ticked' AND NOT ({is_name})", (transcript,))


def _remove_outdated_work(
    db: sqlite3.Connection, transcript: int, start: float, end: float
) -> None:
    """Removes the work that older rules found in the part of a transcript that was read again.

    The rest stays, since a tool may have cut its transcript meanwhile.
    """
    for row_id, source, text in db.execute(
        "SELECT rowid, source, content FROM work"
        " WHERE transcript = ? AND is_outdated AND last >= ? AND first <= ?",
        (transcript, start, end),
    ).fetchall():
        db.execute("DELETE FROM work WHERE rowid = ?", (row_id,))
        rows = [row for row in json.loads(text) if not start <= row[2] <= end]
        add_rows(db, transcript, rows, source, is_outdated=True)


def _remove_outdated_facts(
    db: sqlite3.Connection, transcript: int, start: float, end: float
) -> None:
    """Removes the facts that the new rules did not find again, once a transcript is read."""
    # An import that was stopped may have read the part before `start`.
    query = "SELECT min(first) FROM work WHERE transcript = ? AND source != 'tree'"
    (first,) = db.execute(f"{query} AND NOT is_outdated", (transcript,)).fetchone()
    for row_id, list_id, at, run_id in db.execute(
        "SELECT id, list, at, run_id FROM facts"
        " WHERE transcript = ? AND is_outdated AND at BETWEEN ? AND ?",
        (transcript, min(start, first or inf), end),
    ).fetchall():
        db.execute("DELETE FROM facts WHERE id = ?", (row_id,))
        db.execute("DELETE FROM routes WHERE fact = ?", (row_id,))
        mark_stale(db, list_id, at)
        if run_id:
            # The fact that takes its place keeps the run's id.
            db.execute(
                "UPDATE facts SET run_id = ifnull(run_id, ?) WHERE id = (SELECT id FROM facts"
                " WHERE transcript = ? AND at >= ? AND NOT is_outdated ORDER BY at LIMIT 1)",
                (run_id, transcript, at),
            )


def _store_facts(
    db: sqlite3.Connection, transcript: int, facts: Sequence[tuple[str, Fact]], batch: Batch
) -> None:
    """Stores a batch's facts, which stay in the transcript's order if the clock was set back."""
    info = batch.info
    query = "SELECT fold_order, t.migrated_until, s.migrated_until FROM transcripts t, state s"
    order, own, of_all = db.execute(f"{query} WHERE id = ?", (transcript,)).fetchone()
    order, migrated_until = 0.0 if batch.starts_over else order, of_all if info.is_repeat else own
    writer, ticks = None, []
    for key, fact in facts:
        if isinstance(content := fact.content, Ticked):
            ticks.append((key, fact))
            continue
        if fact.at <= migrated_until:
            # A migrated run holds this already. Its tasks' names show which list it really used.
            if info.list_is_guess or not isinstance(content, Changed) or content.how != "created":
                continue
            content = content._replace(how="named")
        order = max(fact.at, nextafter(order, inf))
        writer = writer or FactWriter(db, fact.origin, transcript)
        fact = fact._replace(content=content, order=order)
        writer.add_imported(key, fact, info.is_repeat, info.list_is_guess)
    db.execute("UPDATE transcripts SET fold_order = ? WHERE id = ?", (order, transcript))
    if not ticks:
        return
    # Ticks are skipped from the moment when the session first used a task list of its own.
    used_own_since = db.execute(
        "SELECT min(at) FROM facts WHERE kind IN ('changed', 'planned')"
        " AND transcript IN (SELECT id FROM transcripts WHERE session = ?)",
        (session_key(info.kind, info.session),),
    ).fetchone()[0]
    for key, fact in ticks:
        if fact.at < (used_own_since or inf):
            FactWriter(db, fact.origin, transcript).add_imported(key, fact, info.is_repeat)


def _store_work(
    db: sqlite3.Connection, transcript: int, rows: list[list[Any]], is_repeat: bool, is_first: bool
) -> None:
    if not (times := [row[2] for row in rows]):
        return
    span = {"id": transcript, "first": min(times), "last": max(times)}
    if not is_first:
        # Some tools rewrite their transcripts, so that each reading repeats all earlier work.
        query = "SELECT content FROM work WHERE transcript = :id AND source != 'tree'"
        texts = db.execute(f"{query} AND last >= :first AND first <= :last", span).fetchall()
        if stored := {to_json(row) for (text,) in texts for row in json.loads(text)}:
            rows = [row for row in rows if to_json(row) not in stored]
    add_rows(db, transcript, rows, "repeat" if is_repeat else "read")
    if not is_repeat:
        db.execute(
            "UPDATE transcripts SET first = min(ifnull(first, :first), :first),"
            " last = max(ifnull(last, :last), :last) WHERE id = :id",
            span,
        )


def _store_own_calls(db: sqlite3.Connection, transcript: int, calls: Sequence[TimeSpan]) -> None:
    for started, ended in calls:
        db.execute("INSERT OR IGNORE INTO own_calls VALUES (?, ?, ?)", (ended, started, transcript))
        query = "SELECT DISTINCT list FROM facts WHERE kind = 'observed' AND at BETWEEN ? AND ?"
        for (list_id,) in db.execute(query, (started, ended + 1)).fetchall():
            mark_stale(db, list_id, started, has_news=False)
