import os
import queue
import signal
import threading
import time

import pytest

from taskpanel.errors import TaskpanelError
from taskpanel.system import tmux
from tests.support.tmux import private_tmux
from tests.support.waiting import wait_until


@pytest.fixture
def server(monkeypatch):
    with private_tmux(monkeypatch) as server:
        server("new-session", "-d", "cat")
        server("select-pane", "-T", "✋ Action  Required")
        monkeypatch.setenv("TMUX", server("display-message", "-p", "#{socket_path},#{pid},0"))
        yield server


@pytest.fixture
def pid(server):
    return int(server("display-message", "-p", "#{pane_pid}"))


def test_a_word_that_ends_in_a_semicolon_stays_one_word(server):
    assert tmux.run(["set", "@a", "end;"], ["show", "-v", "@a"]) == "end;"


def test_a_failure_has_the_words_of_tmux(server):
    with pytest.raises(TaskpanelError, match=r"tmux: can't find pane: %9"):
        tmux.run(["select-pane", "-t", "%9"])


def test_a_one_shot_lookup_waits_for_the_title(server, pid):
    assert tmux.pane_title(pid) == "✋ Action  Required"
    assert tmux.pane_title(os.getpid()) is None
    server("select-pane", "-T", "Ready")
    assert tmux.pane_title(pid, since=time.time()) == "Ready"


def test_outside_tmux_no_title_is_known(pid, monkeypatch):
    monkeypatch.delenv("TMUX")
    assert tmux.pane_title(pid) is None


def test_a_dead_pane_holds_no_process(server, pid):
    server("set", "remain-on-exit", "on")
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: server("display-message", "-p", "#{pane_dead}") == "1")
    assert tmux.panes() == {}


def test_a_background_lookup_answers_while_tmux_is_frozen_and_tells_of_the_title(server, pid):
    changes = queue.Queue()
    server_pid = int(server("display-message", "-p", "#{pid}"))
    with tmux.BackgroundTitles(changes.put).in_use():
        os.kill(server_pid, signal.SIGSTOP)
        try:
            assert tmux.pane_title(pid) is None
        finally:
            os.kill(server_pid, signal.SIGCONT)
        wait_until(lambda: tmux.pane_title(pid) == "✋ Action  Required")
        assert changes.get(timeout=10) == [pid]
        server("select-pane", "-T", "Ready")
        since = time.time()
        assert tmux.pane_title(pid, since) is None
        assert changes.get(timeout=10) == [pid]
        assert tmux.pane_title(pid, since) == "Ready"


def test_an_unchanged_title_is_looked_up_again_only_just_after_a_call(server, pid, monkeypatch):
    changes, since = queue.Queue(), time.time()
    monkeypatch.setattr(tmux, "_EAGER_SECONDS", 600.0)
    with tmux.BackgroundTitles(changes.put).in_use():
        for _ in range(3):
            tmux.pane_title(pid, since)
            assert changes.get(timeout=10) == [pid]
        monkeypatch.setattr(tmux, "_EAGER_SECONDS", 0.0)
        tmux.pane_title(pid, since)
        wait_until(lambda: all(each.name != "tmux titles" for each in threading.enumerate()))
    assert changes.empty()
