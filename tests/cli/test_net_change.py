"""The net change of a session, whether it has landed, and files that two agents share."""

import json
import os
import subprocess
import time
from copy import copy

import pytest

from tests.support.platforms import not_on_windows
from tests.support.repositories import Repository
from tests.support.terminal import TASKPANEL
from tests.support.working_agent import PAUSE, WorkingAgent

LONG = "".join(f"line {number}\n" for number in range(30))
FILES = {"a.py": "a\n", "b.py": "b\n", "c.py": "c\n", "long.py": LONG, ".gitignore": "*.log\n"}
FILES["users/a.py"] = "u\n"


@pytest.fixture
def repo(project):
    made = Repository.create(project, FILES)
    for name in FILES:
        os.utime(project / name, (1, 1))
    return made


@pytest.fixture
def agent(config, repo):
    return WorkingAgent(config, repo.top)


def script(agent, files):
    agent.begins("python fix.py")
    Repository(agent.cwd).write(files)
    time.sleep(PAUSE)
    agent.ends()


def git(agent, *arguments):
    agent.begins(f"git {' '.join(arguments)}")
    Repository(agent.cwd).git(*arguments)
    agent.ends()


def gits_diff(repo, start, *names):
    repo.git("add", "-A")
    return repo.git("diff", "--cached", start, "--", *names)


def record(run, name="agent-1"):
    return next(each for each in run("agents", "--json").json["agents"] if each["name"] == name)


def test_each_changed_file_is_shown_once_as_git_has_it(run, repo, agent, tmp_path):
    start = repo.head
    agent.writes("a.py", "one\n")
    git(agent, "commit", "-qam", "One")
    agent.writes("a.py", "two\n")
    agent.writes("c.py", "changed\n")
    agent.writes("c.py", "c\n")
    script(agent, {"b.py": None, "new/my café.py": "dos\r\n", "empty.py": ""})
    git(agent, "mv", "long.py", "moved.py")
    agent.rest()
    repo.write({"users/own.py": "not the agent's\n"})

    result = run("diff")
    assert f"the net change since commit {start[:7]}" in result.err
    assert run("diff", "--session", agent.session).out == result.out
    assert "-one" not in result.out
    assert result.out == gits_diff(repo, start, ":!users")
    assert "rename from long.py" in result.out
    copy = Repository.create(tmp_path / "copy", FILES)
    copy.git("apply", stdin=result.out.encode())
    assert (copy.top / "new" / "my café.py").read_bytes() == b"dos\r\n"


def test_edits_can_be_asked_for_and_name_the_files_that_have_none(run, agent):
    agent.writes("a.py", "one\n")
    script(agent, {"b.py": "B\n"})
    result = run("diff", "--edits")
    assert ("+one" in result.out, "+B" in result.out) == (True, False)
    assert "b.py (no diff was recorded)" in result.err
    assert "These are the recorded edits." in result.err


def test_a_binary_a_very_large_and_an_ignored_file_are_only_named(run, agent):
    script(agent, {"logo.png": b"\0\1", "data.csv": "1,2\n" * 1_100_000, "a.py": "A\n"})
    agent.writes("run.log", "text\n")
    result = run("diff")
    assert result.out.count("diff --git") == 1
    assert "logo.png (new, binary or very large)" in result.err
    assert "data.csv (new, binary or very large)" in result.err
    assert "run.log (ignored or outside the repository)" in result.err


@not_on_windows("modes and links")
def test_modes_links_and_old_encodings_are_kept(repo, agent, tmp_path):
    def change():
        (repo.top / "a.py").write_bytes(b"caf\xe9\n")
        (repo.top / "a.py").chmod(0o755)
        (repo.top / "link").symlink_to("b.py")

    agent.begins("sh setup.sh")
    change()
    agent.ends()
    patch = subprocess.run([TASKPANEL, "diff"], capture_output=True, check=True).stdout
    copy = Repository.create(tmp_path / "copy", FILES)
    copy.git("apply", stdin=patch)
    assert (copy.top / "a.py").read_bytes() == b"caf\xe9\n"
    assert os.access(copy.top / "a.py", os.X_OK)
    assert os.readlink(copy.top / "link") == "b.py"


def test_a_session_that_began_before_the_first_commit(run, config, project):
    agent = WorkingAgent(config, Repository.create(project).top)
    agent.writes("a.py", "one\n")
    agent.writes("a.py", "two\n")
    result = run("diff")
    assert result.out.endswith("@@ -0,0 +1 @@\n+two\n")
    assert "net change" in result.err


@pytest.mark.parametrize(
    ("happening", "reason"),
    [
        (lambda repo: repo.commit("Mine", {"b.py": "B\n"}, at=time.time() + 5), None),
        (lambda repo: repo.commit("Mine", {"a.py": "B\n"}, at=time.time() + 5), "someone else's"),
        (lambda repo: repo.git("commit", "--amend", "-m", "X", at=time.time() + 5), "descends"),
        (lambda repo: (repo.top / ".git").rename(repo.top / "old"), "recorded edits"),
    ],
)
def test_the_recorded_edits_stand_in_when_the_net_change_would_mislead(
    run, repo, agent, happening, reason
):
    agent.writes("a.py", "one\n")
    agent.rest()
    happening(repo)
    result = run("diff")
    assert "+one" in result.out
    assert (reason or "net change") in result.err


def test_uncommitted_files_and_unpushed_commits_are_counted(run, repo, agent, tmp_path):
    def landing():
        found = record(run)
        return found["uncommitted"], found["unpushed"]

    repo.write({"users.py": "not the agent's\n"})
    os.utime(repo.top / "users.py", (1, 1))
    agent.writes("a.py", "one\n")
    script(agent, {"new.py": "new\n"})
    assert landing() == (2, 0)
    repo.git("clone", "-q", "--bare", ".", str(tmp_path / "origin"))
    repo.git("remote", "add", "origin", str(tmp_path / "origin"))
    git(agent, "commit", "-qam", "One")
    assert landing() == (1, 1)
    assert "1 uncommitted, 1 unpushed" in run("agents").out
    repo.git("push", "-q", "origin", "main")
    assert landing() == (1, 0)
    (repo.top / ".git").rename(repo.top / "old")
    assert landing() == (None, None)


def test_two_agents_share_a_file_while_both_have_uncommitted_changes_to_it(
    run, repo, agent, config
):
    other = WorkingAgent(config, repo.top, 2)
    agent.writes("a.py", "one\n")
    other.writes("b.py", "two\n")
    assert record(run)["sharedFiles"] == []

    script(other, {"a.py": "one\ntwo\n"})
    shared = [str(repo.top / "a.py")]
    assert record(run)["sharedFiles"] == record(run, "agent-2")["sharedFiles"] == shared
    assert "a.py: also changed by agent-2" in run("diff", "--agent", "agent-1").err
    assert "b.py" not in run("diff", "--agent", "agent-1").out

    git(agent, "commit", "-qam", "Both")
    time.sleep(1)
    other.writes("a.py", "three\n")
    assert record(run)["sharedFiles"] == record(run, "agent-2")["sharedFiles"] == []


def test_agents_in_worktrees_have_their_own_changes_and_share_nothing(
    run, repo, agent, config, tmp_path
):
    repo.git("worktree", "add", "-q", str(tmp_path / "next"), at=1_000_000_001)
    other = WorkingAgent(config, tmp_path / "next", 2)
    agent.writes("a.py", "one\n")
    other.writes("a.py", "two\n")
    assert record(run)["sharedFiles"] == []
    assert run("diff", "--agent", "agent-2").out == Repository(other.cwd).git("diff")
    assert run("diff").out == repo.git("diff")


def test_a_move_is_one_uncommitted_file_and_no_neighbours_deletion(run, repo, agent, config):
    other = WorkingAgent(config, repo.top, 2)
    git(agent, "mv", "long.py", "moved.py")
    script(other, {"new.py": "new\n"})
    assert [record(run)[key] for key in ("uncommitted", "added", "removed")] == [1, 0, 0]
    assert record(run, "agent-2")["files"] == [str(repo.top / "new.py")]


def test_teammates_share_a_file_but_a_lead_and_its_subagent_do_not(run, repo, agent, config):
    def helper(key, **meta):
        made = copy(agent)
        made._replies, made._stand = len(key) * 100, lambda *_: None
        made._transcript = agent._transcript.with_suffix("") / "subagents" / f"agent-{key}.jsonl"
        made.prompt("Help")
        made._transcript.with_suffix(".meta.json").write_text(json.dumps(meta), "utf-8")
        return made

    agent.writes("a.py", "lead\n")
    helper("s", description="Look").writes("a.py", "subagent\n")
    helper("alice", name="alice", teamName="team").writes("b.py", "alice\n")
    assert record(run)["sharedFiles"] == []
    helper("bob", name="bob", teamName="team").writes("b.py", "bob\n")
    assert record(run)["sharedFiles"] == [str(repo.top / "b.py")]
    assert "b.py: also changed by alice and bob" in run("diff").err


def test_its_commits_are_still_its_own_after_a_rebase(run, repo, agent, tmp_path):
    repo.git("clone", "-q", ".", str(tmp_path / "origin"))
    repo.git("remote", "add", "origin", str(tmp_path / "origin"))
    Repository(tmp_path / "origin").commit("Theirs", {"b.py": "B\n"})
    agent.writes("a.py", "one\n")
    git(agent, "commit", "-qam", "One")
    git(agent, "pull", "-q", "--rebase", "origin", "main")
    result = run("diff")
    assert ("net change" in result.err, result.out) == (True, repo.git("diff", "HEAD~"))
    assert record(run)["unpushed"] == 1
