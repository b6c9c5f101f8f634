"""Finds the agents that run in a terminal although we can match no session to them.

Without this, a release that moves its files would make its agents vanish in silence.
"""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from taskpanel.agents import registry
from taskpanel.agents.model import Agent
from taskpanel.system.files import entries, modified_at
from taskpanel.system.processes import (
    INTERPRETER,
    Process,
    ancestors,
    executable,
    processes,
    program_of,
)
from taskpanel.system.records import field, read_record
from taskpanel.text import short_path

# An agent needs a moment to start, and it may make its home folder in that time.
_SECONDS_TO_START = 10.0
_SECONDS_TO_SHOW = 20.0
_VERSION = re.compile(r"\d+\.\d+\.\d+[-\w.]{0,30}")
# With one of these words, a tool's program runs no conversation of its own.
_OTHER_JOBS = frozenset(
    ("agents", "attach", "auth", "config", "daemon", "doctor", "login", "mcp", "serve", "update")
)


class Unmatched(NamedTuple):
    kind: str
    pid: int
    cwd: Path
    version: str | None

    @property
    def notice(self) -> str:
        tool = registry.TOOLS[self.kind]
        return (
            f"{tool.title} {self.version or '(version unknown)'} runs in {short_path(self.cwd)},"
            " but no session of it was found. It may have had no prompt yet."
            f" The newest release checked is {tool.checked_version}."
        )


def board_notices(unmatched: Sequence[Unmatched]) -> list[str]:
    """Returns at most one notice, so that several such agents do not crowd out the board."""
    more = f" `taskpanel doctor` names {len(unmatched) - 1} more." if unmatched[1:] else ""
    return [each.notice + more for each in unmatched[:1]]


def find_unmatched(
    homes: Iterable[tuple[str, Path]], agents: Collection[Agent], now: float
) -> tuple[Unmatched, ...]:
    """Returns the tools' processes that run in a terminal but belong to none of `agents`.

    `homes` has each installed tool's kind with its home folder.
    """
    homes = list(homes)
    kinds = {kind for kind, _ in homes}
    running = {each.pid: each for each in processes(lambda c: program_of(c).name in kinds)}
    own = {agent.pid for agent in agents}
    known = own.union(*(agent.ancestors for agent in agents))
    # A daemon's session has no pid if it fits several terminals.
    in_doubt = {(agent.kind, agent.cwd) for agent in agents if agent.pid is None}
    found = []
    for pid, process in running.items():
        kind = program_of(process.command).name
        if (
            pid not in known
            and _is_conversation(process, now)
            and (kind, process.cwd) not in in_doubt
            # A launcher and the program that it starts are one agent.
            and own.union(running).isdisjoint(ancestors(pid))
            and any(_may_use(process, home) for each, home in homes if each == kind)
        ):
            found.append(Unmatched(kind, pid, process.cwd, _version(process)))
    return tuple(found)


def _is_conversation(process: Process, now: float) -> bool:
    has_other_job = not _OTHER_JOBS.isdisjoint(program_of(process.command).arguments[:2])
    return process.has_terminal and not has_other_job and now - process.started > _SECONDS_TO_SHOW


def _may_use(process: Process, home: Path) -> bool:
    """Whether the process may be using this home folder.

    A process that is older than everything in the folder must be using another one.
    """
    paths = [home, *(home / name for name in entries(home))]
    return min(map(modified_at, paths)) <= process.started + _SECONDS_TO_START


def _version(process: Process) -> str | None:
    """Reads the version from where the program is installed. We never run it to ask."""
    program = program_of(process.command).path
    path = Path(os.path.realpath(program if os.path.isabs(program) else executable(process.pid)))
    if INTERPRETER.fullmatch(path.name):
        return None
    manifests = (read_record(folder / "package.json") for folder in path.parents[:3])
    names = [path.name, *(field(each, "version", "") for each in manifests)]
    return next(filter(_VERSION.fullmatch, names), None)
