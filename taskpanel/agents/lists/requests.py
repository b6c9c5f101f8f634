"""Makes a request for a list from the user's arguments, settings and folder."""

import os
from pathlib import Path

from taskpanel.agents.lists.choice import FoundBy, Request
from taskpanel.errors import NotFound, Refused, explained
from taskpanel.ledger import finding
from taskpanel.ledger.finding import LIST_VARIABLE, is_generated, ledger_ref, list_in_settings
from taskpanel.ledger.reader import read_once
from taskpanel.settings.model import Settings
from taskpanel.system.files import full_path
from taskpanel.system.git import checkout_of
from taskpanel.tasks.source import ListRef


def folder_ref(path: str | os.PathLike[str]) -> ListRef:
    folder = full_path(path)
    # Every project's look-alike ledger is called .tasks, so the project is the better name.
    return ListRef(folder.parent.name if folder.name == ".tasks" else folder.name, folder)


def request_for(
    settings: Settings,
    name: str | None = None,
    folder: str | None = None,
    cwd: Path | None = None,
    *,
    file: str | None = None,
) -> Request:
    if "" in (name, folder, file):
        raise NotFound("the list's name is empty")
    config = finding.config_folder(settings.config_dir)
    with explained("cannot tell the current folder"):
        cwd = Path(os.path.realpath(cwd)) if cwd else Path.cwd()
    checkout = checkout_of(cwd)
    request = Request(cwd, checkout.project)
    if file is not None:
        ref = ListRef.of_file(os.path.expanduser(file))
        if os.path.isdir(ref.path):
            raise Refused(f"{ref.path} is a folder: --file takes a plan in Markdown")
        return request._replace(ref=ref)
    if folder is not None:
        ref = folder_ref(folder)
        if os.path.isfile(ref.path):
            hint = ", and --file a plan in Markdown" if ref.path.suffix.lower() == ".md" else ""
            usage = "--dir takes the folder that holds the tasks"
            raise Refused(f"{ref.path} is a file: {usage}{hint}")
        return request._replace(ref=ref)
    if name is not None:
        return request._replace(ref=finding.exact_ledger(config, name), name=name)
    # As in the agent, its settings outrank the variable, and neither is ever a prefix.
    in_environment = os.environ.get(LIST_VARIABLE)
    # An agent that works in this subfolder may also have been started at the top.
    list_id = list_in_settings(config, cwd) or in_environment
    if list_id := list_id or list_in_settings(config, checkout.top):
        found_by = FoundBy.NAMED if list_id == in_environment else FoundBy.AGENT
        return request._replace(ref=ledger_ref(config, list_id), found_by=found_by)
    return request


def list_to_write(settings: Settings, request: Request) -> ListRef:
    """Returns the ledger to write to, which need not exist yet.

    Raises Refused if the request names no list, only a prefix of a generated id, or an agent's own
    plan. A write never goes to a guessed list.
    """
    if request.ref is None:
        raise Refused(f"a write never goes to a guessed list: give --list or set {LIST_VARIABLE}")
    if request.name is None or os.path.isdir(request.ref.path):
        return request.ref
    # Most commands never get here, and some of them read no agent at all.
    from taskpanel.agents.lists.machine import Machine

    machine = Machine(settings).scan()
    choice = machine.choose(request)
    ref = choice.ref or request.ref
    meant = (ref.name,) if choice.found_by is FoundBy.PREFIX else choice.rivals
    # Nobody means to start a new list called 3fa9, but `auth` may well join `auth-v1`.
    if any(map(is_generated, meant)):
        raise Refused(f"a write needs the list's whole id, such as {meant[0]}")
    if choice.found_by is not FoundBy.NAMED:
        return request.ref
    if ref.is_plan and read_once(machine.open(ref))[0].entries:
        raise Refused(f"{ref.name} is an agent's own plan, which taskpanel only reads")
    return ref if ref.is_writable else request.ref
