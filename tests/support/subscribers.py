"""The least that a store can serve: one list, and its snapshots."""

from taskpanel.agents.model import KnownList
from taskpanel.ledger.reader import LedgerReader
from taskpanel.store.engine import WatchedList
from taskpanel.store.view import ListSnapshot
from tests.support.todos import todos_in


class OneList:
    deadline = float("inf")

    def __init__(self, store, ref):
        self.store, self.ref = store, ref
        self.snapshot = ListSnapshot()
        self.crash = None

    @property
    def feed(self):
        return self.store._lists[self.ref]._feed

    def wanted(self):
        source = LedgerReader if self.ref.is_writable else todos_in
        return [WatchedList(KnownList(self.ref), lambda: source(self.ref.path), lambda *_: {})]

    def receive(self, lists):
        self.snapshot = lists[self.ref]

    def crashed(self, error):
        self.crash = error
