import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taskpanel.agents.transcripts.plans import step
from taskpanel.history.archive import History
from taskpanel.history.model import Event, Origin
from taskpanel.tasks.plain import STATUSES
from taskpanel.tasks.source import TaskReading
from tests.support.observations import WORK, look, story, written
from tests.support.platforms import not_on_windows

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
    assert (first.task, first.events, bool(first.gone)) == (DONE[0].task, TIMELINE, True)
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
@pytest.mark.parametrize("file_time", [40, 35.998], ids=["later", "at once, with a lagging time"])
def test_a_task_after_a_reset_begins_a_new_run(history, next_id, file_time):
    history.record(WORK, [*ONE_RUN, look(41, written(file_time, next_id))])
    assert story(history) == [FINISHED, ("open", [f"Task {next_id}"])]


def test_a_task_that_is_made_right_after_a_listing_is_not_gone_for_its_lagging_time(history):
    history.record(WORK, [look(11, written(10, 1), whole=True), look(12, written(10.998, 2))])
    assert [each.gone for each in history.tasks(1)] == [None, None]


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


@not_on_windows("paths that are not Unicode")
def test_half_an_emoji_and_a_path_that_is_not_utf8_come_back_as_they_were(history):
    name = os.fsdecode(b"caf\xe9")
    task = written(1, 1, subject="cut \ud83d", owner="\ud83d", unknown=[None])
    history.record(Origin(name, Path(name)), [look(2, task)])
    assert history.runs()[0].origin == Origin(name, Path(name), key=name)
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


def three_runs(lag, first_ids):
    looks = []
    for start, task_id in zip((100, 200, 300), first_ids, strict=True):
        steps = [written(start + 10 * n, task_id, status) for n, status in enumerate(STATUSES)]
        looks += [look(each.written + lag, each) for each in steps]
        looks.append(look(start + 25 + lag, gone=steps[-1:]))
    return looks


@pytest.mark.parametrize("first_ids", [(1, 2, 3), (1, 1, 1)])
@pytest.mark.parametrize("lags", [(0.1, 0.2), (0.2, 0.1)])
def test_two_panels_that_waited_through_three_runs_record_each_once(history, first_ids, lags):
    for lag in lags:
        history.record(WORK, [*three_runs(lag, first_ids), look(400 + lag, written(400, 4))])
    finished = [("completed", [f"Task {each}"]) for each in first_ids]
    assert story(history) == [*finished, ("open", ["Task 4"])]
    assert [history.tasks(run)[0].seconds for run in (1, 2, 3)] == [10, 10, 10]


@pytest.mark.parametrize("jump", [3600, -3600])
@pytest.mark.parametrize("panels", [1, 2])
def test_a_step_of_the_clock_does_not_change_a_duration(history, clock, jump, panels):
    clock.epoch = 5001
    for _ in range(panels):
        history.record(WORK, [look(5000, written(5000, 1, "in_progress"))._replace(clock_shift=7)])
    clock.epoch = 5004 + jump
    done = look(5003 + jump, written(5003 + jump, 1, "completed"))
    history.record(WORK, [done._replace(clock_shift=7 + jump)] * panels)
    assert history.tasks(1)[0].seconds == 3


def test_a_restart_of_the_machine_is_no_step_of_the_clock(history):
    started = written(20, 1, "in_progress")
    after = [look(500, started, whole=True), look(620, written(620, 1, "completed"))]
    history.record(WORK, [look(20, started)._replace(clock_shift=7)])
    history.record(WORK, [each._replace(clock_shift=490) for each in after])
    assert history.tasks(1)[0].seconds == 600


def test_a_replaced_subject_can_still_be_shown(history):
    subjects = ["First", "Second", "Second", "Third"]
    history.record(WORK, [look(n + 1, written(n, 1, subject=s)) for n, s in enumerate(subjects)])
    assert history.tasks(1)[0].former_subjects == ("First", "Second")


def test_a_run_knows_whose_it_was_and_a_later_look_that_does_not_forgets_nothing(history):
    known = {"kind": "claude", "project": Path("/src/shop"), "branch": "cut \ud83d"}
    origin = WORK._replace(is_generated=True, **known)
    history.record(origin, ONE_RUN[:2])
    history.record(WORK, ONE_RUN[2:])
    assert (history.run(1).origin, origin.title, WORK.title) == (origin, "shop", "work")


PLAN = Origin("session", Path("a.jsonl"), restorable=False, key="tool:session")


def planned(at, *steps, displaces=False):
    tasks = [step(*each)._replace(id=str(n)) for n, each in enumerate(steps, start=1)]
    seen = [TaskReading(task, at, at, displaces, since=at) for task in tasks]
    return look(at + 1, *seen, whole=True)


def test_a_finished_plan_is_completed_and_a_cancelled_step_does_not_count(history):
    history.record(PLAN, [planned(10, ("A", "in_progress"), ("B", "pending"))])
    moved = PLAN._replace(path=Path("moved.jsonl"))
    history.record(moved, [planned(14, ("A", "completed"), ("B", "cancelled"))])
    [run] = history.runs()
    first, second = history.tasks(1)
    assert (run.outcome, run.done, run.total, first.seconds) == ("completed", 1, 1, 4)
    assert second.events[-1].status == "cancelled"


def test_the_same_plan_begun_again_is_a_new_run_once(history):
    again = planned(20, ("A", "in_progress"), displaces=True)
    history.record(PLAN, [planned(10, ("A", "completed")), again, again])
    assert story(history) == [("completed", ["A"]), ("open", ["A"])]
