import os

import pytest

from tests.support.agent_files import append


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


def test_no_branch_is_claimed_where_the_agent_may_have_been_in_a_worktree(history, talk, caught_up):
    talk.branch = ""
    checkout(talk.create(1).cwd, 50, "main", "login")
    (talk.cwd / ".git" / "worktrees" / "other").mkdir(parents=True)
    caught_up()
    assert history.run(1).origin.branch is None
