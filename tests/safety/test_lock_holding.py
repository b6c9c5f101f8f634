"""The agent's TaskCreate fails after about 2.5 s without a lock, so we hold none for over 1 s."""

import os
import time

import pytest

from taskpanel import TaskList
from taskpanel.history.archive import History
from taskpanel.ledger.batch import reset_list
from taskpanel.ledger.writer import MAX_NEW_EDGES, LedgerWriter
from taskpanel.tasks.markdown import MAX_ITEMS
from tests.support.archives import in_history, saver
from tests.support.ledgers import on_disk, put

pytestmark = pytest.mark.soak
TASKS = 10_000


@pytest.fixture
def holds(monkeypatch):
    """How long each lock's folder existed."""
    taken, seconds, mkdir, rmdir = {}, [], os.mkdir, os.rmdir

    def take(path, *rest):
        taken[path] = time.monotonic()
        mkdir(path, *rest)

    def give_back(path):
        rmdir(path)
        seconds.append(time.monotonic() - taken[path])

    monkeypatch.setattr(os, "mkdir", take)
    monkeypatch.setattr(os, "rmdir", give_back)
    return seconds


def test_a_reset_of_10000_tasks_holds_no_lock_for_more_than_a_second(folder, holds):
    for task_id in range(1, TASKS + 1):
        put(folder, task_id, "completed")
    history, began = History(), time.monotonic()
    assert reset_list(folder, saver(history, folder))
    print(f"\nreset in {time.monotonic() - began:.1f} s; longest lock {max(holds):.3f} s")
    assert (len(holds), len(in_history(history)), on_disk(folder)) == (TASKS + 1, TASKS, {})
    assert max(holds) < 1


def test_the_largest_write_to_a_chain_of_10000_holds_no_lock_for_more_than_a_second(folder, holds):
    ids = [put(folder, n, blockedBy=[str(n - 1)]).stem for n in range(1, TASKS + 1)]
    LedgerWriter(folder).create("Last", blocked_by=ids[-MAX_NEW_EDGES:])
    print(f"\ncreate with {MAX_NEW_EDGES} blockers; longest lock {max(holds):.3f} s")
    assert max(holds) < 1


def test_the_largest_import_to_a_list_of_10000_holds_no_lock_for_more_than_a_second(folder, holds):
    for task_id in range(1, TASKS + 1):
        put(folder, task_id)
    made = TaskList(folder=folder).import_checklist("a\n" * MAX_ITEMS, chain=True)
    print(f"\nimport of {len(made)} tasks; longest lock {max(holds):.3f} s")
    assert max(holds) < 1
