import subprocess
import sys

import pytest

from taskpanel.agents.lists.machine import Machine
from taskpanel.settings.model import Settings
from taskpanel.system.processes import command_words
from taskpanel.vendors.claude.vendor import ClaudeVendor
from tests.real_agents import recording
from tests.support.agent_files import (
    append,
    processes,
    prompt_line,
    put_session,
    reply_line,
    result_line,
    session_id,
    transcript_path,
)
from tests.support.waiting import wait_until


def test_a_tool_that_is_not_installed_is_never_loaded(config):
    config.mkdir()
    code = "from taskpanel.cli import main; main(['agents']); import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    providers = [name for name in loaded if name.endswith(".vendor") and ".vendors." in name]
    assert providers == ["taskpanel.vendors.claude.vendor"]


def test_further_config_folders_add_their_agents_and_one_that_fails_hides_no_agent(
    config, home, monkeypatch
):
    def states():
        return [(each.session, each.state) for each in machine.scan().agents]

    with processes() as spawn:
        put_session(config, session_id(1), home, (first := spawn()).pid, status="busy")
        put_session(home / "work-account", session_id(2), home, spawn().pid, status="waiting")
        machine = Machine(Settings(config_dirs=("~/work-account",)))
        assert states() == [(session_id(2), "waiting"), (session_id(1), "working")]
        listed = ClaudeVendor.processes
        monkeypatch.setattr(
            ClaudeVendor, "processes", lambda v: 1 / (v.home != config) and listed(v)
        )
        assert states() == [(session_id(2), "waiting"), (session_id(1), "unknown")]
        assert machine.notices == ("A session of Claude Code cannot be read: ZeroDivisionError",)
        assert config / "sessions" in machine.folders
        first.kill()
        first.wait()
        assert states() == [(session_id(2), "waiting")]


@pytest.mark.parametrize("name", ["x" * 300, "half \ud83d"], ids=["too long", "half an emoji"])
def test_a_plan_at_a_path_that_the_system_refuses_hides_no_agent(config, home, name):
    # A folder that we may not enter, such as a container's /root, is refused in the same way.
    given = {"file_path": str(home / name / "plan.md"), "content": "- [ ] Dig\n- [ ] Pour\n"}
    script = {"command": f"sed -i 's/\\[ \\]/[x]/' '{name}.md'"}
    records = [
        prompt_line(cwd=str(home)),
        reply_line(("c1", "Write", given)),
        result_line("c1", {"type": "create", "filePath": given["file_path"], **given}),
        reply_line(("c2", "Bash", script), reply="m2"),
        result_line("c2", {"stdout": ""}),
    ]
    append(transcript_path(config, home, session_id(1)), b"".join(records))
    put_session(config, session_id(1), home)
    (agent,) = Machine(Settings()).scan().agents
    assert agent.plan_files == ()


def test_a_tool_with_no_process_is_loaded_only_when_its_lists_are_asked_for(home, monkeypatch):
    for name in ("codex", "copilot"):
        recording.unpack(recording.load(name), home)
    monkeypatch.setattr("taskpanel.agents.lists.machine.command_words", lambda: {"node", "copilot"})
    machine = Machine(Settings()).scan_running()
    assert home / ".copilot" / "session-state" in machine.folders
    assert not any(home / ".codex" in folder.parents for folder in machine.folders)
    assert set(machine.known_lists()) == set(Machine(Settings()).scan().known_lists())
    assert "codex" in {each.ref.kind for each in machine.known_lists()}
    assert any(home / ".codex" in folder.parents for folder in machine.scan().folders)


def test_a_tools_name_is_found_in_the_path_of_its_program():
    command = [sys.executable, "-c", "input()", "/lib/@maker/rareword-cli/dist/index.js"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        wait_until(lambda: "rareword" in command_words())
        process.communicate(b"\n")
