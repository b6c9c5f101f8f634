"""`diff`, and the evidence in `agents`."""

import difflib
import itertools
import random
import subprocess
import time
from types import SimpleNamespace

import pytest

from taskpanel.agents.events import FileEdited
from taskpanel.agents.transcripts.diffs import hunks_of, joined_hunks, whole_file_diff
from taskpanel.vendors.claude.stand_in import StandIn
from taskpanel.work import changes
from tests.support.agent_files import append, created_line, transcript_path
from tests.support.ledgers import put
from tests.support.programs import require
from tests.support.terminal import TASKPANEL


@pytest.fixture
def agent(config, project):
    agent = StandIn(config, 1, project, "project-3f", "main", time.time)
    agent.prompt("Count")
    append(transcript_path(config, project, agent.session), created_line(1, ago=1))
    agent.change("my notes.py", "", "one")
    agent.set_status("1", "in_progress")
    agent.change("my notes.py", "one", "two\nthree")
    agent.run("pytest -q 2>&1 | tail -1", "1 failed in 0.01s")
    agent.set_status("1", "completed")
    agent.rest("One test fails.")
    return agent


def test_the_diff_of_the_agent_here_applies_as_a_patch(run, agent, tmp_path):
    result = run("diff")
    (copy := tmp_path / "copy").mkdir()
    subprocess.run([require("git"), "apply"], input=result.out, text=True, cwd=copy, check=True)
    assert (copy / "my notes.py").read_text() == "two\nthree\n"
    assert result.out.count("diff --git") == 1
    assert "the recorded edits" in result.err


def test_a_task_and_a_session_can_be_named(run, agent):
    assert run("diff", "--task", "1").out.splitlines()[3:] == [
        "@@ -1,1 +1,2 @@",
        "-one",
        "+two",
        "+three",
    ]
    assert run("diff", "--session", agent.session[:8]).out == run("diff").out
    assert "no work is recorded" in run("diff", "--task", "9").err
    assert "'beef'" in run("diff", "--session", "beef").err


def test_the_last_session_here_stands_in_for_an_agent_that_has_gone(run, agent, config):
    before = run("diff").out
    (config / "sessions" / "1.json").unlink()
    assert run("diff").out == before != ""


def test_an_agent_of_another_project_never_stands_in(run, agent, config, project):
    before = run("diff").out
    (config / "sessions" / "1.json").unlink()
    other = StandIn(config, 1, project.with_name("blog"), "blog-3f", "main", time.time)
    other.prompt("Write")
    other.change("post.md", "", "Hello")
    put(other.list_folder, 1)
    assert run("diff").out == before != ""


def test_a_file_cannot_act_on_the_terminal(run, agent):
    agent.change("a\x1b.py", "", "\x1b]0;title\x07")
    assert "+]0;title\n" in (out := run("diff").out)
    assert "\x1b" not in out


def test_a_file_gets_the_exact_patch_and_a_pipe_is_told_that_it_does_not(agent, tmp_path):
    agent.change("bold.sh", "", "echo \x1b[1m")
    with (tmp_path / "patch").open("w") as file:
        exact = subprocess.run([TASKPANEL, "diff"], stdout=file, stderr=subprocess.PIPE, check=True)
    piped = subprocess.run([TASKPANEL, "diff"], capture_output=True, check=True)
    assert "+echo \x1b[1m\n" in (tmp_path / "patch").read_text()
    assert b"+echo [1m\n" in piped.stdout
    assert [b"Control characters" in each.stderr for each in (exact, piped)] == [False, True]


def test_moves_and_empty_files_apply_as_a_patch(run, agent, project, monkeypatch):
    def edit(name, diff="", change="updated", old=""):
        at = next(times)
        return FileEdited(str(at), at, str(project / name), diff, change, None, old)

    times, count = itertools.count(1), "@@ -1 +1 @@\n-{}\n+{}\n".format
    edits = [
        edit("__init__.py", whole_file_diff(""), "created"),
        edit("z", count(1, 2)),
        edit("m", count(2, 3), old=str(project / "z")),
        edit("a b", old=str(project / "m")),
        edit("draft", whole_file_diff("new\n"), "created"),
        edit("final", old=str(project / "draft")),
        edit("kept", old=str(project / "lone")),
        edit("gone", whole_file_diff("1\n", "-"), "deleted"),
    ]
    batch = SimpleNamespace(events=edits, info=SimpleNamespace(cwd=project))
    vendor = SimpleNamespace(reader=lambda *_: SimpleNamespace(read=lambda: [batch]))
    monkeypatch.setattr(changes, "registry", SimpleNamespace(make_vendor=lambda *_: vendor))
    for name in ("z", "lone", "gone"):
        (project / name).write_text("1\n")
    result = run("diff")
    subprocess.run([require("git"), "apply"], input=result.out, text=True, check=True)
    files = {path.name: path.read_text() for path in project.iterdir()}
    assert files == {"__init__.py": "", "a b": "3\n", "final": "new\n", "kept": "1\n"}
    assert result.err.splitlines()[:-1] == ["Not in the patch: my notes.py (no diff was recorded)"]


def test_agents_has_the_evidence_of_the_session(run, agent):
    [found] = run("agents", "--json").json["agents"]
    wanted = {"check": "failed", "added": 3, "removed": 1, "lastMessage": "One test fails."}
    assert {key: found[key] for key in wanted} == wanted
    assert (found["name"], found["title"]) == ("project-3f", None)
    assert "pytest" in run("agents").out


def test_history_leads_to_the_changes_or_says_that_they_are_gone(run, agent, config):
    wanted = run("diff", "--task", "1").out
    assert run("diff", "--run", "1", "--task", "1").out == run("diff", "--run", "1").out == wanted
    for path in config.glob("projects/*/*.jsonl"):
        path.unlink()
    for whose, counts in ((["--run", "1"], "+2 -1"), (["--session", agent.session], "+3 -1")):
        result = run("diff", *whose)
        assert result.out == ""
        assert "transcript is gone" in result.err
        assert f"1 file, {counts}" in result.err


def test_a_task_is_not_given_the_counts_of_its_whole_session(run, agent, config):
    run("history")
    for path in config.glob("projects/*/*.jsonl"):
        path.unlink()
    result = run("diff", "--session", agent.session, "--task", "1")
    assert "+3 -1" not in result.err
    assert "try --run" in result.err
    assert "no session 'beef'" in run("diff", "--session", "beef", "--task", "1").err


def test_a_new_file_with_no_last_line_break_is_marked():
    assert whole_file_diff("a") == "@@ -0,0 +1,1 @@\n+a\n\\ No newline at end of file\n"
    assert whole_file_diff("a\n") == "@@ -0,0 +1,1 @@\n+a\n"


@pytest.mark.parametrize("seed", range(40))
def test_a_files_edits_are_joined_into_one_diff_that_applies(seed, tmp_path):
    dice = random.Random(seed)
    versions = [[f"{number}\n" for number in range(dice.randrange(1, 40))]]
    for step in range(dice.randrange(2, 7)):
        lines = list(versions[-1])
        for place in range(dice.randrange(1, 3)):
            at, new = dice.randrange(len(lines) + 1), range(dice.randrange(3))
            lines[at : at + dice.randrange(3)] = [f"{step}.{place}.{each}\n" for each in new]
        versions.append(lines)
    diffs = [
        hunks_of("".join(difflib.unified_diff(*each))) for each in itertools.pairwise(versions)
    ]
    (tmp_path / "f").write_bytes("".join(versions[0]).encode())
    if hunks := joined_hunks(list(filter(None, diffs))):
        patch = f"--- a/f\n+++ b/f\n{hunks}".encode()
        subprocess.run([require("git"), "apply"], input=patch, cwd=tmp_path, check=True)
    assert (tmp_path / "f").read_text("utf-8") == "".join(versions[-1])


def test_edits_that_do_not_follow_one_another_are_kept_as_they_are():
    diffs = ["@@ -1 +1 @@\n-a\n+b\n", "@@ -1 +1 @@\n-changed by sed\n+c\n"]
    assert joined_hunks(diffs) == "".join(diffs)


def test_an_agent_can_be_picked_and_several_in_a_folder_are_told_of(run, agent, config, project):
    assert "--agent" not in run("diff").err
    other = StandIn(config, 2, project, "second", "main", time.time)
    other.prompt("Write")
    other.change("post.md", "", "Hello")
    picked = [run("diff", "--agent", name) for name in ("second", "project-3f", "nobody")]
    assert [("+Hello" in each.out, "+three" in each.out) for each in picked[:2]] == [
        (True, False),
        (False, True),
    ]
    assert "no running agent goes by 'nobody'" in picked[2].err
    result = run("diff")
    whose = "second" if "+Hello" in result.out else "project-3f"
    assert f"the changes of {whose}" in result.err
