import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import psutil
import pytest

from taskpanel.cli.beside import panel_cells
from tests.support.agent_files import put_session, session_id
from tests.support.ledgers import put
from tests.support.platforms import not_on_windows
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
    report = {"arguments": sys.argv[1:], "environment": dict(os.environ), "pid": os.getpid()}
    json.dump(report, file)
os.rename("report.tmp", "report")
input()
"""
COMMAND = [sys.executable, "-c", AGENT, *AWKWARD]


@pytest.fixture(autouse=True)
def _scratch_temporary_folder(tmp_path, monkeypatch):
    """A test can end tmux before a pane has read its launch file and deleted it."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))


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
        # With an id of ours, a resumed agent would not find the plan that it had.
        assert "CLAUDE_CODE_TASK_LIST_ID" not in environment
        put(config / "tasks" / session_id(1), 1, subject="Hello")
        put_session(config, session_id(1), cwd, pid=report["pid"])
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


@not_on_windows("POSIX shell")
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


@pytest.fixture
def session(tmux, project):
    """Starts `beside` in a new window of one session, and gives the agent's report."""
    tmux("new-session", "-d", "-x", "120", "-y", "30", "cat")
    tmux("set", "-g", "default-size", "120x30")

    def start(name, *options, before=""):
        folder = project / name
        folder.mkdir()
        line = shlex.join([TASKPANEL, "beside", *options, "--", *COMMAND])
        (folder / "script").write_text(f"{before} {line} 2>errors; cat", encoding="utf-8")
        tmux("new-window", "-c", folder, "sh", "script")
        return report_in(folder)

    return start


def in_new_pane(tmux, tmp_path):
    """Returns the agent's variables that a shell in a new window has."""
    file = tmp_path / os.urandom(4).hex()
    tmux("new-window", "-d", f"env >{file}.tmp; mv {file}.tmp {file}")
    wait_until(file.exists)
    lines = file.read_text().splitlines()
    return dict(line.split("=", 1) for line in lines if line.startswith("CLAUDE"))


def state_of(tmux):
    return tmux("show-environment"), tmux("show-options"), tmux("show-environment", "-g")


@pytest.mark.parametrize(
    ("size", "room", "is_column", "cells"),
    [
        *((None, room, True, 48) for room in (119, 120, 300)),
        (None, 118, True, 47),
        (None, 100, True, 35),
        (None, 80, True, 30),
        (None, 40, True, 19),
        (None, 40, False, 14),
        ("60", 200, True, 60),
        ("25%", 200, True, 50),
        ("999", 120, True, 89),
        ("1%", 24, False, 1),
    ],
)
def test_the_panels_size(size, room, is_column, cells):
    assert panel_cells(size, room, is_column=is_column) == cells


@pytest.mark.parametrize(
    ("in_file", "options", "place"),
    [
        ("", [], "72 48 {full}"),
        ("pane_side = 'left'\npane_size = '30%'", [], "0 36 {full}"),
        ("pane_size = 50", ["--pane-side", "top", "--pane-size", "7"], "0 120 7"),
    ],
)
def test_the_panels_place(tmux, session, home, in_file, options, place):
    (home / ".config" / "taskpanel").mkdir(parents=True)
    (home / ".config" / "taskpanel" / "config.toml").write_text(in_file)
    session("a", *options)
    shown = "#{pane_active} #{pane_left} #{pane_width} #{pane_height}"
    full = tmux("display-message", "-p", "#{window_height}")
    assert f"0 {place.format(full=full)}" in tmux("list-panes", "-F", shown).splitlines()


def test_every_option_reaches_the_panel_from_outside_tmux(tmux, project):
    flags = ["--no-reset", "--read-only", "--history", "--bell", "--ascii", "--no-mouse"]
    flags += ["--notify", "--on-event=-a '#S' b;"]
    with Terminal([TASKPANEL, "beside", *flags, "--pane-size", "33", "--", *COMMAND]):
        report_in(project)
        pid, width = tmux("display-message", "-p", "-t", "%1", "#{pane_pid} #{pane_width}").split()
        panel = psutil.Process(int(pid))
        wait_until(lambda: "watch" in panel.cmdline())
        assert (panel.cmdline()[5:-2], width) == (flags, "33")
        has_option = bool(tmux("show-options", "-gv", "allow-passthrough"))
        assert bool(tmux("show-options", "-pv", "-t", "%1", "allow-passthrough")) == has_option
        assert tmux("show-options", "-pv", "-t", "%0", "allow-passthrough") == ""


@pytest.fixture
def claude(tmp_path):
    """A program named `claude` that prints its arguments and the agent's variables."""
    (program := tmp_path / "my bin" / "claude").parent.mkdir()
    program.write_text('#!/bin/sh\necho "$@"; env | grep ^CLAUDE | sort')
    program.chmod(0o755)
    return program


def as_teammate(lead, **inherited):
    """Starts a teammate as Claude Code does, with none of the lead's variables."""
    command = [lead["environment"]["CLAUDE_CODE_TEAMMATE_COMMAND"], "--agent-name", "bob"]
    environment = {"PATH": os.defpath, **inherited}
    return subprocess.check_output(command, env=environment, text=True).splitlines()


def test_teammates_get_the_leads_variables_and_no_shell_does(tmux, session, tmp_path, claude):
    before, on_path = state_of(tmux), f"PATH='{claude.parent}':$PATH"
    options = ["--list", "#S it's $x;", "--config-dir", str(tmp_path / "other")]
    first, second = session("a", *options, before=on_path), session("b", before=on_path)
    assert as_teammate(first) == [
        "--agent-name bob",
        "CLAUDE_CODE_ENABLE_TODO_TOOLS=1",
        "CLAUDE_CODE_TASK_LIST_ID=#S it's $x;",
        f"CLAUDE_CONFIG_DIR={tmp_path / 'other'}",
    ]
    assert as_teammate(second, CLAUDE_CODE_TASK_LIST_ID="the server's") == [
        "--agent-name bob",
        "CLAUDE_CODE_ENABLE_TODO_TOOLS=1",
    ]
    assert in_new_pane(tmux, tmp_path) == {}
    assert state_of(tmux) == before


def test_the_users_own_teammate_command_still_runs(session, claude):
    own = claude.rename(claude.with_name("own"))
    lead = session("a", "--list", "pdf", before=f"CLAUDE_CODE_TEAMMATE_COMMAND='{own}'")
    assert "CLAUDE_CODE_TASK_LIST_ID=pdf" in as_teammate(lead)


def test_a_server_that_beside_starts_does_not_keep_the_list(tmux, project, tmp_path):
    with Terminal([TASKPANEL, "beside", "--", *COMMAND], env={"CLAUDE_CODE_TASK_LIST_ID": "pdf"}):
        assert report_in(project)["environment"]["CLAUDE_CODE_TASK_LIST_ID"] == "pdf"
        assert in_new_pane(tmux, tmp_path) == {}


def test_a_list_in_the_agents_settings_wins_and_it_says_so(tmux, session, config, project):
    put(config / "tasks" / "fixed", 1, subject="Hello")
    (config / "settings.json").write_text('{"env": {"CLAUDE_CODE_TASK_LIST_ID": "fixed"}}')
    session("a", "--list", "mine")
    assert "--list mine has no effect" in (project / "a" / "errors").read_text()
    told = re.compile("Hello.*! --list mine has no", re.DOTALL)
    wait_until(lambda: told.search(tmux("capture-pane", "-p", "-t", "%2")))
    session("b", "--list", "fixed")
    assert (project / "b" / "errors").read_text() == ""


def test_each_tool_turns_its_plan_on_once(tmux, project, tmp_path):
    codex = tmp_path / "codex"
    codex.write_text(f"#!{sys.executable}{AGENT}")
    codex.chmod(0o755)
    with Terminal([TASKPANEL, "beside", "--", codex, "resume"]):
        assert report_in(project)["arguments"] == ["-c", "tools.update_plan.enabled=true", "resume"]


def test_the_usual_config_folder_is_not_named_to_the_agent(run, config, monkeypatch):
    monkeypatch.setenv("PATH", "")
    lines = run("beside", "--config-dir", config, "--", "agent").out.splitlines()
    assert lines == ["CLAUDE_CODE_ENABLE_TODO_TOOLS=1 agent", "taskpanel"]


@pytest.mark.parametrize(
    ("refused", "panes"), [("*split-window*[0-9]%*", 2), ("*split-window*", 1), ("*", 1)]
)
def test_the_agent_starts_whatever_tmux_refuses(tmux, session, tmp_path, project, refused, panes):
    """tmux 3.0a refuses a share."""
    (tmp_path / "bin").mkdir()
    (stand_in := tmp_path / "bin" / "tmux").write_text(
        f'#!/bin/sh\ncase "$*" in {refused}) echo refused >&2; exit 1;; esac\n'
        f'exec {shutil.which("tmux")} "$@"'
    )
    stand_in.chmod(0o755)
    session("a", before=f"TMPDIR={stand_in.parent} PATH={stand_in.parent}:$PATH")
    assert len(tmux("list-panes").splitlines()) == panes
    errors = (project / "a" / "errors").read_text()
    assert ("no panel was opened (tmux: refused)" in errors) == (panes == 1)
    wait_until(lambda: list(stand_in.parent.iterdir()) == [stand_in])
