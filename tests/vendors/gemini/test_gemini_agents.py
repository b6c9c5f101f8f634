import json
import os
import sys
from hashlib import sha256
from unittest.mock import Mock

import pytest

from taskpanel.agents.lists.machine import Machine
from taskpanel.agents.registry import TOOLS
from taskpanel.settings.model import Settings
from taskpanel.store.feed import AgentFeed, Runtime, Timing
from taskpanel.system.processes import ProcessExits

SESSION = "51d00ed4-8cf3-4f51-9614-c89ab55b40f2"
SHELL = ("run_shell_command", "scheduled")


@pytest.fixture
def titled(rig, tmp_path, monkeypatch):
    """Puts a `tmux` on the path that has one pane, with this process and title."""
    if sys.platform == "win32":
        pytest.skip("needs a shell script")

    def give(pid, title):
        (tmp_path / "tmux").write_text(f"#!/bin/sh\necho '0:{pid}:%1:$1:1:a:0:{title}'\n", "utf-8")
        (tmp_path / "tmux").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.setenv("TMUX", f"{tmp_path},{pid}")

    return give


def test_each_moment_of_a_recorded_session(rig):
    process = rig.launch()
    for until, expected in [
        (("<session_context>",), ("idle", None, None)),
        (('"go"',), ("working", None, None)),
        (('"gemini"',), ("working", None, None)),
        (("write_todos", "scheduled"), ("waiting", "update the plan?", None)),
        (("write_todos", "success"), ("working", None, None)),
        (SHELL, ("waiting", "run sleep 4; touch built?", None)),
        (("ask_user", "scheduled"), ("waiting", "Which database?", None)),
        (("write_file", "scheduled"), ("waiting", "Write schema.sql?", None)),
        (("API Error",), ("idle", None, "400 Bad Request")),
        (('"info"',), ("idle", None, "400 Bad Request")),
        (('"more"',), ("working", None, None)),
        (('"cancelled"',), ("idle", None, None)),
        (("$patch",), ("idle", None, None)),
        (('"again"',), ("working", None, None)),
        (('"ok"',), ("idle", None, None)),
    ]:
        rig.play("interactive", *until)
        agent = rig.agent()
        assert (agent.state, agent.waiting_for, agent.error) == expected, until
    assert (agent.id, agent.pid, agent.session) == (f"gemini-{process.pid}", process.pid, SESSION)
    assert agent.has_used_list and agent.is_interactive and agent.project == rig.cwd
    assert round(agent.since - agent.turn_started, 2) == 0.08


def test_a_command_runs_once_the_agent_has_a_child_as_new_as_the_call(rig):
    process = rig.launch()
    rig.table.start("mcp-server", rig.cwd, process.started + 1, process.pid)
    rig.play("interactive", *SHELL)
    asked = rig.agent()
    assert asked.state == "waiting"
    rig.table.start("bash", rig.cwd, asked.since + 9, process.pid)
    assert (rig.agent().state, rig.agent().activity) == ("working", "Run sleep 4; touch built")


def test_esc_ends_the_turn_though_a_call_is_written_as_ended_after_it(rig):
    rig.launch()
    chat = rig.play("interactive", *SHELL)
    reply = json.loads(chat.read_bytes().splitlines()[-1])
    reply["toolCalls"][0]["status"] = "success"
    at = "2026-12-26T07:29:00Z"
    note = {"type": "info", "timestamp": at, "content": "Request cancelled."}
    answer = {"type": "user", "timestamp": at, "content": [{"functionResponse": {}}]}
    for record in (note, reply, answer):
        rig.append(chat, record)
        assert rig.agent().state == "idle"


def test_a_call_just_made_is_not_yet_a_wait(rig):
    rig.launch()
    rig.play("interactive", *SHELL)
    rig.clock.epoch = rig.agent().since + 0.5
    assert rig.agent().state == "working"


def test_a_prompt_does_not_wait_for_the_poll_and_then_costs_no_further_look(rig, monkeypatch):
    monkeypatch.setattr(ProcessExits, "ended", lambda _: [])
    rig.launch()
    rig.play("interactive", *SHELL)
    rig.clock.epoch = rig.agent().since
    machine = Machine(Settings(), rig.clock)
    feed = AgentFeed(machine, Runtime(rig.clock, Timing(), Mock(), Mock(), Mock()))

    def state_after(seconds):
        while feed.deadline <= seconds:
            rig.clock.elapsed = max(feed.deadline, rig.clock.elapsed)
            feed.step()
        return machine.agents[0].state, feed.scans

    assert state_after(0.9)[0] == "working"
    state, looks = state_after(1.5)
    assert (state, state_after(4.5)) == ("waiting", ("waiting", looks))


@pytest.mark.parametrize("words", ["-p go", "--yolo", "--approval-mode yolo"])
def test_an_agent_that_never_asks_is_working(rig, words):
    rig.launch(words)
    rig.play("interactive", *SHELL)
    assert (rig.agent().state, rig.agent().is_interactive) == ("working", words != "-p go")


def test_a_call_that_may_run_unseen_is_unknown_unless_the_title_tells(rig, titled):
    process = rig.launch()
    rig.play("interactive", "invoke_agent", "scheduled")
    assert rig.agent().state == "unknown"
    titled(process.pid + 1, "✋  Action Required (other)")
    assert rig.agent().state == "unknown"
    titled(process.pid, "✋  Action Required (project)")
    assert (rig.agent().state, rig.agent().waiting_for) == (
        "waiting",
        "Agent Survey the tables?",
    )


def test_a_subagent_shows_its_job_and_its_wait_is_the_leads(rig):
    rig.launch()
    rig.play("interactive", "invoke_agent", "scheduled")
    rig.play("interactive", "read_file", "scheduled", pattern="*/*")
    (subagent,) = rig.agent().subagents
    assert (subagent.job, subagent.activity) == ("Survey the tables", "Read schema.sql")
    assert rig.agent().waiting_for == "Read schema.sql?"
    assert rig.project / "chats" / SESSION in rig.provider.scan().folders
    rig.play("interactive", "read_file", "success", pattern="*/*")
    assert rig.agent().state == "working"
    rig.play("interactive", "invoke_agent", "success")
    assert rig.agent().subagents == ()


def test_clear_moves_the_same_agent_to_a_new_list(rig):
    rig.launch()
    rig.play("interactive", '"ok"')
    before = rig.agent()
    new = rig.play("interactive", "<session_context>", pattern="*97ce59b2*")
    (after,) = rig.provider.scan([str(new)]).agents
    assert (after.id, after.list.ref.path, after.has_used_list) == (before.id, new, False)
    # As the real program logs them: all under the first session's id.
    typed = {"sessionId": SESSION, "message": "/clear", "timestamp": "2026-12-26T07:24:33Z"}
    (rig.project / "logs.json").write_text(json.dumps([typed], indent=2))
    rig.append(new, '{"timestamp":"2026-12-26T07:25:00Z","type":"user","content":[{"text":"a"}]}\n')
    assert (rig.agent().session, rig.agent().state) == (after.session, "working")


def test_a_finished_run_of_a_script_does_not_displace_the_typed_session(rig):
    rig.launch()
    rig.play("todos", "Done for now")
    typed = rig.agent().session
    (rig.project / "logs.json").write_text(json.dumps([{"sessionId": typed}], indent=2))
    rig.play("interactive", '"ok"')
    assert rig.agent().session == typed


def test_a_process_needs_a_chat_of_this_home_that_was_used_since_it_began(rig):
    chat = rig.play("interactive", *SHELL)
    rig.launch(started=rig.clock.wall() - 10)
    rig.append(chat, {"$set": {"summary": "Added by a later start"}})
    assert rig.provider.scan().agents == ()
    rig.append(chat, {"$set": {"sessionId": SESSION}})
    assert (rig.agent().session, rig.agent().state) == (SESSION, "idle")


@pytest.mark.parametrize("command", ["vim gemini", "node app.js gemini", "node gemini mcp list"])
def test_other_programs_are_no_agents(rig, command):
    rig.play("todos", "Done for now")
    rig.table.start(command, rig.cwd, 0)
    assert rig.provider.scan().agents == ()


def test_an_ended_process_is_no_agent(rig):
    rig.launch()
    rig.play("interactive", *SHELL)
    assert rig.agent()
    rig.table.rows.clear()
    assert rig.provider.scan().agents == ()


def test_the_older_chat_hides_open_calls_so_only_the_title_tells(rig, titled):
    process = rig.launch()
    rig.install("older")
    assert (rig.agent().state, rig.agent().has_used_list) == ("unknown", True)
    titled(process.pid, "◇  Ready (project)")
    assert rig.agent().state == "idle"


def test_a_folder_named_by_its_hash_is_followed(rig):
    rig.launch("--yolo")
    rig.install("older")
    (rig.home / "projects.json").unlink()
    rig.project.rename(rig.project.with_name(sha256(os.fsencode(rig.cwd)).hexdigest()))
    assert rig.agent().state == "idle"


def test_an_unknown_format_gives_one_notice_with_or_without_a_process(rig):
    for name in "ab":
        rig.append(rig.project / "chats" / f"session-{name}.jsonl", {"version": 9})
    assert rig.provider.scan().notices == ()
    (finding,) = rig.provider.findings()
    rig.launch()
    assert rig.provider.scan().notices == (finding.fact,)
    assert "format" in finding.fact and not list(rig.provider.findings())


def test_its_variable_names_the_home(home, monkeypatch):
    monkeypatch.delenv("GEMINI_CLI_HOME", raising=False)
    assert TOOLS["gemini"].homes(Settings()) == [home / ".gemini", home / ".cache" / ".gemini"]
    monkeypatch.setenv("GEMINI_CLI_HOME", str(home / "other"))
    assert TOOLS["gemini"].homes(Settings())[0] == home / "other" / ".gemini"


def message(kind, text, second):
    at = f"2026-12-26T07:29:{second:02}Z"
    return {"id": f"{kind}{second}", "timestamp": at, "type": kind, "content": [{"text": text}]}


def test_a_shell_command_of_the_users_own_begins_no_turn(rig):
    rig.launch()
    chat = rig.play("interactive", '"ok"')
    rig.append(chat, message("user", "I ran the following shell command:\necho hello", 1))
    assert (rig.agent().state, rig.agent().last_message) == ("idle", "ok")


def test_it_works_while_it_compresses_and_the_copies_begin_no_turn(rig):
    rig.launch()
    chat = rig.play("interactive", '"ok"')
    started = rig.agent().turn_started
    rig.clock.advance(5)
    for text, state in [("/help", "idle"), ("Go on", "working")]:
        typed = {"sessionId": SESSION, "message": text, "timestamp": "2026-12-26T07:31:04Z"}
        (rig.project / "logs.json").write_text(json.dumps([typed]))
        assert rig.agent().state == state
    assert rig.project in rig.provider.scan().folders
    rig.append(
        chat,
        {"$set": {"sessionId": SESSION}},
        message("user", "<state_snapshot>…</state_snapshot>", 1),
        message("gemini", "Got it. Thanks for the additional context!", 1),
        message("user", "again", 2),
        message("gemini", "ok", 2),
        {"$patch": {"removeIds": []}},
        message("info", "Context compressed from 50% to 9%.", 3),
    )
    assert (rig.agent().turn_started, rig.agent().last_message) == (started, "ok")
    rig.append(chat, message("user", "Go on", 4), message("info", "Context compressed.", 5))
    assert rig.agent().state == "working"


def test_after_a_remark_only_the_title_tells_whether_the_turn_goes_on(rig, titled):
    process = rig.launch()
    chat = rig.play("interactive", '"again"')
    rig.append(chat, message("info", "A potential loop was detected.", 1))
    assert rig.agent().state == "unknown"
    titled(process.pid, "✦  Working… (project)")
    assert rig.agent().state == "working"


@pytest.mark.parametrize("node", ["node-22", "node22", "node.exe"])
def test_a_node_with_a_version_in_its_name_is_found(rig, node):
    rig.play("interactive", *SHELL)
    outer = rig.table.start("node /bin/gemini", rig.cwd, 0)
    inner = rig.table.start(
        f"/bin/{node} --max-old-space-size=1 /bin/gemini", rig.cwd, 1, outer.pid
    )
    assert (rig.agent().pid, rig.agent().state) == (inner.pid, "waiting")


def test_under_the_sandbox_of_macos_the_inner_process_is_the_agent(rig, home):
    rig.play("interactive", *SHELL)
    (home / ".cache").mkdir()
    rig.home.rename(home / ".cache" / ".gemini")
    outer = rig.table.start("node /bin/gemini", rig.cwd, 0)
    shell = rig.table.start("sh", rig.cwd, 1, outer.pid)
    rig.table.rows[-1] = shell._replace(command=("sh", "-c", "SANDBOX=sandbox-exec node gemini"))
    inner = rig.table.start("node /bin/gemini", rig.cwd, 2, shell.pid)
    (agent,) = Machine(Settings(), rig.clock).scan().agents
    assert (agent.pid, agent.state) == (inner.pid, "waiting")
