"""Tells a session that a user began from one of `gemini -p`, by the log of what was typed."""

import os
import re
from pathlib import Path

from taskpanel.errors import Unreadable
from taskpanel.system.files import MAX_FILE_BYTES, read_with
from taskpanel.system.records import iso_field
from taskpanel.vendors.gemini.chat import Header

_CLEARING = re.compile(rb'"/(?:clear|new)\b[^"]*",\s*"timestamp": ?"([\w:.+-]+)"')
# Hooks run between the command and the session that it begins.
_CLEARING_SECONDS = 10.0


def was_typed_in(shelf: Path, header: Header) -> bool | None:
    """After `/clear`, the log goes on under the first session's id, so its time must tell."""
    try:
        log = read_with(_end, shelf / "logs.json")
    except (FileNotFoundError, Unreadable):
        return None
    times = (iso_field({"at": text.decode()}, "at") or 0.0 for text in _CLEARING.findall(log))
    follows_clearing = any(0 <= header.started - at < _CLEARING_SECONDS for at in times)
    return follows_clearing or header.session.encode() in log


def _end(descriptor: int, status: os.stat_result) -> bytes:
    os.lseek(descriptor, max(status.st_size - MAX_FILE_BYTES, 0), os.SEEK_SET)
    return os.read(descriptor, MAX_FILE_BYTES)
