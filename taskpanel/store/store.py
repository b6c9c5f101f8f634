"""Keeps the agents and lists of one process up to date for its subscribers.

One thread steps every list, one watcher receives all file events, and one worker thread
does whatever may block.
"""

import logging
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Event, Lock, Thread, current_thread
from typing import Protocol

from taskpanel.agents.lists.machine import Machine
from taskpanel.clock import Clock
from taskpanel.settings.model import Settings
from taskpanel.store.engine import Engine, WatchedList
from taskpanel.store.feed import AgentFeed, Runtime, Timing
from taskpanel.store.view import ListSnapshot
from taskpanel.store.watcher import Watcher
from taskpanel.tasks.source import ListRef


class Subscriber(Protocol):
    """A client of the store. The store asks it which lists it wants, and sends it their snapshots.

    These calls are made on the store's thread.
    """

    @property
    def deadline(self) -> float: ...
    def wanted(self) -> Sequence[WatchedList]: ...
    def receive(self, lists: Mapping[ListRef, ListSnapshot]) -> None: ...
    def crashed(self, error: Exception) -> None: ...


class Store:
    """Keeps the lists and agents that its subscribers want up to date, on background threads.

    The threads start with the first subscriber, and stop when the last one leaves.
    """

    def __init__(self, clock: Clock | None = None, timing: Timing | None = None) -> None:
        self.clock, self.timing = clock or Clock(), timing or Timing()
        self.watcher = Watcher()
        self.worker = ThreadPoolExecutor(1, "taskpanel-worker")
        self._lock = Lock()
        self._thread: Thread | None = None
        self._alarm = Event()
        # This tuple is replaced whole, because the thread reads it without the lock.
        self._subscribers: tuple[Subscriber, ...] = ()
        self._lists: dict[ListRef, Engine] = {}
        self._feeds: dict[Settings, AgentFeed] = {}
        self._feeds_in_use: set[Settings] = set()
        self._kept: set[ListRef] = set()
        self._has_crashed = self._is_woken = False
        self._lists_due = 0.0

    @property
    def runtime(self) -> Runtime:
        return Runtime(self.clock, self.timing, self.watcher, self.worker, self.wake)

    def add(self, subscriber: Subscriber) -> None:
        with self._lock:
            if self._has_crashed:
                self._halt()
            self._subscribers += (subscriber,)
            if self._thread is None:
                self._is_woken = True
                self._thread = Thread(target=self._run, name="taskpanel-store", daemon=True)
                self._thread.start()
        self.wake()

    def remove(self, subscriber: Subscriber) -> None:
        with self._lock:
            self._subscribers = tuple(each for each in self._subscribers if each is not subscriber)
            if not self._subscribers:
                self._halt()
        self.wake()

    def wake(self) -> None:
        self._is_woken = True
        self._alarm.set()

    def toggle_keep(self, ref: ListRef) -> None:
        if engine := self._lists.get(ref):
            engine.toggle_keep()

    def agent_feed(self, settings: Settings) -> AgentFeed:
        """Returns the feed of agents for these settings, which subscribers share.

        Call it only from a subscriber's `wanted`.
        """
        if settings not in self._feeds:
            runtime = self.runtime._replace(wake=self._alarm.set)
            self._feeds[settings] = AgentFeed(Machine(settings, self.clock), runtime)
            self._feeds[settings].step()
        self._feeds_in_use.add(settings)
        return self._feeds[settings]

    def step(self) -> float:
        """Rereads what changed, updates the subscribers, and returns when to step next."""
        is_woken, self._is_woken = self._is_woken, False
        scans = [feed.scans for feed in self._feeds.values()]
        for feed in self._feeds.values():
            feed.step()
        has_news = scans != [feed.scans for feed in self._feeds.values()]
        if is_woken or has_news or self.clock.now() >= self._lists_due:
            self._lists_due = self._step_lists()
        return min([self._lists_due, *(feed.deadline for feed in self._feeds.values())])

    def _step_lists(self) -> float:
        self._feeds_in_use = set()
        asked = [(subscriber, subscriber.wanted()) for subscriber in self._subscribers]
        wanted: dict[ListRef, WatchedList] = {}
        for each in (each for _, lists in asked for each in lists):
            if each.policy or each.list.ref not in wanted:
                wanted[each.list.ref] = each
        self._close_unwanted(wanted)
        now = self.clock.now()
        for ref, each in wanted.items():
            if ref not in self._lists:
                self._lists[ref] = Engine(each, self.runtime, kept=ref in self._kept)
            if self._lists[ref].is_due(each, now):
                self._lists[ref].step(each)
        for subscriber, lists in asked:
            subscriber.receive({e.list.ref: self._lists[e.list.ref].snapshot for e in lists})
        parts: list[Engine | Subscriber] = [*self._lists.values(), *(each for each, _ in asked)]
        return min([now + self.timing.poll, *(each.deadline for each in parts)])

    def _close_unwanted(self, wanted: Mapping[ListRef, WatchedList]) -> None:
        for settings in self._feeds.keys() - self._feeds_in_use:
            self._feeds.pop(settings).close()
        for ref in self._lists.keys() - wanted.keys():
            engine = self._lists.pop(ref)
            engine.close()
            self._kept = self._kept | {ref} if engine.is_kept else self._kept - {ref}

    def _run(self) -> None:
        """Steps, and then sleeps until the next deadline or a wake, until it is halted."""
        try:
            while self._thread is current_thread():
                self._alarm.wait(max(self.step() - self.clock.now(), 0.0))
                self._alarm.clear()
        except Exception as error:
            self._has_crashed = True
            logging.getLogger("taskpanel").error("the store stopped", exc_info=error)
            for subscriber in self._subscribers:
                subscriber.crashed(error)
        finally:
            self._feeds_in_use = set()
            self._close_unwanted({})
            self.watcher.close()
            self.worker.shutdown()
            self.worker = ThreadPoolExecutor(1, "taskpanel-worker")

    def _halt(self) -> None:
        thread, self._thread = self._thread, None
        self._alarm.set()
        if thread and thread is not current_thread():
            thread.join()
        self._has_crashed = False
