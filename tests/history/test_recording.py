import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taskpanel.history.archive import History
from taskpanel.history.model import Event, Origin
from tests.support.observations import WORK, look, story, written

DONE = [written(30, 1, "completed", owner="alice"), written(31, 2, "completed")]
ONE_RUN = [
    look(11, written(10, 1), written(10, 2), whole=True),
    look(21, written(20, 1, "in_progress", owner="alice")),
    look(25, written(24, 2, subject="Draft")),
    look(27, written(26, 2)),
    look(32, *DONE),
    look(36, gone=DONE),
]
FINISHED = ("completed", ["Task 1", "Task 2"])
TIMELINE = (
    Event(10, "pending", None, False),
    Event(20, "in_progress", "alice", True),
    Event(30, "completed", "alice", True),
)


def test_a_run_that_the_agent_reset_is_kept_with_who_did_what_and_for_how_long(history):
    history.record(WORK, ONE_RUN)
    [run] = history.runs()
    assert (run.origin, run.outcome, run.done, run.total) == (WORK, "completed", 2, 2)
    first, second = history.tasks(run.id)
    assert (first.task, first.events, first.gone) == (DONE[0].task, TIMELINE, True)
    assert (first.seconds, second.seconds) == (10, None)


def test_a_start_that_was_not_witnessed_gives_no_duration(history):
    history.record(WORK, [look(11, written(10, 1, "in_progress"), whole=True), look(32, DONE[0])])
    assert history.tasks(1)[0].seconds is None


@settings(max_examples=40)
@given(turns=st.permutations([0, 1] * len(ONE_RUN)))
def test_two_panels_record_a_run_once_however_far_one_lags(tmp_path_factory, turns):
    history = History(tmp_path_factory.mktemp("state") / "history.sqlite3")
    panels = [iter(ONE_RUN), iter(ONE_RUN)]
    history.record(WORK, [next(panels[turn]) for turn in turns])
    assert story(history) == [FINISHED]
    assert history.tasks(1)[0].events == TIMELINE


def test_a_panel_that_lags_into_the_next_run_adds_nothing(history):
    history.record(WORK, [*ONE_RUN, look(41, written(40, 1, subject="New")), *ONE_RUN])
    assert story(history) == [FINISHED, ("open", ["New"])]


@pytest.mark.parametrize("next_id", [1, 3])
def test_a_task_after_a_reset_begins_a_new_run(history, next_id):
    history.record(WORK, [*ONE_RUN, look(41, written(40, next_id))])
    assert story(history) == [FINISHED, ("open", [f"Task {next_id}"])]


@pytest.mark.parametrize(
    "next_look",
    [
        look(41, written(40, 1, subject="New"), whole=True),
        look(41, written(40, 3, subject="New"), whole=True),
        look(41, written(40, 1, subject="New"), gone=DONE[1:]),
    ],
    ids=["ids start again unseen", "reset unseen", "ids start again in one look"],
)
def test_a_list_that_was_replaced_between_looks_begins_a_new_run(history, next_look):
    history.record(WORK, [*ONE_RUN[:-1], next_look])
    assert story(history) == [FINISHED, ("open", ["New"])]


def test_the_same_plan_made_again_from_id_1_begins_a_new_run(history):
    history.record(WORK, [*ONE_RUN[:-1], look(41, written(40, 1), written(40, 2), whole=True)])
    assert story(history) == [FINISHED, ("open", ["Task 1", "Task 2"])]


def test_a_deleted_tasks_id_taken_by_another_keeps_both(history):
    looks = [*ONE_RUN[:-1], look(36, gone=DONE[1:]), look(41, written(40, 2, subject="New"))]
    history.record(WORK, looks)
    assert story(history) == [("completed", ["Task 2"]), ("open", ["Task 1", "New"])]
    assert history.tasks(2)[0].events == TIMELINE


def test_renaming_or_reopening_the_only_task_is_an_edit(history):
    history.record(WORK, [look(31, DONE[0]), look(41, written(40, 1, subject="Renamed"))])
    assert story(history) == [("open", ["Renamed"])]


def test_unfinished_tasks_that_vanish_together_end_the_run_unfinished(history):
    history.record(WORK, [ONE_RUN[0], look(20, gone=ONE_RUN[0].seen)])
    assert story(history) == [("unfinished", ["Task 1", "Task 2"])]
    assert [each.deleted for each in history.tasks(1)] == [False, False]


def test_a_task_deleted_on_the_way_is_kept_and_does_not_count(history):
    dropped = written(1, 3)
    history.record(WORK, [look(2, dropped, *ONE_RUN[0].seen), look(5, gone=[dropped]), *ONE_RUN])
    [run] = history.runs()
    assert (run.outcome, run.total) == ("completed", 2)
    assert [each.deleted for each in history.tasks(run.id)] == [False, False, True]


def test_a_placeholder_is_neither_listed_nor_counted(history):
    history.record(WORK, [look(32, *DONE, written(1, 3, metadata={"_internal": True}))])
    assert story(history) == [("open", ["Task 1", "Task 2"])]
    assert history.runs()[0].total == 2


def test_lists_of_one_name_in_two_places_are_separate_runs(history):
    for origin in (WORK, Origin("work", Path("elsewhere"))):
        history.record(origin, ONE_RUN)
    assert story(history) == [FINISHED, FINISHED]


def test_half_an_emoji_and_a_path_that_is_not_utf8_come_back_as_they_were(history):
    name = os.fsdecode(b"caf\xe9")
    task = written(1, 1, subject="cut \ud83d", owner="\ud83d", unknown=[None])
    history.record(Origin(name, Path(name)), [look(2, task)])
    assert history.runs()[0].origin == Origin(name, Path(name))
    assert history.tasks(1)[0].task == task.task


def test_changes_after_the_clock_was_set_back_are_still_recorded(history, clock):
    history.record(WORK, [look(901, written(900, 1))])
    clock.epoch = 100
    history.record(WORK, [look(32, DONE[0]), look(36, gone=DONE[:1])])
    assert story(history) == [("completed", ["Task 1"])]


def test_a_save_keeps_what_is_on_disk_even_if_its_file_time_is_older(history):
    history.record(WORK, [look(51, written(50, 1))])
    history.save(WORK, DONE[:1], read_since=60)
    assert history.tasks(1)[0].task == DONE[0].task


def test_a_slow_save_does_not_replace_a_version_written_since_its_read(history):
    last = written(50, 1, "completed", description="The last word")
    history.save(WORK, [last], read_since=51)
    history.save(WORK, DONE[:1], read_since=40)
    assert history.tasks(1)[0].task == last.task


def test_a_save_that_arrives_after_another_panels_reset_adds_no_run(history):
    history.record(WORK, ONE_RUN)
    history.save(WORK, DONE, read_since=35)
    assert story(history) == [FINISHED]
