"""Builds an agent's latest turn from events, and says in words what the agent is doing."""

import os
from pathlib import Path
from typing import NamedTuple, get_args

from taskpanel.agents import events
from taskpanel.agents.events import CallEnded, CallStarted, PermissionAnswered, Said, TurnEnded
from taskpanel.agents.model import State
from taskpanel.system.records import brief, brief_command

_VERBS = {each: each.capitalize() for each in get_args(events.PlainAction)} | {"delegate": "Agent"}
_MOST_MESSAGE_CHARACTERS = 100_000


class Turn(NamedTuple):
    """An agent's latest turn, as its transcript records it."""

    started: float | None = None
    """When it was prompted. This is None if the prompt lies before the part that was read."""
    last_at: float | None = None
    """The time of its latest event. This is None if there has been none."""
    end: TurnEnded | None = None
    open_calls: tuple[CallStarted, ...] = ()
    last_call: CallStarted | None = None
    asked: tuple[events.PermissionAsked, ...] = ()
    """The permission prompts that are open."""
    resumed: float | None = None
    """When it last resumed after a wait for the user."""
    message: Said | None = None

    def after(self, event: events.AgentEvent) -> "Turn":
        """Returns the turn as it is after this event."""
        match event:
            case events.TurnStarted() | events.Prompted():
                return Turn(event.at, event.at)
            case Said():
                return self._reopened(event.at)._replace(message=self._message_with(event))
            case CallStarted():
                return self._reopened(event.at)._with_call(event)
            case events.PermissionAsked():
                return self._replace(asked=(*self.asked, event), last_at=event.at)
            case PermissionAnswered() | CallEnded():
                return self._after_answer(event)
            case TurnEnded():
                # Some tools mark one end twice, and only the first mark says why.
                end = self.end if self.end and not (event.error or event.is_interrupted) else event
                return Turn(self.started, event.at, end, message=self.message)
        return self

    @property
    def request(self) -> CallStarted | None:
        """The first open call that is a question or waits for permission, or None."""
        asked = {each.id for each in self.asked}
        return next((c for c in self.open_calls if c.is_question or c.id in asked), None)

    def _reopened(self, at: float) -> "Turn":
        return self._replace(end=None, last_at=at, resumed=at if self.end else self.resumed)

    def _message_with(self, part: Said) -> Said:
        before = self.message
        if before and before.id == part.id and part.text not in before.text:
            part = part._replace(text=f"{before.text}\n\n{part.text}")
        return part._replace(text=part.text[:_MOST_MESSAGE_CHARACTERS])

    def _with_call(self, call: CallStarted) -> "Turn":
        calls = {each.id: each for each in self.open_calls if each.reply == call.reply}
        return self._replace(open_calls=tuple((calls | {call.id: call}).values()), last_call=call)

    def _after_answer(self, event: PermissionAnswered | CallEnded) -> "Turn":
        # An old agent can write a result after the end of the turn, so this never reopens one.
        if self.end:
            return self
        request, calls = self.request, self.open_calls
        if isinstance(event, CallEnded):
            calls = tuple(call for call in calls if call.id != event.id)
        return self._replace(
            open_calls=calls,
            asked=tuple(each for each in self.asked if each.id != event.id),
            resumed=event.at if request and request.id == event.id else self.resumed,
            last_at=max(event.at, self.last_at or 0.0),
        )


class Status(NamedTuple):
    """What an agent is doing now. A vendor may refine it from a status file or a pane's title."""

    state: State
    since: float | None = None
    activity: str | None = None
    request: CallStarted | None = None
    """The call that waits for the user. In the state `unknown`, it is the one that may wait."""
    error: str | None = None
    is_unsettled: bool = False
    """Whether the state may change in a moment with no file written, so that we ask again."""


def status_of(turn: Turn, cwd: Path, loaded: float, is_interactive: bool = True) -> Status:
    """Returns an agent's status as far as its transcript alone shows it.

    `loaded` is when the process opened the session.
    """
    if turn.last_at is None or turn.last_at < loaded:
        # A turn that an earlier process left open was killed.
        return Status("idle", loaded)
    if turn.end:
        return Status("idle", turn.end.at, error=turn.end.error)
    # We keep showing the last call while the model thinks, or the line would blink.
    shown = turn.open_calls[0] if turn.open_calls else turn.last_call
    activity = activity_of(shown, cwd) if shown else None
    if request := turn.request:
        since = next((each.at for each in turn.asked if each.id == request.id), request.at)
        return Status("waiting", since, activity, request)
    for call in turn.open_calls:
        if call.may_ask and is_interactive:
            return Status("unknown", call.at, activity, call)
    return Status("working", turn.resumed or turn.started, activity)


def activity_of(call: CallStarted, cwd: Path) -> str | None:
    """Describes a call in one row, as in "Edit db/schema.sql".

    Returns None for a question to the user, and for a call that only uses the task list.
    """
    if call.action == "keep_list" or call.is_question:
        return None
    return f"{_VERBS.get(call.action) or brief(call.tool)} {_target(call, cwd)}".strip() or None


def request_of(call: CallStarted, cwd: Path) -> str:
    """Says in one row what the user is asked at this call, as in "run npm publish?"."""
    if call.action == "run":
        return f"run {_target(call, cwd)}?"
    if call.action == "ask":
        more = f" (+{len(call.more_questions)})" if call.more_questions else ""
        return (brief(call.target) or "a question") + more
    if call.action == "keep_list":
        return "update the plan?"
    if call.action == "approve_plan":
        heading = brief(call.target[:1000].strip().partition("\n")[0].lstrip("# "))
        return f"approve the plan: {heading}" if heading else "approve the plan?"
    return f"{activity_of(call, cwd) or brief(call.tool) or 'go on'}?"


def _target(call: CallStarted, cwd: Path) -> str:
    if call.action == "run":
        return brief_command(call.target)
    return brief(call.target.removeprefix(os.path.join(cwd, "")))
