"""The real board in a terminal, with a real taskpanel behind a stand-in ssh or docker."""

import os
import signal

import psutil
import pytest

from taskpanel.system.processes import is_running
from tests.remotes.test_commands import WAITS, A, put_agent
from tests.support.agent_files import (
    append,
    processes,
    prompt_line,
    put_session,
    reply_line,
    transcript_path,
)
from tests.support.hosts import agent, message
from tests.support.ledgers import on_disk, put
from tests.support.platforms import signals
from tests.support.terminal import TASKPANEL, Terminal
from tests.support.waiting import wait_until


def board(*options):
    return Terminal([TASKPANEL, "--all", *options], (80, 24))


def test_a_remote_agent_has_its_row_its_message_and_its_check_and_no_pane_here(hosts, home):
    put_agent(home, status="busy")
    ended = agent(state="idle", done=9, total=9, failedChecks=["pytest"], lastMessage="Go [on]?")
    hosts.add_scripted("build", message(agent("a2", state="waiting", project="api"), ended))
    hosts.configure("typo", ssh="nowhere")
    with board() as terminal:
        terminal.shows("3 agents · 1 needs you")
        terminal.shows("! typo: ssh: Could not resolve hostname nowhere")
        rows = [line.split()[1] for line in terminal.text.splitlines()[1:] if "/" in line]
        assert rows[:2] == ["shop", "build:shop"]
        assert "build:api" in terminal.text.splitlines()[1]
        assert "✗ pytest" in terminal.text
        assert '"Go [on]?"' in terminal.text
        terminal.type("gr")
        terminal.shows("! It runs on build: open it")


@pytest.mark.parametrize(("transport", "key"), [("ssh", "q"), ("docker", "\x1b")])
def test_enter_opens_the_remotes_panel_which_resets_nothing_and_leads_back(transport, key, hosts):
    far = hosts.add("build", transport, login="export TASKPANEL_RESET_DELAY=0")
    put_agent(far, status="busy")
    folder = far / ".claude" / "tasks" / A
    with board("--notify") as terminal:
        terminal.shows("build:shop")
        terminal.type("\r")
        terminal.shows("esc board")
        put(folder, 2, "completed")
        terminal.shows("2/2")
        # The board still alerts while it is away.
        put_session(far / ".claude", A, far / "shop", status="idle")
        terminal.until(lambda: b"build:shop completed its list" in terminal.output)
        put_session(far / ".claude", A, far / "shop", **WAITS)
        terminal.until(lambda: b"build:shop needs you" in terminal.output)
        terminal.type(key)
        terminal.shows("1 agent · 1 needs you")
        terminal.type("q")
        assert terminal.exit_status() == 0
        assert terminal.is_restored
    assert len(on_disk(folder)) == 2


def test_an_id_reaches_the_remote_shell_as_one_word_with_our_read_only(hosts):
    sent = "-x'; touch hacked; $(touch hacked)"
    far = hosts.add("build", taskpanel="~/fake")
    (far / "line").write_text(message(agent(sent)))
    script = '[ "$1" = agents ] && exec cat line -; printf "%s\\n" "$@" > given; exit 3'
    (far / "fake").write_text(f"#!/bin/sh\n{script}\n")
    (far / "fake").chmod(0o755)
    with board("--read-only") as terminal:
        terminal.shows("build:shop")
        terminal.type("\r")
        terminal.shows("! The panel on build ended with status 3")
    assert {f"--agent={sent}", "--read-only"} <= set((far / "given").read_text().splitlines())
    assert not (far / "hacked").exists()


@pytest.mark.parametrize("ending", signals("SIGTERM", "SIGKILL"))
def test_a_board_that_is_ended_during_a_visit_leaves_nothing_running(ending, hosts):
    put_agent(hosts.add("build"), status="busy")
    with board() as terminal:
        terminal.shows("build:shop")
        terminal.type("\r")
        terminal.shows("esc board")
        started = [each.pid for each in psutil.Process(terminal.process.pid).children(True)]
        os.kill(terminal.process.pid, ending)
        terminal.exit_status()
        wait_until(lambda: not any(map(is_running, started)))
        assert ending == signal.SIGKILL or terminal.is_restored


def test_a_lists_panel_is_linked_only_while_its_board_is_open(hosts):
    put_agent(hosts.add("build"), status="busy")
    with Terminal([TASKPANEL, "work"], (80, 24)) as terminal:
        terminal.shows("Waiting for tasks")
        assert hosts.calls == []
        terminal.type("A")
        terminal.shows("build:shop")
        link = hosts.pids("build")
        terminal.type("A")
        wait_until(lambda: not any(map(is_running, link)))


def test_an_agent_that_dies_over_there_alerts_and_stays_until_it_is_seen(hosts):
    far = hosts.add("build")
    with processes() as spawn, board("--notify") as terminal:
        process = spawn()
        put_agent(far, pid=process.pid, status="busy")
        append(transcript_path(far / ".claude", far / "shop", A), prompt_line() + reply_line())
        terminal.shows("build:shop")
        wait_until(lambda: list((far / "state" / "taskpanel" / "agents").glob("*")))
        process.kill()
        process.wait()
        terminal.until(lambda: b"build:shop has gone" in terminal.output)
        terminal.shows("1 task unfinished")
        terminal.type("\r")
        terminal.shows("esc board")
        assert "1/2" in terminal.text
        terminal.type("q")
        terminal.shows("build:shop")
        terminal.type("j")
        terminal.until(lambda: "build:shop" not in terminal.text)


def test_a_result_over_there_is_unseen_until_it_is_looked_at_here(hosts, run):
    ended = agent(state="idle", unseen=True, since="2020-01-01T00:00:00Z", total=0, finished=9)
    hosts.add_scripted("build", message(agent("a0"), ended))

    def marks():
        found = run("agents", "--remotes", "--json").json["agents"]
        return [(each["id"], each["unseen"]) for each in found]

    assert marks() == [("build/a1", True), ("build/a0", False)]
    with board() as terminal:
        terminal.shows("1 unseen")
        assert "9/9" in terminal.text
        terminal.type(" ")
        wait_until(lambda: marks() == [("build/a0", False), ("build/a1", False)])
