"""Keeps the agents and lists of one process up to date for its subscribers.

One thread steps every list, one watcher receives all file events, and one worker thread
does whatever may block.
"""

import logging
import math
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, Protocol

from taskpanel.agents.lists.machine import Machine
from taskpanel.agents.model import KnownList
from taskpanel.clock import Clock
from taskpanel.settings.model import Settings
from taskpanel.store.engine import Engine, FindStatuses
from taskpanel.store.feed import AgentFeed, Timing
from taskpanel.store.reset import ListPolicy
from taskpanel.store.view import ListSnapshot
from taskpanel.store.watcher import Watcher
from taskpanel.tasks.source import ListRef, ListSource


class WatchedList(NamedTuple):
    list: KnownList
    open: Callable[[], ListSource]
    last_statuses: FindStatuses
    policy: ListPolicy | None = None
    hold: str | None = None
    """This is a reason for the list's reset to wait."""


class Subscriber(Protocol):
    """A client of the store, which asks it for the lists it wants and gives it their snapshots.

    These calls are made on the store's thread.
    """

    @property
    def deadline(self) -> float: ...
    def wanted(self) -> Sequence[WatchedList]: ...
    def receive(self, lists: Mapping[ListRef, ListSnapshot]) -> None: ...
    def crashed(self, error: Exception) -> None: ...


class _OpenList:
    def __init__(self, store: "Store", wanted: WatchedList, kept: bool) -> None:
        self._store = store
        self.deadline = 0.0
        self._is_due = True
        self._hold: str | None = None
        self.engine = Engine(
            wanted.list,
            wanted.open(),
            store.clock,
            self.wake,
            self._submit,
            store.timing,
            store.watcher.new_watch,
            wanted.last_statuses,
            kept=kept,
        )

    def wake(self) -> None:
        self._is_due = True
        self._store.wake()

    def step(self, wanted: WatchedList, now: float) -> None:
        engine = self.engine
        if wanted.policy:
            engine.rename(wanted.list)
        is_asked_anew = (wanted.policy, wanted.hold) != (engine.policy, self._hold)
        if self._is_due or is_asked_anew or self.deadline <= now or engine.may_poll(now):
            self._is_due, self._hold = False, wanted.hold
            engine.step(wanted.policy, wanted.hold)
            self.deadline = engine.deadline

    def _submit(self, work: Callable[[], object]) -> Future[object]:
        job = self._store.worker.submit(work)
        job.add_done_callback(lambda _: self.wake())
        return job


class Store:
    """Keeps the lists and agents that its subscribers want up to date, on background threads.

    The threads start with the first subscriber, and stop when the last one leaves.
    """

    def __init__(self, clock: Clock | None = None, timing: Timing | None = None) -> None:
        self.clock, self.timing = clock or Clock(), timing or Timing()
        self.watcher = Watcher()
        self.worker = ThreadPoolExecutor(1, "taskpanel-worker")
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._alarm = threading.Event()
        # This tuple is replaced whole, because the thread reads it without the lock.
        self._subscribers: tuple[Subscriber, ...] = ()
        self._lists: dict[ListRef, _OpenList] = {}
        self._feeds: dict[Settings, AgentFeed] = {}
        self._feeds_in_use: set[Settings] = set()
        self._kept: set[ListRef] = set()
        self._has_crashed = self._is_woken = False
        self._lists_due = 0.0

    def add(self, subscriber: Subscriber) -> None:
        with self._lock:
            if self._has_crashed:
                self._halt()
            self._subscribers += (subscriber,)
            if self._thread is None:
                self._is_woken = True
                self._thread = threading.Thread(
                    target=self._run, name="taskpanel-store", daemon=True
                )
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
        """Stop a complete list from being reset, or allow the reset again."""
        if opened := self._lists.get(ref):
            opened.engine.toggle_keep()
            opened.wake()

    def agent_feed(self, settings: Settings) -> AgentFeed:
        """Return the feed of agents for these settings, which subscribers share.

        Call it only from a subscriber's `wanted`.
        """
        if settings not in self._feeds:
            machine, watch = Machine(settings, self.clock), self.watcher.new_watch
            self._feeds[settings] = AgentFeed(
                machine, self.clock, self._alarm.set, self.timing, watch
            )
            self._feeds[settings].step()
        self._feeds_in_use.add(settings)
        return self._feeds[settings]

    def step(self) -> float:
        """Reread changed agents and lists, update the subscribers, and return when to step next."""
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
                self._lists[ref] = _OpenList(self, each, ref in self._kept)
            self._lists[ref].step(each, now)
        for subscriber, lists in asked:
            subscriber.receive({e.list.ref: self._lists[e.list.ref].engine.snapshot for e in lists})
        return min(
            now + self.timing.poll,
            *(opened.deadline for opened in self._lists.values()),
            *(subscriber.deadline for subscriber, _ in asked),
            math.inf,
        )

    def _close_unwanted(self, wanted: Mapping[ListRef, WatchedList]) -> None:
        for settings in self._feeds.keys() - self._feeds_in_use:
            self._feeds.pop(settings).close()
        for ref in self._lists.keys() - wanted.keys():
            engine = self._lists.pop(ref).engine
            engine.close()
            if engine.is_kept:
                self._kept.add(ref)
            else:
                self._kept.discard(ref)

    def _run(self) -> None:
        """Steps, and then sleeps until the next deadline or a wake, until it is halted."""
        try:
            while self._thread is threading.current_thread():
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
        if thread and thread is not threading.current_thread():
            thread.join()
        self._has_crashed = False
