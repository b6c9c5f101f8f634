"""Whether a process still runs. Nothing here reads another process's environment."""

import os
import sys
from contextlib import suppress


def is_running(pid: int, start_ticks: str = "") -> bool:
    """`start_ticks`, where known, tells the process from a later one with the same number."""
    if not 0 < pid < 2**31:
        return False
    if sys.platform == "win32":
        # There, os.kill(pid, 0) sends Ctrl+C. Not knowing counts as running.
        return True
    else:  # noqa: RET505 (mypy skips platform code only in a branch)
        with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].decode().split()
            is_same = not start_ticks.isdigit() or fields[19] == start_ticks
            return is_same and fields[0] not in "ZX"
        try:
            os.kill(pid, 0)
        except OSError as error:
            return isinstance(error, PermissionError)
        return True


def is_foreign(pid_domain: str) -> bool:
    """Whether pids of this domain, such as a container's, mean nothing in ours."""
    if "pid:[" not in pid_domain:
        return False
    try:
        return not pid_domain.endswith(os.readlink("/proc/self/ns/pid"))
    except OSError:
        # A Linux agent, seen from a system that has no such domains.
        return True
