"""Adds what is new in the agents' transcripts to history.

Reading is done with no lock held, and writing in short transactions, each of which leaves history
whole. So an import can be stopped or killed at any point, and the next goes on from there.
"""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from math import inf, nextafter
from pathlib import Path
from typing import Any

from taskpanel.agents import registry
from taskpanel.agents.events import Batch, Transcript
from taskpanel.history import database, facts, retention, transcripts
from taskpanel.history.archive import History
from taskpanel.history.connection import Connection
from taskpanel.history.facts import Changed, Fact, FactWriter, Ticked, hashed, stored_key, to_json
from taskpanel.history.routing import CONTINUED_WITHIN_SECONDS
from taskpanel.history.transcripts import BatchReader, ImportedBatch, UnreadTranscript
from taskpanel.history.work import add_rows, session_key, transcript_id
from taskpanel.settings.model import Settings
from taskpanel.system.files import modified_at
from taskpanel.system.git import checkout_of

# Raise this when a fix changes what a transcript yields. History then reads each one again.
RULES_VERSION = 1
# For less than this, other processes would save no more time than they take to start.
PARALLEL_BYTES = 48 * 2**20
_TREE_SECONDS, _MOST_TREE_SESSIONS = 7 * 86400, 30
_FACTS_AT_ONCE = 3000
_BYTES_AT_ONCE = 64 * 2**20
_NEVER_READ = None, None, "null", 0, "{}"
# In place of a version of the rules, this keeps a transcript from being read until it changes.
_CLEARED = "cleared"
_WORK_BETWEEN = "work WHERE transcript = ? AND source != 'tree' AND last >= ? AND first <= ?"


def catch_up(
    history: History,
    settings: Settings,
    progress: Callable[[int, int], None] = lambda done, total: None,
    should_stop: Callable[[], bool] = lambda: False,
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
    importer = _Importer(history, settings, progress, should_stop, may_use_all_cores)
    has_imported = importer.read(since)
    if since > 0 and history.refresh(should_stop) and (began := importer.runs_began(since)) < since:
        has_imported |= importer.read(began)
    importer.read_plans(since)
    importer.read_trees()
    if should_stop() or not history.refresh(should_stop):
        return False
    if has_imported:
        history.prune()
    return True


@dataclass
class _Importer:
    history: History
    settings: Settings
    progress: Callable[[int, int], None]
    should_stop: Callable[[], bool]
    may_use_all_cores: bool
    _uncreated: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """By list, the tasks that were updated in a transcript that does not create them."""
    _folders: dict[tuple[str, Path, Transcript], Path] = field(default_factory=dict)
    """The folder of each session that has new work, by its tool, home and transcript."""

    def read(self, since: float) -> bool:
        """Imports what is new in transcripts changed since `since`, and returns whether any was."""
        if self.should_stop() or not (unread := self._unread(since, floor := self._floor())):
            return False
        # Runs that a panel recorded before this import get their ids first.
        self.history.refresh(self.should_stop)
        sizes = list(accumulate(each.unread_bytes for each in unread))
        ends = {each.transcript.key: size for each, size in zip(unread, sizes, strict=True)}
        reader = BatchReader(floor, self.settings.checks)
        batches = (batch for each in unread for batch in reader.read(each))
        if self.may_use_all_cores and sizes[-1] >= PARALLEL_BYTES and (os.cpu_count() or 1) > 1:
            batches = transcripts.read_in_parallel(unread, floor, self.settings.checks)
        waiting, done, stored, weight = [], 0, 0, 0
        with closing(batches):
            for each in batches:
                waiting.append(each)
                weight += 10 + len(each.facts)
                size = each.batch.consumed if each.batch and not each.is_last else sizes[-1]
                done = min(done + size, ends[each.unread.transcript.key])
                self.progress(done, sizes[-1])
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
        query = """SELECT max(at), o.origin FROM facts f JOIN origins o ON o.id = f.origin
            WHERE kind = 'ticked' GROUP BY list HAVING max(at) >= ?"""
        with database.reading(self.history.path) as db:
            for at, text in db.rows(query, since):
                origin = facts.origin_from(text)
                written = modified_at(origin.path)
                key = f"{origin.list_key} {at} {written}"
                is_known = db.row("SELECT 1 FROM facts WHERE identity = ?", hashed(key))
                if not is_known and (boxes := transcripts.boxes_in(origin.path)):
                    left = [task for task in boxes.values() if not task.is_completed]
                    branch = checkout_of(origin.path.parent).branch() or origin.branch
                    is_elsewhere = origin.branch not in (None, branch)
                    ticked = Ticked([], left, 0.0 if is_elsewhere else written)
                    readings[key] = Fact(ticked, at, max(at, written), origin)
        if readings:
            with database.writing(self.history.path) as db:
                for key, fact in readings.items():
                    if fact.at > retention.forgotten_until(db):
                        FactWriter(db, fact.origin).add(key, fact)

    def read_trees(self) -> None:
        """Stores the changes and commits that the working trees show for the latest sessions.

        A panel stores them as they happen. For older sessions, later work has overwritten them.
        """
        if not self._folders:
            return
        # These are imported late, so that a report with nothing new starts sooner.
        from taskpanel.agents.lists.machine import Machine
        from taskpanel.work.reading import WorkReaders
        from taskpanel.work.session import Log

        since = self.history.clock.wall() - _TREE_SECONDS
        recent = [log for log in map(Log._make, self._folders) if log.transcript.updated >= since]
        recent.sort(key=lambda log: -log.transcript.updated)
        if logs := [log for log in recent if checkout_of(self._folders[log]).head]:
            running = Machine(self.settings, needs_plan=lambda _: False).scan_running().agents
            readers = WorkReaders(self.settings, running, self.history, saves=True)
            # All are opened before any reads, so that each knows of the others in its checkout.
            for reader in [readers.reader(log) for log in logs[:_MOST_TREE_SESSIONS]]:
                if not self.should_stop():
                    list(reader.read())

    def runs_began(self, since: float) -> float:
        """Returns how far back to read for the runs that went on after `since`.

        An older transcript may have planned their tasks, or hold a check that failed.
        """
        earliest = since - CONTINUED_WITHIN_SECONDS
        with database.reading(self.history.path) as db:
            for key, ids in self._uncreated.items():
                known = facts.load_facts(db, "f.list = ?", facts.list_id_of(db, key))
                if ids.difference(facts.introduced_id(fact.content) for fact in known):
                    return earliest
        starts = (run.first_seen for run in self.history.runs(since=since))
        return max(min(starts, default=since), earliest)

    def _floor(self) -> float:
        """Returns the time up to which history was cleared or expired, so nothing is imported.

        It also migrates an old file, and moves a stored time that lies in the future back to now.
        """
        path, now = self.history.path, self.history.clock.wall()
        with (database.writing if database.is_outdated(path) else database.reading)(path) as db:
            floor = retention.forgotten_until(db)
        if floor > now:
            # The clock ran ahead then, or else it is behind now, so what was cleared is marked.
            with database.writing(path) as db:
                db.run("UPDATE state SET forgotten_until = min(forgotten_until, ?)", now)
                update = "UPDATE transcripts SET stamp = ?, rules = ? WHERE id = ?"
                for each in (each for *_, each in self._listed if now < each.updated <= floor):
                    db.run(update, stored_key(each.stamp), _CLEARED, transcript_id(db, each.key))
        return min(floor, now)

    @cached_property
    def _rules(self) -> str:
        # The user's own checks are among the rules, and they are commands, so only a hash is kept.
        return f"{RULES_VERSION} {hashed(repr(self.settings.checks))}"

    @cached_property
    def _listed(self) -> list[tuple[str, Path, Transcript]]:
        return [
            (kind, home, each)
            for kind, home in registry.homes(self.settings)
            if home.is_dir()
            for each in registry.make_vendor(kind, home, self.history.clock).oldest_first()
        ]

    def _unread(self, since: float, floor: float) -> list[UnreadTranscript]:
        """Lists the transcripts changed since then that have grown, or that older rules read."""
        since = max(since, nextafter(floor, inf))
        # A transcript whose time is unknown may hold anything.
        recent = {each.key for *_, each in self._listed if (each.updated or inf) >= since}
        query = "SELECT rules, stamp, cursor, consumed, details FROM transcripts WHERE key = ?"
        found: dict[str, tuple[str, Path, Transcript]] = {}
        for kind, home, each in self._listed:
            # A subagent that ended earlier may have worked on what its lead finished since.
            has_recent_lead = each.key.partition("/")[0] in recent
            if each.key in recent or (has_recent_lead and each.updated > floor):
                found.setdefault(stored_key(each.key), (kind, home, each))
        unread = []
        with database.reading(self.history.path) as db:
            for key, (kind, home, each) in found.items():
                rules, stamp, cursor, consumed, details = db.row(query, key) or _NEVER_READ
                if rules in (self._rules, _CLEARED) and stamp == stored_key(each.stamp):
                    continue
                if rules != self._rules:
                    cursor, consumed = "null", 0
                size, project = max(each.size - consumed, 0), json.loads(details).get("project")
                known = json.loads(cursor), size, project and Path(project)
                unread.append(UnreadTranscript(kind, home, each, *known))
        return unread

    def _store(self, batches: Sequence[ImportedBatch]) -> None:
        if not batches:
            return
        with database.writing(self.history.path) as db:
            for each in batches:
                _BatchWriter(db, each.unread.transcript.key).store(each, self._rules)
                info = each.batch.info if each.batch and each.work else None
                if info and info.cwd and not info.is_subagent:
                    self._folders[each.unread[:3]] = info.cwd
                for _, (content, _, _, origin, *_) in each.facts:
                    if isinstance(content, Changed) and content.how == "named":
                        self._uncreated[origin.list_key].add(content.task_id)


class _BatchWriter:
    """Stores a batch of one transcript. Storing the same batch twice changes nothing."""

    def __init__(self, db: Connection, transcript_key: str) -> None:
        self._db, self._id = db, transcript_id(db, transcript_key)
        # History may have been cleared since the batch was read.
        self._floor = retention.forgotten_until(db)

    def store(self, imported: ImportedBatch, rules: str) -> None:
        """Stores the batch's rows, and the position in the transcript after it."""
        unread, batch, found, work, span, own_calls, is_last = imported
        if self._get("rules") != rules:
            self._mark_outdated(rules)
        # A session that has done nothing since history was cleared must not leave its title here.
        if batch and ((span and span[1] > self._floor) or self._get("cursor") != "null"):
            self._store_details(batch, unread.home)
            if kept := [(key, fact) for key, fact in found if fact.at > self._floor]:
                self._add_facts(kept, batch)
            if span:
                self._remove_outdated_work(*span)
            if rows := [row for row in work if row[2] > self._floor]:
                self._add_work(rows, batch.info.is_repeat)
            for started, ended in () if batch.info.is_repeat else own_calls:
                self._add_own_call(started, ended)
        if is_last:
            if span:
                self._remove_outdated_facts(*span)
            self._set(stamp=stored_key(unread.transcript.stamp), consumed=unread.transcript.size)

    def _get(self, column: str) -> Any:
        return self._db.value(f"SELECT {column} FROM transcripts WHERE id = ?", self._id)

    def _set(self, **columns: object) -> None:
        changes = ", ".join(f"{name} = :{name}" for name in columns)
        self._db.run(f"UPDATE transcripts SET {changes} WHERE id = :id", id=self._id, **columns)

    def _store_details(self, batch: Batch, home: Path) -> None:
        info = batch.info
        given = {"home": home, "title": info.title, "name": info.name}
        given |= {"project": info.project, "folder": info.cwd, "branch": info.branch}
        details = json.loads(self._get("details")) | {k: v for k, v in given.items() if v}
        self._set(
            session=session_key(info.kind, info.session),
            is_subagent=info.is_subagent,
            member=to_json(info.member),
            list_key=stored_key(info.list.key) if info.member else None,
            started=info.started,
            details=to_json(details),
            cursor=to_json(batch.cursor),
            consumed=self._get("consumed") + batch.consumed,
        )

    def _mark_outdated(self, rules: str) -> None:
        """Marks what older rules made of the transcript, so that the new reading replaces it.

        Nothing is marked that came from the working tree, a task's file or a Markdown plan.
        """
        self._set(rules=rules, stamp=None, cursor="null", consumed=0, fold_order=0)
        mark = "SET is_outdated = 1 WHERE transcript = ? AND"
        self._db.run(f"UPDATE work {mark} source != 'tree'", self._id)
        is_name = "kind = 'changed' AND content LIKE '%,\"named\",{%'"
        self._db.run(f"UPDATE facts {mark} kind != 'ticked' AND NOT ({is_name})", self._id)

    def _remove_outdated_work(self, start: float, end: float) -> None:
        """Removes the work that older rules found in the part that was read again.

        The rest stays, since a tool may have cut its transcript meanwhile.
        """
        query = f"SELECT rowid, source, content FROM {_WORK_BETWEEN} AND is_outdated"
        for row_id, source, text in self._db.rows(query, self._id, start, end):
            self._db.run("DELETE FROM work WHERE rowid = ?", row_id)
            rows = [row for row in json.loads(text) if not start <= row[2] <= end]
            add_rows(self._db, self._id, rows, source, is_outdated=True)

    def _remove_outdated_facts(self, start: float, end: float) -> None:
        """Removes the facts that the new rules did not find again, once the transcript is read."""
        db = self._db
        # An import that was stopped may have read the part before `start`.
        query = f"SELECT min(first) FROM {_WORK_BETWEEN} AND NOT is_outdated"
        start = min(start, db.value(query, self._id, -inf, inf) or inf)
        own = "FROM facts WHERE transcript = ? AND"
        query = f"SELECT id, list, at, run_id {own} is_outdated AND at BETWEEN ? AND ?"
        for row_id, list_id, at, run_id in db.rows(query, self._id, start, end):
            db.run("DELETE FROM facts WHERE id = ?", row_id)
            db.run("DELETE FROM routes WHERE fact = ?", row_id)
            facts.mark_stale(db, list_id, at)
            if run_id:
                # The fact that takes its place keeps the run's id.
                successor = f"SELECT id {own} at >= ? AND NOT is_outdated ORDER BY at LIMIT 1"
                update = f"UPDATE facts SET run_id = ifnull(run_id, ?) WHERE id = ({successor})"
                db.run(update, run_id, self._id, at)

    def _add_facts(self, found: Sequence[tuple[str, Fact]], batch: Batch) -> None:
        """Stores facts, which stay in the transcript's order if the clock was set back."""
        db, info = self._db, batch.info
        order = 0.0 if batch.starts_over else self._get("fold_order")
        in_any_transcript = db.value("SELECT migrated_until FROM state")
        migrated_until = in_any_transcript if info.is_repeat else self._get("migrated_until")
        writer, ticks = None, []
        for key, fact in found:
            if isinstance(content := fact.content, Ticked):
                ticks.append((key, fact))
                continue
            if fact.at <= migrated_until:
                # A migrated run holds this already. Its tasks' names show the list that it used.
                if info.list_is_guess or type(content) is not Changed or content.how != "created":
                    continue
                content = content._replace(how="named")
            order = max(fact.at, nextafter(order, inf))
            writer = writer or FactWriter(db, fact.origin, self._id)
            fact = fact._replace(content=content, order=order)
            writer.add_imported(key, fact, info.is_repeat, info.list_is_guess)
        self._set(fold_order=order)
        # Ticks are skipped from the moment when the session first used a task list of its own.
        query = """SELECT min(at) FROM facts WHERE kind IN ('changed', 'planned')
            AND transcript IN (SELECT id FROM transcripts WHERE session = ?)"""
        until = ticks and db.value(query, session_key(info.kind, info.session))
        for key, fact in ticks:
            if fact.at < (until or inf):
                FactWriter(db, fact.origin, self._id).add_imported(key, fact, info.is_repeat, False)

    def _add_work(self, rows: list[list[Any]], is_repeat: bool) -> None:
        first, last = min(row[2] for row in rows), max(row[2] for row in rows)
        # Some tools rewrite their transcripts, so that each reading repeats all earlier work.
        texts = self._db.column(f"SELECT content FROM {_WORK_BETWEEN}", self._id, first, last)
        if stored := {to_json(row) for text in texts for row in json.loads(text)}:
            rows = [row for row in rows if to_json(row) not in stored]
        add_rows(self._db, self._id, rows, "repeat" if is_repeat else "read")
        if not is_repeat:
            first, last = min(self._get("first") or inf, first), max(self._get("last") or 0, last)
            self._set(first=first, last=last)

    def _add_own_call(self, started: float, ended: float) -> None:
        self._db.run("INSERT OR IGNORE INTO own_calls VALUES (?, ?, ?)", ended, started, self._id)
        query = "SELECT DISTINCT list FROM facts WHERE kind = 'observed' AND at BETWEEN ? AND ?"
        for list_id in self._db.column(query, started, ended + 1):
            facts.mark_stale(self._db, list_id, started, has_new_facts=False)
