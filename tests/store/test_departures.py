import pytest

from tests.support.engine_rig import Rig, reset_as_the_agent
from tests.support.ledgers import on_disk, put


@pytest.fixture
def rig(folder, recording):
    for task_id, status in enumerate(["completed", "in_progress", "pending"], start=1):
        put(folder, task_id, status)
    rig = Rig(folder, recording)
    rig.advance(1)
    return rig


def test_unfinished_tasks_that_vanish_together_are_reported_until_restored(rig, history):
    files = on_disk(rig.folder)
    for task_id in (1, 2, 3):
        rig.remove(task_id)
        rig.advance(0.1)
    rig.advance(60)
    departure = rig.snapshot.departure
    assert (departure.kind, departure.ids) == ("lost", {"2", "3"})
    (run,) = history.runs()
    assert run.outcome == "unfinished"
    history.restore(run.id)
    rig.advance(5)
    assert on_disk(rig.folder) == files
    assert rig.snapshot.departure is None


def test_the_notice_of_a_loss_outlasts_the_next_task(rig):
    rig.remove(1, 2, 3)
    rig.advance(1)
    rig.put(4)
    assert rig.snapshot.departure.kind == "lost"


def test_a_list_being_wiped_never_looks_complete(rig):
    for task_id in (3, 2, 1):
        rig.remove(task_id)
        rig.advance(0.1)
    rig.advance(1)
    assert not any(each.complete for each in rig.published)
    assert {each.departure.kind for each in rig.published if each.departure} == {"lost"}


def test_one_deleted_task_is_no_loss(rig):
    rig.remove(3)
    rig.advance(1)
    assert (rig.snapshot.total, rig.snapshot.departure) == (2, None)


def test_an_editor_that_saves_by_delete_and_create_loses_nothing(folder):
    put(folder, 1)
    rig = Rig(folder)
    rig.remove(1)
    rig.advance(0.1)
    rig.put(1, subject="Edited")
    rig.advance(1)
    assert not any(each.departure for each in rig.published)


def test_a_list_finished_by_deleting_its_last_open_task_is_reported_as_finished(rig):
    rig.put(2, "completed")
    rig.remove(3)
    rig.advance(1)
    assert rig.snapshot.complete
    rig.remove(1, 2)
    assert (rig.snapshot.departure.kind, rig.snapshot.departure.count) == ("finished", 2)


def test_tasks_completed_and_reset_before_we_could_read_them_are_not_called_lost(rig):
    for task_id in (2, 3):
        rig.watcher.changed(put(rig.folder, task_id, "completed").name, True)
    for name in reset_as_the_agent(rig.folder):
        rig.watcher.changed(name, False)
    rig.advance(1)
    assert (rig.snapshot.departure.kind, rig.snapshot.departure.count) == ("unseen", 3)


def test_a_reset_of_tasks_that_nobody_completed_is_a_loss(rig):
    for name in reset_as_the_agent(rig.folder):
        rig.watcher.changed(name, False)
    rig.advance(1)
    assert rig.snapshot.departure.kind == "lost"
