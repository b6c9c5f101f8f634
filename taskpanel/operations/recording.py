"""Tells history of our own writes, since no transcript does and no panel may be open."""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from taskpanel.history.model import HistoryError, Observation, Origin
from taskpanel.ledger.names import may_hold_task
from taskpanel.ledger.reader import LedgerReader
from taskpanel.operations.edit import Edit
from taskpanel.tasks.source import Sighting

if TYPE_CHECKING:
    from taskpanel.history.archive import History


def record_edit(history: "History", origin: Origin, edit: Edit, is_undo: bool) -> None:
    """The edit has been made, so a history that fails is no reason to say that it was not."""
    with suppress(HistoryError):
        if looks := _looks(edit, history.subjects_present(edit.ref.key), is_undo):
            history.record(origin, looks)


def _looks(edit: Edit, known: Mapping[str, str], is_undo: bool) -> list[Observation]:
    """`known` has the subject of each task that history takes to be in the list."""
    began, reader, before, after = time.time(), LedgerReader(edit.ref.path), edit.before, edit.after
    on_disk = frozenset(name[:-5] for name in reader.names() if may_hold_task(name))
    if reader.problems:
        return []
    moved = {key for key in after if key not in before or before[key].status != after[key].status}
    # A list enters history once work on it begins.
    is_followed = bool(known.keys() & on_disk or moved & before.keys())
    # Ids that other tasks have taken mean that it was begun again, so all of it is news.
    is_whole = any(
        key not in before or before[key].subject != known[key] for key in known.keys() & after
    )
    wanted = on_disk if is_whole else after.keys() | (on_disk - known.keys())
    seen = [
        each._replace(since=each.written) if each.task.id in moved else each
        for each in reader.read(f"{key}.json" for key in wanted if is_followed).seen
    ]
    deleted = [Sighting(before[key], began, began) for key in before.keys() - after.keys()]
    look = Observation(began, time.time(), on_disk=on_disk)
    looks = [
        look._replace(gone=deleted, is_own_delete=True, is_undo=is_undo),
        look._replace(seen=seen, whole=is_whole and not reader.problems),
    ]
    return [each for each in looks if each.seen or each.gone]
