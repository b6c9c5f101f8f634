"""Where a list is, and how a name that a user typed leads to it."""

import difflib
import os
import re
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from taskpanel.agent.home import list_names
from taskpanel.agent.sessions import Agent
from taskpanel.agent.teams import Team
from taskpanel.agent.todos import TodoFile, TranscriptTodos
from taskpanel.agents.model import ListRef
from taskpanel.errors import NotFound
from taskpanel.ledger.files import entries
from taskpanel.ledger.names import folder_name
from taskpanel.ledger.reader import LedgerReader
from taskpanel.tasks.source import Source

_GENERATED = re.compile("session-[0-9a-f]{8}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Reached(Enum):
    NAMED = auto()
    PREFIX = auto()
    AGENT = auto()
    """The list of the agent that works here."""
    GUESS = auto()
    """An agent works here, and this list is probably its own."""
    RECENT = auto()
    """No agent works here, and this list was written last."""
    BROWSED = auto()


def open_list(ref: ListRef, reach: int | None = None) -> Source:
    if ref.kind == "transcript":
        return TranscriptTodos(ref.path, reach)
    return LedgerReader(ref.path) if ref.kind == "ledger" else TodoFile(ref.path)


class Match(NamedTuple):
    ref: ListRef
    reached: Reached
    rivals: tuple[str, ...] = ()
    """The lists that the name is a prefix of, when there are several."""


def is_generated(name: str) -> bool:
    """Whether the agent made this name up from a session id."""
    return _GENERATED.fullmatch(name) is not None


def ledger_place(config: Path, list_id: str) -> ListRef:
    if not list_id:
        raise NotFound("the list's name is empty")
    name = folder_name(list_id)
    return ListRef(name, config / "tasks" / name)


def folder_place(path: str | os.PathLike[str]) -> ListRef:
    folder = Path(os.path.abspath(os.path.expanduser(path)))
    # Every project's look-alike ledger is called .tasks, so the project is the better name.
    return ListRef(folder.parent.name if folder.name == ".tasks" else folder.name, folder)


def todo_places(config: Path) -> dict[str, ListRef]:
    """For each session, where its todos would be."""
    places = {}
    for name in entries(config / "todos"):
        session, _, agent = name.removesuffix(".json").partition("-agent-")
        if agent and (agent == session or session not in places):
            places[session] = ListRef(session, config / "todos" / name, "todos")
    for project in entries(config / "projects"):
        folder = config / "projects" / project
        for name in entries(folder):
            session = name.removesuffix(".jsonl")
            if session != name and not _holds_todos(places.get(session)):
                places[session] = ListRef(session, folder / name, "transcript")
    return places


def _holds_todos(ref: ListRef | None) -> bool:
    """An old todos file is nearly always `[]`, and then the transcript knows more."""
    return ref is not None and os.path.isfile(ref.path) and os.path.getsize(ref.path) > 4


def exact_place(config: Path, name: str, teams: list[Team]) -> ListRef:
    """The ledger that has this id or team name, whether or not it exists yet."""
    ref = ledger_place(config, name)
    if os.path.isdir(ref.path):
        # A disk that ignores letter case still reports events under the folder's own spelling.
        alike = [each for each in list_names(config) if each.lower() == ref.name.lower()]
        return ledger_place(config, alike[0]) if len(alike) == 1 else ref
    for team in teams:
        if name == team.name or ref.name.lower() == team.folder:
            return ledger_place(config, team.folder)
    return ref


def match_name(config: Path, name: str, teams: list[Team], agents: list[Agent]) -> Match:
    ref = exact_place(config, name, teams)
    if os.path.isdir(ref.path) or any(team.folder == ref.name for team in teams):
        return Match(ref, Reached.NAMED)
    known: dict[str, ListRef] = {}
    # Listing every transcript is slow, and only the start of a session id can name one.
    if re.fullmatch("[0-9a-f-]{4,}", ref.name.lower()) or any(a.session == name for a in agents):
        known = todo_places(config)
    known |= {a.session: ledger_place(config, a.team.folder) for a in agents if a.team}
    known |= {each: ListRef(each, config / "tasks" / each) for each in list_names(config)}
    if ref.name in known:
        return Match(known[ref.name], Reached.NAMED)
    typed = ref.name.lower()
    # Once its team has ended, `Auth Team` still means auth-team.
    found = {known[each] for each in known if each.lower() == typed}
    found = found or {known[each] for each in known if each.lower().startswith(typed)}
    if len(found) == 1:
        return Match(found.pop(), Reached.PREFIX)
    return Match(ref, Reached.NAMED, tuple(sorted(each.name for each in found)))


def similar_names(config: Path, name: str) -> tuple[str, ...]:
    typed = name.lower()
    names = {each.lower(): each for each in list_names(config) if each != name}
    containing = [each for each in names if typed in each]
    close = difflib.get_close_matches(typed, [each for each in names if not is_generated(each)])
    return tuple(names[each] for each in dict.fromkeys([*containing, *close]))[:3]
