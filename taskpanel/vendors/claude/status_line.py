"""What the agent sends to the command of its status line."""

from typing import TextIO

from taskpanel.errors import Refused, Unreadable
from taskpanel.system.files import MAX_FILE_BYTES
from taskpanel.system.records import field, parse_json


def session_in(stream: TextIO) -> str:
    try:
        given = parse_json(stream.read(MAX_FILE_BYTES).encode(errors="replace"))
    except (Unreadable, ValueError):
        given = None
    if session := field(given, "session_id", ""):
        return session
    raise Refused("--status-line needs JSON with a session_id on stdin, of at most 1 MiB")
