"""Tells the state of an agent and of its team, from its sessions file and their turns."""

from taskpanel.agents.events import CallStarted
from taskpanel.agents.model import Agent, Member, State
from taskpanel.agents.transcripts.turn import Status, Turn, is_question
from taskpanel.agents.transcripts.vendor import SubagentStatuses
from taskpanel.vendors.claude.sessions import SessionFile, Team, TeamMember

_STATES: dict[str, State] = {
    "busy": "working",
    "waiting": "waiting",
    "idle": "idle",
    "shell": "idle",
}


def reported_status(status: Status, turn: Turn, file: SessionFile) -> Status:
    """Returns a lead's status as its sessions file gives it. `status` is from its transcript."""
    if not file.status:
        return status if _is_proven(status, turn) else Status("unknown", None, status.activity)
    state = _STATES.get(file.status, "unknown")
    # An earlier process can have left a turn open.
    is_current = (turn.last_at or 0.0) >= file.started
    request = _request(turn, file) if state == "waiting" and is_current else None
    error = turn.end.error if turn.end and state == "idle" and _has_ended(turn, file) else None
    return Status(state, file.status_since, status.activity, request, error)


def worker_status(status: Status, turn: Turn, lead: SessionFile) -> Status:
    """Returns the status of a subagent or teammate, for which its lead's file speaks too."""
    if turn.end or _STATES.get(lead.status) == "idle":
        return Status("idle")
    if lead.status == "waiting" and (request := _request(turn, lead)):
        return Status("waiting", lead.status_since, status.activity, request)
    return Status("working", None, status.activity)


def _has_ended(turn: Turn, file: SessionFile) -> bool:
    return turn.end is not None and turn.end.at >= (file.prompted or 0.0)


def _is_proven(status: Status, turn: Turn) -> bool:
    """Whether the transcript supports this status, for an agent whose sessions file gives none.

    Without this check a new process would look idle, and one stopped early by Esc would look busy.
    """
    if status.state == "idle":
        return turn.end is not None
    return status.state != "unknown" and turn.last_call is not None


def _request(turn: Turn, file: SessionFile) -> CallStarted | None:
    """Returns the call at which a turn would wait: the first open one of the kind that is asked."""
    wants_answer = file.waiting_for == "input needed"
    return min(
        turn.open_calls,
        key=lambda call: (wants_answer and not is_question(call), call.action == "delegate"),
        default=None,
    )


def with_team(
    agent: Agent, file: SessionFile, team: Team, turn: Turn, below: SubagentStatuses
) -> Agent:
    """Returns the lead of a team with each member's state in its list."""
    teammates = [each for each in team.members if not each.is_lead]
    workers = {session.info.member: status for session, status in below}
    in_panes = {s.info.member: s.transcript for s, _ in below if not s.info.is_subagent}
    busy = [session.info.member for session, status in below if status.state != "idle"]
    asking = [
        name for name, s in workers.items() if name and s.request and s.request == agent.request
    ]
    is_done = agent.state == "working" and _has_ended(turn, file)
    # The agent says `busy` for as long as a teammate has a pane, even if nobody works.
    are_resting = any(e.has_own_pane for e in teammates) and not any(e.is_active for e in teammates)
    if is_done and are_resting and not busy and turn.end:
        since = max(each.last_at or 0.0 for each in (turn, *(s.turn for s, _ in below)))
        agent = agent._replace(state="idle", since=since, error=turn.end.error, turn_end=turn.end)

    def member(entry: TeamMember) -> Member:
        own = workers.get(entry.name, Status("unknown"))
        state: State = "working" if own.state == "waiting" else own.state
        if entry.is_lead:
            state = "idle" if is_done and busy and all(busy) else agent.state
            if asking:
                state = "idle" if _has_ended(turn, file) else "working"
            return Member(entry.name, entry.color, state, agent.activity, entry.cwd)
        if entry.name in asking:
            state = "waiting"
        elif entry.is_active is not None:
            state = "working" if entry.is_active else "idle"
        activity = own.activity if state == "working" else None
        return Member(entry.name, entry.color, state, activity, entry.cwd, in_panes.get(entry.name))

    members = tuple(map(member, team.members))
    return agent._replace(list=agent.list._replace(aliases=(team.name,), members=members))
