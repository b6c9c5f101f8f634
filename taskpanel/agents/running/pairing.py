"""Works out which process is in which session, where no file says so, from folders and times."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from taskpanel.agents.transcripts.vendor import AgentProcess
from taskpanel.system.processes import ProcessId

# A process's start is known only to a clock tick, and a file's time to another.
START_SLACK = 0.05
# A terminal asks its daemon for a first session as it starts.
_CONNECT_SECONDS = 10.0


class Candidate(NamedTuple):
    """The facts about a session that are used to match it to a process."""

    id: str
    created: float
    updated: float
    is_interactive: bool | None = None
    """Whether a user at a prompt began it, if its files record that."""
    cwd: Path | None = None


class Pair(NamedTuple):
    agent: AgentProcess
    session: Candidate
    is_guess: bool


class Pairing:
    """Pairs the processes of one folder with the sessions written there since they started."""

    def __init__(self) -> None:
        self._owners: dict[str, int] = {}
        self._left_at: dict[str, float] = {}
        """Each session's last write when its process ended. It is not paired until a new write."""
        self._pairs: dict[int, Pair] = {}

    def pair(self, running: Sequence[AgentProcess], sessions: Iterable[Candidate]) -> list[Pair]:
        earliest = min(agent.process.started for agent in running) - START_SLACK
        pairs = self._pairs = {}
        # The process that began such a session has ended, so whoever is in it now resumed it.
        sessions = (s._replace(created=0.0) if s.id in self._left_at else s for s in sessions)
        # Sessions go in the order in which they were opened. For a resumed one, we know only its
        # last write.
        in_order = sorted(sessions, key=lambda s: s.created if s.created >= earliest else s.updated)
        for session in in_order:
            owner = self._owners.get(session.id)
            if owner and all(agent.process.pid != owner for agent in running):
                del self._owners[session.id]
                self._left_at[session.id] = session.updated
            able = [agent for agent in running if self._could_own(agent, session)]
            if not able or self._left_at.get(session.id) == session.updated:
                continue
            chosen = max(able, key=lambda agent: self._score(agent, session, owner))
            # It is a guess if it wins only by an earlier pairing, or by the tie-break on time.
            best = self._score(chosen, session)[:-1]
            is_guess = any(self._score(a, session)[:-1] >= best for a in able if a is not chosen)
            pairs[chosen.process.pid] = Pair(chosen, session, is_guess)
        self._owners |= {pair.session.id: pid for pid, pair in pairs.items() if not pair.is_guess}
        return list(pairs.values())

    def _could_own(self, agent: AgentProcess, session: Candidate) -> bool:
        if current := self._pairs.get(agent.process.pid):
            # Only a user moves on to another session, and the old one is not written again.
            if not agent.is_interactive or current.session.updated > session.updated:
                return False
            if session.is_interactive is False and _could_begin(agent, session):
                return False
        was_running = agent.process.started - START_SLACK <= session.updated
        return was_running or _has_in_command(agent, session)

    def _score(
        self, agent: AgentProcess, session: Candidate, owner: int | None = None
    ) -> tuple[float, ...]:
        """Returns the reasons to think that the process owns the session, the strongest first."""
        current = self._pairs.get(agent.process.pid)
        return (
            _has_in_command(agent, session),
            agent.process.pid == owner,
            _could_begin(agent, session),
            session.is_interactive in (None, agent.is_interactive),
            current is None,
            current is None or current.session.updated <= session.created,
            current.session.updated if current else agent.process.started,
        )


def _has_in_command(agent: AgentProcess, session: Candidate) -> bool:
    return any(word.rpartition("=")[2] == session.id for word in agent.process.command)


def _could_begin(agent: AgentProcess, session: Candidate) -> bool:
    return agent.process.started - START_SLACK <= session.created


class TerminalPairing:
    """Pairs terminals with the sessions that their daemon holds.

    A daemon can keep a session for a minute after its terminal has quit or turned to another.
    """

    def __init__(self) -> None:
        self._owners: dict[str, ProcessId] = {}
        self._left_at: dict[str, float] = {}
        """For a session whose terminal has quit, this is when it was last used there."""

    def pair(
        self, terminals: Sequence[AgentProcess], sessions: Sequence[Candidate]
    ) -> tuple[dict[str, int], set[str]]:
        """Assigns sessions to terminals, and remembers the result for the next call.

        Returns the terminal's pid by each session's id, and the ids that fit several terminals.
        """
        self._forget_ended({_process_id(each) for each in terminals}, sessions)
        doubtful = set()
        for session in sorted(sessions, key=lambda each: each.created):
            if session.id not in self._owners and session.id not in self._left_at:
                found = self._terminals_for(session, terminals)
                if len(found) == 1:
                    self._owners[session.id] = _process_id(found[0])
                elif found:
                    doubtful.add(session.id)
        for terminal in terminals:
            self._reconnect(terminal, [each for each in sessions if each.id not in doubtful])
        return {key: pid for key, (pid, _) in self._owners.items()}, doubtful

    def _forget_ended(self, present: set[ProcessId], sessions: Sequence[Candidate]) -> None:
        owners, left_at = {}, {}
        for session in sessions:
            owner = self._owners.get(session.id)
            if owner and owner in present:
                owners[session.id] = owner
            elif owner or self._left_at.get(session.id) == session.updated:
                left_at[session.id] = session.updated
        self._owners, self._left_at = owners, left_at

    def _terminals_for(
        self, session: Candidate, terminals: Sequence[AgentProcess]
    ) -> list[AgentProcess]:
        """Returns the terminals that are the most likely to show this session."""
        earlier = [each for each in terminals if each.process.started <= session.updated]
        free = [each for each in earlier if _process_id(each) not in self._owners.values()]
        here = [each for each in earlier if session.cwd in (None, each.process.cwd)]
        free_here = [each for each in here if each in free]
        groups = (
            [each for each in earlier if _has_in_command(each, session)],
            [e for e in free_here if 0 <= session.created - e.process.started < _CONNECT_SECONDS],
            free_here,
            here,
            # A resumed session, or one in a worktree, need not have begun in its terminal's folder.
            [each for each in free if each.process.started <= session.created],
        )
        return next(filter(None, groups), [])

    def _reconnect(self, terminal: AgentProcess, sessions: Sequence[Candidate]) -> None:
        """Gives an unpaired, resuming terminal the one unpaired session that fits it, if any.

        A session fits if the command line names it, or else if it has the terminal's folder. Times
        do not help, because resuming a session that the daemon still holds writes nothing.
        """
        if not terminal.is_resuming or _process_id(terminal) in self._owners.values():
            return
        spare = [each for each in sessions if each.id not in self._owners]
        found = [each for each in spare if _has_in_command(terminal, each)]
        found = found or [each for each in spare if each.cwd == terminal.process.cwd]
        if len(found) == 1:
            self._owners[found[0].id] = _process_id(terminal)


def _process_id(terminal: AgentProcess) -> ProcessId:
    return terminal.process.pid, terminal.process.start_ticks
