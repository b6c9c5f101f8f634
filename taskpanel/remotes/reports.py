"""Asks each remote for its `report`. The remote reads its own history, and we join the results."""

import time
from collections.abc import Sequence

import msgspec

from taskpanel.remotes.messages import Message, checked, local_time
from taskpanel.remotes.transport import ask_each
from taskpanel.settings.model import Remote
from taskpanel.shapes import Record
from taskpanel.text import timestamp

# A remote's first report has to read its transcripts.
_PATIENCE_SECONDS = 120.0


class WrittenSection(msgspec.Struct):
    """The Markdown for one branch of a project, without its heading."""

    name: str
    branch: str | None
    lines: list[str]


class HostReport(msgspec.Struct):
    sections: list[WrittenSection] = []
    runs: list[Record] = []
    sessions: list[Record] = []


def reports_of(
    remotes: Sequence[Remote], since: float, options: Sequence[str]
) -> tuple[dict[str, HostReport], dict[str, str]]:
    """Returns the reports, and the reason for each that is missing, by the remote's name."""
    # A span means the same there, whatever its clock and its time zone.
    span = f"--since={max(time.time() - since, 0):.0f}s"
    return ask_each(remotes, ["report", span, *options], _read, _PATIENCE_SECONDS)


def _read(host: str, message: Message, shift: float) -> HostReport:
    report = checked(message.report, HostReport)
    for record in (*report.runs, *report.sessions):
        record["host"] = host
        _move_times(record, shift, "firstSeen", "lastSeen")
        for task in _records_in(record, "tasks"):
            for event in _records_in(task, "events"):
                _move_times(event, shift, "at")
    return report


def _records_in(record: Record, key: str) -> list[Record]:
    found: list[Record] = record.get(key, [])
    checked(found, list[Record])
    return found


def _move_times(record: Record, shift: float, *keys: str) -> None:
    for key in keys:
        moment = checked({"at": record.get(key)}, Message).at
        record[key] = timestamp(local_time(moment, shift))
