import json
import os

import pytest

from taskpanel.store.reset import ListPolicy, ResetPolicy
from taskpanel.store.view import Phase
from taskpanel.tasks.source import ListRef
from tests.support.agent_files import append, todo, todo_line
from tests.support.engine_rig import Rig, reset_as_the_agent
from tests.support.ledgers import on_disk, put, record


@pytest.fixture
def rig(folder, resetting):
    """A panel whose list of two has been complete for 0.1 s."""
    put(folder, 1, "completed")
    put(folder, 2, "in_progress")
    rig = Rig(folder, resetting)
    rig.advance(1)
    rig.put(2, "completed")
    rig.advance(0.1)
    return rig


def assert_reset_after(rig, seconds):
    files = on_disk(rig.folder)
    assert files
    rig.advance(seconds - 0.01)
    assert on_disk(rig.folder) == files
    rig.advance(0.02)
    assert on_disk(rig.folder) == {}


def begin_reset_and_pause(rig):
    rig.advance(1)
    rig.runs_jobs = False
    rig.advance(4)
    assert rig.phase is Phase.CLEARING
    rig.runs_jobs = True


def test_the_list_is_saved_and_reset_5_s_after_the_last_completion(rig, history):
    assert (rig.phase, rig.snapshot.reset.deadline) == (Phase.COUNTING, 6)
    assert_reset_after(rig, 4.9)
    assert (rig.folder / ".highwatermark").read_text() == "2"
    assert [(run.done, run.total) for run in history.runs()] == [(2, 2)]


def test_the_panel_goes_straight_back_to_waiting_and_says_what_was_finished(rig):
    rig.advance(4.91)
    departure = rig.snapshot.departure
    assert (departure.kind, departure.count, departure.last_subject) == ("finished", 2, "Task 2")
    assert (rig.snapshot.total, rig.phase) == (0, Phase.IDLE)
    rig.advance(1)
    rig.put(3)
    assert rig.snapshot.departure is None


def test_the_countdown_does_not_come_back_while_the_files_go(rig):
    begin_reset_and_pause(rig)
    work, job = rig.jobs.pop()
    job.set_result(work())
    for name in ("1.json", "2.json"):
        rig.watcher.changed(name, False)
        rig.advance(0.06)
        assert rig.phase is (Phase.CLEARING if rig.snapshot.total else Phase.IDLE)


@pytest.mark.parametrize("task_id", [3, 1], ids=["new", "reopened"])
def test_an_open_task_cancels_it_and_the_next_completion_counts_anew(rig, task_id):
    rig.advance(4.8)
    rig.put(task_id)
    assert rig.phase is Phase.IDLE
    rig.advance(60)
    rig.put(task_id, "completed")
    assert_reset_after(rig, 5)


def test_a_task_reopened_and_closed_between_two_looks_starts_the_count_again(rig):
    rig.advance(3)
    put(rig.folder, 1)
    rig.put(1, "completed")
    assert_reset_after(rig, 5)


@pytest.mark.parametrize("task_id", [3, 1], ids=["new", "reopened"])
def test_an_open_task_that_the_watcher_missed_is_not_deleted(rig, task_id):
    rig.advance(4.5)
    put(rig.folder, task_id)
    files = on_disk(rig.folder)
    rig.advance(20)
    assert on_disk(rig.folder) == files
    assert (rig.statuses[str(task_id)], rig.phase) == ("pending", Phase.IDLE)


def test_a_completed_task_that_the_watcher_missed_still_gets_its_5_s(rig):
    rig.advance(4.5)
    put(rig.folder, 3, "completed")
    rig.advance(5)
    assert len(on_disk(rig.folder)) == rig.snapshot.total == 3
    rig.advance(5)
    assert on_disk(rig.folder) == {}


def test_an_unreadable_file_holds_it_and_is_named(rig):
    rig.write("3.json", "{")
    rig.advance(60)
    assert rig.phase is Phase.HELD
    assert "3.json" in rig.snapshot.reset.reason
    rig.remove(3)
    assert_reset_after(rig, 5)


def test_a_file_in_mid_write_delays_it_with_no_flicker(rig):
    rig.advance(4.8)
    rig.write("1.json", "")
    rig.advance(0.5)
    rig.write("1.json", json.dumps(record(1, "completed")))
    assert Phase.HELD not in {each.reset.phase for each in rig.published}
    assert_reset_after(rig, 5)


def test_an_unfinished_placeholder_holds_it(rig):
    rig.put(3, "in_progress", metadata={"_internal": True})
    rig.advance(60)
    assert (rig.phase, rig.snapshot.total) == (Phase.HELD, 2)
    assert "placeholder" in rig.snapshot.reset.reason
    rig.put(3, "completed", metadata={"_internal": True})
    assert_reset_after(rig, 5)


def test_a_kept_list_stays_until_it_is_let_go(rig):
    rig.toggle_keep()
    rig.advance(600)
    assert rig.phase is Phase.KEPT
    rig.toggle_keep()
    assert_reset_after(rig, 5)


def test_keeping_ends_when_work_goes_on(rig):
    rig.toggle_keep()
    rig.put(3)
    rig.advance(1)
    rig.put(3, "completed")
    assert_reset_after(rig, 5)


def test_keep_pressed_as_the_reset_begins_still_keeps(rig):
    begin_reset_and_pause(rig)
    rig.toggle_keep()
    rig.advance(60)
    assert (len(on_disk(rig.folder)), rig.phase) == (2, Phase.KEPT)


@pytest.mark.parametrize("lock", [".lock.lock", "1.json.lock"])
def test_a_busy_lock_means_trying_again_under_one_steady_notice(rig, lock):
    (rig.folder / lock).mkdir()
    rig.advance(5)
    held = rig.snapshot
    assert "lock is busy" in held.reset.reason
    rig.advance(3)
    assert rig.snapshot is held
    (rig.folder / lock).rmdir()
    assert_reset_after(rig, 0.9)


def test_a_write_during_a_failed_attempt_earns_the_full_5_s(rig):
    (rig.folder / ".lock.lock").mkdir()
    begin_reset_and_pause(rig)
    work, job = rig.jobs.pop()
    with pytest.raises(Exception, match="held by") as busy:
        work()
    (rig.folder / ".lock.lock").rmdir()
    rig.put(3, "completed")
    job.set_exception(busy.value)
    rig.step()
    assert_reset_after(rig, 5)


@pytest.mark.parametrize("lock", [".lock.lock", "1.json.lock"])
def test_a_lock_left_an_hour_ago_does_not_stop_it(rig, lock):
    (rig.folder / lock).mkdir()
    os.utime(rig.folder / lock, (rig.clock.wall() - 3600,) * 2)
    assert_reset_after(rig, 4.9)


def test_while_history_fails_nothing_is_deleted_and_the_live_view_goes_on(rig, history):
    history.path.write_bytes(b"not a database" * 100)
    rig.advance(30)
    assert len(on_disk(rig.folder)) == 2
    assert rig.phase is Phase.HELD
    assert "corrupt" in rig.snapshot.reset.reason
    assert "corrupt" in rig.snapshot.history_error
    rig.put(3, "completed")
    assert rig.snapshot.total == 3
    history.path.unlink()
    assert_reset_after(rig, 5)
    rig.advance(6)
    assert rig.snapshot.history_error is None
    assert [(run.outcome, run.total) for run in history.runs()] == [("completed", 3)]


def test_a_history_that_does_not_answer_never_delays_the_view(rig):
    rig.runs_jobs = False
    rig.advance(10)
    rig.put(3)
    assert rig.statuses["3"] == "pending"
    rig.runs_jobs = True
    rig.advance(20)
    assert len(on_disk(rig.folder)) == 3


def test_the_agent_resetting_at_the_same_instant_is_no_error(rig, history):
    begin_reset_and_pause(rig)
    for name in reset_as_the_agent(rig.folder):
        rig.watcher.changed(name, False)
    rig.advance(1)
    assert (rig.snapshot.departure.kind, rig.phase) == ("finished", Phase.IDLE)
    assert not any(each.reset.reason for each in rig.published)
    assert [(run.outcome, run.total) for run in history.runs()] == [("completed", 2)]


def test_a_second_panel_resetting_at_the_same_instant_is_no_error(rig, resetting, history):
    other = Rig(rig.folder, resetting)
    begin_reset_and_pause(rig)
    begin_reset_and_pause(other)
    for panel in (rig, other):
        panel.advance(6)
        assert (panel.snapshot.departure.kind, panel.phase) == ("finished", Phase.IDLE)
        assert not any(each.reset.reason for each in panel.published)
    assert [(run.outcome, run.total) for run in history.runs()] == [("completed", 2)]


def test_closing_the_panel_during_the_count_deletes_nothing(rig):
    begin_reset_and_pause(rig)
    rig.engine.close()
    rig.run_job()
    assert len(on_disk(rig.folder)) == 2


def test_a_named_list_that_is_found_complete_is_reset(folder, resetting):
    put(folder, 1, "completed")
    assert_reset_after(Rig(folder, resetting), 5)


def test_looking_never_deletes_but_seeing_a_list_finish_does(folder, history):
    put(folder, 1, "completed")
    rig = Rig(folder, ListPolicy(history, ResetPolicy.IF_SEEN_TO_FINISH))
    rig.advance(600)
    assert (len(on_disk(folder)), rig.phase) == (1, Phase.IDLE)
    rig.put(2)
    rig.advance(1)
    rig.put(2, "completed")
    assert_reset_after(rig, 5)


@pytest.mark.parametrize("records", [True, False])
def test_with_reset_off_nothing_is_written_to_the_list(folder, recording, records):
    rig = Rig(folder, recording if records else None)
    rig.put(1)
    rig.advance(1)
    rig.put(1, "completed")
    rig.advance(60)
    assert (os.listdir(folder), rig.phase) == (["1.json"], Phase.IDLE)


@pytest.mark.parametrize(
    "name", [".tasks/task_1.json", "plans/task_1.json", ".qwen/tasks/a/1.json"]
)
def test_a_look_alike_ledger_is_never_reset(tmp_path, resetting, name):
    path = append(tmp_path / name, json.dumps(record(1, "completed")).encode())
    rig = Rig(path.parent, resetting)
    rig.advance(60)
    assert (rig.snapshot.complete, rig.snapshot.writable, rig.phase) == (True, False, Phase.IDLE)
    assert os.listdir(path.parent) == [path.name]


def test_a_todo_list_is_recorded_and_never_reset(tmp_path, resetting, history):
    path = append(tmp_path / "project" / "s.jsonl", todo_line(todo("Read")))
    rig = Rig(ListRef("s", path, "claude"), resetting)
    rig.notify(append(path, todo_line(todo("Read", "completed"))).name)
    rig.advance(60)
    assert (rig.snapshot.complete, rig.snapshot.writable, rig.phase) == (True, False, Phase.IDLE)
    assert [(run.done, run.origin.restorable) for run in history.runs()] == [(1, False)]


@pytest.mark.parametrize("jump", [86400, -86400])
def test_a_wall_clock_that_jumps_moves_neither_the_reset_nor_the_poll(rig, history, jump):
    history.clock = rig.clock
    rig.clock.epoch += jump
    assert_reset_after(rig, 4.9)
    put(rig.folder, 3)
    rig.advance(5)
    assert rig.statuses == {"3": "pending"}
    assert history.run(1).done == 2


@pytest.mark.parametrize("clock_runs_on", [True, False])
@pytest.mark.parametrize("status", ["pending", "completed"])
def test_after_a_suspend_unseen_work_is_shown_and_not_reset_early(rig, clock_runs_on, status):
    put(rig.folder, 3, status)
    if clock_runs_on:
        rig.clock.advance(3600)
    else:
        rig.clock.epoch += 3600
    rig.settle()
    rig.advance(4.95)
    assert len(on_disk(rig.folder)) == 3
    assert rig.statuses["3"] == status
