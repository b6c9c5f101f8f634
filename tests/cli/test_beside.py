import json
import shlex
import subprocess
import sys

import pytest

from tests.support.ledgers import put
from tests.support.terminal import TASKPANEL, Terminal
from tests.support.waiting import wait_until

AWKWARD = [
    "two words",
    "",
    ";",
    "end;",
    "$HOME",
    "#{pane_id}",
    "it's",
    "a\nb",
    "--",
    "--help",
    "修",
]
AGENT = """
import json, os, sys
with open("report.tmp", "w") as file:
    json.dump({"arguments": sys.argv[1:], "environment": dict(os.environ)}, file)
os.rename("report.tmp", "report")
input()
"""
COMMAND = [sys.executable, "-c", AGENT, *AWKWARD]


@pytest.fixture
def cwd(project):
    path = project / "my #S app;"
    path.mkdir()
    return path


def report_in(folder):
    wait_until((folder / "report").exists)
    return json.loads((folder / "report").read_text())


def test_outside_tmux_it_opens_a_session_that_ends_with_the_agent(tmux, config, cwd):
    # A server that is already running has an environment of its own.
    tmux("new-session", "-d", "-s", "other", "cat")
    beside = [TASKPANEL, "beside", "--ascii", "--", *COMMAND]
    with Terminal(beside, size=(140, 20), cwd=cwd, env={"MINE": "kept"}) as terminal:
        report = report_in(cwd)
        environment = report["environment"]
        assert report["arguments"] == AWKWARD
        assert (environment["MINE"], environment["CLAUDE_CODE_ENABLE_TODO_TOOLS"]) == ("kept", "1")
        assert "PYDANTIC_DISABLE_PLUGINS" not in environment
        assert environment["CLAUDE_CODE_TASK_LIST_ID"].startswith("my--S-app-")
        put(config / "tasks" / environment["CLAUDE_CODE_TASK_LIST_ID"], 1, subject="Hello")
        terminal.shows("o 1 Hello")
        terminal.type("\n")
        assert terminal.exit_status() == 0
    assert tmux("list-panes", "-a", "-F", "#S") == "other"


def test_inside_tmux_it_splits_the_pane_and_gives_it_back(tmux, tmp_path, cwd):
    put(tmp_path / "other" / "tasks" / "My-list", 1, subject="Hello")
    options = ["--list", "My list", "--config-dir", str(tmp_path / "other")]
    line = shlex.join([TASKPANEL, "beside", *options, "--", *COMMAND])
    (tmp_path / "script").write_text(f"cd {shlex.quote(str(cwd))}; {line}; cat", encoding="utf-8")
    tmux("new-session", "-d", "-x", "140", "-y", "20", "sh", tmp_path / "script")
    report = report_in(cwd)
    assert report["arguments"] == AWKWARD
    assert report["environment"]["CLAUDE_CODE_TASK_LIST_ID"] == "My list"
    assert report["environment"]["CLAUDE_CONFIG_DIR"] == str(tmp_path / "other")
    wait_until(lambda: "Hello" in tmux("capture-pane", "-p", "-t", "%1"))
    assert tmux("list-panes", "-F", "#D #{pane_active}") == "%0 1\n%1 0"
    tmux("send-keys", "-t", "%0", "Enter")
    wait_until(lambda: tmux("list-panes", "-F", "#D") == "%0")


def test_an_agent_that_fails_leaves_its_words_and_status_on_screen(tmux):
    beside = [TASKPANEL, "beside", "--", "sh", "-c", "echo no such $0; exit 7", "option"]
    with Terminal(beside) as terminal:
        terminal.shows("Press Enter")
        assert "no such option" in terminal.text
        assert "Exit status 7" in terminal.text
        terminal.type("\n")
        terminal.exit_status()


def test_without_tmux_it_prints_two_commands_that_work(run, project, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "")
        status, out, err = run("beside", "--list", "My list", "--no-reset", "--", *COMMAND)
    agent, _, panel = out.rstrip().rpartition("\n")
    assert status == 0
    assert "tmux is not available" in err
    assert panel == "CLAUDE_CODE_TASK_LIST_ID='My list' taskpanel --no-reset"
    subprocess.run(agent, shell=True, input=b"\n", check=True)
    report = report_in(project)
    assert report["arguments"] == AWKWARD
    assert report["environment"]["CLAUDE_CODE_ENABLE_TODO_TOOLS"] == "1"


def test_a_command_that_does_not_exist_opens_nothing(tmux, run):
    assert run("beside", "--", "./nothing") == (1, "", "taskpanel: ./nothing: command not found\n")
    assert tmux("list-sessions") == ""


def test_with_no_terminal_it_fails_and_leaves_no_file(tmux, tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    done = subprocess.run([TASKPANEL, "beside", "--", "cat"], input=b"", capture_output=True)
    assert done.returncode == 1
    assert b"terminal" in done.stderr
    assert list((tmp_path / "scratch").iterdir()) == []
