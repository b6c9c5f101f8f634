"""Remembers which agent claimed a task by MCP or the CLI, since the ledger has only a name.

Each claim is one small file beside history. It holds no text of the task or of the session.
"""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from math import inf
from pathlib import Path
from typing import NamedTuple

from taskpanel.agents import registry
from taskpanel.agents.events import Transcript
from taskpanel.agents.lists.machine import Machine
from taskpanel.agents.model import Agent, AgentProgress
from taskpanel.operations.state.files import StateFolder, name_for
from taskpanel.settings.model import Settings
from taskpanel.system.files import modified_at
from taskpanel.system.processes import ancestors
from taskpanel.system.records import field
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.source import ListRef
from taskpanel.tasks.table import Entry, TaskTable

MAX_CLAIMS = 500


class Claim(NamedTuple):
    folder: str
    """The folder of the task's list."""
    task_id: str
    owner: str
    at: float
    agent_id: str
    kind: str
    session: str
    home: str
    transcript_key: str
    transcript_path: str

    @property
    def ref(self) -> ListRef:
        return ListRef(os.path.basename(self.folder), Path(self.folder))

    @property
    def transcript(self) -> Transcript:
        return Transcript(self.transcript_key, Path(self.transcript_path), "", 0, 0.0, self.session)

    def holds_for(self, task: PlainTask) -> bool:
        """Whether the agent still has the task, which has been neither released nor reassigned."""
        return task.owner == self.owner and task.status != "pending"

    def span_of(self, entry: Entry) -> tuple[float, float]:
        """Returns the task's working time: from the claim to its completion, or to infinity."""
        return self.at, entry.since if entry.task.is_completed else inf

    def is_of(self, agent: Agent) -> bool:
        is_same = agent.session == self.session or agent.id == self.agent_id
        return is_same and agent.kind == self.kind


def note_claim(ref: ListRef, task: PlainTask, settings: Settings) -> None:
    """Records that the agent which runs this process, if any, has taken the task.

    The task stays assigned even if the record cannot be written.
    """
    at, folder, name = time.time(), StateFolder("claims", MAX_CLAIMS), f"{ref.path}/{task.id}"
    agent = _caller(Machine(settings).scan().agents)
    if not (agent and agent.home and agent.transcript):
        folder.remove(name_for(name))
        return
    claim = Claim(
        *(str(ref.path), task.id, task.owner or "", at, agent.id, agent.kind, agent.session),
        *(str(agent.home), agent.transcript.key, str(agent.transcript.path)),
    )
    folder.write(name_for(name), claim._asdict())


def _caller(agents: Sequence[Agent]) -> Agent | None:
    """Returns the agent that runs this process, or None if that is not clear.

    It is the nearest agent among our ancestors. Failing that, it is the only one whose session id
    is in our environment, or the only one that is calling `task_claim`.
    """
    by_ancestor = ([each for each in agents if each.pid == pid] for pid in ancestors(os.getpid()))
    candidates = next(filter(None, by_ancestor), list[Agent]())
    if len(candidates) == 1:
        return candidates[0]
    # A daemon or a server runs the calls of several sessions.
    given = set(os.environ.values())
    named = [agent for agent in candidates or agents if agent.session and agent.session in given]
    claiming = [agent for agent in candidates or agents if "task_claim" in (agent.activity or "")]
    return next((found[0] for found in (named, claiming) if len(found) == 1), None)


class Claims:
    """Reads the records of which agent took which task, and caches them until they change."""

    def __init__(self) -> None:
        self._folder = StateFolder("claims")
        self._read_at = 0.0
        self._known: dict[tuple[str, float], Claim | None] = {}

    def all(self) -> list[Claim]:
        """Returns every record of an agent taking a task, the oldest first."""
        changed = modified_at(self._folder.path)
        # Two writes in quick succession can leave the folder with the same time.
        if changed != self._read_at or time.time() - changed < 1:
            self._read_at = changed
            keys = [(name, modified_at(self._folder.path / name)) for name in self._folder.names()]
            self._known = {k: self._known.get(k) or self._read(k[0]) for k in keys}
        return sorted(filter(None, self._known.values()), key=lambda claim: claim.at)

    def _read(self, file: str) -> Claim | None:
        record = self._folder.read(file, dict[str, object]())
        values = {name: field(record, name, "") for name in Claim._fields if name != "at"}
        is_whole = all(values.values()) and values["kind"] in registry.TOOLS
        return Claim(at=field(record, "at", 0.0), **values) if is_whole else None


def with_claimed_task(
    progress: AgentProgress, claims: Iterable[Claim], table_of: Callable[[ListRef], TaskTable]
) -> AgentProgress:
    """Returns `progress`, with the agent's latest open claim as its current task if it has none."""
    own = [claim for claim in claims if claim.is_of(progress.agent)]
    for claim in () if progress.current else reversed(own):
        entry = table_of(claim.ref).get(claim.task_id)
        if entry and claim.holds_for(entry.task) and not entry.task.is_completed:
            return progress._replace(current=entry.task.label)
    return progress
