"""Finds Gemini CLI's chats, and reads the files around them.

Each project has a folder `tmp/NAME`. It holds `chats/session-*.jsonl`, a folder `chats/SESSION`
for each session's subagents, and `SESSION/tracker`.
"""

import json
import os
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from taskpanel.agents.events import TranscriptInfo
from taskpanel.agents.transcripts.vendor import file_transcript
from taskpanel.errors import Unreadable
from taskpanel.system.files import entries, read_small
from taskpanel.system.git import checkout_of
from taskpanel.system.json_lines import first_bytes, parse_beginning, parse_line
from taskpanel.system.records import field, folder_field, iso_field, read_record, records_in
from taskpanel.tasks.source import ListRef
from taskpanel.vendors.gemini import KIND

CHATS = "chats"
TRACKER = "tracker"
UNKNOWN_FORMAT = "not in a format that this version knows"
MAX_WHOLE_FILE_BYTES = 64 * 2**20

SHORT_ID = 8
_HEADER_BYTES = 4096
_REWRITE_SECONDS = 0.05


def project_folder(home: Path, cwd: Path) -> Path:
    """Returns the folder that holds the sessions of `cwd`. Early versions name it by a hash."""
    names = read_record(home / "projects.json").get("projects")
    if _is_file_name(name := field(names, os.path.normcase(cwd), "")):
        return home / "tmp" / name
    from hashlib import sha256

    return home / "tmp" / sha256(os.fsencode(cwd)).hexdigest()


def project_of(chat: Path) -> Path:
    """Returns the folder `tmp/NAME` that holds this chat, also for a subagent's chat."""
    return chat.parents[1 if chat.parent.name == CHATS else 2]


def chat_names(names: Collection[str]) -> list[str]:
    """Returns the file names that are chats.

    A resumed `.json` chat is left out in favour of its `.jsonl` copy.
    """
    present = set(names)
    return [
        name
        for name in names
        if name.endswith(".jsonl") or (name.endswith(".json") and f"{name}l" not in present)
    ]


def is_single_object(chat: Path) -> bool:
    """Whether the chat has the older format: one JSON object, rewritten at each change."""
    return chat.suffix == ".json"


def lead_chats(project: Path, session: str) -> list[Path]:
    """Lists the session's own chats, found by its short id in their names, the oldest first."""
    names = sorted(chat_names(entries(project / CHATS)))
    short = session[:SHORT_ID]
    return [project / CHATS / name for name in names if name.rpartition(".")[0].endswith(short)]


def list_ref(session: str, chat: Path) -> ListRef:
    """Returns a session's list: its tracker folder if that has tasks, or else its chat's plan."""
    tracker = project_of(chat) / session / TRACKER
    return ListRef(session, tracker if entries(tracker) else chat, KIND)


def read_info(chat: Path) -> TranscriptInfo:
    """Reads which session and project a chat belongs to.

    Raises Unreadable, or FileNotFoundError if the chat is missing or still empty.
    """
    if not (head := first_bytes(chat, _HEADER_BYTES).removeprefix(b"\xef\xbb\xbf")):
        raise FileNotFoundError(chat)
    header = parse_line(head.partition(b"\n")[0]) or parse_beginning(head)
    if not _is_file_name(session := field(header, "sessionId", "")):
        raise Unreadable(UNKNOWN_FORMAT)
    project, lead = project_of(chat), chat
    if is_nested := chat.parent.name != CHATS:
        session = chat.parent.name
        lead = max(lead_chats(project, session), default=chat)
    cwd = _working_folder(project)
    return TranscriptInfo(
        KIND,
        session,
        list_ref(session, lead),
        project=cwd and checkout_of(cwd).project,
        is_subagent=is_nested or header.get("kind") == "subagent",
        cwd=cwd,
        started=iso_field(header, "startTime") or 0.0,
    )


def read_whole(path: Path) -> Any:
    """Parses a JSON file, and tries once more if it is invalid, as Gemini rewrites it in place.

    Raises FileNotFoundError or Unreadable.
    """
    with suppress(ValueError, RecursionError):
        return json.loads(read_small(path, MAX_WHOLE_FILE_BYTES)[0])
    # We may have caught it in the middle of a write.
    time.sleep(_REWRITE_SECONDS)
    with suppress(ValueError, RecursionError):
        return json.loads(read_small(path, MAX_WHOLE_FILE_BYTES)[0])
    raise Unreadable("invalid JSON")


def _working_folder(project: Path) -> Path | None:
    with suppress(FileNotFoundError, Unreadable, UnicodeError):
        text = os.fsdecode(read_small(project / ".project_root")[0]).strip()
        return folder_field({"root": text}, "root")
    return None


def _is_file_name(name: str) -> bool:
    return name.isprintable() and name == os.path.basename(name) and bool(name.strip("."))


class TypedLog:
    """Reads `logs.json`, which has what users typed at the prompt, and nothing of `gemini -p`."""

    # Hooks run between `/clear` and the session that it begins.
    _CLEAR_SECONDS = 10.0

    def __init__(self, project: Path) -> None:
        self._path = project / "logs.json"
        self._stamp = ""
        self._sessions: set[str] = set()
        self._clears: list[float] = []
        self._prompts: dict[str, float] = {}

    def last_prompt(self, short_id: str) -> float:
        """Returns when a prompt was last typed in the session, or 0 if the log does not tell."""
        with suppress(FileNotFoundError, Unreadable):
            self._refresh()
        return self._prompts.get(short_id, 0.0)

    def has(self, info: TranscriptInfo) -> bool | None:
        """Whether a user typed in this session, or None if the log cannot be read."""
        if info.session in self._sessions:
            return True
        try:
            self._refresh()
        except (FileNotFoundError, Unreadable):
            return None
        # After `/clear`, the log goes on under the first session's id, so only the time tells.
        follows_clear = any(0 <= info.started - at < self._CLEAR_SECONDS for at in self._clears)
        return follows_clear or info.session in self._sessions

    def _refresh(self) -> None:
        listed = file_transcript("", self._path)
        if listed is None:
            raise FileNotFoundError(self._path)
        if listed.stamp != self._stamp:
            typed = records_in({"entries": read_whole(self._path)}, "entries")
            self._stamp = listed.stamp
            self._sessions = {field(each, "sessionId", "") for each in typed}
            self._prompts = {
                field(each, "sessionId", "")[:SHORT_ID]: iso_field(each, "timestamp") or 0.0
                for each in typed
                if not field(each, "message", "").startswith("/")
            }
            self._clears = [
                iso_field(each, "timestamp") or 0.0
                for each in typed
                if field(each, "message", "").startswith(("/clear", "/new"))
            ]
