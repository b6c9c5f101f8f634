"""A real follower, watchdog and history, worked hard: what they hold must stay flat."""

import gc
import os
import queue
import sys
import threading
from typing import NamedTuple

import psutil
import pytest

from taskpanel.agents.lists.requests import request_for
from taskpanel.settings.model import Settings
from taskpanel.store import reset
from taskpanel.store.feed import Timing
from taskpanel.store.follower import Follower
from taskpanel.store.store import Store
from taskpanel.tasks.source import ListRef
from tests.support.agent_files import append, line, put_session, session_id, transcript_path
from tests.support.kernel_counts import inotify_watches
from tests.support.ledgers import put
from tests.support.waiting import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="counts watches in /proc")

TASKS = 20


class Held(NamedTuple):
    resident_kib: int
    blocks: int
    threads: int
    descriptors: int
    watches: int


def held():
    gc.collect()
    process = psutil.Process()
    memory = process.memory_info().rss >> 10, sys.getallocatedblocks()
    return Held(*memory, threading.active_count(), process.num_fds(), inotify_watches())


class Panel:
    def __init__(self, config, history):
        self.tasks = config / "tasks"
        self.history = history
        self.config, self.store = config, Store(timing=Timing(debounce=0, gather=0))
        settings = Settings(str(config), reset_delay=0.001)
        request = request_for(settings, "work", cwd=config)
        self.follower = Follower(self.store, request, settings, history, all_lists=True)
        self._views = queue.SimpleQueue()
        self.follower.listener = self._views.put

    def wait_for(self, condition):
        while not condition(view := self._views.get(timeout=30)):
            assert view.snapshot.crash is None

    def change(self, number):
        status = ("pending", "in_progress")[number // TASKS % 2]
        put(self.tasks / "work", number % TASKS, status, subject="Work", description=str(number))
        if number % TASKS == TASKS - 1:
            wanted = [str(each) for each in range(number - TASKS + 1, number + 1)]
            self.wait_for(lambda view: [t.description for t in view.snapshot.tasks] == wanted)

    def reset(self, number):
        put(self.tasks / "work", number + 1)
        self.wait_for(lambda view: view.snapshot.total)
        put(self.tasks / "work", number + 1, "completed")
        self.wait_for(lambda view: not view.snapshot.total)

    def switch(self, number):
        ref = ListRef(f"list-{number}", self.tasks / f"list-{number}")
        put(ref.path, 1)
        self.follower.browse(ref)
        self.wait_for(lambda view: view.choice.ref == ref and view.snapshot.total)

    def agent(self, number):
        """One comes, in a project of its own, works and goes."""
        session, cwd = f"{number:08}{session_id(0)[8:]}", self.config / f"project-{number}"
        append(transcript_path(self.config, cwd, session), line(type="user", cwd=str(cwd)))
        path = put_session(self.config, session, cwd, status="busy")
        put(self.tasks / session, 1)
        self.wait_for(lambda view: view.agents and view.agents[0].total)
        path.unlink()
        self.wait_for(lambda view: not view.agents)

    def at_rest(self):
        """What is held once the watches have settled and history is written."""

        def resting():
            engines = list(self.store._lists.values())
            notes = engines[0]._recorder
            is_written = not (notes._waiting or notes._writing)
            feeds = list(self.store._feeds.values())
            is_settled = not any(feed._needs_rescan or feed._dirty for feed in feeds)
            is_watched = engines[0]._feed.watch in self.store.watcher._clients
            return len(engines) == 1 and is_written and is_settled and is_watched

        # One reading may catch a file that is open for an instant, so take the least of a few.
        return Held(*map(min, *(wait_until(resting) and held() for _ in range(3))))


@pytest.fixture
def panel(config, folder, history, monkeypatch):
    monkeypatch.setattr(reset, "GATHER_SECONDS", 0.02)
    folder.mkdir(parents=True)
    panel = Panel(config, history)
    panel.follower.start()
    panel.wait_for(lambda view: view.snapshot.loaded)
    yield panel
    panel.follower.stop()


@pytest.mark.parametrize(
    ("action", "times"),
    [
        ("change", 2000),
        ("reset", 40),
        ("switch", 40),
        ("agent", 40),
        pytest.param("change", 100_000, marks=pytest.mark.soak),
        pytest.param("reset", 1000, marks=pytest.mark.soak),
        pytest.param("agent", 3000, marks=pytest.mark.soak),
        pytest.param("switch", 1000, marks=pytest.mark.soak),
    ],
)
def test_memory_threads_descriptors_and_watches_stay_flat(panel, action, times, figures):
    act, warm_up = getattr(panel, action), times // 5
    for number in range(warm_up):
        act(number)
    before = panel.at_rest()
    for number in range(warm_up, warm_up + times):
        act(number)
    after = panel.at_rest()
    figures(f"{action} x {times:,}\n  before {before}\n  after  {after}")
    assert before.watches > 0
    # A busy thread can keep a file open through all three readings.
    wait_until(lambda: held()[2:] == before[2:])
    assert after.blocks - before.blocks < 1500
    assert after.resident_kib - before.resident_kib < 8 * 1024
    if action == "reset":
        assert [run.outcome for run in panel.history.runs()] == ["completed"] * (warm_up + times)
        assert sorted(os.listdir(panel.tasks / "work")) == [".highwatermark", ".lock"]
