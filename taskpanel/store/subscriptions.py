"""Runs all of a program's subscriptions on one shared store.

Listeners are called off the store's thread, so that a slow one holds up nobody else.
"""

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Generic, TypeVar

from taskpanel.agents.lists.choice import Request
from taskpanel.agents.model import AgentProgress, KnownList
from taskpanel.history.archive import last_statuses
from taskpanel.ledger.reader import LedgerReader
from taskpanel.settings.model import Settings
from taskpanel.store.feed import UNGATHERED
from taskpanel.store.follower import Follower
from taskpanel.store.store import Store, Subscriber, WatchedList
from taskpanel.store.view import ListSnapshot, View
from taskpanel.tasks.source import ListRef

T = TypeVar("T")

# After this long, a call counts as slow, and the other listeners move to another thread.
_PATIENCE_SECONDS = 0.05
_THREADS_KEPT = 2
_MOST_WAITING = 16


class Mailbox(Generic[T]):
    """One listener and its queue of items, which it is given one at a time, in order."""

    def __init__(self, listener: Callable[[T], object]) -> None:
        self.listener = listener
        self.waiting: deque[tuple[T, bool]] = deque(maxlen=_MOST_WAITING)


class Listeners:
    """Delivers items to listeners, on two threads and one more for each slow listener."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._open: set[Mailbox[Any]] = set()
        self._ready: deque[Mailbox[Any]] = deque()
        self._calls: dict[Mailbox[Any], float] = {}
        self._threads: set[threading.Thread] = set()

    def open(self, listener: Callable[[T], object]) -> Mailbox[T]:
        mailbox = Mailbox(listener)
        with self._changed:
            self._open.add(mailbox)
            self._keep_one_spare()
        return mailbox

    def post(self, mailbox: Mailbox[T], item: T, *, is_milestone: bool = False) -> None:
        """Queue an item for the mailbox's listener, in place of the last one that still waits.

        A milestone, such as a completed list, is replaced only by another milestone.
        """
        with self._changed:
            if mailbox not in self._open:
                return
            if not (mailbox.waiting or mailbox in self._calls):
                self._ready.append(mailbox)
            if mailbox.waiting and (is_milestone or not mailbox.waiting[-1][1]):
                mailbox.waiting.pop()
            mailbox.waiting.append((item, is_milestone))
            self._changed.notify_all()

    def close(self, mailbox: Mailbox[Any]) -> None:
        """Stop deliveries, and wait for a call under way unless the caller is itself a listener."""
        with self._changed:
            self._open.discard(mailbox)
            mailbox.waiting.clear()
            if mailbox in self._ready:
                self._ready.remove(mailbox)
            self._changed.notify_all()
            if threading.current_thread() not in self._threads:
                self._changed.wait_for(lambda: mailbox not in self._calls)

    def _keep_one_spare(self) -> None:
        if len(self._threads) == len(self._calls):
            thread = threading.Thread(target=self._serve, name="taskpanel-listener", daemon=True)
            self._threads.add(thread)
            thread.start()

    def _serve(self) -> None:
        while taken := self._take():
            mailbox, item = taken
            try:
                mailbox.listener(item)
            except BaseException:
                # Catch even SystemExit: one subscriber's bug must not stop the list for the others.
                logging.getLogger("taskpanel").exception("a subscriber failed")
            with self._changed:
                del self._calls[mailbox]
                if mailbox.waiting:
                    self._ready.append(mailbox)
                self._changed.notify_all()

    def _take(self) -> tuple[Mailbox[Any], object] | None:
        with self._changed:
            while self._open and len(self._threads) - len(self._calls) <= _THREADS_KEPT:
                now = time.monotonic()
                pause = max(self._calls.values(), default=-1e9) + _PATIENCE_SECONDS - now
                if self._ready and pause <= 0:
                    mailbox = self._ready.popleft()
                    self._calls[mailbox] = now
                    self._keep_one_spare()
                    return mailbox, mailbox.waiting.popleft()[0]
                self._changed.wait(pause if self._ready else None)
            self._threads.discard(threading.current_thread())
            return None


Stop = Callable[[], None]


class _OneLedger:
    deadline = float("inf")

    def __init__(self, ref: ListRef, post: Callable[[ListSnapshot], None]) -> None:
        self._ref, self._post = ref, post
        evidence = partial(last_statuses, ref, settings=Settings(str(ref.path.parent.parent)))
        self._wanted = [WatchedList(KnownList(ref), partial(LedgerReader, ref.path), evidence)]
        self._told: ListSnapshot | None = None

    def wanted(self) -> list[WatchedList]:
        return self._wanted

    def receive(self, lists: Mapping[ListRef, ListSnapshot]) -> None:
        if (snapshot := lists[self._ref]) is not self._told:
            self._told = snapshot
            self._post(snapshot)

    def crashed(self, error: Exception) -> None:
        """Do nothing. The store logs the error, and the next subscription starts it again."""


class Subscriptions:
    def __init__(self) -> None:
        self.start_over()

    def start_over(self) -> None:
        """Make a new store. A forked child needs one, since it has none of its parent's threads."""
        self._store, self._listeners = Store(timing=UNGATHERED), Listeners()

    def to_ledger(self, ref: ListRef, listener: Callable[[ListSnapshot], object]) -> Stop:
        listeners = self._listeners
        mailbox = listeners.open(listener)

        def post(snapshot: ListSnapshot) -> None:
            listeners.post(mailbox, snapshot, is_milestone=snapshot.complete)

        return self._start(_OneLedger(ref, post), mailbox)

    def to_agents(
        self, settings: Settings, listener: Callable[[tuple[AgentProgress, ...]], object]
    ) -> Stop:
        listeners = self._listeners
        mailbox = listeners.open(listener)

        def post(view: View) -> None:
            listeners.post(mailbox, view.agents)

        follower = Follower(self._store, Request.for_no_list(), settings, all_lists=True)
        follower.listener = post
        return self._start(follower, mailbox)

    def _start(self, subscriber: Subscriber, mailbox: Mailbox[Any]) -> Stop:
        store, listeners = self._store, self._listeners
        store.add(subscriber)

        def stop() -> None:
            if store is self._store:
                store.remove(subscriber)
                listeners.close(mailbox)

        return stop


SUBSCRIPTIONS = Subscriptions()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=SUBSCRIPTIONS.start_over)
