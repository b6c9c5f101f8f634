"""`task ...`: the agent's task tools as commands."""

import json
import os
from argparse import ArgumentParser, Namespace
from typing import Any

from taskpanel.agents.census import Census
from taskpanel.agents.claude.naming import similar_names
from taskpanel.agents.model import ListRef
from taskpanel.agents.requests import list_to_write, request_for
from taskpanel.cli.arguments import LIST_TO_READ, LIST_TO_WRITE, add_flags, add_list, settings_of
from taskpanel.cli.output import glyphs_for, note, print_json, print_list, task_line
from taskpanel.cli.target import choose, explain_if_empty, read_list, similar_hint
from taskpanel.errors import NotFound, Refused, Unreadable
from taskpanel.history.archive import History
from taskpanel.ledger.codec import parse_json
from taskpanel.ledger.once import read_entry
from taskpanel.ledger.reader import LedgerReader
from taskpanel.operations.tasks import delete_task, writer_for
from taskpanel.shapes import task_record
from taskpanel.tasks.ids import sort_key
from taskpanel.tasks.plain import STATUSES, PlainTask
from taskpanel.tasks.table import Group
from taskpanel.text import clean, clean_block, short_path


def task_arguments(parser: ArgumentParser) -> None:
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, summary: str, about_list: str = LIST_TO_WRITE) -> ArgumentParser:
        inner = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        inner.set_defaults(run=globals()[f"run_{name}"])
        add_list(inner, "--list", about_list)
        add_flags(inner, "--json")
        return inner

    create = command("create", "add a task and print its id")
    create.add_argument("subject", metavar="SUBJECT")
    get = command("get", "print one task", LIST_TO_READ)
    add_flags(get, "--ascii")
    update = command("update", "change only the given fields of a task")
    update.add_argument("--subject", metavar="TEXT")
    update.add_argument("--status", choices=STATUSES)
    listing = command("list", "print the tasks", LIST_TO_READ)
    add_flags(listing, "--ascii")
    listing.add_argument("--ready", action="store_true", help="only those that can start now")
    claim = command("claim", "take and start a task, and print its id")
    claim.add_argument("id", nargs="?", metavar="ID", help="default: the first that is ready")
    claim.add_argument("--owner", required=True, metavar="NAME")
    delete = command("delete", "save a task to history and delete it")
    delete.add_argument("--no-history", action="store_true", help="do not save it")
    for each in (get, update, delete):
        each.add_argument("id", metavar="ID")
    for each in (create, update):
        each.add_argument("--description", metavar="TEXT")
        each.add_argument("--active-form", metavar="TEXT", help="what to show while it runs")
        each.add_argument("--owner", metavar="NAME", help="'' releases it")
        each.add_argument("--metadata", metavar="JSON", help="keys to merge; null removes one")
        for flag, meaning in (("--blocked-by", "it waits on"), ("--blocks", "wait on it")):
            about = f"add tasks that {meaning}, such as 2,5"
            each.add_argument(
                flag, type=_ids, action="extend", default=[], metavar="IDS", help=about
            )


def _ids(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _list_to_write(options: Namespace) -> ListRef:
    settings = settings_of(options)
    return list_to_write(settings, request_for(settings, options.list, options.dir))


def run_create(options: Namespace) -> None:
    ref = _list_to_write(options)
    is_new = not os.path.isdir(ref.path)
    task = writer_for(ref).create(
        options.subject,
        description=options.description or "",
        active_form=options.active_form,
        owner=options.owner,
        metadata=_metadata(options),
        blocked_by=options.blocked_by,
        blocks=options.blocks,
    )
    if is_new:
        note(f"Started the list {short_path(ref.path)}.{_similar_to(ref)}")
    _report(ref, task, options)


def run_update(options: Namespace) -> None:
    texts = ("subject", "description", "active_form", "status", "owner")
    changes: dict[str, Any] = {name: getattr(options, name) for name in texts}
    changes["metadata"] = _metadata(options)
    if all(v is None for v in changes.values()) and not (options.blocked_by or options.blocks):
        options.parser.error("give something to change, such as --status completed")
    ref = _existing_list(options)
    edges = {"add_blocked_by": options.blocked_by, "add_blocks": options.blocks}
    _report(ref, writer_for(ref).update(options.id, **changes, **edges), options)


def run_claim(options: Namespace) -> None:
    ref = _existing_list(options)
    _report(ref, writer_for(ref).claim(options.id, options.owner), options)


def run_delete(options: Namespace) -> None:
    ref = _existing_list(options)
    _report(ref, delete_task(ref, options.id, None if options.no_history else History()), options)


def run_list(options: Namespace) -> None:
    settings = settings_of(options)
    reading = read_list(settings, request_for(settings, options.list, options.dir))
    entries = reading.table.groups[Group.READY] if options.ready else reading.table.entries
    glyphs = None if options.json else glyphs_for(settings)
    print_list(reading.choice.ref, entries, reading.problems, glyphs)
    explain_if_empty(reading)


def run_get(options: Namespace) -> None:
    settings = settings_of(options)
    census = Census(settings).survey()
    if (ref := choose(census, request_for(settings, options.list, options.dir)).ref) is None:
        raise NotFound("no list was found: give --list")
    task, blockers = read_entry(census.open(ref), options.id)
    record = task_record(task, blockers)
    if options.json:
        print_json(record)
        return
    glyphs = glyphs_for(settings)
    mark = (
        glyphs.blocked if blockers and task.status == "pending" else glyphs.of_status(task.status)
    )
    print(task_line(mark, task, task.subject, 0))
    for key, value in record.items():
        if value and key not in ("id", "subject", "owner", "description"):
            print(clean(f"{key}: {_as_text(key, value)}"))
    if task.description:
        print(f"\n{clean_block(task.description)}")


def _as_text(key: str, value: Any) -> str:
    if key in ("blocks", "blockedBy", "openBlockers"):
        return " ".join(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _existing_list(options: Namespace) -> ListRef:
    ref = _list_to_write(options)
    if not os.path.lexists(ref.path):
        raise NotFound(f"there is no list {short_path(ref.path)}.{_similar_to(ref)}")
    return ref


def _similar_to(ref: ListRef) -> str:
    return similar_hint(similar_names(ref))


def _metadata(options: Namespace) -> dict[str, Any] | None:
    if options.metadata is None:
        return None
    try:
        metadata = parse_json(os.fsencode(options.metadata))
    except Unreadable as error:
        raise Refused(f"--metadata: {error}") from None
    if not isinstance(metadata, dict):
        raise Refused('--metadata takes a JSON object, such as {"priority": "high"}')
    return metadata


def _report(ref: ListRef, task: PlainTask, options: Namespace) -> None:
    if options.json:
        blockers = LedgerReader(ref.path).read(f"{each}.json" for each in set(task.blocked_by)).seen
        unfinished = [each.task.id for each in blockers if not each.task.is_completed]
        print_json(task_record(task, sorted(unfinished, key=sort_key)))
    else:
        print(task.id)
