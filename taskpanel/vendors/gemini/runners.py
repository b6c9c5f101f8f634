"""Gemini CLI's processes, and what they show of its state."""

import os
from contextlib import suppress

from taskpanel.agents.model import State
from taskpanel.agents.pairing import START_SLACK
from taskpanel.agents.vendor import AgentProcess
from taskpanel.system.processes import Process, ancestors, processes

_PROGRAMS = ("gemini", "gemini.js", "gemini.exe")
_RUNTIMES = ("node", "nodejs", "node.exe", "bun")
_NO_CHAT = ("mcp", "extensions", "skills", "hooks")
_TITLES: dict[str, State] = {"✋": "waiting", "✦": "working", "⏲": "working", "◇": "idle"}
_TMUX_SECONDS = 1.0


def _own_arguments(command: tuple[str, ...]) -> tuple[str, ...] | None:
    """Those after the program's name, or None if this is some other program."""
    program = os.path.basename(command[0])
    if program in _PROGRAMS:
        return command[1:]
    for index, word in enumerate(command[1:] if program in _RUNTIMES else (), 2):
        if not word.startswith("-"):
            is_ours = os.path.basename(word) in _PROGRAMS or f"gemini-cli{os.sep}dist" in word
            return command[index:] if is_ours else None
    return None


def _is_chatting(command: tuple[str, ...]) -> bool:
    words = _own_arguments(command)
    return words is not None and not (words and words[0] in _NO_CHAT)


def _has_option(process: Process, *names: str) -> bool:
    return any(word.partition("=")[0] in names for word in process.command)


def find_runners() -> list[AgentProcess]:
    """The program starts itself again as a child, and that one does the work."""
    found = list(processes(_is_chatting))
    launchers = {process.parent for process in found}
    return [
        AgentProcess(each, _is_interactive(each)) for each in found if each.pid not in launchers
    ]


def _is_interactive(process: Process) -> bool:
    has_editor = _has_option(process, "--acp", "--experimental-acp")
    return has_editor or (process.has_terminal and not _has_option(process, "-p", "--prompt"))


def approves_all(runner: AgentProcess) -> bool:
    words = _own_arguments(runner.process.command) or ()
    return not {"-y", "--yolo", "yolo", "--approval-mode=yolo"}.isdisjoint(words)


def has_child_since(runner: AgentProcess, moment: float) -> bool:
    """A shell command or a hook. Its MCP servers are children too, but older."""
    return any(
        each.parent == runner.process.pid and each.started >= moment - START_SLACK
        for each in processes(lambda _: True)
    )


def state_in_title(runner: AgentProcess) -> State:
    """What it wrote in its terminal's title, if that is a pane of the tmux that we run in."""
    if not os.environ.get("TMUX"):
        return "unknown"
    import subprocess

    command = ["tmux", "-u", "list-panes", "-a", "-F", "#{pane_pid} #{pane_title}"]
    with suppress(OSError, subprocess.SubprocessError):
        panes = subprocess.run(command, capture_output=True, timeout=_TMUX_SECONDS).stdout
        titles = dict(row.partition(" ")[::2] for row in panes.decode(errors="replace").split("\n"))
        for pid in (runner.process.pid, *ancestors(runner.process.pid)):
            if (title := titles.get(str(pid))) is not None:
                return _TITLES.get(title[:1], "unknown")
    return "unknown"
