import stat
from pathlib import Path

import pytest

from taskpanel.errors import NotFound, Refused
from taskpanel.history import retention
from taskpanel.history.archive import history_for
from taskpanel.history.model import Origin
from taskpanel.history.retention import KEEP_DAYS
from taskpanel.settings.model import Settings
from tests.support.archives import origin
from tests.support.children import run_together
from tests.support.ledgers import on_disk, put, record
from tests.support.observations import WORK, look, story, use_daily, written
from tests.support.platforms import skip_on_windows

DAY = 86400


def add_run(history, clock, name):
    history.record(Origin(name, Path(name)), [look(clock.wall(), written(1, 1, subject=name))])


def names(history):
    return [run.origin.name for run in history.runs()]


@pytest.fixture
def keeps_two(monkeypatch):
    monkeypatch.setattr(retention, "KEEP_NEWEST", 2)


def test_history_is_in_the_users_own_folder_and_private(history, clock, home):
    add_run(history, clock, "a")
    assert history.path.is_relative_to(home)
    skip_on_windows("file modes")
    assert stat.S_IMODE(history.path.stat().st_mode) == 0o600
    assert stat.S_IMODE(history.path.parent.stat().st_mode) == 0o700


def test_listing_an_empty_history_creates_nothing(history, home):
    assert history.runs() == []
    assert list(home.iterdir()) == []


def test_runs_come_newest_first_up_to_a_limit(history, clock):
    for name in "abc":
        add_run(history, clock, name)
    assert [run.origin.name for run in history.runs(2)] == ["c", "b"]


@pytest.mark.parametrize("run_id", [0, -1, 2, 10**30])
def test_an_unknown_run_is_not_found(history, clock, run_id):
    add_run(history, clock, "a")
    with pytest.raises(NotFound, match=f"no run {run_id}"):
        history.restore(run_id)


def test_a_run_goes_once_it_is_old_and_not_among_the_newest(history, clock, keeps_two):
    for name in "abc":
        add_run(history, clock, name)
    use_daily(history, clock, KEEP_DAYS - 1)
    assert names(history) == ["c", "b", "a"]
    use_daily(history, clock, 8)
    assert names(history) == ["c", "b"]
    assert history.tasks(1) == []


@pytest.mark.parametrize("hours_ahead", [1, 48])
def test_nothing_expires_while_the_clock_is_a_year_ahead(history, clock, keeps_two, hours_ahead):
    for name in "abc":
        add_run(history, clock, name)
    use_daily(history, clock, 10)
    clock.epoch += 365 * DAY
    for _ in range(2):
        history.prune()
        clock.advance(hours_ahead * 3600)
    clock.epoch -= 365 * DAY
    use_daily(history, clock, 10)
    assert names(history) == ["c", "b", "a"]


@pytest.mark.parametrize("idle_days", [KEEP_DAYS - 1, KEEP_DAYS + 1])
def test_retention_counts_from_the_save_however_long_the_list_lay_idle(
    history, clock, keeps_two, idle_days
):
    task = written(1, 1, "completed")
    history.record(WORK, [look(2, task)])
    for name in "abc":
        add_run(history, clock, name)
    clock.advance(idle_days * DAY)
    history.save(WORK, [task], clock.wall())
    assert "work" in names(history)
    use_daily(history, clock, 8)
    assert "work" in names(history)


def test_clear_leaves_no_run_and_no_trace_of_any_version(history):
    history.record(WORK, [look(2, written(1, 1, description="secret " * 5000))])
    history.record(WORK, [look(4, written(3, 1, description="secret"))])
    assert b"secret" in history.path.read_bytes()
    history.clear()
    assert history.runs() == []
    assert b"secret" not in history.path.read_bytes()


def test_a_task_that_goes_after_a_clear_is_saved_on_its_way_out(history):
    task = written(1, 1)
    history.record(WORK, [look(2, task)])
    history.clear()
    history.record(WORK, [look(3, gone=[task])])
    assert story(history) == [("unfinished", ["Task 1"])]


def test_restore_puts_back_vanished_tasks_and_overwrites_nothing(history, folder):
    tasks = [written(1, 1, "in_progress", owner="alice"), written(1, 2)]
    history.record(origin(folder), [look(2, *tasks), look(3, gone=tasks)])
    put(folder, 2, subject="Another")
    assert history.restore(1) == (["1"], ["2"])
    assert on_disk(folder) == {
        "1": record(1, "in_progress", owner="alice"),
        "2": record(2, subject="Another"),
    }


@pytest.mark.parametrize(
    ("status", "back"), [("pending", ["1", "2"]), ("completed", ["1", "2", "3"])]
)
def test_a_deleted_task_comes_back_only_from_a_run_that_lost_none(history, folder, status, back):
    tasks, deleted = [written(1, 1, status), written(1, 2, status)], written(1, 3)
    looks = [look(2, *tasks, deleted), look(3, gone=[deleted]), look(60, gone=tasks)]
    history.record(origin(folder), looks)
    assert sorted(history.restore(1).restored) == back


def test_a_run_from_a_read_only_source_is_not_restored(history, folder):
    history.record(Origin("work", folder, restorable=False), [look(2, written(1, 1))])
    with pytest.raises(Refused, match="only reads"):
        history.restore(1)
    assert not folder.exists()


def test_processes_that_meet_at_a_new_history_record_one_run(history, folder):
    put(folder, 1)
    code = """
        from tests.support.archives import record_whole_list
        result = record_whole_list(History(), folder)
    """
    run_together(code, folder, 3)
    assert story(history) == [("open", ["Task 1"])]
    assert len(history.tasks(1)[0].events) == 1


def test_one_task_can_be_restored_alone_even_a_deleted_one(history, folder):
    tasks, deleted = [written(1, 1, blocks=["2"])], written(1, 2, blockedBy=["1"])
    looks = [look(2, *tasks, deleted), look(3, gone=[deleted]), look(60, gone=tasks)]
    history.record(origin(folder), looks)
    assert history.restore(1, "2") == (["2"], [])
    assert on_disk(folder) == {"2": record(2)}
    with pytest.raises(NotFound, match="run 1 has no task 9"):
        history.restore(1, "9")


def test_the_settings_say_whether_there_is_a_history_and_for_how_long(clock, keeps_two):
    assert history_for(Settings(no_history=True)) is None
    history = history_for(Settings(history_days=1))
    history.clock = clock
    for name in "abc":
        add_run(history, clock, name)
    use_daily(history, clock, 3)
    assert names(history) == ["c", "b"]
