import os
from contextlib import ExitStack

import pytest

from taskpanel.history.archive import History
from taskpanel.ledger import reader
from taskpanel.store.feed import Timing
from taskpanel.store.reset import ListPolicy, ResetPolicy
from taskpanel.store.store import Store
from taskpanel.tasks.source import ListRef
from tests.support.subscribers import OneList
from tests.support.waiting import wait_until


@pytest.fixture
def history(tmp_path):
    return History(tmp_path / "history" / "history.sqlite3")


@pytest.fixture
def resetting(history):
    return ListPolicy(history, ResetPolicy.ALWAYS)


@pytest.fixture
def recording(history):
    return ListPolicy(history, ResetPolicy.NEVER)


@pytest.fixture
def reads(monkeypatch):
    """The name of each task file that is opened, in order."""
    names = []
    read_small = reader.read_small

    def noting(path):
        names.append(os.path.basename(path))
        return read_small(path)

    monkeypatch.setattr(reader, "read_small", noting)
    return names


@pytest.fixture
def watch():
    """Start a real store. Unless a test asks for the poll, only events can move it."""
    with ExitStack() as stack:

        def start(ref, poll=3600.0):
            ref = ref if isinstance(ref, ListRef) else ListRef(ref.name, ref)
            store = Store(timing=Timing(poll=poll))
            subscriber = OneList(store, ref)
            store.add(subscriber)
            stack.callback(store.remove, subscriber)
            wait_until(lambda: store.watcher._watched or subscriber.snapshot.watch_error)
            return subscriber

        yield start


@pytest.fixture
def figures(request, capsys):
    """Print a measurement, if this is a soak test."""

    def show(text):
        if request.node.get_closest_marker("soak"):
            with capsys.disabled():
                print(f"\n{text}")

    return show
