import os

import pytest

from tests.support.agent_files import append
from tests.support.conversations import Conversation


def checkout(shop, at, old, new):
    entry = (
        f"{'0' * 40} {'1' * 40} A <a@example.com> {at} +0100\tcheckout: moving from {old} to {new}"
    )
    append(shop / ".git" / "logs" / "HEAD", f"{entry}\n".encode())
    (head := shop / ".git" / "HEAD").write_text(f"ref: refs/heads/{new}\n")
    os.utime(head, (at, at))


@pytest.mark.parametrize(
    ("moves", "branch"),
    [
        ([(50, "main", "login")], "login"),
        ([(50, "main", "login"), (200, "login", "next"), (300, "next", "main")], "login"),
        ([(200, "a" * 40, "main")], None),
        ([], None),
    ],
)
def test_git_tells_the_branch_that_a_transcript_does_not(history, talk, caught_up, moves, branch):
    talk.branch = ""
    talk.create(1)
    for move in moves:
        checkout(talk.cwd, *move)
    caught_up()
    assert history.run(1).origin.branch == branch


@pytest.mark.parametrize(("is_removed", "branch"), [(False, "login"), (True, None)])
def test_an_agent_in_a_worktree_has_that_worktrees_branch(
    history, config, shop, caught_up, is_removed, branch
):
    checkout(shop, 50, "old", "main")
    own = shop / ".git" / "worktrees" / "login"
    os.utime(append(own / "HEAD", b"ref: refs/heads/login\n"), (50, 50))
    talk = Conversation(config, shop / "trees" / "login", 100.0)
    talk.branch = ""
    if not is_removed:
        append(talk.cwd / ".git", f"gitdir: {own}\n".encode())
    talk.create(1)
    caught_up()
    assert history.run(1).origin.branch == branch
