import json
import subprocess
import sys
from itertools import groupby
from pathlib import Path

import pytest

from taskpanel.cli import main
from taskpanel.cli.following import follower_for, views_of
from taskpanel.settings.model import Settings
from taskpanel.vendors.codex.rollouts import UNKNOWN_FORMAT, day_folder
from taskpanel.vendors.codex.translator import COMPUTED_PLAN
from taskpanel.vendors.codex.vendor import LOCKS, SILENCE_SECONDS
from tests.support.codex import DAEMON, NEW, OLD, PROJECT, provider, told, update
from tests.support.waiting import wait_until

A, B, C = (f"01a2b139-c0e0-7291-b70a-00000000000{letter}" for letter in "abc")


@pytest.mark.parametrize(
    ("version", "name", "states"),
    [
        (
            NEW,
            "turns",
            "idle, working, unknown: Run echo asked, working: Run echo asked, idle,"
            " working, working: Run sleep 60, idle, working, idle: error",
        ),
        (
            OLD,
            "turns",
            "idle, working, idle, working, working: Run sleep 60, idle, working",
        ),
        (OLD, "question", "idle, working, idle, working, waiting: Which one?, working, idle"),
    ],
)
def test_a_recording_tells_the_same_states_followed_or_met_at_any_line(
    codex, machine, rollout, version, name, states
):
    log, seen = machine.run(rollout(version, name)), []
    for _ in log.steps():
        seen.append(told(agent := machine.agent(log)))
        (late,) = provider(codex.home, codex.clock).scan().agents
        assert late == agent
    assert ", ".join(state for state, _ in groupby(seen)) == states


def test_an_agents_particulars(codex, machine, rollout):
    log = machine.run(rollout(NEW, "scripts"), "exec", "go").play("task_started")
    began = log.now
    assert not machine.agent(log).has_used_list
    names = (f'{{"id":"{log.id}","thread_name":"{name}"}}\n' for name in ("First", "Renamed"))
    (codex.home / "session_index.jsonl").write_text("".join(names))
    agent = machine.agent(log.play("apply_patch"))
    assert (agent.id, agent.pid, agent.name, agent.cwd) == ("codex-10", 10, "Renamed", PROJECT)
    assert (agent.activity, agent.since, agent.turn_started) == ("Write a.txt", began, began)
    assert agent.list.ref == (log.id, log.path, "codex")
    assert agent.has_used_list and not agent.is_interactive


@pytest.mark.parametrize(
    ("arguments", "is_interactive"),
    [
        ("--profile review", True),
        ("-C mcp-server", True),
        ("resume review", True),
        ("review", False),
        ("-p review exec go", False),
        ("exec resume review", False),
    ],
)
def test_a_name_that_spells_a_subcommand_is_no_subcommand(
    machine, begun, arguments, is_interactive
):
    agent = machine.agent(machine.run(begun, *arguments.split()))
    assert (agent.id, agent.is_interactive) == ("codex-10", is_interactive)


def test_a_long_turn_still_knows_its_start(machine, begun):
    began = machine.agent(machine.run(begun)).turn_started
    machine.codex = provider(machine.codex.home, machine.codex.clock)
    for _ in range(100):
        begun.script("await tools.exec_command({cmd: 'ls'})")
    agent = machine.agent(begun.script(r'tools.exec_command({cmd: "echo \"hi\""})', None))
    assert (told(agent), agent.turn_started) == ('working: Run echo "hi"', began)


@pytest.mark.parametrize(("version", "state"), [(OLD, "unknown"), (NEW, "working")])
def test_silence_proves_no_work_where_a_failure_writes_nothing(machine, rollout, version, state):
    log = machine.run(rollout(version, "turns").play("turn_context"))
    log.now += SILENCE_SECONDS + 1
    assert machine.agent(log).state == state


@pytest.mark.parametrize(("policy", "state"), [("never", "working"), ("on-request", "unknown")])
def test_a_call_can_prompt_only_if_the_approval_policy_allows(machine, begun, policy, state):
    machine.run(begun).add("turn_context", approval_policy=policy)
    begun.script("tools.exec_command({cmd: 'x', sandbox_permissions: 'require_escalated'})", None)
    assert told(machine.agent(begun)) == f"{state}: Run x"


def test_a_turn_that_was_killed_does_not_go_on_when_resumed(machine, begun):
    machine.start(10, begun.now + 60, "resume")
    machine.load(10, begun)
    assert machine.agent(begun).state == "idle"


def test_a_subagent_shows_under_its_lead_while_it_works(machine, rollout):
    lead = machine.run(rollout(NEW, "lead").play("wait_agent"))
    helper = rollout(NEW, "subagent")
    machine.load(10, helper, at=helper.began)
    assert machine.seats() == {lead.id: 10}
    helper.play("apply_patch")
    (subagent,) = machine.agent(helper).subagents
    assert (subagent.job, subagent.activity) == ("scout", "Write s.txt")
    assert machine.agent(helper.play()).subagents == ()


def test_a_subagents_long_copy_of_its_lead_is_no_unknown_format(codex, machine, rollout):
    machine.run(rollout(NEW, "lead").play("wait_agent"))
    helper = rollout(NEW, "subagent").play("session_meta")
    machine.load(10, helper.write(helper.rest[0] * 50), at=helper.began)
    assert codex.scan().notices == ()


@pytest.fixture
def terminal(machine, rollout):
    """Starts a terminal, and has the daemon load a thread for it."""
    machine.start(5, 0, *DAEMON)

    def start(pid, thread, after, through="task_complete"):
        log = rollout(NEW, "turns", thread=thread)
        if pid:
            machine.start(pid, log.began + after - 1)
        machine.load(5, log, at=log.began + after)
        return log.play(through) if through else log

    return start


def test_a_terminal_is_an_agent_from_before_its_first_prompt_until_it_quits(machine, terminal):
    log = terminal(10, A, 0, through=None)
    agent = machine.agent(log)
    assert (agent.pid, agent.state, agent.cwd, agent.list.updated) == (10, "idle", PROJECT, 0)
    assert machine.agent(log.play()).id == agent.id
    del machine.running[10]
    assert machine.seats() == {}


def test_a_new_conversation_takes_the_terminal_over(machine, terminal):
    terminal(10, A, 0)
    terminal(None, B, 100, through=None)
    assert machine.seats() == {B: 10}


def test_two_terminals_in_one_folder_keep_their_threads(machine, terminal):
    terminal(10, A, -30)
    terminal(20, B, 0)
    assert machine.seats() == {A: 10, B: 20}
    del machine.running[20]
    assert machine.seats() == machine.seats() == {A: 10}


def test_a_thread_that_either_terminal_may_show_has_no_pid(machine, terminal):
    terminal(10, A, -60)
    terminal(20, B, -30)
    terminal(None, C, 0)
    assert machine.seats() == {A: 10, B: 20, C: None}


def test_a_terminal_elsewhere_does_not_keep_a_thread_alive(machine, terminal):
    log = terminal(None, A, 0)
    machine.start(20, log.now + 5, cwd=Path("/projects/other"))
    assert machine.seats() == {}
    machine.start(30, log.now + 5, "resume", "-C", "../site", cwd=Path("/projects/other"))
    assert machine.seats() == {A: 30}


def test_a_turn_left_to_the_daemon_is_the_same_agent_until_it_ends(codex, machine, terminal):
    log = terminal(10, A, 0, through="turn_context")
    assert machine.seats() == {A: 10}
    del machine.running[10]
    assert [(a.id, a.pid, a.state) for a in codex.scan().agents] == [("codex-10", None, "working")]
    log.play("task_complete")
    assert machine.seats() == {}


def test_each_thread_of_an_editors_server_is_an_agent(machine, rollout):
    machine.start(10, 0, "app-server")
    for thread in A, B:
        machine.load(10, rollout(NEW, "plan", thread=thread).play())
    assert machine.seats() == {A: 10, B: 10}


def test_an_unknown_format_is_one_notice_and_no_state(codex, machine, rollout):
    machine.run(rollout(NEW, "plan").write("something new\n"))
    scan = codex.scan()
    assert [UNKNOWN_FORMAT in notice for notice in scan.notices] == [True]
    assert [agent.state for agent in scan.agents] == ["unknown"]
    assert list(codex.findings()) == []
    machine.running.clear()
    assert codex.scan().notices == ()
    assert [UNKNOWN_FORMAT in finding.fact for finding in codex.findings()] == [True]


def test_the_folders_cover_a_resumed_rollout_and_the_coming_day(codex, machine, begun):
    machine.run(begun)
    codex.clock.epoch = begun.now + 10 * 86_400
    while day_folder(codex.home, codex.clock.wall() + 10) == day_folder(
        codex.home, codex.clock.wall()
    ):
        codex.clock.advance(10)
    days = {day_folder(codex.home, codex.clock.wall() + seconds) for seconds in (0, 10)}
    assert set(codex.scan().folders) == {*days, begun.path.parent, codex.home / LOCKS}


@pytest.mark.skipif(sys.platform == "win32", reason="needs cat")
def test_a_real_process_is_found_by_its_open_rollout_and_only_in_its_home(codex, begun, tmp_path):
    (link := tmp_path / "link").symlink_to(codex.home)
    with (
        begun.path.open("a") as file,
        subprocess.Popen(["codex"], executable="cat", stdin=subprocess.PIPE, stdout=file) as child,
    ):
        assert [agent.pid for agent in wait_until(lambda: codex.scan().agents)] == [child.pid]
        assert codex.scan() == codex.scan()
        assert provider(link, codex.clock).scan().agents[0].pid == child.pid
        assert provider(tmp_path / "other", codex.clock).scan().agents == ()
    assert codex.scan().agents == ()


def test_an_old_plan_names_no_running_task_and_says_that_it_is_old(machine, begun, capsys):
    def counts():
        (view,) = views_of(follower_for(Settings(), None, all_lists=True), timeout=0)
        (live,) = view.agents
        assert main(["agents", "--json"]) == 0
        (record,) = json.loads(capsys.readouterr().out)["agents"]
        assert (live.current, live.outdated) == (record["task"], record.get("outdated"))
        return record["total"], live.current, live.outdated

    machine.run(begun).script(update("A", status="in_progress"))
    assert counts() == (1, "A", None)
    begun.script("await tools.update_plan({plan: await steps()});")
    assert counts() == (1, None, COMPUTED_PLAN)
    assert main(["agents"]) == 0
    assert "0/1 (old)" in capsys.readouterr().out
