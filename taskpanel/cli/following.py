"""Gives the store's views one after another to the commands that keep running."""

import math
import os
import select
import stat
import sys
import threading
import time
from collections.abc import Callable, Generator, Sequence
from queue import Empty, SimpleQueue

from taskpanel.agents.lists.choice import Request
from taskpanel.errors import NotFound
from taskpanel.settings.model import Remote, Settings
from taskpanel.shapes import Record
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
    repeat_at: Callable[[], float] = lambda: math.inf,
    until_reader_goes: bool = False,
    with_work: bool = False,
    with_unseen: bool = False,
    with_gone: bool = False,
    remotes: Sequence[Remote] = (),
    on_remote_event: Callable[[Record], object] | None = None,
) -> Generator[View, None, None]:
    """Yield a view at once, and another after each change, until `timeout` has passed.

    With no `request`, the views show only the agents. While `repeats()` is true, the last view
    is yielded again every tenth of a second, and in any case at the monotonic time `repeat_at()`.
    With `until_reader_goes`, BrokenPipeError is raised as soon as the program that reads our
    stdout has ended.
    """
    deadline = time.monotonic() + timeout
    views: SimpleQueue[View | BrokenPipeError] = SimpleQueue()
    store = Store(timing=UNGATHERED._replace(poll=1.0) if request else UNGATHERED)
    follower = Follower(store, request or Request.for_no_list(), settings, all_lists=all_lists)
    follower.listener = views.put
    follower.follow_remotes(remotes, on_remote_event)
    if with_unseen:
        follower.follow_inbox(for_panel=with_gone)
    if with_work:
        follower.follow_work()

    def next_view(seconds: float | None = None) -> View:
        if isinstance(item := views.get(timeout=seconds), BrokenPipeError):
            raise item
        return item

    if until_reader_goes:
        when_reader_goes(lambda: views.put(BrokenPipeError()))
    follower.start()
    try:
        view: View | None = next_view()
        if request and view and view.choice.rivals:
            raise NotFound(view.choice.ambiguity(request))
        while view or time.monotonic() < deadline:
            if view:
                if view.snapshot.crash:
                    raise view.snapshot.crash
                yield view
            left = deadline - time.monotonic()
            nap, again = (_REPEAT_SECONDS, view) if repeats() else (_LONGEST_NAP, None)
            if (until_repeat := repeat_at() - time.monotonic()) < nap:
                nap, again = max(until_repeat, 0.0), view
            try:
                view = next_view(min(left, nap)) if left > 0 else None
            except Empty:
                view = again
    finally:
        follower.stop()


def when_reader_goes(call: Callable[[], object]) -> None:
    """If stdout is a pipe or a socket, run `call` on another thread once its other end closes.

    Without this, a command would notice only at its next write, which may be hours away.
    """
    try:
        descriptor = sys.stdout.fileno()
        mode = os.fstat(descriptor).st_mode
    except OSError:
        return
    if sys.platform == "win32" or not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)):
        return
    closing = select.POLLERR | select.POLLHUP
    poller = select.poll()
    poller.register(descriptor, closing)

    def watch() -> None:
        if any(events & closing for _, events in poller.poll()):
            call()

    threading.Thread(target=watch, name="taskpanel-reader", daemon=True).start()
