"""What a session's last messages say of its turn."""

import os
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from taskpanel.agents.model import State, Subagent
from taskpanel.system.records import brief, brief_command, field
from taskpanel.vendors.opencode.store import PLAN_TOOL, Call, Record, Store, is_id, time_of

Asked = Callable[[str, float], bool | None]
"""Whether permission was asked for this session since then, or None if that is not known."""

_MESSAGES_SEARCHED = 8
_DEEPEST_SUBAGENT = 3
_GOING_ON = ("tool-calls", "unknown")
_QUESTIONS = ("question", "plan_exit", "plan_enter")
_REFUSALS = (
    "The user rejected permission to use this specific tool call.",
    "dismissed this question",
)
_VERBS = {
    "bash": "Run",
    "write": "Write",
    "edit": "Edit",
    "multiedit": "Edit",
    "apply_patch": "Apply a patch",
    "read": "Read",
    "list": "List",
    "glob": "Find",
    "grep": "Search",
    "skill": "Skill",
    "task": "Agent",
    PLAN_TOOL: "Update the plan",
}
"""These end at once when allowed, or record that they began. Any other may run unseen."""
_OTHER_VERBS = {"webfetch": "Fetch", "websearch": "Search", "plan_exit": "Approve the plan"}
_OBJECTS = ("filePath", "pattern", "path", "url", "query", "description", "name")


class Turn(NamedTuple):
    state: State = "idle"
    since: float | None = None
    started: float | None = None
    activity: str | None = None
    waiting_for: str | None = None
    error: str | None = None
    subagents: tuple[Subagent, ...] = ()


class TurnReader(NamedTuple):
    store: Store
    cwd: Path
    process_started: float
    asked: Asked

    def turn(self, session: str, depth: int = 0) -> Turn:
        key, message, prompted = self._last_reply(session)
        created, completed = time_of(message, "created") or 0.0, time_of(message, "completed")
        if not key and not prompted:
            # A session is stored before its first prompt, and a record may be unreadable.
            return Turn("unknown" if self.store.message_ids(session) else "idle")
        if max(created, prompted) < self.process_started:
            return Turn("idle", self.process_started)
        is_answered = bool(key) and created >= self.process_started
        if not is_answered or (completed and prompted > completed):
            return Turn("working", prompted, prompted)
        parent = field(message, "parentID", "")
        started = time_of(self.store.message(session, parent), "created") if is_id(parent) else None
        if error := field(message, "error", Record()):
            return Turn("idle", completed or created, started, error=_api_error(error))
        calls = self.store.calls(key)
        if completed and not _goes_on(message, calls):
            return Turn("idle", completed, started)
        running = [call for call in calls if call.status in ("pending", "running")]
        return self._busy(session, Turn("working", started, started), running, created, depth)

    def _last_reply(self, session: str) -> tuple[str, Record, float]:
        """With its id, and the time of a prompt after it. Prompts can queue behind a reply."""
        prompted = 0.0
        for key, message in islice(self.store.messages(session), _MESSAGES_SEARCHED):
            if message.get("role") == "assistant" and time_of(message, "created"):
                return key, message, prompted
            if message.get("role") != "user":
                break
            prompted = prompted or time_of(message, "created") or 0.0
        return "", {}, prompted

    def _busy(self, session: str, turn: Turn, calls: list[Call], began: float, depth: int) -> Turn:
        if not calls:
            return turn
        turn = turn._replace(activity=self._described(calls[-1]))
        unsure = [call for call in calls if call.status == "running" and call.metadata is None]
        below = {
            child: (call, self.turn(child, depth + 1))
            for call in (calls if depth < _DEEPEST_SUBAGENT else ())
            if call.tool == "task" and is_id(child := field(call.metadata, "sessionId", ""))
        }
        subagents = tuple(
            Subagent(child, brief(field(call.input, "description", "")), call.started, own.activity)
            for child, (call, own) in below.items()
        )
        turn = turn._replace(subagents=subagents)
        stops = [own for _, own in below.values() if own.state in ("waiting", "unknown")]
        stops += filter(None, (self._stop(session, call, began) for call in unsure))
        if stop := min(stops, key=lambda each: each.state != "waiting", default=None):
            return turn._replace(state=stop.state, since=stop.since, waiting_for=stop.waiting_for)
        return turn

    def _stop(self, session: str, call: Call, began: float) -> Turn | None:
        """None if the call is known to run."""
        asked = call.tool in _QUESTIONS or self.asked(session, began)
        if asked and (call.tool in _QUESTIONS or call.tool in _VERBS):
            return Turn("waiting", call.started, waiting_for=self._described(call))
        return None if asked is False else Turn("unknown", call.started)

    def _described(self, call: Call) -> str | None:
        for question in field(call.input, "questions", list[object]())[:1]:
            return brief(field(question, "question", "")) or None
        target = next(filter(None, (field(call.input, key, "") for key in _OBJECTS)), "")
        verb = _VERBS.get(call.tool) or _OTHER_VERBS.get(call.tool, call.tool)
        if command := field(call.input, "command", ""):
            return f"{brief(verb)} {brief_command(command)}"
        return brief(f"{verb} {target.removeprefix(os.path.join(self.cwd, ''))}") or None


def _goes_on(message: Record, calls: list[Call]) -> bool:
    """A refused call ends the turn, though its message says that more is to come."""
    if any(call.error.endswith(_REFUSALS) for call in calls):
        return False
    return message.get("finish") in _GOING_ON


def _api_error(error: Record) -> str | None:
    if (name := field(error, "name", "")) == "MessageAbortedError":
        return None
    return brief(field(error.get("data"), "message", "")) or name or None
