"""`lists` prints every list that has tasks."""

import time
from argparse import ArgumentParser, Namespace

from taskpanel.agents.lists.summaries import ListSummary, Summaries
from taskpanel.cli.arguments import add_flags, settings_of
from taskpanel.cli.output import note, print_columns, print_json
from taskpanel.ledger.finding import config_folder
from taskpanel.shapes import summary_record
from taskpanel.text import duration, short_path


def lists_arguments(parser: ArgumentParser) -> None:
    add_flags(parser, "--json")


def lists(options: Namespace) -> None:
    settings = settings_of(options)
    summaries = Summaries(settings).read()
    if options.json:
        print_json({"lists": [summary_record(each) for each in summaries]})
    elif summaries:
        print_columns([_row(each) for each in summaries], right=(1, 2))
    else:
        note(f"No list in {short_path(config_folder(settings.config_dir))} has tasks.")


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
