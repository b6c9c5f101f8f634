"""Names and prunes the small files that taskpanel keeps in its state folder."""

import os
import zlib
from pathlib import Path

from taskpanel.settings.loading import state_path
from taskpanel.system.files import entries, modified_at
from taskpanel.system.hashing import digest


def name_for(text: str) -> str:
    """Return a hash of `text` that can serve as a file name."""
    return digest(text, 10).hex()


def old_name_start(text: str) -> str:
    """Return the first half of the 16-digit name that earlier releases gave to `text`."""
    return f"{zlib.crc32(text.encode(errors='surrogatepass')):08x}"


def folder_for(purpose: str, key: str) -> Path:
    """Return the state folder for `purpose`, such as "edits", and the list with this key.

    It may not exist yet. A folder that an earlier release named is used if there is one.
    """
    parent = state_path(purpose)
    return next(parent.glob(old_name_start(key) + "?" * 8), parent / name_for(key))


def make_room(folder: Path, most: int) -> None:
    """Creates `folder` if it is missing, so that only this user can read it.

    It first deletes the oldest folders beside it, so that at most `most` remain, counting the new
    one.
    """
    if folder.is_dir():
        return
    # `hook` loads this module at each of the agent's steps, and never gets here.
    import shutil

    for each in (folder.parent.parent, folder.parent):
        each.mkdir(mode=0o700, parents=True, exist_ok=True)
    siblings = sorted((folder.parent / name for name in entries(folder.parent)), key=modified_at)
    for old in siblings[: 1 - most]:
        shutil.rmtree(old, ignore_errors=True)
    os.makedirs(folder, mode=0o700, exist_ok=True)
