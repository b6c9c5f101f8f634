"""Finds the list that a command refers to, and reads it once."""

import os
from typing import NamedTuple

from taskpanel.agents.lists.choice import Choice, FoundBy, Request
from taskpanel.agents.lists.machine import Machine
from taskpanel.cli.parser import COMMANDS
from taskpanel.errors import NotFound
from taskpanel.ledger.finding import similar_names
from taskpanel.ledger.reader import read_once
from taskpanel.settings.model import Settings
from taskpanel.tasks.source import ListRef, Problem
from taskpanel.tasks.table import TaskTable
from taskpanel.text import short_path

_NO_TASKS = TaskTable()


class ListReading(NamedTuple):
    choice: Choice
    table: TaskTable = _NO_TASKS
    problems: tuple[Problem, ...] = ()
    outdated: str | None = None


def choose(machine: Machine, request: Request) -> Choice:
    """Chooses the list, or raises NotFound if the name could mean several."""
    choice = machine.choose(request)
    if choice.rivals:
        raise NotFound(choice.ambiguity(request))
    return choice


def read_list(settings: Settings, request: Request) -> ListReading:
    machine = Machine(settings).scan()
    return read_choice(machine, choose(machine, request))


def read_choice(machine: Machine, choice: Choice, reach: int | None = None) -> ListReading:
    if choice.ref is None:
        return ListReading(choice)
    source = machine.open(choice.ref, reach)
    return ListReading(choice, *read_once(source), source.outdated)


def explain_if_empty(reading: ListReading) -> None:
    # `status` loads this module, and prints no notes.
    from taskpanel.cli.output import note

    choice = reading.choice
    if (ref := choice.ref) is None:
        note("No agent or list is in this folder. `taskpanel report` prints what got done.")
    elif reading.table.entries or (ref.is_file and reading.problems):
        return
    elif ref.is_file:
        note(f"{short_path(ref.path)} does not exist.")
    elif choice.agents and choice.list and choice.list.is_generated:
        note("This agent has no tasks.")
    else:
        is_awaited = choice.found_by is FoundBy.NAMED and not os.path.exists(ref.path)
        hint = similar_hint(similar_names(ref)) if is_awaited and ref.is_writable else ""
        if is_awaited and (command := command_meant(ref)):
            hint += f" Did you mean `taskpanel {command}`?"
        note(f"No tasks in {short_path(ref.path)}.{hint}")


def command_meant(ref: ListRef | None) -> str | None:
    """Returns a command whose name is close to the list's, if the list does not exist."""
    if ref is None or os.path.exists(ref.path):
        return None
    import difflib

    commands = [each for each, command in COMMANDS.items() if command.summary]
    return next(iter(difflib.get_close_matches(ref.name, commands, 1, 0.8)), None)


def similar_hint(names: tuple[str, ...]) -> str:
    return f" Similar: {', '.join(names)}" if names else ""


def caveat(choice: Choice) -> str:
    return f" ({choice.doubt})" if choice.doubt else ""
