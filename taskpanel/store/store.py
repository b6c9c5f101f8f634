"""The shared store of one list: a thread that runs while it has subscribers."""

import logging
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from weakref import WeakValueDictionary

from taskpanel.agents.model import ListRef
from taskpanel.clock import Clock
from taskpanel.store.engine import Engine
from taskpanel.store.feed import Timing
from taskpanel.store.snapshot import ListSnapshot
from taskpanel.store.upkeep import Duties
from taskpanel.store.worker import Worker

Listener = Callable[[ListSnapshot], object]


@dataclass(eq=False)
class _Subscription:
    listener: Listener
    duties: Duties | None
    told: ListSnapshot | None = None


class _Run:
    """The store's life from its first subscriber to its last."""

    def __init__(self, store: "Store", ref: ListRef, clock: Clock, timing: Timing) -> None:
        # Stores are shared by weak reference, and one that runs must stay the one that is found.
        self._store = store
        self.subscriptions: list[_Subscription] = []
        self.snapshot = ListSnapshot()
        self.worker = Worker("taskpanel-store", clock)
        self._jobs = ThreadPoolExecutor(1, "taskpanel-upkeep")
        self.engine = Engine(ref, clock, self.worker.wake, self._submit, timing)

    def start(self) -> None:
        self.worker.start(self._step, self._close, self._crashed)

    def _submit(self, work: Callable[[], object]) -> Future[object]:
        job = self._jobs.submit(work)
        job.add_done_callback(lambda _: self.worker.wake())
        return job

    def _step(self) -> float:
        duties = next((each.duties for each in self.subscriptions if each.duties), None)
        self._tell(self.engine.step(duties))
        return self.engine.deadline

    def _tell(self, snapshot: ListSnapshot) -> None:
        self.snapshot = snapshot
        for subscription in self.subscriptions:
            if subscription.told is not snapshot and subscription in self.subscriptions:
                subscription.told = snapshot
                try:
                    subscription.listener(snapshot)
                except Exception:
                    # One subscriber's bug must not stop the list for the others.
                    logging.getLogger("taskpanel").exception("a subscriber failed")

    def _crashed(self, error: Exception) -> None:
        logging.getLogger("taskpanel").error("the store stopped", exc_info=error)
        self._tell(replace(self.snapshot, crash=error))

    def _close(self) -> None:
        self.engine.close()
        self._jobs.shutdown()


class Store:
    def __init__(self, ref: ListRef, clock: Clock, timing: Timing) -> None:
        self._place, self._clock, self._timing = ref, clock, timing
        self._lock = threading.Lock()
        self._run: _Run | None = None
        self._idle = ListSnapshot()

    @property
    def snapshot(self) -> ListSnapshot:
        run = self._run
        return run.snapshot if run else self._idle

    def subscribe(self, listener: Listener, duties: Duties | None = None) -> Callable[[], None]:
        """Call `listener` on the store's thread with the present snapshot and each later one.

        History and the reset run while a subscriber asks for them with `duties`.
        """
        subscription = _Subscription(listener, duties)
        with self._lock:
            run = self._run
            if run is None or run.snapshot.crash:
                run = _Run(self, self._place, self._clock, self._timing)
            is_first, self._run = run is not self._run, run
            # Replaced, never changed in place: the store's thread reads it without the lock.
            run.subscriptions = [*run.subscriptions, subscription]
            if is_first:
                run.start()
        run.worker.wake()

        def unsubscribe() -> None:
            with self._lock:
                run.subscriptions = [each for each in run.subscriptions if each is not subscription]
                is_last = not run.subscriptions
                if is_last and self._run is run:
                    self._run = None
            if is_last:
                run.worker.stop()
            else:
                run.worker.wake()

        return unsubscribe

    def toggle_keep(self) -> None:
        """Keep a complete list from its reset, or let it go after all."""
        if run := self._run:
            run.engine.toggle_keep()
            run.worker.wake()


_stores: WeakValueDictionary[tuple[str, Timing], Store] = WeakValueDictionary()
_stores_lock = threading.Lock()


def shared_store(ref: ListRef, clock: Clock | None = None, timing: Timing | None = None) -> Store:
    """The process's one store for this list."""
    timing = timing or Timing()
    with _stores_lock:
        key = os.path.realpath(ref.path), timing
        return _stores.setdefault(key, Store(ref, clock or Clock(), timing))
