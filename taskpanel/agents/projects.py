"""A folder's repository and branch, from git's own files."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from taskpanel.errors import Unreadable
from taskpanel.ledger.files import read_small


class Checkout(NamedTuple):
    project: Path
    """The repository's main folder, also for a worktree. Outside a repository, the folder."""
    top: Path
    """The top of this working tree."""
    head: str | None = None

    def branch(self) -> str | None:
        prefix, found, name = _first_line(self.head).partition("ref: refs/heads/")
        # A repository in the reftable format keeps a dummy here.
        return name if found and not prefix and name != ".invalid" else None


def checkout_of(cwd: Path) -> Checkout:
    home = os.path.expanduser("~")
    for folder in (cwd, *cwd.parents):
        # A home that is kept in git does not make one project of all that is in it.
        if folder != cwd and str(folder) == home:
            break
        git = os.path.join(folder, ".git")
        # A sandbox can leave an empty .git behind.
        if os.path.exists(head := os.path.join(git, "HEAD")):
            return Checkout(folder, folder, head)
        if (line := _first_line(git)).startswith("gitdir: "):
            own = os.path.normpath(os.path.join(folder, line.removeprefix("gitdir: ")))
            return Checkout(_main_folder(Path(own)) or folder, folder, os.path.join(own, "HEAD"))
    return Checkout(cwd, cwd)


def _main_folder(git: Path) -> Path | None:
    if git.parent.name != "worktrees":
        return None
    common = git.parent.parent
    return common.parent if common.name.startswith(".") else common


def _first_line(path: str | None) -> str:
    with suppress(FileNotFoundError, Unreadable, ValueError):
        if path:
            return os.fsdecode(read_small(path)[0]).partition("\n")[0].strip()
    return ""
