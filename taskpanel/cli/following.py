"""Holds the commands that keep running on the store's views.

`events` prints a line of JSON for each change. `agents --follow --json` prints the agents on each
change, and a heartbeat between. `wait` blocks until a list is complete or its agent has a state.
"""

import json
import math
import os
import select
import stat
import sys
import threading
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import closing, suppress
from functools import cache
from queue import Empty, SimpleQueue

from taskpanel.agents.lists.choice import FoundBy, Request
from taskpanel.cli import arguments
from taskpanel.cli.output import note, print_message
from taskpanel.errors import NotFound
from taskpanel.remotes.serving import use_tmux_of
from taskpanel.settings.model import Remote, Settings
from taskpanel.shapes import Record, event_record, stream_record
from taskpanel.store.events import ChangeFinder
from taskpanel.store.feed import UNGATHERED
from taskpanel.store.follower import Follower
from taskpanel.store.store import Store
from taskpanel.store.view import ListSnapshot, View
from taskpanel.tasks.source import ListRef
from taskpanel.text import counted
from taskpanel.work.evidence import Evidence

_LONGEST_SLEEP, _REPEAT_SECONDS, _HEARTBEAT_SECONDS = 60.0, 0.1, 3.0
_PRINTING = threading.Lock()
VANISHED, NOT_SEEN, TIMED_OUT = 3, 8, 124
_STATUS_OF_STATE = {"gone": 5, "waiting": 6, "idle": 7}


def follower_for(settings: Settings, request: Request | None, all_lists: bool = False) -> Follower:
    """Makes the follower for a command. With no `request`, its views show only the agents."""
    store = Store(timing=UNGATHERED._replace(poll=1.0) if request else UNGATHERED)
    return Follower(store, request or Request.for_no_list(), settings, all_lists=all_lists)


def views_of(
    follower: Follower, repeat_at: Callable[[], float] | None = None, timeout: float = math.inf
) -> Generator[View, None, None]:
    """Yields a view at once, and another after each change, until `timeout` has passed.

    The same view may come again. A remote that is out of reach is named on stderr.

    A command that prints as it goes gives `repeat_at`, which returns the monotonic time at which to
    yield the last view again. It gets BrokenPipeError as soon as the reader of stdout has ended.
    """
    deadline = time.monotonic() + timeout
    views: SimpleQueue[View | BrokenPipeError] = SimpleQueue()
    follower.listener = views.put
    if repeat_at:
        _when_reader_goes(lambda: views.put(BrokenPipeError()))
    follower.start()
    try:
        last, view = None, views.get()
        while isinstance(view, View):
            if view.snapshot.crash:
                raise view.snapshot.crash
            if not last and view.choice.rivals:
                raise NotFound(view.choice.ambiguity(follower.request))
            for name, reason in view.unreachable.items():
                if not last or last.unreachable.get(name) != reason:
                    note(f"! {name}: {reason}")
            yield (last := view)
            if (now := time.monotonic()) >= deadline:
                return
            until = min(deadline, repeat_at() if repeat_at else math.inf, now + _LONGEST_SLEEP)
            with suppress(Empty):
                view = views.get(timeout=max(until - now, 0.0))
        raise view
    finally:
        follower.stop()


def _when_reader_goes(call: Callable[[], object]) -> None:
    """If stdout is a pipe or a socket, runs `call` on another thread once its other end closes.

    Without this, a command would notice only at its next write, which may be hours away.
    """
    try:
        descriptor = sys.stdout.fileno()
        mode = os.fstat(descriptor).st_mode
    except OSError:
        return
    if sys.platform == "win32" or not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)):
        return
    hung_up = select.POLLERR | select.POLLHUP
    poller = select.poll()
    poller.register(descriptor, hung_up)

    def watch() -> None:
        if any(flags & hung_up for _, flags in poller.poll()):
            call()

    threading.Thread(target=watch, name="taskpanel-reader", daemon=True).start()


def events_arguments(parser: ArgumentParser) -> None:
    arguments.add_list_to_read(parser)
    parser.add_argument("--all", action="store_true", help="of every agent and its list")
    arguments.add_remotes(parser)


def events(options: Namespace) -> None:
    if options.all and arguments.names_list(options):
        options.parser.error("--all follows every agent, so it takes no LIST")
    if (options.all_remotes or options.remote) and not options.all:
        options.parser.error("remotes are followed only with --all")
    settings = arguments.settings_of(options)
    request = None if options.all else arguments.request_to_read(settings, options)
    finder = ChangeFinder(all_agents=request is None)
    follower = follower_for(settings, request, all_lists=request is None)
    follower.follow_remotes(arguments.remotes_of(options, settings), _print_from_link)

    def repeat_at() -> float:
        return time.monotonic() + _REPEAT_SECONDS if finder.is_holding else math.inf

    for view in views_of(follower, repeat_at):
        for event in _events_in(view, finder):
            _print(event)


def _events_in(view: View, finder: ChangeFinder) -> list[Record]:
    now = time.time()
    return [event_record(now, *change) for change in finder.changes(view, now)]


def _print(event: Record) -> None:
    # The links' threads print too, and `print` would write the newline apart from its line.
    with _PRINTING:
        print(json.dumps(event), flush=True)


def _print_from_link(event: Record) -> None:
    # The main thread sees for itself that the reader has gone.
    with suppress(BrokenPipeError):
        _print(event)


def print_stream(
    settings: Settings, remotes: Sequence[Remote], is_tethered: bool, with_events: bool
) -> None:
    finder = ChangeFinder(all_agents=True)
    last: list[Record] | None = None
    due, seen, processes = 0.0, None, set[int | None]()
    follower = follower_for(settings, None, all_lists=True)
    follower.follow_work()
    follower.follow_inbox(for_panel=is_tethered)
    follower.follow_remotes(remotes)
    for view in views_of(follower, lambda: due):  # noqa: B023 (it must see the latest value)
        news: Record = {}
        if view is not seen:
            seen = view
            if is_tethered and processes != (processes := {a.pid for a, *_ in view.agents}):
                use_tmux_of(each.agent for each in view.agents)
            known = {key: work.evidence for key, work in view.work.items()}
            # A view has dead agents only if it is for the board of another machine.
            rows = (*view.agents, *view.gone)
            records = [stream_record(each, known.get(each.agent.id, Evidence())) for each in rows]
            if records != last:
                news["agents"] = last = records
            # The receiver reports an agent's state itself, as only it knows of a lost link.
            found = _events_in(view, finder) if with_events else []
            if task_events := [each for each in found if each["type"] != "agent.state"]:
                news["events"] = task_events
        if news or time.monotonic() >= due:
            due = time.monotonic() + _HEARTBEAT_SECONDS
            print_message(news)


def wait_arguments(parser: ArgumentParser) -> None:
    arguments.add_list_to_read(parser)
    about = "give up after S seconds"
    parser.add_argument("--timeout", type=arguments.seconds, metavar="S", help=about)
    about = "the list's completion (the default) or its agent's state; may be repeated"
    choices = ["complete", *_STATUS_OF_STATE]
    parser.add_argument("--until", action="append", choices=choices, help=about)
    parser.epilog = (
        "Exits 0 when that is so, 3 if unfinished tasks vanish, 8 if the list's end was not seen,"
        " and 124 on a timeout. With --until complete, each state has its own status:"
        " 5 gone, 6 waiting, 7 idle."
    )


def wait(options: Namespace) -> int:
    settings = arguments.settings_of(options)
    request = arguments.request_to_read(settings, options)
    timeout = math.inf if options.timeout is None else options.timeout
    condition, last = _WaitCondition(request, options.until or ["complete"]), ListSnapshot()
    with closing(views_of(follower_for(settings, request), timeout=timeout)) as views:
        for view in views:
            if (status := condition.verdict(view)) is not None:
                return status
            last = last if view.choice.is_near_miss or view.choice.is_elsewhere else view.snapshot
    note(f"Timed out at {last.done}/{last.total}.")
    return TIMED_OUT


class _WaitCondition:
    """Decides from each view whether `wait` is over, and with which exit status."""

    def __init__(self, request: Request, until: Collection[str]) -> None:
        self._request, self._until = request, until
        self._seen_unfinished: set[ListRef | None] = set()
        self._has_seen_agent = False
        self._say = cache(note)
        """This prints a note, unless it has printed the same one before."""

    def verdict(self, view: View) -> int | None:
        choice = view.choice
        if choice.ref and choice.is_near_miss:
            name = self._request.name
            self._say(f"Waiting for a list named {name} in full, which {choice.ref.name} is not.")
            return None
        wants_complete = "complete" in self._until
        if wants_complete and (status := self._of_list(view)) is not None:
            return status
        # Tasks that have just left may yet prove to have been finished.
        if wants_complete and view.snapshot.awaits_verdict:
            return None
        for state in self._states(view):
            if state in self._until:
                if len(self._until) > 1:
                    note(f"The agent is {state}.")
                return _STATUS_OF_STATE[state] if wants_complete else 0
            if state == "gone":
                self._say("The agent is gone. Still waiting: --until gone would end the wait.")
        return None

    def _states(self, view: View) -> list[str]:
        choice = view.choice
        if choice.agents and not choice.is_elsewhere:
            self._has_seen_agent = True
            return ["idle" if a.waits_in_own_dialog else a.state for a in choice.agents]
        has_no_list = choice.is_elsewhere or (choice.ref is None and not self._request.name)
        if self._has_seen_agent:
            return ["gone"] if has_no_list or choice.state == "gone" else []
        # An old list says nothing of an agent that is only now starting, unless its id was given.
        ref, name = choice.ref, self._request.name
        was_named = ref and (ref == self._request.ref or (name and ref.name.startswith(name)))
        if choice.state == "gone" and was_named:
            return ["gone"]
        if "gone" in self._until:
            self._say("No agent has been seen yet. Waiting for one.")
        return []

    def _of_list(self, view: View) -> int | None:
        snapshot, ref = view.snapshot, view.choice.ref
        if ref and ref.is_file and snapshot.problems:
            self._say(f"{ref.name}: {snapshot.problems[0].reason}. Still waiting.")
        if snapshot.done < snapshot.total and not view.choice.is_elsewhere:
            self._seen_unfinished.add(ref)
        # Some old list that is complete, with no agent here, is not what the caller waits for.
        if view.choice.found_by is FoundBy.RECENT and ref not in self._seen_unfinished:
            return None
        departure = snapshot.departure
        if departure and departure.kind == "lost":
            note(f"{counted(departure.count, 'unfinished task')} vanished.")
            return VANISHED
        if departure and departure.kind == "unseen":
            note("The list was emptied, and its outcome was not seen.")
            return NOT_SEEN
        if snapshot.complete or departure:
            return 0
        if ref and ref.is_plan and ref in self._seen_unfinished and not snapshot.total:
            note("The plan was emptied unfinished.")
            return VANISHED
        return None
