"""What a process holds, as Linux tells it."""

from contextlib import suppress
from pathlib import Path

from tests.support.platforms import skip_on_windows
from tests.support.waiting import wait_until


def inotify_watches(pid="self"):
    count = 0
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with suppress(FileNotFoundError):
            count += path.read_text().count("inotify wd:")
    return count


def wait_until_watching(pid):
    """Until a command has had its first look: it has watches, and no thread has work to do."""
    skip_on_windows("/proc, which tells the test when to go on")
    calm = []

    def is_calm():
        stats = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/stat")]
        calm.append(inotify_watches(pid) and all(s.rpartition(") ")[2][0] == "S" for s in stats))
        return calm[-5:] == [True] * 5

    wait_until(is_calm, 60)
