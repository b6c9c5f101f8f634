"""Builds the settings from their three sources."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from taskpanel.errors import TaskpanelError
from taskpanel.settings.model import Settings
from taskpanel.settings.rules import RULES, from_text
from taskpanel.system.files import full_path
from taskpanel.text import short_path

_PREFIX = "TASKPANEL_"
# Claude Code's own variable outranks the file. It is used whenever `config_dir` is None.
_CONFIG_DIR_VARIABLE = "CLAUDE_CONFIG_DIR"


def settings_path() -> Path:
    return _xdg_folder("XDG_CONFIG_HOME", "~/.config") / "config.toml"


def _xdg_folder(variable: str, default: str) -> Path:
    base = os.environ.get(variable, "")
    return Path(base if os.path.isabs(base) else os.path.expanduser(default), "taskpanel")


def load_settings(flags: Mapping[str, Any] | None = None) -> Settings:
    """Merge the file, the environment and `flags`. Flags that are None or unknown are ignored."""
    given = {k: v for k, v in (flags or {}).items() if k in Settings._fields and v is not None}
    return Settings(**_in_file() | _in_environment() | given)


def check_keys(settings: Settings) -> None:
    """Raise for a mistake in `[keys]`. Only the commands that open a panel need to call this."""
    from taskpanel.settings.keys import bound_actions

    try:
        bound_actions(settings.keys)
    except TaskpanelError as error:
        raise TaskpanelError(f"{short_path(settings_path())}: {error}") from None


def _in_file() -> dict[str, Any]:
    if not os.path.lexists(path := settings_path()):
        return {}
    from taskpanel.settings.file import read_settings

    return read_settings(path)


def _in_environment() -> dict[str, Any]:
    values: dict[str, Any] = {"config_dir": None} if os.environ.get(_CONFIG_DIR_VARIABLE) else {}
    for name in RULES:
        if text := os.environ.get(variable := _PREFIX + name.upper()):
            try:
                values[name] = from_text(name, text)
            except ValueError as error:
                raise TaskpanelError(f"{variable}: {error}") from None
    return values


def state_path(name: str) -> Path:
    """Return the path of a file or folder in taskpanel's state folder, where history is kept."""
    if folder := os.environ.get("TASKPANEL_STATE_DIR"):
        return full_path(folder) / name
    # Importing platformdirs would take a tenth of the time of `hook`.
    if sys.platform == "linux" and os.path.isabs(os.environ.get("HOME", "")):
        return _xdg_folder("XDG_STATE_HOME", "~/.local/state") / name
    from platformdirs import user_state_path

    return user_state_path("taskpanel", appauthor=False) / name
