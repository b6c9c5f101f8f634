"""One store serves all of a program's subscriptions."""

import asyncio
import os
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest

from taskpanel import TaskList
from taskpanel.store.engine import Engine
from tests.support.children import run_together
from tests.support.ledgers import put
from tests.support.waiting import wait_until


@pytest.fixture
def subscribe(folder):
    put(folder, 1)
    with ExitStack() as stack:

        def subscribe(listener, name="work"):
            stop = TaskList(name).subscribe(listener)
            stack.callback(stop)
            return stop

        yield subscribe


def inotify_instances():
    links = (os.path.realpath(each) for each in Path("/proc/self/fd").iterdir())
    return sum("inotify" in link for link in links)


@pytest.mark.own_platform
@pytest.mark.skipif(sys.platform != "linux", reason="counts inotify instances")
def test_twenty_lists_take_the_threads_and_the_watcher_of_one(subscribe, config):
    threads, instances = set(threading.enumerate()), inotify_instances()
    totals = {}
    for name in map(str, range(20)):
        subscribe(lambda snapshot, name=name: totals.update({name: snapshot.total}), name)
        put(config / "tasks" / name, 1)
    wait_until(lambda: sum(totals.values()) == 20)
    wait_until(lambda: len(set(threading.enumerate()) - threads) <= 5)
    assert inotify_instances() == instances + 1


def test_two_subscribers_of_a_list_read_it_once(subscribe, folder, reads):
    os.utime(folder / "1.json", (1, 1))
    first, second = [], []
    subscribe(first.append)
    subscribe(second.append)
    wait_until(lambda: first and second)
    assert reads == ["1.json"]


def test_the_first_subscriber_starts_it_and_the_last_stops_it(subscribe, folder):
    before = set(threading.enumerate())
    first, second = [], []
    stop_first, stop_second = subscribe(first.append), subscribe(second.append)
    wait_until(lambda: first and second)
    stop_first()
    stop_first()
    put(folder, 2)
    wait_until(lambda: second[-1].total == 2)
    assert len(first) == 1
    stop_second()
    wait_until(lambda: set(threading.enumerate()) <= before)


def test_it_starts_again_with_the_list_as_it_is_then(subscribe, folder):
    subscribe(lambda _: None)()
    put(folder, 2)
    heard = []
    subscribe(heard.append)
    assert wait_until(lambda: heard)[0].total == 2


def test_a_listener_runs_off_the_callers_thread_and_may_unsubscribe_there(subscribe):
    threads, stops = [], []

    def listener(_):
        wait_until(lambda: stops)[0]()
        threads.append(threading.current_thread())

    stops.append(subscribe(listener))
    (thread,) = wait_until(lambda: threads)
    assert thread is not threading.current_thread()
    wait_until(lambda: not thread.is_alive())


def test_slow_listeners_hold_up_nobody_and_still_hear_of_a_completion(subscribe, folder):
    release, stuck, slow, quick = threading.Event(), [], [], []

    def block(snapshot):
        stuck.append(snapshot)
        release.wait(60)
        slow.append(snapshot)

    try:
        for _ in range(5):
            subscribe(block)
        wait_until(lambda: len(stuck) == 5)
        subscribe(quick.append)
        put(folder, 1, "completed")
        wait_until(lambda: quick and quick[-1].complete)
        (folder / "1.json").unlink()
        wait_until(lambda: not quick[-1].total)
    finally:
        release.set()
    wait_until(lambda: sum(not each.total for each in slow) == 5)
    assert sum(each.complete for each in slow) == 5


def test_stop_waits_for_a_call_under_way(subscribe):
    began, release, order = threading.Event(), threading.Event(), []
    stop = subscribe(lambda _: (began.set(), release.wait(60), order.append("call")))
    assert began.wait(30)
    stopper = threading.Thread(target=lambda: (stop(), order.append("stop")))
    stopper.start()
    stopper.join(0.1)
    release.set()
    stopper.join()
    assert order == ["call", "stop"]


@pytest.mark.parametrize("error", [ZeroDivisionError, SystemExit, asyncio.CancelledError])
def test_a_listener_that_fails_stops_neither_itself_nor_others(subscribe, folder, caplog, error):
    failing, heard = [], []

    def fail(snapshot):
        failing.append(snapshot)
        raise error

    subscribe(fail)
    subscribe(heard.append)
    wait_until(lambda: error.__name__ in caplog.text)
    put(folder, 2)
    wait_until(lambda: heard and heard[-1].total == failing[-1].total == 2)


def test_a_listener_cannot_alter_what_another_sees(subscribe, folder):
    put(folder, 1, metadata={"tags": ["a"]}, other=[1])
    first, second = [], []
    subscribe(first.append)
    task = wait_until(lambda: first)[0].tasks[0]
    task.metadata["tags"].append("b")
    task.other.append(2)
    subscribe(second.append)
    task = wait_until(lambda: second)[0].tasks[0]
    assert (task.metadata, task.other) == ({"tags": ["a"]}, [1])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_can_subscribe(folder):
    code = """
        import os, threading
        from taskpanel import TaskList
        tasks = TaskList(folder=folder)

        def hears_of_a_new_task():
            heard, wanted = threading.Event(), len(tasks.list()) + 1
            tasks.subscribe(lambda snapshot: snapshot.total == wanted and heard.set())
            tasks.create("One more")
            return heard.wait(60)

        in_parent = hears_of_a_new_task()
        if not (child := os.fork()):
            os._exit(0 if hears_of_a_new_task() else 1)
        result = [in_parent, os.waitpid(child, 0)[1]]
    """
    assert run_together(code, folder) == [[True, 0]]


def test_after_a_crash_the_next_subscriber_starts_the_store_again_for_all(subscribe, caplog):
    first, second = [], []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Engine, "step", lambda *_: 1 / 0)
        subscribe(first.append)
        wait_until(lambda: "the store stopped" in caplog.text)
    subscribe(second.append)
    assert wait_until(lambda: first and second)[0].total == 1
