"""An agent's state, from its sessions file, its own turn and its crew's."""

from collections.abc import Sequence
from typing import NamedTuple

from taskpanel.agents.model import Agent, Member, State, Subagent
from taskpanel.vendors.claude.calls import Call
from taskpanel.vendors.claude.crew import Worker
from taskpanel.vendors.claude.sessions import Session
from taskpanel.vendors.claude.teams import RosterEntry
from taskpanel.vendors.claude.turn import Turn

_STATES: dict[str, State] = {
    "busy": "working",
    "waiting": "waiting",
    "idle": "idle",
    "shell": "idle",
}


class _Request(NamedTuple):
    call: Call
    teammate: str


def with_state(
    agent: Agent,
    session: Session,
    turn: Turn,
    crew: Sequence[Worker],
    roster: Sequence[RosterEntry],
) -> Agent:
    is_delegating = any(call.delegates for call in turn.open_calls.values())
    running = [w for w in crew if not w.turn.has_ended and (w.reports_end or is_delegating)]
    has_ended = turn.has_ended and (turn.last_at or 0.0) >= (session.prompted or 0.0)
    state, since = _STATES.get(session.status, "unknown"), session.status_since
    if not session.status:
        state, since = _from_transcript(session, turn)
    teammates = [entry for entry in roster if not entry.is_lead]
    # It stays busy for as long as a teammate has a pane, though nobody works.
    are_resting = any(e.has_own_pane for e in teammates) and not any(e.is_active for e in teammates)
    if state == "working" and has_ended and are_resting and not running:
        state, since = "idle", max(each.last_at or 0.0 for each in (turn, *(w.turn for w in crew)))
    if state == "idle" and session.status:
        running = []
    request = _request(session, turn, running) if state == "waiting" else None
    lead_state = state
    if request and request.teammate:
        lead_state = "idle" if has_ended else "working"
    elif state == "working" and has_ended and running and all(w.teammate for w in running):
        lead_state = "idle"
    activity = (
        turn.activity if state in ("working", "unknown") and _is_current(session, turn) else None
    )
    members = tuple(
        Member(entry.name, entry.color, lead_state, activity)
        if entry.is_lead
        else _teammate(entry, crew, request, state)
        for entry in roster
    )
    waiting_for = request.call.request if request else session.waiting_for or None
    is_unexplained = state == "waiting" and not request
    return agent._replace(
        list=agent.list._replace(members=members),
        state=state,
        since=since,
        waiting_for=waiting_for if state == "waiting" else None,
        is_wait_unexplained=is_unexplained,
        waits_in_own_dialog=is_unexplained and waiting_for == "dialog open",
        activity=activity,
        error=turn.error if state == "idle" and has_ended else None,
        has_background_shell=session.status == "shell",
        turn_started=session.prompted or turn.prompted,
        subagents=tuple(
            Subagent(w.id, w.job, w.started, w.turn.activity) for w in running if not w.teammate
        ),
    )


def _is_current(session: Session, turn: Turn) -> bool:
    """Whether the turn is this process's, and not one that an earlier process left open."""
    return (turn.last_at or 0.0) >= session.started


def _from_transcript(session: Session, turn: Turn) -> tuple[State, float | None]:
    state = turn.state
    if state == "unknown" or not (turn.has_ended or _is_current(session, turn)):
        return "unknown", None
    if state == "working":
        return state, turn.prompted
    return state, max(turn.last_at or 0.0, session.started)


def _request(session: Session, turn: Turn, running: Sequence[Worker]) -> _Request | None:
    """Of a reply's open calls the first is being asked. Of several askers, the latest."""
    is_question = session.waiting_for == "input needed" or not session.status
    turns = [(worker.turn, worker.teammate) for worker in running]
    turns += [(turn, "")] if _is_current(session, turn) else []
    requests = []
    for each, teammate in turns:
        calls = [c for c in each.open_calls.values() if not (c.delegates and running)]
        calls.sort(key=lambda call: is_question and not call.always_asks)
        requests += [_Request(call, teammate) for call in calls[:1]]
    return max(requests, key=lambda request: request.call.at, default=None)


def _teammate(
    entry: RosterEntry, crew: Sequence[Worker], request: _Request | None, of_agent: State
) -> Member:
    turn = next((worker.turn for worker in crew if worker.teammate == entry.name), None)
    state: State = "unknown"
    if request and request.teammate == entry.name:
        state = "waiting"
    elif entry.is_active is not None:
        state = "working" if entry.is_active else "idle"
    elif turn:
        state = "idle" if turn.has_ended or of_agent == "idle" else "working"
    return Member(
        entry.name, entry.color, state, turn.activity if turn and state == "working" else None
    )
