"""`task get` and `task list` print tasks."""

import json
from argparse import Namespace
from typing import Any

from taskpanel.agents.lists.choice import Choice, Request
from taskpanel.agents.lists.machine import Machine
from taskpanel.agents.model import Agent, one_agent_named
from taskpanel.cli.arguments import request_to_read, settings_of
from taskpanel.cli.output import glyphs_for, note, print_json, print_list, task_line
from taskpanel.cli.target import choose, explain_if_empty, read_list
from taskpanel.errors import NotFound
from taskpanel.ledger.once import read_entry
from taskpanel.settings.model import Settings
from taskpanel.shapes import task_record
from taskpanel.tasks.table import Group
from taskpanel.text import clean, clean_block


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
