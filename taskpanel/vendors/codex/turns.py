"""What a thread is doing, by the end of its rollout."""

from typing import NamedTuple

from taskpanel.agents.logs import GLANCE_BYTES, LogLine, Unseen
from taskpanel.agents.model import State
from taskpanel.system.records import brief, field
from taskpanel.vendors.codex.calls import Call, Policy, call_from
from taskpanel.vendors.codex.lines import (
    CALLS,
    OUTPUTS,
    TURN_ENDS,
    TURN_STARTS,
    call_id_of,
    kind_of,
    payload_of,
    time_of,
)

# An older Codex writes nothing when a request fails, so a long silence proves no work.
SILENCE_SECONDS = 30.0

_LINES_REPLAYED = 64
_TELLING = (*CALLS, *OUTPUTS, *TURN_STARTS, *TURN_ENDS, "turn_context")
_TELLING_OF_OLD = ("user_message", "agent_message", "token_count")


class Doing(NamedTuple):
    state: State
    since: float | None = None
    activity: str | None = None
    waiting_for: str | None = None
    error: str | None = None


class Turn:
    """The latest turn."""

    def __init__(self, cwd: str) -> None:
        self.started: float | None = None
        self._cwd = cwd
        self._is_open = self._is_marked = self._has_answered = False
        self._since: float | None = None
        self._last: float | None = None
        self._calls: dict[str, Call] = {}
        self._policy = Policy()
        self._error: str | None = None

    def take(self, unseen: Unseen) -> None:
        lines: list[LogLine] = []
        for line in unseen.newest_first(reach=GLANCE_BYTES):
            if (kind := kind_of(line)) in _TELLING or kind in _TELLING_OF_OLD:
                lines.append(line)
            if kind in TURN_STARTS:
                break
            if len(lines) == _LINES_REPLAYED:
                self._calls.clear()
                lines += _beginnings(unseen, before=line.start)
                break
        for line in reversed(lines):
            self._apply(line, time_of(line) or unseen.written)

    def doing(self, loaded: float, now: float) -> Doing:
        """`loaded` is when its process took the thread up. A turn from before then was killed."""
        if self._last is None or self._last < loaded:
            return Doing("idle", loaded)
        if not self._is_open:
            return Doing("idle", self._since, error=self._error)
        calls = list(self._calls.values())
        for call in calls:
            if call.question:
                return Doing("waiting", call.at, waiting_for=call.question)
        for call in calls:
            if call.may_prompt(self._policy):
                return Doing("unknown", call.at, call.activity)
        if not (calls or self._is_marked) and now - self._last > SILENCE_SECONDS:
            return Doing("unknown", self._last)
        return Doing("working", self._since, next((c.activity for c in calls if c.activity), None))

    def _apply(self, line: LogLine, at: float) -> None:
        kind = kind_of(line)
        if kind in TURN_STARTS or (kind == "user_message" and not self._is_marked):
            self._is_open, self._is_marked, self._has_answered = True, kind in TURN_STARTS, False
            self.started, self._since, self._error, self._calls = at, at, None, {}
        elif kind in TURN_ENDS:
            self._end(at)
            error = field(payload_of(line).get("error"), "message", "")
            self._error = brief(error) or None
        elif kind in CALLS:
            self._calls[call_id_of(line)] = call_from(payload_of(line), at, self._cwd)
            if not self._is_open:
                self._is_open, self._since, self._error = True, at, None
            self._has_answered = False
        elif kind in OUTPUTS:
            call = self._calls.pop(call_id_of(line), None)
            if call and (call.question or call.may_prompt(self._policy)):
                self._since = at
        elif kind == "turn_context":
            context = payload_of(line)
            sandbox = field(context.get("sandbox_policy"), "type", "")
            self._policy = Policy(field(context, "approval_policy", ""), sandbox)
        elif kind == "agent_message":
            self._has_answered = True
        elif self._has_answered and self._is_open and not (self._is_marked or self._calls):
            # An older Codex marks no end: a reply that has text and no call is the last.
            self._end(at)
        self._last = at

    def _end(self, at: float) -> None:
        self._is_open = self._is_marked = False
        self._since, self._calls = at, {}


def _beginnings(unseen: Unseen, before: int) -> list[LogLine]:
    """The lines that begin a long turn, newest first."""

    def last(kind: str) -> list[LogLine]:
        lines = unseen.newest_first(f'"{kind}"'.encode(), GLANCE_BYTES)
        return next(([line] for line in lines if line.start < before and kind_of(line) == kind), [])

    return last("turn_context") + (last("task_started") or last("user_message"))
