"""The store's views one after another, for commands that keep running."""

import math
import time
from collections.abc import Callable, Generator
from queue import Empty, SimpleQueue

from taskpanel.agents.choice import Request
from taskpanel.errors import NotFound
from taskpanel.settings.model import Settings
from taskpanel.store.feed import UNGATHERED
from taskpanel.store.follower import Follower
from taskpanel.store.store import Store
from taskpanel.store.view import View

_LONGEST_NAP, _REPEAT_SECONDS = 60.0, 0.1


def views_of(
    settings: Settings,
    request: Request | None,
    *,
    all_lists: bool = False,
    timeout: float = math.inf,
    repeats: Callable[[], bool] = lambda: False,
) -> Generator[View, None, None]:
    """Even with no time to wait, there is one. With no `request`, they are of the agents alone.

    While `repeats` is true, the last view soon comes again if there is no other.
    """
    deadline = time.monotonic() + timeout
    views: SimpleQueue[View] = SimpleQueue()
    store = Store(timing=UNGATHERED._replace(poll=1.0) if request else UNGATHERED)
    follower = Follower(store, request or Request.for_no_list(), settings, all_lists=all_lists)
    follower.listener = views.put
    follower.start()
    try:
        view: View | None = views.get()
        if request and view and view.choice.rivals:
            raise NotFound(view.choice.ambiguity(request))
        while view or time.monotonic() < deadline:
            if view:
                if view.snapshot.crash:
                    raise view.snapshot.crash
                yield view
            left = deadline - time.monotonic()
            nap, again = (_REPEAT_SECONDS, view) if repeats() else (_LONGEST_NAP, None)
            try:
                view = views.get(timeout=min(left, nap)) if left > 0 else None
            except Empty:
                view = again
    finally:
        follower.stop()
