"""Keeps a panel subscribed to the right list as agents start, move and end."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from taskpanel.agent.finder import Choice, Finder, Request
from taskpanel.agent.places import Reached
from taskpanel.agents.model import ListRef
from taskpanel.clock import Clock
from taskpanel.history.archive import History
from taskpanel.store.feed import Timing, Watching, make_watcher
from taskpanel.store.snapshot import ListSnapshot
from taskpanel.store.store import Store, shared_store
from taskpanel.store.upkeep import Duties, ResetPolicy
from taskpanel.store.worker import Worker

# A busy transcript raises many events, and a look reads every session and team.
_LOOK_GAP_SECONDS = 0.25


@dataclass(frozen=True)
class View:
    """All that a panel shows."""

    choice: Choice
    snapshot: ListSnapshot
    previous: ListRef | None = None
    """The last list before this one that had tasks to show."""


class Follower:
    def __init__(
        self,
        request: Request,
        *,
        history: History | None = None,
        reset: bool = False,
        clock: Clock | None = None,
        timing: Timing | None = None,
    ) -> None:
        self.request, self.history = request, history
        self.clock = clock or Clock()
        self.view = View(Choice(request.ref, request.reached), ListSnapshot())
        self.listener: Callable[[View], object] = lambda _: None
        """Called on a background thread with each new view."""
        self._reset, self._timing = reset, timing or Timing()
        self._home = self._finder = Finder(request, self.clock)
        self._worker = Worker("taskpanel-follower", self.clock)
        self._watcher: Watching | None = None
        self._lock = threading.RLock()
        self._store: Store | None = None
        self._unsubscribe: Callable[[], None] = lambda: None
        self._shown: ListRef | None = None
        self._pending: View | None = None
        self._next_look = self._next_poll = self.clock.now()
        self._stirred = self._has_looked = False

    def start(self) -> None:
        self._worker.start(self._step, self._close, self._crashed)

    def stop(self) -> None:
        self._worker.stop()

    def browse(self, ref: ListRef | None) -> None:
        """Show this list until told otherwise, or with None return to what was asked for."""
        request = self.request._replace(name=None, ref=ref, reached=Reached.BROWSED)
        self._finder = Finder(request, self.clock) if ref else self._home
        self._next_look = self.clock.now()
        self._stir()

    def go_back(self) -> None:
        """Swap between what was asked for and the list before this one."""
        self.browse(self.view.previous if self._finder is self._home else None)

    def toggle_keep(self) -> None:
        if self._store:
            self._store.toggle_keep()

    def _stir(self, *_event: object) -> None:
        self._stirred = True
        self._worker.wake()

    def _step(self) -> float:
        now = self.clock.now()
        if now >= self._next_poll or (self._stirred and now >= self._next_look):
            is_first, self._has_looked, self._stirred = not self._has_looked, True, False
            self._next_look, self._next_poll = now + _LOOK_GAP_SECONDS, now + self._timing.poll
            finder = self._finder
            self._show(finder.choose())
            # What changed before a watch began gave no event, so a new watch means one more look.
            if (is_first and self._timing.watch_after) or self._watch(finder.watch_also):
                self._stirred = True
        return min(self._next_look, self._next_poll) if self._stirred else self._next_poll

    def _watch(self, also: list[Path]) -> bool:
        self._watcher = self._watcher or make_watcher(self._stir, self._stir)
        folders = [self.request.config / name for name in ("sessions", "teams", "tasks")]
        return self._watcher.watch([*folders, *also])

    def _show(self, choice: Choice) -> None:
        with self._lock:
            if choice.ref == self._shown and (choice.ref or self.view.snapshot.loaded):
                if self._pending:
                    self._pending = replace(self._pending, choice=choice)
                elif choice != self.view.choice:
                    self._publish(replace(self.view, choice=choice))
                return
            # A list that never showed a task is not worth going back to.
            old = self.view
            shown_tasks = old.snapshot.total or old.snapshot.departure
            previous = old.choice.ref if shown_tasks else old.previous
            previous = None if previous == choice.ref else previous
            self._shown = choice.ref
            # The old list stays on screen until the new one is read, so nothing flashes.
            self._pending = View(choice, ListSnapshot(), previous)
        leave_old = self._unsubscribe
        self._store, self._unsubscribe = None, lambda: None
        if choice.ref:
            self._store = shared_store(choice.ref, self.clock, self._timing)
            listener = partial(self._take, choice.ref)
            self._unsubscribe = self._store.subscribe(listener, self._duties(choice))
        else:
            self._take(None, ListSnapshot(loaded=True))
        leave_old()

    def _duties(self, choice: Choice) -> Duties | None:
        if self.history is None:
            return None
        if not self._reset:
            return Duties(self.history, ResetPolicy.NEVER)
        # Looking never deletes: only a list asked for by its own name may be found complete.
        is_named = choice.reached is Reached.NAMED
        return Duties(
            self.history, ResetPolicy.ALWAYS if is_named else ResetPolicy.IF_SEEN_TO_FINISH
        )

    def _take(self, ref: ListRef | None, snapshot: ListSnapshot) -> None:
        with self._lock:
            if ref == self._shown:
                view, self._pending = self._pending or self.view, None
                self._publish(replace(view, snapshot=snapshot))

    def _publish(self, view: View) -> None:
        self.view = view
        self.listener(view)

    def _crashed(self, error: Exception) -> None:
        with self._lock:
            self._publish(replace(self.view, snapshot=replace(self.view.snapshot, crash=error)))

    def _close(self) -> None:
        self._unsubscribe()
        if self._watcher:
            self._watcher.close()
