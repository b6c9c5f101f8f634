"""Ties a transcript to a list whose id is in no file, by what its task calls wrote."""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from taskpanel.agents.logs import GLANCE_BYTES, LogTail, Unseen
from taskpanel.errors import Unreadable
from taskpanel.ledger.codec import decode
from taskpanel.ledger.names import is_task_id
from taskpanel.system.files import read_small
from taskpanel.system.records import field, iso_field

_CALLS_KEPT = 5
_LINES_TRIED = 60
# A file is written just before the record of its call.
SLACK_SECONDS = 2.0


class TaskCall(NamedTuple):
    at: float
    task_id: str
    subject: str = ""
    status: str = ""
    is_write: bool = True
    first_session: str = ""
    """In a fork, the session that really made the call."""


def _call_in(record: dict[str, object], written: float) -> TaskCall | None:
    result, at = record.get("toolUseResult"), iso_field(record, "timestamp") or written
    made: dict[str, object] = field(result, "task", {})
    listed: list[object] = field(result, "tasks", [])
    if task := made or (listed[0] if listed else None):
        is_write = bool(made) and "status" not in made
        call = TaskCall(at, field(task, "id", ""), field(task, "subject", ""), is_write=is_write)
    elif field(result, "success", False):
        change: dict[str, object] = field(result, "statusChange", {})
        call = TaskCall(at, field(result, "taskId", ""), status=field(change, "to", ""))
    else:
        return None
    call = call._replace(first_session=field(record, "session_id", ""))
    return call if is_task_id(call.task_id) else None


def _requester(unseen: Unseen) -> str:
    """A fork of a `claude -p` session names the original only on the replies that it repeats."""
    lines = unseen.newest_first(b'"name":"Task', GLANCE_BYTES)
    return next((field(line.record(), "requestSessionId", "") for line in lines), "")


class TaskCalls:
    def __init__(self, path: Path) -> None:
        self.tail = LogTail(path)
        self.latest: list[TaskCall] = []
        """Newest first."""

    def read(self) -> bool:
        """True if there are new ones."""

        def take(unseen: Unseen) -> list[TaskCall]:
            lines = islice(unseen.newest_first(b'"task', GLANCE_BYTES), _LINES_TRIED)
            results = (line.record() for line in lines if b'"toolUseResult"' in line.data)
            calls = filter(None, (_call_in(record, unseen.written) for record in results))
            found = list(islice(calls, _CALLS_KEPT))
            if found and not found[0].first_session:
                found[0] = found[0]._replace(first_session=_requester(unseen))
            return found

        with suppress(FileNotFoundError, Unreadable):
            if calls := self.tail.read(take):
                self.latest = [*calls, *self.latest][:_CALLS_KEPT]
                return True
        return False


def misfit(folder: Path | str, calls: Iterable[TaskCall]) -> float | None:
    """How far, in seconds, this list's files are from what the calls wrote. None: it is another."""
    distances, subjects = [], []
    for call in calls:
        with suppress(FileNotFoundError, Unreadable):
            data, status = read_small(os.path.join(folder, f"{call.task_id}.json"))
            task, later = decode(data), status.st_mtime - call.at
            if not call.subject:
                if abs(later) < SLACK_SECONDS and call.status in ("", task.status):
                    distances.append(abs(later))
            elif call.subject == task.subject and (later > -SLACK_SECONDS or not call.is_write):
                distances.append(abs(later))
                subjects.append(True)
            else:
                subjects.append(False)
    # A task can be renamed, but not every one.
    return min(distances, default=None) if any(subjects) or not subjects else None
