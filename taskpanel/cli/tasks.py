"""`task` reads and changes tasks, as the agent's task tools do, and `mcp` serves those tools."""

import json
import os
import shlex
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from taskpanel import __version__
from taskpanel.agents.lists.choice import Choice, FoundBy, Request
from taskpanel.agents.lists.machine import Machine
from taskpanel.agents.lists.requests import list_to_write, request_for
from taskpanel.agents.model import Agent, agents_named, ledger_of, one_agent_named
from taskpanel.cli import arguments
from taskpanel.cli.arguments import LIST_TO_READ, LIST_TO_WRITE, add_flags, add_list, settings_of
from taskpanel.cli.output import glyphs_for, note, print_json, print_list, task_line
from taskpanel.cli.target import choose, explain_if_empty, read_list, similar_hint
from taskpanel.errors import NotFound, Refused, TaskpanelError, Unreadable, explained
from taskpanel.ledger.changes import Edit, NewTask, TaskChanges
from taskpanel.ledger.finding import similar_names
from taskpanel.ledger.reader import read_entry
from taskpanel.settings.model import Settings
from taskpanel.shapes import task_record
from taskpanel.system.records import parse_json
from taskpanel.tasks.plain import STATUSES, PlainTask
from taskpanel.tasks.source import ListRef
from taskpanel.tasks.table import Group
from taskpanel.text import clean, clean_block, counted, short_path

# Editing loads history and msgspec, which would add a third to the time of `task list`.
if TYPE_CHECKING:
    from taskpanel.operations.edits.copying import PreparedImport
    from taskpanel.operations.edits.editor import ListEditor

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
    about = arguments.ANY_LIST
    carry.add_argument("--from", dest="source", required=True, metavar="LIST", help=about)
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
    parser.add_argument(flag, type=_ids, action="extend", default=[], metavar="IDS", help=about)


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
    is_blocked = blockers and task.status == "pending"
    mark = glyphs.blocked if is_blocked else glyphs.of_status(task.status)
    print(task_line("-" if task.other_status else mark, task, task.subject, 0))
    for key, value in record.items():
        if value and key not in ("id", "subject", "owner", "description"):
            print(clean(f"{key}: {_as_text(key, value)}"))
    if task.description:
        print(f"\n{clean_block(task.description)}")


def _agent_in(options: Namespace) -> Agent | None:
    """Returns the running agent that `--agent` names, if it was given."""
    if options.agent is None:
        return None
    if options.list is not None or options.dir is not None:
        options.parser.error("--agent takes the place of --list and --dir: give only one")
    return one_agent_named(Machine(settings_of(options)).scan().agents, options.agent)


def _request(settings: Settings, options: Namespace) -> Request:
    if options.file is not None and options.agent is not None:
        options.parser.error("--agent takes the place of --file: give only one")
    request = arguments.request_to_read(settings, options)
    agent = _agent_in(options)
    return Request(request.cwd, request.project, agent_id=agent.id) if agent else request


def _name_if_elsewhere(choice: Choice) -> None:
    if choice.list and choice.is_elsewhere:
        note(f"This project has no list. This is another's: {choice.heading}")


def _as_text(key: str, value: Any) -> str:
    if key in ("blocks", "blockedBy", "openBlockers"):
        return " ".join(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _ids(text: str) -> list[str]:
    return text.replace(",", " ").split()


def run_create(options: Namespace) -> None:
    with _editing(_list_to_write(options), options) as editor:
        edit = editor.create(options.subject, **_fields_given(options, NewTask))
    _print_changed(editor, edit.tasks, options.json, is_single=True)


def run_update(options: Namespace) -> None:
    changes = _fields_given(options, TaskChanges)
    if all(value in (None, []) for value in changes.values()):
        options.parser.error("give something to change, such as --status completed")
    _for_each(options, lambda editor, task_id: editor.update(task_id, **changes))


def _fields_given(options: Namespace, declared: type) -> dict[str, Any]:
    """Returns the options that are named like the fields of `NewTask` or `TaskChanges`."""
    given = {name: getattr(options, name.removeprefix("add_")) for name in declared.__annotations__}
    return given | {"metadata": _metadata(options.metadata)}


def run_claim(options: Namespace) -> None:
    editor = _editor(_existing(_list_to_write(options)), settings_of(options))
    edit = editor.claim(options.id, options.owner)
    _print_changed(editor, edit.tasks, options.json, is_single=True)


def run_delete(options: Namespace) -> None:
    _for_each(options, lambda editor, task_id: editor.delete(task_id))


def run_import(options: Namespace) -> None:
    from taskpanel.operations.edits.copying import prepare_import

    settings = settings_of(options)
    # A dry run is also a way to try a plan, for which no list is needed.
    has_list = options.agent is not None or request_for(settings, options.list, options.dir).ref
    ref = _list_to_write(options) if has_list or not options.dry_run else None
    how = {name: getattr(options, name) for name in ("chain", "new_only", "every_item")}
    prepared = prepare_import(ref, _checklist_in(options.file), **how)
    if ref and prepared.drafts and not options.dry_run:
        with _editing(ref, options) as editor:
            edit = editor.add_import(prepared)
        _print_changed(editor, edit.tasks, options.json)
    elif options.json:
        # A task has no id, and so no dependencies, until it is added.
        records = [task_record(draft._replace(id=""), ()) for draft in prepared.drafts]
        print_json({"list": ref.name if ref else None, "tasks": records})
    else:
        for draft in prepared.drafts:
            print(clean(f"[{'x' if draft.is_completed else ' '}] {draft.subject}"))
    _explain_import(prepared, options)


def _explain_import(prepared: "PreparedImport", options: Namespace) -> None:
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
    with _editing(_list_to_write(options), options) as editor:
        source = _source(editor.settings, options.source)
        edit = editor.carry_from(source)
    _print_changed(editor, edit.tasks, options.json)
    if not edit.tasks:
        note(f"{source.name} has no unfinished task left to carry.")


def _editor(ref: ListRef, settings: Settings, *, by_user: bool = True) -> "ListEditor":
    from taskpanel.history.archive import history_for
    from taskpanel.operations.edits.editor import editor_outside_panel

    return editor_outside_panel(ref, settings, history_for(settings), by_user=by_user)


@contextmanager
def _editing(ref: ListRef, options: Namespace) -> Iterator["ListEditor"]:
    """Yields an editor, and says so if it starts a new list, since the name may be a typo."""
    was_there = os.path.isdir(ref.path)
    yield _editor(ref, settings_of(options))
    if not was_there and os.path.isdir(ref.path):
        note(f"Started the list {short_path(ref.path)}.{similar_hint(similar_names(ref))}")


def _list_to_write(options: Namespace) -> ListRef:
    settings, name = settings_of(options), options.list
    if agent := _agent_in(options):
        return ledger_of(agent)
    ref = list_to_write(settings, request_for(settings, name, options.dir))
    if name and not os.path.isdir(ref.path):
        named = agents_named(Machine(settings).scan().agents, name)
        if named and all(agent.list.ref != ref for agent in named):
            note(
                f"A running agent goes by {name}, but --list {name} is another list, which it does"
                f" not read. To write to that agent's list, give --agent {shlex.quote(name)}."
            )
    return ref


def _existing(ref: ListRef) -> ListRef:
    if not os.path.lexists(ref.path):
        hint = similar_hint(similar_names(ref))
        raise NotFound(f"there is no list {short_path(ref.path)}.{hint}")
    return ref


def _source(settings: Settings, name: str) -> ListRef:
    choice = choose(Machine(settings).scan(), request_for(settings, name))
    if choice.ref is None:
        raise NotFound(f"there is no list {name}")
    if choice.is_near_miss:
        raise NotFound(f"there is no list {name}. Similar: {choice.ref.name}")
    return _existing(choice.ref) if choice.found_by is FoundBy.NAMED else choice.ref


def _checklist_in(file: str) -> str:
    from taskpanel.tasks.markdown import MAX_CHECKLIST_BYTES, checklist_text

    if file != "-":
        with explained(f"cannot read {file}"), open(file, "rb") as opened:
            return checklist_text(opened.read(MAX_CHECKLIST_BYTES + 1))
    if sys.stdin.isatty():
        note("Type or paste a checklist, then press Ctrl+D.")
    return checklist_text(sys.stdin.buffer.read(MAX_CHECKLIST_BYTES + 1))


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


def _for_each(options: Namespace, act: Callable[["ListEditor", str], Edit]) -> None:
    editor = _editor(_existing(_list_to_write(options)), settings_of(options))
    ids = [each for word in options.ids for each in _ids(word) or [word]]
    done: list[PlainTask] = []
    try:
        for task_id in editor.existing(ids):
            done.append(act(editor, task_id).task)
    finally:
        # If one is refused, the caller still learns which were changed before it.
        if done:
            _print_changed(editor, done, options.json, is_single=len(ids) == 1)


def _print_changed(
    editor: "ListEditor", tasks: Sequence[PlainTask], as_json: bool, *, is_single: bool = False
) -> None:
    if as_json:
        records = editor.records(tasks)
        print_json(records[0] if is_single else {"list": editor.ref.name, "tasks": records})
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
        from taskpanel.mcp import serve
    except ImportError as error:
        raise TaskpanelError(f"{_NEEDS_EXTRA} ({error})") from None

    def open_editor() -> "ListEditor":
        # Find the list at each call, since a team's list may appear after the server starts.
        return _editor(list_to_write(settings, request), settings, by_user=False)

    try:
        open_editor()
    except Refused as refusal:
        # Keep serving: agents show a tool's error, but hide the stderr of a server that exits.
        note(f"taskpanel: every call will fail: {refusal}")
    serve(open_editor, options.owner, __version__)
