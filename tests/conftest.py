import os
import signal

import pytest
from hypothesis import settings

from tests.support.macos import act_as_macos

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A job started in the background ignores SIGINT, and so would every process that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)

_AGENT_PREFIXES = ("CLAUDE_", "CODEX_", "COPILOT_", "GEMINI_", "OPENCODE_", "PI_")
_OWN_PREFIXES = (*_AGENT_PREFIXES, "TASKPANEL_", "TMUX", "XDG_")


def pytest_addoption(parser):
    parser.addoption("--as-macos", action="store_true", help="use the code that macOS would run")


@pytest.fixture(autouse=True)
def _platform(request, monkeypatch):
    if request.config.getoption("--as-macos"):
        if request.node.get_closest_marker("own_platform"):
            pytest.skip("it tests one platform's own code")
        act_as_macos(monkeypatch)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A scratch home for every test and the processes it starts, so none can reach a real one."""
    path = tmp_path / "home"
    path.mkdir()
    for name in list(os.environ):
        if name.startswith(_OWN_PREFIXES) or name in ("NO_COLOR", "COLUMNS", "LINES"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(path))
    monkeypatch.setenv("XDG_STATE_HOME", str(path / "state"))
    return path


@pytest.fixture
def config(home):
    """The agent's config folder. It does not exist until something is put there."""
    return home / ".claude"


@pytest.fixture
def folder(config):
    """The folder of the list called `work`. It does not exist until something is put there."""
    return config / "tasks" / "work"
