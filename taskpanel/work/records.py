"""Makes small records of work from events. Their rows hold no private text, and can be stored."""

import os
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from taskpanel.agents.events import (
    AgentEvent,
    CallEnded,
    CallStarted,
    CommandRan,
    FileEdited,
    PermissionAnswered,
    PermissionAsked,
    Prompted,
    PullRequestLinked,
    Said,
    TranscriptInfo,
    TurnEnded,
)
from taskpanel.agents.transcripts.turn import is_question
from taskpanel.text import without_colours

_MOST_COMMAND = 1000
_LAST_LINES = 6
_LAST_CHARACTERS = 1200
_MARKDOWN = (".md", ".markdown")
_COMMITTING = r"\bgit\b.*\b(?:commit|cherry-pick|revert)\b"
_COMMIT = r"(?m)^\[(?:detached HEAD|\S+)(?: \(root-commit\))? ([0-9a-f]{7,64})\] "
_PULL_REQUEST = r"(?m)^https://[\w.-]+/[\w.-]+/[\w.-]+/pull/\d+$"


class CheckText(NamedTuple):
    command: str
    last_lines: str


class Checked(NamedTuple):
    """A check ran. Its `id` is that of the command, with `#` and the check's place in it."""

    id: str
    at: float
    name: str
    key: str
    """A hash that is equal for two runs of the same check in the same folder."""
    result: str
    """`passed`, `failed` or `unclear`."""
    text: CheckText | None = None
    """Private: it is for the screen, and no part of a stored row."""


class Edited(NamedTuple):
    id: str
    at: float
    path: str
    added: int
    removed: int
    needs_check: bool
    """This is false for Markdown, and for a file outside the project."""


class Committed(NamedTuple):
    id: str
    at: float
    hash: str
    is_amend: bool = False


class Linked(NamedTuple):
    """The session opened a pull request."""

    id: str
    at: float
    url: str


class Paused(NamedTuple):
    """The agent ended its turn, or began to wait for the user."""

    id: str
    at: float


class Resumed(NamedTuple):
    """The agent went back to work. It is ignored unless it follows a `Paused` record."""

    id: str
    at: float


WorkRecord = Checked | Edited | Committed | Linked | Paused | Resumed

# These names are stored.
_KINDS: dict[str, type[WorkRecord]] = {
    "check": Checked,
    "edit": Edited,
    "commit": Committed,
    "link": Linked,
    "pause": Paused,
    "resume": Resumed,
}
_NAMES = {kind: name for name, kind in _KINDS.items()}


def to_row(record: WorkRecord) -> list[Any]:
    """Returns the record as a JSON list that begins with its kind, id and time."""
    return [_NAMES[type(record)], *(record[:-1] if isinstance(record, Checked) else record)]


def from_row(row: Sequence[Any]) -> WorkRecord:
    return _KINDS[row[0]](*row[1:])


class RecordMaker:
    """Turns one transcript's events into work records.

    Give it every event in order. It may start in the middle of the transcript.
    """

    def __init__(self, info: TranscriptInfo, own_checks: Sequence[str] = ()) -> None:
        self.info = info
        self._own_checks = own_checks
        # The agent may have been paused before the first event that we are given.
        self._is_between_turns = True
        self._requests: set[str] = set()
        self._edit_call_began = self._last_edit_began = 0.0

    def records(self, event: AgentEvent) -> Sequence[WorkRecord]:
        # An import calls this for every event, and `match` is slower.
        if isinstance(event, CallStarted):
            if event.action in ("edit", "write"):
                self._edit_call_began = event.at
        elif isinstance(event, CommandRan):
            return [*self._checks(event), *_commits(event), *_pull_requests(event)]
        elif isinstance(event, FileEdited):
            return [self._edit(event)]
        elif isinstance(event, PullRequestLinked):
            return [Linked(event.id, event.at, event.url)]
        return () if self.info.is_subagent else self._waits(event)

    def _checks(self, event: CommandRan) -> list[Checked]:
        # This is imported late, so that a start that meets no command does not pay for it.
        from taskpanel.work.checks import checks_in

        # A check that was running while a file was edited says nothing of that edit.
        is_outdated = event.started is not None and event.started < self._last_edit_began
        records = []
        for index, run in enumerate(checks_in(event, self._own_checks, str(self.info.cwd or ""))):
            proves_nothing = is_outdated or any(map(self._is_elsewhere, run.places))
            result = "unclear" if proves_nothing and run.result == "passed" else run.result
            key, text = _hash(run.identity), _check_text(event)
            records.append(Checked(f"{event.id}#{index}", event.at, run.name, key, result, text))
        return records

    def _is_elsewhere(self, folder: str) -> bool:
        """Whether the folder is neither in the project nor above it."""
        folder, roots = os.path.join(folder, ""), _prefixes(self.info.project, self.info.cwd)
        return bool(roots) and not any(folder.startswith(r) or r.startswith(folder) for r in roots)

    def _edit(self, event: FileEdited) -> Edited:
        path = os.path.normpath(event.path)
        roots = _prefixes(self.info.project, self.info.cwd)
        is_inside = not roots or path.startswith(roots)
        needs_check = is_inside and not path.lower().endswith(_MARKDOWN)
        if needs_check:
            self._last_edit_began = event.started or self._edit_call_began
        added, removed = event.diff.count("\n+"), event.diff.count("\n-")
        return Edited(event.id, event.at, event.path, added, removed, needs_check)

    def _waits(self, event: AgentEvent) -> Sequence[WorkRecord]:
        if isinstance(event, TurnEnded):
            self._is_between_turns = True
            return [Paused(event.id, event.at)]
        if _is_request(event):
            self._is_between_turns = False
            self._requests.add(event.id)
            return [Paused(event.id, event.at)]
        if not (self._is_between_turns or self._requests):
            return ()
        match event:
            case Prompted():
                self._is_between_turns = False
                self._requests.clear()
            case Said() | CallStarted():
                if self._is_between_turns:
                    self._requests.clear()
                self._is_between_turns = False
            case PermissionAnswered() | CallEnded():
                self._requests.discard(event.id)
        is_paused = self._is_between_turns or bool(self._requests)
        return () if is_paused else [Resumed(event.id, event.at)]


@lru_cache(maxsize=16)
def _prefixes(*folders: Path | None) -> tuple[str, ...]:
    """Returns each folder's path with a separator at its end, skipping None."""
    return tuple(os.path.join(folder, "") for folder in folders if folder)


def _check_text(ran: CommandRan) -> CheckText:
    lines = [line for line in ran.output[-_LAST_CHARACTERS:].splitlines() if line.strip()]
    return CheckText(ran.command[:_MOST_COMMAND], without_colours("\n".join(lines[-_LAST_LINES:])))


def _hash(identity: Sequence[str]) -> str:
    # Importing hashlib loads OpenSSL, which a session with no check can do without.
    from hashlib import sha256

    return sha256(ascii(identity).encode()).hexdigest()[:12]


def _is_request(event: AgentEvent) -> bool:
    if isinstance(event, CallStarted):
        return is_question(event)
    return isinstance(event, PermissionAsked)


def _commits(event: CommandRan) -> list[Committed]:
    if "git" not in event.command or not re.search(_COMMITTING, event.command):
        return []
    hashes = re.findall(_COMMIT, event.output)
    is_amend = len(hashes) == 1 and " --amend" in event.command
    return [Committed(f"{event.id}#{each}", event.at, each, is_amend) for each in hashes]


def _pull_requests(event: CommandRan) -> list[Linked]:
    urls = re.findall(_PULL_REQUEST, event.output) if "gh pr create" in event.command else []
    return [Linked(event.id, event.at, url) for url in urls[-1:]]
