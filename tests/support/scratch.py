"""Keeps the tests, and the processes that they start, out of the real user's folders."""

import os

from taskpanel.agents import registry
from taskpanel.settings.loading import load_settings, settings_path
from taskpanel.system.files import state_path

_AGENT_PREFIXES = ("CLAUDE", "CODEX_", "COPILOT_", "GEMINI_", "OPENCODE_", "PI_")
_OWN_PREFIXES = (*_AGENT_PREFIXES, "TASKPANEL_", "TMUX", "XDG_")


def scratch_variables(home):
    """Python on Windows takes `~` from USERPROFILE, and the state folder from neither."""
    state = home / "state" / "taskpanel"
    return {"HOME": str(home), "USERPROFILE": str(home), "TASKPANEL_STATE_DIR": str(state)}


def use_scratch_home(monkeypatch, home):
    for name in list(os.environ):
        if name.startswith(_OWN_PREFIXES) or name in ("NO_COLOR", "COLUMNS", "LINES"):
            monkeypatch.delenv(name)
    for name, value in scratch_variables(home).items():
        monkeypatch.setenv(name, value)


def paths_outside(home):
    """Returns the folders that taskpanel would read or write, and that are not under `home`."""

    def outside(paths):
        return [str(path) for path in paths if not path.is_relative_to(home)]

    # The settings are read only once they are known to be the tests' own.
    return outside([settings_path(), state_path("")]) or outside(
        path for _, path in registry.homes(load_settings())
    )
