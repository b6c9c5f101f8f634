import subprocess
import sys

from taskpanel.agents.census import Census
from taskpanel.settings.model import Settings
from taskpanel.vendors.claude.provider import ClaudeProvider
from tests.support.agent_files import processes, put_session, session_id


def test_a_tool_that_is_not_installed_is_never_loaded(config):
    config.mkdir()
    code = "from taskpanel.cli import main; main(['agents']); import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    providers = [name for name in loaded if name.endswith(".provider") and name.count(".") == 3]
    assert providers == ["taskpanel.vendors.claude.provider"]


def test_further_config_folders_add_their_agents_and_one_that_fails_hides_no_other(
    config, home, monkeypatch
):
    with processes() as spawn:
        put_session(config, session_id(1), home)
        put_session(home / "work-account", session_id(2), home, spawn().pid, status="waiting")
        census = Census(Settings(config_dirs=("~/work-account",)))
        assert [a.session for a in census.survey().agents] == [session_id(2), session_id(1)]
        survey = ClaudeProvider.survey
        monkeypatch.setattr(
            ClaudeProvider,
            "survey",
            lambda p, changed: 1 / (p.home != config) and survey(p, changed),
        )
        assert [a.session for a in census.survey().agents] == [session_id(2)]
        (notice,) = census.notices
        assert notice.startswith("Claude Code cannot be read")
