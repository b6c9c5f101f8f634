"""`show`: one look at a list."""

from argparse import Namespace

from taskpanel.agent.finder import Choice
from taskpanel.agent.places import open_list
from taskpanel.cli.output import note, print_list
from taskpanel.cli.target import list_to_read
from taskpanel.ledger.once import read_once
from taskpanel.tasks.source import Problem
from taskpanel.tasks.table import TaskTable
from taskpanel.text import clean, short_path


def read_choice(choice: Choice, reach: int | None = None) -> tuple[TaskTable, tuple[Problem, ...]]:
    return read_once(open_list(choice.ref, reach)) if choice.ref else (TaskTable(), ())


def explain_if_empty(choice: Choice, table: TaskTable) -> None:
    if choice.ref is None:
        note("No agent works in this folder, and no list has tasks.")
    elif not table.total:
        note(f"No tasks in {short_path(choice.ref.path)}.{similar_hint(choice.similar)}")


def similar_hint(names: tuple[str, ...]) -> str:
    return f" Similar: {', '.join(names)}" if names else ""


def caveat(choice: Choice) -> str:
    return f" ({choice.doubt})" if choice.doubt else ""


def show(options: Namespace) -> None:
    print_choice(list_to_read(options), options)


def print_choice(choice: Choice, options: Namespace) -> None:
    table, problems = read_choice(choice)
    name = choice.ref.name if choice.ref else None
    if name and not options.json:
        print(clean(f"{name}  {table.done}/{table.total}{caveat(choice)}"))
    print_list(name, table.entries, problems, options)
    explain_if_empty(choice, table)
