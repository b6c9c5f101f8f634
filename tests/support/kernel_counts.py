"""What a process holds, as Linux tells it."""

from contextlib import suppress
from pathlib import Path


def inotify_watches(pid="self"):
    count = 0
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with suppress(FileNotFoundError):
            count += path.read_text().count("inotify wd:")
    return count
