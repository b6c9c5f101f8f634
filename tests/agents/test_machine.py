import subprocess
import sys

from taskpanel.agents.lists.machine import Machine
from taskpanel.settings.model import Settings
from taskpanel.system.processes import command_words
from taskpanel.vendors.claude.vendor import ClaudeVendor
from tests.real_agents import recording
from tests.support.agent_files import processes, put_session, session_id
from tests.support.waiting import wait_until


def test_a_tool_that_is_not_installed_is_never_loaded(config):
    config.mkdir()
    code = "from taskpanel.cli import main; main(['agents']); import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    providers = [name for name in loaded if name.endswith(".vendor") and ".vendors." in name]
    assert providers == ["taskpanel.vendors.claude.vendor"]


def test_further_config_folders_add_their_agents_and_one_that_fails_hides_no_other(
    config, home, monkeypatch
):
    with processes() as spawn:
        put_session(config, session_id(1), home)
        put_session(home / "work-account", session_id(2), home, spawn().pid, status="waiting")
        machine = Machine(Settings(config_dirs=("~/work-account",)))
        assert [a.session for a in machine.scan().agents] == [session_id(2), session_id(1)]
        listed = ClaudeVendor.processes
        monkeypatch.setattr(
            ClaudeVendor, "processes", lambda v: 1 / (v.home != config) and listed(v)
        )
        assert [a.session for a in machine.scan().agents] == [session_id(2)]
        (notice,) = machine.notices
        assert notice.startswith("Claude Code cannot be read")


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
