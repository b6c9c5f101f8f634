"""Turns a remote's JSON into agents, events and reports. It is untrusted, and only ever shown."""

import json
import math
import os
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar, cast, get_args

import msgspec
from msgspec import field
from msgspec.structs import asdict

from taskpanel.agents.events import TurnEnded
from taskpanel.agents.model import Agent, AgentProgress, KnownList, State, Subagent
from taskpanel.clock import YEAR_9000, Clock
from taskpanel.errors import TaskpanelError
from taskpanel.shapes import LONGEST_MESSAGE, STREAM_FORMAT, Record
from taskpanel.tasks.source import ListRef
from taskpanel.text import clean, clean_block, timestamp
from taskpanel.work.evidence import Evidence, Verdict
from taskpanel.work.records import Tests
from taskpanel.work.review import GitState, NetSize

T = TypeVar("T")

MOST_AGENTS = 200
_LONGEST_TEXT, _MOST_ITEMS = 500, 1000
# Each message takes a little time to arrive, and that must not make the ages jitter.
_CLOCK_TOLERANCE = 1.0
_START = b'{"format":'

Count = Annotated[int, msgspec.Meta(ge=0, le=10**12)]
Seconds = Annotated[float, msgspec.Meta(ge=0, le=YEAR_9000)]
Time = Annotated[datetime, msgspec.Meta(tz=True)]


class Message(msgspec.Struct):
    """One line from a remote. A heartbeat has only the time."""

    at: Time
    pid: Count = 0
    agents: list[Record] | None = None
    events: list[Record] = []
    report: Record = {}


class _Sent(msgspec.Struct, rename="camel"):
    """Part of an agent's record. Its texts and lists are cut short and made safe as it is read."""

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if name == "last_message":
                setattr(self, name, value and clean_block(value[-LONGEST_MESSAGE:]))
            else:
                setattr(self, name, _safe(value))


def _safe(value: object) -> object:
    if isinstance(value, tuple):
        return tuple(map(_safe, value[:_MOST_ITEMS]))
    return clean(value[:_LONGEST_TEXT]) if isinstance(value, str) else value


class _SentSubagent(_Sent):
    id: str
    job: str
    since: Time
    activity: str | None = None


class _NetChange(_Sent):
    files: tuple[str, ...]
    added: Count
    removed: Count


class _CopiedFields(_Sent):
    """The fields of `Agent` that are taken as they were sent."""

    kind: str
    name: str | None = None
    session_title: str | None = field(default=None, name="title")
    branch: str | None = None
    waiting_for: str | None = None
    activity: str | None = None
    error: str | None = None
    last_message: str | None = None
    unseen: bool = False
    has_background_shell: bool = field(default=False, name="backgroundShell")
    is_suspended: bool = field(default=False, name="suspended")
    is_helper: bool = field(default=False, name="helper")
    is_wait_unexplained: bool = field(default=False, name="waitUnexplained")


class _SentAgent(_CopiedFields, kw_only=True):
    id: str
    state: str
    cwd: str = ""
    project: str = ""
    session: str | None = None
    since: Time | None = None
    needs_user: bool = True
    interrupted: bool = False
    subagents: tuple[_SentSubagent, ...] = ()
    list: str = ""
    done: Count | None = None
    total: Count | None = None
    finished: Count = 0
    task: str | None = None
    outdated: str | None = None
    check: str | None = None
    tests: dict[str, Count] | None = None
    failed_checks: tuple[str, ...] = ()
    added: Count = 0
    removed: Count = 0
    files: tuple[str, ...] = ()
    commits: tuple[str, ...] = ()
    pull_request: str | None = None
    waited: Seconds = 0.0
    net_change: _NetChange | None = None
    uncommitted: Count | None = None
    unpushed: Count | None = None
    shared_files: tuple[str, ...] = ()


class _SentEvent(msgspec.Struct, omit_defaults=True):
    at: Time
    type: str
    agent: str | None
    list: str
    name: str | None = None
    project: str | None = None
    task: Record | None = None


class WrittenSection(msgspec.Struct):
    """The Markdown for one branch of a project, without its heading."""

    name: str
    branch: str | None
    lines: list[str]


class HostReport(msgspec.Struct):
    sections: list[WrittenSection] = []
    runs: list[Record] = []
    sessions: list[Record] = []


class RemoteAgent(NamedTuple):
    progress: AgentProgress
    evidence: Evidence

    def out_of_reach(self) -> "RemoteAgent":
        """Returns a copy that is out of reach and in an unknown state, unless the agent is gone."""
        if self.progress.agent.state == "gone":
            return self
        agent = self.progress.agent.in_unknown_state()
        agent = agent._replace(is_out_of_reach=True, error=None, is_suspended=False, unseen=False)
        return self._replace(progress=self.progress._replace(agent=agent, current=None))


def message_in(line: bytes) -> Message | None:
    """Parses a line from a remote. Returns None for other output, such as a login banner."""
    # A banner need not end with a newline.
    if (start := line.find(_START)) < 0:
        return None
    try:
        fields = json.loads(line[start:], parse_constant=_finite, parse_float=_finite)
    except (ValueError, RecursionError):
        raise TaskpanelError("it sent a line that is not JSON") from None
    if fields["format"] != STREAM_FORMAT:
        raise TaskpanelError("its taskpanel is too new: upgrade the one on this machine")
    return _checked(fields, Message)


def _finite(spelling: str) -> float | None:
    """Reads NaN and infinity as null, because the JSON that we print cannot hold them."""
    return number if math.isfinite(number := float(spelling)) else None


def _checked(fields: object, shape: type[T]) -> T:
    try:
        return msgspec.convert(fields, shape)
    except (msgspec.ValidationError, UnicodeError, RecursionError) as error:
        raise TaskpanelError(f"it sent JSON that we cannot read: {_safe(str(error))}") from None


def clock_shift(message: Message, clock: Clock, known: float = 0.0) -> float:
    """Returns how far our clock is ahead of the remote's, or `known` if that is close to it."""
    shift = clock.wall() - message.at.timestamp()
    return shift if abs(shift - known) > _CLOCK_TOLERANCE else known


def _local_time(moment: datetime, shift: float) -> float:
    return min(max(moment.timestamp() + shift, 0.0), YEAR_9000)


def own_id(agent: Agent) -> str:
    """Returns the id that a remote agent has on its own host."""
    return agent.id.removeprefix(f"{agent.host}/")


def agents_in(records: list[Record], host: str, shift: float) -> tuple[RemoteAgent, ...]:
    sent = [_checked(each, _SentAgent) for each in records[:MOST_AGENTS]]
    found = (RemoteAgent(_progress(each, host, shift), _evidence(each, sent)) for each in sent)
    return tuple({each.progress.agent.id: each for each in found}.values())


def event_in(record: Record, host: str, shift: float) -> Record:
    event = _checked(record, _SentEvent)
    fields: dict[str, Any] = msgspec.to_builtins(event)
    agent = event.agent and f"{host}/{_safe(event.agent)}"
    return fields | {"at": timestamp(_local_time(event.at, shift)), "agent": agent, "host": host}


def report_in(host: str, message: Message, shift: float) -> HostReport:
    report = _checked(message.report, HostReport)
    for record in (*report.runs, *report.sessions):
        record["host"] = host
        times = [(record, "firstSeen"), (record, "lastSeen")]
        for task in _records_in(record, "tasks"):
            times += [(event, "at") for event in _records_in(task, "events")]
        for holder, key in times:
            moment = _checked({"at": holder.get(key)}, Message).at
            holder[key] = timestamp(_local_time(moment, shift))
    return report


def _records_in(record: Record, key: str) -> list[Record]:
    found: list[Record] = record.get(key, [])
    _checked(found, list[Record])
    return found


def _progress(sent: _SentAgent, host: str, shift: float) -> AgentProgress:
    state = cast(State, sent.state) if sent.state in get_args(State) else "unknown"
    since = _local_time(sent.since, shift) if sent.since else None
    # Nothing here can open a list of this kind, and its path leads nowhere.
    ref = ListRef(sent.list, Path(os.devnull), f"remote {host}")
    agent = Agent(
        **{name: getattr(sent, name) for name in _CopiedFields.__struct_fields__},
        id=f"{host}/{sent.id}",
        cwd=Path(sent.cwd),
        project=Path(sent.project),
        list=KnownList(ref),
        host=host,
        host_since=sent.since.timestamp() if sent.since else None,
        session=sent.session or "",
        state=state,
        since=since,
        waits_in_own_dialog=state == "waiting" and not sent.needs_user,
        turn_end=TurnEnded("", since or 0.0, is_interrupted=True) if sent.interrupted else None,
        subagents=tuple(
            Subagent(each.id, each.job, _local_time(each.since, shift), each.activity)
            for each in sent.subagents
        ),
    )
    done = sent.done and min(sent.done, sent.total or 0)
    return AgentProgress(agent, done, sent.total, sent.task, sent.outdated, sent.finished)


def _evidence(sent: _SentAgent, everyone: list[_SentAgent]) -> Evidence:
    net, paths = sent.net_change, sent.shared_files
    others = (e for e in everyone if e is not sent and set(paths).intersection(e.shared_files))
    # A teammate has no record of its own.
    names = ", ".join(e.session_title or e.name or e.kind for e in others) if paths else ""
    shared = tuple((path, names or "a teammate") for path in paths)
    size = NetSize(net.files, net.added, net.removed) if net else None
    git = GitState(net=size, uncommitted=sent.uncommitted, unpushed=sent.unpushed, shared=shared)
    return Evidence(
        check=cast(Verdict, sent.check) if sent.check in get_args(Verdict) else None,
        added=sent.added,
        removed=sent.removed,
        files=sent.files,
        commits=sent.commits,
        pull_request=sent.pull_request,
        waited=sent.waited,
        tests=Tests(*(sent.tests.get(key, 0) for key in Tests._fields)) if sent.tests else None,
        failing=sent.failed_checks,
        git=git,
    )
