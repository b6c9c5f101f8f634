"""Runs all of a program's subscriptions on one shared store.

Listeners are called off the store's thread, so that a slow one holds up nobody else.
"""

import logging
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Generic, TypeVar

from taskpanel.agents.lists.choice import Request
from taskpanel.agents.model import KnownList
from taskpanel.history.archive import last_statuses
from taskpanel.ledger.reader import LedgerReader
from taskpanel.settings.model import Settings
from taskpanel.store.engine import WatchedList
from taskpanel.store.feed import UNGATHERED
from taskpanel.store.follower import Follower
from taskpanel.store.store import Store, Subscriber
from taskpanel.store.view import ListSnapshot, View
from taskpanel.tasks.source import ListRef

T = TypeVar("T")

Stop = Callable[[], None]

_MOST_WAITING = 16
_THREAD_NAME = "taskpanel-listener"


class _Mailbox(Generic[T]):
    """Gives one listener its items in order, on a thread that lives only while any is waiting."""

    def __init__(self, listener: Callable[[T], object]) -> None:
        self._listener = listener
        self._lock = threading.Lock()
        self._waiting: deque[tuple[T, bool]] = deque(maxlen=_MOST_WAITING)
        self._thread: threading.Thread | None = None
        self._is_open = True

    def post(self, item: T, *, is_milestone: bool = False) -> None:
        """Queue an item in place of the last one that still waits.

        A milestone, such as a completed list, is replaced only by another milestone.
        """
        with self._lock:
            if self._waiting and (is_milestone or not self._waiting[-1][1]):
                self._waiting.pop()
            self._waiting.append((item, is_milestone))
            if self._is_open and self._thread is None:
                self._thread = threading.Thread(target=self._serve, name=_THREAD_NAME, daemon=True)
                self._thread.start()

    def close(self) -> None:
        """Stop deliveries, and wait for a call under way unless the caller is itself a listener."""
        with self._lock:
            self._is_open, thread = False, self._thread
        if thread and threading.current_thread().name != _THREAD_NAME:
            thread.join()

    def _serve(self) -> None:
        while True:
            with self._lock:
                if not (self._is_open and self._waiting):
                    self._thread = None
                    return
                item, _ = self._waiting.popleft()
            try:
                self._listener(item)
            except BaseException:
                # Catch even SystemExit: one subscriber's bug must not stop its later calls.
                logging.getLogger("taskpanel").exception("a subscriber failed")


class _OneLedger:
    deadline = math.inf

    def __init__(self, ref: ListRef, mailbox: _Mailbox[ListSnapshot]) -> None:
        self._ref, self._mailbox = ref, mailbox
        statuses = partial(last_statuses, ref, settings=Settings(str(ref.path.parent.parent)))
        self._wanted = [WatchedList(KnownList(ref), partial(LedgerReader, ref.path), statuses)]
        self._told: ListSnapshot | None = None

    def wanted(self) -> list[WatchedList]:
        return self._wanted

    def receive(self, lists: Mapping[ListRef, ListSnapshot]) -> None:
        if (snapshot := lists[self._ref]) is not self._told:
            self._told = snapshot
            self._mailbox.post(snapshot, is_milestone=snapshot.complete)

    def crashed(self, error: Exception) -> None:
        """Do nothing. The store logs the error, and the next subscription starts it again."""


class Subscriptions:
    def __init__(self) -> None:
        self.start_over()

    def start_over(self) -> None:
        """Make a new store. A forked child needs one, since it has none of its parent's threads."""
        self._store = Store(timing=UNGATHERED)

    def to_ledger(self, ref: ListRef, listener: Callable[[ListSnapshot], object]) -> Stop:
        mailbox = _Mailbox(listener)
        return self._start(_OneLedger(ref, mailbox), mailbox)

    def to_agents(self, settings: Settings, listener: Callable[[View], object]) -> Stop:
        mailbox = _Mailbox(listener)
        follower = Follower(self._store, Request.for_no_list(), settings, all_lists=True)
        follower.listener = mailbox.post
        return self._start(follower, mailbox)

    def _start(self, subscriber: Subscriber, mailbox: _Mailbox[Any]) -> Stop:
        store = self._store
        store.add(subscriber)

        def stop() -> None:
            if store is self._store:
                store.remove(subscriber)
                mailbox.close()

        return stop


SUBSCRIPTIONS = Subscriptions()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=SUBSCRIPTIONS.start_over)
