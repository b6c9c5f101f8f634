"""Defines the interface to the operating system's file events."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Protocol

OnEvent = Callable[[str, str | None, bool], None]
"""This is called with a watched folder, a name in it, and whether that name exists now.

An empty name means that some subfolder came or went. None means that the watch may be broken.
"""


class Backend(Protocol):
    def add(self, folder: str) -> None: ...
    def remove(self, folder: str) -> None: ...
    def poll(self, files: Collection[Path]) -> None:
        """Polls these files for changes, on systems that report none while a file stays open."""

    def is_watching(self, folder: str) -> bool: ...
    def is_alive(self) -> bool: ...
    def close(self) -> None: ...
