import gc
import threading

import pytest

from taskpanel.agents.model import ListRef
from taskpanel.store.engine import Engine
from taskpanel.store.store import shared_store
from tests.support.ledgers import put
from tests.support.waiting import wait_until


@pytest.fixture
def ref(folder):
    put(folder, 1)
    return ListRef("work", folder)


def test_a_list_has_one_store_however_it_is_reached(ref, home):
    (home / "link").symlink_to(ref.path)
    store = shared_store(ref)
    assert shared_store(ListRef("link", home / "link")) is store
    assert shared_store(ListRef("other", home / "other")) is not store


def test_a_running_store_stays_the_shared_one_though_nobody_holds_it(ref):
    heard = []
    shared_store(ref).subscribe(heard.append)
    wait_until(lambda: heard)
    gc.collect()
    store = shared_store(ref)
    assert store.snapshot is heard[0]
    store._run.worker.stop()


def test_the_first_subscriber_starts_it_and_the_last_stops_it(ref, reads):
    before = set(threading.enumerate())
    store = shared_store(ref)
    assert (reads, store.snapshot.loaded, set(threading.enumerate())) == ([], False, before)
    first, second = [], []
    stop_first, stop_second = store.subscribe(first.append), store.subscribe(second.append)
    wait_until(lambda: first and second)
    assert first[0] is second[0] is store.snapshot
    stop_first()
    stop_first()
    put(ref.path, 2)
    wait_until(lambda: second[-1].total == 2)
    assert len(first) == 1
    stop_second()
    assert set(threading.enumerate()) <= before


def test_it_starts_again_with_the_list_as_it_is_then(ref):
    store = shared_store(ref)
    store.subscribe(lambda _: None)()
    put(ref.path, 2)
    heard = []
    stop = store.subscribe(heard.append)
    assert wait_until(lambda: heard)[0].total == 2
    stop()


def test_a_listener_runs_off_the_callers_thread_and_may_unsubscribe_there(ref):
    threads, stops = [], []

    def listener(_):
        wait_until(lambda: stops)[0]()
        threads.append(threading.current_thread())

    stops.append(shared_store(ref).subscribe(listener))
    (thread,) = wait_until(lambda: threads)
    assert thread is not threading.current_thread()
    wait_until(lambda: not thread.is_alive())


def test_a_listener_that_fails_does_not_stop_the_others(ref, caplog):
    store, heard = shared_store(ref), []
    stops = [store.subscribe(lambda _: 1 / 0), store.subscribe(heard.append)]
    put(ref.path, 2)
    wait_until(lambda: heard and heard[-1].total == 2)
    for stop in stops:
        stop()
    assert "ZeroDivisionError" in caplog.text


def test_a_crash_is_told_and_the_next_subscriber_gets_a_working_store(ref):
    store, first, second = shared_store(ref), [], []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Engine, "step", lambda *_: 1 / 0)
        stop_first = store.subscribe(first.append)
        assert isinstance(wait_until(lambda: first)[0].crash, ZeroDivisionError)
    stop_second = store.subscribe(second.append)
    stop_first()
    assert wait_until(lambda: second)[0].total == store.snapshot.total == 1
    stop_second()
