"""`task` reads and changes tasks, as the agent's task tools do, and `mcp` serves those tools."""

import json
import os
import shlex
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from taskpanel import __version__
from taskpanel.agents.lists.choice import Choice, FoundBy, Request
from taskpanel.agents.lists.machine import Machine
from taskpanel.agents.lists.requests import list_to_write, request_for
from taskpanel.agents.model import Agent, agents_named, ledger_of, one_agent_named
from taskpanel.cli.arguments import (
    ANY_LIST,
    LIST_TO_READ,
    LIST_TO_WRITE,
    add_flags,
    add_list,
    request_to_read,
    settings_of,
)
from taskpanel.cli.output import glyphs_for, note, print_json, print_list, task_line
from taskpanel.cli.target import choose, explain_if_empty, read_list, similar_hint
from taskpanel.errors import NotFound, Refused, TaskpanelError, Unreadable, explained
from taskpanel.history.archive import history_for
from taskpanel.ledger.changes import Edit, NewTask, TaskChanges
from taskpanel.ledger.finding import similar_names
from taskpanel.ledger.reader import read_entry
from taskpanel.operations.edits.copying import PreparedImport, prepare_import
from taskpanel.operations.edits.editor import ListEditor, editor_outside_panel, records_of
from taskpanel.settings.model import Settings
from taskpanel.shapes import task_record
from taskpanel.system.records import parse_json
from taskpanel.tasks.markdown import MAX_CHECKLIST_BYTES, checklist_text
from taskpanel.tasks.plain import STATUSES, PlainTask
from taskpanel.tasks.source import ListRef
from taskpanel.tasks.table import Group
from taskpanel.text import clean, clean_block, counted, short_path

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

    create = command(run_create, "add a task and print its id")
    create.add_argument("subject", metavar="SUBJECT")
    get = command(run_get, "print one task", LIST_TO_READ)
    add_flags(get, "--ascii")
    update = command(run_update, "change only the given fields of tasks")
    update.add_argument("--subject", metavar="TEXT")
    update.add_argument("--status", choices=STATUSES)
    listing = command(run_list, "print the tasks", LIST_TO_READ)
    add_flags(listing, "--ascii")
    for each in (get, listing):
        each.add_argument("--file", metavar="PATH", help="a plan in Markdown, in place of LIST")
    listing.add_argument("--ready", action="store_true", help="only those that can start now")
    claim = command(run_claim, "take and start a task, and print its id")
    claim.add_argument("id", nargs="?", metavar="ID", help="default: the first that is ready")
    claim.add_argument("--owner", required=True, metavar="NAME")
    delete = command(run_delete, "save tasks to history and delete them")
    delete.add_argument("--no-history", action="store_true", default=None, help="do not save them")
    importing = command(run_import, "add the tasks of a plan or a checklist")
    importing.add_argument("file", nargs="?", default="-", metavar="FILE", help="default: stdin")
    for flag, about in _IMPORT_FLAGS.items():
        importing.add_argument(flag, action="store_true", help=about)
    carry = command(run_carry, "copy another list's unfinished tasks, once")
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
    kind = ids_in
    parser.add_argument(flag, type=kind, action="extend", default=[], metavar="IDS", help=about)


def run_list(options: Namespace) -> None:
    settings = settings_of(options)
    reading = read_list(settings, _request(settings, options))
    entries = reading.table.groups[Group.READY] if options.ready else reading.table.entries
    glyphs = None if options.json else glyphs_for(settings)
    _name_if_elsewhere(reading.choice)
    print_list(reading.choice.ref, entries, reading.problems, glyphs, reading.outdated)
    explain_if_empty(reading)


def run_get(options: Namespace) -> None:
    settings = settings_of(options)
    machine = Machine(settings).scan()
    choice = choose(machine, _request(settings, options))
    if (ref := choice.ref) is None:
        raise NotFound("no list was found: give --list")
    _name_if_elsewhere(choice)
    task, blockers = read_entry(machine.open(ref), options.id)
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


def agent_in(options: Namespace) -> Agent | None:
    """Returns the running agent that `--agent` names, if it was given."""
    if options.agent is None:
        return None
    if options.list is not None or options.dir is not None:
        options.parser.error("--agent takes the place of --list and --dir: give only one")
    return one_agent_named(Machine(settings_of(options)).scan().agents, options.agent)


def _request(settings: Settings, options: Namespace) -> Request:
    if options.file is not None and options.agent is not None:
        options.parser.error("--agent takes the place of --file: give only one")
    request = request_to_read(settings, options)
    agent = agent_in(options)
    return Request(request.cwd, request.project, agent_id=agent.id) if agent else request


def _name_if_elsewhere(choice: Choice) -> None:
    if choice.list and choice.is_elsewhere:
        note(f"This project has no list. This is another's: {choice.heading}")


def _as_text(key: str, value: Any) -> str:
    if key in ("blocks", "blockedBy", "openBlockers"):
        return " ".join(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def ids_in(text: str) -> list[str]:
    return text.replace(",", " ").split()


def run_create(options: Namespace) -> None:
    editor = _editor(options)
    with _saying_if_started(editor.ref):
        edit = editor.create(options.subject, **_fields_given(options, NewTask))
    _print_one(edit, options.json)


def run_update(options: Namespace) -> None:
    changes = _fields_given(options, TaskChanges)
    if all(value in (None, []) for value in changes.values()):
        options.parser.error("give something to change, such as --status completed")
    editor = _existing(_editor(options))
    _for_each(editor, options.ids, lambda each: editor.update(each, **changes), options.json)


def _fields_given(options: Namespace, declared: type) -> dict[str, Any]:
    """Returns the options that are named like the fields of `NewTask` or `TaskChanges`."""
    given = {name: getattr(options, name.removeprefix("add_")) for name in declared.__annotations__}
    return given | {"metadata": _metadata(options.metadata)}


def run_claim(options: Namespace) -> None:
    editor = _existing(_editor(options))
    _print_one(editor.claim(options.id, options.owner), options.json)


def run_delete(options: Namespace) -> None:
    editor = _existing(_editor(options))
    _for_each(editor, options.ids, editor.delete, options.json)


def run_import(options: Namespace) -> None:
    settings = settings_of(options)
    # A dry run is also a way to try a plan, for which no list is needed.
    has_list = options.agent is not None or request_for(settings, options.list, options.dir).ref
    ref = _list_to_write(options) if has_list or not options.dry_run else None
    prepared = prepare_import(
        ref,
        checklist_text(_checklist_in(options.file)),
        chain=options.chain,
        new_only=options.new_only,
        every_item=options.every_item,
    )
    if ref and prepared.drafts and not options.dry_run:
        with _saying_if_started(ref):
            edit = editor_outside_panel(ref, settings, history_for(settings)).add_import(prepared)
        _print_many(ref, edit.tasks, options.json)
    else:
        _print_drafts(ref, prepared, options.json)
    _explain_import(prepared, options)


def _print_drafts(ref: ListRef | None, prepared: PreparedImport, as_json: bool) -> None:
    if as_json:
        # A task has no id, and so no dependencies, until it is added.
        records = [task_record(draft._replace(id=""), ()) for draft in prepared.drafts]
        print_json({"list": ref.name if ref else None, "tasks": records})
        return
    for draft in prepared.drafts:
        print(clean(f"[{'x' if draft.is_completed else ' '}] {draft.subject}"))


def _explain_import(prepared: PreparedImport, options: Namespace) -> None:
    if lines := prepared.checklist.left_out:
        numbers = ", ".join(map(str, lines[:10])) + (", ..." if lines[10:] else "")
        if prepared.checklist.has_other_items:
            note(f"Left out {counted(len(lines), 'line')} around the tasks: {numbers}")
            note("--every-item takes the items among them too.")
        else:
            note(f"Left out {counted(len(lines), 'line')} of prose or code: {numbers}")
    tasks = counted(prepared.already_there, "task")
    if prepared.already_there and options.new_only:
        note(f"Skipped {tasks} that the list already has.")
    elif prepared.already_there:
        doubled = "would double" if options.dry_run else "doubled"
        note(f"This {doubled} {tasks} that the list already had. --new-only skips those.")
    if options.dry_run:
        note(f"Would add {counted(len(prepared.drafts), 'task')}. Nothing was written.")


def run_carry(options: Namespace) -> None:
    editor, source = _editor(options), _source(settings_of(options), options.source)
    with _saying_if_started(editor.ref):
        edit = editor.carry_from(source)
    _print_many(editor.ref, edit.tasks, options.json)
    if not edit.tasks:
        note(f"{source.name} has no unfinished task left to carry.")


def _editor(options: Namespace) -> ListEditor:
    settings, ref = settings_of(options), _list_to_write(options)
    return editor_outside_panel(ref, settings, history_for(settings))


def _list_to_write(options: Namespace) -> ListRef:
    settings = settings_of(options)
    if agent := agent_in(options):
        return ledger_of(agent)
    ref = list_to_write(settings, request_for(settings, options.list, options.dir))
    if options.list and not os.path.isdir(ref.path):
        _warn_if_agents_name(settings, options.list, ref)
    return ref


def _warn_if_agents_name(settings: Settings, name: str, ref: ListRef) -> None:
    named = agents_named(Machine(settings).scan().agents, name)
    if named and all(agent.list.ref != ref for agent in named):
        note(
            f"A running agent goes by {name}, but --list {name} is another list, which it does not"
            f" read. To write to that agent's list, give --agent {shlex.quote(name)}."
        )


def _existing(editor: ListEditor) -> ListEditor:
    if not os.path.lexists(editor.ref.path):
        raise _no_list(editor.ref)
    return editor


def _source(settings: Settings, name: str) -> ListRef:
    request = request_for(settings, name)
    choice = choose(Machine(settings).scan(), request)
    if choice.ref is None:
        raise NotFound(f"there is no list {name}")
    if choice.is_near_miss:
        raise NotFound(f"there is no list {name}. Similar: {choice.ref.name}")
    if choice.found_by is FoundBy.NAMED and not os.path.lexists(choice.ref.path):
        raise _no_list(choice.ref)
    return choice.ref


def _no_list(ref: ListRef) -> NotFound:
    return NotFound(f"there is no list {short_path(ref.path)}.{similar_hint(similar_names(ref))}")


@contextmanager
def _saying_if_started(ref: ListRef) -> Iterator[None]:
    was_there = os.path.isdir(ref.path)
    yield
    if not was_there and os.path.isdir(ref.path):
        note(f"Started the list {short_path(ref.path)}.{similar_hint(similar_names(ref))}")


def _checklist_in(file: str) -> bytes:
    if file != "-":
        with explained(f"cannot read {file}"), open(file, "rb") as opened:
            return opened.read(MAX_CHECKLIST_BYTES + 1)
    if sys.stdin.isatty():
        note("Type or paste a checklist, then press Ctrl+D.")
    return sys.stdin.buffer.read(MAX_CHECKLIST_BYTES + 1)


def _metadata(given: str | None) -> dict[str, Any] | None:
    if given is None:
        return None
    try:
        metadata = parse_json(os.fsencode(given))
    except Unreadable as error:
        raise Refused(f"--metadata: {error}") from None
    if not isinstance(metadata, dict):
        raise Refused('--metadata takes a JSON object, such as {"priority": "high"}')
    return metadata


def _for_each(
    editor: ListEditor, words: Sequence[str], act: Callable[[str], Edit], as_json: bool
) -> None:
    ids = [each for word in words for each in ids_in(word) or [word]]
    if len(ids) == 1:
        _print_one(act(ids[0]), as_json)
        return
    done: list[PlainTask] = []
    try:
        for task_id in editor.existing(ids):
            done.append(act(task_id).task)
    finally:
        # If one is refused, the caller still learns which were changed before it.
        if done:
            _print_many(editor.ref, done, as_json)


def _print_one(edit: Edit, as_json: bool) -> None:
    if as_json:
        print_json(records_of(edit.ref, edit.tasks)[0])
    else:
        print(edit.task.id)


def _print_many(ref: ListRef, tasks: Sequence[PlainTask], as_json: bool) -> None:
    if as_json:
        print_json({"list": ref.name, "tasks": records_of(ref, tasks)})
    else:
        for task in tasks:
            print(task.id)


_NEEDS_EXTRA = (
    "this needs the extra agent-taskpanel[mcp]. In taskpanel's checkout, run one of: "
    "uv tool install --force '.[mcp]'; pipx install --force '.[mcp]'; pip install '.[mcp]'"
)


def mcp_arguments(parser: ArgumentParser) -> None:
    add_list(parser, "--list", LIST_TO_WRITE)
    parser.add_argument("--owner", metavar="NAME", help="the default owner of a claim")


def mcp(options: Namespace) -> None:
    settings = settings_of(options)
    request = request_for(settings, options.list, options.dir)
    try:
        from taskpanel.mcp import ToolContext, serve
    except ImportError as error:
        raise TaskpanelError(f"{_NEEDS_EXTRA} ({error})") from None

    def open_context() -> ToolContext:
        # Find the list at each call, since a team's list may appear after the server starts.
        ref = list_to_write(settings, request)
        editor = editor_outside_panel(ref, settings, history_for(settings), by_user=False)
        return ToolContext(editor, options.owner)

    try:
        open_context()
    except Refused as refusal:
        # Agents hide the stderr of a server that exits, but they show a tool's error. So keep
        # serving.
        note(f"taskpanel: every call will fail: {refusal}")
    serve(open_context, __version__)
