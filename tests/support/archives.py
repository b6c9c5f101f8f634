"""History, fed and read as a panel would."""

import time
from functools import partial

from taskpanel.history.model import Observation, Origin
from taskpanel.ledger.reader import LedgerReader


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
