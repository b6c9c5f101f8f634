"""`task ...`: the agent's task tools as commands."""

import json
import os
from argparse import Namespace
from typing import Any

from taskpanel.agent.places import open_list, similar_names
from taskpanel.agents.model import ListRef
from taskpanel.cli.output import glyphs_for, note, print_json, print_list, task_line, task_record
from taskpanel.cli.show import explain_if_empty, read_choice, similar_hint
from taskpanel.cli.target import list_to_read, list_to_write
from taskpanel.errors import NotFound, Refused, Unreadable
from taskpanel.history.archive import History
from taskpanel.ledger.codec import parse_json
from taskpanel.ledger.once import read_entry
from taskpanel.store.actions import delete_task, writer_for
from taskpanel.tasks.ids import sort_key
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.table import Group
from taskpanel.text import clean, clean_block, short_path


def run_create(options: Namespace) -> None:
    ref = list_to_write(options)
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
    choice = list_to_read(options)
    table, problems = read_choice(choice)
    entries = table.groups[Group.READY] if options.ready else table.entries
    print_list(choice.ref.name if choice.ref else None, entries, problems, options)
    explain_if_empty(choice, table)


def run_get(options: Namespace) -> None:
    if (ref := list_to_read(options).ref) is None:
        raise NotFound("no list was found: give --list")
    task, blockers = read_entry(open_list(ref), options.id)
    record = task_record(task, blockers)
    if options.json:
        print_json(record)
        return
    glyphs = glyphs_for(options)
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
    ref = list_to_write(options)
    if not os.path.lexists(ref.path):
        raise NotFound(f"there is no list {short_path(ref.path)}.{_similar_to(ref)}")
    return ref


def _similar_to(ref: ListRef) -> str:
    return similar_hint(similar_names(ref.path.parent.parent, ref.name))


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
        blockers = open_list(ref).read(f"{each}.json" for each in set(task.blocked_by)).seen
        unfinished = [each.task.id for each in blockers if not each.task.is_completed]
        print_json(task_record(task, sorted(unfinished, key=sort_key)))
    else:
        print(task.id)
