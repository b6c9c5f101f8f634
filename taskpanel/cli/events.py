"""`events` prints a line of JSON for each change."""

import json
import time
from argparse import ArgumentParser, Namespace

from taskpanel.cli.arguments import (
    add_list_to_read,
    names_list,
    request_to_read,
    settings_of,
)
from taskpanel.cli.following import views_of
from taskpanel.shapes import event_record
from taskpanel.store.events import ChangeFinder


def events_arguments(parser: ArgumentParser) -> None:
    add_list_to_read(parser)
    parser.add_argument("--all", action="store_true", help="of every agent and its list")


def events(options: Namespace) -> None:
    if options.all and names_list(options):
        options.parser.error("--all follows every agent, so it takes no LIST")
    settings = settings_of(options)
    request = None if options.all else request_to_read(settings, options)
    finder = ChangeFinder(all_agents=request is None)
    for view in views_of(
        settings,
        request,
        all_lists=request is None,
        repeats=lambda: finder.is_holding,
        until_reader_goes=True,
    ):
        now = time.time()
        for change in finder.changes(view, now):
            print(json.dumps(event_record(now, *change)), flush=True)
