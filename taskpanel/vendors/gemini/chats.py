"""Finds Gemini CLI's chats, and reads the files around them.

Each project has a folder `tmp/NAME`. It holds `chats/session-*.jsonl`, a folder `chats/SESSION`
for each session's subagents, and `SESSION/tracker`.
"""

import json
import os
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from taskpanel.agents.events import Transcript, TranscriptInfo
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
# Hooks run between `/clear` and the session that it begins.
_CLEAR_SECONDS = 10.0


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


def is_single_object(chat: Path) -> bool:
    """Whether the chat has the older format: one JSON object, rewritten at each change."""
    return chat.suffix == ".json"


def lead_chats(project: Path, session: str) -> list[Path]:
    """Lists the session's own chats, found by its short id in their names, the oldest first."""
    endings = f"{session[:SHORT_ID]}.json", f"{session[:SHORT_ID]}.jsonl"
    return [project / CHATS / n for n in sorted(entries(project / CHATS)) if n.endswith(endings)]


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
    cwd = None
    with suppress(FileNotFoundError, Unreadable, UnicodeError):
        root = os.fsdecode(read_small(project / ".project_root")[0]).strip()
        cwd = folder_field({"root": root}, "root")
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
    """Parses a JSON file. Raises FileNotFoundError or Unreadable."""
    # Gemini rewrites it in place, so we may catch it in the middle of a write.
    for pause in (0, _REWRITE_SECONDS):
        time.sleep(pause)
        with suppress(ValueError, RecursionError):
            return json.loads(read_small(path, MAX_WHOLE_FILE_BYTES)[0])
    raise Unreadable("invalid JSON")


def _is_file_name(name: str) -> bool:
    return name.isprintable() and name == os.path.basename(name) and bool(name.strip("."))


class TypedLog(NamedTuple):
    """What `logs.json` tells. It has what users typed at the prompt, and nothing of `gemini -p`."""

    sessions: set[str]
    last_prompts: dict[str, float]
    """When a prompt was last typed in each session, by its short id."""
    clears: list[float]

    def has(self, info: TranscriptInfo) -> bool:
        """Whether a user typed in this session."""
        # After `/clear`, the log goes on under the first session's id, so only the time tells.
        follows_clear = any(0 <= info.started - at < _CLEAR_SECONDS for at in self.clears)
        return follows_clear or info.session in self.sessions


def typed_log(chat: Path) -> TypedLog | None:
    """Returns the log of the chat's project, or None if it cannot be read."""
    with suppress(FileNotFoundError, Unreadable):
        if file := file_transcript("", project_of(chat) / "logs.json"):
            return _read_log(file)
    return None


@lru_cache(maxsize=32)
def _read_log(file: Transcript) -> TypedLog:
    log = TypedLog(set(), {}, [])
    for entry in records_in({"entries": read_whole(file.path)}, "entries"):
        session, text = field(entry, "sessionId", ""), field(entry, "message", "")
        log.sessions.add(session)
        if text.startswith(("/clear", "/new")):
            log.clears.append(iso_field(entry, "timestamp") or 0.0)
        elif not text.startswith("/"):
            log.last_prompts[session[:SHORT_ID]] = iso_field(entry, "timestamp") or 0.0
    return log
