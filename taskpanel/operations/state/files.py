"""Names, reads, writes and prunes the small JSON files in taskpanel's state folder."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from taskpanel.errors import Unreadable
from taskpanel.system.files import entries, modified_at, read_small, state_path, write_together
from taskpanel.system.records import parse_json
from taskpanel.text import digest

T = TypeVar("T")


def name_for(text: str) -> str:
    """Returns a hash of `text` that can serve as a file name."""
    return digest(text, 10).hex()


class StateFolder:
    """A folder that only this user can read. It is made at the first write.

    A write leaves at most `most` entries in it, by deleting the oldest. It sets no age limit, since
    a wrong clock would then delete them all.
    """

    def __init__(self, name: str, most: int | None = None, parent: "StateFolder | None" = None):
        self.path: Path = parent.path / name if parent else state_path(name)
        self._most, self._parent = most, parent

    def inner(self, name: str) -> "StateFolder":
        """Returns a folder within this one, which counts as one of its entries."""
        return StateFolder(name, parent=self)

    def names(self) -> list[str]:
        """Returns the names with no dot, which leaves out the files that are being written."""
        return [name for name in entries(self.path) if "." not in name]

    def read(self, name: str, default: T) -> T:
        """Returns a file's value, or `default` if it is missing, damaged or of another type."""
        with suppress(OSError, Unreadable):
            if isinstance(value := parse_json(read_small(self.path / name)[0]), type(default)):
                return value
        return default

    def write(self, name: str, value: object) -> bool:
        """Replaces a file in one step. A failure only returns False, as no task depends on it."""
        with suppress(OSError):
            self.make()
            write_together({self.path / name: json.dumps(value).encode()})
            self._prune(self.path / name)
            return True
        return False

    def remove(self, name: str) -> None:
        with suppress(OSError):
            os.unlink(self.path / name)

    def make(self) -> None:
        if not self.path.is_dir():
            for each in (state_path(""), self._parent.path if self._parent else None, self.path):
                if each:
                    each.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self._parent:
                self._parent._prune(self.path)

    def _prune(self, newest: Path) -> None:
        if self._most is None or len(names := self.names()) <= self._most:
            return
        # `hook` loads this module at each of the agent's steps, and never gets here.
        import shutil

        others = sorted({self.path / name for name in names} - {newest}, key=modified_at)
        for old in others[: len(names) - self._most]:
            if old.is_dir():
                shutil.rmtree(old, ignore_errors=True)
            else:
                self.remove(old.name)
