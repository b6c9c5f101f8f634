"""Reads a folder's repository and branch from git's files, and asks git for commit subjects."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from taskpanel.errors import Unreadable
from taskpanel.system.files import entries, modified_at, read_small

_CHECKOUT = rb"> (\d{1,15}) [+-]\d{4}\tcheckout: moving from (\S+) to "
_COMMIT = rb"[0-9a-f]{40,}"
_GIT_SECONDS = 5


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
    for folder in chain([cwd], cwd.parents):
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


def branch_at(project: Path, at: float) -> str | None:
    """Returns the branch that `project` was on at that time, or None unless git's files prove it.

    With worktrees the agent may have been in any of them, so the answer is None.
    """
    checkout = checkout_of(project)
    if not checkout.head or entries(Path(checkout.head).with_name("worktrees")):
        return None
    if modified_at(checkout.head) <= at:
        return checkout.branch()
    with suppress(FileNotFoundError, Unreadable):
        log = read_small(Path(checkout.head).with_name("logs") / "HEAD")[0]
        for moment, left in re.findall(_CHECKOUT, log):
            if int(moment) > at:
                return None if re.fullmatch(_COMMIT, left) else os.fsdecode(left)
    return None


def commit_subjects(project: Path, hashes: Sequence[str]) -> dict[str, str]:
    """Returns each commit's subject by its hash, if git still has it. Blocks for up to 5 s."""
    # A report may name many projects that are gone, and starting git takes milliseconds.
    if not os.path.isdir(project):
        return {}
    # The store imports this module, and need not load what only a report uses.
    import subprocess

    wanted = [each for each in hashes if re.fullmatch("[0-9a-f]{7,64}", each)]
    options = "--no-walk", "--ignore-missing", "--no-show-signature", "--format=%H %s", "--stdin"
    try:
        output = subprocess.run(
            ["git", "-C", project, "log", *options],
            input="\n".join(wanted),
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_GIT_SECONDS,
            check=False,
        ).stdout
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return {}
    found = [line.partition(" ") for line in output.split("\n")]
    return {each: text for each in wanted for full, _, text in found if full.startswith(each)}
