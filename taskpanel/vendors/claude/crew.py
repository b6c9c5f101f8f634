"""Those who work for an agent: its subagents and teammates, each with a transcript of its own."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from taskpanel.system.files import entries, modified_at
from taskpanel.system.records import brief, field, read_record
from taskpanel.vendors.claude.sessions import Session
from taskpanel.vendors.claude.teams import Team
from taskpanel.vendors.claude.transcripts import newest_first, opening_of
from taskpanel.vendors.claude.turn import Turn

_META = ".meta.json"


class Worker(NamedTuple):
    id: str
    job: str
    started: float
    turn: Turn
    teammate: str = ""
    """Its name on the roster, if it is no mere subagent."""
    reports_end: bool = True


class Crew:
    def __init__(self, transcript: Path) -> None:
        self.folder = transcript.with_suffix("") / "subagents"
        self._beside = transcript.parent
        self._subagents: dict[str, Worker] = {}
        self._in_panes: dict[str, Worker] = {}
        self._settled: set[str] = set()

    @property
    def workers(self) -> list[Worker]:
        return [*self._subagents.values(), *self._in_panes.values()]

    def read(self, session: Session, team: Team | None, changed: Collection[str]) -> None:
        """One that has ended is looked at again only if `changed` names it."""
        stems = {name.removesuffix(_META) for name in entries(self.folder) if name.endswith(_META)}
        if self._settled:
            self._settled -= {os.path.basename(path).partition(".")[0] for path in changed}
        known, self._subagents = self._subagents, {}
        for stem in sorted(stems - self._settled):
            if worker := self._subagent(stem, session, known.get(stem)):
                self._subagents[stem] = worker
            else:
                self._settled.add(stem)
        self._find_panes(session, team)
        for worker in self.workers:
            worker.turn.read()

    def _subagent(self, stem: str, session: Session, known: Worker | None) -> Worker | None:
        path, meta_path = self.folder / f"{stem}.jsonl", self.folder / f"{stem}{_META}"
        # Those of a killed process are never marked as ended.
        if not known and max(modified_at(path), modified_at(meta_path)) < session.started:
            return None
        meta = read_record(meta_path)
        if not meta or meta.get("finished") or meta.get("stoppedByUser"):
            return None
        return known or Worker(
            stem.removeprefix("agent-"),
            brief(field(meta, "description", "") or field(meta, "agentType", "")),
            opening_of(path).at or modified_at(meta_path),
            Turn(path, session.cwd, is_subagent=True),
            field(meta, "name", "") if "teamName" in meta else "",
            "requestShape" in meta,
        )

    def _find_panes(self, session: Session, team: Team | None) -> None:
        """A teammate in a tmux pane has no sessions file, and a top-level transcript."""
        names = {entry.name for entry in team.roster if entry.has_own_pane} if team else set()
        self._in_panes = {name: each for name, each in self._in_panes.items() if name in names}
        if not team or names <= self._in_panes.keys():
            return
        for written, session_id, path in newest_first(self._beside):
            if written < session.started:
                break
            opening = opening_of(path)
            if (name := opening.teammate) in names and opening.team in (team.name, team.folder):
                turn = Turn(Path(path), opening.cwd or session.cwd)
                self._in_panes.setdefault(name, Worker(session_id, name, written, turn, name))
