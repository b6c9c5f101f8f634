"""Finds Claude Code's transcripts, and reads a session's details from their start and end."""

import os
import re
from contextlib import suppress
from pathlib import Path

from taskpanel.errors import Unreadable
from taskpanel.ledger.format import folder_name
from taskpanel.system import json_lines
from taskpanel.system.files import entries, modified_at
from taskpanel.system.git import Checkout, checkout_of
from taskpanel.system.json_lines import MAX_LINE_BYTES, Position, Record, parse_line, read_chunk
from taskpanel.system.records import brief, field, folder_field

# The agent cuts a longer folder name here, and adds a hash.
LONGEST_NAME = 200
SUBAGENT_PREFIX = "agent-"
META = ".meta.json"

# In the first message, `cwd` comes after the text, which can hold a pasted picture.
_OPENING_BYTES = (2**13, 2**17, MAX_LINE_BYTES)
# The agent repeats a session's titles as it goes. We have seen gaps of half this size.
_ENDING_BYTES = 2**18


class Ending:
    """A session's details, read from the last records of its transcript."""

    def __init__(self, path: Path) -> None:
        self._data = b""
        with suppress(FileNotFoundError, Unreadable):
            self._data = read_chunk(path, Position(), _ENDING_BYTES).data
        self.name = name_in(self._last_with(b'"customTitle"'), "customTitle")
        self.title = brief(field(self._last_with(b'"aiTitle"'), "aiTitle", "")) or None
        self.branch = branch_in(self._last_with(b'"gitBranch"'))
        last = self._last_with(b"}").get("type")
        self.has_moved = last == "continued-in"
        """Whether the conversation continued in another session, as when sent to the background."""
        # As it exits, the agent writes a last record with the session's cost.
        self.has_exited = self.has_moved or last == "cost-state"

    def _last_with(self, marker: bytes) -> Record:
        if (found := self._data.rfind(marker)) < 0:
            return {}
        start = self._data.rfind(b"\n", 0, found) + 1
        return parse_line(self._data[start:].partition(b"\n")[0])


def dashed(text: str) -> str:
    """Converts a path to the name that Claude Code gives the project's transcript folder."""
    return folder_name(text).replace("_", "-")


def transcripts_folder(config: Path, cwd: Path) -> Path:
    """Returns the folder that holds the transcripts of sessions in `cwd`. It need not exist.

    The folder for a long path ends in a hash, so it can be found only after its first session.
    """
    name, projects = dashed(str(cwd)), config / "projects"
    if len(name) > LONGEST_NAME:
        name = name[:LONGEST_NAME]
        alike = [projects / each for each in entries(projects) if each.startswith(name)]
        for folder in alike:
            if any(cwd_of(path) == cwd for path in list(sessions_in(folder).values())[:3]):
                return folder
    return projects / name


def sessions_in(folder: Path) -> dict[str, str]:
    """Maps each session's id to its transcript's path, without old versions' subagent files."""
    prefix = os.path.join(folder, "")
    return {
        name.removesuffix(".jsonl"): prefix + name
        for name in entries(folder)
        if name.endswith(".jsonl") and not name.startswith(SUBAGENT_PREFIX)
    }


def newest_first(folder: Path) -> list[tuple[float, str, str]]:
    """Lists when each session in `folder` was last written, with its id and its transcript."""
    found = sessions_in(folder).items()
    return sorted(((modified_at(path), session, path) for session, path in found), reverse=True)


def subagent_folders(lead: Path) -> list[str]:
    """Lists the folders of a session's subagents, and of the agents of its workflows."""
    own = os.path.join(lead.with_suffix(""), "subagents")
    workflows = os.path.join(own, "workflows")
    if not os.path.isdir(workflows):
        return [own]
    return [own, workflows, *(os.path.join(workflows, run) for run in entries(workflows))]


def find_transcript(config: Path, session: str) -> Path | None:
    """Returns the path of a session's transcript, or None.

    It searches every project, since a folder's name can be normalised and a worktree moves it.
    """
    projects = os.path.join(config, "projects")
    paths = (f"{projects}{os.sep}{folder}{os.sep}{session}.jsonl" for folder in entries(projects))
    return next(map(Path, filter(os.path.exists, paths)), None)


def checkout_at(cwd: Path) -> Checkout:
    """Returns the checkout that holds `cwd`.

    A worktree that Claude Code made counts as part of its project, even after it is removed.
    """
    checkout = checkout_of(cwd)
    above, inside, _ = str(cwd).partition(os.path.join(os.sep, ".claude", "worktrees", ""))
    if inside and not checkout.head:
        return checkout._replace(project=Path(above))
    return checkout


def first_message(path: Path) -> Record:
    """Returns the first record with a `cwd`, or `{}`. Raises FileNotFoundError or Unreadable."""
    for count in _OPENING_BYTES:
        data = json_lines.first_bytes(path, count)
        for line in data.split(b"\n"):
            record = parse_line(line) if b'"cwd"' in line else {}
            if "cwd" in record:
                return record
        if len(data) < count:
            break
    return {}


def opening_of(path: Path | str) -> Record:
    """Returns the first message, or an empty record if the file cannot be read."""
    with suppress(FileNotFoundError, Unreadable):
        return first_message(Path(path))
    return {}


def cwd_of(path: Path | str) -> Path | None:
    return folder_field(opening_of(path), "cwd")


def id_field(record: Record, key: str) -> str:
    """Returns the id under `key`, made safe for use as a file's name."""
    return folder_name(field(record, key, ""))[:LONGEST_NAME]


def name_in(record: Record, key: str) -> str | None:
    """Returns a session's name, unless `/branch` made it from the first prompt."""
    name = field(record, key, "")
    return None if re.search(r" \(Branch(?: \d+)?\)$", name) else brief(name) or None


def branch_in(record: Record) -> str | None:
    branch = field(record, "gitBranch", "")
    return branch if branch not in ("", "HEAD") else None


def is_attended(record: Record) -> bool:
    """Whether a person began the session, and not `claude -p` or a program that uses the SDK."""
    return not field(record, "entrypoint", "").startswith("sdk-")
