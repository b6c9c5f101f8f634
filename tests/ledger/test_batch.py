import os
import shutil

import pytest

from taskpanel.errors import Refused, TaskpanelError
from taskpanel.ledger import batch
from taskpanel.ledger.batch import create_all
from taskpanel.tasks.plain import PlainTask
from tests.support.ledgers import on_disk, put, record
from tests.support.locks import litter

DRAFTS = [PlainTask("(a)", "A", status="completed"), PlainTask("(b)", "B"), PlainTask("(c)", "C")]


@pytest.fixture
def before_each_rename(monkeypatch):
    def install(act):
        def replace(source, target, real=os.replace):
            if target.suffix == ".json":
                act(target.stem)
            real(source, target)

        monkeypatch.setattr(os, "replace", replace)

    return install


@pytest.mark.parametrize("fault", [OSError(28, "No space left on device"), KeyboardInterrupt()])
@pytest.mark.parametrize("failing", ["2", "3", "4"])
def test_a_failure_at_any_task_leaves_none(folder, before_each_rename, fault, failing):
    put(folder, 1)

    def fail(task_id):
        if task_id == failing:
            raise fault

    before_each_rename(fail)
    with pytest.raises((TaskpanelError, KeyboardInterrupt)):
        create_all(folder, DRAFTS, [])
    assert (on_disk(folder), litter(folder)) == ({"1": record(1)}, [])


def test_one_that_cannot_be_stored_stops_all(folder):
    with pytest.raises(Refused, match="larger than"):
        create_all(folder, [*DRAFTS, PlainTask("(d)", "D", "x" * 2**20)], [])
    assert not folder.exists()


def test_completed_tasks_come_last_so_the_list_never_looks_finished(folder, before_each_rename):
    order = []
    before_each_rename(order.append)
    assert [task.id for task in create_all(folder, DRAFTS, [])] == ["1", "2", "3"]
    assert order == ["2", "3", "1"]


@pytest.fixture
def between_locks(monkeypatch):
    """Each task gets a hold of its own, and the given call runs before each but the first."""

    def install(act):
        def wait_for_locks(*targets, real=batch.wait_for_locks):
            if (targets[0].parent / "2.json").exists() and targets[0].name == ".lock":
                act()
            return real(*targets)

        monkeypatch.setattr(batch, "LIST_LOCK_SECONDS", -1)
        monkeypatch.setattr(batch, "wait_for_locks", wait_for_locks)

    return install


def test_a_slow_disk_lets_others_create_in_between(folder, writer, between_locks):
    between_locks(lambda: writer.create("Theirs"))
    create_all(folder, DRAFTS, [])
    subjects = [task["subject"] for _, task in sorted(on_disk(folder).items())]
    assert subjects == ["A", "B", "C", "Theirs", "Theirs"]


def test_a_list_that_is_begun_again_meanwhile_is_not_written_over(folder, between_locks):
    between_locks(lambda: (shutil.rmtree(folder), put(folder, 1)))
    with pytest.raises(Refused, match="was replaced"):
        create_all(folder, DRAFTS, [])
    assert on_disk(folder) == {"1": record(1)}
