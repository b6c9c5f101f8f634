"""What the watcher needs from the system."""

from collections.abc import Callable
from typing import Protocol

Hear = Callable[[str, str | None, bool], None]
"""Takes a watched folder, a name in it and whether that is there now.

An empty name says that some folder in it came or went. None says that the watch is in doubt.
"""


class Backend(Protocol):
    def add(self, folder: str) -> None: ...
    def remove(self, folder: str) -> None: ...
    def is_watching(self, folder: str) -> bool: ...
    def is_alive(self) -> bool: ...
    def close(self) -> None: ...
