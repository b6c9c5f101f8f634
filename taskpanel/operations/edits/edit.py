"""Records what one operation did to a list."""

from collections.abc import Mapping
from typing import NamedTuple

from taskpanel.ledger.edges import Edge, edges_in
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.source import ListRef


class Edit(NamedTuple):
    """The tasks before and after one operation, which is enough to undo it."""

    ref: ListRef
    ids: tuple[str, ...]
    """These are the tasks that the caller asked to change."""
    before: Mapping[str, PlainTask]
    """This has every task that was written or deleted, including those linked to `ids`."""
    after: Mapping[str, PlainTask]

    @property
    def tasks(self) -> list[PlainTask]:
        """The tasks of `ids` after the edit. A deleted task is given as it last was."""
        return [self.after.get(each) or self.before[each] for each in self.ids]

    @property
    def task(self) -> PlainTask:
        return self.tasks[0]

    @property
    def edges_added(self) -> list[Edge]:
        return _only_in(self.after, self.before)

    @property
    def edges_removed(self) -> list[Edge]:
        return _only_in(self.before, self.after)


def _only_in(these: Mapping[str, PlainTask], those: Mapping[str, PlainTask]) -> list[Edge]:
    shared = set(edges_in(those.values()))
    return [edge for edge in edges_in(these.values()) if edge not in shared]
