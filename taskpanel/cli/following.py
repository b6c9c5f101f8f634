"""Gives the store's views to the commands that keep running, and prints them as lines of JSON.

`events` prints a line for each change. `agents --follow --json` prints the agents on each change,
and a heartbeat between.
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
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue

from taskpanel.agents.lists.choice import Request
from taskpanel.cli.arguments import (
    add_list_to_read,
    add_remotes,
    names_list,
    remotes_of,
    request_to_read,
    settings_of,
)
from taskpanel.cli.output import LinkNotes, print_message
from taskpanel.errors import NotFound
from taskpanel.remotes.serving import use_tmux_of
from taskpanel.settings.model import Remote, Settings
from taskpanel.shapes import Record, event_record, stream_record
from taskpanel.store.events import ChangeFinder
from taskpanel.store.feed import UNGATHERED
from taskpanel.store.follower import Follower
from taskpanel.store.store import Store
from taskpanel.store.view import View
from taskpanel.work.evidence import Evidence

_LONGEST_NAP, _REPEAT_SECONDS = 60.0, 0.1


def follower_for(settings: Settings, request: Request | None, all_lists: bool = False) -> Follower:
    """Makes the follower for a command. With no `request`, its views show only the agents."""
    store = Store(timing=UNGATHERED._replace(poll=1.0) if request else UNGATHERED)
    return Follower(store, request or Request.for_no_list(), settings, all_lists=all_lists)


def views_of(
    follower: Follower, repeat_at: Callable[[], float] | None = None, timeout: float = math.inf
) -> Generator[View, None, None]:
    """Yield a view at once, and another after each change, until `timeout` has passed.

    A command that prints as it goes gives `repeat_at`, which returns the monotonic time at which to
    yield the last view again. It gets BrokenPipeError as soon as the reader of stdout has ended.
    """
    deadline = time.monotonic() + timeout
    views: SimpleQueue[View | BrokenPipeError] = SimpleQueue()
    follower.listener = views.put

    def next_view(seconds: float | None = None) -> View:
        if isinstance(item := views.get(timeout=seconds), BrokenPipeError):
            raise item
        return item

    if repeat_at:
        when_reader_goes(lambda: views.put(BrokenPipeError()))
    follower.start()
    try:
        view: View | None = next_view()
        if view and view.choice.rivals:
            raise NotFound(view.choice.ambiguity(follower.request))
        while view or time.monotonic() < deadline:
            if view:
                if view.snapshot.crash:
                    raise view.snapshot.crash
                yield view
            left = deadline - time.monotonic()
            until_repeat = max(repeat_at() - time.monotonic(), 0.0) if repeat_at else math.inf
            nap, again = min(until_repeat, _LONGEST_NAP), view if repeat_at else None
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


_PRINTING = threading.Lock()


def events_arguments(parser: ArgumentParser) -> None:
    add_list_to_read(parser)
    parser.add_argument("--all", action="store_true", help="of every agent and its list")
    add_remotes(parser)


def events(options: Namespace) -> None:
    if options.all and names_list(options):
        options.parser.error("--all follows every agent, so it takes no LIST")
    if (options.all_remotes or options.remote) and not options.all:
        options.parser.error("remotes are followed only with --all")
    settings, notes = settings_of(options), LinkNotes()
    request = None if options.all else request_to_read(settings, options)
    finder = ChangeFinder(all_agents=request is None)
    follower = follower_for(settings, request, all_lists=request is None)
    follower.follow_remotes(remotes_of(options, settings), _print_from_link)

    def repeat_at() -> float:
        return time.monotonic() + _REPEAT_SECONDS if finder.is_holding else math.inf

    for view in views_of(follower, repeat_at):
        notes.update(view.unreachable)
        now = time.time()
        for change in finder.changes(view, now):
            _print(event_record(now, *change))


def _print(event: Record) -> None:
    # The links' threads print too, and `print` would write the newline apart from its line.
    with _PRINTING:
        print(json.dumps(event), flush=True)


def _print_from_link(event: Record) -> None:
    # The main thread sees for itself that the reader has gone.
    with suppress(BrokenPipeError):
        _print(event)


_HEARTBEAT_SECONDS = 3.0


def print_stream(
    settings: Settings, remotes: Sequence[Remote], *, is_tethered: bool, with_events: bool
) -> None:
    finder, notes = ChangeFinder(all_agents=True), LinkNotes()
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
            notes.update(view.unreachable)
            if is_tethered and processes != (processes := {a.pid for a, *_ in view.agents}):
                use_tmux_of(each.agent for each in view.agents)
            if (records := _records(view)) != last:
                news["agents"] = last = records
            if with_events and (events := _task_events(finder, view)):
                news["events"] = events
        if news or time.monotonic() >= due:
            due = time.monotonic() + _HEARTBEAT_SECONDS
            print_message(news)


def _records(view: View) -> list[Record]:
    """Returns the JSON records of the view's agents, the running ones and any dead ones.

    A view has dead agents only if it is for the board of another machine.
    """
    known = {key: work.evidence for key, work in view.work.items()}
    return [
        stream_record(each, known.get(each.agent.id, Evidence()))
        for each in (*view.agents, *view.gone)
    ]


def _task_events(finder: ChangeFinder, view: View) -> list[Record]:
    """Gives `finder` a view, and returns JSON events for the changes to tasks since the last one.

    Changes of an agent's state are left to the receiving machine, as only it knows of a lost link.
    """
    now = time.time()
    return [event_record(now, *c) for c in finder.changes(view, now) if c.type != "agent.state"]
