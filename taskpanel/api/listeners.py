"""Calls listeners off the store's thread, so that a slow one holds up nobody else."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, Generic, TypeVar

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
