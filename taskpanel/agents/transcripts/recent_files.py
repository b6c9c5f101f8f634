"""Finds the recently written files of a folder, without a `stat` of each old one every time."""

import os
from collections.abc import Collection
from pathlib import Path

from taskpanel.clock import Clock
from taskpanel.system.files import entries, modified_at

# Without a watch, a write to an old file shows only when every file is looked at.
_FULL_LOOK_SECONDS = 60.0


class RecentFiles:
    def __init__(self, folder: Path, clock: Clock) -> None:
        self.folder = folder
        self._clock = clock
        self._prefix = os.path.join(folder, "")
        self._times: dict[str, float] = {}
        self._next_full_look = float("-inf")

    def since(self, moment: float, changed: Collection[str] | None) -> list[str]:
        """Returns the names of the files written at or after `moment`.

        `changed` has the paths with file events since the last call. If it is None, the folder is
        listed again, but the times of known files are read again only once a minute.
        """
        if changed is None and self._clock.now() >= self._next_full_look:
            self._times.clear()
        if not self._times:
            self._next_full_look = self._clock.now() + _FULL_LOOK_SECONDS
        if changed is None or not self._times:
            known = self._times
            self._times = {n: known.get(n) or self._written(n) for n in entries(self.folder)}
        if changed:
            # Events come with the folder's real path.
            ours = str(self.folder), os.path.realpath(self.folder)
            for folder, name in map(os.path.split, changed):
                if folder in ours:
                    self._times[name] = self._written(name)
        return [name for name, written in self._times.items() if written >= moment]

    def _written(self, name: str) -> float:
        return modified_at(self._prefix + name)
