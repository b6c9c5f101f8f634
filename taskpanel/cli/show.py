"""`show` and `status`: one look at a list."""

from argparse import Namespace

from taskpanel.agent.finder import Choice
from taskpanel.agent.places import Reached
from taskpanel.cli.output import note, print_list
from taskpanel.cli.target import list_to_read
from taskpanel.ledger.board import Board, Group
from taskpanel.ledger.once import read_once
from taskpanel.ledger.source import Problem
from taskpanel.text import clean, short_path


def read_choice(choice: Choice) -> tuple[Board, tuple[Problem, ...]]:
    return read_once(choice.place.open()) if choice.place else (Board(), ())


def explain_if_empty(choice: Choice, board: Board) -> None:
    if choice.place is None:
        note("No agent works in this folder, and no list has tasks.")
    elif not board.total:
        similar = f" Similar: {', '.join(choice.similar)}" if choice.similar else ""
        note(f"No tasks in {short_path(choice.place.path)}.{similar}")


def caveat(choice: Choice) -> str:
    if choice.place and (choice.reached is Reached.RECENT or choice.gone_since is not None):
        return " (not live)"
    return " (best guess)" if choice.reached is Reached.GUESS else ""


def show(options: Namespace) -> None:
    print_choice(list_to_read(options), options)


def print_choice(choice: Choice, options: Namespace) -> None:
    board, problems = read_choice(choice)
    name = choice.place.name if choice.place else None
    if name and not options.json:
        print(clean(f"{name}  {board.done}/{board.total}{caveat(choice)}"))
    print_list(name, board.entries, problems, options)
    explain_if_empty(choice, board)


def status(options: Namespace) -> None:
    choice = list_to_read(options)
    board, problems = read_choice(choice)
    line = f"{board.done}/{board.total}" if board.total else "no tasks"
    running = board.groups[Group.RUNNING]
    for first in running.window(0, 1):
        line += f" {first.task.label}" + (f" (+{len(running) - 1})" if len(running) > 1 else "")
    if problems:
        line += f" ({len(problems)} unreadable)"
    elif board.complete:
        line += " done"
    line = clean(line + (caveat(choice) if board.total else ""))
    print(for_tmux(line) if options.tmux else line)


def for_tmux(text: str) -> str:
    return text.replace("#", "##")
