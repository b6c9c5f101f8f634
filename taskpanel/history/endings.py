"""Finds the final status of tasks whose files were removed before a panel could read it."""

from collections.abc import Collection
from contextlib import suppress
from math import inf

from taskpanel.agents.registry import installed_vendors
from taskpanel.clock import Clock
from taskpanel.errors import Unreadable
from taskpanel.history import database, tables
from taskpanel.history.facts import Fact, imported_from
from taskpanel.history.fold import TICK_SECONDS, fold
from taskpanel.history.model import HistoryError, Origin
from taskpanel.history.runs import is_finished
from taskpanel.settings.model import Settings
from taskpanel.tasks.source import ListRef


def last_statuses(
    ref: ListRef, task_ids: Collection[str], since: float, settings: Settings
) -> dict[str, str]:
    """Maps each task id whose ending is recorded to "completed", "deleted" or another status.

    `since` is the wall time at which the tasks were last known to be there. An agent writes its
    transcript a moment after its list, so a caller that has just seen them go should ask again.
    This writes nothing to history.
    """
    since -= TICK_SECONDS
    origin = Origin(ref.name, ref.path, ref.is_writable, ref.key)
    facts = _in_transcripts(origin, since, settings)
    # What was imported is read afresh, so only what was observed is taken from history.
    observed = (f for f in _in_history(ref, settings) if f.transcript is None)
    statuses: dict[str, str | None] = {}
    for run in sorted(fold([*facts, *observed], origin), key=lambda run: run.first_seen):
        for each in run.tasks:
            status = None
            if is_finished(each.task):
                status, ended = each.task.other_status or each.task.status, each.changed
            else:
                status = "deleted" if each.removal in ("deleted", "undone") else None
                ended = each.gone or inf
            if each.task.id in task_ids and ended >= since:
                # The first task to have the id since then is the one that was seen.
                statuses.setdefault(each.task.id, status)
    return {task_id: status for task_id, status in statuses.items() if status}


def _in_history(ref: ListRef, settings: Settings) -> list[Fact]:
    if not settings.no_history:
        with suppress(HistoryError), database.reading(database.default_path()) as db:
            return tables.load_facts(db, "f.list = ?", tables.list_id_of(db, ref.key))
    return []


def _in_transcripts(origin: Origin, since: float, settings: Settings) -> list[Fact]:
    found: dict[str, Fact] = {}
    for vendor in installed_vendors(settings, Clock()):
        for transcript in vendor.transcripts():
            with suppress(OSError, Unreadable):
                for batch in vendor.events(transcript, None) if transcript.updated >= since else ():
                    for event in batch.events if batch.info.list.key == origin.key else ():
                        for key, content in imported_from(event):
                            found[key] = Fact(content, event.at, event.at, origin, transcript=0)
    return list(found.values())
