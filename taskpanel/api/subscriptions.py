"""Runs all of a program's subscriptions on one shared store."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from taskpanel.agents.lists.choice import Request
from taskpanel.agents.model import KnownList
from taskpanel.agents.running.progress import AgentProgress
from taskpanel.api.listeners import Listeners, Mailbox
from taskpanel.history.endings import last_statuses
from taskpanel.ledger.reader import LedgerReader
from taskpanel.settings.model import Settings
from taskpanel.store.feed import UNGATHERED
from taskpanel.store.follower import Follower
from taskpanel.store.snapshot import ListSnapshot
from taskpanel.store.store import Store, Subscriber, Wanted
from taskpanel.store.view import View
from taskpanel.tasks.source import ListRef

Stop = Callable[[], None]


class _OneLedger:
    deadline = float("inf")

    def __init__(self, ref: ListRef, post: Callable[[ListSnapshot], None]) -> None:
        self._ref, self._post = ref, post
        evidence = partial(last_statuses, ref, settings=Settings(str(ref.path.parent.parent)))
        self._wanted = [Wanted(KnownList(ref), partial(LedgerReader, ref.path), evidence)]
        self._told: ListSnapshot | None = None

    def wanted(self) -> list[Wanted]:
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
