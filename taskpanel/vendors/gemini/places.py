"""Where Gemini CLI keeps each project's chats and trackers."""

import os
from contextlib import suppress
from pathlib import Path

from taskpanel.errors import Unreadable
from taskpanel.system.files import entries, read_small
from taskpanel.system.records import field, folder_field, read_record
from taskpanel.tasks.source import ListRef

KIND = "gemini"
CHATS = "chats"
TRACKER = "tracker"
SHORT_ID = 8


def shelves(home: Path) -> list[Path]:
    """A shelf is the folder that holds all of one project's sessions."""
    return [home / "tmp" / name for name in entries(home / "tmp")]


def registered_shelves(home: Path) -> dict[str, Path]:
    """By the path of the folder that the agent ran in."""
    names = field(read_record(home / "projects.json"), "projects", dict[str, object]())
    return {
        folder: home / "tmp" / name
        for folder, name in names.items()
        if isinstance(name, str) and is_plain_name(name) and folder_field({"": folder}, "")
    }


def shelf_of(home: Path, cwd: Path) -> Path:
    if shelf := registered_shelves(home).get(os.path.normcase(cwd)):
        return shelf
    from hashlib import sha256

    return home / "tmp" / sha256(os.fsencode(cwd)).hexdigest()


def folder_of(shelf: Path) -> Path | None:
    """Where the agent ran. A shelf that is named by a hash does not tell."""
    with suppress(FileNotFoundError, Unreadable, UnicodeError):
        text = os.fsdecode(read_small(shelf / ".project_root")[0]).strip()
        return folder_field({"": text}, "")
    return None


def is_plain_name(name: str) -> bool:
    return name.isprintable() and name == os.path.basename(name) and bool(name.strip("."))


def chats_among(names: list[str]) -> list[str]:
    """A chat of the older format that was resumed goes on in a copy, which alone counts."""
    present = set(names)
    return [
        name
        for name in names
        if name.endswith(".jsonl") or (name.endswith(".json") and f"{name}l" not in present)
    ]


def chat_names(shelf: Path, start: str = "") -> list[str]:
    """Oldest first. With `start`, those whose session id may begin so."""
    short = start[:SHORT_ID].lower()
    names = sorted(chats_among(entries(shelf / CHATS)))
    return [n for n in names if n.rpartition(".")[0][-SHORT_ID:].lower().startswith(short)]


def list_ref(session: str, chat: Path, shelf: Path) -> ListRef:
    tracker = shelf / session / TRACKER
    return ListRef(session, tracker if entries(tracker) else chat, KIND)
