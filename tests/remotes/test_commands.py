"""The commands that take remotes, against the real taskpanel behind a stand-in ssh or docker."""

import json
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from datetime import datetime
from itertools import count

import pytest

from taskpanel.remotes.transport import command_for
from taskpanel.settings.model import Remote
from taskpanel.system.processes import is_running
from tests.support.agent_files import append, put_session, reply_line, session_id, transcript_path
from tests.support.hosts import agent, message, put_script
from tests.support.kernel_counts import wait_until_watching
from tests.support.ledgers import put
from tests.support.platforms import signals
from tests.support.programs import require
from tests.support.repositories import Repository
from tests.support.terminal import TASKPANEL
from tests.support.waiting import wait_until
from tests.support.working_agent import WorkingAgent

A = session_id("a")
WAITS = {"status": "waiting", "waitingFor": "permission prompt", "statusUpdatedAt": 86_400_000}


def put_agent(home, **fields):
    config, project = home / ".claude", home / "shop"
    project.mkdir(exist_ok=True)
    put_session(config, A, project, **fields)
    put(config / "tasks" / A, 1, "completed")
    put(config / "tasks" / A, 2, "in_progress")
    if fields.get("status") == "waiting":
        call = "c1", "Bash", {"command": "npm publish"}
        append(transcript_path(config, project, A), reply_line(call))


@pytest.fixture
def start():
    with ExitStack() as stack:

        def start(*arguments):
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            process = stack.enter_context(subprocess.Popen([TASKPANEL, *arguments], **pipes))
            stack.callback(process.kill)
            return process

        yield start


def first_line(process, holds):
    return next(each for each in map(json.loads, process.stdout) if holds(each))


def test_the_stream_has_a_line_for_each_change_then_a_heartbeat_and_ends_with_its_reader(
    home, start
):
    put_agent(home, status="busy")
    stream = start("agents", "--follow", "--json")
    first = json.loads(stream.stdout.readline())
    assert first["format"] == 1
    assert [(a["state"], a["done"], a["total"]) for a in first["agents"]] == [("working", 1, 2)]
    put_agent(home, **WAITS)
    first_line(stream, lambda line: "npm publish" in str(line.get("agents")))
    assert first_line(stream, lambda line: "agents" not in line).keys() == {"format", "at"}
    stream.stdout.close()
    assert stream.wait(30) == 141


@pytest.mark.parametrize("transport", ["ssh", "docker", "podman"])
def test_a_remote_agent_sorts_among_ours_with_its_host_a_unique_id_and_no_pid(
    transport, home, hosts, run
):
    put_agent(home, status="busy")
    put_agent(hosts.add("build", transport, login="printf 'Welcome {\\nto build'"), **WAITS)
    theirs, ours = run("agents", "--remotes", "--json").json["agents"]
    assert (theirs["host"], theirs["id"], theirs["pid"]) == ("build", f"build/{ours['id']}", None)
    assert (theirs["waitingFor"], theirs["done"], theirs["total"]) == ("run npm publish?", 1, 2)
    assert theirs.keys() == ours.keys() | {"host"}
    assert run("agents", "--remotes").out.startswith("build  ")
    assert hosts.calls[0][0] == transport


@pytest.mark.parametrize(
    "command", ["agents", "agents --json", "--all", "status --all", "report", "lists", "show"]
)
def test_with_no_flag_a_command_that_prints_once_neither_connects_nor_loads_the_links(
    command, hosts
):
    hosts.add("build")
    code = "import sys; from taskpanel.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, *command.split()], capture_output=True)
    assert b"taskpanel.cli.parser" in done.stdout
    assert b"taskpanel.remotes" not in done.stdout
    assert hosts.calls == []


def test_remote_adds_one_host_and_leaves_the_settings_hosts_alone(hosts, run):
    hosts.add("build")
    (extra := hosts.root / "me@extra").mkdir()
    put_agent(extra)
    found = run("agents", "--remote", "me@extra", "--json").json["agents"]
    assert [each["host"] for each in found] == ["me@extra"]
    assert len(hosts.calls) == 1


def test_what_was_reached_is_printed_and_each_other_host_gets_one_line(hosts, run):
    put_agent(hosts.add("good"))
    hosts.configure("typo", ssh="nowhere")
    hosts.add("bare", taskpanel="/no/such/taskpanel")
    hosts.add("old", login="echo 'usage: taskpanel agents [-h]\nerror: unrecognized' >&2; exit 2")
    hosts.add("box", "docker", login="echo 'unable to find user me' >&2; exit 126")
    hosts.add_scripted("new", message(format=2))
    result = run("agents", "--remotes", "--json")
    assert [each["host"] for each in result.json["agents"]] == ["good"]
    assert result.err.splitlines() == [
        "! typo: ssh: Could not resolve hostname nowhere: Name or service not known",
        "! bare: /no/such/taskpanel is not found there: install it, "
        "or give its path as `taskpanel` in this remote's settings",
        "! old: its taskpanel is too old: upgrade it there",
        "! box: unable to find user me",
        "! new: its taskpanel is too new: upgrade the one on this machine",
    ]


def test_doctor_tries_each_remote(hosts, run):
    put_agent(hosts.add("good"))
    hosts.configure("typo", ssh="nowhere")
    result = run("doctor")
    assert "  remote   good answers, with 1 agent\n" in result.out
    assert "! remote   typo: ssh: Could not resolve hostname nowhere" in result.out
    assert "nowhere" not in run("doctor", "--json").out


def test_a_path_reaches_the_remote_shell_as_one_word_and_ssh_keeps_its_checks(hosts, run):
    home = hosts.add("build", taskpanel="~/my tools/t; touch $(echo hacked)")
    put_script(home / "my tools" / "t; touch $(echo hacked)", 'exec taskpanel "$@"')
    put_agent(home)
    assert len(run("agents", "--remotes", "--json").json["agents"]) == 1
    assert not (home / "hacked").exists()
    (call,) = hosts.calls
    assert "BatchMode=yes" in call
    assert call[-3:-1] == ["--", "build"]
    assert not any("host" in word.lower() for word in call[:-2])


@pytest.mark.parametrize(
    ("settings", "mistake"),
    [
        ({"ssh": "-oProxyCommand=x"}, "remotes.a.ssh: '-oProxyCommand=x' starts with -"),
        ({"docker": "--privileged"}, "starts with -"),
        ({"ssh": "a\nb"}, "expected a name in quotes"),
        ({"ssh": 22}, "expected a name in quotes"),
        ({}, "exactly one of ssh, docker and podman"),
        ({"ssh": "a", "docker": "b"}, "exactly one of"),
        ({"ssh": "a", "user": "me"}, 'Write ssh = "user@host"'),
        ({"docker": "a", "taskpanel": "~/t"}, "does not expand ~"),
        ({"dokcer": "a"}, "Did you mean docker?"),
        ({"ssh": "a", "bell": True}, "must stand above [remotes.a]"),
    ],
)
def test_a_mistake_in_the_settings_is_named(settings, mistake, hosts, run):
    hosts.configure("a", **settings)
    result = run("agents", "--remotes")
    assert (result.status, hosts.calls) == (1, [])
    assert mistake in result.err


def test_a_host_that_starts_with_a_dash_is_refused_as_a_flag_too(hosts, run):
    result = run("agents", "--remote=-oProxyCommand=x")
    assert (result.status, hosts.calls) == (1, [])
    assert "starts with -" in result.err


def test_ages_are_right_when_the_clocks_differ(hosts, run):
    ahead = 7200
    since = datetime.fromtimestamp(time.time() + ahead - 86400).astimezone().isoformat()
    hosts.add_scripted("build", message(agent(since=since), ahead=ahead))
    (found,) = run("agents", "--remotes", "--json").json["agents"]
    age = time.time() - datetime.fromisoformat(found["since"]).timestamp()
    assert age == pytest.approx(86400, abs=600)


def test_status_counts_remote_agents_and_says_when_their_host_is_lost(hosts, start):
    home = hosts.add("build", login="echo 'Authorised use only' >&2")
    put_agent(home, **WAITS)
    status = start("status", "--all", "--follow")
    assert any(line.startswith("1 needs you") for line in status.stdout)
    (home / "login").write_text("exit 255")
    os.kill(hosts.pids("build")[1], signal.SIGKILL)
    assert "1 unknown · build out of reach\n" in status.stdout
    assert status.stderr.readline() == "! build: ssh ended with status 255\n"
    (home / "login").unlink()
    assert any(line.startswith("1 needs you") for line in status.stdout)


def test_events_has_the_changes_of_a_remote_and_nothing_from_before(hosts, start):
    home = hosts.add("build")
    put_agent(home, status="busy", statusUpdatedAt=86_400_000)
    events = start("events", "--all", "--remotes")
    wait_until_watching(wait_until(lambda: hosts.pids("build"))[1])

    numbers = count(3)

    def add_task():
        put(home / ".claude" / "tasks" / A, next(numbers))
        return select.select([events.stdout], [], [], 0.2)[0]

    wait_until(add_task)
    made = json.loads(events.stdout.readline())
    assert (made["type"], made["host"], made["list"]) == ("task.created", "build", A)
    put_agent(home, **WAITS)
    waits = first_line(events, lambda each: each["type"] == "agent.state")
    assert (waits["state"], waits["host"], waits["agent"]) == ("waiting", "build", made["agent"])


@pytest.mark.parametrize("ending", signals("SIGINT", "SIGTERM", "SIGKILL"))
def test_nothing_is_left_running_at_either_end(ending, hosts, start):
    put_agent(hosts.add("build", "docker"), status="busy")
    status = start("status", "--all", "--follow")
    assert "1 working\n" in status.stdout
    client, remote = hosts.pids("build")
    # A client that is stuck would not notice that its pipes have closed.
    os.kill(client, signal.SIGSTOP)
    status.send_signal(ending)
    status.wait(30)
    wait_until(lambda: not is_running(client) and not is_running(remote), patience=20)


def test_the_remote_side_ends_when_its_caller_falls_silent():
    code = (
        "import time; from taskpanel.remotes import serving;"
        "serving._TIMEOUT_SECONDS = 0.01; serving.end_with_caller(); time.sleep(600)"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE) as process:
        try:
            assert process.wait(30) == 0
        finally:
            process.kill()


@pytest.mark.parametrize("transport", ["ssh", "docker"])
@pytest.mark.parametrize(
    ("shell", "profile"),
    [
        *(("sh", ".profile"), ("bash", ".profile"), ("zsh", ".zprofile")),
        ("fish", ".config/fish/config.fish"),
    ],
)
def test_a_home_that_the_remotes_profile_sets_is_found(
    transport, shell, profile, hosts, run, monkeypatch
):
    require(shell)
    monkeypatch.setenv("SHELL", shutil.which(shell))
    home = hosts.add("build", transport)
    put_agent(home)
    (home / ".claude").rename(home / "moved")
    put_script(home / profile, 'export CLAUDE_CONFIG_DIR="$HOME/moved"; echo Welcome')
    assert len(run("agents", "--remotes", "--json").json["agents"]) == 1


def test_a_remote_may_have_many_agents_with_long_messages_in_any_script(hosts, run):
    agents = [agent(f"a{number}", lastMessage="漢" * 4000) for number in range(180)]
    hosts.add_scripted("build", message(*agents))
    found = run("agents", "--remotes", "--json").json["agents"]
    assert [each["lastMessage"] for each in found] == ["漢" * 4000] * 180


def test_ssh_runs_our_command_on_our_pipes_whatever_its_config_says(tmp_path, monkeypatch):
    # This leaves the stand-in out.
    monkeypatch.setenv("PATH", os.defpath)
    require("ssh")
    config = tmp_path / "config"
    config.write_text(
        "IgnoreUnknown UseKeychain\nUseKeychain yes\nStdinNull yes\nSessionType none\n"
        "ForkAfterAuthentication yes\nPermitLocalCommand yes\nLocalCommand sleep 100\n"
    )
    program, *words = command_for(Remote("build", "ssh", "build"), ["agents"])
    # With -G, ssh prints the options that it would use, and connects to nothing.
    options = subprocess.check_output([program, "-G", "-F", config, *words], text=True)
    assert set(options.splitlines()) >= {
        *("stdinnull no", "sessiontype default"),
        *("forkafterauthentication no", "permitlocalcommand no"),
    }


def test_what_has_landed_and_what_is_shared_is_carried_over(hosts):
    home = hosts.add("build")
    repo = Repository.create(home / "shop", {"a.py": "a\n"})
    for number in (1, 2):
        WorkingAgent(home / ".claude", repo.top, number).writes("a.py", f"{number}\n")
    listed = subprocess.check_output([TASKPANEL, "agents", "--json", "--remotes"])
    found = [
        (e["uncommitted"], e["unpushed"], e["sharedFiles"]) for e in json.loads(listed)["agents"]
    ]
    assert found == [(1, 0, [str(repo.top / "a.py")])] * 2
