import os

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


def write_and_reset_unread(rig):
    for task_id in (2, 3):
        rig.watcher.changed(put(rig.folder, task_id, "completed").name, True)
    for name in reset_as_the_agent(rig.folder):
        rig.watcher.changed(name, False)


@pytest.mark.parametrize(
    ("evidence", "kind", "count"),
    [
        ({}, "unseen", 3),
        ({"2": "completed"}, "unseen", 3),
        ({"2": "completed", "3": "in_progress"}, "unseen", 3),
        ({"2": "completed", "3": "deleted"}, "lost", 1),
        ({"2": "completed", "3": "completed"}, "finished", 3),
    ],
)
def test_tasks_that_went_before_we_could_read_them_end_as_the_evidence_says(
    rig, evidence, kind, count
):
    rig.evidence = evidence
    write_and_reset_unread(rig)
    rig.advance(2)
    assert (rig.snapshot.departure.kind, rig.snapshot.departure.count) == (kind, count)
    assert sum(each.complete for each in rig.published) == (kind == "finished")
    assert rig.snapshot.total == 0


def test_a_transcript_that_lags_is_asked_again(rig):
    write_and_reset_unread(rig)
    rig.advance(0.5)
    assert rig.snapshot.departure is None
    rig.evidence = {"2": "completed", "3": "completed"}
    rig.advance(1)
    assert rig.snapshot.departure.kind == "finished"


def test_a_list_being_reset_is_never_shown_partly_emptied(rig):
    for task_id in (2, 3):
        rig.put(task_id, "completed")
        rig.advance(0.1)
    for task_id in (1, 2, 3):
        rig.remove(task_id)
        rig.advance(0.1)
    assert {each.total for each in rig.published} == {3, 0}


def test_one_task_deleted_from_a_complete_list_does_go(rig):
    for task_id in (2, 3):
        rig.put(task_id, "completed")
        rig.advance(0.1)
    rig.remove(1)
    rig.advance(1)
    assert list(rig.statuses) == ["2", "3"]


def test_a_step_of_the_clock_does_not_stretch_a_task(rig):
    os.utime(put(rig.folder, 3, "in_progress"), (rig.clock.wall(),) * 2)
    rig.notify("3.json")
    rig.advance(1)
    rig.clock.epoch += 3600
    rig.advance(2)
    os.utime(put(rig.folder, 3, "completed"), (rig.clock.wall(),) * 2)
    rig.notify("3.json")
    assert rig.snapshot.table.get("3").took == pytest.approx(3, abs=0.01)


def test_a_reset_of_tasks_that_nobody_completed_is_a_loss(rig):
    for name in reset_as_the_agent(rig.folder):
        rig.watcher.changed(name, False)
    rig.advance(1)
    assert rig.snapshot.departure.kind == "lost"
