"""Which runs a person asks for."""

import os
import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from taskpanel.history.archive import History
from taskpanel.history.model import RecordedTask, Run
from taskpanel.ledger.names import folder_name
from taskpanel.text import folded

_AGO = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([mhdw])")
_SECONDS = {"m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_DAYS_BACK = {"today": 0, "yesterday": 1}


class Selection(NamedTuple):
    run: int | None = None
    list: str | None = None
    folder: Path | None = None
    since: float = float("-inf")
    project: str | None = None
    search: str | None = None


class Story(NamedTuple):
    run: Run
    tasks: Sequence[RecordedTask]


def moment_named(text: str, now: float) -> float | None:
    """`today`, `yesterday`, a span such as `8h`, or a date, in local time."""
    word = text.strip().lower()
    if found := _AGO.fullmatch(word):
        return max(now - float(found[1]) * _SECONDS[found[2]], 0.0)
    if word in _DAYS_BACK:
        day = datetime.fromtimestamp(now).date() - timedelta(_DAYS_BACK[word])
        word = day.isoformat()
    try:
        return max(datetime.fromisoformat(word.upper()).timestamp(), 0.0)
    except (ValueError, OverflowError, OSError):
        return None


def select(history: History, wanted: Selection) -> list[Story]:
    """The newest first."""
    runs = history.runs(since=wanted.since) if wanted.run is None else [history.run(wanted.run)]
    if wanted.folder is not None:
        path = Path(os.path.realpath(wanted.folder))
        runs = [run for run in runs if run.origin.path == path]
    if wanted.list is not None:
        runs = _of_list(runs, wanted.list)
    if wanted.project is not None:
        runs = [run for run in runs if _is_project(run.origin.project, wanted.project)]
    stories = map(Story, runs, history.tasks_of([run.id for run in runs]) if runs else [])
    text = folded(wanted.search or "")
    return [s for s in stories if not text or any(_mentions(each, text) for each in s.tasks)]


def _of_list(runs: list[Run], typed: str) -> list[Run]:
    # History outlives folders and teams, so a name is matched against what it recorded.
    name = folder_name(typed)
    return (
        [run for run in runs if run.origin.name in (name, typed)]
        or [run for run in runs if run.origin.name.lower().startswith(name.lower())]
        or [run for run in runs if folded(run.origin.agent_name or "") == folded(typed)]
        or [run for run in runs if _is_project(run.origin.project, typed)]
    )


def _is_project(project: Path | None, typed: str) -> bool:
    """By its name in any letter case, or by its folder."""
    if project is None or not typed:
        return False
    if typed != "." and os.sep not in typed:
        return folded(project.name) == folded(typed)
    return os.path.realpath(project) == os.path.realpath(os.path.expanduser(typed))


def _mentions(recorded: RecordedTask, text: str) -> bool:
    task = recorded.task
    texts = (task.subject, task.description, task.owner or "", *recorded.former_subjects)
    return any(text in folded(each) for each in (*texts, *recorded.effort.files))
