"""What a person can do from the panel. Each call may block, so none runs on the UI thread."""

import time
from contextlib import suppress
from typing import TYPE_CHECKING

from taskpanel.agent.catalog import ListSummary, summarize_lists
from taskpanel.agent.places import Reached
from taskpanel.agents.model import ListRef
from taskpanel.errors import Refused
from taskpanel.history.archive import History
from taskpanel.history.model import HistoryError, Observation, RecordedTask, Run
from taskpanel.store.follower import Follower, View
from taskpanel.store.upkeep import origin_of
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.source import Restored, Sighting

if TYPE_CHECKING:
    from taskpanel.ledger.writer import LedgerWriter

RUNS_SHOWN = 200


def writer_for(ref: ListRef) -> "LedgerWriter":
    # filelock loads here, at the first write, and not at start-up.
    from taskpanel.ledger.writer import LedgerWriter

    return LedgerWriter(ref.path)


def delete_task(ref: ListRef, task_id: str, history: History | None) -> PlainTask:
    """Delete a task, saving it first unless history is turned off."""
    began = time.time()

    def save(sightings: list[Sighting]) -> None:
        if history:
            history.save(origin_of(ref, restorable=True), sightings, began)

    task = writer_for(ref).delete(task_id, save)
    if history:
        # The task is safe by now. This only notes that it went, in case no panel is watching.
        with suppress(HistoryError):
            look = Observation(began, time.time(), gone=[Sighting(task, began, began)])
            history.record(origin_of(ref, restorable=True), [look])
    return task


class Actions:
    def __init__(self, follower: Follower, *, read_only: bool) -> None:
        self.read_only = read_only
        self._follower = follower

    def place_to_edit(self, view: View) -> ListRef:
        """The list on show. Raises Refused, with the reason, if it must not be written."""
        ref = view.choice.ref
        if self.read_only or ref is None or not view.snapshot.writable:
            raise Refused("This list is read-only" if ref else "There is no list yet")
        if view.choice.reached in (Reached.GUESS, Reached.RECENT) or view.choice.is_near_miss:
            raise Refused("This list is a guess: pick it with l to edit it")
        return ref

    def delete(self, ref: ListRef, task_id: str) -> PlainTask:
        return delete_task(ref, task_id, self._follower.history)

    def lists(self) -> list[ListSummary]:
        return summarize_lists(self._follower.request.config)

    def runs(self, view: View) -> tuple[list[Run], int]:
        """Past runs, and where to start: at the shown list's loss, or else at its newest."""
        runs, ref = self._history().runs(RUNS_SHOWN), view.choice.ref
        path = origin_of(ref, restorable=True).path if ref else None
        own = [at for at, run in enumerate(runs) if run.origin.path == path]
        if view.snapshot.departure and view.snapshot.departure.kind == "lost":
            own.sort(key=lambda at: runs[at].outcome != "unfinished")
        return runs, own[0] if own else 0

    def tasks_of(self, run: Run) -> list[RecordedTask]:
        return self._history().tasks(run.id)

    def restore(self, run: Run) -> Restored:
        if self.read_only:
            raise Refused("This panel is read-only")
        return self._history().restore(run.id)

    def _history(self) -> History:
        if self._follower.history is None:
            raise Refused("History is off (--no-history)")
        return self._follower.history
