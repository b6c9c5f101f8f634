"""How tasks ended that were gone by the next look."""

import json
import os
from collections.abc import Collection, Iterator
from contextlib import suppress

from taskpanel.agents.registry import installed_providers
from taskpanel.clock import Clock
from taskpanel.history import database
from taskpanel.history.changes import Change, Told, is_usable
from taskpanel.history.model import HistoryError
from taskpanel.history.replay import replay
from taskpanel.history.rows import FINISHED, state_of, status_of
from taskpanel.settings.model import Settings
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.reading import task_from
from taskpanel.tasks.source import ListRef

# A file's time can lag the clock by a tick.
_TICK = 0.05

_Ending = tuple[PlainTask, float, bool]


def last_statuses(
    ref: ListRef, task_ids: Collection[str], since: float, settings: Settings
) -> dict[str, str]:
    """ "completed", "deleted" or another tool's word, for each task that provably ended so.

    `since` is the wall time at which the tasks were last known to be there. An agent writes its
    transcript a moment after its list, so a caller that has just seen them go should ask again.
    """
    wanted, found = set(task_ids), dict[str, str]()
    for endings in (_in_history, _in_transcripts):
        for task, at, is_deleted in endings(ref, since - _TICK, settings) if wanted else ():
            is_finished = status_of(task) in FINISHED
            if task.id in wanted and at >= since - _TICK:
                # The first to have the id since then is the one that was seen.
                found.setdefault(
                    task.id, state_of(task)[0] if is_finished else "deleted" * is_deleted
                )
        found = {key: status for key, status in found.items() if status}
        wanted -= found.keys()
    return found


def _in_history(ref: ListRef, since: float, settings: Settings) -> list[_Ending]:
    if not settings.no_history:
        with suppress(HistoryError), database.reading(database.default_path()) as db:
            found = db.execute(
                "SELECT record, max(version, is_deleted * ifnull(gone, 0)), is_deleted,"
                " status IN (?, ?) FROM runs r JOIN tasks t ON t.run = r.id"
                " WHERE key = ? AND ifnull(gone, 1e99) >= ? ORDER BY first_seen, r.id",
                (*FINISHED, os.fsencode(ref.key), since),
            )
            return [
                (task_from(json.loads(record)), at if is_finished else max(at, since), is_deleted)
                for record, at, is_deleted, is_finished in found
            ]
    return []


def _in_transcripts(ref: ListRef, since: float, settings: Settings) -> list[_Ending]:
    changes = {each.entry.id: each for each in _told_of(ref, since, settings)}
    runs = replay(sorted(changes.values(), key=lambda each: each.entry.at))
    ends = [run.changes[0].entry.at for run in runs[1:]]
    return [
        (life.task, life.last if life.is_finished else life.gone or end, life.is_deleted)
        for run, end in zip(runs, [*ends, float("inf")], strict=False)
        for life in run.lives.values()
    ]


def _told_of(ref: ListRef, since: float, settings: Settings) -> Iterator[Change]:
    key = ref.key
    for provider in installed_providers(settings, Clock()):
        for transcript in provider.transcripts():
            for passage in provider.events(transcript, None) if transcript.updated >= since else ():
                if passage.info.list.key == key:
                    for entry in passage.events:
                        if isinstance(entry, Told) and is_usable(entry):
                            yield Change(entry)
