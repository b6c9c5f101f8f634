"""The branch that a project was on at a past moment, for tools whose transcripts name none."""

import os
import re
from contextlib import suppress
from pathlib import Path

from taskpanel.agents.projects import checkout_of
from taskpanel.errors import Unreadable
from taskpanel.ledger.files import entries, modified_at, read_small

_CHECKOUT = re.compile(rb"> (\d{1,15}) [+-]\d{4}\tcheckout: moving from (\S+) to ")
_COMMIT = re.compile(rb"[0-9a-f]{40,}")


def branch_at(project: Path, at: float) -> str | None:
    """None unless git's files prove it. With worktrees, the agent may have been in any."""
    checkout = checkout_of(project)
    if not checkout.head or entries(Path(checkout.head).with_name("worktrees")):
        return None
    if modified_at(checkout.head) <= at:
        return checkout.branch()
    with suppress(FileNotFoundError, Unreadable):
        log = read_small(Path(checkout.head).with_name("logs") / "HEAD")[0]
        for moment, left in _CHECKOUT.findall(log):
            if int(moment) > at:
                return None if _COMMIT.fullmatch(left) else os.fsdecode(left)
    return None
