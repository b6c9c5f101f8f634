"""What the watcher needs from the system."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Protocol

Hear = Callable[[str, str | None, bool], None]
"""Takes a watched folder, a name in it and whether that is there now.

An empty name says that some folder in it came or went. None says that the watch is in doubt.
"""


class Backend(Protocol):
    def add(self, folder: str) -> None: ...
    def remove(self, folder: str) -> None: ...
    def poll(self, files: Collection[Path]) -> None:
        """Polls just these files, if the system is silent about a file that stays open."""

    def is_watching(self, folder: str) -> bool: ...
    def is_alive(self) -> bool: ...
    def close(self) -> None: ...
