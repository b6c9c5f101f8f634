"""Whether it has asked for permission, which only its log tells."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from taskpanel.agents.logs import GLANCE_BYTES, LogTail, Unseen
from taskpanel.errors import Unreadable
from taskpanel.system.files import entries, modified_at

FOLDER = "log"

_TIME = re.compile(rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?")
_RUN = re.compile(rb" run=\w+ ")
_HEAD = 80
# The older log has times in whole seconds.
_TICK_SECONDS = 1.0


def has_asked(home: Path, session: str, since: float) -> bool | None:
    """For `session`, after `since`. None if no log tells of it, as at a higher log level."""
    for name in sorted(entries(home / FOLDER), reverse=True):
        path = home / FOLDER / name
        with suppress(FileNotFoundError, Unreadable):
            if modified_at(path) >= since - _TICK_SECONDS:
                found = LogTail(path).read(partial(_in_log, session.encode(), since))
                if found is not None:
                    return found
    return None


def _in_log(session: bytes, since: float, log: Unseen) -> bool | None:
    own = next(log.newest_first(session, GLANCE_BYTES), None)
    if own is None:
        return None
    if not (run := _RUN.search(own.data[:_HEAD])):
        # The older format has a log for each process, and records the answer too.
        line = next(log.newest_first(b"service=bus type=permission.", GLANCE_BYTES), None)
        return bool(line and b"permission.asked" in line.data and _time(line.data) >= int(since))
    line = next(log.newest_first(run[0] + b"message=asking id=per_", GLANCE_BYTES), None)
    return bool(line and _time(line.data) >= since)


def _time(line: bytes) -> float:
    with suppress(ValueError, OverflowError):
        if match := _TIME.search(line[:_HEAD]):
            return datetime.fromisoformat(match[0].decode()).replace(tzinfo=UTC).timestamp()
    return 0.0
