"""OpenCode's processes."""

import os
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from taskpanel.agents.vendor import AgentProcess
from taskpanel.system.files import entries
from taskpanel.system.processes import Process, processes

_PROGRAMS = ("opencode", ".opencode", "opencode.exe", "opencode-cli")
_NO_SESSION = {
    *("agent", "auth", "completion", "db", "debug", "export", "import", "mcp", "models"),
    *("providers", "session", "stats", "uninstall", "upgrade"),
}
_SERVERS = ("serve", "web", "acp")


def _has_sessions(command: tuple[str, ...]) -> bool:
    return os.path.basename(command[0]) in _PROGRAMS and _NO_SESSION.isdisjoint(command[1:2])


def find_runners(home: Path) -> list[AgentProcess]:
    """It also starts its own program to install packages and to run language servers."""
    found = list(processes(_has_sessions))
    pids = {process.pid for process in found}
    return [
        AgentProcess(
            each, "run" not in each.command[1:] and (each.has_terminal or _is_server(each))
        )
        for each in found
        if each.parent not in pids and not _logs_elsewhere(each, home)
    ]


def _is_server(process: Process) -> bool:
    return any(word in _SERVERS for word in process.command[1:2])


def _logs_elsewhere(process: Process, home: Path) -> bool:
    """It keeps its home's log open. Only Linux shows that."""
    descriptors, folders = f"/proc/{process.pid}/fd", set()
    for name in entries(descriptors):
        with suppress(OSError):
            folders.add(os.path.dirname(os.readlink(f"{descriptors}/{name}")))
    logs = {folder for folder in folders if folder.endswith("/opencode/log")}
    return bool(logs) and os.path.realpath(home / "log") not in logs


def named_session(runner: AgentProcess) -> str | None:
    words = [half for word in runner.process.command for half in word.split("=", 1)]
    return next((b for a, b in pairwise(words) if a in ("-s", "--session")), None)


def continues_last(runner: AgentProcess) -> bool:
    return not {"-c", "--continue"}.isdisjoint(runner.process.command)
