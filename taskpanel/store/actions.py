"""What a person can do from the panel. Each call may block, so none runs on the UI thread."""

from taskpanel.agents.choice import Reached
from taskpanel.agents.model import ListRef
from taskpanel.agents.summaries import ListSummary, Summaries
from taskpanel.errors import Refused
from taskpanel.history.archive import History
from taskpanel.history.model import RecordedTask, Run
from taskpanel.operations.origins import origin_of
from taskpanel.operations.tasks import delete_task
from taskpanel.store.follower import Follower
from taskpanel.store.view import View
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.source import Restored

RUNS_SHOWN = 200


class Actions:
    def __init__(self, follower: Follower, *, read_only: bool) -> None:
        self.read_only = read_only
        self._follower = follower
        self._summaries = Summaries(follower.settings, follower.clock)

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
        return self._summaries.read()

    def runs(self, view: View) -> tuple[list[Run], int]:
        """Past runs, and where to start: at the shown list's loss, or else at its newest."""
        runs, known = self._history().runs(RUNS_SHOWN), view.choice.list
        path = origin_of(known, restorable=True).path if known else None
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
