"""`task ...`: the agent's task tools as commands."""

import json
import os
from argparse import Namespace
from typing import Any

from taskpanel.agent.places import Place, similar_names
from taskpanel.cli.output import glyphs_for, note, print_json, print_list, task_line, task_record
from taskpanel.cli.show import explain_if_empty, read_choice, similar_hint
from taskpanel.cli.target import list_to_read, list_to_write
from taskpanel.errors import NotFound, Refused
from taskpanel.history.archive import History
from taskpanel.ledger.board import Group
from taskpanel.ledger.codec import parse_json
from taskpanel.ledger.files import Unreadable
from taskpanel.ledger.names import sort_key
from taskpanel.ledger.once import read_entry
from taskpanel.ledger.task import Task
from taskpanel.store.actions import delete_task, writer_for
from taskpanel.text import clean, clean_block, short_path


def run_create(options: Namespace) -> None:
    place = list_to_write(options)
    is_new = not os.path.isdir(place.path)
    task = writer_for(place).create(
        options.subject,
        description=options.description or "",
        active_form=options.active_form,
        owner=options.owner,
        metadata=_metadata(options),
        blocked_by=options.blocked_by,
        blocks=options.blocks,
    )
    if is_new:
        note(f"Started the list {short_path(place.path)}.{_similar_to(place)}")
    _report(place, task, options)


def run_update(options: Namespace) -> None:
    texts = ("subject", "description", "active_form", "status", "owner")
    changes: dict[str, Any] = {name: getattr(options, name) for name in texts}
    changes["metadata"] = _metadata(options)
    if all(v is None for v in changes.values()) and not (options.blocked_by or options.blocks):
        options.parser.error("give something to change, such as --status completed")
    place = _existing_list(options)
    edges = {"add_blocked_by": options.blocked_by, "add_blocks": options.blocks}
    _report(place, writer_for(place).update(options.id, **changes, **edges), options)


def run_claim(options: Namespace) -> None:
    place = _existing_list(options)
    _report(place, writer_for(place).claim(options.id, options.owner), options)


def run_delete(options: Namespace) -> None:
    place = _existing_list(options)
    _report(
        place, delete_task(place, options.id, None if options.no_history else History()), options
    )


def run_list(options: Namespace) -> None:
    choice = list_to_read(options)
    board, problems = read_choice(choice)
    entries = board.groups[Group.READY] if options.ready else board.entries
    print_list(choice.place.name if choice.place else None, entries, problems, options)
    explain_if_empty(choice, board)


def run_get(options: Namespace) -> None:
    if (place := list_to_read(options).place) is None:
        raise NotFound("no list was found: give --list")
    task, blockers = read_entry(place.open(), options.id)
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


def _existing_list(options: Namespace) -> Place:
    place = list_to_write(options)
    if not os.path.lexists(place.path):
        raise NotFound(f"there is no list {short_path(place.path)}.{_similar_to(place)}")
    return place


def _similar_to(place: Place) -> str:
    return similar_hint(similar_names(place.path.parent.parent, place.name))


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


def _report(place: Place, task: Task, options: Namespace) -> None:
    if options.json:
        blockers = place.open().read(f"{each}.json" for each in set(task.blocked_by)).seen
        unfinished = [each.task.id for each in blockers if not each.task.is_completed]
        print_json(task_record(task, sorted(unfinished, key=sort_key)))
    else:
        print(task.id)
