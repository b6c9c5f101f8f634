"""Defines the arguments of the `task` commands, which mirror the agent's task tools."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from taskpanel.cli import task_reads, task_writes
from taskpanel.cli.arguments import ANY_LIST, LIST_TO_READ, LIST_TO_WRITE, add_flags, add_list
from taskpanel.tasks.plain import STATUSES

_IMPORT_FLAGS = {
    "--chain": "each is blocked by the one before",
    "--dry-run": "print the tasks that it would add, and add none",
    "--new-only": "skip a task whose subject the list already has",
    "--every-item": "take every item, also those around the boxes or the steps",
}


def task_arguments(parser: ArgumentParser) -> None:
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(
        run: Callable[[Namespace], None], summary: str, about_list: str = LIST_TO_WRITE
    ) -> ArgumentParser:
        name = run.__name__.removeprefix("run_")
        inner = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        inner.set_defaults(run=run)
        add_list(inner, "--list", about_list)
        about = "a running agent's name, id or project, in place of LIST"
        inner.add_argument("--agent", metavar="NAME", help=about)
        add_flags(inner, "--json")
        return inner

    create = command(task_writes.run_create, "add a task and print its id")
    create.add_argument("subject", metavar="SUBJECT")
    get = command(task_reads.run_get, "print one task", LIST_TO_READ)
    add_flags(get, "--ascii")
    update = command(task_writes.run_update, "change only the given fields of tasks")
    update.add_argument("--subject", metavar="TEXT")
    update.add_argument("--status", choices=STATUSES)
    listing = command(task_reads.run_list, "print the tasks", LIST_TO_READ)
    add_flags(listing, "--ascii")
    for each in (get, listing):
        each.add_argument("--file", metavar="PATH", help="a plan in Markdown, in place of LIST")
    listing.add_argument("--ready", action="store_true", help="only those that can start now")
    claim = command(task_writes.run_claim, "take and start a task, and print its id")
    claim.add_argument("id", nargs="?", metavar="ID", help="default: the first that is ready")
    claim.add_argument("--owner", required=True, metavar="NAME")
    delete = command(task_writes.run_delete, "save tasks to history and delete them")
    delete.add_argument("--no-history", action="store_true", default=None, help="do not save them")
    importing = command(task_writes.run_import, "add the tasks of a plan or a checklist")
    importing.add_argument("file", nargs="?", default="-", metavar="FILE", help="default: stdin")
    for flag, about in _IMPORT_FLAGS.items():
        importing.add_argument(flag, action="store_true", help=about)
    carry = command(task_writes.run_carry, "copy another list's unfinished tasks, once")
    carry.add_argument("--from", dest="source", required=True, metavar="LIST", help=ANY_LIST)
    get.add_argument("id", metavar="ID")
    for each in (update, delete):
        each.add_argument("ids", nargs="+", metavar="ID", help="one or more")
    for each in (create, update):
        each.add_argument("--description", metavar="TEXT")
        each.add_argument("--active-form", metavar="TEXT", help="what to show while it runs")
        each.add_argument("--owner", metavar="NAME", help="'' releases it")
        each.add_argument("--metadata", metavar="JSON", help="keys to merge; null removes one")
        _add_ids(each, "--blocked-by", "add tasks that block it, such as 2,5")
        _add_ids(each, "--blocks", "add tasks that are blocked by it")
    _add_ids(update, "--remove-blocked-by", "these no longer block it")
    _add_ids(update, "--remove-blocks", "it no longer blocks these")


def _add_ids(parser: ArgumentParser, flag: str, about: str) -> None:
    kind = task_writes.ids_in
    parser.add_argument(flag, type=kind, action="extend", default=[], metavar="IDS", help=about)
