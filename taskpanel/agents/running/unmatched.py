"""Finds the agents that run in a terminal although we can match no session to them.

Such an agent may wait at a first question, such as whether to trust a folder. Or a new release may
have moved its files, which must not silently hide its agents.
"""

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from taskpanel.agents.model import Agent, KnownList
from taskpanel.system.files import entries, modified_at
from taskpanel.system.git import checkout_of
from taskpanel.system.processes import INTERPRETER, Process, ancestors, processes, program_of
from taskpanel.system.records import field, read_record
from taskpanel.tasks.source import ListRef

# An agent needs a moment to start, and it may make its home folder in that time.
_SECONDS_TO_START = 10.0
_VERSION = re.compile(r"\d+\.\d+\.\d+[-\w.]{0,30}")
# With one of these words, a tool's program runs no conversation of its own.
_OTHER_JOBS = frozenset(
    ("agents", "attach", "auth", "config", "daemon", "doctor", "login", "mcp", "serve", "update")
)


def find_unmatched(
    homes: Iterable[tuple[str, Path]], agents: Collection[Agent], started_by: float
) -> list[Agent]:
    """Returns an agent for each tool's process that runs in a terminal but is none of `agents`.

    `homes` has each installed tool's kind with its home folder. A process that started after the
    time `started_by` is left out, as its session may be about to begin.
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
        kind, _, arguments, _ = program_of(process.command)
        if (
            pid not in known
            and process.started < started_by
            and process.has_terminal
            and _OTHER_JOBS.isdisjoint(arguments[:2])
            and (kind, process.cwd) not in in_doubt
            # A launcher and the program that it starts are one agent.
            and own.union(running).isdisjoint(ancestors(pid))
            and any(_may_use(process, home) for each, home in homes if each == kind)
        ):
            found.append(_agent_of(kind, process))
    return found


def _agent_of(kind: str, process: Process) -> Agent:
    agent_id, checkout = f"{kind}-process-{process.pid}", checkout_of(process.cwd)
    return Agent(
        agent_id,
        kind,
        process.cwd,
        checkout.project,
        KnownList(ListRef(agent_id, process.cwd, kind)),
        branch=checkout.branch(),
        pid=process.pid,
        process_start=process.start_ticks,
        started=process.started,
        ancestors=ancestors(process.pid),
        version=_version(process),
    )


def _may_use(process: Process, home: Path) -> bool:
    """Whether the process may use this home. It cannot if it started before every file there."""
    paths = [home, *(home / name for name in entries(home))]
    return min(map(modified_at, paths)) <= process.started + _SECONDS_TO_START


def _version(process: Process) -> str | None:
    """Reads the version from where the program is installed. We never run it to ask."""
    program = program_of(process.command).path
    path = Path(os.path.realpath(program if os.path.isabs(program) else f"/proc/{process.pid}/exe"))
    if INTERPRETER.fullmatch(path.name):
        return None
    manifests = (read_record(folder / "package.json") for folder in path.parents[:3])
    names = [path.name, *(field(each, "version", "") for each in manifests)]
    return next(filter(_VERSION.fullmatch, names), None)
