"""Small notes of our own, kept beside history and never in a ledger."""

import os
import shutil
import zlib
from pathlib import Path

from taskpanel.system.files import entries, modified_at


def name_for(text: str) -> str:
    """A file name that stands for `text`."""
    # hashlib would load OpenSSL at each of the agent's steps.
    data = text.encode(errors="surrogatepass")
    return f"{zlib.crc32(data):08x}{zlib.crc32(data[::-1]):08x}"


def make_room(folder: Path, most: int) -> None:
    """Make `folder`, for this user alone, and remove its oldest siblings beyond `most` in all."""
    if folder.is_dir():
        return
    for each in (folder.parent.parent, folder.parent):
        each.mkdir(mode=0o700, parents=True, exist_ok=True)
    siblings = sorted((folder.parent / name for name in entries(folder.parent)), key=modified_at)
    for old in siblings[: 1 - most]:
        shutil.rmtree(old, ignore_errors=True)
    os.makedirs(folder, mode=0o700, exist_ok=True)
