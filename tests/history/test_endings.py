import pytest

from taskpanel.history.archive import last_statuses
from taskpanel.history.model import Observation
from taskpanel.settings.model import Settings
from taskpanel.tasks.source import ListRef
from tests.support.archives import origin
from tests.support.observations import look, written


@pytest.fixture
def own(talk):
    return ListRef(talk.session, talk.config / "tasks" / talk.session)


def statuses(ref, since, **settings):
    return last_statuses(ref, ["1", "2", "3"], since, Settings(**settings))


def test_a_transcript_proves_an_end_and_no_history_is_made(history, talk, own):
    since = talk.create(1).create(2).create(3).create(4).wait(1).at
    talk.work(1, 1).update(2, "deleted").update(3, "in_progress").work(4, 1)
    assert statuses(own, since) == {"1": "completed", "2": "deleted"}
    assert not history.path.exists()


def test_another_task_under_the_same_id_proves_nothing(talk, own):
    since = talk.create(1).work(1, 1).wait(9).create(1, "Ours").wait(1).at
    talk.update(1, "in_progress").wait(9).create(1, "Later").work(1, 1)
    assert statuses(own, since) == {}


def test_a_task_that_nothing_touched_since_is_not_taken_for_a_later_one(talk, own):
    since = talk.create(1, "Ours").wait(1).at
    talk.wait(9).create(1, "Later").work(1, 1)
    assert statuses(own, since) == {}


def test_another_lists_transcript_proves_nothing(talk, folder):
    talk.create(1).work(1, 1)
    assert statuses(ListRef("work", folder), 0) == {}


def test_a_plan_that_was_finished_and_replaced(talk):
    since = talk.todos(("A", "pending")).wait(1).at
    talk.todos(("A", "completed")).todos(("B", "pending"))
    assert statuses(ListRef(talk.session, talk.path, "claude"), since) == {"1": "completed"}


def test_history_proves_a_completion_and_our_own_delete_but_not_a_loss(history, folder):
    done, deleted, lost = written(20, 1, "completed"), written(10, 2), written(10, 3)
    looks = [look(21, done, deleted, lost), Observation(22, 22, gone=[deleted], edited={})]
    history.record(origin(folder), [*looks, look(30, gone=[done, lost])])
    before, ref = history.path.read_bytes(), ListRef("work", folder)
    assert statuses(ref, 15) == {"1": "completed", "2": "deleted"}
    assert statuses(ref, 40) == statuses(ref, 15, no_history=True) == {}
    assert history.path.read_bytes() == before


def test_a_broken_history_is_no_evidence(history, talk, own):
    history.clear()
    history.path.write_bytes(b"not a database" * 100)
    talk.create(1).work(1, 1)
    assert statuses(own, 100) == {"1": "completed"}
