"""Follows one running process through its sessions, and says what it is now."""

from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path

from taskpanel.agents.model import Agent, KnownList
from taskpanel.ledger.finding import is_generated, ledger_ref
from taskpanel.system.files import modified_at
from taskpanel.tasks.source import ListRef
from taskpanel.vendors.claude.crew import Crew
from taskpanel.vendors.claude.own_list import FoundList, OwnList
from taskpanel.vendors.claude.sessions import Session
from taskpanel.vendors.claude.state import with_state
from taskpanel.vendors.claude.teams import Team
from taskpanel.vendors.claude.transcripts import (
    checkout_at,
    find_transcript,
    newest_first,
    opening_of,
    transcripts_folder,
)
from taskpanel.vendors.claude.turn import Turn


class Tracker:
    def __init__(self, config: Path, agent_id: str, session: Session) -> None:
        self.folders: tuple[Path, ...] = ()
        self._config, self._id = config, agent_id
        self._found: FoundList | None = None
        self._left_behind: ListRef | None = None
        self._ended_team: FoundList | None = None
        self._watched: set[str] = set()
        self._has_roster = False
        self._begin(session)

    def _begin(self, session: Session) -> None:
        self._session = session
        self._checkout = checkout_at(session.cwd)
        transcript = transcripts_folder(self._config, session.cwd) / f"{session.id}.jsonl"
        self._turn, self._crew = Turn(transcript, session.cwd), Crew(transcript)
        self._own = OwnList(self._config, session, transcript)
        self._stamp: object = None
        self._sought_at: tuple[float, float] | None = None
        self._ended_team = None

    def is_concerned(self, changed: Mapping[str, Collection[str]]) -> bool:
        """Whether events on these names, by folder, can change this agent."""
        # Other sessions' transcripts matter only if one may be its own, or a teammate's.
        is_alone = self._session.reports_clear and not self._has_roster
        beside = str(self.folders[0])
        return any(
            folder != beside or not is_alone or name.startswith(self._session.id)
            for folder in self._watched.intersection(changed)
            for name in changed[folder]
        )

    def is_as_it_was(self, session: Session) -> bool:
        """A quick check, for the poll: most agents rest most of the time."""
        return session is self._session and self._stamp == self._take_stamp() is not None

    def _take_stamp(self) -> object:
        found, session = self._found, self._session
        if not (found and session.status == "idle") or self._crew.workers or self._has_roster:
            return None
        paths = (self._turn.tail.path, found.ref.path, self._checkout.head or "")
        return [modified_at(path) for path in paths]

    def update(
        self,
        stated: Session,
        others: Collection[Session],
        teams: list[Team],
        changed: Collection[str],
    ) -> Agent:
        team = next((team for team in teams if team.is_led_by(stated)), None)
        session = stated if team else self._after_clear(stated, others)
        team = team or next((team for team in teams if team.is_led_by(session)), None)
        last = self._found
        if session.id != self._session.id:
            self._begin(session)
            if last and last.is_used and last.ref.is_writable:
                self._left_behind = last.ref
        elif session.cwd != self._session.cwd:
            self._checkout = checkout_at(session.cwd)
        self._session, self._has_roster = session, bool(team and team.roster[1:])
        transcript = self._read_transcript()
        self._crew.read(session, team, changed)
        found = self._found = self._own_list(team, transcript)
        turn, checkout, roster = self._turn, self._checkout, team.roster if team else ()
        name, branch = session.name or turn.title, checkout.branch() or turn.branch
        written = modified_at(found.ref.path)
        left_behind = self._left_behind or self._own.forked_from
        known = KnownList(
            found.ref,
            written,
            name,
            checkout.project,
            branch,
            (team.name,) if team else (),
            is_generated(found.ref.name) or found.ref.name == session.id,
            tool="claude",
        )
        agent = Agent(
            self._id,
            "claude",
            session.cwd,
            checkout.project,
            known,
            session.id,
            name,
            branch,
            None if session.is_foreign else session.pid,
            session.process_start,
            session.started,
            max(session.updated, turn.written, written),
            has_used_list=found.is_used,
            list_is_guess=found.is_guess or (session is not stated and known.is_generated),
            left_behind=None if left_behind == found.ref else left_behind,
            other_folders=tuple(entry.cwd for entry in roster if entry.cwd),
            tmux_pane=session.tmux_pane,
            is_interactive=session.is_interactive,
        )
        self._plan_watches(transcript, team, found)
        self._stamp = (
            self._take_stamp() if written and turn.written == modified_at(transcript) else None
        )
        return with_state(agent, session, turn, self._crew.workers, roster)

    def _own_list(self, team: Team | None, transcript: Path) -> FoundList:
        found = self._own.find(self._session, team, transcript)
        if team and found.is_used:
            self._ended_team = FoundList(ledger_ref(self._config, team.folder), True, True)
        # An ended team's list stays until there is another, to say what became of its tasks.
        return found if found.is_used or team else self._ended_team or found

    def _read_transcript(self) -> Path:
        turn, session = self._turn, self._session
        read = partial(
            turn.read, back_to_prompt=not session.prompted, is_idle=session.status == "idle"
        )
        if not read():
            # A search looks in every project, so it waits for a sign that there may be a file.
            sign = session.updated + turn.written, modified_at(self._config / "projects")
            if sign != self._sought_at:
                self._sought_at = sign
                if path := find_transcript(self._config, session.id):
                    turn.tail.path, self._crew = path, Crew(path)
                    read()
        return turn.tail.path

    def _after_clear(self, stated: Session, others: Collection[Session]) -> Session:
        """An older agent, alone in its folder, is taken to be writing the newest transcript."""
        if stated.reports_clear or not stated.is_interactive:
            return stated
        others = [other for other in others if other is not stated]
        if any(other.cwd == stated.cwd and other.is_interactive for other in others):
            return stated
        taken = {other.id for other in others}
        for written, session_id, path in newest_first(self._turn.tail.path.parent):
            if written <= stated.started or session_id == stated.id:
                break
            opening = opening_of(path)
            is_known = session_id == self._session.id
            if is_known or (
                opening.is_interactive and not (opening.teammate or session_id in taken)
            ):
                return stated._replace(id=session_id)
        return stated

    def _plan_watches(self, transcript: Path, team: Team | None, found: FoundList) -> None:
        folders = [transcript.parent, self._crew.folder]
        if not self._turn.written:
            folders.append(self._config / "projects")
        if not found.is_used or found.is_guess:
            own = ledger_ref(self._config, team.folder if team else self._session.id)
            folders += [own.path, found.ref.path]
        if (watched := set(map(str, folders))) != self._watched:
            self.folders, self._watched = tuple(folders), watched
