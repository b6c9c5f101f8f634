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
from taskpanel.store.view import View
from taskpanel.work.evidence import Evidence

_LONGEST_NAP, _REPEAT_SECONDS, _HEARTBEAT_SECONDS = 60.0, 0.1, 3.0
_PRINTING = threading.Lock()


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
            until = min(deadline, repeat_at() if repeat_at else math.inf, now + _LONGEST_NAP)
            with suppress(Empty):
                view = views.get(timeout=max(until - now, 0.0))
        raise view
    finally:
        follower.stop()


def _when_reader_goes(call: Callable[[], object]) -> None:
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
