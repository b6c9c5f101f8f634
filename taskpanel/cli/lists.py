"""`show` prints a list once, and `lists` prints every list that has tasks."""

import time
from argparse import ArgumentParser, Namespace

from taskpanel.agents.lists.choice import Request
from taskpanel.agents.lists.summaries import ListSummary, Summaries
from taskpanel.cli import arguments
from taskpanel.cli.output import glyphs_for, note, print_columns, print_json, print_list
from taskpanel.cli.target import caveat, command_meant, explain_if_empty, read_list
from taskpanel.ledger.finding import config_folder
from taskpanel.settings.model import Settings
from taskpanel.shapes import Record
from taskpanel.text import clean, duration, short_path, timestamp


def show_arguments(parser: ArgumentParser) -> None:
    arguments.add_list_to_read(parser)
    arguments.add_flags(parser, "--json", "--ascii")


def show(options: Namespace) -> None:
    settings = arguments.settings_of(options)
    print_once(settings, arguments.request_to_read(settings, options), as_json=options.json)


def print_once(settings: Settings, request: Request, *, as_json: bool) -> None:
    reading = choice, table, problems, outdated = read_list(settings, request)
    glyphs = None if as_json else glyphs_for(settings)
    if choice.list and not (as_json or command_meant(choice.ref if request.name else None)):
        print(clean(f"{choice.heading}  {table.done}/{table.total}{caveat(choice)}"))
    print_list(choice.ref, table.entries, problems, glyphs, outdated)
    explain_if_empty(reading)


def lists_arguments(parser: ArgumentParser) -> None:
    arguments.add_flags(parser, "--json")


def lists(options: Namespace) -> None:
    settings = arguments.settings_of(options)
    summaries = Summaries(settings).read()
    if options.json:
        print_json({"lists": [_record(each) for each in summaries]})
    elif summaries:
        print_columns([_row(each) for each in summaries], right=(1, 2))
    else:
        note(f"No list in {short_path(config_folder(settings.config_dir))} has tasks.")


def _record(summary: ListSummary) -> Record:
    known = summary.list
    return {
        "name": known.ref.name,
        "path": str(known.ref.path),
        "project": known.project and str(known.project),
        "done": summary.done,
        "total": summary.total,
        "updated": timestamp(summary.updated),
        "live": summary.live,
        "title": known.title,
        "branch": known.branch,
    }


def _row(summary: ListSummary) -> list[str]:
    known = summary.list
    return [
        known.title,
        f"{summary.done}/{summary.total}",
        duration(time.time() - summary.updated),
        "live" if summary.live else "",
        short_path(known.project) if known.project else "",
        known.branch or "",
        "" if known.title == known.ref.name else known.ref.name,
    ]
