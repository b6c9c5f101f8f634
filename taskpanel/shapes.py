"""The JSON that several commands share. Keys may be added, but never removed or changed."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from taskpanel.agents.model import Agent, AgentProgress, Subagent
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.source import ListRef, Problem
from taskpanel.tasks.table import Entry
from taskpanel.text import timestamp

if TYPE_CHECKING:
    from taskpanel.work.evidence import Evidence

Record = dict[str, Any]

STREAM_FORMAT = 1
"""The number in each line of `agents --follow --json`. It rises only if a reader would break."""
LONGEST_MESSAGE = 4000


def task_record(task: PlainTask, open_blockers: Sequence[str]) -> Record:
    return task.to_dict() | {"openBlockers": list(open_blockers)}


def list_record(
    ref: ListRef | None, entries: Iterable[Entry], problems: Iterable[Problem]
) -> Record:
    return {
        "list": ref.name if ref else None,
        "tasks": [task_record(entry.task, entry.open_blockers) for entry in entries],
        "problems": [problem._asdict() for problem in problems],
    }


def agent_record(progress: AgentProgress) -> Record:
    agent = progress.agent
    return {
        "id": agent.id,
        "kind": agent.kind,
        "name": agent.name,
        "pid": agent.pid,
        "cwd": str(agent.cwd),
        "project": agent.project.name,
        "branch": agent.branch,
        "state": agent.state,
        "waitingFor": agent.waiting_for,
        "since": None if agent.since is None else timestamp(agent.since),
        "activity": agent.activity,
        "list": agent.list.ref.name,
        "done": progress.done,
        "total": progress.total,
        "subagents": [_subagent_record(each) for each in agent.subagents],
        "task": progress.current,
        "needsUser": agent.needs_user,
        "error": agent.error,
        "backgroundShell": agent.has_background_shell,
        "suspended": agent.is_suspended,
        "unseen": agent.unseen,
        **({"host": agent.host} if agent.host else {}),
    } | ({"outdated": progress.outdated} if progress.outdated else {})


def session_record(agent: Agent, evidence: "Evidence") -> Record:
    """Returns the extra keys of `agents --json`, which cost a reading of the whole transcript."""
    git = evidence.git
    return evidence.as_json() | {
        "uncommitted": git.uncommitted if git else None,
        "unpushed": git.unpushed if git else None,
        "sharedFiles": git.shared_files if git else [],
        "failedChecks": list(evidence.failing),
        "files": list(evidence.files),
        "pullRequest": evidence.pull_request,
        "session": agent.session or None,
        "title": agent.topic,
        "lastMessage": agent.last_message,
    }


def stream_record(progress: AgentProgress, evidence: "Evidence") -> Record:
    """Returns a record of `agents --follow --json`, with all that a remote board needs."""
    agent = progress.agent
    return {
        **agent_record(progress),
        **session_record(agent, evidence),
        "lastMessage": agent.last_message and agent.last_message[-LONGEST_MESSAGE:],
        "finished": progress.finished,
        "netChange": evidence.git and evidence.git.net and evidence.git.net._asdict(),
        "helper": agent.is_helper,
        "interrupted": agent.was_interrupted,
        "waitUnexplained": agent.is_wait_unexplained,
    }


def _subagent_record(subagent: Subagent) -> Record:
    since = timestamp(subagent.started)
    return {"id": subagent.id, "job": subagent.job, "since": since, "activity": subagent.activity}


def event_record(
    at: float, kind: str, agent: Agent | None, ref: ListRef, entry: Entry | None = None
) -> Record:
    record: Record = {"at": timestamp(at), "type": kind, "agent": agent and agent.id}
    record["list"] = ref.name
    if agent:
        record |= {"name": agent.title, "project": agent.project.name}
    if agent and agent.host:
        record["host"] = agent.host
    if agent and kind == "agent.state":
        record |= {"state": agent.state, "waitingFor": agent.waiting_for, "error": agent.error}
        record["needsUser"] = agent.needs_user
    if entry:
        record["task"] = task_record(entry.task, entry.open_blockers)
    return record
