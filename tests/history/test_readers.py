"""A long import reads in other processes."""

import multiprocessing
import os
import subprocess
import sys
import threading

import psutil
import pytest

from taskpanel.history import importing
from taskpanel.history.model import HistoryError
from taskpanel.settings.model import Settings
from tests.support.agent_files import session_id
from tests.support.archives import assert_readers_agree
from tests.support.conversations import Conversation
from tests.support.platforms import IS_WINDOWS
from tests.support.waiting import wait_until

STALLS = """
from taskpanel.history import archive, importing
from taskpanel.settings.model import Settings
import os
importing.PARALLEL_BYTES, os.cpu_count = 0, lambda: 2
stall = lambda *_: (print("reading", flush=True), input())
importing.catch_up(archive.History(), Settings(), stall, may_use_all_cores=True)
"""


@pytest.fixture
def long_talks(config, shop, monkeypatch):
    """They tell more than a pipe holds, so their readers are still at work when we act."""
    monkeypatch.setattr(importing, "PARALLEL_BYTES", 0)
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    for digit in range(1, 7):
        Conversation(config, shop, 100.0, session_id(digit)).create(1, description="x" * 900_000)


@pytest.mark.parametrize("has_threads", [False, True])
def test_they_import_what_one_process_does(talk, monkeypatch, tmp_path, has_threads):
    if has_threads:
        # The readers are then started afresh, as on macOS and Windows, and not forked.
        monkeypatch.setattr(threading, "active_count", lambda: 2)
    talk.create(1, metadata={"a": 1}).update(1, "in_progress").subagent("a").edit("a.py")
    Conversation(talk.config, talk.cwd, 200.0, session_id(2)).todos(("A", "pending"))
    talk.wait(1).update(1, "completed").listing(("1", "Task 1", "completed"))
    assert_readers_agree(monkeypatch, tmp_path)


def test_a_reader_that_dies_is_named_and_the_next_import_goes_on(history, long_talks, caught_up):
    def kill_readers(*_):
        for reader in multiprocessing.active_children():
            reader.kill()

    with pytest.raises(HistoryError, match="ended early"):
        importing.catch_up(history, Settings(), kill_readers, may_use_all_cores=True)
    assert len(caught_up()) == 6


def test_no_reader_outlives_an_import_that_is_killed(long_talks):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", STALLS], **pipes) as process:
        assert process.stdout.readline().strip() == b"reading"
        readers = psutil.Process(process.pid).children()
        process.kill()
        # They hold its stderr, so this ends only once they have.
        # This read ends only when they have. On Windows, one that was still starting complains.
        assert process.stderr.read() == b"" or IS_WINDOWS
    assert len(readers) >= 2
    wait_until(lambda: all(map(has_ended, readers)))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
