"""`wait`: blocks until a list is complete."""

import math
import time
from argparse import Namespace
from queue import Empty, SimpleQueue

from taskpanel.agent.places import Reached
from taskpanel.agents.model import ListRef
from taskpanel.cli.output import note
from taskpanel.cli.target import list_to_read, request_for
from taskpanel.store.feed import Timing
from taskpanel.store.follower import Follower, View
from taskpanel.store.snapshot import ListSnapshot
from taskpanel.text import counted

VANISHED, TIMED_OUT = 3, 124

# Nothing is painted, so there is no reason to gather changes, and every reason not to miss one.
_TIMING = Timing(debounce=0.0, poll=1.0, watch_after=None)
_LONGEST_NAP = 60.0


def wait(options: Namespace) -> int:
    deadline = time.monotonic() + (math.inf if options.timeout is None else options.timeout)
    # Refuses a name that could be any of several lists.
    choice = list_to_read(options)
    if choice.ref and choice.is_near_miss:
        note(f"Waiting for a list named {options.list} in full, which {choice.ref.name} is not.")
    views: SimpleQueue[View] = SimpleQueue()
    follower = Follower(request_for(options), timing=_TIMING)
    follower.listener = views.put
    follower.start()
    try:
        # Even with no time to wait, the list gets one look.
        view = views.get()
        seen_unfinished: set[ListRef | None] = set()
        while (status := _verdict(view, seen_unfinished)) is None:
            try:
                view = views.get(timeout=min(max(deadline - time.monotonic(), 0), _LONGEST_NAP))
            except Empty:
                if time.monotonic() >= deadline:
                    last = ListSnapshot() if view.choice.is_near_miss else view.snapshot
                    note(f"Timed out at {last.done}/{last.total}.")
                    return TIMED_OUT
        return status
    finally:
        follower.stop()


def _verdict(view: View, seen_unfinished: set[ListRef | None]) -> int | None:
    snapshot, ref = view.snapshot, view.choice.ref
    if snapshot.crash:
        raise snapshot.crash
    if view.choice.is_near_miss:
        return None
    if snapshot.done < snapshot.total:
        seen_unfinished.add(ref)
    # Some old list that is complete, with no agent here, is not what the caller waits for.
    if view.choice.reached is Reached.RECENT and ref not in seen_unfinished:
        return None
    departure = snapshot.departure
    if departure and departure.kind == "lost":
        note(f"{counted(departure.count, 'unfinished task')} vanished.")
        return VANISHED
    if snapshot.complete or departure:
        return 0
    if ref and ref.kind != "ledger" and ref in seen_unfinished and not snapshot.total:
        note("The todo list was emptied unfinished.")
        return VANISHED
    return None
