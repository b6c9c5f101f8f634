"""Which list a running agent writes."""

import os
from pathlib import Path
from typing import NamedTuple

from taskpanel.ledger.finding import is_generated, ledger_ref, list_in_settings, list_names
from taskpanel.ledger.numbering import was_used
from taskpanel.system.files import modified_at
from taskpanel.tasks.source import ListRef
from taskpanel.vendors.claude.sessions import Session
from taskpanel.vendors.claude.task_calls import SLACK_SECONDS, TaskCall, TaskCalls, misfit
from taskpanel.vendors.claude.teams import Team
from taskpanel.vendors.claude.todos import TodoSighting, todos_ref


class FoundList(NamedTuple):
    ref: ListRef
    is_used: bool
    is_guess: bool = False


def named_list_fitting(config: Path, calls: list[TaskCall]) -> FoundList | None:
    """Of the lists that a person named, the one whose files these calls wrote or read."""
    if not calls:
        return None
    tasks = os.path.join(config, "tasks", "")
    fits = sorted(
        (distance, name)
        for name in list_names(config)
        if not is_generated(name) and (distance := misfit(tasks + name, calls)) is not None
    )
    if not fits:
        return None
    is_guess = len(fits) > 1 and fits[0][0] > SLACK_SECONDS
    return FoundList(ledger_ref(config, fits[0][1]), True, is_guess)


class OwnList:
    """For one session of one process."""

    def __init__(self, config: Path, session: Session, transcript: Path) -> None:
        self.forked_from: ListRef | None = None
        self._config = config
        self._calls, self._todos = TaskCalls(transcript), TodoSighting(transcript)
        # The agent reads its settings when it starts.
        self._in_settings = list_in_settings(config, session.cwd)
        self._named: FoundList | None = None

    def find(self, session: Session, team: Team | None, transcript: Path) -> FoundList:
        self._calls.tail.path = self._todos.tail.path = transcript
        own = ledger_ref(self._config, self._in_settings or (team.folder if team else session.id))
        is_used = was_used(own.path)
        if is_used and (self._in_settings or modified_at(own.path) >= session.started):
            return FoundList(own, True)
        if not self._in_settings and self._calls.read():
            self._weigh_calls(session, own)
        if self._named:
            return self._named
        if not is_used and self._todos.has_todos():
            return FoundList(todos_ref(session.id, transcript), True)
        return FoundList(own, is_used)

    def _weigh_calls(self, session: Session, own: ListRef) -> None:
        calls = self._calls.latest
        if (first := calls[0].first_session) != session.id and is_generated(first):
            self.forked_from = ledger_ref(self._config, first)
        # The variable is not remembered, so an earlier process's calls say nothing of this one.
        calls = [call for call in calls if call.at >= session.started]
        named = self._named
        is_settled = named and not named.is_guess and misfit(named.ref.path, calls) is not None
        if not is_settled and misfit(own.path, calls) is None:
            self._named = named_list_fitting(self._config, calls) or named
