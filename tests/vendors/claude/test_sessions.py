import json
import os
import sys

import psutil
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from taskpanel.agents.lists.summaries import Summaries
from taskpanel.cli import main
from taskpanel.ledger.finding import config_folder
from taskpanel.settings.model import Settings
from taskpanel.system import records
from taskpanel.system.processes import is_foreign, is_running
from tests.support.agent_files import age, put_session, put_team, session_id
from tests.support.finder import Finder, live_agents
from tests.support.waiting import wait_until

A = session_id("a")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")


def sessions(config):
    return [agent.session for agent in live_agents(config)]


def test_the_config_folder_is_the_given_one_then_the_variable_then_the_default(home, monkeypatch):
    assert config_folder() == home / ".claude"
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", "~/elsewhere")
    assert config_folder() == home / "elsewhere"
    assert config_folder(home / "given") == home / "given"


@pytest.mark.parametrize("old", [True, False])
def test_the_file_of_a_killed_agent_is_no_agent(config, project, spawn, old):
    process = spawn()
    put_session(config, A, project, process.pid, old=old)
    assert sessions(config) == [A]
    process.kill()
    process.wait()
    assert sessions(config) == []


@linux_only
@pytest.mark.own_platform
def test_a_later_process_with_the_same_pid_is_not_the_agent(config, project):
    put_session(config, A, project, procStart="1")
    assert sessions(config) == []


@linux_only
def test_an_agent_that_ended_and_was_not_yet_reaped_is_gone(spawn):
    process = spawn()
    process.kill()
    wait_until(lambda: psutil.Process(process.pid).status() == psutil.STATUS_ZOMBIE)
    assert not is_running(process.pid)


@linux_only
@pytest.mark.own_platform
def test_an_agent_in_a_container_is_not_judged_by_our_pids(config, project):
    put_session(config, A, project, procStart="1", pidDomain="linux:box:pid:[1]")
    assert sessions(config) == [A]
    ours = f"linux:box:{os.readlink('/proc/self/ns/pid')}"
    put_session(config, A, project, procStart="1", pidDomain=ours)
    assert sessions(config) == []


@pytest.mark.parametrize(
    ("hours", "line"), [(20, "1 needs you"), (48, "1 unknown"), (30 * 24, "no agents")]
)
def test_a_file_from_another_container_is_not_believed_for_ever(
    config, project, capsys, hours, line
):
    waits = {"status": "waiting", "waitingFor": "permission prompt"}
    age(hours * 3600, put_session(config, A, project, pidDomain="linux:box:pid:[1]", **waits))
    assert main(["status", "--all"]) == 0
    assert capsys.readouterr().out.startswith(line)


def test_with_no_proc_as_on_macos_and_windows_liveness_is_still_known(monkeypatch, spawn):
    ended = spawn()
    ended.kill()
    ended.wait()
    monkeypatch.setattr("taskpanel.system.processes._HAS_PROC", False)
    monkeypatch.delattr(os, "kill")
    born = psutil.Process().create_time()
    assert is_running(os.getpid(), "Mon Jan  5 10:00:00 2026", born + 1)
    assert not is_running(os.getpid(), "", born - 60), "a later process took the pid"
    assert not is_running(ended.pid)


def test_with_no_pid_domains_of_our_own_a_linux_agent_is_foreign(monkeypatch):
    def missing(*_arguments):
        raise FileNotFoundError

    monkeypatch.setattr(os, "readlink", missing)
    assert is_foreign("linux:box:pid:[1]")
    assert not is_foreign("darwin")


def test_key_files_and_other_processes_environments_are_never_opened(config, project):
    path = put_session(config, A, project)
    for name in (f"{os.getpid()}.abc.key", f"{os.getpid()}.json.key", f"{os.getpid()}.key.json"):
        path.with_name(name).write_text("secret")
    opened, listening = [], [True]
    sys.addaudithook(lambda event, args: listening and event == "open" and opened.append(args[0]))
    Finder(config, project).choose()
    Summaries(Settings(str(config))).read()
    listening.clear()
    names = {os.path.basename(str(each)) for each in opened}
    assert path.name in names
    assert not [name for name in names if ".key" in name or name == "environ"]


@pytest.mark.parametrize("which", ["session", "team"])
def test_a_file_caught_in_mid_write_does_not_end_its_agent_or_team(
    config, project, monkeypatch, which
):
    files = {"session": put_session(config, A, project), "team": put_team(config, "auth", A)}
    whole = files[which].read_bytes()
    files[which].write_bytes(b"")
    monkeypatch.setattr(records.time, "sleep", lambda _: files[which].write_bytes(whole))
    assert [agent.list.ref.name for agent in live_agents(config)] == ["auth"]


def test_a_known_agent_caught_in_mid_write_stays_as_it_was_with_no_wait(
    config, project, monkeypatch
):
    path = put_session(config, A, project)
    finder = Finder(config, project)
    finder.choose()
    path.write_bytes(b"")
    monkeypatch.delattr(records.time, "sleep")
    assert finder.choose().state == "idle"


def test_a_file_that_has_long_been_bad_is_not_waited_for(config, project, monkeypatch):
    path = put_session(config, A, project)
    path.write_text("{")
    age(60, path)
    monkeypatch.delattr(records.time, "sleep")
    assert sessions(config) == []


ODD_VALUES = st.sampled_from(
    [
        None,
        True,
        0,
        -1,
        1.5,
        10**400,
        -(10**400),
        "",
        "\0",
        "\ud83d",
        "../..",
        "x" * 300,
        [],
        [1],
        {},
    ]
)
SESSION_KEYS = st.sampled_from(
    [
        "pid",
        "sessionId",
        "cwd",
        "startedAt",
        "procStart",
        "pidDomain",
        "status",
        "statusUpdatedAt",
        "waitingFor",
        "promptedAt",
        "tmux",
        "name",
    ]
)
TEAM_KEYS = st.sampled_from(["name", "createdAt", "leadSessionId", "leadProcess", "members"])


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.dictionaries(SESSION_KEYS, ODD_VALUES, max_size=2),
    st.dictionaries(TEAM_KEYS, ODD_VALUES, max_size=2),
    ODD_VALUES,
)
def test_odd_values_in_side_files_never_lead_outside_the_lists(
    config, project, session, team, member
):
    members = [{"name": member, "cwd": member, "color": member}]
    files = put_session(config, A, project), put_team(config, "auth", A, members)
    for path, odd in zip(files, (session, team), strict=True):
        path.write_text(json.dumps(json.loads(path.read_text()) | odd))
    finder = Finder(config, project)
    ref = finder.choose().ref
    assert not finder.machine.notices
    assert ref is None or ref.path.parent == config / "tasks"
    assert Summaries(Settings(str(config))).read() == []
