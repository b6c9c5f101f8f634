"""Stores what a passage of a transcript told, together with the place where it ends."""

import json
import os
import sqlite3
from collections.abc import Sequence

from taskpanel.agents.events import PlanSet, Transcript, TranscriptInfo
from taskpanel.agents.plans import continues
from taskpanel.history import rows
from taskpanel.history.changes import Told, decoded, encoded
from taskpanel.history.digests import Digest
from taskpanel.history.model import Origin
from taskpanel.history.retention import forgotten_until
from taskpanel.system.git import branch_at


def stored_key(text: str) -> str:
    return text if text.isascii() else json.dumps(text)


class Intake:
    """Passages of one transcript, inside a write transaction. Taking one twice changes no run."""

    def __init__(self, db: sqlite3.Connection, transcript: Transcript) -> None:
        self._db, self._transcript = db, transcript
        key = stored_key(transcript.key)
        query = "SELECT id, turn, repeated FROM transcripts WHERE key = ?"
        row = db.execute(query, (key,)).fetchone()
        if row is None:
            row = db.execute("INSERT INTO transcripts (key) VALUES (?)", (key,)).lastrowid, 0, None
        self._id: int = row[0]
        self._turn: float = row[1]
        self._repeated: str | None = row[2]
        """The latest plan of a run that this transcript repeats from another."""
        self._floor = forgotten_until(db)

    def take(self, passage: Digest) -> None:
        # History may have been cleared since it was read.
        speaker, work = passage.info, passage.work
        told = [entry for entry in passage.told if entry.at > self._floor]
        if work and work.last > self._floor:
            self._db.execute("INSERT INTO work VALUES (?, ?, ?, ?, ?)", (self._id, *work))
        key = _encoded_name(speaker.list.key)
        if told:
            self._take_changes(speaker, key, told)
        self._db.execute(
            "UPDATE transcripts SET (stamp, cursor, consumed, updated, session, member,"
            " is_subagent, list, turn, repeated) = (NULL, ?, consumed + ?, ?, ?, ?, ?, ?, ?, ?)"
            " WHERE id = ?",
            (
                *(passage.cursor, passage.consumed, self._transcript.updated),
                *(_session(speaker), json.dumps(speaker.member), speaker.is_subagent, key),
                *(self._turn, self._repeated, self._id),
            ),
        )

    def finish(self) -> None:
        self._db.execute(
            "UPDATE transcripts SET stamp = ?, consumed = ?, updated = ? WHERE id = ?",
            (
                stored_key(self._transcript.stamp),
                self._transcript.size,
                self._transcript.updated,
                self._id,
            ),
        )

    def _take_changes(self, speaker: TranscriptInfo, own_key: bytes, told: Sequence[Told]) -> None:
        ref = speaker.list
        origin = Origin(ref.name, ref.path, ref.is_writable, None, speaker.kind, speaker.name)
        project = speaker.project
        branch = speaker.branch or (branch_at(project, told[-1].at) if project else None)
        origin = origin._replace(project=project, branch=branch)
        about = rows.about(origin._replace(is_generated=speaker.is_generated))
        follows_lead = speaker.is_subagent and speaker.list_is_guess
        is_helper = bool(speaker.member or speaker.is_subagent)
        trust = 2 * (not speaker.is_repeat) + (not speaker.list_is_guess)
        text, marks = json.dumps([is_helper, about]), dict[bytes, list[float]]()
        for entry in told:
            key = self._list_of_lead(speaker, entry.at) if follows_lead else None
            key = key or self._list_of_repeated_plan(entry) or own_key
            if self._store(entry, stored_key(f"{speaker.kind}:{entry.id}"), key, trust, text):
                marks.setdefault(key, []).append(entry.at)
        if own_key in marks:
            path = os.path.realpath(ref.path) if ref.is_writable else ref.path
            self._db.execute(
                "INSERT INTO lists (key, path, name, restorable, is_guess, updated)"
                " VALUES (?, ?, ?, ?, ?, 0) ON CONFLICT (key) DO UPDATE"
                " SET is_guess = is_guess OR excluded.is_guess",
                (
                    own_key,
                    os.fsencode(path),
                    _encoded_name(ref.name),
                    origin.restorable,
                    speaker.list_is_guess,
                ),
            )
        for key, moments in marks.items():
            self._unsettle(key, min(moments), max(moments))

    def _store(self, entry: Told, entry_id: str, key: bytes, trust: int, about: str) -> bool:
        query = "SELECT list, trust FROM changes WHERE id = ?"
        known = self._db.execute(query, (entry_id,)).fetchone()
        is_plan = isinstance(entry, PlanSet)
        # The order of a transcript's changes holds even where the clock was set back.
        self._turn = max(self._turn, entry.at)
        if known and (is_plan or known[1] >= trust):
            if is_plan:
                self._repeated = entry_id
            return False
        if known:
            self._unsettle(known[0], 0, 0)
        self._db.execute(
            "INSERT OR REPLACE INTO changes VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (entry_id, key, self._id, trust, self._turn, entry.at, encoded(entry), about),
        )
        if is_plan and self._repeated:
            self._repeated = entry_id
        return True

    def _list_of_repeated_plan(self, entry: Told) -> bytes | None:
        """A plan that a fork repeats and then carries on stays one run, in the first one's list."""
        if not (self._repeated and isinstance(entry, PlanSet)):
            return None
        query = "SELECT list, id, at, body FROM changes WHERE id = ?"
        if row := self._db.execute(query, (self._repeated,)).fetchone():
            before = decoded(*row[1:])
            if isinstance(before, PlanSet) and continues(before.steps, entry.steps):
                return bytes(row[0])
        self._repeated = None
        return None

    def _list_of_lead(self, speaker: TranscriptInfo, at: float) -> bytes | None:
        row = self._db.execute(
            """SELECT c.list FROM transcripts t JOIN changes c ON c.transcript = t.id
            JOIN lists l ON l.key = c.list AND l.restorable
            WHERE session = ? AND NOT is_subagent ORDER BY at > ?, abs(at - ?) LIMIT 1""",
            (_session(speaker), at, at),
        ).fetchone()
        return bytes(row[0]) if row else None

    def _unsettle(self, key: bytes, first: float, last: float) -> None:
        self._db.execute(
            "UPDATE lists SET unsettled_since = min(ifnull(unsettled_since, :first), :first),"
            " updated = max(updated, :last), revision = revision + 1 WHERE key = :key",
            {"first": first, "last": last, "key": key},
        )


def _session(speaker: TranscriptInfo) -> str:
    return stored_key(f"{speaker.kind}:{speaker.session}")


def _encoded_name(text: str) -> bytes:
    """As `os.fsencode`, but an id from inside a transcript can hold half an emoji."""
    try:
        return os.fsencode(text)
    except UnicodeEncodeError:
        return text.encode(errors="backslashreplace")
