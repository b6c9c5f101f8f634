"""Where transcripts are, and what their two ends say of the session."""

import json
import os
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from taskpanel.agents.logs import LogTail, Unseen, first_bytes
from taskpanel.errors import Unreadable
from taskpanel.ledger.names import folder_name
from taskpanel.system.files import entries, modified_at
from taskpanel.system.git import Checkout, checkout_of
from taskpanel.system.records import field, folder_field, iso_field

# A longer folder name is cut here, and given a hash.
LONGEST_NAME = 200

_OPENING_FIELD = re.compile(
    rb'"(cwd|entrypoint|timestamp|teamName|agentName)": ?("(?:[^"\\\n]|\\.)*")'
)
_ENDING_BYTES = 2**18


class Opening(NamedTuple):
    cwd: Path | None = None
    at: float | None = None
    is_interactive: bool = True
    team: str = ""
    teammate: str = ""


class Ending(NamedTuple):
    title: str | None = None
    branch: str | None = None
    has_exited: bool = False


def dashed(text: str) -> str:
    return folder_name(text).replace("_", "-")


def transcripts_folder(config: Path, cwd: Path) -> Path:
    """For a long path with no transcript yet, a folder that will never exist."""
    name, projects = dashed(str(cwd)), config / "projects"
    if len(name) > LONGEST_NAME:
        name = name[:LONGEST_NAME]
        alike = [projects / each for each in entries(projects) if each.startswith(name)]
        for folder in alike:
            if any(opening_of(path).cwd == cwd for path in list(sessions_in(folder).values())[:3]):
                return folder
    return projects / name


def sessions_in(folder: Path) -> dict[str, str]:
    """Each session's transcript. Older agents keep subagents' in the same folder."""
    prefix = os.path.join(folder, "")
    return {
        name[:-6]: prefix + name
        for name in entries(folder)
        if name.endswith(".jsonl") and not name.startswith("agent-")
    }


def newest_first(folder: Path) -> list[tuple[float, str, str]]:
    """When each session in `folder` was last written, its id and its transcript."""
    found = sessions_in(folder).items()
    return sorted(((modified_at(path), session, path) for session, path in found), reverse=True)


def find_transcript(config: Path, session: str) -> Path | None:
    """Wherever it is: a folder's name can be normalised, and a worktree moves the file."""
    projects = os.path.join(config, "projects")
    paths = (f"{projects}{os.sep}{folder}{os.sep}{session}.jsonl" for folder in entries(projects))
    return next(map(Path, filter(os.path.exists, paths)), None)


def checkout_at(cwd: Path) -> Checkout:
    """Its own worktrees belong to their project even once they are removed."""
    checkout = checkout_of(cwd)
    above, inside, _ = str(cwd).partition(os.path.join(os.sep, ".claude", "worktrees", ""))
    if inside and not checkout.head:
        return checkout._replace(project=Path(above))
    return checkout


def opening_of(path: Path | str) -> Opening:
    found: dict[str, object] = {}
    with suppress(FileNotFoundError, Unreadable, ValueError):
        start = first_bytes(Path(path))
        # The first message has them all, and is the first line with a folder.
        end = start.find(b"\n", max(start.find(b'"cwd"'), 0))
        for key, value in _OPENING_FIELD.findall(start if end < 0 else start[:end]):
            found[key.decode()] = json.loads(value)
    return Opening(
        folder_field(found, "cwd"),
        iso_field(found, "timestamp"),
        found.get("entrypoint") != "sdk-cli",
        field(found, "teamName", ""),
        field(found, "agentName", ""),
    )


def branch_in(record: object) -> str | None:
    branch = field(record, "gitBranch", "")
    return branch if branch not in ("", "HEAD") else None


def ending_of(path: Path) -> Ending:
    def last(unseen: Unseen, marker: bytes) -> dict[str, object]:
        lines = islice(unseen.newest_first(marker, _ENDING_BYTES), 1)
        return next((line.record() for line in lines), {})

    def take(unseen: Unseen) -> Ending:
        # The agent's last act is to note what the session cost.
        has_exited = last(unseen, b"").get("type") == "cost-state"
        branch = branch_in(last(unseen, b'"gitBranch"'))
        title = field(last(unseen, b'"customTitle"'), "customTitle", "") or None
        return Ending(title, branch, has_exited)

    with suppress(FileNotFoundError, Unreadable):
        return LogTail(path).read(take)
    return Ending()
