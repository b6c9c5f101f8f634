"""Picks the runs and sessions that a person asks for."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from math import inf
from pathlib import Path
from typing import NamedTuple

from taskpanel.history.archive import History
from taskpanel.history.model import RecordedSession, RecordedTask, Run
from taskpanel.history.work import StoredWork
from taskpanel.ledger.format import folder_name
from taskpanel.text import folded, parse_duration

_LONGEST_AGE = 20
_DAYS_BACK = {"today": 0, "yesterday": 1}


class Filters(NamedTuple):
    run: int | None = None
    list: str | None = None
    folder: Path | None = None
    since: float = -inf
    project: str | None = None
    search: str | None = None


class PastWork:
    """The runs and sessions that match the filters, loaded one at a time to save memory."""

    def __init__(self, filters: Filters, runs: list[Run], stored: StoredWork) -> None:
        self.filters, self._runs, self.stored = filters, runs, stored
        self._search = folded(filters.search or "")
        self._found_runs: set[int] = set()

    def runs(self) -> Iterator[Run]:
        """Yields the selected runs with their tasks, the newest first."""
        for each in map(self.stored.details, self._runs):
            if not self._search or any(_mentions(task, self._search) for task in each.tasks):
                self._found_runs.add(each.id)
                yield each

    def sessions(self, work_since: float = -inf) -> Iterator[RecordedSession]:
        """Yields the selected sessions, the newest first, with their work after `work_since`.

        Call `runs` first, because a text search finds sessions through their runs.
        """
        run_ids = {run.id for run in self._runs}
        for session in self.stored.sessions(self.filters.since):
            if not self._matches(session, bool(run_ids.intersection(session.runs))):
                continue
            each = self.stored.with_evidence(session, work_since)
            texts = each.title or "", *each.evidence.files
            is_found = not self._search or any(self._search in folded(text) for text in texts)
            if is_found or self._found_runs.intersection(each.runs):
                yield each

    def _matches(self, session: RecordedSession, has_selected_run: bool) -> bool:
        run, typed, folder, _, project, _ = self.filters
        if project is not None and not _is_project(session.project, project):
            return False
        is_asked_for = run is None and folder is None and (not typed or _is_named(session, typed))
        return has_selected_run or is_asked_for


@contextmanager
def selected(history: History, filters: Filters) -> Iterator[PastWork]:
    runs = history.runs(since=filters.since) if filters.run is None else [history.run(filters.run)]
    if filters.folder is not None:
        path = Path(os.path.realpath(filters.folder))
        runs = [run for run in runs if run.origin.path == path]
    if filters.list is not None:
        runs = _of_list(runs, filters.list)
    if filters.project is not None:
        runs = [run for run in runs if _is_project(run.origin.project, filters.project)]
    with history.work() as stored:
        yield PastWork(filters, runs, stored)


def moment_named(text: str, now: float) -> float | None:
    """Returns the timestamp of `today`, `yesterday`, an age like `8h` or a local date, or None."""
    word = text.strip().lower()
    if word[:1].isdecimal() and word[-1:].isalpha() and len(word) <= _LONGEST_AGE:
        with suppress(ValueError):
            return max(now - parse_duration(word), 0.0)
    if word in _DAYS_BACK:
        day = datetime.fromtimestamp(now).date() - timedelta(_DAYS_BACK[word])
        word = day.isoformat()
    try:
        return max(datetime.fromisoformat(word.upper()).timestamp(), 0.0)
    except (ValueError, OverflowError, OSError):
        return None


def _of_list(runs: list[Run], typed: str) -> list[Run]:
    # History outlives folders and teams, so a name is matched against what it recorded.
    name = folder_name(typed)
    return (
        [run for run in runs if run.origin.name in (name, typed)]
        or [run for run in runs if run.origin.name.lower().startswith(name.lower())]
        or [run for run in runs if folded(run.origin.agent_name or "") == folded(typed)]
        or [run for run in runs if _is_project(run.origin.project, typed)]
    )


def _is_named(session: RecordedSession, typed: str) -> bool:
    has_title = folded(session.title or "") == folded(typed)
    has_id = session.id.lower().startswith(typed.lower())
    return has_id or has_title or _is_project(session.project, typed)


def _is_project(project: Path | None, typed: str) -> bool:
    """Whether the text names this project, by its name in any letter case or by its folder."""
    if project is None or not typed:
        return False
    if typed not in (".", "..", "~") and os.path.basename(typed) == typed:
        return folded(project.name) == folded(typed)
    return os.path.realpath(project) == os.path.realpath(os.path.expanduser(typed))


def _mentions(recorded: RecordedTask, text: str) -> bool:
    task = recorded.task
    texts = (task.subject, task.description, task.owner or "", *recorded.former_subjects)
    return any(text in folded(each) for each in (*texts, *recorded.evidence.files))
