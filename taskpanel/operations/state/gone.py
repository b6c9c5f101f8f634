"""Keeps the agents that ended in a turn, with open tasks or with an unseen failure, until seen.

Every panel and `status --all` note each running agent in a file, so that any can later tell
that it has gone. A note holds ids, paths and times. All text is read again from the transcript.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from taskpanel.agents import registry
from taskpanel.agents.events import Transcript, TranscriptInfo
from taskpanel.agents.lists.machine import Machine
from taskpanel.agents.model import Agent
from taskpanel.agents.running.finder import build_agent
from taskpanel.agents.transcripts.live import LiveTranscript
from taskpanel.agents.transcripts.reading import GLANCE_BYTES
from taskpanel.agents.transcripts.turn import Status, Turn
from taskpanel.agents.transcripts.vendor import file_transcript
from taskpanel.clock import Clock
from taskpanel.errors import TaskpanelError
from taskpanel.ledger.reader import read_once
from taskpanel.operations.state.files import StateFolder
from taskpanel.operations.state.seen import SeenMarks, file_name
from taskpanel.settings.model import Settings
from taskpanel.system.files import modified_at
from taskpanel.system.processes import is_running
from taskpanel.tasks.source import ListRef

KEEP_SECONDS = 7 * 86400


class _Note(NamedTuple):
    id: str
    kind: str
    home: str
    pid: int
    process_start: str
    started: float
    cwd: str
    session: str
    transcript_key: str
    transcript_path: str
    list: Sequence[str]
    """The name, path and kind of its list."""
    has_used_list: bool
    gone_at: float | None = None
    """When the agent was found dead with work undone. The first panel to find that saves it."""

    @property
    def ref(self) -> ListRef:
        name, path, kind = map(str, self.list)
        return ListRef(name, Path(path), kind)


def _note_of(agent: Agent) -> _Note | None:
    # Without a process, nothing could prove that the agent has ended.
    if agent.is_helper or not (agent.pid and agent.home and agent.transcript):
        return None
    ref = agent.list.ref
    return _Note(
        agent.id,
        agent.kind,
        str(agent.home),
        agent.pid,
        agent.process_start,
        float(agent.started),
        str(agent.cwd),
        agent.session,
        agent.transcript.key,
        str(agent.transcript.path),
        [ref.name, str(ref.path), ref.kind],
        agent.has_used_list,
    )


class GoneAgents:
    """Tracks the agents that died with work unfinished. It is not thread-safe."""

    def __init__(self, clock: Clock, has_failure: Callable[[Agent], bool | None]) -> None:
        """`has_failure` says if an agent left a check failing, or returns None until it knows."""
        self._has_failure = has_failure
        self._folder, self._clock = StateFolder("agents"), clock
        self._noted: dict[str, Agent] = {}
        """Each agent as it was last seen running, by the name of its file."""
        self._gone: dict[str, Agent] = {}
        self._missing_since: dict[str, float] = {}

    @property
    def awaits_exit(self) -> bool:
        """Whether an agent stopped being listed in the last 10 seconds, but its process lives."""
        return any(self._clock.now() - at < 10 for at in self._missing_since.values())

    def find(self, machine: Machine) -> list[Agent]:
        """Records the running agents, and returns the dead ones that the user has not yet seen."""
        running = {_name_of(agent): agent for agent in machine.agents}
        for name, agent in running.items():
            self._note(name, agent)
        names = set(self._folder.names()) - running.keys()
        self._gone = {name: each for name, each in self._gone.items() if name in names}
        self._missing_since = {n: at for n, at in self._missing_since.items() if n in names}
        for name in names - self._gone.keys():
            self._examine(name, machine)
        self._noted = {n: each for n, each in self._noted.items() if n in names or n in running}
        resumed = {(agent.kind, agent.session) for agent in machine.agents}
        for name, agent in list(self._gone.items()):
            is_old = (agent.since or 0.0) < self._clock.wall() - KEEP_SECONDS
            if is_old or (agent.kind, agent.session) in resumed:
                self._forget(name)
        return list(self._gone.values())

    def see(self, agent: Agent) -> None:
        self._forget(_name_of(agent))

    def _note(self, name: str, agent: Agent) -> None:
        if self._noted.get(name) is not agent:
            note, before = _note_of(agent), self._noted.get(name)
            # `status` has no earlier agent to compare with, and should not write the same again.
            if note and note != (_note_of(before) if before else self._read(name)):
                self._folder.write(name, note._asdict())
            self._noted[name] = agent

    def _read(self, name: str) -> _Note | None:
        record = self._folder.read(name, dict[str, Any]())
        note = _Note._make(map(record.get, _Note._fields))
        # `status` reads each note, and msgspec would add a fifth to its time.
        types = _Note.__annotations__ | {"list": list}
        return note if all(map(isinstance, note, types.values())) and len(note.list) == 3 else None

    def _forget(self, name: str) -> None:
        self._gone.pop(name, None)
        self._folder.remove(name)

    def _examine(self, name: str, machine: Machine) -> None:
        if (note := self._read(name)) is None:
            self._forget(name)
        elif (note.kind, Path(note.home)) not in machine.homes:
            # It is for a panel with other settings.
            if modified_at(self._folder.path / name) < self._clock.wall() - KEEP_SECONDS:
                self._forget(name)
        elif is_running(note.pid, note.process_start, note.started):
            self._missing_since.setdefault(name, self._clock.now())
        else:
            self._missing_since.pop(name, None)
            self._judge(name, note, machine)

    def _judge(self, name: str, note: _Note, machine: Machine) -> None:
        """Adds an ended agent to the dead ones if it left work unfinished, or deletes its note.

        It reads the transcript again, because an agent can finish and exit between two scans.
        """
        last = self._noted.get(name)
        vendor = registry.make_vendor(note.kind, Path(note.home), self._clock)
        key, path = note.transcript_key, Path(note.transcript_path)
        transcript = file_transcript(key, path, note.session, Path(note.cwd))
        read = LiveTranscript(vendor, transcript or Transcript(key, path, "", 0, 0, note.session))
        read.read()
        info = read.info or TranscriptInfo(note.kind, note.session, note.ref)
        info, end = info._replace(session=note.session, list=note.ref), read.turn.end
        status = Status("idle", error=end.error if end else None)
        agent = build_agent(note.id, vendor, read, info, status, Path(note.cwd))._replace(
            name=last.name if last else info.name,
            process_start=note.process_start,
            started=note.started,
            has_used_list=note.has_used_list,
        )
        if note.gone_at is None:
            stays: bool | None = _was_in_turn(read.turn, note, last) or _left_tasks(note, machine)
            if not stays and SeenMarks(self._clock).is_unseen(agent):
                stays = bool(agent.error) or self._has_failure(agent)
            if not stays:
                if stays is not None:
                    self._forget(name)
                return
            at = self._clock.wall() if last else read.turn.last_at or note.started
            note = note._replace(gone_at=at)
            self._folder.write(name, note._asdict())
        self._gone[name] = agent._replace(state="gone", since=note.gone_at, unseen=True)


def failure_stands(settings: Settings, agent: Agent) -> bool:
    """Reads the agent's whole session, without git, and returns whether a check still fails."""
    # This import would double the time of `status`, which seldom gets here.
    from taskpanel.work.reading import WorkReaders, log_of

    log = log_of(agent)
    return bool(log and WorkReaders(settings).reader(log).read_without_git().evidence.failures)


def _name_of(agent: Agent) -> str:
    """Returns the name of the file that records a running agent.

    It includes the process's start time, because a later agent can have the same `id`.
    """
    return f"{file_name(agent)}-{agent.process_start or int(agent.started)}"


def _was_in_turn(turn: Turn, note: _Note, last: Agent | None) -> bool:
    """Whether the agent was in the middle of a turn when it ended.

    `last` is the agent as this panel last saw it running.
    """
    if turn.end or (last and (last.state == "idle" or last.waits_in_own_dialog)):
        return False
    if last and last.state != "unknown":
        return True
    # A prompt alone proves no turn, since Esc before the reply leaves nothing after it.
    return turn.last_call is not None and turn.last_call.at >= note.started


def _left_tasks(note: _Note, machine: Machine) -> bool:
    ref = note.ref
    # A Markdown plan outlives its sessions, and a shared list is still another agent's.
    if not note.has_used_list or ref.is_file or any(a.list.ref == ref for a in machine.agents):
        return False
    try:
        table, _ = read_once(machine.open(ref, GLANCE_BYTES))
    except TaskpanelError:
        return False
    return table.done < table.total
