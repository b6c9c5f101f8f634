"""Which ledger a transcript's task calls wrote, told afterwards from what its folder still shows.

A list given by the variable is named in no transcript. Its tasks' files prove it while they last.
After a reset, the times of its lock file and its high-water mark still can.
"""

import os
import re
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from taskpanel.agents.events import AgentEvent, TaskChanged, TasksListed
from taskpanel.errors import Refused
from taskpanel.ledger.finding import is_generated, ledger_ref, list_in_settings, list_names
from taskpanel.ledger.names import HIGH_WATER_MARK, LIST_LOCK, folder_name, is_task_id
from taskpanel.ledger.numbering import high_water_mark, highest_number, was_used
from taskpanel.system.files import entries, modified_at
from taskpanel.system.records import field
from taskpanel.vendors.claude.task_calls import SLACK_SECONDS, TaskCall, misfit

_RESET_SECONDS = 5.0
_CALLS_TRIED = 8
_TEAM_OF_A_SESSION = re.compile("session-[0-9a-f]{8}")


class Hints(NamedTuple):
    session: str
    cwd: Path | None
    team: str = ""
    previous: str = ""
    """The list of the same transcript's calls before these."""


class _Folder(NamedTuple):
    name: str
    first_used: float
    last_used: float


class ListFinder:
    def __init__(self, config: Path) -> None:
        self._config, self._tasks = config, os.path.join(config, "tasks", "")
        self._shared: list[_Folder] = []
        self._listed_at = self._made = 0.0

    def find(self, told: Sequence[AgentEvent], hints: Hints) -> tuple[str, bool]:
        """The list's id, and whether that is a guess."""
        calls = list(_calls(told))
        first, last = min(each.at for each in told), max(each.at for each in told)
        team = folder_name(hints.team)
        own = [team.lower(), team] if team else [f"session-{hints.session[:8]}", hints.session]
        usual = [self._folder(name) for name in dict.fromkeys([hints.previous, *own]) if name]
        usual = [
            each for each in usual if each.last_used and each.first_used <= last + SLACK_SECONDS
        ]
        for each in usual:
            if each.name in own and each.last_used >= first - SLACK_SECONDS:
                return each.name, False
        shared = [f for f in self._others(last) if f.first_used <= last + SLACK_SECONDS]
        for proves in (self._has_files_of, self._has_marks_of):
            if distances := [(d, f.name) for f in shared if (d := proves(f, calls)) is not None]:
                return min(distances)[1], False
        if usual:
            return usual[0].name, False
        if team:
            return team.lower(), False
        possible = [each.name for each in shared if self._could_hold(each, calls)]
        named = list_in_settings(self._config, *filter(None, [hints.cwd])) if possible else None
        if named and ledger_ref(self._config, named).name in possible:
            return folder_name(named), False
        return (possible[0], False) if len(possible) == 1 else (hints.session, True)

    def _folder(self, name: str) -> _Folder:
        """Its lock file is made with its first task, and never written again."""
        path = self._tasks + name
        last_used = modified_at(path) if was_used(Path(path)) else 0.0
        return _Folder(name, last_used and modified_at(os.path.join(path, LIST_LOCK)), last_used)

    def _others(self, until: float) -> list[_Folder]:
        """The lists that can be a session's without bearing its id."""
        made = modified_at(self._tasks)
        if self._listed_at <= until or made != self._made:
            self._listed_at, self._made = time.time(), made
            names = list_names(self._config)
            shared = (n for n in names if not is_generated(n) or _TEAM_OF_A_SESSION.fullmatch(n))
            self._shared = [self._folder(name) for name in shared]
        return self._shared

    def _has_files_of(self, folder: _Folder, calls: Sequence[TaskCall]) -> float | None:
        # A file is updated in place or by rename, but is always made by a change of its folder.
        made = [call.at for call in calls if call.subject and call.is_write]
        is_older = max(made, default=0) > folder.last_used + SLACK_SECONDS
        if is_older or (is_generated(folder.name) and not self._could_hold(folder, calls)):
            return None
        return misfit(self._tasks + folder.name, calls[-_CALLS_TRIED:])

    def _has_marks_of(self, folder: _Folder, calls: Sequence[TaskCall]) -> float | None:
        if not self._could_hold(folder, calls):
            return None
        marked = modified_at(os.path.join(self._tasks, folder.name, HIGH_WATER_MARK))
        delays = {"completed": _RESET_SECONDS, "deleted": 0.0}
        gaps = [abs(marked - c.at - delays[c.status]) for c in calls if c.status in delays]
        gaps += [abs(folder.first_used - c.at) for c in calls if c.is_write and c.task_id == "1"]
        return min((gap for gap in gaps if gap < SLACK_SECONDS), default=None)

    def _could_hold(self, folder: _Folder, calls: Sequence[TaskCall]) -> bool:
        """Whether it was in use then, and has given out these ids."""
        if not calls or not 0 < folder.first_used <= calls[0].at + SLACK_SECONDS:
            return False
        if folder.last_used < calls[0].at - SLACK_SECONDS:
            return False
        path = Path(self._tasks + folder.name)
        with suppress(Refused):
            highest = max(high_water_mark(path), highest_number(entries(path)))
            return highest >= highest_number(each.task_id for each in calls)
        return False


def _calls(told: Iterable[AgentEvent]) -> Iterable[TaskCall]:
    for entry in told:
        if isinstance(entry, TaskChanged) and is_task_id(entry.task_id):
            fields = dict(entry.fields)
            status = "deleted" if entry.is_deleted else field(fields, "status", "")
            subject = field(fields, "subject", "") if entry.is_new else ""
            yield TaskCall(entry.at, entry.task_id, subject, status)
        elif isinstance(entry, TasksListed):
            for task in entry.tasks[:1]:
                if is_task_id(task_id := field(task, "id", "")):
                    yield TaskCall(entry.at, task_id, field(task, "subject", ""), is_write=False)
