"""Implements the `task` commands that change a list."""

import os
import shlex
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from taskpanel.agents.lists.choice import FoundBy
from taskpanel.agents.lists.machine import Machine
from taskpanel.agents.lists.requests import list_to_write, request_for
from taskpanel.agents.model import agents_named, ledger_of
from taskpanel.cli.arguments import settings_of
from taskpanel.cli.output import note, print_json
from taskpanel.cli.target import choose, similar_hint
from taskpanel.cli.task_reads import agent_in
from taskpanel.errors import NotFound, Refused, Unreadable, explained
from taskpanel.history.archive import history_for
from taskpanel.ledger.changes import TaskChanges
from taskpanel.ledger.finding import similar_names
from taskpanel.operations.edits.checklist import Import, prepare_import
from taskpanel.operations.edits.edit import Edit
from taskpanel.operations.edits.editor import ListEditor, editor_outside_panel
from taskpanel.operations.edits.results import records_of
from taskpanel.settings.model import Settings
from taskpanel.shapes import task_record
from taskpanel.system.records import parse_json
from taskpanel.tasks.markdown import MAX_CHECKLIST_BYTES, checklist_text
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.source import ListRef
from taskpanel.text import clean, counted, short_path


def ids_in(text: str) -> list[str]:
    return text.replace(",", " ").split()


def run_create(options: Namespace) -> None:
    editor = _editor(options)
    with _saying_if_started(editor.ref):
        edit = editor.create(
            options.subject,
            description=options.description or "",
            active_form=options.active_form,
            owner=options.owner,
            metadata=_metadata(options.metadata),
            blocked_by=options.blocked_by,
            blocks=options.blocks,
        )
    _print_one(edit, options.json)


def run_update(options: Namespace) -> None:
    changes = TaskChanges(
        subject=options.subject,
        description=options.description,
        active_form=options.active_form,
        status=options.status,
        owner=options.owner,
        metadata=_metadata(options.metadata),
        add_blocked_by=options.blocked_by,
        add_blocks=options.blocks,
        remove_blocked_by=options.remove_blocked_by,
        remove_blocks=options.remove_blocks,
    )
    if all(value in (None, []) for value in changes.values()):
        options.parser.error("give something to change, such as --status completed")
    editor = _existing(_editor(options))
    _for_each(editor, options.ids, lambda each: editor.update(each, **changes), options.json)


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


def _print_drafts(ref: ListRef | None, prepared: Import, as_json: bool) -> None:
    if as_json:
        # A task has no id, and so no dependencies, until it is added.
        records = [task_record(draft._replace(id=""), ()) for draft in prepared.drafts]
        print_json({"list": ref.name if ref else None, "tasks": records})
        return
    for draft in prepared.drafts:
        print(clean(f"[{'x' if draft.is_completed else ' '}] {draft.subject}"))


def _explain_import(prepared: Import, options: Namespace) -> None:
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
