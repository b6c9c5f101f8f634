"""A run that a panel saw and a transcript tells of is one run."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taskpanel.history.archive import History
from taskpanel.history.importing import catch_up
from taskpanel.history.model import Origin
from taskpanel.settings.model import Settings
from tests.support.agent_files import session_id
from tests.support.archives import origin
from tests.support.conversations import Conversation
from tests.support.ledgers import on_disk, put
from tests.support.observations import look, spent, story, written

BOTH = ("completed", ["Task 1", "Task 2"])
# Two runs. None is the reset.
SCRIPT = [
    *[(1, "pending"), (2, "pending"), (1, "in_progress"), (1, "completed")],
    *[(2, "in_progress"), (2, "completed"), None],
    *[(3, "pending"), (3, "in_progress"), (3, "completed"), None],
]


@pytest.fixture
def own(talk):
    return origin(talk.config / "tasks" / talk.session)


def play(talk, history, where, watched, imports):
    """Plays the script, with a panel open at the steps in `watched`."""
    files = {}
    for number, step in enumerate(SCRIPT):
        at, seen, gone = talk.wait(2.98 if step else 5).at + 0.015, [], []
        if step:
            talk.create(step[0]) if step[1] == "pending" else talk.update(*step)
            seen = [written(at, *step, metadata={"only": "on disk"})]
            files[step[0]] = seen[0]
        else:
            gone, files = list(files.values()), {}
        if imports[number] == "ahead":
            catch_up(history, Settings(config_dir=str(talk.config)))
        if watched[number] and number and watched[number - 1]:
            history.record(where, [look(at + 0.01, *seen, gone=gone)])
        elif watched[number]:
            history.record(where, [look(at + 0.5, *files.values(), whole=True)])
        if imports[number] == "behind":
            catch_up(history, Settings(config_dir=str(talk.config)))
    catch_up(history, Settings(config_dir=str(talk.config)))


def each_step(strategy):
    return st.lists(strategy, min_size=len(SCRIPT), max_size=len(SCRIPT))


def check(scratch, watched, imports, is_named):
    talk, history = Conversation(scratch, scratch, 100.0), History(scratch / "history")
    where = origin(scratch / "tasks" / ("named" if is_named else talk.session))
    play(talk, history, where, watched, imports)
    assert story(history) == [BOTH, ("completed", ["Task 3"])]
    for run in history.runs():
        assert spent(history, run.id) == [(3, [], 1)] * run.total
        for each in history.tasks(run.id):
            assert [e.status for e in each.events] == ["pending", "in_progress", "completed"]
    return history


STEPS = {
    "watched": each_step(st.booleans()),
    "imports": each_step(st.sampled_from([None, "ahead", "behind"])),
    "is_named": st.booleans(),
}


@settings(max_examples=30)
@given(**STEPS)
def test_whenever_a_panel_was_open_and_imports_ran(tmp_path_factory, watched, imports, is_named):
    check(tmp_path_factory.mktemp("home"), watched, imports, is_named)


@pytest.mark.soak
@settings(max_examples=500)
@given(**STEPS)
def test_the_same_at_length(tmp_path_factory, watched, imports, is_named):
    check(tmp_path_factory.mktemp("home"), watched, imports, is_named)


def test_a_run_that_finished_while_the_panel_was_closed_keeps_its_id_and_its_files_details(
    tmp_path,
):
    watched = [True] * 3 + [False] * 4 + [True] * 4
    history = check(tmp_path, watched, [None] * len(SCRIPT), is_named=True)
    assert [(run.id, run.origin.name) for run in history.runs()] == [(2, "named"), (1, "named")]
    assert history.tasks(1)[0].task.metadata == {"only": "on disk"}


def test_a_persons_later_edit_stands_and_ends_the_agents_share(history, talk, own, caught_up):
    talk.create(1).update(1, "in_progress").edit("a.py").wait(20).edit("later.py")
    looks = [look(101, written(100.045, 1, "in_progress"))]
    history.record(own, [*looks, look(110, written(110.05, 1, "completed", subject="Mine"))])
    assert caught_up() == [("completed", ["Mine"])]
    assert spent(history) == [(9.96, ["a.py"], 1)]


def test_a_persons_unfinished_task_keeps_the_run_going(history, talk, own, caught_up):
    put(own.path, 1)
    history.record(own, [look(90, written(89, 1), whole=True)])
    talk.create(2).work(2, 1).wait(60).create(3)
    assert caught_up() == [("open", ["Task 1", "Task 2", "Task 3"])]


def test_finished_tasks_that_nobody_reset_are_not_recorded_again(history, talk, own, caught_up):
    done = written(talk.create(1).work(1, 1).at, 1, "completed")
    later = written(talk.wait(60).create(2).at, 2)
    runs = caught_up()
    history.record(own, [look(500, done, later, whole=True), look(600, gone=[done])])
    assert caught_up() == runs == [("completed", ["Task 1"]), ("open", ["Task 2"])]


def test_restored_tasks_go_on_in_their_new_run(history, talk, own, caught_up):
    lost = written(talk.create(1).at, 1)
    history.record(own, [look(101, lost), look(110, gone=[lost]), look(120, written(120, 1))])
    talk.wait(30).work(1, 2)
    assert caught_up() == [("unfinished", ["Task 1"]), ("completed", ["Task 1"])]


def test_a_task_that_only_a_transcript_has_can_be_restored(history, talk, own, caught_up):
    talk.create(1, description="Why")
    caught_up()
    assert history.restore(1).restored == ["1"]
    assert on_disk(own.path)["1"]["description"] == "Why"


def test_steps_that_a_panel_numbered_by_position_are_matched_by_subject(history, talk, caught_up):
    talk.todos(("Dropped", "pending"), ("A", "pending")).todos(("A", "in_progress"))
    plan = Origin(talk.session, talk.path, restorable=False, key=f"claude:{talk.session}")
    history.record(plan, [look(101, written(talk.at, 1, "in_progress", subject="A"), whole=True)])
    talk.wait(2.98).todos(("A", "completed"))
    assert caught_up() == [("completed", ["Dropped", "A"])]
    assert spent(history)[1] == (3, [], 1)


@pytest.mark.parametrize("jump", [3600, -3600])
def test_a_step_of_the_clock_that_a_panel_saw_is_not_in_an_imported_time(
    history, talk, own, clock, caught_up, jump
):
    clock.epoch = began = talk.wait(5000).create(1).update(1, "in_progress").at
    history.record(own, [look(began, written(began, 1, "in_progress"))._replace(clock_shift=7)])
    ended = talk.wait(2.98 + jump).update(1, "completed").at
    clock.epoch = ended + 1
    done = look(ended, written(ended, 1, "completed"))
    history.record(own, [done._replace(clock_shift=7 + jump)])
    clock.advance(9000)
    assert (caught_up(), spent(history)[0][0]) == ([("completed", ["Task 1"])], 3)


@pytest.mark.parametrize("imports_between", [False, True])
@pytest.mark.parametrize("is_original_seen", [False, True])
def test_a_plan_that_panels_saw_before_and_after_a_fork_is_one_run(
    history, talk, caught_up, is_original_seen, imports_between
):
    def see(conversation, *statuses):
        session, at = conversation.session, conversation.at
        plan = Origin(session, conversation.path, restorable=False, key=f"claude:{session}")
        steps = [
            written(at, n, status, subject="AB"[n - 1]) for n, status in enumerate(statuses, 1)
        ]
        history.record(plan, [look(at, *steps, whole=True)])
        return imports_between and caught_up()

    talk.todos(("A", "completed"), ("B", "in_progress"))
    if is_original_seen:
        see(talk, "completed", "in_progress")
    fork = talk.wait(1).fork(session_id(2))
    see(fork.edit("b.py"), "completed", "in_progress")
    see(fork.wait(1).todos(("A", "completed"), ("B", "completed")), "completed", "completed")
    assert caught_up() == [("completed", ["A", "B"])]
    assert spent(history)[1][1] == ["b.py"]
    see(talk, "completed", "in_progress")
    see(fork, "completed", "completed")
    assert caught_up() == [("completed", ["A", "B"])]
