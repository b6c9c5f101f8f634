"""Reads a git repository: its place and branch from its files, and the rest by running git.

Our git only reads, and always starts in `run_git`. The functions that use it block, take the top
of a working tree, give absolute paths, and return None where git cannot tell.
"""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from taskpanel.errors import Unreadable
from taskpanel.system.files import modified_at, read_small

_CHECKOUT = rb"> (\d{1,15}) [+-]\d{4}\tcheckout: moving from (\S+) to "
_COMMIT = rb"[0-9a-f]{40,}"
_WORKTREE = rb'(?m)^\s*worktree = "?(.+?)"?\r?$'
_GIT_SECONDS = 5
_LONGEST_REFLOG = 2000
_COMMAND_LINE_LENGTH = 24_000 if os.name == "nt" else 200_000

# An agent can write the repository's config from inside its sandbox, and our git runs outside it.
_SAFE_CONFIG = (
    "core.fsmonitor=",
    f"core.hooksPath={os.devnull}",
    "log.showSignature=false",
    # With either of these, writing a temporary index would also write in the repository.
    "core.splitIndex=false",
    "index.sparse=false",
    # A larger file is only named, as a binary one is.
    "core.bigFileThreshold=4m",
    "core.quotePath=true",
    "i18n.logOutputEncoding=UTF-8",
)
_SAFE_ENVIRONMENT = {
    "GIT_OPTIONAL_LOCKS": "0",
    # A partial clone fetches the objects that it lacks. Only a recent git knows the first of these.
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "",
}
# Git looks for changes in a submodule by running there, under the submodule's own config.
_NOT_IN_SUBMODULES = "--ignore-submodules=dirty"
_SAFE_OPTIONS = {
    "status": (_NOT_IN_SUBMODULES,),
    "diff-index": (_NOT_IN_SUBMODULES, "--no-ext-diff", "--no-textconv"),
    "log": ("--no-ext-diff", "--no-textconv", "--no-color"),
}
_LITERAL = {"GIT_LITERAL_PATHSPECS": "1"}
_READS_WORKING_FILES = ("status", "diff-index", "update-index")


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

    def pushed_at(self) -> float:
        """Returns when a remote branch last moved, from the times of git's files."""
        own = os.path.dirname(self.head or "")
        common = Path(own, _first_line(os.path.join(own, "commondir")))
        folders = [Path(folder) for folder, _, _ in os.walk(common / "refs" / "remotes")]
        return max(map(modified_at, [*folders, common / "packed-refs", common / "reftable"]))


class HeadMove(NamedTuple):
    """An entry of HEAD's reflog."""

    at: int
    """When HEAD moved, in whole seconds since the epoch."""
    before: str
    """The commit that HEAD left, or "" if there was none yet."""
    after: str
    message: str

    @property
    def is_commit(self) -> bool:
        """Whether the move made a new commit, and not only a merge of other commits."""
        return bool(re.match(r"(commit( \((initial|amend)\))?|cherry-pick|revert):", self.message))


class Commit(NamedTuple):
    hash: str
    at: int
    origin: str
    """The author time and the subject, which identify the commit even after a rebase."""
    files: set[str]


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
    # A submodule's repository is inside its parent's, and its config says where its files are.
    with suppress(FileNotFoundError, Unreadable, ValueError):
        if found := re.search(_WORKTREE, read_small(common / "config")[0]):
            return Path(os.path.normpath(common / os.fsdecode(found[1])))
    return common.parent if common.name.startswith(".") else common


def _first_line(path: str | None) -> str:
    with suppress(FileNotFoundError, Unreadable, ValueError):
        if path:
            return os.fsdecode(read_small(path)[0]).partition("\n")[0].strip()
    return ""


def branch_at(cwd: Path, at: float) -> str | None:
    """Returns the branch that `cwd` was on at that time, or None unless git's files prove it."""
    checkout = checkout_of(cwd)
    # A folder that is gone may have been a worktree inside this checkout.
    if not checkout.head or not os.path.isdir(cwd):
        return None
    if modified_at(checkout.head) <= at:
        return checkout.branch()
    with suppress(FileNotFoundError, Unreadable):
        log = read_small(Path(checkout.head).with_name("logs") / "HEAD")[0]
        for moment, left in re.findall(_CHECKOUT, log):
            if int(moment) > at:
                return None if re.fullmatch(_COMMIT, left) else os.fsdecode(left)
    return None


def run_git(
    top: Path, command: str, *arguments: str, stdin: str = "", env: Mapping[str, str] | None = None
) -> str | None:
    """Returns what a git command prints, or None if it fails or takes over 5 seconds.

    Git runs no program that a config names, takes no lock and opens no connection. Its output is
    a pipe, so it starts no pager. Never ask for `diff`, which always rewrites the index.
    """
    settings = list(_SAFE_CONFIG)
    if command in _READS_WORKING_FILES:
        # No option turns off all filters, so each is emptied by its name.
        names = run_git(top, "config", "--list", "--name-only", "-z")
        filters = dict.fromkeys(re.findall(r"(?:^|\0)(filter\.[^\0]*)\.", names or ""))
        # `-c` cannot set a name that holds an equals sign.
        if names is None or any("=" in each for each in filters):
            return None
        settings += [f"{f}.{key}=" for f in filters for key in ("clean", "process", "required")]
    # A report may name many projects that are gone, and starting git takes milliseconds.
    if not os.path.isdir(top):
        return None
    # `status` and `hook` import this module, and never run git.
    import subprocess

    # GIT_DIR and the like, as set for a hook, would lead git to another repository.
    inherited = {k: v for k, v in os.environ.items() if not re.match("GIT_(?!CONFIG_)", k)}
    inherited["GIT_CEILING_DIRECTORIES"] = os.path.dirname(top)
    options = [word for each in settings for word in ("-c", each)]
    try:
        done = subprocess.run(
            ["git", "-C", top, *options, command, *_SAFE_OPTIONS.get(command, ()), *arguments],
            input=stdin.encode(errors="surrogateescape"),
            capture_output=True,
            env={**inherited, **_SAFE_ENVIRONMENT, **(env or {})},
            timeout=_GIT_SECONDS,
            check=False,
        )
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return None
    # A status of 1 with no complaint is an answer, such as "no such commit" or "none is ignored".
    is_answer = done.returncode == 0 or (done.returncode == 1 and not done.stderr)
    return done.stdout.decode(errors="surrogateescape") if is_answer else None


def _paths(top: Path, names: Iterable[str]) -> set[str]:
    return {os.path.normpath(os.path.join(top, name)) for name in names if name}


def head(top: Path) -> str | None:
    """Returns the commit that is checked out, or "" before the first commit."""
    output = run_git(top, "rev-parse", "--verify", "--quiet", "HEAD")
    return output and output.strip()


def uncommitted(top: Path, among: Iterable[str] | None = None) -> set[str] | None:
    """Returns the files that are changed, staged or untracked. Ignored files are left out."""
    options = "--porcelain", "-z", "--untracked-files=all", "--no-renames", "--"
    found: set[str] = set()
    for names in [[]] if among is None else _in_groups(top, among):
        if (output := run_git(top, "status", *options, *names, env=_LITERAL)) is None:
            return None
        found |= _paths(top, (each[3:] for each in output.split("\0")))
    return found


def committed_since(top: Path, commit: str) -> set[str] | None:
    """Returns the files in which HEAD differs from a commit, or from "", which is none at all."""
    before = _tree_of(top, commit)
    output = run_git(top, "diff-tree", "-r", "--name-only", "-z", before, "HEAD", "--")
    return None if output is None else _paths(top, output.split("\0"))


def patch_since(top: Path, commit: str, paths: Iterable[str]) -> str | None:
    """Returns the patch from a commit to these files as they are now, with moves found."""
    return _diff_since(top, commit, paths, "--patch")


def line_counts(top: Path, commit: str, paths: Iterable[str]) -> dict[str, tuple[int, int]] | None:
    """Returns the lines added and removed since a commit, for those of these files that differ."""
    if (output := _diff_since(top, commit, paths, "--numstat", "-z")) is None:
        return None
    # A binary file has dashes for counts, and a moved file has its old name before the new.
    rows = re.findall(r"-?(\d*)\t-?(\d*)\t(?:\0[^\0]+\0)?([^\0]+)\0", output)
    return {os.path.normpath(top / n): (int(plus or 0), int(minus or 0)) for plus, minus, n in rows}


def _diff_since(top: Path, commit: str, paths: Iterable[str], *options: str) -> str | None:
    """Runs `diff-index` on these files, untracked ones included, and on no others.

    Git compares only the files that an index names, so it gets a temporary index of our own.
    """
    from tempfile import TemporaryDirectory

    tree, outputs = _tree_of(top, commit), []
    with TemporaryDirectory() as folder:
        for number, names in enumerate(_in_groups(top, paths)):
            env = dict(_LITERAL)
            listing = "ls-files", "--stage", "--others", "--exclude-standard", "-z", "--", *names
            if (listed := run_git(top, *listing, env=env)) is None:
                return None
            # An entry with no size or time is always read from its file, so any hash will do.
            rows = re.findall(r"(?:(\d{6}) \w+ \d\t)?([^\0]+)\0", listed)
            index = "".join(f"{mode or 100644} {tree}\t{name}\0" for mode, name in rows)
            env["GIT_INDEX_FILE"] = os.path.join(folder, str(number))
            if run_git(top, "update-index", "-z", "--index-info", stdin=index, env=env) is None:
                return None
            outputs.append(run_git(top, "diff-index", "-M", *options, tree, "--", *names, env=env))
    return None if None in outputs else "".join(filter(None, outputs))


def _in_groups(top: Path, paths: Iterable[str]) -> list[list[str]]:
    """Returns the names of the paths under `top`, in groups that each fit on a command line."""
    prefix, room = os.path.join(top, ""), 0
    groups: list[list[str]] = []
    for path in sorted(each for each in map(os.path.normpath, paths) if each.startswith(prefix)):
        if (room := room - len(path)) < 0:
            groups.append([])
            room = _COMMAND_LINE_LENGTH
        groups[-1].append(path.removeprefix(prefix).replace(os.sep, "/"))
    return groups


def _tree_of(top: Path, commit: str) -> str:
    """Returns the commit, or for "" the empty tree, whose name depends on the repository's hash."""
    return commit or (run_git(top, "hash-object", "-t", "tree", "--stdin") or "").strip()


def ignored(top: Path, paths: Iterable[str]) -> set[str] | None:
    """Returns those of `paths` that git ignores. They must all lie in this working tree."""
    output = run_git(top, "check-ignore", "--stdin", "-z", stdin="\0".join(paths))
    return None if output is None else _paths(top, output.split("\0"))


def reflog(top: Path) -> list[HeadMove] | None:
    """Returns the latest moves of HEAD, the oldest first."""
    fields = "--date=unix", "--format=%gd%x00%H%x00%P%x00%gs"
    output = run_git(top, "log", "--walk-reflogs", f"-{_LONGEST_REFLOG}", *fields, "HEAD", "--")
    if output is None:
        return [] if head(top) == "" else None
    moves: list[HeadMove] = []
    entry = r"@\{(\d+)\}\0(\w+)\0(\w*).*\0(.*)"
    for at, after, parent, message in reversed(re.findall(entry, output)):
        move = HeadMove(int(at), moves[-1].after if moves else after, after, message)
        # Git does not print where the oldest move began, but a commit began at its parent.
        moves.append(move._replace(before=parent) if move.is_commit and not moves else move)
    return moves


def _log(top: Path, *options: str, stdin: str = "") -> list[Commit] | None:
    fields = "--format=/%H%x00%ct%x00%at %s", "-z", "--ignore-missing", "--no-renames", "--root"
    if (output := run_git(top, "log", *fields, *options, "--", stdin=stdin)) is None:
        return None
    # No file's name begins with a slash.
    rows = (each.replace("\0\n", "\0", 1).split("\0") for each in f"\0{output}".split("\0/")[1:])
    return [Commit(name, int(at), origin, _paths(top, files)) for name, at, origin, *files in rows]


def known_commits(top: Path, hashes: Iterable[str]) -> list[Commit] | None:
    """Returns those of these commits that git still has. The hashes come from transcripts."""
    wanted = "\n".join(each for each in hashes if re.fullmatch("[0-9a-f]{7,64}", each))
    return _log(top, "--no-walk", "--stdin", stdin=wanted) if wanted else []


def commit_subjects(project: Path, hashes: Sequence[str]) -> dict[str, str]:
    """Returns each commit's subject by its hash, if git still has it."""
    found = known_commits(project, hashes) or ()
    return {h: c.origin.partition(" ")[2] for h in hashes for c in found if c.hash.startswith(h)}


def commits_since(top: Path, start: str) -> list[Commit] | None:
    """Returns HEAD's new commits with their files, or None unless it descends from `start`."""
    if start and run_git(top, "rev-list", "-1", f"HEAD..{start}", "--") != "":
        return None
    return _log(top, "--name-only", f"{start}..HEAD" if start else "HEAD")


def unpushed(top: Path) -> list[Commit] | None:
    """Returns the commits that a local branch or HEAD has, and no remote branch has.

    It goes by the refs at hand. With no remote there is nowhere to push to, so it returns None.
    """
    return _log(top, "HEAD", "--branches", "--not", "--remotes") if run_git(top, "remote") else None
