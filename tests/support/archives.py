"""History, fed and read as a panel would."""

import multiprocessing
import os
import time
from functools import partial

from taskpanel.history import importing
from taskpanel.history.archive import History
from taskpanel.history.model import Observation, Origin
from taskpanel.ledger.reader import LedgerReader
from taskpanel.settings.model import Settings
from tests.support.observations import everything


def origin(folder):
    return Origin(folder.name, folder)


def saver(history, folder):
    """The `save` argument of a reset or a delete that is about to begin."""
    return partial(history.save, origin(folder), read_since=time.time())


def record_whole_list(history, folder):
    began = time.time()
    seen = LedgerReader(folder).read_all().seen
    history.record(origin(folder), [Observation(began, time.time(), seen, whole=True)])


def in_history(history):
    """Each task's record by id, from the newest run that has it."""
    runs = reversed(history.runs())
    return {each.task.id: each.task.to_dict() for run in runs for each in history.tasks(run.id)}


def assert_readers_agree(monkeypatch, folder):
    """Other processes import from this home's transcripts just what this one does."""
    monkeypatch.setattr(importing, "PARALLEL_BYTES", 0)
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    alone, shared = History(folder / "alone"), History(folder / "shared")
    assert importing.catch_up(alone, Settings())
    # This takes away only the reader of this process.
    monkeypatch.setattr(importing, "BatchReader", lambda *_: None)
    assert importing.catch_up(shared, Settings(), may_use_all_cores=True)
    assert everything(shared) == everything(alone) != []
    assert not multiprocessing.active_children()
