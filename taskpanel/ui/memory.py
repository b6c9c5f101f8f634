"""What the panel remembers of one list, so that nothing said of it carries over to another."""

from collections.abc import Iterable

from taskpanel.operations.edit import Edit
from taskpanel.store.snapshot import Departure, ListSnapshot


class ListMemory:
    def __init__(self) -> None:
        self.last_edit: Edit | None = None
        self.dismissed_loss: Departure | None = None
        self.checked_loss: Departure | None = None
        """The last of which history was asked whether it was a deliberate delete."""
        self.has_dismissed_left_behind = False
        # Tasks that the user deleted are no loss to warn of. Each has whether it was seen to go.
        self._deleted_here: dict[str, bool] = {}

    def expect_to_go(self, ids: Iterable[str]) -> None:
        self._deleted_here |= dict.fromkeys(ids, False)

    def expect_to_stay(self, ids: Iterable[str]) -> None:
        for task_id in ids:
            self._deleted_here.pop(task_id, None)

    def take(self, snapshot: ListSnapshot) -> None:
        if not snapshot.loaded:
            return
        loss = snapshot.departure
        if loss and loss.ids and loss.ids <= self._deleted_here.keys():
            self.dismissed_loss = loss
        for task_id, has_gone in list(self._deleted_here.items()):
            if snapshot.table.get(task_id) is None:
                self._deleted_here[task_id] = True
            elif has_gone:
                del self._deleted_here[task_id]
