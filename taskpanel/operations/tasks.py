"""Changes to the tasks of one ledger."""

import time
from contextlib import suppress
from typing import TYPE_CHECKING

from taskpanel.agents.model import KnownList, ListRef
from taskpanel.history.archive import History
from taskpanel.history.model import HistoryError, Observation
from taskpanel.operations.origins import origin_of
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.source import Sighting

if TYPE_CHECKING:
    from taskpanel.ledger.writer import LedgerWriter


def writer_for(ref: ListRef) -> "LedgerWriter":
    # filelock loads here, at the first write, and not at start-up.
    from taskpanel.ledger.writer import LedgerWriter

    return LedgerWriter(ref.path)


def delete_task(ref: ListRef, task_id: str, history: History | None) -> PlainTask:
    """Delete a task, saving it first unless history is turned off."""
    began = time.time()

    def save(sightings: list[Sighting]) -> None:
        if history:
            history.save(origin_of(KnownList(ref), restorable=True), sightings, began)

    task = writer_for(ref).delete(task_id, save)
    if history:
        # The task is safe by now. This only notes that it went, in case no panel is watching.
        with suppress(HistoryError):
            look = Observation(began, time.time(), gone=[Sighting(task, began, began)])
            history.record(origin_of(KnownList(ref), restorable=True), [look])
    return task
