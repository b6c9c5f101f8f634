"""Every change counts, whatever made it. The commands here really run, in a real repository."""

import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest

from taskpanel.agents.lists.machine import Machine
from taskpanel.cli import main
from taskpanel.history.archive import History
from taskpanel.settings.model import Settings
from taskpanel.system import git
from taskpanel.work.reading import WorkReaders, log_of
from tests.support.platforms import not_on_windows
from tests.support.repositories import Repository
from tests.support.working_agent import GIT, WorkingAgent

pytestmark = not_on_windows("POSIX shell")
FILES = {"a.py": "a = 1\n", "b.py": "b = 1\n", "README.md": "Shop\n", ".gitignore": "secret*\n"}


@pytest.fixture
def shop(tmp_path):
    return Repository.create(tmp_path / "shop", FILES)


@pytest.fixture
def agent(config, shop):
    time.sleep(0.05)
    return WorkingAgent(config, shop.top).writes("a.py", "a = 2\n")


@pytest.fixture
def printed(capsys):
    def printed(*words):
        assert not main([*words, "--json"])
        return json.loads(capsys.readouterr().out)

    return printed


@pytest.fixture
def told(printed):
    """Returns what `agents --json` says of an agent, from one look at the tree."""

    def told(agent):
        return next(e for e in printed("agents")["agents"] if e["session"] == agent.session)

    return told


class Following:
    """Follows the running agents as a panel does, and saves what it finds."""

    def __init__(self):
        self.readers, self.kept = WorkReaders(Settings(), (), History(), saves=True), {}

    def read(self, agent):
        self.readers.running = Machine(Settings()).scan().agents
        log = next(log_of(each) for each in self.readers.running if each.session == agent.session)
        self.kept[agent.session] = self.readers.reader(log)
        return self.readers.read(log)


def names(files):
    return sorted(Path(each).name for each in files)


CHANGES = {
    "sed -i": lambda a: a.shell("sed -i.bak s/1/3/ b.py; rm b.py.bak"),
    "a redirect": lambda a: a.shell("echo b = 3 > b.py"),
    "git restore": lambda a: a.shell("git restore a.py"),
    "a script": lambda a: a.script("echo b = 3 > b.py"),
    "a script that undoes its edit": lambda a: a.script("echo a = 1 > a.py"),
    "a script that adds a file": lambda a: a.script("mkdir new; echo c = 1 > new/c.py"),
    "a script that deletes a file": lambda a: a.script("rm b.py"),
    "a script that deletes its file": lambda a: a.script("rm a.py"),
    "a script that moves an old file": lambda a: a.script("mv b.py a.py"),
    "a script that commits": lambda a: a.script(f"echo b = 3 > b.py; {GIT} commit -qam x"),
    "a script before a formatter": lambda a: a.script("echo b=3 > b.py").shell(
        "echo b = 3 > b.py", "ruff format ."
    ),
    "a script after the tests": lambda a: a.shell(
        "echo 10 passed in 0.1s; echo a = 4 > a.py", "sed -i s/2/3/ a.py && pytest && python fix.py"
    ),
    "an MCP tool": lambda a: a.mcp(
        "mcp__code__rename", {"symbol": "b"}, lambda: (a.cwd / "b.py").write_text("c = 1", "utf-8")
    ),
    "a stash": lambda a: a.shell(f"{GIT} stash"),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("is_followed", [False, True], ids=["one look", "followed"])
def test_any_change_after_a_pass_needs_a_new_check(agent, told, printed, change, is_followed):
    panel = Following()
    agent.green()
    assert not is_followed or panel.read(agent).evidence.check == "passed"
    CHANGES[change](agent).rest()
    assert not is_followed or panel.read(agent).evidence.check == "none"
    assert told(agent)["check"] == printed("history")["sessions"][0]["check"] == "none"


HARMLESS = {
    "a formatter": lambda a: a.shell("echo 'a  = 2' > a.py; echo 'b  = 1' > b.py", "ruff format ."),
    "a commit": lambda a: a.shell(f"{GIT} commit -qam x"),
    "a new branch": lambda a: a.shell("git checkout -b next"),
    "a file elsewhere": lambda a: a.script("echo x > ../elsewhere.py"),
    "a script that only prints": lambda a: a.script("cat a.py"),
    "Markdown": lambda a: a.script("echo More >> README.md"),
    "an ignored file": lambda a: a.script("echo x > secret.py").writes("secrets.py", "x\n"),
    "a check's output": lambda a: a.green("echo x > results.xml"),
    "a checkout after a commit": lambda a: a.shell(f"{GIT} commit -qam x").shell(
        "git checkout -q --detach HEAD~1"
    ),
}


@pytest.mark.parametrize("change", HARMLESS)
def test_a_pass_outlasts_what_needs_no_check(agent, told, printed, change):
    HARMLESS[change](agent.green()).rest()
    assert told(agent)["check"] == printed("history")["sessions"][0]["check"] == "passed"
    assert "results.xml" not in names(told(agent)["files"])


def test_a_scripts_files_and_lines_count_for_its_task_in_history_too(agent, shop, told, printed):
    shop.write({"mine.py": "the user's\n"})
    agent.set_status("1", "in_progress")
    agent.script("printf 'b = 2\\nc = 3\\n' > b.py").shell("echo x >> a.py")
    agent.set_status("1", "completed")
    [session] = printed("history")["sessions"]
    for record in (told(agent), session):
        assert (names(record["files"]), record["added"], record["removed"]) == (
            ["a.py", "b.py"],
            4,
            2,
        )


def test_history_keeps_a_change_that_the_tree_no_longer_shows(agent, shop, told, printed):
    Following().read(agent.green().script("echo b = 3 > b.py"))
    shop.git("restore", "b.py")
    agent.rest()
    for record in (told(agent), printed("history")["sessions"][0]):
        assert (record["check"], names(record["files"])) == ("none", ["a.py", "b.py"])


def test_in_one_line_the_order_counts(agent, told):
    agent.shell("echo b = 3 > b.py; echo 10 passed in 0.1s", "python fix.py && pytest")
    assert (told(agent)["check"], names(told(agent)["files"])) == ("passed", ["a.py", "b.py"])


def test_a_check_that_rewrites_the_sessions_file_is_unclear(agent, told):
    assert told(agent.green("echo a = 3 > a.py"))["check"] == "unclear"


def test_a_pass_while_the_work_is_stashed_proves_nothing(agent, told):
    agent.red().shell(f"{GIT} stash").green().shell(f"{GIT} stash pop")
    assert told(agent)["check"] in ("failed", "unclear")


def test_an_edit_through_a_link_to_the_project_counts(agent, shop, told):
    (shop.top.parent / "link").symlink_to(shop.top)
    assert told(agent.green().writes("../link/b.py", "b = 3\n"))["check"] == "none"


@pytest.mark.parametrize("text", ["a = 1\n", "a = 3\n", None], ids=["rewind", "edit", "deletion"])
def test_anyone_elses_change_counts_only_while_the_agent_runs(agent, shop, told, printed, text):
    panel = Following()
    agent.green().rest()
    shop.write({"b.py": "not the agent's file\n"})
    assert panel.read(agent).evidence.check == "passed"
    shop.write({"a.py": text})
    assert panel.read(agent).evidence.check == "none"
    record = told(agent)
    assert (record["check"], names(record["files"]), record["added"]) == ("none", ["a.py"], 1)
    assert printed("history")["sessions"][0]["check"] == "passed"
    assert panel.read(agent.green()).evidence.check == "passed"


def test_a_formatter_that_still_runs_is_not_taken_for_someone_else(agent, shop):
    panel = Following()
    agent.green().begins("ruff format .")
    shop.write({"a.py": "a  = 2\n"})
    panel.read(agent)
    assert panel.read(agent.ends("1 file reformatted")).evidence.check == "passed"


def test_a_change_during_the_calls_of_two_agents_has_no_author(config, agent, shop, told):
    other = WorkingAgent(config, shop.top, 2).writes("c.py", "c = 1\n").green()
    agent.green().begins("python fix.py")
    other.script("echo b = 3 > b.py")
    assert names(told(other)["files"]) == ["c.py"]
    agent.ends()
    assert [(told(e)["check"], names(told(e)["files"])) for e in (agent, other)] == [
        ("none", ["a.py"]),
        ("none", ["c.py"]),
    ]


@pytest.mark.parametrize("has_exited", [False, True])
def test_a_recorded_edit_decides_between_two_agents(config, agent, shop, told, has_exited):
    other = WorkingAgent(config, shop.top, 2)
    agent.green().begins("python report.py")
    other.writes("b.py", "b = 3\n")
    if has_exited:
        other.exits()
    record = told(agent.ends())
    assert (record["check"], names(record["files"])) == ("passed", ["a.py"])


def test_another_agents_script_outdates_a_pass_of_the_same_file(config, agent, shop, told):
    agent.green().rest()
    other = WorkingAgent(config, shop.top, 2).shell("git checkout a.py")
    assert (told(agent)["check"], names(told(other)["files"])) == ("none", ["a.py"])


def test_commits_come_from_the_reflog(agent, shop, told, printed):
    start = shop.head
    agent.shell(f"{GIT} commit -qam Quiet")
    agent.shell(f"{GIT} commit -q --amend -m Amended")
    amended = shop.head
    agent.writes("b.py", "b = 2\n").shell(f"{GIT} commit -am Loud")
    loud = shop.head
    scratch = f"git init -q ../../other && cd ../../other && {GIT} commit --allow-empty -m x"
    agent.shell(scratch.replace("../../", "../"), "cd $DIR && git commit -m x").rest()
    shop.commit("The user's", {"c.py": "c = 1\n"}, at=time.time() + 5)
    expected = [amended[:7], loud[:7]]
    assert told(agent)["commits"] == printed("history")["sessions"][0]["commits"] == expected
    work = Following().read(agent)
    assert work.evidence.git[:2] == (shop.top, start)


def test_the_files_and_commits_that_a_merge_brings_are_not_the_agents(config, shop, told):
    shop.git("checkout", "-qb", "theirs", at=1_000_000_001)
    shop.commit("Theirs", {"theirs.py": "x\n"}, at=1_000_000_002)
    shop.git("checkout", "-q", "main", at=1_000_000_003)
    agent = WorkingAgent(config, shop.top).writes("a.py", "a = 2\n").green()
    agent.shell(f"{GIT} commit -qam Mine")
    mine = shop.head
    record = told(agent.script(f"{GIT} merge -q --no-edit theirs"))
    assert (record["check"], names(record["files"])) == ("passed", ["a.py"])
    assert record["commits"] == [mine[:7]]


def test_a_repository_with_no_commit_yet(config, tmp_path, told):
    top = Repository.create(tmp_path / "new").top
    agent = WorkingAgent(config, top).script("echo x > a.py")
    assert (names(told(agent)["files"]), told(agent)["added"]) == (["a.py"], 1)
    assert (
        Following().read(agent.shell(f"git add . && {GIT} commit -qm x")).evidence.git.start == ""
    )


def test_outside_a_repository_the_transcript_alone_serves(config, tmp_path, told, monkeypatch):
    (tmp_path / "plain").mkdir()
    monkeypatch.setattr(git, "run_git", None)
    agent = WorkingAgent(config, tmp_path / "plain").writes("a.py", "a = 1\n").green()
    assert told(agent.script("echo a = 2 > a.py"))["check"] == "passed"


def test_a_pass_does_not_outlast_a_script_if_git_gives_no_answer(agent, told, monkeypatch):
    monkeypatch.setattr(git, "uncommitted", lambda *_: None)
    assert told(agent.green())["check"] == "passed"
    assert told(agent.script("echo b = 3 > b.py"))["check"] == "none"


def test_git_runs_only_when_something_has_moved(agent, shop, monkeypatch, capsys):
    panel, ran, run_git = Following(), [], git.run_git
    panel.read(agent.green())
    agent.rest()
    monkeypatch.setattr(git, "run_git", lambda *a, **k: ran.append(a) or run_git(*a, **k))
    monkeypatch.chdir(shop.top)
    for _ in range(3):
        panel.read(agent)
    main(["status"])
    assert not ran
    shop.write({"a.py": "a = 3\n"})
    panel.read(agent)
    assert ran


class Project:
    """A small project whose tests pass while each of its three values is even."""

    def __init__(self, config, top, seed):
        files = {f"{name}.py": "value = 0\n" for name in "abc"}
        for name in "abc":
            test = f"import {name}\n\n\ndef test_even():\n    assert {name}.value % 2 == 0\n"
            files[f"test_{name}.py"] = test
        self.repository, self.random = Repository.create(top, files), random.Random(seed)
        self.agent, self.stashes = WorkingAgent(config, top), 0
        self.env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "PYTEST_ADDOPTS": ""}
        self.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        self.pytest = f"'{sys.executable}' -m pytest -q"

    def change(self, changed):
        agent, value = self.agent, self.random.choice([2, 4, 6, 7])
        name = f"{self.random.choice('abc')}.py"
        line = f"value = {value}"
        write = f"echo {line} > {name}"

        def by_user():
            # Only a change to one of the agent's own files is promised to count.
            agent.rest()
            time.sleep(0.03)
            self.repository.write(dict.fromkeys(names(changed)[:1], f"{line}\n"))
            agent.prompt("Go on")

        def stash():
            agent.shell(f"{GIT} stash pop" if self.stashes else f"{GIT} stash")
            self.stashes = len(self.repository.git("stash", "list").splitlines())

        self.random.choice(
            [
                lambda: agent.writes(name, f"{line}\n"),
                lambda: agent.shell(write),
                lambda: agent.shell(f"perl -pi -e 's/\\d+/{value}/' {name}"),
                lambda: agent.script(write),
                lambda: agent.script(f"echo {line} > new && mv new {name}"),
                lambda: agent.script(f"{write}; {GIT} commit -qam x"),
                lambda: agent.shell(f"git checkout HEAD -- {name}"),
                lambda: agent.shell(f"{GIT} commit -qam x"),
                lambda: agent.mcp("mcp__x__set", {}, lambda: self.repository.write({name: line})),
                lambda: agent.shell(
                    f"{self.pytest}; {write}", "pytest -q; python fix.py", self.env
                ),
                lambda: agent.shell(
                    f"{write}; {self.pytest}", "python fix.py; pytest -q", self.env
                ),
                by_user,
                stash,
            ]
        )()

    def check(self):
        self.agent.shell(self.pytest, "pytest -q", self.env)

    def really_passes(self):
        command = ["sh", "-c", f"{self.pytest} -p no:cacheprovider"]
        done = subprocess.run(command, cwd=self.agent.cwd, env=self.env, capture_output=True)
        return done.returncode == 0


@pytest.mark.parametrize("seed", range(int(os.environ.get("TREE_SEEDS", "2"))))
def test_a_suite_that_is_said_to_pass_does_pass(config, tmp_path, told, seed):
    project, panel, seen = Project(config, tmp_path / "shop", seed), Following(), set()
    agent = project.agent.writes("a.py", "value = 2\n")
    # Every other seed has no panel, so that one look must find all that has happened.
    read = told if seed % 2 else lambda a: panel.read(a).evidence._asdict()
    for step in range(16):
        if step % 3 == 0:
            project.check()
        else:
            project.change(read(agent)["files"])
        seen.add(check := read(agent)["check"])
        assert check != "passed" or project.really_passes(), f"step {step}"
    assert {"passed", "none"} & seen and len(seen) > 1
