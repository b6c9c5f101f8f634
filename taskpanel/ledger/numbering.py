"""Works out which ids a ledger has used.

The high-water mark is a file that holds the highest id used so far, so that the ids of deleted
tasks are not given out again.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from taskpanel.errors import Refused, Unreadable
from taskpanel.ledger.names import HIGH_WATER_MARK, may_hold_task
from taskpanel.system.files import read_small
from taskpanel.system.records import parse_json

# JavaScript's parseInt, which the agent uses, reads leading digits and ignores the rest.
_LEADING_NUMBER = re.compile("[0-9]+")


def highest_number(texts: Iterable[str]) -> int:
    return max((int(found[0]) for found in map(_LEADING_NUMBER.match, texts) if found), default=0)


def high_water_mark(folder: Path) -> int:
    path = folder / HIGH_WATER_MARK
    try:
        data = read_small(path)[0]
        # An older agent truncates it before writing, with no lock.
        mark = parse_json(data) if data.strip() else 0
        if not isinstance(mark, int):
            raise Unreadable("not a whole number")
    except FileNotFoundError:
        return 0
    except Unreadable as error:
        raise Refused(f"{path} should hold the highest id used so far: {error}") from None
    return mark


def has_tasks(folder: Path | str) -> bool:
    with suppress(OSError), os.scandir(folder) as found:
        return any(may_hold_task(entry.name) for entry in found)
    return False


def was_used(folder: Path) -> bool:
    """Return True if the folder ever held a task. A new team's empty folder has not."""
    return has_tasks(folder) or os.path.exists(folder / HIGH_WATER_MARK)
