"""The names that Codex gives its threads."""

from contextlib import suppress
from pathlib import Path

from taskpanel.agents.logs import GLANCE_BYTES, LogTail, Unseen
from taskpanel.errors import Unreadable
from taskpanel.system.records import brief, field


class Title:
    """One thread's latest name, from the index that all of them share."""

    def __init__(self, home: Path, thread: str) -> None:
        self._index = LogTail(home / "session_index.jsonl")
        self._thread = thread
        self._name: str | None = None

    def read(self) -> str | None:
        with suppress(FileNotFoundError, Unreadable):
            self._index.read(self._take)
        return self._name

    def _take(self, unseen: Unseen) -> None:
        for line in unseen.newest_first(self._thread.encode(errors="replace"), GLANCE_BYTES):
            if (entry := line.record()).get("id") == self._thread:
                self._name = brief(field(entry, "thread_name", "")) or None
                return
