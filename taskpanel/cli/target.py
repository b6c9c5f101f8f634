"""From a command's options to the list that it means."""

import os
from argparse import Namespace
from pathlib import Path

from taskpanel.agent.finder import Choice, Finder, Request
from taskpanel.agent.home import LIST_VARIABLE, config_folder
from taskpanel.agent.places import (
    Reached,
    exact_place,
    folder_place,
    is_generated,
    ledger_place,
    match_name,
    open_list,
)
from taskpanel.agent.sessions import live_agents
from taskpanel.agent.teams import read_teams
from taskpanel.agents.model import ListRef
from taskpanel.errors import NotFound, Refused, explained
from taskpanel.ledger.once import read_once


def request_for(options: Namespace) -> Request:
    config = config_folder(options.config_dir)
    with explained("cannot tell the current folder"):
        cwd = Path.cwd()
    if "" in (options.dir, options.list):
        raise NotFound("the list's name is empty")
    if options.dir is not None:
        ref = folder_place(options.dir)
        if os.path.isfile(ref.path):
            raise Refused(f"{ref.path} is a file: --dir takes the folder that holds the tasks")
        return Request(config, cwd, ref=ref)
    if options.list is not None:
        return Request(config, cwd, name=options.list)
    # The agent takes this id to the letter, so it is never a prefix.
    if list_id := os.environ.get(LIST_VARIABLE):
        return Request(config, cwd, ref=ledger_place(config, list_id))
    return Request(config, cwd)


def list_to_read(options: Namespace) -> Choice:
    choice = Finder(request_for(options)).choose()
    if choice.rivals:
        raise NotFound(f"{options.list!r} could be any of: {', '.join(choice.rivals[:10])}")
    return choice


def list_to_write(options: Namespace) -> ListRef:
    """Only ever the list that was named in full."""
    request = request_for(options)
    if request.ref:
        return request.ref
    if request.name is None:
        raise Refused(f"a write never goes to a guessed list: give --list or set {LIST_VARIABLE}")
    teams = read_teams(request.config)
    match = match_name(request.config, request.name, teams, live_agents(request.config, teams))
    is_prefix = match.reached is Reached.PREFIX
    meant = (match.ref.name,) if is_prefix else match.rivals
    # Nobody means to start a new list called 3fa9, but `auth` may well join `auth-v1`.
    if any(map(is_generated, meant)):
        raise Refused(f"a write needs the list's whole id, such as {meant[0]}")
    if match.ref.kind != "ledger" and read_once(open_list(match.ref))[0].total:
        raise Refused(f"{match.ref.name} is a TodoWrite list, which taskpanel only reads")
    if meant or match.ref.kind != "ledger":
        return exact_place(request.config, request.name, teams)
    return match.ref
