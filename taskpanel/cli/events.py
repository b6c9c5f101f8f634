"""`events` prints a line of JSON for each change."""

import json
import threading
import time
from argparse import ArgumentParser, Namespace
from contextlib import suppress

from taskpanel.cli.arguments import (
    add_list_to_read,
    add_remotes,
    names_list,
    remotes_of,
    request_to_read,
    settings_of,
)
from taskpanel.cli.following import views_of
from taskpanel.cli.output import LinkNotes
from taskpanel.shapes import Record, event_record
from taskpanel.store.events import ChangeFinder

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
    for view in views_of(
        settings,
        request,
        all_lists=request is None,
        repeats=lambda: finder.is_holding,
        until_reader_goes=True,
        remotes=remotes_of(options, settings),
        on_remote_event=_print_from_link,
    ):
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
