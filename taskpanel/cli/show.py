"""`show`: one look at a list."""

from argparse import Namespace

from taskpanel.agent.finder import Choice
from taskpanel.cli.output import note, print_list
from taskpanel.cli.target import list_to_read
from taskpanel.ledger.board import Board
from taskpanel.ledger.once import read_once
from taskpanel.ledger.source import Problem
from taskpanel.text import clean, short_path


def read_choice(choice: Choice, reach: int | None = None) -> tuple[Board, tuple[Problem, ...]]:
    return read_once(choice.place.open(reach)) if choice.place else (Board(), ())


def explain_if_empty(choice: Choice, board: Board) -> None:
    if choice.place is None:
        note("No agent works in this folder, and no list has tasks.")
    elif not board.total:
        note(f"No tasks in {short_path(choice.place.path)}.{similar_hint(choice.similar)}")


def similar_hint(names: tuple[str, ...]) -> str:
    return f" Similar: {', '.join(names)}" if names else ""


def caveat(choice: Choice) -> str:
    return f" ({choice.doubt})" if choice.doubt else ""


def show(options: Namespace) -> None:
    print_choice(list_to_read(options), options)


def print_choice(choice: Choice, options: Namespace) -> None:
    board, problems = read_choice(choice)
    name = choice.place.name if choice.place else None
    if name and not options.json:
        print(clean(f"{name}  {board.done}/{board.total}{caveat(choice)}"))
    print_list(name, board.entries, problems, options)
    explain_if_empty(choice, board)
