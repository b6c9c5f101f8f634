"""Our git tells the truth about a repository, and only reads it."""

import os
import sys
from contextlib import suppress

import pytest

from taskpanel.system import git
from tests.support.repositories import Repository

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="it needs sh scripts or a FIFO")


@pytest.fixture
def repo(tmp_path):
    files = {"a.py": "a\n", "b.py": "b\n", "src/c.py": "c\n", ".gitignore": "*.log\n"}
    return Repository.create(tmp_path / "shop", files)


def test_a_worktree_of_a_submodule_has_the_submodule_as_its_project(repo, tmp_path):
    library = Repository.create(tmp_path / "origin", {"lib.py": "x\n"})
    repo.git("submodule", "add", str(library.top), "vendor/lib")
    submodule = Repository(repo.top / "vendor" / "lib")
    submodule.git("worktree", "add", "-b", "next", str(tmp_path / "lib-next"))
    repo.git("worktree", "add", str(tmp_path / "shop-next"))

    checkout = git.checkout_of(tmp_path / "lib-next")
    assert checkout[:2] == (submodule.top, tmp_path / "lib-next")
    assert checkout.branch() == "next"
    assert git.checkout_of(submodule.top).project == submodule.top
    assert git.checkout_of(tmp_path / "shop-next").project == repo.top


def test_changed_and_uncommitted_files(repo):
    start = repo.head
    repo.commit("Change two", {"a.py": "A\n", "b.py": "B\n"})
    repo.write({"b.py": "b\n", "src/c.py": None, "new/dé f.py": "d\n", "run.log": "x\n"})
    os.utime(repo.top / ".gitignore", (1, 1))

    assert git.uncommitted(repo.top) == repo.paths("b.py", "src/c.py", "new/dé f.py")
    assert git.committed_since(repo.top, start) == repo.paths("a.py", "b.py")
    assert git.ignored(repo.top, repo.paths("run.log", "a.py")) == repo.paths("run.log")
    assert git.ignored(repo.top, repo.paths("a.py")) == set()


@pytest.mark.parametrize("command_line", [1, 10_000])
def test_lines_are_counted_for_the_files_asked_about(repo, monkeypatch, command_line):
    monkeypatch.setattr(git, "_COMMAND_LINE_LENGTH", command_line)
    start = repo.head
    repo.commit("Change", {"a.py": "A\nB\n"})
    repo.write({"b.py": None, "[n].py": "n\n", "n.py": "n\n", "x.png": b"\0", "run.log": "x\n"})
    asked = repo.paths("a.py", "b.py", "src/c.py", "[n].py", "x.png", "run.log", "../outside")

    counts = {"a.py": (2, 1), "b.py": (0, 1), "[n].py": (1, 0), "x.png": (0, 0)}
    expected = {str(repo.top / name): each for name, each in counts.items()}
    assert git.line_counts(repo.top, start, asked) == expected
    assert git.line_counts(repo.top, start, []) == {}


def test_the_reflog_has_each_move_of_head_and_tells_commits_apart(repo):
    start = repo.head
    first = repo.commit("First", {"a.py": "A\n", "new.py": "n\n"}, at=1_700_000_000)
    repo.git("checkout", "-q", "-b", "next", start, at=1_700_000_010)

    assert [(*move[:3], move.is_commit) for move in git.reflog(repo.top)] == [
        (1_000_000_000, "", start, True),
        (1_700_000_000, start, first, True),
        (1_700_000_010, first, start, False),
    ]
    assert git.commits_since(repo.top, first) is None
    repo.git("checkout", "-q", "main")
    assert [(each.hash, each.files) for each in git.commits_since(repo.top, "")] == [
        (first, repo.paths("a.py", "new.py")),
        (start, repo.paths("a.py", "b.py", "src/c.py", ".gitignore")),
    ]
    assert git.commit_subjects(repo.top, [first[:7], "--all", "f" * 40]) == {first[:7]: "First"}


def test_a_repository_with_no_commit_yet(tmp_path):
    repo = Repository.create(tmp_path / "new")
    repo.write({"a.py": "a\n", "b.py": "b\n"})
    repo.git("add", "a.py")

    assert (git.head(repo.top), git.reflog(repo.top)) == ("", [])
    assert git.uncommitted(repo.top) == repo.paths("a.py", "b.py")
    assert git.line_counts(repo.top, "", repo.paths("b.py")) == {str(repo.top / "b.py"): (1, 0)}
    repo.git("commit", "-m", "First")
    assert git.committed_since(repo.top, "") == repo.paths("a.py")


def test_commits_are_unpushed_until_a_remote_branch_has_them(repo, tmp_path):
    first = repo.commit("First", {"a.py": "A\n"})
    assert git.unpushed(repo.top) is None
    repo.git("init", "-q", "--bare", str(tmp_path / "origin"))
    repo.git("remote", "add", "origin", str(tmp_path / "origin"))
    assert git.unpushed(repo.top)[0].hash == first

    repo.git("push", "-q", "origin", "main")
    repo.commit("Second", {"b.py": "B\n"})
    repo.git("commit", "-q", "--amend", "-m", "Second, reworded")
    assert [each.hash for each in git.unpushed(repo.top)] == [repo.head]


def test_git_cannot_tell_outside_a_repository_or_when_it_is_missing(repo, monkeypatch):
    for folder in (repo.top / "src", repo.top / "gone"):
        assert (git.uncommitted(folder), git.reflog(folder), git.head(folder)) == (None,) * 3
    monkeypatch.setenv("PATH", "")
    assert git.uncommitted(repo.top) is None


def test_the_variables_of_a_hook_do_not_lead_git_elsewhere(repo, tmp_path, monkeypatch):
    start, other = repo.head, Repository.create(tmp_path / "other", {"z.py": "z\n"})
    monkeypatch.setenv("GIT_DIR", str(other.top / ".git"))
    assert git.head(repo.top) == start


def ask_everything(repo, start):
    top, commits = repo.top, [start, repo.head]
    return [
        git.uncommitted(top),
        git.committed_since(top, start),
        git.patch_since(top, start, repo.paths("a.py", "b.py", "new.py", "lib")),
        git.ignored(top, repo.paths("run.log")),
        git.reflog(top),
        git.commit_subjects(top, commits),
        git.commits_since(top, start),
        git.run_git(top, "log", "-p"),
    ]


@pytest.fixture
def program(tmp_path):
    """A program that leaves the file `program.ran` behind."""
    path = tmp_path / "program"
    path.write_text('#!/bin/sh\ntouch "$0.ran"\nexit 1\n')
    path.chmod(0o755)
    return path


def has_run(program):
    return program.with_suffix(".ran").exists()


def sign_head(repo):
    header, _, message = repo.git("cat-file", "commit", "HEAD").partition("\n\n")
    signature = "gpgsig -----BEGIN PGP SIGNATURE-----\n x\n -----END PGP SIGNATURE-----"
    text = f"{header}\n{signature}\n\n{message}".encode()
    signed = repo.git("hash-object", "-t", "commit", "-w", "--stdin", stdin=text)
    repo.git("update-ref", "HEAD", signed.strip())


@posix_only
@pytest.mark.parametrize(
    ("key", "plain_command"),
    [
        ("core.fsmonitor", "status"),
        ("filter.x.y.clean", "status"),
        ("filter.x.y.process", "status"),
        ("diff.x.textconv", "diff"),
        ("diff.x.command", "diff"),
        ("diff.external", "diff"),
        ("gpg.program", "log"),
    ],
)
def test_no_program_that_the_config_names_is_run(repo, program, key, plain_command):
    start = repo.head
    repo.commit("Attributes", {".gitattributes": "*.py filter=x.y diff=x\n"})
    sign_head(repo)
    repo.write({"a.py": "A\n"})
    repo.git("config", key, str(program))
    repo.git("config", "log.showSignature", "true")
    if key.startswith("filter"):
        repo.git("config", "filter.x.y.required", "true")

    assert None not in ask_everything(repo, start)
    assert git.uncommitted(repo.top) == repo.paths("a.py")
    assert not has_run(program)
    with suppress(AssertionError):
        repo.git(plain_command)
    assert has_run(program)


@posix_only
def test_a_filter_that_cannot_be_turned_off_stops_git(repo, program):
    repo.write({".gitattributes": "* filter=a=b\n", "a.py": "A\n"})
    repo.git("config", "filter.a=b.clean", str(program))
    assert git.uncommitted(repo.top) is None
    assert not has_run(program)


@posix_only
def test_a_submodules_own_config_runs_nothing(repo, program, tmp_path):
    files = {"lib.py": "x\n", ".gitattributes": "* filter=inner\n"}
    repo.git("submodule", "add", str(Repository.create(tmp_path / "origin", files).top), "lib")
    repo.git("commit", "-q", "-m", "Add lib")
    repo.git("config", "submodule.lib.ignore", "none")
    submodule = Repository(repo.top / "lib")
    submodule.git("config", "filter.inner.clean", str(program))
    submodule.write({"lib.py": "y\n"})

    assert None not in ask_everything(repo, repo.head)
    assert not has_run(program)
    repo.git("status")
    assert has_run(program)


@posix_only
@pytest.mark.parametrize("is_old_git", [False, True])
def test_a_partial_clone_fetches_nothing(repo, program, tmp_path, monkeypatch, is_old_git):
    if is_old_git:
        monkeypatch.delitem(git._SAFE_ENVIRONMENT, "GIT_NO_LAZY_FETCH")
    start = repo.head
    repo.commit("Change", {"a.py": "A\n"})
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("clone", "-q", "--filter=blob:none", repo.top.as_uri(), str(tmp_path / "clone"))
    clone = Repository(tmp_path / "clone")
    clone.git("config", "remote.origin.uploadpack", str(program))

    ask_everything(clone, start)
    assert not has_run(program)
    with suppress(AssertionError):
        clone.git("diff", start)
    assert has_run(program)


@posix_only
@pytest.mark.parametrize("setting", ["core.splitIndex", "core.untrackedCache", "index.sparse"])
def test_nothing_is_written_and_no_hook_runs(repo, program, setting):
    def listing():
        return {path: path.stat().st_mtime_ns for path in repo.top.rglob("*")}

    hooks = repo.top / ".git" / "hooks"
    hooks.mkdir(exist_ok=True)
    (hooks / "post-index-change").write_text(f"#!/bin/sh\n{program}\n")
    (hooks / "post-index-change").chmod(0o755)
    repo.git("config", setting, "true")
    repo.write({"a.py": "A\n", "new.py": "n\n"})
    # Git would like to note in the index that this file is unchanged.
    os.utime(repo.top / "b.py", (1, 1))
    before = listing()

    assert None not in ask_everything(repo, repo.head)
    assert listing() == before
    assert not has_run(program)
    repo.git("status")
    assert listing() != before
    assert has_run(program)


@posix_only
def test_a_git_that_hangs_is_ended(repo, monkeypatch):
    monkeypatch.setattr(git, "_GIT_SECONDS", 0.2)
    (repo.top / ".git" / "index").unlink()
    os.mkfifo(repo.top / ".git" / "index")
    assert git.uncommitted(repo.top) is None
