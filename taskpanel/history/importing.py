"""Catches history up with every provider's transcripts.

Reading is done with no lock held, and writing in short transactions, each of which leaves history
whole. So an import can be stopped or killed at any point, and the next goes on from there.
"""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import groupby
from typing import NamedTuple

from taskpanel.agents.events import Cursor, Transcript
from taskpanel.agents.provider import Provider
from taskpanel.agents.registry import installed_providers
from taskpanel.errors import Unreadable
from taskpanel.history import database
from taskpanel.history.archive import History
from taskpanel.history.digests import Digest, digest
from taskpanel.history.intake import Intake, stored_key
from taskpanel.history.retention import forgotten_until
from taskpanel.history.settling import Settling, unsettled
from taskpanel.settings.model import Settings

Progress = Callable[[int, int], None]
Journals = Iterator[Iterator[Digest]]

# Less is read before other processes could start.
SHARED_FROM_BYTES = 128 * 2**20
_ENTRIES_AT_ONCE = 3000
_BYTES_AT_ONCE = 64 * 2**20
_LISTS_AT_ONCE = 100
_TRANSACTION_SECONDS = 0.1
# SQLite keeps no queue: a writer that waits for the lock must find it free when it next tries.
_PAUSE_SECONDS = 0.03


class _Unread(NamedTuple):
    provider: Provider
    transcript: Transcript
    cursor: Cursor | None
    size: int


def catch_up(
    history: History,
    settings: Settings,
    progress: Progress | None = None,
    should_stop: Callable[[], bool] | None = None,
    *,
    may_use_all_cores: bool = False,
) -> bool:
    """False if it stopped early. `progress` is given the bytes read, and the bytes to read.

    Raises HistoryError. With nothing new it writes nothing, and so creates no history.
    """
    if settings.no_history or not settings.import_history:
        return True
    should_stop = should_stop or (lambda: False)
    unread, floor = _unread(history, installed_providers(settings, history.clock))
    with _journals(unread, floor, may_use_all_cores) as journals:
        for batch in _batches(
            unread, journals, progress or (lambda done, total: None), should_stop
        ):
            _store(history, batch)
    if should_stop() or not _settle(history, should_stop):
        return False
    if unread:
        with database.writing(history.path) as db:
            history.prune(db)
    return True


def _unread(history: History, providers: list[Provider]) -> tuple[list[_Unread], float]:
    """With the moment up to which nothing is imported."""
    with database.reading(history.path) as db:
        floor = forgotten_until(db)
        query = "SELECT key, stamp, cursor, consumed FROM transcripts"
        known = {row[0]: row for row in db.execute(query)}
    if floor > (now := history.clock.wall()):
        # History was cleared while the clock ran ahead.
        with database.writing(history.path) as db:
            db.execute("UPDATE forgotten SET until = min(until, ?)", (floor := now,))
    unread, met = [], set()
    for provider in providers:
        for transcript in provider.transcripts():
            key = stored_key(transcript.key)
            _, stamp, cursor, consumed = known.get(key) or (key, None, "null", 0)
            if (
                stamp != stored_key(transcript.stamp)
                and transcript.updated > floor
                and key not in met
            ):
                size = max(transcript.size - consumed, 0)
                unread.append(_Unread(provider, transcript, json.loads(cursor), size))
            met.add(key)
    return unread, floor


def _journals(
    unread: list[_Unread], floor: float, may_share: bool
) -> AbstractContextManager[Journals]:
    is_long = sum(each.size for each in unread) >= SHARED_FROM_BYTES
    if may_share and is_long and (os.cpu_count() or 1) > 1:
        from taskpanel.history.readers import journals_of

        jobs = [
            (e.transcript.key.partition(":")[0], e.provider.home, e.transcript, e.cursor)
            for e in unread
        ]
        return journals_of(jobs, floor)
    return nullcontext(_journal(each, floor) for each in unread)


def _journal(each: _Unread, floor: float) -> Iterator[Digest]:
    passages = each.provider.events(each.transcript, each.cursor)
    return (digest(passage, floor) for passage in passages)


def _batches(
    unread: list[_Unread], journals: Journals, progress: Progress, should_stop: Callable[[], bool]
) -> Iterator[list[tuple[Transcript, Digest | None]]]:
    """None follows a transcript's last passage."""
    batch: list[tuple[Transcript, Digest | None]] = []
    total, done, stored, weight = sum(each.size for each in unread), 0, 0, 0
    for transcript, passage, done in _passages(unread, journals):
        batch.append((transcript, passage))
        weight += 10 + len(passage.told) if passage else 10
        progress(done, total)
        if should_stop():
            break
        if weight >= _ENTRIES_AT_ONCE or done - stored >= _BYTES_AT_ONCE:
            yield batch
            batch, stored, weight = [], done, 0
    if batch:
        yield batch


def _passages(
    unread: list[_Unread], journals: Journals
) -> Iterator[tuple[Transcript, Digest | None, int]]:
    """Each with the bytes read so far."""
    before = 0
    for (_, transcript, _, size), journal in zip(unread, journals, strict=True):
        read = 0
        # An unreadable transcript is not marked as read, so the next import tries it again.
        with suppress(Unreadable):
            for passage in journal:
                read += passage.consumed
                yield transcript, passage, before + min(read, size)
            yield transcript, None, before + size
        before += size


def _store(history: History, batch: list[tuple[Transcript, Digest | None]]) -> None:
    with database.writing(history.path) as db:
        for transcript, pairs in groupby(batch, key=lambda pair: pair[0]):
            intake = Intake(db, transcript)
            for _, passage in pairs:
                intake.take(passage) if passage else intake.finish()


def _settle(history: History, should_stop: Callable[[], bool]) -> bool:
    with database.reading(history.path) as db:
        keys = unsettled(db)
    for start in range(0, len(keys), _LISTS_AT_ONCE):
        with database.reading(history.path) as db:
            waiting = [Settling(db, key) for key in keys[start : start + _LISTS_AT_ONCE]]
        with database.explaining(history.path):
            for each in waiting:
                each.prepare()
        while waiting:
            if should_stop():
                return False
            with database.writing(history.path) as db:
                deadline = history.clock.now() + _TRANSACTION_SECONDS
                while waiting:
                    if waiting[0].step(db):
                        waiting.pop(0)
                    if history.clock.now() >= deadline:
                        break
            if waiting:
                time.sleep(_PAUSE_SECONDS)
    return True
