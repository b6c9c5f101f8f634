import os

from taskpanel.tasks.table import Group
from tests.support.engine_rig import Rig
from tests.support.ledgers import put


def test_the_first_change_after_a_quiet_spell_shows_at_once(folder):
    rig = Rig(folder)
    rig.put(1)
    assert rig.statuses == {"1": "pending"}
    rig.advance(0.06)
    rig.put(1, "in_progress")
    assert rig.statuses == {"1": "in_progress"}


def test_later_changes_are_gathered_for_50_ms_into_one_snapshot(folder):
    rig = Rig(folder)
    rig.put(1)
    before = len(rig.published)
    for task_id in (2, 3, 4):
        rig.advance(0.016)
        rig.put(task_id)
    assert rig.snapshot.total == 1
    rig.advance(0.003)
    assert [each.total for each in rig.published[before:]] == [4]


def test_steady_writing_never_leaves_the_snapshot_more_than_50_ms_behind(folder):
    rig = Rig(folder)
    for tick in range(200):
        rig.put(1, subject=str(tick))
        oldest_unshown = int(rig.snapshot.tasks[0].subject) + 1
        assert tick - oldest_unshown <= 5
        rig.advance(0.01)
    assert len(rig.published) <= 2 / 0.05 + 3


def test_a_write_every_100_ms_for_5_s_is_shown_every_time(folder):
    rig = Rig(folder)
    for tick in range(50):
        rig.put(1, subject=str(tick))
        assert rig.snapshot.tasks[0].subject == str(tick)
        rig.advance(0.1)


def test_a_watch_that_begins_late_still_finds_what_was_written_before_it(folder):
    put(folder, 1)
    rig = Rig(folder, watch_after=0.1)
    put(folder, 2)
    rig.advance(0.09)
    assert (rig.watcher.checks, rig.snapshot.total) == (0, 1)
    rig.advance(0.02)
    assert (rig.watcher.checks, rig.snapshot.total) == (1, 2)


def test_the_poll_finds_at_5_s_what_the_watcher_missed(folder):
    put(folder, 1)
    put(folder, 2)
    rig = Rig(folder)
    put(folder, 1, "completed")
    (folder / "2.json").unlink()
    put(folder, 3)
    rig.advance(4.99)
    assert rig.statuses == {"1": "pending", "2": "pending"}
    rig.advance(0.02)
    assert rig.statuses == {"1": "completed", "3": "pending"}


def test_each_poll_checks_the_watch(folder):
    rig = Rig(folder)
    rig.advance(15.1)
    assert rig.watcher.checks == 4


def test_an_idle_store_wakes_only_to_poll(folder):
    put(folder, 1)
    rig = Rig(folder)
    before = rig.steps
    rig.advance(60)
    assert rig.steps - before == 12


def test_an_event_before_every_step_does_not_starve_the_poll(folder):
    put(folder, 1)
    rig = Rig(folder)
    put(folder, 2)
    for _ in range(51):
        rig.clock.advance(0.1)
        rig.watcher.changed("1.json", True)
        rig.step()
    assert rig.snapshot.total == 2


def test_a_change_does_not_wait_for_the_poll_of_a_long_list(folder):
    for task_id in range(1200):
        put(folder, task_id)
    rig = Rig(folder)
    rig.clock.advance(5)
    rig.step()
    rig.watcher.changed(put(folder, 5000).name, True)
    rig.step()
    assert rig.snapshot.total == 1201
    assert rig.engine.deadline <= rig.clock.now(), "the poll should still be under way"


def test_with_no_watch_the_poll_carries_on_and_the_snapshot_says_why(folder):
    rig = Rig(folder)
    rig.watcher.error = "no inotify watches left"
    put(folder, 1)
    rig.advance(5)
    assert (rig.snapshot.total, rig.snapshot.watch_error) == (1, "no inotify watches left")
    rig.watcher.error = None
    rig.advance(5)
    assert rig.snapshot.watch_error is None


def test_after_an_overflow_the_whole_true_list_comes_in_one_snapshot(folder):
    put(folder, "9999")
    rig = Rig(folder)
    before = len(rig.published)
    (folder / "9999.json").unlink()
    for task_id in range(600):
        put(folder, task_id)
    rig.watcher.request_rescan()
    rig.advance(0.05)
    assert [each.total for each in rig.published[before:]] == [600]


def test_the_snapshot_keeps_its_identity_until_something_changes(folder):
    put(folder, 1)
    rig = Rig(folder)
    first = rig.snapshot
    rig.put(1)
    os.utime(folder / "1.json")
    rig.write("notes.txt", "not a task")
    rig.write("package.json", "{}")
    rig.advance(60)
    assert rig.snapshot is first
    rig.put(1, "in_progress")
    assert rig.snapshot is not first
    assert first.tasks[0].status == "pending"


def test_a_completion_is_fresh_for_30_s(folder):
    put(folder, 1)
    put(folder, 2, "completed")
    rig = Rig(folder)
    rig.advance(1)
    rig.put(1, "completed")
    rig.advance(29.99)
    assert [entry.group for entry in rig.snapshot.table.entries] == [Group.FRESH, Group.DONE]
    rig.advance(0.02)
    assert [entry.group for entry in rig.snapshot.table.entries] == [Group.DONE, Group.DONE]
