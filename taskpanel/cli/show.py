"""`show` prints a list once."""

from argparse import ArgumentParser, Namespace

from taskpanel.agents.lists.choice import Request
from taskpanel.cli.arguments import (
    add_flags,
    add_list_to_read,
    request_to_read,
    settings_of,
)
from taskpanel.cli.output import glyphs_for, print_list
from taskpanel.cli.target import caveat, command_meant, explain_if_empty, read_list
from taskpanel.settings.model import Settings
from taskpanel.text import clean


def show_arguments(parser: ArgumentParser) -> None:
    add_list_to_read(parser)
    add_flags(parser, "--json", "--ascii")


def show(options: Namespace) -> None:
    settings = settings_of(options)
    print_once(settings, request_to_read(settings, options), as_json=options.json)


def print_once(settings: Settings, request: Request, *, as_json: bool) -> None:
    reading = choice, table, problems, outdated = read_list(settings, request)
    glyphs = None if as_json else glyphs_for(settings)
    if choice.list and not (as_json or command_meant(choice.ref if request.name else None)):
        print(clean(f"{choice.heading}  {table.done}/{table.total}{caveat(choice)}"))
    print_list(choice.ref, table.entries, problems, glyphs, outdated)
    explain_if_empty(reading)
