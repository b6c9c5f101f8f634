"""Opens whichever store a path belongs to, and tells when it is worth reading again."""

import time
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from taskpanel.system.files import modified_at
from taskpanel.vendors.opencode.storage import FOLDER, Storage
from taskpanel.vendors.opencode.store import Store, stamp_of

# A commit becomes visible just after its write, and file times move in ticks.
_SETTLE_SECONDS = 0.05


def open_store(path: Path) -> AbstractContextManager[Store]:
    """`path` is the database, the older storage folder, or a plan's file in that."""
    if path.name == FOLDER:
        return nullcontext(Storage(path))
    if path.suffix == ".json":
        return nullcontext(Storage(path.parent.parent))
    from taskpanel.vendors.opencode.database import opened

    return opened(path)


class Freshness:
    """Run as root, SQLite sets the owner of the files that it opens, which raises an event.

    So an event alone is no reason to read, or each read would cause the next.
    """

    def __init__(self, database: Path) -> None:
        self._paths = database, Path(f"{database}-wal")
        self._stamp: str | None = None

    def forget(self) -> None:
        self._stamp = None

    def take_news(self) -> bool:
        """Whether it may have been written since the last call."""
        before, stamp = self._stamp, stamp_of(*self._paths)
        is_settled = abs(time.time() - max(map(modified_at, self._paths))) > _SETTLE_SECONDS
        self._stamp = stamp if is_settled else None
        return stamp != before
